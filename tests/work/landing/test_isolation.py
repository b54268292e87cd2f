"""A worktree's environment and its checks, with installs that are written by hand."""

import json
import os
import shlex
import subprocess
import sys
import venv
from pathlib import Path

import pytest
import trio

from rhizod.base.rpc.errors import Refused
from rhizod.work.workspace.isolation import Isolation, forget_installs

VERSION = f"python{sys.version_info.major}.{sys.version_info.minor}"
BASE_PYTHON = Path(sys.base_prefix, "bin", VERSION)
SETUPTOOLS_FINDER = """
import sys
from importlib.util import spec_from_file_location
MAPPING, NAMESPACES = {mapping!r}, {{}}
class _EditableFinder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name in MAPPING:
            return spec_from_file_location(name, MAPPING[name] + "/__init__.py")
sys.meta_path.append(_EditableFinder)
"""
REDIRECTOR = """
from importlib.util import spec_from_file_location
class RedirectingFinder:
    _redirections = {}
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name in cls._redirections:
            return spec_from_file_location(name, cls._redirections[name])
"""
WHERE = """
import sys
for name in sys.argv[1:]:
    try:
        print(__import__(name).WHERE)
    except ModuleNotFoundError:
        print("missing")
"""


def write(folder, files):
    for name, text in files.items():
        (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(0o755)


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


class Python:
    """A virtualenv with a third-party package, and the script `where`, which tries imports."""

    def __init__(self, prefix):
        venv.create(prefix, symlinks=True)
        self.prefix, self.bin = prefix, prefix / "bin"
        self.site = prefix / "lib" / VERSION / "site-packages"
        write(self.site, {"dependency.py": "WHERE = 'third party'"})
        write(self.bin, {"where": f"#!{self.bin}/python\n{WHERE}"})

    def install(self, source, files, *, editable=True, tag="py3-none-any"):
        install(self.site, source, files, editable=editable, tag=tag)
        return self

    def edit(self, source):
        return self.install(source, {"shop.pth": f"{source}/src"})


def install(site, source, files, *, editable=True, tag="py3-none-any"):
    origin = {"url": source.as_uri(), "dir_info": {"editable": editable}}
    info = {"direct_url.json": json.dumps(origin), "WHEEL": f"Tag: {tag}\n", "RECORD": ""}
    files = files | {f"shop-1.dist-info/{name}": text for name, text in info.items()}
    write(site, files | {"shop-1.dist-info/RECORD": "".join(f"{each},,\n" for each in files)})


class Project:
    """A checkout with the packages `shop` and `old`. Its worktrees have `shop` and `new`."""

    def __init__(self, root):
        self.root, self.checkout = root, root / "shop"
        self.env = {"HOME": str(root), "PATH": "/usr/bin:/bin"}
        files = {f"src/{name}/__init__.py": "WHERE = 'checkout'" for name in ("shop", "old")}
        write(self.checkout, files | {"pyproject.toml": "project.name = 'Shop'"})
        self.git("init", "--quiet")
        self.git("add", "pyproject.toml")
        self.git("-c", "user.name=Pat", "-c", "user.email=p@example.com", "commit", "-qm", "Start")
        self.folders = [self.checkout]
        self.folder = self.add("ann")

    def git(self, *arguments, folder=None):
        command = ["git", "-C", folder or self.checkout, *arguments]
        subprocess.run(command, env=self.env, check=True)

    def add(self, name, parent=None):
        folder = (parent or self.root / "shop.worktrees") / name
        self.git("worktree", "add", "--quiet", "--detach", folder)
        write(folder, {f"src/{each}/__init__.py": f"WHERE = {name!r}" for each in ("shop", "new")})
        self.folders.append(folder)
        return folder

    def activate(self, python):
        self.env |= {"PATH": f"{python.bin}:{self.env['PATH']}"}
        return python

    def isolation(self, folder=None):
        folder = folder or self.folder
        others = [each for each in self.folders if each != folder]
        return Isolation(folder, others, self.root / "scratch" / folder.name)

    def environment(self, folder=None, programs=(), **env):
        given = self.env | {name: str(value) for name, value in env.items()}
        return trio.run(self.isolation(folder).environment, given, programs)

    def run(self, command, env=None):
        options = {"cwd": self.folder, "env": env or self.environment(), "text": True}
        ran = subprocess.run(command, shell=True, capture_output=True, **options)
        assert not ran.stderr
        return ran.stdout.splitlines()

    def verify(self, folder=None, gate_command=None, worktree_setup=None):
        env = self.environment(folder)
        trio.run(self.isolation(folder).verify, env, gate_command, worktree_setup)

    def refusal(self, folder=None, **commands):
        with pytest.raises(Refused) as caught:
            self.verify(folder, **commands)
        assert caught.value.code == "not_isolated"
        return f"{caught.value.message} {caught.value.hint}"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path.resolve())


