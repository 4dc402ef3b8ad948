"""How Cilium joins equal matches, as CEL. It lists the backends of them all in one entry of the route table."""

from . import cel

HEAVIEST_JOINED = 50_000
"""The largest weight that is safe to join: all the backends that fit in a Gateway then add up to less than 2³²."""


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
