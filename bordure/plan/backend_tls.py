"""The objects by which the Gateway speaks TLS to an app's backends."""

from collections.abc import Iterator
from pathlib import Path

from ..config.apps import AppConfig
from ..config.backends import BackendConfig
from ..findings import Code, Finding, Place, error
from ..kube import kinds
from ..kube.objects import Manifest
from ..routing import logins
from . import clients, metadata
from .contract import Contract
from .routes import Locate


def plan(
    key: str, app: AppConfig, contract: Contract, folder: Path, locate: Locate, labels: dict[str, str]
) -> Iterator[Manifest | Finding]:
    """Yield a CA ConfigMap and a policy for all ports of each TLS backend. `key` is the app's NAMESPACE/NAME."""
    home, _, name = key.partition("/")
    seen: dict[str, BackendConfig] = {}
    findings: list[Finding] = []
    for to, place in _backends(app, locate):
        namespace = to.namespace or home
        first = seen.setdefault(f"{namespace}/{to.service}", to)
        if first.tls != to.tls:
            message = f"the app names the Service {to.service} with different tls, which holds for the whole Service"
            fix = "Give it the same each time, or use two Services."
            findings.append(error(Code.CONFLICTING_KEYS, message, fix, place))
        elif to.tls and (namespace not in contract.namespaces or app.port):
            message = "only the team's own Services can get TLS from the Gateway, and only for HTTP"
            findings.append(error(Code.CONFLICTING_KEYS, message, "Have its owner write a BackendTLSPolicy.", place))
        elif to.tls and first is to and (pem := clients.read_bundle(folder, to.tls.ca_bundle, place, findings)):
            own = f"{name}.{to.service}-tls"
            # Pulumi deletes a changed ConfigMap before it makes the new one.
            roots = f"{own}-{metadata.digest(pem)[:6]}"
            named = [{"group": "", "kind": "ConfigMap", "name": roots}]
            validation = {"hostname": to.tls.hostname, "caCertificateRefs": named}
            spec = {"targetRefs": [{"group": "", "kind": "Service", "name": to.service}], "validation": validation}
            yield metadata.make(*kinds.CONFIG_MAP, f"{namespace}/{roots}", place, labels, data={"ca.crt": pem})
            yield metadata.make(*kinds.BACKEND_TLS_POLICY, f"{namespace}/{own}", place, labels, spec=spec)
    yield from findings


def _backends(app: AppConfig, locate: Locate) -> Iterator[tuple[BackendConfig, Place]]:
    yield from ((to, locate("to")) for to in app.to or ())
    for index, rule in enumerate(app.rules):
        yield from ((to, locate("rules", index, "to")) for to in rule.to or ())
    if app.access and app.access.auth:
        to = app.access.auth.to
        yield to, locate("access", "auth", "to")
        yield to.model_copy(update={"service": to.service + logins.TWIN_SUFFIX}), locate("access", "auth", "to")
