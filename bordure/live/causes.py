"""From what a gate saw to what is wrong in the cluster, as `bordure doctor` would say it."""

from collections.abc import Sequence

from ..contract import Listener, Reach
from ..findings import CannotTell, Finding
from .cluster import Cluster
from .snapshot import Snapshot

_MOST_SHOWN = 10


def behind(
    cluster: Cluster,
    symptoms: Sequence[Finding],
    reach: Reach,
    listeners: Sequence[Listener],
    namespaces: Sequence[str] = (),
) -> list[Finding]:
    """`namespaces` are those of the gate's routes, which is all that a team's credentials can read."""
    # A gate that passes should not wait for these.
    from .doctor import behind_symptoms
    from .traffic.edge import Edge

    edge = Edge(Snapshot(cluster, namespaces), tuple(dict.fromkeys(listeners)), reach)
    try:
        causes = behind_symptoms(edge, symptoms)
    except CannotTell:
        return []  # The symptoms are still worth showing.
    return [cause for cause in causes if cause not in symptoms][:_MOST_SHOWN]
