"""Finds routes and policies that bordure's admission policies would deny, by running those policies' own CEL."""

import collections
import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

from ..controllers.envoy_gateway.installation import OF_ROUTING
from ..findings import Code, Finding, error, has_errors, warning
from ..kube import hostnames, kinds
from ..kube.fields import Malformed, mapping_at, section
from ..kube.objects import GATEWAY_GROUP, NAMESPACE_LABEL, Json, Manifest
from ..routing.routes import read_route
from ..validation import policies
from ..validation.catalogue import Catalogue
from ..validation.expressions import Unsupported
from . import schemas
from .subject import Subject

_KEEP_TO_CONTRACT = "Keep to the team's contract, or ask the platform to widen it."


def check(subject: Subject) -> Iterator[Finding]:
    routes, catalogue = [manifest for manifest in subject.objects if manifest.is_route], schemas.catalogue(subject)
    yield from _over_quota(subject, routes)
    routes += subject.of_kind(*OF_ROUTING)
    defaulted = functools.cache(catalogue.defaulted)
    namespace = functools.cache(functools.partial(_namespace, subject))
    for policy, bindings in _denying_policies(subject).items():
        try:
            yield from _denied(policy, bindings, routes, catalogue, defaulted, namespace)
        except (Unsupported, Malformed) as problem:
            message = f"{policy} was not evaluated, for it cannot be read at: {problem}"
            fix = "Render the team's file again, with this version of bordure."
            yield warning(Code.ADMISSION_NOT_CHECKED, message, fix, policy.place(), policy.key)


def _over_quota(subject: Subject, routes: Sequence[Manifest]) -> Iterator[Finding]:
    held: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for route in routes:
        held[route.namespace][route.kind] += 1
    for quota in (found for found in subject.of_kind(kinds.RESOURCE_QUOTA) if found.is_planned):
        with contextlib.suppress(Malformed):
            hard, namespace = section(quota.body, "spec", "hard"), quota.namespace
            for kind, count in held[namespace].items():
                limit = str(hard.get(f"count/{kind.lower()}s.{GATEWAY_GROUP}"))
                if limit.isdecimal() and count > int(limit):
                    message = f"the namespace {namespace} would hold {count} {kind}s, and its team may have {limit}"
                    fix = "Join routes, or ask the platform to raise maxRoutes."
                    yield error(Code.ADMISSION_DENIED, message, fix, quota.place(), quota.key)


def _denying_policies(subject: Subject) -> dict[Manifest, list[Json]]:
    """Map bordure's denying policies to their bindings' specs. Others may use CEL that only Kubernetes has."""
    planned = (made for made in subject.objects if made.group == policies.GROUP and made.is_planned)
    ours = [made for made in planned if isinstance(made.spec, dict)]
    bindings = collections.defaultdict(list)
    for binding in ours:
        if "Deny" in str(binding.spec.get("validationActions")):
            bindings[str(binding.spec.get("policyName"))].append(binding.spec)
    bound = (made for made in ours if made.kind == "ValidatingAdmissionPolicy" and made.name in bindings)
    return {policy: bindings[policy.name] for policy in bound}


def _denied(
    policy: Manifest,
    bindings: Sequence[Json],
    routes: Sequence[Manifest],
    catalogue: Catalogue,
    defaulted: Callable[[Manifest], Json | None],
    namespace: Callable[[str], Json],
) -> Iterator[Finding]:
    """Take the routes as if they were applied in their order, so that the later of two is the one to be denied."""
    parameter_kind = section(policy.spec, "paramKind").get("kind")

    def siblings(route: Manifest, earlier: Sequence[Manifest]) -> Iterator[Json]:
        """Yield the routes that the API server would give the policy as parameters."""
        visible = policies.parameter_namespaces(bindings, namespace(route.namespace))
        for other in earlier:
            is_near = other.kind == parameter_kind and other.namespace in visible and _may_clash(route, other)
            if is_near and (body := defaulted(other)) and not has_errors(catalogue.findings(other)):
                yield body | {"metadata": body["metadata"] | {"namespace": other.namespace}}

    if parameter_kind and all(route.kind != parameter_kind for route in routes):
        return
    in_scope = functools.cache(lambda name: policies.selects_namespace(policy.spec, namespace(name)))
    for position, route in enumerate(routes):
        body = in_scope(route.namespace) and policies.selects(policy.spec, route) and defaulted(route)
        if not body or (parameter_kind and not policies.may_apply(policy.spec, route, body)):
            continue
        denials = []
        for params in siblings(route, routes[:position]) if parameter_kind else [None]:
            if denials := list(policies.denials(policy.spec, route, body, namespace(route.namespace), params)):
                break
        if denials and not has_errors(catalogue.findings(route)):  # An invalid route fails sooner.
            for denial in denials:
                message = f"the admission policy {policy.name} would deny {route}: {denial}"
                fix = "Change one of the two." if parameter_kind else _KEEP_TO_CONTRACT
                yield error(Code.ADMISSION_DENIED, message, fix, route.place("spec"), route.key)


def _namespace(subject: Subject, name: str) -> Json:
    """Return a namespace with its labels. Beside the file of one team, one that is not declared counts as selected."""
    labels: Json = {}
    if declared := subject.verdicts.inventory.declared("", "Namespace").get(name):
        labels = mapping_at(declared.metadata, "labels")
    elif len(subject.contracts) == 1 and name not in subject.contracts[0].namespaces and not subject.plan:
        is_platforms = any(listener.namespace == name for listener in subject.contracts[0].listeners)
        labels = {} if is_platforms else subject.contracts[0].namespace_selector
    return {"metadata": {"name": name, "labels": {**labels, NAMESPACE_LABEL: name}}}


_read = functools.lru_cache(maxsize=4096)(read_route)


def _may_clash(first: Manifest, second: Manifest) -> bool:
    """Tell whether two routes share a hostname or a Service. Running CEL for every pair would take minutes."""
    try:
        routes = _read(first), _read(second)
    except Malformed:
        return False
    if (first.kind == "TLSRoute") != (second.kind == "TLSRoute"):
        services = {backend.key for _, backend in routes[0].references()}
        return any(backend.key in services for _, backend in routes[1].references())
    names = (route.hostnames or [hostnames.ANY] for route in routes)
    return any(hostnames.overlap(*pair) for pair in itertools.product(*names))
