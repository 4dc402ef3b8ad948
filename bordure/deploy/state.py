"""Reads and writes a stack's state through the pulumi command, a program's only way to it before it registers.

Secrets stay encrypted. Nothing here needs a cluster or its client.
"""

import dataclasses
import functools
import json
import os
import re
import shlex
import subprocess
import time
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from ..findings import CannotTell, Code, error
from ..kube.objects import Json, Manifest

IDENTITY = "identity"
"""The name of the step whose output is the cluster's UID."""
DESTROY_GUARD = "destroy-guard"
CLAIM = "claim"
"""The name of the step that removes the stack's entry from the ConfigMap CLAIMS."""
CLAIMS = "bordure-claims"
DEFAULT_CLUSTER = "cluster"
"""The name of the default cluster. The names of another cluster's resources start with `NAME:`."""
KEPT_ROOTS, SAVED_ROOTS = "kept-roots", "save-roots"
"""The names of the steps whose outputs hold the private roots: see `backup`."""
COMMAND = "command:local:Command"
RELEASE = "kubernetes:helm.sh/v3:Release"

SECRET = "4dabf18193072939515e22adb298388d"
"""The key by which Pulumi marks an encrypted value."""

GATEWAY = "kubernetes:gateway.networking.k8s.io/v1:Gateway"
LISTENER_SET = "kubernetes:gateway.networking.k8s.io/v1:ListenerSet"
PROVIDER = "::pulumi:providers:kubernetes::"
_COMPONENT_PREFIX = "bordure:index:"
_TORN = "failed to load checkpoint"
# This matches the words of a file or bucket backend, and those of Pulumi Cloud.
_LOCKED = re.compile(r"currently locked|update is currently in progress")
_PAUSES_SECONDS = (0.2, 1)


class PulumiFailed(CannotTell):
    def __init__(self, arguments: list[str], reason: str) -> None:
        message = f"`{shlex.join(arguments)}` failed: {reason}"
        fix = "Put pulumi on PATH, log in, and name a stack that exists."
        super().__init__(error(Code.PULUMI_FAILED, message, fix))
        self.output = reason
        self.is_torn = _TORN in reason
        self.is_locked = _LOCKED.search(reason) is not None


@dataclasses.dataclass(frozen=True)
class Resource:
    body: Json

    @property
    def urn(self) -> str:
        return str(self.body["urn"])

    @property
    def type(self) -> str:
        return str(self.body["type"])

    @property
    def name(self) -> str:
        """Return the resource's name without its cluster's prefix."""
        return self._names[1]

    @property
    def cluster(self) -> str:
        return self._names[0] or DEFAULT_CLUSTER

    @property
    def _names(self) -> tuple[str | None, str]:
        whole = self.urn.split("::", 3)[3]
        parts = re.fullmatch(r"([^/:]+):(.*)", whole) if self.is_in_component else None
        return (parts[1], parts[2]) if parts else (None, whole)

    def is_on(self, cluster: str) -> bool:
        """Tell whether this is a step of that cluster, or any resource that was made through its provider."""
        if self.type != COMMAND:
            return f"{PROVIDER}{cluster}::" in self.body.get("provider", "")
        is_step = re.fullmatch(rf"sh \.bordure/steps/.+\.{re.escape(cluster)} \w+", str(self.inputs.get("create")))
        scripts = (CLAIM, DESTROY_GUARD, "service-gone/", "removal/", "keep-backends/")
        is_script = self.cluster == cluster and self.name.startswith(scripts)
        return self.is_in_component and (is_step is not None or is_script)

    @property
    def inputs(self) -> Json:
        return self.body.get("inputs") or {}

    @property
    def outputs(self) -> Json:
        return self.body.get("outputs") or {}

    @property
    def printed(self) -> str:
        """Return what a step printed when it last passed, or nothing if that is secret."""
        text = self.outputs.get("stdout")
        return text if isinstance(text, str) else ""

    @property
    def is_in_component(self) -> bool:
        """Tell whether the resource's parent is one of bordure's components."""
        *_, parent, _ = ["", *self.urn.split("::", 3)[2].split("$")]
        return parent.startswith(_COMPONENT_PREFIX)


