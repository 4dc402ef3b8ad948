"""What two routes of one Gateway may not do together, as CEL. `object` is being written, and `params` is there.

Each variable that describes a route comes twice: its name begins with `own` for the first, and `other` for the second.
"""

from collections.abc import Sequence

from ....kube import cel, hostnames
from ....kube.cel import SPEC_CHANGES, named, refusal
from ....kube.objects import GATEWAY_GROUP, Json
from . import OwnListener, entries, table

_SIDES = {"own": ("object", "request.namespace"), "other": ("params", "params.metadata.namespace")}
_IS_ANOTHER = (
    "params.kind != object.kind || params.metadata.namespace != request.namespace"
    " || params.metadata.name != object.metadata.name"
)
_OTHER_ROUTE = "params.kind + ' ' + params.metadata.namespace + '/' + params.metadata.name"
_EQUAL_MATCH = f"r.matches.exists(m, s.matches.exists(n, {cel.same_items('m', 'n')}))"
_IS_PENDING = (
    "has(params.metadata.uid) && !(has(params.status) && params.status.parents.exists(p,"
    " p.conditions.exists(c, has(c.observedGeneration) && c.observedGeneration == params.metadata.generation)))"
)
_LARGE = 65_536
_STALLS = "The Gateway would take no further change from any team."


def stalls(kind: str, listeners: Sequence[OwnListener]) -> Json:
    """Return the part of a policy's spec that refuses a route which would stall beside a route of this kind."""
    one_port = _about_other(
        "(object.kind == 'TLSRoute') == (params.kind == 'TLSRoute') || size(variables.otherParents) == 0"
        " || !variables.ownRules.exists(r, variables.otherRules.exists(s, r.ports.exists(port, port in s.ports)))",
        "leads to the same port of a Service, and Cilium cannot both pass TLS through to a port and send it requests. "
        f"Give the Service a second port for one of them. {_STALLS}",
    )
    if kind == "TLSRoute":
        return passed_once(listeners, one_port)
    conditions = _on_gateway(listeners)
    # A run that renames a route or moves a rule has both for a moment, and has tried their backends.
    # A team can write those labels too, so they count only from someone who may change the Gateway itself.
    gateways = f"authorizer.group({cel.literal(GATEWAY_GROUP)}).resource('gateways')"
    is_platform = f"{gateways}.namespace({cel.literal(listeners[0].namespace)}).check('update').allowed()"
    is_replacing = f"has(params.metadata.uid) && {_is_bordures('object')} && {_is_bordures('params')} && {is_platform}"
    is_delicate = f"{cel.optional('object.spec.rules')}.exists(r, {entries.is_delicate('r')})"
    conditions["may-stall"] = f"object.kind == 'TLSRoute' || {is_delicate} || {_IS_PENDING}"
    conditions["no-replacement"] = f"object.kind == 'TLSRoute' || !({is_replacing})"
    joined = f"variables.ownRules.exists(r, r.delicate && variables.otherRules.exists(s, s.delicate && {_EQUAL_MATCH}))"
    weights = _about_other(
        f"object.kind == 'TLSRoute' || !variables.meet || !{joined}",
        "has an equal match, so Cilium would join the backends of both. Keep the weights of one of them from 1 to "
        f"{entries.HEAVIEST_JOINED}, or make the matches differ. {_STALLS}",
    )
    # The policy for the Gateway's room knows of a route only once Cilium has taken it.
    in_turn = _about_other(
        f"!({_IS_PENDING}) || size(variables.otherParents) == 0"
        f" || {_size('own')} <= {_LARGE} || {_size('other')} <= {_LARGE}",
        f"is large too, and Cilium has not taken it yet. Routes of over {_LARGE // 1024} KiB come one at a time, "
        "so that they cannot outgrow the Gateway together. Try again in a moment.",
    )
    return _spec(listeners, conditions, [weights, one_port, in_turn])


