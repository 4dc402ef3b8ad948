"""The team `a` applies random routes, and the team `b` then tries a change: `team_acts COUNT SEED KUBECONFIG`.

Prints as JSON how many acts were refused and admitted, and the acts of the first batch that stalled the Gateway.
"""

import itertools
import json
import random
import sys
import time

from bench.addresses import NODES
from bordure.cluster.api import ApiClient, Forbidden, Refused
from bordure.kube.objects import Manifest
from bordure.routing import Request
from tests.unit.routing import objects as o

from .differential.cluster import in_parallel, send

_PATIENCE = 60
_BATCH = 25
_PAUSE = 0.25
"""The API server compares a route with those in its cache. Two that come at the same moment are not compared."""
NAMESPACES = ["a", "a", "a", "a-jobs"]
HOSTS = ["a.test", "*.a.test", "x.a.test", "*.x.a.test"]
VALUES = ["1", "1", "5%", "%%", "%REQ(a)%", "a\nb", "é", "\t", "a b", "\x7f", "x" * 4096, "<" * 4000]
NAMES = ["x-a", "x-a", "Host", "content-length", "te", "connection", "x-envoy-retry-on", "x" * 256, "a'*+|~"]
PATHS = ["/", "/", "/a", "/a/", "/a.b(c", "/%41", "/" + "a" * 1000, "/" + "a.+" * 60, "/a/*"]
NEW_PATHS = ["", "/", "/b", "b", "/\\1", "/\\9\\", "/$2", "/a?b#c", "/ é", "/%", "/\t", "/" + "b" * 1000]
PATTERNS = [
    "/a.*",
    "/[0-9a-z]{36}/x",
    "/[0-9a-z-]{36}",
    "(?i)/a",
    "/(?!a)",
    "/\\pL+",
    "/a{1,20}",
    "/(a|b)*c",
    "\\C",
    "",
]
PATTERNS += ["/(a", "/a{5,2}", "/[z-a]", "/.{11}", "/.{13}", "(?i)/[^k]{2}", "/(ab){20}", "(?P<n>a)(?P<n>b)", "/a{93}"]
DURATIONS = ["0s", "0h0ms", "1ms", "1s", "99999h", "99999h" * 4]
PASSING = Manifest(o.service("a/passing", 8080))
"""A Service that is deleted while each batch is live."""


def act(chance, number):
    """Mostly one route, for a name of its own so that others do not hide it. Equal ones add up, so some have many."""
    kind = chance.choice(["HTTPRoute"] * 7 + ["GRPCRoute", "GRPCRoute", "TLSRoute"])
    first = _route(chance, kind, number)
    others = chance.choice([[], [], [], [], [_route(chance, kind, number)], [first], [first] * 3])
    keys = ({"name": f"act-{number}-{n}", "namespace": chance.choice(NAMESPACES)} for n in itertools.count())
    return [body | {"metadata": key} for body, key in zip([first, *others], keys, strict=False)]


def _route(chance, kind, number):
    if kind == "TLSRoute":
        hosts = chance.choice([["tls.test"], ["tls.test"] * 2, [f"{number}.tls.test"], ["*.tls.test"]])
        sections = [chance.choice([None, "tls.test" if hosts[0] == "tls.test" else "wildcard.tls.test"])]
        rules = [{"backendRefs": _backends(chance, chance.choice([8080, 8443, 8443]))}]
    else:
        own = [f"{number}.a.test"]
        hosts = chance.choice([own, own, own, own * 2, [], chance.choices([*HOSTS, "tls.test"], k=2)])
        sections = chance.choice([[None], ["wildcard.a.test"], ["a.test", "wildcard.a.test"]])
        rules = [_rule(chance, kind) for _ in range(chance.choice([1, 1, 1, 2]))]
    parents = [o.parent(section, "shared", "gateway") for section in sections]
    if kind != "TLSRoute" and chance.random() < 0.05:
        parents, hosts = [{"group": "", "kind": "Service", "name": "next"}], []
    route = o.route(*rules, kind=kind, hosts=hosts, parents=parents)
    if chance.random() < 0.05:
        route["spec"]["useDefaultGateways"] = "All"
    return route