@dataclasses.dataclass(frozen=True)
class State:
    document: Json
    """The JSON that `pulumi stack export` prints."""
    cluster: str = dataclasses.field(default=DEFAULT_CLUSTER, compare=False)
    """The cluster whose resources `ours`, `of_type` and `find` return."""

    @functools.cached_property
    def resources(self) -> list[Resource]:
        return [Resource(body) for body in self._deployment.get("resources") or ()]

    @property
    def unfinished(self) -> list[tuple[str, Resource]]:
        """Return each action of a killed run, such as `creating`, with its resource. Components are left out."""
        operations = self._deployment.get("pending_operations") or ()
        return [(entry["type"], Resource(entry["resource"])) for entry in operations if entry["resource"].get("custom")]

    @property
    def is_interrupted(self) -> bool:
        """Tell whether any operation is unfinished, even one on a component."""
        return bool(self._deployment.get("pending_operations"))

    @property
    def cluster_uid(self) -> str | None:
        """Return the cluster's recorded UID, or None before the first `up` and after `destroy`."""
        identity = self.find(COMMAND, IDENTITY)
        return identity.outputs.get("stdout") if identity else None

    @property
    def ours(self) -> Collection[Resource]:
        """Return the resources that bordure's components made on this cluster."""
        return self._ours.values()

    def of_type(self, type_: str) -> Iterator[Resource]:
        return (resource for (its_type, _), resource in self._ours.items() if its_type == type_)

    def find(self, type_: str, name: str) -> Resource | None:
        return self._ours.get((type_, name))

    def recorded(self, declared: Manifest) -> Manifest | None:
        """Return the object as Pulumi last wrote it. What is secret in it is encrypted."""
        version = declared.api_kind.api_version.rpartition("/")[2]
        found = self.find(f"kubernetes:{declared.group or 'core'}/{version}:{declared.kind}", declared.key)
        return Manifest(found.inputs) if found else None

    @functools.cached_property
    def _ours(self) -> dict[tuple[str, str], Resource]:
        """Index bordure's resources by type and name, without those that a replacement has left to be deleted."""
        ours = (resource for resource in self.resources if resource.is_in_component and not resource.body.get("delete"))
        return {(resource.type, resource.name): resource for resource in ours if resource.cluster == self.cluster}

    def holding(self, resources: list[Json]) -> "State":
        """Return a copy of the state with these resources, and no unfinished operations."""
        deployment = {key: value for key, value in self._deployment.items() if key != "pending_operations"}
        return State(self.document | {"deployment": deployment | {"resources": resources}}, self.cluster)

    def rebound(self, uid: str | None) -> "State":
        """Return a copy without this cluster's resources or references to them. A team's stack records no UID."""
        record, kept_roots, saved = (self.find(COMMAND, name) for name in (IDENTITY, KEPT_ROOTS, SAVED_ROOTS))
        staying = {resource.urn for resource in (record, kept_roots) if resource}
        gone = {entry.urn: entry for entry in self.resources if entry.urn not in staying and entry.is_on(self.cluster)}
        kept = [resource for resource in self.resources if resource.urn not in gone]
        if record:
            kept[kept.index(record)] = _printing(record, uid)
        if kept_roots and saved and saved.outputs.get("stdout"):  # This carries the private roots to the new cluster.
            kept[kept.index(kept_roots)] = _printing(kept_roots, saved.outputs["stdout"])
        return self.holding([_without(resource, gone) for resource in kept])

    @property
    def _deployment(self) -> Json:
        return self.document.get("deployment") or {}


def _printing(step: Resource, output: object) -> Resource:
    return Resource(step.body | {"outputs": step.outputs | {"stdout": output}})


def _without(resource: Resource, gone: dict[str, Resource]) -> Json:
    def left(urns: list[str] | None) -> list[str]:
        return [urn for urn in urns or () if urn not in gone]

    body = dict(resource.body)
    while body.get("parent") in gone:
        body["parent"] = gone[body["parent"]].body.get("parent")
    if body.get("deletedWith") in gone:
        del body["deletedWith"]
    for key in body.keys() & {"dependencies", "replaceWith"}:
        body[key] = left(body[key])
    if "propertyDependencies" in body:
        body["propertyDependencies"] = {key: left(urns) for key, urns in body["propertyDependencies"].items()}
    return body


@dataclasses.dataclass(frozen=True)
class StateBackend:
    """Runs the pulumi command for one stack, wherever Pulumi keeps it."""

    stack: str
    folder: Path
    environment: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """Variables to set for the pulumi command, on top of this process's own."""

    @property
    def bare_name(self) -> str:
        return self.stack.rpartition("/")[2]

    def full_name(self) -> str:
        return self.run("stack", "--show-name", "--fully-qualify-stack-names").strip()

    def read(self, timeout: float | None = None) -> State:
        """Export the state. Retry if the file backend cannot load it, as happens briefly while a run writes it."""
        for pause in _PAUSES_SECONDS:
            try:
                return self._export(timeout)
            except PulumiFailed as failure:
                if not failure.is_torn:
                    raise
                time.sleep(pause)
        return self._export(timeout)

    def write(self, state: State) -> None:
        """Import the state. Pulumi refuses an inconsistent state, and a stack that is locked."""
        self.run("stack", "import", text=json.dumps(state.document))

    def run(self, *arguments: str, text: str = "", timeout: float | None = None) -> str:
        return self.call(*arguments, "--stack", self.stack, text=text, timeout=timeout)

    def _export(self, timeout: float | None) -> State:
        try:
            return State(json.loads(self.run("stack", "export", timeout=timeout)))
        except json.JSONDecodeError as problem:
            raise PulumiFailed(["pulumi", "stack", "export"], f"it printed no JSON: {problem}") from problem

    def call(self, *arguments: str, text: str = "", timeout: float | None = None) -> str:
        argv = ["pulumi", *arguments]
        try:
            done = subprocess.run(
                [*argv, "--non-interactive"],
                cwd=self.folder,
                env={**os.environ, **self.environment},
                input=text,
                capture_output=True,
                encoding="utf-8",
                timeout=timeout,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as problem:
            raise PulumiFailed(argv, str(problem)) from problem
        if done.returncode:
            raise PulumiFailed(argv, (done.stderr or done.stdout).strip())
        return done.stdout
