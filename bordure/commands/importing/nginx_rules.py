"""Turns the paths of one nginx host into the rules of an app."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...controllers.cilium.versions import Since
from ...ingress import answers, trials
from ...ingress.locations import Location, Upstream
from ...ingress.servers import Nginx, Server
from ...kube.objects import Json
from ...kube.version import Version
from ...plan.metadata import without_empty
from ...routing import regexes
from ...routing.headers import Changes
from .obstacles import Obstacle

_LITERAL = r"/[-\w/.~]*"
_TAILS = r"\(/\|\$\)\(\.\*\)|\(\$\|/\)\(\.\*\)|/?\??\(\.[*+]\)|\(/\.\*\)\??|\(/\|\$\)|/?\.\*"
_PREFIXED = re.compile(rf"(?P<prefix>({_LITERAL}?)?)(?P<tail>{_TAILS})\$?")
_PATH = re.compile(r"(?!.*(//|/\.\.?(/|$)|%2[fF]))/([-A-Za-z0-9/._~!$&'()+,;=:@]|%[0-9a-fA-F]{2})*")
_REDIRECTING = ("permanent-redirect", "temporal-redirect", "rewrite-target", "configuration-snippet", "server-snippet")
_CORS_METHODS = "GET, PUT, POST, DELETE, PATCH, OPTIONS"
_CORS_HEADERS = (
    "DNT,Keep-Alive,User-Agent,X-Requested-With,If-Modified-Since,Cache-Control,Content-Type,Range,Authorization"
)


class ImportedRule(NamedTuple):
    """A rule in the short form, together with the parts that only a route's own YAML can express."""

    short: Json
    upstreams: tuple[tuple[Upstream, int | None], ...] = ()
    path_regex: str | None = None
    header_regex: tuple[str, str] | None = None
    whole_path: str | None = None
    """The path that replaces the request's whole path, in the rule's redirect or rewrite."""

    @property
    def is_short(self) -> bool:
        return not (self.path_regex or self.header_regex or self.whole_path)


class Loss(NamedTuple):
    location: Location
    message: str
    fix: str
    annotations: Sequence[str]


class _Strip(NamedTuple):
    prefix: str
    new_prefix: str
    origin: str
    """The target's scheme and host if it is a URL, to which nginx then redirects. Otherwise it is empty."""


def _reachable(server: Server) -> list[Location]:
    """Return the locations that forward or redirect, and that no earlier regular expression hides."""
    found = []
    for location in server.locations:
        if not (location.upstream or location.redirect):
            continue
        paths = trials.sample_paths(server, location) if server.is_regex else ()
        nearby = (*paths, f"{paths[0]}x", f"{paths[0]}-") if paths else ()
        if not paths or any(answers.find(server, path) is location for path in nearby):
            found.append(location)
    return found


