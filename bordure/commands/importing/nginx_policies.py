"""What Envoy Gateway keeps of ingress-nginx, and Cilium cannot: passwords, client certificates, limits and proxies."""

import contextlib
import ipaddress
import re
from typing import Any

import pydantic

from ...config.limits import RateLimitConfig, Size
from ...ingress.annotations import CARRIED, Fate, Judgement
from ...ingress.controller import NginxController
from ...ingress.locations import Location
from ...ingress.servers import Nginx, Server
from ...kube import hostnames
from ...kube.fields import at
from ...kube.objects import Json, Manifest
from . import envoy_gateway
from .draft import Draft
from .obstacles import Obstacle

LIMITS = ("limit-rps", "limit-rpm", "proxy-body-size", "affinity")
_OF_PASSWORDS = {
    **dict.fromkeys(("auth-type", "auth-secret", "auth-secret-type"), CARRIED),
    "auth-realm": Judgement(Fate.LOST, "Envoy names the URL as the realm"),
}
_OF_CERTIFICATES = {
    **dict.fromkeys(("auth-tls-secret", "auth-tls-verify-client"), CARRIED),
    "auth-tls-verify-depth": Judgement(Fate.LOST, "Envoy takes a chain of any length to the same roots"),
    "auth-tls-error-page": Judgement(Fate.LOST, "the Gateway has no error pages"),
}
_DIFFERENCES = {
    "rateLimit": (
        "rateLimit allows no burst, where nginx allows five times the rate. Each Envoy counts each rule apart, and "
        "answers 429 where nginx answers 503",
        "Raise it if one page makes more requests than that.",
    ),
    "maxBodySize": (
        "with maxBodySize Envoy reads each request whole, in memory, so no WebSocket or streamed upload works",
        "Remove it from the apps that have those.",
    ),
    "sticky": (
        "sticky has a cookie of its own, for the browser's session, so each client may change its pod once",
        "Move DNS when few sessions are open.",
    ),
    "clientCertificates": (
        "with clientCertificates a client with no certificate gets 403, and a stranger's fails the handshake, where "
        "nginx answers 400. A chain to the roots may have any length, and backends get no ssl-client-* header",
        "See that no backend reads those headers.",
    ),
}


class HostCredentials:
    """Reads a host's password and client certificates. Each must hold for all its paths."""

    def __init__(self, draft: Draft, nginx: Nginx, server: Server, *, is_secure: bool) -> None:
        self._draft = draft
        self._nginx = nginx
        self._server = server
        self.obstacles: list[Obstacle] = []
        self.fates: dict[tuple[Manifest, str], Judgement] = {}
        """The annotations that were judged here, in place of the tables."""
        is_read = draft.has_policies and not (server.is_passthrough or server.redirects_to)
        self._paths = [*server.locations, *server.hidden] if is_read else []
        self.passwords = self._passwords()
        self.roots = self._roots([*server.ingresses, *self._paths] if is_read else [], is_secure=is_secure)

    def _passwords(self) -> str | None:
        asking = [path for path in self._paths if path.get("auth-type")]
        if not asking:
            return None
        secrets = {_secret(path, "auth-secret") for path in asking}
        reason = None
        if any(path.get("auth-type") != "basic" or not path.get("auth-secret") for path in asking):
            reason = "Envoy has only basic authentication, with the users of auth-secret"
        elif len(secrets) > 1 or any(path.upstream and not (path.redirect or path in asking) for path in self._paths):
            reason = "not all of its paths ask for the same password, and `access` protects a whole host"
        return secrets.pop() if self._settle(asking, "auth-type", _OF_PASSWORDS, reason) else None

    def _roots(self, locations: list[Location], *, is_secure: bool) -> envoy_gateway.ClientRoots | None:
        asking = [location for location in locations if location.get("auth-tls-secret")]
        if not asking:
            return None
        key, *others = sorted({_secret(location, "auth-tls-secret") for location in asking})
        secret = self._draft.old.read_secret(key)
        roots, reason = envoy_gateway.read_roots(secret), None
        if others or any(location.get("auth-tls-verify-client") not in ("", "on") for location in asking):
            reason = "its client certificates are optional, off, or of several Secrets"
        elif not is_secure:
            reason = "it is served over plain HTTP, which carries no certificate"
        elif not (secret and roots):
            reason = f"the roots of its client certificates, in the Secret {key}, could not be read"
        elif any(at(secret.body, part, "ca.crl") for part in ("data", "stringData")):
            reason = f"the Secret {key} revokes client certificates, which a stack cannot do"
        # A backend that is passed the certificate may decide by it, so that annotation stays an obstacle.
        name = "auth-tls-pass-certificate-to-upstream"
        is_idle = all(location.get(name).lower() in ("", "false") for location in asking)
        fates = _OF_CERTIFICATES | ({name: Judgement(Fate.HARMLESS, "it is off")} if is_idle else {})
        return roots if self._settle(asking, "auth-tls-secret", fates, reason) else None

    def _settle(self, asking: list[Location], name: str, fates: dict[str, Judgement], reason: str | None) -> bool:
        """Record what becomes of a protection's annotations, and tell whether it is kept. `name` waives it."""
        host = self._server.host
        beneath = [other for other in self._nginx.servers if other != host and hostnames.covers(host, other)]
        reason = reason or next((f"its protection would also bind {other}" for other in beneath), None)
        if reason:
            self.obstacles.append(Obstacle(asking[0].source(name), reason, asking[0].place))
        for location in asking:
            for own, fate in fates.items():
                self.fates[location.ingress, location.source(own)] = (
                    Judgement(Fate.PROTECTION, reason) if reason else fate
                )
        return not reason

    def access(self, namespace: str) -> Json:
        """Return the `access` of the host, once it is imported. `namespace` is one of its team's."""
        access = {}
        if self.passwords:
            access["basic"] = envoy_gateway.passwords(self._draft, self.passwords, namespace)
        if self.roots:
            access["clientCertificates"] = self.roots.write(self._draft)
            self._draft.ask(*_DIFFERENCES["clientCertificates"])
        return access


