"""Mistakes that no status shows: in cert-manager, ExternalDNS, annotations, addresses and network policies."""

import dataclasses
import json

import pytest

from bordure import review
from bordure.controllers.cilium.rules import network_policies, pools, setup
from bordure.controllers.envoy_gateway.rules import policies
from bordure.kube.objects import Manifest
from bordure.rules import annotations, cert_manager, certificates, external_dns, route_backends
from bordure.sources import releases
from bordure.sources.inputs import ANYWHERE, ClusterInput
from bordure.sources.manifests import Written
from tests.data import CHECKOUT
from tests.unit.diff.repository import bordure
from tests.unit.routing import objects as o
from tests.unit.rules.test_plain_files import L2, RANGE, acme, cilium, pinned, pool

OLD, NEW = "external-dns.alpha.kubernetes.io/", "external-dns.kubernetes.io/"
HOST = "shop.example.org"
ENVOY = [o.gateway_class("envoy", "gateway.envoyproxy.io/gatewayclass-controller")]
SECURE = o.listener("https", "HTTPS", hostname="*.example.org")
ROUTE = o.route(hosts=[HOST])


@pytest.mark.parametrize(
    ("case", "severity", "code", "words"),
    [
        ("cert-manager-off", "warning", "certificate-not-made", "has the Gateway API off"),
        ("dns-sources", "warning", "dns-record-not-made", "lacks the source gateway-httproute"),
        ("nginx-annotation-on-route", "warning", "annotation-not-read", "keeps nobody out"),
        ("service-annotation-on-gateway", "warning", "annotation-not-read", "source-ranges, lbipam.cilium.io/ips"),
        ("certificate-misses-host", "warning", "certificate-misses-host", "takes api.eu.example.org"),
        ("pin-by-annotation", "error", "address-outside-pool", "192.0.2.200 is in no block"),
        ("l2-off", "warning", "cilium-values-missing", "nothing answers ARP"),
        ("network-policy-port", "warning", "policy-misses-port", "take those requests on 8080"),
        ("policy-no-target", "warning", "policy-without-target", "no HTTPRoute shop/webb"),
        ("policy-no-grant", "warning", "policy-not-granted", "use Service auth/login"),
    ],
)
def test_check_finds_it_with_its_line(case, severity, code, words):
    done = bordure("check", "-f", CHECKOUT / f"tests/unit/cases/missed/{case}.yaml", "--format", "json")
    of_charts = ("not-rendered", "chart-substituted", "chart-not-checked", "schema-not-checked")
    (found,) = (each for each in json.loads(done.stdout)["findings"] if each["code"] not in of_charts)
    assert (found["severity"], found["code"]) == (severity, code)
    assert words in found["message"] and found["line"]


def said(rule, *given, **files):
    """The rule's findings as one text. `given` holds objects and releases."""
    charts = [each for each in given if isinstance(each, releases.DeclaredRelease)]
    objects = [Manifest(each) for each in given if isinstance(each, dict)]
    subject = review.assemble(None, ClusterInput(objects=objects, releases=charts, **files), None)
    return "\n".join(map(str, rule.check(subject)))


def holds(text, words):
    """With no words, nothing may be said."""
    return words in text if words else not text


def chart(name, version, **values):
    written = Written(values, Manifest({}).origin)
    return releases.DeclaredRelease(name, version, name, written.origin(()), [written])


def deployment(key, labels=None, volumes=(), **container):
    pod = {"containers": [{"name": "main", **container}], "volumes": list(volumes)}
    return o.body("apps/v1", "Deployment", key, spec={"template": {"metadata": {"labels": labels}, "spec": pod}})


def annotated(body, written):
    return body | {"metadata": body["metadata"] | {"annotations": written}}


def certificate(*names, secret="tls"):
    spec = {"secretName": secret, "dnsNames": list(names), "issuerRef": {"name": "house"}}
    return o.body("cert-manager.io/v1", "Certificate", f"edge/{secret}", spec=spec)


def manager(version="v1.21.1", **values):
    return chart("cert-manager", version, **values)


def running_manager(*args, config=None):
    volumes = [{"name": "config", "configMap": {"name": "own"}}]
    image = "registry.example.org/cert-manager-controller:v1.21.1"
    data = [o.body("v1", "ConfigMap", "certs/own", data={"config.yaml": config})] if config else []
    return [deployment("certs/manager", volumes=volumes, image=image, args=list(args)), *data]


