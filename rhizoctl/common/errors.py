"""The one exception that the client raises."""

REFUSED, USAGE, UNREACHABLE = 1, 2, 3


class RhizoError(Exception):
    """A failure, with a stable `code` for programs and a `hint` at the next step for people.

    `exit_code` is 1 for a refusal, 2 for wrong usage, and 3 if the daemon or Redis is unreachable.
    """

    def __init__(
        self,
        code: str,
        message: str,
        hint: str = "",
        exit_code: int = REFUSED,
        details: dict[str, object] | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.hint = hint
        self.exit_code = exit_code
        self.details = details or {}


def usage(message: str, hint: str = "") -> RhizoError:
    return RhizoError("usage", message, hint, USAGE)


def unreachable(code: str, message: str, hint: str) -> RhizoError:
    return RhizoError(code, message, hint, UNREACHABLE)
