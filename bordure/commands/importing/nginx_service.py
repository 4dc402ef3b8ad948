"""How clients reach ingress-nginx. Its Service may be all that keeps the internet out."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ...findings import KeyPath, Place
from ...ingress.annotations import OF_TOOLS
from ...ingress.controller import NginxController
from ...ingress.installations import NGINX_NAME, as_text, nginx_container
from ...kube import kinds
from ...kube.fields import at, items_at, mapping_at, text_at
from ...kube.objects import Json, Manifest, make
from ...plan.metadata import without_empty
from .obstacles import Obstacle, lost, unread
from .policies import AttachedPolicies

_RANGES = "service.beta.kubernetes.io/load-balancer-source-ranges"
_RANGES_POLICY = "service.cilium.io/src-ranges-policy"
"""With this annotation, the source ranges may be the clients to keep out."""
_CARRIED = re.compile(
    r"service\.beta\.kubernetes\.io/(aws-load-balancer-(internal|scheme|type|nlb-target-type|subnets|backend-protocol"
    r"|cross-zone-load-balancing-enabled)|azure-load-balancer-internal(-subnet)?|openstack-internal-load-balancer"
    r"|oci-load-balancer-internal)|(networking\.gke\.io|cloud\.google\.com)/load-balancer-type"
    r"|metallb\.(io|universe\.tf)/address-pool"
)
"""These annotations mean the same on the Gateway's Service, as long as the same load balancer serves it."""
_HARMLESS = re.compile(
    r"external-dns\.(alpha\.)?kubernetes\.io/.*|metallb\.(io|universe\.tf)/ip-allocated-from-pool|cloud\.google\.com/neg"
    r"|service\.beta\.kubernetes\.io/(azure-load-balancer-health-probe-request-path|aws-load-balancer-proxy-protocol"
    r"|do-loadbalancer-(enable-proxy-protocol|name|hostname|size-unit))"
    rf"|load-balancer\.hetzner\.cloud/(uses-proxyprotocol|name|hostname|location|type)|{OF_TOOLS.pattern}"
)
_KNOWN_FIELDS = re.compile(
    r"type|selector|(target|node)?[pP]orts|clusterIPs?|ipFamil(ies|yPolicy)|(ex|in)ternalTrafficPolicy|appProtocol"
    r"|trafficDistribution|sessionAffinity(Config)?|healthCheckNodePort|allocateLoadBalancerNodePorts|enableHttps?"
    r"|publishNotReadyAddresses|loadBalancerSourceRanges"
)
_NOT_FOR_USERS = ("-admission", "-metrics", "backend")
_FIX = "Give the stack's Gateway an address that is as private, in gateways.shared or with --pool."


class Front(NamedTuple):
    exposition: Json
    """The `exposition` with which the stack is reached in the same way. It is empty if any will do."""
    service: Json
    """The `service` section of the stack's Gateway."""
    obstacles: list[Obstacle]
    keeps_addresses: bool = False
    """Whether its load balancer is set to hand on the clients' own addresses."""


def front(controller: NginxController, policies: AttachedPolicies, exposition: Json) -> Front:
    """Work out how clients should reach the new Gateway.

    `exposition` is what the stack has so far. Of several Services, the least restricted counts, so the new edge is no
    more open than the old one.
    """
    has_pool = "lbIpam" in exposition
    services = list(_services(controller))
    ways = [_by_service(service, policies, has_pool=has_pool) for service in services]
    if len(ways) > 1 and not controller.serving:
        reason = f"the input does not tell which of {', '.join(map(str, services))} is the controller's"
        return Front({}, {}, [unread("controller", reason, services[0].place(), "Add the controller's Deployment.")])
    is_balanced = any(way.exposition for way in ways)
    if not is_balanced and (nodes := _nodes(controller)) is not None:
        reason = "the controller listens only on its nodes, which may be private, and the Gateway gets a load balancer"
        moved = [Obstacle("hostNetwork", reason, controller.serving[0].place, _FIX)] if "via" in exposition else []
        return Front(exposition or without_empty(nodeSelector=without_empty(matchLabels=nodes)), {}, moved)
    if ways:
        return min(ways, key=lambda way: (len(way.obstacles), len(way.service)))
    published = controller.flags.get("publish-service")
    if controller.chart or (controller.is_live and controller.running):
        reason = "no Service leads to the controller, so it may be private"
        return Front({}, {}, [Obstacle("no-service", reason, controller.serving[0].place, _FIX)])
    if published:
        reason = f"the controller's Service {published} is not in the input, and it may be private"
        return Front({}, {}, [unread(f"Service/{published}", reason, controller.serving[0].place)])
    return Front({}, {}, [])


