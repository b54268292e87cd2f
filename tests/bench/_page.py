"""The generated parts of docs/benchmarks.md.

A benchmark's section runs from its mark to the next mark, or to the end of the page. A row of the
opening table is known by the number in its first cell.
"""

import fcntl
import os
import platform
import re

from tests.bench import Figure, Headline
from tests.support.servers import CHECKOUT

PAGE = CHECKOUT / "docs/benchmarks.md"
MARK = "<!-- Written by the benchmark "


def machine():
    return f"{platform.system()} with {os.cpu_count()} cores and Python {platform.python_version()}"


def write(page, name, module, results):
    """Replace one benchmark's section and headlines. Other runs may be writing theirs meanwhile."""
    command = f"`python -m tests.bench {name}`"
    figures = [str(each) for each in results if isinstance(each, Figure)]
    paragraphs = [f"### {module.TITLE}", module.__doc__.strip()]
    paragraphs += [f"Measured by {command}, on {machine()}.", "\n".join([Figure.HEADER, *figures])]
    with page.open("r+", encoding="utf-8") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        text = _with_section(file.read(), name, "\n\n".join(paragraphs))
        for each in results:
            if isinstance(each, Headline):
                cells = (each.number, each.measure, each.rhizo, each.baseline, command)
                text = _with_headline(text, each.number, f"| {' | '.join(map(str, cells))} |")
        file.seek(0)
        file.write(text)
        file.truncate()


def _with_section(text, name, section):
    opening, *written = text.split(MARK)
    sections = dict(each.split(". -->", 1) for each in written) | {name: section}
    marked = (f"{MARK}{key}. -->\n\n{body.strip()}" for key, body in sections.items())
    return "\n\n".join([opening.rstrip(), *marked]) + "\n"


def _with_headline(text, number, row):
    table = re.search(r"(^\| \d+ \|.*\n)+", text, re.M)
    rows = {int(line.split("|")[1]): line for line in table[0].splitlines()} | {number: row}
    lines = "".join(f"{rows[key]}\n" for key in sorted(rows))
    return text[: table.start()] + lines + text[table.end() :]
