"""Who may reach each host.

Cilium does not normalise paths, so `//admin` and `/a/../admin` go past a rule for `/admin`, and many backends then
serve `/admin`. A host is therefore only as closed as its most open rule.
"""

import ipaddress
from collections.abc import Iterator
from typing import NamedTuple

from ..controllers.traits import Demands, Network
from ..kube.route_kinds import HTTP_KINDS
from .routes import Route, Rule
from .tables import Placement
from .verdicts import Verdicts

MARK = "bordure/access"
"""The annotation of a route whose app has `access`, and so asks that its whole host be as closed as the route."""


class Protection(NamedTuple):
    auth: str | None = None
    """The auth Service of the login, as NAMESPACE/NAME:PORT."""
    clients: tuple[Network, ...] = ()
    credentials: tuple[str, ...] = ()
    """What else a client must show, in words."""

    @classmethod
    def of(cls, demands: Demands) -> "Protection":
        return cls(demands.auth, demands.clients, demands.credentials)

    def __bool__(self) -> bool:
        return bool(self.clients) or self.asks_who

    @property
    def asks_who(self) -> bool:
        """Tell whether a request with no credentials may be refused, wherever it comes from."""
        return bool(self.auth or self.credentials)

    def is_within(self, other: "Protection") -> bool:
        """Tell whether this protection lets in nobody that the other keeps out."""
        is_listed = bool(self.clients) and all(
            any(own[0] in wide and own[-1] in wide for wide in other.clients) for own in self.clients
        )
        asks_as_much = other.auth in (None, self.auth) and set(other.credentials) <= set(self.credentials)
        return asks_as_much and (not other.clients or is_listed)

    def __str__(self) -> str:
        clients = f"clients in {', '.join(map(str, self.clients))}" if self.clients else None
        showing = f"clients with {' and '.join(self.credentials)}" if self.credentials else None
        return ", ".join(filter(None, (clients, self.auth and f"users that {self.auth} lets in", showing))) or "anyone"


class Opening(NamedTuple):
    """A rule by which a host's requests reach a backend."""

    hostname: str
    placement: Placement
    rule: Rule
    protection: Protection
    of_listener: Protection | None = None
    """What the listener's policies ask, if the controller has policies. It normalises paths, so a rule may ask more."""


def of_rule(route: Route, rule: Rule, demands: Demands | None = None) -> Protection:
    """Return a rule's protection. The clients of its copies count too, as a long allow-list is spread over them."""
    if demands and demands.policies and (by_policies := Protection.of(demands)):
        return by_policies
    alike = (copy for copy in route.rules if rule.clients and _is_copy(copy, rule))
    clients = ipaddress.collapse_addresses(network for copy in alike for network in copy.clients)
    return Protection(f"{rule.auth.key}:{rule.auth.port}" if rule.auth else None, tuple(clients))


def openings(verdicts: Verdicts, *, always: bool = False) -> Iterator[Opening]:
    """Yield every opening. Without `always`, yield nothing at all, and cheaply, if no rule has any protection."""
    rules = (rule for route in verdicts.backend_faults for rule in route.rules)
    if not (always or verdicts.inventory.policies.all or any(rule.auth or rule.clients for rule in rules)):
        return
    for gateway, placement in ((own, entry) for own, placed in verdicts.placements.items() for entry in placed):
        least = None
        if gateway.controller.has_policies:
            least = Protection.of(verdicts.inventory.policies.demands(placement.listener.scopes(gateway.manifest)))
        for rule in placement.route.rules if placement.route.kind in HTTP_KINDS else ():
            if rule.shares and not rule.is_gate_rule:
                demands = verdicts.demands(gateway, placement.listener, placement.route, rule)
                protection = of_rule(placement.route, rule, demands)
                yield from (Opening(name, placement, rule, protection, least) for name in placement.hostnames)


def _is_copy(first: Rule, second: Rule) -> bool:
    bare = ({match._replace(allow_list=None) for match in rule.matches} for rule in (first, second))
    return first.auth == second.auth and next(bare) == next(bare)
