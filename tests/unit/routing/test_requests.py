"""Each test that runs for both classes shows one way in which Cilium departs from the specification."""

import pytest

from bordure.routing import Outcome, Request, gate_rule, route_request, witnesses
from bordure.routing.regexes import samples

from . import objects as o

CILIUM, OTHER = "cilium", "other"


def services(answer):
    return {backend.service: backend.weight for backend in answer.backends}


def test_the_json_names_listener_route_and_weights():
    split = o.rule(to=[o.backend("v1", weight=90), o.backend("v2", weight=10)])
    found = o.explain([o.gateway(), o.route(split)], "http://a.x/").as_json()
    assert {key: found[key] for key in ("outcome", "status", "location", "listener", "route", "backends")} == {
        "outcome": "forward",
        "status": None,
        "location": None,
        "listener": "http",
        "route": "shop/web",
        "backends": [
            {"service": "shop/v1", "port": 80, "weight": 90},
            {"service": "shop/v2", "port": 80, "weight": 10},
        ],
    }


def test_each_loser_has_its_reason():
    canary = {"headers": [{"name": "X-Canary", "value": "yes"}]}
    gate = gate_rule.http_rule("shop/web", "1")
    rules = o.rule("/"), o.rule("/api"), o.rule(canary), o.rule(o.path("Exact", "/old")), gate
    bodies = [
        o.gateway(),
        o.route(*rules, hosts=["a.x"]),
        o.route(key="shop/wide", hosts=["*.x"]),
        o.route(key="shop/stray", hosts=["a.x"], parents=[o.parent("nope")]),
    ]
    answer = o.explain(bodies, "http://a.x/api/cart")
    assert answer.rule.index == 1
    assert {(loser.route.key, loser.rule and loser.rule.index): loser.reason for loser in answer.lost} == {
        ("shop/web", 0): "matches, but a path under /api comes before a path under /",
        ("shop/web", 2): "needs the header X-Canary to be yes",
        ("shop/web", 3): "needs the path /old",
        ("shop/wide", 0): "is for *.x, and Cilium tries only the routes of the most specific hostname",
        ("shop/stray", None): "is not accepted: Gateway edge/main has no listener named nope",
    }


@pytest.mark.parametrize(("name", "expected"), [(CILIUM, {"shop/a": 1, "shop/b": 1}), (OTHER, {"shop/a": 1})])
def test_equal_matches_of_two_routes(name, expected):
    routes = [o.route(o.rule(to=[each]), key=f"shop/{each}") for each in "ba"]
    assert services(o.explain([o.gateway(class_name=name), *routes], "http://a.x/")) == expected


@pytest.mark.parametrize(("name", "status"), [(CILIUM, 404), (OTHER, None)])
def test_falling_through_to_a_wider_hostname(name, status):
    routes = o.route(o.rule("/api"), hosts=["a.x"]), o.route(key="shop/wide", hosts=["*.x"])
    assert o.explain([o.gateway(class_name=name), *routes], "http://a.x/other").status == status


@pytest.mark.parametrize(("name", "status"), [(CILIUM, 404), (OTHER, None)])
def test_a_wildcard_and_a_host_header_with_a_port(name, status):
    bodies = o.gateway(o.listener("http", port=8080), class_name=name), o.route(hosts=["*.x"])
    assert o.explain(bodies, "http://a.x:8080/").status == status
    assert o.explain(bodies, "http://a.x:8080/", Host="a.x").outcome is Outcome.FORWARD


@pytest.mark.parametrize(("name", "status"), [(CILIUM, None), (OTHER, 421)])
def test_one_hosts_server_name_with_anothers_host_header(name, status):
    listeners = [o.listener(host, "HTTPS", hostname=host) for host in ("a.x", "b.x")]
    bodies = o.gateway(*listeners, class_name=name), o.route(hosts=["b.x"])
    assert o.explain(bodies, "https://a.x/", Host="b.x").status == status
    assert o.explain(bodies, "https://c.x/").outcome is Outcome.UNREACHABLE


@pytest.mark.parametrize(("name", "status"), [(CILIUM, 404), (OTHER, 302)])
def test_a_redirect_to_the_scheme_that_the_request_has(name, status):
    moved = o.rule(to=[], filters=[o.redirect(scheme="https", hostname="x")])
    bodies = o.gateway(o.listener("https", "HTTPS"), class_name=name), o.route(moved)
    assert o.explain(bodies, "https://www.x/").status == status


