"""Readies the cluster's namespaces before any listener admits them by a label."""

from collections.abc import Iterator

from ..cluster.api import ApiClient
from ..cluster.snapshot import Snapshot
from ..config.teams import PLATFORM_VALUE
from ..findings import Code, Finding, FindingsError, error
from ..kube import kinds
from ..kube.objects import Manifest, make
from ..plan import contract
from ..plan.steps import POLICY_PROBE, SelectNamespaces, StepOptions
from ..validation import policies
from . import setup


def select(cluster: ApiClient, options: StepOptions, step: SelectNamespaces) -> None:
    """Wait until the labels are guarded, judge the namespaces that had one before, and label the named ones."""
    probe = make(kinds.NAMESPACE, POLICY_PROBE, metadata={"labels": {step.key: PLATFORM_VALUE}})
    setup.await_refusal(cluster, options, probe, step.revision, f"the policy on the label {step.key}")
    snapshot = Snapshot(cluster)
    live = {namespace.name: namespace for namespace in snapshot.all(kinds.NAMESPACE, only_metadata=True)}
    if problems := [problem for namespace in live.values() for problem in _problems(snapshot, step, namespace)]:
        raise FindingsError(*problems)
    # The label is then not Pulumi's alone, and so outlasts a removed selector while listeners still ask for it.
    for name, value in step.named.items():
        metadata = {"labels": {step.key: value}}
        if value and name not in live:
            cluster.create(make(kinds.NAMESPACE, name, metadata=metadata))
        elif value and step.key not in live[name].labels:
            cluster.patch(live[name], {"metadata": metadata})


def _problems(snapshot: Snapshot, step: SelectNamespaces, namespace: Manifest) -> Iterator[Finding]:
    name, value = namespace.name, namespace.labels.get(step.key)
    wanted, team = step.named.get(name), step.teams.get(value or "")
    if value is None or value == wanted or not (wanted or team or value == PLATFORM_VALUE):
        return
    published = snapshot.get(kinds.CONFIG_MAP, team, contract.NAMESPACE) if team else None
    earlier = contract.read(published) if published else None
    fix = f"Run `kubectl label namespace {name} {step.key}-`, and `pulumi up` again."
    if wanted:
        why = f"and the listeners will admit it only with {step.key}={wanted}"
        fix += " If the label is needed, select by another key. If an earlier selector set it, first run without one."
    elif team is None:
        why = "which is for the Gateways' namespaces alone"
    elif name in step.named:
        why = f"so the team {team} would take it from its owner"
    elif earlier and name in earlier.namespaces:
        why = f"so the team {team} would keep it, although its namespaces no longer list it"
    else:
        if not earlier or earlier.namespace_selector != {step.key: value}:
            yield from _unjudged(snapshot, step.policies[team], namespace, team)
        return
    message = f"the {namespace} has the label {step.key}={value}, {why}"
    yield error(Code.NAMESPACE_CLAIMED_TWICE, message, fix, subject=namespace)


def _unjudged(snapshot: Snapshot, names: tuple[str, ...], namespace: Manifest, team: str) -> Iterator[Finding]:
    """Report what a newly selected namespace holds from before, and the team's policies would have refused."""
    bounds = [snapshot.get(kinds.ADMISSION_POLICY, name) for name in names]
    for held in (*snapshot.routes(namespace.name), *snapshot.policies(namespace.name)):
        specs = (policy.spec for policy in bounds if policy and policies.selects(policy.spec, held))
        if denials := [denial for spec in specs for denial in policies.denials(spec, held, held.body, namespace.body)]:
            message = f"the selector of the team {team} would let in {held}, which its policy refuses: {denials[0]}"
            fix = f"Change it or delete it, or take the label off the {namespace}. Then run `pulumi up` again."
            yield error(Code.ROUTE_OUTSIDE_POLICY, message, fix, subject=held)
