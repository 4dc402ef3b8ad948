"""Compares the Helm releases and the Gateway API's CRDs with what the stack installs or relies on."""

from collections.abc import Callable, Iterator

from ...cluster import helm, lookup
from ...cluster.api import Forbidden
from ...cluster.snapshot import FORBIDDEN, Snapshot
from ...diagnosis import prerequisites
from ...findings import Code, Finding, error, warning
from ...kube import kinds
from ...kube.objects import Manifest
from ...plan.model import Plan, Release
from .differences import Comparison, differences, summary
from .drift import PUT_BACK

# These kinds decide how a chart's programs run. Its Secrets and webhooks are rewritten in normal use.
_WATCHED = (kinds.CONFIG_MAP, kinds.DAEMON_SET, kinds.DEPLOYMENT, kinds.GATEWAY_CLASS)


def check(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    for release in plan.releases:
        try:
            record = helm.latest(snapshot.cluster, release.namespace, release.name)
        except Forbidden:
            snapshot.skip(f"the Helm release {release.namespace}/{release.name}", FORBIDDEN)
            continue
        yield from compare(release, record, plan.stack.hides)
        if record and record.status == "deployed":
            yield from _edits(snapshot, release, record)
    try:
        yield from _crds(snapshot, plan)
        # What others install is held to what `up` asks of it. A newer CRD of ours is reported above.
        yield from (found for found in prerequisites.check(snapshot.cluster, plan) if found.code != Code.CRD_DOWNGRADE)
    except Forbidden:
        snapshot.skip("the Gateway API's CRDs, and what the stack leaves others to install", FORBIDDEN)


def compare(
    release: Release, record: helm.Revision | None, is_hidden: Callable[[object], bool] = lambda _: False
) -> Iterator[Finding]:
    key, place = f"{release.namespace}/{release.name}", release.origin(())
    if record is None:
        message = f"the Helm release {key} is in the stack, and not in the cluster"
        yield error(Code.DRIFT_MISSING, message, f"{PUT_BACK}.", place, key)
        return
    found = [] if record.status == "deployed" else [f"it is {record.status}"]
    if record.chart_version.removeprefix("v") != release.version.removeprefix("v"):
        found.append(f"its version is {record.chart_version}, not {release.version}")
    differing = Comparison().between(release.values, record.values, ("values",))
    if values := [drift for drift in differing if drift.live is None or not is_hidden(drift.declared)]:
        found.append(summary(values, with_values=False))
    if found:
        message = f"the Helm release {key} differs from the stack: {'; '.join(found)}"
        fix = f"{PUT_BACK}, or copy from `helm get values {release.name} -n {release.namespace}` into the stack."
        yield error(Code.DRIFT_CHANGED, message, fix, place, key)


def _edits(snapshot: Snapshot, release: Release, record: helm.Revision) -> Iterator[Finding]:
    """Report edits to a release's objects. Pulumi compares only a release's values, so it never sees them."""
    for made in record.objects().values():
        if (kind := made.api_kind) not in _WATCHED:
            continue
        scope = {} if kind == kinds.GATEWAY_CLASS else {"namespace": made.namespace or release.namespace}
        rendered = Manifest(made.body | {"metadata": {"name": made.name, **scope}})
        manifest = f"helm get manifest {release.name} -n {release.namespace}"
        if live := snapshot.get(kind, rendered.name, rendered.namespace or None):
            if found := differences(rendered.body, live.body):
                message = f"{rendered} differs from what its Helm release made: {summary(found)}"
                fix = f"Move the change into the stack's values, or undo it with `{rendered.kubectl('edit')}`."
                fix += f" `{manifest}` shows the original."
                yield warning(Code.RELEASE_EDITED, message, fix, subject=rendered.key)
        elif snapshot.sees(kind, rendered.namespace or None, rendered.name):
            message = f"{rendered} is in the Helm release {release.name}, and not in the cluster"
            yield error(Code.DRIFT_MISSING, message, f"Apply it from `{manifest}`.", subject=rendered.key)


def _crds(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    if not plan.cilium.crds:
        return
    found = lookup.read_gateway_api(snapshot.cluster)
    place = plan.stack.place("gatewayApi")
    fix = "Run `pulumi up --refresh --replace '**::gateway-api-crds'`"
    for name in found.missing(plan.cilium_version):
        yield error(Code.DRIFT_MISSING, f"the CRD {name} is not in the cluster", f"{fix}.", place, name)
    for plural, version in found.versions.items():
        name = found.crds[plural].name
        if version != plan.gateway_api:
            message = f"the CRD {name} is of the Gateway API {version or '(unknown)'}, not {plan.gateway_api}"
            yield error(Code.DRIFT_CHANGED, message, f"{fix}; if it is newer, set gatewayApi.version.", place, name)
