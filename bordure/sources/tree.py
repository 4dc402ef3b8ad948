"""A repository's files, each read once, and the record of what could not be rendered."""

import collections
import dataclasses
import fnmatch
import itertools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ..findings import CannotTell, Code, Finding, Place, Severity, some_of, using_file, warning
from ..kube import yamlfile
from ..kube.fields import text_at
from ..kube.objects import Manifest
from .manifests import KUSTOMIZE_FILES, Written, is_meant_as_object, is_yaml_file, written_in

CHART = "Chart.yaml"
SHARED = ("base", "bases", "common", "shared", "components")
"""By custom, folders with these names hold what several overlays include."""
UNLISTED = "unlisted path"
HELM_CHART, REMOTE_BASE, REMOTE_SOURCE = "Helm chart", "remote base", "remote source"
_ONLY_CRDS = re.compile(
    r".*[ /]((config|deploy|manifests)/crds?(/[\w./-]*)?|(\w+[-_]|[\w-]+\.)?crds?(\.ya?ml|/)?"
    r"|kubernetes-sigs/gateway-api/releases/download/[\w.-]+/\w+-install\.yaml)"
)
"""By custom, a remote file or folder with such a path holds nothing but CRDs."""
_EDGE = re.compile(
    r"gateway\.(networking|envoyproxy)|cilium\.io/|cert-manager\.io/|fluxcd\.io/|argoproj\.io/|kustomize\.config"
    r"|kind\W+(\w*Route|Gateway|Service|Ingress|Namespace)\b"
)


def concerns_edge(data: object) -> bool:
    """Return whether a document is of a kind that bordure judges, or of one that can deploy such objects."""
    return _EDGE.search(f"{text_at(data, 'apiVersion')} kind: {text_at(data, 'kind')}") is not None


def real(path: Path) -> Path:
    """Resolve a path. Unlike Path.resolve, this does not raise on a loop of links."""
    return Path(os.path.realpath(str(path).replace("\0", "")))


