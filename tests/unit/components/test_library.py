"""The components, made from arguments. Pulumi's mocks stand in for the engine."""

import asyncio
import dataclasses
import gc
import json
import re
import runpy
import signal
import sys

import pulumi
import pulumi_kubernetes
import pytest
from pulumi_bordure import (
    AppRoutes,
    AppRoutesArgs,
    BackendArgs,
    CertificateIssuers,
    CiliumRelease,
    CiliumReleaseArgs,
    Cluster,
    Edge,
    EdgeArgs,
    EnvoyGatewayRelease,
    LbIpamPool,
    Monitoring,
    PlatformGateway,
    RuleArgs,
    TeamAccess,
    TeamAccessArgs,
)

from bench import pki
from bench.projects import banc_config, minimal_config
from bordure.config import hidden, parse
from bordure.config.stack import EdgeConfig
from bordure.config.stackfile import descendants
from tests.data import CHECKOUT

from .mocked import SECRET, UNKNOWN, preview, unknown

CILIUM = CiliumReleaseArgs(version="1.20.5")
SHOP = {"shop": TeamAccessArgs(hosts=["shop.example.org"])}
WEB = AppRoutesArgs(team="shop", hosts=["shop.example.org"], to="web:8080")
SPLIT = [{"service": "web", "namespace": "shop", "port": 8080, "weight": 9}, {"service": "next", "port": 80}]
MARKS = {"labels": {"a": "b"}, "annotations": {"c": "d"}}
ALL_THAT_MAY_BE_HIDDEN = {
    "cluster": {"apiServer": "192.0.2.1:6443", "nodes": ["192.0.2.10"]},
    "cilium": {"version": "1.20.5", "values": {"cluster": {"name": "one"}}},
    "envoyGateway": {"version": "v1.9.1", "values": {"commonLabels": {"a": "one"}}},
    "exposition": {
        "nodeSelector": {"a": "b"},
        "lbIpam": {
            "blocks": ["192.0.2.96/28"],
            "interfaces": ["eth0"],
            "services": {"matchLabels": {"pool": "edge"}},
            "announce": "bgp",
            "bgp": {"asn": 64513, "peers": [{"address": "192.0.2.254", "asn": 64512}]},
        },
    },
    "gate": {"image": "curl:8"},
    "monitoring": True,
    "gateways": {
        "direct": {"address": "192.0.2.101"},
        "envoy": {"controller": "envoyGateway", "address": "192.0.2.102", "trustedProxies": ["198.51.100.0/24"]},
        "shared": MARKS
        | {
            "address": "192.0.2.100",
            "ports": {"http": 80, "https": 443},
            "service": MARKS | {"sourceRanges": ["198.51.100.0/24"], "loadBalancerClass": "io.cilium/l2-announcer"},
        },
    },
    "tls": {
        "certManager": {"values": {"replicaCount": 2}},
        "issuers": {
            "le": {"acme": {"server": "staging", "email": "ops@bordure.dev", "dns01": {"route53": {"region": "a"}}}},
            "corp": {"existing": {"name": "corp"}},
        },
        "defaultIssuer": "le",
    },
    "teams": {
        "shop": {
            "gateways": ["shared"],
            "hosts": ["shop.example.org"],
            "deployers": [{"user": "a"}, {"group": "b"}, {"serviceAccount": "c/d"}],
        },
        "ops": {"gateways": ["direct"], "hosts": ["admin.example.org"]},
        "lab": {"gateways": ["envoy"], "hosts": [{"name": "lab.example.org", "access": {"from": ["198.51.100.0/24"]}}]},
    },
    "apps": {
        "plain": {"team": "shop", "hosts": ["shop.example.org"], "to": SPLIT},
        "admin": {
            "team": "ops",
            "hosts": ["admin.example.org"],
            "to": [{"service": "admin", "port": 8443, "tls": {"hostname": "admin.shop.svc", "caBundle": "ca.pem"}}],
            "access": {"from": ["198.51.100.0/24"]},
            "requestHeaders": {"set": {"x-a": "b"}, "add": {"x-c": "d"}},
            "cors": {"origins": ["https://app.example.org"]},
        },
        "ruled": {
            "team": "shop",
            "hosts": ["shop.example.org"],
            "probe": {"path": "/a", "headers": {"x-a": "b"}},
            "rules": [
                {"path": "/a", "headers": {"x-a": "b"}, "to": "web:8080", "timeout": "9s"},
                {"exactPath": "/b", "redirect": {"path": "/c", "host": "example.org", "port": 8443}},
                {"path": "/d", "rewrite": {"path": "/e", "host": "example.org"}, "to": "web:8080"},
            ],
        },
    },
    "expect": [
        {"url": "https://shop.example.org/a", "headers": {"x-a": "b"}, "to": "shop/web"},
        {"url": "https://shop.example.org/b", "location": "https://example.org:8443/c"},
    ],
}


