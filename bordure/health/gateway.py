"""Checks the links of a diagnosis from the Gateway's class to the listener's certificate."""

import dataclasses
from collections.abc import Iterator

from ..cluster.edge import LiveEdge
from ..controllers.cilium import settings
from ..findings import Code, Finding, Severity, error
from ..kube import helm_values, kinds
from ..kube.fields import seniority
from ..kube.hostnames import ANY
from ..kube.objects import Json, Manifest, condition
from ..plan import contract
from ..probe import certificates
from ..routing.gateways import Gateway
from ..routing.listeners import Listener
from ..routing.routes import Reference
from . import issuance, rule_findings
from .targets import NotVisible, Target

_RESTORE = "Run `pulumi up --refresh` on the platform's stack."


def gateway_class(edge: LiveEdge, gateway: Gateway | None) -> Iterator[Finding]:
    if gateway is None:
        return
    if not edge.snapshot.sees(kinds.GATEWAY_CLASS) or not gateway.manifest.uid:
        raise NotVisible
    name = gateway.manifest.spec["gatewayClassName"]
    classes = {declared.name: declared for declared in edge.snapshot.all(kinds.GATEWAY_CLASS)}
    if name not in classes:
        others = ", ".join(classes) or "none"
        fix = f"Name one that exists ({others}). Cilium's chart makes its own with gatewayAPI.gatewayClass.create."
        message = f"{gateway.manifest} has the class {name}, which does not exist"
        yield error(Code.CLASS_MISSING, message, fix, subject=name)
    elif problem := class_problem(classes[name]):
        yield problem


def class_problem(gateway_class: Manifest) -> Finding | None:
    if gateway_class.holds("Accepted"):
        return None
    said = condition(gateway_class.status, "Accepted").get("message", "it has no status")
    message = f"{gateway_class.spec['controllerName']} has not accepted {gateway_class}: {said}"
    fix = "See this controller's log, and check the class's controllerName and parametersRef."
    return error(Code.CLASS_NOT_ACCEPTED, message, fix, subject=gateway_class)


def gateway(edge: LiveEdge, target: Target) -> Iterator[Finding]:
    found = target.gateway
    if found is None:
        if isinstance(target.absent, contract.TeamListener):
            key = f"{target.absent.namespace}/{target.absent.gateway}"
            yield error(Code.GATEWAY_MISSING, f"the Gateway {key} is not in the cluster", _RESTORE, subject=key)
        elif not edge.snapshot.sees(kinds.GATEWAY):
            raise NotVisible
        elif not target.routes and not target.absent:
            named = target.request.gateway
            message = f"the cluster has no Gateway{f' {named}' if named else ''}"
            yield error(Code.GATEWAY_MISSING, message, "Make one, or check the kubeconfig's context.")
        return
    if not found.manifest.uid:
        raise NotVisible
    findings = rule_findings.about(edge, found.manifest)
    yield from (finding for finding in findings if finding.code is not Code.FEATURE_UNSUPPORTED)
    yield from port_rivals(edge, found, older_only=True)
    yield from _bind_rights(edge, found)
    if found.serving:
        yield from _status(found.manifest)


def listener(edge: LiveEdge, target: Target) -> Iterator[Finding]:
    if isinstance(promise := target.absent, contract.TeamListener):
        message = "{} {}/{} has no listener for {}".format(*promise.parent, promise.host)
        yield error(Code.LISTENER_MISSING, message, _RESTORE, subject=promise.host)
    elif target.listener and not target.listener.manifest.uid:
        raise NotVisible
    elif target.listener:
        findings = rule_findings.about(edge, target.listener)
        is_only_secret = _missing_secret(edge, target.listener) is not None
        yield from (finding for finding in findings if not (is_only_secret and finding.code == Code.LISTENER_INVALID))
    elif not edge.snapshot.sees(kinds.GATEWAY):
        raise NotVisible
    elif target.is_url:
        request = target.request
        message = f"no listener takes {request.scheme} for {request.host} on port {request.port}"
        fix = "Add one to the Gateway; in a stack, give the host to a team."
        yield error(Code.NO_LISTENER, message, fix, subject=request.host)


def certificate(edge: LiveEdge, target: Target) -> Iterator[Finding]:
    found = target.listener
    if found is None or not found.certificates:
        return
    if not found.manifest.uid:
        raise NotVisible
    reference = found.certificates[0]
    managed = _managed(edge, found)
    problem = managed and issuance.problem(edge.snapshot, managed, found.hostname)
    if managed and problem and managed.holds("Ready") and not managed.holds("Issuing"):
        yield dataclasses.replace(problem, severity=Severity.WARNING)
    if managed and problem and not managed.holds("Ready"):
        yield problem
    elif missing := _missing_secret(edge, found):
        message = f"the Secret {missing.key}, which should serve {found.hostname}, does not exist"
        fix = f"Make it: `kubectl create secret tls {missing.name} -n {missing.namespace} --cert FILE --key FILE`."
        yield error(Code.CERTIFICATE_NOT_READY, message, fix, subject=found.hostname)
    elif not edge.snapshot.sees(kinds.SECRET, reference.namespace):
        yield from _unresolved(found)
        raise NotVisible
    else:
        yield from _content(edge, target, found, reference)


