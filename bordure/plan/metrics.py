"""Plans a team's right to read Envoy's counters, and the admission policy that keeps that right to them.

The counters are read through `pods/proxy`. RBAC can grant that only for every port and path of a whole namespace, since
the names of the pods change.
"""

from ..config.load import Stack
from ..controllers.cilium import installation, settings
from ..kube import kinds
from ..kube.cel import literal, named, refusal
from ..kube.helm_values import value_at
from ..kube.objects import Json, Manifest
from . import policy

_PREFIX = "bordure-metrics."
_PROXY_POD = f"^({installation.AGENT}|{installation.ENVOY})-[a-z0-9]{{5}}:[0-9]+$"


def is_for_metrics(manifest: Manifest) -> bool:
    return manifest.is_planned and not manifest.is_route and manifest.name.startswith(_PREFIX)


def role_key(stack: Stack, team: str) -> str | None:
    """Return the NAMESPACE/NAME of the team's Role, or None if nobody gets the right or there is no proxy."""
    config = stack.config
    is_given = config.teams[team].metrics and config.teams[team].deployers and config.exposition.has_gateway
    return f"{config.cilium.namespace}/{_PREFIX}{team}" if is_given else None


def role_rules(team: str) -> list[Json]:
    # The policy knows the Role's holders by the second verb, which means nothing to Kubernetes. With a list of their
    # names, it would let go of a removed deployer before the RoleBinding does.
    return [
        {"apiGroups": [kinds.ENDPOINT_SLICE.group], "resources": ["endpointslices"], "verbs": ["list"]},
        {"apiGroups": [""], "resources": ["pods/proxy"], "verbs": ["get", _PREFIX + team]},
    ]


def proxy_policy(stack: Stack, team: str, labels: dict[str, str]) -> tuple[Manifest, ...]:
    """Return the policy and its binding. The API server names a proxy request `POD:PORT`, as it is in the URL."""
    cilium, name = stack.config.cilium, _PREFIX + team
    port = value_at(cilium.values, settings.ENVOY_METRICS_PORT) or settings.DEFAULT_ENVOY_METRICS_PORT
    conditions = {
        "holds-the-role": f"authorizer.requestResource.check({literal(name)}).allowed()",
        # The Role gives neither of these, so whoever has one has it from elsewhere.
        "may-not-post": "!authorizer.requestResource.check('create').allowed()",
        "may-not-get-everywhere": "!authorizer.group('').resource('pods').subresource('proxy').check('get').allowed()",
    }
    is_proxy = f"request.name.matches({literal(_PROXY_POD)}) && request.name.endsWith({literal(f':{port}')})"
    allowed = literal(f"pods/POD:{port}/proxy/metrics")
    message = f"The team {team} may get only {allowed}, of the pods that run Cilium's Envoy."
    spec = policy.scope([""], ["pods/proxy"], [cilium.namespace], operations=["CONNECT"]) | {
        "matchConditions": named(conditions),
        "validations": [refusal(f"{is_proxy} && has(object.path) && object.path == '/metrics'", message)],
    }
    return policy.bound(name, stack.place("teams", team, "metrics"), labels, spec)
