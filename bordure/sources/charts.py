"""Renders releases with the real `helm template`.

helm gets a copy of the chart that holds only regular files of the repository, and archives from a mirror or the cache.
It gets no plugin, post-renderer or cluster, so `lookup` and `getHostByName` give nothing. It skips the schema of the
values, which could name any URL or file.
"""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from ..findings import CannotTell
from ..kube import yamlfile
from ..kube.fields import at, items_at, text_at
from ..kube.objects import without_nulls
from ..kube.yamlfile import MAX_BYTES
from ..upstream import helm, remote
from ..upstream.helm import Failed
from ..upstream.remote import Published
from . import capabilities, results
from .chart_places import traced
from .manifests import Written, as_yaml, written_in
from .releases import DeclaredRelease
from .tree import CHART, Tree

MAX_FILES = 20_000
MAX_NESTING = 10
_ARCHIVE = "chart.tgz"
_OTHER_CRD = re.compile(
    r"(?ms)\A(?!.*^  name: \W?\w+\.gateway\.networking\.k8s\.io).*^kind: \W?CustomResourceDefinition"
)


class _Copy(NamedTuple):
    """A chart's files, by their path within it."""

    files: dict[str, bytes]
    digest: str


class _Absent(Exception):
    """A chart is neither in the repository, nor in a mirror or the cache."""


class Charts:
    def __init__(self, tree: Tree) -> None:
        self.rendered: dict[DeclaredRelease, list[Written]] = {}
        self.failures: dict[DeclaredRelease, str] = {}
        """Why each release could not be fetched or rendered. A chart that is only absent is no failure."""
        self.included: set[Path] = set()
        """The folders of the charts that others name as a dependency."""
        self._tree = tree
        self._archives: dict[Published, Path | Failed | None] = {}
        self._copies: dict[Path | Published, _Copy] = {}

    def copy_of(self, release: DeclaredRelease) -> _Copy | None:
        """Return the release's chart with its dependencies, or None if any of them is not at hand."""
        if release.source is None or not release.is_wanted or release in self.failures:
            return None
        try:
            if release.source not in self._copies:
                files = dict(_limited(self._files(release.source, 0)))
                digest = hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()
                self._copies[release.source] = _Copy(files, digest)
        except (Failed, OSError) as problem:
            self.failures[release] = str(problem)
        except _Absent:
            pass
        return self._copies.get(release.source)

    def render(self, releases: Iterable[DeclaredRelease], api_versions: Sequence[str]) -> None:
        """Put each release into `rendered` or `failures`, unless its chart is absent."""
        waiting = [release for release in dict.fromkeys(releases) if release not in self.rendered]
        results.in_parallel(self._locate, {own.source for own in waiting if isinstance(own.source, Published)})
        copies = {release: copy for release in waiting if (copy := self.copy_of(release))}
        outputs = results.in_parallel(lambda release: _template(release, copies[release], api_versions), copies)
        for release, output in zip(copies, outputs, strict=True):
            if isinstance(output, str):
                self.failures[release] = output
            else:
                self.rendered[release] = [traced(release, data) for data in output]

    def _locate(self, chart: Published) -> Path | Failed | None:
        if chart not in self._archives:
            try:
                self._archives[chart] = remote.chart(chart, fetch=self._tree.may_fetch)
            except Failed as problem:
                self._archives[chart] = Failed(f"cannot download {chart.name} from {chart.repository}: {problem}")
        return self._archives[chart]

    def _files(self, chart: Path | Published, depth: int) -> Iterator[tuple[str, bytes]]:
        if isinstance(chart, Published):
            if not isinstance(archive := self._locate(chart), Path):
                raise archive or _Absent()
            yield _ARCHIVE, archive.read_bytes()
            return
        if depth > MAX_NESTING:
            raise Failed(f"its dependencies nest more than {MAX_NESTING} deep, or include each other")
        own = dict(_limited(self._own_files(chart)))
        yield from own.items()
        for name, dependency in self._dependencies(chart, own).items():
            for path, content in self._files(dependency, depth + 1):
                yield f"charts/{name}.tgz" if isinstance(dependency, Published) else f"charts/{name}/{path}", content

    def _own_files(self, chart: Path) -> Iterator[tuple[str, bytes]]:
        waiting = [(Path(), self._tree.resolved(chart))]
        for relative, path in waiting:  # The list grows with each folder's entries.
            if len(waiting) > MAX_FILES:
                raise Failed(f"it has more than {MAX_FILES:,} files, or a loop of links")
            if not self._tree.may_follow(chart, path):
                raise Failed(f"its file {relative} lies outside the repository")
            if path.is_dir():
                names = sorted(set(os.listdir(path)) - {".git"})  # noqa: PTH208
                waiting += ((relative / name, self._tree.resolved(path / name)) for name in names)
            elif path.is_file():
                yield str(relative), self._tree.content(path)

    def _dependencies(self, chart: Path, files: Iterable[str]) -> dict[str, Path | Published]:
        """Return the dependencies that the chart's own folder `charts` lacks, by the name that each gets there."""
        vendored = {re.sub(r"-v?\d+\.\d.*", "", path.split("/")[1]) for path in files if path.startswith("charts/")}
        locked = {text_at(entry, "name"): text_at(entry, "version") for entry in self._listed(chart, "Chart.lock")}
        found: dict[str, Path | Published] = {}
        for entry in self._listed(chart, CHART):
            name, url = text_at(entry, "name"), text_at(entry, "repository")
            if name in vendored or not re.fullmatch(r"\w[\w.-]*", name):
                continue
            if not url.startswith("file://"):
                found[name] = Published(url, name, locked.get(name) or text_at(entry, "version"))
            elif folder := self._tree.find(chart, url.removeprefix("file://")):
                found[name] = folder
                self.included |= {folder} - {chart}
            else:
                raise Failed(f"its dependency {url} is not in the repository")
        return found

    def _listed(self, chart: Path, name: str) -> list[Any]:
        file = self._tree.find(chart, name)
        return items_at([document.data for document in self._tree.documents(file)], 0, "dependencies") if file else []


