"""What `up` does on the cluster besides writing objects. The plan describes each step; `deploy` runs it.

The Pulumi state holds a step's JSON, or for a gate its digest, so a step holds no path of one machine.
"""

from typing import Any, Literal

from pydantic import Field

from ..kube.objects import Json, Manifest
from .contract import ClientSettings, Contract, Frontend, Login, Record, TeamListener

POLICY_PROBE = "bordure-policy-probe"
"""A team's policy refuses a route of this name, and says its own revision."""


class StepOptions(Record):
    """Which cluster a step talks to, where its requests start, and how long it waits."""

    context: str | None = None
    timeout: int = 300
    probe_namespace: str | None = None
    """Set where requests are sent from a pod."""
    probe_image: str | None = None

    @property
    def from_pod(self) -> bool:
        return self.probe_namespace is not None

    @property
    def setup_timeout(self) -> int:
        """For what is no gate. A short gate should not cut off a node that is still pulling Cilium's images."""
        return max(self.timeout, 600)


class Step(Record):
    """Each subclass is a kind of step."""


class IdentifyCluster(Step):
    """Prints the UID of the cluster."""


class Prepare(Step):
    """Claims these parts for the stack, and readies live objects for the writes of this run."""

    project: str
    holder: str = ""
    section: tuple[str, ...]
    """The section of the config that it prepares for. It is empty for a whole edge."""
    parts: tuple[str, ...]
    pool_labels: dict[str, str]
    """The labels that live Gateways need in order to stay in the pool."""
    plan: Any = Field(exclude=True)
    moves_listeners: bool = Field(False, exclude=True)
    edited: tuple[Any, ...] = Field((), exclude=True)
    """The Gateways' own routes that someone has edited or deleted, as the stack declares them."""
    leftovers: list[Any] = Field(default_factory=list, exclude=True)
    """The helper routes of a killed run. The steps of a run share this list, and the first one empties it."""


class InstallCrds(Step):
    version: str
    sha256: dict[str, str] = Field(default_factory=dict)
    stack: str
    experimental: bool = False


class ReclaimRelease(Step):
    """Lets Helm install over a release that an earlier `destroy` kept, or that is being adopted."""

    namespace: str
    name: str


class PruneRelease(Step):
    """After such an install, removes what only the earlier release rendered."""

    namespace: str
    name: str


class AwaitCilium(Step):
    namespace: str
    prune: PruneRelease | None = None
    gateway: bool = False
    crds: tuple[str, ...] = ()
    """Those of the operator's own CRDs that the stack uses."""


class RestoreCertificates(Step):
    file: str


class SaveRoots(Step):
    """Prints the Secrets of private roots, keys included."""

    secrets: tuple[str, ...] = ()
    """NAMESPACE/NAME of each."""


class RestoreRoots(Step):
    """Makes those of these Secrets that the cluster lacks, from what SaveRoots printed on an earlier cluster."""

    secrets: tuple[str, ...]
    saved: str = ""


class AwaitCertManager(Step):
    """Ends when cert-manager runs, and the API server gets an answer from its webhook."""


class ReissueCertificates(Step):
    """Has cert-manager replace those that came from another ACME server than their issuer now names."""

    namespace: str
    servers: dict[str, str]
    """By the name of the ClusterIssuer."""


class AwaitPolicy(Step):
    """Ends when the API server enforces this revision of a team's admission policy."""

    team: str
    namespace: str
    revision: str
    quotas: tuple[str, ...] = ()
    """NAMESPACE/NAME of its ResourceQuotas, which refuse every route until they have been counted."""


class FindClientSettings(Step):
    """Prints the same settings, with addresses and roots as the cluster has them."""

    client: ClientSettings = Field(alias="reach")


class ProveGateway(Step):
    """Prints its hosts."""

    gateway: str
    listeners: tuple[TeamListener, ...] = ()
    http: Literal["redirect", "serve", "closed"]
    redirect_status: int = 301
    http_port: int | None
    """None where it is closed, and another Gateway or a single host has it."""
    https_port: int
    bgp: bool = False
    """Whether the stack's BGP sessions must be up."""
    client: ClientSettings = Field(alias="reach")
    earlier_hosts: tuple[str, ...] = Field((), exclude=True)
    """What it printed when it last passed. Those that it no longer has must have stopped answering."""


