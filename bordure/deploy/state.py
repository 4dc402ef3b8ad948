"""A stack's state, through the pulumi command: a program has no other way to its own before it registers anything.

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
from ..kube.objects import Json

IDENTITY = "identity"
"""The name of the step whose output is the cluster's UID."""
DESTROY_GUARD = "destroy-guard"
CLAIM = "claim"
"""The name of the step that removes the stack's entry from the ConfigMap CLAIMS."""
CLAIMS = "bordure-claims"
DEFAULT_CLUSTER = "cluster"
"""The names of another cluster's resources start with `NAME:`."""
KEPT_ROOTS, SAVED_ROOTS = "kept-roots", "save-roots"
"""The names of the steps whose outputs hold the private roots: see `roots`."""
COMMAND = "command:local:Command"
RELEASE = "kubernetes:helm.sh/v3:Release"

SECRET = "4dabf18193072939515e22adb298388d"
"""The key by which Pulumi marks an encrypted value."""

GATEWAY = "kubernetes:gateway.networking.k8s.io/v1:Gateway"
LISTENER_SET = "kubernetes:gateway.networking.k8s.io/v1:ListenerSet"
PROVIDER = "::pulumi:providers:kubernetes::"
_COMPONENT_PREFIX = "bordure:index:"
_TORN = "failed to load checkpoint"
# As a backend of files or buckets says it, and as Pulumi Cloud does.
_LOCKED = re.compile(r"currently locked|update is currently in progress")
_PAUSES_SECONDS = (0.2, 1)


class PulumiFailed(CannotTell):
    def __init__(self, arguments: list[str], reason: str) -> None:
        message = f"`{shlex.join(arguments)}` failed: {reason}"
        super().__init__(
            error(Code.PULUMI_FAILED, message, "Put pulumi on PATH, log in, and name a stack that exists.")
        )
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
        """Without its cluster's."""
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
        """Whether it is a step of that cluster, or was made through its provider by whichever part of the program."""
        if self.type != COMMAND:
            return f"{PROVIDER}{cluster}::" in self.body.get("provider", "")
        is_step = re.fullmatch(rf"sh \.bordure/steps/.+\.{re.escape(cluster)} \w+", str(self.inputs.get("create")))
        scripts = (CLAIM, DESTROY_GUARD, "service-gone/", "removal/")
        is_script = self.cluster == cluster and self.name.startswith(scripts)
        return self.is_in_component and (is_step is not None or is_script)

    @property
    def inputs(self) -> Json:
        return self.body.get("inputs") or {}

    @property
    def outputs(self) -> Json:
        return self.body.get("outputs") or {}

    @property
    def is_in_component(self) -> bool:
        """Whether one of bordure's components is its parent."""
        *_, parent, _ = ["", *self.urn.split("::", 3)[2].split("$")]
        return parent.startswith(_COMPONENT_PREFIX)


@dataclasses.dataclass(frozen=True)
class State:
    document: Json
    """As `pulumi stack export` gives it."""
    cluster: str = dataclasses.field(default=DEFAULT_CLUSTER, compare=False)
    """Whose resources `of_type` and `find` give."""

    @functools.cached_property
    def resources(self) -> list[Resource]:
        return [Resource(body) for body in self._deployment.get("resources") or ()]

    @property
    def unfinished(self) -> list[tuple[str, Resource]]:
        """What a killed run was doing, such as `creating`, and to what. Components change nothing outside."""
        operations = self._deployment.get("pending_operations") or ()
        return [(each["type"], Resource(each["resource"])) for each in operations if each["resource"].get("custom")]

    @property
    def is_interrupted(self) -> bool:
        """Whether anything is unfinished, be it only a component."""
        return bool(self._deployment.get("pending_operations"))

    @property
    def cluster_uid(self) -> str | None:
        """None before the first `up`, and after `destroy`."""
        identity = self.find(COMMAND, IDENTITY)
        return identity.outputs.get("stdout") if identity else None

    @property
    def ours(self) -> Collection[Resource]:
        """Those that bordure's components made."""
        return self._ours.values()

    def of_type(self, type_: str) -> Iterator[Resource]:
        return (each for (its_type, _), each in self._ours.items() if its_type == type_)

    def find(self, type_: str, name: str) -> Resource | None:
        return self._ours.get((type_, name))

    @functools.cached_property
    def _ours(self) -> dict[tuple[str, str], Resource]:
        """Without those that a replacement has left to be deleted."""
        ours = (each for each in self.resources if each.is_in_component and not each.body.get("delete"))
        return {(each.type, each.name): each for each in ours if each.cluster == self.cluster}

    def holding(self, resources: list[Json]) -> "State":
        """The same stack with these resources, and nothing unfinished."""
        deployment = {key: value for key, value in self._deployment.items() if key != "pending_operations"}
        return State(self.document | {"deployment": deployment | {"resources": resources}}, self.cluster)

    @property
    def _deployment(self) -> Json:
        return self.document.get("deployment") or {}


@dataclasses.dataclass(frozen=True)
class StateBackend:
    """One stack, wherever Pulumi keeps it."""

    stack: str
    folder: Path
    environment: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """Laid over this process's."""

    @property
    def bare_name(self) -> str:
        return self.stack.rpartition("/")[2]

    def full_name(self) -> str:
        return self.run("stack", "--show-name", "--fully-qualify-stack-names").strip()

    def read(self, timeout: float | None = None) -> State:
        """Tries again where the file backend cannot load it, as happens for a moment while a run writes it."""
        for pause in _PAUSES_SECONDS:
            try:
                return self._export(timeout)
            except PulumiFailed as failure:
                if not failure.is_torn:
                    raise
                time.sleep(pause)
        return self._export(timeout)

    def write(self, state: State) -> None:
        """Pulumi refuses a state that does not hold together, and a stack that is locked."""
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
