"""Finds policies that shut the Gateway off, or that try to let it in by the wrong port or by a namespace."""

import collections
import contextlib
from collections.abc import Container, Iterable, Iterator

from ....findings import Code, Finding, warning
from ....kube.fields import Malformed, at, items_at, mapping_at, mappings, section, text_at
from ....kube.kinds import NETWORK_POLICIES
from ....kube.objects import NAMESPACE_LABEL, Json, Manifest
from ....kube.selectors import selects
from ....kube.templates import CONTAINERS, pod_labels
from ....routing.inventory import SERVICE, Inventory
from ....rules.subject import Subject
from .. import settings
from ..policies import BOTH_HOPS, POD_NAMESPACE, PodPolicies, admits_envoy, closing_envoy, may_select, parts
from ..traits import is_cilium

_POD_NAMESPACE_LABELS = (POD_NAMESPACE, f"k8s:{POD_NAMESPACE}")


def check(subject: Subject) -> Iterator[Finding]:
    policies = subject.of_kind(*NETWORK_POLICIES)
    if policies and not (subject.setup and subject.setup.value(settings.POLICY_MODE) == "never"):
        yield from _closed_hops(subject, policies)
        misdirected = list(_by_namespace(subject, policies))
        yield from misdirected
        yield from _closed_backends(subject, policies, {found.subject for found in misdirected})


def _closed_hops(subject: Subject, policies: list[Manifest]) -> Iterator[Finding]:
    """Warn of policies that close a hop. These are no errors, since a policy outside the input may open it."""
    if not (subject.verdicts.routes_of(is_cilium) or subject.verdicts.gateways_of(is_cilium)):
        return
    declared, backends = subject.verdicts.inventory.declared(*SERVICE), {}
    for namespace, services in _exposed_services(subject).items():
        for key in services:
            selector = mapping_at(declared[key].body, "spec", "selector") if key in declared else {}
            backends[f"Service {key}"] = selector | {POD_NAMESPACE: namespace}
    with contextlib.suppress(Malformed):
        for policy, effect in closing_envoy(list(parts(policies)), backends):
            yield warning(Code.DENIED_BY_POLICY, f"{policy} {effect}", BOTH_HOPS, policy.place(), policy.key)


def _closed_backends(subject: Subject, policies: list[Manifest], explained: Container[object]) -> Iterator[Finding]:
    """Warn of policies that close the pods of a backend. A wrong port does so behind any controller."""
    verdicts, each = subject.verdicts, list(parts(policies))
    behind_cilium = {(to.key, to.port) for route in verdicts.routes_of(is_cilium) for _, to in route.references()}
    backends = (to for route in verdicts.backend_faults for rule, to in route.references() if not rule.is_gate_rule)
    for key, port in dict.fromkeys((to.key, to.port) for to in backends if to.key in subject.workloads):
        service, workloads = verdicts.inventory.declared(*SERVICE)[key], subject.workloads[key]
        labels = pod_labels(*workloads) if len(workloads) == 1 else mapping_at(service.spec, "selector")
        target = _pod_port(service, port, workloads)
        with contextlib.suppress(Malformed):
            pods = PodPolicies(each, labels | {POD_NAMESPACE: service.namespace}, target)
            mistaken = list(pods.opening_instead(port)) if port else []
            for policy, index in mistaken:
                message = f"{policy} opens port {port} of {service}, and its pods take those requests on {target}"
                fix = f"Write {target}: a network policy goes by the pods' port."
                yield warning(Code.POLICY_MISSES_PORT, message, fix, policy.place("spec", "ingress", index), policy.key)
            # A chart that was not rendered may bring the policy that admits the Gateway.
            is_judged = (key, port) in behind_cilium and not verdicts.inventory.may_gain(service.namespace)
            if is_judged and not mistaken and (closing := pods.closing()) and closing.key not in explained:
                message = f"{closing} closes the pods of {service}, and no policy in the input admits the Gateway there"
                yield warning(Code.DENIED_BY_POLICY, message, BOTH_HOPS, closing.place(), closing.key)


