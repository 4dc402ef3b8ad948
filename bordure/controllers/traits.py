"""The ways in which a Gateway controller can differ from the specification. Each default is the specification's."""

import dataclasses
import ipaddress
from typing import NamedTuple

from ..kube.objects import Manifest
from ..kube.version import Version


@dataclasses.dataclass(frozen=True, slots=True)
class Controller:
    name: str = "its controller"
    """The name by which messages call the controller."""
    version: Version | None = None

    # Gateways and listeners
    follows_exposition: bool = False
    """True if `exposition` decides how clients reach the Gateways, and bordure knows their Services and classes."""
    listens_on_nodes: bool = False
    """True if the controller's Gateways take ports of the nodes themselves."""
    transport_limits: str | None = None
    """The end of a sentence that says when the controller would serve TCP and UDP, or None if it does."""
    has_listener_sets: bool = True
    has_access_logs: bool = False
    has_extensions: bool = True
    """True if the controller may have protocols, kinds of route and kinds of backend that bordure does not know."""
    ignores_annotations: bool = False
    """True if the controller is known to read no annotation of a Gateway or a route, and to copy none to a Service."""
    vets_gateways: bool = False
    """True if the controller refuses a Gateway that has a parametersRef, or an address that is no IP address."""
    needs_own_listener: bool = False
    """True if the controller serves no ListenerSet until one of the Gateway's own listeners is valid."""
    rejects_faulty_listeners: bool = False
    """True if a listener is refused for a bad certificate or no usable kind, or as a TLS one that terminates."""
    mixes_protocols_on_port: bool = False
    """True if plain HTTP can share a port with HTTPS or TLS."""
    tls_follows_certificate: bool = False
    """True if a listener that names a certificate terminates TLS whatever its protocol, and serves only one."""
    fails_on_host_with_two_ports: bool = False
    rivals_span_ports: bool = False
    """True if a listener with a more specific hostname takes that host from listeners on other ports too."""
    rivals_span_protocols: bool = False
    """True if such a listener also takes the host from other protocols, so that ACME's plain requests get 404."""
    rivals_take_own_name_only: bool = False
    """True if a listener takes from the others on its port just the hostname that it names, and none beneath it."""
    sidelines_faulty_listeners: bool = False
    """True if one stray kind of route stops a listener, and a stopped listener is in conflict with no other."""
    conflicts_hold_ports: bool = False
    """True if a Gateway's own listeners keep a ListenerSet's off their port even while they are in conflict."""

    # Attachment of routes
    vets_rules: bool = False
    """True if the controller refuses a route that sets the header Host, or has a regular expression outside RE2."""
    refuses_rules_apart: bool = False
    """True if a faulty rule is left out or answers 500, while the rest of its route is served."""
    lists_every_fault: bool = False
    """True if the reason of `ResolvedRefs` names each kind of fault, and a wrong port as PortNotFound."""
    backend_kinds: tuple[tuple[str, str], ...] = ()
    """The group and name of each kind of backend that is the controller's own."""
    tests_listeners_apart: bool = False
    """True if a route is accepted when each test is passed by some listener, though no listener passes all."""
    pools_parent_refs: bool = False
    """True if one accepted parentRef lets in the route's other parentRefs to the same Gateway."""
    leaks_routes: bool = False
    """True if a route with no sectionName also lands on listeners that refuse its namespace."""

    # Requests
    shares_tables: bool = False
    """True if listeners share their route tables, so that no request gets 421 for another listener's host."""
    has_table_per_socket: bool = False
    """True if a port's plain listeners share a table and an `Intake`, an HTTPS one has its own, and none sends 421."""
    ranks_by_conditions: bool = False
    """True if a method counts as a header, exact values beat patterns, and a prefix's last slash adds to its length."""
    matches_preflights: bool = False
    """True if a rule with CORS takes preflights, whatever method it names."""
    tries_one_hostname: bool = False
    """True if only the routes of the most specific hostname are tried."""
    port_hides_wildcards: bool = False
    """True if a Host header that has a port matches no wildcard."""
    joins_equal_matches: bool = False
    """True if equal matches of different routes become one, with the filters of the first and the backends of all."""
    drops_broken_backends: bool = False
    """True if a broken backend's share goes to the others. One with a wrong port keeps its share, which gets 503."""
    broken_grpc_status: int = 500
    """The status for the share of a GRPCRoute's broken backend, where the share is kept."""
    ignores_lone_weight: bool = False
    """True if a rule's only backend gets every request, even with the weight 0."""
    skips_same_scheme_redirect: bool = False
    spells_out_default_port: bool = False
    replaces_prefix_as_text: bool = False
    """True if a redirect or a rewrite swaps the characters of a prefix, and not its segments."""
    strips_prefix_by_pattern: bool = False
    """True if a prefix that is replaced with `/` goes with all slashes after it, and any other is swapped as text."""
    forgets_default_ports: bool = False
    """True if a redirect to port 80 or 443 names no port, whatever its scheme, so that the request's may stay."""
    needs_h2c_declared: bool = False
    """True if the controller speaks HTTP/2 to a backend only when the Service's port has that appProtocol."""
    needs_tls_declared: bool = False
    """True if the controller speaks TLS to a backend only when a BackendTLSPolicy says so, whatever its port is."""
    resolves_external_names: bool = True
    is_envoy: bool = False
    """True if Envoy serves the requests, so that the effect of header filters and of CORS can be predicted."""
    signs_answers: bool = False
    """True if a backend's answers carry Envoy's timing header. Not every Envoy sends it."""
    names_itself: bool = False
    """True if answers carry `server: envoy`."""
    avoids_shared_http2: bool = False
    """True if listeners that overlap in their hostnames or certificates speak only HTTP/1.1."""

    # Protection and changes
    has_policies: bool = False
    """True if protection and limits are objects of their own, and not parts of each route."""
    has_logins: bool = False
    login_fails_open: bool = False
    has_allow_lists: bool = False
    can_stall: bool = False
    """True if one route can keep every later change to its Gateway from going live."""
    reloads_with_gap: bool = False
    """True if a change of a Gateway's ports, or of its Service's metadata, cuts connections for a moment."""

    @property
    def has_own_service(self) -> bool:
        """Tell whether clients are known to reach each Gateway through a Service of that Gateway alone."""
        return self.has_policies or (self.follows_exposition and not self.listens_on_nodes)


