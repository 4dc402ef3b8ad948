"""Keeps the twin of an auth Service: bordure's own Service, which selects the same pods and which a login asks."""

from ..cluster.api import ApiClient
from ..findings import Code, Finding, FindingsError, Place, error
from ..kube import kinds
from ..kube.objects import Json, Manifest
from ..plan import metadata
from ..plan.contract import Login
from ..routing import logins


def make(cluster: ApiClient, login: Login) -> None:
    """Make the twin, even before its auth Service. It keeps every port ever used, so that Cilium drops no filter."""
    twin = cluster.get(kinds.SERVICE, login.twin, login.namespace)
    port = {"name": f"port-{login.port}", "port": login.port}
    if twin is None:
        key, labels = f"{login.namespace}/{login.twin}", {logins.LABEL: "twin"}
        cluster.create(metadata.make(*kinds.SERVICE, key, Place(), labels, spec={"ports": [port]}))
    elif logins.LABEL not in twin.labels:
        message = f"a login needs the name of the {twin}, which is not bordure's"
        raise FindingsError(error(Code.OBJECT_NOT_OURS, message, "Rename that Service, or the auth Service."))
    elif all(held["port"] != login.port for held in twin.spec["ports"]):
        cluster.patch(twin, {"spec": {"ports": [*twin.spec["ports"], port]}})
    follow(cluster, login.namespace, login.service)


def follow(cluster: ApiClient, namespace: str, name: str) -> None:
    """Bring a Service's twin in line with it, if both exist."""
    twin = cluster.get(kinds.SERVICE, name + logins.TWIN_SUFFIX, namespace)
    service = cluster.get(kinds.SERVICE, name, namespace) if twin and logins.LABEL in twin.labels else None
    if twin and (changes := _changes(twin, service)):
        cluster.patch(twin, {"spec": changes})


def is_current(cluster: ApiClient, login: Login) -> bool:
    twin, service = (cluster.get(kinds.SERVICE, name, login.namespace) for name in (login.twin, login.service))
    return twin is not None and not _changes(twin, service)


def obstacle(cluster: ApiClient, login: Login) -> Finding | None:
    """Return why the twin cannot lead to the auth Service's pods, if it cannot."""
    service, key = cluster.get(kinds.SERVICE, login.service, login.namespace), f"{login.namespace}/{login.service}"
    if service is None or all(port["port"] != login.port for port in service.spec.get("ports") or ()):
        message = f"the auth Service {key} does not exist, or has no port {login.port}"
        return error(Code.AUTH_UNREACHABLE, message, "Deploy it, or correct access.auth.to.", subject=key)
    if not service.spec.get("selector"):
        message = f"the auth Service {key} has no selector, so {login.twin} cannot follow its pods"
        return error(Code.BACKEND_UNSUPPORTED_KIND, message, "Name a Service that selects pods.", subject=key)
    return None


def _changes(twin: Manifest, service: Manifest | None) -> Json:
    """Return a merge patch for the twin's spec. While the Service is away, the twin stays as it is."""
    if service is None:
        return {}
    sources = {port["port"]: port for port in service.spec.get("ports") or ()}
    ports = []
    for port in twin.spec["ports"]:
        source = sources.get(port["port"], port)
        own = {key: port[key] for key in ("name", "port", "protocol")}
        ports.append(own | {key: source[key] for key in ("targetPort", "appProtocol") if key in source})
    selector, before = service.spec.get("selector") or {}, twin.spec.get("selector") or {}
    if (ports, selector) == (twin.spec["ports"], before):
        return {}
    return {"ports": ports, "selector": dict.fromkeys(before) | selector}
