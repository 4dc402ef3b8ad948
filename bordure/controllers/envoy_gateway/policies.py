"""Finds the policies that are in force for a rule on a listener, and reads what they ask of a request."""

import collections
import contextlib
import ipaddress
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ...kube import helm_values
from ...kube.fields import Malformed, at, items_at, mapping_at, seniority
from ...kube.objects import Json, Kind, Manifest
from ...kube.selectors import selects
from ..traits import Demands, RateLimit
from .installation import BACKEND_POLICY, CLIENT_POLICY, OF_ROUTING, POLICIES, ROUTE_FILTER, SECURITY_POLICY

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
        by_handshake = [_CERTIFICATE] if validation and not is_optional else []
        found = Demands(
            clients=clients,
            auth=_auth_service(security),
            credentials=tuple(dict.fromkeys((*_credentials(security), *conditions, *by_handshake))),
            rate_limit=_rate_limit(backend.spec),
            max_body_size=str(limit) if (limit := at(backend.spec, "requestBuffer", "limit")) else None,
        )
        guarding = security.policies if found.clients or found.auth or found.credentials else ()
        limiting = backend.policies[:1] if found.rate_limit or found.max_body_size else ()
        return found._replace(policies=(*guarding, *(client.policies if by_handshake else ()), *limiting))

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
        yield f"a token of {' or '.join(str(at(it, 'issuer') or at(it, 'name')) for it in providers)}"
    if issuer := at(spec, "oidc", "provider", "issuer"):
        yield f"a login at {issuer}"
    if spec.get("apiKeyAuth"):
        yield "an API key"


def _auth_service(security: InForce) -> str | None:
    asked = mapping_at(security.spec, "extAuth")
    service = mapping_at(asked, "http") or mapping_at(asked, "grpc")
    to = next(iter(items_at(service, "backendRefs")), service.get("backendRef"))
    if not isinstance(to, dict) or asked.get("failOpen"):
        return None
    return f"{to.get('namespace') or security.home_of('extAuth')}/{to.get('name')}:{to.get('port')}"


def _authorization(settings: Json) -> tuple[tuple[ipaddress.IPv4Network, ...], list[str]]:
    """Return the clients that the rules let in, and in words whatever else they ask of everyone."""
    if not settings or settings.get("defaultAction") == "Allow":
        return (), []
    allowing = [rule for rule in items_at(settings, "rules") if at(rule, "action") == "Allow"]
    networks = [list(_networks(items_at(rule, "principal", "clientCIDRs"))) for rule in allowing]
    listed = [network for own in networks for network in own] if all(networks) else []
    asked = [set(_conditions(rule)) for rule in allowing]
    of_all = set.intersection(*asked) if asked else {"a rule that allows them, of which there is none"}
    is_understood = listed or of_all or any(not own and not more for own, more in zip(networks, asked, strict=True))
    return tuple(ipaddress.collapse_addresses(listed)), sorted(of_all) if is_understood else ["what its rules ask"]


def _networks(cidrs: Sequence[Any]) -> Iterator[ipaddress.IPv4Network]:
    for cidr in cidrs:
        with contextlib.suppress(ValueError):
            yield ipaddress.IPv4Network(cidr, strict=False)


def _conditions(rule: Json) -> Iterator[str]:
    terms = str(rule["cel"]).split(" && ") if rule.get("cel") else []
    is_known = set(terms) <= set(EVIDENCE.values())
    if is_known and EVIDENCE["certificate"] in terms:
        yield _CERTIFICATE
    if not is_known or rule.get("operation") or mapping_at(rule, "principal").keys() - {"clientCIDRs"}:
        yield "what its rules ask"


def _rate_limit(spec: Json) -> RateLimit | None:
    for rule in (rule for scope in ("local", "global") for rule in items_at(spec, "rateLimit", scope, "rules")):
        requests, unit = at(rule, "limit", "requests"), at(rule, "limit", "unit")
        if isinstance(requests, int):
            is_per_client = any(at(it, "sourceCIDR", "type") == "Distinct" for it in items_at(rule, "clientSelectors"))
            return RateLimit(requests, str(unit).lower(), is_per_client)
    return None