Network = ipaddress.IPv4Network | ipaddress.IPv6Network


class Intake(NamedTuple):
    """How a listener vets requests, in the words of Envoy Gateway's ClientTrafficPolicy and with its defaults."""

    merges_slashes: bool = True
    escaped_slashes: str = "UnescapeAndRedirect"
    underscores: str = "RejectRequest"


class RateLimit(NamedTuple):
    requests: int
    per: str
    is_per_client: bool

    def __str__(self) -> str:
        return f"{self.requests} requests each {self.per} {'for each client' if self.is_per_client else 'in all'}"


class Demands(NamedTuple):
    """What a controller's policies ask of the requests to one rule."""

    clients: tuple[Network, ...] = ()
    auth: str | None = None
    """The auth Service, as NAMESPACE/NAME:PORT."""
    credentials: tuple[str, ...] = ()
    """What else a client must show, in words."""
    rate_limit: RateLimit | None = None
    max_body_size: str | None = None
    policies: tuple[Manifest, ...] = ()
    """The policies that ask for these."""

    @property
    def limits(self) -> list[str]:
        return [
            str(limit)
            for limit in (self.rate_limit, self.max_body_size and f"bodies up to {self.max_body_size}")
            if limit
        ]


SPECIFICATION = Controller()
"""The traits of the specification, which a controller that bordure does not know is taken to have."""
