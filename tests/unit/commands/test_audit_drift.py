"""The comparisons of `audit`, on given objects. What the API server really fills in is tested on the bench."""

import copy
import datetime

import pytest

from bench.projects import workload
from bordure.cluster.helm import Revision
from bordure.cluster.snapshot import Snapshot
from bordure.commands.audit import certificates, contracts, drift, installed
from bordure.commands.audit.differences import Comparison, differences, summary
from bordure.findings import NOWHERE
from bordure.kube import helm_values
from bordure.kube.objects import Manifest
from bordure.plan.contract import Trust, client_data
from bordure.validation import crds
from tests.manifests import make

from .audit_objects import GATEWAY_API, Shelf, codes, owned, plan_of, route, service, tls_secret

NOW = datetime.datetime(2030, 6, 1, tzinfo=datetime.UTC)
A, B, C = ({"name": name, "port": 80} for name in "abc")


def described(declared, live, schema=None):
    return summary(differences(declared, live, schema))


@pytest.mark.parametrize(
    ("declared", "live", "text"),
    [
        ({"listeners": [A, B]}, {"listeners": [B, A]}, ""),
        ({"rules": [A, B]}, {"rules": [B, A]}, "rules is in another order"),
        ({"rules": [A, B]}, {"rules": [C, A, B]}, "rules[0] was added (c)"),
        ({"rules": [A, B, C]}, {"rules": [A, C]}, "rules[1] was removed (b)"),
        ({"rules": [A, B]}, {"rules": [C, A, B | {"port": 81}]}, "rules[2].port is 81, not 80; rules[0] was added (c)"),
        ({"rules": [A]}, {"rules": [A, A]}, "rules[1] was added (a)"),
        ({"verbs": ["get"]}, {"verbs": ["get", "*"]}, "verbs[1] was added (*)"),
        ({"weight": 0}, {}, "weight was removed (0)"),
        ({"from": {}}, {"from": {"namespaceSelector": {}}}, "from.namespaceSelector was added"),
        ({"filters": [], "port": None}, {}, ""),
        ({"path": {"value": "/a"}}, {"path": {"value": "/b"}}, "path.value is /b, not /a"),
        ({"set": [{"name": "k", "value": "old"}]}, {"set": [{"name": "k", "value": "new"}]}, "set[0].value differs"),
        ({"args": ["--a"]}, {"args": ["--a", "--password=x"]}, "args[1] was added"),
        ({"data": {"name": "old"}}, {"data": {"name": "new"}}, "data.name differs"),
    ],
)
def test_a_difference_names_its_field_and_no_private_value(declared, live, text):
    assert summary(list(Comparison().between(declared, live))) == text


def test_a_crds_default_is_no_drift_and_another_value_is():
    schema = crds.gateway_api("v1.6.1").schema(GATEWAY_API, "HTTPRoute")
    declared = route("shop/web", "shop.example.org", "shop.example.org")
    live = copy.deepcopy(schema.defaulted(declared)) | {"status": {"parents": [A]}}
    live["metadata"] |= {"labels": {"added": "by-a-tool"}}
    assert described(declared, live, schema) == ""

    live["spec"]["rules"][0]["backendRefs"][0]["weight"] = 0
    assert described(declared, live, schema) == "spec.rules[0].backendRefs[0].weight is 0, not 1"


def test_a_services_defaults_count_only_at_their_default_value():
    filled = {"clusterIP": "10.0.0.9", "ports": [{"port": 80, "targetPort": 80, "protocol": "TCP"}]}
    assert described(service("a/b"), service("a/b", type="ClusterIP", **filled)) == ""
    assert described(service("a/b"), service("a/b", type="NodePort", **filled)) == "spec.type was added (NodePort)"


@pytest.mark.parametrize(
    ("entry", "text"),
    [
        ({"fieldsV1": {"f:spec": {"f:replicas": {}}}}, "spec.replicas was added (3)"),
        ({"fieldsV1": {"f:spec": {"f:replicas": {}}}, "subresource": "scale"}, ""),
        ({"fieldsV1": {"f:spec": {"f:replicas": {}, "f:selector": {}}}}, ""),
        ({"fieldsV1": {"f:spec": {"f:replicas": {}, "f:selector": {}}}, "operation": "Apply"}, "spec.replicas was"),
    ],
    ids=["an edit", "an autoscaler", "its creator", "an earlier up"],
)
def test_a_workloads_further_field_counts_if_someone_wrote_it(entry, text):
    declared, live = workload("web", "shop")[0], workload("web", "shop")[0]
    live["spec"] |= {"replicas": 3, "revisionHistoryLimit": 10}
    live["metadata"]["managedFields"] = [{"manager": "someone", "operation": "Update"} | entry]
    found = described(declared, live)
    assert (found.startswith(text), bool(found)) == (True, bool(text))