def hideable():
    for path, _ in descendants(ALL_THAT_MAY_BE_HIDDEN, ()):
        owner, key, _ = parse.position(EdgeConfig, path)
        if key in hidden.FORMS.get(owner, ()) and path[-1] == key:
            yield owner, key, path


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ca.pem").write_bytes(pki.issue("roots").certificate)


def edge(cluster=None, opts=None, **changes):
    app = dataclasses.replace(WEB, **changes)
    return Edge("edge", EdgeArgs(cilium=CILIUM, teams=SHOP, apps={"web": app}), cluster or Cluster("prod"), opts)


def platform(cluster):
    CiliumRelease("cilium", CILIUM, cluster)
    CertificateIssuers("issuers", {"teams": SHOP}, cluster)
    PlatformGateway("shared", {}, cluster)
    TeamAccess("shop", SHOP["shop"], cluster)
    return cluster


def refusal(program):
    with pytest.raises(pulumi.RunError) as stop:
        preview(program)
    return str(stop.value)


def objects(run):
    return {(each.type, each.name): each.object for each in run.requests if each.type.startswith("kubernetes:")}


def test_the_example_makes_the_objects_of_the_banc_stack(tmp_path, monkeypatch):
    (tmp_path / "apps").symlink_to(CHECKOUT / "apps")
    whole = preview(lambda: Edge("edge", banc_config()))
    (folder := tmp_path / "examples/components").mkdir(parents=True)
    monkeypatch.chdir(folder)
    parts = preview(lambda: runpy.run_path(str(CHECKOUT / "examples/components/__main__.py")))
    for each in whole.requests:  # An app that is no part of a stack's config does not get the stack's label.
        if "$bordure:index:AppRoutes" in each.parent and "spec" in each.object:
            del each.object["metadata"]["labels"]["bordure/stack"]
    assert len(objects(whole)) > 30 and objects(parts) == objects(whole)


@pytest.mark.parametrize(
    ("changes", "in_a_file", "argument"),
    [
        ({"to": [BackendArgs(service="web", port=0)]}, {"to": [{"service": "web", "port": 0}]}, "to[0].port"),
        ({"hosts": ["blog.example.org"]}, None, "hosts[0]"),
        ({"hosts": ["https://shop.example.org"]}, None, "hosts[0]"),
        (
            {"to": None, "rules": [RuleArgs(exact_path="a", to="web:80")]},
            {"to": None, "rules": [{"exactPath": "a", "to": "web:80"}]},
            "rules[0].exact_path",
        ),
    ],
)
def test_a_wrong_argument_gets_the_stack_files_finding_and_is_named(stack, changes, in_a_file, argument):
    app = {"team": "shop", "hosts": ["shop.example.org"], "to": "web:8080"} | (in_a_file or changes)
    (found,) = stack.write(teams={"shop": {"hosts": ["shop.example.org"]}}, apps={"web": app}).findings()[-1:]
    said = f"error[{found['code']}]: {found['message']}\n    fix: {found['fix']}"
    assert f"edge.apps.web.{argument}: {said}" in refusal(lambda: edge(**changes))
    alone = dataclasses.replace(WEB, **changes)
    assert f"web.{argument}: {said}" in refusal(lambda: AppRoutes("web", alone, platform(Cluster("prod"))))


