"""The pinned harnesses. `python -m tests.real.programs [NAME...]` installs them under .cache/."""

import asyncio
import fcntl
import os
import subprocess
import sys

from tests.support.servers import CACHE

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
}


def version(name):
    return PACKAGES[name].rpartition("@")[2]


def prefix(name):
    return FOLDER / f"{name}-{version(name)}"


def is_installed(name):
    return (prefix(name) / "installed").exists()


def search_path(name):
    """The folders to put on PATH for one harness. Both OpenCodes call their command `opencode`."""
    return [prefix(name) / "node_modules" / ".bin", NODE / "bin"]


def install(names):
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (NODE / "installed").exists():
            asyncio.run(_install_node())
        for name in names:
            if not is_installed(name):
                _install_package(name)


async def _install_node():
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        ["nodejs >=22.19,<23"],
        gateway=rattler.Gateway(cache_dir=FOLDER / "conda"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, NODE, cache_dir=FOLDER / "conda", show_progress=False)
    (NODE / "installed").touch()


def _install_package(name):
    print(f"Installing {PACKAGES[name]}", flush=True)
    # Install scripts run the harness, which must not find the settings of whoever runs this.
    certificates = ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE")
    env = {variable: os.environ[variable] for variable in certificates if variable in os.environ}
    env |= {"HOME": str(FOLDER / "home"), "PATH": f"{NODE / 'bin'}:/usr/bin:/bin"}
    quietly = ["--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"]
    command = ["npm", "install", "--prefix", prefix(name), *quietly, PACKAGES[name]]
    subprocess.run(command, env=env, check=True)
    (prefix(name) / "installed").touch()


if __name__ == "__main__":
    install(sys.argv[1:] or PACKAGES)
