"""The sections of an imported stack that describe the cluster, Cilium and the addresses."""

import contextlib
import re
from collections.abc import Iterator

from ...controllers.cilium import install, settings, versions
from ...findings import CannotTell, KeyPath
from ...kube import kinds
from ...kube.addresses import read_blocks
from ...kube.fields import at, items_at, mapping_at
from ...kube.helm_values import value_at
from ...kube.objects import Json
from ...plan import metadata
from ...plan.metadata import without_empty
from ...rules.subject import Subject
from ...validation import charts
from ...validation.expressions import Unsupported
from ...validation.values import problems
from .draft import Draft
from .gateway_obstacles import gateway_pools

_SECRET = re.compile(r"key|password|secret|token", re.IGNORECASE)


def of_files(stack: str, given: Subject) -> Json:
    """Return the sections that a survey of the cluster would give, as far as the files tell."""
    version = versions.CILIUM if given.is_cilium_assumed else str(given.cilium)
    is_installed = given.setup is not None or given.files.release("cilium") is not None
    sections: Json = {
        "cluster": {"context": stack},
        "cilium": {"version": version} | ({"install": False} if is_installed else {}),
    }
    if release := given.files.release("cert-manager"):
        sections["tls"] = {"certManager": {"install": False} | without_empty(namespace=release.namespace)}
    if given.setup and given.setup.is_on(settings.GATEWAY_API) and not given.setup.host_network:
        sections["exposition"] = {"via": "loadBalancer"}
    return sections


def carry_values(draft: Draft, values: Json) -> None:
    """Write Cilium's Helm values into the stack, apart from secrets and those that bordure sets or refuses."""
    section = draft.config["cilium"]
    section.pop("install", None)
    if settings.layout(values) == "embedded":
        section["envoy"] = "embedded"
    if values.get("k8sServiceHost") not in (None, "", "auto") and "${" not in str(values["k8sServiceHost"]):
        draft.config["cluster"]["apiServer"] = f"{values['k8sServiceHost']}:{values.get('k8sServicePort') or 6443}"
    with draft.planned() as plan:
        ours = plan.cilium.release.values if plan.cilium.release else {}
        fixed = [requirement.path for requirement in install.requirements(plan.config)]
    fixed += (settings.CREATE_CLASS, "k8sServiceHost", "k8sServicePort", *settings.ROLL_OUT_PATHS)
    refused = dict(_refused(draft, values))

    def carried(mapping: Json, *path: str) -> Json:
        kept: Json = {}
        for key, value in mapping.items():
            name = ".".join((*path, key))
            if why := refused.get((*path, key)):
                message = f"Cilium's value {name} was not written, since {why}"
                draft.lose(message, "`bordure check -f` on the old files says more.", subject=name)
            elif isinstance(value, dict) and value:
                if inner := carried(value, *path, key):
                    kept[key] = inner
            elif isinstance(value, str) and value and (_SECRET.fullmatch(key) or "${" in value):
                message = f"Cilium's value {name} is a secret or a variable, and was not written"
                draft.lose(message, "Add it to cilium.values.")
            elif name not in fixed and key != metadata.STACK_LABEL and at(ours, *path, key) != value:
                kept[key] = value
        return kept

    section |= without_empty(values=carried(values))
    message = "Cilium is installed already, and `up` stops until the stack says who owns it"
    draft.ask(message, "Set cilium.adopt to true to take its Helm release over, or cilium.install to false.")


def _refused(draft: Draft, values: Json) -> Iterator[tuple[KeyPath, str]]:
    """Yield the path of each value that `check` would refuse and that protects nothing, with the reason."""
    with contextlib.suppress(CannotTell, Unsupported):  # Then `check` cannot judge the keys either.
        for found in problems(values, charts.find("cilium", str(draft.cilium))):
            if found.is_unknown_key:
                yield tuple(found.path), "the chart does not read it"
    pool, policy = at(draft.config["exposition"], "lbIpam"), settings.TRAFFIC_POLICY.path
    if pool and "announce" not in pool and value_at(values, policy) == "Local":
        yield tuple(policy.split(".")), "L2 announces no address with Local"


def exposition(given: Subject) -> Json:
    """Return the `exposition` with which the input's Gateways are reached as they are now."""
    if given.setup and given.setup.host_network:
        return without_empty(nodeSelector=given.setup.node_selector)
    if not (pools := gateway_pools(given)):
        return {"via": "loadBalancer"}
    pool: Json = {"blocks": []}
    for old_pool in pools:
        pool["blocks"] += map(str, read_blocks(old_pool).values())
    if not pools[0].is_planned:  # Other Services draw from it too.
        pool["services"] = mapping_at(pools[0].spec, "serviceSelector") if len(pools) == 1 else {}
    announcers = [*given.of_kind(kinds.L2_POLICY), *given.of_kind(kinds.BGP_CLUSTER)]
    spec = mapping_at(announcers[0].body, "spec") if announcers else {}
    if peers := items_at(spec, "bgpInstances", 0, "peers"):
        listed = [{"address": at(peer, "peerAddress"), "asn": at(peer, "peerASN")} for peer in peers]
        pool |= {"announce": "bgp", "bgp": {"asn": at(spec, "bgpInstances", 0, "localASN"), "peers": listed}}
    else:
        pool |= without_empty(interfaces=items_at(spec, "interfaces")) if announcers else {"announce": "none"}
    return without_empty(nodeSelector=mapping_at(spec, "nodeSelector"), lbIpam=pool)
