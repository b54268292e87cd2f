"""Secrets: in the system keyring, or in a 0600 file where no keyring works."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import trio

from rhizoctl.common.files import write_atomically
from rhizoctl.common.home import Home
from rhizod.base.rpc.errors import Refused

log = logging.getLogger(__name__)

T = TypeVar("T")
SERVICE = "rhizo"
KEYRING_TIMEOUT = 5
"""Seconds to wait for a keyring, which may be showing a prompt that nobody sees."""


class Vault:
    """Stores named secrets.

    The file `secrets/NAME` holds a secret, or the marker `secrets/NAME.keyring` records that the
    keyring does.
    """

    def __init__(self, home: Home) -> None:
        self.folder = Path(home.config, "secrets")
        self._may_use_keyring = home.root is None

    def place_of(self, name: str) -> str | None:
        """Return where a secret is stored: "keyring", "file", or None if nowhere."""
        if self._marker(name).exists():
            return "keyring"
        return "file" if (self.folder / name).exists() else None

    async def get(self, name: str) -> str | None:
        """Return a secret, or None if it was never stored. A locked keyring raises an error."""
        match self.place_of(name):
            case "file":
                return (self.folder / name).read_text()
            case "keyring":
                if secret := await _ask_keyring(lambda ring: ring.get_password(SERVICE, name)):
                    return str(secret)
                raise Refused(
                    "keyring_unavailable",
                    f"The secret '{name}' is in the system keyring, which is locked or absent.",
                    "Unlock the keyring and try again.",
                )
        return None

    async def put(self, name: str, secret: str) -> None:
        def store(ring: Any) -> bool:
            ring.set_password(SERVICE, name, secret)
            return bool(ring.get_password(SERVICE, name) == secret)  # a null backend drops it

        if self._may_use_keyring and await _ask_keyring(store):
            write_atomically(self._marker(name), "")
            (self.folder / name).unlink(missing_ok=True)
        else:
            write_atomically(self.folder / name, secret)
            self._marker(name).unlink(missing_ok=True)

    async def delete(self, name: str) -> None:
        if self.place_of(name) == "keyring":
            await _ask_keyring(lambda ring: ring.delete_password(SERVICE, name))
        self._marker(name).unlink(missing_ok=True)
        (self.folder / name).unlink(missing_ok=True)

    def _marker(self, name: str) -> Path:
        return self.folder / f"{name}.keyring"


async def _ask_keyring(question: Callable[[Any], T]) -> T | None:
    """Call `question(keyring)` in a thread. Return None if it fails or times out."""

    def ask() -> T:
        import keyring  # slow to import, and most daemons never need it

        # keyring caches finding no Secret Service, which at login may start after this daemon.
        vars(keyring.backend.get_all_keyring).pop("saved_result", None)
        keyring.core.init_backend()
        return question(keyring)

    with trio.move_on_after(KEYRING_TIMEOUT):
        try:
            return await trio.to_thread.run_sync(ask, abandon_on_cancel=True)
        except Exception as error:  # noqa: BLE001 - each backend raises its own
            log.info("the keyring did not answer: %s", type(error).__name__)
    return None
