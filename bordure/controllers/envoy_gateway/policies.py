"""Finds the policies that are in force for a rule on a listener, and reads what they ask of a request."""

import collections
import contextlib
import ipaddress
import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ...kube import helm_values
from ...kube.fields import Malformed, at, items_at, mapping_at, seniority
from ...kube.objects import Json, Kind, Manifest
from ...kube.selectors import selects
from ..traits import Demands, Intake, Network, RateLimit
from .installation import (
    BACKEND_POLICY,
    CLIENT_POLICY,
    EXTENSION_POLICY,
    OF_ROUTING,
    POLICIES,
    ROUTE_FILTER,
    SECURITY_POLICY,
)

OUTSIDER_HEADER = "x-bordure-outsider"
"""A stack's policy refuses whoever sends this header, so a gate on the allow-list can see a refusal too."""
USER_HEADER = "x-bordure-user"
LOGIN_HEADER = "x-envoy-upstream-service-time"
"""Envoy adds this to every answer of an auth Service, so a login that has passed can always hand it on."""
EVIDENCE = {
    "insider": f"!('{OUTSIDER_HEADER}' in request.headers)",
    "basicAuth": f"'{USER_HEADER}' in request.headers",
    "extAuth": f"'{LOGIN_HEADER}' in request.headers",
    "jwt": "'envoy.filters.http.jwt_authn' in metadata.filter_metadata",
    "certificate": "connection.mtls",
}
"""For each check, the CEL by which a stack's policy sees that a request has passed it."""
_CERTIFICATE = "a client certificate"
_UNPREDICTED = {
    SECURITY_POLICY: ("cors", "csrf"),
    BACKEND_POLICY: ("responseOverride", "faultInjection"),
    EXTENSION_POLICY: ("lua", "wasm", "extProc", "dynamicModule"),
}
"""The settings that can change an answer in ways that bordure does not work out."""


class Scope(NamedTuple):
    """What a policy can target: an object, or one of its rules or listeners."""

    holder: Manifest
    section: str | None = None


class InForce(NamedTuple):
    spec: Json
    policies: tuple[Manifest, ...]
    """The policy that wins, and then the one that it is merged into, if it asks for that."""

    def home_of(self, key: str) -> str:
        """Return the namespace that the references under this key of the spec are relative to."""
        return next(policy.namespace for policy in self.policies if key in policy.spec)


def targets(policy: Manifest) -> list[Json]:
    named = (at(policy.body, "spec", "targetRef"), *items_at(policy.body, "spec", "targetRefs"))
    return [target for target in named if isinstance(target, dict)]


def names(policy: Manifest, holder: Manifest, section: str | None = None) -> bool:
    """Tell whether the policy targets the object by name: whole, or in this section, or with none given in any."""
    near = (target for target in targets(policy) if not section or target.get("sectionName") in (None, section))
    named = ((target.get("kind"), policy.namespace, target.get("name")) for target in near)
    return (holder.kind, holder.namespace, holder.name) in named


def chooses(policy: Manifest, holder: Manifest) -> bool:
    """Tell whether one of the policy's selectors takes the object."""
    for selector in items_at(policy.body, "spec", "targetSelectors"):
        is_near = holder.namespace == policy.namespace or at(selector, "namespaces", "from") in ("All", "Selector")
        with contextlib.suppress(Malformed):
            if at(selector, "kind") == holder.kind and is_near and selects(selector, holder.labels):
                return True
    return False


def reaches(policy: Manifest, holder: Manifest, section: str | None = None) -> bool:
    return names(policy, holder, section) or chooses(policy, holder)


