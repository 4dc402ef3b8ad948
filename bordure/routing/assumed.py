"""Makes up Gateways that are not among the objects: those that lone routes name, and those of a contract."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..controllers.cilium.installation import CLASS_NAME
from ..controllers.envoy_gateway.installation import ASSUMED_CLASS
from ..kube import kinds
from ..kube.objects import GATEWAY_GROUP, Json, Kind, Manifest, make
from ..kube.route_kinds import HTTP_KINDS
from ..kube.version import Version
from .requests import DEFAULT_PORTS
from .routes import ParentRef, Reference
from .verdicts import Verdicts, judge

ASSUMPTION = (
    "The input has no Gateway. Each one that a route names is taken to admit it, "
    "over HTTP and HTTPS unless the route's sectionName or port tells which."
)
# Cilium serves nothing on a Gateway that has no listener of its own, and a contract need not show one.
_UNSEEN = {"name": "unseen", "protocol": "HTTP", "port": 1, "hostname": "unseen.invalid"}


class AssumedListener(NamedTuple):
    namespace: str
    gateway: str
    listener_set: str | None
    name: str
    protocol: str
    port: int
    host: str | None = None
    has_policies: bool = False

    def body(self) -> Json:
        tls = {"HTTPS": {"certificateRefs": [{"name": self.name}]}, "TLS": {"mode": "Passthrough"}}
        listener = {"name": self.name, "hostname": self.host, "protocol": self.protocol, "port": self.port}
        return listener | {"allowedRoutes": {"namespaces": {"from": "All"}}, "tls": tls.get(self.protocol)}


def parents(listeners: Iterable[AssumedListener], foreign: Container[str] = ()) -> Iterator[Manifest]:
    """Make the Gateways and ListenerSets that hold these listeners, each of which admits every route.

    The Gateways named in `foreign` follow the specification, and the others their listeners' controller.
    """
    specs: dict[tuple[Kind, str], Json] = {}
    for listener in listeners:
        known = ASSUMED_CLASS if listener.has_policies else CLASS_NAME
        gateway = {
            "gatewayClassName": "other" if listener.gateway in foreign else known,
            "allowedListeners": {"namespaces": {"from": "Same"}},
            "listeners": [_UNSEEN],
        }
        holder = specs.setdefault((kinds.GATEWAY, f"{listener.namespace}/{listener.gateway}"), gateway)
        if listener.listener_set:
            empty = {"parentRef": {"name": listener.gateway}, "listeners": []}
            holder = specs.setdefault((kinds.LISTENER_SET, f"{listener.namespace}/{listener.listener_set}"), empty)
        holder["listeners"].append(listener.body())
    # With this annotation their Secrets count as on the way, whichever others the input declares.
    issued = {"annotations": {"cert-manager.io/issuer": "assumed"}}
    return (make(kind, key, metadata=issued, spec=spec) for (kind, key), spec in specs.items())


def grant(source: Manifest, reference: Reference) -> Manifest:
    spec = {
        "from": [{"group": GATEWAY_GROUP, "kind": source.kind, "namespace": source.namespace}],
        "to": [{"group": reference.group, "kind": reference.kind, "name": reference.name}],
    }
    return make(kinds.REFERENCE_GRANT, f"{reference.key}.{source.kind}.{source.namespace}", spec=spec)


def judge_lone_routes(
    objects: Sequence[Manifest], alone: Verdicts, cilium: Version, ports: Mapping[str, int] = DEFAULT_PORTS
) -> Verdicts:
    """Judge input that has no Gateway as if each one that it names admitted its routes. `ports` are by scheme."""
    kept = [manifest for manifest in objects if not manifest.is_route and manifest.kind != "GatewayClass"]
    listeners: list[AssumedListener] = []
    for route in alone.lone_routes:
        if route.kind in HTTP_KINDS:
            named: list[AssumedListener] = []
            for parent in route.parents:
                named += _named_by(parent, ports) if parent.owner else ()
            listeners += (listener._replace(has_policies=alone.assumed.has_policies) for listener in named)
            refs = [{"namespace": to.namespace, "name": to.gateway, "sectionName": to.name} for to in named]
            spec = {**route.manifest.spec, "parentRefs": refs}
            kept.append(Manifest({**route.manifest.body, "spec": spec}, route.manifest.origin))
    return judge([*kept, *parents(dict.fromkeys(listeners))], cilium=cilium)


def _named_by(parent: ParentRef, ports: Mapping[str, int]) -> Iterator[AssumedListener]:
    """Guess the listeners that a parentRef names. A stack names HTTPS ones after their host, and adds `-http`."""
    schemes, section = list(ports), parent.section or ""
    if (last_word := section.rpartition("-")[2]) in ports:
        schemes = [last_word]
    elif parent.port:
        usual = "https" if parent.port % 1000 == 443 else "http"
        schemes = [next((scheme for scheme in ports if ports[scheme] == parent.port), usual)]
    elif "." in section:
        schemes = ["https"]
    for scheme in schemes:
        port = parent.port or ports[scheme]
        yield AssumedListener(parent.namespace, parent.name, None, f"{scheme}-{port}", scheme.upper(), port)