@pytest.fixture
def python(project):
    return project.activate(Python(project.root / "venv"))


def by_path(python, source):
    python.edit(source)


def by_egg_link(python, source):
    write(python.site, {"shop.egg-link": f"{source}/src", "easy-install.pth": f"{source}/src"})


def by_path_through_a_link(python, source):
    link(source.with_name("alias"), source)
    python.edit(source.with_name("alias"))


def by_setuptools_finder(python, source):
    finder = SETUPTOOLS_FINDER.format(mapping={n: f"{source}/src/{n}" for n in ("shop", "old")})
    name = "__editable___shop_1_finder"
    python.install(source, {"__editable__.shop-1.pth": f"import {name}", f"{name}.py": finder})


def by_link_tree(python, source):
    tree = source / "build/__editable__.shop-1-py3-none-any"
    for name in ("shop", "old"):
        link(tree / name / "__init__.py", source / "src" / name / "__init__.py")
    python.install(source, {"__editable__.shop-1.pth": str(tree)})


def by_redirector(python, source):
    write(python.site, {"editables/__init__.py": "", "editables/redirector.py": REDIRECTOR})
    paths = {name: f"{source}/src/{name}/__init__.py" for name in ("shop", "old")}
    hook = "import sys\nfrom editables.redirector import RedirectingFinder as F\n"
    hook += f"sys.meta_path.append(F)\nF._redirections.update({paths!r})"
    python.install(source, {"_shop.pth": "import _shop", "_shop.py": hook})


STYLES = [
    *(by_path, by_egg_link, by_path_through_a_link),
    *(by_setuptools_finder, by_link_tree, by_redirector),
]
NAMES, REDIRECTED = "shop old new dependency", ["ann", "missing", "ann", "third party"]


@pytest.mark.parametrize("place", ["venv", "shop/.venv"])
@pytest.mark.parametrize("style", STYLES)
def test_an_editable_install_is_replaced(project, style, place):
    python = project.activate(Python(project.root / place))
    style(python, project.checkout)
    assert project.run("where shop old new", project.env) == ["checkout", "checkout", "missing"]
    assert project.run(f"where {NAMES}") == REDIRECTED
    assert project.run(f"{python.bin}/where {NAMES}") == REDIRECTED
    project.verify(gate_command="where")


@pytest.mark.parametrize("start", ["python -I", "python -E", "PYTHONPATH=lib python"])
def test_a_virtualenv_on_path_is_redirected_without_pythonpath(project, python, start):
    python.edit(project.checkout)
    command = f"{start} -c {shlex.quote(WHERE)} {NAMES}"
    assert project.run(command) == REDIRECTED
    project.verify(gate_command=command)


@pytest.mark.parametrize(
    "command",
    ["{}/python -I -m pytest", "PYTHONPATH=src {}/where", ". {}/activate && env -i python x.py"],
)
def test_another_python_is_refused_without_pythonpath(project, command):
    python = Python(project.root / "venv").edit(project.checkout)
    project.verify(gate_command=f"PYTHONPATH=$PYTHONPATH:src {python.bin}/python -B -m pytest -E")
    said = project.refusal(gate_command=command.format(python.bin))
    assert "drops the PYTHONPATH" in said and 'worktree.setup = "python3 -m venv .venv' in said


def test_a_subprocess_with_no_environment_is_redirected(project, python):
    python.edit(project.checkout)
    code = "import subprocess as s, sys; s.run([sys.executable, '-c', *sys.argv[1:]], env={})"
    assert project.run(f'python -c "{code}" {shlex.quote(WHERE)} {NAMES}') == REDIRECTED


def test_an_install_from_a_worktree_that_is_made_later_is_redirected(project, python):
    env = project.environment()
    python.edit(project.add("bob"))
    assert project.run("where shop", env) == ["ann"]


def test_a_package_that_the_person_installs_later_is_found(project, python):
    env = project.environment()
    write(python.site, {"later.py": "WHERE = 'later'"})
    assert project.run("where later", env) == ["later"]


def test_the_shadowed_sitecustomize_runs_from_the_worktree(project, python):
    write(project.checkout, {"tools/sitecustomize.py": "print('checkout')"})
    write(project.folder, {"tools/sitecustomize.py": "print('ann')"})
    env = project.environment(PYTHONPATH=project.checkout / "tools")
    assert project.run("python -c pass", env) == ["ann"]


