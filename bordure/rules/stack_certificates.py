"""Finds keys of `tls` that name nothing, or that would have certificates issued too often."""

from collections.abc import Iterator

from ..config.load import unknown_name
from ..findings import Code, Finding, warning
from ..kube import hostnames
from ..plan.clients import LETS_ENCRYPT, acme_url
from ..plan.model import Plan


def check(plan: Plan) -> Iterator[Finding]:
    tls = plan.config.tls
    if tls.default_issuer and tls.default_issuer not in tls.issuers:
        unknown = unknown_name(
            plan.stack, ("tls", "issuers"), tls.default_issuer, tls.issuers, ("tls", "defaultIssuer")
        )
        yield from filter(None, [unknown])
    if plan.gateways and not plan.findings:
        yield from _unused(plan)
    for name, issuer in tls.issuers.items():
        if issuer.acme and acme_url(issuer.acme) == LETS_ENCRYPT["production"] and not tls.backup:
            message = (
                "a rebuilt cluster would order its certificates anew, and Let's Encrypt gives five alike in a week"
            )
            fix = "Set tls.backup to a file, and run `bordure certs save` after `up`."
            yield warning(Code.CERTIFICATES_NOT_KEPT, message, fix, plan.stack.place("tls", "issuers", name), name)


def _unused(plan: Plan) -> Iterator[Finding]:
    served = [listener.host for listener in plan.listeners if listener.protocol == "HTTPS"]
    for name, certificate in plan.config.tls.certificates.items():
        if not any(hostnames.certifies(subject, host) for subject in certificate.names for host in served):
            message = f"the certificate {name} covers no host, and is not made (its wildcard spans one label)"
            fix = "Correct its names, or remove it."
            yield warning(Code.SETTING_UNUSED, message, fix, plan.stack.place("tls", "certificates", name), name)