ISSUED = {"cert-manager.io/cluster-issuer": "house"}
SHIM = annotated(o.gateway(SECURE), ISSUED)
LISTENER_SET = o.api_object("ListenerSet", "edge/more", parentRef={"name": "main"}, listeners=[SECURE])
WITH_SET = [o.gateway(allowedListeners={"namespaces": {"from": "Same"}}), annotated(LISTENER_SET, ISSUED)]
GATE = "ExperimentalGatewayAPISupport"
SOLVED = [o.gateway(), *acme(HOST)]
OFF = "has the Gateway API off"


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ([SHIM, manager()], "config.gatewayAPI.enabled to true"),
        ([SHIM, manager("v1.17.1")], "config.enableGatewayAPI to true"),
        ([SHIM, manager(config={"enableGatewayAPI": True})], ""),
        ([SHIM, manager(config={"gatewayAPI": {"enabled": True}})], ""),
        ([SHIM, manager("v1.20.0", config={"gatewayAPI": {"enabled": True}})], OFF),
        ([SHIM, manager(config={"enableGatewayAPI": True, "gatewayAPI": {"enabled": False}})], OFF),
        ([SHIM, manager(config={"enableGatewayAPI": "${ON}"})], ""),
        ([SHIM, manager(extraArgs=["--enable-gateway-api"])], ""),
        ([SHIM, manager(extraArgs=["--enable-gateway-api"], featureGates=f"{GATE}=false")], f"Take {GATE} out"),
        ([SHIM, manager("v1.14.7", extraArgs=[f"--feature-gates={GATE}=true"])], ""),
        ([SHIM, manager("v1.15.0", extraArgs=[f"--feature-gates={GATE}=true"])], OFF),
        ([SHIM, manager("v1.14.7")], f"Add {GATE}=true"),
        ([SHIM, manager("1.x", featureGates=f"{GATE}=true")], ""),
        ([SHIM, dataclasses.replace(manager(), layers=[None])], ""),
        ([SHIM, manager(), certificate("*.example.org")], ""),
        ([SHIM], ""),
        ([SHIM, *running_manager()], OFF),
        ([SHIM, manager(), *running_manager("--enable-gateway-api=true")], ""),
        ([SHIM, *running_manager("--config=/config.yaml", config="enableGatewayAPI: true")], ""),
        ([SHIM, *running_manager("--config=/config.yaml", config="logging: {}")], OFF),
        ([SHIM, *running_manager("--config=/config.yaml")], ""),
        ([*SOLVED, manager()], "warning[cert-manager-values-missing]"),
        ([*SOLVED, *running_manager()], "error[cert-manager-values-missing]"),
        ([*SOLVED[:2], *running_manager()], ""),
        ([*WITH_SET, manager(config={"enableGatewayAPI": True})], "has ListenerSets off"),
        (
            [
                *WITH_SET,
                manager(
                    config={"gatewayAPI": {"enabled": True, "enableListenerSet": True}},
                    featureGates="ListenerSets=true",
                ),
            ],
            "",
        ),
    ],
)
def test_cert_managers_settings(given, words):
    assert holds(said(cert_manager, *given), words)


def dns(version="1.21.1", sources=("gateway-httproute",), **values):
    return chart("external-dns", version, **({"sources": list(sources)} if sources else {}), **values)


def running_dns(*args, **container):
    return deployment("dns/dns", image="registry.example.org/external-dns:v0.22.0", args=list(args), **container)


def targeted(*prefixes):
    return annotated(o.gateway(), {f"{prefix}target": "edge.example.org" for prefix in prefixes})


NO_SOURCE = "lacks the source gateway-httproute"
IN_SET = o.route(hosts=[HOST], parents=[o.parent(name="more", kind="ListenerSet")])
WILDCARD = annotated(o.service("edge/front"), {f"{OLD}hostname": "example.org, *.example.org"})


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ([ROUTE, dns()], ""),
        ([ROUTE, dns(sources=None)], NO_SOURCE),
        ([ROUTE, dns(sources=None), dns()], ""),
        ([ROUTE, dns(sources=None, extraArgs={"source": ["gateway-httproute"]})], ""),
        ([ROUTE, dns(sources=["${SOURCE}"])], ""),
        ([ROUTE, dns(sources=None, domainFilters=["ample.org"])], ""),
        ([ROUTE, dns(sources=None, domainFilters=["example.org"])], NO_SOURCE),
        ([ROUTE, WILDCARD, dns(sources=None)], ""),
        ([annotated(ROUTE, {f"{OLD}controller": "none"}), dns(sources=None)], ""),
        ([o.route(hosts=[HOST], kind="GRPCRoute"), dns()], "lacks the source gateway-grpcroute"),
        ([ROUTE, running_dns("--source", "gateway-httproute")], ""),
        ([ROUTE, running_dns("--source=service")], NO_SOURCE),
        ([ROUTE, running_dns(env=[{"name": "EXTERNAL_DNS_SOURCE"}])], ""),
        ([IN_SET, dns()], "does not follow ListenerSets"),
        ([IN_SET, dns(enableGatewayListenerSets=True)], ""),
        ([targeted(OLD), dns()], ""),
        ([targeted(NEW), dns()], f"passes over {NEW}target"),
        ([targeted(OLD), dns("1.22.0")], f"passes over {OLD}target"),
        ([targeted(OLD), dns(image={"tag": "v0.22.0@sha256:0"})], f"passes over {OLD}target"),
        ([targeted(OLD), dns("1.22.0", annotationPrefix=OLD)], ""),
        ([targeted(OLD), dns("1.x")], ""),
        ([targeted(OLD, NEW), dns("1.22.0")], ""),
    ],
)
def test_external_dnss_settings(given, words):
    assert holds(said(external_dns, *given), words)


