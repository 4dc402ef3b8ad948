"""Finds certificates that are issued, reissued or dropped, and changes in what clients must trust."""

from collections.abc import Iterator

from ..kube import kinds
from ..kube.helm_values import differing_paths
from ..kube.objects import Json
from ..plan import metadata
from ..rules.subject import Subject
from .changes import Action, Change, Effects, Facts, Topic, differences, spelled

_NO_REISSUE = ("secretName", "secretTemplate", "renewBefore", "renewBeforePercentage", "revisionHistoryLimit")


def compare_certificates(old: Subject, new: Subject) -> Iterator[Change]:
    for facts, effects in (
        (_certificates, Effects("is issued", "is no longer renewed", "is reissued")),
        (_shown, Effects(None, None, "shows another certificate")),
        (_client_validation, Effects("is asked for", "is no longer asked for", "changes")),
        (_roots, Effects("is new", "is dropped", "holds other roots")),
    ):
        yield from differences(Topic.CERTIFICATES, facts(old), facts(new), effects)
    before, after = _issuers(old), _issuers(new)
    for issuer in sorted(before.keys() & after.keys()):
        if paths := differing_paths(before[issuer], after[issuer]):
            effect = "changes; its certificates stay until they are renewed"
            if "acme.server" in paths and new.plan and issuer in map(str, new.plan.objects):
                effect = "changes its ACME server, and its certificates are reissued"
            yield Change(Topic.CERTIFICATES, Action.CHANGED, issuer, effect, after=f"other {', '.join(paths)}")


def _certificates(side: Subject) -> Facts:
    """Describe the certificates by Secret, since cert-manager keeps one that fits under any Certificate's name."""
    for manifest in side.of_kind(kinds.CERTIFICATE):
        if not isinstance(manifest.spec, dict):
            continue
        rest = {key: value for key, value in manifest.spec.items() if key not in _NO_REISSUE}
        names, issuer = rest.pop("dnsNames", None), rest.pop("issuerRef", None)
        parts = [
            f"for {', '.join(sorted(map(str, names)))}" if isinstance(names, list) else "",
            f"from {issuer.get('kind', 'Issuer')} {issuer.get('name')}" if isinstance(issuer, dict) else "",
            spelled(rest) if rest else "",
        ]
        subject = f"the certificate in {manifest.namespace}/{manifest.spec.get('secretName')}"
        yield subject, " ".join(filter(None, parts))


def _shown(side: Subject) -> Facts:
    for key, listener in side.verdicts.serving():
        if listener.protocol in ("HTTPS", "TLS"):
            names = ", ".join(reference.key for reference in listener.certificates)
            yield f"{listener.hostname}:{listener.port} on {key}", names or "the backend's own"


def _client_validation(side: Subject) -> Facts:
    specs = {key: gateway.manifest.spec for key, gateway in side.verdicts.gateways.items()}
    return ((f"mutual TLS on {key}", spelled(spec["tls"])) for key, spec in specs.items() if spec.get("tls"))


def _roots(side: Subject) -> Facts:
    for name, trust in side.plan.client.trust.items() if side.plan else ():
        if trust.pem:
            yield f"the CA bundle of {name}", f"digest {metadata.digest(trust.pem)}"


def _issuers(side: Subject) -> dict[str, Json]:
    return {str(issuer): issuer.spec for issuer in side.of_kind(kinds.ISSUER, kinds.CLUSTER_ISSUER)}