def _limited(files: Iterable[tuple[str, bytes]]) -> Iterator[tuple[str, bytes]]:
    """Yield the files up to a limit, since links and dependencies can repeat one file without end."""
    size = 0
    for count, file in enumerate(files):
        if (size := size + len(file[1])) > MAX_BYTES or count >= MAX_FILES:
            raise Failed(f"with its dependencies, it has more than {MAX_FILES:,} files or {MAX_BYTES // 2**20} MiB")
        yield file


def _template(release: DeclaredRelease, chart: _Copy, api_versions: Sequence[str]) -> list[Any] | str:
    """Return the objects that helm makes, or the reason why it makes none."""
    arguments = [
        *("--skip-schema-validation", "--skip-tests", f"--kube-version={capabilities.KUBERNETES}"),
        *(f"--namespace={release.namespace or 'default'}", f"--api-versions={','.join(api_versions)}"),
        *(*release.flags, "--", release.name),
    ]
    values = as_yaml(release.given_values)
    if (known := results.load(key := results.key("helm", [chart.digest, arguments, values]))) is not None:
        return list(known)
    with tempfile.TemporaryDirectory(prefix="bordure-") as scratch:
        folder, given = Path(scratch, "chart"), Path(scratch, "values.yaml")
        try:
            given.write_text(values, encoding="utf-8")
            for name, content in chart.files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
            path = folder / _ARCHIVE if isinstance(release.source, Published) else folder
            objects = list(_objects(helm.run(["template", f"--values={given}", *arguments, str(path)], Path(scratch))))
        except (Failed, OSError, CannotTell) as problem:
            said = problem.first_problem if isinstance(problem, CannotTell) else str(problem)
            return "it takes helm 3.16 or later" if "unknown flag" in said else said.replace(scratch, "")
    results.store(key, objects)
    return objects


def _objects(output: bytes) -> Iterator[Any]:
    """Yield the documents of helm's output, without the large CRDs that no rule reads."""
    for text in re.split(r"(?m)^---[ \t]*\n", output.decode(errors="replace")):
        if "CustomResourceDefinition" not in text or not _OTHER_CRD.match(text):
            found = chain.from_iterable(map(written_in, yamlfile.parse(text, "helm's output", yamlfile.KUBECTL)))
            # Helm does not apply on the server's side, so a key with no value is dropped and not refused.
            yield from (without_nulls(written.data) for written in found if at(written.data, "kind"))
