"""What files say of one cluster."""

import dataclasses
from collections.abc import Sequence

from ..kube.objects import Manifest
from . import variables
from .releases import DeclaredRelease

ANYWHERE = ""


@dataclasses.dataclass(frozen=True)
class ClusterInput:
    name: str = ""
    """The cluster's name, which is empty if the input is for only one cluster."""
    objects: Sequence[Manifest] = ()
    releases: Sequence[DeclaredRelease] = ()
    unrendered: frozenset[str] = frozenset()
    """The namespaces, or ANYWHERE, in which something that was not rendered makes objects."""
    unknowns: variables.Unknowns = dataclasses.field(default_factory=variables.Unknowns)
    inexact: frozenset[Manifest] = frozenset()
    """The objects that were not built exactly as the cluster would get them."""
    gateway_api: str | None = None
    experimental: bool | None = None
    """Whether the CRDs are of the experimental channel, or None if nothing tells."""

    def release(self, chart: str) -> DeclaredRelease | None:
        """Return a release of this chart, and prefer one whose values are all known."""
        own = (release for release in self.releases if release.chart == chart)
        return max(own, key=lambda release: release.is_whole, default=None)