def _backends(chance, port=8080):
    weights = chance.choice([[1], [1], [1], [1, 1], [0, 1], [0, 1], [1_000_000] * 16, [0]])
    return [_service(chance, port) | {"weight": weight} for weight in weights]


def _service(chance, port=8080):
    named = o.backend(chance.choice(["web", "web", "next", PASSING.name, "nope"]), port)
    odd = [named | {"port": 8443}, named | {"namespace": "b"}, {"name": "web", "group": "odd.test", "kind": "Odd"}]
    odd.append(named | {"group": "multicluster.x-k8s.io", "kind": "ServiceImport"})
    return chance.choice(odd) if chance.random() < 0.1 else named


def _rule(chance, kind):
    count, filters = chance.choice([1] * 6 + [2, 64]), [_filter(chance, kind)] if chance.random() < 0.7 else []
    matches = (
        [_match(chance, kind)] * count if chance.random() < 0.5 else [_match(chance, kind, n) for n in range(count)]
    )
    rule = {"matches": matches, "filters": filters}
    if not any(written["type"] == "RequestRedirect" for written in filters):
        rule["backendRefs"] = _backends(chance)
        if chance.random() < 0.1:
            rule["backendRefs"][0]["filters"] = [_filter(chance, kind)]
    if kind == "HTTPRoute" and chance.random() < 0.15:
        rule["timeouts"] = {chance.choice(["request", "backendRequest"]): chance.choice(DURATIONS)}
    if kind == "HTTPRoute" and chance.random() < 0.2:
        rule["retry"] = _some(
            chance, attempts=[1, 2**32, 2**63 - 1, 2**63], backoff=DURATIONS, codes=[[], [400], [599, 503]]
        )
    if chance.random() < 0.1:
        lifetimes = [{"lifetimeType": "Permanent"}, {}]
        rule["sessionPersistence"] = _some(
            chance, sessionName=VALUES, absoluteTimeout=DURATIONS, type=["Cookie", "Header"], cookieConfig=lifetimes
        )
    return rule


def _some(chance, **choices):
    """Some of these fields, each with one of its values."""
    return {field: chance.choice(values) for field, values in choices.items() if chance.random() < 0.6}


def _match(chance, kind, number=0):
    is_regex = chance.random() < 0.2 and not number
    if kind == "GRPCRoute":
        method = chance.choice([{"service": "a.B"}, {"method": "M" * chance.choice([1, 85, 200])}])
        if is_regex:
            method = {"type": "RegularExpression", chance.choice(["service", "method"]): chance.choice(PATTERNS)}
        return {"method": method, "headers": [{"name": "x-n", "value": str(number)}]}
    compare = "RegularExpression" if is_regex else chance.choice(["PathPrefix", "PathPrefix", "Exact"])
    match = o.path(compare, chance.choice(PATTERNS if is_regex else PATHS) if not number else f"/{number}")
    if chance.random() < 0.2 and not number:
        exact = {"value": chance.choice(VALUES)[:1024]}
        compared = chance.choice([exact, {"type": "RegularExpression", "value": chance.choice(PATTERNS)}])
        match[chance.choice(["headers", "queryParams"])] = [{"name": chance.choice(NAMES), **compared}]
    return match


