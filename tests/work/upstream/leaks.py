"""Searching for a token in all that a daemon stores and shows."""

from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.attention import overview


def places_with(token, host, **texts):
    """Name the places that have a token: Redis, `now`, the daemon's files, and these texts."""
    server = host.redis()
    readers = {
        "hash": server.hgetall,
        "string": server.get,
        "set": server.smembers,
        "stream": server.xrange,
        "list": lambda key: server.lrange(key, 0, -1),
        "zset": lambda key: server.zrange(key, 0, -1),
        "none": str,  # it has just expired
    }
    texts["Redis"] = {key: readers[server.type(key)](key) for key in server.scan_iter()}
    texts["now"] = overview(host)
    texts["the daemon's environment"] = psutil.Process(host.status["pid"]).environ()
    for file in filter(Path.is_file, Path(host.home.root).rglob("*")):
        with suppress(FileNotFoundError):
            texts[str(file.relative_to(host.home.root))] = file.read_bytes()
    assert all(texts[name] for name in ("Redis", "data/local.db", "data/rhizod.log"))
    found = (name for name, text in texts.items() if token in str(text))
    return {"the vault" if name.startswith("secrets/") else name for name in found}
