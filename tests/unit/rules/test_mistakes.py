"""Each mistake in a stack's config gives its own finding, at its own key, and no other."""

import json

import pytest

from bench.projects import workload
from bordure.findings import FindingsError, error
from tests.manifests import make

SHOP = {"shop": {"hosts": ["shop.example.org"]}}
WEB = {"team": "shop", "hosts": ["shop.example.org"], "to": "web:80"}
POOL = {"lbIpam": {"blocks": ["192.0.2.100-192.0.2.110"]}}
PINNED = {"shared": {"address": "192.0.2.100"}}
ACME = {"issuers": {"le": {"acme": {"server": "staging"}}}}
ENVOY_CAPABILITIES = "cilium.values.envoy.securityContext.capabilities"


def cilium(version="1.20.5", **values):
    return {"cilium": {"version": version, "values": values}}


def hosts(*names):
    return {"teams": {"shop": {"hosts": list(names)}}}


def app(**keys):
    return {"teams": SHOP, "apps": {"web": {key: value for key, value in (WEB | keys).items() if value is not None}}}


def rule(**keys):
    return app(to=None, rules=[keys])


def serving(**gateways):
    return {"gateways": gateways, "teams": {"shop": {"hosts": ["shop.example.org"], "gateways": list(gateways)}}}


def pool(*blocks, address="192.0.2.100", **keys):
    return {"exposition": {"lbIpam": {"blocks": list(blocks), **keys}}, "gateways": {"shared": {"address": address}}}


def owning(*ports, **sections):
    return pool("192.0.2.100/30") | {"teams": {"shop": {"ports": list(ports)}}} | sections


SSH = {"name": "ssh", "port": 22}
LOGIN = {"auth": {"to": "sso:4180"}}
OFFICE = {"from": ["198.51.100.0/24"]}
EXPERIMENTAL = {"gatewayApi": {"channel": "experimental"}}
WORKERS = {"matchExpressions": [{"key": "control-plane", "operator": "DoesNotExist"}]}

