"""Renews certificates whose issuer names another ACME server now. cert-manager would keep them until due."""

import urllib.parse

from ..cluster import lookup
from ..cluster.api import ApiClient, Refused
from ..cluster.snapshot import Snapshot
from ..cluster.waiting import Pending, say, wait_for
from ..findings import Code, error
from ..health import issuance
from ..kube import kinds
from ..kube.objects import Manifest, condition
from ..plan.clients import LETS_ENCRYPT
from ..plan.steps import ReissueCertificates, StepOptions


def reissue(cluster: ApiClient, options: StepOptions, step: ReissueCertificates) -> None:
    """Start the renewals. Each Secret keeps its old certificate until the new one comes, which the gate awaits."""

    def attempt() -> None:
        snapshot = Snapshot(cluster)
        for certificate in snapshot.all(kinds.CERTIFICATE, step.namespace):
            issuer = certificate.spec["issuerRef"]["name"]
            is_idle = certificate.is_planned and issuer in step.servers and not certificate.holds("Issuing")
            if is_idle and _is_from_elsewhere(snapshot, certificate, issuer, step):
                _renew(cluster, certificate)

    wait_for(attempt, options.timeout)


def _is_from_elsewhere(snapshot: Snapshot, certificate: Manifest, issuer: str, step: ReissueCertificates) -> bool:
    secret = snapshot.get(kinds.SECRET, certificate.spec["secretName"], certificate.namespace)
    if not (pem := secret and lookup.secret_text(secret, "tls.crt")):
        return False
    if valid := [order for order in issuance.orders(snapshot, certificate) if order.status.get("state") == "valid"]:
        return _host(valid[-1].status["url"]) != _host(_account(snapshot, issuer))
    from ..probe import certificates  # Slow to import.

    # A certificate that was restored from a backup has no order.
    server = step.servers[issuer]
    has_moved = _host(step.earlier_servers.get(issuer, server)) != _host(server)
    leaves_staging = server != LETS_ENCRYPT["staging"] and certificates.is_from_staging(pem)
    return (has_moved or leaves_staging) and bool(_account(snapshot, issuer))


def _account(snapshot: Snapshot, name: str) -> str:
    """Return the issuer's account URL, or raise Pending until it has one: an order would go to the old server."""
    issuer = snapshot.get(kinds.CLUSTER_ISSUER, name)
    ready = condition(issuer.status if issuer else None, "Ready")
    if issuer and issuer.holds("Ready") and issuer.is_current(ready):
        return str(issuer.status["acme"]["uri"])
    message = f"the ClusterIssuer {name} has no account at its ACME server: {ready.get('message', 'it has no status')}"
    raise Pending(error(Code.CERTIFICATE_NOT_READY, message, f"See `kubectl describe clusterissuer {name}`."))


def _host(url: str) -> str:
    return urllib.parse.urlsplit(url).netloc


def _renew(cluster: ApiClient, certificate: Manifest) -> None:
    """Trigger a renewal, as `cmctl renew` does."""
    say(f"renewing the {certificate}, which came from another ACME server")
    issuing = {"type": "Issuing", "status": "True", "reason": "ManuallyTriggered", "message": "Its ACME server changed"}
    issuing |= {"lastTransitionTime": f"{cluster.now():%Y-%m-%dT%H:%M:%SZ}"}
    others = [entry for entry in certificate.status.get("conditions", ()) if entry["type"] != "Issuing"]
    unchanged = {"resourceVersion": certificate.metadata["resourceVersion"]}
    try:
        cluster.patch(certificate, {"metadata": unchanged, "status": {"conditions": [*others, issuing]}}, "status")
    except Refused as refusal:
        raise Pending(*refusal.findings) if refusal.status == 409 else refusal from None
