"""Runs an app's edited Deployments and Services under other names, so that they are tried before users get them.

A trial pod keeps its Deployment's labels, so that network policies apply to it. It stays out of the app's Services
through a readiness gate that nobody sets, and a trial Service reaches it since that takes unready pods too.
"""

import copy
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..cluster import workloads
from ..cluster.api import ApiClient, if_allowed
from ..cluster.snapshot import Snapshot
from ..cluster.waiting import require_none, wait_for
from ..findings import Finding, error
from ..health import rollouts
from ..kube import kinds, pod_config, selectors, templates
from ..kube.fields import items_at
from ..kube.objects import TRIAL_LABEL, Json, Manifest, make, no_file
from ..plan import metadata
from ..plan.steps import ChangeApp, ProveApp
from .edits import Prepared

_KINDS = (kinds.BACKEND_TLS_POLICY, kinds.SERVICE, kinds.DEPLOYMENT, kinds.CONFIG_MAP, kinds.SECRET)
_FIX = (
    "Fix the pod template, or make room for trial pods beside the live ones. "
    "A Deployment whose strategy has maxSurge: 0 is changed without them."
)


class WorkloadChange(NamedTuple):
    """A workload before and after the change."""

    live: Manifest | None
    after: Manifest

    @property
    def labels(self) -> Json:
        return templates.pod_labels(self.after)

    @property
    def has_new_template(self) -> bool:
        return self.live is None or self.live.spec["template"] != self.after.spec["template"]

    @property
    def stops_pods(self) -> bool:
        is_smaller = self.live and self.after.spec.get("replicas", 0) < self.live.spec.get("replicas", 0)
        return bool(self.live and (self.has_new_template or is_smaller))

    @property
    def would_lose_requests(self) -> bool:
        """Tell whether an old pod may stop while it still gets requests, or a new one get them before it listens."""
        is_probed = any("readinessProbe" in entry for entry in items_at(self.after.body, *templates.CONTAINERS))
        return self.stops_pods and not (self.live and templates.has_pre_stop(self.live) and is_probed)


