import sys


def doctor(host, *args, code, program=("rhizoctl",), **options):
    """Run `rhizoctl doctor`, and return the problems that it reports, by code."""
    report = host.spawn(*program, "doctor", *args, "--json", **options).finish(code).json
    assert report["ok"] == (code == 0)
    return _problems(report["findings"])


def check(host, name=None, **env):
    """Like `doctor`, but call the daemon directly, which is quicker."""
    place = {"home": host.env["HOME"], "environment": env}
    method = "doctor.check" if name is None else "doctor.agent"
    found = _problems(host.call(method, **place, name=name))
    if name is None:  # other tests' sessions are on the same daemon
        return {code: each for code, each in found.items() if code not in _OF_SESSIONS}
    return found


_OF_SESSIONS = ("wake_failed", "turn_stalled", "not_wakeable", "wakes_paused", "agent_suspended")


def _problems(findings):
    problems = {each["code"]: each for each in findings if each["level"] != "ok"}
    assert all(each["fix"] and each["command"] for each in problems.values())
    return problems


def only(problems, code, level):
    assert {code: each["level"] for code, each in problems.items()} == {code: level}, problems
    return problems[code]


def cure(host, finding):
    host.shell(finding["command"])


def altered(module, name, value, program="rhizoctl"):
    """The command line of one of our programs, with a constant changed."""
    change = f"import {module}; {module}.{name} = {value!r}"
    return sys.executable, "-c", f"{change}; from {program}.__main__ import main; main()"
