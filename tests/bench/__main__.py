"""Benchmarks: `python -m tests.bench [--quick] [NAME...]`. docs/benchmarks.md has the figures.

Each module here is one benchmark, with a function `run()` that yields `Figure`s.
"""

import argparse
import importlib
import os
import pkgutil
import platform

from tests import bench

known = [m.name for m in pkgutil.iter_modules(bench.__path__) if not m.name.startswith("_")]
parser = argparse.ArgumentParser(prog="python -m tests.bench")
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
parser.add_argument("--quick", action="store_true", help="a tenth of the size, to see that it runs")
options = parser.parse_args()
if unknown := set(options.names) - set(known):
    parser.error(f"no benchmark {', '.join(unknown)}; there are: {', '.join(known)}")
if options.quick:
    os.environ["RHIZO_BENCH_QUICK"] = "1"

print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
print("| Measure | Result | Target | |\n|---|---|---|---|")
for name in options.names or known:
    for figure in importlib.import_module(f"tests.bench.{name}").run():
        print(figure, flush=True)
