import types

import pytest

from bordure.controllers.cilium.rules import envoy_limits, features, network_policies
from bordure.findings import NOWHERE, Severity
from bordure.kube.version import Version
from bordure.plan.model import Expectation
from bordure.routing import gate_rule
from bordure.rules import expectations, gateway_listeners, route_attachment, route_backends, route_precedence
from tests.unit.routing import objects as o
from tests.unit.routing.stall_cases import HARMLESS, STALLING, TLS_CASES

OLDER = Version(1, 19, 11)
HTTP = o.listener("http")
EXACT = o.listener("a.x", "HTTPS", hostname="a.x")
WILD = o.listener("wildcard.x", "HTTPS", hostname="*.x")
PASSING = o.listener("db.x", "TLS", hostname="db.x")
TO_WILD = [o.parent("wildcard.x")]


def codes(rules, *bodies, **options):
    return [finding.code for finding in o.findings(rules, *bodies, **options)]


@pytest.mark.parametrize(
    ("listeners", "route", "expected"),
    [
        ([EXACT, WILD], o.route(hosts=["a.x", "b.x"]), []),
        ([o.listener("http", admits=None)], o.route(), ["route-not-admitted"]),
        ([PASSING], o.route(), ["route-not-admitted"]),
        ([HTTP], o.route(parents=[{"name": "main"}]), ["route-no-such-parent"]),
        ([HTTP], o.route(parents=[o.parent(port=81)]), ["route-no-such-parent"]),
        ([HTTP], o.route(parents=[]), ["route-without-parent"]),
        ([WILD], o.route(hosts=["x"]), ["route-no-common-hostname"]),
        ([HTTP], o.route(o.rule(o.path("RegularExpression", "/(?!a)"))), ["route-unsupported-value"]),
        ([HTTP], o.route(o.rule(filters=[o.header_change("set", "Host")])), ["route-unsupported-value"]),
        ([EXACT, WILD], o.route(hosts=["a.x"], parents=TO_WILD), ["route-serves-nothing"]),
        ([EXACT, WILD], o.route(hosts=["b.x"], parents=[o.parent("a.x")]), ["route-serves-nothing"]),
        ([EXACT, WILD], o.route(hosts=["a.x", "b.x"], parents=TO_WILD), ["route-hostname-not-served"]),
        (
            [EXACT, WILD],
            o.route(hosts=["a.x"], parents=[*TO_WILD, o.parent("a.x")]),
            ["route-hostname-not-served"],
        ),
        ([HTTP, EXACT], o.route(hosts=["a.x"]), ["route-served-in-clear"]),
        ([EXACT, PASSING], o.route(), ["route-served-in-clear"]),
        ([HTTP, EXACT], o.route(parents=[o.parent("http")]), []),
        ([HTTP, EXACT], o.route(o.rule(to=[], filters=[o.redirect(scheme="https")])), []),
        ([o.listener("http", admits="Same"), EXACT], o.route(), []),
        ([o.listener("http", port=8080)], o.route(hosts=["*.x"]), ["wildcard-on-other-port"]),
    ],
)
def test_attachment(listeners, route, expected):
    assert codes(route_attachment, o.gateway(*listeners), route) == expected


def test_a_route_that_serves_nothing_is_told_who_took_its_host():
    (finding,) = o.findings(route_attachment, o.gateway(EXACT, WILD), o.route(hosts=["a.x"], parents=TO_WILD))
    assert "a.x belongs to the more specific listener a.x of Gateway edge/main" in finding.message
    assert (finding.object, finding.place.path) == ("shop/web", "spec.parentRefs[0]")


def test_before_1_19_6_a_listener_that_refuses_the_namespace_still_serves_in_clear():
    bodies = o.gateway(o.listener("http", admits="Same"), EXACT), o.route()
    assert codes(route_attachment, *bodies, cilium=Version(1, 19, 5)) == ["route-served-in-clear"]


