"""What `monitoring` plans. The real promtool runs the rules, on made-up series."""

import json
import shutil
import subprocess

import pytest
import yaml

from bench.projects import minimal_config, write_stack
from bordure.cli.inputs import read_plan
from bordure.diagnosis import prerequisites
from bordure.kube import kinds
from tests.unit.health.cluster import FixedCluster, made

DAY = 86400
WEB, API, OWN = "shop/web:80", "shop/api:80", "blog/own:80"
CONFIG = {
    "monitoring": True,
    "envoyGateway": {"version": "v1.9.1"},
    "exposition": {"lbIpam": {"blocks": ["192.0.2.100-192.0.2.101"]}},
    "gateways": {
        "shared": {"address": "192.0.2.100"},
        "edge": {"controller": "envoyGateway", "address": "192.0.2.101"},
    },
    "tls": {"certificates": {"old": {"names": ["old.example.org"], "secret": "old"}}},
    "teams": {
        "shop": {"gateways": ["edge"], "hosts": ["shop.example.org", "api.example.org"]},
        "blog": {"gateways": ["shared"], "hosts": ["old.example.org"]},
    },
    "apps": {
        "web": {
            "team": "shop",
            "hosts": ["shop.example.org"],
            "rules": [{"to": "web:80"}, {"path": "/a", "to": "a:80"}],
        },
        "api": {"team": "shop", "hosts": ["api.example.org"], "to": "api:80"},
    },
}
CONFIG["apps"]["web"]["sticky"] = True
CILIUM, ENVOY = 'source="cilium",pod="c"', 'source="gateway.edge",pod="e"'
CERTIFICATE = 'certmanager_certificate_not_{}_timestamp_seconds{{namespace="gateway",name="shop.example.org"}}'


def backend(metric, name, gateway="edge", more=""):
    labels = f'gateway="{gateway}",namespace="{name.partition("/")[0]}",backend="{name}"{more}'
    return f"envoy_cluster_{metric}{{{ENVOY if gateway == 'edge' else CILIUM},{labels}}}"


def errors(name, gateway="edge"):
    return backend("upstream_rq_xx", name, gateway, ',envoy_response_code_class="5"')


def updates(result, xds="rds"):
    return f'envoy_http_{xds}_update_{result}{{{CILIUM},xds="{xds}"}}'


def lasting(start, end):
    return {CERTIFICATE.format("before"): f"{start * DAY}+0x40", CERTIFICATE.format("after"): f"{end * DAY}+0x40"}


DOWNSTREAM = f'envoy_http_downstream_rq_xx{{{ENVOY},envoy_response_code_class="5",envoy_http_conn_manager_prefix="a"}}'
DAYS_LEFT = f"envoy_server_days_until_first_cert_expiring{{{CILIUM}}}"
HEALTHY = {
    **dict.fromkeys((f"up{{{CILIUM}}}", f"up{{{ENVOY}}}", 'up{source="cert-manager"}'), "1+0x40"),
    f"envoy_server_uptime{{{CILIUM}}}": "9000+30x40",
    backend("membership_healthy", "shop/web"): "1+0x40",  # A sticky app is counted under its route.
    backend("membership_healthy", API): "1+0x40",
    backend("membership_healthy", OWN, "shared"): "1+0x40",
    backend("upstream_rq_completed", API): "0+300x40",
    backend("upstream_rq_completed", OWN, "shared"): "0+300x40",
    errors(API): "0+12x40",
    DOWNSTREAM: "0+12x40",
    updates("rejected"): "3+0x40",
    updates("success"): "9+0x40",
    DAYS_LEFT: "29+0x40",
    **lasting(-61, 29),
}
"""Twenty minutes of series, with a sample every 30 seconds."""
AS_SHOP, AS_BLOG = (f"Run `bordure status --team {team}`." for team in ("shop", "blog"))
STATUS, DOCTOR, AUDIT = (f"Run `bordure {name} --stack banc`." for name in ("status", "doctor", "audit"))


def alert(name, team, summary, command, severity="critical", /, **labels):
    labels |= {"team": team, "severity": severity, "bordure_stack": "banc"}
    return f"Bordure{name}", {"exp_labels": labels, "exp_annotations": {"summary": summary, "description": command}}


def no_endpoint(name, team, command, gateway):
    summary, namespace = f"The backend {name} of the team {team} has no ready endpoint.", name.partition("/")[0]
    return alert("NoEndpoint", team, summary, command, gateway=gateway, namespace=namespace, backend=name)


def expiring(when):
    where = {"namespace": "gateway", "name": "shop.example.org"}
    return [
        alert(
            "CertificateExpiring",
            team,
            f"The certificate gateway/shop.example.org of the team {team} {when}.",
            run,
            **where,
        )
        for team, run in (("shop", AS_SHOP), ("platform", STATUS))
    ]


