"""Confining a command with the operating system's sandbox."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Confinement:
    """What a confined command may do. It may read everything, and connect to no outside socket."""

    writable: tuple[Path, ...]
    read_only: tuple[Path, ...] = ()
    """Files and folders inside `writable` that it may not change."""
    network: bool = False
    variables: Mapping[str, str] = field(default_factory=dict)
    """Variables that point tools at the temporary folders and caches that it may write to."""
