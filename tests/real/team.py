"""Several real harnesses in one home and one repository, ready to be spawned."""

import os

import tomlkit

from tests.real.waiting import until
from tests.work.landing.support import IDENTITY, Checkout


class Team(Checkout):
    """With `grants_nothing`, the user has only logged in, run setup and trusted the checkout."""

    def __init__(self, host, harnesses, settings="", *, grants_nothing=False):
        super().__init__(host, host.cwd)
        for each in harnesses if grants_nothing else ():
            each.grant_nothing()
        self.harnesses = {each.name.rstrip("12"): each.install() for each in harnesses}
        (host.folder / ".gitconfig").write_text(IDENTITY)
        self.git("switch", "--quiet", "--orphan", "main")
        self.commit({"shared": "nobody's\n", ".rhizo.toml": f'land.branch = "main"\n{settings}'})
        host("config", "trust")
        if codex := self.harnesses.get("codex"):
            if not grants_nothing:
                _confine(codex)
            codex.open().close()  # its user trusts the hooks
            codex.run("codex", "app-server", "daemon", "stop")
            until(lambda: not host.call("harness.sessions"), "that window's session to end")
        self.env = {name: value for each in harnesses for name, value in each.env.items()}
        self.env["PATH"] = os.pathsep.join(each.env["PATH"] for each in harnesses)

    def __call__(self, *words, code=0):
        """Run a command from a shell that has every harness and its key."""
        command = self.host.start(*words, env=self.env)
        command.wait(240)
        return command.finish(code)

    def worktree(self, name):
        return self.path.with_name(f"{self.path.name}.worktrees") / name

    def pid_of(self, name):
        return next(r["pid"] for r in self.host.call("harness.sessions") if r["agent"] == name)

    def await_idle(self, name):
        self.host.await_row(name, condition="idle")


def screens(host):
    """Of all spawned agents. pytest shows them when a test has failed."""
    tmux = f"tmux -S {host.home.run}/tmux-*"
    return host.shell(f"{tmux} list-panes -aF '#D' | xargs -rn1 {tmux} capture-pane -pt", None).out


def _confine(codex):
    """By default its sandbox may write to all of /tmp, where the repository is."""
    settings = tomlkit.loads((codex.host.folder / ".codex/config.toml").read_text())
    confined = {"sandbox_workspace_write": {"exclude_slash_tmp": True}}
    codex.save(".codex/config.toml", settings.unwrap() | confined)
