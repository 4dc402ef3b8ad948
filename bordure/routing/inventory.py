"""What the input says exists, and what has to be assumed because files are rarely the whole cluster."""

import collections
import contextlib
import enum
import functools
import itertools
import re
from collections.abc import Collection, Iterable, Iterator

from ..controllers.envoy_gateway.installation import OF_ROUTING, PROXY
from ..controllers.envoy_gateway.policies import Policies
from ..controllers.installed import Installed
from ..controllers.traits import SPECIFICATION, Controller
from ..findings import some_of
from ..kube.fields import Malformed, at, items_at, mappings, optional, required, section
from ..kube.objects import GATEWAY_GROUP, NAMESPACE_LABEL, TEAM_LABEL, Json, Manifest
from ..kube.route_kinds import HTTP_KINDS
from ..kube.selectors import Namespaces
from .conditions import Condition, false
from .routes import Reference, Route

SERVICE = ("", "Service")
SERVICE_IMPORT = ("multicluster.x-k8s.io", "ServiceImport")
SECRET = ("", "Secret")
CONFIG_MAP = ("", "ConfigMap")

_PLAIN_GROUPS = re.compile(
    r"[a-z]*|.*\.k8s\.io|cilium\.io|gateway\.envoyproxy\.io|cert-manager\.io|external-secrets\.io|bitnami\.com"
    r"|(helm|source)\.toolkit\.fluxcd\.io"
)
"""The API groups of no operator. An object of any other may be for one, which makes Services and Secrets."""
ISSUER_ANNOTATIONS = ("cert-manager.io/issuer", "cert-manager.io/cluster-issuer")


class Fault(enum.Enum):
    """The ways in which a reference can be wrong, in the order in which Cilium looks for them."""

    NO_GRANT = "RefNotPermitted", "no ReferenceGrant lets it use {name}"
    WRONG_KIND = "InvalidKind", "backend {name} is not a Service of the core group"
    MISSING = "BackendNotFound", "{name} does not exist"
    NO_SUCH_PORT = "BackendNotFound", "{name} has no port {port}"

    def condition(self, backend: Reference) -> Condition:
        """Return the condition `ResolvedRefs` of a route whose backend has this fault."""
        reason, words = self.value
        return false(reason, words.format(name=f"{backend.kind} {backend.key}", port=backend.port))


