"""Made-up commits for detection to read."""

import json

from rhizod.app.init._toolchains.interface import Source

IGNORED = ".venv\nnode_modules\ntarget\n*.egg-info\n.yarn\n.pnp.*\ndist\n__pycache__\n"
PYTHON_TEST = {"tests/test_shop.py": "def test_total():\n    pass\n"}


def source(files, *, lacks=(), has_virtualenv=False):
    """Return a commit with these files, and a .gitignore unless that is given as None."""
    files = {k: v for k, v in ({".gitignore": IGNORED} | files).items() if v is not None}
    return Source(
        frozenset(files), lambda name: files.get(name, ""), lambda p: p not in lacks, has_virtualenv
    )


def package(folder=".", /, **fields):
    """Return a package.json. `test` stands for the test script."""
    if "test" in fields:
        fields["scripts"] = fields.get("scripts", {}) | {"test": fields.pop("test")}
    return {f"{folder}/package.json".removeprefix("./"): json.dumps(fields)}
