"""Setup is skipped by the inputs that `init` found, but only for as long as they are true."""

import json

from tests.app.init.project import Project, add_program

# It builds if the project has a script for that, and tests the build if there is one.
NPM = """
if [ "$1" = test ]; then exec sh check.sh; fi
echo run >> "$HOME/installs"; mkdir -p node_modules
if grep -q prepare package.json; then mkdir -p dist; cp source dist/; fi
"""


def manifest(**scripts):
    return json.dumps({"dependencies": {"left": "1"}, "scripts": {"test": "sh check.sh"} | scripts})


def test_an_install_that_begins_to_build_the_project_is_no_longer_skipped(rhizo):
    add_program(rhizo, "npm", NPM)
    add_program(rhizo, "node")
    files = {
        "package.json": manifest(),
        "package-lock.json": "{}",
        ".gitignore": "node_modules\ndist\n",
        "check.sh": "! grep -q broken dist/source\n",
        "source": "good\n",
    }
    project = Project(rhizo, files)
    project("init", "--yes")
    assert project.settings()["worktree"]["setup_inputs"]
    ann = project.author("ann")

    assert ann.land({"source": "better\n"})["state"] == "landed"
    assert (rhizo.folder / "installs").read_text() == "run\n"
    assert ann.land({"package.json": manifest(prepare="build")})["state"] == "landed"
    project("config", "trust")
    assert ann.land({"source": "broken\n"})["state"] == "failed"
