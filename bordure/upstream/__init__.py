"""Upstream's CRDs and charts: from a mirror, else from the cache, else downloaded into it."""

import contextlib
import contextvars
import functools
import gzip
import hashlib
import io
import os
import tarfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from ..controllers.cilium import versions
from ..findings import CannotTell, Code, Place, error
from .files import write_whole

CERT_MANAGER = "v1.21.3"
CURL_IMAGE = "docker.io/curlimages/curl:8.16.0"  # CRI-O refuses a name with no registry.

_CRD_URL = "https://raw.githubusercontent.com/kubernetes-sigs/gateway-api/{version}/config/crd/{channel}/{file}"
_CHART_URLS = {
    "cilium": "https://helm.cilium.io/{file}",
    "cert-manager": "https://charts.jetstack.io/charts/{file}",
    "envoy-gateway": "oci://docker.io/envoyproxy/gateway-helm:{version}",
}
CHARTS = tuple(_CHART_URLS)

Verifier = Callable[[bytes], str | None]
"""A function that returns what is wrong with a file's content, or None."""


_may_download = contextvars.ContextVar("may_download", default=True)


@contextlib.contextmanager
def offline() -> Iterator[None]:
    """Use only the mirrors and the cache within this block."""
    token = _may_download.set(False)
    try:
        yield
    finally:
        _may_download.reset(token)


def cache_folder() -> Path:
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bordure"
    except RuntimeError:  # The user has no home, as in some containers.
        return Path(".bordure", "cache").absolute()


def folders() -> list[Path]:
    """Return the folders in which files are looked for, in order: those of BORDURE_MIRROR, then the cache."""
    mirrors = os.environ.get("BORDURE_MIRROR", "").split(os.pathsep)
    named = [*(Path(mirror).absolute() for mirror in mirrors if mirror), cache_folder()]
    return [folder for folder in named if os.access(folder, os.X_OK)]


def read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as problem:
        raise corrupt(Place(str(path)), problem.strerror or str(problem)) from problem


def corrupt(place: Place, reason: str) -> CannotTell:
    fix = "Delete it, or replace it with upstream's."
    return CannotTell(error(Code.UPSTREAM_CORRUPT, f"cannot read it: {reason}", fix, place))


def gateway_api_files(
    version: str, sha256: Mapping[str, str] | None = None, *, experimental: bool = False
) -> list[Path]:
    """Return one channel's CRD files, each verified against `sha256` or else against bordure's own pins."""
    checksums = sha256 or versions.checksums(version, experimental=experimental)
    if not checksums:
        message = f"bordure has no checksums for the CRDs of {version}"
        fix = "Give each file's checksum under gatewayApi.sha256."
        raise CannotTell(error(Code.GATEWAY_API_UNPINNED, message, fix))
    paths = []
    channel, folder = ("experimental", "gateway-api-experimental") if experimental else ("standard", "gateway-api")
    for name, digest in sorted(checksums.items()):
        file = f"gateway.networking.k8s.io_{name}.yaml"
        url = _CRD_URL.format(version=version, channel=channel, file=file)
        paths.append(_find(Path(folder, version, file), url, functools.partial(_has_digest, digest)))
    return paths


def chart(name: str, version: str) -> Path:
    """Return the path of the packaged chart of `cilium`, `cert-manager` or `envoy-gateway`."""
    file = f"{name}-{version}.tgz"
    return _find(Path(name, version, file), _CHART_URLS[name].format(file=file, version=version), _is_whole_archive)


def _has_digest(expected: str, content: bytes) -> str | None:
    found = hashlib.sha256(content).hexdigest()
    return None if found == expected else f"its SHA-256 is {found}, not {expected}"


def _is_whole_archive(content: bytes) -> str | None:
    try:
        # Reading to the end verifies gzip's own checksum, which tarfile stops short of.
        with tarfile.open(fileobj=io.BytesIO(gzip.decompress(content))) as archive:
            names = archive.getnames()
    except (tarfile.TarError, zlib.error, EOFError, OSError) as problem:
        return f"it is not a whole archive ({problem})"
    return None if any(name.endswith("/Chart.yaml") for name in names) else "it holds no Chart.yaml"


def _find(relative: Path, url: str, verify: Verifier) -> Path:
    for folder in folders():
        path = folder / relative
        if path.is_file():
            if problem := verify(read(path)):
                message = f"{path} is not the file that upstream published: {problem}"
                raise CannotTell(error(Code.UPSTREAM_CORRUPT, message, f"Delete it, or replace it with {url}."))
            return path
    return _download(relative, url, verify)


def _download(relative: Path, url: str, verify: Verifier) -> Path:
    target = cache_folder() / relative
    fix = f"Try again, or save it as {relative} in a folder and name that folder in BORDURE_MIRROR."
    if not _may_download.get():
        raise CannotTell(error(Code.UPSTREAM_UNAVAILABLE, f"{relative} is in no mirror, and not in the cache", fix))
    import httpx  # Slow to import, and a warm cache never needs it.

    from . import oci

    try:
        with httpx.Client(follow_redirects=True, timeout=60) as client:
            content = oci.chart(client, url) if url.startswith("oci:") else client.get(url).raise_for_status().content
        target.parent.mkdir(parents=True, exist_ok=True)
        if problem := verify(content):
            raise CannotTell(error(Code.UPSTREAM_CORRUPT, f"{url} was not kept: {problem}", fix))
        write_whole(target, content, 0o644)
        return target
    except (httpx.HTTPError, OSError, ValueError) as problem:
        reason = str(problem).partition("\n")[0]
        raise CannotTell(error(Code.UPSTREAM_UNAVAILABLE, f"cannot download {url}: {reason}", fix)) from problem
