"""Certificates from Pebble through the Gateway, kept across a rebuilt cluster."""

import copy
import stat

import pytest
from cryptography import x509

from bench.acme import REFUSED
from bench.projects import minimal_config, workload
from tests.project import NODE, PROGRAM, eventually
from tests.traffic import no_request_lost
from tests.unit.routing import objects as o

pytestmark = pytest.mark.bench

PUBLIC, PRIVATE = "https://shop.banc.test/", "https://lab.banc.test/"


@pytest.fixture(scope="module")
def acme(project):
    return project.bench.start_acme()


@pytest.fixture(scope="module")
def config(project, acme):
    (project.folder / "pebble-tls.pem").write_text(acme.tls_ca)
    (project.folder / "pebble-root.pem").write_text(acme.root)
    pebble = {"email": "ops@example.org", "server": acme.directory_url, "serverCaBundle": "pebble-tls.pem"}
    rfc2136 = {"rfc2136": {"nameserver": "192.0.2.10:5353"}}
    issuers = {
        "pebble": {"acme": pebble, "caBundle": "pebble-root.pem"},
        "by-dns": {"acme": pebble | {"dns01": rfc2136}},
        "lab": {"privateCa": {}},
    }
    web = {"team": "shop", "hosts": ["shop.banc.test", "lab.banc.test"], "to": "web:8080"}
    return minimal_config(
        tls={"issuers": issuers, "defaultIssuer": "pebble", "backup": "certificates.json"},
        teams={"shop": {"hosts": ["shop.banc.test", {"name": "lab.banc.test", "issuer": "lab"}]}},
        apps={"web": web | {"manifests": [project.write("web.yaml", workload("web"))]}},
    )


def served(project):
    answers = [project.curl(url) for url in (PUBLIC, PRIVATE)]
    assert [answer.backend for answer in answers] == ["web", "web"]
    return [x509.load_pem_x509_certificates(answer.certificates.encode())[0] for answer in answers]


@pytest.fixture(scope="module", autouse=True)
def issued(project, acme, config):
    project.init(config).up()
    project.trust(acme.root + project.outputs()["caCertificate"])


def test_http01_through_the_gateway_with_the_policy_on(project, acme):
    public, private = served(project)
    assert "Pebble" in public.issuer.rfc4514_string() and "bordure lab" in private.issuer.rfc4514_string()
    assert acme.orders() == 1
    assert project.get("validatingadmissionpolicybinding", "bordure-routes.shop")
    assert project.curl("http://shop.banc.test/").status == 301


def test_port_80_still_redirects_while_a_challenge_is_open(project):
    """A real challenge ends too soon to be seen for sure, so a route like cert-manager's stands in for it."""
    solver = project.get("clusterissuer", "pebble")["spec"]["acme"]["solvers"][0]["http01"]["gatewayHTTPRoute"]
    path = "/.well-known/acme-challenge/token"
    rule = o.rule(o.path("Exact", path), to=[o.backend("solver", 8080)])
    route = o.route(rule, key="gateway/solver", hosts=["shop.banc.test"], parents=solver["parentRefs"])
    usual = project.curl("http://shop.banc.test/").location
    project.apply([*workload("solver", "gateway"), route])
    eventually(lambda: project.curl(f"http://shop.banc.test{path}").backend == "solver")
    answer = project.curl("http://shop.banc.test/")
    project.kubectl("delete", "httproute,service,deployment", "solver", "-n", "gateway")
    assert (answer.status, answer.location) == (301, usual)


def test_cert_manager_takes_the_dns01_issuer(project):
    """No DNS-01 challenge is solved here: test_dns.py does that."""
    issuer = eventually(lambda: (found := project.get("clusterissuer", "by-dns")).get("status") and found)
    assert issuer["spec"]["acme"]["solvers"] == [{"dns01": {"rfc2136": {"nameserver": "192.0.2.10:5353"}}}]
    project.kubectl("wait", "--for=condition=Ready", "clusterissuer/by-dns")


