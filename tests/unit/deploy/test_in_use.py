"""Which routes keep a run from taking away a Service, a port or a grant."""

import pytest

from bordure.cluster.snapshot import Snapshot
from bordure.deploy.preflight import in_use
from bordure.deploy.state import Resource
from bordure.findings import Place
from bordure.kube import kinds
from bordure.kube.objects import GATEWAY_GROUP, Manifest, make
from bordure.kube.version import Version

from .backends import resource

WEB = {"name": "web", "port": 80}
ACCEPTED = {"parents": [{"conditions": [{"type": "Accepted", "status": "True"}]}]}
TEAMS = [make(kinds.NAMESPACE, name, metadata={"labels": {"bordure/team": f"{name}s"}}) for name in ("shop", "blog")]


def gateway(host="a.test"):
    listener = {"name": "a", "port": 80, "protocol": "HTTP", "hostname": host}
    listener["allowedRoutes"] = {"namespaces": {"from": "All"}}
    return make(kinds.GATEWAY, "gateway/shared", spec={"gatewayClassName": "cilium", "listeners": [listener]})


def service(*ports):
    return make(kinds.SERVICE, "shop/web", spec={"ports": [{"port": port} for port in ports]})


def grant(name="web.blog", kind="HTTPRoute"):
    source = {"group": GATEWAY_GROUP, "kind": kind, "namespace": "blog"}
    spec = {"from": [source], "to": [{"group": "", "kind": "Service", "name": "web"}]}
    return make(kinds.REFERENCE_GRANT, f"shop/{name}", spec=spec)


def route(key="shop/pr", host="a.test", status=ACCEPTED, **rule):
    spec = {"parentRefs": [{"name": "shared", "namespace": "gateway"}], "hostnames": [host]}
    return make(kinds.HTTP_ROUTE, key, spec=spec | {"rules": [rule or {"backendRefs": [WEB]}]}, status=status)


class Cluster:
    def __init__(self, objects):
        self.objects = objects

    def serves(self, kind):
        return kind == kinds.HTTP_ROUTE

    def list(self, kind, namespace, **_):
        return [found for found in self.objects if found.api_kind == kind and namespace in (None, found.namespace)]


def record(manifest, **options):
    type_ = f"kubernetes:{manifest.group or 'core'}/v1:{manifest.kind}"
    return Resource(resource(type_, manifest.key, "AppRoutes", inputs=manifest.body, **options))


def said(recorded, planned, others):
    """`recorded` are the stack's objects, and `others` whatever else is live."""
    snapshot = Snapshot(Cluster([*TEAMS, *recorded, *others]))
    findings = in_use.check(snapshot, map(record, recorded), planned, Version(1, 20, 5), Place())
    return [finding.message.removeprefix("this run would ") for finding in findings]


@pytest.mark.parametrize(
    ("rule", "role"),
    [
        ({"backendRefs": [WEB, WEB]}, "as a backend"),
        ({"filters": [{"type": "RequestMirror", "requestMirror": {"backendRef": WEB}}]}, "as a mirror"),
        ({"filters": [{"type": "ExternalAuth", "externalAuth": {"backendRef": WEB}}]}, "for its login"),
    ],
)
def test_each_use_keeps_the_service_and_its_port(rule, role):
    others, user = [gateway(), route(**rule)], f"which HTTPRoute shop/pr of the team shops uses {role}"
    assert said([service(80)], [], others) == [f"delete the Service shop/web, {user}"]
    assert said([service(80, 81)], [service(81)], others) == [f"remove port 80 of the Service shop/web, {user}"]
    assert said([service(80, 81)], [service(80)], others) == []


def test_a_grant_stays_unless_another_covers_the_route():
    others = [gateway(), service(80), route("blog/feed", backendRefs=[WEB | {"namespace": "shop"}])]
    refusal = ["stop sharing the Service shop/web, which HTTPRoute blog/feed of the team blogs uses as a backend"]
    assert said([grant()], [], others) == refusal
    assert said([grant()], [grant(kind="GRPCRoute")], others) == refusal
    assert said([grant()], [grant("renamed")], others) == []
    assert said([grant()], [], [*others, grant("by-hand")]) == []


def test_the_stacks_own_route_counts_as_it_will_be():
    recorded, moved = [service(80), route()], route(backendRefs=[{"name": "web2", "port": 80}])
    assert len(said(recorded, [route()], [gateway()])) == 1
    assert said(recorded, [moved], [gateway()]) == said(recorded, [], [gateway()]) == []


def test_a_route_that_will_serve_nobody_keeps_nothing():
    assert said([service(80), gateway()], [gateway("b.test")], [route()]) == []
    assert said([service(80)], [], [gateway(), route(host="b.test", status={})]) == []
    assert said([service(81)], [], [gateway(), route()]) == [], "it is broken already"


def test_a_route_counts_before_it_has_a_status_and_where_no_gateway_can_be_read():
    assert len(said([service(80)], [], [gateway(), route(status={})])) == 1
    assert len(said([service(80)], [], [route()])) == 1


def test_an_encrypted_spec_is_left_to_the_cluster():
    encrypted = record(Manifest(service().body | {"spec": {"ciphertext": "..."}}))
    snapshot = Snapshot(Cluster([gateway(), route(), service(80)]))
    assert len(list(in_use.check(snapshot, [encrypted], [service(81)], Version(1, 20, 5), Place()))) == 1


def test_the_cluster_is_not_asked_where_nothing_goes():
    for recorded, planned in ((record(service(80)), [service(80, 81)]), (record(service(80), retainOnDelete=True), [])):
        assert list(in_use.check(Snapshot(None), [recorded], planned, Version(1, 20, 5), Place())) == []