class HostRules:
    def __init__(self, cilium: Version, nginx: Nginx, server: Server) -> None:
        self._cilium = cilium
        self._nginx = nginx
        self._server = server
        self.locations = _reachable(server)
        redirects = any(map(server.redirects_plain_http, self.locations or [server.root]))
        self.has_tls = bool(server.with_tls or server.secret or redirects)
        self.has_both_schemes = self.has_tls and not redirects
        expressions = self.locations if server.is_regex else []
        self._strips = {location: strip for location in expressions if (strip := _strip(location))}
        self._lengths = _lengths(expressions)
        self.losses: list[Loss] = []
        self.by_location: dict[Location, list[ImportedRule]] = {}
        if server.is_passthrough and server.root.upstream:
            self._has_number(server.root, server.root.upstream)
        for location, rules in () if server.is_passthrough else self._rules():
            self.by_location.setdefault(location, []).extend(rules)

    def obstacles(self) -> Iterator[Obstacle]:
        """Yield an obstacle for each dropped path whose requests could fall to the backend of another path.

        A host that has lost all its paths could not be served at all, so that has no waiver.
        """
        if not any(self.by_location.values()):
            yield from (Obstacle(None, message, location.place, fix) for location, message, fix, _ in self.losses)
        forwarding = [found for found, rules in self.by_location.items() if any(rule.upstreams for rule in rules)]
        for location, message, fix, _ in self.losses:
            above = (other for other in forwarding if self._server.is_regex or location.path.startswith(other.path))
            if not self.by_location.get(location) and (other := next(above, None)):
                reason = f"{message}, so its requests may fall to {other.path}"
                yield Obstacle(f"path:{location.path}", reason, location.place, fix)

    def _rules(self) -> Iterator[tuple[Location, list[ImportedRule]]]:
        server = self._server
        if server.redirects_to:
            status = self._status(answers.redirect_status(self._nginx.controller))
            yield server.root, [ImportedRule({"redirect": {"host": server.redirects_to, "status": status}})]
            return
        if server.app_root and _PATH.fullmatch(server.app_root):
            yield server.root, [ImportedRule({"exactPath": "/", "redirect": {"path": server.app_root}})]
        taken = [{"exactPath": "/"}] if server.app_root else []
        for location in self.locations:
            if (rule := self._matching(location)) and (rule.path_regex or rule.short not in taken):
                taken.append(rule.short)
                yield location, list(self._acting(location, rule))
                bare = location.path.removesuffix("/")
                if bare and bare != location.path and answers.find(server, bare) is None:
                    redirect = {"path": location.path, "status": 301}
                    yield location, [ImportedRule({"exactPath": bare, "redirect": redirect})]

    def _lose(self, location: Location, what: str, fix: str, *annotations: str) -> None:
        self.losses.append(Loss(location, f"the path {location.path} of {location.ingress} {what}", fix, annotations))

    def _matching(self, location: Location) -> ImportedRule | None:
        path, key = location.path, "exactPath" if location.is_exact else "path"
        if self._server.is_regex:
            if (prefix := self._as_prefix(location)) is None:
                return self._by_regex(location)
            path, key = prefix, "path"
        if not _PATH.fullmatch(path):
            self._lose(location, "is left out, since a route cannot hold it", "Correct it, or write its rule by hand.")
            return None
        return ImportedRule({} if (key, path) == ("path", "/") else {key: path})

    def _as_prefix(self, location: Location) -> str | None:
        """Return the prefix that stands for this regular expression, or None if it must stay one.

        Cilium tries expressions first and strips only prefixes, so a path above a stripped prefix must be a prefix too.
        """
        if location in self._strips:
            return self._strips[location].prefix
        found = _PREFIXED.fullmatch(location.path)
        if not found and not re.fullmatch(_LITERAL, location.path):
            return None
        prefix = (found["prefix"] or "/") if found else location.path
        start = prefix.lower().removesuffix("/")
        is_above = any(strip.prefix.lower().startswith(start) for strip in self._strips.values())
        return prefix if is_above or prefix == "/" else None

    def _by_regex(self, location: Location) -> ImportedRule | None:
        """Match the path by a regular expression, padded so that Cilium's order, which goes by length, is nginx's."""
        expression = f"(?i){'^' * (self._lengths[location] - len(location.path))}(?:{location.path}).*"
        if regexes.syntax_error(expression) or regexes.program_size(expression) > regexes.MAX_PROGRAM_SIZE:
            fix = "Write it more simply, by hand."
            self._lose(location, "is left out, since Envoy's RE2 cannot run it", fix, "use-regex", "rewrite-target")
            return None
        return ImportedRule({}, path_regex=expression)

    def _acting(self, location: Location, rule: ImportedRule) -> Iterator[ImportedRule]:
        if location.redirect:
            yield from self._redirecting(location, rule, *location.redirect)
        elif (strip := self._strips.get(location)) and strip.origin:
            # In a redirect, Cilium takes the prefix / for no more than that one character.
            path = f"{strip.new_prefix}/" if strip.prefix == "/" else strip.new_prefix
            for redirecting in self._redirecting(location, rule, 302, f"{strip.origin}$request_uri"):
                redirecting.short["redirect"] |= {"path": path} if strip.new_prefix != strip.prefix else {}
                yield redirecting
        elif location.rewrite and location.rewrite.startswith(("http://", "https://")):
            yield from self._redirecting(location, rule, 302, location.rewrite)
        elif location.upstream:
            changes = without_empty(
                requestHeaders=_header_changes(location.request_headers),
                responseHeaders=_header_changes(location.response_headers),
                cors=self._cors(location),
            )
            rule = self._rewriting(location, rule._replace(short=rule.short | changes))
            yield from self._forwarding(location, location.upstream, rule)

    def _redirecting(self, location: Location, rule: ImportedRule, status: int, url: str) -> Iterator[ImportedRule]:
        base = url.removesuffix("$request_uri")
        found = re.fullmatch(r"(?:(https?)://(?:\$host|([a-zA-Z0-9.-]+))(?::(\d{1,5}))?)?(/[^$\s]*)?", base)
        if not found or (base != url and found[4] not in (None, "/")) or not (found[2] or found[4]):
            fix = "Redirect in the application."
            self._lose(location, f"is left out, since a route cannot redirect to {url}", fix, *_REDIRECTING)
            return
        scheme, port = None if self.has_both_schemes else found[1], found[3] and int(found[3])
        redirect = without_empty(scheme=scheme, host=found[2], port=port, status=self._status(status))
        yield _with_path(rule, "redirect", redirect, (found[4] or "/") if base == url else None)

    def _status(self, status: int) -> int:
        """Return the nearest redirect status that this Cilium supports."""
        known = (301, 302, 303, 307, 308) if self._cilium >= Since.REDIRECT_CODES else (301, 302)
        return status if status in known else 301 if status == 308 else 302

    def _rewriting(self, location: Location, rule: ImportedRule) -> ImportedRule:
        rewrite, whole = {}, None
        if (host := location.get("upstream-vhost")) and re.fullmatch(r"[a-zA-Z0-9.-]+", host):
            rewrite["host"] = host
        elif host:
            fix = "Have the backend take either."
            self._lose(location, f"keeps its Host, since {host} is no plain name", fix, "upstream-vhost")
        if strip := self._strips.get(location):
            rewrite |= {"path": strip.new_prefix} if strip.new_prefix != strip.prefix else {}
        elif location.rewrite and _PATH.fullmatch(location.rewrite) and "$" not in location.rewrite:
            whole = location.rewrite
        elif location.rewrite and not (location.rewrite == "/$1" and re.fullmatch(r"/\(.*\.\*\)", location.path)):
            fix = "A route can replace only a prefix, or the whole path. Have the backend take the path as it is."
            self._lose(location, f"is no longer rewritten to {location.rewrite}", fix, "rewrite-target")
        return _with_path(rule, "rewrite", rewrite, whole) if rewrite or whole else rule

    def _cors(self, location: Location) -> Json:
        if not (origins := [origin.lower().removesuffix("/") for origin in location.cors_origins]):
            return {}
        if self._cilium < Since.CORS:
            what = f"loses CORS, which Cilium {self._cilium} does not have"
            self._lose(location, what, "Upgrade Cilium.", "enable-cors")
            return {}
        age = location.get("cors-max-age")
        return without_empty(
            origins=["*"] if "*" in origins else origins,
            methods=[method.upper() for method in location.listed("cors-allow-methods", _CORS_METHODS)],
            headers=location.listed("cors-allow-headers", _CORS_HEADERS),
            exposeHeaders=location.listed("cors-expose-headers"),
            # Browsers refuse credentials beside nginx's *, so they never worked.
            credentials=("*" not in origins and location.is_on("cors-allow-credentials", default=True)) or None,
            maxAge=max(int(age), 1) if age.isdecimal() else 1_728_000,
        )

    def _has_number(self, location: Location, upstream: Upstream) -> bool:
        """Return whether the port's number is known, as a route needs it. If not, the path is lost."""
        if isinstance(upstream.port, str):
            fix = "Add the Service to the input, or write the port's number."
            self._lose(location, f"is left out, since the number of the port {upstream} is not known", fix)
        return isinstance(upstream.port, int)

    def _forwarding(self, location: Location, main: Upstream, rule: ImportedRule) -> Iterator[ImportedRule]:
        canary = self._nginx.canaries.get(main)
        if not all(self._has_number(location, to) for to in (main, canary.upstream if canary else None) if to):
            return
        if canary is None or canary.upstream is None:
            yield rule._replace(upstreams=((main, None),))
            return
        weights = answers.canary_weights(main, canary)
        for matching, is_canary in _canary_matches(canary, rule):
            yield matching._replace(upstreams=((canary.upstream if is_canary else main, None),))
        shares = ((upstream, share if len(weights) > 1 else None) for upstream, share in weights.items() if upstream)
        yield rule._replace(upstreams=tuple(shares))


