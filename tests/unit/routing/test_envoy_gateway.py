"""Where Envoy Gateway departs from the specification, and what its policies ask of a request."""

import dataclasses

import pytest

from bordure.controllers.envoy_gateway.installation import CONTROLLER_NAME
from bordure.kube.objects import Manifest
from bordure.review import assemble, review
from bordure.routing import Request, route_request

from . import objects as write
from .objects import backend, explain, listener, parent, policy, route, rule, verdicts_of

CLASS = write.gateway_class("mine", CONTROLLER_NAME)
OFFICE = {"defaultAction": "Deny", "rules": [{"action": "Allow", "principal": {"clientCIDRs": ["10.0.0.0/8"]}}]}
LOOKAHEAD = write.path("RegularExpression", "/(?=a)")
LOGIN = {"type": "ExternalAuth", "externalAuth": {"protocol": "HTTP", "http": {}, "backendRef": backend()}}


def edge(*listeners):
    return [CLASS, write.gateway(*listeners, class_name="mine")]


def goes_to(bodies, url, method="GET", **headers):
    found = explain(bodies, url, method, **headers)
    return found.backends[0].service.partition("/")[2] if found.backends else found.status


def reviewed(*bodies):
    found = review(assemble(None, [Manifest(body) for body in bodies], None))
    assert not [each for each in found if "Cilium" in each.message + each.fix]
    return [(each.code.value, each.message) for each in found]


def headers(*names, compare="Exact"):
    return {"headers": [{"name": name, "type": compare, "value": "1"} for name in names]}


@pytest.mark.parametrize(
    ("loser", "winner", "why"),
    [
        ({"method": "GET"}, headers("a", "b"), "more headers, of which a method is one"),
        (headers("a", compare="RegularExpression"), headers("b"), "more headers exactly"),
        ("/a", "/a/", "a path under /a/ comes before a path under /a"),
    ],
)
def test_precedence(loser, winner, why):
    found = explain([*edge(), route(rule(loser), rule(winner, to=["won"]))], "http://a.test/a", a="1", b="1")
    assert found.backends[0].service == "shop/won"
    assert why in found.lost[0].reason


@pytest.mark.parametrize("path", ["//admin", "/x/../admin", "/%61dmin", "/x/%2e%2E/admin", "/./admin"])
def test_a_path_is_normalised_before_it_is_matched(path):
    found = explain([*edge(), route(rule(), rule("/admin", to=["admin"]))], f"http://a.test{path}?to=//x")
    assert (found.backends[0].service, found.forwarded[1]) == ("shop/admin", "/admin?to=//x")


@pytest.mark.parametrize(
    ("settings", "path", "sent", "expected"),
    [
        ({}, "/a%2Fb?q", {}, "gets a 307 redirect to /a/b?q"),
        ({"path": {"escapedSlashesAction": "RejectRequest"}}, "/a%2fb", {}, "400 from the Gateway: its path has an"),
        ({"path": {"escapedSlashesAction": "KeepUnchanged"}}, "/a%2Fb", {}, "goes to shop/web"),
        ({"path": {"escapedSlashesAction": "UnescapeAndForward"}}, "/a%2Fb", {}, "goes to shop/a"),
        ({"path": {"disableMergeSlashes": True}}, "//a", {}, "goes to shop/web"),
        ({}, "/", {"x_a": "1"}, "400 from the Gateway: the name of its header x_a has an underscore"),
        ({"headers": {"withUnderscoresAction": "Allow"}}, "/", {"x_a": "1"}, "goes to shop/marked"),
        ({"headers": {"withUnderscoresAction": "DropHeader"}}, "/", {"x_a": "1"}, "goes to shop/web"),
    ],
)
def test_a_client_traffic_policy_decides_what_is_taken(settings, path, sent, expected):
    rules = rule(), rule("/a", to=["a"]), rule(headers("x_a"), to=["marked"])
    verdicts = verdicts_of(*edge(), route(*rules), policy("ClientTrafficPolicy", "edge/own", **settings))
    assert expected in str(route_request(verdicts, Request.from_url(f"http://a.test{path}", "GET", (*sent.items(),))))


def test_another_listeners_host_gets_404_and_not_421():
    listeners = listener("a", "HTTPS", hostname="a.test"), listener("b", "HTTPS", hostname="b.test")
    assert goes_to([*edge(*listeners), route()], "https://a.test/", Host="b.test") == 404


def test_a_plain_listener_with_no_route_leaves_its_host_to_the_wildcard():
    listeners = listener("all", hostname="*.test"), listener("a", hostname="a.test")
    assert goes_to([*edge(*listeners), route(parents=[parent("all")])], "http://a.test/") == "web"
    [(code, message)] = reviewed(*edge(*listeners), route(parents=[parent("all")], hosts=["a.test"]))
    assert (code, "a.test" in message) == ("route-no-common-hostname", True)


