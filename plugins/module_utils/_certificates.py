"""Reads certificates and signing requests, and makes the CAs and keys of a rotation."""

from __future__ import annotations

import hashlib
import os
import re
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from typing import TYPE_CHECKING, Any

from ._errors import InputError
from ._lineage import SUCCEEDS

if TYPE_CHECKING:
    from cryptography import x509


@dataclass(frozen=True)
class Subject:
    names: list[str]
    organizations: list[str]
    #: DNS names and IP addresses. Any other kind of name appears in a form that matches no host.
    sans: list[str]
    is_ca: bool
    expires: float = 0
    starts: float = 0
    #: Of a certificate: its own whole name, and its issuer's.
    whole_name: str = ""
    issuer: str = ""


def blocks(text: str) -> list[str]:
    """The certificates alone, in one spelling. Whatever else the file holds, a CA's key for one, is left behind."""
    found = re.findall(r"-----BEGIN CERTIFICATE-----([^-]+)-----END CERTIFICATE-----", text)
    bodies = ("\n".join(re.findall(".{1,64}", "".join(body.split()))) for body in found)
    return [f"-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n" for body in bodies]


def _subject(holder: x509.Certificate | x509.CertificateSigningRequest) -> Subject:
    from cryptography import x509

    extensions = [extension.value for extension in holder.extensions]
    sans = [name for each in extensions if isinstance(each, x509.SubjectAlternativeName) for name in each]
    return Subject(
        [str(each.value) for each in holder.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)],
        [str(each.value) for each in holder.subject.get_attributes_for_oid(x509.NameOID.ORGANIZATION_NAME)],
        sorted(str(name.value) if isinstance(name, (x509.DNSName, x509.IPAddress)) else repr(name) for name in sans),
        any(isinstance(each, x509.BasicConstraints) and each.ca for each in extensions),
    )


def certificate(pem: str) -> Subject | None:
    """The first one in the text."""
    from cryptography import x509

    try:
        loaded = x509.load_pem_x509_certificate("".join(blocks(pem)[:1]).encode())
        ends = (
            getattr(loaded, f"{end}_utc", None) or getattr(loaded, end).replace(tzinfo=timezone.utc)
            for end in ("not_valid_after", "not_valid_before")
        )
        expires, starts = (end.timestamp() for end in ends)
        name, issuer = loaded.subject.rfc4514_string(), loaded.issuer.rfc4514_string()
        return replace(_subject(loaded), expires=expires, starts=starts, whole_name=name, issuer=issuer)
    except (ValueError, x509.DuplicateExtension, x509.UnsupportedGeneralNameType):
        return None


def request(pem: bytes) -> Subject | None:
    from cryptography import x509

    try:
        loaded = x509.load_pem_x509_csr(pem)
        return _subject(loaded) if loaded.is_signature_valid else None
    except (ValueError, x509.DuplicateExtension, x509.UnsupportedGeneralNameType):
        return None


def key_of(cert_pem: str, key_pem: str, option: str) -> str:
    """The one key in the text, once it is known to belong to the certificate. So no other key reaches a node."""
    from cryptography import x509
    from cryptography.hazmat.primitives import serialization

    keys = re.findall(r"(-----BEGIN ([A-Z ]*PRIVATE KEY)-----[^-]+-----END \2-----)", key_pem)
    try:
        ((text, _kind),) = keys
        key = serialization.load_pem_private_key(text.encode(), None)
    except (ValueError, TypeError):
        raise InputError(option, "does not hold exactly one unencrypted PEM key. Give the key alone.") from None
    spelling = (serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    public = x509.load_pem_x509_certificate(blocks(cert_pem)[0].encode()).public_key()
    if key.public_key().public_bytes(*spelling) != public.public_bytes(*spelling):
        raise InputError(option, "is not the key of the certificate beside it. Give the pair that belongs together.")
    return str(text).replace("\r", "") + "\n"


def _line_of(block: str) -> str:
    named = re.search(rf"{SUCCEEDS}([0-9a-f]{{32}})", found.whole_name) if (found := certificate(block)) else None
    return named[1] if named else hashlib.sha256(block.encode()).hexdigest()[:32]


def lineage(text: str) -> frozenset[str]:
    """Tells a cluster by its CAs. It is the same before and after a rotation."""
    return frozenset(map(_line_of, blocks(text)))


def names(text: str) -> list[str]:
    """The whole name of each certificate."""
    return [found.whole_name for found in map(certificate, blocks(text)) if found]


def _key_like(key_pem: str) -> Any:
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import ec, rsa

    old = serialization.load_pem_private_key(key_pem.encode(), None)
    if isinstance(old, ec.EllipticCurvePrivateKey):
        return ec.generate_private_key(old.curve)
    return rsa.generate_private_key(65537, getattr(old, "key_size", 2048))


def _texts_of(key: Any) -> tuple[str, str]:
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

    private = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
    return private.decode(), key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def key_pair_like(key_pem: str) -> tuple[str, str]:
    """A new private key of the same kind, and its public key."""
    return _texts_of(_key_like(key_pem))


def successor(ca_pem: str, key_pem: str) -> tuple[str, str]:
    """A new CA and its key, with the same kind of key, the same lifetime and the same lineage."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization

    first, key = blocks(ca_pem)[0], _key_like(key_pem)
    if not (old := certificate(first)):
        raise InputError("muster_rotate", "a CA's certificate cannot be read. Restore it from a backup.")
    parts = {
        x509.NameOID.COMMON_NAME: "".join(old.names[:1]) or "kubernetes",
        x509.NameOID.ORGANIZATIONAL_UNIT_NAME: SUCCEEDS + _line_of(first),
        x509.NameOID.SERIAL_NUMBER: os.urandom(8).hex(),
    }
    name = x509.Name([x509.NameAttribute(*each) for each in parts.items()])
    starts = datetime.now(timezone.utc) - timedelta(minutes=10)
    ends = starts + timedelta(seconds=old.expires - old.starts)
    made = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(starts)
        .not_valid_after(ends)
        .add_extension(x509.BasicConstraints(True, None), critical=True)
        .add_extension(x509.KeyUsage(True, False, True, False, False, True, False, False, False), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    return made.public_bytes(serialization.Encoding.PEM).decode(), _texts_of(key)[0]
