"""`rhizoctl init` with the real installers, in the sandbox. `.ci/run toolchains` runs this.

The projects ignore as little as they can, so whatever setup leaves would show in `git status`.
"""

import os
import shlex
import shutil
import zipfile
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path

import pytest

from tests.app.init.project import Project
from tests.app.init.toolchains import programs
from tests.app.init.toolchains.sources import package
from tests.support.host import json_lines, until
from tests.work.landing.suite_tools import CLIENT_FILES, CLIENT_VARIABLES, run
from tests.work.landing.support import Checkout
from tests.work.spawning.conftest import install_stand_ins


@dataclass(frozen=True)
class Example:
    """A project whose test passes only while the file `code` has the number 20 in it."""

    files: dict
    code: str
    tools: tuple = ()
    lock: str = ""
    """The command that writes its lock file."""

    def plus(self, files, **changes):
        return replace(self, files=self.files | files, **changes)

    def with_rate(self, rate):
        return {self.code: self.files[self.code].replace("20", rate)}


PYPROJECT = "[project]\nname = 'shop'\nversion = '1'\ndependencies = ['six']\n"
PYPROJECT += "requires-python = '>=3.11'\n"
SETUPTOOLS = "[build-system]\nrequires = ['setuptools']\nbuild-backend = 'setuptools.build_meta'\n"
GROUP = "[dependency-groups]\ntest = ['pytest']\n"
PYTHON_TEST = "import shop, six\n\ndef test_rate():\n    assert shop.RATE == 20\n"
PYTHON = Example(
    {"src/shop/__init__.py": "RATE = 20\n", "tests/test_shop.py": PYTHON_TEST},
    "src/shop/__init__.py",
)
PIP = PYTHON.plus({"pyproject.toml": PYPROJECT + SETUPTOOLS})
UV = PYTHON.plus({"pyproject.toml": PYPROJECT + SETUPTOOLS + GROUP}, tools=("uv",), lock="uv lock")
POETRY_PROJECT = """\
[tool.poetry]
name = "shop"
version = "1"
dependencies = { python = "^3.11", six = "*" }
group.test = { optional = true, dependencies.pytest = "*" }
[build-system]
requires = ["poetry-core"]
build-backend = "poetry.core.masonry.api"
"""
POETRY = PYTHON.plus({"pyproject.toml": POETRY_PROJECT}, tools=("poetry",), lock="poetry lock")
REQUIREMENTS = Example(
    {"shop.py": "RATE = 20\n", "test_shop.py": PYTHON_TEST, "requirements.txt": "six\n"}, "shop.py"
)
DJANGO_TEST = """\
from django.test import SimpleTestCase
import shop

class Shop(SimpleTestCase):
    def test_rate(self):
        self.assertEqual(shop.RATE, 20)
"""
MANAGE = """\
from django.conf import settings
from django.core.management import execute_from_command_line

settings.configure()
execute_from_command_line()
"""
DJANGO = Example(
    {"shop.py": "RATE = 20\n", "tests/test_shop.py": DJANGO_TEST}
    | {"manage.py": MANAGE, "requirements.txt": "django\n"},
    "shop.py",
)

NODE_TEST = "require('is-number'); require('assert').equal(require('./shop.js'), 20)\n"
MANIFEST = {"name": "shop", "test": "node test.js", "dependencies": {"is-number": "7.0.0"}}
NODE = Example(
    package(**MANIFEST) | {"shop.js": "module.exports = 20\n", "test.js": NODE_TEST},
    "shop.js",
    ("npm",),
)
NPM = replace(NODE, lock="npm install")
PNPM = replace(NODE, tools=("pnpm", "node"), lock="pnpm install")
BERRY = NODE.plus({".gitignore": ".pnp.*\n"}, tools=("berry", "node"), lock="yarn install")

RUST = "#[test]\nfn rate() {\n    assert_eq!(20, 4 * 5)\n}\n"
CARGO = Example(
    {"Cargo.toml": "[package]\nname = 'shop'\nedition = '2021'\n", "src/lib.rs": RUST},
    "src/lib.rs",
    ("rust",),
    "cargo generate-lockfile",
)
GO_TEST = """\
package shop

import ("testing"; "example.com/taxes")

func TestRate(t *testing.T) { if Rate != taxes.Rate { t.Fail() } }
"""
GO = Example(
    {
        "go.mod": "module shop\n\ngo 1.21\n\nrequire example.com/taxes v1.0.0\n",
        "shop.go": "package shop\n\nconst Rate = 20\n",
        "shop_test.go": GO_TEST,
    },
    "shop.go",
    ("go",),
    "go mod tidy -modcacherw",
)


def moved(example, folder):
    files = {f"{folder}/{name}": text for name, text in example.files.items()}
    return replace(example, files=files, code=f"{folder}/{example.code}")


def workspace(example, files):
    return moved(example, "lib/shop").plus(package(private=True, workspaces=["lib/*"]) | files)