def test_envoy_gateway_alone_installs_both_sets_of_crds_before_its_release():
    def program():
        cluster, gateways = Cluster("prod"), {"edge": {"controller": "envoyGateway"}}
        EnvoyGatewayRelease("envoy", {"version": "v1.9.1", "gateways": gateways}, cluster)
        CertificateIssuers("issuers", {"teams": SHOP}, cluster)
        PlatformGateway("edge", gateways["edge"], cluster)
        TeamAccess("shop", SHOP["shop"], cluster)
        AppRoutes("web", dataclasses.replace(WEB, sticky=True), cluster)

    run = preview(program)
    before = {urn.rpartition("::")[2] for urn in run.request("Command", "reclaim/envoy-gateway").dependencies}
    assert before >= {"gateway-api-crds", "envoy-gateway-crds"}
    assert run.request("BackendTrafficPolicy", "shop/web") and "cilium" not in str(run.resources).lower()


def test_a_wrong_argument_of_the_platform_is_named():
    wrong = CiliumReleaseArgs(version="1.20.5", values={"kubeProxyReplacement": False})
    said = refusal(lambda: CiliumRelease("cilium", wrong, Cluster("prod")))
    assert "cilium.values.kubeProxyReplacement: error[helm-value-undoes-edge]" in said


def test_the_sample_has_every_key_that_may_be_hidden():
    listed = {(owner, key) for owner, forms in hidden.FORMS.items() for key in forms}
    assert {(owner, key) for owner, key, _ in hideable()} == listed


def test_unknown_values_change_no_resource_and_no_placeholder_reaches_the_engine():
    def hiding(paths):
        values = ALL_THAT_MAY_BE_HIDDEN
        for path in paths:
            values = hidden.put(values, path, unknown())
        return Edge("edge", values, Cluster("prod"))

    plain = preview(lambda: hiding([]))
    naming = [("apps", "admin", "to"), ("apps", "admin", "to", 0, "service")]  # These name a BackendTLSPolicy.
    paths = [path for _, _, path in hideable() if path not in naming]
    outer = [path for path in paths if not any(path[: len(other)] == other != path for other in paths)]
    inner = [path for path in paths if not any(other[: len(path)] == path != other for other in paths)]
    for chosen in (outer, inner):
        run = preview(lambda chosen=chosen: hiding(chosen))
        assert [each for each in run.resources if each[0] != "test:index:Thing"] == plain.resources
        assert not [each.name for each in run.requests if hidden.is_in(str(each.object))]
        assert run.inputs("HTTPRoute", "shop/plain")["spec"] == UNKNOWN


def test_an_unknown_value_leaves_the_rest_checked_and_known():
    said = refusal(lambda: edge(hosts=["blog.example.org"], to=[BackendArgs(service=unknown(), port=80)]))
    assert "host-not-owned" in said
    run = preview(lambda: edge(to=[BackendArgs(service=unknown(), port=80)]))
    assert run.inputs("Gateway", "gateway/shared")["spec"]["gatewayClassName"] == "cilium"


def test_an_output_that_is_known_is_checked():
    said = refusal(lambda: edge(to=[BackendArgs(service=pulumi.Output.from_input("Web"), port=80)]))
    assert "edge.apps.web.to[0].service: error[bad-value]" in said


def test_what_names_a_resource_must_be_plain():
    tls = {"hostname": "web.shop.svc", "caBundle": "ca.pem"}
    said = refusal(lambda: edge(to=[{"service": unknown(), "port": 443, "tls": tls}]))
    assert "to[0].service: error[secret-in-config]" in said
    assert "edge.apps.web.hosts[0]: error[secret-in-config]" in refusal(lambda: edge(hosts=[unknown()]))


