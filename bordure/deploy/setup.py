"""The steps that bring a cluster to where Gateways and routes can be made."""

import concurrent.futures
import re
from collections.abc import Iterable, Sequence

import yaml

from .. import upstream
from ..cluster import helm, lookup, workloads
from ..cluster.api import ApiClient, Forbidden, Refused
from ..cluster.waiting import Pending, require_none, wait_for
from ..controllers.cilium import installation
from ..controllers.cilium.health import running
from ..controllers.envoy_gateway import installation as envoy_gateway
from ..controllers.envoy_gateway.health.diagnose import missing
from ..findings import Code, Place, error
from ..health import rollouts
from ..health.gateway import class_problem
from ..kube import kinds
from ..kube.objects import Manifest, make
from ..plan import steps
from ..plan.metadata import STACK_LABEL
from ..validation import charts
from . import moves


def install_crds(cluster: ApiClient, options: steps.StepOptions, step: steps.InstallCrds) -> None:
    """Apply the CRDs outside Pulumi, whose state would hold each body three times. They are never removed."""
    files = upstream.gateway_api_files(step.version, step.sha256, experimental=step.experimental)
    objects = _labelled((file.read_bytes() for file in files), step.stack)
    crds = [made for made in objects if made.api_kind == kinds.CRD]
    guards = [made for made in objects if made.api_kind != kinds.CRD]
    if step.experimental and "httproutes" not in lookup.read_gateway_api(cluster).experimental:
        _lift(cluster, guards, crds[0], options.setup_timeout)
    _establish(cluster, crds, options.setup_timeout)
    for guard in guards:
        cluster.apply(guard)


def install_chart_crds(cluster: ApiClient, options: steps.StepOptions, step: steps.InstallChartCrds) -> None:
    archive = upstream.chart(step.chart, step.version)
    texts = [text for name, text in charts.members(archive).items() if re.fullmatch(envoy_gateway.CHART_CRDS, name)]
    if not texts:
        raise upstream.corrupt(Place(str(archive)), "it holds no CRDs")
    _establish(cluster, _labelled(texts, step.stack), options.setup_timeout)


def _labelled(files: Iterable[bytes | str], stack: str) -> list[Manifest]:
    bodies = [body for file in files for body in yaml.load_all(file, yaml.CSafeLoader) if body]
    for body in bodies:
        body.pop("status", None)
        body["metadata"].setdefault("labels", {})[STACK_LABEL] = stack
    return list(map(Manifest, bodies))


def _establish(cluster: ApiClient, crds: Sequence[Manifest], timeout: int) -> None:
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        applied = [crd.name for crd in pool.map(cluster.apply, crds)]
    wait_for(lambda: _require_established(cluster, applied), timeout)


def _lift(cluster: ApiClient, guards: Sequence[Manifest], crd: Manifest, timeout: int) -> None:
    """Unbind upstream's policy, which refuses experimental CRDs over standard ones. The caller applies it again."""

    def attempt() -> None:
        try:
            cluster.apply(crd)
        except Refused as refusal:  # The API server takes a moment to forget a policy.
            raise (
                Pending(*refusal.findings) if any(guard.name in refusal.reason for guard in guards) else refusal
            ) from None

    for binding in (guard for guard in guards if guard.kind.endswith("Binding")):
        cluster.delete(binding)
    wait_for(attempt, timeout)


def await_cilium(cluster: ApiClient, options: steps.StepOptions, step: steps.AwaitCilium) -> None:
    if step.prune:
        helm.prune(cluster, step.prune)
    if step.gateway:
        _restart_operator_if_early(cluster, step.namespace)
        _ensure_class(cluster, step.namespace)
        moves.finish(cluster, step.namespace, options.setup_timeout)
    wait_for(lambda: _require_cilium(cluster, step), options.setup_timeout)


def await_envoy_gateway(cluster: ApiClient, options: steps.StepOptions, step: steps.AwaitEnvoyGateway) -> None:
    if step.prune:
        helm.prune(cluster, step.prune)

    def attempt() -> None:
        controller = cluster.get(kinds.DEPLOYMENT, envoy_gateway.DEPLOYMENT, step.namespace)
        if controller is None:
            raise Pending(missing(f"the namespace {step.namespace}", "Run `pulumi up --refresh`."))
        require_none([rollouts.problem(cluster, controller)])

    wait_for(attempt, options.setup_timeout)


