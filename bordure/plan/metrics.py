"""Plans a team's right to read Envoy's counters, and the admission policy that keeps that right to them.

The counters are read through `pods/proxy`. RBAC can grant that only for every port and path of a whole namespace, since
the names of the pods change.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ..config.load import Stack
from ..controllers.cilium import installation, settings
from ..controllers.envoy_gateway import installation as envoy_gateway
from ..kube import kinds
from ..kube.cel import literal, named, refusal
from ..kube.helm_values import value_at
from ..kube.objects import Json, Manifest
from . import policy
from .contract import ClientSettings

_PREFIX = "bordure-metrics."
_CILIUMS_POD = f"^({installation.AGENT}|{installation.ENVOY})-[a-z0-9]{{5}}:[0-9]+$"


class MetricsPage(NamedTuple):
    """Where some Envoys show their counters."""

    namespace: str
    pods: str
    """The pattern of POD:PORT."""
    port: int
    path: str
    title: str
    suffix: str = ""

    def role_key(self, team: str) -> str:
        return f"{self.namespace}/{_PREFIX}{team}"


def is_for_metrics(manifest: Manifest) -> bool:
    return manifest.is_planned and not manifest.is_route and manifest.name.startswith(_PREFIX)


def sources(stack: Stack, team: str, client: ClientSettings) -> Iterator[MetricsPage]:
    """Yield the Envoys whose counters the team's deployers may read. `client` has the team's Gateways."""
    config = stack.config
    if not (config.teams[team].metrics and config.teams[team].deployers and config.exposition.has_gateway):
        return
    if config.has_cilium:
        port = value_at(config.cilium.values, settings.ENVOY_METRICS_PORT) or settings.DEFAULT_ENVOY_METRICS_PORT
        yield MetricsPage(config.cilium.namespace, _CILIUMS_POD, port, "metrics", "Cilium's Envoy")
    for namespace in sorted({frontend.service[1] for frontend in client.frontends.values() if frontend.proxy}):
        page = envoy_gateway.METRICS_PORT, envoy_gateway.METRICS_PATH
        yield MetricsPage(namespace, f"^{envoy_gateway.PROXY_PREFIX}", *page, "a Gateway's Envoy", f".{namespace}")


def role_rules(team: str) -> list[Json]:
    # The policy knows the Role's holders by the second verb, which means nothing to Kubernetes. With a list of their
    # names, it would let go of a removed deployer before the RoleBinding does.
    return [
        {"apiGroups": [kinds.ENDPOINT_SLICE.group], "resources": ["endpointslices"], "verbs": ["list"]},
        {"apiGroups": [""], "resources": ["pods/proxy"], "verbs": ["get", _PREFIX + team]},
    ]


def proxy_policy(stack: Stack, team: str, source: MetricsPage, labels: dict[str, str]) -> tuple[Manifest, ...]:
    """Return the policy and its binding. The API server names a proxy request `POD:PORT`, as it is in the URL."""
    name, port, path = _PREFIX + team, source.port, f"/{source.path}"
    conditions = {
        "holds-the-role": f"authorizer.requestResource.check({literal(name)}).allowed()",
        # The Role gives neither of these, so whoever has one has it from elsewhere.
        "may-not-post": "!authorizer.requestResource.check('create').allowed()",
        "may-not-get-everywhere": "!authorizer.group('').resource('pods').subresource('proxy').check('get').allowed()",
    }
    is_proxy = f"request.name.matches({literal(source.pods)}) && request.name.endsWith({literal(f':{port}')})"
    allowed = literal(f"pods/POD:{port}/proxy{path}")
    message = f"The team {team} may get only {allowed}, of the pods that run {source.title}."
    spec = policy.scope([""], ["pods/proxy"], [source.namespace], operations=["CONNECT"]) | {
        "matchConditions": named(conditions),
        "validations": [refusal(f"{is_proxy} && has(object.path) && object.path == '{path}'", message)],
    }
    return policy.bound(name + source.suffix, stack.place("teams", team, "metrics"), labels, spec)
