"""`stop` ends every process that an agent started, and no other."""

import psutil
import pytest

from tests.support.host import has_ended, kill, until

WAYS = {
    "background": "{} &",
    "nohup": "nohup {} &",
    "setsid": "setsid {} &",
    "double-fork": "(setsid {} &) &",
    "no-environment": "env -i setsid {} &",
    "elsewhere": "cd /; setsid {} &",
}


def run_as_agent(crew, script, harness="pi"):
    file = crew.make(harness, "draft", script).rename(crew.host.folder / f"{harness}.sh")
    until(lambda: not file.exists(), "the agent's command to end")


def pid_in(file):
    return int(until(lambda: file.exists() and file.read_text(), f"a pid in {file}"))


@pytest.fixture
def start_servers(crew, own):
    """Has the agent in a harness start a server in each of `WAYS`, and gives their processes."""
    started = {}

    def start(harness="pi"):
        files = {way: own.folder / f"{harness}-{way}.pid" for way in WAYS}
        server = "sh -c 'echo $$ > {}; exec sleep 600' > /dev/null"
        lines = [WAYS[way].format(server.format(file)) for way, file in files.items()]
        run_as_agent(crew, "\n".join(lines), harness)
        servers = {file.stem: psutil.Process(pid_in(file)) for file in files.values()}
        started.update(servers)
        return servers

    yield start
    for name in running(started):
        started[name].kill()


def running(servers):
    return [name for name, each in servers.items() if each.is_running() and not has_ended(each.pid)]


def test_stop_ends_them_after_a_restart_of_the_daemon(crew, own, start_servers):
    crew.spawn("ann", prompt="Go")
    servers = start_servers()
    persons_shell = own.spawn("cat", cwd=crew.worktree("ann"))
    own("daemon", "restart")
    assert running(servers) == list(servers)
    own("stop", "ann")
    assert running(servers) == []
    assert not has_ended(persons_shell.pid)


def quit_harness(crew, own):
    """As its user does. Its window closes, and what it has started runs on."""
    launcher = psutil.Process(crew.starts[0]["pid"]).ppid()
    crew.make("pi", "quit")
    own.await_row("ann", condition="offline")
    until(lambda: has_ended(launcher))


@pytest.mark.parametrize("command", ["stop --all", "spawn ann"])
def test_those_of_a_harness_that_was_quit_end_too(crew, own, start_servers, command):
    crew.spawn("ann", prompt="Go")
    servers = start_servers()
    quit_harness(crew, own)
    own(*command.split())
    assert running(servers) == []


def test_those_of_a_window_that_was_killed_end_before_it_is_started_again(crew, own, start_servers):
    crew.spawn("ann", prompt="Go")
    servers = start_servers()
    kill(psutil.Process(crew.starts[0]["pid"]).ppid())
    until(lambda: len(crew.starts) == 2, "the restart")
    assert running(servers) == [] and has_ended(crew.starts[0]["pid"])


def test_clean_keeps_the_worktree_of_an_ended_agent_whose_programs_run(crew, own, start_servers):
    crew.spawn("ann", prompt="Go")
    servers = start_servers()
    quit_harness(crew, own)
    assert "`rhizoctl stop ann` ends them" in own("clean").out
    own("stop", "ann", "--clean")
    assert running(servers) == [] and not crew.worktree("ann").exists()


def test_a_hand_off_ends_those_of_the_old_harness(crew, own, start_servers):
    crew.spawn("ann", prompt="Go")
    servers = start_servers()
    own("handoff", "ann", "--to", "opencode")
    assert running(servers) == []
    servers = start_servers("opencode")
    own("stop", "ann")
    assert running(servers) == []


def test_what_serves_others_outlives_the_agent_that_started_it(crew, own, start_servers):
    crew.spawn("lead", prompt="Go")
    own("daemon", "stop")
    tmux = f"env -u TMUX TMUX_TMPDIR={own.folder} tmux -f /dev/null"
    run_as_agent(
        crew,
        f"""
        set -e
        rhizoctl spawn web --prompt Go
        {tmux} new-session -dPF '#{{pane_pid}}' cat > ~/default.pid
        {tmux} -L own new-session -dPF '#{{pane_pid}}' cat > ~/own.pid
        """,
    )
    try:
        servers, daemon = start_servers("opencode"), own.status["pid"]
        shared = [daemon, own.redis().info()["process_id"], crew.starts[1]["pid"]]
        shared.append(pid_in(own.folder / "default.pid"))
        own("stop", "lead")
        assert not [pid for pid in shared if has_ended(pid)]
        assert running(servers) == list(servers)
        assert has_ended(pid_in(own.folder / "own.pid"))
    finally:
        own.shell(f"{tmux} kill-server; {tmux} -L own kill-server", code=None)


def test_a_daemon_that_is_still_the_agents_descendant_outlives_it(crew, own):
    crew.spawn("ann", prompt="Go")
    own("daemon", "stop")
    crew.make("pi", "draft", "rhizod").rename(own.folder / "pi.sh")
    own.await_daemon()
    daemon = own.status["pid"]
    own("stop", "ann")
    assert has_ended(crew.starts[0]["pid"]) and own.status["pid"] == daemon