class TrialObjects:
    """The trial objects of one change. `routed` are the Services that helper routes can reach, by NAMESPACE/NAME."""

    def __init__(
        self,
        cluster: ApiClient,
        step: ChangeApp,
        edits: Sequence[Prepared],
        routed: Collection[str],
        own: Collection[str],
    ) -> None:
        """`own` are those of the Services that the app's own routes name, which can be led to the trial."""
        self._cluster, self._app, self._snapshot = cluster, step.app, Snapshot(cluster)
        self._edits = {entry.after.identity: entry for entry in edits}
        self._declared = [Manifest(body) for body in step.objects]
        self._early = {Manifest(body).identity for body in step.started_early}
        # A changed trial gets other names, since users may still be on that of a killed run.
        # Whoever may not read a Secret cannot know its UID, and so cannot test guesses of its data against a name.
        salted = ([entry.after.content, entry.live and entry.live.uid] for entry in edits)
        self._token = metadata.digest([step.app.owner, step.app.name, *salted])[:6]
        self.objects: list[Manifest] = []
        self.aliases: dict[str, str] = {}
        """The name of the trial Service that stands for each Service."""
        self.detoured: set[str] = set()
        """The Services whose users go to the trial, and stay there while the real objects are changed."""
        self.renewed: set[str] = set()
        """The Services that get other pods or ports, and not merely fewer pods."""
        self.versions = list(self._versions()) if edits else []
        self.tried = list(filter(self._can_try, self.versions))
        for key in sorted(routed) if edits else ():
            self._plan_service(key, is_own=key in own, has_rollout=step.rollout is not None)
        self._plan_pods()

    def holds(self, entry: Prepared) -> bool:
        """Tell whether the edit waits until the trial has passed. The others come first, as the trial may need them."""
        edited = entry.after
        if edited.api_kind == kinds.SERVICE:
            return edited.key in self.aliases or bool(self._behind(edited, self.tried) and not self._untried(edited))
        untried = (version for version in self.versions if self._is_untried(version))
        if any(edited.identity in pod_config.read_by(version.after) for version in untried):
            return False
        return any(edited.identity in {v.after.identity, *pod_config.read_by(v.after)} for v in self.tried)

    def service(self, key: str, *, as_before: bool = False) -> Manifest | None:
        """Return a Service as it will be, or was, if it selects pods and these credentials can read it."""
        namespace, _, name = key.partition("/")
        edit = self._edits.get(("", "Service", key))
        found = edit.after if edit and not as_before else self._snapshot.get(kinds.SERVICE, name, namespace)
        return found if found and found.spec.get("selector") else None

    def behind(self, key: str) -> list[WorkloadChange]:
        service = self.service(key) if self.versions else None
        return self._behind(service, self.versions) if service else []

    def add_alias(self, service: Manifest, role: str, selector: Mapping[str, str] | None = None) -> str:
        """Plan a Service like this one, with its BackendTLSPolicies, and return its name."""
        ports = [{key: value for key, value in port.items() if key != "nodePort"} for port in service.spec["ports"]]
        spec = {"selector": service.spec["selector"] | dict(selector or {}), "ports": ports}
        alias = self._add(service, role, spec=spec | {"publishNotReadyAddresses": bool(selector)})
        live = self._snapshot.all(kinds.BACKEND_TLS_POLICY, service.namespace)
        declared = (made for made in self._declared if made.api_kind == kinds.BACKEND_TLS_POLICY)
        for policy in {made.key: made for made in (*live, *declared) if made.namespace == service.namespace}.values():
            targets = [to | {"name": alias.name} for to in policy.spec["targetRefs"] if to["name"] == service.name]
            if targets:
                self._add(
                    policy, f"{role}-{metadata.digest(alias.name)[:4]}", spec=policy.spec | {"targetRefs": targets}
                )
        return alias.name

    def start(self, timeout: float) -> None:
        for manifest in sorted(self.objects, key=lambda made: made.api_kind == kinds.DEPLOYMENT):
            self._cluster.apply(manifest)
        deployments = [made for made in self.objects if made.api_kind == kinds.DEPLOYMENT]
        wait_for(lambda: require_none(map(self._obstacle, deployments)), timeout)

    def _obstacle(self, trial: Manifest) -> Finding | None:
        live = self._cluster.get(kinds.DEPLOYMENT, trial.name, trial.namespace) or trial
        listed = if_allowed(lambda: workloads.pods(self._cluster, trial))
        pods = [pod for pod in listed or () if "deletionTimestamp" not in pod.metadata]
        unready = [pod for pod in pods if not pod.holds("ContainersReady")]
        # Where pods may not be listed, the requests that follow have to tell.
        started = live.status.get("replicas", 0) if listed is None else len(pods) - len(unready)
        if started >= trial.spec["replicas"]:
            return None
        found = rollouts.not_ready(self._cluster, live, unready)
        return error(found.code, found.message.replace("the Deployment", "the trial Deployment", 1), _FIX)

    def _versions(self) -> Iterator[WorkloadChange]:
        for declared in (made for made in self._declared if made.api_kind in kinds.ROLLING):
            if edit := self._edits.get(declared.identity):
                yield WorkloadChange(edit.live, edit.after)
            elif live := self._cluster.get(declared.api_kind, declared.name, declared.namespace):
                yield WorkloadChange(live, live)

    def _can_try(self, version: WorkloadChange) -> bool:
        live, after = version
        if after.identity in self._early:
            return False
        has_new_config = not pod_config.read_by(after).isdisjoint(self._edits)
        if not (version.has_new_template or version.stops_pods or has_new_config) or workloads.is_idle(after):
            return False
        services = (
            made for made in self._snapshot.all(kinds.SERVICE, after.namespace) if TRIAL_LABEL not in made.labels
        )
        # Such a Service would send its clients to a trial pod.
        takes_unready = (made for made in services if made.spec.get("publishNotReadyAddresses"))
        is_exposed = any(selectors.leads_to(service, version.labels) for service in takes_unready)
        return all(map(templates.allows_two_versions, (live or after, after))) and not is_exposed

    def _behind(self, service: Manifest, versions: Sequence[WorkloadChange]) -> list[WorkloadChange]:
        nearby = (version for version in versions if version.after.namespace == service.namespace)
        return [version for version in nearby if selectors.leads_to(service, version.labels)]

    def _untried(self, service: Manifest) -> list[WorkloadChange]:
        return list(filter(self._is_untried, self._behind(service, self.versions)))

    def _is_untried(self, version: WorkloadChange) -> bool:
        """Tell whether the workload gets new pods without a trial."""
        return version not in self.tried and (version.has_new_template or version.after.identity in self._early)

    def _plan_service(self, key: str, *, is_own: bool, has_rollout: bool) -> None:
        service, edit = self.service(key), self._edits.get(("", "Service", key))
        if service is None:
            return
        before = edit.live.spec if edit and edit.live else service.spec
        is_edited = any(before.get(field) != service.spec.get(field) for field in ("selector", "ports"))
        if is_edited or any(version.has_new_template for version in self._behind(service, self.versions)):
            self.renewed.add(key)
        tried = self._behind(service, self.tried)
        if self._untried(service) or not (tried or is_edited):
            return
        self.aliases[key] = self.add_alias(service, "trial", {TRIAL_LABEL: self._token} if tried else None)
        is_needed = is_edited or (has_rollout and key in self.renewed) or any(v.would_lose_requests for v in tried)
        if is_own and is_needed and not (tried and self._has_other_pods(service, tried)):
            self.detoured.add(key)

    def _has_other_pods(self, service: Manifest, tried: Sequence[WorkloadChange]) -> bool:
        """Tell whether the trial would be only a part of the Service, and so must not get all its requests."""
        labels = f"{selectors.as_text(service.spec['selector'])},!{TRIAL_LABEL}"
        pods = (pod for pod in self._snapshot.all(kinds.POD, service.namespace, labels=labels) if pod.holds("Ready"))
        owners = {pod.controller.get("name", "").rpartition("-")[0] for pod in pods}
        owners |= {v.after.name for v in self._behind(service, self.versions) if not workloads.is_idle(v.after)}
        return not owners <= {version.after.name for version in tried if version.live}

    def _plan_pods(self) -> None:
        serving = [version for key in self.detoured for version in self.behind(key)]
        for version in self.tried:
            after, own = version.after, {TRIAL_LABEL: self._token}
            template = copy.deepcopy(after.spec["template"])
            for kind, holder, field in pod_config.references(template["spec"]):
                if config := self._edits.get(("", kind, f"{after.namespace}/{holder[field]}")):
                    holder[field] = self._add(config.after, "trial", **config.after.content).name
            template["metadata"]["labels"] |= own
            template["spec"].setdefault("readinessGates", []).append({"conditionType": TRIAL_LABEL})
            replicas = after.spec["replicas"] if version in serving else 1
            selector = {"matchLabels": version.labels | own}
            self._add(after, "trial", spec={"replicas": replicas, "selector": selector, "template": template})

    def _add(self, original: Manifest, role: str, **content: object) -> Manifest:
        """Plan an object in the original's place. The cluster deletes it with the original, should a kill leave it."""
        labels = {TRIAL_LABEL: self._token, metadata.CHANGING: self._app.owner, metadata.APP_LABEL: self._app.name}
        edit = self._edits.get(original.identity)
        live = edit.live if edit else original
        owner = {"apiVersion": original.body["apiVersion"], "kind": original.kind, "name": original.name}
        marks = {"labels": labels, "ownerReferences": [owner | {"uid": live.uid}] if live and live.uid else []}
        stem = (
            original.name if len(original.name) <= 40 else f"{original.name[:33]}{metadata.digest(original.name)[:7]}"
        )
        key = f"{original.namespace}/{stem}-{role}-{self._token}"
        made = make(original.api_kind, key, no_file, metadata=marks, **content)
        self.objects.append(made)
        return made


def sweep(cluster: ApiClient, app: ProveApp) -> None:
    """Delete the app's trial objects, with those that a killed run has left."""
    snapshot = Snapshot(cluster)
    labels = f"{TRIAL_LABEL},{metadata.CHANGING}={app.owner},{metadata.APP_LABEL}={app.name}"
    for namespace in app.namespaces:
        for kind in _KINDS:
            for manifest in snapshot.all(kind, namespace, labels=labels, only_metadata=True):
                cluster.delete(manifest)
