"""The environment variables that hold a token for a forge, such as GitHub."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

_PATTERNS = (
    *("GH_*TOKEN", "GITHUB_*TOKEN", "GITHUB_PAT", "GITLAB_*TOKEN", "GL_TOKEN", "GLAB_TOKEN"),
    *("CI_JOB_TOKEN", "GITEA_*TOKEN", "FORGEJO_*TOKEN", "BITBUCKET_*TOKEN", "BITBUCKET_*PASSWORD"),
    *("AZURE_DEVOPS_EXT_PAT", "HOMEBREW_GITHUB_API_TOKEN"),
)


def is_token(name: str) -> bool:
    return any(fnmatchcase(name, each) for each in _PATTERNS)


def without_tokens(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if not is_token(name)}
