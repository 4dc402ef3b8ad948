"""Runs one step of `up`."""

import json
from pathlib import Path

from ..cluster import helm, lookup
from ..cluster.api import ApiClient
from ..cluster.snapshot import Snapshot
from ..cluster.waiting import require_none, say, wait_for
from ..health import backends, cert_manager
from ..plan import steps
from . import app_gate, backup, gates, identity, logins, preparation, reissue, removals, selection, setup, stages


def run(cluster: ApiClient, options: steps.StepOptions, step: steps.Step) -> str | None:  # noqa: C901 (a case a step)
    """Run the step, and return the output for Pulumi to store. Raise FindingsError if it fails."""
    match step:
        case steps.IdentifyCluster():
            return identity.read_uid(cluster)
        case steps.Prepare():
            preparation.run(cluster, step)
        case steps.InstallCrds():
            setup.install_crds(cluster, options, step)
        case steps.ReclaimRelease():
            helm.reclaim(cluster, step)
        case steps.PruneRelease():
            helm.prune(cluster, step)
        case steps.AwaitCilium():
            setup.await_cilium(cluster, options, step)
        case steps.InstallChartCrds():
            setup.install_chart_crds(cluster, options, step)
        case steps.AwaitEnvoyGateway():
            setup.await_envoy_gateway(cluster, options, step)
        case steps.RestoreCertificates():
            if (file := Path(step.file)).exists():  # The file is missing until the first `bordure certs save`.
                say(f"restored: {', '.join(backup.restore(cluster, backup.read(file))) or 'nothing'}")
        case steps.SaveRoots():
            return backup.save_roots(cluster, step)
        case steps.RestoreRoots():
            backup.restore_roots(cluster, step)
        case steps.AwaitCertManager():
            wait_for(lambda: require_none(cert_manager.obstacles(cluster)), options.setup_timeout)
        case steps.ReissueCertificates():
            reissue.reissue(cluster, options, step)
            return json.dumps(step.servers)
        case steps.AwaitPolicy():
            setup.await_policy(cluster, options, step)
        case steps.SelectNamespaces():
            selection.select(cluster, options, step)
        case steps.KeepLogins():
            logins.keep(cluster, options, step)
        case steps.ProveClosed():
            logins.prove_closed(cluster, options, step)
        case steps.FindClientSettings(client=wanted):
            timeout = options.timeout if wanted.frontends else options.setup_timeout
            found = wait_for(lambda: lookup.resolve(cluster, wanted), timeout)
            for name, frontend in found.frontends.items():  # A run that fails later has no outputs.
                say(f"the Gateway {name} is at {', '.join(frontend.addresses)}")
            return found.as_text()
        case steps.ReadBackend() as backend:
            return json.dumps(wait_for(lambda: backends.describe(Snapshot(cluster), backend), options.timeout))
        case steps.ProveGateway():
            return " ".join(gates.prove_gateway(cluster, options, step))
        case steps.ProveDns():
            gates.prove_dns(cluster, options, step)
        case steps.ProveApp():
            app_gate.prove_app(cluster, options, step)
        case steps.ChangeApp():
            stages.change_app(cluster, options, step)
        case steps.KeepBackends():
            removals.keep_backends(cluster, step)
        case steps.ProveRemoval():
            removals.prove_removal(cluster, options, step)
        case steps.ProveNodePort():
            return json.dumps(gates.prove_node_port(cluster, options, step))
    return None