def _pod_port(service: Manifest, port: int | None, workloads: Iterable[Manifest]) -> int | None:
    """Return the number of the pods' port behind a Service's port, or None if the input does not tell it."""
    entry = next((entry for entry in items_at(service.spec, "ports") if at(entry, "port") == port), None)
    target = text_at(entry, "targetPort") or text_at(entry, "port")
    for container in (container for workload in workloads for container in items_at(workload.body, *CONTAINERS)):
        named = (own for own in items_at(container, "ports") if at(own, "name") == target)
        target = text_at(next(named, None), "containerPort") or target
    return int(target) if target.isdecimal() else None


def _by_namespace(subject: Subject, policies: list[Manifest]) -> Iterator[Finding]:
    inventory, exposed = subject.verdicts.inventory, _exposed_services(subject)
    opened = set()
    suspects: list[tuple[Manifest, str, int, str]] = []
    for policy in policies:
        with contextlib.suppress(Malformed):
            for service, homes in exposed[policy.namespace].items():
                selector, labels = _selectors(policy, inventory.declared(*SERVICE).get(service))
                if may_select(selector, labels):
                    if admits_envoy(policy):
                        opened.add(service)
                    # The labels of the Service's pods, or else its name, show that the policy selects them.
                    names = section(selector, "matchLabels").values()
                    if selects(selector, labels) or service.partition("/")[2] in names:
                        suspects.extend((policy, service, *found) for found in _admitted(policy, homes, inventory))
            if not policy.namespace and admits_envoy(policy):
                return
    for policy, service, index, home in suspects:
        if service not in opened:
            message = f"{policy} admits namespace {home}, but the Gateway's traffic has Cilium's identity `ingress`"
            fix = "Add a CiliumNetworkPolicy for these pods with fromEntities: [ingress]."
            yield warning(Code.POLICY_MISSES_GATEWAY, message, fix, policy.place("spec", "ingress", index), policy.key)


def _exposed_services(subject: Subject) -> dict[str, dict[str, set[str]]]:
    """Return, by namespace, each backend with the namespaces of the Gateways in front of it."""
    exposed: dict[str, dict[str, set[str]]] = collections.defaultdict(dict)
    for route in subject.verdicts.routes_of(is_cilium):
        for _, reference in route.references():
            homes = exposed[reference.namespace].setdefault(reference.key, set())
            homes.update(parent.namespace for parent in route.parents if parent.owner)
    return exposed


def _selectors(policy: Manifest, service: Manifest | None) -> tuple[Json, Json]:
    key = "podSelector" if policy.kind == "NetworkPolicy" else "endpointSelector"
    return section(policy.body, "spec", key), section(service.body, "spec", "selector") if service else {}


def _admitted(policy: Manifest, homes: set[str], inventory: Inventory) -> Iterator[tuple[int, str]]:
    """Yield each ingress rule that admits the namespace of a Gateway, or Cilium's pods in their own."""
    for index, rule in enumerate(mappings(section(policy.body, "spec"), "ingress")):
        for peer in mappings(rule, "from") + mappings(rule, "fromEndpoints"):
            names_cilium = "cilium" in str(section(peer, "podSelector") or section(peer, "matchLabels"))
            if section(peer, "podSelector") and not names_cilium and peer.get("namespaceSelector") == {}:
                continue  # It admits certain pods, wherever they are.
            for home in sorted(homes | {"kube-system"} if names_cilium else homes):
                if _selects_namespace(peer, home, inventory):
                    yield index, home


def _selects_namespace(peer: Json, namespace: str, inventory: Inventory) -> bool:
    if peer.get("namespaceSelector") is None:
        return any(section(peer, "matchLabels").get(label) == namespace for label in _POD_NAMESPACE_LABELS)
    declared = inventory.declared("", "Namespace").get(namespace)
    # Where its labels are unknown, a selector on the customary `name` label still shows the intent.
    labels = section(declared.body, "metadata", "labels") if declared else {"name": namespace}
    return selects(section(peer, "namespaceSelector"), {**labels, NAMESPACE_LABEL: namespace})
