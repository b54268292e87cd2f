"""Landing and spawning with real pip, uv, npm and Cargo. `.ci/run tools` runs this.

Each project has two packages, and a test that needs both. The person's checkout stays good and
installed throughout, so any way back into it makes a bad change pass.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import pytest

from tests.support.host import until
from tests.work.landing.support import Checkout, Shop, config
from tests.work.spawning.conftest import install_stand_ins

# How this machine's package clients reach their registries. Nothing else is passed on.
CLIENT_VARIABLES = ("PIP_*", "UV_*", "npm_config_*", "NPM_CONFIG_*", "*_PROXY", "*_proxy")
CLIENT_VARIABLES += ("SSL_CERT_*", "*_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "RUSTUP_*")
CLIENT_FILES = (".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml", ".npmrc")
BASE_PYTHON = Path(sys.base_prefix, "bin", "python3")
IGNORED = ".venv\n__pycache__\n*.egg-info\nbuild\ndist\nnode_modules\ntarget\n*.lock\n"


@dataclass(frozen=True)
class Project:
    files: dict
    broken: dict
    """A change after which the test fails with the word BROKEN."""
    removed: dict
    """A change that removes the package `taxes`, which is still needed."""
    good: dict


def python_project(backend, root):
    """Its flat layout makes setuptools use an import hook, and `src/` a plain path."""
    packages = {
        "setuptools.build_meta": "[tool.setuptools.packages.find]\n"
        f"where = ['{root or '.'}']\ninclude = ['shop', 'taxes', 'levies']",
        "hatchling.build": f"[tool.hatch.build.targets.wheel]\nsources = ['{root}']\n"
        f"only-include = ['{root}']",
    }
    manifest = (
        f"[build-system]\nrequires = ['{backend.partition('.')[0]}']\nbuild-backend = '{backend}'\n"
        "[project]\nname = 'shop'\nversion = '1'\nscripts.total = 'shop:main'\n"
        f"[dependency-groups]\ndev = ['pytest']\n{packages[backend]}\n"
    )
    shop = "from {} import RATE\n\ndef main():\n    print(100 + RATE)\n"
    test = (
        "import subprocess\nimport shop\n\n"
        "def test_total():\n    assert subprocess.check_output('total') == b'120\\n'\n"
    )
    main, taxes = f"{root}shop/__init__.py", f"{root}taxes/__init__.py"
    return Project(
        files={
            "pyproject.toml": manifest,
            "tests/test_shop.py": test,
            main: shop.format("taxes"),
            taxes: "RATE = 20\n",
        },
        broken={taxes: "BROKEN syntax\n"},
        removed={taxes: None},
        good={taxes: None, f"{root}levies/__init__.py": "RATE = 20\n", main: shop.format("levies")},
    )


SETUPTOOLS_FLAT = python_project("setuptools.build_meta", "")
SETUPTOOLS_SRC = python_project("setuptools.build_meta", "src/")
HATCHLING = python_project("hatchling.build", "src/")


def package_json(name, **fields):
    return json.dumps({"name": name, "version": "1.0.0"} | fields)


BUILT = {"main": "dist/index.js", "scripts": {"prepare": "mkdir -p dist && cp index.js dist/"}}
NPM = Project(
    files={
        "package.json": package_json("root", workspaces=["*-lib"], scripts={"test": "node test"}),
        "test.js": "require('assert').equal(require('shop').total, 120)\n",
        "shop-lib/package.json": package_json("shop", **BUILT),
        "shop-lib/index.js": "exports.total = 100 + require('taxes').rate\n",
        "taxes-lib/package.json": package_json("taxes", **BUILT),
        "taxes-lib/index.js": "exports.rate = 20\n",
    },
    broken={"taxes-lib/index.js": "BROKEN syntax\n"},
    removed={"taxes-lib/package.json": None, "taxes-lib/index.js": None},
    good={"taxes-lib/index.js": "exports.rate = 10 + 10\n"},
)
CRATE = "[package]\nname = '{}'\nversion = '1.0.0'\nedition = '2021'\n"
CARGO = Project(
    files={
        "Cargo.toml": CRATE.format("shop") + "[workspace]\n[dependencies]\ntaxes.path = 'taxes'\n",
        "src/lib.rs": "#[test]\nfn total() { assert_eq!(100 + taxes::RATE, 120) }\n",
        "taxes/Cargo.toml": CRATE.format("taxes"),
        "taxes/src/lib.rs": "pub const RATE: u8 = 20;\n",
    },
    broken={"taxes/src/lib.rs": "BROKEN syntax\n"},
    removed={"taxes/Cargo.toml": None, "taxes/src/lib.rs": None},
    good={"taxes/src/lib.rs": "pub const RATE: u8 = 10 + 10;\n"},
)


def run(command, folder, env, *, passes=True):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    ran = subprocess.run(command, shell=True, cwd=folder, env=env, timeout=180, **options)
    assert (ran.returncode == 0) == passes, ran.stdout
    return ran.stdout


class Person:
    """Someone with a project, and a shell in which they trust its settings and spawn agents."""

    def __init__(self, host, programs):
        self.host = host
        install_stand_ins(host)
        for program in programs:
            (host.folder / "bin" / program.name).symlink_to(program)
        for name in CLIENT_FILES:
            if (file := Path.home() / name).exists():
                (host.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (host.folder / name).symlink_to(file)
        self.variables = {"RUSTUP_HOME": str(Path.home() / ".rustup")} | {
            name: value
            for name, value in os.environ.items()
            if any(fnmatch(name, each) for each in CLIENT_VARIABLES)
        }
        self.env = host.env | self.variables

    def start(self, project, files=None, **settings):
        self.project, self.gate = project, settings["gate_command"]
        toml = config(land_env=list(self.variables), **settings)
        own = {".gitignore": IGNORED, ".rhizo.toml": toml}
        self.shop = Shop(self.host, project.files | own | (files or {}))
        self.host.cwd = self.shop.path

    def export(self, **variables):
        self.variables |= variables
        self.env |= variables

    def run(self, command):
        return run(command, self.shop.path, self.env)

    def make_virtualenv(self, tool, place, requirement):
        prefix = self.shop.path / ".venv" if place == "inside" else self.host.folder / "venv"
        create = f"uv venv -p {BASE_PYTHON}" if tool == "uv pip" else f"{BASE_PYTHON} -m venv"
        self.run(f"{create} {prefix}")
        self.env |= {"VIRTUAL_ENV": str(prefix), "PATH": f"{prefix}/bin:{self.env['PATH']}"}
        self.run(f"{tool} install pytest {requirement}")
        return prefix

    def trust(self):
        self.run(self.gate)
        assert not self.host("config", "trust", env=self.env).err

    def check_landings(self):
        """The bad changes come after a good one, whose installs and builds could hide them."""
        ann = self.shop.author("ann")
        for files, state, word in (
            ({"a": "ann\n"}, "landed", ""),
            (self.project.broken, "failed", "BROKEN"),
            (self.project.removed, "failed", "taxes"),
            (self.project.good, "landed", ""),
        ):
            ann.git("reset", "--hard", "--quiet", "main")
            outcome = ann.land(files)
            assert outcome["state"] == state and word in outcome["detail"], outcome["detail"]

    def spawn(self):
        """Return a function that runs a command as the spawned agent would, and its worktree."""
        self.host("setup", "--yes", "--agents", "pi")
        self.host.client(env=self.env).call("spawn.start", name="api", harness="pi")
        start = json.loads((self.host.folder / "starts.jsonl").read_text().splitlines()[-1])

        def as_agent(command, passes=True):
            return run(command, start["cwd"], start["env"], passes=passes)

        return as_agent, Checkout(self.host, start["cwd"])

    def check_agent(self, rebuild="true"):
        as_agent, worktree = self.spawn()
        as_agent(self.gate)
        worktree.write(self.project.broken)
        assert "BROKEN" in as_agent(f"{rebuild} && {self.gate}", passes=False)
        self.run(self.gate)
        return as_agent


def contents(folder):
    files = (each for each in folder.rglob("*") if each.is_file() and each.suffix != ".pyc")
    return {each: hashlib.sha256(each.read_bytes()).digest() for each in files}


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    """The tools by their paths, since a throwaway home has few folders on its PATH."""
    folder = tmp_path_factory.mktemp("uv")
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder, "uv"]
    subprocess.run(install, check=True)
    found = (shutil.which(each) for each in ("node", "npm", "cargo", "rustc", "rustdoc"))
    return [folder / "bin/uv", *(Path(each) for each in found if each)]


@pytest.fixture
def person(own, programs):
    yield Person(own, programs)
    own("stop", "--all")


@pytest.mark.parametrize(
    ("tool", "place", "project"),
    [
        pytest.param("pip", "outside", SETUPTOOLS_SRC, id="pip-outside"),
        pytest.param("pip", "inside", SETUPTOOLS_FLAT, id="pip-inside", marks=pytest.mark.full),
        pytest.param("uv pip", "outside", SETUPTOOLS_FLAT, id="uv-outside"),
        pytest.param("uv pip", "inside", HATCHLING, id="uv-inside"),
    ],
)
def test_an_editable_install_with_no_setup(person, tool, place, project):
    person.start(project, gate_command="pytest -q")
    virtualenv = person.make_virtualenv(tool, place, "-e .")
    person.trust()
    before = contents(virtualenv)
    as_agent = person.check_agent()
    as_agent(f"{tool} install -e .")
    assert "BROKEN" in as_agent("pytest -q", passes=False)
    person.check_landings()
    assert contents(virtualenv) == before


@pytest.mark.full
def test_pip_install_as_setup_beside_a_stale_copy(person):
    person.start(SETUPTOOLS_SRC, gate_command="pytest -q", worktree_setup="pip install .")
    virtualenv = person.make_virtualenv("pip", "outside", ".")
    person.trust()
    before = contents(virtualenv)
    person.check_agent(rebuild="pip install .")
    person.check_landings()
    assert contents(virtualenv) == before


def test_a_dependency_that_an_earlier_setup_installed_does_not_survive(person):
    files = {"requirements.txt": "six\n", "check.py": "import six\n"}
    setup = "uv pip install -r requirements.txt"
    person.start(HATCHLING, files, gate_command="python check.py", worktree_setup=setup)
    person.make_virtualenv("uv pip", "outside", "-e .")
    person.host("config", "trust", env=person.env)
    ann = person.shop.author("ann")
    assert ann.land({"a": "ann\n"})["state"] == "landed"
    assert "No module named 'six'" in ann.land({"requirements.txt": "iniconfig\n"})["detail"]


def test_a_stale_copy_with_no_setup_is_refused_with_a_line_that_works(person):
    person.start(HATCHLING, gate_command="pytest -q")
    person.make_virtualenv("pip", "inside", ".")
    person.trust()
    ann = person.shop.author("ann")
    refused = ann.land({"a": "ann\n"})
    assert refused["state"] == "queued" and refused["held_since"]  # the bare tip is refused too
    assert person.shop.read("a") == "a\n"
    [line] = [each for each in refused["detail"].splitlines() if "worktree.setup =" in each]
    person.shop.commit({".rhizo.toml": f"{person.shop.read('.rhizo.toml')}{line}\n"})
    person.trust()
    until(lambda: ann.now(refused)["state"] == "landed", "the held change to land", timeout=180)
    assert ann.land(HATCHLING.good)["state"] == "landed"


@pytest.mark.parametrize("gate", ["pytest -q", "uv run --active pytest -q"])
def test_uv_sync_as_setup(person, gate):
    person.export(UV_PYTHON=str(BASE_PYTHON))
    person.start(HATCHLING, gate_command=gate, worktree_setup="uv sync")
    person.run("uv sync")
    virtualenv = person.shop.path / ".venv"
    person.env |= {"VIRTUAL_ENV": str(virtualenv), "PATH": f"{virtualenv}/bin:{person.env['PATH']}"}
    person.trust()
    before = contents(virtualenv)
    person.check_agent()
    person.check_landings()
    assert contents(virtualenv) == before


def test_a_virtualenv_that_is_included(person):
    person.start(HATCHLING, {".worktreeinclude": ".venv\n"}, gate_command="pytest -q")
    virtualenv = person.make_virtualenv("uv pip", "inside", "-e .")
    person.trust()
    before = contents(virtualenv)
    as_agent = person.check_agent()
    as_agent("git checkout .")
    stopped = person.host("stop", "api", "--clean")
    assert "api" not in person.shop.git("worktree", "list"), stopped
    person.check_landings()
    assert contents(virtualenv) == before


def test_npm_workspaces(person):
    person.start(NPM, gate_command="npm test", worktree_setup="npm ci")
    person.run("npm install")
    person.shop.commit({"package-lock.json": person.shop.read("package-lock.json")})
    modules = person.shop.path / "node_modules"
    person.env |= {"NODE_PATH": str(modules), "PATH": f"{modules}/.bin:{person.env['PATH']}"}
    person.trust()
    person.check_agent(rebuild="npm run prepare --workspaces")
    person.check_landings()


@pytest.mark.parametrize("tool", ["pip", "overlay", "uv", "npm"])
def test_installers_and_caches_work_in_the_gates_sandbox(person, programs, tool):
    person.env["PATH"] += f":{programs[0].parent}"  # or the sandbox's own /tmp would hide uv
    scm = (
        SETUPTOOLS_SRC.files["pyproject.toml"]
        .replace("requires = [", "requires = ['setuptools-scm', ")
        .replace("version = '1'", "dynamic = ['version']")
    )
    project, files, setup, gate = {
        "pip": (
            SETUPTOOLS_SRC,
            {"pyproject.toml": f"{scm}[tool.setuptools_scm]\n"},
            f"{BASE_PYTHON} -m venv .venv && .venv/bin/pip install pytest -e .",
            "pytest -q",
        ),
        "overlay": (HATCHLING, {}, "uv pip install -e .", "pytest -q"),
        "uv": (HATCHLING, {}, None, "uv run pytest -q"),
        "npm": (NPM, {}, "npm ci", "npm test"),
    }[tool]
    if tool == "uv":
        person.export(UV_PYTHON=str(BASE_PYTHON))
    person.start(
        project,
        files,
        gate_command=f"! touch ~/left && mkdir -p build && echo >> build/runs && {gate}",
        gate_keep=["build"],
        gate_retries=0,
        worktree_setup=setup,
        worktree_setup_inputs=["pyproject.toml"] if tool == "pip" else None,
    )
    if tool == "npm":
        person.run("npm install")
        person.shop.commit({"package-lock.json": person.shop.read("package-lock.json")})
    elif tool == "overlay":
        person.make_virtualenv("uv pip", "outside", "-e .")
    team = 'team.night = { harness = "pi", mode = "unattended" }\n'
    person.shop.commit({".rhizo.toml": person.shop.read(".rhizo.toml") + team})
    person.host("config", "trust", env=person.env)
    ann = person.shop.author("ann")
    assert (landed := ann.land({"a": "ann\n"}))["state"] == "landed", landed["detail"]
    assert "BROKEN" in ann.land(project.broken)["detail"]
    (runs,) = Path(person.host.home.data).glob("landing/*/worktree/build/runs")
    assert len(runs.read_text()) > 1


@pytest.mark.parametrize("keep", [None, ["target"]], ids=["fresh", "kept"])
def test_cargo_with_a_shared_target_folder(person, keep):
    if keep:
        Checkout(person.host, person.host.folder).write(
            {".cargo/config.toml": "build.target-dir = 'shared'"}
        )
    else:
        person.export(CARGO_TARGET_DIR=str(person.host.folder / "shared"))
    person.start(CARGO, gate_command="cargo test --offline --lib", gate_keep=keep)
    person.trust()
    before = contents(person.host.folder / "shared")
    person.check_agent()
    person.check_landings()
    assert contents(person.host.folder / "shared") == before