def passed_once(listeners: Sequence[OwnListener], *further: Json) -> Json:
    """Return the part of a policy's spec that refuses a second TLSRoute for a hostname, which no Envoy takes."""
    one_host = _about_other(
        "object.kind != 'TLSRoute' || !variables.meet",
        f"passes the same hostname through. Change that route, or delete it first. {_STALLS}",
    )
    return _spec(listeners, _on_gateway(listeners), [one_host, *further])


def without_comparison() -> list[tuple[str, str]]:
    """Return what must hold of a route that no policy compares with others, each with what that rules out.

    The expressions use the variables of a team's policy. It takes two such routes to stall a Gateway, so none passes.
    """
    size = f"{entries.route_bytes('variables.rules')} * (size(variables.hostnames) > 0 ? size(variables.hostnames) : 1)"
    return [
        (
            f"!variables.rules.exists(r, {entries.is_delicate('r')})",
            f"a weight of 0 or above {entries.HEAVIEST_JOINED}",
        ),
        (f"{size} <= {_LARGE}", f"a route of over {_LARGE // 1024} KiB"),
    ]


def splits(listeners: Sequence[OwnListener]) -> Json:
    """Return the part of a policy's spec that warns of a route which takes a share of another's requests."""
    differ = f"size(r.shares) > 0 && size(s.shares) > 0 && !{cel.same_items('r.shares', 's.shares')}"
    split = _about_other(
        f"!variables.meet || !variables.ownRules.exists(r, variables.otherRules.exists(s, {differ} && {_EQUAL_MATCH}))",
        "has an equal match with other backends, so Cilium splits those requests between both routes. "
        "Remove one of the rules, or make their matches differ.",
    )
    # This spares the API server the variables for most of a large namespace's routes.
    own, other = (f"{route}.spec.hostnames" for route, _ in _SIDES.values())
    overlap = f"{own}.exists(h, {other}.exists(g, {cel.covers('h', 'g')} || {cel.covers('g', 'h')}))"
    may_meet = f"size({cel.optional(own)}) == 0 || size({cel.optional(other)}) == 0 || {overlap}"
    return _spec(listeners, {"spec-changes": SPEC_CHANGES, "may-meet": may_meet}, [split])


def parents(side: str, listener: OwnListener, route: str | None = None) -> str:
    """Return CEL for a route's parentRefs to the listener's Gateway and to its ListenerSets."""
    usual, namespace = _SIDES[side]
    gateway = cel.literal(listener.gateway)
    is_here = (
        f"{cel.optional('p.namespace', namespace)} == {cel.literal(listener.namespace)}"
        f" && (p.name == {gateway} || p.kind == 'ListenerSet' && p.name.startsWith({gateway} + '.'))"
    )
    return f"{cel.optional(f'{route or usual}.spec.parentRefs')}.filter(p, {is_here})"


def _on_gateway(listeners: Sequence[OwnListener]) -> dict[str, str]:
    return {"spec-changes": SPEC_CHANGES, "on-gateway": f"size({parents('own', listeners[0])}) > 0"}


def _about_other(expression: str, what_it_does: str) -> Json:
    naming = {"messageExpression": f"{_OTHER_ROUTE} + {cel.literal(f' {what_it_does}')}"}
    return refusal(expression, f"Another route {what_it_does}") | naming


def _size(side: str) -> str:
    rules = cel.optional(f"{_SIDES[side][0]}.spec.rules")
    return f"{entries.route_bytes(rules)} * size(variables.{side}Hosts)"


def _is_bordures(route: str) -> str:
    return f"has({route}.metadata.labels) && {route}.metadata.labels.exists(key, key.startsWith('bordure/'))"


