"""Explains why cert-manager has not issued a certificate, and when it will try again."""

import datetime
from collections.abc import Iterator

from ..cluster.snapshot import Snapshot
from ..findings import Code, Finding, error
from ..kube import kinds
from ..kube.objects import Kind, Manifest, condition

_LONGEST_BACKOFF_HOURS = 32


def problem(snapshot: Snapshot, certificate: Manifest, host: str) -> Finding | None:
    """Return why a certificate is not ready, or why its renewal has not come while the old one is still served."""
    is_ready, issuing = certificate.holds("Ready"), condition(certificate.status, "Issuing")
    if is_ready and not issuing:
        return None
    state = "is not ready" if not is_ready else "is being renewed" if issuing["status"] == "True" else "was not renewed"
    message = f"the {certificate} {state}: {'; '.join(dict.fromkeys(_reasons(snapshot, certificate)))}"
    fix = f"See `kubectl describe certificate,certificaterequest,order,challenge -n {certificate.namespace}`."
    if (failed := certificate.status.get("lastFailureTime")) and issuing.get("status") != "True":
        hours = min(2 ** (certificate.status.get("failedIssuanceAttempts", 1) - 1), _LONGEST_BACKOFF_HOURS)
        again = datetime.datetime.fromisoformat(failed) + datetime.timedelta(hours=hours)
        message += f"; by default, cert-manager tries again on {again:%Y-%m-%d at %H:%M} UTC"
        fix = f"Fix that, then have it try at once: `cmctl renew -n {certificate.namespace} {certificate.name}`."
    return error(Code.CERTIFICATE_NOT_READY, message, fix, subject=host)


def orders(snapshot: Snapshot, certificate: Manifest) -> list[Manifest]:
    """Return the certificate's ACME orders, oldest first."""
    found = snapshot.all(kinds.ORDER, certificate.namespace)
    own = (order for order in found if order.annotations.get("cert-manager.io/certificate-name") == certificate.name)
    return sorted(own, key=lambda order: str(order.metadata["creationTimestamp"]))


def _reasons(snapshot: Snapshot, certificate: Manifest) -> Iterator[str]:
    wanted, status = certificate.spec["issuerRef"], certificate.status
    yield (condition(status, "Issuing") or condition(status, "Ready")).get("message", "cert-manager has not seen it")
    if wanted.get("group", "cert-manager.io") == "cert-manager.io":
        kind, name = Kind(kinds.CERTIFICATE.api_version, wanted.get("kind", "Issuer")), wanted["name"]
        namespace = certificate.namespace if kind.kind == "Issuer" else None
        issuer = snapshot.get(kind, name, namespace)
        if issuer is None and snapshot.sees(kind, namespace, name):
            yield f"there is no {kind.kind} {name}"
        elif issuer and not issuer.holds("Ready"):
            yield f"the {issuer} is not ready ({condition(issuer.status, 'Ready').get('message')})"
    yield from filter(None, (order.status.get("reason") for order in orders(snapshot, certificate)[-1:]))
    names = {name.removeprefix("*.") for name in certificate.spec.get("dnsNames") or ()}
    for challenge in snapshot.all(kinds.CHALLENGE, certificate.namespace):
        if challenge.spec["dnsName"] in names and (reason := challenge.status.get("reason")):
            yield reason