FOREIGN = o.route(o.rule(to=[o.backend(namespace="blog")]))


@pytest.mark.parametrize(
    ("bodies", "expected"),
    [
        ([o.route(), o.service()], []),
        ([o.route(), o.service("shop/other")], ["backend-missing"]),
        ([o.route(), o.service(port=8080)], ["backend-port-missing"]),
        ([FOREIGN], ["backend-not-granted"]),
        ([FOREIGN, o.grant("blog/g", "HTTPRoute", "shop", "Service", name="other")], ["backend-not-granted"]),
        ([FOREIGN, o.grant("blog/g", "GRPCRoute", "shop", "Service")], ["backend-not-granted"]),
        ([FOREIGN, o.grant("blog/g", "HTTPRoute", "shop", "Service", name="web")], []),
        ([o.route(o.rule(to=[o.backend(kind="Bucket")]))], ["backend-unsupported-kind"]),
        ([o.route(o.rule(to=[o.backend(kind="Bucket")])), o.gateway(class_name="other")], []),
        ([o.route(kind="GRPCRoute"), o.service()], ["grpc-backend-without-h2c"]),
        ([o.route(kind="GRPCRoute"), o.service(appProtocol="kubernetes.io/h2c")], []),
    ],
)
def test_backends(bodies, expected):
    assert codes(route_backends, *bodies) == expected


def certificates(*references):
    return {"certificateRefs": [{"name": each} if isinstance(each, str) else each for each in references]}


MORE = o.api_object("ListenerSet", "edge/more", parentRef={"name": "main"}, listeners=[EXACT])


@pytest.mark.parametrize(
    ("bodies", "expected"),
    [
        ([o.gateway(HTTP, EXACT, PASSING)], []),
        ([o.gateway(WILD, PASSING)], ["listener-conflict"] * 2),
        ([o.gateway(WILD, PASSING, class_name="other")], []),
        ([o.gateway(EXACT | {"tls": certificates("a", "b")})], ["listener-several-certificates"]),
        ([o.gateway(EXACT | {"tls": certificates({"name": "a", "namespace": "b"})})], ["listener-invalid"]),
        ([o.gateway(PASSING | {"tls": certificates("a")})], ["listener-invalid"]),
        ([o.gateway(EXACT | {"tls": None})], ["listener-invalid"]),
        ([o.gateway(o.listener("odd", "QUIC"))], ["listener-invalid"]),
        ([o.gateway(o.listener("odd", "QUIC"), class_name="other")], ["listener-unknown-value"]),
        ([o.gateway(addresses=[{"type": "Hostname", "value": "a.x"}])], ["gateway-not-accepted"]),
        ([o.gateway(), MORE], ["listener-set-not-admitted"]),
        ([o.gateway(allowedListeners={"namespaces": {"from": "Same"}}), MORE], []),
    ],
)
def test_listeners(bodies, expected):
    assert codes(gateway_listeners, *bodies) == expected


@pytest.mark.parametrize("name", [*STALLING, *HARMLESS])
def test_stalls(name):
    kind, rule = (STALLING | HARMLESS)[name]
    bodies = o.route(rule, kind=kind), o.service("shop/one"), o.service("shop/two")
    assert codes(envoy_limits, o.gateway(), *bodies) == ["route-stalls-gateway"] * (name in STALLING)
    assert codes(envoy_limits, o.gateway(class_name="other"), *bodies) == []


def test_a_stall_is_found_without_the_gateway():
    (finding,) = o.findings(envoy_limits, o.route(STALLING["percent"][1]))
    assert finding.place.path == "spec.rules[0].filters[0].requestHeaderModifier.set[0].value"


def test_stalls_that_take_two_routes():
    idle = [o.route(o.rule(to=[o.backend(weight=0)]), key=f"shop/{name}") for name in "ab"]
    assert codes(envoy_limits, o.gateway(), *idle) == ["route-stalls-gateway"]


