"""The links from the Gateway to the listener's certificate."""

from collections.abc import Iterator

from ... import contract
from ...findings import Finding, error
from ...hostnames import ANY
from ...objects import Json, Manifest
from ...plan import cilium
from ...routing.fields import seniority
from ...routing.gateways import Gateway
from ...routing.listeners import Listener
from ...routing.routes import Reference
from .. import installation, kinds, leaf
from ..cluster import Kind
from ..traffic.edge import Edge
from ..traffic.gathering import is_live
from . import ruled
from .targets import Target, Unseen

_RESTORE = "Run `pulumi up --refresh` on the platform's stack."


def gateway(edge: Edge, target: Target) -> Iterator[Finding]:
    found = target.gateway
    if found is None:
        if isinstance(target.absent, contract.Listener):
            key = f"{target.absent.namespace}/{target.absent.gateway}"
            yield error("gateway-missing", f"the Gateway {key} is not in the cluster", _RESTORE, object=key)
        elif not edge.snapshot.sees(kinds.GATEWAY):
            raise Unseen
        elif not target.routes and not target.absent:
            named = target.request.gateway
            message = f"the cluster has no Gateway{f' {named}' if named else ''}"
            yield error("gateway-missing", message, "Make one, or check the kubeconfig's context.")
        return
    if not is_live(found.manifest):
        raise Unseen
    yield from ruled.about_gateway(edge, found)
    yield from port_rivals(edge, found, older_only=True)
    yield from _bind_rights(edge, found)
    if found.serving:
        yield from _status(found.manifest)


def listener(edge: Edge, target: Target) -> Iterator[Finding]:
    if isinstance(promise := target.absent, contract.Listener):
        message = "{} {}/{} has no listener for {}".format(*promise.parent, promise.host)
        yield error("listener-missing", message, _RESTORE, object=promise.host)
    elif target.listener and not is_live(target.listener.manifest):
        raise Unseen
    elif target.listener:
        findings = ruled.about_listener(edge, target.listener)
        is_only_secret = _missing_secret(edge, target.listener) is not None
        yield from (each for each in findings if not (is_only_secret and each.code == "listener-invalid"))
    elif not edge.snapshot.sees(kinds.GATEWAY):
        raise Unseen
    elif target.is_url:
        request = target.request
        message = f"no listener takes {request.scheme} for {request.host} on port {request.port}"
        fix = "Add one to the Gateway; in a stack, give the host to a team."
        yield error("no-listener", message, fix, object=request.host)


def certificate(edge: Edge, target: Target) -> Iterator[Finding]:
    found = target.listener
    if found is None or not found.certificates:
        return
    if not is_live(found.manifest):
        raise Unseen
    reference = found.certificates[0]
    certificates = edge.snapshot.all(kinds.CERTIFICATE, reference.namespace)
    managed = next((each for each in certificates if each.spec["secretName"] == reference.name), None)
    if managed and not kinds.holds(managed.body, "Ready"):
        message = f"the {managed} is not ready: {'; '.join(_why_not_ready(edge, managed))}"
        fix = f"See `kubectl describe certificate,certificaterequest,order,challenge -n {managed.namespace}`."
        yield error("certificate-not-ready", message, fix, object=found.hostname)
    elif missing := _missing_secret(edge, found):
        message = f"the Secret {missing.key}, which should serve {found.hostname}, does not exist"
        fix = f"Make it: `kubectl create secret tls {missing.name} -n {missing.namespace} --cert FILE --key FILE`."
        yield error("certificate-not-ready", message, fix, object=found.hostname)
    elif not edge.snapshot.sees(kinds.SECRET, reference.namespace):
        yield from _unresolved(found)
        raise Unseen
    else:
        yield from _content(edge, target, found, reference)


def port_rivals(edge: Edge, found: Gateway, *, older_only: bool) -> Iterator[Finding]:
    """The older Gateway keeps the port, until Envoy restarts and either may get it."""
    if not (found.cilium and edge.host_network):
        return
    ports = {each.port for each in found.serving}
    for other in edge.running.verdicts.gateways.values():
        shared = ports.intersection(each.port for each in other.serving) if other.cilium else set()
        if shared and other is not found and not (older_only and seniority(other.manifest) > seniority(found.manifest)):
            message = f"{found.manifest} and {other.manifest} both listen on the nodes' port {min(shared)}"
            fix = "In hostNetwork a port belongs to one Gateway: move the listeners into one, or change a port."
            yield error("gateway-port-taken", message, fix, object=found.manifest.key)


