"""A copy of the source with one flaw put in, to show that a check can fail."""

import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.servers import CHECKOUT


@contextmanager
def source_copy():
    """Give a folder with a copy of both packages, to be put on PYTHONPATH."""
    with tempfile.TemporaryDirectory() as code:
        for package in ("rhizod", "rhizoctl"):
            shutil.copytree(CHECKOUT / package, Path(code, package))
        yield code


def sabotage(code, name, good, bad):
    """Replace a text in one file of the copy."""
    text = (file := Path(code, name)).read_text()
    assert text.count(good) == 1, f"{name} no longer has, once: {good}"
    file.write_text(text.replace(good, bad))
