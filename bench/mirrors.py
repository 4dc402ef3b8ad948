"""The folders for BORDURE_MIRROR: real charts and CRDs where they can be had, else stand-in charts."""

import functools
import itertools
import json
import os
import shutil
import string
import tarfile
from collections.abc import Sequence
from pathlib import Path

from .sandbox import CHECKOUT
from .tools import cache, golang

CHARTS = (
    *(("cilium", version) for version in golang.CILIUM_VERSIONS),
    ("cert-manager", golang.CERT_MANAGER_VERSION),
    ("envoy-gateway", golang.wanted_envoy_gateway()),
)

_TEMPLATES = Path(__file__).with_name("charts")
_CHANNELS = {"gateway-api": False, "gateway-api-experimental": True}
_STAND_IN = "stand-in"


def given() -> list[Path]:
    """The caller's own BORDURE_MIRROR."""
    return [Path(entry).absolute() for entry in os.environ.get("BORDURE_MIRROR", "").split(os.pathsep) if entry]


def mirror() -> list[Path]:
    """Folders that hold what bordure would download, best first. Needs no bench and builds no program."""
    shared = [folder for folder in [CHECKOUT.parent / "shared/upstream"] if folder.is_dir()]
    real = [*given(), *_downloads([*given(), *shared]), *shared]
    stand_ins = (stand_in(name, version, real) for name, version in CHARTS if not find_chart(name, version, real))
    return list(dict.fromkeys([*real, *filter(None, stand_ins)]))


def find_chart(name: str, version: str, folders: Sequence[Path]) -> Path | None:
    paths = (folder / _chart_file(name, version) for folder in folders)
    return next((path for path in paths if path.is_file()), None)


def origin(name: str, version: str, folders: Sequence[Path]) -> str:
    chart = find_chart(name, version, folders)
    if chart is None:
        return "missing: it could not be downloaded, and no mirror holds it or its values"
    return _STAND_IN if chart.parents[2].name.startswith(_STAND_IN) else f"real, {chart}"


def stand_in(name: str, version: str, folders: Sequence[Path]) -> Path | None:
    """A mirror with one chart: our templates, and the values and CRDs of upstream's newest patch at hand."""
    patches: list[Path] = []
    for folder in folders:
        patches += folder.glob(f"{name}/{version.rpartition('.')[0]}.*/values*.yaml")
    if not patches:
        return None
    upstream = max((path.parent for path in patches), key=lambda path: path.name.rpartition(".")[2].zfill(4))
    chart = {"apiVersion": "v2", "name": name, "version": version, "appVersion": version}
    chart["description"] = "The bench's stand-in"
    files = {"Chart.yaml": json.dumps(chart).encode()}
    files |= {f"templates/{path.name}": path.read_bytes() for path in sorted((_TEMPLATES / name).iterdir())}
    if name == "envoy-gateway":
        files |= _of_envoy_gateway(upstream, chart)
    else:
        files |= {file: (upstream / file).read_bytes() for file in ("values.yaml", "values.schema.json")}
        files |= {f"definitions/{path.name}": path.read_bytes() for path in sorted(upstream.glob("crds/*.yaml"))}

    def package(target: Path) -> None:
        for file, content in files.items():
            path = target / "source" / file
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        (target / name / version).mkdir(parents=True)
        with tarfile.open(target / _chart_file(name, version), "w:gz") as archive:
            for file in files:
                archive.add(target / "source" / file, f"{name}/{file}")
        shutil.rmtree(target / "source")

    return cache.part(cache.keyed(f"{_STAND_IN}-{name}-{version}", files), package)


def envoy_gateway_image(version: str) -> str:
    return f"docker.io/envoyproxy/gateway:{version}"


def _of_envoy_gateway(upstream: Path, chart: dict[str, str]) -> dict[str, bytes]:
    """Upstream keeps a template of its values, and its CRDs in a subchart that a value turns off."""
    template = string.Template((upstream / "values.tmpl.yaml").read_text())
    values = template.safe_substitute(GatewayImage=envoy_gateway_image(chart["version"]), GatewayImagePullPolicy="")
    subchart = {"name": "crds", "version": "0.0.0"}
    return {
        "values.yaml": values.encode(),
        "Chart.yaml": json.dumps({**chart, "dependencies": [subchart | {"condition": "crds.enabled"}]}).encode(),
        "charts/crds/Chart.yaml": json.dumps(subchart | {"apiVersion": "v2"}).encode(),
        **{f"charts/crds/crds/generated/{crd.name}": crd.read_bytes() for crd in sorted(upstream.glob("crds/*.yaml"))},
    }


def _chart_file(name: str, version: str) -> Path:
    return Path(name, version, f"{name}-{version}.tgz")


def _downloads(at_hand: Sequence[Path]) -> list[Path]:
    """Mirrors of what is not at hand, filled by bordure's own downloader."""
    from bordure import upstream
    from bordure.controllers.cilium import versions
    from bordure.findings import CannotTell

    def fetch(name: str, version: str, target: Path) -> None:
        cache.say(f"downloading {name} {version}")
        if name in _CHANNELS:
            paths = upstream.gateway_api_files(version, experimental=_CHANNELS[name])
        else:
            paths = [upstream.chart(name, version)]
        (target / name / version).mkdir(parents=True)
        for path in paths:
            shutil.copy(path, target / name / version)

    wanted = [(name, version) for name, version in CHARTS if not find_chart(name, version, at_hand)]
    for name, version in itertools.product(_CHANNELS, versions.GATEWAY_API_SHA256):
        if not any((folder / name / version).is_dir() for folder in at_hand):
            wanted.append((name, version))
    folders = (
        cache.download(f"upstream-{name}-{version}", functools.partial(fetch, name, version), CannotTell)
        for name, version in wanted
    )
    return list(filter(None, folders))
