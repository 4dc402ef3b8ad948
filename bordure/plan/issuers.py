"""Plans cert-manager, its issuers, and the way by which ACME challenges come in."""

import base64
import collections
import json
from collections.abc import Iterable, Iterator, Sequence

from ..config.load import Stack
from ..config.tls import AcmeConfig
from ..findings import Finding
from ..kube import helm_values, hostnames, kinds
from ..kube.objects import Json, Manifest
from ..kube.version import Version
from . import clients, metadata, policy, steps
from .contract import ClientSettings, TeamListener
from .hosts import Certificate, default_issuer
from .listeners import HostListener, plain_listener
from .model import IssuersPlan, Release

_SELF_SIGNED = "bordure-self-signed"
_ROOT_LIFETIME = "87600h"
_GATEWAY_API_SECTION = Version(1, 21, 0)
"""The version of cert-manager from which `enableGatewayAPI` is deprecated."""


def account_secret(issuer: str) -> str:
    return f"{issuer}-acme-account"


def uses_http01(stack: Stack, certificate: Certificate | None) -> bool:
    issuer = stack.config.tls.issuers.get(certificate.issuer or "") if certificate else None
    return issuer is not None and issuer.uses_http01


def plan_certificate(stack: Stack, certificate: Certificate, namespace: str) -> Manifest:
    assert certificate.issuer
    existing = stack.config.tls.issuers[certificate.issuer].existing
    issuer_ref = existing.model_dump() if existing else _cluster_issuer_ref(certificate.issuer)
    spec = {"secretName": certificate.secret, "dnsNames": list(certificate.names), "issuerRef": issuer_ref}
    if stack.config.tls.issuers[certificate.issuer].private_ca:
        spec["usages"] = ["digital signature", "key encipherment", "server auth"]  # Safari needs the last one.
    key, mark = f"{namespace}/{certificate.name}", metadata.stack_mark(stack.name)
    return metadata.make(*kinds.CERTIFICATE, key, certificate.place, mark, spec=spec)


def plan_reissue(stack: Stack, certificates: Iterable[Certificate], namespace: str) -> steps.ReissueCertificates | None:
    used = {certificate.issuer for certificate in certificates}
    acme = {name: issuer.acme for name, issuer in stack.config.tls.issuers.items() if issuer.acme and name in used}
    servers = {name: clients.acme_url(config) for name, config in sorted(acme.items())}
    return steps.ReissueCertificates(namespace=namespace, servers=servers) if servers else None


def plan_issuers(
    stack: Stack, listeners: Sequence[HostListener], client: ClientSettings, guests: list[str], findings: list[Finding]
) -> IssuersPlan:
    """Plan the issuers. `guests` are the teams' namespaces, which may not use them."""
    tls = stack.config.tls
    objects: list[Manifest] = []
    if any(issuer.private_ca for issuer in tls.issuers.values()):
        objects.append(_cluster_issuer(stack, _SELF_SIGNED, {"selfSigned": {}}))
    for name, issuer in tls.issuers.items():
        if issuer.private_ca:
            objects += _private_ca(stack, name)
        elif issuer.acme:
            objects += _acme_issuer(stack, name, issuer.acme, listeners, findings)
    ours = [name for name, issuer in tls.issuers.items() if not issuer.existing]
    if ours and guests:
        objects += policy.issuer_policy(stack, ours, guests)

    private = [name for name, issuer in tls.issuers.items() if issuer.private_ca]
    roots = {name: client.trust[name] for name in sorted(private, key=lambda name: name != default_issuer(stack))}
    return IssuersPlan(
        release=_release(stack) if tls.cert_manager.install else None,
        restore=steps.RestoreCertificates(file=str(stack.folder / tls.backup)) if tls.backup else None,
        objects=tuple(objects),
        roots=steps.FindClientSettings(client=ClientSettings(trust=roots)) if roots else None,
    )


def gateway_api_values(version: Version) -> Json:
    """Return the Helm values with which cert-manager solves challenges through a Gateway."""
    switch: Json = {"gatewayAPI": {"enabled": True}} if version >= _GATEWAY_API_SECTION else {"enableGatewayAPI": True}
    kind = {"apiVersion": "controller.config.cert-manager.io/v1alpha1", "kind": "ControllerConfiguration"}
    # The chart restarts nothing for a changed config.
    return {"config": kind | switch, "podAnnotations": {"bordure/gateway-api": "enabled"}}


