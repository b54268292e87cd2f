"""Helpers that make git repositories in common layouts, and act as a client inside them."""

GIT_IDENTITY = {
    f"GIT_{who}_{what}": "t" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
}
_MAKE = """
set -e
repo() {
  git init -qb main "$@"
  (cd "${@: -1}" && mkdir src && pwd > README.md && touch src/a.py && git add . && git commit -qm 1)
}
"""


def sh(host, script, code=0, **options):
    """Run a script in which `repo [OPTIONS] FOLDER` makes a repository with its own history."""
    env = GIT_IDENTITY | options.pop("env", {})
    return host.shell(_MAKE + script, code, env=env, **options)


def at(host, folder, name=None, **options):
    return host.client(name, cwd=str(host.cwd / folder), **options)


def project_of(host, folder, **options):
    return at(host, folder, "someone", **options).call("agent.identify")["project"]


def lock(client, path, **more):
    return client.call("lock.acquire", {"name": f"file:{path}", "ttl": 600} | more)