ERRORS = [
    (app(access={}), "missing-key", "apps.web.access", "from, auth"),
    ({"teams": SHOP, "apps": {"web": WEB | {"access": None}}}, "missing-key", "apps.web.access", "from, auth"),
    (app(access={"from": None}), "bad-value", "apps.web.access.from", ""),
    (app(access={"from": ["2001:db8::/32"]}), "bad-value", "apps.web.access.from[0]", "refused"),
    (app(access=OFFICE, nodePort=True), "conflicting-keys", "apps.web", ""),
    (app(access=LOGIN), "access-impossible", "apps.web.access.auth", "experimental"),
    (
        app(access=LOGIN) | EXPERIMENTAL | {"cilium": {"version": "1.20.1", "install": False}},
        "auth-fails-open",
        "apps.web.access.auth",
        "1.20.2",
    ),
    (app(access=OFFICE) | {"exposition": {"via": "loadBalancer"}}, "access-impossible", "apps.web.access.from", ""),
    (app(access=OFFICE) | cilium(gatewayAPI={"xffNumTrustedHops": 1}), "access-impossible", "apps.web.access.from", ""),
    (
        app(access=OFFICE) | hosts({"name": "shop.example.org", "tls": "passthrough"}),
        "access-impossible",
        "apps.web.access",
        "other means",
    ),
    (app(cors={"origins": ["*"], "credentials": True}), "conflicting-keys", "apps.web.cors", "Name the origins"),
    (app(requestHeaders={"set": {"Host": "a"}}), "bad-value", "apps.web.requestHeaders", "rewrite"),
    (app(to="kube-system/hubble-ui:80"), "backend-not-granted", "apps.web.to", "platform's"),
    (
        app() | {"shares": [{"service": "shop/a", "with": ["shop"]}]},
        "namespace-not-owned",
        "shares[0].service",
        "teams",
    ),
    ({"teams": {"shop": {"ports": [SSH]}}}, "feature-unsupported", "teams.shop.ports[0]", "load balancer"),
    (owning(SSH, SSH | {"name": "git"}), "port-taken", "teams.shop.ports[1]", "one team"),
    (owning(SSH, apps={"a": {"team": "shop", "port": "git", "to": "a:22"}}), "port-not-owned", "apps.a.port", "ports"),
    (pool("192.0.2.100/30", announce="bgp"), "conflicting-keys", "exposition.lbIpam", "both"),
    (
        {"exposition": {"nodeSelector": WORKERS}},
        "ignored-in-host-network",
        "exposition.nodeSelector.matchExpressions",
        "",
    ),
    (
        {"teams": {"a": {"hosts": [{"name": "*.example.org", "port": 8443}]}, **SHOP}},
        "host-claimed-twice",
        "teams.a.hosts",
        "that port too",
    ),
    ({"cluster": {}}, "missing-key", "cluster.context", "context"),
    ({"cluster": {"contxt": "a"}}, "unknown-key", "cluster.contxt", "Write context"),
    ({"cluster": "context:\xa0banc"}, "bad-value", "cluster", "a plain space"),
    ({"cluster": {"context": "a", "apiServer": "https://a:6443"}}, "bad-value", "cluster.apiServer", "no https://"),
    ({"cluster": {"context": "a", "nodes": ["192.0.2.300"]}}, "bad-value", "cluster.nodes[0]", "192.0.2.10"),
    ({"gatway": {}}, "unknown-key", "gatway", "Write gateways"),
    ({"cilium": {"version": "1.18.3"}}, "bad-version", "cilium.version", "1.19 or later"),
    ({"cilium": {"version": "1.20.5", "envoy": "sidecar"}}, "bad-value", "cilium.envoy", "'embedded'"),
    (cilium("1.19.11") | {"gatewayApi": {"version": "v1.6.1"}}, "gateway-api-mismatch", "gatewayApi.version", "v1.4.1"),
    ({"gatewayApi": {"version": "v1.4.1"}}, "gateway-api-mismatch", "gatewayApi.version", "v1.6.1"),
    (cilium(kubeProxyReplacement=False), "helm-value-undoes-edge", "cilium.values.kubeProxyReplacement", "Remove"),
    (cilium(gatewayAPI={"enableAlpn": False}), "helm-value-undoes-edge", "cilium.values.gatewayAPI.enableAlpn", ""),
    (cilium(commonLabels={"bordure/stack": "x"}), "helm-value-undoes-edge", "cilium.values.commonLabels", "Remove"),
    (cilium(gatewayApi={"enabled": True}), "unknown-helm-value", "cilium.values.gatewayApi", "gatewayAPI"),
    (
        cilium(envoy={"securityContext": {"capabilities": {"envoy": ["NET_BIND_SERVICE"]}}}),
        "capability-missing",
        f"{ENVOY_CAPABILITIES}.envoy",
        "[NET_BIND_SERVICE, NET_ADMIN, SYS_ADMIN]",
    ),
    (
        cilium(gatewayAPI={"externalTrafficPolicy": "Local"}) | {"exposition": POOL, "gateways": PINNED},
        "l2-with-local-traffic",
        "cilium.values.gatewayAPI.externalTrafficPolicy",
        "X-Forwarded-For",
    ),
    ({"gateways": PINNED}, "ignored-in-host-network", "gateways.shared.address", "load balancer"),
    ({"gateways": {"a": {"service": {"type": "NodePort"}}}}, "ignored-in-host-network", "gateways.a.service", ""),
    ({"exposition": POOL | {"via": "hostNetwork"}}, "ignored-in-host-network", "exposition.lbIpam", ""),
    (serving(a={}, b={"ports": {"http": 81}}), "port-taken", "gateways.b.ports.https", "ports of its own"),
    (serving(a={"ports": {"https": 9964}}), "port-taken", "gateways.a.ports.https", ""),
    ({"gateways": {"a": {"ports": {"https": True}}}}, "bad-value", "gateways.a.ports.https", "whole number"),
    ({"gateways": {"a": {"http": "closed"}}}, "gateway-empty", "gateways.a", "Give it a host"),
    ({"exposition": {"nodeSelector": {"edge": True}}}, "bad-value", "exposition.nodeSelector.edge", '"true"'),
    (pool("192.0.2.200/28"), "cidr-host-bits", "exposition.lbIpam.blocks[0]", "192.0.2.192/28"),
    (pool("192.0.2.110-192.0.2.100"), "bad-value", "exposition.lbIpam.blocks[0]", "lower address first"),
    (pool("192.0.2.96/28", "192.0.2.111"), "pool-overlap", "exposition.lbIpam.blocks[1]", "Join"),
    (pool("192.0.2.96/30"), "address-outside-pool", "gateways.shared.address", "192.0.2.96/30"),
    (pool("192.0.2.100", interfaces=["eth["]), "bad-value", "exposition.lbIpam.interfaces[0]", "^eth"),
    (
        pool("192.0.2.0/24") | {"cluster": {"context": "a", "nodes": ["192.0.2.10"]}},
        "pool-holds-node",
        "exposition.lbIpam.blocks[0]",
        "hostNetwork",
    ),
    (
        {"exposition": POOL, "gateways": {"a": PINNED["shared"], "b": PINNED["shared"]}},
        "address-pinned-twice",
        "gateways.b.address",
        "",
    ),
    (hosts("https://shop.example.org/cart"), "bad-host", "teams.shop.hosts[0].name", "Write shop.example.org."),
    (hosts("shop.example.org:443"), "bad-host", "teams.shop.hosts[0].name", "Write shop.example.org."),
    (hosts("192.0.2.10"), "bad-host", "teams.shop.hosts[0].name", "nodePort"),
    (hosts("a.example.org, b.example.org"), "bad-host", "teams.shop.hosts[0].name", "one name"),
    (hosts("a.*.example.org"), "bad-host", "teams.shop.hosts[0].name", "leading"),
    (hosts("a.example.org", "A.example.org."), "host-claimed-twice", "teams.shop.hosts[1]", "once"),
    (hosts("*.example.org", "wildcard.example.org"), "host-claimed-twice", "teams.shop.hosts[1]", "Rename"),
    ({"teams": SHOP | {"zoo": SHOP["shop"]}}, "host-claimed-twice", "teams.zoo.hosts[0]", "one team"),
    ({"teams": {"a": {}, "b": {"namespaces": ["a"]}}}, "namespace-claimed-twice", "teams.b.namespaces[0]", ""),
    ({"teams": {"kube-system": {}}}, "namespace-claimed-twice", "teams.kube-system", "of its own"),
    ({"teams": {"Shop": {}}}, "bad-value", "teams.Shop", "lower-case"),
    (
        {"teams": {"a": {"deployers": [{"user": "u", "group": "g"}]}}},
        "conflicting-keys",
        "teams.a.deployers[0]",
        "one of",
    ),
    (
        {"teams": {"a": {"shares": [{"service": "a/s", "with": ["b"]}]}}},
        "unknown-name",
        "teams.a.shares[0].with[0]",
        "",
    ),
    (
        {"teams": {"a": {"shares": [{"service": "b/s", "with": ["a"]}]}}},
        "namespace-not-owned",
        "teams.a.shares[0].service",
        "",
    ),
    (
        {"teams": SHOP, "exposition": {"via": "loadBalancer"}, "gateways": {"a": {}, "b": {}}},
        "gateway-not-chosen",
        "teams.shop.hosts[0]",
        "a, b",
    ),
    (
        hosts({"name": "a.example.org", "gateways": ["shard"]}),
        "unknown-name",
        "teams.shop.hosts[0].gateways[0]",
        "shared",
    ),
    (hosts({"name": "a.example.org", "issuer": "le"}), "unknown-name", "teams.shop.hosts[0].issuer", "bordure-ca"),
    (
        {"teams": SHOP, "tls": {"issuers": {"a": {"privateCa": {}}, "b": {"privateCa": None}}}},
        "issuer-not-chosen",
        "tls.issuers",
        "defaultIssuer",
    ),
    ({"tls": {"issuers": {"le": {"acme": {}}}}}, "missing-key", "tls.issuers.le.acme.server", "server"),
    (
        {"tls": {"issuers": {"corp": {"existing": {"name": "c"}, "caBundle": "absent.pem"}}}},
        "bad-ca-bundle",
        "tls.issuers.corp.caBundle",
        "PEM",
    ),
    (hosts("*.example.org") | {"tls": ACME}, "wildcard-needs-dns01", "teams.shop.hosts[0]", "dns01"),
    (
        {"teams": SHOP, "tls": ACME, "gateways": {"a": {"http": "closed"}}},
        "http01-impossible",
        "teams.shop.hosts[0]",
        "",
    ),
    (app(team="shp"), "unknown-name", "apps.web.team", "Write shop"),
    (app(hosts=["blog.example.org"]), "host-not-owned", "apps.web.hosts[0]", "teams.shop.hosts"),
    (app(hosts="shop.example.org"), "bad-value", "apps.web.hosts", "a list"),
    (app(namespace="blog"), "namespace-not-owned", "apps.web.namespace", "shop"),
    (app(to="web"), "bad-value", "apps.web.to[0]", "web:8080"),
    (app(to="blog/web:80"), "backend-not-granted", "apps.web.to", ""),
    (app(to=None), "missing-key", "apps.web", "to or rules"),
    (app(rules=[{"to": "a:1"}]), "conflicting-keys", "apps.web", "rule of its own"),
    (app(manifests=["absent/"]), "unreadable-file", "apps.web.manifests", ""),
    (rule(path="/api/*", to="a:1"), "bad-value", "apps.web.rules[0].path", "prefix"),
    (rule(path="/a//b", to="a:1"), "invalid-object", "apps.web.rules[0]", ""),
    (rule(timeout=10, to="a:1"), "bad-value", "apps.web.rules[0].timeout", "10s"),
    (rule(to="a:1", redirect={"path": "/b"}), "conflicting-keys", "apps.web.rules[0]", "one of"),
    (rule(redirect={"status": 301}), "missing-key", "apps.web.rules[0].redirect", "path"),
    (
        rule(to="a:1") | hosts({"name": "shop.example.org", "tls": "passthrough"}),
        "passthrough-with-rules",
        "apps.web.hosts[0]",
        "`to`",
    ),
    ({"expect": [{"url": "shop.example.org", "status": 200}]}, "bad-value", "expect[0].url", "https://"),
    (
        app() | {"expect": [{"url": "https://shop.example.org/", "to": "shop/api"}]},
        "expectation-failed",
        "expect[0]",
        "",
    ),
]

