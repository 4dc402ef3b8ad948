"""The Helm releases and the Gateway API's CRDs, against what the stack installs or relies on."""

from collections.abc import Iterator

from ...findings import Finding, error, warning
from ...objects import GATEWAY_GROUP, Manifest
from ...plan.model import Plan, Release
from .. import installation, kinds, releases
from ..cluster import Forbidden, Kind
from ..preflight import existing
from ..snapshot import FORBIDDEN, Snapshot
from . import defaults, listing
from .differences import Comparison, summary
from .drift import PUT_BACK

# What decides how a chart's programs run. Its Secrets and webhooks are rewritten in normal use.
_WATCHED = (kinds.CONFIG_MAP, kinds.DAEMON_SET, kinds.DEPLOYMENT, kinds.GATEWAY_CLASS)


def check(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    for release in plan.releases:
        try:
            record = releases.latest(snapshot.cluster, release.namespace, release.name)
        except Forbidden:
            snapshot.skip(f"the Helm release {release.namespace}/{release.name}", FORBIDDEN)
            continue
        yield from compare(release, record)
        if record and record.status == "deployed":
            yield from _edits(snapshot, release, record)
    try:
        yield from _crds(snapshot, plan)
        # What others install is held to what `up` asks of it. A newer CRD of ours is reported above.
        yield from (found for found in existing.check(snapshot.cluster, plan) if found.code != "crd-downgrade")
    except Forbidden:
        snapshot.skip("the Gateway API's CRDs, and what the stack leaves others to install", FORBIDDEN)


def compare(release: Release, record: releases.Revision | None) -> Iterator[Finding]:
    key, place = f"{release.namespace}/{release.name}", release.origin(())
    if record is None:
        message = f"the Helm release {key} is in the stack, and not in the cluster"
        yield error("drift-missing", message, f"{PUT_BACK}.", place, key)
        return
    found = [] if record.status == "deployed" else [f"it is {record.status}"]
    if record.chart_version.removeprefix("v") != release.version.removeprefix("v"):
        found.append(f"its version is {record.chart_version}, not {release.version}")
    if values := list(Comparison().between(release.values, record.values, ("values",))):
        found.append(summary(values, with_values=False))
    if found:
        message = f"the Helm release {key} differs from the stack: {'; '.join(found)}"
        fix = f"{PUT_BACK}, or copy from `helm get values {release.name} -n {release.namespace}` into the stack."
        yield error("drift-changed", message, fix, place, key)


def _edits(snapshot: Snapshot, release: Release, record: releases.Revision) -> Iterator[Finding]:
    """Pulumi compares a release's values alone, so it never sees these."""
    for body in record.objects().values():
        kind = Kind.of(body)
        if kind not in _WATCHED:
            continue
        scope = (
            {} if kind == kinds.GATEWAY_CLASS else {"namespace": body["metadata"].get("namespace", release.namespace)}
        )
        rendered = Manifest(body | {"metadata": {"name": body["metadata"]["name"], **scope}})
        question = (rendered.namespace or None, rendered.name)
        manifest = f"helm get manifest {release.name} -n {release.namespace}"
        if live := snapshot.get(kind, rendered.name, rendered.namespace or None):
            if found := defaults.differences(rendered.body, live.body):
                message = f"{rendered} differs from what its Helm release made: {summary(found)}"
                fix = f"Move the change into the stack's values, or undo it with `{listing.kubectl('edit', rendered)}`."
                yield warning("release-edited", message, f"{fix} `{manifest}` shows the original.", object=rendered.key)
        elif snapshot.sees(kind, *question):
            message = f"{rendered} is in the Helm release {release.name}, and not in the cluster"
            yield error("drift-missing", message, f"Apply it from `{manifest}`.", object=rendered.key)


def _crds(snapshot: Snapshot, plan: Plan) -> Iterator[Finding]:
    if not plan.cilium.crds:
        return
    found = installation.read_gateway_api(snapshot.cluster).crds
    place = plan.stack.place("gatewayApi")
    fix = "Run `pulumi up --refresh --replace '**::gateway-api-crds'`"
    for plural in installation.needed_crds(plan.cilium_version):
        if plural not in found:
            name = f"{plural}.{GATEWAY_GROUP}"
            yield error("drift-missing", f"the CRD {name} is not in the cluster", f"{fix}.", place, name)
    for crd in found.values():
        name, version = kinds.key(crd), kinds.annotation(crd, f"{GATEWAY_GROUP}/bundle-version")
        if version != plan.gateway_api:
            message = f"the CRD {name} is of the Gateway API {version or '(unknown)'}, not {plan.gateway_api}"
            yield error("drift-changed", message, f"{fix}; if it is newer, set gatewayApi.version.", place, name)