def _canary_matches(canary: Location, rule: ImportedRule) -> Iterator[tuple[ImportedRule, bool]]:
    """Yield the rule narrowed to each header or cookie that the canary reads, and whether that chooses the canary.

    Where a request matches two of them, the first wins.
    """
    words = (("always", True), ("never", False))
    if header := canary.get("canary-by-header"):
        if value := canary.get("canary-by-header-value"):
            yield rule._replace(short=rule.short | {"headers": {header: value}}), True
        elif expression := canary.get("canary-by-header-pattern"):
            yield rule._replace(header_regex=(header, f".*(?:{expression}).*")), True
        else:
            for word, is_canary in words:
                yield rule._replace(short=rule.short | {"headers": {header: word}}), is_canary
    if cookie := re.escape(canary.get("canary-by-cookie")):
        for word, is_canary in words:
            yield rule._replace(header_regex=("cookie", f"(.*; ?)?{cookie}={word}(;.*)?")), is_canary


def _lengths(locations: Sequence[Location]) -> dict[Location, int]:
    """Return the length to which each location's expression is padded.

    It is longer than each later one that may overlap it, since Cilium would break a tie by the routes' ages.
    """
    starts = {location: _fixed_start(location.path) for location in locations}
    lengths: dict[Location, int] = {}
    for location in reversed(locations):
        own = starts[location]
        rivals = (n for other, n in lengths.items() if own.startswith(starts[other]) or starts[other].startswith(own))
        lengths[location] = max(len(location.path), 1 + max(rivals, default=0))
    return lengths


