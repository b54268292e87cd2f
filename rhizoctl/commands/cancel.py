from typing import Annotated

from rhizoctl.cli import output, times
from rhizoctl.cli.arguments import Raw, fill, required, words
from rhizoctl.cli.declarations import Option
from rhizoctl.cli.invocation import call, wants_json
from rhizoctl.common.errors import usage


def main(
    given: Annotated[list[str], words("RUN | check RUN | clear RUN")],
    reason: Annotated[
        str | None, Option(help="The reason, which the run's workers are told.")
    ] = None,
    by: Annotated[str | None, Option(help="The name to act under.")] = None,
    ttl: Annotated[
        int | None,
        Option(
            parser=times.whole_seconds,
            help="Seconds that the cancellation lasts. The default is 3600.",
        ),
    ] = None,
    exit_code: Annotated[
        bool,
        Option(
            "--exit-code",
            "-e",
            help="With `check`, exit with 0 if the run is cancelled, and with 1 if not.",
        ),
    ] = False,
    raw: Raw = False,
) -> None:
    """Cancel a run, check whether it is cancelled, or clear its cancellation.

    A run is a name that related commands share through --run-id. When you cancel it, those that are
    waiting return at once, and any COMMAND that they started is stopped.

    Example:
      rhizoctl cancel run_042 --reason "Switching models"
      rhizoctl cancel check run_042 --exit-code
      rhizoctl cancel clear run_042
    """
    action, *rest = given if given[0] in ("check", "clear") else ["cancel", *given]
    run_id = required(fill(rest, run=None)[0], "RUN")
    if exit_code and action != "check":
        raise usage("--exit-code is for `check`.", f"Write: rhizoctl cancel check {run_id} -e")
    if action == "cancel":
        token = call("run.cancel", run_id=run_id, reason=reason, agent=by, ttl=ttl)
        output.json({"status": "cancelled"} | token)
    elif action == "clear":
        output.result(call("run.clear", run_id=run_id), "CLEARED")
    elif token := call("run.check", run_id=run_id):
        output.json_or_raw(token, token["reason"], raw)
    else:
        if wants_json():
            output.verdict({"run_id": run_id, "cancelled": False}, "")
        raise SystemExit(int(exit_code))
