"""What every Gateway rests on: the controllers, the address pool and the issuers."""

import pulumi
from pulumi_kubernetes.helm import v3 as helm

from bordure.deploy import state
from bordure.plan import steps
from bordure.plan.contract import ClientSettings
from bordure.plan.model import CiliumPlan, EnvoyGatewayPlan, IssuersPlan, PoolPlan

from .._connection import Connection
from .._planned import Planned
from .._resources import Options, fingerprint
from .._secrecy import Mark
from .base import Component, printed


class CiliumPart(Component[CiliumPlan]):
    fingerprint: pulumi.Output[str]
    """This changes whenever Cilium does."""

    def __init__(self, name: str, planned: Planned[CiliumPlan], connection: Connection, opts: Options) -> None:
        super().__init__("CiliumRelease", name, planned, connection, opts)
        outline = planned.outline
        done: list[pulumi.Resource] = []
        changes: list[pulumi.Input[object]] = [outline.crds.version if outline.crds else None]
        if outline.crds:
            if outline.crds.experimental:
                changes.append("experimental")
            done.append(self._step("gateway-api-crds", lambda plan: plan.crds))
        if outline.release:
            release = self._release(lambda plan: plan.release, list(done), keep=outline.keep)
            done.append(release)
            changes.append(_revision(release))
        elif not outline.host_network:
            changes.append("loadBalancer")  # The step must also see a move through that Cilium's owner has begun.
        ready = self._step("cilium-ready", lambda plan: plan.ready, done, reruns_on=changes)
        self.fingerprint = fingerprint([*changes, ready.id])
        self.register_outputs({})


class EnvoyGatewayPart(Component[EnvoyGatewayPlan]):
    fingerprint: pulumi.Output[str]
    """This changes whenever Envoy Gateway does."""

    def __init__(self, name: str, planned: Planned[EnvoyGatewayPlan], connection: Connection, opts: Options) -> None:
        super().__init__("EnvoyGatewayRelease", name, planned, connection, opts)
        outline = planned.outline
        done: list[pulumi.Resource] = []
        changes: list[pulumi.Input[object]] = []
        if outline.gateway_api:
            done.append(self._step("gateway-api-crds", lambda plan: plan.gateway_api))
        if outline.release:
            done.append(self._step("envoy-gateway-crds", lambda plan: plan.crds))
            release = self._release(lambda plan: plan.release, list(done))
            done.append(release)
            changes.append(_revision(release))
        ready = self._step("envoy-gateway-ready", lambda plan: plan.ready, done, reruns_on=changes)
        self.fingerprint = fingerprint([*changes, ready.id])
        self.register_outputs({})


class PoolPart(Component[PoolPlan]):
    fingerprint: pulumi.Output[str]
    """This changes whenever the pool or its announcement does."""

    def __init__(self, name: str, planned: Planned[PoolPlan], connection: Connection, opts: Options) -> None:
        super().__init__("LbIpamPool", name, planned, connection, opts)
        self.fingerprint = fingerprint(made.fingerprint for made in self._objects(planned.outline.objects))
        self.register_outputs({})


class IssuersPart(Component[IssuersPlan]):
    roots: pulumi.Output[ClientSettings]
    """These settings hold the private roots, by issuer."""
    ca_certificate: pulumi.Output[str | None]
    """The certificates of the private roots as PEM, the default issuer's first."""

    def __init__(self, name: str, planned: Planned[IssuersPlan], connection: Connection, opts: Options) -> None:
        super().__init__("CertificateIssuers", name, planned, connection, opts)
        outline = planned.outline
        before: list[pulumi.Resource] = []
        changes = [self._marked(lambda plan: [made.body for made in plan.objects], "ClusterIssuer")]
        secrets = tuple(str(trust.secret) for trust in outline.roots.client.trust.values()) if outline.roots else ()
        if secrets:
            before.append(self._restore_roots(secrets))
        if outline.restore:
            before.append(self._step("restore-certificates", lambda plan: plan.restore, list(before)))
        if outline.release:
            release = self._release(lambda plan: plan.release, list(before))
            before.append(release)
            changes.append(_revision(release))
            if outline.release.adopt:
                prune = steps.PruneRelease(namespace=outline.release.namespace, name=outline.release.name)
                before.append(self._step("prune/cert-manager", lambda _: prune, [release]))
        ready = self._step("cert-manager-ready", lambda _: steps.AwaitCertManager(), before, reruns_on=changes)
        # An issuer that comes before its root's Secret reports a failure, which the provider prints as a warning.
        signers = [manifest for manifest in outline.objects if outline.roots and "ca" in manifest.spec]
        made = {other: self._object(other, [*before, ready]) for other in outline.objects if other not in signers}
        self.roots = pulumi.Output.from_input(ClientSettings())
        if outline.roots:
            roots = [made[manifest].fingerprint for manifest in made if manifest.kind == "Certificate"]
            found = self._step("private-roots", lambda plan: plan.roots, list(made.values()), reruns_on=roots)
            self._objects(signers, [found])
            save = steps.SaveRoots(secrets=secrets)
            self._step(state.SAVED_ROOTS, lambda _: save, [found], reruns_on=[found.stdout], is_secret=True)
            self.roots = printed(found, "{}").apply(ClientSettings.model_validate_json)
        self.ca_certificate = self.roots.apply(lambda roots: roots.ca_certificate or None)
        self.register_outputs({"caCertificate": self.ca_certificate})

    def _restore_roots(self, secrets: tuple[str, ...]) -> pulumi.Resource:
        """The first step prints no root. After a rebuild, `rebind` has put the saved ones into its output."""
        kept = self._step(state.KEPT_ROOTS, lambda _: steps.SaveRoots(), once=True, is_secret=True)
        mark = Mark(self.planned.secrecy, is_always_secret=True)
        stdin = printed(kept, "").apply(lambda saved: steps.RestoreRoots(secrets=secrets, saved=saved).as_text())
        return self._command("restore-roots", "RestoreRoots", mark(stdin), mark, [kept], once=True)


def _revision(release: helm.Release) -> pulumi.Output[int | None]:
    return release.status.apply(lambda status: status.revision if status else None)