def test_installs_go_to_an_overlay_until_they_are_forgotten(project, python):
    code = "import sysconfig; print(sysconfig.get_path('purelib'))"
    [site] = map(Path, project.run(f'python -c "{code}"'))
    assert site.is_relative_to(project.root / "scratch")
    write(site, {"extra.py": "WHERE = 'overlay'"})
    write(python.bin, {"tool": "#!/bin/sh\necho tool"})
    assert project.run("where extra; tool") == ["overlay", "tool"]
    forget_installs(project.isolation().scratch)
    assert project.run("where extra dependency") == ["missing", "third party"]


def test_a_build_in_the_overlay_replaces_the_editable_install(project, python):
    python.edit(project.checkout)
    [prefix] = project.run("python -c 'import sys; print(sys.prefix)'")
    site = Path(prefix, "lib", VERSION, "site-packages")
    install(site, project.folder, {"shop/__init__.py": "WHERE = 'built'"}, editable=False)
    assert project.run("where shop new") == ["built", "missing"]


OBSTACLES = {
    "is a copy": ({"old/__init__.py": "WHERE = 'stale'"}, {"editable": False}),
    "compiled": ({"shop.pth": "{}/src"}, {"tag": "cp311-cp311-linux_x86_64"}),
    "import hook": ({"s.pth": "import _s", "_s.py": "import sys; sys.path.append('{}/src')"}, {}),
}


@pytest.mark.parametrize("cause", OBSTACLES)
def test_what_cannot_be_redirected_is_hidden_and_refused_until_setup_installs_it(
    project, python, cause
):
    files, options = OBSTACLES[cause]
    files = {name: text.format(project.checkout) for name, text in files.items()}
    python.install(project.checkout, files, **options)
    assert project.run("where old", project.env) != ["missing"]
    assert project.run("where old dependency") == ["missing", "third party"]
    said = project.refusal()
    assert cause in said and 'worktree.setup = "pip install -e ."' in said
    [prefix] = project.run("python -c 'import sys; print(sys.prefix)'")
    site = Path(prefix, "lib", VERSION, "site-packages")
    install(site, project.folder, {"own.pth": f"{project.folder}/src"})
    project.verify()
    assert project.run(f"where {NAMES}") == REDIRECTED


def test_a_stale_copy_is_hidden_from_a_namespace_that_it_shares(project, python):
    write(python.site, {"acme/theirs.py": "print('theirs')"})
    python.install(project.checkout, {"acme/ours.py": "print('stale')"}, editable=False)
    imports = "python -c 'import acme.theirs, acme.ours' 2>/dev/null"
    assert project.run(imports) == ["theirs"]


def test_an_install_from_a_separate_clone_is_refused(project, python):
    write(clone := project.root / "clone", {"src/shop/__init__.py": "WHERE = 'clone'"})
    python.edit(clone)
    assert project.run("where shop") == ["missing"]
    assert f"editable install of {clone}" in project.refusal()


@pytest.mark.parametrize("place", ["venv", "shop/.venv"])
def test_a_virtualenv_that_setup_makes_wins(project, place):
    python = project.activate(Python(project.root / place).edit(project.checkout))
    before = project.environment(VIRTUAL_ENV=python.prefix)
    assert before["VIRTUAL_ENV"].startswith(str(project.root / "scratch"))
    own = Python(project.folder / ".venv")
    write(own.site, {"dependency.py": "WHERE = 'own'"})
    after = project.environment(VIRTUAL_ENV=python.prefix)
    assert project.run("where dependency", before) == project.run("where dependency") == ["own"]
    assert after["VIRTUAL_ENV"] == str(own.prefix)


def test_a_tool_that_setup_no_longer_installs_is_not_taken_from_the_checkout(project):
    write(project.activate(Python(project.checkout / ".venv")).bin, {"tool": "#!/bin/sh"})
    Python(project.folder / ".venv")
    assert project.run("command -v tool") == []


def test_a_copied_virtualenv_is_made_the_worktrees_own(project):
    original = Python(project.checkout / ".venv").edit(project.checkout)
    write(original.bin, {"prefix": f"#!{original.bin}/python\nimport sys; print(sys.prefix)"})
    subprocess.run(["cp", "-a", original.prefix, project.folder], check=True)
    written = trio.run(project.isolation().repair_virtualenvs, [".venv"], project.env)
    assert {".venv/bin/activate", ".venv/bin/where"} < set(written)
    own = str(project.folder / ".venv")
    assert project.run(f"PYTHONPATH= .venv/bin/where {NAMES}") == REDIRECTED
    assert project.run(".venv/bin/prefix; . .venv/bin/activate; echo $VIRTUAL_ENV") == [own, own]
    assert project.run(f"{original.bin}/prefix", project.env) == [str(original.prefix)]


