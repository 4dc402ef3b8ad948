"""Finds objects that the API server would refuse, by their CRDs' schemas and CEL rules."""

import collections
import dataclasses
from collections.abc import Iterator

from .. import upstream
from ..controllers.cilium import versions
from ..findings import Code, Finding, Severity, error, has_errors, some_of, warning
from ..kube.objects import GATEWAY_GROUP, Manifest
from ..kube.version import Version
from ..validation.catalogue import Catalogue
from .subject import Subject


def check(subject: Subject) -> Iterator[Finding]:
    known = catalogue(subject)
    others = _other_catalogues(subject, known)
    findings: dict[Finding, None] = {}
    needing: dict[Catalogue, list[tuple[Manifest, Finding]]] = collections.defaultdict(list)
    for manifest in subject.objects:
        found = list(known.findings(manifest))
        for other in others if manifest.group == GATEWAY_GROUP and has_errors(found) else ():
            fewer = list(other.findings(manifest))
            if len(fewer) < len(found) and all(left.severity is Severity.ERROR for left in fewer):
                places = {left.place for left in fewer}
                needing[other].append((manifest, next(earlier for earlier in found if earlier.place not in places)))
                found = fewer
                break
        findings.update(dict.fromkeys(found))
    yield from findings
    yield from (_needs(subject, known, other, users) for other, users in needing.items())


def _other_catalogues(subject: Subject, known: Catalogue) -> list[Catalogue]:
    """Return the CRDs to try next: the other channel, and the other versions if the cluster's is not pinned."""
    is_pinned = subject.gateway_api in versions.GATEWAY_API_SHA256 or subject.plan
    others = [] if is_pinned else [version for version in versions.GATEWAY_API_SHA256 if version != known.gateway_api]
    pairs = [(known.gateway_api, True), *((version, channel) for version in others for channel in (False, True))]
    chosen = (pair for pair in pairs if pair != (known.gateway_api, known.experimental))
    return [Catalogue(version, known.cilium, known.cert_manager, None, channel) for version, channel in chosen]


def _needs(subject: Subject, known: Catalogue, other: Catalogue, users: list[tuple[Manifest, Finding]]) -> Finding:
    """Return one finding for all objects that need other CRDs. The schema's own advice could remove a login."""
    names, (first, finding) = some_of([str(user) for user, _ in users], 3), users[0]
    channel = "experimental" if other.experimental else "standard"
    message = f"only the {channel} channel of the Gateway API {other.gateway_api} has all that is used by {names}"
    fix = f"Install those CRDs. If the cluster has them, give --gateway-api {other.gateway_api} --channel {channel}."
    if subject.plan or subject.contracts:
        fix = "In the platform's stack, set gatewayApi.channel to experimental."
    needs_channel = other.gateway_api == known.gateway_api or other.experimental > known.experimental
    report = error if subject.is_channel_known and needs_channel else warning
    return report(Code.NEEDS_OTHER_CRDS, message, fix, finding.place, first.key)


def typos(subject: Subject) -> Iterator[Finding]:
    """Report objects that a prediction passes over, because their kind or group is mistyped."""
    known = catalogue(subject)
    for manifest in subject.objects:
        yield from known.typos(manifest)


def catalogue(subject: Subject) -> Catalogue:
    """Return the CRDs that the stack's cluster will have, or else those that go with this Cilium."""
    needed = versions.minor(subject.cilium).gateway_api
    if subject.plan is None:
        told = Version.parse(subject.gateway_api or needed)
        pinned = list(versions.GATEWAY_API_SHA256)
        nearest = next((version for version in pinned if Version.parse(version).series >= told.series), pinned[-1])
        return Catalogue(nearest, str(subject.cilium), upstream.CERT_MANAGER, experimental=subject.is_experimental)
    config = subject.plan.stack.config
    gateway_api, sha256 = subject.plan.gateway_api, config.gateway_api.sha256
    is_pinned = bool(sha256) or gateway_api in versions.GATEWAY_API_SHA256
    # Another patch has the same fields, and an older minor must be upgraded. A newer one may have more fields.
    if not is_pinned and Version.parse(gateway_api).series <= Version.parse(needed).series:
        gateway_api = needed
    known = Catalogue(
        gateway_api, str(subject.cilium), config.tls.cert_manager.version, sha256, subject.is_experimental
    )
    return dataclasses.replace(known, envoy_gateway=config.envoy_gateway.version) if config.envoy_gateway else known
