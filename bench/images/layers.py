"""The files of one layer of an image."""

import hashlib
import io
import os
import re
import shutil
import subprocess
import tarfile
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from ..errors import BenchError

MERGED = ("bin", "sbin", "lib", "lib64")
"""At the root, these are links into /usr, as in Debian."""


@dataclass(frozen=True)
class _Link:
    target: str


@dataclass(eq=False)
class Layer:
    """Each method adds files and returns the layer."""

    _files: dict[PurePosixPath, Path | bytes | _Link | None] = field(default_factory=dict)

    def program(self, source: Path | str, target: str | None = None) -> "Layer":
        """Add a program with the libraries that it loads. A bare name is looked up on the machine."""
        found = shutil.which(source)
        if found is None:
            raise BenchError(f"the bench's images need the program {source}")
        return self.file(target or f"/usr/bin/{Path(source).name}", Path(found)).libraries_of(Path(found))

    def libraries_of(self, *programs: Path) -> "Layer":
        listed = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=False).stdout
        for library in set(re.findall(r"(/\S+) \(0x", listed)):
            self.file(library, Path(library))
        return self

    def file(self, target: str, content: Path | bytes) -> "Layer":
        self._files[_merged(target)] = content
        return self

    def tree(self, target: str, source: Path, without: tuple[str, ...] = ()) -> "Layer":
        """Add a folder's files, but not those of the subfolders with the names in `without`."""
        for folder, subfolders, names in os.walk(source):
            subfolders[:] = set(subfolders).difference(without)
            for name in names:
                self.file(f"{target}/{Path(folder, name).relative_to(source)}", Path(folder, name))
        return self

    def link(self, name: str, target: str) -> "Layer":
        """Add a symbolic link, unless the layer has a file of that name."""
        self._files.setdefault(_merged(name), _Link(target))
        return self

    def folder(self, name: str) -> "Layer":
        self._files[_merged(name)] = None
        return self

    def write(self, archive: Path) -> str:
        """Write the layer as a tar file, and return its digest."""
        with tarfile.open(archive, "w") as tar:
            for name, content in sorted(self._files.items()):
                entry = tarfile.TarInfo(str(name.relative_to("/")))
                entry.mode = 0o755
                if content is None:
                    entry.type, entry.mode = tarfile.DIRTYPE, 0o1777
                    tar.addfile(entry)
                elif isinstance(content, _Link):
                    entry.type, entry.linkname = tarfile.SYMTYPE, content.target
                    tar.addfile(entry)
                else:
                    data = content if isinstance(content, bytes) else content.read_bytes()
                    entry.size = len(data)
                    if isinstance(content, Path):  # Python uses a compiled module only while its source's time holds.
                        entry.mtime = int(content.stat().st_mtime)
                    tar.addfile(entry, io.BytesIO(data))
        with archive.open("rb") as written:
            return f"sha256:{hashlib.file_digest(written, 'sha256').hexdigest()}"


def _merged(name: str) -> PurePosixPath:
    path = PurePosixPath(os.path.normpath(name))
    return PurePosixPath("/usr", *path.parts[1:]) if len(path.parts) > 2 and path.parts[1] in MERGED else path
