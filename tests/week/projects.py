"""The three projects: how their contributors set them up, test them, and write code in them."""

import re
import shutil
from textwrap import dedent

from tests.support.servers import CACHE

DOWNLOADS = CACHE / "week"


class Project:
    name: str
    version: str
    setup: str
    """The shell command with which a contributor prepares a fresh clone."""
    test: str
    """The command that then runs the tests."""
    agent_test: str
    """The same, as a model would type it in a worktree that is already set up."""
    passed: str
    """A pattern in the output of a test run that passed."""
    ignored = ""
    """Its .gitignore, if the published package leaves that file out."""
    dependency: str
    """The package that a colleague adds."""
    add_dependency: str
    """The command with which the colleague does so."""
    entry_file: str
    """The existing source file from which the project exports its names."""

    @property
    def source(self):
        """The folder with the package as it was published."""
        return DOWNLOADS / f"{self.name}-{self.version}"

    def unpack(self, folder, mirror):
        shutil.copytree(self.source, folder)
        (folder / "PKG-INFO").unlink(missing_ok=True)
        if self.ignored:
            (folder / ".gitignore").write_text(self.ignored)

    def module(self, name, suffix, *, builds_on=None, uses_dependency=False):
        """The path and text of a module whose function adds `suffix` to a text.

        It first passes the text through the function `builds_on`, or else through the project.
        """
        raise NotImplementedError

    def test_file(self, name, expected, service=None):
        """The path and text of that module's test. In CI, it also needs the URL `service`."""
        raise NotImplementedError

    def export(self, name):
        """The line of `entry_file` that exports that module's function."""
        raise NotImplementedError


class PythonProject(Project):
    passed = r"\d+ passed"
    dependency = "inflection==0.5.1"
    tests: str
    """The folder of its tests."""
    round_trip: str
    """An expression that passes `text` through the project's own code, and gives it back."""
    build_requirements: tuple[str, ...]

    @property
    def entry_file(self):
        return f"src/{self.name}/__init__.py"

    def requirements(self, source):
        """Pip's arguments for the packages that the tests in the folder `source` need."""
        raise NotImplementedError

    def module(self, name, suffix, *, builds_on=None, uses_dependency=False):
        imports, value = [f"import {self.name}"], self.round_trip
        if builds_on:
            imports = [f"from {self.name}._{builds_on} import {builds_on}"]
            value = f"{builds_on}(text)"
        if uses_dependency:
            imports, value = ["import inflection", *imports], f"inflection.underscore({value})"
        function = f'def {name}(text):\n    return {value} + "{suffix}"\n'
        return f"src/{self.name}/_{name}.py", "\n".join([*imports, "", "", function])

    def test_file(self, name, expected, service=None):
        text = f"""\
            from {self.name}._{name} import {name}


            def test_{name}():
                assert {name}("text") == "{expected}"
            """
        of_service = f"""

            def test_the_service():
                import os, urllib.request

                if os.environ.get("CI") == "true":
                    urllib.request.urlopen("{service}").close()
            """
        return f"{self.tests}/test_{name}.py", dedent(text + (of_service if service else ""))

    def export(self, name):
        return f"from ._{name} import {name}"


class Iniconfig(PythonProject):
    """It uses uv, with the lock file that it publishes. Its version comes from git's tags."""

    name, version, tests = "iniconfig", "2.3.0", "testing"
    setup, test = "uv sync --locked", "uv run --locked pytest"
    agent_test = "uv run pytest -q"
    add_dependency = f"uv add --no-sync {PythonProject.dependency}"
    round_trip = 'iniconfig.IniConfig("a.ini", f"[a]\\nb = {text}")["a"]["b"]'
    build_requirements = ("setuptools==80.9.0", "setuptools-scm==9.2.2")

    def requirements(self, source):
        lock = (source / "uv.lock").read_text()
        return [f"{a}=={b}" for a, b in re.findall(r'^name = "(.+)"\nversion = "(.+)"', lock, re.M)]

    def unpack(self, folder, mirror):
        """Its lock file gets the mirror's addresses, as uv writes them for a mirror's user."""
        super().unpack(folder, mirror)
        lock = folder / "uv.lock"
        text = re.sub(r'registry = "[^"]+"', f'registry = "{mirror.url}/simple"', lock.read_text())
        lock.write_text(re.sub(r'url = "[^"]+/', f'url = "{mirror.url}/wheels/', text))


class Itsdangerous(PythonProject):
    """It uses pip, with a file of requirements that only its tox.ini names."""

    name, version, tests = "itsdangerous", "2.2.0", "tests"
    setup = "python3 -m venv env && env/bin/pip install -r requirements/tests.txt -e ."
    test, agent_test = "env/bin/pytest", "pytest -q"
    ignored = "__pycache__/\n"
    add_dependency = (
        f"""sed -i '/^requires-python/a dependencies = ["{PythonProject.dependency}"]' """
        "pyproject.toml"
    )
    round_trip = "itsdangerous.base64_decode(itsdangerous.base64_encode(text)).decode()"
    build_requirements = ("flit_core==3.12.0",)

    def requirements(self, source):
        return ["--requirement", source / "requirements/tests.txt"]


class StableStringify(Project):
    """It uses npm and has no lock file. One of its packages tries to install a git hook."""

    name, version, entry_file = "fast-json-stable-stringify", "2.1.0", "index.js"
    setup, test = "npm install", "npm test"
    agent_test = test
    passed = r"# pass +\d+\s+# ok"
    ignored = "node_modules/\n.nyc_output/\ncoverage/\n"
    dependency = "slugify@1.6.6"
    add_dependency = "npm pkg set dependencies.slugify=1.6.6"

    def module(self, name, suffix, *, builds_on=None, uses_dependency=False):
        value = (
            f"require('./{builds_on}')(text)" if builds_on else "JSON.parse(require('..')(text))"
        )
        value = f"require('slugify')({value})" if uses_dependency else value
        function = f"module.exports = function (text) {{\n    return {value} + '{suffix}';\n}};\n"
        return f"lib/{name}.js", f"'use strict';\n\n{function}"

    def test_file(self, name, expected, service=None):
        text = f"""\
            'use strict';

            var test = require('tape');

            test('{name}', function (t) {{
                t.equal(require('../lib/{name}')('text'), '{expected}');
                t.end();
            }});
            """
        of_service = f"""
            test('the service', {{ skip: process.env.CI !== 'true' }}, function (t) {{
                require('http').get('{service}', function (response) {{
                    t.equal(response.resume().statusCode, 200);
                    t.end();
                }});
            }});
            """
        return f"test/{name}.js", dedent(text + (of_service if service else ""))

    def export(self, name):
        return f"module.exports.{name} = require('./lib/{name}');"


PROJECTS = {"uv": Iniconfig(), "pip": Itsdangerous(), "npm": StableStringify()}