def test_a_linked_virtualenv_is_refused_and_left_as_it_is(project):
    original = Python(project.checkout / ".venv")
    link(project.folder / ".venv", original.prefix)
    assert not trio.run(project.isolation().repair_virtualenvs, [".venv"], project.env)
    assert ": .venv." in project.refusal(worktree_setup="true")
    assert [each.name for each in original.site.iterdir()] == ["dependency.py"]


def test_a_virtualenv_chosen_by_pyenv_gets_an_overlay(project):
    root = project.root / ".pyenv"
    python = Python(root / "versions/3.99.1").edit(project.checkout)
    write(root, {"version": "3.99\n", "shims/python3": f'#!/bin/sh\nexec {python.bin}/python "$@"'})
    project.env["PATH"] = f"{root}/shims:/usr/bin:/bin"
    assert project.run(f"PYTHONPATH= where {NAMES}") == REDIRECTED


def test_an_install_in_the_users_site_packages_is_redirected(project):
    link(project.root / "bin/python3", BASE_PYTHON)
    project.env["PATH"] = f"{project.root}/bin:/usr/bin:/bin"
    site = project.root / ".local/lib" / VERSION / "site-packages"
    install(site, project.checkout, {"shop.pth": f"{project.checkout}/src"})
    assert project.run(f"python3 -c {shlex.quote(WHERE)} shop old") == ["ann", "missing"]
    project.verify(gate_command="pytest")
    assert "drops the PYTHONPATH" in project.refusal(gate_command="PYTHONPATH=src pytest")


def test_paths_with_spaces_work(tmp_path):
    project = Project(tmp_path.resolve() / "my work")
    python = project.activate(Python(project.checkout / ".venv").edit(project.checkout))
    header = f"#!/bin/sh\n'''exec' \"{python.bin}/python\" \"$0\" \"$@\"\n' '''\n"
    write(python.bin, {"where": header + WHERE})
    assert project.run(f"PYTHONPATH= where {NAMES}") == REDIRECTED
    assert project.environment(LIB=project.checkout / "lib")["LIB"] == f"{project.folder}/lib"


@pytest.mark.parametrize("place", ["venv", "shop/.venv"])
def test_an_environment_can_be_isolated_again_for_any_worktree(project, place):
    python = project.activate(Python(project.root / place).edit(project.checkout))
    write(project.checkout, {"bin/pi": ""})
    project.env["PATH"] += f":{project.checkout}/bin"
    bob = project.add("bob")
    anns = project.environment(programs=["pi"], VIRTUAL_ENV=python.prefix)
    assert project.environment(programs=["pi"], **anns) == anns
    bobs = project.environment(bob, ["pi"], VIRTUAL_ENV=python.prefix)
    assert project.environment(bob, ["pi"], **anns) == bobs


def test_variables_are_redirected_but_settings_are_not(project):
    old, new = project.checkout, project.folder
    link(project.root / "alias", old)
    values = {
        "NODE_PATH": "/opt/modules:{}/node_modules",
        "NODE_OPTIONS": "--require={}/setup.js --trace-warnings",
        "CFLAGS": "-I{}/include/",
        "DATABASE": "sqlite:///{}/shop.db",
        "APP_HOME": "{}",
    }
    kept = {"SIBLING": f"{old}-2/x", "LONGER": f"/mnt{old}", "CODEX_HOME": f"{old}/.codex"}
    kept |= {"HOME": f"{old}/home", "CACHE": f"{old}/home/cache", "RHIZO_HOME": f"{old}/.rhizo"}
    given = {name: value.format(old) for name, value in values.items()}
    env = project.environment(**given, **kept, LINKED=project.root / "alias/src")
    expected = {name: value.format(new) for name, value in values.items()}
    assert (expected | kept | {"LINKED": f"{new}/src"}).items() <= env.items()


def test_a_shared_environment_for_uv_is_replaced(project):
    env = project.environment(UV_PROJECT_ENVIRONMENT=project.root / "venv")
    assert env["UV_PROJECT_ENVIRONMENT"] == f"{project.folder}/.venv"


def test_programs_of_the_checkout_are_the_worktrees_but_a_harness_stays(project):
    programs = dict.fromkeys(("jest", "gone", "pi"), "#!/bin/sh\necho checkout")
    write(project.checkout / "node_modules/.bin", programs)
    write(project.folder / "node_modules/.bin", {"jest": "#!/bin/sh\necho ann"})
    path = f"{project.checkout}/node_modules/.bin:/usr/bin:/bin"
    env = project.environment(programs=["pi"], PATH=path)
    assert project.run("jest; pi; command -v gone", env) == ["ann", "checkout"]