def _filter(chance, kind):
    side, verb = chance.choice(["Request", "Response"]), chance.choice(["set", "add", "remove"])
    change = o.header_change(verb, chance.choice(NAMES), chance.choice(VALUES), side)
    many = {"set": [{"name": f"h{n}", "value": "x" * 4096} for n in range(chance.choice([1, 16]))]}
    fractions = [{"numerator": 1, "denominator": 3}, dict.fromkeys(("numerator", "denominator"), 2**31 - 1)]
    fractions.append({"numerator": 1, "denominator": 2**31})
    mirror = {"backendRef": _service(chance)}
    mirror |= chance.choice([{}, {"percent": 0}, {"fraction": chance.choice(fractions)}])
    filters = [change, change, {"type": "ResponseHeaderModifier", "responseHeaderModifier": many}]
    filters.append({"type": "RequestMirror", "requestMirror": mirror})
    if kind == "HTTPRoute":
        path = chance.choice([o.new_path, o.new_prefix])(chance.choice(NEW_PATHS))
        origin = chance.choice(["*", "https://*.b.test", "https://*." + "b" * 80, "https://b.test:99999", "https://*"])
        cors = o.cors(origin)
        cors["cors"] |= _some(chance, maxAge=[1, 2**31 - 1, 2**31], allowHeaders=[["*"], NAMES[1:]])
        extension = {"type": "ExtensionRef", "extensionRef": {"group": "odd.test", "kind": "Odd", "name": "odd"}}
        filters += [o.redirect(path=path, port=chance.choice([1, 443])), o.rewrite(path=path), cors, extension]
        filters += [_login(chance)] * 2
    return chance.choice(filters)


def _login(chance):
    lists = [[], [""], ["a\nb", ":path", "é"], NAMES[1:]]
    http = _some(chance, path=["/", "a", "/%00"], allowedHeaders=lists, allowedResponseHeaders=lists)
    grpc = _some(chance, allowedHeaders=lists)
    settings = chance.choice([{"protocol": "HTTP", "http": http}, {"protocol": "GRPC", "grpc": grpc}])
    settings |= _some(chance, forwardBody=[{"maxSize": size} for size in (0, 1, 65_535, 65_536, -1)])
    return {"type": "ExternalAuth", "externalAuth": settings | {"backendRef": _service(chance)}}


def goes_live(admin, name):
    """Whether a change of the other team does, on both nodes. Cilium may take the first ahead of an earlier write."""
    parents, request = [o.parent(None, "shared", "gateway")], Request("https", "b.test", 443, "/canary")
    for path in (f"/{name}", f"/{name}-again"):
        rule = o.rule("/canary", to=[], filters=[o.redirect(path=o.new_path(path))])
        admin.apply(Manifest(o.route(rule, key="b/canary", hosts=["b.test"], parents=parents)))
        deadline = time.monotonic() + _PATIENCE
        while not all((send((node, request.port), request).location or "").endswith(path) for node in NODES.values()):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.1)
    return True


def _apply(team, bodies, counts):
    """Gives the routes that were admitted."""
    made = []
    for body in bodies:
        try:
            made.append(team.create(Manifest(body)))
        except Refused as refusal:
            counts["denied" if isinstance(refusal, Forbidden) else "invalid"] += 1
            return made
        time.sleep(_PAUSE)
    counts["admitted"] += 1
    return made


def main(count, seed, kubeconfig):
    admin, team = ApiClient("banc"), ApiClient("banc", files=kubeconfig)
    counts, stalled = dict.fromkeys(("admitted", "denied", "invalid", "routes"), 0), []
    for start in range(0, int(count), _BATCH):
        admin.apply(PASSING)
        made = []
        for number in range(start, min(start + _BATCH, int(count))):
            made += _apply(team, act(random.Random(f"{seed} {number}"), number), counts)
        counts["routes"] += len(made)
        is_live = goes_live(admin, start)
        admin.delete(PASSING)
        if not (is_live and goes_live(admin, f"{start}-deleted")):
            stalled = [route.key for route in made]
            print(*(f"{route}: {json.dumps(route.spec)[:1000]}" for route in made), sep="\n")
        in_parallel(team.delete, made)
        if stalled:
            break
    admin.delete(Manifest(o.route(key="b/canary")))
    print(json.dumps({**counts, "stalled": stalled}))


if __name__ == "__main__":
    main(*sys.argv[1:])
