from collections.abc import Mapping
from typing import Any

import pulumi

from bordure.deploy import state
from bordure.plan import steps
from bordure.plan.contract import ClientSettings
from bordure.plan.model import IssuersPlan

from . import resources
from .args import CertificateIssuersArgs
from .cluster import Cluster
from .part import PlatformComponent, formerly


class CertificateIssuers(PlatformComponent):
    """cert-manager and the issuers. It is done when each private root exists; it waits for no ACME server."""

    roots: pulumi.Output[ClientSettings]
    """Holds the private roots, by issuer."""
    ca_certificate: pulumi.Output[str | None]
    """The same as PEM, the default issuer's first. Only the public part."""

    @formerly("plan")
    def __init__(
        self,
        name: str,
        args: CertificateIssuersArgs | Mapping[str, Any] | IssuersPlan,
        cluster: Cluster,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        plan = (
            args if isinstance(args, IssuersPlan) else self._declare("CertificateIssuers", name, args, cluster).issuers
        )
        assert plan
        platform = cluster.platform
        super().__init__(
            "CertificateIssuers",
            name,
            cluster,
            resources.after(opts, platform.under(platform.pool, *platform.namespaces.values())),
        )
        before: list[pulumi.Resource] = []
        changes: list[pulumi.Input[object]] = [self._mark("ClusterIssuer")([made.body for made in plan.objects])]
        secrets = tuple(str(trust.secret) for trust in plan.roots.client.trust.values()) if plan.roots else ()
        if secrets:
            before.append(self._restore_roots(secrets))
        if plan.restore:
            before.append(self._step("restore-certificates", plan.restore, list(before)))
        if plan.release:
            release = self._release(plan.release, list(before))
            before.append(release)
            changes.append(release.status.revision)
            if plan.release.adopt:
                prune = steps.PruneRelease(namespace=plan.release.namespace, name=plan.release.name)
                before.append(self._step("prune/cert-manager", prune, [release]))
        ready = self._step("cert-manager-ready", steps.AwaitCertManager(), before, reruns_on=changes)
        made = self._objects(plan.objects, [*before, ready])
        self.roots = pulumi.Output.from_input(ClientSettings())
        if plan.roots:
            roots = [each for each, manifest in zip(made, plan.objects, strict=True) if manifest.kind == "Certificate"]
            found = self._step("private-roots", plan.roots, made, reruns_on=[root.fingerprint for root in roots])
            save = steps.SaveRoots(secrets=secrets)
            self._step(state.SAVED_ROOTS, save, [found], reruns_on=[found.stdout], is_secret=True)
            self.roots = found.stdout.apply(ClientSettings.model_validate_json)
        self.ca_certificate = self.roots.apply(lambda roots: roots.ca_certificate or None)
        platform.issuers = self
        self._finish(name, {"caCertificate": self.ca_certificate}, plan.objects)

    def _restore_roots(self, secrets: tuple[str, ...]) -> pulumi.Resource:
        """The first step prints no root. After a rebuild, `rebind` has put the saved ones into its output."""
        kept = self._step(state.KEPT_ROOTS, steps.SaveRoots(), once=True, is_secret=True)
        step = steps.RestoreRoots(secrets=secrets)
        completed = kept.stdout.apply(lambda saved: step.model_copy(update={"saved": saved}))
        return self._step("restore-roots", step, [kept], once=True, is_secret=True, completed=completed)
