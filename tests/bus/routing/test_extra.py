import shlex
import sys
import tomllib

from rhizod.bus.routing.extra import install_command
from tests.support.servers import CHECKOUT


def test_the_advice_installs_the_extras_packages_where_rhizo_runs():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    words = shlex.split(install_command())
    assert sys.executable in words
    assert words[words.index("--upgrade") + 1 :] == project["optional-dependencies"]["route"]
