"""Finds certificates near their end, by the X.509 that Envoy is given and not by any status."""

import datetime
from collections.abc import Iterator

from ...cluster import lookup
from ...cluster.snapshot import Snapshot
from ...findings import Code, Finding, Place, error
from ...kube import kinds
from ...kube.objects import Manifest
from ...plan.model import Plan
from ...probe import certificates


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
            yield error(Code.CERTIFICATE_NOT_READY, f"the Secret {key} does not exist", fix, source.place(), key)


def expiry(secret: Manifest, now: datetime.datetime, fix: str, place: Place) -> Iterator[Finding]:
    for code, what in certificates.problems(lookup.secret_text(secret, "tls.crt"), None, now):
        shown = Code.CERTIFICATE_NOT_READY if code is Code.WRONG_CERTIFICATE else code
        yield error(shown, f"the certificate in {secret} {what}", fix, place, secret.key)
