"""Gives batches their objects: first helm renders all their charts, then kustomize builds all their stages."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from ..controllers.cilium import installation, versions
from ..findings import Code, Finding, Severity, warning
from ..kube.fields import at
from ..kube.objects import Manifest
from ..kube.version import Version
from . import capabilities, kustomize
from .batches import Batch
from .charts import Charts
from .releases import DeclaredRelease
from .staging import StagedBuild, Staging
from .tree import Tree

_CRDS = re.compile(r"kubernetes-sigs/gateway-api\b.*?(v\d{1,9}\.\d{1,9}\.\d{1,9})")


def remote_crds(batches: Iterable[Batch]) -> tuple[str | None, bool]:
    """Return the newest Gateway API whose CRDs the batches take from an address, and whether any is experimental."""
    urls: list[str] = []
    for batch in batches:
        urls += (url for _, url in batch.stage.left_out) if batch.stage else ()
        urls += [batch.elsewhere.url] if batch.elsewhere else []
    found = {url: version[1] for url in urls if (version := _CRDS.search(url))}
    return max(found.values(), key=Version.parse, default=None), any("experimental" in url for url in found)


class Builder:
    def __init__(self, tree: Tree, gateway_api: str | None) -> None:
        """`gateway_api` is the cluster's version of the Gateway API, if the user has told it."""
        self.charts = Charts(tree)
        self.staging = Staging(tree, self.charts)
        self.tree = tree
        self._gateway_api = gateway_api
        self._program = kustomize.command()

    def of_release(self, release: DeclaredRelease) -> Batch:
        """Return a batch for a release that an object declares, with a stage if something patches its objects."""
        changes = release.changes if self.charts.copy_of(release) else None
        stage = changes and self.staging.of_data(changes.data, changes.origin, self.tree.root, [release])
        return Batch((), release.namespace, releases=[release], stage=stage)

    def build(self, batches: Sequence[Batch], around: Iterable[Batch]) -> None:
        """Fill in the batches. Those `around` them tell which APIs the cluster has."""
        if releases := [release for batch in batches for release in batch.releases]:
            gateway_api = self._version_for([*around, *batches])
            self.charts.render(releases, capabilities.api_versions(self.tree.all_data(), gateway_api))
        stages = list(dict.fromkeys(batch.stage for batch in batches if batch.stage and batch.stage.built is None))
        for stage in stages:
            self.staging.add_rendered(stage)
            if not self._program:
                stage.built, stage.is_exact = list(stage.objects.values()), not stage.changes_objects
        if self._program:
            kustomize.build(self.tree, stages, self._program)
        for batch in batches:
            if batch.stage:
                batch.written = batch.stage.built or ()
            elif batch.releases:
                batch.written = list(chain.from_iterable(self.charts.rendered.get(own, ()) for own in batch.releases))

    def _version_for(self, batches: Sequence[Batch]) -> Version:
        """Return the Gateway API that the user or the batches name, or else the one that their Cilium needs."""
        written = (own.data for batch in batches for own in batch.written)
        crds = (
            data for data in written if at(data, "kind") == "CustomResourceDefinition" and at(data, "metadata", "name")
        )
        declared = installation.GatewayApiSetup(map(Manifest, crds)).version
        releases = (part for batch in batches for release in batch.releases for part in release.with_parts)
        cilium = max(
            (own.exact_version for own in releases if own.chart == "cilium" and own.exact_version), default=None
        )
        named = self._gateway_api or remote_crds(batches)[0] or (declared and str(declared))
        return Version.parse(named or versions.minor(cilium or Version.parse(versions.CILIUM)).gateway_api)

    def findings(self, stage: StagedBuild, *, is_used: bool) -> Iterator[Finding]:
        """Yield why a stage was not built. A failed build is an error only if it is used and nothing was left out."""
        for (what, name), place in stage.left_out.items():
            self.tree.leave_out(what, name, place)
        yield from stage.warnings
        if stage.failure:
            is_proven = is_used and not (stage.left_out or stage.releases or self.tree.excludes)
            is_error = is_proven or stage.failure.code is not Code.KUSTOMIZATION_FAILED
            yield stage.failure if is_error else dataclasses.replace(stage.failure, severity=Severity.WARNING)
        elif not self._program and stage.changes_objects:
            message = "kustomizations were not built: their files are read as they are, and errors are only warnings"
            yield warning(Code.NOT_RENDERED, message, "Install kustomize or kubectl.")
