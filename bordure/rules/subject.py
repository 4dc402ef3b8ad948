"""What every rule is given."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..controllers.cilium.installation import CiliumSetup, GatewayApiSetup
from ..kube.fields import mapping_at
from ..kube.kinds import CONFIG_MAP, CRD, NAMESPACE, ROLLING, SERVICE
from ..kube.objects import TEAM_LABEL, Kind, Manifest
from ..kube.templates import pod_labels
from ..kube.version import Version
from ..routing import Verdicts
from ..sources.inputs import ClusterInput

if TYPE_CHECKING:
    from ..plan.contract import Contract
    from ..plan.model import Plan


@dataclasses.dataclass(frozen=True, eq=False)
class Subject:
    objects: Sequence[Manifest]
    """The objects that the stack plans, and those of plain files."""
    verdicts: Verdicts
    cilium: Version
    plan: "Plan | None"
    """The stack's plan, or None when only plain files are checked."""
    setup: CiliumSetup | None = None
    """Cilium's setup, if plain files install it."""
    files: ClusterInput = dataclasses.field(default_factory=ClusterInput)
    is_cilium_assumed: bool = False
    """True if nothing told Cilium's version."""

    def of_kind(self, *kinds: Kind) -> list[Manifest]:
        declared = (self.verdicts.inventory.declared(kind.group, kind.kind).values() for kind in kinds)
        return list(itertools.chain(*declared))

    @functools.cached_property
    def teams(self) -> dict[str, str]:
        """Return the team of each namespace that has one."""
        return {found.name: found.labels[TEAM_LABEL] for found in self.of_kind(NAMESPACE) if TEAM_LABEL in found.labels}

    @functools.cached_property
    def workloads(self) -> dict[str, set[Manifest]]:
        """Return the workloads whose pods each Service selects, by the Service's key."""
        labelled = collections.defaultdict(set)
        for workload in self.of_kind(*ROLLING):
            for key, value in pod_labels(workload).items():
                labelled[workload.namespace, key, str(value)].add(workload)
        selected = {}
        for service in self.of_kind(SERVICE):
            selector = mapping_at(service.body, "spec", "selector").items()
            if matching := [labelled[service.namespace, key, str(value)] for key, value in selector]:
                selected[service.key] = set.intersection(*matching)
        return selected

    @functools.cached_property
    def crds(self) -> GatewayApiSetup:
        return GatewayApiSetup(self.of_kind(CRD))

    @functools.cached_property
    def contracts(self) -> "list[Contract]":
        """Return the contracts among the objects, which come from a stack, a team's file or the cluster."""
        config_maps = [found for found in self.of_kind(CONFIG_MAP) if TEAM_LABEL in found.labels]
        if not config_maps:
            return []
        from ..plan import contract  # It brings pydantic, which a check of plain files should not wait for.

        return list(filter(None, map(contract.read, config_maps)))

    @functools.cached_property
    def is_experimental(self) -> bool:
        """Tell whether the cluster has the Gateway API's experimental channel."""
        if self.plan:
            return self.plan.config.gateway_api.channel == "experimental"
        if self.files.experimental is not None:
            return self.files.experimental
        return any(terms.experimental for terms in self.contracts) or bool(self.crds.experimental)

    @functools.cached_property
    def gateway_api(self) -> str | None:
        """Return the version of the Gateway API's CRDs, if the input tells it."""
        if self.plan:
            return self.plan.gateway_api
        declared = self.crds.version
        told = (self.files.gateway_api, *(terms.gateway_api for terms in self.contracts), declared and f"v{declared}")
        return next(filter(None, told), None)

    @property
    def is_channel_known(self) -> bool:
        return bool(self.plan or self.contracts or self.crds.crds) or self.files.experimental is not None

    def is_whole(self, *path: str) -> bool:
        """Tell whether this part of the config could be read. If not, what the objects lack proves nothing."""
        return self.plan is None or self.plan.stack.is_whole(*path)

    def name_of(self, manifest: Manifest) -> Manifest | str:
        """Return a finding's subject: the object, or the config's key for a stack's Gateway or nodePort."""
        plan = self.plan
        names = {planned.gateway: name for name, planned in plan.gateways.items()} if plan else {}
        names |= {app.node_port.service: name for name, app in plan.apps.items() if app.node_port} if plan else {}
        return names.get(manifest, manifest)
