"""Certificates near their end, by the X.509 that Envoy is given and not by any status."""

import base64
import datetime
from collections.abc import Iterator

from cryptography import x509

from ...findings import Finding, Place, error, warning
from ...objects import Manifest
from ...plan.model import Plan
from .. import kinds
from ..snapshot import Snapshot

_LONGEST_NOTICE = datetime.timedelta(days=30)
# cert-manager renews when a third of the life is left, so a healthy certificate never gets down to a quarter.
_SHARE_OF_LIFE = 0.25


def check(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    now = datetime.datetime.now(datetime.UTC)
    issued = [made for gateway in plan.gateways.values() for made in gateway.certificates]
    issued += (made for made in (plan.issuers.objects if plan.issuers else ()) if made.kind == kinds.CERTIFICATE.kind)
    sources = [(made, made.spec["secretName"]) for made in issued]
    sources += ((secret, secret.name) for secret in plan.brought_secrets if plan.gateways)
    for source, name in sources:
        fix = "Put a current certificate into the Secret."
        if source.kind == kinds.CERTIFICATE.kind:
            fix = f"See why it is not renewed: `kubectl describe certificate {source.name} -n {source.namespace}`."
        if secret := snapshot.get(kinds.SECRET, name, source.namespace):
            yield from expiry(secret, now, fix, source.place())
        elif snapshot.sees(kinds.SECRET, source.namespace, name):
            key = f"{source.namespace}/{name}"
            yield error("certificate-not-ready", f"the Secret {key} does not exist", fix, source.place(), key)


def expiry(secret: Manifest, now: datetime.datetime, fix: str, place: Place) -> Iterator[Finding]:
    """For each certificate of the chain, since a client needs them all."""
    try:
        chain = x509.load_pem_x509_certificates(base64.b64decode((secret.body.get("data") or {}).get("tls.crt", "")))
    except (ValueError, x509.InvalidVersion):
        yield error("certificate-not-ready", f"{secret} has no PEM certificate in tls.crt", fix, place, secret.key)
        return
    for position, certificate in enumerate(chain):
        start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
        which = f"{'an issuer of ' if position else ''}the certificate in {secret}"
        if end <= now:
            yield error("certificate-expired", f"{which} expired on {_moment(end)}", fix, place, secret.key)
        elif end - now < min(_LONGEST_NOTICE, (end - start) * _SHARE_OF_LIFE):
            message = f"{which} expires in {_span(end - now)}, on {_moment(end)}"
            yield warning("certificate-expiring", message, fix, place, secret.key)


def _moment(moment: datetime.datetime) -> str:
    return f"{moment:%Y-%m-%d at %H:%M} UTC"


def _span(span: datetime.timedelta) -> str:
    minutes = span // datetime.timedelta(minutes=1)
    return f"{span.days} days" if span.days > 1 else f"{minutes // 60} h {minutes % 60} min"