@pytest.mark.parametrize("rules", TLS_CASES.values(), ids=TLS_CASES)
def test_stalls_of_passthrough(rules):
    routes = [o.route(rule, kind="TLSRoute", key=f"shop/{index}", hosts=["db.x"]) for index, rule in enumerate(rules)]
    assert codes(envoy_limits, o.gateway(PASSING), *routes) == ["route-stalls-gateway"]


@pytest.mark.parametrize(
    ("to", "others", "expected"),
    [("typo", [], ["route-stalls-gateway"]), ("web", [], []), ("typo", [o.listener("http")], [])],
)
def test_a_passthrough_port_of_its_own_with_no_working_backend(to, others, expected):
    gateway = o.gateway(o.listener("a", "HTTPS", hostname="db.x"), o.listener("tls", "TLS", 8443), *others)
    route = o.route(
        o.rule(to=[o.backend(to, namespace="other" if to == "typo" else "shop")]), kind="TLSRoute", hosts=["db.x"]
    )
    assert codes(envoy_limits, gateway, route) == expected


def test_a_port_that_two_envoy_listeners_want():
    bodies = o.gateway(EXACT, PASSING, WILD | {"port": 8443}), o.route(kind="TLSRoute", hosts=["db.x"])
    assert codes(envoy_limits, *bodies) == ["listener-conflict"]


@pytest.mark.parametrize(("hosts", "expected"), [(400, []), (640, ["gateway-nearly-full"]), (760, ["gateway-full"])])
def test_capacity(hosts, expected):
    assert codes(envoy_limits, *o.large_edge(hosts)) == expected


VALIDATION = {"validation": {"caCertificateRefs": [{"name": "ca", "kind": "ConfigMap", "group": ""}]}}
BACKEND_TLS = o.api_object("BackendTLSPolicy", "shop/web", targetRefs=[{"name": "web"}], validation={})


@pytest.mark.parametrize(
    ("bodies", "lacking"),
    [
        ([o.gateway(tls={"frontend": {"default": VALIDATION}})], (True, True)),
        ([o.gateway(tls={"frontend": {"default": {}, "perPort": [{"tls": VALIDATION}]}})], (True, True)),
        ([o.gateway(tls={"frontend": {"default": VALIDATION}}, class_name="other")], (False, False)),
        ([o.route(o.rule(filters=[{"type": "ExtensionRef"}]))], (True, True)),
        ([o.route(o.rule(to=[o.backend(filters=[o.rewrite(hostname="a")])]))], (True, True)),
        ([o.route(o.rule(filters=[o.cors("*")]))], (True, False)),
        ([o.route(o.rule(to=[], filters=[o.redirect(statusCode=308)]))], (True, False)),
        ([o.route(o.rule(to=[], filters=[o.redirect(statusCode=301)]))], (False, False)),
        ([o.gateway(), MORE], (True, False)),
        ([o.route(), BACKEND_TLS], (True, False)),
    ],
)
def test_features(bodies, lacking):
    found = [codes(features, *bodies, cilium=version) for version in (OLDER, o.CILIUM)]
    assert found == [["feature-unsupported"] * each for each in lacking]


@pytest.mark.parametrize(
    ("prefix", "new", "warns"),
    [("/", "/new", True), ("/", "/new/", False), ("/a", "/", True), ("/a", "/b", False)],
)
def test_redirects_that_cilium_gets_wrong(prefix, new, warns):
    route = o.route(o.rule(prefix, to=[], filters=[o.redirect(path=o.new_prefix(new))]))
    assert codes(features, route) == ["redirect-mangles-path"] * warns


