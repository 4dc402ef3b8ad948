import io
import tarfile

import pytest
import yaml

from bordure import upstream
from bordure.controllers.cilium import versions
from bordure.kube.objects import Manifest
from bordure.sources.manifests import read_manifests
from bordure.validation import expressions
from bordure.validation.catalogue import Catalogue
from tests.data import shared

pytestmark = pytest.mark.usefixtures("upstream_data")
V1 = "gateway.networking.k8s.io/v1"


def judge(kind, spec, api=V1, metadata="{}", gateway_api="v1.6.1"):
    meta = {"name": "a", "namespace": "b"} | yaml.safe_load(metadata)
    body = {"apiVersion": api, "kind": kind, "metadata": meta, "spec": yaml.safe_load(spec)}
    return list(Catalogue(gateway_api, versions.CILIUM, upstream.CERT_MANAGER).findings(Manifest(body)))


def only(findings, code, path, words):
    assert [(f.code, f.place.path) for f in findings] == [(code, path)]
    assert words in str(findings[0])


@pytest.mark.parametrize(
    ("spec", "path", "words"),
    [
        ("hostnames: [A.example.org]", "spec.hostnames[0]", "lower case"),
        ("hostnames: ['https://a.org']", "spec.hostnames[0]", "no scheme"),
        ("hostnames: [a.org.]", "spec.hostnames[0]", "last dot"),
        ('hostnames: ["a.org\\n"]', "spec.hostnames[0]", "line break"),
        ("hostnames: ['a.${DOMAIN}']", "spec.hostnames[0]", "unrendered"),
        ("hostnames: a.org", "spec.hostnames", "must be a list"),
        ("parentRefs: [{}]", "spec.parentRefs[0].name", "required"),
        ("parentRefs: [{name: a, port: 65536}]", "spec.parentRefs[0].port", "at most 65535"),
        ("parentRefs: [{name: a, port: '80'}]", "spec.parentRefs[0].port", "whole number"),
        ("parentRefs: [{name: a, namespace: x}, {name: a, namespace: x}]", "spec.parentRefs", "unique"),
        ("rules: [{backendRefs: [{name: a}]}]", "spec.rules[0].backendRefs[0]", "Must have port"),
        ("rules: [{matches: [{method: get}]}]", "spec.rules[0].matches[0].method", "Write GET"),
        ("rules: [{matches: [{path: {value: a}}]}]", "spec.rules[0].matches[0].path", "start with '/'"),
        ("rules: [{timeouts: {request: 1s, backendRequest: 1m}}]", "spec.rules[0].timeouts", "longer"),
        (
            "rules: [{matches: [{headers: [{name: a, value: true}]}]}]",
            "spec.rules[0].matches[0].headers[0].value",
            "Quote it",
        ),
        (
            "rules: [{matches: [{headers: [{name: a, value: b}, {name: a, value: c}]}]}]",
            "spec.rules[0].matches[0].headers[1]",
            "twice",
        ),
    ],
)
def test_a_bad_route_gets_one_finding_at_the_field(spec, path, words):
    only(judge("HTTPRoute", spec), "invalid-object", path, words)


def test_an_unknown_field_gets_the_nearest():
    only(judge("HTTPRoute", "hostname: [a.org]"), "unknown-field", "spec.hostname", "Write hostnames")


def test_a_bad_value_hides_no_rule_beside_it():
    spec = "{hostnames: [A], rules: [{matches: [{path: {value: a}}]}, {matches: [{path: {value: a}}]}]}"
    assert [f.place.path for f in judge("HTTPRoute", spec)] == [
        "spec.hostnames[0]",
        "spec.rules[0].matches[0].path",
        "spec.rules[1].matches[0].path",
    ]


def test_an_address_is_judged_by_its_type():
    spec = "{gatewayClassName: c, listeners: [{name: a, port: 80, protocol: HTTP}], addresses: [%s]}"
    assert judge("Gateway", spec % "{value: 192.0.2.1}, {value: '2001:db8::1'}") == []
    assert judge("Gateway", spec % "{type: Hostname, value: a.org}") == []
    only(judge("Gateway", spec % "{value: a.org}"), "invalid-object", "spec.addresses[0]", "ipv4")


