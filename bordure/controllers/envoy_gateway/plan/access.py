"""Writes a host's protection into policies for its listeners, which then bind every route on them."""

from collections.abc import Iterator, Sequence

from ....config.load import Stack
from ....findings import Code, Finding, Place, error
from ....kube import hostnames, kinds
from ....kube.objects import GATEWAY_GROUP, Json, Manifest
from ....plan import metadata
from ....plan.contract import Contract, HostAccess, TeamListener
from ....plan.routes import Locate
from ..installation import CLIENT_POLICY, GROUP, SECURITY_POLICY
from ..policies import EVIDENCE, LOGIN_HEADER, USER_HEADER
from .gateway import client_settings, target

PAGES_RULE = "login-pages"
"""The name of the rule that leads to a login's pages, which anyone must be able to reach."""
_LONGEST_PATTERN = 80


def mistakes(
    access: HostAccess, host: str, listeners: Sequence[TeamListener], terms: Contract, locate: Locate
) -> Iterator[Finding]:
    """Yield the reasons why this host cannot be protected so on these listeners of Envoy Gateway's."""
    for gateway in dict.fromkeys(listener.gateway for listener in listeners if access.clients):
        if gateway in terms.behind_proxy:
            message = (
                f"an allow-list needs the client's own address, which a proxy before the Gateway {gateway} may hide"
            )
            fix = f"List the proxies in gateways.{gateway}.trustedProxies. Write [] if clients come directly."
            yield error(Code.ACCESS_IMPOSSIBLE, message, fix, locate("from"))
    if access and any(listener.host != host for listener in listeners):
        message = f"Envoy Gateway protects a whole listener, and {host} has only that of {listeners[0].host}"
        yield error(Code.ACCESS_IMPOSSIBLE, message, f"List {host} under its team's hosts.", locate())
    if any(listener.protocol == "HTTP" for listener in listeners):
        fix = "Serve the host over HTTPS alone."
        if access.client_ca:
            message = f"{host} is served over plain HTTP, which carries no certificate"
            yield error(Code.ACCESS_IMPOSSIBLE, message, fix, locate("clientCertificates"))
        if access.login and access.login.headers:
            message = (
                f"{host} is served over plain HTTP, where Envoy Gateway cannot remove a forged header for one host"
            )
            yield error(Code.ACCESS_IMPOSSIBLE, message, fix, locate("auth", "headers"))


def key_of(listener: TeamListener) -> str:
    return f"{listener.namespace}/{listener.gateway}.{listener.name}"


def _targets(listener: TeamListener, team: str) -> Json:
    """Name the listener where it is, and then where a switch of the team's listenerSet takes it or had it."""
    homes = (listener.parent, listener.moved(team).parent)
    return {"targetRefs": [target(kind, name, listener.name) for kind, _, name in homes]}


def security_policy(listener: TeamListener, team: str, access: HostAccess) -> Manifest:
    """Return the policy of a protected listener, for those who may not read it from the cluster."""
    spec = _targets(listener, team) | _checks(access)
    return metadata.make(*SECURITY_POLICY, key_of(listener), Place(), {}, spec=spec)


def _checks(access: HostAccess) -> Json:
    """Return a SecurityPolicy's settings.

    An older connection can lack the filter of a new check, which then lets everyone pass. So the authorization, whose
    filter is always there, asks for evidence of each check.
    """
    checks: Json = {}
    if access.basic:
        namespace, _, name = access.basic.partition("/")
        checks["basicAuth"] = {"users": {"namespace": namespace, "name": name}, "forwardUsernameHeader": USER_HEADER}
    if jwt := access.jwt:
        keys = {"remoteJWKS": {"uri": jwt.url}} if jwt.url else {"localJWKS": {"type": "Inline", "inline": jwt.keys}}
        checks["jwt"] = {"providers": [{"name": "access", "issuer": jwt.issuer, "audiences": [*jwt.audiences], **keys}]}
    if login := access.login:
        service = {"namespace": login.namespace, "name": login.service, "port": login.port}
        http = {"backendRefs": [service], "path": login.path, "headersToBackend": [LOGIN_HEADER, *login.headers]}
        checks["extAuth"] = {"http": http, "headersToExtAuth": list(login.forward)}
    passed = ["insider", *checks, *(["certificate"] if access.client_ca else [])]
    rule = metadata.without_empty(
        action="Allow",
        principal=metadata.without_empty(clientCIDRs=list(access.clients)),
        cel=" && ".join(EVIDENCE[check] for check in passed),
    )
    return checks | {"authorization": {"defaultAction": "Deny", "rules": [rule]}}


