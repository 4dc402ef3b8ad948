"""A repository's files, each read once, and the record of what could not be rendered."""

import collections
import dataclasses
import fnmatch
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ..findings import CannotTell, Code, Finding, Place, Severity, some_of, using_file, warning
from ..kube import yamlfile
from ..kube.fields import text_at
from .manifests import KUSTOMIZE_FILES, Written, is_meant_as_object, is_yaml_file, written_in

CHART = "Chart.yaml"
UNLISTED = "unlisted path"
_EDGE = re.compile(
    r"gateway\.networking|cilium\.io/|cert-manager\.io/|fluxcd\.io/|argoproj\.io/|kustomize\.config"
    r"|kind\W+(\w*Route|Gateway|Service|Ingress|Namespace)\b"
)


def concerns_edge(data: object) -> bool:
    """Whether a document is of a kind that is judged, or that leads to such."""
    return _EDGE.search(f"{text_at(data, 'apiVersion')} kind: {text_at(data, 'kind')}") is not None


def real(path: Path) -> Path:
    """Unlike Path.resolve, this lets a loop of links pass."""
    return Path(os.path.realpath(str(path).replace("\0", "")))


@dataclasses.dataclass
class Tree:
    """All paths are real and absolute."""

    root: Path
    """Where the command runs."""
    excludes: Sequence[str] = ()
    top: Path | None = None
    """Nothing outside it is read. By default, the git repository that holds the first path."""
    bring: Callable[[Path], None] = lambda path: None
    """Is told of each path before it is read."""
    findings: dict[Path, list[Finding]] = dataclasses.field(default_factory=dict)
    """What is wrong with each file that was read."""
    _given: dict[Path, str] = dataclasses.field(default_factory=dict)
    _documents: dict[Path, list[yamlfile.Document]] = dataclasses.field(default_factory=dict)
    _unrendered: dict[str, dict[str, Place]] = dataclasses.field(default_factory=lambda: collections.defaultdict(dict))

    def given(self, typed: str) -> Path:
        path = real(self.root / typed)
        self._given.setdefault(path, typed)
        self.top = self.top or next((each for each in (path, *path.parents) if os.path.lexists(each / ".git")), None)
        return path

    def name(self, path: Path) -> str:
        """As the user would type it."""
        for start, typed in self._given.items():
            if path.is_relative_to(start):
                return str(Path(typed, path.relative_to(start)))
        return os.path.relpath(path, real(self.root))

    def find(self, folder: Path, name: str) -> Path | None:
        """None if it is not there, or lies outside the repository."""
        self.bring(Path(os.path.normpath(folder / name)))
        path = real(folder / name)
        is_inside = not self.top or any(map(path.is_relative_to, (self.top, *self._given)))
        return path if is_inside and os.path.exists(path) else None  # noqa: PTH110 (Path.exists can raise)

    def above(self, file: Path) -> list[Path]:
        """The folders that may be the top of a source that holds this file, outermost first."""
        limits = [self.top] if self.top and file.is_relative_to(self.top) else [real(self.root), *self._given]
        return [folder for folder in reversed(file.parents) if any(map(folder.is_relative_to, limits))]

    def is_excluded(self, path: Path) -> bool:
        """A pattern matches a path, or the end of one, or a folder above it."""
        name = f"/{self.name(path)}/" if self.excludes else ""
        return any(fnmatch.fnmatchcase(name, f"*/{each.removeprefix('./').strip('/')}/*") for each in self.excludes)

    def is_folder(self, path: Path) -> bool:
        return os.path.isdir(path)  # noqa: PTH112 (Path.is_dir can raise)

    def kustomization(self, folder: Path) -> Path | None:
        return next(filter(os.path.isfile, (folder / name for name in KUSTOMIZE_FILES)), None)

    def walk(self, folder: Path, descend: Callable[[Path], bool] = lambda folder: True) -> Iterator[Path]:
        """Folders and YAML files beneath it, sorted, and without hidden entries or a Helm chart's templates."""
        seen: set[Path] = set()
        waiting = [folder]
        while waiting:
            if (path := waiting.pop()) in seen or self.is_excluded(path):
                continue
            seen.add(path)
            yield path
            if self.is_folder(path) and (path == folder or descend(path)):
                waiting += reversed(list(self._entries(path)))

    def _entries(self, folder: Path) -> Iterator[Path]:
        with using_file(self.name(folder), Code.UNREADABLE_FILE, "read it", "Check its permissions."):
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        hidden = ("node_modules", *(("templates", "charts") if any(e.name == CHART for e in entries) else ()))
        for entry in entries:
            is_wanted = os.path.isdir(entry) or is_yaml_file(entry)  # noqa: PTH112
            if is_wanted and not entry.name.startswith(".") and entry.name not in (*hidden, *KUSTOMIZE_FILES):
                yield real(Path(entry.path)) if entry.is_symlink() else Path(entry.path)

    def documents(self, file: Path) -> list[yamlfile.Document]:
        """Empty where the file cannot be read. That is an error only if the file is about the edge."""
        if file not in self._documents:
            self._documents[file], name = [], self.name(file)
            try:
                self._documents[file] = yamlfile.parse(yamlfile.read_text(file, name), name, yamlfile.KUBECTL)
            except CannotTell as problem:
                self._unreadable(file, problem.findings[0])
        return self._documents[file]

    def _unreadable(self, file: Path, finding: Finding) -> None:
        if finding.code is Code.UNRENDERED_TEMPLATE:
            self.leave_out("template", self.name(file), finding.place)
        elif file.name in KUSTOMIZE_FILES or _may_concern_edge(file):
            self.findings[file] = [finding]
        else:
            message = f"this file was passed over: {finding.message}"
            self.findings[file] = [dataclasses.replace(finding, severity=Severity.WARNING, message=message)]

    def written(self, file: Path) -> list[Written]:
        """What the file holds that is meant as an object."""
        documents = [each for each in self.documents(file) if is_meant_as_object(each.data)]
        if twice := [finding for each in documents if concerns_edge(each.data) for finding in each.duplicates]:
            self.findings[file] = twice
        return [item for each in documents for item in written_in(each)]

    def leave_out(self, what: str, name: str, place: Place) -> None:
        self._unrendered[what].setdefault(name, place)

    @property
    def is_whole(self) -> bool:
        """Whether nothing was left out that may be deployed."""
        return not self._unrendered.keys() - {UNLISTED}

    def not_rendered(self) -> Iterator[Finding]:
        """One for all."""
        parts = (
            f"{len(names)} {what}{'s' * (len(names) > 1)} ({some_of(list(names), 3)})"
            for what, names in self._unrendered.items()
        )
        for first in [place for names in self._unrendered.values() for place in names.values()][:1]:
            fix = (
                "If one holds a Gateway or a route, render it and add it: helm template CHART | bordure check -f . -f -"
            )
            yield warning(Code.NOT_RENDERED, f"not rendered, and so not judged: {'; '.join(parts)}", fix, first)


def _may_concern_edge(file: Path) -> bool:
    try:
        with file.open("rb") as stream:
            start = stream.read(2**20)
    except OSError:
        return True
    return _EDGE.search(start.replace(b"\0", b"").decode("latin-1")) is not None  # UTF-16 is ASCII with zeros.