class Inventory:
    """Answers questions about the objects, and keeps a record of each answer that was a guess."""

    def __init__(self, objects: Iterable[Manifest], *, complete: bool, unrendered: Collection[str] = ()) -> None:
        self.complete = complete
        self._unrendered = unrendered
        self._objects: dict[tuple[str, str], dict[str, Manifest]] = collections.defaultdict(dict)
        self._listed: set[tuple[str, str, str]] = set()
        self._operated: set[str] = set()
        self._promised_secrets: set[str] = set()
        self._grants: set[tuple[str | None, ...]] = set()
        self._ports: dict[str, dict[int, str | None]] = {}
        self._assumed: dict[str, dict[str, None]] = collections.defaultdict(dict)
        for manifest in objects:
            self._objects[manifest.group, manifest.kind][manifest.key] = manifest
            with contextlib.suppress(Malformed):
                self._learn(manifest)

    @functools.cached_property
    def policies(self) -> Policies:
        return Policies(made for kind in OF_ROUTING for made in self.declared(kind.group, kind.kind).values())

    def _learn(self, manifest: Manifest) -> None:
        kind, spec = (manifest.group, manifest.kind), section(manifest.body, "spec")
        # What a stack holds in a namespace says nothing of what its team deploys there.
        if not manifest.is_planned and TEAM_LABEL not in manifest.labels:
            self._listed.add((*kind, manifest.namespace))
        if not _PLAIN_GROUPS.fullmatch(manifest.group):
            self._operated.add(manifest.namespace)
        if kind == SERVICE:
            ports = mappings(spec, "ports")
            protocols = {required(port, "port", int): optional(port, "appProtocol", str) for port in ports}
            self._ports[manifest.key] = protocols
        elif kind == (GATEWAY_GROUP, "ReferenceGrant"):
            for source, target in itertools.product(mappings(spec, "from"), mappings(spec, "to")):
                group, user = source.get("group"), required(source, "kind", str)
                origin = user if group == GATEWAY_GROUP else f"{group}/{user}", required(source, "namespace", str)
                granted = required(target, "group", str), required(target, "kind", str)
                self._grants.add((*origin, *granted, manifest.namespace, optional(target, "name", str)))
        elif kind == (PROXY.group, PROXY.kind) and spec.get("preserveRouteOrder"):
            self.assume("Rules are ranked as usual, although these ask for preserveRouteOrder", str(manifest))
        elif not self.complete:
            self._promised_secrets.update(f"{manifest.namespace}/{name}" for name in _secrets_made(manifest))

    def declared(self, group: str, kind: str) -> dict[str, Manifest]:
        """Return the objects of a kind by key. Of two declarations the last counts, as for `kubectl apply`."""
        return self._objects[group, kind]

    def service_settings(self, gateway: Manifest) -> Json:
        """Return what the CiliumGatewayClassConfig of a Gateway's class says of its Service."""
        gateway_class = self.declared(GATEWAY_GROUP, "GatewayClass").get(gateway.spec["gatewayClassName"])
        configs = self.declared("cilium.io", "CiliumGatewayClassConfig")
        with contextlib.suppress(Malformed):
            ref = section(gateway_class.body, "spec", "parametersRef") if gateway_class else {}
            if config := configs.get(f"{ref.get('namespace')}/{ref.get('name')}"):
                return section(config.body, "spec", "service")
        return {}

    def ports(self, service: str) -> dict[int, str | None] | None:
        """Return each port of a declared Service, with its appProtocol."""
        return self._ports.get(service)

    def lacks_parent(self, kind: str, key: str) -> bool:
        """Tell whether a Gateway or ListenerSet is known to be missing: the input declares others of its kind."""
        declared, (namespace, _, name) = self.declared(GATEWAY_GROUP, kind), key.partition("/")
        if key in declared or self.complete:
            return key not in declared
        # A chart may make another Gateway, though hardly one with the name of a declared one.
        return any(parent.name == name or not self.may_gain(namespace) for parent in declared.values())

    def may_gain(self, namespace: str) -> bool:
        """Tell whether something that was not rendered, such as a chart, may make objects in this namespace."""
        return namespace in self._unrendered or "" in self._unrendered

    def controller(self, gateway: Manifest, installed: Installed) -> Controller:
        """Return a Gateway's controller. Where the input does not declare its class, names and policies decide."""
        class_name = required(gateway.spec, "gatewayClassName", str)
        if gateway_class := self.declared(GATEWAY_GROUP, "GatewayClass").get(class_name):
            return installed.named(at(gateway_class.body, "spec", "controllerName"))
        if (controller := installed.of_class(class_name)) is not SPECIFICATION:
            return controller
        has_policies = self.policies.reach_any(self._with_its_routes(gateway))
        if (controller := installed.guessed(class_name, has_policies=has_policies)) is SPECIFICATION:
            self.assume(f"These classes are not {installed.default.name}'s, and follow the specification", class_name)
        else:
            self.assume(f"These classes are {controller.name}'s", class_name)
        return controller

    def _with_its_routes(self, gateway: Manifest) -> Iterator[Manifest]:
        yield gateway
        for route in (route for kind in HTTP_KINDS for route in self.declared(GATEWAY_GROUP, kind).values()):
            for parent in items_at(route.spec, "parentRefs"):
                if f"{at(parent, 'namespace') or route.namespace}/{at(parent, 'name')}" == gateway.key:
                    yield route

    def admits(self, allowed: Namespaces, namespace: str) -> bool:
        if allowed.mode != "Selector":
            return allowed.mode == "All" or (allowed.mode == "Same" and namespace == allowed.home)
        declared = self.declared("", "Namespace").get(namespace)
        written = declared.body["metadata"].get("labels") if declared else None
        labels = {**(written if isinstance(written, dict) else {}), NAMESPACE_LABEL: namespace}
        unmet = [need.label for need in allowed.requirements if not need.holds(labels)]
        if unmet and not (declared or self.complete or NAMESPACE_LABEL in unmet):
            self.assume("These namespaces carry the labels that listeners select", namespace)
            return True
        return not unmet

    def fault(self, kind: str, namespace: str, to: Reference, *wanted: tuple[str, str]) -> Fault | None:
        """Return what is wrong with a reference from an object of that kind and namespace, if anything.

        A kind that is not the Gateway API's reads GROUP/KIND.
        """
        target = (to.group, to.kind)
        grant = (kind, namespace, *target, to.namespace)
        if to.namespace != namespace and self._grants.isdisjoint([(*grant, None), (*grant, to.name)]):
            if to.key in self._objects[target] or to.namespace not in self._unrendered:
                return Fault.NO_GRANT
            self.assume("A chart makes the ReferenceGrant for each of these", to.key)
        if target not in wanted:
            return Fault.WRONG_KIND
        if to.key in self._objects[target]:
            ports = self._ports.get(to.key) if target == SERVICE else None
            return Fault.NO_SUCH_PORT if ports is not None and to.port not in ports else None
        if target == SECRET and to.key in self._promised_secrets:
            return None
        if self.complete:
            return Fault.MISSING
        may_be_made = self.may_gain(to.namespace) or to.namespace in self._operated
        if (*target, to.namespace) in self._listed and not may_be_made:
            self.assume(f"These {to.kind}s are missing, since the input has others of their namespace", to.key)
            return Fault.MISSING
        self.assume(f"These {to.kind}s exist", to.key)
        return None

    def backend_faults(self, route: Route, *further_kinds: tuple[str, str]) -> dict[Reference, Fault]:
        faults = {}
        for _, reference in route.references():
            if fault := self.fault(route.kind, route.namespace, reference, SERVICE, SERVICE_IMPORT, *further_kinds):
                faults[reference] = fault
        return faults

    def assume(self, claim: str, name: str) -> None:
        self._assumed[claim][name] = None

    @contextlib.contextmanager
    def leaving_out(self, manifest: Manifest) -> Iterator[None]:
        """Note the object as left out, if reading it fails."""
        try:
            yield
        except Malformed:
            self.assume("These objects break their schema, and were left out", str(manifest))

    def assumptions(self) -> tuple[str, ...]:
        return tuple(f"{claim}: {some_of(sorted(names), 5)}." for claim, names in sorted(self._assumed.items()))


def _secrets_made(manifest: Manifest) -> list[str]:
    """Return the names of the Secrets that a controller will make from this object."""
    spec = section(manifest.body, "spec")
    match manifest.group, manifest.kind:
        case "cert-manager.io", "Certificate":
            return [required(spec, "secretName", str)]
        case "external-secrets.io", "ExternalSecret":
            return [optional(section(spec, "target"), "name", str) or manifest.name]
        case "bitnami.com", "SealedSecret":
            return [manifest.name]
    annotations = section(manifest.body, "metadata", "annotations")
    names: list[str] = []
    if manifest.group == GATEWAY_GROUP and any(key in annotations for key in ISSUER_ANNOTATIONS):
        for listener in mappings(spec, "listeners"):
            references = mappings(section(listener, "tls"), "certificateRefs")
            names.extend(required(reference, "name", str) for reference in references)
    return names
