"""The paths of one nginx host -> the rules of an app."""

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
_CORS_METHODS = "GET, PUT, POST, DELETE, PATCH, OPTIONS"
_CORS_HEADERS = (
    "DNT,Keep-Alive,User-Agent,X-Requested-With,If-Modified-Since,Cache-Control,Content-Type,Range,Authorization"
)


class ImportedRule(NamedTuple):
    """As the short form writes it, and beside that what only a route's own YAML can say."""

    short: Json
    upstreams: tuple[tuple[Upstream, int | None], ...] = ()
    path_regex: str | None = None
    header_regex: tuple[str, str] | None = None
    whole_path: str | None = None
    """Replaces the path, in its redirect or rewrite."""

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
    """Where the target is a URL, to which nginx redirects."""


def reachable(server: Server) -> list[Location]:
    """Those that answer, and that no earlier regular expression hides."""
    found = []
    for each in (each for each in server.locations if each.upstream or each.redirect):
        paths = trials.sample_paths(server, each) if server.is_regex else ()
        if not paths or any(answers.find(server, path) is each for path in (*paths, f"{paths[0]}x", f"{paths[0]}-")):
            found.append(each)
    return found


class HostRules:
    def __init__(self, cilium: Version, nginx: Nginx, server: Server) -> None:
        self._cilium = cilium
        self._nginx = nginx
        self._server = server
        self._locations = reachable(server)
        redirects = any(map(server.redirects_plain_http, self._locations or [server.root]))
        self.has_tls = bool(server.with_tls or server.secret or redirects)
        self.has_both_schemes = self.has_tls and not redirects
        self._strips = {each: strip for each in self._locations if server.is_regex and (strip := _strip(each))}
        self._lengths = _lengths(self._locations) if server.is_regex else {}
        self.losses: list[Loss] = []
        self.by_location: dict[Location, list[ImportedRule]] = {}
        for location, rules in () if server.is_passthrough else self._rules():
            self.by_location.setdefault(location, []).extend(rules)

    def obstacles(self) -> Iterator[Obstacle]:
        """A path that is left out may have kept its requests from the backend to which they would now fall."""
        forwarding = [location for location, rules in self.by_location.items() if _forwards(rules)]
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
        taken = [{"exactPath": "/"}] * bool(server.app_root)
        for location in self._locations:
            if (rule := self._matching(location)) and (rule.path_regex or rule.short not in taken):
                taken.append(rule.short)
                yield location, [*self._acting(location, rule), *self._slash_redirect(location)]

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
        """Cilium tries expressions first, and strips only prefixes. So what lies above a stripped one is a prefix."""
        if location in self._strips:
            return self._strips[location].prefix
        found = _PREFIXED.fullmatch(location.path)
        if not found and not re.fullmatch(_LITERAL, location.path):
            return None
        prefix = (found["prefix"] or "/") if found else location.path
        is_above = any(
            each.prefix.lower().startswith(prefix.lower().removesuffix("/")) for each in self._strips.values()
        )
        return prefix if is_above or prefix == "/" else None

    def _by_regex(self, location: Location) -> ImportedRule | None:
        """Each gets the same frame, so that Cilium's order, by length, is nginx's."""
        expression = f"(?i){'^' * (self._lengths[location] - len(location.path))}(?:{location.path}).*"
        if regexes.syntax_error(expression) or regexes.program_size(expression) > regexes.MAX_PROGRAM_SIZE:
            self._lose(
                location,
                "is left out, since Envoy's RE2 cannot run it",
                "Write it more simply, by hand.",
                "use-regex",
                "rewrite-target",
            )
            return None
        return ImportedRule({}, path_regex=expression)

    def _slash_redirect(self, location: Location) -> Iterator[ImportedRule]:
        bare = location.path.removesuffix("/")
        if bare and bare != location.path and answers.find(self._server, bare) is None:
            yield ImportedRule({"exactPath": bare, "redirect": {"path": location.path, "status": 301}})

    def _acting(self, location: Location, rule: ImportedRule) -> Iterator[ImportedRule]:
        if location.redirect:
            yield from self._redirecting(location, rule, *location.redirect)
        elif (strip := self._strips.get(location)) and strip.origin:
            # In a redirect, Cilium takes the prefix / for no more than that one character.
            path = f"{strip.new_prefix}/" if strip.prefix == "/" else strip.new_prefix
            for each in self._redirecting(location, rule, 302, f"{strip.origin}$request_uri"):
                each.short["redirect"] |= {"path": path} if strip.new_prefix != strip.prefix else {}
                yield each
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
            self._lose(
                location,
                f"is left out, since a route cannot redirect to {url}",
                "Redirect in the application.",
                "permanent-redirect",
                "temporal-redirect",
                "rewrite-target",
                "configuration-snippet",
                "server-snippet",
            )
            return
        scheme = None if self.has_both_schemes else found[1]
        redirect = without_empty(
            scheme=scheme, host=found[2], port=found[3] and int(found[3]), status=self._status(status)
        )
        yield _with_path(rule, "redirect", redirect, (found[4] or "/") if base == url else None)

    def _status(self, status: int) -> int:
        """The nearest that this Cilium has."""
        known = (301, 302, 303, 307, 308) if self._cilium >= Since.REDIRECT_CODES else (301, 302)
        return status if status in known else 301 if status == 308 else 302

    def _rewriting(self, location: Location, rule: ImportedRule) -> ImportedRule:
        rewrite, whole = {}, None
        if (host := location.get("upstream-vhost")) and re.fullmatch(r"[a-zA-Z0-9.-]+", host):
            rewrite["host"] = host
        elif host:
            self._lose(
                location,
                f"keeps its Host, since {host} is no plain name",
                "Have the backend take either.",
                "upstream-vhost",
            )
        if strip := self._strips.get(location):
            rewrite |= {"path": strip.new_prefix} if strip.new_prefix != strip.prefix else {}
        elif location.rewrite and _PATH.fullmatch(location.rewrite) and "$" not in location.rewrite:
            whole = location.rewrite
        elif location.rewrite and not (location.rewrite == "/$1" and re.fullmatch(r"/\(.*\.\*\)", location.path)):
            fix = "A route can replace only a prefix, or the whole path. Have the backend take the path as it is."
            self._lose(location, f"is no longer rewritten to {location.rewrite}", fix, "rewrite-target")
        return _with_path(rule, "rewrite", rewrite, whole) if rewrite or whole else rule

    def _cors(self, location: Location) -> Json:
        if not (origins := [each.lower().removesuffix("/") for each in location.cors_origins]):
            return {}
        if self._cilium < Since.CORS:
            self._lose(
                location,
                f"loses CORS, which Cilium {self._cilium} does not have",
                "Upgrade Cilium.",
                "enable-cors",
            )
            return {}
        age = location.get("cors-max-age")
        return without_empty(
            origins=["*"] if "*" in origins else origins,
            methods=[each.upper() for each in location.listed("cors-allow-methods", _CORS_METHODS)],
            headers=location.listed("cors-allow-headers", _CORS_HEADERS),
            exposeHeaders=location.listed("cors-expose-headers"),
            # Browsers refuse credentials beside nginx's *, so they never worked.
            credentials=("*" not in origins and location.is_on("cors-allow-credentials", default=True)) or None,
            maxAge=max(int(age), 1) if age.isdecimal() else 1_728_000,
        )

    def _forwarding(self, location: Location, main: Upstream, rule: ImportedRule) -> Iterator[ImportedRule]:
        canary = self._nginx.canaries.get(main)
        for each in (main, *filter(None, [canary.upstream if canary else None])):
            if isinstance(each.port, str):
                fix = "Add the Service to the input, or write the port's number."
                self._lose(location, f"is left out, since the number of the port {each} is not known", fix)
                return
        if canary is None or canary.upstream is None:
            yield rule._replace(upstreams=((main, None),))
            return
        weights = answers.canary_weights(main, canary)
        for condition, is_canary in _canary_conditions(canary):
            exact, regex = (condition[:2], None) if condition[2] else (None, condition[:2])
            short = rule.short | ({"headers": dict([exact])} if exact else {})
            yield rule._replace(
                short=short, header_regex=regex, upstreams=((canary.upstream if is_canary else main, None),)
            )
        yield rule._replace(
            upstreams=tuple((e, share if len(weights) > 1 else None) for e, share in weights.items() if e)
        )