WARNINGS = [
    ({"exposition": {"mode": "lb-ipam"}}, "mode-deprecated", "exposition.mode", "lbIpam"),
    ({"exposition": {"mode": "hostport"}}, "mode-deprecated", "exposition.mode", "gateway"),
    ({"exposition": POOL}, "address-not-pinned", "gateways.shared.address", "address"),
    (app() | {"exposition": {"mode": "none"}}, "route-left-out", "apps.web", "nodePort"),
    (app(nodePort=8080), "node-port-out-of-range", "apps.web.nodePort", "30000"),
    (cilium(rollOutCiliumPods=False), "roll-out-off", "cilium.values.rollOutCiliumPods", ""),
    ({"cluster": {"context": "a", "nodes": ["10.0.0.5"]}}, "pod-range-overlap", "cilium.podCidr", "first install"),
    ({"cilium": {"version": "1.20.5", "install": False, "values": {"a": 1}}}, "setting-unused", "cilium.values", ""),
    ({"cilium": {"version": "1.19.4", "install": False}}, "cilium-outdated", "cilium.version", "1.19.6"),
    (
        {"tls": {"issuers": {"le": {"acme": {"server": "production"}}}}},
        "certificates-not-kept",
        "tls.issuers.le",
        "save",
    ),
    ({"teams": SHOP, "tls": {"certificates": {"c": {"names": ["*.org"]}}}}, "setting-unused", "tls.certificates.c", ""),
    (
        {
            "teams": SHOP,
            "tls": ACME,
            "exposition": {"via": "loadBalancer"},
            "gateways": {"a": {"service": {"sourceRanges": ["10.0.0.0/8"]}}},
        },
        "http01-unreachable",
        "teams.shop.hosts[0]",
        "dns01",
    ),
]

