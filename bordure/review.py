"""Runs every rule, once, for `check`, `pulumi preview` and `pulumi up` alike."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from .controllers.cilium import installation, versions
from .controllers.cilium import rules as cilium_rules
from .findings import Code, Finding, Severity, in_order, some_of, warning
from .kube import kinds
from .kube.objects import GATEWAY_GROUP, Manifest
from .kube.version import Version
from .routing import judge
from .rules import (
    admission,
    certificates,
    expectations,
    gateway_listeners,
    helm_values,
    issuers,
    node_ports,
    proof,
    protection,
    route_attachment,
    route_backends,
    route_leftovers,
    route_precedence,
    schemas,
)
from .rules.subject import Subject
from .sources.inputs import ClusterInput

if TYPE_CHECKING:
    from .plan.model import Plan

_JUDGED_GROUPS = (GATEWAY_GROUP, "cilium.io", "cert-manager.io")
_JUDGED_KINDS = (kinds.SERVICE, *kinds.NETWORK_POLICIES)
_OBJECT_RULES = (
    schemas,
    helm_values,
    admission,
    gateway_listeners,
    *cilium_rules.OF_INSTALLATION,
    node_ports,
    *cilium_rules.OF_ADDRESSES,
    certificates,
    issuers,
    route_attachment,
    route_backends,
    route_precedence,
    route_leftovers,
    protection,
    *cilium_rules.OF_ROUTES,
    expectations,
)


def assemble(plan: "Plan | None", files: Sequence[Manifest] | ClusterInput, cilium: Version | None) -> Subject:
    """The plan's objects and the files', judged together. A file's object replaces the plan's, as if applied.

    Without `cilium`, the files tell its version, or the newest is assumed.
    """
    given = files if isinstance(files, ClusterInput) else ClusterInput(objects=files)
    objects = list(given.objects)
    if plan:
        identities = {manifest.identity for manifest in objects}
        objects[:0] = (m for m in (*plan.objects, *plan.assumed) if m.identity not in identities)
    setup, release = installation.among(given.objects), given.release("cilium")
    told = (
        cilium or (setup and setup.version) or (release and release.exact_version) or _contract_version(given.objects)
    )
    if release and release.is_whole and not setup:
        setup = installation.from_values(release.values, release.origin)
    version = told or Version.parse(versions.CILIUM)
    on_nodes = plan.config.exposition.host_network if plan else bool(setup and setup.host_network)
    verdicts = judge(objects, cilium=version, host_network=on_nodes, unrendered=given.unrendered)
    return Subject(objects, verdicts, version, plan, setup, given, is_cilium_assumed=not told)


def _contract_version(files: Sequence[Manifest]) -> Version | None:
    """A team's file from `render --team` says which Cilium its routes meet."""
    for manifest in files:
        if (manifest.kind, manifest.namespace) == ("ConfigMap", "bordure"):
            from .plan import contract  # It brings pydantic, which a check of plain files should not wait for.

            if terms := contract.read(manifest):
                return terms.cilium_version
    return None


def review(subject: Subject, earlier: Iterable[Finding] = ()) -> list[Finding]:
    """`earlier` is what reading the files found."""
    findings = list(earlier)
    if subject.plan:
        findings += _stack_findings(subject.plan)
    # The schema would refuse these objects too, in words that help less.
    explained = {
        finding.object for finding in findings if finding.code in (Code.TOO_MANY_LISTENERS, Code.GATEWAY_EMPTY)
    }
    for rule in _OBJECT_RULES:
        findings += (found for found in rule.check(subject) if rule is not schemas or found.object not in explained)
    # Admission refuses a route that opens a protected host too, and cannot name the route that protects it.
    opening = {
        found.object
        for found in findings
        if found.code is Code.PROTECTION_BYPASSED and found.severity is Severity.ERROR
    }
    findings = [found for found in findings if found.code is not Code.ADMISSION_DENIED or found.object not in opening]
    return in_order(apply_ignores(subject.plan, proof.provable(subject, findings)))


def review_all(subjects: Sequence[Subject], earlier: Sequence[Finding]) -> list[Finding]:
    """Each finding once. One that does not hold in every cluster says in which."""
    clusters: dict[Finding, list[str]] = collections.defaultdict(list)
    for subject in subjects:
        for finding in review(subject, earlier):
            clusters[finding].append(subject.files.name)
    return in_order(
        each
        if len(names) == len(subjects)
        else dataclasses.replace(each, message=f"in {some_of(names, 5)}: {each.message}")
        for each, names in clusters.items()
    )


def judged_kinds(subject: Subject) -> collections.Counter[str]:
    """How many objects of each kind some rule has read."""
    read = (each.kind for each in subject.objects if each.group in _JUDGED_GROUPS or each.api_kind in _JUDGED_KINDS)
    return collections.Counter([*read, *("HelmRelease" for each in subject.files.releases if each.chart == "cilium")])


def _stack_findings(plan: "Plan") -> Iterator[Finding]:
    # These bring pydantic, which a check of plain files should not wait for.
    from .controllers.cilium.rules import stack_exposition, stack_protocols, stack_values
    from .rules import stack_certificates, stack_hosts

    yield from plan.findings
    for rule in (stack_values, stack_exposition, stack_protocols, stack_certificates, stack_hosts):
        yield from rule.check(plan)


def apply_ignores(plan: "Plan | None", findings: Iterable[Finding]) -> Iterator[Finding]:
    """Also leaves out what is only true of a placeholder."""
    entries = list(enumerate(plan.config.ignore)) if plan else []
    for finding in plan.stack.provable(findings) if plan else findings:
        matching = [i for i, entry in entries if entry.code == finding.code and entry.object in (None, finding.object)]
        if not matching or finding.severity is Severity.ERROR:
            yield finding
        if plan and matching and finding.severity is Severity.ERROR:
            message = f"{finding.code} is an error, and only warnings can be ignored"
            yield warning(Code.SETTING_UNUSED, message, "Fix the error.", plan.stack.place("ignore", matching[0]))
