"""The files that a `.sourceignore`, or the `ignore` of a source, keeps from Flux."""

import collections
import contextlib
import functools
from collections.abc import Sequence
from pathlib import Path

import pathspec

from ..kube.fields import at, text_at
from ..kube.objects import Manifest
from .helm_objects import referent
from .manifests import FLUX_SOURCES
from .releases import Lookup
from .tree import Tree


class SourceIgnore:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._texts: dict[Path, str] = {}

    def of_source(self, owner: Manifest, objects: Lookup) -> str:
        """Return the `ignore` of a Kustomization's source. If `objects` lack it, all its namesakes must agree."""
        reference = at(owner.body, "spec", "sourceRef")
        if source := referent(reference, owner.namespace, objects):
            return text_at(source.body, "spec", "ignore")
        texts = self._written[text_at(reference, "kind"), text_at(reference, "name")]
        return min(texts) if len(texts) == 1 else ""

    def hides(self, file: Path, top: Path, of_source: str) -> bool:
        """Return whether a source that starts at `top` leaves the file out.

        The source's own patterns come first, then those of the nearest folder. In each, the last that matches decides.
        """
        if top not in file.parents:
            return False
        folders = file.parents[: len(file.parts) - len(top.parts)]
        for start, text in ((top, of_source), *((folder, self._of(folder)) for folder in folders)):
            for pattern in reversed(_patterns(text)):
                if pattern.include is not None and pattern.match_file(str(file.relative_to(start))):
                    return pattern.include
        return False

    @functools.cached_property
    def _written(self) -> dict[tuple[str, str], set[str]]:
        texts = collections.defaultdict(set)
        for data in self._tree.all_data():
            if text_at(data, "apiVersion").startswith(FLUX_SOURCES):
                texts[text_at(data, "kind"), text_at(data, "metadata", "name")].add(text_at(data, "spec", "ignore"))
        return texts

    def _of(self, folder: Path) -> str:
        if folder not in self._texts:
            self._texts[folder] = ""
            if file := self._tree.find(folder, ".sourceignore"):
                with contextlib.suppress(OSError):
                    self._texts[folder] = self._tree.content(file).decode(errors="replace")
        return self._texts[folder]


@functools.cache
def _patterns(text: str) -> Sequence[pathspec.Pattern]:
    patterns: list[pathspec.Pattern] = []
    for line in text.splitlines():
        with contextlib.suppress(ValueError):
            patterns += pathspec.GitIgnoreSpec.from_lines([line]).patterns
    return patterns
