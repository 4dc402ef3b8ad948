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

    # Attachment of routes
    vets_rules: bool = False
    """True if the controller refuses a route that sets the header Host, or has a regular expression outside RE2."""
    tests_listeners_apart: bool = False
    """True if a route is accepted when each test is passed by some listener, though no listener passes all."""
    pools_parent_refs: bool = False
    """True if one accepted parentRef lets in the route's other parentRefs to the same Gateway."""
    leaks_routes: bool = False
    """True if a route with no sectionName also lands on listeners that refuse its namespace."""

    # Requests
    shares_tables: bool = False
    """True if listeners share their route tables, so that no request gets 421 for another listener's host."""
    tries_one_hostname: bool = False
    """True if only the routes of the most specific hostname are tried."""
    port_hides_wildcards: bool = False
    """True if a Host header that has a port matches no wildcard."""
    joins_equal_matches: bool = False
    """True if equal matches of different routes become one, with the filters of the first and the backends of all."""
    drops_broken_backends: bool = False
    """True if a broken backend's share goes to the others. One with a wrong port keeps its share, which gets 503."""
    ignores_lone_weight: bool = False
    """True if a rule's only backend gets every request, even with the weight 0."""
    skips_same_scheme_redirect: bool = False
    spells_out_default_port: bool = False
    replaces_prefix_as_text: bool = False
    """True if a redirect or a rewrite swaps the characters of a prefix, and not its segments."""
    needs_h2c_declared: bool = False
    """True if the controller speaks HTTP/2 to a backend only when the Service's port has that appProtocol."""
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


class RateLimit(NamedTuple):
    requests: int
    per: str
    is_per_client: bool

    def __str__(self) -> str:
        return f"{self.requests} requests each {self.per} {'for each client' if self.is_per_client else 'in all'}"


class Demands(NamedTuple):
    """What a controller's policies ask of the requests to one rule."""

    clients: tuple[ipaddress.IPv4Network, ...] = ()
    auth: str | None = None
    """The auth Service, as NAMESPACE/NAME:PORT."""
    credentials: tuple[str, ...] = ()
    """What else a client must show, in words."""
    rate_limit: RateLimit | None = None
    max_body_size: str | None = None
    policies: tuple[Manifest, ...] = ()
    """The policies that ask for these."""


SPECIFICATION = Controller()
"""The traits of the specification, which a controller that bordure does not know is taken to have."""