def _release(stack: Stack) -> Release:
    tls = stack.config.tls
    ours: Json = {
        "global": {"commonLabels": metadata.stack_mark(stack.name)},
        "crds": {"enabled": True, "keep": True},
        # Helm would wait for this job, with a fixed timeout and no word of the cause. A step does its work.
        "startupapicheck": {"enabled": False},
    }
    if any(issuer.uses_http01 for issuer in tls.issuers.values()):
        ours |= gateway_api_values(Version.parse(tls.cert_manager.version))
    return Release(
        chart="cert-manager",
        version=tls.cert_manager.version,
        name="cert-manager",
        namespace=tls.cert_manager.namespace,
        values=helm_values.merged(ours, tls.cert_manager.values),
        origin=lambda path: stack.place("tls", "certManager", "values", *path),
        mark_path="global.commonLabels",
        adopt=tls.cert_manager.adopt,
        section=("tls", "certManager"),
        written=tls.cert_manager.values,
    )


def _cluster_issuer_ref(name: str) -> Json:
    return {"name": name, "kind": "ClusterIssuer", "group": "cert-manager.io"}


def _cluster_issuer(stack: Stack, name: str, spec: Json) -> Manifest:
    place, mark = stack.place("tls", "issuers", name), metadata.stack_mark(stack.name)
    return metadata.make(*kinds.CLUSTER_ISSUER, name, place, mark, spec=spec)


def _private_ca(stack: Stack, name: str) -> Iterator[Manifest]:
    secret = clients.root_secret(name)
    root = {
        "isCA": True,
        "commonName": f"bordure {name}"[:64],
        "secretName": secret,
        "duration": _ROOT_LIFETIME,
        # With the same key, certificates of a renewed root verify for those who hold the old one.
        "privateKey": {"algorithm": "ECDSA", "size": 256, "rotationPolicy": "Never"},
        "issuerRef": _cluster_issuer_ref(_SELF_SIGNED),
    }
    key, place = f"{stack.config.tls.cert_manager.namespace}/{secret}", stack.place("tls", "issuers", name)
    yield metadata.make(*kinds.CERTIFICATE, key, place, metadata.stack_mark(stack.name), spec=root)
    yield _cluster_issuer(stack, name, {"ca": {"secretName": secret}})


def _acme_issuer(
    stack: Stack, name: str, acme: AcmeConfig, listeners: Sequence[HostListener], findings: list[Finding]
) -> Iterator[Manifest]:
    place = stack.place("tls", "issuers", name, "acme", "serverCaBundle")
    pem = clients.read_bundle(stack.folder, acme.server_ca_bundle, place, findings) if acme.server_ca_bundle else ""
    if pem is None:
        return
    spec = metadata.without_empty(
        server=clients.acme_url(acme),
        email=acme.email,
        caBundle=base64.b64encode(pem.encode()).decode(),
        privateKeySecretRef={"name": account_secret(name)},
        solvers=_http01_solvers(stack, name, listeners) if acme.dns01 is None else [{"dns01": acme.dns01}],
    )
    yield _cluster_issuer(stack, name, {"acme": spec})


def _http01_solvers(stack: Stack, issuer: str, listeners: Sequence[HostListener]) -> list[Json]:
    """Return one solver for each set of listeners by which the challenges of some names come in."""
    plain: dict[str, dict[str, TeamListener]] = collections.defaultdict(dict)
    for listener in (entry.listener for entry in listeners if entry.listener.protocol == "HTTP"):
        if listener.port == stack.config.gateways[listener.gateway].ports.http:
            plain[listener.gateway][listener.host] = listener
    parents: dict[str, dict[str, Json]] = collections.defaultdict(dict)
    for entry in listeners:
        gateway, certificate = entry.listener.gateway, entry.host.certificate
        for name in certificate.names if certificate and certificate.issuer == issuer else ():
            # The most specific listener takes the name from the catch-all one.
            own = hostnames.most_specific(plain[gateway], name)
            if own or stack.config.gateways[gateway].http != "closed":
                parents[name][gateway] = (own or plain_listener(stack, gateway)).parent_ref()
    names_by_parents: dict[str, list[str]] = collections.defaultdict(list)
    for name in sorted(parents):
        names_by_parents[json.dumps(list(parents[name].values()))].append(name)
    return [
        metadata.without_empty(
            selector={"dnsNames": names} if len(names_by_parents) > 1 else None,
            # The default, NodePort, would open a port on every node.
            http01={"gatewayHTTPRoute": {"parentRefs": json.loads(refs), "serviceType": "ClusterIP"}},
        )
        for refs, names in names_by_parents.items()
    ]
