"""The CRDs of the Gateway API, cert-manager and the controllers, as far as they are at hand."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from .. import upstream
from ..controllers.envoy_gateway.installation import CHART, CHART_CRDS
from ..findings import Place
from ..kube import yamlfile
from ..kube.objects import Json
from ..upstream.digests import digested, without_descriptions
from . import charts
from .problems import from_json_schema
from .structural import Schema

_TEMPLATE_LINE = re.compile(r"^\s*\{\{.*$", re.MULTILINE)
_TEXT = {"type": "string"}
_NODE = {"$ref": "#/definitions/node"}


def _having(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _list_of(items: Json) -> Json:
    return {"type": "array", "items": items}


_VERSION = _having(name=_TEXT, served={"type": "boolean"}, schema=_having(openAPIV3Schema=_NODE))
_KEYWORDS = {
    **dict.fromkeys(("format", "pattern"), _TEXT),
    **dict.fromkeys(("items", "not"), _NODE),
    **dict.fromkeys(("allOf", "anyOf", "oneOf"), _list_of(_NODE)),
    "properties": {"type": "object", "additionalProperties": _NODE},
    "additionalProperties": {"anyOf": [{"type": "boolean"}, _NODE]},
    "x-kubernetes-list-map-keys": _list_of(_TEXT),
    "x-kubernetes-validations": _list_of(_having(rule=_TEXT, message=_TEXT) | {"required": ["rule"]}),
}
_CRD = {
    **_having(spec=_having(group=_TEXT, names=_having(kind=_TEXT), versions=_list_of(_VERSION))),
    "definitions": {"node": {"type": "object", "properties": _KEYWORDS}},
}
"""The schema of those parts of a CRD that bordure walks itself. The validator judges the other keywords."""


@dataclasses.dataclass(frozen=True)
class Crds:
    title: str
    """The name that messages use for these CRDs, such as `Gateway API v1.6.1`."""
    _served: Mapping[str, Mapping[str, Json]]
    """The served schemas, by kind and then by apiVersion."""
    is_exact: bool = True
    """False for CRDs of an unknown version, which may lack a field that the cluster's have."""
    _schemas: dict[tuple[str, str], Schema] = dataclasses.field(default_factory=dict)

    @property
    def kinds(self) -> list[str]:
        return sorted(self._served)

    def api_versions(self, kind: str) -> list[str]:
        """Return the apiVersions under which a kind is served, the most stable first."""
        return sorted(self._served.get(kind, ()), key=len)

    def schema(self, api_version: str, kind: str) -> Schema | None:
        key = api_version, kind
        if key not in self._schemas and api_version in self._served.get(kind, ()):
            self._schemas[key] = Schema(self._served[kind][api_version])
        return self._schemas.get(key)


def gateway_api(version: str, sha256: Mapping[str, str] | None = None, *, experimental: bool = False) -> Crds:
    """Return the Gateway API's CRDs. Raise CannotTell if they can be neither found nor downloaded."""
    files = upstream.gateway_api_files(version, sha256, experimental=experimental)
    channel = "experimental" if experimental else "standard"
    return _from_files(f"Gateway API {version} ({channel} channel)", tuple(files))


def cert_manager(version: str) -> Crds | None:
    return _of_chart("cert-manager", version, r"(crds/|templates/crd)[^/]*\.yaml")


def envoy_gateway(version: str) -> Crds | None:
    return _of_chart(CHART, version, CHART_CRDS)


def _of_chart(chart: str, version: str, members: str) -> Crds | None:
    """Return a project's CRDs of this minor, from a `crds` folder or its chart's `members`. Nothing is downloaded."""
    for folder in charts.folders_of_series(chart, version):
        title = f"{chart} {folder.name}"
        if files := _crd_files(folder):
            return _from_files(title, files)
        if (archive := charts.archive_in(folder)) and (found := _from_chart(title, archive, members)).kinds:
            return found
    return None


def cilium(version: str) -> Crds | None:
    """Return Cilium's CRDs from a `crds` folder, if there is one. The chart has none: the operator installs them."""
    unversioned = (folder / "cilium" for folder in upstream.folders())
    for folder in (*charts.folders_of_series("cilium", version), *unversioned):
        if files := _crd_files(folder):
            return dataclasses.replace(_from_files("Cilium", files), is_exact=folder.name != "cilium")
    return None


def _crd_files(folder: Path) -> tuple[Path, ...]:
    return tuple(sorted(folder.glob("crds/*.yaml")))


@functools.cache
def _from_files(title: str, files: Sequence[Path]) -> Crds:
    texts = ((str(file), yamlfile.read_text(file, str(file))) for file in files)
    return Crds(title, digested("crds2", files, lambda: _served(texts)))


def _from_chart(title: str, archive: Path, members: str) -> Crds:
    """Read the CRDs in a chart by dropping template lines, which only label them or put an `if` around them."""

    def digest() -> Json:
        files = charts.members(archive)
        names = (name for name in files if re.fullmatch(members, name))
        return _served((f"{archive}: {name}", _TEMPLATE_LINE.sub("", files[name])) for name in names)

    return Crds(title, digested("crds2", [archive], digest))


def _served(texts: Iterable[tuple[str, str]]) -> Json:
    served: Json = {}
    for file, text in texts:
        for document in yamlfile.parse(text, file, yamlfile.KUBECTL):
            if isinstance(document.data, dict) and document.data.get("kind") == "CustomResourceDefinition":
                _require_shape(document)
                spec = document.data["spec"]
                schemas = served.setdefault(spec["names"]["kind"], {})
                for version in spec["versions"]:
                    if version["served"]:
                        schemas[f"{spec['group']}/{version['name']}"] = _for_writes(version)
    return served


def _require_shape(crd: yamlfile.Document) -> None:
    import jsonschema_rs

    if failure := next(jsonschema_rs.Draft7Validator(_CRD).iter_errors(crd.data), None):
        problem = from_json_schema(failure)
        raise upstream.corrupt(Place(crd.file, crd.line(problem.path)), f"this is no valid CRD: {problem.message}")


def _for_writes(version: Json) -> Json:
    schema: Json = without_descriptions(version["schema"]["openAPIV3Schema"])
    schema.setdefault("properties", {})["status"] = {}  # A write to the object leaves its status alone.
    return schema
