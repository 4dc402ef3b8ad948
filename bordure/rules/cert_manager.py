"""Finds a cert-manager that is set up to pass over the Gateways, ListenerSets and solvers that rely on it."""

import contextlib
from collections.abc import Iterator, Mapping

from ..findings import CannotTell, Code, Finding, error, warning
from ..kube import kinds, pod_config, yamlfile
from ..kube.fields import Malformed, at, items_at, mapping_at, text_at
from ..kube.objects import Json
from ..kube.version import Version
from . import addons, certificates
from .addons import Addon
from .subject import Subject

_FLAG_SINCE = Version(1, 15, 0)
"""Before this version, the feature gate alone turns the Gateway API on, and it is off by default."""
_SECTION_SINCE = Version(1, 21, 0)
_GATE = "ExperimentalGatewayAPISupport"
_RESTART = "Restart it once the Gateway API's CRDs are there."


def check(subject: Subject) -> Iterator[Finding]:
    found = addons.installed(subject, "cert-manager", "cert-manager-controller")
    if len(found) != 1 or (config := _config(subject, addon := found[0])) is None:
        return
    version = addon.version or (addon.release.exact_version if addon.release else None)
    flags, gates = dict(addon.flags), _gates(addon, config)
    if version and version < _SECTION_SINCE:
        config = config | {"gatewayAPI": None}
    if version and version < _FLAG_SINCE:
        fix = None if gates.get(_GATE) else f"Add {_GATE}=true to its Helm value featureGates. {_RESTART}"
    elif gates.get(_GATE) is False:
        fix = f"Take {_GATE} out of its feature gates."
    else:
        is_on = serves_gateways(flags, config) or (not version and gates.get(_GATE))
        key = "gatewayAPI.enabled" if version and version >= _SECTION_SINCE else "enableGatewayAPI"
        fix = None if is_on else f"Set its Helm value config.{key} to true. {_RESTART}"
    if fix:
        yield from _unserved(subject, addon, "the Gateway API", fix)
        yield from _unsolved(subject, addon, fix)
    elif not (gates.get("ListenerSets") and _is_on(flags, config, "-listenerset", "ListenerSet", "enableListenerSet")):
        fix = "From v1.20 on, give it --enable-gateway-api-listenerset and the feature gate ListenerSets=true."
        yield from _unserved(subject, addon, "ListenerSets", fix, spared="Gateway")


def serves_gateways(flags: Mapping[str, str], config: Json) -> bool:
    """Tell whether these flags, or else this configuration file, turn cert-manager's Gateway API on."""
    return _is_on(flags, config, "", "", "enabled")


def _is_on(flags: Mapping[str, str], config: Json, flag_end: str, old_key_end: str, key: str) -> bool:
    ranked = (
        flags.get(f"enable-gateway-api{flag_end}"),
        at(config, "gatewayAPI", key),
        config.get(f"enableGatewayAPI{old_key_end}"),
    )
    return _is_true(next((value for value in ranked if value is not None), False))


def _is_true(value: object) -> bool:
    """Tell whether a switch may be on, as it may where a variable is yet to be filled in."""
    return str(value).lower() not in ("false", "0")


def _config(subject: Subject, addon: Addon) -> Json | None:
    """Return the content of its configuration file, or None if it has one that is not in the input."""
    if not (addon.workload and addon.given("config")):
        return mapping_at(addon.values, "config")
    read = pod_config.read_by(addon.workload)
    for holder in (found for found in subject.of_kind(kinds.CONFIG_MAP) if found.identity in read):
        with contextlib.suppress(CannotTell):
            for document in yamlfile.parse(text_at(holder.body, "data", "config.yaml"), "", yamlfile.KUBECTL):
                return mapping_at(document.data)
    return None


def _gates(addon: Addon, config: Json) -> dict[str, bool]:
    listed = ",".join([*addon.given("feature-gates"), text_at(addon.values, "featureGates")]).replace(" ", "")
    pairs = (entry.partition("=")[::2] for entry in listed.split(","))
    return {name: _is_true(value) for name, value in (mapping_at(config, "featureGates") | dict(pairs)).items()}


def _unserved(subject: Subject, addon: Addon, switch: str, fix: str, spared: str = "") -> Iterator[Finding]:
    """Warn of annotations that make no Certificate. These are no errors, since a Secret may be made by hand."""
    owners = (listener.manifest for listener in certificates.relying_on_annotation(subject))
    for owner in dict.fromkeys(owner for owner in owners if owner.kind != spared):
        message = f"cert-manager ({addon.place}) has {switch} off, so the annotation of {owner} makes no Certificate"
        yield warning(Code.CERTIFICATE_NOT_MADE, message, fix, owner.place("metadata", "annotations"), owner)


def _unsolved(subject: Subject, addon: Addon, fix: str) -> Iterator[Finding]:
    """Report issuers that can solve no challenge. Values prove less than a Deployment, since a patch may add a flag."""
    for certificate in subject.of_kind(kinds.CERTIFICATE):
        with contextlib.suppress(Malformed):
            issuer = certificates.issuer_of(subject, certificate)
            solvers = items_at(issuer and issuer.body, "spec", "acme", "solvers")
            if issuer and solvers and all(at(solver, "http01", "gatewayHTTPRoute") for solver in solvers):
                message = f"cert-manager ({addon.place}) has the Gateway API off, so {issuer} can solve no challenge"
                report = error if addon.workload else warning
                yield report(Code.CERT_MANAGER_VALUES_MISSING, message, fix, issuer.place("spec", "acme"), issuer)
