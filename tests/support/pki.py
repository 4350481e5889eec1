"""A certificate authority for tests."""

import datetime
import ipaddress

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID


def new_key():
    return ec.generate_private_key(ec.SECP256R1())


def key_pem(key):
    plain = serialization.NoEncryption()
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, plain).decode()


def _san(name):
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


class Authority:
    """A new CA, or an existing one given as PEM."""

    def __init__(self, cert=None, key=None):
        self._key = serialization.load_pem_private_key(key.encode(), None) if key else new_key()
        self._name = x509.load_pem_x509_certificate(cert.encode()).subject if cert else _subject("test-ca")
        self.key = key_pem(self._key)
        self.cert = cert or self._sign(self._name, self._key, 1, x509.BasicConstraints(ca=True, path_length=None))

    def intermediate(self, name):
        """A CA that this one has signed."""
        key = new_key()
        return Authority(
            self._sign(_subject(name), key, 1, x509.BasicConstraints(ca=True, path_length=None)), key_pem(key)
        )

    def issue(self, name, *groups, sans=(), days=1, key=None):
        """A certificate and its key, as PEM. With negative days it has expired."""
        key = key or new_key()
        extensions = [x509.SubjectAlternativeName(map(_san, sans))] if sans else []
        return self._sign(_subject(name, *groups), key, days, *extensions), key_pem(key)

    def _sign(self, subject, key, days, *extensions):
        now = datetime.datetime.now(datetime.UTC)
        start, end = (now + datetime.timedelta(days=offset) for offset in (min(days, 0) - 0.01, days))
        builder = x509.CertificateBuilder(
            self._name, subject, key.public_key(), x509.random_serial_number(), start, end
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=False)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


def _subject(name, *groups):
    organisations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*organisations, x509.NameAttribute(NameOID.COMMON_NAME, name)])
