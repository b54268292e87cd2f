"""Where gh, git and the system's keyring store a login at a forge."""

from collections.abc import Iterator, Mapping
from pathlib import Path


def named_by(env: Mapping[str, str]) -> Iterator[Path]:
    """Yield the files and folders that `env` leads to, and the default ones. They may not exist."""

    def folders(variable: str, *defaults: Path) -> list[Path]:
        given = Path(env.get(variable, ""))
        return [given, *defaults] if given.is_absolute() else list(defaults)

    for home in folders("HOME"):
        configs = folders("XDG_CONFIG_HOME", home / ".config")
        for gh in folders("GH_CONFIG_DIR", *(each / "gh" for each in configs)):
            yield from (gh, gh / "hosts.yml")  # the file may be a link to another folder
        yield from (each / "git/credentials" for each in configs)
        yield from (each / "keyrings" for each in folders("XDG_DATA_HOME", home / ".local/share"))
        yield from (home / name for name in (".git-credentials", ".gcm", "Library/Keychains"))