class Policies:
    def __init__(self, objects: Iterable[Manifest]) -> None:
        own = sorted((made for made in objects if made.api_kind in OF_ROUTING and made.spec), key=seniority)
        self.all = [made for made in own if made.api_kind in POLICIES and isinstance(made.spec, dict)]
        self._filters = {made.key: made for made in own if made.api_kind == ROUTE_FILTER}
        self._named: dict[tuple[object, ...], list[Manifest]] = collections.defaultdict(list)
        self._choosing = [policy for policy in self.all if policy.spec.get("targetSelectors")]
        self._age = {policy: number for number, policy in enumerate(self.all)}
        for policy in self.all:
            for target in targets(policy):
                where = (str(target.get(key) or "") for key in ("kind", "name", "sectionName"))
                self._named[policy.kind, policy.namespace, *where].append(policy)

    def __bool__(self) -> bool:
        return bool(self.all or self._filters)

    def reach_any(self, holders: Iterable[Manifest]) -> bool:
        return bool(self.all) and any(reaches(policy, holder) for holder in holders for policy in self.all)

    def in_force(self, kind: Kind, scopes: Sequence[Scope]) -> InForce:
        """Return the policy of the narrowest scope. It replaces all wider ones, unless it asks to be merged."""
        attached = [(scope, policy) for scope in scopes if (policy := self._oldest(kind, scope))]
        if not attached:
            return InForce({}, ())
        own = attached[0][1]
        parent = next((policy for scope, policy in attached if not scope.holder.is_route), own)
        if parent is own or own.spec.get("mergeType") in (None, "Replace"):
            return InForce(own.spec, (own,))
        return InForce(helm_values.merged(parent.spec, own.spec), (own, parent))

    def demands(self, scopes: Sequence[Scope]) -> Demands:
        if not self.all:
            return Demands()
        security, client, backend = (
            self.in_force(kind, scopes) for kind in (SECURITY_POLICY, CLIENT_POLICY, BACKEND_POLICY)
        )
        clients, conditions = _authorization(mapping_at(security.spec, "authorization"))
        validation = mapping_at(client.spec, "tls", "clientValidation")
        is_optional = validation.get("optional") or validation.get("mode") in ("Request", "VerifyIfGiven")
        shown = "any client certificate" if validation.get("mode") == "RequireAny" else _CERTIFICATE
        by_handshake = [shown] if validation and not is_optional else []
        found = Demands(
            clients=clients,
            auth=_auth_service(security),
            credentials=tuple(dict.fromkeys((*_credentials(security), *conditions, *by_handshake))),
            rate_limit=_rate_limit(backend.spec),
            max_body_size=str(limit) if (limit := at(backend.spec, "requestBuffer", "limit")) else None,
        )
        if scopes[0].holder.kind in ("TCPRoute", "TLSRoute", "UDPRoute"):  # These carry no requests to judge or count.
            found, by_handshake = Demands(clients=clients if scopes[0].holder.kind != "UDPRoute" else ()), []
        guarding = security.policies if found.clients or found.auth or found.credentials else ()
        limiting = backend.policies[:1] if found.rate_limit or found.max_body_size else ()
        return found._replace(policies=(*guarding, *(client.policies if by_handshake else ()), *limiting))

    def intake(self, scopes: Sequence[Scope], *, is_shared: bool) -> Intake:
        """Return how a listener vets requests. If others share its socket, a policy for it alone is refused."""
        is_refused = is_shared and self._oldest(CLIENT_POLICY, scopes[0])
        spec, usual = {} if is_refused else self.in_force(CLIENT_POLICY, scopes).spec, Intake()
        return Intake(
            merges_slashes=not at(spec, "path", "disableMergeSlashes"),
            escaped_slashes=at(spec, "path", "escapedSlashesAction") or usual.escaped_slashes,
            underscores=at(spec, "headers", "withUnderscoresAction") or usual.underscores,
        )

    def notes(self, scopes: Sequence[Scope]) -> Iterator[str]:
        """Yield sentences on the policies that are put out of force here, and on settings that are not predicted."""
        for kind, keys in _UNPREDICTED.items():
            acting = self.in_force(kind, scopes).policies
            for wider in dict.fromkeys(self._oldest(kind, scope) for scope in scopes):
                if wider and wider not in acting:
                    yield f"{acting[0]} replaces {wider} here."
                elif wider and (found := [key for key in keys if key in wider.spec]):
                    yield f"The effect of {' and '.join(found)} in {wider} is not predicted."

    def direct_status(self, namespace: str, reference: Json) -> int | None:
        """Return the status with which the filter that an extensionRef names answers by itself, if it does."""
        is_ours = (reference.get("group"), reference.get("kind")) == (ROUTE_FILTER.group, ROUTE_FILTER.kind)
        found = self._filters.get(f"{namespace}/{reference.get('name')}") if is_ours else None
        response = at(found.body, "spec", "directResponse") if found else None
        return response.get("statusCode") or 200 if isinstance(response, dict) else None

    def _oldest(self, kind: Kind, scope: Scope) -> Manifest | None:
        holder = scope.holder
        named = self._named.get((kind.kind, holder.namespace, holder.kind, holder.name, scope.section or ""), ())
        choosing = () if scope.section else self._choosing
        chosen = (policy for policy in choosing if policy.kind == kind.kind and chooses(policy, holder))
        return min((*named, *chosen), key=self._age.__getitem__, default=None)


