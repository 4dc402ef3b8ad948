"""Runs one step of `up`."""

import json
import typing
from pathlib import Path

from .. import steps
from . import backends, backup, gates, identity, reach, releases, setup
from .cluster import Cluster
from .waiting import say, wait_for

_MODELS = {model.__name__: model for model in typing.get_args(steps.Step)}


def run(vantage: steps.Vantage, kind: str, step: str) -> str:
    """`step` is the JSON of a step of that class. Gives what Pulumi stores, or raises FindingsError."""
    return _run(Cluster(vantage.context), vantage, _MODELS[kind].model_validate_json(step)) or ""


def _run(cluster: Cluster, vantage: steps.Vantage, step: steps.Step) -> str | None:  # noqa: C901 (a case a step)
    match step:
        case steps.IdentifyCluster():
            return identity.read_uid(cluster)
        case steps.InstallCrds():
            setup.install_crds(cluster, vantage, step)
        case steps.ReclaimRelease():
            releases.reclaim(cluster, step)
        case steps.PruneRelease():
            releases.prune(cluster, step)
        case steps.AwaitCilium():
            setup.await_cilium(cluster, vantage, step)
        case steps.RestoreCertificates():
            _restore(cluster, Path(step.file))
        case steps.AwaitPolicy():
            setup.await_policy(cluster, vantage, step)
        case steps.FindReach(reach=wanted):
            timeout = vantage.timeout if wanted.entrances else vantage.setup_timeout
            return wait_for(lambda: reach.settle(cluster, wanted), timeout).as_text()
        case steps.ReadBackend() as lookup:
            return wait_for(lambda: backends.describe(cluster, lookup), vantage.timeout)
        case steps.ProveGateway():
            gates.prove_gateway(cluster, vantage, step)
        case steps.ProveApp():
            gates.prove_app(cluster, vantage, step)
        case steps.ProveNodePort():
            return json.dumps(gates.prove_node_port(cluster, vantage, step))
    return None


def _restore(cluster: Cluster, file: Path) -> None:
    if file.exists():  # Before the first `bordure certs save`, it does not.
        say(f"restored: {', '.join(backup.restore(cluster, backup.read(file))) or 'nothing'}")
