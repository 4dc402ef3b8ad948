"""Faults are put into an edge that bordure did not make. Doctor must name each, and find nothing after its repair."""

import contextlib
import dataclasses
import datetime
import subprocess
import sys

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from bench import pki
from bordure import upstream
from bordure.controllers.cilium import versions
from tests.manifests import make
from tests.project import eventually

from .foreign_edge import (
    API,
    CA,
    CAPABILITIES,
    DB,
    L2_POLICY,
    POOL,
    SHOP,
    WEB,
    ForeignEdge,
    certificate,
    gateway,
    listener,
    passthrough,
    route,
    tls_secret,
    to,
    web_service,
)

pytestmark = pytest.mark.bench

URL = f"https://{WEB}/"
OPERATOR = ("-n", "kube-system", "deployment/cilium-operator")
HOST_NETWORK = "gatewayAPI.hostNetwork.enabled"
ENVOY_CAPABILITIES = "envoy.securityContext.capabilities.envoy"


def expired():
    identity = pki.issue(WEB, by=CA, hosts=[WEB])
    fresh, now = x509.load_pem_x509_certificate(identity.certificate), datetime.datetime.now(datetime.UTC)
    dates = now - datetime.timedelta(days=2), now - datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(
        fresh.issuer, fresh.subject, fresh.public_key(), 1, *dates, list(fresh.extensions)
    )
    signed = builder.sign(serialization.load_pem_private_key(CA.key, None), hashes.SHA256())
    return dataclasses.replace(identity, certificate=signed.public_bytes(serialization.Encoding.PEM))


def rewritten(path, *filters):
    rewrite = {"type": "URLRewrite", "urlRewrite": {"path": {"type": "ReplaceFullPath", "replaceFullPath": path}}}
    return to() | {"filters": [rewrite, *filters]}


def header_filter(side, **changes):
    return {"type": f"{side.title()}HeaderModifier", f"{side}HeaderModifier": changes}


STALLING = route(to() | {"filters": [header_filter("request", set=[{"name": "x-sale", "value": "50% off"}])]})
DENY_ALL = make("networking.k8s.io/v1", "NetworkPolicy", "shop/deny", spec={"podSelector": {}})


@dataclasses.dataclass(frozen=True)
class Fault:
    codes: str
    """The cause, then its symptom."""
    link: str
    says: str
    applied: tuple = ()
    deleted: tuple = ()
    argv: tuple = ()


def fault(codes, link, says, *applied, **more):
    return Fault(codes, link, says, applied, **more)


