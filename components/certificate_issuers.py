import pulumi

from bordure import steps
from bordure.contract import Reach
from bordure.plan.model import IssuersPlan

from . import resources
from .cluster import Cluster


class CertificateIssuers(resources.Component):
    """cert-manager and the issuers. It is done when each private root exists; it waits for no ACME server."""

    roots: pulumi.Output[Reach]
    """Holds the private roots, by issuer."""
    ca_certificate: pulumi.Output[str | None]
    """The same as PEM, the default issuer's first. Only the public part."""

    def __init__(
        self, name: str, plan: IssuersPlan, cluster: Cluster, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("CertificateIssuers", name, cluster, opts)
        before: list[pulumi.Resource] = []
        if plan.restore:
            before.append(self._step("restore-certificates", plan.restore))
        if plan.release:
            release = self._release(plan.release, list(before), wait=True)
            before.append(release)
            if plan.release.adopt:
                prune = steps.PruneRelease(namespace=plan.release.namespace, name=plan.release.name)
                before.append(self._step("prune/cert-manager", prune, [release]))
        made = self._objects(plan.objects, before)
        self.roots = pulumi.Output.from_input(Reach())
        if plan.roots:
            roots = [each for each, manifest in zip(made, plan.objects, strict=True) if manifest.kind == "Certificate"]
            found = self._step("private-roots", plan.roots, made, reruns_on=[root.fingerprint for root in roots])
            self.roots = found.stdout.apply(Reach.model_validate_json)
        self.ca_certificate = self.roots.apply(lambda roots: roots.ca_certificate or None)
        self.register_outputs({"caCertificate": self.ca_certificate})