def test_a_host_that_a_closer_https_listener_takes_serves_nothing():
    listeners = listener("all", "HTTPS", hostname="*.test"), listener("x", "HTTPS", hostname="*.x.test")
    [(code, message)] = reviewed(*edge(*listeners), route(parents=[parent("all")], hosts=["a.x.test"]))
    assert (code, "belongs to the more specific listener x" in message) == ("route-serves-nothing", True)


def test_a_wildcard_is_not_tried_and_cilium_is_not_blamed():
    bodies = [*edge(), route(rule("/a"), hosts=["a.test"]), route(key="shop/all", hosts=["*.test"])]
    found = explain(bodies, "http://a.test/")
    assert found.status == 404
    assert "Envoy Gateway tries only the routes of the most specific hostname" in found.lost[1].reason


def test_listeners_in_conflict_still_hold_their_port():
    own = listener("plain", port=443), listener("tls", "HTTPS")
    gateway = write.gateway(*own, class_name="mine", allowedListeners={"namespaces": {"from": "All"}})
    later = write.api_object(
        "ListenerSet", "edge/set", parentRef=parent(), listeners=[listener("a", "HTTPS", 443, "a.test")]
    )
    assert verdicts_of(CLASS, gateway, later).listeners[-1].conditions["Conflicted"].reason == "ProtocolConflict"


def test_one_stray_kind_stops_a_listener():
    stray = listener("http", allowedRoutes={"kinds": [{"kind": "HTTPRoute"}, {"kind": "TLSRoute"}]})
    assert "carries no TLSRoute" in explain([*edge(stray), route(key="edge/web")], "http://a.test/").reason
    assert [code for code, _ in reviewed(*edge(stray))] == ["listener-invalid"]


@pytest.mark.parametrize(
    ("flawed", "answer", "cause"),
    [
        (rule(LOOKAHEAD), "web", "outside RE2"),
        (rule("/a", filters=[write.header_change("add", "host")]), 500, "changes the header Host"),
        (rule("/a", filters=[write.header_change("set", "x", "a  b")]), 500, "gives the header x a value"),
        (rule("/a", filters=[LOGIN]), 500, "has an ExternalAuth filter"),
    ],
)
def test_a_refused_rule_leaves_the_others(flawed, answer, cause):
    bodies = [*edge(), route(flawed, rule())]
    assert (goes_to(bodies, "http://a.test/a"), goes_to(bodies, "http://a.test/")) == (answer, "web")
    assert cause in verdicts_of(*bodies).routes[0].conditions["PartiallyInvalid"].message
    assert cause in dict(reviewed(*bodies))["route-unsupported-value"]
    assert verdicts_of(*edge(), route(flawed)).routes[0].conditions["Accepted"].reason == "UnsupportedValue"


def test_broken_backends():
    mirror = {"type": "RequestMirror", "requestMirror": {"backendRef": backend("absent")}}
    rules = rule("/port", to=[backend(port=81)]), rule("/mirror", filters=[mirror])
    bodies = [*edge(), write.service(), route(*rules)]
    assert "no working backend" in explain(bodies, "http://a.test/port").reason
    assert "Service shop/absent does not exist" in explain(bodies, "http://a.test/mirror").reason
    assert verdicts_of(*bodies).routes[0].conditions["ResolvedRefs"].reason == "BackendNotFound,PortNotFound"


def test_its_own_kind_of_backend_is_served():
    own = backend("far", group="gateway.envoyproxy.io", kind="Backend")
    assert goes_to([*edge(), route(rule(to=[own]))], "http://a.test/") == "far"


def test_an_external_name_is_refused():
    outside = write.body("v1", "Service", "shop/web", spec={"type": "ExternalName", "ports": [{"port": 80}]})
    message = dict(reviewed(*edge(), outside, route()))["backend-external-name"]
    assert "Envoy Gateway has no endpoints, so requests get 500" in message


@pytest.mark.parametrize(
    ("prefix", "new", "path", "redirected", "rewritten"),
    [
        ("/", "/new", "/a", "/newa", "/newa"),
        ("/a", "/", "/a/b", "/b", "/b"),
        ("/a", "/new/", "/a/b", "/new//b", "/new/b"),
    ],
)
def test_a_prefix_is_replaced_as_text(prefix, new, path, redirected, rewritten):
    redirecting = rule(prefix, to=[], filters=[write.redirect(path=write.new_prefix(new))])
    rewriting = rule(prefix, filters=[write.rewrite(path=write.new_prefix(new))])
    assert explain([*edge(), route(redirecting)], f"http://a.test{path}").location == f"http://a.test{redirected}"
    assert explain([*edge(), route(rewriting)], f"http://a.test{path}").forwarded[1] == rewritten
    warned = dict(reviewed(*edge(), route(rewriting))).get("redirect-mangles-path", "")
    assert ("makes it /newpage" in warned) == (rewritten == "/newa")


def test_a_redirect_to_a_default_port_keeps_the_port_of_the_request():
    bodies = [*edge(listener("http", port=8080)), route(rule(to=[], filters=[write.redirect(scheme="https")]))]
    assert explain(bodies, "http://a.test:8080/").location == "https://a.test:8080/"