class KeepLogins(Step):
    """Loads these logins into a Gateway's Envoy for good, and ends once no connection from before them is left."""

    listeners: tuple[TeamListener, ...]
    """Those of the Gateway to which the routes that hold the filters attach."""
    logins: tuple[Login, ...] = ()
    namespaces: tuple[str, ...] = ()
    """The teams' namespaces among those of the auth Services, which may not be there yet."""
    least_seconds: int = 0
    client: ClientSettings


class ProveClosed(Step):
    """Ends when a team's logins follow their auth Services, and no older route leaves a protected host open."""

    contract: Contract
    labels: dict[str, str]
    """Those of the stack's own routes, which this run changes itself."""


class ServedHost(Record):
    """One name on one listener."""

    listener: TeamListener
    host: str


class Probe(Record):
    """The request of an app's `probe`."""

    path: str = "/"
    headers: dict[str, str] = Field(default_factory=dict)
    status: int | None = None


class Assertion(Record):
    """An entry of an app's `expect`."""

    url: str
    method: str = "GET"
    headers: dict[str, str] = Field(default_factory=dict)
    gateway: str | None = None
    to: str | None = None
    status: int | None = None
    location: str | None = None


class BackendRef(Record):
    namespace: str
    name: str
    port: int


class ReadBackend(BackendRef, Step):
    """Prints the selector and target port of a Service, which a NodePort's own Service repeats."""


class GatedRoute(Record):
    body: Json
    hosts: tuple[ServedHost, ...] = ()
    ports: tuple[TeamListener, ...] = ()
    """For a TCPRoute or a UDPRoute."""

    @property
    def manifest(self) -> Manifest:
        return Manifest(self.body)


class WorkloadRef(Record):
    kind: str
    namespace: str
    name: str


class ProveApp(Step):
    name: str
    team: str
    namespaces: tuple[str, ...]
    """The team's."""
    routes: tuple[GatedRoute, ...]
    workloads: tuple[WorkloadRef, ...] = ()
    load_balancers: tuple[str, ...] = ()
    """NAMESPACE/NAME of its Services that must get an address."""
    services: tuple[str, ...] = ()
    """NAMESPACE/NAME of those of its Services that may have a twin, which must follow them."""
    needs_backend: bool = True
    probe: Probe | None = None
    expect: tuple[Assertion, ...] = ()
    client: ClientSettings | None = Field(None, alias="reach")
    """None in a team's own program, whose gate reads it from the contract."""
    owner: str = Field("by-hand", exclude=True)
    """Marks what the gate makes for a while, so that this stack's next run finds what a kill has left."""
    rehearsed: list[bool] = Field(default_factory=list, exclude=True)
    """Not empty once a change in this run has tried each backend on its own."""
    rests_on_values: bool = Field(False, exclude=True)
    """Whether the program deploys its backend outside `workloads`, and says so with `rests_on`."""


class ChangeApp(Step):
    """Rehearses an app's new routes, switches users over, and releases the old backends, before Pulumi writes them."""

    app: ProveApp
    listeners: tuple[TeamListener, ...]
    """The team's. One more of them is no reason to run it again, so they are left out of its digest."""
    bound: tuple[str, ...] = ()
    """The team's protected hosts, likewise."""
    drifted: tuple[Json, ...] = Field((), exclude=True)
    """The routes that Pulumi has written before, and that the cluster has otherwise or not at all."""
    leftovers: list[Any] = Field(default_factory=list, exclude=True)
    """This is the list that `Prepare` has too."""


class ProveRemoval(Step):
    """Ends when those of these routes that are no longer in the cluster have stopped answering."""

    team: str
    routes: dict[str, str]
    """For each `KIND NAMESPACE/NAME`, `GATEWAY URL`. This is short, since the state holds it."""
    client: ClientSettings | None = None


class ProveNodePort(Step):
    """Prints the URLs."""

    frontend: Frontend = Field(alias="entrance")
    backend: BackendRef
    probe: Probe | None = None


KINDS = {"FindReach" if kind is FindClientSettings else kind.__name__: kind for kind in Step.__subclasses__()}
"""By the name that a Command in the state gives it, which never changes."""
GATES = ("ProveGateway", "ProveApp", "ChangeApp", "ProveNodePort")
HELD = (*GATES, "Prepare")
"""The kinds that the program keeps, and of which the state holds only a digest."""
REPEATABLE = (*GATES, "ProveRemoval", "FindReach", "ReadBackend")
"""The kinds that can be run by hand, where they change nothing for users."""


def kind_of(step: Step) -> str:
    return next(name for name, kind in KINDS.items() if isinstance(step, kind))
