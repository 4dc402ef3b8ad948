"""What one route may not hold, as CEL for its team's policy.

Cilium accepts all of these. Then its operator, its agent or Envoy fails on them, and no change of any team goes live.
"""

import collections
import itertools
from collections.abc import Iterator, Sequence

from ....kube import cel
from ....routing import allow_lists, headers, regexes
from .. import capacity, stalls
from . import OwnListener, count_tables, entries, program_size

Check = tuple[str, str]
"""An expression that must hold, and the message for when it does not."""

_STALLS = "Envoy would refuse the route table that all teams share."
_PLAIN_HEADER_VALUE = r"r'^([^%\x00\r\n]|%%)*$'"
_COMPUTED_VALUES = sorted(set(headers.FORWARDED.values()))
_REMOVABLE_HEADER = r"r'^[^:\x00\r\n][^\x00\r\n]*$'"
_ONE_LINE = r"r'^[^\x00\r\n]*$'"
_HOST = "'^(?i)host$'"
# Cilium makes regular expressions of these, which must stay within Envoy's RE2 program size of 100.
_LONGEST_LONE_METHOD = 85
_LONGEST_WILDCARD_ORIGIN = 100
_LARGEST_ROUTE = capacity.ETCD_LIMIT // 4
_ALL_RULES = cel.optional("object.spec.rules")


def variables() -> dict[str, str]:
    """Return the variables that these checks need. They go after the policy's `parents`, `hostnames` and `rules`."""
    # Cilium gives a route whose parent is a Service to the same Envoy.
    in_mesh = f"{cel.optional('object.spec.parentRefs')}.exists(p, has(p.kind) && p.kind == 'Service')"
    is_delicate, keys = entries.is_delicate("r"), entries.keys("object.kind", "r")
    return {
        "proxied": f"size(variables.parents) > 0 || {in_mesh} ? {_ALL_RULES} : []",
        "delicateMatches": f"variables.proxied.map(r, {is_delicate}, {keys})",
        "patterns": f"variables.proxied.map(r, has(r.matches), r.matches.map(m, {_patterns()}))",
    }


def checks(
    team: str, listeners: Sequence[OwnListener], *, may_use_regex: bool, has_allow_lists: bool
) -> Iterator[Check]:
    yield from _filter_checks()
    yield from _weight_checks(listeners)
    yield _size_check(listeners)
    yield from _regex_checks(team, may_use_regex, has_allow_lists)
    has_backoff = f"!has(r.retry) || !has(r.retry.backoff) || !r.retry.backoff.matches('^{stalls.ZERO_DURATION}$')"
    yield f"variables.proxied.all(r, {has_backoff})", f"A retry's backoff must be above zero, or left out. {_STALLS}"
    limits = ", ".join(f"{field} up to {most}" for field, most in stalls.LARGEST_NUMBERS.items())
    yield (
        _all_filters(" && ".join(_is_within(*limit) for limit in stalls.LARGEST_NUMBERS.items()), _ALL_RULES),
        f"Cilium would read no route at all, for a number is negative or too large. It takes {limits}.",
    )


def _is_within(field: str, most: int) -> str:
    holders = itertools.accumulate(field.split("."), "{}.{}".format)
    is_absent = " || ".join(f"!has(f.{holder})" for holder in holders)
    return f"({is_absent} || f.{field} >= 0 && f.{field} <= {most})"


def _filter_checks() -> Iterator[Check]:
    yield (
        _all_modifiers(_all_written(f"e.value.matches({_PLAIN_HEADER_VALUE}) || e.value in {_COMPUTED_VALUES}")),
        f"A header's value must be one line, with each % written as %%. {_STALLS}",
    )
    removable = cel.every("m.remove", "n", f"n.matches({_REMOVABLE_HEADER}) && !n.matches({_HOST})")
    yield (
        _all_modifiers(f"{_all_written(f'!e.name.matches({_HOST})')} && {removable}"),
        f"A filter may not set or remove Host or a pseudo-header; use URLRewrite's hostname. {_STALLS}",
    )
    one_line = f"{entries.NEW_PATHS}.all(paths, paths.all(path, path.matches({_ONE_LINE})))"
    yield _all_filters(one_line), f"A redirect's or rewrite's path must be one line. {_STALLS}"
    short_origin = f"!o.contains('*') || size(o) <= {_LONGEST_WILDCARD_ORIGIN}"
    yield (
        _all_filters(f"!has(f.cors) || {cel.every('f.cors.allowOrigins', 'o', short_origin)}"),
        f"A CORS origin with a * may have up to {_LONGEST_WILDCARD_ORIGIN} characters. {_STALLS}",
    )


