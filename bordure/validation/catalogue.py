"""Judges objects by the CRDs of the versions in force."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping

from ..controllers.envoy_gateway import installation
from ..findings import CannotTell, Code, Finding, error, nearest, warning
from ..kube.objects import GATEWAY_GROUP, Json, Manifest
from ..kube.route_kinds import ROUTE_KINDS
from . import crds, metadata
from .expressions import Unsupported
from .problems import Problem
from .structural import Schema

_CERT_MANAGER_GROUPS = ("cert-manager.io", "acme.cert-manager.io")
_CILIUM_GROUP = "cilium.io"
_CORE_KINDS = ("ConfigMap", "Namespace", "Secret", "Service")
_GATEWAY_KINDS = (*ROUTE_KINDS, "Gateway", "GatewayClass", "ListenerSet", "ReferenceGrant", "BackendTLSPolicy")


def _open(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "x-kubernetes-preserve-unknown-fields": True}


# Core kinds have no CRD. This is the part of a Service on which a route's verdict rests.
_PORT = _open(port={"type": "integer", "minimum": 1, "maximum": 65535}, appProtocol={"type": "string"})
_SERVICE = Schema(_open(spec=_open(ports={"type": "array", "items": _PORT | {"required": ["port"]}})))


@dataclasses.dataclass(frozen=True, eq=False)
class Catalogue:
    """Loads each project's CRDs when its first object comes."""

    gateway_api: str
    cilium: str
    cert_manager: str
    gateway_api_sha256: Mapping[str, str] | None = None
    experimental: bool = False
    envoy_gateway: str | None = None
    """Its version, if a stack gives it."""

    def findings(self, manifest: Manifest) -> Iterator[Finding]:
        """Yield what the API server would refuse. For a kind without a known CRD, only the metadata is judged."""
        yield from (_refused(manifest, fault, "Kubernetes") for fault in metadata.shape_problems(manifest))
        is_core = manifest.body["apiVersion"] == "v1" and manifest.kind in _CORE_KINDS
        if is_core or manifest.group in (GATEWAY_GROUP, _CILIUM_GROUP, installation.GROUP, *_CERT_MANAGER_GROUPS):
            yield from (_refused(manifest, fault, "Kubernetes") for fault in metadata.problems(manifest))
            if not is_core:
                yield from self._custom_resource(manifest)
            elif manifest.kind == "Service":
                yield from (_refused(manifest, fault, "Kubernetes") for fault in _SERVICE.problems(manifest.body))
        else:
            yield from self._misplaced(manifest)

    def typos(self, manifest: Manifest) -> Iterator[Finding]:
        """Yield only what keeps a Gateway API object from being recognised. A well-typed one loads no CRD."""
        if manifest.group != GATEWAY_GROUP:
            yield from self._misplaced(manifest)
        elif manifest.kind not in _GATEWAY_KINDS:
            yield from self._custom_resource(manifest)

    def defaulted(self, route: Manifest) -> Json | None:
        """Return a route or a policy with its defaults, as admission sees it, or None if its CRD is not known."""
        if isinstance(known := self._crds(route.group), Finding):
            return None
        schema = known.schema(route.body["apiVersion"], route.kind)
        return schema.defaulted(route.body) if schema else None

    def _custom_resource(self, manifest: Manifest) -> Iterator[Finding]:
        if manifest.group == _CILIUM_GROUP and manifest.is_planned:
            return  # The config's models have checked all its content, and a mirror's CRDs may be older.
        if isinstance(known := self._crds(manifest.group), Finding):
            yield known
        elif schema := known.schema(manifest.body["apiVersion"], manifest.kind):
            try:
                for fault in schema.problems(manifest.body):
                    if known.is_exact or fault.is_near_miss or not fault.is_unknown_key:
                        yield _refused(manifest, fault, known.title)
                    else:
                        yield self._perhaps_newer(manifest, fault, known)
            except Unsupported as problem:
                message = f"{manifest.kind}s were not checked: cannot run a rule of {known.title}: {problem}"
                yield _not_checked(message, "Check them with kubectl apply --dry-run=server.")
        elif manifest.group == _CILIUM_GROUP:  # A mirror may hold just some of Cilium's many CRDs.
            message = "some kinds of Cilium's were not checked: their CRDs are not at hand"
            yield _not_checked(message, _supply("cilium", self.cilium))
        else:
            yield _not_served(manifest, known)

    def _perhaps_newer(self, manifest: Manifest, fault: Problem, known: crds.Crds) -> Finding:
        if manifest.group == _CILIUM_GROUP:
            doubt, fix = f"CRDs that may be older than Cilium {self.cilium}", _supply("cilium", self.cilium)
        else:
            doubt, fix = (
                f"{known.title}, which may not be the cluster's",
                "Check it with kubectl apply --dry-run=server.",
            )
        message = f"{manifest}: {fault.message}, in {doubt}"
        return warning(Code.SCHEMA_NOT_CHECKED, message, fix, manifest.origin(fault.path), manifest.key)

    def _crds(self, group: str) -> crds.Crds | Finding:
        if group == GATEWAY_GROUP:
            return self._gateway_api
        if group == installation.GROUP:
            return self._envoy_gateway
        return self._cilium if group == _CILIUM_GROUP else self._cert_manager

    def _misplaced(self, manifest: Manifest) -> Iterator[Finding]:
        """Report a kind of the Gateway API under a wrong apiVersion, which would pass for a foreign one."""
        is_near = manifest.body["apiVersion"].lower() in ("v1", GATEWAY_GROUP) or _is_misspelt(manifest.group)
        if is_near and manifest.kind.endswith(("Route", *_GATEWAY_KINDS)):
            known = self._gateway_api
            yield known if isinstance(known, Finding) else _not_served(manifest, known)

    @functools.cached_property
    def _gateway_api(self) -> crds.Crds | Finding:
        try:
            return crds.gateway_api(self.gateway_api, self.gateway_api_sha256, experimental=self.experimental)
        except CannotTell as problem:
            return _unusable("Gateway API objects were not checked against their CRDs or admission", problem)

    @functools.cached_property
    def _cert_manager(self) -> crds.Crds | Finding:
        return _optional("cert-manager", crds.cert_manager, self.cert_manager, "neither its CRDs nor its chart is")

    @functools.cached_property
    def _envoy_gateway(self) -> crds.Crds | Finding:
        version = self.envoy_gateway or installation.VERSION
        found = _optional("Envoy Gateway", crds.envoy_gateway, version, "neither its CRDs nor its chart is")
        return found if isinstance(found, Finding) or self.envoy_gateway else dataclasses.replace(found, is_exact=False)

    @functools.cached_property
    def _cilium(self) -> crds.Crds | Finding:
        return _optional("Cilium", crds.cilium, self.cilium, "its CRDs are not")