@pytest.mark.parametrize(
    ("routes", "expected"),
    [
        ([o.route(o.rule("/"), o.rule("/a"), o.rule(o.path("Exact", "/a")))], []),
        ([o.route(o.rule("/a"), o.rule("/a/"))], ["rule-unreachable"]),
        ([o.route(o.rule("/a"), o.rule("/a", "/b"))], []),
        ([o.route(o.rule("/a"), o.rule(o.path("RegularExpression", "/.*")))], ["rule-unreachable"]),
        ([o.route(o.rule(o.path("Exact", "/a")), o.rule(o.path("RegularExpression", "/[a-z]")))], []),
        ([o.route(o.rule(to=[], filters=[o.redirect(scheme="http", hostname="b")]))], ["rule-unreachable"]),
        ([o.route(), o.route(o.rule(to=["zoo"]), key="shop/zoo")], ["rule-shares-traffic"]),
        ([o.route(), o.route(key="shop/zoo")], []),
        ([o.route(o.rule(to=[], filters=[o.redirect()])), o.route(key="shop/zoo")], ["rule-unreachable"]),
        ([o.route(gate_rule.http_rule("a/a", "1"), key=key) for key in ("a/a", "b/b")], []),
    ],
)
def test_precedence(routes, expected):
    assert codes(route_precedence, o.gateway(), *routes) == expected


def network_policy(namespace, **selector):
    peer = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}}
    spec = {"podSelector": {"matchLabels": selector}, "ingress": [{"from": [peer]}]}
    return o.body("networking.k8s.io/v1", "NetworkPolicy", "shop/in", spec=spec)


def cilium_policy(**rule):
    return o.body("cilium.io/v2", "CiliumNetworkPolicy", "shop/in", spec={"ingress": [rule]})


@pytest.mark.parametrize(
    ("policies", "warns"),
    [
        ([network_policy("edge")], True),
        ([network_policy("edge", app="web")], True),
        ([network_policy("edge", app="db")], False),
        ([network_policy("edge"), cilium_policy(fromEntities=["ingress"])], False),
        ([cilium_policy(fromEndpoints=[{"matchLabels": {"k8s:io.kubernetes.pod.namespace": "edge"}}])], True),
    ],
)
def test_network_policies(policies, warns):
    service = o.service()
    service["spec"]["selector"] = {"app": "web"}
    assert codes(network_policies, o.route(), service, *policies) == ["policy-misses-gateway"] * warns


def test_a_policy_for_another_namespace_closes_the_backend():
    service = o.service()
    service["spec"]["selector"] = {"app": "web"}
    assert codes(network_policies, o.route(), service, network_policy("monitoring")) == ["denied-by-policy"]


@pytest.mark.parametrize(
    ("path", "expected", "failure"),
    [
        ("/api", {"to": "shop/web:80", "status": 200}, None),
        ("/api", {"status": 401}, None),
        (
            "/api",
            {"to": "shop/idle"},
            "should go to shop/idle, but it goes to shop/web:80, shop/idle:80 (0%)",
        ),
        ("/api", {"status": 301}, "should get 301"),
        ("/api", {"status": 404}, "should get 404"),
        ("/none", {"status": 404}, None),
        ("/none", {"status": 200}, "should get 200, but it gets 404 from the Gateway"),
        ("/old", {"status": 301, "location": "https://a.x/new"}, None),
        ("/old", {"location": "/new"}, None),
        ("/old", {"location": "https://a.x/newer"}, "should be redirected to https://a.x/newer"),
    ],
)
def test_expectations(path, expected, failure):
    unset = dict.fromkeys(("gateway", "to", "status", "location"))
    expectation = Expectation(f"https://a.x{path}", "GET", {}, **unset | expected, place=NOWHERE)
    moved = o.rule("/old", to=[], filters=[o.redirect(statusCode=301, path=o.new_path("/new"))])
    bodies = o.gateway(EXACT), o.route(o.rule("/api", to=["web", o.backend("idle", weight=0)]), moved)
    found = o.findings(expectations, *bodies, plan=types.SimpleNamespace(expectations=[expectation]))
    assert [(each.severity, failure in each.message) for each in found] == [(Severity.ERROR, True)] * bool(failure)
