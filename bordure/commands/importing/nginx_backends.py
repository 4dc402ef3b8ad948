"""The backends of imported rules, with the protocol that nginx spoke to each."""

import base64
import contextlib

from ...controllers.cilium.versions import Since
from ...ingress.locations import Location, Upstream
from ...kube import kinds
from ...kube.fields import at, items_at, mapping_at, text_at
from ...kube.objects import Json, make
from ...plan.metadata import without_empty
from .draft import Draft, as_name
from .obstacles import Obstacle

H2C = "kubernetes.io/h2c"


class NginxBackends:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._added: dict[Upstream, str] = {}

    @property
    def twins(self) -> dict[str, str]:
        """The original Service of each twin that the stack adds for gRPC, by the twin's key."""
        return {twin: upstream.service for upstream, twin in self._added.items()}

    def obstacle(self, location: Location) -> Obstacle | None:
        """Return an obstacle that cannot be waived if the Gateway could not reach the location's backend."""
        if not (protocol := _secure_protocol(location)):
            return None
        if protocol not in ("HTTPS", "GRPCS") or self._draft.cilium < Since.BACKEND_TLS:
            return Obstacle(None, f"Cilium {self._draft.cilium} cannot speak {protocol} to its backend", location.place)
        reason = "its backend speaks TLS, which the Gateway sends only with a CA to verify it"
        fix = "Name its CA in proxy-ssl-secret, and have that Secret in the input. Or pass TLS through."
        return None if self._roots(location) else Obstacle(None, reason, location.place, fix)

    def _roots(self, location: Location) -> str:
        """Return the CA certificates that verify the location's backend, or "" if they are not known."""
        secret = self._draft.old.read_secret(key) if (key := location.get("proxy-ssl-secret")) else None
        with contextlib.suppress(ValueError):
            body = secret.body if secret else None
            return text_at(body, "stringData", "ca.crt") or base64.b64decode(text_at(body, "data", "ca.crt")).decode()
        return ""

    def written(self, location: Location, upstream: Upstream, weight: int | None) -> str | Json:
        """Return the backend as an entry of an app's `to`."""
        namespace, _, name = upstream.service.partition("/")
        is_grpc, tls = location.get("backend-protocol").upper().startswith("GRPC"), None
        key = self._with_http2(location, upstream) if is_grpc else upstream.service
        service = self._draft.backend(key, location.ingress.namespace)
        if _secure_protocol(location) and (pem := self._roots(location)):
            bundle = self._draft.add_file(f"{as_name(location.get('proxy-ssl-secret'))}.pem", pem)
            tls = {"hostname": location.get("proxy-ssl-name") or f"{name}.{namespace}.svc", "caBundle": bundle}
        more = without_empty(weight=weight, tls=tls)
        return {"service": service, "port": upstream.port, **more} if more else f"{service}:{upstream.port}"

    def _with_http2(self, location: Location, upstream: Upstream) -> str:
        """Return the key of a Service through which Cilium speaks HTTP/2 to this backend.

        Cilium takes the protocol from the Service's port. The stack does not own that Service, so it adds a twin where
        it can.
        """
        service = location.controller.objects.get(("Service", upstream.service))
        ports = items_at(service and service.body, "spec", "ports")
        port = next((port for port in ports if at(port, "port") == upstream.port), None)
        if at(port, "appProtocol") == H2C:
            return upstream.service
        namespace, draft = location.ingress.namespace, self._draft
        if not (service and port and at(service.spec, "selector") and service.namespace == draft.home(namespace)):
            fix = f"Set appProtocol: {H2C} on it."
            draft.ask(f"gRPC reaches {upstream} only if that port says so", fix, location.place)
            return upstream.service
        if upstream not in self._added:
            name = draft.add_app(f"{service.name}-h2c", namespace, {})
            own = {"port": upstream.port, "targetPort": port.get("targetPort", upstream.port), "appProtocol": H2C}
            spec = {"selector": mapping_at(service.spec, "selector"), "ports": [own]}
            draft.add_manifests(name, make(kinds.SERVICE, name, spec=spec).body)
            self._added[upstream] = f"{service.namespace}/{name}"
        return self._added[upstream]


def _secure_protocol(location: Location) -> str | None:
    """Return the protocol that nginx speaks to the backend, or None for plain HTTP and plain gRPC."""
    protocol = location.get("backend-protocol").upper()
    return None if protocol in ("", "HTTP", "GRPC") or location.redirect or not location.upstream else protocol
