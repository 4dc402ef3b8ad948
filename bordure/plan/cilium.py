"""Plans Cilium's Helm release, the CRDs that it needs, and the wait until both are ready."""

from ..config.load import Stack
from ..controllers.cilium import install
from . import metadata, steps
from .model import CiliumPlan, Release


def plan_cilium(stack: Stack) -> CiliumPlan:
    config, cilium, mark = stack.config, stack.config.cilium, metadata.stack_mark(stack.name)
    crds = steps.InstallCrds(
        version=install.gateway_api_version(config),
        sha256=config.gateway_api.sha256,
        experimental=config.gateway_api.channel == "experimental",
        stack=mark[metadata.STACK_LABEL],
    )
    release = Release(
        chart="cilium",
        version=cilium.version,
        name=cilium.release_name,
        namespace=cilium.namespace,
        values=install.values(config, mark),
        origin=lambda path: stack.place("cilium", "values", *path),
        mark_path="commonLabels",
        adopt=cilium.adopt,
    )
    ready = steps.AwaitCilium(
        namespace=cilium.namespace,
        prune=steps.PruneRelease(namespace=release.namespace, name=release.name) if cilium.install else None,
        gateway=install.serves_gateways(config),
        crds=tuple(install.operator_crds(config)),
    )
    return CiliumPlan(
        crds=crds if config.gateway_api.install else None,
        release=release if cilium.install else None,
        keep=cilium.on_destroy == "keep",
        ready=ready,
        host_network=config.exposition.host_network,
    )
