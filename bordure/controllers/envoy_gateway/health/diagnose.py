"""The links of a request's way that are Envoy Gateway's own: the controller, each Gateway's Envoys, and policies."""

import dataclasses
from collections.abc import Iterable, Iterator

from ....cluster.api import ApiClient
from ....cluster.edge import LiveEdge
from ....cluster.snapshot import Snapshot
from ....findings import NOWHERE, Code, Finding, Place, Severity, error
from ....health import rollouts
from ....health.targets import NotVisible, Target
from ....kube import kinds
from ....kube.fields import items_at
from ....kube.objects import Manifest, condition
from ....routing.gateways import Gateway
from .. import installation, policies


def controllers(snapshot: Snapshot) -> list[Manifest]:
    """Return the controller's Deployments, in whatever namespace."""
    return snapshot.all(kinds.DEPLOYMENT, labels=installation.LABELS)


def missing(where: str, fix: str, place: Place = NOWHERE) -> Finding:
    return error(Code.ENVOY_GATEWAY_MISSING, f"Envoy Gateway does not run in {where}", fix, place)


def operator(edge: LiveEdge, gateway: Gateway) -> Iterator[Finding]:
    snapshot, owned = edge.snapshot, gateway.manifest
    running = controllers(snapshot)
    if not snapshot.sees(kinds.DEPLOYMENT):
        raise NotVisible
    if not running:
        yield missing("the cluster", "Install it, or run `pulumi up --refresh`.")
        return
    labels = f"{installation.OWNER}-namespace={owned.namespace},{installation.OWNER}-name={owned.name}"
    envoys = [found for kind in (kinds.DEPLOYMENT, kinds.DAEMON_SET) for found in snapshot.all(kind, labels=labels)]
    for code, workloads in ((Code.OPERATOR_NOT_READY, running), (Code.ENVOY_NOT_READY, envoys)):
        yield from filter(None, (rollouts.outage(snapshot.cluster, workload, code) for workload in workloads))


def policy(edge: LiveEdge, target: Target) -> Iterator[Finding]:
    """Report the policies on the way that are not accepted. A route stays accepted, so only their status tells."""
    if not (target.gateway and target.listener and target.gateway.controller.has_policies):
        return
    sections: dict[Manifest, str | None]
    sections = dict.fromkeys((target.gateway.manifest, target.listener.manifest), target.listener.name)
    sections |= {route.manifest: None for route in target.routes}
    for found in edge.running.verdicts.inventory.policies.all:
        for holder, section in sections.items():
            if policies.reaches(found, holder, section) and found.uid and (problem := refusal(found)):
                # Only a broken SecurityPolicy is sure to cost requests. The others may just be ignored.
                is_fatal = found.api_kind == installation.SECURITY_POLICY and "Conflicted" not in problem.message
                yield problem if is_fatal else dataclasses.replace(problem, severity=Severity.WARNING)
                break
    if not edge.snapshot.sees(installation.SECURITY_POLICY, target.gateway.manifest.namespace):
        raise NotVisible


def refusals(cluster: ApiClient, declared: Iterable[Manifest]) -> Iterator[Finding]:
    """Report those of these policies that are live and broken. A request cannot tell their refusal from a sound one."""
    snapshot = Snapshot(cluster)
    for made in (made for made in declared if made.api_kind in installation.POLICIES):
        if (live := snapshot.get(made.api_kind, made.name, made.namespace)) and (problem := refusal(live)):
            yield problem


def refusal(found: Manifest) -> Finding | None:
    """Return why Envoy Gateway has not accepted a live policy. One target that exists is enough."""
    verdicts = [condition(ancestor, "Accepted") for ancestor in items_at(found.status, "ancestors")]
    refusals = [verdict for verdict in verdicts if verdict.get("status") == "False"]
    if len(refusals) < len(verdicts):
        refusals = [verdict for verdict in refusals if verdict.get("reason") != "TargetNotFound"]
    if not refusals:
        return None
    message = f"Envoy Gateway does not accept the {found}: {refusals[0].get('reason')}, {refusals[0].get('message')}"
    fix = "Fix what the message names. A broken SecurityPolicy lets nobody in."
    return error(Code.POLICY_NOT_ACCEPTED, message, fix, subject=found)