def renewal(edge: LiveEdge, target: Target) -> Iterator[Finding]:
    """Yield why the listener still shows its old certificate."""
    if target.listener and (managed := _managed(edge, target.listener)):
        yield from filter(None, [issuance.problem(edge.snapshot, managed, target.listener.hostname)])


def port_rivals(edge: LiveEdge, found: Gateway, *, older_only: bool) -> Iterator[Finding]:
    """Report Gateways that share a port of the nodes. The older keeps it until Envoy restarts, then either may."""
    if not found.controller.listens_on_nodes:
        return
    ports = {listener.port for listener in found.serving}
    for other in edge.running.verdicts.gateways_of(lambda controller: controller.listens_on_nodes):
        shared = ports.intersection(listener.port for listener in other.serving)
        if shared and other is not found and not (older_only and seniority(other.manifest) > seniority(found.manifest)):
            message = f"{found.manifest} and {other.manifest} both listen on the nodes' port {min(shared)}"
            fix = "In hostNetwork a port belongs to one Gateway: move the listeners into one, or change a port."
            yield error(Code.GATEWAY_PORT_TAKEN, message, fix, subject=found.manifest.key)


def _bind_rights(edge: LiveEdge, found: Gateway) -> Iterator[Finding]:
    low = [listener.port for listener in found.conditions if listener.port < 1024]
    if not (low and found.controller.listens_on_nodes and edge.cilium):
        return
    if missing := edge.cilium.missing_values({settings.KEEP_BIND_CAPABILITY: True}):
        message = f"Envoy cannot bind port {min(low)}: it lacks {settings.BIND_CAPABILITY}, or drops it"
        yield error(Code.ENVOY_CANNOT_BIND, message, f"Set these Helm values:\n{helm_values.as_yaml(missing)}")


def _status(manifest: Manifest) -> Iterator[Finding]:
    """Report a Gateway that is not accepted. `Programmed` is ignored, since it has been wrong both ways."""
    accepted = condition(manifest.status, "Accepted")
    if not manifest.is_current(accepted):
        message = f"its controller has not judged this generation of {manifest}"
        yield error(Code.GATEWAY_NOT_JUDGED, message, "If that lasts, see the controller's log.", subject=manifest.key)
    elif accepted["status"] == "False":
        message = f"{manifest} is not accepted: {accepted['reason']}, {accepted['message']}"
        yield error(Code.GATEWAY_NOT_ACCEPTED, message, "Fix what the message names.", subject=manifest.key)


def _missing_secret(edge: LiveEdge, found: Listener) -> Reference | None:
    secrets = edge.running.verdicts.inventory.declared("", "Secret")
    return next((ref for ref in found.certificates if ref.kind == "Secret" and ref.key not in secrets), None)


def _unresolved(found: Listener) -> Iterator[Finding]:
    statuses: list[Json] = found.manifest.status.get("listeners") or []
    resolved = condition(next((status for status in statuses if status["name"] == found.name), None), "ResolvedRefs")
    if resolved.get("reason") == "InvalidCertificateRef":
        message = f"{found} cannot use its certificate: {resolved['message']}"
        yield error(Code.CERTIFICATE_NOT_READY, message, "Have its TLS Secret made or fixed.", subject=found.hostname)


def _content(edge: LiveEdge, target: Target, found: Listener, reference: Reference) -> Iterator[Finding]:
    pem = edge.secret_text(found, "tls.crt")
    if not edge.snapshot.sees(kinds.SECRET, reference.namespace, reference.name):
        raise NotVisible
    if flaw := certificates.flaw(pem or "", None if target.hostname == ANY else target.request.host):
        message = f"the certificate in the Secret {reference.key} {flaw.what}"
        fix = f"Put a current certificate for {target.hostname} into it."
        yield error(flaw.code, message, fix, subject=found.hostname)


def _managed(edge: LiveEdge, found: Listener) -> Manifest | None:
    """Return the Certificate that fills the listener's Secret."""
    for reference in found.certificates[:1]:
        for candidate in edge.snapshot.all(kinds.CERTIFICATE, reference.namespace):
            if candidate.spec["secretName"] == reference.name:
                return candidate
    return None
