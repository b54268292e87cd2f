"""A loopback relay between a daemon and Redis, whose connections can be made to fail."""

import socket
import threading
from contextlib import suppress


class Proxy:
    def __init__(self, port):
        self.port = port
        """Where new connections go."""
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._open = set()
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        self.drops_replies = False
        """While set, a command still runs, but its connection is cut in place of the reply."""
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        for end in list(self._open):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        while True:
            near, _ = self._listener.accept()
            threading.Thread(target=self._serve, args=(near,), daemon=True).start()

    def _serve(self, near):
        with near, suppress(OSError), socket.create_connection(("127.0.0.1", self.port)) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._open.add(near)
            replies = threading.Thread(target=self._carry, args=(far, near, True), daemon=True)
            replies.start()
            self._carry(near, far, False)
            replies.join()
        self._open.discard(near)

    def _carry(self, source, sink, are_replies):
        with suppress(OSError):
            while (data := source.recv(65536)) and not (are_replies and self.drops_replies):
                sink.sendall(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
