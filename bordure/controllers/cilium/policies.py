"""What network policy does to a Gateway's traffic.

Envoy has the identity `ingress`, so a request makes two hops: from the client to `ingress`, and from there to the
backend. This reads less of a policy than Cilium does, and takes a rule that may admit the traffic to admit it.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from ...kube.fields import items_at, mappings, section, text_at, texts
from ...kube.objects import Json, Manifest
from ...kube.selectors import selects

POD_NAMESPACE = "io.kubernetes.pod.namespace"
BOTH_HOPS = (
    "A request makes two hops. A cluster-wide policy that selects reserved:ingress must admit fromEntities: [world], "
    "and allow egress to the backend. A policy for the backend's pods must admit fromEntities: [ingress]."
)

_ENVOY_LABELS = dict.fromkeys(("reserved:ingress", "any:ingress", "ingress"), "")
_WITH_ENVOY = {"ingress", "cluster", "all"}
_WITH_CLIENTS = {"world", "world-ipv4", "all"}
_WITH_PODS = {"cluster", "all"}
_SOURCES = ("", "k8s:", "any:")

Closure = tuple[Manifest, str]
"""A policy, and what it does as the rest of a sentence about it."""


def parts(policies: Iterable[Manifest]) -> Iterator[Manifest]:
    """Yield a policy for each spec, since one of Cilium's may hold several."""
    for policy in policies:
        for spec in filter(None, [policy.body.get("spec"), *items_at(policy.body, "specs")]):
            yield Manifest(policy.body | {"spec": spec}, policy.origin)


def closing_envoy(policies: Sequence[Manifest], backends: Mapping[str, Mapping[str, str]]) -> Iterator[Closure]:
    """Yield the policies for `ingress` that close a hop. `backends` has the known labels of each Service's pods."""
    applying = [policy for policy in policies if not policy.namespace and _selects(policy, _ENVOY_LABELS)]
    if policy := _closing(applying, "ingress", _WITH_CLIENTS, _admits_clients):
        yield policy, "selects reserved:ingress and keeps clients outside the cluster from it, so they get 403"
    for service, labels in backends.items():
        if policy := _closing(applying, "egress", _WITH_PODS, functools.partial(_reaches, _sourced(labels))):
            yield policy, f"selects reserved:ingress and allows it no egress to {service}, so clients get 403"
            return


def closing_pod(policies: Sequence[Manifest], pod: Manifest) -> Manifest | None:
    """Return the policy that keeps Envoy from reaching this pod, if there is one."""
    labels = _sourced(pod.labels | {POD_NAMESPACE: pod.namespace})
    applying = [policy for policy in policies if policy.namespace in ("", pod.namespace) and _selects(policy, labels)]
    return _closing(applying, "ingress", {"ingress"}, admits_envoy)


class PodPolicies:
    """The policies for a backend's pods, of which files show only some labels."""

    def __init__(self, policies: Sequence[Manifest], labels: Mapping[str, str], port: int | None) -> None:
        """`port` is the one on which the pods listen, or None if that is not known."""
        known, self._port = _sourced(labels), port
        near = (policy for policy in policies if policy.namespace in ("", labels[POD_NAMESPACE]))
        possible = [policy for policy in near if may_select(_selector(policy), known)]
        by_labels = (policy for policy in possible if not _selector(policy).get("matchExpressions"))
        self._applying = [policy for policy in by_labels if _selects(policy, known)]
        rules = ((policy, rule) for policy in possible for rule in _rules(policy, "ingress"))
        self._opening = [(policy, rule) for policy, rule in rules if self._opens_port(policy, rule)]
        self._is_open = any(_admits_envoy(policy, rule) for policy, rule in self._opening)

    def closing(self) -> Manifest | None:
        """Return the policy that keeps Cilium's Envoy from the pods' port, if there is one."""
        return _closing(self._applying, "ingress", {"ingress"}, lambda _: self._is_open)

    def opening_instead(self, port: int) -> Iterator[tuple[Manifest, int]]:
        """Yield each policy for just these pods, with the index of a rule that admits its peers only to this port."""
        admitted = [_peers(rule) for _, rule in self._opening]
        for policy in (own for own in self._applying if _selector(own) and not self._is_open):
            for index, rule in enumerate(_rules(policy, "ingress")):
                names_port = any(text_at(entry, "port") == str(port) for entry in _ports(policy, rule))
                if names_port and _peers(rule) not in admitted:
                    yield policy, index

    def _opens_port(self, policy: Manifest, rule: Json) -> bool:
        """Tell whether the rule may open the pods' port. A port that is given by its name may be any."""
        for entry in (entries := _ports(policy, rule)):
            first, last = text_at(entry, "port"), text_at(entry, "endPort")
            if not (self._port and first.isdecimal() and int(first)):
                return True
            if int(first) <= self._port <= max(int(first), int(last) if last.isdecimal() else 0):
                return True
        return not entries


