"""Keys and certificates for the bench's own servers and users."""

import datetime
import ipaddress
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID


@dataclass(frozen=True)
class Identity:
    """A certificate and its key, as PEM."""

    certificate: bytes
    key: bytes

    def save(self, stem: Path) -> tuple[Path, Path]:
        """Write STEM.crt and STEM.key, and return both."""
        certificate, key = stem.with_suffix(".crt"), stem.with_suffix(".key")
        certificate.write_bytes(self.certificate)
        key.touch(0o600)
        key.write_bytes(self.key)
        return certificate, key

    @classmethod
    def load(cls, stem: Path) -> "Identity":
        return cls(stem.with_suffix(".crt").read_bytes(), stem.with_suffix(".key").read_bytes())


def issue(name: str, *, by: Identity | None = None, groups: Sequence[str] = (), hosts: Sequence[str] = ()) -> Identity:
    """A new identity. Without `by` it signs itself, and can sign others."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = _subject(name, groups)
    issuer = x509.load_pem_x509_certificate(by.certificate).subject if by else subject
    signer = serialization.load_pem_private_key(by.key, None) if by else key
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    start = datetime.datetime.now(datetime.UTC) - datetime.timedelta(hours=1)
    end = start + datetime.timedelta(days=365)
    builder = (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number(), start, end)
        .add_extension(x509.BasicConstraints(ca=by is None, path_length=None), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
        .add_extension(_key_usage(signs_certificates=by is None), critical=True)
    )
    if hosts:
        builder = builder.add_extension(x509.SubjectAlternativeName(map(_host, hosts)), critical=False)
    pem = serialization.Encoding.PEM
    return Identity(
        builder.sign(signer, hashes.SHA256()).public_bytes(pem),
        key.private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()),
    )


def _subject(name: str, groups: Sequence[str]) -> x509.Name:
    # X.509 allows 64 characters, but Kubernetes takes more, and an AWS ARN is often longer.
    with warnings.catch_warnings(action="ignore"):
        common_name = x509.NameAttribute(NameOID.COMMON_NAME, name, _validate=False)
    return x509.Name([*(x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups), common_name])


def _key_usage(*, signs_certificates: bool) -> x509.KeyUsage:
    return x509.KeyUsage(True, False, False, False, False, signs_certificates, False, False, False)


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