FAULTS = {
    "a class that does not exist": fault(
        "class-missing",
        "class",
        "class cillium",
        gateway(key="edge/typo", listeners=[listener("x.banc.test", secret="web")], gatewayClassName="cillium"),
    ),
    "a class without a controller": fault(
        "class-not-accepted",
        "class",
        "example.org/absent",
        make(API, "GatewayClass", "absent", spec={"controllerName": "example.org/absent"}),
        gateway(key="edge/idle", listeners=[listener("x.banc.test", secret="web")], gatewayClassName="absent"),
    ),
    "no pool": fault("no-pool", "pool", "edge/main", deleted=(POOL,)),
    "a pool that is used up": fault(
        "no-address",
        "pool",
        "cilium-gateway-second",
        gateway(key="edge/second", listeners=[{"name": "http", "protocol": "HTTP", "port": 80}]),
    ),
    "an address that is not announced": fault(
        "address-not-announced nothing-listening", "pool", "192.0.2.100", deleted=(L2_POLICY,)
    ),
    "an address of a type that Cilium refuses": fault(
        "gateway-not-accepted",
        "gateway",
        "IPAddress",
        gateway(
            key="edge/named",
            listeners=[{"name": "http", "protocol": "HTTP", "port": 80}],
            addresses=[{"type": "Hostname", "value": "edge.banc.test"}],
        ),
    ),
    "a passthrough wildcard over HTTPS hosts": fault(
        "listener-conflict",
        "listener",
        "port 443",
        gateway(listener("*.banc.test", name="db") | {"name": "all"}),
        argv=(URL,),
    ),
    "a host that no listener takes": fault("no-listener", "listener", "nobody", argv=("https://nobody.banc.test/",)),
    "a Secret that does not exist": fault(
        "certificate-not-ready", "certificate", "Secret edge/web", deleted=(make("v1", "Secret", "edge/web"),)
    ),
    "a Certificate whose issuer does not exist": fault(
        "certificate-not-ready", "certificate", "there is no Issuer gone", certificate("gone")
    ),
    "a certificate for another name": fault(
        "wrong-certificate",
        "certificate",
        "is for old.banc.test",
        tls_secret("edge/web", pki.issue("old", by=CA, hosts=["old.banc.test"])),
    ),
    "a certificate that has expired": fault(
        "certificate-expired", "certificate", "edge/web", tls_secret("edge/web", expired())
    ),
    "a route from a namespace that is not admitted": fault(
        "route-not-admitted", "route", "other/web", route(key="other/web")
    ),
    "a sectionName that does not exist": fault("route-no-such-parent", "route", "shop/web", route(section="https")),
    "a parent that does not exist": fault("route-no-such-parent", "route", "edge/mian", route(parent="edge/mian")),
    "a hostname that its listener does not serve": fault(
        "route-no-common-hostname",
        "route",
        "shop/stray",
        gateway(listeners=[listener(WEB), listener(SHOP), listener(DB)]),
        route(key="shop/stray", host="stray.example.org"),
    ),
    "a route that is Accepted and serves nothing": fault(
        "route-serves-nothing",
        "route",
        "more specific listener web",
        tls_secret("edge/wild", pki.issue("wild", by=CA, hosts=["*.banc.test"])),
        gateway(listeners=[listener(WEB), listener("*.banc.test", name="wild")]),
        route(section="wild"),
        argv=(URL,),
    ),
    "a regular expression outside RE2": fault(
        "route-unsupported-value",
        "route",
        "shop/web",
        route(to() | {"matches": [{"path": {"type": "RegularExpression", "value": "/(?!admin).*"}}]}),
    ),
    "a header value that Envoy rejects": fault("route-stalls-gateway", "route", "x-sale", STALLING),
    "two TLSRoutes for one hostname": fault(
        "route-stalls-gateway", "route", "passes db.banc.test through too", passthrough("shop/twin")
    ),
    "a path that no rule matches": fault(
        "no-route", "route", "shop/web", route(to() | {"matches": [{"path": {"value": "/api"}}]}), argv=(URL,)
    ),
    "a backend without a grant": fault("backend-not-granted", "grant", "other/web", route(to(namespace="other"))),
    "a Service that does not exist": fault("backend-missing", "service", "shop/wbe", route(to("wbe"))),
    "a port that the Service lacks": fault("backend-port-missing", "service", "80", route(to(port=80))),
    "a selector that takes no pod": fault(
        "service-selects-no-pod", "endpoints", "app=wbe", web_service(selector={"app": "wbe"})
    ),
    "pods that are not ready": fault("no-ready-backend", "endpoints", "shop/sick", route(to("sick"))),
    "a targetPort whose name the pod lacks": fault(
        "target-port-missing",
        "endpoints",
        "targetPort www",
        web_service(ports=[{"name": "http", "port": 8080, "targetPort": "www"}]),
    ),
    "a targetPort on which nothing listens": fault(
        "backend-unreachable",
        "request",
        "503",
        web_service(ports=[{"name": "http", "port": 8080, "targetPort": 8081}]),
    ),
    # The bench enforces no policy. A 403 that lacks the mark of a backend's answer stands in for Cilium's.
    "a policy that denies the Gateway": fault(
        "denied-by-policy",
        "network policy",
        "NetworkPolicy shop/deny",
        DENY_ALL,
        route(rewritten("/status/403", header_filter("response", remove=["x-envoy-upstream-service-time"]))),
        argv=(URL,),
    ),
    "a backend slower than its timeout": fault(
        "backend-timeout", "request", "504", route(rewritten("/delay/5") | {"timeouts": {"request": "100ms"}})
    ),
    "an application that fails": fault("application-error", "request", "500", route(rewritten("/status/500"))),
}


@pytest.fixture(scope="module")
def edge(cilium_bench):
    edge = ForeignEdge(cilium_bench)
    edge.install()
    assert edge.is_healthy()
    return edge


@contextlib.contextmanager
def repaired(edge, repair):
    try:
        yield
    finally:
        repair()
    assert edge.is_healthy()


def test_a_cluster_with_nothing_installed(empty_bench):
    """Comes first: the other tests install into this cluster."""
    assert "gatewayclasses" in ForeignEdge(empty_bench).diagnosed("crd-missing", link="CRDs")["message"]


def test_a_healthy_url_passes_every_link_and_nothing_is_written(edge):
    log = edge.bench.logs / "audit.log"
    before = len(log.read_text())
    status, report = edge.doctor(URL)
    assert (status, report["findings"], report["notChecked"]) == (0, [], [])
    links = "CRDs,operator,class,pool,gateway,listener,certificate,route,grant,service,endpoints"
    links += ",policy,network policy,request"
    assert list(report["paths"][0]["links"].items()) == [(link, "ok") for link in links.split(",")]
    assert "OpenAPI-Generator" not in log.read_text()[before:], "the Python client's user agent"
    urls = {path["url"] for path in edge.doctor()[1]["paths"]}
    assert urls == {"http://*/", URL, f"https://{SHOP}/", "https://db.banc.test/"}


