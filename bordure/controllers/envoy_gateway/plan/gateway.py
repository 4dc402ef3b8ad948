"""Plans what a Gateway of Envoy Gateway's rests on: its class, its Envoys, and the policies for all its hosts."""

from collections.abc import Iterator, Sequence

from ....config.load import Stack
from ....config.platform import GatewayConfig
from ....kube import kinds
from ....kube.objects import GATEWAY_GROUP, GATEWAY_NAME_LABEL, Json, Kind, Manifest
from ....plan import metadata, pool
from ....routing import gate_rule
from ...cilium.install import announces_l2, is_pooled
from .. import installation
from ..policies import LOGIN_HEADER, USER_HEADER

SERVICE_PATH = "spec.provider.kubernetes.envoyService"
_POOL_PIN = "lbipam.cilium.io/ips"
_TEXT_LOG = (
    '[%START_TIME%] "%REQ(:METHOD)% %REQ(X-ENVOY-ORIGINAL-PATH?:PATH)% %PROTOCOL%" %RESPONSE_CODE% %RESPONSE_FLAGS% '
    '%DURATION% %DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT% "%REQ(:AUTHORITY)%" %UPSTREAM_HOST%\n'
)


def class_name(gateway: str) -> str:
    return f"envoy-{gateway}"


def own_class(stack: Stack, name: str) -> tuple[Manifest, Manifest]:
    """Return the Gateway's EnvoyProxy, and the class that names it."""
    settings, mark = stack.config.gateways[name], metadata.stack_mark(stack.name)
    place, proxy = stack.place("gateways", name, "service"), installation.PROXY_PREFIX + name
    kubernetes = _workload(stack, settings, proxy) | {"envoyService": _service(stack, name) | {"name": proxy}}
    spec: Json = {
        "provider": {"type": "Kubernetes", "kubernetes": kubernetes},
        # Envoy then counts by Service, and a helper route loads the very backend that users will get.
        "mergeBackends": {},
        "telemetry": {"accessLog": _access_log(settings)},
    }
    config = metadata.make(*installation.PROXY, f"{settings.namespace}/{name}", place, mark, spec=spec)
    parameters = {"group": config.group, "kind": config.kind, "namespace": config.namespace, "name": name}
    spec = {"controllerName": installation.CONTROLLER_NAME, "parametersRef": parameters}
    return config, metadata.make(*kinds.GATEWAY_CLASS, class_name(name), place, mark, spec=spec)


def _workload(stack: Stack, settings: GatewayConfig, name: str) -> Json:
    """The Service keeps each client's address, so a node without an Envoy would drop what it is sent."""
    strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    is_any_node_asked = is_pooled(stack.config, settings) and announces_l2(stack.config)
    if is_any_node_asked or settings.service.type == "NodePort":
        return {
            "envoyDaemonSet": {"name": name, "strategy": strategy, "pod": {"tolerations": [{"operator": "Exists"}]}}
        }
    return {"envoyDeployment": {"name": name, "strategy": strategy, "replicas": 2}, "envoyPDB": {"minAvailable": 1}}


def _service(stack: Stack, name: str) -> Json:
    settings = stack.config.gateways[name]
    service, is_from_pool = settings.service, is_pooled(stack.config, settings)
    return metadata.without_empty(
        type=service.type,
        externalTrafficPolicy="Local",
        labels=service.labels | pool.gateway_labels(stack) | {GATEWAY_NAME_LABEL: name},
        annotations=service.annotations | ({_POOL_PIN: settings.pin} if settings.pin and is_from_pool else {}),
        loadBalancerIP=None if is_from_pool or service.type == "NodePort" else settings.pin,
        loadBalancerClass=service.load_balancer_class,
        loadBalancerSourceRanges=list(service.source_ranges),
        allocateLoadBalancerNodePorts=False if is_from_pool else None,
    )


def _access_log(settings: GatewayConfig) -> Json:
    if settings.access_log != "text":
        return {"disable": settings.access_log is None}
    to_the_log = [{"type": "File", "file": {"path": "/dev/stdout"}}]
    return {"settings": [{"format": {"type": "Text", "text": _TEXT_LOG}, "sinks": to_the_log}]}


def target(kind: str, name: str, section: str | None = None) -> Json:
    return metadata.without_empty(group=GATEWAY_GROUP, kind=kind, name=name, sectionName=section)


def client_settings(settings: GatewayConfig, removed: Sequence[str] = ()) -> Json:
    """Return the Gateway's ClientTrafficPolicy. A listener's own must repeat it, since it replaces the Gateway's."""
    headers = {"enableEnvoyHeaders": True, "earlyRequestHeaders": {"remove": [USER_HEADER, LOGIN_HEADER, *removed]}}
    proxies = list(settings.trusted_proxies or ())
    detection = {"xForwardedFor": {"trustedCIDRs": proxies}} if proxies else None
    return metadata.without_empty(headers=headers, clientIPDetection=detection)


def defaults(stack: Stack, holders: Sequence[Manifest]) -> Iterator[Manifest]:
    """Yield the policies for all of a Gateway's hosts. `holders` are the Gateway, and then its ListenerSets."""
    gateway, mark = holders[0], metadata.stack_mark(stack.name)
    place, whole = stack.place("gateways", gateway.name), {"targetRefs": [target(gateway.kind, gateway.name)]}

    def made(kind: Kind, key: str, spec: Json) -> Manifest:
        return metadata.make(*kind, key, place, mark, spec=spec)

    yield made(installation.CLIENT_POLICY, gateway.key, whole | client_settings(stack.config.gateways[gateway.name]))
    # Envoy would end every answer after 15 seconds.
    yield made(installation.BACKEND_POLICY, gateway.key, whole | {"timeout": {"http": {"requestTimeout": "0s"}}})
    # A connection keeps the filters that its listener had when it was opened. These routes give every listener the
    # filter for authorization from the start, so a host that is protected later is closed to older connections too.
    routes = []
    for holder in holders:
        key = f"{holder.key}-filters"
        spec = {
            "parentRefs": [target(holder.kind, holder.name)],
            "rules": [gate_rule.http_rule(key, gate_rule.RESERVED)],
        }
        routes.append(made(kinds.HTTP_ROUTE, key, spec))
    # Their policy also takes the routes of HTTP-01 challenges, which a protected host must answer to anyone.
    challenges = {"kind": kinds.HTTP_ROUTE.kind, "matchLabels": {"acme.cert-manager.io/http01-solver": "true"}}
    loading = {"targetRefs": [target(route.kind, route.name) for route in routes], "targetSelectors": [challenges]}
    yield made(installation.SECURITY_POLICY, routes[0].key, loading | {"authorization": {"defaultAction": "Allow"}})
    yield from routes