QUICK = {
    "pip": PIP,
    "uv": UV,
    "poetry": POETRY,
    "npm": NPM,
    "pnpm": PNPM,
    "yarn": replace(NODE, tools=("yarn", "node"), lock="yarn install"),
    "berry": BERRY,
    "cargo": CARGO,
    "go": GO,
}
OTHERS = {
    "requirements": REQUIREMENTS,
    "pip-group": PYTHON.plus({"pyproject.toml": PYPROJECT + GROUP}),
    "pip-application": REQUIREMENTS.plus({"pyproject.toml": PYPROJECT, "other.py": ""}),
    "uv-make": UV.plus({"Makefile": "test:\n\tuv run pytest\n"}),
    "uv-just": UV.plus({"justfile": "test:\n  pytest\n"}, tools=("uv", "just")),
    "uv-unlocked": UV.plus({"pyproject.toml": f"{PYPROJECT}[tool.uv]\npackage = true\n"}, lock=""),
    "poetry-unlocked": replace(POETRY, lock=""),
    "npm-unlocked": NODE,
    "npm-workspace": workspace(NPM, {}),
    "pnpm-unlocked": PNPM.plus({"pnpm-workspace.yaml": "packages: []\n"}, lock=""),
    "pnpm-workspace": workspace(PNPM, {"pnpm-workspace.yaml": "packages: [lib/*]\n"}),
    "pnpm-10": replace(PNPM, tools=("pnpm-10", "node")),
    "berry-node-modules": BERRY.plus({".yarnrc.yml": "nodeLinker: node-modules\n"}),
    "berry-workspace": workspace(BERRY, {".gitignore": ".pnp.*\n"}),
    "cargo-of-this-machine": replace(CARGO, tools=("cargo",)),
    "django": DJANGO,
    "subfolders": moved(REQUIREMENTS, "api").plus(moved(NODE, "web").files, tools=("npm",)),
}


def serve_go_module(folder):
    """Write a module proxy with one module, and return the variables that lead to it."""
    versions, manifest = folder / "example.com/taxes/@v", "module example.com/taxes\n"
    versions.mkdir(parents=True)
    (versions / "v1.0.0.mod").write_text(manifest)
    (versions / "v1.0.0.info").write_text('{"Version": "v1.0.0"}')
    with zipfile.ZipFile(versions / "v1.0.0.zip", "w") as archive:
        archive.writestr("example.com/taxes@v1.0.0/go.mod", manifest)
        archive.writestr("example.com/taxes@v1.0.0/taxes.go", "package taxes\nconst Rate = 20\n")
    return {"GOPROXY": folder.as_uri(), "GOSUMDB": "off"}


def start_project(host, example):
    """Commit the example, and give its owner a shell with its tools and a stand-in for Pi."""
    project = Project(host, example.files)
    install_stand_ins(host)
    (host.folder / "bin/opencode").unlink()
    for name in filter(lambda each: (Path.home() / each).exists(), CLIENT_FILES):
        (host.folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path.home() / name, host.folder / name)
    host.env |= {
        k: v for k, v in os.environ.items() if any(fnmatch(k, each) for each in CLIENT_VARIABLES)
    }
    host.env |= serve_go_module(host.folder / "modules") if "go" in example.tools else {}
    host.env.setdefault("RUSTUP_HOME", str(Path.home() / ".rustup"))
    own, *rest = host.env["PATH"].split(":")
    host.env["PATH"] = ":".join(map(str, (own, *map(programs.folder_of, example.tools), *rest)))
    if example.lock:
        run(example.lock, project.path, host.env)
        locks = (*project.path.glob("*lock*"), *project.path.glob("go.sum"))
        project.git("add", "--update")
        project.commit({each.name: each.read_text() for each in locks})
        project.git("clean", "-fdxq")
    return project


def land(author, files):
    """Return a landing's outcome. A failure takes several runs of setup to confirm."""
    landing = author.submit(files)
    until(lambda: author.outcome(landing)["state"] != "queued", "the landing to end", timeout=300)
    return author.now(landing)


def spawn(project, *flags):
    """Start an unattended agent. Return its worktree, and a way to run commands in its sandbox."""
    host = project.host
    run(f"rhizoctl spawn pi api --mode unattended {' '.join(flags)}", project.path, host.env)
    start = json_lines(host.folder / "starts.jsonl")[-1]
    plugin = Path(start["arguments"][start["arguments"].index("--extension") + 1])

    def as_agent(command, passes=True):
        confined = shlex.join([str(plugin.parents[1] / "shell/bash"), "-c", command])
        return run(confined, start["cwd"], start["env"], passes=passes)

    return Checkout(host, start["cwd"]), as_agent


@pytest.fixture
def host(own):
    yield own
    own("stop", "--all")


@pytest.mark.parametrize(
    "example",
    [pytest.param(each, id=name) for name, each in QUICK.items()]
    + [pytest.param(each, id=name, marks=pytest.mark.full) for name, each in OTHERS.items()],
)
def test_after_init_a_good_change_lands_and_a_bad_one_fails(host, example):
    project = start_project(host, example)
    printed = run("rhizoctl init --yes", project.path, host.env)
    assert "PASSED" in printed and "matches no tracked file" not in printed
    settings = project.settings()
    assert {each["mode"] for each in settings["team"].values()} == {"unattended"}

    ann = project.author("ann")
    good = land(ann, example.with_rate("10 + 10"))
    assert good["state"] == "landed", good["detail"]
    bad = land(ann, example.with_rate("21"))
    assert bad["state"] == "failed" and "The gate `" in bad["detail"], bad["detail"]

    worktree, as_agent = spawn(project)
    assert not worktree.git("status", "--porcelain")
    as_agent(settings["gate"]["command"])
    worktree.write(example.with_rate("21"))
    as_agent(settings["gate"]["command"], passes=False)


@pytest.mark.full
@pytest.mark.parametrize("example", QUICK.values(), ids=QUICK)
def test_setup_runs_again_over_its_own_results(host, example):
    project = start_project(host, example)
    run("rhizoctl init --yes", project.path, host.env)
    worktree, as_agent = spawn(project, "--network")
    as_agent(project.settings()["worktree"]["setup"])
    assert not worktree.git("status", "--porcelain")
    as_agent(project.settings()["gate"]["command"])
