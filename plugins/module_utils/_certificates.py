"""Reads certificates and signing requests."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import timezone
from typing import TYPE_CHECKING

from ._errors import InputError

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


def blocks(text: str) -> list[str]:
    """The certificates alone, in one spelling. Whatever else the file holds, a CA's key for one, is left behind."""
    found = re.findall(r"-----BEGIN CERTIFICATE-----([^-]+)-----END CERTIFICATE-----", text)
    bodies = ("\n".join(re.findall(".{1,64}", "".join(body.split()))) for body in found)
    return [f"-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n" for body in bodies]


def _subject(holder: x509.Certificate | x509.CertificateSigningRequest, *validity: float) -> Subject:
    from cryptography import x509

    extensions = [extension.value for extension in holder.extensions]
    sans = [name for each in extensions if isinstance(each, x509.SubjectAlternativeName) for name in each]
    return Subject(
        [str(each.value) for each in holder.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)],
        [str(each.value) for each in holder.subject.get_attributes_for_oid(x509.NameOID.ORGANIZATION_NAME)],
        sorted(str(name.value) if isinstance(name, (x509.DNSName, x509.IPAddress)) else repr(name) for name in sans),
        any(isinstance(each, x509.BasicConstraints) and each.ca for each in extensions),
        *validity,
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
        return _subject(loaded, *(end.timestamp() for end in ends))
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
