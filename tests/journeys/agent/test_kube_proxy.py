"""A cluster that kubeadm made with kube-proxy, which goes on running beside Cilium."""

import pytest

from bench.addresses import NODES
from bench.projects import banc_config
from tests.checks import assert_banc_works
from tests.traffic import no_request_lost

from .nodes import on

pytestmark = [pytest.mark.agent, pytest.mark.long]


def test_the_edge_comes_up_changes_and_outlives_kube_proxy(project):
    project.bench.kubeadm.start_kube_proxy()
    project.kubectl("rollout", "status", "daemonset/kube-proxy", "-n", "kube-system", "--timeout=120s")
    project.init().up()
    for node, address in NODES.items():
        assert "KUBE-SERVICES" in on(project, node, "iptables-save")
        assert_banc_works(project, address)

    config = banc_config()
    config["apps"]["podinfo"]["rules"][1]["to"] = "podinfo-v2:9898"
    project.configure(config)
    with no_request_lost(project, NODES.values(), "podinfo.banc.test", "blog.banc.test") as traffic:
        project.up()
        assert traffic.backends("podinfo.banc.test") == {"podinfo-v2"}
        project.kubectl("delete", "daemonset/kube-proxy", "-n", "kube-system", "--cascade=foreground")
    for command in ("doctor", "verify", "audit"):
        status, report = project.bordure(command, "--stack", project.stack)
        assert (status, report["findings"]) == (0, [])
