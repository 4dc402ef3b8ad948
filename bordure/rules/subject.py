"""What every rule is given."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..controllers.cilium.installation import CiliumSetup, GatewayApiSetup
from ..kube.kinds import CONFIG_MAP, CRD, NAMESPACE
from ..kube.objects import TEAM_LABEL, Kind, Manifest
from ..kube.version import Version
from ..routing import Verdicts
from ..sources.inputs import ClusterInput

if TYPE_CHECKING:
    from ..plan.contract import Contract
    from ..plan.model import Plan


@dataclasses.dataclass(frozen=True, eq=False)
class Subject:
    objects: Sequence[Manifest]
    """Those that the stack plans, and those of plain files."""
    verdicts: Verdicts
    cilium: Version
    plan: "Plan | None"
    """None when only plain files are checked."""
    setup: CiliumSetup | None = None
    """Cilium, where plain files install it."""
    files: ClusterInput = dataclasses.field(default_factory=ClusterInput)
    is_cilium_assumed: bool = False
    """Whether nothing told its version."""

    def of_kind(self, kind: Kind) -> list[Manifest]:
        return list(self.verdicts.inventory.declared(kind.group, kind.kind).values())

    @functools.cached_property
    def teams(self) -> dict[str, str]:
        """The team of each namespace that has one."""
        return {each.name: each.labels[TEAM_LABEL] for each in self.of_kind(NAMESPACE) if TEAM_LABEL in each.labels}

    @functools.cached_property
    def contracts(self) -> "list[Contract]":
        """Those of a stack, of a team's file, or of the cluster."""
        config_maps = [each for each in self.of_kind(CONFIG_MAP) if TEAM_LABEL in each.labels]
        if not config_maps:
            return []
        from ..plan import contract  # It brings pydantic, which a check of plain files should not wait for.

        return list(filter(None, map(contract.read, config_maps)))

    @functools.cached_property
    def is_experimental(self) -> bool:
        """Whether the cluster has the Gateway API's experimental channel."""
        if self.plan:
            return self.plan.config.gateway_api.channel == "experimental"
        if self.files.experimental is not None:
            return self.files.experimental
        return any(each.experimental for each in self.contracts) or bool(
            GatewayApiSetup(self.of_kind(CRD)).experimental
        )

    @functools.cached_property
    def gateway_api(self) -> str | None:
        """The version of the CRDs, where the input tells."""
        if self.plan:
            return self.plan.gateway_api
        declared = GatewayApiSetup(self.of_kind(CRD)).version
        told = (self.files.gateway_api, *(each.gateway_api for each in self.contracts), declared and f"v{declared}")
        return next(filter(None, told), None)

    @property
    def is_channel_known(self) -> bool:
        has_crds = bool(GatewayApiSetup(self.of_kind(CRD)).crds)
        return bool(self.plan or self.contracts or has_crds) or self.files.experimental is not None

    def is_whole(self, *path: str) -> bool:
        """False where a part of the config could not be read, so that what the objects lack proves nothing."""
        return self.plan is None or self.plan.stack.is_whole(*path)

    def name_of(self, manifest: Manifest) -> Manifest | str:
        """What a finding is about. A stack's Gateways and nodePorts go by their keys in its config."""
        plan = self.plan
        names = {each.gateway: name for name, each in plan.gateways.items()} if plan else {}
        names |= {app.node_port.service: name for name, app in plan.apps.items() if app.node_port} if plan else {}
        return names.get(manifest, manifest)
