"""The benchmarks: `python -m tests.bench [--quick] [--write] [NAME...]`.

Each module here is one benchmark. Its function `run()` yields `Figure`s, and perhaps `Headline`s.
Its `TITLE` and its docstring become the heading and the text of its section in docs/benchmarks.md.
"""

import argparse
import importlib
import os
import pkgutil
import sys
import time
import traceback
from pathlib import Path

from tests import bench
from tests.bench import _page

known = [m.name for m in pkgutil.iter_modules(bench.__path__) if not m.name.startswith("_")]
parser = argparse.ArgumentParser(prog="python -m tests.bench")
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
parser.add_argument("--quick", action="store_true", help="a tenth of the size, to see that it runs")
parser.add_argument("--write", action="store_true", help="put the results in docs/benchmarks.md")
parser.add_argument("--page", type=Path, default=_page.PAGE, help="write to this copy instead")
options = parser.parse_args()
if unknown := set(options.names) - set(known):
    parser.error(f"no benchmark {', '.join(unknown)}; there are: {', '.join(known)}")
if not options.page.is_file():
    parser.error(f"no file {options.page}; --page takes a copy of docs/benchmarks.md")
if options.quick and options.write and options.page.samefile(_page.PAGE):
    parser.error("the figures of --quick are not for the manual; name a copy of it with --page")
if options.quick:
    os.environ["RHIZO_BENCH_QUICK"] = "1"

failed = []
for name in options.names or known:
    print(f"{name}, on {_page.machine()}\n\n{bench.Figure.HEADER}", flush=True)
    began, results = time.monotonic(), []
    try:
        module = importlib.import_module(f"tests.bench.{name}")
        for result in module.run():
            results.append(result)
            if isinstance(result, bench.Figure):
                print(result, flush=True)
    except Exception:  # noqa: BLE001 - the other benchmarks still run
        traceback.print_exc()
        failed.append(name)
    else:
        if options.write:
            _page.write(options.page, name, module, results)
    print(f"\n{name} took {time.monotonic() - began:.0f} s.\n", flush=True)
if failed:
    sys.exit(f"These benchmarks failed, and nothing of theirs was written: {' '.join(failed)}")