def test_a_secret_is_marked_wherever_it_goes_and_masked_in_findings():
    def guarded(value):
        return edge(to=None, rules=[RuleArgs(headers={"x-key": pulumi.Output.secret(value)}, to="web:80")])

    run = preview(lambda: guarded("hunter2"))
    holders = [(each.name, key) for each in run.requests for key in each.object if "hunter2" in str(each.object[key])]
    assert ("shop/web", "spec") in holders
    assert all(
        SECRET in str(each.object[key]) for each in run.requests for key in each.object if (each.name, key) in holders
    )
    assert "spec" in run.request("HTTPRoute", "shop/web").additionalSecretOutputs
    said = refusal(lambda: guarded("hunter2\nhunter3"))
    assert "bad-value" in said and "hunter" not in said


def test_a_kubeconfig_is_a_secret():
    run = preview(lambda: edge(Cluster(kubeconfig="token: hunter2")))
    holders = [
        str(each.object[key]) for each in run.requests for key in each.object if "hunter2" in str(each.object[key])
    ]
    assert len(holders) == 6 and all(SECRET in text for text in holders)


def test_a_cluster_needs_a_context_or_a_kubeconfig():
    assert "never follows the current one" in refusal(Cluster)


def test_one_program_holds_two_clusters():
    run = preview(lambda: [edge(Cluster(context, name=context)) for context in ("east", "west")])
    assert len(set(run.resources)) == len(run.resources)
    for context in ("east", "west"):
        assert f"::{context}::" in run.request("HTTPRoute", f"{context}:shop/web").provider
        assert f"banc.{context} " in run.inputs("Command", f"{context}:gate/web")["create"]


def test_opts_reach_every_resource():
    def program():
        first, mine = pulumi.CustomResource("test:index:Thing", "first"), pulumi_kubernetes.Provider("mine")
        edge(opts=pulumi.ResourceOptions(protect=True, providers=[mine], depends_on=[first]))

    run = preview(program)
    made = [each for each in run.requests if each.type.startswith("kubernetes:")]
    assert made and all(each.protect and "::mine::" in each.provider for each in made)
    assert [urn.rpartition("::")[2] for urn in run.request("Edge", "edge").dependencies] == ["first"]


@pytest.mark.parametrize(
    ("component", "name", "args", "needed"),
    [
        (PlatformGateway, "shared", {"teams": SHOP}, "CertificateIssuers"),
        (TeamAccess, "shop", SHOP["shop"], "Platform"),
    ],
)
def test_a_component_says_what_must_come_before_it(component, name, args, needed):
    assert "needs a CiliumRelease" in refusal(lambda: component(name, args, Cluster("prod")))

    def after_cilium():
        CiliumRelease("cilium", CILIUM, cluster := Cluster("prod"))
        component(name, args, cluster)

    assert f"needs a {needed}" in refusal(after_cilium)


def test_a_component_cannot_change_an_earlier_one():
    def program():
        CiliumRelease("cilium", CILIUM, cluster := Cluster("prod"))
        LbIpamPool("pool", {"blocks": ["192.0.2.96/28"]}, cluster)

    said = refusal(program)
    assert "CiliumRelease cilium is already made" in said and "exposition" in said


def test_the_library_leaves_its_process_alone():
    def settings():
        return gc.get_threshold(), signal.getsignal(signal.SIGINT), vars(sys).get("tracebacklimit", "unset")

    gc.set_threshold(700)
    before = settings()
    preview(edge)
    assert settings() == before


def test_secure_config_is_checked_by_pulumi_alone(stack):
    rule = {"headers": {"x-key": {"secure": "v1:abc"}}, "to": "web:80"}
    apps = {"web": {"team": "shop", "hosts": ["shop.example.org"], "rules": [rule]}}
    stack.write(teams={"shop": {"hosts": ["shop.example.org"]}}, apps=apps)
    found = [(each["code"], each["path"]) for each in stack.findings() if re.match("secret|bad", each["code"])]
    assert found == [("secret-not-checked", "apps.web.rules[0].headers.x-key")]
    stack.write(teams={"shop": {"hosts": [{"secure": "v1:abc"}]}})
    assert [each["code"] for each in stack.findings() if each["severity"] == "error"] == ["secret-in-config"]


