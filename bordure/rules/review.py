"""Runs every rule, once, for `check`, `pulumi preview` and `pulumi up` alike."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from ..findings import Finding, Severity, has_errors, in_order, warning
from ..objects import Manifest
from ..routing import Verdicts, judge
from ..versions import Version
from . import (
    admission,
    cilium_features,
    envoy_limits,
    expectations,
    gateway_listeners,
    helm_values,
    host_network,
    network_policies,
    route_attachment,
    route_backends,
    route_precedence,
    schemas,
)
from .subject import Subject

if TYPE_CHECKING:
    from ..plan.model import Plan

_OBJECT_RULES = (
    schemas,
    helm_values,
    admission,
    gateway_listeners,
    host_network,
    route_attachment,
    route_backends,
    route_precedence,
    envoy_limits,
    cilium_features,
    network_policies,
    expectations,
)


@dataclasses.dataclass(frozen=True)
class Report:
    findings: Sequence[Finding]
    verdicts: Verdicts

    @property
    def has_errors(self) -> bool:
        return has_errors(self.findings)


def assemble(plan: "Plan | None", files: Sequence[Manifest], cilium: Version) -> Subject:
    """The plan's objects and the files', judged together. A file's object replaces the plan's, as if applied."""
    objects = list(files)
    if plan:
        given = {(manifest.group, manifest.kind, manifest.key) for manifest in files}
        planned = (*plan.objects, *plan.brought_secrets)
        objects[:0] = (m for m in planned if (m.group, m.kind, m.key) not in given)
    on_nodes = plan is not None and plan.config.exposition.host_network
    return Subject(objects, judge(objects, cilium=cilium, host_network=on_nodes), cilium, plan)


def review(subject: Subject, earlier: Iterable[Finding] = ()) -> Report:
    """`earlier` is what reading the files found."""
    findings = list(earlier)
    if subject.plan:
        findings += _stack_findings(subject.plan)
    # The schema would refuse these objects too, in words that help less.
    explained = {finding.object for finding in findings if finding.code in ("too-many-listeners", "gateway-empty")}
    for rule in _OBJECT_RULES:
        findings += (found for found in rule.check(subject) if rule is not schemas or found.object not in explained)
    return Report(in_order(apply_ignores(subject.plan, findings)), subject.verdicts)


def _stack_findings(plan: "Plan") -> Iterator[Finding]:
    # These bring pydantic, which a check of plain files should not wait for.
    from . import stack_certificates, stack_cilium, stack_exposition, stack_hosts, stack_pool, stack_versions

    yield from plan.findings
    for rule in (stack_versions, stack_cilium, stack_exposition, stack_pool, stack_certificates, stack_hosts):
        yield from rule.check(plan)


def apply_ignores(plan: "Plan | None", findings: Iterable[Finding]) -> Iterator[Finding]:
    entries = list(enumerate(plan.config.ignore)) if plan else []
    for finding in findings:
        matching = [i for i, entry in entries if entry.code == finding.code and entry.object in (None, finding.object)]
        if not matching or finding.severity is Severity.ERROR:
            yield finding
        if plan and matching and finding.severity is Severity.ERROR:
            message = f"{finding.code} is an error, and only warnings can be ignored"
            yield warning("setting-unused", message, "Mend the error.", plan.stack.place("ignore", matching[0]))
