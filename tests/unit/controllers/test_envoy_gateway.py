"""What a stack for Envoy Gateway is refused for, and what it makes. Real nodes prove that those objects work."""

import json

import pytest
import yaml

from bench import pki
from bench.projects import write_stack
from bordure.commands.audit.team_routes import refused
from bordure.commands.survey import survey
from bordure.controllers.envoy_gateway import installation
from bordure.kube import kinds
from bordure.kube.objects import Manifest
from bordure.plan import contract
from tests.manifests import make
from tests.unit.health.cluster import FixedCluster, made

HOST, WILDCARD = "shop.example.org", "*.example.org"
RELEASE = {"version": "v1.9.1"}
BASIC = {"basic": {"secret": "users"}}
JWT = {"issuer": "https://id.example.org", "audiences": ["shop"], "jwks": "https://id.example.org/keys"}
LOGIN = {"auth": {"to": "sso:4180", "headers": ["x-user"]}}
CERTIFICATES = {"clientCertificates": {"caBundle": "ca.pem"}}
KEYS = {
    "basic": {"access": BASIC},
    "jwt": {"access": {"jwt": JWT}},
    "clientCertificates": {"access": CERTIFICATES},
    "rateLimit": {"rateLimit": {"requests": 5, "per": "second"}},
    "maxBodySize": {"maxBodySize": "1Mi"},
    "sticky": {"sticky": True},
    "respond": {"to": None, "rules": [{"respond": {"status": 503}}]},
}


@pytest.fixture
def edge(stack):
    (stack.folder / "ca.pem").write_bytes(pki.issue("clients").certificate)

    def write(app=(), hosts=(HOST,), gateway=(), files=(), more=(), **sections):
        web = {"team": "shop", "hosts": [HOST], "to": "web:8080", **dict(app)}
        if files:
            (stack.folder / "own.yaml").write_text(yaml.safe_dump_all(files))
            web["manifests"] = ["own.yaml"]
        config = {
            "cluster": {"context": "banc"},
            "envoyGateway": RELEASE,
            "gateways": {"edge": {"controller": "envoyGateway", **dict(gateway)}},
            "teams": {"shop": {"hosts": list(hosts), "deployers": [{"group": "shop"}]}},
            "apps": {"web": web, **dict(more)},
        }
        write_stack(stack.folder, {key: value for key, value in (config | sections).items() if value is not None})
        return stack

    return write


def refusals(stack):
    return [f"{it['code']}: {it['message']} {it['fix']}" for it in stack.findings() if it["severity"] == "error"]