def _bind_rights(edge: Edge, found: Gateway) -> Iterator[Finding]:
    low = [each.port for each in found.conditions if each.port < 1024]
    if not (low and found.cilium and edge.host_network and edge.cilium):
        return
    missing = edge.cilium.missing_capabilities(low_ports=True)
    if edge.cilium.config.get("envoy-keep-cap-netbindservice") != "true":
        missing[cilium.KEEP_CAPABILITY_PATH] = True
    if missing:
        message = f"Envoy cannot bind port {min(low)}: it lacks {cilium.BIND_CAPABILITY}, or drops it"
        yield error("envoy-cannot-bind", message, f"Set these Helm values:\n{installation.as_yaml(missing)}")


def _status(manifest: Manifest) -> Iterator[Finding]:
    """`Programmed` is left aside: it has been wrong both ways."""
    accepted = kinds.condition(manifest.body.get("status"), "Accepted")
    if accepted.get("observedGeneration") != manifest.body["metadata"]["generation"]:
        message = f"its controller has not judged this generation of {manifest}"
        yield error("gateway-not-judged", message, "If that lasts, see the controller's log.", object=manifest.key)
    elif accepted["status"] == "False":
        message = f"{manifest} is not accepted: {accepted['reason']}, {accepted['message']}"
        yield error("gateway-not-accepted", message, "Mend what the message names.", object=manifest.key)


def _missing_secret(edge: Edge, found: Listener) -> Reference | None:
    secrets = edge.running.verdicts.inventory.declared("", "Secret")
    return next((each for each in found.certificates if each.kind == "Secret" and each.key not in secrets), None)


def _unresolved(found: Listener) -> Iterator[Finding]:
    statuses: list[Json] = found.manifest.body.get("status", {}).get("listeners") or []
    resolved = kinds.condition(next((each for each in statuses if each["name"] == found.name), None), "ResolvedRefs")
    if resolved.get("reason") == "InvalidCertificateRef":
        message = f"{found} cannot use its certificate: {resolved['message']}"
        yield error("certificate-not-ready", message, "Have its TLS Secret made or mended.", object=found.hostname)


def _content(edge: Edge, target: Target, found: Listener, reference: Reference) -> Iterator[Finding]:
    pem = edge.secret_text(found, "tls.crt")
    if not edge.snapshot.sees(kinds.SECRET, reference.namespace, reference.name):
        raise Unseen
    if flaw := leaf.flaw(pem or "", None if target.hostname == ANY else target.request.host):
        message = f"the certificate in the Secret {reference.key} {flaw.what}"
        fix = f"Put a current certificate for {target.hostname} into it."
        yield error(flaw.code, message, fix, object=found.hostname)


def _why_not_ready(edge: Edge, managed: Manifest) -> Iterator[str]:
    snapshot, wanted = edge.snapshot, managed.spec["issuerRef"]
    yield kinds.condition(managed.body.get("status"), "Ready").get("message", "cert-manager has not seen it")
    if wanted.get("group", "cert-manager.io") == "cert-manager.io":
        kind, name = Kind(kinds.CERTIFICATE.api_version, wanted.get("kind", "Issuer")), wanted["name"]
        namespace = managed.namespace if kind.kind == "Issuer" else None
        issuer = snapshot.get(kind, name, namespace)
        if issuer is None and snapshot.sees(kind, namespace, name):
            yield f"there is no {kind.kind} {name}"
        elif issuer and not kinds.holds(issuer.body, "Ready"):
            yield f"the {issuer} is not ready ({kinds.condition(issuer.body.get('status'), 'Ready').get('message')})"
    names = {name.removeprefix("*.") for name in managed.spec.get("dnsNames") or ()}
    for challenge in snapshot.all(kinds.CHALLENGE, managed.namespace):
        if challenge.spec["dnsName"] in names and (reason := challenge.body.get("status", {}).get("reason")):
            yield reason
