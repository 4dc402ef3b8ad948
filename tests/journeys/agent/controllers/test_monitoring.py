"""A real Prometheus scrapes the real Envoys and cert-manager. Each fault is played, and its alert must fire and end."""

import base64
import contextlib
import datetime
import json
import math
import re
import shlex
import subprocess

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from tests.checks import errors, refused
from tests.data import CHECKOUT
from tests.project import eventually
from tests.unit.routing import objects as o

from . import prometheus as real
from . import two_controllers as t
from .two_controllers import BASIC, CILIUM, ENVOY, LIMITED, SHOP, SIGNED_IN

pytestmark = [pytest.mark.agent, pytest.mark.long]

HOW_TO = (CHECKOUT / "docs/how-to/monitoring.md").read_text()
CRDS = CHECKOUT / "bench/prometheus-crds.yaml"
WEB, PRIVATE = "shop/web:8080", "shop/private:8080"


@pytest.fixture(scope="module")
def edge(both_controllers):
    """The stack gets the how-to's section, which it must refuse until the cluster has the CRDs."""
    project, example = both_controllers, re.findall(r"```yaml\n(bordure:monitoring.*?)```", HOW_TO, re.DOTALL)[0]
    config = t.stack() | {"monitoring": yaml.safe_load(example)["bordure:monitoring"]}
    said = refused(project, config)
    assert errors(said) == {"crd-missing"} and "podmonitors.monitoring.coreos.com" in said
    project.kubectl("apply", "-f", CRDS)
    project.kubectl("wait", "--for=condition=Established", "-f", CRDS)
    project.up()
    yield project
    project.configure(t.stack())
    project.up()
    assert project.kubectl("get", "podmonitors,prometheusrules", "-A", "-o", "name").stdout == ""
    project.kubectl("delete", "-f", CRDS)


@pytest.fixture(scope="module")
def watching(edge, tmp_path_factory):
    with real.running(edge, tmp_path_factory.mktemp("prometheus")) as prometheus:
        eventually(lambda: len(prometheus.query("count by (source) (up == 1)")) == 3)
        yield prometheus


@pytest.fixture
def prometheus(watching):
    watching.falls_silent()
    yield watching
    watching.falls_silent()
    assert {rule["health"] for group in watching.get("rules")["groups"] for rule in group["rules"]} == {"ok"}


@contextlib.contextmanager
def users(edge, path):
    """One user of each Gateway, for up to five minutes."""
    with contextlib.ExitStack() as clients:
        for host, address in ((SHOP, CILIUM), (BASIC, ENVOY)):
            argv = "curl", "-s", "--cacert", "ca.pem", "--rate", "4/s", "--connect-to", f"::{address}:", *SIGNED_IN
            client = edge.bench.popen(
                *argv, f"https://{host}{path}?[1-1200]", cwd=edge.folder, stdout=subprocess.DEVNULL
            )
            clients.enter_context(client)
            clients.callback(client.terminate)
        yield


@contextlib.contextmanager
def patched(edge, kind, key, change, undo):
    namespace, _, name = key.rpartition("/")
    argv = "patch", kind, name, "-n", namespace or "default", "--type=merge", "--patch"
    edge.kubectl(*argv, json.dumps(change))
    try:
        yield
    finally:
        edge.kubectl(*argv, json.dumps(undo))


def followed(edge, alert):
    """Runs the command that the alert names, with the team's credentials if it is a team's. Gives its errors."""
    _, *argv = shlex.split(alert["description"].split("`")[1])
    env = {"KUBECONFIG": str(edge.bench.kubeconfig_for("ann", ["shop"]))} if "--team" in argv else None
    code, report = edge.bordure(*argv, env=env)
    assert code == 1, report
    return {finding["code"] for finding in report["findings"] if finding["severity"] == "error"}


def test_the_commands_of_the_how_to_work(edge):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", HOW_TO, re.DOTALL))
    for line in re.findall(r"^(?:bordure (?!audit)|kubectl get).*", blocks, re.MULTILINE):
        done = edge.run("sh", "-c", re.sub(r"\bprod\b", "banc", line))
        assert done.stdout or ">" in line, line
    assert "bordure.banc" not in str(edge.bordure("audit", "--stack", "banc")[1]["findings"])
    assert edge.changes() == {}


