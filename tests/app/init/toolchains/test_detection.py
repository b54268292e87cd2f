"""The commands that are found for each kind of project."""

import json
import shlex

import pytest
import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st
from pathspec import GitIgnoreSpec

from rhizod.app.init._toolchains.detection import detect
from rhizod.app.init._toolchains.exit_status import why_never_fails
from rhizod.core.config.settings import Settings
from tests.app.init.toolchains.sources import PYTHON_TEST, package, source

PYTEST = ".venv/bin/python -m pytest"
PIP = ".venv/bin/python -m pip install"
PROJECT = "[project]\nname = 'shop'\nversion = '1'\n"
LIBRARY = PYTHON_TEST | {"pyproject.toml": PROJECT, "src/shop/__init__.py": ""}
UV = LIBRARY | {"uv.lock": 'source = { editable = "." }'}
POETRY = LIBRARY | {"pyproject.toml": "[tool.poetry]\nname = 'shop'\n", "poetry.lock": ""}
DJANGO = {"manage.py": "import django", "requirements.txt": "django", "shop/__init__.py": ""}
DJANGO |= {"shop/tests.py": "class Shop(TestCase): pass"}
JEST = {"test": "jest", "devDependencies": {"jest": "30"}}
NPM = package(**JEST) | {"package-lock.json": "{}", "a.test.js": ""}
CARGO = {"Cargo.toml": "[package]", "Cargo.lock": "", "src/lib.rs": "#[test]\nfn total() {}"}
GO = {"go.mod": "module shop", "shop_test.go": ""}
PLACEHOLDER = 'echo "Error: no test specified" && exit 1'


def adding(files, text):
    return files | {"pyproject.toml": files["pyproject.toml"] + text}


def inside(folder, files):
    return {f"{folder}/{name}": text for name, text in files.items()}


def makefile(recipe):
    return {"Makefile": f".PHONY: test\ntest:\n\t{recipe}\n"}


def complete(files, **options):
    found = detect(source(files, **options))
    assert found.gate and found.gate_reason and not found.problems, found
    return found


@pytest.mark.parametrize(
    ("files", "end"),
    [
        (LIBRARY, f"python3 -m venv .venv && {PIP} -e . && {PIP} pytest"),
        (
            adding(LIBRARY, "optional-dependencies = {test = ['pytest'], docs = ['sphinx']}"),
            f"{PIP} -e '.[test]'",
        ),
        (adding(LIBRARY, "optional-dependencies.dev = ['pytest']"), "-e '.[dev]'"),
        (
            adding(LIBRARY, "[dependency-groups]\ntest = [{include-group = 'a'}]\na = ['pytest']"),
            f"'pip>=25.1' && {PIP} -e . --group=test",
        ),
        (adding(LIBRARY, "[tool.pytest.ini_options]\naddopts = '--cov'"), "pytest pytest-cov"),
        (adding(LIBRARY, "[tool.hatch.envs.default]\ndependencies = ['pytest']"), "-e . pytest"),
        (
            LIBRARY | {"tox.ini": "[testenv]\ndeps =\n  pytest>=8\n  py27: mock\n"},
            "-e . 'pytest>=8'",
        ),
        (
            PYTHON_TEST | {"setup.py": "t = ['pytest']\nsetup(extras_require={'tests': t + []})"},
            "-e '.[tests]'",
        ),
        (
            PYTHON_TEST | {"requirements.txt": "six", "requirements-dev.txt": "pytest"},
            f"{PIP} -r requirements.txt -r requirements-dev.txt",
        ),
        (
            LIBRARY | {"tests/requirements.txt": "pytest==9 --hash=sha256:00"},
            f"{PIP} -r tests/requirements.txt && {PIP} -e .",
        ),
        (
            PYTHON_TEST
            | {"pyproject.toml": f"{PROJECT}dependencies = ['pytest']", "a/x.py": "", "b/y.py": ""},
            f"{PIP} -r .venv/dependencies.txt",
        ),
        (adding(UV, "[dependency-groups]\ndev = ['pytest']"), "uv sync --locked"),
        (adding(UV, "[dependency-groups]\ntest = ['pytest']"), "uv sync --locked --group=test"),
        (adding(UV, "optional-dependencies.test = ['pytest']"), "uv sync --locked --extra=test"),
        (UV, "uv sync --locked && uv pip install --python .venv/bin/python pytest"),
        (adding(UV, "[tool.uv]\nworkspace = {}\ndev-dependencies = ['pytest']"), "--all-packages"),
        (adding(LIBRARY, "[tool.uv]\ndev-dependencies = ['pytest']"), "git clean -fq uv.lock"),
        (adding(POETRY, "dev-dependencies.pytest = '*'"), "poetry install --no-interaction"),
        (adding(POETRY, "group.test = {optional = true, dependencies.pytest = '*'}"), "with=test"),
        (NPM, "npm ci"),
        (package(**JEST), "npm install --no-package-lock"),
        (package(**JEST) | {"pnpm-lock.yaml": ""}, "pnpm install --frozen-lockfile"),
        (package(**JEST) | {"yarn.lock": ""}, "yarn install --frozen-lockfile"),
        (package(**JEST) | {"yarn.lock": "#\n__metadata:\n"}, "yarn install --immutable"),
        (NPM | package(**JEST, packageManager="yarn@4.1.0") | {"yarn.lock": ""}, "--immutable"),
        (NPM | {".gitignore": None}, "echo '*' > node_modules/.gitignore"),
        (CARGO, "cargo fetch --locked"),
        (GO, "go mod download"),
    ],
)
def test_setup(files, end):
    assert complete(files).setup.endswith(end)


