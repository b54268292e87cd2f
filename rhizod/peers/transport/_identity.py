"""This host's key, and the TLS contexts that prove it and check the keys of others."""

import hashlib
import secrets
import ssl
import tempfile
from datetime import UTC, datetime

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat

from rhizod.base.rpc.errors import Refused

_UNREADABLE = (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm, x509.InvalidVersion)


def generate() -> str:
    """Return a new key and its certificate, as PEM. Trust rests on the key, so it never expires."""
    key = Ed25519PrivateKey.generate()
    name = _subject(_id_of(key.public_key()))
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(datetime(1970, 1, 1, tzinfo=UTC))
        .not_valid_after(datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC))
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .sign(key, None)
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, serialization.NoEncryption())
    return (private + certificate.public_bytes(Encoding.PEM)).decode()


def host_id(certificate: str) -> str:
    """Return the id of the host that a self-signed certificate belongs to, or raise.

    The subject must be that id, so that no certificate can shadow another host's.
    """
    try:
        (read,) = x509.load_pem_x509_certificates(certificate.encode())
        read.verify_directly_issued_by(read)
        key = read.public_key()
        if isinstance(key, Ed25519PublicKey) and read.subject == _subject(_id_of(key)):
            return _id_of(key)
    except _UNREADABLE:
        pass
    raise Refused("wrong_key", "That is not the certificate of a Rhizo host.", "Check the address.")


class Identity:
    """This host's key, as TLS contexts for listening, dialling and dialling anonymously."""

    holder_of = staticmethod(host_id)

    def __init__(self, pem: str) -> None:
        key = serialization.load_pem_private_key(pem.encode(), None)
        certificate = x509.load_pem_x509_certificate(pem.encode()).public_bytes(Encoding.PEM)
        self.certificate = certificate.decode()
        self.id = host_id(self.certificate)
        self._trusted: set[str] = set()

        self.server = _context(ssl.PROTOCOL_TLS_SERVER)
        self.server.verify_mode = ssl.CERT_OPTIONAL  # a joiner's first call has no certificate
        self.server.num_tickets = 0
        self.client = _context(ssl.PROTOCOL_TLS_CLIENT)
        self.anonymous = _context(ssl.PROTOCOL_TLS_CLIENT)

        # `ssl` reads keys only from files, so it gets one under a password that is never stored.
        password = secrets.token_hex(32).encode()
        locked = serialization.BestAvailableEncryption(password)
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, locked) + certificate)
            for context in (self.server, self.client):
                context.load_cert_chain(file.name, password=password)

    def recognise(self, certificate: str) -> str:
        """Let a certificate's holder prove its key to us, and return its host id.

        This alone grants the holder no access.
        """
        if (holder := host_id(certificate)) not in self._trusted:
            read = x509.load_pem_x509_certificate(certificate.encode())
            self.server.load_verify_locations(cadata=read.public_bytes(Encoding.DER))
            self._trusted.add(holder)
        return holder


def _context(side: int) -> ssl.SSLContext:
    """Return a TLS 1.3 context that trusts no authority. Clients check a pinned key instead."""
    context = ssl.SSLContext(side)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


def _id_of(key: Ed25519PublicKey) -> str:
    encoded = key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    return hashlib.sha256(encoded).hexdigest()


def _subject(holder: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, holder)])
