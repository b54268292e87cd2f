"""Signing and encrypting the records in Redis. docs/reference/protocol.md specifies the format."""

import base64
import hmac
import os
import secrets
import shlex
from collections.abc import Container
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from rhizoctl.common.files import write_atomically
from rhizoctl.common.home import Home
from rhizod.base.rpc.errors import Refused
from rhizod.core.config.settings import Settings

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

SIGNED, ENCRYPTED = "s1", "e1"
NONCE_BYTES = 12


class Forged(Exception):
    """A record that no holder of the secret wrote for this place, or that cannot be opened."""


class Sealer:
    """Seals and opens records with keys that are derived from one secret."""

    def __init__(self, secret: str) -> None:
        def derive(purpose: bytes) -> bytes:
            return hmac.digest(secret.encode(), b"rhizo/v1/" + purpose, "sha256")

        self._mac = hmac.new(derive(b"sign"), digestmod="sha256")
        self._sealing_key = derive(b"seal")
        self.fingerprint = derive(b"fingerprint").hex()[:16]

    def seal(self, payload: str, destination: str, *, encrypt: bool) -> str:
        """Sign `payload`, and encrypt it if asked, so that it opens only at `destination`."""
        form = ENCRYPTED if encrypt else SIGNED
        if encrypt:
            nonce = os.urandom(NONCE_BYTES)
            ciphertext = self._cipher.encrypt(nonce, payload.encode(), destination.encode())
            payload = base64.b64encode(nonce + ciphertext).decode()
        return f"{form}.{self._sign(form, destination, payload)}.{payload}"

    def open(self, record: object, destination: str) -> str:
        """Verify a sealed record and return its payload, or raise `Forged`."""
        parts = record.split(".", 2) if isinstance(record, str) else []
        if len(parts) != 3:
            raise Forged
        form, signature, payload = parts
        if not hmac.compare_digest(
            signature.encode(), self._sign(form, destination, payload).encode()
        ):
            raise Forged
        if form == SIGNED:
            return payload
        return self._decrypt(payload, destination)

    def _decrypt(self, payload: str, destination: str) -> str:
        from cryptography.exceptions import InvalidTag

        try:
            raw = base64.b64decode(payload)
            nonce, ciphertext = raw[:NONCE_BYTES], raw[NONCE_BYTES:]
            return self._cipher.decrypt(nonce, ciphertext, destination.encode()).decode()
        except (InvalidTag, ValueError):  # signed, by a writer that does not encrypt as we do
            raise Forged from None

    def _sign(self, *fields: str) -> str:
        mac = self._mac.copy()
        mac.update(b"".join([len(data).to_bytes(8) + data for data in map(str.encode, fields)]))
        return mac.hexdigest()

    @cached_property
    def _cipher(self) -> "AESGCM":
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM  # takes 50 ms to import

        return AESGCM(self._sealing_key)


def signature_of(record: str) -> str:
    return record[3:67]


def secret_path(home: Home, settings: Settings) -> Path:
    return Path(settings.secret_file or Path(home.config, "secret"))


def bus_secret(home: Home, settings: Settings, used_files: Container[str]) -> str:
    """Return the configured secret, creating its file on first use.

    A missing file that is in `used_files` is an error instead, because stored data was sealed with
    it.
    """
    path = secret_path(home, settings)
    try:
        if not settings.secret and not path.exists():
            if str(path) in used_files:
                message = f"The secret file {path} is gone, and what is stored needs that secret."
                raise Refused("secret_missing", message, _recovery_hint(path))
            with suppress(FileExistsError):
                write_atomically(path, secrets.token_hex(32) + "\n", replace=False)
        if secret := (settings.secret or path.read_text(encoding="utf-8-sig")).strip():
            return secret
        problem = "it is empty"
    except OSError as error:
        problem = str(error.strerror)
    except UnicodeDecodeError:
        problem = "it is not UTF-8 text"
    raise Refused(
        "bad_secret", f"Cannot use the secret file {path}: {problem}.", _recovery_hint(path)
    )


def _recovery_hint(path: Path) -> str:
    return (
        "Restore it from a backup, or from a host that shares it. To start afresh, run "
        f"`(umask 077; openssl rand -hex 32 > {shlex.quote(str(path))})` and set a new `prefix`."
    )
