"""The objects that come from one place, and how their variables are filled in."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from ..findings import Code, Finding, error
from ..kube.fields import at, text_at
from ..kube.objects import CLUSTER_SCOPED, GATEWAY_GROUP, Manifest
from . import gitops, variables
from .manifests import Written, as_object
from .releases import DeclaredRelease, Lookup
from .staging import StagedBuild
from .tree import concerns_edge


@dataclasses.dataclass(eq=False)
class Batch:
    """The objects and releases that come from one file, kustomization, chart or GitOps object."""

    written: Sequence[Written]
    """The objects. A Builder fills this in for a batch that has a stage or releases."""
    namespace: str
    sync: gitops.Sync | None = None
    cluster: str = ""
    releases: Sequence[DeclaredRelease] = ()
    stage: StagedBuild | None = None
    elsewhere: gitops.Elsewhere | None = None
    is_named: bool = False
    """Whether the user named its file, in which case everything in it must be an object."""
    is_settled: bool = False
    """Whether its Flux object is known as the cluster gets it. If not, a parent or a webhook may change it."""

    @property
    def leaves_variables(self) -> bool:
        """Whether Flux, as its object is written, would apply a Gateway or a route that still holds a variable."""
        if not (self.is_settled and self.sync) or at(self.sync.owner.body, "spec", "postBuild"):
            return False
        edge = (own.data for own in self.written if text_at(own.data, "apiVersion").startswith(GATEWAY_GROUP))
        return any("${" in str(at(data, "spec")) for data in edge)

    def read(
        self, given: Mapping[str, str], objects: Lookup, shared: variables.Known, unknowns: variables.Unknowns
    ) -> Iterator[tuple[object, Manifest | Finding]]:
        """Yield each object or finding with its source. `shared` are the variables for what Flux does not fill in."""
        flux = self.sync.owner if self.sync and self.sync.is_flux else None
        by_flux = bool(flux and at(flux.body, "spec", "postBuild"))
        known = {**(variables.of_flux(flux, objects) if flux and by_flux else shared), **given}
        for written in self.written:
            is_judged, kind = concerns_edge(written.data), at(written.data, "kind")
            filled = written
            if (by_flux or (is_judged and not self.is_settled)) and "${" in str(written.data):
                is_leading = gitops.is_sync(written.data) or kind == "HelmRelease" or not is_judged
                filled = variables.substituted(written, known, None if is_leading else unknowns, by_flux=by_flux)
            item = as_object(filled, self.namespace)
            if is_judged or self.is_named or (isinstance(item, Manifest) and not item.kind.startswith("ENC[")):
                yield written.source, item
            if self.is_settled and isinstance(item, Manifest) and _lacks_namespace(item, written):
                message = f"{item.kind} {item.name} has no namespace, so Flux cannot apply {flux}"
                fix = "Give it metadata.namespace, or give the Kustomization a targetNamespace."
                yield written.source, error(Code.INVALID_OBJECT, message, fix, item.place("metadata"), item)


def _lacks_namespace(item: Manifest, written: Written) -> bool:
    is_known = item.group == GATEWAY_GROUP or (item.group, item.kind) in (
        ("", "Service"),
        ("networking.k8s.io", "Ingress"),
    )
    return is_known and item.kind not in CLUSTER_SCOPED and not text_at(written.data, "metadata", "namespace")
