"""The daemon's log: it rotates, and it never holds what users wrote."""

import logging
import traceback
from logging.handlers import RotatingFileHandler
from typing import Any


class _WithoutExceptionText(logging.Formatter):
    """Logs only an exception's type and traceback, as its message may quote a body or password."""

    def formatException(self, ei: Any) -> str:  # noqa: N802
        return _describe(ei[1])


def _describe(error: BaseException) -> str:
    lines = [*traceback.format_tb(error.__traceback__), type(error).__qualname__]
    if isinstance(error, BaseExceptionGroup):
        lines += [f"\n{_describe(inner)}" for inner in error.exceptions]
    return "".join(lines)


def start(path: str) -> None:
    handler = RotatingFileHandler(path, maxBytes=2 * 1024 * 1024, backupCount=2, encoding="utf-8")
    handler.setFormatter(_WithoutExceptionText("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.getLogger().addHandler(logging.NullHandler())  # libraries' records may quote payloads
    ours = logging.getLogger("rhizod")
    ours.addHandler(handler)
    ours.setLevel(logging.INFO)
