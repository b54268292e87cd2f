"""A package mirror on loopback, for pip, uv and npm. It serves what `downloads.py` fetched."""

import base64
import hashlib
import json
import re
from urllib.parse import unquote, urlsplit

from tests.week.downloads import NPM_CACHE, WHEELS
from tests.week.server import Server


class Mirror(Server):
    def __init__(self):
        self._npm = dict(_cached_by_npm())
        super().__init__()

    def configure(self, home):
        """Write the files with which a user points each package manager at a mirror."""
        index = f"{self.url}/simple"
        files = {
            ".config/pip/pip.conf": f"[global]\nindex-url = {index}\n",
            ".config/uv/uv.toml": f'[[index]]\nurl = "{index}"\ndefault = true\n',
            ".npmrc": f"registry={self.url}\n",
        }
        for name, text in files.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text)

    def answer(self, path):
        folder, _, name = path.strip("/").partition("/")
        if folder == "simple" and (wheels := _wheels_of(name)):
            return 200, "".join(map(_link, wheels)).encode(), "text/html"
        file = WHEELS / name if folder == "wheels" else self._npm.get(path)
        return (200, file.read_bytes()) if file and file.is_file() else (404,)


def _wheels_of(package):
    return sorted(WHEELS.glob(f"{re.sub('[-.]', '_', package)}-*.whl"))


def _link(wheel):
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    return f'<a href="/wheels/{wheel.name}#sha256={digest}">{wheel.name}</a>\n'


def _cached_by_npm():
    """Yield the path of each request in npm's cache, and the file that has its answer."""
    for index in NPM_CACHE.glob("_cacache/index-v5/*/*/*"):
        entry = json.loads(index.read_text().splitlines()[-1].partition("\t")[2])
        if url := entry.get("metadata", {}).get("url"):
            algorithm, _, digest = entry["integrity"].split()[0].partition("-")
            name = base64.b64decode(digest).hex()
            content = f"_cacache/content-v2/{algorithm}/{name[:2]}/{name[2:4]}/{name[4:]}"
            yield unquote(urlsplit(url).path), NPM_CACHE / content
