"""What files say of one cluster."""

import dataclasses
import fnmatch
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..findings import CannotTell, Code, Finding, KeyPath, Place, Severity
from ..kube.objects import Manifest
from . import variables
from .releases import DeclaredRelease, enabled

UNREADABLE = (Code.UNREADABLE_FILE, Code.BAD_SYNTAX, Code.INPUT_TOO_LARGE, Code.KUSTOMIZATION_LOOPS)
"""An error with one of these codes means that a part of the input is missing."""
ANYWHERE = ""
_HOST_PATH = re.compile(
    r"(?i).*(ingress|route|gateway|expose).*\.(host|host_?name|domain|fqdn)s?(\.\d+(\.name)?)?|.*\.hostnames\.\d+"
)
_HOST = re.compile(r"(\*\.)?[a-z0-9-]+(\.[a-z0-9-]+)+")
_GAP = re.compile(r"\$\{.*?\}|\{\{.*?\}\}")
"""A variable or a template within a value."""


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
    unrendered_releases: Mapping[DeclaredRelease, Sequence[Any]] = dataclasses.field(default_factory=dict)
    """The releases that were not rendered with all their values, each with the objects that it gave without them."""
    unread: Sequence[str] = ()
    """The names of the parts that were not read, and may hold objects of any kind. Published charts are not listed."""

    def release(self, chart: str) -> DeclaredRelease | None:
        """Return a release of this chart, and prefer one whose values are all known."""
        own = (release for release in self.releases if release.chart == chart)
        return max(own, key=lambda release: release.is_whole, default=None)

    def chart_hosts(self) -> Iterator[tuple[str, DeclaredRelease, Place]]:
        """Yield each host that such a release gives to an Ingress or a route. It may hold a variable or a template."""
        for release, made in self.unrendered_releases.items():
            for path, host in _hosts(release.enabled_values(), release.name):
                yield host, release, release.origin(path)
            for data in made:
                yield from ((host, release, release.place) for _, host in _hosts(enabled(data, (data["kind"],)), ""))

    def charts_naming(self, host: str) -> dict[DeclaredRelease, Place]:
        """Return the releases of `unrendered_releases` that may serve the host, each with the value that says so."""
        found: dict[DeclaredRelease, Place] = {}
        for pattern, release, place in self.chart_hosts():
            if fnmatch.fnmatchcase(host, _GAP.sub("*", pattern)):
                found.setdefault(release, place)
        mention = re.compile(rf"(?<![\w.-]){re.escape(host)}(?![\w.-])")
        for release in self.unrendered_releases:
            for path, value in release.enabled_values():
                if isinstance(value, str) and mention.search(value):
                    found.setdefault(release, release.origin(path))
        return found


def _hosts(values: Iterable[tuple[KeyPath, Any]], release_name: str) -> Iterator[tuple[KeyPath, str]]:
    for path, value in values:
        if isinstance(value, str) and _HOST_PATH.fullmatch(".".join(map(str, path))):
            host = release_name.join(re.split(r"\{\{-? *\.Release\.Name *-?\}\}", value))
            if _HOST.fullmatch(_GAP.sub("a.a", host)):
                yield path, host


def unreadable(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.code in UNREADABLE and finding.severity is Severity.ERROR]


def require_readable(findings: Iterable[Finding]) -> None:
    if problems := unreadable(findings):
        raise CannotTell(*problems)