def _secret(location: Location, name: str) -> str:
    written = location.get(name)
    return written if "/" in written else f"{location.ingress.namespace}/{written}"


def trusted_proxies(draft: Draft, controller: NginxController) -> list[str] | None:
    """Return the proxies whose X-Forwarded-For nginx believes. By default it believes anyone, which is not kept."""
    names, settings = ("use-forwarded-headers", "enable-real-ip"), controller.settings
    is_usual = settings.get("forwarded-for-header", "x-forwarded-for").lower() == "x-forwarded-for"
    if not (is_usual and any(map(controller.is_on, names))) or controller.is_on("use-proxy-protocol"):
        return None
    with contextlib.suppress(ValueError):
        written = settings.get("proxy-real-ip-cidr", "").split(",")
        ranges = [ipaddress.ip_network(cidr.strip(), strict=False) for cidr in written]
        if all(network.prefixlen for network in ranges):
            draft.fates |= {(None, name): CARRIED for name in (*names, "proxy-real-ip-cidr", "forwarded-for-header")}
            return list(map(str, ranges))
    return None


def limits(draft: Draft, location: Location, *, hides_clients: bool) -> Json:
    """Return the app's keys for the location's limits and affinity, and record what becomes of each annotation."""
    keys: Json = {}

    def keep(name: str, key: str, value: object, form: Any, refusal: str | None) -> None:
        try:
            pydantic.TypeAdapter(form).validate_python(value)
        except pydantic.ValidationError:
            refusal = f"{key} cannot have that value"
        if not refusal:
            keys[key] = value
            draft.ask(*_DIFFERENCES[key])
        draft.fates[location.ingress, location.source(name)] = Judgement(Fate.LOST, refusal) if refusal else CARRIED

    for name, per in (("limit-rpm", "minute"), ("limit-rps", "second")):
        if (count := location.get(name)).isdecimal():
            refusal = "all clients behind the proxy would share one limit" if hides_clients else None
            refusal = "an app has one rate limit" if "rateLimit" in keys else refusal
            keep(name, "rateLimit", {"requests": int(count), "per": per}, RateLimitConfig, refusal)
    if size := re.fullmatch(r"([1-9]\d*)([kmg]?)", location.get("proxy-body-size").lower()):
        is_streamed = (
            "GRPC" in location.get("backend-protocol").upper() or location.get("proxy-request-buffering") == "off"
        )
        refusal = "its requests are streams, which maxBodySize would hold back" if is_streamed else None
        keep("proxy-body-size", "maxBodySize", size[1] + (size[2] and f"{size[2].upper()}i"), Size, refusal)
    if location.get("affinity") == "cookie":
        keep("affinity", "sticky", True, bool, None)
        for key in location.ingress.annotations:
            if re.fullmatch(r"affinity-.*|session-cookie-.*", key.removeprefix(location.controller.prefix)):
                draft.fates[location.ingress, key] = Judgement(Fate.LOST, "sticky has no settings")
    return keys
