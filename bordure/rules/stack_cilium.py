"""Helm values that would undo the edge."""

import json
from collections.abc import Iterator

from ..config.platform import Cilium
from ..config.tls import CertManager
from ..findings import Finding, error, warning
from ..plan import cilium, metadata
from ..plan.model import Plan, Release
from ..plan.values import value_at


def check(plan: Plan) -> Iterator[Finding]:
    yield from _unused_values(plan)
    for each in plan.releases:
        yield from _lost_mark(plan, each)
    if (release := plan.cilium.release) and plan.stack.is_whole("exposition"):
        yield from _undone(plan, release)
        yield from _capabilities(plan, release)
        yield from _risky(plan, release)


def _unused_values(plan: Plan) -> Iterator[Finding]:
    sections: dict[tuple[str, ...], Cilium | CertManager] = {
        ("cilium",): plan.config.cilium,
        ("tls", "certManager"): plan.config.tls.cert_manager,
    }
    for path, settings in sections.items():
        for key in () if settings.install else settings.given("values", "adopt"):
            message = f"with install: false, {key} has no effect"
            yield warning("setting-unused", message, "Remove it, or let bordure install.", plan.stack.place(*path, key))


def _lost_mark(plan: Plan, release: Release) -> Iterator[Finding]:
    path = release.mark_path
    labels = value_at(release.values, path)
    if not isinstance(labels, dict) or not metadata.stack_mark(plan.stack.name).items() <= labels.items():
        message = f"without the label {metadata.STACK_LABEL}, the stack would not know its own release"
        yield error("helm-value-undoes-edge", message, "Remove this value.", release.origin(path.split(".")))


def _undone(plan: Plan, release: Release) -> Iterator[Finding]:
    needs = [(need.path, need.value, need.otherwise) for need in cilium.requirements(plan.config)]
    if cilium.serves_gateways(plan.config):
        needs.append(("gatewayAPI.gatewayClass.create", "true", "there is no GatewayClass"))
    standalone = plan.config.cilium.envoy == "standalone"
    needs.append(("envoy.enabled", standalone, "Envoy runs elsewhere than cilium.envoy says"))
    for path, value, otherwise in needs:
        found = value_at(release.values, path)
        if found != value and not (value == "true" and found in (True, "auto")):
            message = f"{path} must be {json.dumps(value)}: otherwise {otherwise}"
            fix = "Remove it from values. bordure sets it from exposition and cilium.envoy."
            yield error("helm-value-undoes-edge", message, fix, release.origin(path.split(".")))
    if cilium.announces_l2(plan.config) and value_at(release.values, "gatewayAPI.externalTrafficPolicy") == "Local":
        message = "with externalTrafficPolicy Local, L2 does not announce a Gateway's address, and no status says so"
        fix = "Remove it. Backends get the client's address in X-Forwarded-For all the same."
        yield error("l2-with-local-traffic", message, fix, release.origin(("gatewayAPI", "externalTrafficPolicy")))


def _capabilities(plan: Plan, release: Release) -> Iterator[Finding]:
    path = cilium.CAPABILITIES_PATH[plan.config.cilium.envoy]
    held = value_at(release.values, path)
    low_ports = cilium.binds_low_ports(plan.config)
    if value_at(release.values, "securityContext.privileged") and plan.config.cilium.envoy == "embedded":
        return
    if held is None and not low_ports:
        return
    names = [str(name) for name in held] if isinstance(held, list) else []
    if missing := cilium.missing_capabilities(names, low_ports=low_ports):
        message = f"this list replaces bordure's, and Envoy cannot start or bind without {', '.join(missing)}"
        fix = f"Write [{', '.join([*names, *missing])}]."
        yield error("capability-missing", message, fix, release.origin(path.split(".")))


def _risky(plan: Plan, release: Release) -> Iterator[Finding]:
    for path in cilium.ROLL_OUT_PATHS:
        if not value_at(release.values, path):
            message = f"with {path} off, a changed value restarts nothing and takes no effect"
            yield warning("roll-out-off", message, "Remove it from values.", release.origin(path.split(".")))
