"""The files that a `.sourceignore` keeps from Flux."""

import contextlib
from pathlib import Path

import pathspec

from .tree import Tree


class SourceIgnore:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._patterns: dict[Path, pathspec.GitIgnoreSpec | None] = {}

    def hides(self, file: Path, top: Path) -> bool:
        """Return whether the file is left out of a source that starts at `top`. The nearest pattern decides."""
        for folder in file.parents[: max(len(file.parts) - len(top.parts), 0)]:
            patterns = self._of(folder)
            if patterns and (verdict := patterns.check_file(file.relative_to(folder)).include) is not None:
                return verdict
        return False

    def _of(self, folder: Path) -> pathspec.GitIgnoreSpec | None:
        if folder not in self._patterns:
            self._patterns[folder] = None
            if file := self._tree.find(folder, ".sourceignore"):
                with contextlib.suppress(OSError, ValueError):
                    lines = self._tree.content(file).decode(errors="replace").splitlines()
                    self._patterns[folder] = pathspec.GitIgnoreSpec.from_lines(lines)
        return self._patterns[folder]
