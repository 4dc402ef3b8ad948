"""Real traffic through every kind of route, on one stack."""

import json
import re

import pytest
from cryptography import x509

from bench import pki
from bench.projects import minimal_config, workload
from bench.tools import conda
from tests.manifests import make
from tests.project import NODE

pytestmark = pytest.mark.bench

MANY = [f"h{number}.many.banc.test" for number in range(100)]


def gateway_object(kind, name, **spec):
    return make("gateway.networking.k8s.io/v1", kind, name, spec=spec)


def to_listener(host):
    return {"parentRefs": [{"name": "shared", "namespace": "gateway", "sectionName": host}], "hostnames": [host]}


RULES = [
    {"path": "/api", "method": "GET", "rewrite": {"path": "/v2"}, "to": "api:8080"},
    {"path": "/delay", "timeout": "500ms", "to": "api:8080"},
    {"exactPath": "/", "redirect": {"path": "/home", "status": 301}},
    {"headers": {"x-beta": "yes"}, "to": "api:8080"},
    {"to": "web:8080"},
]


@pytest.fixture(scope="module")
def config(project):
    health = {
        "matches": [{"method": {"service": "grpc.health.v1.Health"}}],
        "backendRefs": [{"name": "rpc", "port": 9000}],
    }
    grpc = gateway_object("GRPCRoute", "rpc", **to_listener("rpc.banc.test"), rules=[health])
    project.write("rpc.yaml", [*workload("rpc", port=9000, port_name="grpc", appProtocol="kubernetes.io/h2c"), grpc])
    rules = [
        {"matches": [{"path": {"value": f"/{n}"}}], "backendRefs": [{"name": "web", "port": 8080}]} for n in range(16)
    ]
    project.write("full.yaml", [gateway_object("HTTPRoute", "full", **to_listener("full.banc.test"), rules=rules)])
    project.write("shop.yaml", workload("web") + workload("api") + workload("db", port=5432, port_name="tls"))
    hosts = ["shop.banc.test", "www.banc.test", "rpc.banc.test", "full.banc.test"]
    return minimal_config(
        tls={"certificates": {"main": {"names": ["*.banc.test", "*.many.banc.test"]}}},
        teams={
            "shop": {
                "hosts": [*hosts, {"name": "db.example.net", "tls": "passthrough"}],
                "shares": [{"service": "shop/api", "with": ["blog"]}],
            },
            "blog": {"hosts": ["blog.banc.test"]},
        },
        apps={
            "shop": {"team": "shop", "hosts": ["shop.banc.test"], "rules": RULES, "manifests": ["shop.yaml"]},
            "www": {"team": "shop", "hosts": ["www.banc.test"], "rules": [{"redirect": {"host": "shop.banc.test"}}]},
            "rpc": {"team": "shop", "manifests": ["rpc.yaml"]},
            "full": {"team": "shop", "manifests": ["full.yaml"], "probe": {"path": "/15", "status": 200}},
            "db": {"team": "shop", "hosts": ["db.example.net"], "to": "db:5432"},
            "blog": {"team": "blog", "hosts": ["blog.banc.test"], "to": "shop/api:8080"},
            "later": {
                "team": "blog",
                "hosts": ["blog.banc.test"],
                "rules": [{"path": "/x", "to": "x:80"}],
                "probe": False,
            },
        },
    )


@pytest.fixture(scope="module")
def edge(project, config):
    yield project.deploy(config)
    project.bench.stop_traefik()


def leaf(answer):
    return x509.load_pem_x509_certificates(answer.certificates.encode())[0]


def assert_the_short_form_holds(edge, origin):
    assert edge.curl(f"{origin}/api/cart").echo["path"] == "/v2/cart"
    assert edge.curl(f"{origin}/api/cart", "-X", "DELETE").backend == "web"
    assert edge.curl(f"{origin}/x", "-H", "x-beta: yes").backend == "api"
    moved = edge.curl(f"{origin}/")
    assert (moved.status, moved.location.rpartition("/")[2]) == (301, "home")


def test_the_short_form(edge):
    assert_the_short_form_holds(edge, "https://shop.banc.test")
    assert edge.curl("https://shop.banc.test/delay/3").status == 504
    assert edge.curl("https://www.banc.test/a").location.replace(":443", "") == "https://shop.banc.test/a"


def test_a_grpc_call(edge):
    proto = 'syntax = "proto3"; package grpc.health.v1; message Request {} message Reply { int32 status = 1; }'
    (edge.folder / "health.proto").write_text(proto + " service Health { rpc Check(Request) returns (Reply); }")
    options = ("-cacert", "ca.pem", "-authority", "rpc.banc.test", "-proto", "health.proto")
    called = edge.run(conda.for_tests() / "grpcurl", *options, f"{NODE}:443", "grpc.health.v1.Health/Check")
    assert json.loads(called.stdout) == {"status": 1}


def test_passthrough_shows_the_backends_own_certificate(edge):
    answer = edge.curl("https://db.example.net/", "--insecure")
    assert answer.backend == "db"
    assert leaf(answer).subject.rfc4514_string() == f"CN={answer.echo['hostname']}"


def test_a_shared_backend_under_a_wildcard_certificate_that_two_teams_share(edge):
    blog, shop = edge.curl("https://blog.banc.test/"), edge.curl("https://shop.banc.test/x")
    assert (blog.backend, blog.echo["namespace"]) == ("api", "shop")
    assert leaf(blog) == leaf(shop)


