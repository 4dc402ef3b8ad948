"""The ways in which a Gateway controller can differ from the specification. Each default is the specification's."""

import dataclasses

from ..kube.version import Version


@dataclasses.dataclass(frozen=True, slots=True)
class Controller:
    name: str = "its controller"
    """Messages call it by this name."""
    version: Version | None = None

    # Gateways and listeners
    follows_exposition: bool = False
    """The stack's `exposition` decides how clients reach its Gateways, and bordure knows their Services and classes."""
    listens_on_nodes: bool = False
    """Its Gateways take ports of the nodes themselves."""
    transport_limits: str | None = None
    """Where it serves no TCP or UDP, this ends a sentence that says when it would."""
    has_listener_sets: bool = True
    has_access_logs: bool = False
    has_extensions: bool = True
    """It may have protocols, kinds of route and kinds of backend that bordure does not know."""
    vets_gateways: bool = False
    """It refuses a Gateway that has a parametersRef, or an address that is no IP address."""
    needs_own_listener: bool = False
    """It serves no ListenerSet until one of the Gateway's own listeners is valid."""
    rejects_faulty_listeners: bool = False
    """A listener with a bad certificate or no usable kind is not accepted, nor a TLS listener that terminates."""
    mixes_protocols_on_port: bool = False
    """Plain HTTP can share a port with HTTPS or TLS."""
    tls_follows_certificate: bool = False
    """A listener terminates TLS if it names a certificate, whatever its protocol, and it serves only one."""
    fails_on_host_with_two_ports: bool = False
    rivals_span_ports: bool = False
    """A listener with a more specific hostname takes that host from listeners on other ports too."""
    rivals_span_protocols: bool = False
    """It also takes the host from listeners of other protocols, so ACME's plain requests get 404."""

    # Attachment of routes
    vets_rules: bool = False
    """It refuses a route that sets the header Host, or has a regular expression outside RE2."""
    tests_listeners_apart: bool = False
    """It accepts a route if each of its tests is passed by some listener, though no listener passes all."""
    pools_parent_refs: bool = False
    """One accepted parentRef lets in the route's other parentRefs to the same Gateway."""
    leaks_routes: bool = False
    """A route with no sectionName also lands on listeners that refuse its namespace."""

    # Requests
    shares_tables: bool = False
    """Listeners share their route tables, so no request gets 421 for another listener's host."""
    tries_one_hostname: bool = False
    """Only the routes of the most specific hostname are tried."""
    port_hides_wildcards: bool = False
    """A Host header that has a port matches no wildcard."""
    joins_equal_matches: bool = False
    """Equal matches of different routes become one, with the filters of the first and the backends of all."""
    drops_broken_backends: bool = False
    """A broken backend's share goes to the others. One with a wrong port keeps its share, which gets 503."""
    ignores_lone_weight: bool = False
    """A rule's only backend gets every request, even with the weight 0."""
    skips_same_scheme_redirect: bool = False
    spells_out_default_port: bool = False
    replaces_prefix_as_text: bool = False
    """A redirect or a rewrite swaps the characters of a prefix, and not its segments."""
    needs_h2c_declared: bool = False
    """It speaks HTTP/2 to a backend only if the Service's port has that appProtocol."""
    resolves_external_names: bool = True
    is_envoy: bool = False
    """Envoy serves the requests, so the effect of header filters and of CORS can be predicted."""
    signs_answers: bool = False
    """Answers carry `server: envoy`, and a backend's carry Envoy's timing header. An Envoy need not send these."""

    # Protection and changes
    has_logins: bool = False
    login_fails_open: bool = False
    has_allow_lists: bool = False
    can_stall: bool = False
    """One route can keep every later change to its Gateway from going live."""
    reloads_with_gap: bool = False
    """A change of a Gateway's ports, or of its Service's metadata, cuts connections for a moment."""

    @property
    def has_own_service(self) -> bool:
        """Clients are known to reach each of its Gateways through a Service of that Gateway alone."""
        return self.follows_exposition and not self.listens_on_nodes


SPECIFICATION = Controller()
"""A controller that bordure does not know is taken to follow the specification."""