def _optional(project: str, find: Callable[[str], crds.Crds | None], version: str, lack: str) -> crds.Crds | Finding:
    effect = f"{project}'s objects were not checked"
    try:
        return find(version) or _not_checked(
            f"{effect}: {lack} at hand", _supply(project.lower().replace(" ", "-"), version)
        )
    except CannotTell as problem:
        return _unusable(effect, problem)


@functools.cache
def _is_misspelt(group: str) -> bool:
    """Tell whether a group is a typo of the Gateway API's. The experimental group, with x-k8s in it, is not."""
    return nearest(group, [GATEWAY_GROUP], cutoff=0.8) is not None and "x-k8s" not in group


def _supply(project: str, version: str) -> str:
    return f"Put the CRDs in {project}/{version}/crds/ under a folder that BORDURE_MIRROR names."


def _not_checked(message: str, fix: str) -> Finding:
    return warning(Code.SCHEMA_NOT_CHECKED, message, fix)


def _unusable(effect: str, problem: CannotTell) -> Finding:
    return _not_checked(f"{effect}: {problem.first_problem}", problem.findings[0].fix)


def _refused(manifest: Manifest, problem: Problem, title: str) -> Finding:
    place = manifest.origin(problem.path)
    if problem.is_unknown_key:
        message = f"{manifest}: {problem.message}, in {title}"
        return error(Code.UNKNOWN_FIELD, message, problem.fix, place, manifest.key)
    message = f"the API server would refuse {manifest}: {problem.message}"
    return error(Code.INVALID_OBJECT, message, problem.fix, place, manifest.key)


def _not_served(manifest: Manifest, known: crds.Crds) -> Finding:
    if served := known.api_versions(manifest.kind):
        message = f"{known.title} does not serve {manifest.kind} as {manifest.body['apiVersion']}"
        place = manifest.place("apiVersion")
        return error(Code.VERSION_NOT_SERVED, message, f"Write apiVersion: {served[0]}.", place, manifest.key)
    is_typo = nearest(manifest.kind, known.kinds, cutoff=0.9)
    fix = f"Write {is_typo}." if is_typo else f"Use a version that has it, or one of {', '.join(known.kinds)}."
    message = f"{known.title} has no kind {manifest.kind}"
    return error(Code.UNKNOWN_KIND, message, fix, manifest.place("kind"), manifest.key)
