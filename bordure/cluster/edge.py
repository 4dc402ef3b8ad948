"""The edge as it runs, as far as these credentials can see it."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

from ..controllers.cilium import installation, versions
from ..controllers.envoy_gateway.installation import OF_ROUTING, SECURITY_POLICY
from ..controllers.envoy_gateway.plan.access import security_policy
from ..controllers.envoy_gateway.plan.admission import protected_listeners
from ..kube import kinds
from ..kube.fields import Malformed
from ..kube.objects import Manifest, make
from ..kube.version import Version
from ..plan import contract
from ..plan.contract import ClientSettings, Contract, Frontend, Trust
from ..plan.model import Plan
from ..routing import Explanation, assumed, judge
from ..routing.gateways import Gateway
from ..routing.listeners import Listener, read_owner
from ..routing.routes import Reference, Route, read_route
from ..rules.subject import Subject
from . import lookup
from .api import Forbidden, if_allowed
from .snapshot import Snapshot

_OWNERS = ("Gateway", "ListenerSet")
_TRAFFIC_KINDS = (*_OWNERS, "ReferenceGrant", *(kind.kind for kind in OF_ROUTING))


@dataclasses.dataclass(frozen=True, eq=False)
class LiveEdge:
    snapshot: Snapshot
    promised: Sequence[contract.TeamListener] = ()
    """The listeners of the stack or of a team's contract."""
    client: ClientSettings = dataclasses.field(default_factory=ClientSettings)
    plan: Plan | None = None
    team: Contract | None = None
    files: Sequence[Manifest] = ()
    addresses: tuple[str, ...] = ()
    """The addresses to connect to, in place of those that the cluster names."""
    roots: str | None = None
    """The PEM roots that verify every host, in place of those that the stack or the cluster names."""

    @functools.cached_property
    def cilium_namespace(self) -> str:
        if self.plan or self.promised:
            return self.client.cilium_namespace
        agents = self.snapshot.all(kinds.DAEMON_SET, labels=installation.AGENT_LABELS)
        return agents[0].namespace if agents else self.client.cilium_namespace

    @functools.cached_property
    def cilium(self) -> installation.CiliumSetup | None:
        """Return Cilium's installation, or None if it is missing or may not be read."""
        return if_allowed(lambda: lookup.read_cilium(self.snapshot.cluster, self.cilium_namespace))

    @property
    def version(self) -> Version:
        declared = self.team.cilium if self.team else self.plan.config.cilium.version if self.plan else versions.CILIUM
        return (self.cilium and self.cilium.version) or Version.parse(declared)

    @property
    def host_network(self) -> bool:
        if self.cilium:
            return self.cilium.host_network
        return any(frontend.via == "hostNetwork" for frontend in self.client.frontends.values())

    @functools.cached_property
    def declared(self) -> list[Manifest]:
        """Return the Gateways, routes and grants of the stack and the files, but no planned one with a secret."""
        planned = (made for made in self.plan.objects if not self.plan.stack.hides(made.body)) if self.plan else ()
        given = (*planned, *self.files)
        return [manifest for manifest in given if manifest.is_route or manifest.kind in _TRAFFIC_KINDS]

    @functools.cached_property
    def running(self) -> Subject:
        """Return the cluster's objects, judged afresh."""
        return self._judged(self._live())

    @functools.cached_property
    def intended(self) -> Subject:
        """Return the cluster's objects, judged as if the declared ones had been applied."""
        return self._judged(_overlaid(self._live(), self.declared))

    def _live(self) -> list[Manifest]:
        """Return the live objects. For a kind that may not be read, assume those that were declared or promised."""
        wanted = (kinds.GATEWAY_CLASS, kinds.GATEWAY, kinds.LISTENER_SET, kinds.REFERENCE_GRANT)
        served = {kind.kind: kind for kind in (*wanted, *self.snapshot.route_kinds())}
        objects = [manifest for kind in wanted for manifest in self.snapshot.all(kind)] + self.snapshot.routes()
        parents = assumed.parents((listener.assumed for listener in self.promised), self.client.foreign)
        for manifest in {expected.identity: expected for expected in (*parents, *self.declared)}.values():
            if manifest.kind in served and not self.snapshot.sees(served[manifest.kind], manifest.namespace):
                objects.append(manifest)
        return [*objects, *self.snapshot.policies(), *self._unseen_policies()]

    def _unseen_policies(self) -> Iterator[Manifest]:
        """Yield the policies that protect the promised hosts, where the Gateway's namespace may not be read."""
        teams = [self.team] if self.team else [team.contract for team in self.plan.teams.values()] if self.plan else []
        for terms in teams:
            for listener in protected_listeners(terms):
                if not self.snapshot.sees(SECURITY_POLICY, listener.namespace):
                    yield security_policy(listener, terms.team, terms.access_for(listener.host))

    def _judged(self, objects: Sequence[Manifest]) -> Subject:
        objects = [*objects, *_referenced(self.snapshot, objects)]
        complete = all(map(self.snapshot.sees, (kinds.GATEWAY, kinds.SERVICE, kinds.NAMESPACE)))
        verdicts = judge(objects, cilium=self.version, complete=complete, host_network=self.host_network)
        return Subject(objects, verdicts, self.version, self.plan)

    def concerns(self, route: Route) -> bool:
        """Tell whether the route is in scope: a team's own routes, or those in the files if there is no stack."""
        if self.team and route.namespace not in self.team.namespaces:
            return False
        return bool(self.plan) or not self.files or (route.kind, route.key) in self._filed

    def can_predict(self, predicted: Explanation) -> bool:
        """Tell whether a prediction is reliable. One that finds no route is so only if all routes can be read."""
        return predicted.route is not None or self.sees_routes

    @property
    def sees_routes(self) -> bool:
        return self.team is not None or self.snapshot.sees(kinds.HTTP_ROUTE)

    @property
    def is_narrowed(self) -> bool:
        return bool(self.team or (self.files and not self.plan))

    def concerns_listener(self, listener: Listener) -> bool:
        if self.team:
            return self.promise(listener) is not None
        return not self.is_narrowed or (listener.manifest.kind, listener.manifest.key) in self._filed

    @functools.cached_property
    def _filed(self) -> set[tuple[str, str]]:
        return {(manifest.kind, manifest.key) for manifest in self.files}

    def promise(self, listener: Listener) -> contract.TeamListener | None:
        holder = listener.manifest
        return self._promises.get((holder.kind, holder.namespace, holder.name, listener.name))

    @functools.cached_property
    def _promises(self) -> dict[tuple[str, ...], contract.TeamListener]:
        return {(*listener.parent, listener.name): listener for listener in self.promised}

    def frontend(self, gateway: Gateway) -> Frontend:
        """Return where clients connect to the Gateway. Raise Pending while it has no address, or Forbidden."""
        manifest = gateway.manifest
        known = self.client.frontends.get(manifest.name)
        frontend = known if known and known.namespace == manifest.namespace else self._discovered(gateway)
        if self.addresses:
            return frontend.model_copy(update={"addresses": self.addresses, "settled": True})
        try:
            return lookup.resolve_frontend(self.snapshot.cluster, frontend)
        except Forbidden:
            if frontend is known and manifest.name in self._published.frontends:
                return self._published.frontends[manifest.name]
            raise

    def _discovered(self, gateway: Gateway) -> Frontend:
        frontend = Frontend(namespace=gateway.manifest.namespace, name=gateway.manifest.name, via="controller")
        if not gateway.controller.follows_exposition or not self.cilium:
            return frontend
        if self.host_network:
            return frontend.model_copy(update={"via": "hostNetwork", "node_selector": self.cilium.node_selector})
        service = self.snapshot.get(kinds.SERVICE, installation.service_of(frontend.name), frontend.namespace)
        is_node_port = service is not None and service.spec.get("type") == "NodePort"
        return frontend.model_copy(update={"via": "nodePort" if is_node_port else "loadBalancer"})

    def promised_trust(self, listener: Listener) -> Trust | None:
        """Return what must verify the listener's certificate, if the user, the stack or a contract has said."""
        if self.roots:
            return Trust(pem=self.roots)
        promise = self.promise(listener)
        return self._trusts.get(promise.trust) if promise and promise.trust else None

    @functools.cached_property
    def _trusts(self) -> dict[str, Trust]:
        known, forbidden, findings = lookup.resolve_each(self.snapshot.cluster, ClientSettings(trust=self.client.trust))
        return (known.completed(self._published) if forbidden or findings else known).trust

    @functools.cached_property
    def _published(self) -> ClientSettings:
        return lookup.published(self.snapshot.cluster, self.plan.teams if self.plan else ())

    def secret_text(self, listener: Listener, key: str) -> str | None:
        """Return the text under `key`, which must be a public part, in the listener's TLS Secret."""
        reference = next(iter(listener.certificates), None)
        if reference is None or not self.snapshot.sees(kinds.SECRET, reference.namespace):
            return None
        secret = self.snapshot.get(kinds.SECRET, reference.name, reference.namespace)
        return lookup.secret_text(secret, key) or None if secret else None


