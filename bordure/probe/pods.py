"""Tells which Service an answer came from, where the application names its pod."""

import collections
import re
from collections.abc import Iterable

from ..kube.kinds import SERVICE_LABEL
from ..kube.objects import Manifest
from . import curl

# Controllers put a hyphen in every pod's name; a bare word such as `web` may be in any page.
_NAME = re.compile(r"[a-z0-9]+(?:-[a-z0-9]+)+")


class Pods:
    def __init__(self, slices: Iterable[Manifest]) -> None:
        self._services: dict[str, set[str]] = collections.defaultdict(set)
        for piece in slices:
            for endpoint in piece.body.get("endpoints") or ():
                if (pod := endpoint.get("targetRef", {}).get("name")) and (name := piece.labels.get(SERVICE_LABEL)):
                    self._services[pod].add(f"{piece.namespace}/{name}")

    def behind(self, request: curl.Transfer, reply: curl.Reply, expected: Iterable[str]) -> set[str]:
        """Return the Services of the pod that answered, preferring `expected` ones, or none if no pod is named.

        An answer that names several pods, none of them expected, is about pods and not from one.
        """
        said = _names(reply.body.decode("latin-1"), *reply.headers.values())
        pods = (said - _names(request.url, *request.headers.values())) & self._services.keys()
        services = {service for pod in pods for service in self._services[pod]}
        return services.intersection(expected) or (services if len(pods) == 1 else set())


def _names(*texts: str) -> set[str]:
    return {name for text in texts for name in _NAME.findall(text)}