@pytest.mark.parametrize(
    ("version", "experimental", "words"),
    [
        ("1.21.1", False, "reads TLSRoutes as v1alpha2"),
        ("1.22.0", False, ""),
        ("1.21.1", True, ""),
        ("1.21.1", None, ""),
    ],
)
def test_a_source_whose_version_no_crd_serves(version, experimental, words):
    assert holds(said(external_dns, dns(version, ["gateway-tlsroute"]), experimental=experimental), words)


PIN = {"lbipam.cilium.io/ips": "192.0.2.100"}


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ([annotated(ROUTE, {"nginx.ingress.kubernetes.io/proxy-body-size": "1m"})], "works only on an Ingress\n"),
        ([annotated(ROUTE, {"gethomepage.dev/enabled": "true"})], ""),
        ([annotated(ROUTE, ISSUED)], "cert-manager does not look at routes"),
        ([annotated(o.gateway(class_name="envoy"), PIN), *ENVOY], "Envoy Gateway does not copy"),
        ([annotated(o.gateway(class_name="istio"), PIN)], ""),
        ([annotated(o.gateway(infrastructure={"annotations": PIN}), PIN)], ""),
        ([annotated(o.gateway(), {f"{OLD}hostname": HOST})], "takes only its target from a Gateway"),
        ([targeted(OLD)], ""),
    ],
)
def test_annotations_that_nothing_reads(given, words):
    assert holds(said(annotations, *given), words)


DEEP = "api.eu.example.org"
OF_ITS_OWN = o.listener("eu", "HTTPS", hostname="*.eu.example.org", tls={"certificateRefs": [{"name": "eu"}]})


@pytest.mark.parametrize(
    ("given", "host", "words"),
    [
        ([o.gateway(SECURE), certificate("*.example.org")], HOST, ""),
        ([o.gateway(SECURE), certificate("example.org")], HOST, "only for example.org"),
        ([o.gateway(SECURE), certificate("*.example.org", "*.eu.example.org")], DEEP, ""),
        ([o.gateway(SECURE)], DEEP, ""),
        ([SHIM], DEEP, "only for *.example.org"),
        ([o.gateway(SECURE, OF_ITS_OWN), certificate("*.example.org"), certificate(DEEP, secret="eu")], DEEP, ""),
    ],
)
def test_a_certificate_that_misses_a_host(given, host, words):
    assert holds(said(certificates, *given, o.route(hosts=[host])), words)


def asking(wanted, key="io.cilium/lb-ipam-ips", **fields):
    return o.gateway(infrastructure={"annotations": {key: wanted}}, **fields)


@pytest.mark.parametrize(
    ("given", "unrendered", "words"),
    [
        ([asking("192.0.2.100, 192.0.2.9")], [], "error[address-outside-pool]: 192.0.2.9 "),
        ([asking("192.0.2.9")], [ANYWHERE], "warning[address-outside-pool]"),
        ([asking("192.0.2.9", class_name="envoy"), *ENVOY], [], "warning[address-outside-pool]"),
        ([asking("${ADDRESS}")], [], ""),
        ([asking("192.0.2.100", addresses=[{"value": "192.0.2.9"}])], [], ""),
        ([asking("192.0.2.100"), pinned("192.0.2.100", "edge/second")], [], "address-pinned-twice"),
    ],
)
def test_addresses_that_an_annotation_pins(given, unrendered, words):
    assert holds(said(pools, pool(RANGE), *given, unrendered=frozenset(unrendered)), words)


