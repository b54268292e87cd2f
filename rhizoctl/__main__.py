"""The entry point of `rhizoctl` and `rhizo`. It turns failures into messages and exit codes."""

import gc
import os
import sys

from rhizoctl.common.errors import RhizoError


def main() -> None:
    gc.disable()  # until typer is needed, the run is too short to leave garbage
    code: str | int | None = 0
    try:
        if sys.argv[1:] == ["now", "--line"]:
            from rhizoctl import status_line

            status_line.show()
        elif sys.argv[1:3] in (["hook", "stop"], ["hook", "codex-stop"]):
            from rhizoctl import original_hook

            original_hook.run()
        else:
            _run_command()
    except RhizoError as error:
        _report(error)
        code = error.exit_code
    except KeyboardInterrupt:
        code = 130
    except SystemExit as ending:
        code = ending.code
    # Python's normal shutdown would take a tenth of the run's time.
    if "typer" not in sys.modules and not isinstance(code, str):
        os._exit(code or 0)  # a plain call buffers no output
    gc.freeze()
    sys.exit(code)


def _run_command() -> None:
    """Run the command with the fast parser if that accepts the words, and otherwise with typer."""
    from rhizoctl.cli import invocation
    from rhizoctl.commands import _plain

    if plain := _plain.parse(sys.argv[1:]):
        command, arguments, flags = plain
        invocation.flags.update(flags)
        command(**arguments)
    else:
        from rhizoctl.commands import _tree

        gc.enable()
        _tree.run()


def _report(error: RhizoError) -> None:
    from rhizoctl.cli import invocation
    from rhizoctl.common.text import to_json

    if invocation.wants_json():
        fields = {"code": error.code, "message": error.message, "hint": error.hint}
        invocation.say(to_json({"error": fields | error.details}))
    else:
        invocation.say(f"Error: {error.message}\n{error.hint}".strip())


if __name__ == "__main__":
    main()