@pytest.mark.parametrize(
    ("files", "gate"),
    [
        (LIBRARY, PYTEST),
        (LIBRARY | {"examples/test_demo.py": ""}, f"{PYTEST} tests"),
        ({"tests.py": "class A(TestCase): pass"}, f"{PYTEST} tests.py"),
        (LIBRARY | {"tox.ini": "[testenv]\ncommands = pytest -x {posargs:a}"}, f"{PYTEST} -x a"),
        (LIBRARY | {"tox.ini": "[testenv]\ncommands = pytest --basetemp={envtmpdir}"}, PYTEST),
        (DJANGO, ".venv/bin/python manage.py test --noinput"),
        (DJANGO | {"shop/__init__.py": None}, ".venv/bin/python manage.py test ./shop --noinput"),
        (LIBRARY | makefile("python -m pytest -q"), "make test"),
        (UV | makefile("uv run pytest"), "make test"),
        (LIBRARY | {"justfile": "check:\n  pytest\n"}, "just check"),
        *(
            (LIBRARY | makefile(recipe), PYTEST)
            for recipe in ("tox", "-pytest", "flake8 && pytest", "pytest --cov", "uv run pytest")
        ),
        (LIBRARY | makefile("pip install -e . && pytest"), PYTEST),
        (LIBRARY | makefile("pytest; python src/shop/__init__.py"), PYTEST),
        (makefile("cc shop.c && ./a.out"), "make test"),
        (NPM, "npm test"),
        (
            package(test="jest", scripts={"posttest": "npm audit", "tests-only": "jest"}),
            "npm run tests-only",
        ),
        (package(test="vitest"), "CI=true npm test"),
        (package(test="jest --watch", scripts={"test:ci": "jest"}), "npm run test:ci"),
        (
            package(test="jest", main="dist/index.js", scripts={"build": "tsc"}),
            "npm run build && npm test",
        ),
        (
            package(workspaces=["lib/*"]) | package("lib/a", **JEST) | package("lib/b"),
            "npm run test --workspaces --if-present",
        ),
        (
            package(workspaces=["*"]) | package("a", **JEST) | package("b", test=PLACEHOLDER),
            "(cd a && npm test)",
        ),
        (
            package()
            | package("a", **JEST)
            | {"pnpm-workspace.yaml": "packages: [a]", "pnpm-lock.yaml": ""},
            "pnpm --recursive run test",
        ),
        (CARGO, "cargo test --locked --offline"),
        (CARGO | {"Cargo.toml": "[workspace]"}, "cargo test --workspace --locked --offline"),
        (GO, "go test -count=1 ./..."),
        (
            {"go.work": "use (\n\t./a // first\n)\nuse ./b\n"} | inside("a", GO) | inside("b", GO),
            "go test -count=1 ./a/... ./b/...",
        ),
        (LIBRARY | NPM, f"{PYTEST} && npm test"),
        (LIBRARY | NPM | makefile("pytest"), f"{PYTEST} && npm test"),
        (LIBRARY | NPM | makefile("pytest && npm test"), "make test"),
        (LIBRARY | package(test=PLACEHOLDER), PYTEST),
        (NPM | {"pyproject.toml": "[tool.ruff]"}, "npm test"),
        (GO | PYTHON_TEST, "go test -count=1 ./..."),
        (LIBRARY | CARGO | {"Cargo.toml": "features = ['extension-module']"}, PYTEST),
        (
            inside("api", LIBRARY) | inside("my web", NPM) | inside("docs", NPM),
            f"""(cd api && PATH="$PWD/.venv/bin:$PATH" {PYTEST}) && (cd 'my web' && npm test)""",
        ),
    ],
)
def test_gate(files, gate):
    assert complete(files).gate == gate


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"README.md": ""}, "No project"),
        ({"pyproject.toml": PROJECT}, "No Python tests"),
        (LIBRARY | {"tests/test_shop.py": "\n"}, "No Python tests"),
        ({"pyproject.toml": PROJECT} | makefile("python -m unittest"), "No Python tests"),
        (DJANGO | {"shop/tests.py": "from django.test import TestCase"}, "No Python tests"),
        (package(test="vitest run") | {"vitest.config.ts": "passWithNoTests: true"}, "never fail"),
        (LIBRARY | {"pyproject.toml": "[project"}, "pyproject.toml cannot be read"),
        (LIBRARY | {"uv.lock": "", "poetry.lock": ""}, "uv.lock and poetry.lock"),
        (PYTHON_TEST | {"Pipfile": ""}, "Pipfile"),
        ({"package.json": "[" * 100_000}, "package.json cannot be read"),
        (NPM | {"yarn.lock": ""}, "package-lock.json and yarn.lock"),
        (package(**JEST) | {"bun.lock": ""}, "bun"),
        (package(**JEST) | {".yarnrc.yml": "", "yarn.lock": "", ".gitignore": None}, ".pnp.cjs"),
        (package(), 'no "test" script'),
        (package(test=PLACEHOLDER), "always fails"),
        (package(test="jest || true"), "never fail"),
        (package(test="jest --passWithNoTests"), "never fail"),
        (package(test="jest; eslint ."), "even when its tests fail"),
        (package(test="jest --watchAll"), "never ends"),
        (package(test="docker compose run tests"), "sandbox"),
        (CARGO | {"src/lib.rs": ""}, "No Rust tests"),
        (CARGO | {"Cargo.lock": None}, "generate-lockfile"),
        ({"go.mod": ""}, "No Go tests"),
        ({"go.mod": ""} | makefile("go test ./..."), "No Go tests"),
        (makefile("-./run"), "never fail"),
        ({"pom.xml": ""}, "mvn test"),
        ({f"service{n}/go.mod": "" for n in range(7)}, "7 separate projects"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_problems(files, words):
    assert words in " ".join(detect(source(files)).problems)


@pytest.mark.parametrize(
    ("files", "program"),
    [(UV, "uv"), (POETRY, "poetry"), (NPM, "npm"), (CARGO, "cargo"), (GO, "go")],
)
def test_a_program_that_is_not_on_path(files, program):
    [problem] = detect(source(files, lacks=[program])).problems
    assert f"needs {program}, which is not on PATH" in problem


def test_corepack_stands_in_for_a_pinned_manager():
    found = complete(
        package(**JEST, packageManager="pnpm@10.0.0") | {"pnpm-lock.yaml": ""}, lacks=["pnpm"]
    )
    assert found.gate == "corepack pnpm test" and "corepack pnpm install" in found.setup


def test_setup_is_found_without_a_gate():
    found = detect(source(NPM | package(dependencies={"a": "1"})))
    assert (found.gate, found.setup) == (None, "npm ci")


def test_a_virtualenv_is_borrowed_only_if_nothing_is_declared():
    found = complete(PYTHON_TEST, has_virtualenv=True)
    assert (found.gate, found.setup) == ("python -m pytest", None)
    plain = {"tests/test_a.py": "class A(TestCase): pass"}
    assert "unittest discover" in complete(plain, has_virtualenv=True, lacks=["pytest"]).gate
    assert "venv .venv" in complete(LIBRARY, has_virtualenv=True).setup


@pytest.mark.parametrize(
    "files",
    [
        LIBRARY,
        UV,
        POETRY,
        LIBRARY | NPM,
        PYTHON_TEST | {"requirements.txt": "-r more.txt", "more.txt": "-e ./lib"},
        PYTHON_TEST | {"requirements.txt": "-r missing.txt"},
        package(**JEST, scripts={"prepare": "tsc"}),
        package(**JEST, dependencies={"a": "file:../a"}),
        package(**JEST, workspaces=["a"]) | package("a", scripts={"postinstall": "tsc"}),
        NPM | {"binding.gyp": ""},
    ],
)
def test_setup_that_may_build_the_project_is_never_skipped(files):
    assert complete(files).setup_inputs == ()


@pytest.mark.parametrize(
    ("files", "read"),
    [
        (
            NPM | package(**JEST, workspaces=["a"]) | package("a") | {"patches/x.patch": ""},
            "package.json package-lock.json a/package.json patches/x.patch b/package.json .npmrc",
        ),
        (package(**JEST) | {"pnpm-lock.yaml": ""}, "pnpm-lock.yaml pnpm-workspace.yaml"),
        (inside("web", package(**JEST) | {"yarn.lock": "", ".nvmrc": ""}), "web/.yarnrc.yml"),
        (
            PYTHON_TEST
            | {"requirements.txt": "-r a/[b].txt", "a/[b].txt": "-c c.txt\n-r [b].txt"}
            | {"a/c.txt": ""},
            "requirements.txt a/[b].txt a/c.txt",
        ),
        (UV | {"uv.lock": 'source = { virtual = "." }'}, "uv.lock uv.toml .python-version"),
        (adding(POETRY, "package-mode = false"), "pyproject.toml poetry.lock poetry.toml"),
        (CARGO, "Cargo.lock Cargo.toml a/Cargo.toml .cargo/config.toml"),
        (GO, "go.mod go.sum go.work a/go.mod"),
    ],
)
def test_inputs_cover_what_setup_reads_now_or_later(files, read):
    patterns, paths = complete(files).setup_inputs, source(files).paths
    assert all(any(map(GitIgnoreSpec.from_lines([each]).match_file, paths)) for each in patterns)
    Settings.model_validate({"worktree.setup_inputs": patterns})
    spec = GitIgnoreSpec.from_lines(patterns)
    assert all(map(spec.match_file, read.split())) and not spec.match_file("src/shop.js")


def test_names_from_the_repository_stay_text():
    name = "a;touch$IFS'b"
    found = complete(LIBRARY | {"tox.ini": f"[testenv]\ndeps = -r{name}", name: "pytest"})
    assert name in shlex.split(found.setup)
    assert shlex.split(complete(inside(f"-{name}", GO)).gate)[1] == f"./-{name}"


@pytest.mark.parametrize("files", [LIBRARY | makefile("pytest"), UV, POETRY, NPM, CARGO, GO])
def test_a_byte_order_mark_and_windows_line_ends_change_nothing(files):
    changed = {name: "\ufeff" + text.replace("\n", "\r\n\r\n") for name, text in files.items()}
    assert detect(source(changed)) == complete(files)


KEYS = "project tool uv poetry group dependencies optional-dependencies dependency-groups test dev"
KEYS += " scripts workspaces packageManager name tox env_run_base commands pytest addopts main"
VALUES = st.recursive(
    st.sampled_from(["", "pytest", "true", "jest", "*", "yarn@1.0", "npm test", 1, False]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner)
    ),
    max_leaves=8,
)
TABLES = st.dictionaries(st.sampled_from(KEYS.split()), VALUES, max_size=4)
PIECES = [LIBRARY, UV, POETRY, NPM, CARGO, GO, makefile("pytest"), makefile("true"), PYTHON_TEST]
PIECES += [inside("web", NPM), {"yarn.lock": ""}, {"pnpm-workspace.yaml": "["}, {"tox.ini": "a"}]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=4), st.none() | TABLES, st.none() | TABLES)
def test_any_project_gets_a_gate_that_can_fail_or_else_a_problem(pieces, pyproject, manifest):
    files = {name: text for each in pieces for name, text in each.items()}
    files |= {"pyproject.toml": tomlkit.dumps(pyproject)} if pyproject else {}
    files |= {"package.json": json.dumps(manifest)} if manifest else {}
    found = detect(source(files))
    assert found.gate or found.problems
    assert not (found.gate and why_never_fails(found.gate, source(files)))
    assert found.setup or not found.setup_inputs
