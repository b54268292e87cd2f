"""The program that the origin's git hooks run: `hook.py SOCKET KIND [WORD...]`.

It asks the stand-in whether to go on, and prints the reason if not.
"""

import socket
import sys

if __name__ == "__main__":
    _, path, kind, *words = sys.argv
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)
        body = " ".join(words).encode()
        head = f"POST /git/{kind} HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n"
        connection.sendall(head.encode() + body)
        _, _, refusal = connection.makefile("rb").read().partition(b"\r\n\r\n")
    sys.exit(refusal.decode() or None)
