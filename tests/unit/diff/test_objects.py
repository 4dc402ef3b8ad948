"""What `diff` says of a change to plain objects."""

import itertools
import random

import pytest

from bordure.diff import compare, trials
from bordure.kube.objects import Manifest
from bordure.review import assemble
from bordure.routing import Request, route_request
from tests.unit.routing import objects as write
from tests.unit.routing.objects import gateway, header_change, listener, parent, route, rule


def side(bodies):
    return assemble(None, [Manifest(body) for body in bodies], write.CILIUM)


def told(before, after):
    return [f"{change.subject} {change.effect}" for change in compare(side(before), side(after)).changes]


def edge(*rules, **options):
    return [gateway(), route(*rules, hosts=["a.test"], **options)]


def header(name, value="1"):
    return {"headers": [{"name": name, "value": value}]}


@pytest.mark.parametrize(
    ("settings", "phrase"),
    [
        ({"filters": [header_change("set", "X-A", "2")]}, "sets the request header x-a: 2"),
        ({"filters": [header_change("remove", "Server", side="Response")]}, "removes the response header server"),
        ({"to": [write.backend(filters=[header_change("add", "a")])]}, "adds the request header a: 1 for shop/web"),
        ({"filters": [{"type": "RequestMirror", "requestMirror": {"backendRef": write.backend("spy")}}]}, "spy"),
        ({"filters": [write.cors("https://b.test")]}, "https://b.test"),
        ({"timeouts": {"backendRequest": "1m500ms"}}, "backendRequest timeout 60.5s"),
    ],
)
def test_treatment(settings, phrase):
    [change] = compare(side(edge(rule())), side(edge(rule(**settings)))).changes
    assert change.effect == "changes treatment"
    assert phrase in change.after


def test_treatment_written_otherwise():
    request, response = header_change("set", "X-A"), header_change("set", "b", side="Response")
    before = rule(filters=[request, response], timeouts={"request": "1m"})
    after = rule("/", filters=[response, header_change("set", "x-a")], timeouts={"request": "60s"}, name="all")
    assert told(edge(before), edge(after)) == []


def test_a_redirect_that_leads_elsewhere():
    before, after = (edge(rule(to=(), filters=[write.redirect(hostname=name)])) for name in ("b.test", "c.test"))
    assert told(before, after) == ["GET http://a.test/ changes redirect"]


def test_an_order_that_decides_is_no_refactoring():
    rules = [rule(header("x"), to=["x"]), rule(header("y"), to=["y"])]
    [change] = told(edge(*rules), edge(*rules[::-1]))
    assert change == "GET http://a.test/ [x: 1] [y: 1] changes backend"


def test_a_new_host_hides_the_wildcard_above_it():
    wildcard = [gateway(), route(hosts=["*.test"])]
    named = route(rule("/api"), key="shop/api", hosts=["a.test"])
    assert told(wildcard, [*wildcard, named]) == ["GET http://a.test/ is no longer served"]


def test_grpc():
    def calls(service):
        return edge(rule({"method": {"service": "shop.Cart", "method": "Add"}}, to=[service]), kind="GRPCRoute")

    assert told(calls("v1"), calls("v2")) == [
        "POST http://a.test/shop.Cart/Add [content-type: application/grpc] changes backend"
    ]


def test_tcp_and_udp():
    def streams(service):
        listeners = listener("db", "TCP", 5432), listener("dns", "UDP", 53)
        kinds = {"db": "TCPRoute", "dns": "UDPRoute"}
        return [gateway(*listeners), *(route(rule(to=[service]), kind=kinds[n], parents=[parent(n)]) for n in kinds)]

    assert told(streams("v1"), streams("v2")) == [
        "TCP port 5432 changes backend",
        "UDPRoute shop/web loses a rule that sample requests cannot judge",
        "UDPRoute shop/web gains a rule that sample requests cannot judge",
    ]


def test_a_route_that_stops_being_accepted():
    open_, closed = edge(), [gateway(listener("http", admits="Same")), route(hosts=["a.test"])]
    assert told(open_, closed) == [
        "http://a.test is gone: it loses its last route",
        "GET http://a.test/ is no longer served",
        "HTTPRoute shop/web stops being accepted",
        "HTTP *:80 on edge/main admits other routes",
    ]
    assert "HTTPRoute shop/web is accepted again" in told(closed, open_)


def test_a_grant_that_goes():
    routes = edge(rule(to=[write.backend(namespace="blog")]))
    assert told([*routes, write.grant("blog/g", "HTTPRoute", "shop", "Service")], routes) == [
        "GET http://a.test/ changes answer",
        "HTTPRoute shop/web loses a backend",
        "the right of namespace shop to use Service blog/* is taken away",
    ]


def test_a_regex_that_samples_cannot_tell_apart_is_still_a_change():
    before, after = (edge(rule(write.path("RegularExpression", text))) for text in ("/v[0-9]", "/v[0-5]"))
    assert "HTTPRoute shop/web gains a rule that sample requests cannot judge" in told(before, after)
    assert told(before, edge(before[1]["spec"]["rules"][0], key="shop/renamed")) == []


