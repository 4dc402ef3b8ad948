"""Routes of every kind, read into one shape with the API server's defaults filled in."""

import dataclasses
import enum
import ipaddress
from collections.abc import Iterator
from typing import NamedTuple

from ..findings import Place
from ..kube.fields import Malformed, default, mappings, optional, required, section, texts
from ..kube.objects import GATEWAY_GROUP, Json, Manifest
from . import allow_lists, filters, gate_rule, logins

Path = tuple[str | int, ...]


class Compare(enum.StrEnum):
    EXACT = "Exact"
    PREFIX = "PathPrefix"
    REGEX = "RegularExpression"


class Pattern(NamedTuple):
    compare: Compare
    value: str


class Match(NamedTuple):
    """One match of a rule. Two are equal when they are written alike, whatever the order of their headers."""

    path: Pattern | None = None
    method: str | None = None
    headers: tuple[tuple[str, Pattern], ...] = ()
    query: tuple[tuple[str, Pattern], ...] = ()
    allow_list: str | None = None
    """The expression of a header match that admits only some clients. It is not among `headers`."""

    @property
    def clients(self) -> tuple[ipaddress.IPv4Network, ...]:
        """Return the networks that the match's allow-list admits, or none if it takes any client."""
        return allow_lists.networks(self.allow_list) if self.allow_list else ()

    @property
    def prefix(self) -> str:
        """Return the text that a prefix match compares, whole segments at a time. It is empty for the root."""
        return (self.path or ROOT).value.removesuffix("/")

    @property
    def regexes(self) -> list[str]:
        patterns = [self.path, *(pattern for _, pattern in self.headers + self.query)]
        return [pattern.value for pattern in patterns if pattern and pattern.compare is Compare.REGEX]


ROOT = Pattern(Compare.PREFIX, "/")


class ParentRef(NamedTuple):
    group: str
    kind: str
    namespace: str
    name: str
    section: str | None
    port: int | None

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def owner(self) -> tuple[str, str] | None:
        """Return the kind and key of the Gateway or ListenerSet, or None for another parent, as a mesh's Service."""
        has_listeners = self.group == GATEWAY_GROUP and self.kind in ("Gateway", "ListenerSet")
        return (self.kind, self.key) if has_listeners else None


class Reference(NamedTuple):
    """A reference to a backend, a Secret or a CA."""

    group: str
    kind: str
    namespace: str
    name: str
    port: int | None
    weight: int
    at: Path

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def backend(self) -> str:
        return f"{self.key}:{self.port}"


class PathChange(NamedTuple):
    is_prefix: bool
    value: str


class Redirect(NamedTuple):
    status: int
    scheme: str | None
    hostname: str | None
    port: int | None
    path: PathChange | None


class Rewrite(NamedTuple):
    hostname: str | None
    path: PathChange | None


class HeaderChange(NamedTuple):
    on_request: bool
    on_backend: bool
    """True if the change is written on one backendRef, and not on the rule."""
    verb: str
    name: str
    value: str
    at: Path

    @property
    def sets_host(self) -> bool:
        """Tell whether this is the one spelling of a change to Host that a controller which vets rules refuses."""
        return self.on_request and not self.on_backend and (self.verb, self.name) == ("set", "Host")


