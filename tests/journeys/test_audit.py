"""`audit` and `access` on a running edge."""

import datetime
import json

import pytest
import yaml

from bench.projects import banc_config, workload
from bordure import upstream
from tests.checks import errors
from tests.manifests import make
from tests.project import NODE, eventually
from tests.unit.commands.audit_objects import (
    GATEWAY_API,
    binding,
    host_port_workload,
    role,
    route,
    service,
    tls_secret,
)

pytestmark = pytest.mark.bench

POOL_ADDRESS = "192.0.2.100"
SECRET_VALUE = "correct-horse-battery"
MAILPIT = {"namespace": "mail", "name": "mailpit", "port": 1025, "reason": "SMTP relay for the host"}


def stack(**exposition):
    config = banc_config()
    config["teams"]["demo"]["hosts"].append("*.demo.banc.test")
    config["teams"]["demo"]["shares"] = [{"service": "demo/podinfo-v1", "with": ["blog"]}]
    config["teams"]["wiki"] = {"hosts": ["wiki.banc.test"], "listenerSet": True}
    config["apps"]["direct"] = {"team": "demo", "to": "podinfo-v1:9898", "nodePort": True}
    config["apps"]["blog"]["manifests"].append("extras.yaml")
    return config | {"exposition": {"exceptions": [MAILPIT], **exposition}}


def found(report):
    return sorted((finding["code"], finding["object"]) for finding in report["findings"])


def audit(project, *argv, **options):
    return project.bordure("audit", "--stack", "banc", *argv, **options)


def patch(project, kind, key, *changes):
    namespace, _, name = key.rpartition("/")
    operations = [{"op": op, "path": path, "value": value} for op, path, value in changes]
    project.kubectl("patch", kind, name, "-n", namespace or "default", "--type=json", "-p", json.dumps(operations))


def await_pods(project, *apps):
    def exist():
        labels = project.kubectl("get", "pods", "-A", "-o", "jsonpath={.items[*].metadata.labels.app}").stdout
        return set(apps) <= set(labels.split())

    eventually(exist)


def run_as_printed(project, command):
    """From another folder, and with a proxy set that leads nowhere."""
    env = {"https_proxy": "http://127.0.0.1:9"}
    return json.loads(project.run("sh", "-c", f"cd / && {command}", env=env).stdout)


def printed_curl(text, host):
    return next(line for line in text.splitlines() if line.startswith("  curl ") and f"//{host}/" in line)


