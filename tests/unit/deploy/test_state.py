"""What follows from a state and a plan alone. The states here are written after those of the bench."""

import json

import pytest
from click.testing import CliRunner

from bench.projects import minimal_config, write_stack
from bordure.cli import main
from bordure.cli.inputs import read_plan
from bordure.deploy import transitions
from bordure.deploy.state import RELEASE, State
from bordure.kube.addresses import read_blocks
from bordure.kube.objects import Manifest
from tests.project import NODE

from .backends import document, resource, step

EDGE_PROVIDER = "urn:pulumi:banc::bordure::pulumi:providers:kubernetes::cluster::1"
OTHER_PROVIDER = "urn:pulumi:banc::bordure::pulumi:providers:kubernetes::staging::2"
POOL = {"lbIpam": {"blocks": ["192.0.2.100-192.0.2.110"]}}


def state_of(*resources):
    return State(document(resources))


@pytest.fixture
def change(tmp_path):
    """The findings for going from some sections of config to others."""

    def plan(sections):
        write_stack(tmp_path, minimal_config(teams={"demo": {"hosts": ["a.banc.test"]}}) | sections)
        return read_plan("banc", tmp_path)

    def findings(before, after):
        old = plan(before)
        release = old.cilium.release
        inputs = {key: getattr(release, key) for key in ("name", "namespace", "version", "values")}
        made = [resource(RELEASE, "cilium", "CiliumRelease", inputs=inputs, retainOnDelete=old.cilium.keep)]
        made.append(resource(RELEASE, "cert-manager", "CertificateIssuers"))
        for name in old.gateways:
            frontend = old.client.frontends[name]
            settled = frontend.model_copy(update={"addresses": frontend.addresses or (NODE,)})
            client = old.client.model_copy(update={"frontends": {name: settled}})
            made.append(step(f"address/{name}", "PlatformGateway", client.as_text()))
        for each in old.pool.objects if old.pool else ():
            made.append(resource(f"kubernetes:{each.body['apiVersion']}:{each.kind}", each.name, "LbIpamPool"))
        return [str(finding) for finding in transitions.check(plan(after), state_of(*made))]

    return findings


def cilium(**settings):
    return {"cilium": {"version": "1.20.5", **settings}}


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (cilium(version="1.19.11"), {}, "going from Cilium 1.19.11 to 1.20.5 restarts Envoy"),
        ({}, cilium(values={"envoy": {"idleTimeoutDurationSeconds": 30}}), "can restart Envoy"),
        (cilium(envoy="embedded"), cilium(envoy="embedded", values={"debug": {"enabled": True}}), "can restart Envoy"),
        ({}, {"gateways": {"public": {}}}, f"shared will be deleted, and stops answering at {NODE}"),
        ({}, cilium(namespace="cilium"), "cilium.namespace: error[release-moved]"),
        (cilium(onDestroy="remove"), cilium(install=False), "error[release-removed]"),
        ({}, {"tls": {"certManager": {"install": False}}}, "warning[release-removed]"),
    ],
)
def test_what_a_change_would_cut(change, before, after, said):
    (finding,) = change(before, after)
    assert said in finding


def test_turning_arp_off_also_restarts_the_agents(change):
    restart, silence = change({"exposition": POOL}, {"exposition": {"lbIpam": POOL["lbIpam"] | {"announce": "none"}}})
    assert "restarts its agents" in restart and "stop answering ARP" in silence


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {}),
        ({}, cilium(values={"debug": {"enabled": True}})),
        ({}, cilium(install=False)),
        ({}, {"cluster": {"context": "banc", "nodes": ["192.0.2.11"]}}),
        ({"exposition": {"mode": "none"}}, {}),
        ({"exposition": POOL}, {"exposition": {"lbIpam": {"blocks": ["192.0.2.96/27"]}}}),
    ],
)
def test_what_cuts_nothing(change, before, after):
    assert change(before, after) == []


@pytest.mark.parametrize(
    ("block", "read"),
    [
        ({"cidr": "192.0.2.200/28"}, "192.0.2.192/28"),
        ({"start": "192.0.2.7"}, "192.0.2.7-192.0.2.7"),
        ({"start": "192.0.2.7", "stop": "192.0.2.9"}, "192.0.2.7-192.0.2.9"),
    ],
)
def test_blocks_of_a_live_pool(block, read):
    pool = Manifest({"spec": {"blocks": [{"cidr": "none"}, {}, block]}})
    assert {index: str(each) for index, each in read_blocks(pool).items()} == {2: read}


def test_rebinding_keeps_what_belongs_to_another_cluster():
    gate = step("gate/web", "AppRoutes")
    route = resource("kubernetes:core/v1:Service", "shop/web", "AppRoutes", provider=EDGE_PROVIDER)
    elsewhere = [
        step("gate/staging", "AppRoutes", cluster="staging"),
        resource("kubernetes:core/v1:Service", "shop/staging", "AppRoutes", provider=OTHER_PROVIDER),
    ]
    record = resource("dns:index:Record", "web", dependencies=[gate["urn"], elsewhere[0]["urn"]])
    before = state_of(step("identity", "ClusterIdentity", "old"), route, gate, *elsewhere, record)

    after = before.rebound("new")

    assert (before.cluster_uid, after.cluster_uid) == ("old", "new")
    assert [each.body for each in after.resources[1:]] == [*elsewhere, record | {"dependencies": [elsewhere[0]["urn"]]}]


@pytest.mark.parametrize("command", ["rebind", "recover"])
def test_without_pulumi_the_commands_cannot_tell(command, tmp_path, monkeypatch):
    write_stack(tmp_path, minimal_config())
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("bordure.cli.recover.ApiClient", lambda context: None)
    result = CliRunner().invoke(main, [command, "--stack", "banc", "-C", str(tmp_path), "--format", "json"])
    assert (result.exit_code, json.loads(result.stdout)["findings"][0]["code"]) == (2, "pulumi-failed")