@pytest.mark.parametrize(
    ("metadata", "code", "path"),
    [
        ("name: Web", "invalid-object", "metadata.name"),
        ("namespace: a.b", "invalid-object", "metadata.namespace"),
        ("labels: {version: 1.2}", "invalid-object", "metadata.labels.version"),
        ("labels: {chart: a-1+b}", "invalid-object", "metadata.labels.chart"),
        ("annotations: {a/b/c: d}", "invalid-object", "metadata.annotations.a/b/c"),
        ("annotations: [a]", "invalid-object", "metadata.annotations"),
        ("label: {}", "unknown-field", "metadata.label"),
    ],
)
def test_metadata(metadata, code, path):
    only(judge("HTTPRoute", "{}", metadata=metadata), code, path, "")


@pytest.mark.parametrize(
    "api",
    [f"{V1}alpha2", "gateway.network.k8s.io/v1", "networking.k8s.io/v1", "gateway.networking.k8s.io", "v1"],
)
def test_a_wrong_api_version_gets_the_right_one(api):
    only(judge("HTTPRoute", "{}", api), "version-not-served", "apiVersion", f"Write apiVersion: {V1}.")


def test_kinds_depend_on_the_version():
    spec = "{hostnames: [a.org], rules: [{backendRefs: [{name: a, port: 1}]}]}"
    assert judge("TLSRoute", spec) == []
    only(judge("TLSRoute", spec, gateway_api="v1.4.1"), "unknown-kind", "kind", "v1.4.1")
    only(judge("TLSRoute", spec.replace("a.org", "192.0.2.1")), "invalid-object", "spec.hostnames", "IP")
    only(judge("HttpRoute", "{}"), "unknown-kind", "kind", "Write HTTPRoute")


@pytest.mark.parametrize("api", ["networking.istio.io/v1", "gateway.solo.io/v1"])
def test_another_projects_gateway_is_left_alone(api):
    assert judge("Gateway", "servers: 1", api) == []


def test_cert_manager_cilium_and_services():
    certificate = judge("Certificate", "issuerRef: {name: a}", "cert-manager.io/v1")
    only(certificate, "invalid-object", "spec.secretName", "required")
    pool = judge("CiliumLoadBalancerIPPool", "block: []", "cilium.io/v2")
    only(pool, "unknown-field", "spec.block", "Write blocks")
    only(judge("CiliumNode", "{}", "cilium.io/v2"), "schema-not-checked", None, "Cilium's")
    only(judge("Service", "ports: [{port: http}]", "v1"), "invalid-object", "spec.ports[0].port", "number")


def test_cert_managers_crds_come_from_its_chart(upstream_data, offline):
    crd = (upstream_data / "cert-manager/v1.21.1/crds/cert-manager.io_certificates.yaml").read_text()
    template = f"{{{{- if .Values.crds.enabled }}}}\n{crd}\n{{{{- end }}}}\n".encode()
    archive = offline / "mirror/cert-manager/v1.21.0/cert-manager-v1.21.0.tgz"
    archive.parent.mkdir(parents=True)
    with tarfile.open(archive, "w:gz") as tar:
        member = tarfile.TarInfo("cert-manager/templates/crd-cert-manager.io_certificates.yaml")
        member.size = len(template)
        tar.addfile(member, io.BytesIO(template))
    findings = judge("Certificate", "issuerRef: {name: a}", "cert-manager.io/v1")
    only(findings, "invalid-object", "spec.secretName", "required")


@pytest.mark.parametrize(
    ("kind", "api"), [("HTTPRoute", V1), ("Issuer", "cert-manager.io/v1"), ("CiliumNode", "cilium.io/v2")]
)
def test_missing_crds_are_a_warning(offline, kind, api):
    (finding,) = judge(kind, "{}", api)
    assert (finding.code, finding.severity) == ("schema-not-checked", "warning")


def rules_in(node):
    if isinstance(node, dict):
        yield from (rule["rule"] for rule in node.get("x-kubernetes-validations", []))
        node = list(node.values())
    for child in node if isinstance(node, list) else []:
        yield from rules_in(child)


def test_every_rule_of_every_crd_compiles(upstream_data):
    files = [*upstream_data.glob("gateway-api/*/*.yaml"), *upstream_data.rglob("crds/*.yaml")]
    crds, _ = read_manifests([str(file) for file in files])
    rules = {rule for rule in rules_in([crd.body for crd in crds]) if "oldSelf" not in rule}
    assert len(rules) > 50
    for rule in rules:
        with pytest.raises(expressions.EvaluationError):
            expressions.evaluate(rule, {})


def test_upstreams_conformance_manifests_are_valid():
    catalogue = Catalogue("v1.6.1", versions.CILIUM, upstream.CERT_MANAGER)
    for file in sorted(shared("conformance").glob("*.yaml")):
        for manifest in read_manifests([str(file)])[0]:
            assert list(catalogue.findings(manifest)) == []