def test_a_program_that_links_into_the_checkout_is_redirected(project):
    for name in ("cli", "gone"):
        write(project.checkout, {name: "#!/bin/sh\necho checkout"})
        link(project.root / "global/bin" / name, project.checkout / name)
    write(project.folder, {"cli": "#!/bin/sh\necho ann"})
    env = project.environment(PATH=f"{project.root}/global/bin:/usr/bin:/bin")
    assert project.run("cli; gone 2>/dev/null || echo failed", env) == ["ann", "failed"]


def test_rhizos_own_programs_keep_their_code(project, monkeypatch):
    python = project.activate(Python(project.checkout / ".venv").edit(project.checkout))
    monkeypatch.setattr(sys, "prefix", str(python.prefix))
    write(python.bin, {"rhizoctl": f"#!{python.bin}/python\n{WHERE}"})
    write(python.site, {"rhizod.py": WHERE})
    command = f"rhizoctl shop; {python.bin}/python -m rhizod shop; {python.bin}/where shop"
    assert project.run(command) == ["checkout", "checkout", "ann"]


def test_cargo_builds_in_the_worktree(project):
    own = f"{project.folder}/target"
    assert "CARGO_TARGET_DIR" not in project.environment()
    assert project.environment(CARGO_TARGET_DIR="out")["CARGO_TARGET_DIR"] == "out"
    assert project.environment(CARGO_TARGET_DIR="/var/cache/cargo")["CARGO_TARGET_DIR"] == own
    write(project.root, {".cargo/config.toml": "[build]\ntarget-dir = 't'\nbuild-dir = '/b'"})
    env = project.environment()
    assert env["CARGO_TARGET_DIR"] == env["CARGO_BUILD_BUILD_DIR"] == own
    write(project.folder, {".cargo/config.toml": "build.target-dir = 'out'"})
    assert "CARGO_TARGET_DIR" not in project.environment()


def test_a_tracked_link_into_the_checkout_is_refused(project):
    link(project.folder / "docs/inside", "../src")
    link(project.folder / "docs/system", "/usr/share")
    project.git("add", "docs", folder=project.folder)
    project.verify()
    link(project.folder / "docs/outside", "../../../shop/src")
    project.git("add", "docs", folder=project.folder)
    assert f"checkout {project.checkout}: docs/outside." in project.refusal()


def test_the_links_of_a_nested_worktree_are_not_the_checkouts(project):
    link(project.add("bob", project.checkout / ".rhizo/worktrees") / "alias", "src")
    project.verify(project.checkout, worktree_setup="true")


def test_a_workspace_link_in_an_included_node_modules_is_refused(project):
    write(project.checkout, {".worktreeinclude": "node_modules"})
    link(project.folder / "node_modules/@shop/lib", project.checkout / "src")
    said = project.refusal()
    assert "node_modules/@shop/lib" in said and 'worktree.setup = "npm ci"' in said


def test_node_modules_in_a_parent_folder_is_refused_if_it_leads_to_the_checkout(project):
    nested = project.add("bob", project.checkout / ".rhizo/worktrees")
    for folder in (nested, project.folder):
        write(folder, {"package.json": "{}"})
    write(project.root, {"node_modules/left-pad/index.js": ""})
    project.verify(nested)
    write(project.checkout, {"node_modules/left-pad/index.js": ""})
    assert "worktree.folder = " in project.refusal(nested)
    project.verify()
    link(project.root / "node_modules/@shop/lib", project.checkout / "src")
    assert "node_modules/@shop/lib" in project.refusal()


@pytest.mark.parametrize("path", ["{}", "~/shop", '"$HOME"/shop', "../../shop"])
@pytest.mark.parametrize("key", ["gate_command", "worktree_setup"])
def test_a_command_that_names_the_checkout_is_refused(project, key, path):
    path = path.format(project.checkout)
    project.verify(**{key: f"pytest {path}-data/tests {project.folder}/tests"})
    said = project.refusal(**{key: f"cd {path}/tests && pytest"})
    assert said.startswith(key.replace("_", ".")) and "write `tests`" in said


def test_a_plain_worktree_is_checked_with_no_process_and_no_walk(project, python, monkeypatch):
    python.edit(project.checkout)
    scanned, scan = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: scanned.append(Path(path)) or scan(path))
    monkeypatch.delattr(subprocess, "Popen")
    project.verify(gate_command="where shop")
    assert not [each for each in scanned if each.is_relative_to(project.folder)]