BGP = o.body("cilium.io/v2", "CiliumBGPClusterConfig", "bgp", spec={})


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ([L2, *cilium(enable_l2_announcements="true")], ""),
        ([L2], ""),
        ([BGP, *cilium(enable_l2_announcements="true")], "nothing speaks BGP"),
    ],
)
def test_announcements_that_are_off(given, words):
    assert holds(said(setup, o.gateway(), *given), words)


def web(target=8080):
    ports = [{"port": 80, "targetPort": target}]
    return o.body("v1", "Service", "shop/web", spec={"selector": {"app": "web"}, "ports": ports})


def admitting(*ports, name="web", selector=None, **peers):
    rule = peers or {"fromEntities": ["ingress"]}
    rule |= (
        {"toPorts": [{"ports": [port if isinstance(port, dict) else {"port": port} for port in ports]}]}
        if ports
        else {}
    )
    spec = {"endpointSelector": {"matchLabels": {"app": "web"}} if selector is None else selector, "ingress": [rule]}
    return o.body("cilium.io/v2", "CiliumNetworkPolicy", f"shop/{name}", spec=spec)


PODS = deployment("shop/web", {"app": "web"}, ports=[{"name": "http", "containerPort": 8081}])
DENY = o.body("networking.k8s.io/v1", "NetworkPolicy", "shop/deny", spec={"podSelector": {}})
FROM_PODS = {"fromEndpoints": [{"matchLabels": {"app": "envoy"}}]}
BY_ENVOY_GATEWAY = [o.gateway(class_name="envoy"), *ENVOY]
CLOSED = "no policy in the input admits the Gateway"


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ([web(), admitting("8080")], ""),
        ([web(), admitting("80", "8080")], ""),
        ([web(), admitting({"port": "80", "endPort": 9000})], ""),
        ([web(), admitting("80"), admitting(name="all")], ""),
        ([web(), admitting("80"), admitting("8080", name="metrics", **FROM_PODS)], "policy-misses-port"),
        ([web("http"), admitting("80")], ""),
        ([web("http"), PODS, admitting("80")], "take those requests on 8081"),
        ([web(), admitting("80", selector={"matchLabels": {"app": "other"}})], ""),
        ([web(), admitting("80", selector={})], CLOSED),
        ([web(), admitting("9000")], CLOSED),
        ([web(), DENY], CLOSED),
        ([web(), DENY, admitting(selector={"matchLabels": {"tier": "front"}})], ""),
        ([web(), DENY, admitting(selector={"matchLabels": {"app": "${APP}"}})], ""),
        ([web(), DENY, *BY_ENVOY_GATEWAY], ""),
        ([web(), admitting("80", **FROM_PODS), *BY_ENVOY_GATEWAY], "policy-misses-port"),
    ],
)
def test_the_hop_to_the_backend(given, words):
    assert holds(said(network_policies, o.gateway(), ROUTE, *given), words)


def test_a_chart_may_open_that_hop():
    assert not said(network_policies, o.gateway(), ROUTE, web(), DENY, unrendered=frozenset(["shop"]))


BOTH_PORTS = [{"name": "https", "port": 80, "targetPort": 8080}, {"name": "http", "port": 81, "targetPort": 8080}]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ([o.service(name="https")], "shop/web:80 is a port for HTTPS"),
        ([o.service(appProtocol="https")], "shop/web:80 is a port for HTTPS"),
        ([o.service(name="https", appProtocol="http")], ""),
        ([o.body("v1", "Service", "shop/web", spec={"ports": BOTH_PORTS})], ""),
        ([o.service(name="https"), o.api_object("BackendTLSPolicy", "shop/web", targetRefs=[{"name": "web"}])], ""),
        ([o.service(name="https"), o.gateway(class_name="traefik")], ""),
    ],
)
def test_a_backend_that_expects_tls(given, words):
    assert holds(said(route_backends, o.gateway(), ROUTE, *given), words)


@pytest.mark.parametrize(
    ("group", "words"),
    [("gateway.envoyproxy.io", ""), ("gateway.networking.k8s.io", "use Secret auth/staff, so its routes answer 500")],
)
def test_a_policys_grant_must_name_its_group(group, words):
    users = {"users": {"namespace": "auth", "name": "staff"}}
    login = o.policy("SecurityPolicy", "shop/login", "HTTPRoute", "web", basicAuth=users)
    grant = o.grant("auth/staff", "SecurityPolicy", "shop", "Secret")
    grant["spec"]["from"][0]["group"] = group
    assert holds(said(policies, *BY_ENVOY_GATEWAY, ROUTE, login, grant), words)