def test_a_mapping_may_spell_keys_as_the_config_does():
    config = minimal_config(teams={"shop": {"hosts": ["shop.example.org"], "listenerSet": True}})
    snake = json.loads(json.dumps(config).replace("listenerSet", "listener_set"))
    assert objects(preview(lambda: Edge("edge", config))) == objects(preview(lambda: Edge("edge", snake)))


def test_a_deferred_output_may_be_resolved_after_the_edge_is_made():
    def program():
        service, resolve = pulumi.deferred_output()
        made = edge(to=[BackendArgs(service=service, port=80)])
        opts = pulumi.ResourceOptions(depends_on=[made.teams["shop"]])
        resolve(pulumi.CustomResource("test:index:Thing", "service", {}, opts).urn.apply(lambda _: "later"))

    run = preview(program)
    assert run.inputs("HTTPRoute", "shop/web")["spec"]["rules"][0]["backendRefs"][0]["name"] == "later"
    assert any(urn.endswith("::service") for urn in run.request("AppRoutes", "web").dependencies)
    assert not run.request("HTTPRoute", "shop/web").propertyDependencies["spec"].urns


def test_no_constructor_waits_for_an_output():
    def program():
        cluster, everyone = platform(Cluster("prod")), asyncio.Barrier(3)

        async def service():
            await asyncio.wait_for(everyone.wait(), 60)
            return "web"

        for name in "abc":
            rules = [RuleArgs(path=f"/{name}", to=[BackendArgs(service=service(), port=80)])]
            AppRoutes(name, dataclasses.replace(WEB, to=None, rules=rules), cluster)

    assert {name for kind, name in preview(program).resources if "HTTPRoute" in kind} >= {"shop/a", "shop/b", "shop/c"}


def test_a_check_that_fails_late_lets_no_object_of_the_platform_through():
    made = []

    def program():
        values = pulumi.Output.from_input({"kubeProxyReplacement": False})
        Edge("edge", EdgeArgs(cilium=CiliumReleaseArgs(version="1.20.5", values=values), teams=SHOP), Cluster("prod"))

    with pytest.raises(pulumi.RunError, match="helm-value-undoes-edge"):
        preview(program, seen=made)
    assert made and not [request.name for request in made if request.type.startswith(("kubernetes:", "command:"))]


def test_an_output_that_would_add_a_resource_is_refused():
    tls = {"hostname": "web.shop.svc", "caBundle": "ca.pem"}
    said = refusal(lambda: edge(to=pulumi.Output.from_input([{"service": "web", "port": 443, "tls": tls}])))
    assert "error[secret-in-config]: an Output decides whether there is a " in said


def test_an_edge_leaves_the_sdks_private_parts_alone():
    sources = "".join(file.read_text() for file in (CHECKOUT / "components").rglob("*.py"))
    assert not re.findall(r"pulumi\.runtime\.\w+ import|from pulumi\.runtime import|\.future\(|\.is_known\(", sources)


def test_the_backends_of_a_teams_apps_are_expected_only_after_their_gates():
    apps = {"web": WEB}
    run = preview(
        lambda: Edge("edge", EdgeArgs(cilium=CILIUM, teams=SHOP, apps=apps, monitoring=True), Cluster("banc"))
    )
    waits = {
        name: str(run.request("PrometheusRule", f"bordure/bordure.banc.{name}").dependencies)
        for name in ("rules", "team.shop")
    }
    assert "::gate/web" in waits["team.shop"] and "::gate/web" not in waits["rules"]


def test_monitoring_as_a_component_makes_what_an_edge_makes_and_comes_last():
    whole = preview(lambda: Edge("edge", EdgeArgs(cilium=CILIUM, teams=SHOP, monitoring=True), Cluster("prod")))
    parts = preview(lambda: Monitoring("watch", {}, platform(Cluster("prod"))))
    assert parts.request("PodMonitor", "bordure/bordure.banc.cilium") and objects(parts) == objects(whole)

    def too_early():
        CiliumRelease("cilium", CILIUM, cluster := Cluster("prod"))
        Monitoring("watch", {}, cluster)

    assert "it needs a PlatformGateway named shared" in refusal(too_early)