def _is_within(path: Path, folder: Path) -> bool:
    """Do what Path.is_relative_to does, many times faster."""
    return f"{path}/".startswith(f"{str(folder).rstrip('/')}/")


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
    may_fetch: bool = False
    """Whether the charts and remote bases that the repository names may be downloaded."""
    findings: dict[Path, list[Finding]] = dataclasses.field(default_factory=dict)
    """What is wrong with each file that was read."""
    fetched: dict[Path, str] = dataclasses.field(default_factory=dict)
    """The address of each remote file or repository, by the path of its copy."""
    _given: dict[Path, str] = dataclasses.field(default_factory=dict)
    _documents: dict[Path, list[yamlfile.Document]] = dataclasses.field(default_factory=dict)
    _unrendered: dict[str, dict[str, Place]] = dataclasses.field(default_factory=lambda: collections.defaultdict(dict))

    def given(self, typed: str) -> Path:
        path = real(self.root / typed)
        self._given.setdefault(path, typed)
        # A home folder that is kept in git would make all of the user's files part of any download beneath it.
        above = itertools.takewhile(lambda folder: folder != real(Path(os.environ.get("HOME", "/"))), path.parents)
        repositories = (folder for folder in (path, *above) if os.path.lexists(folder / ".git"))
        self.top = self.top or next(repositories, None)
        return path

    def name(self, path: Path) -> str:
        """Return the path as the user would type it."""
        for start, typed in (*self.fetched.items(), *self._given.items()):
            if _is_within(path, start):
                return (
                    f"{typed}{str(path)[len(str(start)) :]}"
                    if start in self.fetched
                    else str(Path(typed, path.relative_to(start)))
                )
        return os.path.relpath(path, real(self.root))

    def resolved(self, path: Path) -> Path:
        self.bring(Path(os.path.normpath(path)))
        return real(path)

    def find(self, folder: Path, name: str) -> Path | None:
        """Return the file or folder of this name, or None if there is none or it lies outside the repository."""
        path = self.resolved(folder / name)
        is_ordinary = os.path.isfile(path) or os.path.isdir(path)  # noqa: PTH112, PTH113 (those of Path can raise)
        return path if is_ordinary and self.may_follow(folder, path) else None

    def may_follow(self, folder: Path, path: Path) -> bool:
        """Return whether a file or a link in the folder may lead to the path."""
        if download := next((start for start in self.fetched if _is_within(folder, start)), None):
            return _is_within(path, download)
        if ".git" in map(str.lower, path.parts):  # A CI job keeps its token in .git/config.
            return False
        if any(_is_within(path, limit) for limit in filter(None, (self.top, *self._given))):
            return True
        # A run that downloads could send what it has read in an address.
        return not (self.top or self.may_fetch) and self._is_in_base(path)

    def _is_in_base(self, path: Path) -> bool:
        """Return whether the path belongs to a kustomization that lies where a given overlay has its base by custom."""
        near = {parent for start in self._given if self.is_folder(start) for parent in start.parents[:2]}
        way = (path, *path.parents)
        for depth, home in enumerate(way):
            if home.name in SHARED and home.parent in near:
                files = itertools.product(way[: depth + 1], KUSTOMIZE_FILES)
                return any(os.path.isfile(folder / name) for folder, name in files)  # noqa: PTH113
        return False

    def tops(self, owner: Manifest) -> list[Path]:
        """Return the folders at which the paths of a GitOps object may start, outermost first.

        A source, such as an OCI artifact, may hold only a part of the repository.
        """
        file = real(self.root / (owner.place().file or ""))
        limits = [self.top] if self.top and _is_within(file, self.top) else [real(self.root), *self._given]
        return [folder for folder in reversed(file.parents) if any(_is_within(folder, limit) for limit in limits)]

    def top_for(self, owner: Manifest, path: str) -> Path | None:
        return next((top for top in self.tops(owner) if self.find(top, path.lstrip("/"))), None)

    def find_for(self, owner: Manifest, path: str) -> Path | None:
        """Return the file or folder that a GitOps object names by its path in the source."""
        return self.find(top, path.lstrip("/")) if (top := self.top_for(owner, path)) else None

    def is_excluded(self, path: Path) -> bool:
        """Return whether a pattern of `excludes` matches the path, the end of the path, or a folder above it."""
        name = f"/{self.name(path)}/" if self.excludes else ""
        return any(fnmatch.fnmatchcase(name, f"*/{glob.removeprefix('./').strip('/')}/*") for glob in self.excludes)

    def is_folder(self, path: Path) -> bool:
        return os.path.isdir(path)  # noqa: PTH112 (Path.is_dir can raise)

    def kustomization(self, folder: Path) -> Path | None:
        files = (folder / name for name in KUSTOMIZE_FILES if os.path.isfile(f"{folder}/{name}"))  # noqa: PTH113
        return next((file for file in files if not file.is_symlink() or self.may_follow(folder, real(file))), None)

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
            is_wanted = os.path.isdir(entry) or is_yaml_file(entry) or entry.name in KUSTOMIZE_FILES  # noqa: PTH112
            if is_wanted and not entry.name.startswith(".") and entry.name not in hidden:
                path = Path(entry.path)
                if entry.is_symlink() and not self.may_follow(folder, real(path)):
                    self.leave_out("outward link", self.name(path), Place(self.name(path)))
                elif entry.name not in KUSTOMIZE_FILES:
                    yield real(path) if entry.is_symlink() else path

    def content(self, file: Path) -> bytes:
        with file.open("rb") as stream:
            return stream.read(yamlfile.MAX_BYTES)

    def all_data(self) -> Iterator[object]:
        """Yield each document of every file that has been read."""
        return (document.data for documents in self._documents.values() for document in documents)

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

    def unread(self) -> Iterator[str]:
        """Yield the name of each part that was left out, and may hold objects of any kind."""
        for what, names in self._unrendered.items():
            for name in names if what != UNLISTED else ():
                if what not in (REMOTE_BASE, REMOTE_SOURCE) or not _ONLY_CRDS.fullmatch(name.partition("?")[0]):
                    yield name

    def not_rendered(self) -> Iterator[Finding]:
        """Yield one warning that lists everything that was not rendered, if there is any."""
        parts = []
        places: list[Place] = []
        for what, names in self._unrendered.items():
            parts.append(f"{len(names)} {what}{'s' if len(names) > 1 else ''} ({some_of(list(names), 3)})")
            places += names.values()
        if places:
            fix = "If one holds a Gateway or a route, render it and add it with -f."
            if not self.may_fetch and not self._unrendered.keys().isdisjoint((HELM_CHART, REMOTE_BASE)):
                fix = f"Give --fetch to download the charts and remote bases. {fix}"
            yield warning(Code.NOT_RENDERED, f"not rendered, and so not judged: {'; '.join(parts)}", fix, places[0])


def _may_concern_edge(file: Path) -> bool:
    try:
        with file.open("rb") as stream:
            start = stream.read(2**20)
    except OSError:
        return True
    return _EDGE.search(start.replace(b"\0", b"").decode("latin-1")) is not None  # UTF-16 is ASCII with zeros.