@pytest.fixture(scope="module")
def edge(project):
    probe = {"httpGet": {"port": 8080}}
    deployment, backend = workload("extra")
    container = deployment["spec"]["template"]["spec"]["containers"][0]
    container |= {"resources": {"requests": {"cpu": 0.1, "memory": "1024Ki"}}, "readinessProbe": probe}
    container["env"] = [
        *container.get("env", ()),
        {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
    ]
    deployment["spec"]["strategy"] = {}
    deployment["spec"]["template"]["spec"]["tolerations"] = [{"key": "spot", "operator": "Exists"}]
    policy = {"podSelector": {"matchLabels": {"app": "extra"}}, "ingress": [{"ports": [{"port": 8080}]}]}
    extras = [
        deployment,
        backend,
        make("v1", "Secret", "token", stringData={"token": SECRET_VALUE}),
        make("networking.k8s.io/v1", "NetworkPolicy", "extra", spec=policy),
    ]
    project.write("extras.yaml", extras)
    project.apply([make("v1", "Namespace", "mail"), host_port_workload("mail/mailpit", 1025)])
    project.init(stack()).up()
    await_pods(project, "mailpit")
    return project


@pytest.fixture(scope="module")
def team(edge):
    """The environment of a deployer of the team demo, who has shipped a route."""
    env = {"KUBECONFIG": str(edge.bench.kubeconfig_for("demo-ci", groups=["demo-devs"]))}
    edge.apply([route("demo/own", "own.demo.banc.test", "wildcard.demo.banc.test")], env=env)
    edge.trust()
    eventually(lambda: edge.curl("https://own.demo.banc.test/").status == 200)
    return env


def test_a_clean_stack_gives_no_finding_and_no_write(edge, team):
    reader = {"KUBECONFIG": str(edge.bench.kubeconfig_for("auditor", groups=["auditors"]))}
    everything = role("read-all", ["*"], ["get", "list"], groups=["*"])
    edge.apply([everything, binding("read-all", "read-all", "auditors")])
    eventually(lambda: edge.kubectl("get", "nodes", env=reader, check=False).returncode == 0)

    assert audit(edge, env=reader) == (0, {"schemaVersion": 1, "findings": [], "notChecked": []})
    assert edge.bordure("access", "--stack", "banc", env=reader)[0] == 0
    assert not [event for event in edge.audit_log() if event["user"]["username"] == "auditor"]


def test_access_prints_commands_that_work(edge, team):
    text = edge.run("bordure", "access", "--stack", "banc", "--ca-file", "it's a $CA.crt").stdout

    for host in ("podinfo.banc.test", "own.demo.banc.test"):
        assert run_as_printed(edge, printed_curl(text, host))["host"] == host
        assert f"\n  {NODE} {host}\n" in text
    assert (edge.folder / "it's a $CA.crt").read_text() == edge.outputs()["caCertificate"]
    assert f"\n  *.demo.banc.test. IN A {NODE}\n" in text
    url = text.partition("  direct: ")[2].split()[0]
    assert json.loads(edge.run("curl", "--silent", url).stdout)["namespace"] == "demo"


@pytest.mark.parametrize("source", [("--team", "demo"), ("--stack", "banc")])
def test_access_works_from_the_contract(edge, team, source):
    code, report = edge.bordure("access", *source, env=team)

    assert code == 0
    way = next(way for way in report["hosts"] if way["host"] == "own.demo.banc.test")
    assert run_as_printed(edge, way["curl"])["namespace"] == "demo"
    assert (report["nodePorts"], bool(report["notChecked"])) == ({}, True)


def test_changed_nodes_make_the_contracts_stale(edge):
    def set_addresses(addresses):
        changes = json.dumps([{"op": "replace", "path": "/status/addresses", "value": addresses}])
        edge.kubectl("patch", "node", node["metadata"]["name"], "--subresource=status", "--type=json", "-p", changes)

    (node,) = json.loads(edge.kubectl("get", "nodes", "-o", "json").stdout)["items"]
    set_addresses([*node["status"]["addresses"], {"type": "ExternalIP", "address": "192.0.2.77"}])
    code, report = audit(edge)
    set_addresses(node["status"]["addresses"])

    assert (code, found(report)) == (1, [("contract-stale", f"bordure/{name}") for name in ("blog", "demo", "wiki")])
    assert f"gives {NODE} for the Gateway shared, which is now at 192.0.2.77" in report["findings"][0]["message"]


def test_up_stops_at_what_someone_added_to_the_gateway_or_to_a_policy(edge):
    listener = {"name": "open", "protocol": "HTTP", "port": 8080, "allowedRoutes": {"namespaces": {"from": "All"}}}
    policy, never = "validatingadmissionpolicy", {"name": "never", "expression": "false"}
    patch(edge, "gateway", "gateway/shared", ("add", "/spec/listeners/0", listener))
    patch(edge, policy, "bordure-routes.blog", ("add", "/spec/matchConditions/0", never))
    said = edge.failing_up("--refresh")
    patch(edge, "gateway", "gateway/shared", ("remove", "/spec/listeners/0", None))
    patch(edge, policy, "bordure-routes.blog", ("remove", "/spec/matchConditions/0", None))

    assert errors(said) == {"drift-changed"}
    assert "kubectl-patch added spec.listeners[open] to Gateway gateway/shared" in said
    assert "added spec.matchConditions[never] to ValidatingAdmissionPolicy bordure-routes.blog" in said


@pytest.mark.long
def test_after_a_failed_rehearsal_it_says_to_keep_what_still_serves(edge):
    config, broken = stack(), workload("next", "blog")
    broken[1]["spec"]["selector"] = {"app": "none"}
    config["apps"]["blog"] |= {
        "hosts": ["blog.banc.test"],
        "to": "next:8080",
        "manifests": [edge.write("next.yaml", broken), "extras.yaml"],
    }
    edge.configure(config | {"gate": {"timeout": 5}})
    edge.failing_up()
    extra = {
        finding["message"].split()[0]: finding
        for finding in audit(edge)[1]["findings"]
        if finding["code"] == "drift-extra"
    }
    edge.configure(stack())
    edge.up()

    for kind in ("Service", "Deployment"):
        assert "the last run failed, and it still serves HTTPRoute blog/blog" in extra[kind]["message"]
        assert extra[kind]["fix"].startswith("Keep it.") and "delete" not in extra[kind]["fix"]


def a_clean_stack_with_a_pool_gives_no_finding(edge, team):
    config = stack(lbIpam={"blocks": [f"{POOL_ADDRESS}-192.0.2.110"]})
    edge.configure(config | {"gateways": {"shared": {"address": POOL_ADDRESS}}})
    edge.up()

    assert audit(edge) == (0, {"schemaVersion": 1, "findings": [], "notChecked": []})
    report = edge.bordure("access", "--team", "demo", env=team)[1]
    assert {record["value"] for record in report["dns"]} == {POOL_ADDRESS}
    assert run_as_printed(edge, report["hosts"][-1]["curl"])["namespace"] == "demo"


def change_declared_objects(edge):
    listener = {"name": "open", "protocol": "HTTP", "port": 8080, "allowedRoutes": {"namespaces": {"from": "All"}}}
    header = {"set": [{"name": "authorization", "value": SECRET_VALUE}]}
    modifier = {"type": "RequestHeaderModifier", "requestHeaderModifier": header}
    guest = {"kind": "User", "name": "guest"}
    patch(edge, "gateway", "gateway/shared", ("add", "/spec/listeners/1", listener))
    patch(edge, "httproute", "demo/podinfo", ("replace", "/spec/rules/1/backendRefs/0/weight", 50))
    patch(edge, "httproute", "blog/blog", ("add", "/spec/rules/0/filters", [modifier]))
    patch(edge, "rolebinding", "blog/bordure-routes", ("add", "/subjects/-", guest))
    patch(edge, "service", "demo/direct-nodeport", ("add", "/spec/selector/tier", "admin"))
    patch(edge, "deployment", "blog/extra", ("add", "/spec/template/spec/nodeSelector", {"disk": "ssd"}))
    patch(edge, "deployment", "blog/extra", ("add", "/spec/template/spec/tolerations/0/effect", "NoSchedule"))
    patch(edge, "secret", "blog/token", ("add", "/stringData", {"token": f"{SECRET_VALUE}-2"}))
    patch(edge, "ciliumloadbalancerippool", "bordure", ("add", "/spec/blocks/-", {"cidr": "192.0.2.128/29"}))
    terms = json.loads(edge.get("configmap", "blog", "bordure")["data"]["contract.json"]) | {"regex": True}
    patch(edge, "configmap", "bordure/blog", ("replace", "/data/contract.json", json.dumps(terms)))
    return {
        ("drift-changed", "gateway/shared"): "spec.listeners[1] was added (open)",
        ("drift-changed", "demo/podinfo"): "spec.rules[1].backendRefs[0].weight is 50, not 90",
        ("drift-changed", "blog/blog"): "spec.rules[0].filters[0].requestHeaderModifier.set was added (authorization)",
        ("drift-changed", "blog/bordure-routes"): "subjects[1] was added (guest)",
        ("drift-changed", "demo/direct-nodeport"): "spec.selector.tier was added",
        ("drift-changed", "blog/extra"): "tolerations[0].effect was added; spec.template.spec.nodeSelector was added",
        ("drift-changed", "blog/token"): "data.token differs",
        ("drift-changed", "bordure"): "spec.blocks[1] was added",
        ("drift-changed", "bordure/blog"): "contract.json.regex was added (true)",
    }


def change_releases(edge):
    version = edge.bordure("render", "--stack", "banc")[1]["helm"]["cert-manager"]["version"]
    upgrade = ["cert-manager", upstream.chart("cert-manager", version), "-n", "cert-manager", "--reuse-values"]
    edge.run("helm", "upgrade", *upgrade, "--no-hooks", "--set", f"podAnnotations.token={SECRET_VALUE}")
    patch(edge, "configmap", "kube-system/cilium-config", ("replace", "/data/enable-gateway-api-alpn", "false"))
    return {
        ("drift-changed", "cert-manager/cert-manager"): "values.podAnnotations was added",
        ("release-edited", "kube-system/cilium-config"): "data.enable-gateway-api-alpn differs",
    }


def remove_and_add_objects(edge):
    edge.kubectl("delete", "validatingadmissionpolicybinding", "bordure-routes.demo")
    stolen = route("demo/stolen", "blog.banc.test", "blog.banc.test")
    eventually(lambda: edge.apply([stolen], check=False).returncode == 0)
    marked = role("demo/dropped", ["pods"], ["get"], groups=[""])
    marked["metadata"]["labels"] = {"bordure/stack": "banc", "app.kubernetes.io/managed-by": "bordure"}
    edge.apply([marked, route("gateway/sideways", "blog.banc.test", "http")])
    return {
        ("drift-missing", "bordure-routes.demo"): "ValidatingAdmissionPolicyBinding",
        ("route-outside-policy", "demo/stolen"): "does not own the hostname blog.banc.test",
        ("drift-extra", "demo/dropped"): "has this stack's label",
        ("drift-extra", "gateway/sideways"): "attaches to gateway/shared",
    }


def go_around_the_gateway(edge):
    # With the name and the labels of Cilium's agent, and of the Gateway's Service.
    agent = edge.get("daemonset", "cilium", "kube-system")["spec"]["template"]["metadata"]["labels"]
    lookalike = host_port_workload("demo/cilium", 4000, hostNetwork=True)
    lookalike["spec"]["template"]["metadata"]["labels"] |= agent
    copied = service("demo/cilium-gateway-shared", type="LoadBalancer")
    copied["metadata"]["labels"] = edge.get("service", "cilium-gateway-shared", "gateway")["metadata"]["labels"]
    backend = {"service": {"name": "podinfo-v1", "port": {"number": 9898}}}
    foreign = {"gatewayClassName": "cilium", "listeners": [{"name": "http", "protocol": "HTTP", "port": 8081}]}
    edge.apply(
        [
            lookalike,
            copied,
            host_port_workload("demo/mailpit", 2025),
            service("demo/debug", type="NodePort"),
            service("demo/outside", externalIPs=["192.0.2.50"]),
            make("networking.k8s.io/v1", "Ingress", "demo/legacy", spec={"defaultBackend": backend}),
            make(GATEWAY_API, "Gateway", "demo/private", spec=foreign),
        ]
    )
    await_pods(edge, "cilium")
    eventually(lambda: edge.kubectl("get", "pods", "-n", "demo", "-l", "app=mailpit", "-o", "name").stdout)
    eventually(lambda: edge.get("service", "cilium-gateway-private", "demo"))
    return {
        ("exposed-host-port", "demo/mailpit"): "Deployment demo/mailpit takes a hostPort (port 2025)",
        ("exposed-host-network", "demo/cilium"): "Deployment demo/cilium",
        ("exposed-node-port", "demo/debug"): "open on every node",
        ("exposed-load-balancer", "demo/cilium-gateway-shared"): "port 80",
        ("exposed-external-ip", "demo/outside"): "192.0.2.50",
        ("exposed-ingress", "demo/legacy"): "any host",
        ("exposed-gateway", "demo/private"): "port 8081",
    }


def widen_rights(edge):
    aggregated = role("routes-for-editors", ["httproutes"], ["create"])
    aggregated["metadata"]["labels"] = {"rbac.authorization.k8s.io/aggregate-to-edit": "true"}
    edge.apply(
        [
            aggregated,
            role("everything", ["*"], ["*"], groups=["*"]),
            binding("everything", "everything", "robots"),
            binding("blog/guests", "bordure-routes", "contractors", kind="Role"),
        ]
    )
    return {
        ("route-rights-aggregated", "routes-for-editors"): "the role edit",
        ("route-rights-wider", "everything"): "Group robots",
        ("route-rights-wider", "blog/guests"): "Group contractors",
    }


def change_the_stack(edge):
    """Without `up`: an exception for what is gone."""
    config = yaml.safe_load((edge.folder / "Pulumi.banc.yaml").read_text())["config"]
    config = {key.removeprefix("bordure:"): value for key, value in config.items()}
    config["exposition"]["exceptions"].append({"namespace": "mail", "name": "gone", "reason": "once"})
    edge.configure(config)
    return {("exception-unused", "mail/gone"): "matches nothing"}


def age_a_certificate(edge):
    """cert-manager would renew it at once, so it is stopped first."""
    patch(edge, "deployment", "cert-manager/cert-manager", ("replace", "/spec/replicas", 0))
    selector = "app.kubernetes.io/component=controller"
    edge.kubectl("wait", "--for=delete", "pod", "-l", selector, "-n", "cert-manager", "--timeout=120s")
    name = edge.get("certificate", "blog.banc.test", "gateway")["spec"]["secretName"]
    now = datetime.datetime.now(datetime.UTC)
    aged = tls_secret(f"gateway/{name}", now - datetime.timedelta(days=85), now + datetime.timedelta(days=5, hours=1))
    patch(edge, "secret", f"gateway/{name}", ("replace", "/data/tls.crt", aged["data"]["tls.crt"]))
    return {
        ("certificate-expiring", f"gateway/{name}"): "expires in 5 days",
        ("release-edited", "cert-manager/cert-manager"): "spec.replicas",
    }


def each_kind_of_drift_and_bypass_is_found_and_nothing_else(edge, team):
    expected = {}
    injections = (change_declared_objects, change_releases, remove_and_add_objects, go_around_the_gateway)
    for inject in (*injections, widen_rights, change_the_stack, age_a_certificate):
        expected |= inject(edge)

    code, report = audit(edge)

    assert (code, report["notChecked"]) == (1, [])
    assert found(report) == sorted(expected)
    for finding in report["findings"]:
        assert expected[finding["code"], finding["object"]] in finding["message"]
    assert SECRET_VALUE not in json.dumps(report)


def a_team_audits_its_own_routes(edge, team):
    code, report = edge.bordure("audit", "--team", "demo", env=team)

    assert (code, found(report)) == (1, [("route-outside-policy", "demo/stolen")])
    assert report["notChecked"]


def a_forbidden_list_gives_exit_2_and_what_could_be_checked(edge, team):
    code, report = audit(edge, env=team)

    assert code == 2
    assert found(report) == [("drift-changed", "demo/podinfo"), ("route-outside-policy", "demo/stolen")]
    assert {"Pod", "Gateway", "HTTPRoute outside demo"} <= {gap["what"] for gap in report["notChecked"]}


@pytest.mark.long
def test_a_stack_with_a_pool_is_clean_and_then_drifts(edge, team):
    a_clean_stack_with_a_pool_gives_no_finding(edge, team)
    each_kind_of_drift_and_bypass_is_found_and_nothing_else(edge, team)
    a_team_audits_its_own_routes(edge, team)
    a_forbidden_list_gives_exit_2_and_what_could_be_checked(edge, team)


@pytest.mark.parametrize("command", ["audit", "access"])
def test_an_unreachable_cluster_gives_exit_2(edge, command):
    config = json.loads(edge.kubectl("config", "view", "--raw", "-o", "json").stdout)
    config["clusters"][0]["cluster"]["server"] = "https://127.0.0.1:9"
    (edge.folder / "closed-port").write_text(json.dumps(config))

    code, report = edge.bordure(command, "--stack", "banc", env={"KUBECONFIG": "closed-port"})

    assert (code, found(report)) == (2, [("no-cluster", None)])
