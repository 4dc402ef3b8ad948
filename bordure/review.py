"""Runs every rule, once, for `check`, `pulumi preview` and `pulumi up` alike."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from .controllers.cilium import installation, versions
from .controllers.cilium import rules as cilium_rules
from .controllers.envoy_gateway.installation import GROUP as ENVOY_GATEWAY_GROUP
from .controllers.envoy_gateway.rules import policies as envoy_gateway_policies
from .findings import Code, Finding, Severity, in_order, some_of, warning
from .kube import kinds
from .kube.objects import GATEWAY_GROUP, Manifest
from .kube.version import Version
from .routing import judge
from .rules import (
    admission,
    annotations,
    cert_manager,
    certificates,
    expectations,
    external_dns,
    gateway_listeners,
    helm_values,
    node_ports,
    pre_stop,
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

_JUDGED_GROUPS = (GATEWAY_GROUP, "cilium.io", ENVOY_GATEWAY_GROUP, "cert-manager.io")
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
    cert_manager,
    external_dns,
    annotations,
    route_attachment,
    route_backends,
    pre_stop,
    route_precedence,
    route_leftovers,
    protection,
    *cilium_rules.OF_ROUTES,
    envoy_gateway_policies,
    expectations,
)


def assemble(plan: "Plan | None", files: Sequence[Manifest] | ClusterInput, cilium: Version | None) -> Subject:
    """Judge the plan's objects and the files' together. A file's object replaces the plan's, as if applied.

    Without `cilium`, the files tell its version, or the newest is assumed.
    """
    given = files if isinstance(files, ClusterInput) else ClusterInput(objects=files)
    objects = list(given.objects)
    if plan:
        identities = {manifest.identity for manifest in objects}
        objects[:0] = (planned for planned in (*plan.objects, *plan.assumed) if planned.identity not in identities)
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
    """Return the version of Cilium that the contract in a team's file from `render --team` names."""
    for manifest in files:
        if (manifest.kind, manifest.namespace) == ("ConfigMap", "bordure"):
            from .plan import contract  # It brings pydantic, which a check of plain files should not wait for.

            if terms := contract.read(manifest):
                return terms.cilium_version
    return None


def review(subject: Subject, earlier: Iterable[Finding] = ()) -> list[Finding]:
    """Return the findings of every rule, with the `earlier` ones that reading the files gave."""
    findings = list(earlier)
    if subject.plan:
        findings += _stack_findings(subject.plan)
    # The schema would refuse these objects too, in words that help less.
    clearer = (Code.TOO_MANY_LISTENERS, Code.GATEWAY_EMPTY)
    explained = {finding.object for finding in findings if finding.code in clearer}
    for rule in _OBJECT_RULES:
        findings += (found for found in rule.check(subject) if rule is not schemas or found.object not in explained)
    # Admission refuses a route that opens a protected host too, and cannot name the route that protects it.
    errors = (found for found in findings if found.severity is Severity.ERROR)
    opening = {found.object for found in errors if found.code is Code.PROTECTION_BYPASSED}
    findings = [found for found in findings if found.code is not Code.ADMISSION_DENIED or found.object not in opening]
    return in_order(apply_ignores(subject.plan, proof.provable(subject, findings)))


def review_all(subjects: Sequence[Subject], earlier: Sequence[Finding]) -> list[Finding]:
    """Review several clusters, and return each finding once. One that does not hold in all says in which."""
    clusters: dict[Finding, list[str]] = collections.defaultdict(list)
    for subject in subjects:
        for finding in review(subject, earlier):
            clusters[finding].append(subject.files.name)
    return in_order(
        finding
        if len(names) == len(subjects)
        else dataclasses.replace(finding, message=f"in {some_of(names, 5)}: {finding.message}")
        for finding, names in clusters.items()
    )


def judged_kinds(subject: Subject) -> collections.Counter[str]:
    """Count, by kind, the objects that some rule has read."""
    read = (found for found in subject.objects if found.group in _JUDGED_GROUPS or found.api_kind in _JUDGED_KINDS)
    releases = ("HelmRelease" for release in subject.files.releases if release.chart == "cilium")
    return collections.Counter([*(manifest.kind for manifest in read), *releases])


def _stack_findings(plan: "Plan") -> Iterator[Finding]:
    # These bring pydantic, which a check of plain files should not wait for.
    from .controllers.cilium.rules import stack as cilium_stack
    from .controllers.envoy_gateway.rules import stack as envoy_gateway_stack
    from .rules import stack

    yield from plan.findings
    yield from cilium_stack.check(plan)
    yield from envoy_gateway_stack.check(plan)
    yield from stack.check(plan)


def apply_ignores(plan: "Plan | None", findings: Iterable[Finding]) -> Iterator[Finding]:
    """Leave out the warnings that the stack ignores, and what is true only of a placeholder."""
    entries = list(enumerate(plan.config.ignore)) if plan else []
    for finding in plan.stack.provable(findings) if plan else findings:
        of_code = ((index, entry) for index, entry in entries if entry.code == finding.code)
        matching = [index for index, entry in of_code if entry.object in (None, finding.object)]
        if not matching or finding.severity is Severity.ERROR:
            yield finding
        if plan and matching and finding.severity is Severity.ERROR:
            message = f"{finding.code} is an error, and only warnings can be ignored"
            yield warning(Code.SETTING_UNUSED, message, "Fix the error.", plan.stack.place("ignore", matching[0]))