def _credentials(security: InForce) -> Iterator[str]:
    spec = security.spec
    if users := mapping_at(spec, "basicAuth", "users"):
        yield f"a password from {users.get('namespace') or security.home_of('basicAuth')}/{users.get('name')}"
    if (providers := items_at(spec, "jwt", "providers")) and not at(spec, "jwt", "optional"):
        yield f"a token of {' or '.join(map(_issuer, providers))}"
    if issuer := at(spec, "oidc", "provider", "issuer"):
        yield f"a login at {issuer}"
    if spec.get("apiKeyAuth"):
        yield "an API key"


def _issuer(provider: Json) -> str:
    audiences = ", ".join(sorted(map(str, items_at(provider, "audiences"))))
    return f"{at(provider, 'issuer') or at(provider, 'name')}{audiences and f' for {audiences}'}"


def _auth_service(security: InForce) -> str | None:
    asked = mapping_at(security.spec, "extAuth")
    service = mapping_at(asked, "http") or mapping_at(asked, "grpc")
    to = next(iter(items_at(service, "backendRefs")), service.get("backendRef"))
    if not isinstance(to, dict) or asked.get("failOpen"):
        return None
    return f"{to.get('namespace') or security.home_of('extAuth')}/{to.get('name')}:{to.get('port')}"


def _authorization(settings: Json) -> tuple[tuple[Network, ...], list[str]]:
    """Return the clients that the rules let in, and in words whatever else they ask of everyone."""
    rules = items_at(settings, "rules")
    allowing, denying = ([rule for rule in rules if at(rule, "action") == action] for action in ("Allow", "Deny"))
    is_open = not settings or settings.get("defaultAction") == "Allow"
    if is_open and not denying:
        return (), []
    if not (is_open or allowing):
        return (), ["a rule that allows them, of which there is none"]
    clients = () if is_open or not all(_networks([rule]) for rule in allowing) else _networks(allowing)
    if (allowing and is_open) or not all(map(_is_understood, allowing + denying)) or (allowing and denying):
        # With the checksum in the words, any change to such rules counts as a loss of protection.
        checksum = zlib.crc32(json.dumps(settings, sort_keys=True, default=str).encode())
        return clients, [f"what the authorization rules ask (checksum {checksum:08x})"]
    if is_open:
        return (), [f"an address outside {network}" for rule in denying for network in _networks([rule])]
    return clients, [_CERTIFICATE] if all(EVIDENCE["certificate"] in _terms(rule) for rule in allowing) else []


def _networks(rules: Sequence[Json]) -> tuple[Network, ...]:
    found: list[Any] = []
    for cidr in (cidr for rule in rules for cidr in items_at(rule, "principal", "clientCIDRs")):
        with contextlib.suppress(ValueError):
            found.append(ipaddress.ip_network(cidr, strict=False))
    families = ([network for network in found if network.version == version] for version in (4, 6))
    return tuple(network for family in families for network in ipaddress.collapse_addresses(family))


def _terms(rule: Json) -> set[str]:
    return set(str(rule["cel"]).split(" && ") if rule.get("cel") else ())


def _is_understood(rule: Json) -> bool:
    """Tell whether a rule goes only by the client's address, and by the evidence that a stack's policy asks for."""
    is_by_address = not rule.get("operation") and mapping_at(rule, "principal").keys() <= {"clientCIDRs"}
    return is_by_address and _terms(rule) <= set(EVIDENCE.values())


def _rate_limit(spec: Json) -> RateLimit | None:
    for rule in (rule for scope in ("local", "global") for rule in items_at(spec, "rateLimit", scope, "rules")):
        requests, unit = at(rule, "limit", "requests"), at(rule, "limit", "unit")
        if isinstance(requests, int):
            is_per_client = any(at(it, "sourceCIDR", "type") == "Distinct" for it in items_at(rule, "clientSelectors"))
            return RateLimit(requests, str(unit).lower(), is_per_client)
    return None
