"""The pinned harnesses. `python -m tests.real.programs [NAME...]` installs them under .cache/.

With no name it installs those that the default run uses, and with `--full` all of them.
"""

import fcntl
import os
import re
import subprocess
import sys
import venv

from tests.support import conda
from tests.support.servers import CACHE, server_folder

FOLDER = CACHE / "harnesses"
# Pi needs a newer Node than Debian has.
NODE = FOLDER / "node-22"
PACKAGES = {
    "claude": "@anthropic-ai/claude-code@2.1.358",
    "codex": "@openai/codex@0.177.3",
    "opencode1": "opencode-ai@1.19.5",
    "opencode2": "@opencode/cli@2.2.5",
    "pi": "@earendil-works/pi-coding-agent@1.10.0",
    "gemini": "@google/gemini-cli@0.72.0",
    "copilot": "@github/copilot@1.0.102",
    "hermes": "hermes-agent[mcp]==0.19.0",
}
FROM_PYPI = {"hermes"}
FULL_ONLY = {"hermes"}
"""Too large an install for the one test that uses it."""
HOW_TO_INSTALL = "not installed; run `python -m tests.real.programs --full`"


def version(name):
    return re.split("[@=]", PACKAGES[name])[-1]


def prefix(name):
    return FOLDER / f"{name}-{version(name)}"


def is_installed(name):
    return (prefix(name) / "installed").exists()


def search_path(name):
    """The folders to put on PATH for one harness. Both OpenCodes call their command `opencode`."""
    return [prefix(name) / ("bin" if name in FROM_PYPI else "node_modules/.bin"), NODE / "bin"]


def install(names):
    server_folder()  # Redis too, since the tests run with no network
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        conda.install(NODE, "nodejs >=22.19,<23")
        for name in names:
            if not is_installed(name):
                print(f"Installing {PACKAGES[name]}", flush=True)
                (_install_with_pip if name in FROM_PYPI else _install_with_npm)(name)
                (prefix(name) / "installed").touch()


def _install_with_pip(name):
    venv.create(prefix(name), with_pip=True)
    subprocess.run([prefix(name) / "bin/pip", "install", "--quiet", PACKAGES[name]], check=True)


def _install_with_npm(name):
    # Install scripts run the harness, which must not find the settings of whoever runs this.
    certificates = ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE")
    env = {variable: os.environ[variable] for variable in certificates if variable in os.environ}
    env |= {"HOME": str(FOLDER / "home"), "PATH": f"{NODE / 'bin'}:/usr/bin:/bin"}
    quietly = ["--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"]
    command = ["npm", "install", "--prefix", prefix(name), *quietly, PACKAGES[name]]
    subprocess.run(command, env=env, check=True)


if __name__ == "__main__":
    names = sys.argv[1:] or [name for name in PACKAGES if name not in FULL_ONLY]
    install(PACKAGES if names == ["--full"] else names)