def _ports(policy: Manifest, rule: Json) -> list[Json]:
    holders = [rule] if policy.kind == "NetworkPolicy" else mappings(rule, "toPorts")
    return [entry for holder in holders for entry in mappings(holder, "ports")]


def _peers(rule: Json) -> Json:
    return {key: value for key, value in rule.items() if key.startswith("from")}


def _selector(policy: Manifest) -> Json:
    return section(policy.body, "spec", "podSelector" if policy.kind == "NetworkPolicy" else "endpointSelector")


def admits_envoy(policy: Manifest) -> bool:
    return any(_admits_envoy(policy, rule) for rule in _rules(policy, "ingress"))


def _admits_envoy(policy: Manifest, rule: Json) -> bool:
    if policy.kind == "NetworkPolicy":
        return not rule.get("from")
    return _names(rule, _WITH_ENVOY) or "reserved:ingress" in str(rule.get("fromEndpoints"))


def _closing(
    applying: Sequence[Manifest], direction: str, entities: set[str], admits: Callable[[Manifest], bool]
) -> Manifest | None:
    """Return the policy that closes this direction, if any. A denial wins; otherwise one that admits is enough."""
    for policy in applying:
        denials = _rules(policy, f"{direction}Deny")
        if any(_names(rule, entities) and "toPorts" not in rule for rule in denials):
            return policy
    if any(map(admits, applying)):
        return None
    return next((policy for policy in applying if _isolates(policy, direction)), None)


def _admits_clients(policy: Manifest) -> bool:
    """Tell whether the policy admits outside clients. A list of ranges counts, as it shuts others out on purpose."""
    rules = _rules(policy, "ingress")
    return any(_names(rule, _WITH_CLIENTS) or rule.get("fromCIDR") or rule.get("fromCIDRSet") for rule in rules)


def _reaches(labels: Mapping[str, str], policy: Manifest) -> bool:
    def allows(rule: Json) -> bool:
        is_wide = _names(rule, _WITH_PODS) or "toServices" in rule
        return is_wide or any(may_select(peer, labels) for peer in mappings(rule, "toEndpoints"))

    return any(map(allows, _rules(policy, "egress")))


def may_select(selector: Json, known: Mapping[str, str]) -> bool:
    """Tell whether the selector may take pods of which only these labels are known. A variable may have any value."""
    wanted = section(selector, "matchLabels").items()
    return all(known.get(label, value) == value or "${" in str(value) for label, value in wanted)


def _names(rule: Json, entities: set[str]) -> bool:
    """Tell whether the rule names one of the entities. A rule with ports and no peer is about everyone."""
    named = (*texts(rule, "fromEntities"), *texts(rule, "toEntities"))
    return rule.keys() == {"toPorts"} or not entities.isdisjoint(named)


def _rules(policy: Manifest, key: str) -> list[Json]:
    return mappings(section(policy.body, "spec"), key)


def _sourced(labels: Mapping[str, str]) -> dict[str, str]:
    """Return each label both with and without a source prefix, since Cilium's selectors take either."""
    sourced: dict[str, str] = {}
    for source in _SOURCES:
        sourced |= {f"{source}{name}": value for name, value in labels.items()}
    return sourced


def _selects(policy: Manifest, labels: Mapping[str, str]) -> bool:
    is_for_pods = policy.kind == "NetworkPolicy" or "endpointSelector" in section(policy.body, "spec")
    return is_for_pods and selects(_selector(policy), labels)


def _isolates(policy: Manifest, direction: str) -> bool:
    if policy.kind == "NetworkPolicy":
        return direction.title() in (texts(policy.spec, "policyTypes") or ("Ingress",))
    has_rules = _rules(policy, direction) or _rules(policy, f"{direction}Deny")
    return bool(has_rules and section(policy.spec, "enableDefaultDeny").get(direction, True))
