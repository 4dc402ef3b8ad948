"""What an import for Envoy Gateway needs from either source: its section, its EnvoyProxies, passwords and roots."""

import base64
import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...controllers.cilium import versions
from ...controllers.envoy_gateway import install, installation
from ...controllers.envoy_gateway.rules.policies import PASSWORDS_KEY, password_problems
from ...ingress.annotations import CARRIED, Fate, Judgement, Table, look_up
from ...kube import helm_values, kinds
from ...kube.fields import at, mapping_at, text_at
from ...kube.objects import GATEWAY_GROUP, Json, Manifest
from ...kube.version import Version
from ...plan.metadata import digest, without_empty
from .draft import Draft, as_name
from .obstacles import Obstacle, lost, unread

_CHART = "gateway-helm"
_NGINX_KEY = "auth"
_WORKLOAD = r"envoy(Deployment|DaemonSet)"
_PROXY: Table = (
    (r"mergeType|provider\.type|envoyService\.(type|annotations|labels|loadBalancer(Class|SourceRanges|IP))", CARRIED),
    (
        r"logging|telemetry|concurrency|shutdown|ipFamily|routingType|merge(Backends|Gateways)|envoy(Hpa|PDB)"
        r"|useListenerPortAsContainerPort|envoyService\.(name|externalTrafficPolicy|allocateLoadBalancerNodePorts)"
        rf"|{_WORKLOAD}\.(name|replicas|strategy|container\.(image(Repository)?|resources|securityContext))"
        rf"|{_WORKLOAD}\.pod\.(affinity|tolerations|nodeSelector|topologySpreadConstraints|imagePullSecrets"
        r"|securityContext|priorityClassName)",
        Judgement(Fate.LOST),
    ),
)
_PROXY_SECTIONS = ("provider", "envoyService", "envoyDeployment", "envoyDaemonSet", "pod", "container")


def _running(draft: Draft) -> Manifest | None:
    label, _, value = installation.LABELS.partition("=")
    return next((found for found in draft.given.of_kind(kinds.DEPLOYMENT) if found.labels.get(label) == value), None)


def namespace_of(draft: Draft) -> str:
    """Return the namespace in which Envoy Gateway runs, with its Envoys."""
    found = _running(draft) or draft.given.files.release(_CHART)
    return (found and found.namespace) or installation.NAMESPACE


def envoy_labels(gateway: Manifest) -> dict[str, str]:
    """Return the labels of the pods that serve this Gateway now."""
    own = {"name": "envoy", "component": "proxy", "managed-by": "envoy-gateway"}
    labels = {f"app.kubernetes.io/{key}": value for key, value in own.items()}
    owner = f"{installation.GROUP}/owning-gateway"
    labels |= {f"{owner}-name": gateway.name, f"{owner}-namespace": gateway.namespace}
    return mapping_at(gateway.spec, "infrastructure", "labels") | labels


def add_section(draft: Draft) -> None:
    """Write the stack's `envoyGateway`. One that runs already is left to its owner."""
    if Version.parse(versions.minor(draft.cilium).gateway_api) < installation.GATEWAY_API:
        draft.upgrade_cilium()  # The two controllers share one set of CRDs.
    given, release, running = draft.given, draft.given.files.release(_CHART), _running(draft)
    names = [at(found.body, "spec", "controllerName") for found in given.of_kind(kinds.GATEWAY_CLASS)]
    if not (running or release or installation.CONTROLLER_NAME in names):
        draft.config[installation.KEY] = {"version": installation.VERSION}
        return
    version = installation.version_of(running) if running else release and release.exact_version
    is_supported = version and version.series in installation.MINORS
    if not is_supported:
        what = f"is v{version}, which bordure does not support" if version else "is not in the input"
        message = f"the stack says Envoy Gateway {installation.VERSION}, and the version that runs {what}"
        draft.ask(message, "Run a supported one before `up`, and write it in envoyGateway.version.")
    namespace = namespace_of(draft)
    mode = f"{install.CONFIG_PATH}.{install.MODE_PATH}"
    is_beside = release and install.runs_beside_gateway(mapping_at(release.values, *install.CONFIG_PATH.split(".")))
    draft.config[installation.KEY] |= without_empty(
        version=f"v{version}" if is_supported else installation.VERSION,
        install=False,
        namespace=None if namespace == installation.NAMESPACE else namespace,
        values=helm_values.nested([(mode, "GatewayNamespace")]) if is_beside else None,
    )


class ProxySettings(NamedTuple):
    service: Json
    """The settings of the Envoys' Service."""
    obstacles: list[Obstacle]