def test_every_query_of_the_dashboard_has_data(edge, prometheus):
    board = json.loads(*edge.get("configmap", "bordure.banc.dashboard", "bordure")["data"].values())

    def shown(panel):
        results = prometheus.query(re.sub(r"\$(team|host)", ".*", panel["targets"][0]["expr"]))
        label = panel["targets"][0]["legendFormat"].strip("{}")
        return {result[label]: result["value"] for result in results if not math.isnan(result["value"])}

    panels = {panel["title"]: panel for panel in board["panels"]}
    with users(edge, "/"):
        for title, panel in panels.items():
            wanted = {SHOP, BASIC} if "host" in title else {WEB, PRIVATE} if "backend" in title else set()
            eventually(lambda: (lines := shown(panel)) and wanted <= lines.keys(), 30)  # noqa: B023
        eventually(lambda: 6 < shown(panels["Requests by team"])["shop"] < 10)
        by_host = shown(panels["Requests to each host's backends"])
        assert 2 < by_host[SHOP] < 6 and 2 < by_host[BASIC] < 6 and not by_host.get(LIMITED)
    for variable in board["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert {"shop", SHOP} & {result[label] for result in prometheus.query(series.replace("$team", "shop"))}


def test_errors(edge, prometheus):
    with users(edge, "/status/500"):
        for gateway, backend in (("shared", WEB), ("edge", PRIVATE)):
            alert = prometheus.awaited("BordureErrors", gateway=gateway, backend=backend, team="shop")
            assert alert["description"] == "Run `bordure status --team shop`."
        eventually(lambda: not prometheus.firing("BordureGatewayErrors"), 20)


def test_a_backend_with_no_endpoint(edge, prometheus):
    none, one = ({"spec": {"replicas": count}} for count in (0, 1))
    with patched(edge, "deployment", "shop/web", none, one), patched(edge, "deployment", "shop/private", none, one):
        for gateway, backend in (("shared", WEB), ("edge", WEB), ("edge", PRIVATE)):
            alert = prometheus.awaited("BordureNoEndpoint", gateway=gateway, backend=backend, team="shop")
        with users(edge, "/"):
            prometheus.awaited("BordureGatewayErrors", source="gateway.edge")
        assert followed(edge, alert) & {"no-ready-backend", "service-selects-no-pod"}


def aged(secret, root):
    """The same certificate from the same CA, on the 85th of its 90 days."""
    old, now = x509.load_pem_x509_certificate(base64.b64decode(secret["tls.crt"])), datetime.datetime.now(datetime.UTC)
    life = now - datetime.timedelta(days=85), now + datetime.timedelta(days=5, hours=1)
    builder = x509.CertificateBuilder(old.issuer, old.subject, old.public_key(), 2, *life, list(old.extensions))
    key = serialization.load_pem_private_key(base64.b64decode(root["data"]["tls.key"]), None)
    return base64.b64encode(builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)).decode()


def test_a_certificate_that_is_not_renewed(edge, prometheus):
    issuer = {"spec": edge.get("clusterissuer", "bordure-ca")["spec"]}
    root = edge.get("secret", issuer["spec"]["ca"]["secretName"], "cert-manager")
    with contextlib.ExitStack() as faults:
        broken = {"spec": {"ca": {"secretName": "absent"}}}
        faults.enter_context(patched(edge, "clusterissuer", "bordure-ca", broken, issuer))
        edge.kubectl("wait", "--for=condition=Ready=false", "clusterissuer/bordure-ca")
        for host in (SHOP, LIMITED):
            name = edge.get("certificate", host, "gateway")["spec"]["secretName"]
            data = edge.get("secret", name, "gateway")["data"]
            old = {"data": {"tls.crt": aged(data, root)}}
            faults.enter_context(patched(edge, "secret", f"gateway/{name}", old, {"data": data}))
        prometheus.awaited("BordureCertificateExpiring", name=LIMITED, team="platform")
        alert = prometheus.awaited("BordureCertificateExpiring", name=SHOP, team="shop")
        assert "ends in 5d" in alert["summary"]
        # The alert for a brought certificate reads this.
        eventually(
            lambda: len(prometheus.query("min by (source) (envoy_server_days_until_first_cert_expiring) == 5")) == 2
        )
        assert followed(edge, alert) == {"certificate-expiring"}
        assert "certificate-expiring" in followed(edge, {"description": "`bordure audit --stack banc`"})


@pytest.mark.parametrize(("gateway", "source"), [("shared", "cilium"), ("edge", "gateway.edge")])
def test_a_gateway_that_rejects_changes(edge, prometheus, gateway, source):
    rule = o.rule("/bad", to=[], filters=[o.header_change("set", "x-offer", "%NO_SUCH%", "Response"), o.redirect()])
    route = o.route(rule, key="gateway/bad", hosts=["bad.banc.test"], parents=[o.parent("http", gateway, "gateway")])
    edge.apply([route])
    try:
        prometheus.awaited("BordureChangeRejected", source=source, team="platform")
        # It must outlast the window in which Envoy's counter grew.
        standing = f'count_over_time(ALERTS{{alertname="BordureChangeRejected", source="{source}"}}[1m]) > 15'
        eventually(lambda: prometheus.query(standing))
    finally:
        edge.kubectl("delete", "httproute", "bad", "-n", "gateway")


def test_a_dead_envoy_of_ciliums(edge, prometheus):
    node = edge.bench.kubeadm.node("banc-2")
    pods = "pod", "-n", "kube-system", "-l", "k8s-app=cilium-envoy", "--field-selector=spec.nodeName=banc-2"
    node.run("sh", "-c", "mkdir -p /run/crash && touch /run/crash/cilium-envoy")
    try:
        edge.kubectl("delete", *pods)
        pod = eventually(lambda: edge.kubectl("get", *pods, "-o", "name").stdout).strip().removeprefix("pod/")
        alert = prometheus.awaited("BordureEnvoyDown", source="cilium", pod=pod, team="platform")
        assert alert["summary"] == f"The Envoy {pod} does not answer."
    finally:
        node.run("rm", "/run/crash/cilium-envoy")


def test_a_gateway_with_no_envoy(edge, prometheus):
    def placed(selector):
        return {"spec": {"provider": {"kubernetes": {"envoyDaemonSet": {"pod": {"nodeSelector": selector}}}}}}

    with patched(edge, "envoyproxy", "gateway/edge", placed({"no": "node"}), placed(None)):
        prometheus.awaited("BordureEnvoyDown", source="gateway.edge", summary="No Envoy of gateway.edge runs.")
    eventually(lambda: t.ask(edge, BASIC, *SIGNED_IN).status == 200, 120)
