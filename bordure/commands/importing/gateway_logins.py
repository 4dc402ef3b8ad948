"""Turns the ExternalAuth filters of a host's routes into its `access`, since a stack has one login for a whole host."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

from ...kube.fields import at, items_at, mapping_at, text_at
from ...kube.objects import Json
from ...plan.metadata import without_empty
from ...routing import allow_lists, logins
from ...routing.protection import Opening
from ...routing.routes import Compare
from .obstacles import Obstacle

T = TypeVar("T")
_FILTER = "ExternalAuth"
_ALIKE = "Give every rule the same protection, or each its own host."


class HostLogin(NamedTuple):
    access: Json
    """The host's `access`. It is empty if the host has no login, or loses it once the obstacle is waived."""
    obstacles: Sequence[Obstacle] = ()


def host_login(openings: Sequence[Opening], *, is_supported: bool) -> HostLogin:
    """Return a host's login. `openings` are all the rules by which the host's requests reach a backend."""
    first = next((opening for opening in openings if opening.rule.auth), None)
    if first is None or (service := first.rule.auth) is None:
        return HostLogin({})
    route, settings = first.placement.route, first.rule.settings(_FILTER)
    place, http = route.place(first.rule, "filters"), mapping_at(settings, "http")
    if not is_supported or settings.get("protocol") != "HTTP" or at(settings, "forwardBody", "maxSize"):
        reason = f"{route} has a login, and a stack has only those that Cilium asks over HTTP, with no body"
        return HostLogin({}, [Obstacle(_FILTER, reason, place)])
    pages = _pages(openings, f"{service.key}:{service.port}")
    others = [opening for opening in openings if not (pages and _prefixes(opening, first.protection.auth) == {pages})]
    if other := next((opening for opening in others if _login(opening) != _login(first)), None):
        reason = f"rule {other.rule.index} of {other.placement.route} lacks the login that {route} has"
        return HostLogin({}, [Obstacle(_FILTER, reason, place, _ALIKE)])
    clients = first.protection.clients
    listed = [*others, *(opening for opening in openings if opening.protection.clients)]
    if other := next((opening for opening in listed if opening.protection.clients != clients), None):
        reason = f"rule {other.rule.index} of {other.placement.route} has another allow-list than {route}"
        return HostLogin({}, [Obstacle(None, reason, place, _ALIKE)])
    path = text_at(http, "path")
    auth = without_empty(
        to=first.protection.auth,
        path=None if path == logins.CHECK_PREFIX else path,
        pages=pages,
        headers=list(first.rule.auth_headers),
        forward=items_at(http, "allowedHeaders"),
    )
    reason = f"{service.key} would be asked beneath {logins.CHECK_PREFIX}, and may decide by the path"
    obstacles = [] if path else [Obstacle(f"{_FILTER}.path", reason, place, "Give the filter an http.path.")]
    return HostLogin(without_empty(**{"from": list(map(str, clients))}, auth=auth), obstacles)


def without_access(rules: Iterable[Json], *, has_list: bool) -> list[Json]:
    """Return the rules without what the stack adds from `access`. `has_list` says that it has an allow-list."""
    bare = []
    # A long allow-list is spread over copies of a match or a rule, which are equal once it is taken out.
    for rule in rules:
        filters = [entry for entry in items_at(rule, "filters") if at(entry, "type") != _FILTER]
        matches = without_repeats(map(_unlisted, items_at(rule, "matches"))) if has_list else items_at(rule, "matches")
        others = {key: value for key, value in rule.items() if key not in ("matches", "filters")}
        bare.append(without_empty(matches=matches, filters=filters) | others)
    return without_repeats(bare) if has_list else bare


def _login(opening: Opening) -> Json:
    return opening.rule.settings(_FILTER) | {"backendRef": opening.protection.auth}


def _pages(openings: Sequence[Opening], service: str) -> str | None:
    """Return the prefix beneath which the auth Service is open, or None unless there is exactly one."""
    found = set().union(*(_prefixes(opening, service) for opening in openings))
    return found.pop() if len(found) == 1 and found.isdisjoint({"/", ""}) else None


def _prefixes(opening: Opening, service: str | None) -> set[str]:
    """Return the path prefixes of an open rule that leads only to the auth Service, with "" for any other match."""
    rule = opening.rule
    if rule.auth or rule.rewrite or {f"{to.key}:{to.port}" for to in rule.shares} != {service}:
        return set()
    paths = (match.path for match in rule.matches)
    return {path.value.removesuffix("/") if path and path.compare is Compare.PREFIX else "" for path in paths}


def _unlisted(match: Json) -> Json:
    headers = [entry for entry in items_at(match, "headers") if text_at(entry, "name").lower() != allow_lists.HEADER]
    return without_empty(**match | {"headers": headers})


def without_repeats(items: Iterable[T]) -> list[T]:
    """Return the first of each group of equal items, which need not be hashable."""
    listed = list(items)
    return [item for index, item in enumerate(listed) if item not in listed[:index]]
