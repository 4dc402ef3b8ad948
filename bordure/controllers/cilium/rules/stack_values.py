"""Helm values that would undo the edge."""

import ipaddress
import json
from collections.abc import Iterator

from ....config.platform import CiliumConfig
from ....config.tls import CertManagerConfig
from ....findings import Code, Finding, error, warning
from ....kube.addresses import is_ip
from ....kube.helm_values import value_at
from ....plan import metadata
from ....plan.model import Plan, Release
from .. import install, settings


def check(plan: Plan) -> Iterator[Finding]:
    yield from _unused_values(plan)
    for each in plan.releases:
        yield from _lost_mark(plan, each)
    if (release := plan.cilium.release) and plan.stack.is_whole("exposition"):
        yield from _undone(plan, release)
        yield from _risky(release)
        yield from _pod_range(plan, release)


def _unused_values(plan: Plan) -> Iterator[Finding]:
    sections: dict[tuple[str, ...], CiliumConfig | CertManagerConfig] = {
        ("cilium",): plan.config.cilium,
        ("tls", "certManager"): plan.config.tls.cert_manager,
    }
    for path, section in sections.items():
        for key in () if section.install else section.given("values", "adopt", "pod_cidr", "replace_cni"):
            if (*path, key) == ("cilium", "values") and install.declared_setup(plan.config).hiding_clients:
                continue  # They tell the teams' policies that no allow-list can hold.
            message = f"with install: false, {key} has no effect"
            fix = "Remove it, or let bordure install."
            yield warning(Code.SETTING_UNUSED, message, fix, plan.stack.place(*path, key))


def _lost_mark(plan: Plan, release: Release) -> Iterator[Finding]:
    path = release.mark_path
    labels = value_at(release.values, path)
    if not isinstance(labels, dict) or not metadata.stack_mark(plan.stack.name).items() <= labels.items():
        message = f"without the label {metadata.STACK_LABEL}, the stack would not know its own release"
        yield error(Code.HELM_VALUE_UNDOES_EDGE, message, "Remove this value.", release.origin(path.split(".")))


def _undone(plan: Plan, release: Release) -> Iterator[Finding]:
    needs = [(need.path, value, need.otherwise) for need, value in install.requirements(plan.config).items()]
    if install.serves_gateways(plan.config):
        needs.append((settings.CREATE_CLASS, "true", "there is no GatewayClass"))
    standalone = plan.config.cilium.envoy == "standalone"
    needs.append((settings.STANDALONE_ENVOY, standalone, "Envoy runs elsewhere than cilium.envoy says"))
    for path, value, otherwise in needs:
        found = value_at(release.values, path)
        is_on = value in (True, "true") and found in (True, "true", *["auto"] * (path == settings.CREATE_CLASS))
        if found != value and not is_on:
            message = f"{path} must be {json.dumps(value)}: otherwise {otherwise}"
            fix = "Remove it from values. bordure sets it from exposition and cilium.envoy."
            yield error(Code.HELM_VALUE_UNDOES_EDGE, message, fix, release.origin(path.split(".")))


def _risky(release: Release) -> Iterator[Finding]:
    for path in settings.ROLL_OUT_PATHS:
        if not value_at(release.values, path):
            message = f"with {path} off, a changed value restarts nothing and takes no effect"
            yield warning(Code.ROLL_OUT_OFF, message, "Remove it from values.", release.origin(path.split(".")))


def _pod_range(plan: Plan, release: Release) -> Iterator[Finding]:
    """Of the default range it only warns: a stack may have run on it for long, and the preflight knows if not."""
    given, place = plan.config.cilium.pod_cidr, plan.stack.place("cilium", "podCidr")
    ranges, pool = settings.pod_ranges(release.values), plan.config.exposition.pool
    if given and given not in map(str, ranges):
        message = "cilium.values give pods their addresses otherwise, so podCidr would have no effect"
        yield error(Code.CONFLICTING_KEYS, message, "Keep one of the two.", place)
    addresses = [*plan.known_addresses, *(str(block.first) for block in (pool.blocks if pool else ()))]
    for pods in ranges:
        if clash := next((a for a in addresses if is_ip(a) and ipaddress.ip_address(a) in pods), None):
            fix = "Set cilium.podCidr to a free range before the first install; it cannot be changed later."
            report = error if given else warning
            yield report(Code.POD_RANGE_OVERLAP, f"{clash} lies in {pods}, which Cilium gives to pods", fix, place)
