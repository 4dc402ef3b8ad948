"""Guesses from an unrendered chart's values which Ingresses, routes and policies it makes."""

import re
from collections.abc import Iterator
from typing import Any

from ...findings import Place
from ...ingress.installations import chart_name
from ...kube.fields import items_at
from ...kube.objects import Json, Kind, Manifest, make
from ...sources.inputs import ClusterInput
from .obstacles import Obstacle, unread

RENDER = "Render it, and add what that gives: helm template CHART | bordure import -f . -f -"
TARGET_KEYS = ("targetRef", "targetRefs", "targetSelectors")
_HOST_PATH = re.compile(r"(?i).*(ingress|route).*\.(host|hostname|domain)s?(\.\d+(\.name)?)?")
_HOST = re.compile(r"(\*\.)?[a-z0-9-]+(\.[a-z0-9-]+)+")
_POLICY = Kind("chart.invalid/v1", "chart")


def hosts(files: ClusterInput) -> Iterator[tuple[str, Obstacle]]:
    """Yield each host that a chart's values give to an Ingress or a route, with the obstacle that this makes."""
    for release in files.releases:
        for path, value in _switched_on(release.values, ()):
            if isinstance(value, str) and _HOST_PATH.fullmatch(".".join(map(str, path))) and _HOST.fullmatch(value):
                reason = f"the chart {release.chart} has a rule for {value}, and was not rendered"
                yield value, unread(chart_name(release), reason, release.origin(path), RENDER)


def policies(files: ClusterInput) -> Iterator[Manifest]:
    """Yield a stand-in policy for each part of a chart's values that names a policy's targets."""
    for release in files.releases:
        for path, value in _switched_on(release.values, ()):
            if isinstance(value, dict) and any(value.get(key) for key in TARGET_KEYS):
                yield _policy(f"{release.namespace}/{release.chart.rpartition('/')[2]}", release.origin(path), value)


def _policy(key: str, place: Place, spec: Json) -> Manifest:
    return make(_POLICY, key, lambda path: place, spec=spec)


def _switched_on(node: Any, path: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    if isinstance(node, dict) and node.get("enabled") is False:
        return
    yield path, node
    for key, child in node.items() if isinstance(node, dict) else enumerate(items_at(node)):
        yield from _switched_on(child, (*path, key))