def _services(controller: NginxController) -> Iterator[Manifest]:
    workload, chart = controller.running and controller.running.workload, controller.chart
    labels = mapping_at(workload and workload.body, "spec", "template", "metadata", "labels")
    found = []
    for service in controller.files.objects:
        if service.api_kind != kinds.SERVICE or service.name.endswith(_NOT_FOR_USERS):
            continue
        selector = mapping_at(service.body, "spec", "selector")
        if workload:
            is_own = service.namespace == workload.namespace and bool(selector) and selector.items() <= labels.items()
        else:
            is_balanced = "nginx" in service.name and at(service.body, "spec", "type") == "LoadBalancer"
            is_own = not chart and (is_balanced or bool(NGINX_NAME.search(f"{service.key} {selector}")))
        if is_own or service.key == controller.flags.get("publish-service"):
            found.append(service)
    yield from found or _of_chart(controller)


def _of_chart(controller: NginxController) -> Iterator[Manifest]:
    """Yield the Services that the chart would make."""
    release = controller.chart and controller.chart.release
    values = mapping_at(controller.values, "controller", "service")
    if not release or values.get("enabled") is False:
        return
    internal = mapping_at(values, "internal")
    for key, own, is_made in (
        ((), values, at(values, "external", "enabled") is not False),
        (("internal",), internal, internal.get("enabled") and internal.get("annotations")),
    ):

        def origin(path: KeyPath, key: KeyPath = key) -> Place:
            return release.origin(("controller", "service", *key, *path[1:]))

        metadata = {name: mapping_at(own, name) for name in ("annotations", "labels")}
        spec = {name: own[name] for name in own if name not in (*metadata, "enabled", "external", "internal")}
        if is_made:
            spec["type"] = own.get("type") or values.get("type") or "LoadBalancer"
            yield make(kinds.SERVICE, f"{release.namespace}/{release.chart}", origin, metadata=metadata, spec=spec)


def _nodes(controller: NginxController) -> Json | None:
    """Return the labels of the nodes on whose own addresses nginx listens, or None if it does not listen there."""
    if workload := controller.running and controller.running.workload:
        pod = mapping_at(workload.body, "spec", "template", "spec")
        ports = items_at(nginx_container(workload), "ports")
        has_host_port = any(at(port, "hostPort") and not at(port, "hostIP") for port in ports)
    else:
        pod = mapping_at(controller.values, "controller")
        has_host_port = bool(at(pod, "hostPort", "enabled"))
    if not (has_host_port or pod.get("hostNetwork")):
        return None
    return {key: as_text(value) for key, value in mapping_at(pod, "nodeSelector").items() if key != "kubernetes.io/os"}


def _by_service(service: Manifest, policies: AttachedPolicies, *, has_pool: bool) -> Front:
    spec, carried, obstacles = mapping_at(service.body, "spec"), {}, list(policies.on(service))

    def lose(name: str, *path: str) -> Obstacle:
        return lost(name, f"{name} of the controller's Service", service.place(*path, name), fix=_FIX)

    if (type_ := text_at(spec, "type") or "ClusterIP") != "LoadBalancer":
        reason = f"the controller's Service is of type {type_}, so what stands before it may keep someone out"
        obstacles.append(Obstacle(type_, reason, service.place("spec", "type"), _FIX))
    for key, value in service.annotations.items():
        if _CARRIED.fullmatch(key) and not has_pool:
            carried[key] = as_text(value)
        elif key != _RANGES and not _HARMLESS.fullmatch(key):
            obstacles.append(lose(key, "metadata", "annotations"))
    # A pool of addresses may choose its Services by their labels.
    obstacles += (lose(key, "metadata", "labels") for key in service.labels if not _HARMLESS.fullmatch(key))
    for key, value in spec.items():
        if value and not _KNOWN_FIELDS.fullmatch(key) and (key != "loadBalancerClass" or has_pool):
            obstacles.append(lose(key, "spec"))
    written = spec.get("loadBalancerSourceRanges") or as_text(service.annotations.get(_RANGES))
    ranges = written if isinstance(written, list) else as_text(written).replace(",", " ").split()
    if as_text(service.annotations.get(_RANGES_POLICY, "allow")).lower() != "allow":
        ranges = []
    is_balanced = type_ == "LoadBalancer" or ranges or carried
    balancer = None if has_pool else spec.get("loadBalancerClass")
    settings = without_empty(sourceRanges=ranges, loadBalancerClass=balancer, annotations=carried)
    is_direct = type_ == "LoadBalancer" and spec.get("externalTrafficPolicy") == "Local"
    return Front({"via": "loadBalancer"} if is_balanced else {}, settings, obstacles, is_direct)