def _overlaid(objects: Sequence[Manifest], declared: Sequence[Manifest]) -> list[Manifest]:
    """Replace live objects with the declared ones. Each keeps its live age, which breaks ties between routes."""
    result = {(manifest.kind, manifest.key): manifest for manifest in objects}
    for manifest in declared:
        current = result.get((manifest.kind, manifest.key), manifest)
        body = manifest.body | {"metadata": current.metadata, "status": current.status}
        result[manifest.kind, manifest.key] = Manifest(body, manifest.origin)
    return list(result.values())


def _referenced(snapshot: Snapshot, objects: Sequence[Manifest]) -> Iterator[Manifest]:
    """Yield the Namespaces, the Services and the listeners' Secrets. Only the metadata of Secrets is read."""
    yield from snapshot.all(kinds.NAMESPACE, only_metadata=True)
    yield from snapshot.all(kinds.SERVICE)
    homes = set()
    for source, reference in _references(objects):
        if source.kind in _OWNERS:
            homes.add(reference.namespace)
            snapshot.all(kinds.SECRET, reference.namespace, only_metadata=True)
            if not snapshot.sees(kinds.SECRET, reference.namespace):
                yield make(kinds.SECRET, reference.key)
        if reference.namespace != source.namespace and not snapshot.sees(kinds.REFERENCE_GRANT, reference.namespace):
            yield assumed.grant(source, reference)
    for namespace in sorted(homes):
        yield from snapshot.all(kinds.SECRET, namespace, only_metadata=True)


def _references(objects: Sequence[Manifest]) -> Iterator[tuple[Manifest, Reference]]:
    for manifest in objects:
        try:
            if manifest.is_route:
                yield from ((manifest, reference) for _, reference in read_route(manifest).references())
            elif manifest.kind in _OWNERS:
                for listener in read_owner(manifest).listeners:
                    yield from ((manifest, reference) for reference in listener.certificates)
        except Malformed:
            continue  # The judgement leaves it out too, and says so.
