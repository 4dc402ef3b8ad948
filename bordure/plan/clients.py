"""Plans what verifies each certificate, and how each Gateway is reached."""

import dataclasses
from pathlib import Path

from ..config.load import Stack
from ..config.platform import GatewayConfig
from ..config.tls import AcmeConfig
from ..controllers.cilium.install import declared_setup, is_pooled
from ..controllers.envoy_gateway.install import proxy
from ..findings import Code, Finding, FindingsError, Place, error
from ..kube import yamlfile
from .contract import ClientSettings, Frontend, Trust

LETS_ENCRYPT = {
    "production": "https://acme-v02.api.letsencrypt.org/directory",
    "staging": "https://acme-staging-v02.api.letsencrypt.org/directory",
}


def acme_url(acme: AcmeConfig) -> str:
    return LETS_ENCRYPT.get(acme.server, acme.server)


def root_secret(issuer: str) -> str:
    return f"{issuer}-root"


def read_bundle(folder: Path, file: str, place: Place, findings: list[Finding]) -> str | None:
    """Return a PEM file's certificates alone, so that no key in it reaches the state, or None with a finding."""
    from cryptography import x509  # Slow to import, and most stacks have no bundle.
    from cryptography.hazmat.primitives.serialization import Encoding

    try:
        certificates = x509.load_pem_x509_certificates((folder / file).read_bytes())
    except (OSError, ValueError, x509.InvalidVersion) as problem:
        reason = problem.strerror if isinstance(problem, OSError) else "it holds no PEM certificate"
        fix = "Name a PEM file with the CA's certificate, relative to the project's folder."
        findings.append(error(Code.BAD_CA_BUNDLE, f"cannot read {file}: {reason}", fix, place))
        return None
    return "".join(certificate.public_bytes(Encoding.PEM).decode() for certificate in certificates)


def read_text(folder: Path, file: str, place: Place) -> str:
    """Return the text of a file that the config names at this place. Raise FindingsError if it cannot be read."""
    try:
        return yamlfile.read_text(folder / file, file).replace("\r\n", "\n")
    except FindingsError as unreadable:
        found = unreadable.findings[0]
        raise FindingsError(dataclasses.replace(found, message=f"{file}: {found.message}", place=place)) from None


def plan_client_settings(stack: Stack, findings: list[Finding]) -> ClientSettings:
    def from_bundle(file: str | None, *path: str) -> Trust | None:
        pem = file and read_bundle(stack.folder, file, stack.place("tls", *path, "caBundle"), findings)
        return Trust(pem=pem) if pem else None

    tls = stack.config.tls
    trust: dict[str, Trust] = {}
    for name, issuer in tls.issuers.items():
        trust[name] = from_bundle(issuer.ca_bundle, "issuers", name) or Trust(
            secret=f"{tls.cert_manager.namespace}/{root_secret(name)}" if issuer.private_ca else None,
            staging=issuer.acme is not None and acme_url(issuer.acme) == LETS_ENCRYPT["staging"],
        )
    for name, certificate in tls.certificates.items():
        if certificate.secret:
            trust[f"secret/{name}"] = from_bundle(certificate.ca_bundle, "certificates", name) or Trust()
    frontends = {name: _frontend(stack, name, gateway) for name, gateway in stack.config.gateways.items()}
    return ClientSettings(frontends=frontends, trust=trust, cilium_namespace=stack.config.cilium.namespace)


def is_behind_proxy(stack: Stack, name: str) -> bool:
    """Tell whether this Gateway's connections may come from something other than the client."""
    config, gateway = stack.config, stack.config.gateways[name]
    if gateway.trusted_proxies is not None:
        return False
    is_direct = config.controller(name).listens_on_nodes or is_pooled(config, gateway)
    return not is_direct or is_behind_http_proxy(stack, name)


def is_behind_http_proxy(stack: Stack, name: str) -> bool:
    """Tell whether, by the stack, something reads the requests before a known controller does, or in its place."""
    config, gateway, controller = stack.config, stack.config.gateways[name], stack.config.controller(name)
    if gateway.http == "serve" or gateway.trusted_proxies:
        return True
    return not (controller.has_policies or (controller.has_allow_lists and not declared_setup(config).hiding_clients))


def _frontend(stack: Stack, name: str, gateway: GatewayConfig) -> Frontend:
    exposition, nodes = stack.config.exposition, stack.config.cluster.nodes
    declared = (gateway.address,) if gateway.address else ()
    controller, envoys = stack.config.controller(name), proxy(stack.config, name)
    frontend = Frontend(namespace=gateway.namespace, name=name, via="controller", addresses=declared, proxy=envoys)
    if not (controller.listens_on_nodes or controller.has_own_service):
        return frontend
    if controller.listens_on_nodes:
        update = {"via": "hostNetwork", "addresses": nodes, "node_selector": exposition.node_selector.match_labels}
        return frontend.model_copy(update=update)
    if gateway.service.type == "NodePort":
        return frontend.model_copy(update={"via": "nodePort", "addresses": nodes})
    return frontend.model_copy(update={"via": "loadBalancer"})
