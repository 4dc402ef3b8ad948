"""What a workload says about the replacement of its pods. Its fields may break their schema in any way."""

import re

from .fields import at, items_at, mapping_at
from .objects import Json, Manifest

CONTAINERS = ("spec", "template", "spec", "containers")


def pod_labels(workload: Manifest) -> Json:
    return mapping_at(workload.body, "spec", "template", "metadata", "labels")


def has_pre_stop(workload: Manifest) -> bool:
    """Tell whether a container of the workload's pods has a preStop hook."""
    return any(mapping_at(container, "lifecycle", "preStop") for container in items_at(workload.body, *CONTAINERS))


def allows_two_versions(workload: Manifest) -> bool:
    """Tell whether the workload is a Deployment that starts a new pod before it stops an old one."""
    strategy = at(workload.body, "spec", "strategy")
    if (workload.group, workload.kind) != ("apps", "Deployment") or at(strategy, "type") not in (None, "RollingUpdate"):
        return False
    # The default is 25%, and a percentage is rounded up, so any above zero makes room for a pod.
    surge = at(strategy, "rollingUpdate", "maxSurge")
    return surge is None or bool(re.fullmatch(r"0*[1-9][0-9]*%?", str(surge)))