@pytest.mark.parametrize(
    ("changes", "text"),
    [
        ({}, None),
        ({"chart": {"metadata": {"version": "1.20.4"}}}, "its version is 1.20.4, not 1.20.5"),
        ({"info": {"status": "failed"}}, "it is failed"),
        ({"config": {"gatewayAPI": {"enableAlpn": False}}}, "values.gatewayAPI.enableAlpn differs"),
        ({"config": {"operator": {"name": "hunter2"}}}, "values.operator.name was added"),
    ],
)
def test_a_release_is_held_to_its_record(tmp_path, changes, text):
    release = plan_of(tmp_path).cilium.release
    record = {"info": {"status": "deployed"}, "chart": {"metadata": {"version": "1.20.5"}}, "config": release.values}
    messages = [
        found.message for found in installed.compare(release, Revision({}, helm_values.merged(record, changes)))
    ]
    assert messages == ([f"the Helm release kube-system/cilium differs from the stack: {text}"] if text else [])
    assert codes(installed.compare(release, None)) == [("drift-missing", "kube-system/cilium")]


def test_a_contract_is_held_to_the_stack_and_to_the_cluster(tmp_path):
    team = plan_of(tmp_path, cluster={"context": "banc", "nodes": ["192.0.2.10"]}).teams["shop"]
    then, now = (team.client.model_copy(update={"trust": {"bordure-ca": Trust(pem=pem)}}) for pem in ("old", "new"))

    def judged(today, **data):
        body = team.contract_map.body
        live = Manifest(body | {"data": body["data"] | client_data(then) | data})
        return [found.code for found in contracts.compare(team, live, today)]

    assert judged(then) == []
    assert judged(now) == ["contract-stale"]
    for key in ("contract.json", "reach.json", "ca.crt"):
        assert judged(then, **{key: "{ not JSON"}) == ["drift-changed"]


@pytest.mark.parametrize(("held", "gone"), [("192.0.2.10", ["192.0.2.11"]), ("10.0.0.10", [])], ids=["direct", "NAT"])
def test_a_declared_address_that_no_node_has_is_reported(tmp_path, held, gone):
    plan = plan_of(tmp_path, cluster={"context": "banc", "nodes": ["192.0.2.10", "192.0.2.11", "edge.example.org"]})
    node = make("v1", "Node", "one", status={"addresses": [{"type": "InternalIP", "address": held}]})
    assert [found.object for found in contracts.check(Snapshot(Shelf([node])), plan)] == gone


def test_only_a_live_challenge_excuses_a_route_beside_the_gateway(tmp_path):
    challenge, gone = (make("acme.cert-manager.io/v1", "Challenge", "gateway/c") for _ in range(2))
    objects = [
        challenge,
        owned(route("gateway/solver", "shop.example.org", "http"), challenge),
        owned(route("gateway/pretender", "shop.example.org", "http"), gone),
        route("shop/their-own", "shop.example.org", "shop.example.org"),
        route("elsewhere/not-admitted", "shop.example.org", "shop.example.org"),
        make(GATEWAY_API, "ListenerSet", "gateway/more", spec={"parentRef": {"name": "shared"}}),
        make(f"{GATEWAY_API}beta1", "ReferenceGrant", "gateway/keys"),
    ]
    findings = drift.check(Snapshot(Shelf(objects)), plan_of(tmp_path))
    extra = sorted(found.object for found in findings if found.code != "drift-missing")
    assert extra == ["gateway/keys", "gateway/more", "gateway/pretender"]


@pytest.mark.parametrize(
    ("days", "code"),
    [
        ((-59, 31), None),
        ((-61, 29), None),  # cert-manager is renewing it.
        ((-70, 20), "certificate-expiring"),
        ((-3, 3), None),
        ((-5, 1), "certificate-expiring"),
        ((-300, 65), None),
        ((-340, 25), "certificate-expiring"),
        ((-91, -1), "certificate-expired"),
        ((-1, 89, -3000, -1), "certificate-expired"),
        ((), "certificate-not-ready"),
    ],
)
def test_the_notice_of_expiry_fits_the_certificates_life(days, code):
    secret = Manifest(tls_secret("gateway/web", *(NOW + datetime.timedelta(days=day) for day in days)))
    findings = list(certificates.expiry(secret, NOW, "Renew it.", NOWHERE))
    assert codes(findings) == ([(code, "gateway/web")] if code else [])
    assert {finding.severity for finding in findings} <= {"error"}  # So a scheduled audit exits with 1.


def test_a_secret_that_may_not_be_read_is_neither_missing_nor_fine(tmp_path):
    plan, closed = plan_of(tmp_path), Snapshot(Shelf([], forbidden=["Secret"]))
    assert len(list(certificates.check(Snapshot(Shelf([])), plan))) == 2
    assert (list(certificates.check(closed, plan)), len(closed.not_checked)) == ([], 2)