@pytest.mark.parametrize("name", FAULTS)
def test_fault(edge, name):
    given = FAULTS[name]
    touched = (*given.applied, *given.deleted)
    with repaired(edge, lambda: edge.restore(*touched)):
        if given.applied:
            edge.apply(*given.applied)
        if given.deleted:
            edge.delete(*given.deleted)
        first = edge.diagnosed(*given.codes.split(), link=given.link, argv=given.argv)
        assert given.says in first["message"] and first["fix"]


def test_a_policy_is_only_a_warning_while_requests_pass(edge):
    with repaired(edge, lambda: edge.restore(DENY_ALL)):
        edge.apply(DENY_ALL)
        assert edge.diagnosed("denied-by-policy", exit_code=0)["severity"] == "warning"


def test_a_policy_for_envoy_itself_is_named_on_either_hop(edge):
    def closing(**rules):
        return make("cilium.io/v2", "CiliumClusterwideNetworkPolicy", "wide", spec={"endpointSelector": {}, **rules})

    inward, outward = closing(ingress=[{"fromEntities": ["cluster"]}]), closing(egress=[{"toEntities": ["world"]}])
    for policy, words in ((inward, "keeps clients outside the cluster"), (outward, "no egress to Service shop/")):
        edge.apply(policy)
        try:
            assert words in edge.diagnosed("denied-by-policy", exit_code=0, argv=(URL,))["message"]
        finally:
            edge.delete(policy)


def test_a_lease_counts_only_while_it_is_held_and_under_either_of_its_names(edge):
    def lease(separator, **spec):
        name = f"kube-system/cilium-l2announce-edge{separator}cilium-gateway-main"
        return make("coordination.k8s.io/v1", "Lease", name, spec=spec)

    def complaint(**spec):
        edge.apply(lease(".", **spec))
        return edge.diagnosed("l2-lease-missing", exit_code=0)["message"]

    long_ago = {"renewTime": "2020-01-01T00:00:00.000000Z", "leaseDurationSeconds": 15}
    assert "has no holder" in complaint(holderIdentity="")
    assert "the node gone no longer renews" in complaint(holderIdentity="gone", **long_ago)
    edge.apply(older := lease("-", holderIdentity="banc"))
    assert edge.is_healthy()
    edge.apply(lease(".", holderIdentity="banc"))
    edge.delete(older)


def a_change_that_another_hosts_route_keeps_from_going_live(edge):
    redirect = {"filters": [{"type": "RequestRedirect", "requestRedirect": {"hostname": WEB}}]}
    changed = route(redirect, key="shop/shop", host=SHOP, section="shop")
    log = edge.bench.logs / "envoy-banc.log"
    before = len(log.read_text())
    with repaired(edge, lambda: edge.restore(STALLING, changed)):
        edge.apply(STALLING)
        eventually(lambda: "rejected" in log.read_text()[before:])
        edge.apply(changed)
        first = edge.diagnosed("route-stalls-gateway", "unexpected-answer", link="route", argv=(f"https://{SHOP}/",))
        assert first["object"] == "shop/web"


def an_old_complaint_of_envoys_is_not_blamed_for_a_new_fault(edge):
    assert "rejected" in (edge.bench.logs / "envoy-banc.log").read_text(), "the stall leaves complaints"
    changed = route({"filters": [{"type": "RequestRedirect", "requestRedirect": {"hostname": SHOP}}]})

    def release():
        edge.kubectl("annotate", "nodes", "--all", "bench/hold-envoy-")
        edge.restore(changed)

    with repaired(edge, release):
        edge.kubectl("annotate", "nodes", "--all", "bench/hold-envoy=true")
        edge.apply(changed)
        edge.diagnosed("stale-configuration", link="request")


def test_a_stall_is_blamed_while_it_lasts_and_no_longer(edge):
    a_change_that_another_hosts_route_keeps_from_going_live(edge)
    an_old_complaint_of_envoys_is_not_blamed_for_a_new_fault(edge)


def test_a_secret_that_envoy_rejects(edge):
    """The certificate is right and the key is another's, which only Envoy's log shows."""
    mismatched = dataclasses.replace(pki.issue("new", by=CA, hosts=["new.banc.test"]), key=CA.key)
    objects = (
        gateway(listener("new.banc.test")),
        route(key="shop/new", host="new.banc.test", section="new"),
        tls_secret("edge/new", mismatched),
    )
    with repaired(edge, lambda: edge.restore(*objects)):
        edge.apply(*objects)
        first = edge.diagnosed(
            "envoy-rejects-configuration", "handshake-failed", link="gateway", argv=("new.banc.test",)
        )
        assert "KEY_VALUES_MISMATCH" in first["message"]


