"""What `up` does on the cluster besides writing objects. The plan describes each step; `deploy` runs it.

The Pulumi state holds a step's JSON, or for a gate its digest, so a step holds no path of one machine.
"""

from typing import Any, Literal

from pydantic import Field

from ..kube.objects import Json, Manifest
from .contract import ClientSettings, Contract, Frontend, Login, Record, TeamListener

POLICY_PROBE = "bordure-policy-probe"
"""The route name that a team's policy refuses, with a message that tells the policy's revision."""


class StepOptions(Record):
    """Which cluster a step talks to, where its requests start, and how long it waits."""

    context: str | None = None
    timeout: int = 300
    probe_namespace: str | None = None
    """The namespace of the pod that sends the requests, or None to send them from this machine."""
    probe_image: str | None = None

    @property
    def from_pod(self) -> bool:
        return self.probe_namespace is not None

    @property
    def setup_timeout(self) -> int:
        """Return the timeout of steps other than gates, which must outlast a node's pull of Cilium's images."""
        return max(self.timeout, 600)


class Step(Record):
    """The base of all steps. Each subclass is a kind of step."""


class IdentifyCluster(Step):
    """Prints the UID of the cluster."""


class Prepare(Step):
    """Claims these parts for the stack, and readies live objects for the writes of this run."""

    project: str
    holder: str = ""
    section: tuple[str, ...]
    """The section of the config that the step prepares for. It is empty for a whole edge."""
    parts: tuple[str, ...]
    pool_labels: dict[str, str]
    """The labels that live Gateways need in order to stay in the pool."""
    plan: Any = Field(exclude=True)
    moves_listeners: bool = Field(False, exclude=True)
    edited: tuple[Any, ...] = Field((), exclude=True)
    """The Gateways' own routes that someone has edited or deleted, as the stack declares them."""
    leftovers: list[Any] = Field(default_factory=list, exclude=True)
    """The helper routes of a killed run. The steps of a run share this list, and the first one empties it."""
    bridges: tuple[Any, ...] = Field((), exclude=True)
    """The routes that must serve the hosts which move to another team."""
    unneeded_bridges: tuple[Any, ...] = Field((), exclude=True)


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
    """Removes what only the earlier release rendered, after Helm has installed over a reclaimed one."""

    namespace: str
    name: str


class AwaitCilium(Step):
    namespace: str
    prune: PruneRelease | None = None
    gateway: bool = False
    crds: tuple[str, ...] = ()
    """The names of the operator's own CRDs that the stack uses."""


class InstallChartCrds(Step):
    """Applies the CRDs that a chart holds, which Helm would never upgrade."""

    chart: str
    version: str
    stack: str


class AwaitEnvoyGateway(Step):
    namespace: str
    prune: PruneRelease | None = None


class RestoreCertificates(Step):
    file: str


class SaveRoots(Step):
    """Prints the Secrets of private roots, keys included."""

    secrets: tuple[str, ...] = ()
    """The NAMESPACE/NAME of each Secret."""


class RestoreRoots(Step):
    """Makes each of these Secrets that the cluster lacks, from what SaveRoots printed on an earlier cluster."""

    secrets: tuple[str, ...]
    saved: str = ""


class AwaitCertManager(Step):
    """Ends when cert-manager runs, and the API server gets an answer from its webhook."""


class ReissueCertificates(Step):
    """Has cert-manager replace the certificates that came from another ACME server than their issuer now names."""

    namespace: str
    servers: dict[str, str]
    """Each ClusterIssuer's ACME server, by the issuer's name."""
    earlier_servers: dict[str, str] = Field(default_factory=dict, exclude=True)
    """The servers that the step printed when it last passed."""


class AwaitPolicy(Step):
    """Ends when the API server enforces this revision of a team's admission policy."""

    team: str
    namespace: str
    revision: str
    quotas: tuple[str, ...] = ()
    """The NAMESPACE/NAME of the team's ResourceQuotas, which refuse every route until they have been counted."""