def await_policy(cluster: ApiClient, options: steps.StepOptions, step: steps.AwaitPolicy) -> None:
    """Wait until the API server enforces the team's new policy. Until then the old one would judge new routes."""

    def require_counted() -> None:
        for namespace, _, name in (key.partition("/") for key in step.quotas):
            quota = cluster.get(kinds.RESOURCE_QUOTA, name, namespace)
            if not quota or not _is_counted(quota):
                message = f"the controller manager has not counted the routes in {namespace}"
                raise Pending(error(Code.POLICY_NOT_ENFORCED, message, "It must run the controller resourcequota."))

    if cluster.serves(kinds.HTTP_ROUTE):
        wait_for(require_counted, options.setup_timeout)
        route = make(kinds.HTTP_ROUTE, f"{step.namespace}/{steps.POLICY_PROBE}", spec={})
        await_refusal(cluster, options, route, step.revision, f"the policy of the team {step.team}")


def await_refusal(cluster: ApiClient, options: steps.StepOptions, probe: Manifest, revision: str, policy: str) -> None:
    """Wait until the API server refuses to make the probe, in words that name this revision of the policy."""

    def attempt() -> None:
        try:
            cluster.create(probe, dry_run=True)
            answer = f"it admits a {probe.kind} that the policy refuses"
        except Forbidden as refusal:
            if revision in refusal.reason:
                return
            answer = refusal.reason
        fix = "It needs ValidatingAdmissionPolicy, which is on by default from Kubernetes 1.30."
        raise Pending(error(Code.POLICY_NOT_ENFORCED, f"the API server does not enforce {policy}: {answer}", fix))

    wait_for(attempt, options.setup_timeout)


def _is_counted(quota: Manifest) -> bool:
    hard = quota.spec["hard"]
    return bool(quota.status.get("hard") == hard and quota.status.get("used", {}).keys() == hard.keys())


def _require_established(cluster: ApiClient, names: Sequence[str]) -> None:
    for name in names:
        if not (crd := cluster.get(kinds.CRD, name)) or not crd.holds("Established"):
            fix = f"See `kubectl describe crd {name}`; Cilium's own are made by its operator."
            raise Pending(error(Code.CRD_MISSING, f"the CRD {name} is not established", fix, subject=name))


def _restart_operator_if_early(cluster: ApiClient, namespace: str) -> None:
    operator = cluster.get(kinds.DEPLOYMENT, installation.OPERATOR, namespace)
    if operator and workloads.is_rolled_out(operator):
        made = (crd.metadata["creationTimestamp"] for crd in lookup.read_gateway_api(cluster).crds.values())
        if running.started_before(cluster, operator, max(made, default="")):
            workloads.restart(cluster, operator)


def _ensure_class(cluster: ApiClient, namespace: str) -> None:
    """Create the GatewayClass that a chart installed before the CRDs left out, marked for Helm to adopt."""
    if cluster.get(kinds.GATEWAY_CLASS, installation.CLASS_NAME):
        return
    config = cluster.get(kinds.CONFIG_MAP, installation.CONFIG_MAP, namespace)
    marks = {key: value for key, value in (config.annotations if config else {}).items() if "meta.helm.sh/" in key}
    metadata = {"annotations": marks, "labels": {"app.kubernetes.io/managed-by": "Helm"} if marks else {}}
    cluster.apply(
        make(
            kinds.GATEWAY_CLASS,
            installation.CLASS_NAME,
            metadata=metadata,
            spec={"controllerName": installation.CONTROLLER_NAME},
        )
    )


def _require_cilium(cluster: ApiClient, step: steps.AwaitCilium) -> None:
    found = lookup.read_cilium(cluster, step.namespace)
    operator = cluster.get(kinds.DEPLOYMENT, installation.OPERATOR, step.namespace)
    if found is None or operator is None:
        raise Pending(running.missing(step.namespace, "Run `pulumi up --refresh`."))
    require_none([rollouts.problem(cluster, operator)])
    _require_established(cluster, step.crds)
    if step.gateway and (gateway_class := cluster.get(kinds.GATEWAY_CLASS, installation.CLASS_NAME)):
        require_none([class_problem(gateway_class)])
    down = sum(bool(workloads.why_down(node)) for node in cluster.list(kinds.NODE))
    require_none(
        rollouts.problem(cluster, workload, nodes_down=down) for workload in (found.agent, found.envoy) if workload
    )
    require_none(running.without_datapath(cluster, found.agent))
