"""How Envoy Gateway departs from the specification."""

import dataclasses

from ..traits import Controller
from .installation import GROUP

ENVOY_GATEWAY = Controller(
    name="Envoy Gateway",
    has_access_logs=True,
    ignores_annotations=True,
    rivals_take_own_name_only=True,
    sidelines_faulty_listeners=True,
    conflicts_hold_ports=True,
    refuses_rules_apart=True,
    lists_every_fault=True,
    backend_kinds=((GROUP, "Backend"),),
    has_table_per_socket=True,
    ranks_by_conditions=True,
    matches_preflights=True,
    tries_one_hostname=True,
    broken_grpc_status=503,
    strips_prefix_by_pattern=True,
    forgets_default_ports=True,
    needs_tls_declared=True,
    resolves_external_names=False,
    is_envoy=True,
    avoids_shared_http2=True,
    has_policies=True,
)
OF_A_STACK = dataclasses.replace(ENVOY_GATEWAY, signs_answers=True)
"""A stack's ClientTrafficPolicy turns on the header by which the gate tells a backend's answer from Envoy's."""
