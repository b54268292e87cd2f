"""Benchmarks: `python -m tests.bench [NAME...]`. docs/benchmarks.md has the current figures.

Each module here is one benchmark, with a function `run()` that yields `Figure`s.
"""

import importlib
import os
import pkgutil
import platform
import sys

from tests import bench

known = [m.name for m in pkgutil.iter_modules(bench.__path__) if not m.name.startswith("_")]
if unknown := set(sys.argv[1:]) - set(known):
    sys.exit(f"No benchmark {', '.join(unknown)}. There are: {', '.join(known)}.")

print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
print("| Measure | Result | Target | |\n|---|---|---|---|")
for name in sys.argv[1:] or known:
    for figure in importlib.import_module(f"tests.bench.{name}").run():
        print(figure, flush=True)
