"""Checks for hooks that are installed, but that the harness has disabled or not yet trusted."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from rhizoctl.common.findings import Check, Finding
from rhizod.base.edits.documents import Document
from rhizod.base.edits.install_site import InstallSite
from rhizod.base.edits.kinds import Item
from rhizod.harness.sessions.interface import Harness
from rhizod.harness.sessions.payload import Payload


def check(harness: Harness, site: InstallSite) -> list[Finding]:
    """Report the hooks that a harness will not run. Reads files, so call it in a thread."""
    if (reader := _READERS.get(harness.name)) and (folder := harness.folder(site)):
        hooks = [edit for edit in harness.hooks(site) if isinstance(edit, Item)]
        return list(reader(Check(harness.name), folder, hooks)) if hooks else []
    return []


def _load(file: Path) -> Payload:
    with suppress(OSError, ValueError, RecursionError):
        return Payload(Document(file, file.read_text(encoding="utf-8-sig")).data)
    return Payload()


def _claude(check: Check, folder: Path, hooks: list[Item]) -> Iterator[Finding]:
    for file in dict.fromkeys([hooks[0].file, folder / "settings.json"]):
        if (disabled := _load(file).get("disableAllHooks")) is not None:
            if disabled is True:
                message = f"{file} sets disableAllHooks."
                yield check.failure("hooks_disabled", message, "Remove that key.", "vi", file)
            return


def _codex(check: Check, folder: Path, hooks: list[Item]) -> Iterator[Finding]:
    config, file = _load(folder / "config.toml"), hooks[0].file
    if config.find("features", "hooks") is False:
        message, enable = "Its hooks feature is off.", ("codex", "features", "enable", "hooks")
        yield check.failure("hooks_disabled", message, "Turn it on.", *enable)
        return
    installed, states = _load(file), config.part("hooks", "state")
    off, untrusted = [], []
    for hook in hooks:
        groups, event = installed.parts(*hook.at), hook.at[-1]
        name = re.sub(r"(?<=.)(?=[A-Z])", "_", event).lower()
        place = f"{name}:{groups.index(hook.value)}:0" if hook.value in groups else ""
        state = states.part(f"{file}:{place}") or states.part(f"{file.resolve()}:{place}")
        if state.get("enabled") is False:
            off.append(event)
        elif state.get("trusted_hash") != _codex_hash(name, hook.value["hooks"][0]):
            untrusted.append(event)
    if off:
        message = f"Rhizo's hooks are switched off for {', '.join(off)}."
        yield check.failure("hooks_disabled", message, "Start it, and enter /hooks.", "codex")
    if untrusted:
        message = f"It skips {len(untrusted)} of Rhizo's hooks, which are new or have changed."
        yield check.failure("hooks_untrusted", message, "Start it, and trust them.", "codex")


def _codex_hash(event: str, handler: dict[str, object]) -> str:
    """Compute the hash that Codex 0.177 records for a hook that its user has trusted."""
    defaults = {"async": False} if handler["type"] == "command" else {}
    identity = {"event_name": event, "hooks": [defaults | handler]}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def _hermes(check: Check, folder: Path, hooks: list[Item]) -> Iterator[Finding]:
    """Check Hermes's allowlist. A gap is only a warning, since a flag or variable can consent."""
    approvals = _load(folder / "shell-hooks-allowlist.json").parts("approvals")
    allowed = {(each.text("event"), each.text("command")) for each in approvals}
    waiting = {(hook.at[-1], hook.value["command"]) for hook in hooks} - allowed
    if waiting and _load(hooks[0].file).get("hooks_auto_accept") is not True:
        message = f"It has no record that you allowed {len(waiting)} of Rhizo's hooks."
        yield check.warning("hooks_untrusted", message, "Start it, and allow them.", "hermes")


_READERS: dict[str, Callable[[Check, Path, list[Item]], Iterator[Finding]]] = {
    "claude": _claude,
    "codex": _codex,
    "hermes": _hermes,
}
