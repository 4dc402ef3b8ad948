"""What a route adds to its Gateway's Envoy configuration, as CEL, by the sizes of controllers/cilium/capacity.py."""

from ..controllers.cilium import capacity
from . import cel

_ONE_BYTE_EACH = r"r'^[ !#-%\x27-;=?-\[\]-~]*$'"
_MODIFIERS = ("f.requestHeaderModifier", "f.responseHeaderModifier")


def route_bytes(rules: str, of_logins: str = "0") -> str:
    """Return CEL for a route's bytes per hostname and route table. `of_logins` is what logins add to each entry."""
    return cel.total(rules, "r", _rule_bytes(of_logins))


def _rule_bytes(of_logins: str) -> str:
    named = f"{capacity.HEADER_CHANGE} + size(e.name) + {_bytes('e.value')}"
    written = [cel.total_of(f"m.{verb}", "e", named) for verb in ("set", "add")]
    modifier = " + ".join([*written, cel.total_of("m.remove", "n", f"{_bytes('n')} + 3")])
    parts = [f"(has({field}) ? {cel.let('m', field, modifier)} : 0)" for field in _MODIFIERS]
    lists = " + ".join(
        cel.total_of(f"f.cors.{key}", "o", "size(o) + 13") for key in ("allowOrigins", "allowHeaders", "exposeHeaders")
    )
    parts.append(f"(has(f.cors) ? {capacity.CORS} + {lists} : 0)")
    for change in ("f.requestRedirect", "f.urlRewrite"):
        new_path = " + ".join(
            f"(has({path}) ? {_bytes(path)} : 0)"
            for path in (f"{change}.path.replaceFullPath", f"{change}.path.replacePrefixMatch")
        )
        parts.append(f"(has({change}) && has({change}.path) ? {new_path} : 0)")
    of_filter = " + ".join([str(capacity.FILTER), *parts])
    holders = f"([r] + {cel.optional('r.backendRefs')})"
    action = cel.total(holders, "b", f"{capacity.ENTRY} + {cel.total_of('b.filters', 'f', of_filter)}")
    path = "(has(m.path) && has(m.path.value) ? size(m.path.value) : 0)"
    conditions = " + ".join([path, cel.total_of("m.headers", "e", named), cel.total_of("m.queryParams", "e", named)])
    count = "(has(r.matches) && size(r.matches) > 0 ? size(r.matches) : 1)"
    return f"({action} + {of_logins}) * {count} + {cel.total_of('r.matches', 'm', conditions)}"


def _bytes(text: str) -> str:
    """Return CEL for a text's most bytes in JSON, where a quote, a backslash, <, >, & or non-ASCII take up to six."""
    return f"size({text}) * ({text}.matches({_ONE_BYTE_EACH}) ? 1 : 6)"
