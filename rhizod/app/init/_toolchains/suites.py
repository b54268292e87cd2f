"""Whether a project has any tests, for each language."""

import re
from pathlib import PurePosixPath

from rhizod.app.init._toolchains.project import MOST_FILES_READ, Project

_FOREIGN = re.compile(r"(^|/)(node_modules|site-packages|vendor|third_party|testdata|\.[^/]+)/")
_RUST_TEST = (
    r"#\[[\w:]{0,80}test\w{0,40}\b|#\[cfg\(test\)\]|^[ \t]*//[/!] ?```(rust)?$|doc = include_str"
)
_JAVASCRIPT_SETTINGS = re.compile(r"(\.(config|setup|workspace)|setupTests)\.\w+$")


def python(project: Project) -> list[str]:
    """Return the files that pytest or unittest would take for tests."""
    return _own(project.matching(r"(.*/)?(test[^/]*|[^/]*_tests?)\.py"))


def discoverable(project: Project) -> list[str]:
    """Return the test files that unittest and Django find unaided. They enter only packages."""
    return [
        name
        for name in _own(project.matching(r"(.*/)?(test[^/]*\.py|tests?/__init__\.py)"))
        if all(project.has(f"{each}/__init__.py") for each in PurePosixPath(name).parents[:-1])
    ]


def javascript(project: Project) -> list[str]:
    found = _own(project.matching(r"(?i)(?=.*(test|spec)).*\.([cm]?[jt]sx?|coffee|vue|svelte)"))
    return [name for name in found if not _JAVASCRIPT_SETTINGS.search(name)]


def go(project: Project) -> list[str]:
    return _own(project.matching(r".*_test\.go"))


def has_rust(project: Project) -> bool:
    """Whether a crate has tests, or examples in its documentation, which Cargo runs too."""
    sources = _own(project.matching(r".*\.rs"))
    if len(sources) > MOST_FILES_READ or any("tests" in each.split("/") for each in sources):
        return True
    return project.any_contains(sources, _RUST_TEST)


def _own(names: list[str]) -> list[str]:
    return [name for name in names if not _FOREIGN.search(name)]
