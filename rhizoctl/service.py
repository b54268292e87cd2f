"""The daemon as a login service: a systemd user unit on Linux, a LaunchAgent on macOS."""

import os
import plistlib
import re
import shlex
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from pathlib import Path
from xml.parsers.expat import ExpatError

from rhizoctl.common import platforms
from rhizoctl.common.errors import RhizoError
from rhizoctl.common.files import write_atomically
from rhizoctl.common.home import Home

UNLOAD_TIMEOUT = 30
# A service gets no variables from the shell, and downloads need these. A token is not written down.
_CARRIED_OVER = re.compile(
    r"PATH|XDG_CONFIG_HOME|SSL_CERT_(FILE|DIR)|(?i:(https?|all|no)_proxy)|HF_(?!TOKEN$)\w+"
)


class Manager(ABC):
    """Installs and controls the login service. Each `RHIZO_HOME` has a service of its own name."""

    file: Path

    def __init__(self, home: Home) -> None:
        self._suffix = f"-{home.tag}" if home.root else ""
        self._environment = {
            name: value for name, value in os.environ.items() if _CARRIED_OVER.fullmatch(name)
        }
        if home.root:
            self._environment["RHIZO_HOME"] = home.root

    def install(self) -> None:
        """Write the definition and start it. A first install that fails leaves nothing behind."""
        is_new = not self.file.exists()
        write_atomically(self.file, self.definition(), mode=0o600)  # a proxy may have a password
        try:
            self._load()
        except RhizoError:
            if is_new:
                self.file.unlink()
            raise

    def program(self) -> str | None:
        """Return the Python that the installed service runs, or None if its file cannot be read."""
        try:
            return self._read_program()
        except (OSError, ValueError, LookupError, ExpatError):
            return None

    def runs_this_installation(self) -> bool:
        # Compare folders, since one environment has Python under several names.
        program = self.program()
        return program is not None and Path(program).parent == Path(sys.executable).parent

    @abstractmethod
    def definition(self) -> str: ...
    @abstractmethod
    def _read_program(self) -> str: ...
    @abstractmethod
    def _load(self) -> None: ...
    @abstractmethod
    def uninstall(self) -> None: ...
    @abstractmethod
    def start(self) -> None: ...
    @abstractmethod
    def stop(self) -> None: ...
    @abstractmethod
    def is_active(self) -> bool: ...


class Systemd(Manager):
    def __init__(self, home: Home) -> None:
        super().__init__(home)
        configs = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
        self.file = Path(configs, "systemd", "user", f"rhizod{self._suffix}.service")

    def definition(self) -> str:
        variables = " ".join(
            _quoted(f"{name}={value}") for name, value in self._environment.items()
        )
        unit = _template("systemd", "rhizod.service").read_text()
        return unit.replace("@PYTHON@", _quoted(sys.executable)).replace("@ENVIRONMENT@", variables)

    def _read_program(self) -> str:
        line = re.findall(r"^ExecStart=:?(.*)", self.file.read_text(), re.MULTILINE)[0]
        return shlex.split(line)[0].replace("%%", "%")

    def _load(self) -> None:
        _run("systemctl", "--user", "daemon-reload")
        self._do("enable")
        self._do("restart")

    def uninstall(self) -> None:
        _succeeds("systemctl", "--user", "disable", "--now", self.file.name)
        self.file.unlink()
        _succeeds("systemctl", "--user", "daemon-reload")

    def start(self) -> None:
        self._do("start")

    def stop(self) -> None:
        self._do("stop")

    def is_active(self) -> bool:
        return _succeeds("systemctl", "--user", "is-active", self.file.name)

    def _do(self, verb: str) -> None:
        _run("systemctl", "--user", verb, self.file.name)


class Launchd(Manager):
    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self._label = f"io.rhizo.rhizod{self._suffix}"
        self._domain = f"gui/{os.getuid()}"
        self._target = f"{self._domain}/{self._label}"
        self.file = Path.home() / "Library" / "LaunchAgents" / f"{self._label}.plist"

    def definition(self) -> str:
        agent = plistlib.loads(_template("launchd", "io.rhizo.rhizod.plist").read_bytes())
        agent["ProgramArguments"][0] = sys.executable
        agent |= {"Label": self._label, "EnvironmentVariables": self._environment}
        return plistlib.dumps(agent).decode()

    def _read_program(self) -> str:
        return str(plistlib.loads(self.file.read_bytes())["ProgramArguments"][0])

    def _load(self) -> None:
        self.stop()
        self.start()

    def uninstall(self) -> None:
        self.stop()
        self.file.unlink()

    def start(self) -> None:
        if self._is_loaded():
            _run("launchctl", "kickstart", self._target)
        else:
            _run("launchctl", "bootstrap", self._domain, str(self.file))

    def stop(self) -> None:
        _succeeds("launchctl", "bootout", self._target)
        # `bootout` returns while the job is still ending, and until it has gone no start succeeds.
        deadline = time.monotonic() + UNLOAD_TIMEOUT
        while self._is_loaded():
            if time.monotonic() > deadline:
                hint = f"See `launchctl print {self._target}`."
                raise RhizoError("service_failed", "launchd has not unloaded the service.", hint)
            time.sleep(0.1)

    def is_active(self) -> bool:
        try:
            return "state = running" in _run("launchctl", "print", self._target)
        except RhizoError:
            return False

    def _is_loaded(self) -> bool:
        return _succeeds("launchctl", "print", self._target)


def manager(home: Home) -> Manager:
    return Launchd(home) if platforms.current.service_manager == "launchd" else Systemd(home)


def _template(folder: str, name: str) -> Path:
    """Return a service template's path: inside this package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return (package if (package / folder).is_dir() else package.parent) / folder / name


def _quoted(text: str) -> str:
    """Quote `text` as one word of a systemd unit file, in which nothing is expanded."""
    escapes = {"\\": "\\\\", '"': '\\"', "%": "%%", "\n": "\\n", "\r": "\\r"}
    return '"' + text.translate(str.maketrans(escapes)) + '"'


def _run(*command: str) -> str:
    hint = "The service is optional: without it, the first command starts the daemon."
    try:
        ran = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise RhizoError("service_failed", f"Cannot run {command[0]}: {error}.", hint) from None
    if ran.returncode:
        reason = " ".join(ran.stderr.split())
        raise RhizoError("service_failed", f"`{' '.join(command)}` failed: {reason}", hint)
    return ran.stdout


def _succeeds(*command: str) -> bool:
    try:
        _run(*command)
    except RhizoError:
        return False
    return True