class Filter(NamedTuple):
    type: str
    on_backend: bool
    at: Path


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Rule:
    index: int
    body: Json
    matches: tuple[Match, ...]
    backends: tuple[Reference, ...]
    revision: str | None = None
    """The revision that the rule shows, if it is the one that a stack adds for its gate."""
    filters: tuple[Filter, ...] = ()
    header_changes: tuple[HeaderChange, ...] = ()
    helpers: tuple[Reference, ...] = ()
    """The backends of mirror and authorisation filters."""
    redirect: Redirect | None = None
    rewrite: Rewrite | None = None
    cors_origins: tuple[str, ...] | None = None

    @property
    def is_gate_rule(self) -> bool:
        return self.revision is not None

    @property
    def shares(self) -> list[Reference]:
        """Return the Services that get some of the rule's requests."""
        return [to for to in self.backends if to.weight and (to.group, to.kind) == ("", "Service") and to.port]

    @property
    def has_auth(self) -> bool:
        return self.auth is not None

    @property
    def auth(self) -> Reference | None:
        """Return the auth Service that is asked before each request goes on, if there is one."""
        return next((helper for helper in self.helpers if "externalAuth" in helper.at), None)

    @property
    def auth_headers(self) -> tuple[str, ...]:
        """Return the headers that the rule's login passes on to the backend."""
        listed = texts(section(self.settings("ExternalAuth"), "http"), "allowedResponseHeaders")
        return tuple(name for name in listed if name != logins.NO_HEADER)

    @property
    def clients(self) -> tuple[ipaddress.IPv4Network, ...]:
        """Return the networks that can reach the rule, or none if any client can."""
        if not all(match.allow_list for match in self.matches):
            return ()
        return tuple(ipaddress.collapse_addresses(network for match in self.matches for network in match.clients))

    def settings(self, type_: str) -> Json:
        """Return the settings of the rule's filter of this type."""
        own = (entry for entry in mappings(self.body, "filters") if entry["type"] == type_)
        return section(next(own, {}), filters.of_type(type_).key)


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class Route:
    manifest: Manifest
    kind: str
    namespace: str
    key: str
    parents: tuple[ParentRef, ...]
    hostnames: tuple[str, ...]
    rules: tuple[Rule, ...]

    @property
    def revision(self) -> str | None:
        """Return the revision that the route's gate rule shows, if it has such a rule."""
        return next((rule.revision for rule in self.rules if rule.revision), None)

    @property
    def only_loads_filters(self) -> bool:
        """Tell whether this is a stack's own route for all of a Gateway's listeners, which serves no user."""
        return not self.hostnames and [rule.revision for rule in self.rules] == [gate_rule.RESERVED]

    def references(self) -> Iterator[tuple[Rule, Reference]]:
        for rule in self.rules:
            for reference in rule.backends + rule.helpers:
                yield rule, reference

    def twin(self, parent: ParentRef) -> ParentRef | None:
        """Return the parentRef that names the same listener in its other home: a Gateway, or its set GATEWAY.TEAM.

        A route that names both stays attached while the listener moves, so one of them may be missing.
        """
        for other in self.parents if parent.section else ():
            names = {ref.kind: ref.name for ref in (parent, other)}
            is_same = (other.namespace, other.section) == (parent.namespace, parent.section)
            if is_same and names.get("ListenerSet", "").startswith(f"{names.get('Gateway')}."):
                return other
        return None

    def place(self, rule: Rule, *path: str | int) -> Place:
        return self.manifest.place("spec", "rules", rule.index, *path)

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"


class RouteRule(NamedTuple):
    """One rule of a route, as the subject of a finding."""

    route: Route
    rule: Rule

    @property
    def key(self) -> str:
        return self.route.key


def read_route(manifest: Manifest) -> Route:
    """Read a route of any kind. Raise Malformed if it breaks its schema."""
    kind, namespace, spec = manifest.kind, manifest.namespace, section(manifest.body, "spec")
    bodies: list[Json] = [{}] if kind == "HTTPRoute" and spec.get("rules") is None else mappings(spec, "rules")
    parents = tuple(read_parent(parent, namespace) for parent in mappings(spec, "parentRefs"))
    rules = tuple(_rule(kind, namespace, index, body) for index, body in enumerate(bodies))
    return Route(manifest, kind, namespace, manifest.key, parents, texts(spec, "hostnames"), rules)


def read_parent(body: Json, namespace: str) -> ParentRef:
    return ParentRef(
        default(body, "group", GATEWAY_GROUP),
        default(body, "kind", "Gateway"),
        default(body, "namespace", namespace),
        required(body, "name", str),
        optional(body, "sectionName", str),
        optional(body, "port", int),
    )


def read_reference(body: Json, kind: str, namespace: str, at: Path) -> Reference:
    return Reference(
        default(body, "group", ""),
        default(body, "kind", kind),
        default(body, "namespace", namespace),
        required(body, "name", str),
        optional(body, "port", int),
        default(body, "weight", 1),
        at,
    )


def _rule(kind: str, namespace: str, index: int, body: Json) -> Rule:
    backends = []
    written: list[tuple[Json, Path]] = [(entry, ("filters", at)) for at, entry in enumerate(mappings(body, "filters"))]
    for position, backend in enumerate(mappings(body, "backendRefs")):
        backends.append(read_reference(backend, "Service", namespace, ("backendRefs", position)))
        for number, entry in enumerate(mappings(backend, "filters")):
            written.append((entry, ("backendRefs", position, "filters", number)))
    rule = Rule(index, body, _matches(kind, body), tuple(backends), gate_rule.revision_of(body) or None)
    for entry, at in written:
        rule = _with_filter(rule, entry, namespace, at)
    return rule


