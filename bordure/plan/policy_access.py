"""What a route must hold on a protected host, and for HSTS, as CEL over the variables of its team's policy."""

import json
from collections.abc import Iterator, Sequence

from ..controllers.envoy_gateway.plan import admission as by_policies
from ..kube import hostnames
from ..kube.cel import every, literal, optional, owns, within
from ..kube.route_kinds import HOSTNAME_KINDS
from ..routing import allow_lists, gate_rule, headers, logins
from .contract import Contract, HostAccess, Login

_FORWARDING = "variables.rules.filter(r, has(r.backendRefs) && size(r.backendRefs) > 0)"
_FILTERS = optional("r.filters")
_HAS_MATCHES = "has(r.matches) && size(r.matches) > 0"


def checks(contract: Contract) -> Iterator[tuple[str, str]]:
    """Yield each expression that must hold, with the message for when it does not."""
    hosts_of: dict[HostAccess, list[str]] = {}
    for host, access in contract.access_in_routes.items():
        hosts_of.setdefault(access, []).append(host)
    served = {access: _serves(contract, hosts) + _beyond_policies(contract) for access, hosts in hosts_of.items()}
    yield from by_policies.route_checks(contract)
    for access, hosts in hosts_of.items():
        for condition, advice in _conditions(access, hosts, contract):
            yield f"!({served[access]}) || {condition}", f"The platform protects {', '.join(hosts)}. {advice}"
    if contract.experimental:
        declared = [f"({served[access]}) && {_is_login(access.login)}" for access in served if access.login]
        asks = f"!has(f.externalAuth) || {' || '.join(declared) or 'false'}"
        yield (
            f"variables.rules.all(r, {every('r.filters', 'f', asks)})",
            "A route may have only the login of its host, since a login that comes or goes upsets the open "
            f"connections of every host. Ask the platform for teams.{contract.team}.hosts[].access.auth.",
        )


def _beyond_policies(contract: Contract) -> str:
    """Return the further CEL term that spares a route whose parents all protect by policy, if the team has any such."""
    guarded = (listener for listener in contract.listeners if listener.has_policies)
    holders = {home.parent[2] for listener in guarded for home in (listener, listener.moved(contract.team))}
    return f" && variables.parents.exists(p, !(p.name in {literal(sorted(holders))}))" if holders else ""


def hsts_checks(contract: Contract) -> Iterator[tuple[str, str]]:
    """Yield the check that routes send HSTS, as only a route can. Helper routes have no users, and are exempt."""
    secure = sorted({listener.host for listener in contract.listeners if listener.protocol == "HTTPS"})
    if not (contract.hsts and secure):
        return
    plain = [listener.name for listener in contract.listeners if listener.protocol == "HTTP"]
    is_plain = f"variables.parents.all(p, has(p.sectionName) && p.sectionName in {literal(plain)})"
    names = literal([headers.HSTS, gate_rule.REVISION_HEADER])
    says = " || ".join(
        f"(has(m.{verb}) && m.{verb}.exists(e, {name}.lowerAscii() in {names}))"
        for verb, name in (("set", "e.name"), ("add", "e.name"), ("remove", "e"))
    )
    sends = f"{_FILTERS}.exists(f, has(f.responseHeaderModifier) && [f.responseHeaderModifier].all(m, {says}))"
    wanted = {"set": [{"name": headers.HSTS, "value": contract.hsts}]}
    yield (
        f"object.kind != 'HTTPRoute' || {is_plain} || !({_serves(contract, secure)}) || {_FORWARDING}.all(r, {sends})",
        "The platform asks for HSTS. Give each rule that has a backend this filter: "
        + json.dumps({"type": "ResponseHeaderModifier", "responseHeaderModifier": wanted}),
    )


def _serves(contract: Contract, hosts: Sequence[str]) -> str:
    """Return CEL that tests whether the route serves one of the hosts, by name or by taking its whole listener."""
    others = [host for host in (*contract.hosts, *contract.access) if host not in hosts]
    tests = [f"variables.hostnames.exists(h, {owns(hosts, list(dict.fromkeys(others)))})"]
    for host in (host for host in hosts if host in contract.hosts):
        listeners = contract.listeners_for(host)
        holders = {listener.parent[2] for listener in listeners}
        holders |= {listener.moved(contract.team).parent[2] for listener in listeners}
        names = literal([listener.name for listener in listeners])
        attaches = f"p.name in {literal(sorted(holders))} && (!has(p.sectionName) || p.sectionName in {names})"
        takes = f"variables.hostnames.exists(h, h in {literal(list(hostnames.covering(host)))})"
        tests.append(f"((size(variables.hostnames) == 0 || {takes}) && variables.parents.exists(p, {attaches}))")
    return f"object.kind in {literal(HOSTNAME_KINDS)} && ({' || '.join(tests)})"