def _forwards(rules: Sequence[ImportedRule]) -> bool:
    return any(rule.upstreams for rule in rules)


def _canary_conditions(canary: Location) -> Iterator[tuple[tuple[str, str, bool], bool]]:
    """A header, its value and whether that is exact; and whether it chooses the canary. Of two, the first wins."""
    words = (("always", True), ("never", False))
    if header := canary.get("canary-by-header"):
        if value := canary.get("canary-by-header-value"):
            yield (header, value, True), True
        elif expression := canary.get("canary-by-header-pattern"):
            yield (header, f".*(?:{expression}).*", False), True
        else:
            yield from (((header, word, True), choice) for word, choice in words)
    if cookie := re.escape(canary.get("canary-by-cookie")):
        yield from ((("cookie", f"(.*; ?)?{cookie}={word}(;.*)?", False), choice) for word, choice in words)


def _lengths(locations: Sequence[Location]) -> dict[Location, int]:
    """Each is longer than those after it that may overlap it, since Cilium would break a tie by the routes' ages."""
    starts = {each: _fixed_start(each.path) for each in locations}
    lengths: dict[Location, int] = {}
    for each in reversed(locations):
        own = starts[each]
        rivals = (n for other, n in lengths.items() if own.startswith(starts[other]) or starts[other].startswith(own))
        lengths[each] = max(len(each.path), 1 + max(rivals, default=0))
    return lengths


def _fixed_start(expression: str) -> str:
    found = re.match(r"[-\w/~]*(?![?*{])", expression)
    return found[0].lower() if found and "|" not in re.sub(r"\([^()]*\)", "", expression) else ""


def _strip(location: Location) -> _Strip | None:
    """Where the target is a fixed prefix, and then all that follows the path's own."""
    found, target = _PREFIXED.fullmatch(location.path), location.rewrite or ""
    if found and ".*)" in found["tail"].replace("+", "*") and not location.redirect:
        new = re.fullmatch(rf"(https?://[^/$]+)?({_LITERAL})?\${found['tail'].count('(')}", target)
        if new and _PATH.fullmatch(prefix := found["prefix"].removesuffix("/") or "/"):
            strip = _Strip(prefix, (new[2] or "").removesuffix("/") or "/", new[1] or "")
            # Cilium cannot take a prefix off in a redirect: /old/a would lead to //a.
            return None if strip.origin and strip.new_prefix == "/" != prefix else strip
    return None


def _with_path(rule: ImportedRule, key: str, settings: Json, whole: str | None) -> ImportedRule:
    """The short form replaces the whole path only where it matches one."""
    if whole and "exactPath" in rule.short and _PATH.fullmatch(whole):
        settings, whole = settings | {"path": whole}, None
    placeholder = {"path": "/"} if whole else {}
    return rule._replace(short=rule.short | {key: settings | placeholder}, whole_path=whole)


def _header_changes(changes: Changes) -> Json:
    kept = {name: value for name, value in changes.items() if value is not None}
    return without_empty(set=kept, remove=[name for name in changes if name not in kept])
