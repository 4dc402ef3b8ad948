"""Finds the chart to judge Helm values by: the pinned one, or else another patch of its minor."""

import dataclasses
import json
import re
import tarfile
import zlib
from pathlib import Path

from .. import upstream
from ..findings import CannotTell, Place
from ..kube import yamlfile
from ..kube.objects import Json
from ..kube.version import PATTERN, Version
from ..upstream.digests import digested, without_descriptions
from . import chart_keys

_VALUES = "values.yaml"
_SCHEMA = "values.schema.json"


@dataclasses.dataclass(frozen=True)
class Chart:
    version: str
    defaults: Json
    schema: Json | bool
    keys: chart_keys.Keys
    archive: Path | None = None


def find(name: str, version: str) -> Chart:
    """Return the chart, or another patch of its minor. Raise CannotTell if none is at hand or can be downloaded."""
    folders = [folder for folder in folders_of_series(name, version) if _files_in(folder)]
    # Whoever keeps a mirror may be offline, and should not wait for a download to fail at every run.
    ready = (copy for copy in folders if copy.name == version or not copy.is_relative_to(upstream.cache_folder()))
    if folder := next(ready, None):
        return _load(folder)
    try:
        return _load(upstream.chart(name, version).parent)
    except CannotTell:
        if not folders:
            raise
        return _load(folders[0])


def folders_of_series(name: str, version: str) -> list[Path]:
    """Return this minor's folders in the mirrors and the cache: this version first, then the nearest patch."""
    wanted = Version.parse(version)
    found = []
    for root in upstream.folders():
        versioned = (path for path in sorted(root.glob(f"{name}/*")) if re.fullmatch(PATTERN, path.name))
        found += [path for path in versioned if Version.parse(path.name).series == wanted.series]
    return sorted(found, key=lambda copy: (copy.name != version, abs(Version.parse(copy.name).patch - wanted.patch)))


def archive_in(folder: Path) -> Path | None:
    path = folder / f"{folder.parent.name}-{folder.name}.tgz"
    return path if path.is_file() else None


def members(archive: Path) -> dict[str, str]:
    """Return the text of each file in a chart's archive, by its path inside the chart."""
    try:
        with tarfile.open(archive, "r:gz") as tar:
            streams = ((member.name.partition("/")[2], tar.extractfile(member)) for member in tar)
            return {name: stream.read().decode(errors="replace") for name, stream in streams if stream}
    except (tarfile.TarError, EOFError, OSError, zlib.error) as problem:
        raise upstream.corrupt(Place(str(archive)), str(problem)) from problem


def _files_in(folder: Path) -> list[Path]:
    if archive := archive_in(folder):
        return [archive]
    loose = [folder / _VALUES, folder / _SCHEMA]
    return loose if all(path.is_file() for path in loose) else []


def _load(folder: Path) -> Chart:
    files = _files_in(folder)
    return Chart(folder.name, **digested("chart3", files, lambda: _digest(files)), archive=archive_in(folder))


def _digest(files: list[Path]) -> Json:
    is_packaged = len(files) == 1
    texts = members(files[0]) if is_packaged else {file.name: yamlfile.read_text(file, str(file)) for file in files}
    documents = yamlfile.parse(texts.get(_VALUES, ""), str(files[0]), yamlfile.KUBECTL)
    defaults = documents[0].data if documents else {}
    try:
        schema = without_descriptions(json.loads(texts.get(_SCHEMA, "{}")))
    except (ValueError, RecursionError) as problem:
        raise upstream.corrupt(Place(str(files[-1])), str(problem)) from problem
    if not isinstance(defaults, dict):
        raise upstream.corrupt(Place(str(files[0])), "its values are not a mapping")
    if not isinstance(schema, dict | bool):
        raise upstream.corrupt(Place(str(files[-1])), "its schema is not a mapping")
    texts.pop("templates/validate.yaml", None)  # In Cilium, this file names the keys that are no longer read.
    templates = "\n".join(text for name, text in texts.items() if name.startswith(("templates/", "files/")))
    keys = chart_keys.known(defaults, schema, texts.get(_VALUES, ""), templates)
    return {"defaults": defaults, "schema": schema, "keys": keys}
