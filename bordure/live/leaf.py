"""Whether a server's certificate is good for a host, whoever signed it."""

import dataclasses
import datetime

from cryptography import x509

from .. import hostnames


@dataclasses.dataclass(frozen=True)
class Flaw:
    code: str
    what: str


def flaw(pem: str, host: str | None) -> Flaw | None:
    """With no host, any name will do."""
    try:
        certificate = x509.load_pem_x509_certificates(pem.encode())[0]
        extensions = [extension.value for extension in certificate.extensions]
    except ValueError:
        return Flaw("wrong-certificate", "is not a certificate in PEM")
    alternatives = (value for value in extensions if isinstance(value, x509.SubjectAlternativeName))
    names = [str(name.value).lower() for value in alternatives for name in value]
    if host and not any(hostnames.certifies(name, host) for name in names):
        return Flaw("wrong-certificate", f"is for {', '.join(names) or 'no name'}, not for {host}")
    if certificate.not_valid_after_utc < datetime.datetime.now(datetime.UTC):
        return Flaw("certificate-expired", f"expired on {certificate.not_valid_after_utc:%Y-%m-%d %H:%M} UTC")
    return None


def issuer(pem: str) -> str:
    return x509.load_pem_x509_certificate(pem.encode()).issuer.rfc4514_string()
