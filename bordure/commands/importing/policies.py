"""Policies of any kind that hold for the old edge, and would not follow its hosts to the new one."""

import contextlib
import itertools
import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Any

from ...findings import Place
from ...ingress.annotations import Fate, Judgement, Table, look_up
from ...kube import kinds
from ...kube.fields import Malformed, at, items_at, mapping_at, text_at
from ...kube.objects import Json, Manifest
from ...kube.selectors import selects
from ...plan.metadata import make
from ...sources.inputs import ClusterInput
from ...sources.variables import holds_placeholder
from .obstacles import Obstacle, of_policy

WITHOUT_POLICIES = re.compile(
    r"[a-z]*|((?!.*networking).*|networking)\.k8s\.io|cilium\.io|(.*\.)?(cert-manager\.io|external-secrets\.io"
    r"|bitnami\.com|fluxcd\.io|argoproj\.io|monitoring\.coreos\.com|victoriametrics\.com|kyverno\.io|wgpolicyk8s\.io"
    r"|keda\.sh|velero\.io|longhorn\.io|cnpg\.io|aquasecurity\.github\.io|(helm|upgrade)\.cattle\.io"
    r"|grafana\.integreatly\.org|opentelemetry\.io|volsync\.backube|k8up\.io|rook\.io|dragonflydb\.io|mariadb\.com)"
)
"""These API groups have no say in who reaches a host, apart from their network policies."""

_NETWORK_POLICIES = {(kind.group, kind.kind) for kind in kinds.NETWORK_POLICIES}
TUNING: Table = (
    (r"tcpKeepalive|http[23]|mergeType|dns|telemetry", Judgement(Fate.HARMLESS)),
    (
        r"retry|timeout|rateLimit|circuitBreaker|connection|healthCheck|loadBalancer|compress(ion|or)|requestBuffer"
        r"|useClientProtocol|clientIPDetection|http1|routingType"
        r"|tls\.(m(in|ax)Version|alpnProtocols|ciphers|ecdhCurves|signatureAlgorithms|session)",
        Judgement(Fate.LOST),
    ),
)
_TARGET_KEYS = ("targetRef", "targetRefs", "targetSelectors")
_COMPRESSOR = "type.googleapis.com/envoy.extensions.filters.http.compressor.v3.Compressor"
_WEB_PORTS = ("80", "443", "http", "https")


class AttachedPolicies:
    def __init__(self, files: ClusterInput, lose: Callable[[str, str, Place, str], None]) -> None:
        self._lose = lose
        self._network = [found for found in files.objects if (found.group, found.kind) in _NETWORK_POLICIES]
        foreign = [found for found in files.objects if not WITHOUT_POLICIES.fullmatch(found.group)]
        self._targeted = [found for found in (*foreign, *_in_charts(files)) if _targets(found)]
        self._untargeted = [found for found in foreign if not _targets(found)]

    def on(self, holder: Manifest, carried: Container[Manifest] = ()) -> Iterator[Obstacle]:
        """Yield an obstacle for each policy that targets this object, and is not among the `carried`.

        One that keeps nobody out is only reported as lost.
        """
        for policy in self._targeted:
            if policy in carried or not any(_is_target(policy, target, holder) for target in _targets(policy)):
                continue
            is_understood = policy.group == "gateway.envoyproxy.io" and policy.kind.endswith("TrafficPolicy")
            names = dict(settings_of(mapping_at(policy.body, "spec")))
            fates = {name: look_up(TUNING if is_understood else (), name).fate for name in names}
            if _only_compresses(policy):
                fates = {"settings for compression": Fate.LOST}
            if unknown := [name for name, fate in fates.items() if fate is Fate.PROTECTION]:
                yield of_policy(policy, f"{policy} may no longer apply, with its {', '.join(unknown)}")
            elif not fates:
                yield of_policy(policy, f"{policy} may no longer apply")
            elif lost := [name for name, fate in fates.items() if fate is Fate.LOST]:
                message = f"{policy} may no longer apply, with its {', '.join(lost)}"
                self._lose(message, "Point it at the stack's objects.", policy.place(), policy.key)

    def around(self, namespace: str, labels: Mapping[str, Any] | None) -> Iterator[Obstacle]:
        """Yield an obstacle for each policy that may select the old proxy's pods, or holds for their namespace.

        `labels` are those of the pods, or None if they are not known.
        """
        for policy in self._untargeted:
            is_global = policy.kind.endswith("NetworkPolicy") and re.match("Cluster|Global|Admin|Base", policy.kind)
            has_selector = any("selector" in str(key).lower() for key in mapping_at(policy.body, "spec"))
            is_policy = has_selector or re.search("(Policy|Filter|Authentication|Authorization|Plugin)$", policy.kind)
            is_near = policy.namespace == namespace and not policy.kind.endswith("RouteFilter")
            if is_global or (is_near and is_policy):
                yield of_policy(policy, f"{policy} may hold for the old proxy's pods, and not for the new one's")
        seen = labels and _as_cilium_sees(namespace, labels)
        rules = {policy: _rules_for(policy, seen) for policy in self._network if policy.namespace in ("", namespace)}
        certain = (spec for spec in itertools.chain.from_iterable(rules.values()) if not _is_unfilled(str(spec)))
        is_open = any(map(_admits_all, certain))
        for policy, specs in rules.items():
            if any(spec.get("ingressDeny") or not is_open for spec in specs):
                yield of_policy(policy, f"{policy} limits who reaches the old proxy's pods")


