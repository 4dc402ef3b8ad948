"""An app's `access`, written into each rule of its routes."""

from collections.abc import Iterator, Sequence

from ..cilium.versions import Since
from ..config.access import AccessConfig, AuthConfig
from ..findings import Code, Finding, KeyPath, Place, error
from ..kube.objects import Json, Manifest
from ..routing import allow_lists
from ..routing.protection import MARK
from ..routing.routes import Rule, read_route
from . import metadata
from .contract import Contract, TeamListener
from .routes import Locate

_FORWARDED = ("accept", "cookie", "user-agent", "x-forwarded-for", "x-forwarded-proto")
_NO_HEADER = "x-bordure-none"
"""An empty list would pass on every header of the answer, its length included."""


def mistakes(
    access: AccessConfig,
    routes: Sequence[Manifest],
    listeners: Sequence[TeamListener],
    contract: Contract,
    locate: Locate,
) -> Iterator[Finding]:
    """Why these routes, on these listeners, cannot be protected."""
    for route in (each for each in routes if each.kind != "HTTPRoute"):
        message = f"access can protect only HTTPRoutes, and the app has the {route}"
        yield error(Code.ACCESS_IMPOSSIBLE, message, "Protect that backend by other means.", locate("access"))
    if access.from_ and any(each.gateway in contract.behind_proxy for each in listeners):
        yield hidden_clients(locate("access", "from"))
    if access.auth and contract.cilium_version < Since.AUTH_FAILS_CLOSED:
        yield fails_open(contract.cilium, locate("access", "auth"))
    elif access.auth and not contract.experimental:
        message = "a login needs the Gateway API's experimental channel"
        fix = "In the platform's stack, set gatewayApi.channel to experimental."
        yield error(Code.ACCESS_IMPOSSIBLE, message, fix, locate("access", "auth"))


def hidden_clients(place: Place) -> Finding:
    message = (
        "an allow-list needs the client's own address, which a proxy may hide here: the Gateway has `http: serve`, "
        "a load balancer that is not the stack's pool or another controller, or Cilium trusts X-Forwarded-For "
        "or the PROXY protocol"
    )
    fix = "Have that proxy keep the list, or use the Gateway's service.sourceRanges, or a login."
    return error(Code.ACCESS_IMPOSSIBLE, message, fix, place)


def fails_open(cilium: object, place: Place) -> Finding:
    message = f"Cilium {cilium} has no login that fails closed: without its auth Service, everyone would get in"
    return error(Code.AUTH_FAILS_OPEN, message, f"Upgrade Cilium to {Since.AUTH_FAILS_CLOSED} or later.", place)


def protected(route: Manifest, access: AccessConfig, locate: Locate) -> Manifest:
    """Raises Malformed."""
    expressions = allow_lists.expressions(access.from_ or ())
    rules = [(rule.index, body) for rule in read_route(route).rules for body in _rules(rule, expressions, access.auth)]

    def origin(path: KeyPath) -> Place:
        match tuple(path):
            case ("spec", "rules", _, *rest) if "externalAuth" in rest:
                return locate("access", "auth", "to")
            case ("spec", "rules", int(index), *rest) if index < len(rules):
                return route.origin(("spec", "rules", rules[index][0], *rest))
        return route.origin(path)

    marked = route.metadata | {"annotations": route.annotations | {MARK: "host"}}
    return Manifest(
        route.body | {"metadata": marked, "spec": route.spec | {"rules": [body for _, body in rules]}}, origin
    )


def _rules(rule: Rule, expressions: Sequence[str], auth: AuthConfig | None) -> list[Json]:
    body = rule.body
    if auth and not rule.redirect and not rule.has_auth:
        body = body | {"filters": [_auth_filter(auth), *(body.get("filters") or ())]}
    if not expressions:
        return [body]
    matches = [listed(match, each) for match in body.get("matches") or [{}] for each in expressions]
    # The API allows a new prefix only in a rule with one match.
    if any(each and each.path and each.path.is_prefix for each in (rule.redirect, rule.rewrite)):
        return [{key: value for key, value in body.items() if key != "name"} | {"matches": [each]} for each in matches]
    return [body | {"matches": matches}]


def listed(match: Json, expression: str) -> Json:
    header = {"type": "RegularExpression", "name": allow_lists.HEADER, "value": expression}
    return match | {"headers": [*(match.get("headers") or ()), header]}


def _auth_filter(auth: AuthConfig) -> Json:
    service = metadata.without_empty(name=auth.to.service, namespace=auth.to.namespace, port=auth.to.port)
    http = metadata.without_empty(
        path=auth.path,
        allowedHeaders=sorted({*_FORWARDED, *(name.lower() for name in auth.forward)}),
        allowedResponseHeaders=sorted({name.lower() for name in auth.headers}) or [_NO_HEADER],
    )
    return {"type": "ExternalAuth", "externalAuth": {"protocol": "HTTP", "backendRef": service, "http": http}}
