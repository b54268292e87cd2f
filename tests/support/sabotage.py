"""A copy of the source with one flaw put in, to show that a check can fail."""

import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.servers import CHECKOUT


@contextmanager
def sabotaged(name, good, bad):
    """Replace a text in the file `rhizod/NAME`, and give the variables that run that copy."""
    with tempfile.TemporaryDirectory() as code:
        for package in ("rhizod", "rhizoctl"):
            shutil.copytree(CHECKOUT / package, Path(code, package))
        file = Path(code, "rhizod", name)
        assert file.read_text().count(good) == 1, f"{name} no longer has, once: {good}"
        file.write_text(file.read_text().replace(good, bad))
        yield {"PYTHONPATH": code}
