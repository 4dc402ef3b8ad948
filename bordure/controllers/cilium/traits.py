"""How each version of Cilium departs from the specification."""

import functools

from ...kube.version import Version
from ..traits import Controller
from .versions import Since, short

_NAME = "Cilium"
_TRANSPORT_LIMITS = f"only from {short(Since.TCP_AND_UDP)}, and not in hostNetwork"


@functools.cache
def cilium(version: Version, host_network: bool) -> Controller:
    return Controller(
        name=_NAME,
        version=version,
        follows_exposition=True,
        listens_on_nodes=host_network,
        transport_limits=_TRANSPORT_LIMITS if host_network or version < Since.TCP_AND_UDP else None,
        has_listener_sets=version >= Since.LISTENER_SETS,
        has_access_logs=version >= Since.ACCESS_LOGS,
        has_extensions=False,
        ignores_annotations=True,
        vets_gateways=True,
        needs_own_listener=True,
        rejects_faulty_listeners=True,
        mixes_protocols_on_port=True,
        tls_follows_certificate=True,
        fails_on_host_with_two_ports=Since.HOST_ON_TWO_PORTS_BROKE <= version < Since.HOST_ON_TWO_PORTS,
        rivals_span_ports=True,
        rivals_span_protocols=version < Since.HTTP01,
        vets_rules=True,
        tests_listeners_apart=True,
        pools_parent_refs=True,
        leaks_routes=version < Since.LISTENER_ISOLATION,
        shares_tables=True,
        tries_one_hostname=True,
        port_hides_wildcards=True,
        joins_equal_matches=True,
        drops_broken_backends=True,
        ignores_lone_weight=True,
        skips_same_scheme_redirect=True,
        spells_out_default_port=True,
        replaces_prefix_as_text=True,
        needs_h2c_declared=True,
        needs_tls_declared=True,
        resolves_external_names=False,
        is_envoy=True,
        signs_answers=True,
        names_itself=True,
        has_logins=True,
        login_fails_open=Since.EXTERNAL_AUTH <= version < Since.AUTH_FAILS_CLOSED,
        has_allow_lists=True,
        can_stall=True,
        reloads_with_gap=True,
    )


def is_cilium(controller: Controller) -> bool:
    return controller.name == _NAME
