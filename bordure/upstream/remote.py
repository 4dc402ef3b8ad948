"""The charts and remote bases that a repository names. They are downloaded only on request.

Each download is kept under a hash of its address. So a repository cannot put its own chart in the place of another's,
nor of one that bordure installs.
"""

import contextlib
import hashlib
import os
import re
import shutil
import tempfile
import urllib.parse
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from .. import upstream
from ..kube.yamlfile import MAX_BYTES
from . import helm, ranges
from .helm import Failed

_GIT = re.compile(r"(https?://[^/]+/(?:.+?\.git(?=/|$)|.+?(?=//)|[^/]+/[^/]+))/*(.*)")


class Published(NamedTuple):
    """A chart in an HTTP or OCI repository."""

    repository: str
    """The repository's URL, or "" if the input does not give it."""
    name: str
    version: str
    """A version or a range. A digest may follow, after an @."""
    is_plain_http: bool = False


def chart(wanted: Published, *, fetch: bool) -> Path | None:
    """Return the chart's archive, or None if it is not at hand. Raise Failed if a download fails."""
    if not re.fullmatch(r"\w[\w.-]*", wanted.name):
        return None
    version, _, digest = wanted.version.partition("@")
    slot = _slot(*wanted[:3])
    found = _at_hand(slot) or (_mirrored(wanted.name, version) if version or not digest else None)
    may_be_stale = found is None or (found.name == slot.name and ranges.is_range(version) and not digest)
    if not (fetch and may_be_stale and wanted.repository):
        return found
    if wanted.repository.startswith("oci://"):
        source = [f"{wanted.repository.rstrip('/')}/{wanted.name}{f'@{digest}' if digest else ''}"]
    elif wanted.repository.startswith(("http://", "https://")):
        source = [wanted.name, f"--repo={wanted.repository}"]
    else:
        raise Failed(f"{wanted.repository} is neither an HTTP nor an OCI repository")
    source += [f"--version={'' if digest else version}", *["--plain-http"] * wanted.is_plain_http]

    def pull(scratch: Path) -> Path:
        (pulled := scratch / "pulled").mkdir()
        helm.run(["pull", *source, f"--destination={pulled}"], scratch)
        return next(pulled.iterdir())

    return _keep(slot, pull)


def base(url: str, *, fetch: bool) -> tuple[Path, str] | None:
    """Return the copy of a remote base's file or git repository, and the base's path within it.

    Return None if it is not at hand, and raise Failed if a download fails.
    """
    address, _, query = re.sub(r"^(git::)?(?=(github|gitlab)\.com/)", "https://", url).partition("?")
    parameters, found = dict(urllib.parse.parse_qsl(query)), _GIT.fullmatch(address.removeprefix("git::"))
    ref = parameters.get("ref") or parameters.get("version")
    is_file = address.endswith((".yaml", ".yml", ".json")) and not ref
    if found and not is_file:
        repository, path, slot = found[1], found[2], _slot(found[1], ref or "")
        copy = _keep(slot, lambda scratch: _clone(repository, ref or "HEAD", scratch)) if fetch else _at_hand(slot)
    elif url.startswith(("http://", "https://")):
        path, slot = "", _slot(url)
        copy = _keep(slot, lambda scratch: _download(url, scratch)) if fetch else _at_hand(slot)
    else:
        return None
    return (copy, path) if copy else None


def _slot(*address: str) -> Path:
    return Path("fetched", hashlib.sha256(ascii(address).encode()).hexdigest())


def _at_hand(slot: Path) -> Path | None:
    return next(filter(os.path.exists, (folder / slot for folder in upstream.folders())), None)


def _mirrored(name: str, wanted: str) -> Path | None:
    """Return the newest admitted archive that lies at NAME/VERSION/NAME-VERSION.tgz in a mirror or the cache."""
    archives = (path for folder in upstream.folders() for path in folder.glob(f"{name}/*/{name}-*.tgz"))
    admitted = (path for path in archives if ranges.admits(wanted, path.parent.name))
    return max(admitted, key=lambda path: list(map(int, re.findall(r"\d+", path.parent.name))), default=None)


def _keep(slot: Path, download: Callable[[Path], Path]) -> Path:
    """Move what `download` makes in a scratch folder into the cache."""
    target = upstream.cache_folder() / slot
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            made = download(Path(scratch))
            shutil.rmtree(target, ignore_errors=True)
            return made.replace(target)
    except OSError as problem:
        raise Failed(f"cannot write to {target.parent}: {problem.strerror}") from problem


def _download(url: str, scratch: Path) -> Path:
    import httpx  # Slow to import, and a warm cache never needs it.

    try:
        with (
            httpx.stream("GET", url, follow_redirects=True, timeout=60) as answer,
            (scratch / "file").open("wb") as file,
        ):
            for chunk in answer.raise_for_status().iter_bytes():
                file.write(chunk)
                if file.tell() > MAX_BYTES:
                    raise Failed(f"it is larger than {MAX_BYTES // 2**20} MiB")
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as problem:
        raise Failed(str(problem).partition("\n")[0]) from problem
    return scratch / "file"


def _clone(url: str, ref: str, scratch: Path) -> Path:
    """Check out one commit over HTTP, without the user's credentials, hooks and filters, and without submodules."""
    env = {name: value for name, value in os.environ.items() if not re.match(r"GIT_(?!SSL)|SSH_ASKPASS", name)}
    env |= dict.fromkeys(("HOME", "XDG_CONFIG_HOME"), str(scratch))
    env |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": "http:https"}
    (files := scratch / "files").mkdir()
    git = ["git", f"--git-dir={scratch / 'git'}", f"--work-tree={files}"]
    helm.output_of([*git, "init", "--template="], env)
    with contextlib.suppress(Failed):  # A plain web server cannot give a single commit, so the next line asks for all.
        helm.output_of([*git, "fetch", "--depth=1", "--", url, ref], env)
    helm.output_of([*git, "fetch", "--", url, ref], env)
    helm.output_of([*git, "checkout", "FETCH_HEAD"], env)
    return files