def _conditions(access: HostAccess, hosts: Sequence[str], contract: Contract) -> Iterator[tuple[str, str]]:
    yield "object.kind == 'HTTPRoute'", "Only an HTTPRoute can carry that protection."
    if access.clients:
        expressions = allow_lists.expressions(access.clients)
        is_list = (
            f"e.name == '{allow_lists.HEADER}' && e.type == 'RegularExpression' && e.value in {literal(expressions)}"
        )
        wanted = [{"type": "RegularExpression", "name": allow_lists.HEADER, "value": text} for text in expressions]
        is_listed = f"has(m.headers) && m.headers.exists(e, {is_list})"
        yield (
            f"{_FORWARDING}.all(r, {_HAS_MATCHES} && r.matches.all(m, {is_listed}))",
            "In each rule that has a backend, write every match once with each of these among its headers: "
            + ", ".join(map(json.dumps, wanted)),
        )
    if login := access.login:
        yield from _login_conditions(login, hosts, contract)


def _login_conditions(login: Login, hosts: Sequence[str], contract: Contract) -> Iterator[tuple[str, str]]:
    logs_in = f"{_FILTERS}.exists(f, f.type == 'ExternalAuth' && has(f.externalAuth) && {_is_login(login)})"
    yield (
        f"{_FORWARDING}.all(r, {logs_in} || {_serves_pages(login)})",
        f"Give each rule that has a backend this filter: {json.dumps(login.filter)}",
    )
    if wildcards := [host for host in hosts if hostnames.is_wildcard(host)]:
        named = literal(sorted({*contract.hosts, *contract.access}))
        yield (
            f"variables.hostnames.all(h, h in {named} || !({within(wildcards)}))",
            "A name beneath a wildcard would lack the login's pages. Name the wildcard itself, "
            f"or have the platform list that name under teams.{contract.team}.hosts, with the same access.",
        )
    if login.headers:
        example = logins.bringing({}, login.headers[0])["headers"][0]
        yield (
            f"{_FORWARDING}.all(r, {every('r.matches', 'm', _refuses_forgeries(login))})",
            f"A client may not send {', '.join(login.headers)} itself. Match paths by PathPrefix. Or repeat "
            "every other match in a rule with no backend, once for each of those, with one more header like "
            + json.dumps(example),
        )


def _is_login(login: Login) -> str:
    """Return CEL that tests whether the filter `f` is exactly this login. A variant would be another in Envoy."""
    http = login.filter["externalAuth"]["http"]
    tests = [
        "a.protocol == 'HTTP' && !has(a.forwardBody) && has(a.http)",
        f"[a.backendRef].all(b, {_is_service(login.namespace, login.twin, login.port)})",
        *(f"has(a.http.{key}) && a.http.{key} == {literal(value)}" for key, value in http.items()),
    ]
    return f"[f.externalAuth].all(a, {' && '.join(tests)})"


def _is_service(namespace: str, name: str, port: int) -> str:
    """Return CEL that tests whether the reference `b` names this port of this Service."""
    return (
        f"b.group == '' && b.kind == 'Service' && b.name == {literal(name)} && has(b.port) && b.port == {port}"
        f" && (has(b.namespace) ? b.namespace : request.namespace) == {literal(namespace)}"
    )


def _serves_pages(login: Login) -> str:
    """Return CEL that tests whether the rule `r` leads only to the auth Service's pages, as written or rewritten."""
    if not login.pages:
        return "false"
    pages = literal(f"{login.pages}/")
    is_page = f"m.path.type != 'RegularExpression' && (m.path.value + '/').startsWith({pages})"
    matched = f"{_HAS_MATCHES} && r.matches.all(m, {is_page})"
    new_path = "f.urlRewrite.path.replaceFullPath"
    rewritten = f"has(f.urlRewrite.path) && has({new_path}) && ({new_path} + '/').startsWith({pages})"
    rewrites = f"{_FILTERS}.filter(f, has(f.urlRewrite))"
    return (
        f"(r.backendRefs.all(b, {_is_service(login.namespace, login.service, login.port)})"
        f" && {every('r.filters', 'f', '!has(f.requestMirror)')}"
        f" && (size({rewrites}) > 0 ? {rewrites}.all(f, {rewritten}) : {matched}))"
    )


def _refuses_forgeries(login: Login) -> str:
    """Return CEL that tests whether the match `m` is a prefix, or the route has its `access.refusals`."""

    brought = f"{{'type': 'RegularExpression', 'name': name, 'value': {literal(logins.ANY_VALUE)}}}"
    is_refusal = " && ".join(
        [
            "n.path == m.path",
            optional("n.method", "''") + " == " + optional("m.method", "''"),
            f"{optional('n.queryParams')} == {optional('m.queryParams')}",
            f"has(n.headers) && n.headers == {optional('m.headers')} + [{brought}]",
        ]
    )
    is_bare = "(!has(o.backendRefs) || size(o.backendRefs) == 0) && !has(o.filters) && has(o.matches)"
    refused = f"variables.rules.exists(o, {is_bare} && o.matches.exists(n, {is_refusal}))"
    return f"m.path.type == 'PathPrefix' || {literal(login.headers)}.all(name, {refused})"
