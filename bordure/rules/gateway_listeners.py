"""Finds Gateways, ListenerSets and listeners that will not serve."""

from collections.abc import Iterator

from ..findings import Code, Finding, error, warning
from ..routing import ListenerVerdict
from ..routing.inventory import SECRET, Inventory
from ..routing.listeners import Owner
from .subject import Subject

_FIXES = {
    "InvalidCertificateRef": "Name a TLS Secret that exists, or add the Certificate that makes it.",
    "RefNotPermitted": "Add a ReferenceGrant in the other namespace, or move what it refers to.",
    "InvalidRouteKinds": "Correct or remove allowedRoutes.kinds.",
    "UnsupportedProtocol": "Use HTTP, HTTPS, or TLS with mode Passthrough.",
    "UnsupportedValue": "Use protocol HTTPS to terminate TLS, or set tls.mode to Passthrough.",
}


def check(subject: Subject) -> Iterator[Finding]:
    verdicts = subject.verdicts
    for gateway in verdicts.gateways.values():
        if gateway.refusal:
            manifest = gateway.manifest
            message = f"{manifest} is not accepted: {gateway.refusal}"
            yield error(Code.GATEWAY_NOT_ACCEPTED, message, "Remove that field.", manifest.place("spec"), manifest)
    for (kind, _), owner in verdicts.owners.items():
        if kind == "ListenerSet":
            yield from _stray_set(subject, owner)
    for verdict in verdicts.listeners:
        yield from _invalid(verdict, verdicts.inventory)
        if verdict.gateway.controller.tls_follows_certificate:
            yield from _certificates(verdict)


def _stray_set(subject: Subject, owner: Owner) -> Iterator[Finding]:
    manifest, gateway = owner.manifest, subject.verdicts.gateways.get(owner.gateway_key)
    if gateway is None and subject.verdicts.inventory.lacks_parent("Gateway", owner.gateway_key):
        message, fix = f"{manifest}: Gateway {owner.gateway_key} does not exist", "Correct the parentRef."
    elif gateway and owner not in gateway.sets:
        if not gateway.controller.has_listener_sets:
            return  # Another rule reports this as a missing feature.
        message = f"{gateway.manifest} does not admit {manifest}"
        fix = f"Admit namespace {manifest.namespace} in the Gateway's allowedListeners."
    else:
        return
    yield error(Code.LISTENER_SET_NOT_ADMITTED, message, fix, manifest.place("spec", "parentRef"), manifest)


def _invalid(verdict: ListenerVerdict, inventory: Inventory) -> Iterator[Finding]:
    listener, conditions = verdict.listener, verdict.conditions
    if conflict := conditions.get("Conflicted"):
        fix = "Give one of them another port, or hostnames that do not overlap."
        yield error(Code.LISTENER_CONFLICT, f"{listener} stops: {conflict.message}", fix, listener.place(), listener)
    resolved, accepted = conditions.get("ResolvedRefs"), conditions["Accepted"]
    problem = accepted if accepted.reason in _FIXES else resolved
    if problem is None or problem.status != "False":
        return
    fix = _FIXES.get(problem.reason, "Name a ConfigMap that holds the CA.")
    is_unknown = problem.reason in ("UnsupportedProtocol", "InvalidRouteKinds")
    controller = verdict.gateway.controller
    may_serve = controller.has_extensions or (problem.reason == "InvalidRouteKinds" and listener.kinds)
    if is_unknown and may_serve and not controller.sidelines_faulty_listeners:
        yield warning(Code.LISTENER_UNKNOWN_VALUE, f"{listener}: {problem.message}", fix, listener.place(), listener)
    else:
        # Files cannot prove that a Secret is missing: most are made by hand.
        is_absent = all((reference.group, reference.kind) == SECRET for reference in listener.certificates)
        is_unproven = problem.reason == "InvalidCertificateRef" and is_absent and not inventory.complete
        message = f"{listener} is not valid: {problem.message}"
        yield (warning if is_unproven else error)(Code.LISTENER_INVALID, message, fix, listener.place(), listener)


def _certificates(verdict: ListenerVerdict) -> Iterator[Finding]:
    listener, controller = verdict.listener, verdict.gateway.controller.name
    count, path = len(listener.certificates), ("tls", "certificateRefs")
    if count > 1:
        message = f"{listener} has {count} certificateRefs, and {controller} serves one certificate for a hostname"
        fix = "Make one listener for each certificate, each with its hostname."
        yield error(Code.LISTENER_SEVERAL_CERTIFICATES, message, fix, listener.place(*path), listener)
    elif listener.protocol == "HTTPS" and not count:
        message = f"{listener} has no certificateRefs, so {controller} serves its routes over plain HTTP"
        yield error(Code.LISTENER_INVALID, message, "Add a certificateRef.", listener.place(), listener)
    elif listener.is_passthrough and count:
        message = f"{listener} has certificateRefs, so {controller} terminates the TLS that it should pass through"
        yield error(Code.LISTENER_INVALID, message, "Remove the certificateRefs.", listener.place(*path), listener)
