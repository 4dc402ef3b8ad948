"""`audit` never advises deleting what a live route uses, and sees what is added within atomic values."""

import os

import pytest

from bench.projects import minimal_config, workload, write_stack
from bordure.cli.inputs import read_plan
from bordure.cluster.snapshot import Snapshot
from bordure.commands.audit import drift, rights
from bordure.commands.audit.differences import differences, summary
from bordure.kube.objects import Manifest
from tests.manifests import make

from .audit_objects import GATEWAY_API, RBAC_GROUP, Shelf, plan_of, role, route

OURS = {"bordure/stack": "banc", "app.kubernetes.io/managed-by": "bordure"}
HOST = "shop.example.org"


@pytest.fixture(autouse=True)
def no_history(tmp_path, monkeypatch):
    (tmp_path / "pulumi").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "pulumi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)


def extras(folder, objects, forbidden=()):
    findings = drift.check(Snapshot(Shelf(objects, forbidden)), plan_of(folder))
    return {" ".join(found.message.split()[:2]): found for found in findings if found.code == "drift-extra"}


def grant(key, service, kind="HTTPRoute"):
    spec = {"from": [{"kind": kind, "namespace": "shop"}], "to": [{"kind": "Service", "name": service}]}
    return make(f"{GATEWAY_API}beta1", "ReferenceGrant", key, spec=spec)


def test_what_the_stack_left_and_a_route_uses_is_to_be_kept(tmp_path):
    left = [*workload("podinfo-v1", "shop"), *workload("idle", "shop")]
    for body in left:
        body["metadata"]["labels"] = OURS
    found = extras(tmp_path, [*left, route("shop/theirs", HOST, HOST)])

    serving = {name for name, finding in found.items() if "it still serves HTTPRoute shop/theirs" in finding.message}
    assert (len(found), serving) == (4, {"Service shop/podinfo-v1", "Deployment shop/podinfo-v1"})
    assert all(found[name].fix.startswith("Keep it") for name in serving)
    assert not [name for name, finding in found.items() if "delete" in finding.fix or "failed" in finding.message]


def test_deleting_an_undeclared_grant_or_listener_set_is_advised_only_where_no_route_uses_it(tmp_path):
    user = route("shop/theirs", HOST, HOST)
    user["spec"]["parentRefs"] = [{"kind": "ListenerSet", "namespace": "gateway", "name": "used"}]
    user["spec"]["rules"][0]["backendRefs"][0]["namespace"] = "gateway"
    objects = [user, grant("gateway/used", "podinfo-v1"), grant("gateway/idle", "other")]
    objects.append(grant("gateway/keys", "other", "Gateway"))
    for name in ("used", "idle"):
        objects.append(make(GATEWAY_API, "ListenerSet", f"gateway/{name}", spec={"parentRef": {"name": "shared"}}))

    def to_delete(*forbidden):
        return {name for name, finding in extras(tmp_path, objects, forbidden).items() if "delete" in finding.fix}

    assert to_delete() == {"ReferenceGrant gateway/idle", "ListenerSet gateway/idle"}
    assert to_delete("HTTPRoute") == set()


@pytest.mark.parametrize(
    ("field", "declared", "live", "text"),
    [
        ("tolerations", [{"key": "a"}], [{"key": "a", "operator": "Exists"}], "tolerations[0].operator was added"),
        ("tolerations", [{"key": "a"}], [{"key": "a"}, {"key": "b"}], "tolerations[1] was added"),
        ("nodeSelector", {"a": "b"}, {"a": "b", "disk": "ssd"}, "nodeSelector.disk was added"),
    ],
)
def test_an_addition_to_an_atomic_value_is_drift(field, declared, live, text):
    ours, theirs = workload("web", "shop")[0], workload("web", "shop")[0]
    ours["spec"]["template"]["spec"][field], theirs["spec"]["template"]["spec"][field] = declared, live
    fields = {"f:spec": {"f:template": {"f:spec": {f"f:{field}": {}}}}}
    theirs["metadata"]["managedFields"] = [{"manager": "kubectl-edit", "operation": "Update", "fieldsV1": fields}]
    assert summary(differences(ours, theirs)) == f"spec.template.spec.{text}"


@pytest.mark.parametrize(
    ("group", "resource", "verb", "counts"),
    [
        (RBAC_GROUP, "clusterroles", "bind", True),
        (RBAC_GROUP, "roles", "escalate", True),
        ("", "groups", "impersonate", True),
        (RBAC_GROUP, "roles", "create", False),
    ],
)
def test_the_right_to_take_any_right_counts_as_writing_routes(group, resource, verb, counts):
    assert ("httproutes" in rights.writable(Manifest(role("wide", [resource], [verb], [group])))) == counts


def test_an_allow_list_that_only_pulumi_can_read_is_not_checked_and_no_drift(tmp_path):
    def plan(allowed):
        app = {"team": "shop", "hosts": [HOST], "to": "web:80", "access": {"from": [allowed]}}
        write_stack(tmp_path, minimal_config(teams={"shop": {"hosts": [HOST]}}, apps={"web": app}))
        return read_plan("banc", tmp_path)

    snapshot = Snapshot(Shelf([plan("203.0.113.0/24").apps["web"].routes[0].body]))
    findings = drift.check(snapshot, plan({"secure": "v1:abc"}))
    assert not [finding for finding in findings if finding.object == "shop/web"]
    assert "the fields of HTTPRoute shop/web" in [gap.what for gap in snapshot.not_checked]
