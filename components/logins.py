"""The steps that keep a Gateway's logins in Envoy, and clear them away after it."""

import secrets

import pulumi

from bordure.deploy import state
from bordure.plan import steps
from bordure.routing import logins

from . import engine, program
from .cluster import Cluster

# A Gateway of that name that is still there belongs to another cluster. Twins are shared between Gateways.
CLEAR_AWAY = f"""\
k() {{ kubectl --context="$CONTEXT" "$@"; }}
found=$(k get gateway "$GATEWAY" --namespace="$NAMESPACE" --ignore-not-found --output=name) || exit
[ -z "$found" ] || exit 0
k delete httproute,referencegrant --all-namespaces --selector="{logins.LABEL}=$GATEWAY" || exit
found=$(k get httproute --all-namespaces --selector={logins.LABEL} --output=name) || exit
[ -n "$found" ] || k delete service --all-namespaces --selector={logins.LABEL}"""


def rerun_marker(cluster: Cluster, name: str, step: steps.KeepLogins) -> dict[str, str]:
    """Return the step's variables. They change when the cluster has lost what it made, so that it runs again."""
    run = engine.current()
    last = run.last_state(cluster.name).find(state.COMMAND, name)
    marker = ((last and last.inputs.get("environment")) or {}).get("BORDURE_RESUMED")
    if last and step.logins and not (pulumi.runtime.is_dry_run() or run.is_mocked) and (api := cluster.client()):
        from bordure.deploy.logins import is_stale  # A preview needs no Kubernetes client.

        with program.stopping("changed a login"):
            marker = secrets.token_hex(4) if is_stale(api, step) else marker
    return {"BORDURE_RESUMED": marker} if isinstance(marker, str) else {}
