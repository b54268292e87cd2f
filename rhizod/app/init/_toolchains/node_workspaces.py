"""The packages of an npm, pnpm or Yarn workspace."""

from fnmatch import fnmatchcase

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from rhizod.app.init._toolchains.project import MOST_FILES_READ, Project, Unreadable, strings


def members(root: Project) -> list[Project]:
    """Return the packages that a workspace's root lists, apart from the root itself."""
    manifest = root.json("package.json")
    globs = strings(manifest, "workspaces") or strings(manifest, "workspaces", "packages")
    if root.has("pnpm-workspace.yaml"):
        globs = strings(_yaml(root, "pnpm-workspace.yaml"), "packages")
    wanted = [each for each in globs[:MOST_FILES_READ] if not each.startswith("!")]
    unwanted = [each[1:] for each in globs[:MOST_FILES_READ] if each.startswith("!")]
    folders = (name.rpartition("/")[0] for name in root.matching(r".+/package\.json"))
    return [
        root.at(folder)
        for folder in folders
        if "node_modules" not in folder
        and any(_matches(folder, glob) for glob in wanted)
        and not any(_matches(folder, glob) for glob in unwanted)
    ]


def _matches(folder: str, glob: str) -> bool:
    glob = glob.removeprefix("./").rstrip("/")
    is_deep_enough = "**" in glob or glob.count("/") == folder.count("/")
    return is_deep_enough and fnmatchcase(folder, glob.replace("**/", "*"))


def _yaml(project: Project, name: str) -> object:
    try:
        return YAML(typ="safe", pure=True).load(project.text(name))
    except (YAMLError, RecursionError, ValueError, TypeError):
        message = f"{project.path(name)} is not valid YAML. Correct it, and commit that."
        raise Unreadable(message) from None