def test_a_preflight_reaches_a_rule_for_another_method():
    bodies = [*edge(), route(rule({"method": "PUT"}, filters=[write.cors("*")]))]
    asked = {"origin": "https://b.test", "access_control_request_method": "PUT"}
    assert "answers preflights" in explain(bodies, "http://a.test/", "OPTIONS", **asked).reason


def test_a_name_that_comes_twice_on_a_port_is_an_error():
    plain = edge(listener("all"), listener("wild", hostname="*.test"))
    [(code, message)] = reviewed(*plain, route(hosts=["a.test"]))
    assert (code, "a.test is on listener wild" in message) == ("route-stalls-gateway", True)
    passing = [route(key=f"shop/{name}", kind="TLSRoute", hosts=["a.test"]) for name in "ab"]
    assert "through TLSRoute shop/a" in dict(reviewed(*edge(listener("tls", "TLS")), *passing))["route-stalls-gateway"]
    idle = edge(listener("any", "HTTPS"), listener("tls", "TLS", hostname="a.test"))
    assert "with no route it takes any name, as listener any" in dict(reviewed(*idle))["listener-conflict"]


def test_a_stray_percent_sign_is_an_error():
    [(code, message)] = reviewed(*edge(), route(rule(filters=[write.header_change("set", "x", "50% off")])))
    assert (code, "has a % that starts no known Envoy command" in message) == ("route-stalls-gateway", True)


def test_an_order_that_is_kept_as_written_is_not_passed_over_in_silence():
    proxy = write.body("gateway.envoyproxy.io/v1alpha1", "EnvoyProxy", "edge/own", spec={"preserveRouteOrder": True})
    assert "preserveRouteOrder" in " ".join(verdicts_of(*edge(), proxy).assumptions)


def test_a_client_outside_the_allow_list_gets_403():
    verdicts = verdicts_of(*edge(), route(), policy("SecurityPolicy", "edge/office", authorization=OFFICE))
    request = Request.from_url("http://a.test/")
    refused, admitted = (
        route_request(verdicts, dataclasses.replace(request, client=client)) for client in ("::1", "10.1.1.1")
    )
    assert str(refused) == "gets 403 from the Gateway: SecurityPolicy edge/office admits only clients in 10.0.0.0/8"
    assert str(admitted) == "goes to shop/web:80"


@pytest.mark.parametrize("merged", [{}, {"mergeType": "StrategicMerge"}])
def test_a_routes_policy_replaces_the_gateways_unless_it_is_merged(merged):
    own = policy("SecurityPolicy", "shop/cors", "HTTPRoute", "web", cors={"allowOrigins": ["*"]}, **merged)
    wide = policy("SecurityPolicy", "edge/office", authorization=OFFICE)
    found = explain([*edge(), route(), own, wide], "http://a.test/")
    assert bool(found.access) == bool(merged)
    assert ("SecurityPolicy shop/cors replaces SecurityPolicy edge/office here." in found.notes) != bool(merged)
    assert "The effect of cors in SecurityPolicy shop/cors is not predicted." in found.notes


@pytest.mark.parametrize("merged", [{}, {"mergeType": "StrategicMerge"}])
def test_a_route_may_ask_more_than_its_listener_and_not_less(merged):
    admin = route(rule("/admin"), key="shop/admin", hosts=["a.test"])
    own = policy("SecurityPolicy", "shop/own", "HTTPRoute", "admin", basicAuth={"users": {"name": "users"}}, **merged)
    wide = policy("SecurityPolicy", "edge/office", authorization=OFFICE)
    found = dict(reviewed(*edge(), route(hosts=["a.test"]), admin, own, wide))
    assert ("protection-bypassed" in found) != bool(merged)


@pytest.mark.parametrize(
    ("class_name", "more", "name"),
    [
        ("eg", [], "Envoy Gateway"),
        ("envoy-gateway-internal", [], "Envoy Gateway"),
        ("egress", [], "its controller"),
        ("public", [policy("SecurityPolicy", "edge/a")], "Envoy Gateway"),
        ("public", [policy("SecurityPolicy", "shop/a", "HTTPRoute", "web")], "Envoy Gateway"),
        ("public", [policy("SecurityPolicy", "edge/a", name="other")], "its controller"),
        ("eg", [write.gateway_class("eg", "example.org/other")], "its controller"),
        ("cilium", [policy("SecurityPolicy", "edge/a")], "Cilium"),
    ],
)
def test_whose_an_undeclared_class_is(class_name, more, name):
    verdicts = verdicts_of(write.gateway(class_name=class_name), route(), *more)
    assert verdicts.gateways["edge/main"].controller.name == name
    said = verdicts.assumptions.count(f"These classes are Envoy Gateway's: {class_name}.")
    assert said == (name == "Envoy Gateway")


def test_a_lone_route_with_its_filter_is_not_held_to_ciliums_rules():
    assert reviewed(*write.fixed_answer(503)) == []
