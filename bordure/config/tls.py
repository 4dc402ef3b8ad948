"""The section that describes cert-manager, the issuers and the shared certificates."""

from typing import Annotated, ClassVar

import pydantic
from pydantic import Field

from .. import upstream
from ..findings import Code
from ..kube.objects import Json
from . import fields
from .fields import Name, ObjectName, Section, Text

AcmeServer = Annotated[
    str,
    fields.matching(
        r"staging|production|https://\S+", "an ACME server", "Write staging, production or an https:// URL."
    ),
]
Email = Annotated[str, fields.matching(r"[^@\s]+@[^@\s]+", "an email address", "Write NAME@DOMAIN, or remove it.")]


class CertManagerConfig(Section):
    install: bool = True
    """False where someone else installs it."""
    adopt: bool = False
    """Take over a Helm release that this stack did not install."""
    version: fields.TagVersion = upstream.CERT_MANAGER
    """The chart's version."""
    namespace: Name = "cert-manager"
    """Where it runs, and keeps the Secrets of ClusterIssuers."""
    values: Json = Field(default_factory=dict)
    """Helm values, merged over bordure's."""


class PrivateCaConfig(Section):
    pass


class AcmeConfig(Section):
    email: Email | None = None
    """The contact of the ACME account."""
    server: AcmeServer
    """Let's Encrypt's `staging` or `production`, or the URL of a directory."""
    server_ca_bundle: Text | None = None
    """A PEM file that verifies the ACME server's own HTTPS, where the system's roots do not."""
    dns01: Json | None = Field(None, alias="dns01")
    """A cert-manager DNS-01 solver, as it is. Without it, challenges go through port 80."""

    if_empty: ClassVar = {"dns01": {}}


class ExistingIssuerConfig(Section):
    name: ObjectName
    """Its name."""
    kind: Text = "ClusterIssuer"
    """An `Issuer` must be in the Gateway's namespace."""
    group: ObjectName = "cert-manager.io"
    """The API group of an external issuer."""


class IssuerConfig(Section):
    private_ca: PrivateCaConfig | None = None
    """A root that is made in the cluster, and exported as `caCertificate`."""
    acme: AcmeConfig | None = None
    """Let's Encrypt, or another ACME server."""
    existing: ExistingIssuerConfig | None = None
    """An issuer that the cluster already has."""
    ca_bundle: Text | None = None
    """A PEM file with the roots that its certificates chain to. By default, the system's."""

    if_empty: ClassVar = {"privateCa": {}}

    def check(self) -> None:
        self.require_one_of("private_ca", "acme", "existing")
        self.refuse_together("private_ca", "ca_bundle", fix="Remove caBundle: a private CA is its own root.")

    @property
    def uses_http01(self) -> bool:
        return self.acme is not None and self.acme.dns01 is None


class SharedCertificateConfig(Section):
    names: Annotated[tuple[fields.Hostname, ...], Field(min_length=1)]
    """It serves every host that these names cover, whatever the team."""
    issuer: Name | None = None
    """By default, `defaultIssuer`."""
    secret: ObjectName | None = None
    """A TLS Secret that you put in the Gateway's namespace, in place of an issuer."""
    ca_bundle: Text | None = None
    """With `secret`: a PEM file with the roots that it chains to. By default, the system's."""

    def check(self) -> None:
        self.refuse_together("secret", "issuer", fix="Keep secret if you bring the certificate, else issuer.")
        if self.ca_bundle and not self.secret:
            raise fields.Mistake("caBundle goes with secret", "Move caBundle to the issuer.", Code.CONFLICTING_KEYS)


class HstsConfig(Section):
    max_age: Annotated[
        str, pydantic.BeforeValidator(str), fields.matching(r"\d{1,9}[smhd]?", "a time", "Write one such as 365d.")
    ] = "365d"
    """How long browsers refuse plain HTTP for a host: seconds, or a number with m, h or d."""
    include_subdomains: bool = False
    """Also for every name beneath the host, whoever serves it."""
    preload: bool = False
    """Allows browsers to ship with that rule."""

    @property
    def header(self) -> str:
        seconds = int(self.max_age.rstrip("smhd")) * {"m": 60, "h": 3600, "d": 86400}.get(self.max_age[-1], 1)
        flags = {"includeSubDomains": self.include_subdomains, "preload": self.preload}
        return "; ".join([f"max-age={seconds}", *(flag for flag, is_on in flags.items() if is_on)])


def _default_issuers() -> dict[str, IssuerConfig]:
    return {"bordure-ca": IssuerConfig.model_validate({"privateCa": {}})}


class TlsConfig(Section):
    cert_manager: CertManagerConfig = Field(default_factory=CertManagerConfig)
    """cert-manager itself."""
    issuers: dict[Name, IssuerConfig] = Field(default_factory=_default_issuers)
    """By default, one private CA named `bordure-ca`."""
    default_issuer: Name | None = None
    """Required with several issuers."""
    certificates: dict[Name, SharedCertificateConfig] = Field(default_factory=dict)
    """Certificates that several hosts use, or that you bring."""
    backup: Text | None = None
    """The file that `bordure certs save` writes, and from which `up` restores a new cluster."""
    hsts: Annotated[HstsConfig | None, fields.switch(HstsConfig)] = None
    """`true` or a section: apps' routes send Strict-Transport-Security."""