CASES = [("error", *case) for case in ERRORS] + [("warning", *case) for case in WARNINGS]


@pytest.mark.parametrize(("severity", "sections", "code", "path", "fix"), CASES, ids=[f"{c[2]} {c[3]}" for c in CASES])
def test_one_mistake_gives_one_finding(stack, severity, sections, code, path, fix):
    findings = stack.write(**sections).findings()
    assert [(found["severity"], found["code"], found["path"]) for found in findings] == [(severity, code, path)]
    assert fix in findings[0]["fix"] and findings[0]["file"].endswith("Pulumi.banc.yaml")
    assert stack.run("check").exit_code == (severity == "error")


def test_every_mistake_comes_at_once_with_its_line(stack):
    stack.type("""
        config:
          bordure:cluster: {context: banc}
          bordure:cilium:
            version: 1.20
          bordure:exposition:
            lbipam:
              blocks:
                - 192.0.2.200/28
                - 192.0.2.0/28
                - 192.0.2.5
          bordure:teams:
            shop:
              hosts:
                - https://shop.example.org
                - a.example.org
            blog:
              hosts: [blog.example.org]
            zoo:
              hosts: [a.example.org]
          bordure:apps:
            shop: {team: shop, hosts: [shop.example.org], to: "web:80"}
            blog: {team: blog, hosts: [news.example.org], to: "web:80"}
            wiki: {team: wiki, hosts: [wiki.example.org], to: "web:80"}
          bordure:gateways:
            shared: {address: 192.0.2.1}
    """)
    findings = stack.findings()
    assert [(found["line"], found["code"]) for found in findings] == [
        (4, "bad-version"),
        (6, "unknown-key"),
        (8, "cidr-host-bits"),
        (10, "pool-overlap"),
        (14, "bad-host"),
        (19, "host-claimed-twice"),
        (22, "host-not-owned"),
        (23, "unknown-name"),
    ]
    assert "1.20 arrives as the number 1.2" in findings[0]["message"]


