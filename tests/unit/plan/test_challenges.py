"""What port 80 answers while the route of an HTTP-01 challenge is there."""

import pytest

from tests.unit.routing import objects as o

HOST, TOKEN = "a.x.org", "/.well-known/acme-challenge/token"
ISSUERS = {"le": {"acme": {"server": "staging"}}, "lab": {"privateCa": {}}}
TLS = {"issuers": ISSUERS, "defaultIssuer": "le"}
SECURE = f"https://{HOST}:443/"
WILDCARD = {"name": "*.x.org", "issuer": "lab"}


def hosts(*own, **others):
    return {"teams": {name: {"hosts": list(listed)} for name, listed in {"shop": own, **others}.items()}}


def answers(stack, config, name):
    """The answers to `/` without and with the challenge's route, and then that to the challenge."""
    stack.write(**{"tls": TLS} | config)
    assert stack.findings() == []
    objects = stack.rendered()["objects"]
    solvers = stack.objects("ClusterIssuer")["le"]["spec"]["acme"]["solvers"]
    (solver,) = (each for each in solvers if name in each.get("selector", {"dnsNames": [name]})["dnsNames"])
    parents = solver["http01"]["gatewayHTTPRoute"]["parentRefs"]
    challenge = o.route(o.rule(o.path("Exact", TOKEN), to=["solver"]), key="gateway/cm", hosts=[name], parents=parents)

    def answer(path, *more):
        told = o.explain([*objects, *more], f"http://{name}{path}")
        return told.location or next((backend.service for backend in told.backends), told.status)

    return answer("/"), answer("/", challenge), answer(TOKEN, challenge)


SHARED = {"tls": TLS | {"certificates": {"main": {"names": ["b.x.org", HOST]}}}}
SERVED = {"name": HOST, "http": "serve"}
APP = {"team": "shop", "hosts": [HOST], "to": "web:80"}
CASES = {
    "a host": (hosts(HOST), SECURE),
    "the 17th host": (hosts(*(f"{number}.x.org" for number in range(16)), HOST), SECURE),
    "a host in a ListenerSet": ({"teams": {"shop": {"hosts": [HOST], "listenerSet": True}}}, SECURE),
    "a host with a port of its own": (hosts({"name": HOST, "port": 8443}), f"https://{HOST}:8443/"),
    "a protected host": (hosts({"name": HOST, "access": {"from": ["192.0.2.0/24"]}}), SECURE),
    "a host beneath another team's wildcard": (hosts(HOST, blog=[WILDCARD]), SECURE),
    "a certificate's further name": (hosts("b.x.org") | SHARED, SECURE),
    "a host that is served plain": (hosts(SERVED) | {"apps": {"web": APP}}, "shop/web"),
    "a plain host that a wildcard's app names too": (
        hosts(SERVED, WILDCARD | {"http": "serve"}) | {"apps": {"web": APP | {"hosts": ["*.x.org", HOST]}}},
        "shop/web",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_challenge_takes_only_its_own_path(stack, case):
    config, usual = CASES[case]
    assert answers(stack, config, HOST) == (usual, usual, "gateway/solver")


@pytest.mark.parametrize("plain", [WILDCARD | {"http": "serve"}, {"name": HOST, "tls": "none"}])
def test_a_challenge_comes_in_by_the_listener_that_takes_its_name(stack, plain):
    assert answers(stack, hosts(HOST, plain), HOST)[2] == "gateway/solver"


def test_a_plain_wildcard_keeps_the_hosts_beneath_it(stack):
    """Its listener takes their names on port 80, so a redirect under them would be a route that serves nothing."""
    stack.write(tls=TLS, **hosts(HOST, WILDCARD | {"http": "serve"}))
    assert list(stack.objects("HTTPRoute")) == ["shared-redirect"]


def test_hosts_share_routes_and_only_those_with_challenges_are_named(stack):
    names = [f"{number:02}.x.org" for number in range(17)]
    stack.write(tls=TLS, **hosts(*names, {"name": HOST, "issuer": "lab"}))
    assert {name: route["spec"].get("hostnames") for name, route in stack.objects("HTTPRoute").items()} == {
        "shared-redirect": None,
        "shared-redirect-1": names[:16],
        "shared-redirect-2": names[16:],
    }