@pytest.mark.parametrize(
    ("name", "prefix", "new", "target", "location"),
    [
        (CILIUM, "/", "/new", "/a?q=1", "http://a.x:80/newa?q=1"),
        (OTHER, "/", "/new", "/a?q=1", "http://a.x/new/a?q=1"),
        (CILIUM, "/old", "/", "/old/a", "http://a.x:80//a"),
        (OTHER, "/old", "/", "/old/a", "http://a.x/a"),
    ],
)
def test_a_redirect_that_replaces_the_prefix(name, prefix, new, target, location):
    moved = o.rule(prefix, to=[], filters=[o.redirect(path=o.new_prefix(new))])
    assert o.explain([o.gateway(class_name=name), o.route(moved)], f"http://a.x{target}").location == location


@pytest.mark.parametrize(
    ("change", "target", "received"),
    [
        (o.new_prefix("/"), "/api/cart?q=1", "/cart?q=1"),
        (o.new_prefix(""), "/api", "/"),
        (o.new_prefix("/v2/"), "/api/cart", "/v2/cart"),
        (o.new_path("/all"), "/api/cart?q=1", "/all?q=1"),
    ],
)
@pytest.mark.parametrize("name", [CILIUM, OTHER])
def test_rewrites(name, change, target, received):
    bodies = (
        o.gateway(class_name=name),
        o.route(o.rule("/api", filters=[o.rewrite(hostname="in", path=change)])),
    )
    assert o.explain(bodies, f"http://a.x{target}").forwarded == ("in", received)


@pytest.mark.parametrize(("name", "failures"), [(CILIUM, [None]), (OTHER, [None, 500])])
def test_the_share_of_a_missing_backend(name, failures):
    bodies = o.gateway(class_name=name), o.route(o.rule(to=["web", "gone"])), o.service()
    assert [backend.failure for backend in o.explain(bodies, "http://a.x/").backends] == failures


def test_each_value_of_a_repeated_header_is_matched_alone():
    def status(wanted):
        verdicts = o.verdicts_of(o.gateway(), o.route(o.rule({"headers": [{"name": "x", "value": wanted}]})))
        return route_request(verdicts, Request.from_url("http://a.x/", headers=(("X", "1"), ("x", "2")))).status

    assert [status(wanted) for wanted in ("1", "2", "1,2")] == [None, None, 404]


def test_passthrough_goes_by_the_server_name():
    bodies = o.gateway(o.listener("tls", "TLS")), o.route(kind="TLSRoute", hosts=["db.x"])
    assert services(o.explain(bodies, "https://db.x/", Host="other")) == {"shop/web": 1}
    assert o.explain(bodies, "https://other.x/").outcome is Outcome.UNREACHABLE


def test_the_gateway_is_the_one_with_a_route_unless_one_is_named():
    verdicts = o.verdicts_of(o.gateway(key="edge/idle"), o.gateway(), o.route())
    assert route_request(verdicts, Request.from_url("http://a.x/")).gateway == "edge/main"
    assert route_request(verdicts, Request.from_url("http://a.x/", gateway="edge/idle")).status == 404


def test_each_reachable_rule_has_a_witness_that_hits_it():
    regex = {"name": "x-id", "type": "RegularExpression", "value": r"[a-f]{2}-\d+"}
    rules = [
        o.rule("/api"),
        o.rule(o.path("Exact", "/api")),
        o.rule({"path": {"value": "/api"}, "method": "GET"}),
        o.rule(o.path("RegularExpression", "/v[0-9]+/(a|b).*")),
        o.rule({"headers": [regex], "queryParams": [{"name": "q", "value": "1"}]}),
        o.rule("/api"),
    ]
    verdicts = o.verdicts_of(o.gateway(o.listener("https", "HTTPS", hostname="*.x")), o.route(*rules))
    found = list(witnesses(verdicts))
    assert sorted(witness.rule.index for witness in found) == [0, 1, 2, 3, 4]
    assert all(route_request(verdicts, witness.request).rule is witness.rule for witness in found)
    assert {witness.request.method for witness in found} == {"GET", "HEAD"}


@pytest.mark.parametrize(("pattern", "count"), [(r"^[^a-z]\W?x{2,}$", 2), ("a", 1), (r"\pL", 0), ("(?=a)a", 0)])
def test_samples(pattern, count):
    assert len(samples(pattern)) == count
