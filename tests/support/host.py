"""A throwaway home with its own daemon, and ways to use it as people and programs do."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import redis

from rhizoctl.client import RhizoError, connect, stop_daemon
from rhizoctl.common.home import Home
from tests.support.servers import server_folder

WAIT_TIMEOUT = 60
PROGRAMS = Path(sys.executable).parent
# Nothing else is inherited, so that no test can reach a harness that the suite runs inside.
INHERITED = ("SSL_CERT_FILE", "SSL_CERT_DIR")
# Set RHIZO_TEST_GIT to the folder of another git, to run the tests with that one.
SYSTEM_PATH = list(filter(None, (os.environ.get("RHIZO_TEST_GIT"), "/usr/bin", "/bin")))


def until(condition, what="the condition", timeout=WAIT_TIMEOUT):
    """Wait for `condition()` to be truthy, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def json_lines(file):
    """Return the values in a file that another process appends to, less any half-written one."""
    *whole_lines, _rest = (file.read_text() if file.exists() else "").split("\n")
    return list(map(json.loads, whole_lines))


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def kill(pid, how=signal.SIGKILL):
    os.kill(pid, how)
    until(lambda: has_ended(pid), f"process {pid} to end")


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        return self.out.strip()


class Command(subprocess.Popen):
    def finish(self, code=0, stdin=None):
        """Wait for the end, and check the exit code unless `code` is None."""
        out, err = self.communicate(stdin, timeout=WAIT_TIMEOUT)
        ran = Ran(self.returncode, (out or b"").decode(), (err or b"").decode())
        assert "Traceback" not in ran.err, ran.err
        assert code is None or ran.code == code, f"{self.args}: {ran}"
        return ran

    def next_json(self):
        return json.loads(self.stdout.readline())


class Host:
    """`host("who")` runs a command, and `host.client("lead")` uses the Python API.

    With `home`, it shares that daemon instead of having one of its own.
    """

    def __init__(self, home=None, **env):
        self._cleanup = ExitStack()
        # Not under pytest's folders, whose paths are too long for a socket.
        self.folder = Path(tempfile.mkdtemp(prefix="rz-", dir="/tmp")).resolve()
        self._cleanup.callback(shutil.rmtree, self.folder, ignore_errors=True)
        self.cwd = self.folder / "work"
        self.cwd.mkdir()
        self.env = {name: os.environ[name] for name in INHERITED if name in os.environ} | {
            "HOME": str(self.folder),
            "RHIZO_HOME": str(home or self.folder / "rhizo"),
            "PATH": os.pathsep.join(map(str, (PROGRAMS, server_folder(), *SYSTEM_PATH))),
            "LANG": "C.UTF-8",
            "USER": "tester",
            **env,
        }
        if not home:
            self._cleanup.callback(self._end_daemon)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._cleanup.close()

    def __call__(self, *args, code=0, stdin=None, **options):
        stdin = stdin.encode() if isinstance(stdin, str) else stdin
        return self.start(*args, **options).finish(code, stdin)

    @property
    def home(self):
        return Home(self.env["RHIZO_HOME"])

    def start(self, *args, **options):
        return self.spawn("rhizoctl", *args, **options)

    def spawn(self, *args, env=None, cwd=None, owner=None, **options):
        """Start any program in this home, with no terminal. It is killed at the end."""
        env = self.env | ({"RHIZO_OWNER_PID": str(owner.pid)} if owner else {}) | (env or {})
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = Command(
            list(map(str, args)),
            env={name: value for name, value in env.items() if value is not None},
            cwd=cwd or self.cwd,
            start_new_session=True,
            **pipes | options,
        )
        self._cleanup.enter_context(command)
        self._cleanup.callback(command.kill)
        return command

    def shell(self, script, code=0, **options):
        return self.spawn("bash", "-c", script, **options).finish(code)

    def owner(self):
        """A process to stand for an agent's terminal or harness."""
        return self.spawn("cat")

    def await_daemon(self):
        """For one that no command of the test waits for. Its socket exists before it listens."""

        def listens():
            with socket.socket(socket.AF_UNIX) as probe:
                return probe.connect_ex(self.home.socket) == 0

        until(listens, "the daemon to listen")

    def client(self, agent=None, *, owner=None, env=None, **hello):
        if not os.access(self.home.socket, os.F_OK):  # started by a command, to get `self.env`
            self("config", "path")
        env = self.env | ({"RHIZO_OWNER_PID": str(owner.pid)} if owner else {}) | (env or {})
        hello = {"cwd": str(self.cwd), "env": env, "terminal": None, "agent": agent} | hello
        client = connect(home=self.env["RHIZO_HOME"], autostart=False, **hello)
        return self._cleanup.enter_context(client)

    def agent(self, name, *tags, **options):
        """A client whose agent is open."""
        client = self.client(name, **options)
        client.call("agent.open", tags=list(tags))
        return client

    def call(self, method, /, **params):
        with self.client() as client:
            return client.call(method, params)

    def row(self, name):
        return next((row for row in self.call("agent.list") if row["agent"] == name), None)

    def await_row(self, name, **expected):
        def matches():
            return (row := self.row(name)) and expected.items() <= row.items()

        until(matches, f"{name} to show {expected}")

    def listen(self, name, *flags, **options):
        """Start `listen`, and return once it is waiting."""
        listener = self.start("listen", name, *flags, **options)
        self.await_row(name, listener="LISTENING")
        return listener

    def state_of(self, message_id):
        return self.call("mail.trace", id=message_id)["state"]

    @property
    def status(self):
        return self.call("daemon.status")

    @property
    def log(self):
        return Path(self.home.log).read_text() if os.access(self.home.log, os.F_OK) else ""

    def redis(self):
        """The server itself, to inspect or to tamper with."""
        url = self.env.get("RHIZO_REDIS_URL") or self.status["store"]["url"]
        if url == os.environ.get("RHIZO_TEST_REDIS_URL"):  # whose user may be allowed too little
            url = os.environ.get("RHIZO_TEST_ADMIN_URL", url)
        kind = redis.RedisCluster if self.env.get("RHIZO_CLUSTER") else redis.Redis
        url = url.replace("valkey", "redis", 1) if url.startswith("valkey") else url
        return self._cleanup.enter_context(kind.from_url(url, decode_responses=True, protocol=2))

    def key(self, name, project="default"):
        return f"{{{self.env.get('RHIZO_PREFIX', 'rhizo:')}{project}}}:v1:{name}"

    def _end_daemon(self):
        """Stop the daemon, and a private server that a killed one left behind."""
        with suppress(RhizoError):
            stop_daemon(self.home)
        with suppress(FileNotFoundError, ValueError, psutil.NoSuchProcess):
            server = psutil.Process(int(Path(self.home.data, "store", "server.lock").read_text()))
            if server.cwd().startswith(self.home.data):
                server.kill()
        shutil.rmtree(self.home.run, ignore_errors=True)  # a long home has it elsewhere


def send(client, to, body="body", **params):
    return client.call("mail.send", {"to": to, "subject": "subject", "body": body} | params)


def drain(client, **params):
    """Take and confirm all waiting mail."""
    messages = client.call("mail.drain", count=1000)
    if messages:
        client.call("mail.confirm", params, ids=[message["id"] for message in messages])
    return messages


def bodies(messages):
    return [message["body"] for message in messages]