@pytest.mark.long
def test_an_operator_that_is_down_and_then_starts_without_a_crd(edge):
    files = upstream.gateway_api_files(versions.MINORS[1, 20].gateway_api)
    crd = next(file for file in files if "backendtlspolicies" in file.name)

    def repair():
        edge.kubectl("apply", "--server-side", "-f", crd)
        edge.restart_operator()

    with repaired(edge, repair):
        edge.kubectl("scale", *OPERATOR, "--replicas=0")
        edge.diagnosed("operator-not-ready")
        said = edge.bench.run("bordure", "doctor", check=False).stdout
        assert f"{URL} on Gateway edge/main: answers; CHANGES STOP at operator" in said
        edge.apply(web_service(selector={"app": "wbe"}))
        edge.diagnosed("operator-not-ready", "service-selects-no-pod", link="endpoints", argv=(URL,))
        edge.restore(web_service())
        edge.kubectl("delete", "-f", crd)
        assert "backendtlspolicies" in edge.diagnosed("crd-missing", link="CRDs")["message"]
        edge.kubectl("scale", *OPERATOR, "--replicas=1")
        eventually(lambda: "resources are not found" in edge.kubectl("logs", *OPERATOR, check=False), timeout=120)
        edge.kubectl("apply", "--server-side", "-f", crd)
        assert "rollout restart" in edge.diagnosed("operator-started-early")["fix"]


@pytest.mark.long
def test_the_gateway_api_turned_off(edge):
    patch = ("patch", "configmap/cilium-config", "-n", "kube-system", "-p")
    with repaired(edge, lambda: edge.kubectl(*patch, '{"data": {"enable-gateway-api": "true"}}')):
        edge.kubectl(*patch, '{"data": {"enable-gateway-api": "false"}}')
        assert "enabled: true" in edge.diagnosed("cilium-values-missing", link="operator")["fix"]


@pytest.fixture(scope="module")
def host_network(edge):
    """The tests that need it come last, since Gateways stay on the node from here on."""
    binding = [(ENVOY_CAPABILITIES, CAPABILITIES), ("envoy.securityContext.capabilities.keepCapNetBindService", True)]
    with repaired(edge, lambda: None):
        edge.set_values(("operator.rollOutPods", True), (HOST_NETWORK, True), *binding)


@pytest.mark.long
def test_alpn_off(edge, host_network):
    """With no stack or contract that promises HTTP/2 it is a warning."""
    with repaired(edge, lambda: edge.set_values(("gatewayAPI.enableAlpn", True))):
        edge.set_values(("gatewayAPI.enableAlpn", False))
        assert "enableAlpn" in edge.diagnosed("no-http2", exit_code=0)["fix"]


@pytest.mark.long
def test_the_bind_capability_missing(edge, host_network):
    with repaired(edge, lambda: edge.set_values((ENVOY_CAPABILITIES, CAPABILITIES))):
        edge.set_values((ENVOY_CAPABILITIES, CAPABILITIES[:2]))
        assert "NET_BIND_SERVICE" in edge.diagnosed("envoy-cannot-bind", link="gateway")["fix"]


def test_a_second_gateway_on_the_same_port(edge, host_network):
    second = gateway(key="edge/second", listeners=[{"name": "http", "protocol": "HTTP", "port": 80}])
    with repaired(edge, lambda: edge.restore(second)):
        edge.apply(second)
        assert edge.diagnosed("gateway-port-taken", link="gateway")["object"] == "edge/second"


def test_a_port_that_another_program_holds(edge, host_network):
    third = gateway(key="edge/third", listeners=[{"name": "http", "protocol": "HTTP", "port": 8088}])
    hold = "import socket; held = socket.socket(); held.bind(('', 8088)); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with repaired(edge, lambda: edge.restore(third)), edge.bench.popen(sys.executable, "-c", hold, **pipes) as holder:
        assert holder.stdout.readline()
        edge.apply(third)
        assert "8088" in edge.diagnosed("envoy-cannot-bind", "nothing-listening", link="gateway")["message"]


def test_envoy_not_running(edge):
    patch = ("patch", "daemonset/cilium-envoy", "-n", "kube-system", "-p")
    selector = '{"spec": {"template": {"spec": {"nodeSelector": {"edge": %s}}}}}'
    with repaired(edge, lambda: edge.kubectl(*patch, selector % "null")):
        edge.kubectl(*patch, selector % '"none"')
        edge.diagnosed("envoy-not-ready", link="operator")