def _spec(listeners: Sequence[OwnListener], conditions: dict[str, str], validations: list[Json]) -> Json:
    # Most listeners are named after their host, and are on the Gateway's usual port.
    tables = {entry.name: [entry.host, table(entry)] for entry in listeners if entry.name != entry.host}
    usual = next((table(entry) for entry in listeners if entry.name == hostnames.as_object_name(entry.host)), "")
    variables = {"tables": cel.literal(tables)}
    for side in _SIDES:
        variables |= _places(side, listeners[0], usual) | {f"{side}Rules": _rules(side)}
    variables["meet"] = _meet(listeners)
    conditions = conditions | {"another-route": _IS_ANOTHER}
    return {"matchConditions": named(conditions), "variables": named(variables), "validations": validations}


def _places(side: str, listener: OwnListener, usual_table: str) -> dict[str, str]:
    """Return the variables for where a route is served. `Sections` has each named listener's host and table."""
    route, this = _SIDES[side][0], f"variables.{side}"
    as_usual = f"[string(p.sectionName), '{usual_table}']"
    section = f"p.sectionName in variables.tables ? variables.tables[p.sectionName] : {as_usual}"
    return {
        f"{side}Parents": parents(side, listener),
        f"{side}Sections": f"{this}Parents.map(p, has(p.sectionName), {section})",
        f"{side}Anywhere": f"{this}Parents.exists(p, !has(p.sectionName))",
        f"{side}Hosts": f"size({cel.optional(f'{route}.spec.hostnames')}) > 0 ? {route}.spec.hostnames : ['*']",
        f"{side}Names": f"{this}Sections.map(s, {this}Hosts.exists(h, {cel.covers('h', 's[0]')}), s[0])"
        f" + {this}Hosts.filter(h, {this}Anywhere || {this}Sections.exists(s, {cel.covers('s[0]', 'h')}))",
    }


def _meet(listeners: Sequence[OwnListener]) -> str:
    """Return CEL that tests whether both routes serve one name in one table.

    With no sectionName, a wildcard gets the listeners beneath it.
    """
    hosts = {listener.host for listener in listeners}
    wildcards = sorted(filter(hostnames.is_wildcard, hosts))
    nested = sorted(host for host in hosts if hostnames.governing(wildcards, host))
    has_listener = f"n in {cel.literal(nested)} || !{cel.literal(wildcards)}.exists(w, {cel.covers('w', 'n')})"
    reaches = (
        f"variables.{wide}Anywhere && variables.{narrow}Names.exists(n,"
        f" variables.{wide}Hosts.exists(h, {cel.covers('h', 'n')}) && ({has_listener}))"
        for wide, narrow in (("own", "other"), ("other", "own"))
    )
    one_name = " || ".join(["variables.ownNames.exists(n, n in variables.otherNames)", *reaches])
    one_table = "variables.ownSections.exists(s, variables.otherSections.exists(t, s[1] == t[1]))"
    return f"({one_name}) && (variables.ownAnywhere || variables.otherAnywhere || {one_table})"


def _rules(side: str) -> str:
    """Return CEL for each rule's matches, the ports that it sends anything to, and those that share its requests."""
    route, namespace = _SIDES[side]
    port = f"{cel.optional('b.namespace', namespace)} + '/' + b.name + ':' + string({cel.optional('b.port', '0')})"
    backends = cel.optional("r.backendRefs")
    mirrors = f"{cel.optional('r.filters')}.map(f, has(f.requestMirror), f.requestMirror.backendRef)"
    share = f"{port} + (size(serving) > 1 ? ' ' + string(b.weight) : '')"
    fields = {
        "matches": entries.keys(f"{route}.kind", "r"),
        "delicate": entries.is_delicate("r"),
        "ports": f"({backends} + {mirrors}).map(b, {port})",
        "shares": cel.let("serving", f"{backends}.filter(b, b.weight > 0)", f"serving.map(b, {share})"),
    }
    record = ", ".join(f"'{name}': dyn({value})" for name, value in fields.items())
    return f"{cel.optional(f'{route}.spec.rules')}.map(r, {{{record}}})"
