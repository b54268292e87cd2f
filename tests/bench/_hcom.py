"""hcom, the fastest comparable program, from PyPI in a venv of its own."""

import functools
import json
import subprocess
import sys
import uuid
from contextlib import contextmanager

from tests.bench import latencies, sized
from tests.support.servers import CACHE

VERSION = "0.7.31"


@functools.cache
def program():
    venv = CACHE / f"hcom-{VERSION}"
    if not (venv / "bin" / "hcom").exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        install = [venv / "bin" / "pip", "install", "--quiet", f"hcom=={VERSION}"]
        subprocess.run(install, check=True, stdout=sys.stderr)
    return venv / "bin" / "hcom"


class Hcom:
    """It lives in a `Host`'s throwaway home. It syncs every write, as it comes."""

    def __init__(self, host, *agents):
        flags = host.folder / "hcom" / ".tmp" / "flags"
        flags.mkdir(parents=True)
        (flags / "update_check").touch()  # or it asks the network for a newer version
        self._program, self._cwd = program(), host.cwd
        self._env = {"HOME": str(host.folder), "HCOM_DIR": str(host.folder / "hcom")}
        for name in agents:
            self("start", "--as", name)

    def __call__(self, *args, stdin="", env=None):
        with self._start(*args, env=env) as process:
            out, err = process.communicate(stdin, timeout=60)
        assert process.returncode == 0, f"hcom {args}: {out} {err}"
        return out

    def send(self, to, sender, text="body"):
        self("send", f"@{to}", "--name", sender, "--", text)

    def listen(self, name, arrived=lambda: None):
        """Wait for mail, and return how many messages came."""
        with self._start("listen", "30", "--name", name, "--json") as process:
            first = process.stdout.readline()
            arrived()
            assert json.loads(first)["text"]
            return 1 + sum(line.startswith("{") for line in process.stdout)

    @contextmanager
    def waiting(self, name):
        """A process that waits for mail until the block ends."""
        with self._start("listen", "600", "--name", name, "--json") as process:
            try:
                yield process
            finally:
                process.kill()

    def latencies(self, sender, name):
        send_one = functools.partial(self.send, name, sender)
        return latencies(send_one, functools.partial(self.listen, name), sized(100), pause=0.05)

    def hook(self, name):
        """Open `name` as a Claude Code session, and return its hook for after a tool call."""
        session = str(uuid.uuid4())
        env = {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": session}
        env |= {"HCOM_LAUNCHED": "1", "HCOM_PROCESS_ID": session}
        self("start", "--as", name, env=env)
        step = {"session_id": session, "tool_name": "Read", "tool_input": {}, "tool_response": {}}
        hook = functools.partial(self, "post", stdin=json.dumps(step), env=env)
        self("start", "--as", "prober")
        self.send(name, "prober", "probe")
        assert "probe" in hook(), "the hook must be one that delivers"
        return hook

    def _start(self, *args, env=None):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        env = self._env | {"PATH": "/usr/bin:/bin"} | (env or {})
        return subprocess.Popen([self._program, *args], env=env, cwd=self._cwd, text=True, **pipes)
