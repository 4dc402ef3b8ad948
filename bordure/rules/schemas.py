"""Objects that the API server would refuse, by their CRDs' schemas and CEL rules."""

from collections.abc import Iterator

from .. import versions
from ..findings import Finding
from ..validation.catalogue import Catalogue
from .subject import Subject


def check(subject: Subject) -> Iterator[Finding]:
    known = catalogue(subject)
    findings: dict[Finding, None] = {}
    for manifest in subject.objects:
        findings.update(dict.fromkeys(known.findings(manifest)))
    yield from findings


def typos(subject: Subject) -> Iterator[Finding]:
    """Objects that a prediction passes over, because their kind or group is mistyped."""
    known = catalogue(subject)
    for manifest in subject.objects:
        yield from known.typos(manifest)


def catalogue(subject: Subject) -> Catalogue:
    """The CRDs that the stack's cluster will have, or else those that go with this Cilium."""
    if subject.plan is None:
        gateway_api = versions.GATEWAY_API_FOR_CILIUM[subject.cilium.series]
        return Catalogue(gateway_api, str(subject.cilium), versions.CERT_MANAGER)
    config = subject.plan.stack.config
    sha256 = config.gateway_api.sha256
    return Catalogue(subject.plan.gateway_api, str(subject.cilium), config.tls.cert_manager.version, sha256)