def _only_compresses(policy: Manifest) -> bool:
    """Return whether the policy is a patch of Envoy's configuration that does nothing but write compressors."""
    operations = [mapping_at(patch, "operation") for patch in items_at(policy.body, "spec", "jsonPatches")]
    written = (
        (own.get("op"), at(own, "value", "@type") or at(own, "value", "typed_config", "@type")) for own in operations
    )
    is_patch = (policy.group, policy.kind) == ("gateway.envoyproxy.io", "EnvoyPatchPolicy") and bool(operations)
    return is_patch and all(op in ("add", "replace") and type_ == _COMPRESSOR for op, type_ in written)


def _in_charts(files: ClusterInput) -> Iterator[Manifest]:
    """Yield a stand-in policy for each part of an unrendered chart's values that names a policy's targets."""
    for release in files.unrendered_releases:
        for path, value in release.enabled_values():
            if any(at(value, key) for key in _TARGET_KEYS):
                name = f"{release.namespace}/{release.chart.rpartition('/')[2]}"
                yield make("chart.invalid/v1", "chart", name, release.origin(path), labels={}, spec=value)


def _targets(policy: Manifest) -> list[Json]:
    targets: list[Json] = []
    for key in _TARGET_KEYS:
        written = at(policy.body, "spec", key)
        targets += map(mapping_at, written if isinstance(written, list) else [written])
    return list(filter(None, targets))


def _is_target(policy: Manifest, target: Json, holder: Manifest) -> bool:
    """Return whether the policy's target may be this object. A target that cannot be read counts as a match."""
    kind, name = text_at(target, "kind"), text_at(target, "name")
    if kind == "Namespace":
        return _may_be(name, holder.namespace)
    home = text_at(target, "namespace") or policy.namespace
    if not _may_be(kind, holder.kind) or not (_may_be(home, holder.namespace) or "namespaces" in target):
        return False
    return _may_be(name, holder.name) if name else _may_select(target, holder.labels)


def _may_be(written: str, actual: str) -> bool:
    return written in ("", actual) or _is_unfilled(written)


def _is_unfilled(text: str) -> bool:
    """Return whether the text holds a template or a variable, which may stand for anything."""
    return "{{" in text or "${" in text or holds_placeholder(text)


def _may_select(selector: Json, labels: Mapping[str, Any] | None) -> bool:
    with contextlib.suppress(Malformed):
        return labels is None or _is_unfilled(str(selector)) or selects(selector, labels)
    return True


def settings_of(spec: Json) -> Iterator[tuple[str, Any]]:
    """Yield what a policy sets, by name. Each part of `tls` counts apart, since only some protect."""
    for key, value in spec.items():
        if key == "tls" and isinstance(value, dict):
            yield from ((f"tls.{name}", part) for name, part in value.items())
        elif key not in _TARGET_KEYS:
            yield key, value


def _rules_for(policy: Manifest, labels: Mapping[str, Any] | None) -> list[Json]:
    """Return the parts of a network policy that filter what reaches the pods with these labels."""
    found = []
    for spec in map(mapping_at, (policy.body.get("spec"), *items_at(policy.body, "specs"))):
        if policy.kind == "NetworkPolicy":
            filters = bool(spec) and "Ingress" in (items_at(spec, "policyTypes") or ["Ingress"])
        else:
            filters = "endpointSelector" in spec and bool(spec.get("ingress") or spec.get("ingressDeny"))
        if filters and _may_select(mapping_at(spec, "podSelector") or mapping_at(spec, "endpointSelector"), labels):
            found.append(spec)
    return found


def _as_cilium_sees(namespace: str, labels: Mapping[str, Any]) -> dict[str, Any]:
    own = {**labels, "io.kubernetes.pod.namespace": namespace}
    return {f"{source}{key}": own[key] for source, key in itertools.product(("", "k8s:", "any:"), own)}


def _admits_all(spec: Json) -> bool:
    """Return whether one of the policy's rules lets anyone reach the HTTP or HTTPS port."""
    for rule in map(mapping_at, items_at(spec, "ingress")):
        if "endpointSelector" in spec:
            is_anyone = any(entity in ("world", "all") for entity in items_at(rule, "fromEntities"))
            ports: Sequence[Any] = items_at(rule, "toPorts", 0, "ports")
            is_anyone = is_anyone and not any(at(entry, "rules") for entry in items_at(rule, "toPorts"))
        else:
            is_anyone = not rule.get("from") or {"ipBlock": {"cidr": "0.0.0.0/0"}} in items_at(rule, "from")
            ports = items_at(rule, "ports")
        if is_anyone and (not ports or any(text_at(port, "port") in _WEB_PORTS for port in ports)):
            return True
    return False
