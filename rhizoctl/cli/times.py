"""Times on the command line. `seconds` and `whole_seconds` also serve as an option's `parser`."""

from rhizoctl.common import durations
from rhizoctl.common.errors import usage


def seconds(given: str | float) -> float:
    """Parse a duration such as `90` or `10m`.

    typer passes defaults through the parser too, so `given` may be a number already.
    """
    if not isinstance(given, str):
        return given
    if (found := durations.parse(given)) is not None:
        return found
    try:
        if (found := float(given)) >= 0:  # such as 1e3 and inf
            return found
    except ValueError:
        pass
    raise usage(f"{given[:40]!r} is not a valid time.", f"Write {durations.EXAMPLES}.")


def whole_seconds(given: str | int) -> int:
    if not (found := float(seconds(given))).is_integer():
        raise usage(f"{str(given)[:40]!r} is not a whole number of seconds.", "Round it.")
    return int(found)