def test_the_private_cas_certificates_are_for_servers(project):
    """Safari refuses one that does not say so."""
    usages = served(project)[1].extensions.get_extension_for_class(x509.ExtendedKeyUsage).value
    assert list(usages) == [x509.ExtendedKeyUsageOID.SERVER_AUTH]


@pytest.mark.long
def test_an_order_that_fails_is_named_and_dns_records_do_not_wait_for_it(project, config):
    host, more = f"shop.{REFUSED}", copy.deepcopy(config) | {"gate": {"timeout": 12}}
    more["teams"]["shop"]["hosts"].append(host)
    record = """
from pulumi_command import local
local.Command("record", create="cat > record", stdin=edge.gateways["shared"].addresses[0])
"""
    (project.folder / "__main__.py").write_text(PROGRAM + record)
    project.configure(more)
    said = project.failing_up()
    assert (project.folder / "record").read_text() == NODE
    assert {"name": host, "type": "A", "values": [NODE], "gateway": "shared"} in project.outputs()["dnsRecords"]
    assert (
        "forbidden by policy" in said
        and "cert-manager tries again on" in said
        and f"cmctl renew -n gateway {host}" in said
    )
    (project.folder / "__main__.py").write_text(PROGRAM)
    project.configure(config)
    said = project.up()
    assert "warning[secret-left]" in said and f"kubectl delete secret {host}-tls -n gateway" in said


@pytest.mark.long
def test_a_rebuilt_cluster_serves_the_restored_certificates_with_no_new_order(project, acme):
    before, root = served(project), project.outputs()["caCertificate"]
    assert project.bordure("certs", "save", "--stack", "banc")[1]["saved"] == 5
    assert stat.S_IMODE((project.folder / "certificates.json").stat().st_mode) == 0o600

    project.bench.rebuild()
    code, refusal = project.bordure("certs", "save", "--stack", "banc")
    assert (code, refusal["findings"][0]["code"]) == (1, "certificate-not-ready"), "an empty cluster overwrites nothing"
    project.run("bordure", "rebind", "--stack", "banc")
    project.up()

    assert served(project) == before
    assert project.outputs()["caCertificate"] == root
    project.kubectl("wait", "--for=condition=Ready", "certificates", "--all", "--all-namespaces")
    assert acme.orders() == 1
    assert project.kubectl("get", "certificaterequests", "--all-namespaces").stdout == ""


@pytest.mark.long
def test_from_staging_to_production_under_load(project, acme, config):
    """After the test above, the certificate is a restored one, and no order shows which server it came from."""
    production, config = project.bench.start_acme(1), copy.deepcopy(config)
    (project.folder / "production-tls.pem").write_text(production.tls_ca)
    (project.folder / "production-root.pem").write_text(production.root)
    server = {"server": production.directory_url, "serverCaBundle": "production-tls.pem"}
    config["tls"]["issuers"]["pebble"] = {"acme": server, "caBundle": "production-root.pem"}
    private = project.outputs()["caCertificate"]
    project.trust(acme.root + production.root)
    project.configure(config)
    with no_request_lost(project, [NODE], "shop.banc.test"):
        assert "its certificates are reissued" in project.up()
    project.trust(production.root + private)
    served(project)
    project.up("--expect-no-changes")
    assert production.orders() == 1


def test_restoring_from_a_pipe_fills_only_what_is_missing(project):
    saved = project.run("bordure", "certs", "save", "--stack", "banc", "-").stdout
    project.kubectl("scale", "deployment", "cert-manager", "-n", "cert-manager", "--replicas=0")
    controller = ("get", "pods", "-n", "cert-manager", "-l", "app.kubernetes.io/component=controller")
    eventually(lambda: not project.kubectl(*controller).stdout)
    project.kubectl("delete", "secret", "lab-root", "-n", "cert-manager")
    _, result = project.bordure("certs", "restore", "--stack", "banc", "-", input=saved)
    assert result["restored"] == ["cert-manager/lab-root"]