def _with_filter(rule: Rule, body: Json, namespace: str, at: Path) -> Rule:
    entry = Filter(required(body, "type", str), at[0] == "backendRefs", at)
    rule = dataclasses.replace(rule, filters=(*rule.filters, entry))
    type_ = filters.of_type(entry.type)
    key, settings = type_.key, section(body, type_.key)
    if type_.changes_headers:
        changes = _header_changes(entry, settings, (*at, key))
        return dataclasses.replace(rule, header_changes=(*rule.header_changes, *changes))
    if entry.on_backend:
        return rule
    if type_.has_backend:
        helper = read_reference(section(settings, "backendRef"), "Service", namespace, (*at, key, "backendRef"))
        if entry.type == "ExternalAuth":  # Users know their own Service, whose pods and grants the twin shares.
            helper = helper._replace(name=helper.name.removesuffix(logins.TWIN_SUFFIX))
        return dataclasses.replace(rule, helpers=(*rule.helpers, helper))
    if entry.type == "CORS":
        return dataclasses.replace(rule, cors_origins=texts(settings, "allowOrigins"))
    hostname, path = optional(settings, "hostname", str), _path_change(section(settings, "path"))
    if entry.type == "URLRewrite":
        return dataclasses.replace(rule, rewrite=Rewrite(hostname, path))
    if entry.type == "RequestRedirect":
        scheme, port = optional(settings, "scheme", str), optional(settings, "port", int)
        redirect = Redirect(default(settings, "statusCode", 302), scheme, hostname, port, path)
        return dataclasses.replace(rule, redirect=redirect)
    return rule


def _header_changes(entry: Filter, settings: Json, at: Path) -> Iterator[HeaderChange]:
    on_request = entry.type.startswith("Request")
    for verb in ("set", "add"):
        for index, header in enumerate(mappings(settings, verb)):
            name, value = required(header, "name", str), required(header, "value", str)
            yield HeaderChange(on_request, entry.on_backend, verb, name, value, (*at, verb, index))
    for index, name in enumerate(texts(settings, "remove")):
        yield HeaderChange(on_request, entry.on_backend, "remove", name, "", (*at, "remove", index))


def _path_change(body: Json) -> PathChange | None:
    if not body:
        return None
    is_prefix = body.get("type") == "ReplacePrefixMatch"
    return PathChange(is_prefix, required(body, "replacePrefixMatch" if is_prefix else "replaceFullPath", str))


def _matches(kind: str, rule: Json) -> tuple[Match, ...]:
    if kind == "HTTPRoute" and rule.get("matches") is None:
        return (Match(ROOT),)
    read = _grpc_match if kind == "GRPCRoute" else _http_match
    return tuple(read(match) for match in mappings(rule, "matches")) or (Match(),)


def _http_match(body: Json) -> Match:
    path, headers = section(body, "path"), _named_patterns(body, "headers")
    listed = next((header for header in headers if _is_allow_list(*header)), None)
    return Match(
        Pattern(_compare(path, Compare.PREFIX), default(path, "value", "/")),
        optional(body, "method", str),
        tuple(header for header in headers if header is not listed),
        _named_patterns(body, "queryParams"),
        listed[1].value if listed else None,
    )


def _is_allow_list(name: str, pattern: Pattern) -> bool:
    is_candidate = name.lower() == allow_lists.HEADER and pattern.compare is Compare.REGEX
    return is_candidate and bool(allow_lists.networks(pattern.value))


def _grpc_match(body: Json) -> Match:
    """Read a gRPC match as a match of the path /SERVICE/METHOD."""
    call = section(body, "method")
    compare = _compare(call, Compare.EXACT)
    service, method = optional(call, "service", str), optional(call, "method", str)
    if service is None and method is None:
        path = None
    elif compare is Compare.REGEX or service is None:
        path = Pattern(Compare.REGEX, f"/{service or '.+'}/{method or '.+'}")
    else:
        path = Pattern(Compare.EXACT if method else Compare.PREFIX, f"/{service}/{method or ''}")
    return Match(path, headers=_named_patterns(body, "headers"))


def _named_patterns(match: Json, key: str) -> tuple[tuple[str, Pattern], ...]:
    patterns = []
    for entry in mappings(match, key):
        pattern = Pattern(_compare(entry, Compare.EXACT), required(entry, "value", str))
        patterns.append((required(entry, "name", str), pattern))
    return tuple(sorted(patterns))


def _compare(body: Json, fallback: Compare) -> Compare:
    try:
        return Compare(default(body, "type", fallback.value))
    except ValueError:
        raise Malformed("type") from None
