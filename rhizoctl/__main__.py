"""`rhizoctl`, also called `rhizo`. Every failure becomes words and an exit code here."""

import gc
import sys

from rhizoctl import cli, invocation
from rhizoctl.errors import RhizoError
from rhizoctl.text import to_json


def main() -> None:
    try:
        cli.build().main()
    except RhizoError as error:
        if invocation.wants_json():
            fields = {"code": error.code, "message": error.message, "hint": error.hint}
            invocation.say(to_json({"error": fields | error.details}))
        else:
            invocation.say(f"Error: {error.message}\n{error.hint}".strip())
        sys.exit(error.exit_code)
    finally:
        gc.freeze()  # or Python would spend a tenth of the run collecting on its way out


if __name__ == "__main__":
    main()
