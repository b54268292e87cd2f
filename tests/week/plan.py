"""The week's twelve tasks, as a Markdown plan and as the shell scripts that do them.

Each task adds a function and its test. The function calls that of the task's first dependency, so
its test fails in a worktree that lacks that work.
"""

DEPENDENCIES = {
    "exported": [],
    "clashing": [],  # conflicts with `exported`, after a colleague's dependency has come in
    "patient": [],  # goes on until a colleague's new dependency has come in
    "plain": [],
    "simple": ["plain"],
    "careless": ["plain"],  # is first submitted with a bug, and without a run of the tests
    "killed": ["simple"],  # its agent is killed half way
    "dependent": ["patient"],  # imports the colleague's dependency
    "flaky": ["dependent", "exported", "clashing", "careless", "killed"],
    "slow": ["flaky"],  # the machine restarts while this one is in the gate
    "drafted": ["flaky"],  # and while this one is half done
    "last": ["drafted", "slow"],
}
FIRST = [task for task, after in DEPENDENCIES.items() if not after]
CLASHING = ("exported", "clashing")
INTERRUPTED = ("killed", "drafted")
WITH_SERVICE = ("flaky", "slow")
"""Their tests call the week's `Service` when they run in CI."""


def markdown():
    sections = [
        f"## {task.title()}\n\nDepends on: {', '.join(map(str.title, after)) or 'none'}\n\n"
        f"- [ ] Add the function `{task}`\n- [ ] Test it\n"
        for task, after in DEPENDENCIES.items()
    ]
    return "\n".join(["# Text helpers\n", *sections])


class Scripts:
    """The shell scripts with which an agent works on the tasks in one project."""

    def __init__(self, project, service, trunk):
        self._project, self._service, self._trunk = project, service, trunk

    def files(self, task):
        """The paths of the files that a task adds."""
        return {self._module(task)[0], self._test_file(task)[0]}

    def draft(self, task):
        return _write(*self._module(task))

    def finish(self, task):
        """The rest of a task whose draft is there."""
        export = f'echo "{self._project.export(task)}" >> {self._project.entry_file}\n'
        edits = _write(*self._test_file(task)) + (export if task in CLASHING else "")
        return edits + self._test_and_commit(f"Add {task}")

    def with_bug(self, task):
        edits = _write(*self._module(task, "bug")) + _write(*self._test_file(task))
        return f"{edits}git add -A\ngit commit -qm 'Add {task}'\n"

    def rebase(self):
        """Rebase, and keep both sides of any conflict."""
        resolve = f"sed -i '/^[<=>]\\{{7\\}}/d' {self._project.entry_file} && git add -u"
        return (
            f"git rebase {self._trunk} || {{ {resolve}; GIT_EDITOR=true git rebase --continue; }}\n"
        )

    def mend(self, task):
        return self.draft(task) + self._test_and_commit(f"Mend {task}")

    def _test_and_commit(self, message):
        commit = f"git diff --cached --quiet || git commit -qm '{message}'"
        return f"{self._project.agent_test}\ngit add -A\n{commit}\n"

    def _module(self, task, suffix=None):
        options = {"builds_on": _first_dependency(task), "uses_dependency": task == "dependent"}
        return self._project.module(task, suffix or task, **options)

    def _test_file(self, task):
        service = f"{self._service.url}/{task}" if task in WITH_SERVICE else None
        return self._project.test_file(task, _result_of(task), service)


def _first_dependency(task):
    return next(iter(DEPENDENCIES[task]), None)


def _result_of(task):
    return _result_of(_first_dependency(task)) + task if task else "text"


def _write(path, text):
    return f"mkdir -p $(dirname {path})\ncat > {path} <<'END'\n{text}END\n"