def _weight_checks(listeners: Sequence[OwnListener]) -> Iterator[Check]:
    # Cilium drops a backend that it cannot resolve, and Envoy refuses weights that then add up to 0.
    idle = "size(r.backendRefs.filter(b, has(b.weight) && b.weight == 0))"
    yield (
        f"variables.proxied.all(r, !has(r.backendRefs) || {idle} == 0"
        f" || ({idle} == 1 && size(r.backendRefs) > 1 && object.kind != 'TLSRoute'))",
        "Leave out backends of weight 0: a rule may keep one beside a backend that gets traffic, "
        f"and a TLSRoute none. {_STALLS}",
    )
    equal = cel.total("variables.delicateMatches", "others", f"size(others.filter(n, {cel.same_items('m', 'n')}))")
    repeats = [
        f"variables.hostnames.exists(h, size(variables.hostnames.filter(g, {cel.covers('g', 'h')})) > 1)",
        f"variables.delicateMatches.exists(matches, matches.exists(m, {equal} > 1))",
    ]
    # All plain HTTP listeners share one route table.
    plain = [listener for listener in listeners if listener.protocol == "HTTP"]
    counts = collections.Counter((listener.gateway, listener.host) for listener in plain)
    if twins := [listener.name for listener in plain if counts[listener.gateway, listener.host] > 1]:
        named = f"variables.parents.filter(p, p.sectionName in {cel.literal(twins)})"
        repeats.append(f"variables.parents.exists(p, !has(p.sectionName)) || size({named}) > 1")
    yield (
        f"size(variables.delicateMatches) == 0 || !({' || '.join(repeats)})",
        "Name each hostname once, each match once, and one port of plain HTTP; "
        f"or keep weights from 1 to {entries.HEAVIEST_JOINED}. {_STALLS}",
    )


def _size_check(listeners: Sequence[OwnListener]) -> Check:
    hosts = {listener.host for listener in listeners}
    names = f"(size(variables.hostnames) > 0 ? size(variables.hostnames) : {max(len(hosts), 1)})"
    size = entries.route_bytes("variables.rules")
    return (
        f"{size} * {names} * {count_tables(listeners)} <= {_LARGEST_ROUTE}",
        f"This route would take more than {_LARGEST_ROUTE // 1024} KiB, a quarter of the Envoy configuration that all "
        "teams share. Each match repeats its rule's filters on each hostname: use fewer, or shorter header values.",
    )


def _regex_checks(team: str, may_use_regex: bool, has_allow_lists: bool) -> Iterator[Check]:
    short_method = f"has(m.method.service) || !has(m.method.method) || size(m.method.method) <= {_LONGEST_LONE_METHOD}"
    yield (
        f"object.kind != 'GRPCRoute' || {_all_matches(f'!has(m.method) || {short_method}')}",
        f"A gRPC method of over {_LONGEST_LONE_METHOD} characters needs its service named. {_STALLS}",
    )
    if not may_use_regex:
        yield (
            _all_matches(_has_no_regex(but_allow_list=has_allow_lists), "variables.rules"),
            f"The team {team} may not match by RegularExpression. "
            f"Use Exact or PathPrefix, or ask the platform for teams.{team}.regex.",
        )
    limit = regexes.MAX_PROGRAM_SIZE
    is_small = f"{program_size.is_readable('pattern')} && {program_size.size_bound('pattern')} <= {limit}"
    yield (
        _all_patterns(f"pattern.matches(r'{allow_lists.FORM}') || {is_small}"),
        f"A regular expression must surely stay within RE2's program size of {limit}. Replace counts "
        r"such as {36} with +, or split it over several matches. Keep to ASCII, to \d, \s, \w and \b, to the flag i, "
        f"and to one counted group. {_STALLS}",
    )
    # For a pattern that does not compile, the API server's own error tells why.
    yield _all_patterns("size([''.matches(pattern)]) == 1"), "A regular expression must be in RE2's syntax."


def _all_matches(condition: str, rules: str = "variables.proxied") -> str:
    return f"{rules}.all(r, {cel.every('r.matches', 'm', condition)})"


def _all_patterns(condition: str) -> str:
    return f"variables.patterns.all(rule, rule.all(match, match.all(pattern, {condition})))"


def _patterns() -> str:
    """Return CEL for the regular expressions of the match `m`."""
    named = f"{cel.joined('m.headers', 'm.queryParams')} + {cel.present('m.path')}"
    is_call = "object.kind == 'GRPCRoute' && has(m.method) && m.method.type == 'RegularExpression'"
    return (
        f"({named}).map(e, e.type == 'RegularExpression', string(e.value))"
        f" + ({is_call} ? [{entries.call_pattern()}] : [])"
    )


def _all_filters(condition: str, rules: str = "variables.proxied") -> str:
    return f"{rules}.all(r, {entries.HOLDERS}.all(b, {cel.every('b.filters', 'f', condition)}))"


def _all_modifiers(condition: str) -> str:
    return _all_filters(f"{entries.MODIFIERS}.all(m, {condition})")


def _all_written(condition: str) -> str:
    return f"{entries.WRITTEN}.all(e, {condition})"


def _has_no_regex(*, but_allow_list: bool) -> str:
    """Return CEL that refuses regular expressions in the match `m`, except those for any path or any header value."""

    def plain(field: str) -> str:
        return f"(!has({field}.type) || {field}.type != 'RegularExpression')"

    header = f"{plain('e')} || e.value == '.*'"
    if but_allow_list:
        header += f" || (e.name == '{allow_lists.HEADER}' && e.value.matches(r'{allow_lists.FORM}'))"
    return " && ".join(
        [
            f"(!has(m.path) || {plain('m.path')} || m.path.value == '/.*')",
            f"(object.kind != 'GRPCRoute' || !has(m.method) || {plain('m.method')})",
            cel.every("m.headers", "e", header),
            cel.every("m.queryParams", "e", plain("e")),
        ]
    )