def policy(target="web", kind="SecurityPolicy", **spec):
    named = {"group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "name": target}
    return make(f"{installation.GROUP}/v1alpha1", kind, "own", spec={"targetRefs": [named], **spec})


def passwords(**entries):
    return make("v1", "Secret", "users", stringData=entries)


@pytest.mark.parametrize("key", KEYS)
def test_each_key_works_on_envoy_gateway_and_says_so_on_cilium(edge, key):
    assert refusals(edge(KEYS[key])) == []
    (said,) = refusals(edge(KEYS[key], cilium={"version": "1.20.5"}, gateways=None, envoyGateway=None))
    assert said.startswith(f"feature-unsupported: {key} works only on Envoy Gateway")


CORS = {"cors": {"allowOrigins": ["https://example.org"]}}
PLAIN = {"name": HOST, "http": "serve"}
OTHER = {"team": "shop", "hosts": [HOST], "rules": [{"path": "/other", "to": "web:8080"}]}
REFUSED = {
    "of which the stack says nothing": {"envoyGateway": None, "cilium": {"version": "1.20.5"}},
    "the key cilium is missing": {
        "exposition": {"lbIpam": {"blocks": ["192.0.2.96/28"]}},
        "gateway": {"address": "192.0.2.100"},
    },
    "controllers-clash": {"cilium": {"version": "1.19.11"}},
    "does not support Envoy Gateway v1.8.3": {"envoyGateway": {"version": "v1.8.3"}},
    "brings a second Gateway API": {"envoyGateway": RELEASE | {"values": {"crds": {"enabled": True}}}},
    "unknown-helm-value": {"envoyGateway": RELEASE | {"values": {"deploymnet": {"replicas": 1}}}},
    "exclude each other": {"app": {"access": BASIC | {"jwt": JWT}}},
    "a single Authorization header": {"app": {"access": BASIC}, "hosts": [{"name": HOST, "access": {"jwt": JWT}}]},
    "Write [] if clients come directly": {"app": {"access": {"from": ["198.51.100.0/24"]}}},
    f"List {HOST} under its team's hosts": {"app": {"access": BASIC}, "hosts": [WILDCARD]},
    "carries no certificate": {"app": {"access": CERTIFICATES}, "hosts": [PLAIN]},
    "cannot remove a forged header": {"app": {"access": LOGIN}, "hosts": [PLAIN]},
    "would close this app too": {"app": {"access": BASIC}, "more": {"other": OTHER}},
    "without https": {"app": {"access": {"jwt": JWT | {"jwks": "http://id.example.org/keys"}}}},
    "it is not JSON": {"app": {"access": {"jwt": JWT | {"jwks": "ca.pem"}}}},
    "gone.html: cannot read it": {
        "app": {"to": None, "rules": [{"respond": {"status": 503, "bodyFile": "gone.html"}}]}
    },
    "retry needs the Gateway API's experimental channel": {"app": {"retry": {"attempts": 2}}},
    "could not judge the new one": {"app": {"sticky": True, "rollout": True}},
    "a nodePort would go around maxBodySize": {"app": {"maxBodySize": "1Mi", "nodePort": True}},
    "there is no HTTPRoute shop/wbe": {"files": [policy("wbe", **CORS)]},
    "unknown-field": {"files": [policy(corse=CORS["cors"])]},
    "1 of its 1 lines hold none": {"app": {"access": BASIC}, "files": [passwords(**{".htpasswd": "a:$2y$05$b"})]},
    "it has no key .htpasswd": {"app": {"access": BASIC}, "files": [passwords(auth="a:{SHA}b")]},
    "mergeType: StrategicMerge": {"app": {"access": BASIC}, "files": [policy(**CORS)]},
    "may not set": {
        "app": {"access": BASIC},
        "files": [policy(mergeType="JSONMerge", authorization={"defaultAction": "Allow"})],
    },
    "no extension or recomputeRoute": {
        "hosts": [PLAIN | {"access": BASIC}],
        "files": [policy(kind="EnvoyExtensionPolicy", lua=[{"type": "Inline", "inline": "a"}])],
    },
}


@pytest.mark.parametrize("words", REFUSED)
def test_it_is_refused(edge, words):
    said = refusals(edge(**REFUSED[words]))
    assert any(words in refusal for refusal in said), said


@pytest.mark.parametrize(
    "given",
    [
        {"app": {"access": {"from": ["198.51.100.0/24"]}}, "gateway": {"trustedProxies": []}},
        {"app": {"access": LOGIN}},
        {"files": [policy(**CORS)]},
        {"app": {"access": BASIC}, "files": [policy(mergeType="StrategicMerge", **CORS)]},
        {"app": {"access": BASIC}, "files": [passwords(**{".htpasswd": "a:{SHA}b\r\n\r\n"})]},
        {"app": {"retry": {"attempts": 2}}, "gatewayApi": {"channel": "experimental"}},
    ],
)
def test_its_neighbour_is_not(edge, given):
    assert refusals(edge(**given)) == []


def test_a_private_key_among_the_issuers_keys_is_refused_unshown(edge, stack):
    (stack.folder / "keys.json").write_text(json.dumps({"keys": [{"kty": "oct", "k": "c2VjcmV0"}]}))
    said = edge({"access": {"jwt": JWT | {"jwks": "keys.json"}}}).run("render")
    assert said.exit_code == 1 and "a private or a shared key" in said.output and "c2VjcmV0" not in said.output


@pytest.mark.parametrize(
    ("own", "reason"), [({"access": BASIC}, "The platform protects"), ({}, "would stall the port")]
)
def test_a_host_cannot_be_served_through_a_wildcards_plain_listener(edge, own, reason):
    parent = {"namespace": "gateway", "name": "edge", "sectionName": "wildcard.example.org-http"}
    spec = {"parentRefs": [parent], "hostnames": [HOST], "rules": [{"backendRefs": [{"name": "web", "port": 8080}]}]}
    hosts = [{"name": HOST, **own}, {"name": WILDCARD, "http": "serve"}]
    terms = contract.read(Manifest(edge(hosts=hosts).objects("ConfigMap")["shop"]))
    route = make("gateway.networking.k8s.io/v1", "HTTPRoute", "shop/side", spec=spec)
    (said,) = refused(terms, [("gateway", "edge")], [Manifest(route)])
    assert "Attach to that, and not to wildcard.example.org-http" in said.message
    assert reason in said.message
    spec["hostnames"] = ["other.example.org"]
    assert not list(refused(terms, [("gateway", "edge")], [Manifest(route)]))


def test_a_page_stays_text_however_its_file_was_saved(edge, stack):
    pages = []
    for content in (b"100%\n", b"\xef\xbb\xbf100%\r\n"):
        (stack.folder / "page.txt").write_bytes(content)
        rules = [{"respond": {"status": 503, "bodyFile": "page.txt"}}]
        pages.append(edge({"to": None, "rules": rules}).objects("HTTPRouteFilter"))
    assert pages[0] == pages[1]
    assert [page["spec"]["directResponse"]["body"]["inline"] for page in pages[0].values()] == ["100%%\n"]


def test_a_stack_without_cilium_makes_nothing_of_ciliums(edge):
    rendered = edge(gateway={"address": "203.0.113.7"}).rendered()
    assert sorted(rendered["helm"]) == ["cert-manager", "envoy-gateway"]
    assert [body["kind"] for body in rendered["objects"] if "cilium" in body["apiVersion"]] == []
    (proxy,) = (body["spec"]["provider"]["kubernetes"] for body in rendered["objects"] if body["kind"] == "EnvoyProxy")
    assert (proxy["envoyDeployment"]["replicas"], proxy["envoyService"]["loadBalancerIP"]) == (2, "203.0.113.7")


def test_init_leaves_a_running_envoy_gateway_and_the_clusters_network_to_their_owners():
    pod = {"spec": {"containers": [{"image": "docker.io/envoyproxy/gateway:v1.10.2@sha256:0"}]}}
    controller = made(kinds.DEPLOYMENT, "eg/envoy-gateway", {"control-plane": "envoy-gateway"}, spec={"template": pod})
    config = "provider: {kubernetes: {deploy: {type: GatewayNamespace}}}"
    settings = made(kinds.CONFIG_MAP, "eg/envoy-gateway-config", data={"envoy-gateway.yaml": config})
    assert survey(FixedCluster(controller, settings)).sections == {
        "cluster": {"context": "banc"},
        "envoyGateway": {
            "version": "v1.10.2",
            "install": False,
            "namespace": "eg",
            "values": {"config": {"envoyGateway": yaml.safe_load(config)}},
        },
        "gateways": {"shared": {"controller": "envoyGateway"}},
    }
