"""Where an imported host gets its certificate."""

from collections.abc import Sequence

from ...kube import hostnames, kinds
from ...kube.fields import at, items_at, text_at
from ...kube.objects import Manifest
from .draft import Draft, as_name


def carry(
    draft: Draft, objects: Sequence[Manifest], host: str, secret: str | None, issuer: str | None, gateway: str
) -> str | None:
    """Give a host its certificate in the stack.

    `secret` is its old TLS Secret, and `issuer` the ClusterIssuer that an annotation names. Return the name of the
    host's own issuer, or None if a shared certificate serves it.
    """
    certificates = (manifest for manifest in objects if manifest.api_kind == kinds.CERTIFICATE)
    made = next(
        (
            certificate
            for certificate in certificates
            if f"{certificate.namespace}/{at(certificate.spec, 'secretName')}" == secret
        ),
        None,
    )
    if made and at(made.spec, "issuerRef", "kind") == "ClusterIssuer":
        issuer = text_at(made.spec, "issuerRef", "name")
    if secret and not issuer:
        draft.use_secret(secret, host, draft.gateway_namespace(gateway))
        return None
    known = next(
        (manifest for manifest in objects if manifest.api_kind == kinds.CLUSTER_ISSUER and manifest.name == issuer),
        None,
    )
    is_own_ca = bool(known and known.is_planned and at(known.spec, "ca"))
    name = draft.use_issuer(issuer, {"privateCa": {}} if is_own_ca else None)
    solvers = items_at(known and known.body, "spec", "acme", "solvers")
    if issuer and (known is None or (solvers and not any(at(solver, "dns01") for solver in solvers))):
        message = f"if the ClusterIssuer {issuer} uses HTTP-01, its solver may name the old controller or listener"
        draft.ask(message, "Before DNS moves, give it DNS-01, or a gatewayHTTPRoute solver on the listener `http`.")
    names = [str(dns_name) for dns_name in items_at(made and made.body, "spec", "dnsNames")]
    if (
        made
        and any(dns_name.startswith("*.") for dns_name in names)
        and any(hostnames.certifies(dns_name, host) for dns_name in names)
    ):
        draft.config["tls"].setdefault("certificates", {})[as_name(made.name)] = {"names": names, "issuer": name}
        return None
    return name