REJECTED = "The Envoys of cilium have rejected a change, and have accepted none since."
REJECTING = [alert("ChangeRejected", "platform", REJECTED, DOCTOR, source="cilium")]
OWN_ERRORS = (
    "The Envoys of gateway.edge answer 1.0 requests a second with a 5xx of their own. "
    "A route lacks its Service or its endpoints, or shows a maintenance page."
)
FAILING = f"10% of the requests to {OWN} of the team blog fail."
NO_WATCH = "cert-manager does not answer, so certificates may be neither renewed nor watched."
BROUGHT = "A certificate that the Envoys of cilium serve has 5 days left."
FAULTS = {
    "nothing": ({}, []),
    "errors of a team's own route": (
        {errors(OWN, "shared"): "0+30x40"},
        [alert("Errors", "blog", FAILING, AS_BLOG, gateway="shared", namespace="blog", backend=OWN)],
    ),
    "a short burst of errors": ({errors(OWN, "shared"): "0+0x34 0+300x5"}, []),
    "no endpoint": (
        {backend("membership_healthy", OWN, "shared"): "0+0x40"},
        [no_endpoint(OWN, "blog", AS_BLOG, "shared")],
    ),
    "a backend that Envoy has dropped": (
        {backend("membership_healthy", API): "1 1 stale"},
        [no_endpoint(API, "shop", AS_SHOP, "edge")],
    ),
    "a backend of no team": (
        {backend("membership_healthy", "auth/sso:80"): "0+0x40"},
        [no_endpoint("auth/sso:80", "platform", STATUS, "edge")],
    ),
    "the Gateway's own errors": (
        {DOWNSTREAM: "0+42x40"},
        [alert("GatewayErrors", "platform", OWN_ERRORS, STATUS, "warning", source="gateway.edge")],
    ),
    "a late renewal": (lasting(-70, 20), expiring("ends in 19d 23h 40m 0s")),
    "a healthy short certificate": (lasting(-3, 3) | {DAYS_LEFT: "3+0x40"}, []),
    "a healthy long certificate": (lasting(-300, 65), []),
    "no certificate": (lasting(0, 0), expiring("has ended, or was never issued")),
    "a brought certificate": (
        {DAYS_LEFT: "5+0x40"},
        [alert("BroughtCertificateExpiring", "platform", BROUGHT, AUDIT, source="cilium")],
    ),
    "a rejection": ({updates("rejected"): "3+0x4 4+0x35", updates("success"): "9+0x4 10+0x35"}, REJECTING),
    "a rejection that is mended": ({updates("rejected"): "3+0x4 4+0x35", updates("success"): "9+0x5 10+0x34"}, []),
    "a change that is sent again and again": ({updates("rejected"): "3+900x40"}, REJECTING),
    "such a change that is mended": (
        {updates("rejected"): "3+900x4 3700+0x35", updates("success"): "9+0x4 10+0x35"},
        [],
    ),
    "a rejection that outlasts another type's change": (
        {updates("rejected"): "3+0x4 4+0x35", updates("success", "lds"): "0+1x40"},
        REJECTING,
    ),
    "a rejection as Envoy starts": ({f"envoy_server_uptime{{{CILIUM}}}": "20+30x40"}, REJECTING),
    "a dead Envoy": (
        {f"up{{{CILIUM}}}": "0+0x40"},
        [alert("EnvoyDown", "platform", "The Envoy c does not answer.", DOCTOR, source="cilium", pod="c")],
    ),
    "no Envoy, which is no fault of the backends": (
        {name: "stale" for name in HEALTHY if ENVOY in name},
        [alert("EnvoyDown", "platform", "No Envoy of gateway.edge runs.", DOCTOR, source="gateway.edge")],
    ),
    "no cert-manager": (
        {'up{source="cert-manager"}': "0+0x40"},
        [alert("CertManagerDown", "platform", NO_WATCH, AUDIT, "warning", source="cert-manager")],
    ),
}