def for_listener(stack: Stack, listener: TeamListener, terms: Contract, place: Place) -> Iterator[Manifest]:
    """Yield the objects that protect a listener's host, each after those that it needs."""
    access, key, mark = terms.access_for(listener.host), key_of(listener), metadata.team_mark(stack.name, terms.team)
    refusals = [{"action": "Deny", "cel": _is_host(host)} for host in _protected_beneath(listener, terms)]
    if not (access or refusals) or listener.protocol == "TLS":
        return
    login = access.login
    if access.client_ca or (login and login.headers):
        spec = client_settings(stack.config.gateways[listener.gateway], login.headers if login else ())
        if access.client_ca:
            roots = metadata.make(*kinds.CONFIG_MAP, f"{key}.clients", place, mark, data={"ca.crt": access.client_ca})
            yield roots
            # A client with no certificate gets as far as 403, which shows the gate that the route is live.
            named = [{"group": "", "kind": roots.kind, "name": roots.name}]
            spec["tls"] = {"clientValidation": {"mode": "VerifyIfGiven", "caCertificateRefs": named}}
        yield metadata.make(*CLIENT_POLICY, key, place, mark, spec=_targets(listener, terms.team) | spec)
    spec = _checks(access) if access else {"authorization": {"defaultAction": "Allow", "rules": []}}
    spec["authorization"]["rules"][:0] = refusals
    yield metadata.make(*SECURITY_POLICY, key, place, mark, spec=_targets(listener, terms.team) | spec)
    if login and login.pages:
        pages = {"targetRefs": [target("HTTPRoute", key.partition("/")[2], PAGES_RULE)]}
        others = _checks(access.model_copy(update={"login": None}))
        of_platform = metadata.stack_mark(stack.name)
        yield metadata.make(*SECURITY_POLICY, f"{key}.{PAGES_RULE}", place, of_platform, spec=pages | others)


def _protected_beneath(listener: TeamListener, terms: Contract) -> list[str]:
    """Return the protected hosts that a client could name in Host, after a handshake for another name of a wildcard."""
    beneath = (host for host in terms.hosts if host != listener.host and hostnames.covers(listener.host, host))
    return [host for host in beneath if terms.access_for(host)] if listener.protocol == "HTTPS" else []


def _is_host(host: str) -> str:
    """Return CEL that tests a request's Host in any spelling. Envoy limits a pattern, so a long name is cut."""
    name = host.removeprefix("*")
    is_whole = name == host and len(name) <= _LONGEST_PATTERN
    letters = "".join(
        f"[{letter}{letter.upper()}]" if letter.isalpha() else f"[{letter}]" for letter in name[-_LONGEST_PATTERN:]
    )
    return f"request.host.matches('{'^' * is_whole}{letters}[.]?(:|$)')"


def grants(terms: Contract, place: Place, labels: dict[str, str]) -> Iterator[Manifest]:
    """Let the Gateways' namespaces name the Secrets and auth Services that the team's hosts are protected with."""
    homes: dict[tuple[str, str], set[str]] = {}
    for listener in (listener for listener in terms.listeners if listener.has_policies):
        access = terms.access_for(listener.host)
        used = {"Secret": access.basic, "Service": access.login and f"{access.login.namespace}/{access.login.service}"}
        for kind, key in used.items():
            if key:
                homes.setdefault((kind, key), set()).add(listener.namespace)
    for (kind, key), namespaces in sorted(homes.items()):
        users = [(GROUP, SECURITY_POLICY.kind), *([(GATEWAY_GROUP, "HTTPRoute")] if kind == "Service" else [])]
        spec = {
            "from": [
                {"group": user[0], "kind": user[1], "namespace": home} for home in sorted(namespaces) for user in users
            ],
            "to": [{"group": "", "kind": kind, "name": key.partition("/")[2]}],
        }
        yield metadata.make(
            *kinds.REFERENCE_GRANT, f"{key}.{kind.lower()}.access.{terms.team}", place, labels, spec=spec
        )