def read_proxy(draft: Draft, gateway: Manifest) -> ProxySettings:
    """Read the EnvoyProxies of a Gateway and of its class, which the stack replaces with one of its own."""
    inventory, spec, obstacles = draft.given.verdicts.inventory, dict[str, Any](), list(_of_default_proxy(draft))
    of_class = inventory.declared(GATEWAY_GROUP, "GatewayClass").get(gateway.spec["gatewayClassName"])
    for holder, path in ((of_class, ("spec", "parametersRef")), (gateway, ("spec", "infrastructure", "parametersRef"))):
        if not (holder and (reference := mapping_at(holder.body, *path))):
            continue
        kind, key = (
            text_at(reference, "kind"),
            f"{reference.get('namespace') or gateway.namespace}/{reference.get('name')}",
        )
        proxy = inventory.declared(installation.GROUP, installation.PROXY.kind).get(key)
        if proxy is None or proxy.kind != kind:
            reason = f"the parameters of {holder}, {kind} {key}, were not read"
            obstacles.append(unread(f"{kind}/{key}", reason, holder.place(*path)))
            continue
        own = mapping_at(proxy.body, "spec")
        spec = helm_values.merged(spec, own) if own.get("mergeType") not in (None, "Replace") else own
        obstacles += _of_proxy(draft, proxy)
    service = mapping_at(spec, "provider", "kubernetes", "envoyService")
    return ProxySettings(service | ({} if service.get("type") == "NodePort" else {"type": "LoadBalancer"}), obstacles)


def _of_default_proxy(draft: Draft) -> Iterator[Obstacle]:
    """Yield an obstacle if the controller has settings for all Envoys, which the stack's EnvoyProxy would replace."""
    release, maps = draft.given.files.release(_CHART), draft.given.of_kind(kinds.CONFIG_MAP)
    places = [found.place() for found in maps if "envoyProxy:" in text_at(found.body, "data", installation.CONFIG_KEY)]
    if release and helm_values.value_at(release.values, f"{install.CONFIG_PATH}.envoyProxy"):
        places.append(release.place)
    yield from (lost("envoyProxy", "Envoy Gateway's setting envoyProxy", place) for place in places)


def _of_proxy(draft: Draft, proxy: Manifest) -> Iterator[Obstacle]:
    tuning = []
    for name, value in _flattened(mapping_at(proxy.body, "spec")):
        fate = look_up(_PROXY, name).fate
        if fate is Fate.PROTECTION or (name, value) == ("envoyService.type", "ClusterIP"):
            yield lost(name, f"{name} of {proxy}", proxy.place("spec"))
        elif fate is Fate.LOST:
            tuning.append(name)
    if tuning:
        message = f"the stack has its own EnvoyProxy, without {', '.join(tuning)} of {proxy}"
        draft.lose(message, "Do without them.", proxy.place("spec"), proxy.key)


def _flattened(section: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield an EnvoyProxy's settings by their dotted names, which leave out `provider.kubernetes`."""
    for key, value in without_empty(**section).items():
        if (name := f"{prefix}{key}") == "provider.kubernetes":
            yield from _flattened(mapping_at(value))
        elif key in _PROXY_SECTIONS:
            yield from _flattened(mapping_at(value), f"{name}.")
        else:
            yield name, value


def passwords(draft: Draft, key: str, namespace: str) -> Json:
    """Return a host's `access.basic` for this Secret, and ask for whatever Envoy needs before it can read that."""
    home, (where, _, name) = draft.first_namespace(namespace), key.partition("/")
    if where != home:
        name = f"{where}.{name}"
        draft.ask(f"the stack needs a copy of the Secret {key}, as {home}/{name}", "Copy it before `up`.")
    secret = draft.old.read_secret(key)
    if secret is None or "sops" in secret.body or not (secret.body.get("data") or secret.body.get("stringData")):
        message = f"the Secret {key} was not seen, and nobody can log in unless it holds only {{SHA}} hashes"
        draft.ask(message, f"Make the file with `htpasswd -s`, and store it under {PASSWORDS_KEY}, not {_NGINX_KEY}.")
        return {"secret": name}
    # A file that only has the wrong key can be copied, whereas other hashes need every user's password again.
    text = _entry(secret, PASSWORDS_KEY) or _entry(secret, _NGINX_KEY)
    renamed = Manifest(secret.body | {"stringData": {PASSWORDS_KEY: text}}, secret.origin)
    for problem in list(password_problems(renamed)) or password_problems(secret):
        draft.ask(problem.message, problem.fix, problem.place)
    return {"secret": name}


class ClientRoots(NamedTuple):
    """The certificates that a client's must chain to."""

    name: str
    """It ends in a digest, so that two bundles never share a file."""
    pem: str

    def write(self, draft: Draft) -> Json:
        """Add the file, and return `access.clientCertificates`."""
        return {"caBundle": draft.add_file(f"{self.name}.clients.pem", self.pem)}


def read_roots(holder: Manifest | None) -> ClientRoots | None:
    """Return the certificates in the `ca.crt` of a Secret or a ConfigMap, without any key that lies among them."""
    from cryptography import x509  # Slow to import, and few imports need it.
    from cryptography.hazmat.primitives.serialization import Encoding

    if holder:
        with contextlib.suppress(ValueError, x509.InvalidVersion):
            found = x509.load_pem_x509_certificates(_entry(holder, "ca.crt").encode())
            pem = "".join(root.public_bytes(Encoding.PEM).decode() for root in found)
            return ClientRoots(f"{as_name(holder.key)}.{digest(pem)}", pem)
    return None


def _entry(holder: Manifest, key: str) -> str:
    text = text_at(holder.body, "data", key)
    with contextlib.suppress(ValueError):
        decoded = base64.b64decode(text).decode() if holder.kind == "Secret" else text
        return text_at(holder.body, "stringData", key) or decoded
    return ""
