"""Keeps routes from outgrowing a Gateway together, as CEL. `params` is the Gateway's CiliumEnvoyConfig.

Cilium writes that object a moment after each route, so a route may take only a small part of the room that is left.
"""

from collections.abc import Sequence

from ....kube import cel
from ....kube.cel import SPEC_CHANGES, named, refusal
from ....kube.objects import Json
from .. import capacity
from . import OwnListener, count_tables, entries, siblings

_PARTS = 16
_RESERVE = 65_536
"""The bytes that stay free for the platform's own listeners and routes."""
_LOGIN_FILTER = "envoy.filters.http.ext_authz/"
_LOGIN_OFF = 150
"""The bytes that each entry of a route table takes to turn one login's filter off, besides the filter's name."""


def spec(listeners: Sequence[OwnListener], most_hosts: int) -> Json:
    """Return the room policy's part of a spec. `most_hosts` is the number of hosts of the team that has most."""
    chains = "params.spec.resources.map(l, has(l.filterChains), l.filterChains)"
    managers = "c.filters.map(f, has(f.typedConfig.httpFilters), f.typedConfig.httpFilters)"
    login_names = f"filters.map(f, f.name.startsWith('{_LOGIN_FILTER}'), string(f.name))"
    first_chain = cel.let("c", "variables.chains[0][0]", f"({managers} + [[]]).map(filters, {login_names})[0]")
    variables = {
        "text": "'%s'.format([params.spec])",
        # JSON takes six bytes for each of these characters.
        "used": r"size(variables.text) + 5 * size(variables.text.findAll(r'[^ -%\x27-;=?-~]'))",
        "free": f"{capacity.ETCD_LIMIT - _RESERVE} - variables.used",
        "chains": chains,
        "liveLogins": f"size(variables.chains) > 0 ? {first_chain} : []",
        "loginBytes": cel.total("variables.liveLogins", "name", f"size(name) + {_LOGIN_OFF}"),
        "growth": cel.let(
            "sizes",
            f"(request.operation == 'CREATE' ? [object] : [object, oldObject]).map(o, {_size(listeners, most_hosts)})",
            "size(sizes) == 1 ? sizes[0] : sizes[0] - sizes[1]",
        ),
    }
    full = (
        f"The Gateway {listeners[0].gateway} has too little room left in the Envoy configuration that all teams share."
        " Make this route smaller, remove others, or ask the platform for another Gateway."
    )
    fits = (
        f"variables.growth <= 0 || variables.used < {capacity.ETCD_LIMIT // 4}"
        f" || variables.growth * {_PARTS} <= variables.free"
    )
    on_gateway = f"size({siblings.parents('own', listeners[0])}) > 0"
    return {
        # Each team's own policy bounds a route whatever becomes of this one.
        "failurePolicy": "Ignore",
        "matchConditions": named({"spec-changes": SPEC_CHANGES, "on-gateway": on_gateway}),
        "variables": named(variables),
        "validations": [refusal(fits, full)],
        "paramKind": {"apiVersion": "cilium.io/v2", "kind": "CiliumEnvoyConfig"},
    }


def _size(listeners: Sequence[OwnListener], most_hosts: int) -> str:
    """Return CEL for the bytes that the route `o` takes in this Gateway's configuration."""
    rules, hostnames = cel.optional("o.spec.rules"), f"size({cel.optional('o.spec.hostnames')})"
    names = f"{hostnames} > 0 ? {hostnames} : parents.all(p, has(p.sectionName)) ? size(parents) : {most_hosts}"
    size = f"{entries.route_bytes(rules, 'variables.loginBytes')} * ({names}) * {count_tables(listeners)}"
    return cel.let("parents", siblings.parents("own", listeners[0], "o"), f"size(parents) == 0 ? 0 : {size}")
