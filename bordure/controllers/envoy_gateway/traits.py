"""How Envoy Gateway departs from the specification."""

import dataclasses

from ..traits import Controller

ENVOY_GATEWAY = Controller(
    name="Envoy Gateway",
    has_access_logs=True,
    tries_one_hostname=True,
    is_envoy=True,
    avoids_shared_http2=True,
    has_policies=True,
)
OF_A_STACK = dataclasses.replace(ENVOY_GATEWAY, signs_answers=True)
"""A stack's ClientTrafficPolicy turns on the header by which the gate tells a backend's answer from Envoy's."""
