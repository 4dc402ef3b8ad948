"""Writes a host's protection into each rule of its routes."""

import itertools
from collections.abc import Iterator, Sequence

from ..controllers.cilium.versions import Since
from ..controllers.envoy_gateway.plan import access as by_policies
from ..findings import Code, Finding, KeyPath, Place, error
from ..kube.objects import Json, Manifest
from ..routing import allow_lists, logins
from ..routing.protection import MARK
from ..routing.routes import Compare, Rule, read_route
from .contract import Contract, HostAccess, Login, TeamListener
from .routes import Locate

_MOST_MATCHES_OF_RULE = 64
_LONGEST_NAME = 63


def mistakes(
    access: HostAccess, host: str, listeners: Sequence[TeamListener], contract: Contract, locate: Locate
) -> Iterator[Finding]:
    """Yield the reasons why a host on these listeners cannot be protected so. `locate` finds a key of `access`."""
    guarded = [listener for listener in listeners if listener.has_policies]
    yield from by_policies.mistakes(access, host, guarded, contract, locate)
    if others := [listener for listener in listeners if not listener.has_policies]:
        yield from _mistakes_in_routes(access, others, contract, locate)


def lacking(key: str, gateway: str, place: Place) -> Finding:
    """Return the error for a key that only a Gateway with policies can serve."""
    message = f"{key} works only on Envoy Gateway, and the Gateway {gateway} has another controller"
    return error(
        Code.FEATURE_UNSUPPORTED, message, "Use a Gateway with `controller: envoyGateway`, or remove it.", place
    )


def _mistakes_in_routes(
    access: HostAccess, listeners: Sequence[TeamListener], contract: Contract, locate: Locate
) -> Iterator[Finding]:
    for field in ("basic", "jwt", "client_ca"):
        if getattr(access, field):
            yield lacking(key := HostAccess.KEYS[field], listeners[0].gateway, locate(key))
    if access.clients and any(listener.gateway in contract.behind_proxy for listener in listeners):
        message = (
            "an allow-list needs the client's own address, which a proxy may hide here: the Gateway has `http: serve`, "
            "a load balancer that is not the stack's pool or another controller, or Cilium trusts X-Forwarded-For "
            "or the PROXY protocol"
        )
        fix = "Have that proxy keep the list, or use the Gateway's service.sourceRanges, or a login."
        fix += " Envoy Gateway can keep it behind a proxy."
        yield error(Code.ACCESS_IMPOSSIBLE, message, fix, locate("from"))
    if not access.login:
        return
    if contract.cilium_version < Since.AUTH_FAILS_CLOSED:
        yield fails_open(contract.cilium, locate("auth"))
    elif not contract.experimental:
        message = "a login needs the Gateway API's experimental channel"
        fix = "In the platform's stack, set gatewayApi.channel to experimental."
        yield error(Code.ACCESS_IMPOSSIBLE, message, fix, locate("auth"))
    if len(access.login.twin) > _LONGEST_NAME:
        message = f"the login would ask the Service {access.login.twin}, whose name is longer than Kubernetes allows"
        yield error(Code.ACCESS_IMPOSSIBLE, message, "Give the auth Service a shorter name.", locate("auth", "to"))


def fails_open(cilium: object, place: Place) -> Finding:
    message = f"Cilium {cilium} has no login that fails closed: without its auth Service, everyone would get in"
    return error(Code.AUTH_FAILS_OPEN, message, f"Upgrade Cilium to {Since.AUTH_FAILS_CLOSED} or later.", place)


def protected(route: Manifest, access: HostAccess, locate: Locate) -> Manifest:
    """Return the route with the host's login and allow-list in its rules. Raise Malformed if it cannot be read."""
    sources: list[int] = []
    rules: list[Json] = []
    for rule in read_route(route).rules:
        bodies = _rules(rule, access)
        sources += [rule.index] * len(bodies)
        rules += bodies
    rules += refusals(rules, access.login.headers if access.login else ())

    def origin(path: KeyPath) -> Place:
        match tuple(path):
            case ("spec", "rules", _, *rest) if "externalAuth" in rest:
                return locate("auth", "to")
            case ("spec", "rules", int(index), *rest) if index < len(sources):
                return route.origin(("spec", "rules", sources[index], *rest))
        return route.origin(path)

    return marked(Manifest(route.body | {"spec": route.spec | {"rules": rules}}, origin))


def marked(route: Manifest) -> Manifest:
    """Return the route with the annotation that asks for its whole host to be closed."""
    notes = route.metadata | {"annotations": route.annotations | {MARK: "host"}}
    return Manifest(route.body | {"metadata": notes}, route.origin)


def only_from(matches: Sequence[Json], clients: Sequence[str]) -> list[Json]:
    """Return the matches, each once for every expression of the allow-list."""
    if not clients:
        return list(matches)
    return [listed(*pair) for pair in itertools.product(matches, allow_lists.expressions(clients))]


def listed(match: Json, expression: str) -> Json:
    header = {"type": "RegularExpression", "name": allow_lists.HEADER, "value": expression}
    return match | {"headers": [*(match.get("headers") or ()), header]}


def refusals(rules: Sequence[Json], headers: Sequence[str]) -> list[Json]:
    """Return rules with no backend, for the requests that bring one of a login's headers themselves.

    Envoy replaces such a header only if the auth Service's answer has it. The platform's route for the host refuses
    those requests already, but it outranks only prefixes.
    """
    matches: list[Json] = []
    for rule in rules:
        for match in rule.get("matches") or () if rule.get("backendRefs") else ():
            if (match.get("path") or {}).get("type") in (Compare.EXACT, Compare.REGEX):
                matches += (logins.bringing(match, name) for name in headers)
    starts = range(0, len(matches), _MOST_MATCHES_OF_RULE)
    return [{"matches": matches[start : start + _MOST_MATCHES_OF_RULE]} for start in starts]


def _rules(rule: Rule, access: HostAccess) -> list[Json]:
    body, login = rule.body, access.login
    if login and rule.backends and not rule.has_auth and not _serves_pages(rule, login):
        body = body | {"filters": [login.filter, *(body.get("filters") or ())]}
    if not access.clients:
        return [body]
    matches = only_from(body.get("matches") or [{}], access.clients)
    # The API allows a new prefix only in a rule with one match.
    if any(change and change.path and change.path.is_prefix for change in (rule.redirect, rule.rewrite)):
        unnamed = {key: value for key, value in body.items() if key != "name"}
        return [unnamed | {"matches": [match]} for match in matches]
    return [body | {"matches": matches}]


def _serves_pages(rule: Rule, login: Login) -> bool:
    backends = {(to.namespace, to.name, to.port) for to in (*rule.backends, *rule.helpers)}
    if not login.pages or rule.rewrite or backends != {(login.namespace, login.service, login.port)}:
        return False
    paths = [match.path for match in rule.matches]
    return all(
        path and path.compare is not Compare.REGEX and logins.is_beneath(path.value, login.pages) for path in paths
    )
