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
    """Return whether a document is of a kind that bordure judges, or of one that can deploy such objects."""
    return _EDGE.search(f"{text_at(data, 'apiVersion')} kind: {text_at(data, 'kind')}") is not None


def real(path: Path) -> Path:
    """Resolve a path. Unlike Path.resolve, this does not raise on a loop of links."""
    return Path(os.path.realpath(str(path).replace("\0", "")))


@dataclasses.dataclass
class Tree:
    """Reads the files of one repository. All its paths are resolved and absolute."""

    root: Path
    """The folder in which the command runs."""
    excludes: Sequence[str] = ()
    top: Path | None = None
    """The folder outside which nothing is read. By default, it is the git repository that holds the first path."""
    bring: Callable[[Path], None] = lambda path: None
    """This is called with each path before it is read, so that a commit's files can be copied on demand."""
    findings: dict[Path, list[Finding]] = dataclasses.field(default_factory=dict)
    """What is wrong with each file that was read."""
    _given: dict[Path, str] = dataclasses.field(default_factory=dict)
    _documents: dict[Path, list[yamlfile.Document]] = dataclasses.field(default_factory=dict)
    _unrendered: dict[str, dict[str, Place]] = dataclasses.field(default_factory=lambda: collections.defaultdict(dict))

    def given(self, typed: str) -> Path:
        path = real(self.root / typed)
        self._given.setdefault(path, typed)
        repositories = (folder for folder in (path, *path.parents) if os.path.lexists(folder / ".git"))
        self.top = self.top or next(repositories, None)
        return path

    def name(self, path: Path) -> str:
        """Return the path as the user would type it."""
        for start, typed in self._given.items():
            if path.is_relative_to(start):
                return str(Path(typed, path.relative_to(start)))
        return os.path.relpath(path, real(self.root))

    def find(self, folder: Path, name: str) -> Path | None:
        """Return the path of a name in a folder, or None if it does not exist or lies outside the repository."""
        self.bring(Path(os.path.normpath(folder / name)))
        path = real(folder / name)
        is_inside = not self.top or any(map(path.is_relative_to, (self.top, *self._given)))
        return path if is_inside and os.path.exists(path) else None  # noqa: PTH110 (Path.exists can raise)

    def above(self, file: Path) -> list[Path]:
        """Return the folders that may be the top of a source that holds this file, outermost first."""
        limits = [self.top] if self.top and file.is_relative_to(self.top) else [real(self.root), *self._given]
        return [folder for folder in reversed(file.parents) if any(map(folder.is_relative_to, limits))]

    def is_excluded(self, path: Path) -> bool:
        """Return whether a pattern of `excludes` matches the path, the end of the path, or a folder above it."""
        name = f"/{self.name(path)}/" if self.excludes else ""
        return any(fnmatch.fnmatchcase(name, f"*/{glob.removeprefix('./').strip('/')}/*") for glob in self.excludes)

    def is_folder(self, path: Path) -> bool:
        return os.path.isdir(path)  # noqa: PTH112 (Path.is_dir can raise)

    def kustomization(self, folder: Path) -> Path | None:
        return next(filter(os.path.isfile, (folder / name for name in KUSTOMIZE_FILES)), None)

    def walk(self, folder: Path, descend: Callable[[Path], bool] = lambda folder: True) -> Iterator[Path]:
        """Yield the folder, then its folders and YAML files in order, without hidden entries or chart templates."""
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
        hidden = ("node_modules", *(("templates", "charts") if any(entry.name == CHART for entry in entries) else ()))
        for entry in entries:
            is_wanted = os.path.isdir(entry) or is_yaml_file(entry)  # noqa: PTH112
            if is_wanted and not entry.name.startswith(".") and entry.name not in (*hidden, *KUSTOMIZE_FILES):
                yield real(Path(entry.path)) if entry.is_symlink() else Path(entry.path)

    def documents(self, file: Path) -> list[yamlfile.Document]:
        """Return a file's documents, or none if it cannot be read.

        That is an error only if the file is about the edge.
        """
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
        """Return what the file holds that is meant as an object."""
        found: list[Written] = []
        duplicate_keys: list[Finding] = []
        for document in self.documents(file):
            if is_meant_as_object(document.data):
                found += written_in(document)
                duplicate_keys += document.duplicates if concerns_edge(document.data) else ()
        if duplicate_keys:
            self.findings[file] = duplicate_keys
        return found

    def leave_out(self, what: str, name: str, place: Place) -> None:
        self._unrendered[what].setdefault(name, place)

    @property
    def is_whole(self) -> bool:
        """Whether everything that may be deployed was rendered."""
        return not self._unrendered.keys() - {UNLISTED}

    def not_rendered(self) -> Iterator[Finding]:
        """Yield one warning that lists everything that was not rendered, if there is any."""
        parts = []
        places: list[Place] = []
        for what, names in self._unrendered.items():
            parts.append(f"{len(names)} {what}{'s' if len(names) > 1 else ''} ({some_of(list(names), 3)})")
            places += names.values()
        if places:
            fix = (
                "If one holds a Gateway or a route, render it and add it: helm template CHART | bordure check -f . -f -"
            )
            yield warning(Code.NOT_RENDERED, f"not rendered, and so not judged: {'; '.join(parts)}", fix, places[0])


def _may_concern_edge(file: Path) -> bool:
    try:
        with file.open("rb") as stream:
            start = stream.read(2**20)
    except OSError:
        return True
    return _EDGE.search(start.replace(b"\0", b"").decode("latin-1")) is not None  # UTF-16 is ASCII with zeros.
