"""Finds a version or a setup of Cilium that the Gateways cannot work with."""

import dataclasses
import itertools
from collections.abc import Iterator

from ....findings import NOWHERE, Code, Finding, Severity, error, warning
from ....kube import kinds
from ....kube.helm_values import value_at
from ....kube.objects import Json, Origin
from ....kube.version import Version
from ....rules.subject import Subject
from .. import settings, versions
from ..traits import is_cilium


def check(subject: Subject) -> Iterator[Finding]:
    if subject.is_whole("cilium", "version"):
        yield from _version(subject)
        yield from _gateway_api(subject)
    yield from _settings(subject)
    yield from _announcers(subject)
    yield from _local_traffic(subject)
    yield from _capabilities(subject)


def _version(subject: Subject) -> Iterator[Finding]:
    place = subject.plan.stack.place("cilium", "version") if subject.plan else NOWHERE
    if not subject.plan and (release := subject.files.release("cilium")):
        place = release.place
    isolating, newest = versions.Since.LISTENER_ISOLATION, max(versions.MINORS)
    for gateway in subject.verdicts.gateways.values():
        if gateway.rejection:
            fix, manifest = f"Upgrade to {versions.Since.HOST_ON_TWO_PORTS} or later.", gateway.manifest
            yield error(Code.CILIUM_OUTDATED, gateway.rejection, fix, manifest.place("spec", "listeners"), manifest)
    if subject.cilium < isolating:
        message = f"before {isolating}, status is wrong in hostNetwork, and listeners serve routes that they refuse"
        if subject.cilium.series < (oldest := min(versions.MINORS)):
            message += f"; bordure judges Cilium {subject.cilium} as {versions.short(oldest)}.0"
        yield warning(Code.CILIUM_OUTDATED, message, f"Upgrade to {isolating} or later.", place)
    elif subject.cilium.series > newest:
        message = f"bordure does not know Cilium {subject.cilium}, and takes it to behave as {versions.short(newest)}"
        fix = "Upgrade bordure. Until then, read Cilium's upgrade notes, and set gatewayApi.version to what it needs."
        yield warning(Code.CILIUM_UNKNOWN, message, fix, place)


def _gateway_api(subject: Subject) -> Iterator[Finding]:
    needed, plan = versions.minor(subject.cilium).gateway_api, subject.plan
    if plan is None:
        is_proven = not subject.is_cilium_assumed and subject.cilium.series >= min(versions.MINORS)
        if problem := subject.crds.mismatch(subject.cilium):
            place = next(iter(subject.crds.crds.values())).place()
            yield (error if is_proven else warning)(Code.GATEWAY_API_MISMATCH, problem, f"Use {needed}.", place)
        return
    config, place = plan.config.gateway_api, plan.stack.place("gatewayApi", "version")
    planned = Version.parse(plan.gateway_api)
    if problem := versions.mismatch(subject.cilium, planned, experimental=subject.is_experimental):
        yield error(Code.GATEWAY_API_MISMATCH, problem, f"Use {needed}, which is the default.", place)
    elif config.install and plan.gateway_api not in versions.GATEWAY_API_SHA256 and not config.sha256:
        message = f"bordure has no checksums for the CRDs of {plan.gateway_api}"
        fix = f"Use {needed}, or give each file's checksum under gatewayApi.sha256."
        yield error(Code.GATEWAY_API_UNPINNED, message, fix, place)


def _settings(subject: Subject) -> Iterator[Finding]:
    """Check the values, or the rendered chart, that plain files hold. A stack's own values have another rule."""
    setup, gateways = subject.setup, subject.verdicts.gateways_of(is_cilium)
    if setup and gateways:
        listeners = itertools.chain.from_iterable(gateway.valid for gateway in gateways)
        binds_low = setup.host_network and any(listener.port < 1024 for listener in listeners)
        needs = settings.FOR_ANY_GATEWAY | ({settings.KEEP_BIND_CAPABILITY: True} if binds_low else {})
        if problem := setup.problem(needs, setup.agent.place()):
            # The nodes may let anyone bind a low port, as those in Docker do.
            is_proven = setup.missing_values(settings.FOR_ANY_GATEWAY) or not subject.files.release("cilium")
            yield problem if is_proven else dataclasses.replace(problem, severity=Severity.WARNING)


def _announcers(subject: Subject) -> Iterator[Finding]:
    """Warn of a policy for L2 or BGP that Cilium has switched off. Something else may still announce the addresses."""
    if not (setup := subject.setup) or not subject.verdicts.gateways:
        return
    for kind, setting in ((kinds.L2_POLICY, settings.L2_ANNOUNCEMENTS), (kinds.BGP_CLUSTER, settings.BGP)):
        for policy in subject.of_kind(kind)[:1] if setup.value(setting) in ("", "false") else ():
            if problem := setup.problem({setting: True}, policy.place()):
                message = f"{policy} has no effect: {problem.message}"
                yield warning(problem.code, message, problem.fix, problem.place, policy)


def _local_traffic(subject: Subject) -> Iterator[Finding]:
    path, release = settings.TRAFFIC_POLICY.path, subject.plan and subject.plan.cilium.release
    if release and value_at(release.values, path) == "Local":
        place = release.origin(path.split("."))
    elif subject.setup and subject.setup.value(settings.TRAFFIC_POLICY) == "Local":
        place = subject.setup.agent.place(*path.split(".") if subject.files.release("cilium") else ())
    else:
        return
    if subject.of_kind(kinds.L2_POLICY) and subject.verdicts.gateways_of(is_cilium):
        message = "with externalTrafficPolicy Local, L2 does not announce a Gateway's address, and no status says so"
        fix = f"Remove {path}. Backends get the client's address in X-Forwarded-For all the same."
        if release or subject.cilium >= (since := versions.Since.L2_IGNORES_LOCAL):
            yield error(Code.L2_WITH_LOCAL_TRAFFIC, message, fix, place)
        else:
            yield warning(Code.L2_WITH_LOCAL_TRAFFIC, f"from Cilium {since} on, {message}", fix, place)


def _capabilities(subject: Subject) -> Iterator[Finding]:
    """Report Helm values that take from Envoy a capability that it needs."""
    if plan := subject.plan:
        from ..install import binds_low_ports  # It brings pydantic, for which plain files should not wait.

        if (own := plan.cilium.release) and subject.is_whole("exposition"):
            low_ports = binds_low_ports(plan.config)
            yield from _missing_capabilities(own.values, own.origin, plan.config.cilium.envoy, low_ports)
    elif release := subject.files.release("cilium"):
        layout = settings.layout(release.values)
        if release.is_whole and value_at(release.values, settings.CAPABILITIES_PATH[layout]) is not None:
            yield from _missing_capabilities(release.values, release.origin, layout, low_ports=False)


def _missing_capabilities(values: Json, origin: Origin, layout: str, low_ports: bool) -> Iterator[Finding]:
    path = settings.CAPABILITIES_PATH[layout]
    held = value_at(values, path)
    if settings.is_privileged(values) or (held is None and not low_ports):
        return
    names = [str(name) for name in held] if isinstance(held, list) else []
    if missing := settings.missing_capabilities(names, low_ports=low_ports):
        message = f"this list replaces the default one, and Envoy cannot start or bind without {', '.join(missing)}"
        fix = f"Write [{', '.join([*names, *missing])}]."
        yield error(Code.CAPABILITY_MISSING, message, fix, origin(path.split(".")))