def test_a_full_route_is_left_whole_and_dated_by_a_companion(edge):
    assert len(edge.get("httproute", "full", "shop")["spec"]["rules"]) == 16
    assert edge.get("httproute", "full.gate", "shop")


def test_the_same_routes_through_traefik_with_an_existing_issuer(edge, config):
    corp = pki.issue("corp")
    certificate, key = corp.save(edge.folder / "corp")
    edge.kubectl("create", "secret", "tls", "corp", "-n", "cert-manager", "--cert", certificate, "--key", key)
    issuer = {"apiVersion": "cert-manager.io/v1", "kind": "ClusterIssuer", "metadata": {"name": "corp-ca"}}
    traefik = gateway_object("GatewayClass", "traefik", controllerName="traefik.io/gateway-controller")
    edge.apply([issuer | {"spec": {"ca": {"secretName": "corp"}}}, traefik])
    edge.bench.start_traefik(8000, 8443)

    issuers = {"bordure-ca": {"privateCa": {}}, "corp": {"existing": {"name": "corp-ca"}, "caBundle": "corp.crt"}}
    config["tls"] |= {"issuers": issuers, "defaultIssuer": "bordure-ca"}
    config["gateways"] = {"shared": {}, "other": {"className": "traefik", "ports": {"http": 8000, "https": 8443}}}
    for team in config["teams"].values():
        team["gateways"] = ["shared"]
    config["teams"]["shop"]["hosts"][0] = {"name": "shop.banc.test", "gateways": ["shared", "other"], "issuer": "corp"}
    edge.configure(config)
    edge.up()

    edge.trust(edge.outputs()["caCertificate"] + corp.certificate.decode())
    assert_the_short_form_holds(edge, "https://shop.banc.test:8443")
    through_traefik = edge.curl("https://shop.banc.test:8443/x")
    assert "x-forwarded-server" in through_traefik.echo["headers"]
    assert leaf(through_traefik).issuer.rfc4514_string() == "CN=corp"


def test_a_route_that_a_policy_names_serves_under_no_other_name(edge, config):
    """A kind of our own stands in for another controller's policy. Nothing enforces it."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    names = {"kind": "LockPolicy", "plural": "lockpolicies"}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema}
    spec = {"group": "banc.test", "scope": "Namespaced", "names": names, "versions": [version]}
    edge.apply([make("apiextensions.k8s.io/v1", "CustomResourceDefinition", "lockpolicies.banc.test", spec=spec)])
    edge.kubectl("wait", "--for=condition=Established", "crd/lockpolicies.banc.test")
    targets = [{"kind": "HTTPRoute", "name": f"locked.{gateway}"} for gateway in ("shared", "other")]
    edge.kubectl(
        "create",
        "-f",
        "-",
        input=json.dumps(make("banc.test/v1", "LockPolicy", "shop/lock", spec={"targetRefs": targets})),
    )
    for name in ("locked", "free"):
        rules = [{"path": f"/{name}", "to": "api:8080"}]
        config["apps"][name] = {"team": "shop", "hosts": ["shop.banc.test"], "rules": rules}
    edge.configure(config)
    already = len(edge.audit_log())
    edge.up()
    written = {each["name"] for each in edge.written(since=already) if each["resource"] == "httproutes"}
    assert {name for name in written if name.startswith("locked")} == {"locked.shared", "locked.other"}
    assert "free.other.next" in written
    assert edge.curl("https://shop.banc.test:8443/locked").backend == "api"


def a_hundred_hosts(edge, config):
    for team, hosts in (("north", MANY[:70]), ("south", MANY[70:])):
        config["teams"][team] = {"hosts": hosts, "gateways": ["shared"]}
        config["teams"]["shop"]["shares"][0]["with"].append(team)
        for start in range(0, len(hosts), 16):
            config["apps"][f"{team}-{start}"] = {
                "team": team,
                "hosts": hosts[start : start + 16],
                "to": "shop/api:8080",
            }
    edge.configure(config)
    refusal = edge.failing_up()
    assert "error[too-many-listeners]" in refusal and "listenerSet: true" in refusal

    config["teams"]["north"]["listenerSet"] = True
    edge.configure(config)
    already = len(edge.audit_log())
    edge.up()
    options = ("--silent", "--cacert", "ca.pem", "--connect-to", f"::{NODE}:", "-w", "\n")
    lines = edge.run("curl", *options, "https://h[0-99].many.banc.test/").stdout.splitlines()
    assert [json.loads(line)["host"] for line in lines if line] == MANY

    written = [(each["resource"], each.get("namespace")) for each in edge.written(since=already)]
    first_set = written.index(("listenersets", "gateway"))
    assert ("httproutes", "north") not in written[:first_set], "on a live edge, a rehearsal needs its listener"


def a_host_and_its_route_join_a_listener_set_in_one_update(edge, config):
    config["teams"]["north"]["hosts"] = [*MANY[:70], "new.many.banc.test"]
    config["apps"]["new"] = {"team": "north", "hosts": ["new.many.banc.test"], "to": "shop/api:8080"}
    edge.configure(config)
    said = edge.up()
    assert edge.curl("https://new.many.banc.test/").backend == "api"
    assert re.findall(r"gate/(north-\d+) updated", said) == [], "the team's other apps rest on nothing that changed"


@pytest.mark.long
def test_a_hundred_hosts_and_one_more(edge, config):
    a_hundred_hosts(edge, config)
    a_host_and_its_route_join_a_listener_set_in_one_update(edge, config)
