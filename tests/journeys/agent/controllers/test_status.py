"""`bordure status`, and `bordure map` of a cluster, on both controllers."""

import datetime
import subprocess

import pytest

from tests.traffic import steady_traffic

from .two_controllers import BASIC, CILIUM, ENVOY, INSIDER, LIMITED, OFFICE, SHOP, SIGNED_IN

pytestmark = pytest.mark.agent


def by_host(report):
    return {host["host"]: host for host in report["hosts"]}


def test_status_counts_each_hosts_requests(both_controllers):
    edge, failing = both_controllers, f"https://{BASIC}/status/500?[1-600]"
    options = "--silent", "--cacert", "ca.pem", "--rate", "10/s", "--connect-to", f"::{ENVOY}:", *SIGNED_IN
    with (
        steady_traffic(edge, [CILIUM], SHOP, pause=0.1),
        edge.bench.popen("curl", *options, failing, cwd=edge.folder, stdout=subprocess.DEVNULL) as client,
    ):
        try:
            code, report = edge.bordure("status", "--stack", "banc", "--seconds", "2")
        finally:
            client.terminate()
    hosts = by_host(report)
    assert (code, report["notChecked"]) == (0, []), report["findings"]
    assert 2 < hosts[SHOP]["requestsPerSecond"] < 25 and hosts[SHOP]["errorRate"] == 0
    assert 2 < hosts[BASIC]["requestsPerSecond"] < 13 and hosts[BASIC]["errorRate"] == 1
    assert [hosts[name]["countsShared"] for name in (SHOP, BASIC)] == [False, True]
    assert (hosts[LIMITED]["requestsPerSecond"], hosts[LIMITED]["errorRate"]) == (0, None)
    assert {(host["team"], host["health"]) for host in hosts.values()} == {("shop", "answers")}
    assert (hosts[SHOP]["protection"], hosts[OFFICE]["protection"]) == (None, f"clients in {INSIDER}/32")
    end = edge.get("certificate", SHOP, "gateway")["status"]["notAfter"]
    assert hosts[SHOP]["certificateEnd"] == datetime.datetime.fromisoformat(end).isoformat()


@pytest.mark.long
def test_a_team_sees_the_same_of_its_hosts_but_for_the_counts(both_controllers):
    edge = both_controllers
    hosts = by_host(edge.bordure("status", "--stack", "banc", "--seconds", "1")[1])
    as_team = {"KUBECONFIG": str(edge.bench.kubeconfig_for("ann", ["shop"]))}
    code, report = edge.bordure("status", "--team", "shop", env=as_team)
    alike = ("health", "backends", "certificateEnd")
    assert code == 0 and "teams.NAME.metrics" in str(report["notChecked"])
    for name, host in by_host(report).items():
        assert [host[key] for key in alike] == [hosts[name][key] for key in alike]
        assert (host["requestsPerSecond"], bool(host["protection"])) == (None, bool(hosts[name]["protection"]))
    assert by_host(report).keys() == hosts.keys()


@pytest.mark.long
def test_the_map_of_the_cluster_is_that_of_its_stack(both_controllers):
    running, declared = (both_controllers.bordure("map", *argv)[1]["hosts"] for argv in ([], ["--stack", "banc"]))
    assert running == declared
    as_team = {"KUBECONFIG": str(both_controllers.bench.kubeconfig_for("ann", ["shop"]))}
    code, own = both_controllers.bordure("map", "--team", "shop", env=as_team)
    assert (code, own["notes"]) == (0, [])
    assert [(host["host"], host["backends"]) for host in own["hosts"]] == [
        (host["host"], host["backends"]) for host in declared if host["team"]
    ]