class SelectNamespaces(Step):
    """Ends when the teams' label is guarded, and every namespace that has it or needs it is in order."""

    key: str
    teams: dict[str, str]
    """The team of each value."""
    named: dict[str, str | None]
    """The namespaces that the stack names, each with the value that it needs, or None if no selector may take it."""
    policies: dict[str, tuple[str, ...]]
    """The names of the policies that bind each team's selected namespaces."""
    revision: str


class FindClientSettings(Step):
    """Prints the given client settings, with addresses and roots as the cluster has them."""

    client: ClientSettings = Field(alias="reach")


class ProveGateway(Step):
    """Proves that a Gateway answers for its hosts, and prints those hosts."""

    gateway: str
    listeners: tuple[TeamListener, ...] = ()
    http: Literal["redirect", "serve", "closed"]
    redirect_status: int = 301
    http_port: int | None
    """The port for plain HTTP, or None if that is closed here and another Gateway or a single host has the port."""
    https_port: int
    closed: tuple[str, ...] = ()
    """The names of the listeners whose policy must refuse an outsider."""
    bgp: bool = False
    """True if the stack's BGP sessions must be up."""
    client: ClientSettings = Field(alias="reach")
    earlier_hosts: tuple[str, ...] = Field((), exclude=True)
    """The hosts that the step printed when it last passed. Any that are gone must have stopped answering."""


class ProveDns(Step):
    """Proves that these hosts' names lead to the edge."""

    hosts: dict[str, tuple[str, ...]]
    """The Gateways of each host. A resolver shows one view, which may hold the records of any of them."""
    resolver: str | None = None
    client: ClientSettings


class KeepLogins(Step):
    """Loads these logins into a Gateway's Envoy for good, and ends once no connection from before them is left."""

    listeners: tuple[TeamListener, ...]
    """The Gateway's listeners to which the routes that hold the filters attach."""
    logins: tuple[Login, ...] = ()
    namespaces: tuple[str, ...] = ()
    """The namespaces of auth Services that belong to teams, and so may not exist yet."""
    least_seconds: int = 0
    client: ClientSettings


class ProveClosed(Step):
    """Ends when a team's logins follow their auth Services, and no older route leaves a protected host open."""

    contract: Contract
    labels: dict[str, str]
    """The labels of the stack's own routes, which are skipped since this run changes them itself."""


class ServedHost(Record):
    """One name on one listener."""

    listener: TeamListener
    host: str


class Probe(Record):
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
    """The listeners that a TCPRoute or a UDPRoute attaches to."""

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
    """The namespaces of the app's team."""
    routes: tuple[GatedRoute, ...]
    workloads: tuple[WorkloadRef, ...] = ()
    load_balancers: tuple[str, ...] = ()
    """The NAMESPACE/NAME of each of the app's Services that must get an address."""
    services: tuple[str, ...] = ()
    """The NAMESPACE/NAME of each of the app's Services that may have a twin, which must follow it."""
    policies: tuple[Json, ...] = ()
    """The controller's policies and filters that the app declares, and those that protect its hosts."""
    needs_backend: bool = True
    probe: Probe | None = None
    expect: tuple[Assertion, ...] = ()
    client: ClientSettings | None = Field(None, alias="reach")
    """How clients reach the Gateways. It is None in a team's own program, whose gate reads it from the contract."""
    owner: str = Field("by-hand", exclude=True)
    """The label value on the gate's temporary routes, by which this stack's next run finds what a kill has left."""
    rehearsed: list[float] = Field(default_factory=list, exclude=True)
    """Shared within a run. Once a change has tried each backend alone, it holds the rate of failures that passed."""
    rests_on_values: bool = Field(False, exclude=True)
    """True if the program deploys the app's backend outside `workloads`, and says so with `rests_on`."""
    tried: dict[object, Any] = Field(default_factory=dict, exclude=True)
    """The gates of an edge's first run share this. It holds a Future for each backend that one of them tries."""


