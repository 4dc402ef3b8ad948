"""What Cilium makes of a route in its Gateway's route table, as CEL: which matches it joins, and the bytes they take.

For equal matches, it lists the backends of them all in one entry. The sizes are those of `capacity`.
"""

from ....kube import cel
from .. import capacity

HEAVIEST_JOINED = 50_000
"""The largest weight that is safe to join: all the backends that fit in a Gateway then add up to less than 2³²."""
_ONE_BYTE_EACH = r"r'^[ !#-%\x27-;=?-\[\]-~]*$'"
HOLDERS = f"([r] + {cel.optional('r.backendRefs')})"
"""The parts of the rule `r` that can have filters."""
MODIFIERS = cel.present("f.requestHeaderModifier", "f.responseHeaderModifier")
WRITTEN = cel.joined("m.set", "m.add")
_NEW_PATHS = cel.present("t.path.replaceFullPath", "t.path.replacePrefixMatch")
NEW_PATHS = f"{cel.present('f.requestRedirect', 'f.urlRewrite')}.map(t, has(t.path), {_NEW_PATHS})"
"""A list of new paths for each redirect or rewrite of the filter `f`."""


def keys(kind: str, rule: str) -> str:
    """Return CEL for a list of texts for each match of the rule. Cilium joins matches whose lists hold the same."""
    path = "has(m.path) ? m.path.type + ' ' + m.path.value : ''"
    service, method = (cel.optional(f"m.method.{part}", "''") for part in ("service", "method"))
    call = (
        f"!has(m.method) ? '' : m.method.type != 'Exact' || {service} == '' ? 'RegularExpression ' + {call_pattern()}"
        f" : ({method} == '' ? 'PathPrefix /' : 'Exact /') + {service} + '/' + {method}"
    )
    first = f"{kind} == 'GRPCRoute' ? ({call}) : (has(m.method) ? m.method + ' ' : '') + ({path})"
    named = (
        f"{cel.optional(f'm.{key}')}.map(e, '{key} ' + e.type + ' ' + e.name + ' ' + e.value)"
        for key in ("headers", "queryParams")
    )
    matches = f"(has({rule}.matches) && size({rule}.matches) > 0 ? {rule}.matches : [{{}}])"
    return f"{matches}.map(m, [{first}] + {' + '.join(named)})"


def call_pattern() -> str:
    """Return CEL for the regular expression that Cilium makes of the gRPC match `m`."""
    service, method = (
        f"(has(m.method.{part}) && m.method.{part} != '' ? m.method.{part} : '.+')" for part in ("service", "method")
    )
    return f"'/' + {service} + '/' + {method}"


def is_delicate(rule: str) -> str:
    """Return CEL that tests whether Envoy may refuse the rule's backends once they are listed twice.

    Cilium drops a backend that it cannot resolve, so two of weight 0 may be all that is left. Large weights overflow.
    """
    unusual = f"has(b.weight) && (b.weight == 0 || b.weight > {HEAVIEST_JOINED})"
    return f"{cel.optional(f'{rule}.backendRefs')}.exists(b, {unusual})"


def route_bytes(rules: str, of_logins: str = "0") -> str:
    """Return CEL for a route's bytes per hostname and route table. `of_logins` is what logins add to each entry."""
    return cel.total(rules, "r", _rule_bytes(of_logins))


def _rule_bytes(of_logins: str) -> str:
    named = f"{capacity.HEADER_CHANGE} + size(e.name) + {_bytes('e.value')}"
    modifier = " + ".join([cel.total(WRITTEN, "e", named), cel.total_of("m.remove", "n", f"{_bytes('n')} + 3")])
    lists = cel.joined("f.cors.allowOrigins", "f.cors.allowHeaders", "f.cors.exposeHeaders")
    parts = [
        str(capacity.FILTER),
        cel.total(MODIFIERS, "m", modifier),
        f"(has(f.cors) ? {capacity.CORS} + {cel.total(lists, 'o', 'size(o) + 13')} : 0)",
        cel.total(NEW_PATHS, "paths", cel.total("paths", "path", _bytes("path"))),
    ]
    action = cel.total(HOLDERS, "b", f"{capacity.ENTRY} + {cel.total_of('b.filters', 'f', ' + '.join(parts))}")
    path = "(has(m.path) && has(m.path.value) ? size(m.path.value) : 0)"
    conditions = f"{path} + {cel.total(cel.joined('m.headers', 'm.queryParams'), 'e', named)}"
    count = "(has(r.matches) && size(r.matches) > 0 ? size(r.matches) : 1)"
    return f"({action} + {of_logins}) * {count} + {cel.total_of('r.matches', 'm', conditions)}"


def _bytes(text: str) -> str:
    """Return CEL for a text's most bytes in JSON, where a quote, a backslash, <, >, & or non-ASCII take up to six."""
    return f"size({text}) * ({text}.matches({_ONE_BYTE_EACH}) ? 1 : 6)"