@pytest.mark.parametrize("path", ["/", "/.well-known/bordure/shop/web", "/bordure.Gate/x"])
def test_a_rule_cannot_hide_behind_the_gates_header(path):
    hidden = rule(header("x-bordure-gate", "revision") | {"path": {"value": path}}, to=["admin"])
    (change,) = told(edge(rule()), edge(rule(), hidden))
    assert change.endswith(f"{path} [x-bordure-gate: revision] changes backend")


def test_routes_with_no_gateway():
    def alone(service="web", **reference):
        return [route(rule(to=[service]), hosts=["a.test"], parents=[parent(**reference)])]

    assert told(alone(), alone("v2")) == ["GET https://a.test/ changes backend"]
    assert told(alone(name="internal"), alone(name="public"))[:2] == [
        "https://a.test on edge/internal is gone",
        "https://a.test on edge/public is newly public",
    ]
    assert told(alone(section="a"), alone(section="b")) == [
        "HTTPRoute shop/web attaches elsewhere, on a Gateway that is not in the input"
    ]
    assert told(alone(), [route(hosts=["a.test"], key="shop/renamed")]) == []


def test_a_deleted_gateway_is_not_imagined():
    assert "http://a.test is gone" in told(edge(), edge()[1:])


def test_too_many_pairs_are_owned_up_to(monkeypatch):
    monkeypatch.setattr(trials, "MOST_COMBINATIONS", 2)
    rules = [rule(header(name)) for name in "abc"]
    [note] = compare(side(edge(*rules)), side(edge(*rules[::-1]))).notes
    assert "too many rules" in note


@pytest.mark.parametrize("spec", ["text", ["list"], {"ports": 1, "from": 1, "dnsNames": 1}, {"ports": [{"port": []}]}])
def test_objects_of_the_wrong_shape_stop_nothing(spec):
    group = "gateway.networking.k8s.io/v1"
    kinds = {"Service": "v1", "Certificate": "cert-manager.io/v1", "Issuer": "cert-manager.io/v1"}
    kinds |= dict.fromkeys(("ReferenceGrant", "Gateway", "GRPCRoute"), group)
    broken = [write.body(version, kind, "shop/web", spec=spec) for kind, version in kinds.items()]
    assert "GET http://a.test/ is newly served" in told(broken, [*broken, *edge()])


def random_rule(chance):
    match = write.path(chance.choice(["PathPrefix", "PathPrefix", "Exact"]), chance.choice(["/", "/a", "/a/b"]))
    query = {"queryParams": [{"name": "q", "value": "1"}]}
    for condition in (header(chance.choice("xy")), {"method": chance.choice(["GET", "POST"])}, query):
        match |= condition if chance.random() < 0.3 else {}
    return rule(match, to=[chance.choice(["v1", "v2"])])


def every_answer(subject):
    paths, headers = ["/", "/z", "/a", "/a/z", "/a/b", "/a/b/z"], ["", "x", "y", "xy"]
    for path, query, method, names in itertools.product(paths, ["", "?q=1"], ["GET", "POST", "PUT"], headers):
        request = Request("http", "a.test", 80, path + query, method, tuple((name, "1") for name in names))
        yield [backend.service for backend in route_request(subject.verdicts, request, losers=False).backends]


def test_it_finds_a_change_exactly_when_trying_every_request_does():
    chance, outcomes = random.Random(1), set()
    for _ in range(60):
        before = [random_rule(chance) for _ in range(5)]
        after = chance.sample(before, 5) if chance.random() < 0.5 else [*before[1:], random_rule(chance)]
        old, new = side(edge(*before)), side(edge(*after))
        differs = list(every_answer(old)) != list(every_answer(new))
        assert bool(compare(old, new).changes) == differs, (before, after)
        outcomes.add(differs)
    assert outcomes == {True, False}


def balancer(**spec):
    return write.body("v1", "Service", "shop/web", spec={"type": "LoadBalancer", "ports": [{"port": 80}], **spec})


def regexes(*patterns):
    return edge(*(rule(write.path("RegularExpression", each), to=[f"to-{each[-1]}"]) for each in patterns))


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ([gateway(listener("http"))], [gateway(listener("web"))], "is named otherwise"),
        ([*edge(), write.service()], edge(), "Service shop/web is deleted, and a route still names it"),
        ([gateway(), write.service()], [gateway()], "a route outside this input may name it"),
        ([balancer(loadBalancerSourceRanges=["192.0.2.0/24"])], [balancer()], "admits other clients"),
        ([balancer()], [balancer(externalIPs=["192.0.2.7"])], "port 80 of the address 192.0.2.7 opens"),
        (regexes("/a.*x.*2", "/.*b.*z."), regexes("/.*b.*z.", "/a.*x.*2"), "in another order"),
        (regexes("/aa/.*1", "/bb/.*2"), regexes("/bb/.*2", "/aa/.*1"), None),
    ],
)
def test_what_no_sample_request_shows(before, after, said):
    assert [said in each for each in told(before, after)] == ([True] if said else [])
