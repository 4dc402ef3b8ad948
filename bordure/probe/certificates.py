"""Checks whether a certificate is good for a host, and for how long, whoever signed it."""

import contextlib
import datetime
from collections.abc import Iterator
from typing import NamedTuple

from cryptography import x509

from ..findings import Code
from ..kube import hostnames

_LONGEST_NOTICE = datetime.timedelta(days=30)
# cert-manager renews when a third of the life is left, so a healthy certificate never gets down to a quarter.
_SHARE_OF_LIFE = 0.25


class CertificateProblem(NamedTuple):
    code: Code
    what: str
    """The rest of a sentence whose subject is the certificate, such as "expired on ..."."""


def problems(pem: str, host: str | None, now: datetime.datetime | None = None) -> Iterator[CertificateProblem]:
    """Yield what is wrong with the names, unless `host` is None, and with the expiry of each part of the chain."""
    try:
        chain = x509.load_pem_x509_certificates(pem.encode())
        extensions = [extension.value for extension in chain[0].extensions]
    except (ValueError, x509.InvalidVersion):
        yield CertificateProblem(Code.WRONG_CERTIFICATE, "is not a certificate in PEM")
        return
    alternatives = (value for value in extensions if isinstance(value, x509.SubjectAlternativeName))
    names = [str(name.value).lower() for value in alternatives for name in value]
    if host and not any(hostnames.certifies(name, host) for name in names):
        yield CertificateProblem(Code.WRONG_CERTIFICATE, f"is for {', '.join(names) or 'no name'}, not for {host}")
    for position, certificate in enumerate(chain):
        start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
        left, which = end - (now or datetime.datetime.now(datetime.UTC)), "has an issuer that " * bool(position)
        if left.total_seconds() <= 0:
            yield CertificateProblem(Code.CERTIFICATE_EXPIRED, f"{which}expired on {end:%Y-%m-%d at %H:%M} UTC")
        elif left < min(_LONGEST_NOTICE, (end - start) * _SHARE_OF_LIFE):
            minutes = left // datetime.timedelta(minutes=1)
            span = f"{left.days} days" if left.days > 1 else f"{minutes // 60} h {minutes % 60} min"
            what = f"{which}expires in {span}, on {end:%Y-%m-%d at %H:%M} UTC"
            yield CertificateProblem(Code.CERTIFICATE_EXPIRING, what)


def flaw(pem: str, host: str | None) -> CertificateProblem | None:
    """Return the first problem for which a client would refuse the certificate today."""
    return next((problem for problem in problems(pem, host) if problem.code is not Code.CERTIFICATE_EXPIRING), None)


def end_of(pem: str) -> datetime.datetime | None:
    """Return when the first part of the chain ends, or None if the text is no certificate."""
    with contextlib.suppress(ValueError, x509.InvalidVersion):
        return min(part.not_valid_after_utc for part in x509.load_pem_x509_certificates(pem.encode()))
    return None


def issuer(pem: str) -> str:
    return x509.load_pem_x509_certificate(pem.encode()).issuer.rfc4514_string()


def is_from_staging(pem: str) -> bool:
    """Tell whether Let's Encrypt's staging issued the certificate."""
    with contextlib.suppress(ValueError, x509.InvalidVersion):
        return "(STAGING)" in issuer(pem)
    return False