def test_an_empty_stack_names_both_required_keys(stack):
    assert [found["path"] for found in stack.type("config: {}").findings()] == ["cluster", "cilium"]


def test_a_warning_can_be_ignored_and_an_error_cannot(stack):
    ignore = [{"code": "address-not-pinned", "object": "shared", "reason": "nothing points at it"}]
    assert stack.write(exposition=POOL, ignore=ignore).findings() == []
    assert stack.write(exposition=POOL, gateways={"other": {}}, ignore=ignore).findings()[0]["object"] == "other"
    stack.write(gateways=PINNED, ignore=[{"code": "ignored-in-host-network", "reason": "hope"}])
    assert sorted(found["code"] for found in stack.findings()) == ["ignored-in-host-network", "setting-unused"]


@pytest.mark.parametrize(
    ("text", "code", "line"),
    [
        ("apiVersion: v1\nkind: Namespace\nmetadata: {name: shop}\n", "cluster-scoped-object", 2),
        ("apiVersion: v1\nkind: Secret\nmetadata:\n  name: s\n  namespace: gateway\n", "namespace-not-owned", 5),
    ],
)
def test_manifests_stay_in_the_teams_namespaces(stack, text, code, line):
    (stack.folder / "more.yaml").write_text(text)
    (found,) = stack.write(**app(manifests=["more.yaml"])).findings()
    assert (found["code"], found["file"], found["line"]) == (code, "more.yaml", line)


def test_two_apps_cannot_make_one_object(stack):
    (stack.folder / "web.json").write_text(json.dumps(workload("web")[0]))
    apps = {name: {"team": "shop", "manifests": ["web.json"]} for name in ("a", "b")}
    assert [found["code"] for found in stack.write(teams=SHOP, apps=apps).findings()] == ["object-made-twice"]


@pytest.mark.parametrize("spec", ["3", "{rules: 3}", "{rules: [3], parentRefs: [{}]}", "{hostnames: a, parentRefs: a}"])
def test_a_route_of_the_wrong_shape_is_an_error_and_no_traceback(stack, spec):
    head = "apiVersion: gateway.networking.k8s.io/v1\nkind: HTTPRoute\nmetadata: {name: r}\n"
    (stack.folder / "route.yaml").write_text(f"{head}spec: {spec}\n")
    findings = stack.write(teams=SHOP, apps={"web": {"team": "shop", "manifests": ["route.yaml"]}}).findings()
    assert ("error", "route.yaml") in {(found["severity"], found["file"]) for found in findings}


def test_a_gateway_in_a_file_cannot_share_the_nodes_ports_or_pin_an_address(stack):
    listeners = [{"name": name, "protocol": "HTTP", "port": port} for name, port in (("a", 8080), ("b", 80))]
    spec = {"gatewayClassName": "cilium", "addresses": [{"value": "192.0.2.100"}], "listeners": listeners}
    gateway = {"apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway", "metadata": {"name": "own"}}
    (stack.folder / "own.json").write_text(json.dumps(gateway | {"spec": spec}))
    own = {"teams": SHOP, "apps": {"own": {"team": "shop", "manifests": ["own.json"]}}}
    assert [(found["code"], found["path"]) for found in stack.write(**own).findings()] == [
        ("ignored-in-host-network", "spec.addresses"),
        ("port-taken", "spec.listeners[1].port"),
    ]
    assert stack.write(**own, exposition={"via": "loadBalancer"}).findings() == []


def test_a_users_text_starts_no_workflow_command_in_pulumis_output():
    text = str(FindingsError(error("bad-value", "a\n::error::b\r::error::c\x1b[2J", "Mend it.")))
    assert not any(line.strip().startswith("::") for line in text.splitlines()) and "\x1b" not in text


def test_a_mistyped_match_is_named_in_an_app_with_a_probe(stack):
    rules = [{"matches": [{"path": "/api"}], "backendRefs": [{"name": "web", "port": 8080}]}]
    spec = {"parentRefs": [{"name": "shared", "namespace": "gateway"}], "rules": rules}
    route = make("gateway.networking.k8s.io/v1", "HTTPRoute", "web", spec=spec)
    (stack.folder / "route.json").write_text(json.dumps(route))
    (found,) = stack.write(**app(hosts=None, to=None, manifests=["route.json"], probe={"path": "/healthz"})).findings()
    assert (found["code"], found["path"]) == ("invalid-object", "spec.rules[0].matches[0].path")
