"""Runs one step for Pulumi: `python -m bordure.live VANTAGE KIND < STEP`.

The result goes to stdout, which Pulumi stores. Progress and findings go to stderr.
"""

import json
import sys
import typing
from pathlib import Path

from .. import steps
from ..findings import FindingsError
from . import backends, gates, identity, reach, releases, setup
from .cluster import Cluster
from .waiting import wait_for


def run(cluster: Cluster, vantage: steps.Vantage, step: steps.Step) -> str | None:  # noqa: C901 (a case a step)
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
    from . import backup  # It brings the whole plan, which no other step needs.

    if file.exists():  # Before the first `bordure certs save`, it does not.
        print(f"restored: {', '.join(backup.restore(cluster, backup.read(file))) or 'nothing'}", file=sys.stderr)


def main(vantage_text: str, kind: str) -> int:
    vantage = steps.Vantage.model_validate_json(vantage_text)
    model = next(model for model in typing.get_args(steps.Step) if model.__name__ == kind)
    try:
        print(
            run(Cluster(vantage.context), vantage, model.model_validate_json(sys.stdin.buffer.read())) or "",
            end="",
        )
    except FindingsError as failure:
        print(failure, file=sys.stderr)
        return failure.exit_code
    return 0


if __name__ == "__main__":
    raise SystemExit(main(*sys.argv[1:]))