def _fixed_start(expression: str) -> str:
    found = re.match(r"[-\w/~]*(?![?*{])", expression)
    return found[0].lower() if found and "|" not in re.sub(r"\([^()]*\)", "", expression) else ""


def _strip(location: Location) -> _Strip | None:
    """Describe the location's rewrite if it only swaps one fixed prefix for another. Otherwise return None."""
    found, target = _PREFIXED.fullmatch(location.path), location.rewrite or ""
    if found and ".*)" in found["tail"].replace("+", "*") and not location.redirect:
        new = re.fullmatch(rf"(https?://[^/$]+)?({_LITERAL})?\${found['tail'].count('(')}", target)
        if new and _PATH.fullmatch(prefix := found["prefix"].removesuffix("/") or "/"):
            strip = _Strip(prefix, (new[2] or "").removesuffix("/") or "/", new[1] or "")
            # Cilium cannot take a prefix off in a redirect: /old/a would lead to //a.
            return None if strip.origin and strip.new_prefix == "/" != prefix else strip
    return None


def _with_path(rule: ImportedRule, key: str, settings: Json, whole: str | None) -> ImportedRule:
    """Give the rule a redirect or a rewrite. The short form can replace a whole path only after `exactPath`."""
    if whole and "exactPath" in rule.short and _PATH.fullmatch(whole):
        settings, whole = settings | {"path": whole}, None
    placeholder = {"path": "/"} if whole else {}
    return rule._replace(short=rule.short | {key: settings | placeholder}, whole_path=whole)


def _header_changes(changes: Changes) -> Json:
    kept = {name: value for name, value in changes.items() if value is not None}
    return without_empty(set=kept, remove=[name for name in changes if name not in kept])
