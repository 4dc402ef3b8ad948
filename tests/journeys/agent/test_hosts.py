"""What an app can ask of a host besides a backend: ports, plain HTTP, headers, CORS, TLS to the backend, and logs."""

import base64
import json

import pytest

from bench import pki
from bench.addresses import NODES
from bench.projects import minimal_config, workload
from tests.checks import errors, warnings
from tests.manifests import make
from tests.project import eventually
from tests.traffic import no_request_lost

pytestmark = [pytest.mark.agent, pytest.mark.long]

SHOP = "shop.banc.test"
HOSTS = [SHOP, {"name": "boot.banc.test", "http": "serve"}, {"name": "plain.banc.test", "tls": "none"}, "ui.banc.test"]
OFFER = "50% off, %REQ(x)% and $HOME"


def stack(hosts=(), apps=(), **sections):
    web = {
        "team": "shop",
        "hosts": [SHOP, "boot.banc.test", "plain.banc.test"],
        "to": "web:8080",
        "manifests": ["web.yaml"],
        "requestHeaders": {"set": {"x-offer": OFFER}, "remove": ["x-debug"]},
        "responseHeaders": {"add": {"x-offer": OFFER}},
        "cors": {"origins": ["https://*.example.org"], "credentials": True},
    }
    return minimal_config(
        tls={"hsts": {"maxAge": "2d"}},
        ignore=[{"code": "no-pre-stop", "reason": "The echo server goes on answering after SIGTERM."}],
        shares=[{"service": "kube-system/ui", "with": ["shop"]}],
        teams={"shop": {"hosts": [*HOSTS, *hosts]}},
        apps={"web": web, "ui": {"team": "shop", "hosts": ["ui.banc.test"], "to": "kube-system/ui:8080"}, **dict(apps)},
        **sections,
    )


@pytest.fixture(scope="module")
def edge(project):
    project.apply(workload("ui", "kube-system"))
    project.write("web.yaml", workload("web"))
    project.init(stack()).up()
    project.trust()
    return project


def assert_nothing_is_wrong(edge):
    for command in ("check", "verify", "audit", "doctor"):
        assert edge.bordure(command, "--stack", "banc")[1]["findings"] == []


def test_headers_arrive_as_typed(edge):
    answer = edge.curl(f"https://{SHOP}/", "-H", "x-debug: 1", "-H", "x-offer: mine")
    assert answer.echo["headers"]["x-offer"] == answer.headers["x-offer"] == OFFER
    assert "x-debug" not in answer.echo["headers"]
    assert answer.headers["strict-transport-security"] == "max-age=172800"

    def preflight(origin):
        asked = ("-X", "OPTIONS", f"-HOrigin: {origin}", "-HAccess-Control-Request-Method: PUT")
        return edge.curl(f"https://{SHOP}/", *asked, "-HAccess-Control-Request-Headers: x-token").headers

    allowed = preflight("https://app.example.org")
    granted = [allowed[f"access-control-allow-{name}"] for name in ("origin", "methods", "headers", "credentials")]
    assert granted == ["https://app.example.org", "PUT", "x-token", "true"]
    for stranger in ("https://example.org.test", "https://app.example.org.test", "https://app.exampleXorg"):
        assert "access-control-allow-origin" not in preflight(stranger)


def test_plain_http_is_served_only_where_it_is_asked_for(edge):
    urls = ("http://boot.banc.test/", "https://boot.banc.test/", "http://plain.banc.test/", "https://ui.banc.test/")
    assert [edge.curl(url).backend for url in urls] == ["web", "web", "web", "ui"]
    assert (edge.curl(f"http://{SHOP}/").status, edge.curl("https://plain.banc.test/").status) == (301, 0)
    assert_nothing_is_wrong(edge)


def test_a_further_port_comes_and_goes(edge):
    admin = {"admin": {"team": "shop", "hosts": ["admin.banc.test"], "to": "web:8080"}}
    edge.configure(stack([{"name": "admin.banc.test", "port": 8443}], admin))
    assert "traffic-interrupted" in warnings(edge.up())
    assert edge.outputs()["urls"]["admin"] == ["https://admin.banc.test:8443"]
    assert edge.curl("https://admin.banc.test:8443/").backend == "web"
    assert edge.curl("http://admin.banc.test/a").location == "https://admin.banc.test:8443/a"
    assert edge.curl("https://admin.banc.test/").status == 0
    assert_nothing_is_wrong(edge)
    edge.configure(stack())
    assert "traffic-interrupted" in warnings(edge.up())


def test_the_gateway_verifies_a_backends_certificate(edge):
    root = pki.issue("backends")
    own = pki.issue("vault", by=root, hosts=["vault.shop.svc"])
    data = {"tls.crt": base64.b64encode(own.certificate).decode(), "tls.key": base64.b64encode(own.key).decode()}
    deployment, service = workload("vault", port=8443, port_name="https")
    pod = deployment["spec"]["template"]["spec"]
    pod["volumes"] = [{"name": "tls", "secret": {"secretName": "vault"}}]
    pod["containers"][0]["volumeMounts"] = [{"name": "tls", "mountPath": "/tls"}]
    edge.apply([make("v1", "Secret", "shop/vault", data=data)])
    edge.write("vault.yaml", [deployment, service])
    (edge.folder / "root.pem").write_bytes(root.certificate)
    (edge.folder / "stranger.pem").write_bytes(pki.issue("stranger").certificate)

    def trusting(bundle, timeout):
        to = {"service": "vault", "port": 8443, "tls": {"hostname": "vault.shop.svc", "caBundle": bundle}}
        vault = {"team": "shop", "hosts": ["vault.banc.test"], "to": [to], "manifests": ["vault.yaml"]}
        edge.configure(stack(["vault.banc.test"], {"vault": vault}, gate={"timeout": timeout}))

    trusting("stranger.pem", 20)
    said = edge.failing_up()
    assert "change-failed" in errors(said) and "503" in said
    trusting("root.pem", 120)
    edge.up()
    assert edge.curl("https://vault.banc.test/").backend == "vault"
    assert_nothing_is_wrong(edge)

    pod["containers"][0]["env"][0]["value"] = "renewed"
    edge.write("vault.yaml", [deployment, service])
    with no_request_lost(edge, NODES.values(), "vault.banc.test") as traffic:
        edge.up()
    assert any("trial" in each["pod"] for each in traffic.requests) and traffic.requests[-1]["message"] == "renewed"


def test_access_logs_are_turned_on_without_loss(edge):
    edge.configure(stack(gateways={"shared": {"accessLog": "json"}}))
    with no_request_lost(edge, NODES.values(), SHOP):
        edge.up()

    def logged():
        edge.curl(f"https://{SHOP}/logged")
        log = edge.kubectl("logs", "-n", "kube-system", "-l", "k8s-app=cilium-envoy", "--tail=200").stdout
        return [json.loads(line) for line in log.splitlines() if "/logged" in line]

    assert SHOP in eventually(logged)[0].values()
