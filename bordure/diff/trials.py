"""The requests that are put to both sides.

A rule's witness shows what happens to the rule. It does not show that the rule now takes fewer requests, or
that another one now comes first, so each witness also gives the requests just beside it.
"""

import collections
import dataclasses
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..kube import hostnames
from ..kube.route_kinds import HTTP_KINDS
from ..routing import Request, Verdicts, Witness, witnesses
from ..routing.examples import deeper
from ..routing.requests import DEFAULT_PORTS

MOST_COMBINATIONS = 2000
"""The most combined requests for one host, whose rules with conditions can be paired in very many ways."""

_ANY_NAME = hostnames.sample("*")
_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "TRACE", "CONNECT")


class Site(NamedTuple):
    """A host, scheme and port on one Gateway, to which a client connects."""

    host: str
    """The host as a request carries it, with a sample label in place of a wildcard's star."""
    scheme: str
    port: int
    gateway: str

    @classmethod
    def of(cls, request: Request) -> "Site":
        return cls(request.host, request.scheme, request.port, request.gateway or "")

    @property
    def request(self) -> Request:
        return Request(self.scheme, self.host, self.port, gateway=self.gateway)

    def covering(self) -> list["Site"]:
        """Return this site, and then those of the wildcards above it."""
        return list(dict.fromkeys(self._replace(host=hostnames.sample(name)) for name in hostnames.covering(self.host)))

    def __str__(self) -> str:
        port = "" if self.port == DEFAULT_PORTS[self.scheme] else f":{self.port}"
        return starred(f"{self.scheme}://{self.host}{port}")


def starred(text: str) -> str:
    """Return the text with a star in place of each sample name."""
    return text.replace(_ANY_NAME, "*").replace(hostnames.SAMPLE_LABEL, "*")


def witnesses_by_site(*sides: Verdicts) -> dict[Site, list[Witness]]:
    grouped = collections.defaultdict(list)
    for verdicts in sides:
        for witness in witnesses(verdicts):
            grouped[Site.of(witness.request)].append(witness)
    return dict(grouped)


def witnesses_for(site: Site, by_site: Mapping[Site, Sequence[Witness]], consulted: Collection[str]) -> list[Witness]:
    """Return the site's witnesses, and those of the wildcards above it whose rules either side `consulted`."""
    found = []
    for above in (wider for wider in site.covering() if wider == site or wider.host in consulted or not consulted):
        for witness in sorted(by_site.get(above, ()), key=lambda witness: _simplest_first(witness.request)):
            headers = tuple((name, value.replace(above.host, site.host)) for name, value in witness.request.headers)
            request = dataclasses.replace(witness.request, host=site.host, headers=headers)
            found.append(witness._replace(request=request))
    return found


def neighbours(found: Sequence[Witness]) -> list[Request]:
    """Return one site's witness requests, then each with a longer path, and with a method that no rule names."""
    requests = list(dict.fromkeys(witness.request for witness in found))
    if not any(witness.route.kind in HTTP_KINDS for witness in found):
        return requests
    requests += [deeper(request) for request in requests]
    if named := _named_methods(found):
        other = next((method for method in _METHODS if method not in named), "PROPFIND")
        requests += [dataclasses.replace(request, method=other) for request in requests]
    return list(dict.fromkeys(requests))


def combinations(found: Sequence[Witness], requests: Sequence[Request]) -> Iterator[Request]:
    """Yield requests that meet the conditions of two rules at once, where precedence decides."""
    methods = _named_methods(found)
    sent = {witness.request for witness in found}
    demanding = (request for request in sent if request.headers or "?" in request.target or request.method in methods)
    for extra in sorted(demanding, key=_simplest_first):
        for request in requests:
            own = {name.lower() for name, _ in request.headers}
            headers = tuple(sorted([*request.headers, *(pair for pair in extra.headers if pair[0].lower() not in own)]))
            query = "&".join(dict.fromkeys(filter(None, (_query(request), _query(extra)))))
            method = extra.method if extra.method in methods else request.method
            target = request.path + (f"?{query}" if query else "")
            yield dataclasses.replace(request, method=method, headers=headers, target=target)


def _named_methods(found: Iterable[Witness]) -> set[str]:
    return {match.method for witness in found for match in witness.rule.matches if match.method}


def _query(request: Request) -> str:
    return request.target.partition("?")[2]


def _simplest_first(request: Request) -> tuple[object, ...]:
    return len(request.headers), request.target, request.method != "GET", request.method, request.headers
