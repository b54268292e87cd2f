"""GitHub's published GraphQL schema, which is fetched once into .cache/."""

import fcntl
import functools
import json
import subprocess
import tarfile
import tempfile
from pathlib import Path

from graphql import build_client_schema

from tests.support.servers import CACHE

VERSION = "16.0.0"
FILE = CACHE / f"github-schema-{VERSION}.json"


@functools.cache
def schema():
    return build_client_schema(json.loads(fetched().read_bytes()), assume_valid=True)


def fetched():
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "github-schema.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not FILE.exists():
            _fetch()
    return FILE


def _fetch():
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        package = f"@octokit/graphql-schema@{VERSION}"
        pack = ["npm", "pack", "--loglevel=error", "--cache", folder, package]
        subprocess.run(pack, cwd=folder, stdout=subprocess.DEVNULL, check=True)
        with tarfile.open(next(Path(folder).glob("*.tgz"))) as archive:
            whole = Path(folder, "schema.json")
            whole.write_bytes(archive.extractfile("package/schema.json").read())
        whole.rename(FILE)
