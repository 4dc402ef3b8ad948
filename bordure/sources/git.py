"""Files as a commit holds them. Only git's object store is read: no checkout, index, hook or filter."""

import io
import os
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..findings import CannotTell, Code, Place, error
from .tree import real

_LINK = b"120000"
_SUBMODULE = b"160000"


class CommitFiles:
    """Copies what it is asked for into `scratch`, which stands for the top of the repository."""

    def __init__(self, folder: Path, ref: str, scratch: Path) -> None:
        fix = "Run this in a git repository, or name one with -C."
        top = _git(folder, "rev-parse", "--show-toplevel", fix=fix).removesuffix(b"\n")
        self._top = Path(os.fsdecode(top)).resolve()
        self._scratch = scratch.resolve()
        self.commit = _commit(folder, ref)
        self._files: dict[Path, bytes] = {}
        self._submodules: list[Path] = []
        self._brought: set[Path] = set()
        links = {}
        for entry in _git(self._top, "ls-tree", "-r", "-z", self.commit).split(b"\0")[:-1]:
            header, _, name = entry.partition(b"\t")
            mode, _, blob = header.split()
            path = self._scratch / os.fsdecode(name)
            if mode == _SUBMODULE:
                self._submodules.append(path)
            elif mode == _LINK:
                links[path] = blob
            else:
                self._files[path] = blob
        self._links = set(links)
        for link, target in self._contents(links):
            pointed = Path(os.path.normpath(self._top / link.parent.relative_to(self._scratch) / os.fsdecode(target)))
            link.symlink_to(self._copy_of(pointed) or pointed)
        self.folder = self._copy_of(folder.resolve()) or self._scratch
        """The copy of the folder that was given."""
        self._folder_now = folder.resolve()

    def bring_named(self, prefix: str) -> None:
        """Copy every file whose name has this prefix, wherever it is."""
        self._write(path for path in self._files if path.name.startswith(prefix))
        for link in [link for link in self._links if link.name.startswith(prefix)]:
            self._bring(link)

    def bring(self, path: str) -> Path | None:
        """Copy a file or a folder whose path starts at the given folder. Return the copy, or None if there is none."""
        named = Path(os.path.normpath(self._folder_now / path))
        # An absolute path may reach the repository through a link outside it.
        copy = self._copy_of(named) or self._copy_of(real(named))
        if copy is None:
            return None
        found = real(copy)
        if any(found.is_relative_to(module) or module.is_relative_to(found) for module in self._submodules):
            message = "this reaches into a git submodule, whose files the commit does not hold"
            fix = "Name paths outside the submodule, or run the diff inside it."
            raise CannotTell(error(Code.GIT_FAILED, message, fix, Place(path)))
        self.bring_copy(copy)
        return copy if os.path.exists(copy) else None  # noqa: PTH110 (Path.exists can raise)

    def bring_copy(self, copy: Path) -> None:
        """Copy what belongs at this path of the scratch folder, if the commit holds it."""
        if copy.is_relative_to(self._scratch) and self._brought.isdisjoint((copy, *copy.parents)):
            self._brought.add(copy)
            self._bring(copy)

    def _copy_of(self, path: Path) -> Path | None:
        return self._scratch / path.relative_to(self._top) if path.is_relative_to(self._top) else None

    def _bring(self, copy: Path) -> None:
        found = real(copy)
        if found in self._files:
            self._write([found])
            return
        inside = f"{found}{os.sep}"
        self._write(path for path in self._files if f"{path}{os.sep}".startswith(inside))
        links = {link for link in self._links if link.is_relative_to(found)}
        self._links -= links
        for link in links:
            self._bring(link)

    def _write(self, paths: Iterable[Path]) -> None:
        for path, content in self._contents({path: self._files.pop(path) for path in list(paths)}):
            path.write_bytes(content)

    def _contents(self, blobs: dict[Path, bytes]) -> Iterator[tuple[Path, bytes]]:
        """Yield each path with its blob's content, after making the folder that it belongs in."""
        if not blobs:
            return
        stream = io.BytesIO(_git(self._top, "cat-file", "--batch", stdin=b"\n".join(blobs.values())))
        for path in blobs:
            size = stream.readline().split()[-1]
            if not size.isdigit() or not real(path).is_relative_to(self._scratch):
                place = Place(str(path.relative_to(self._scratch)))
                raise CannotTell(error(Code.GIT_FAILED, "the commit's copy cannot be read", "Run `git fsck`.", place))
            path.parent.mkdir(parents=True, exist_ok=True)
            yield path, stream.read(int(size) + 1)[:-1]


def _commit(folder: Path, ref: str) -> str:
    fix = "Name a branch, a tag or a commit, such as main or HEAD~1. In a shallow clone, fetch it first."
    unknown = CannotTell(error(Code.BAD_REF, f"{ref!r} is not a commit of this repository", fix))
    if ref.startswith(("-", "^")):
        raise unknown
    try:
        # This takes two steps, since a suffix would become part of a ref such as `:/text`.
        named = _git(folder, "rev-parse", "--verify", ref).decode().strip()
        return _git(folder, "rev-parse", "--verify", f"{named}^{{commit}}").decode().strip()
    except CannotTell:
        raise unknown from None


def _git(folder: Path, *arguments: str, stdin: bytes = b"", fix: str = "Run `git fsck`.") -> bytes:
    try:
        result = subprocess.run(["git", *arguments], cwd=folder, input=stdin, capture_output=True, check=False)
    except OSError as problem:
        raise CannotTell(error(Code.GIT_FAILED, f"cannot run git: {problem.strerror}", "Install git.")) from problem
    if result.returncode:
        raise CannotTell(error(Code.GIT_FAILED, f"git says: {result.stderr.decode(errors='replace').strip()}", fix))
    return result.stdout
