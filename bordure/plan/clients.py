"""Plans what verifies each certificate, and how each Gateway is reached."""

from collections.abc import Iterator
from pathlib import Path

from ..config.load import Stack
from ..config.platform import GatewayConfig
from ..config.tls import AcmeConfig
from ..controllers.cilium.install import declared_setup, is_pooled
from ..findings import Code, Finding, FindingsError, Place, error
from .contract import ClientSettings, Frontend, Trust

LETS_ENCRYPT = {
    "production": "https://acme-v02.api.letsencrypt.org/directory",
    "staging": "https://acme-staging-v02.api.letsencrypt.org/directory",
}


def acme_url(acme: AcmeConfig) -> str:
    return LETS_ENCRYPT.get(acme.server, acme.server)


def root_secret(issuer: str) -> str:
    return f"{issuer}-root"


def read_bundle(folder: Path, file: str, place: Place) -> str:
    """Return the certificates of a PEM file and nothing else, so that no key in it reaches the state."""
    from cryptography import x509  # Slow to import, and most stacks have no bundle.
    from cryptography.hazmat.primitives.serialization import Encoding

    try:
        certificates = x509.load_pem_x509_certificates((folder / file).read_bytes())
    except (OSError, ValueError, x509.InvalidVersion) as problem:
        reason = problem.strerror if isinstance(problem, OSError) else "it holds no PEM certificate"
        fix = "Name a PEM file with the CA's certificate, relative to the project's folder."
        message = f"cannot read {file}: {reason}"
        raise FindingsError(error(Code.BAD_CA_BUNDLE, message, fix, place)) from problem
    return "".join(certificate.public_bytes(Encoding.PEM).decode() for certificate in certificates)


def plan_client_settings(stack: Stack) -> tuple[ClientSettings, list[Finding]]:
    trust: dict[str, Trust] = {}
    findings: list[Finding] = []
    for name, default, bundle, path in _sources(stack):
        try:
            trust[name] = (
                Trust(pem=read_bundle(stack.folder, bundle, stack.place(*path, "caBundle"))) if bundle else default
            )
        except FindingsError as unreadable:
            trust[name] = default
            findings += unreadable.findings
    frontends = {name: _frontend(stack, name, gateway) for name, gateway in stack.config.gateways.items()}
    return ClientSettings(frontends=frontends, trust=trust, cilium_namespace=stack.config.cilium.namespace), findings


def _sources(stack: Stack) -> Iterator[tuple[str, Trust, str | None, tuple[str, ...]]]:
    tls = stack.config.tls
    for name, issuer in tls.issuers.items():
        default = Trust(
            secret=f"{tls.cert_manager.namespace}/{root_secret(name)}" if issuer.private_ca else None,
            staging=issuer.acme is not None and acme_url(issuer.acme) == LETS_ENCRYPT["staging"],
        )
        yield name, default, issuer.ca_bundle, ("tls", "issuers", name)
    for name, certificate in tls.certificates.items():
        if certificate.secret:
            yield f"secret/{name}", Trust(), certificate.ca_bundle, ("tls", "certificates", name)


def is_behind_proxy(stack: Stack, name: str) -> bool:
    """Tell whether this Gateway's connections may come from something other than the client."""
    config, gateway = stack.config, stack.config.gateways[name]
    is_direct = config.exposition.host_network or is_pooled(config, gateway)
    return not is_direct or is_behind_http_proxy(stack, name)


def is_behind_http_proxy(stack: Stack, name: str) -> bool:
    """Tell whether, by the stack, something reads the requests before Cilium does or in its place."""
    config, is_plain = stack.config, stack.config.gateways[name].http == "serve"
    return not config.controller(name).has_allow_lists or is_plain or bool(declared_setup(config).hiding_clients)


def _frontend(stack: Stack, name: str, gateway: GatewayConfig) -> Frontend:
    exposition, nodes = stack.config.exposition, stack.config.cluster.nodes
    declared = (gateway.address,) if gateway.address else ()
    frontend = Frontend(namespace=gateway.namespace, name=name, via="controller", addresses=declared)
    if not stack.config.controller(name).follows_exposition:
        return frontend
    if exposition.host_network:
        update = {"via": "hostNetwork", "addresses": nodes, "node_selector": exposition.node_selector.match_labels}
        return frontend.model_copy(update=update)
    if gateway.service.type == "NodePort":
        return frontend.model_copy(update={"via": "nodePort", "addresses": nodes})
    return frontend.model_copy(update={"via": "loadBalancer"})