class ProveNodePort(Step):
    """Proves that a NodePort answers, and prints its URLs."""

    frontend: Frontend = Field(alias="entrance")
    backend: BackendRef
    probe: Probe | None = None


class Edit(Record):
    """One of an app's objects, other than a route, that is to get other content."""

    body: Json
    recorded: Json | None = None
    """The object as the state has it. A Secret's is not readable."""
    is_new: bool = False
    """True for a new Deployment behind a live Service. The step only tries it, and Pulumi then makes it."""


class Rollout(Record):
    steps: tuple[int, ...]
    hold: float
    """The seconds that each step lasts."""
    max_errors: float
    max_latency: float | None
    """The limit of the 99th percentile, in milliseconds."""
    min_requests: int


class ChangeApp(Step):
    """Tries an app's new routes and edits, moves users over, and releases the old backends, before Pulumi writes."""

    app: ProveApp
    listeners: tuple[TeamListener, ...]
    """The team's listeners. A new one is no reason to run the step again, so they are left out of its digest."""
    bound: tuple[str, ...] = ()
    """The team's protected hosts, which are left out of the digest too."""
    drifted: tuple[Json, ...] = Field((), exclude=True)
    """The routes that Pulumi has written before, and that differ in the cluster or are missing there."""
    leftovers: list[Any] = Field(default_factory=list, exclude=True)
    """The helper routes of a killed run, in the list that `Prepare` shares."""
    edits: tuple[Edit, ...] = ()
    objects: tuple[Json, ...] = ()
    """The app's workloads, Services and BackendTLSPolicies, where there are edits."""
    started_early: tuple[Json, ...] = ()
    """The new workloads that Pulumi has started before the step could edit the config that they read."""
    has_trial_left: bool = False
    rollout: Rollout | None = None
    upcoming: tuple[Json, ...] = Field((), exclude=True)
    """The routes that the team's other apps get in this run. A rollout must not count their requests."""
    bridges: tuple[Json, ...] = Field((), exclude=True)
    """The routes that serve the app's hosts until it does, where they come from another team."""
    node_port: ProveNodePort | None = None
    client: ClientSettings | None = None
    """How clients reach all the team's listeners, where other routes may use the app's Services."""


class KeepBackends(Step):
    """Keeps the backends of routes that this run deletes loaded in Envoy, until ProveRemoval has seen them go."""

    team: str
    routes: tuple[str, ...]
    """The `KIND NAMESPACE/NAME` of each route."""
    owner: str
    """The label value by which the stack's next run finds the helpers, should a kill leave them."""
    leftovers: list[Any] = Field(default_factory=list, exclude=True)


class ProveRemoval(Step):
    """Ends when each of these routes that has left the cluster has stopped answering."""

    team: str
    routes: dict[str, str]
    """Maps each route's `KIND NAMESPACE/NAME` to `GATEWAY URL`. The form is short, since the state holds it."""
    client: ClientSettings | None = None


KINDS = {"FindReach" if kind is FindClientSettings else kind.__name__: kind for kind in Step.__subclasses__()}
"""Each kind of step, by the name that a Command in the state gives it. Those names never change."""
PROOFS = ("ProveGateway", "ProveDns", "ProveApp", "ProveNodePort")
GATES = (*PROOFS, "ChangeApp")
HELD = (*GATES, "Prepare", "ReissueCertificates")
"""The kinds that the program keeps, and of which the state holds only a digest."""
REPEATABLE = (*GATES, "KeepBackends", "ProveRemoval", "FindReach", "ReadBackend")
"""The kinds that can be run by hand, where they change nothing for users."""


def kind_of(step: Step) -> str:
    return next(name for name, kind in KINDS.items() if isinstance(step, kind))