def planned(folder, name="banc", **sections):
    write_stack(folder, minimal_config(**CONFIG | sections), name)
    return read_plan(name, folder)


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool comes with Debian's package prometheus")
def test_each_fault_fires_its_alert_and_no_other(tmp_path):
    rules = [made for made in planned(tmp_path).objects if made.api_kind == kinds.PROMETHEUS_RULE]
    groups = [group for made in rules for group in made.spec["groups"]]
    names = [rule["alert"] for group in groups for rule in group["rules"] if "alert" in rule]
    assert set(names) == {name for _, firing in FAULTS.values() for name, _ in firing}
    tests = []
    for fault, (changes, firing) in FAULTS.items():
        ours = {series.replace("{", '{bordure_stack="banc",'): values for series, values in (HEALTHY | changes).items()}
        series = ours | {'up{bordure_stack="other",source="cilium",pod="c"}': "0+0x40"}
        expected = [
            {"eval_time": "20m", "alertname": name, "exp_alerts": [body for own, body in firing if own == name]}
            for name in names
        ]
        given = [{"series": name, "values": values} for name, values in series.items()]
        tests.append({"name": fault, "interval": "30s", "input_series": given, "alert_rule_test": expected})
    (tmp_path / "rules.yaml").write_text(yaml.dump({"groups": groups}))
    order = {"evaluation_interval": "30s", "group_eval_order": [group["name"] for group in groups]}
    (tmp_path / "tests.yaml").write_text(yaml.dump({"rule_files": ["rules.yaml"], **order, "tests": tests}))
    for argv in (["check", "rules", "--lint-fatal", "rules.yaml"], ["test", "rules", "tests.yaml"]):
        run = subprocess.run(["promtool", *argv], cwd=tmp_path, capture_output=True, text=True, check=False)
        assert run.returncode == 0, run.stdout + run.stderr


def test_its_settings_reach_every_object(tmp_path):
    section = {"namespace": "watch", "labels": {"release": "prom", "bordure/stack": "other"}, "dashboard": False}
    objects = planned(tmp_path, monitoring=section).monitoring.objects
    names = ["cilium", "gateway.edge", "cert-manager", "rules", "team.shop"]
    assert [made.key for made in objects] == [f"watch/bordure.banc.{name}" for name in names]
    assert {(made.labels["release"], made.labels["bordure/stack"]) for made in objects} == {("prom", "banc")}
    assert planned(tmp_path, monitoring=False).monitoring is None


def test_users_text_is_in_no_query_and_no_template(tmp_path):
    odd = 'A"} or {{ vector(1) }}'
    route = {"hostnames": ["shop.example.org"], "rules": [{"backendRefs": [{"name": odd, "port": 80}]}]}
    route["parentRefs"] = [{"name": "edge", "namespace": "gateway", "sectionName": "shop.example.org"}]
    body = {"apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute", "metadata": {"name": "a"}, "spec": route}
    (tmp_path / "route.yaml").write_text(yaml.dump(body))
    plan = planned(tmp_path, odd, apps={"a": {"team": "shop", "manifests": ["route.yaml"]}}).monitoring
    assert "vector(1) }}" not in json.dumps([made.body for made in plan.shared if made.kind != "ConfigMap"])
    (fact,) = plan.of_teams["shop"].spec["groups"][0]["rules"]
    assert (fact["expr"], fact["labels"]["backend"]) == ("vector(1)", f"shop/{odd}:80")
    board = json.loads(*plan.shared[-1].body["data"].values())
    assert board.pop("title") == f"The edge of {odd}" and "vector(1)" not in json.dumps(board)


OFF = {"prometheus": {"enabled": False}}
ALONE = {"envoyGateway": None, "teams": {}, "apps": {}, "tls": {}}


@pytest.mark.parametrize(
    ("sections", "severity", "path", "said"),
    [
        ({"cilium": {"version": "1.20.5", "values": {"envoy": OFF}}}, "error", "envoy.prometheus.enabled", "turns off"),
        ({"tls": {"certManager": {"values": OFF}}}, "error", "values.prometheus.enabled", "turns off"),
        (ALONE | {"gateways": {"a": {"className": "traefik"}}}, "error", "monitoring", "no counters to watch"),
        (ALONE | {"gateways": {"a": {"className": "traefik"}, "b": {}}}, "warning", "monitoring", "a is not watched"),
    ],
)
def test_what_cannot_be_watched_is_named(tmp_path, sections, severity, path, said):
    (finding,) = planned(tmp_path, **sections).findings
    assert finding.severity == severity and finding.place.path.endswith(path) and said in finding.message


def test_rules_that_the_operator_would_refuse_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("bordure.plan.monitoring._MOST_RULE_BYTES", 5000)
    assert [finding.object for finding in planned(tmp_path).findings] == ["bordure/bordure.banc.rules"]


def test_missing_crds_and_a_missing_namespace_are_named(tmp_path):
    def missing(*objects):
        found = prerequisites.check(FixedCluster(*objects), planned(tmp_path, monitoring={"namespace": "watch"}))
        return [finding.message for finding in found if "monitoring" in finding.place.path]

    crds = [f"the CRD {name}.monitoring.coreos.com is not installed" for name in ("podmonitors", "prometheusrules")]
    assert missing() == [*crds, "the namespace watch does not exist"]
    assert not missing(*(made(kind, "watch") for kind in (kinds.POD_MONITOR, kinds.PROMETHEUS_RULE, kinds.NAMESPACE)))
