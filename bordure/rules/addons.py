"""How the input sets up a program that works beside the Gateway, by its Deployment or by its chart's values."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..findings import Place
from ..kube import kinds, templates
from ..kube.fields import at, items_at, mapping_at, text_at
from ..kube.flags import read_flags
from ..kube.objects import Json, Manifest
from ..kube.version import PATTERN, Version
from ..sources.releases import DeclaredRelease
from .subject import Subject


class Addon(NamedTuple):
    flags: list[tuple[str, str]]
    variables: list[str]
    """The names of its environment variables."""
    version: Version | None
    """The version of its image, if the input names one."""
    place: Place
    workload: Manifest | None = None
    release: DeclaredRelease | None = None

    @property
    def values(self) -> Json:
        return self.release.values if self.release else {}

    def given(self, flag: str) -> list[str]:
        return [value for name, value in self.flags if name == flag]


def installed(subject: Subject, chart: str, image: str) -> list[Addon]:
    """Return every installation of the program, or none if the settings of one could not all be read."""
    releases = [release for release in subject.files.releases if release.chart == chart]
    if not all(release.is_whole for release in releases):
        return []
    running = [addon for workload in subject.of_kind(kinds.DEPLOYMENT) for addon in _of_workload(workload, image)]
    return running if len(running) >= len(releases) else [*running, *map(_of_release, releases)]


def _of_workload(workload: Manifest, image: str) -> Iterator[Addon]:
    for index, container in enumerate(items_at(workload.body, *templates.CONTAINERS)):
        name, _, tag = text_at(container, "image").partition("@")[0].rpartition("/")[2].partition(":")
        if name == image:
            flags = list(read_flags([*items_at(container, "command"), *items_at(container, "args")]))
            place = workload.place(*templates.CONTAINERS, index)
            yield Addon(flags, _variables(container), _version(tag), place, workload)


def _of_release(release: DeclaredRelease) -> Addon:
    values = release.values
    flags = list(read_flags([*items_at(values, "extraArgs"), *items_at(values, "controller", "extraArgs")]))
    for name, value in mapping_at(values, "extraArgs").items():
        written = value if isinstance(value, list) else [True if value is None else value]
        flags += ((name, str(each)) for each in written)
    return Addon(flags, _variables(values), _version(text_at(values, "image", "tag")), release.place, release=release)


def _version(tag: str) -> Version | None:
    return Version.parse(found[0]) if (found := re.match(PATTERN, tag)) else None


def _variables(holder: Json) -> list[str]:
    return [str(at(variable, "name")) for variable in (*items_at(holder, "env"), *items_at(holder, "extraEnv"))]
