"""A stack with a Gateway of each controller, on a Cilium that someone else has installed."""

import json

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from bench.projects import workload
from tests.checks import errors, helper_objects
from tests.manifests import make
from tests.project import Project, eventually
from tests.traffic import no_request_lost, steady_traffic
from tests.unit.routing import objects as o

from .. import login, releasing
from ..nodes import diagnosis
from . import two_controllers as t
from .two_controllers import (
    BASIC,
    CERT,
    CILIUM,
    ENVOY,
    INSIDER,
    LIMITED,
    LOGIN,
    OFFICE,
    SHOP,
    SIGNED_IN,
    TOKEN,
    ask,
    deploy,
)

pytestmark = pytest.mark.agent

CORS = {"cors": {"allowOrigins": ["https://shop.banc.test"]}}
MERGED = {"mergeType": "StrategicMerge"}
PROGRAM = """
import json, os
from pulumi_bordure import AppRoutes, Cluster

AppRoutes("own", json.loads(os.environ["APP"]), Cluster("banc", timeout=20))
"""


def policy(route=f"private.{BASIC}", kind="SecurityPolicy", **spec):
    target = {"group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "name": route}
    return make("gateway.envoyproxy.io/v1alpha1", kind, "shop/own", spec={"targetRefs": [target], **spec})


@pytest.fixture(scope="module")
def edge(both_controllers):
    return both_controllers


@pytest.fixture(scope="module")
def team(edge):
    return {"KUBECONFIG": str(edge.bench.kubeconfig_for("developer", ["shop"]))}


def test_each_protection_lets_in_its_own_clients_alone(edge):
    assert edge.outputs()["addresses"] == {"shared": [CILIUM], "edge": [ENVOY]}
    welcome = {
        BASIC: SIGNED_IN,
        TOKEN: t.bearer(),
        CERT: ("--cert", "known.pem"),
        OFFICE: ("--interface", INSIDER),
        LOGIN: SIGNED_IN,
    }
    assert {host: ask(edge, host, *way).backend for host, way in welcome.items()} == dict.fromkeys(welcome, "private")
    assert [ask(edge, host).status for host in welcome] == [401, 401, 403, 403, 302]
    assert ask(edge, BASIC, "--user", f"{login.USER}:guess").status == 401
    assert ask(edge, TOKEN, *t.bearer("another")).status == 403
    assert ask(edge, TOKEN, *t.bearer(signer=rsa.generate_private_key(65537, 2048))).status == 401
    assert ask(edge, CERT, "--cert", "stranger.pem").status == 0
    assert ask(edge, LIMITED, "-H", f"Host: {CERT}").status == 404
    assert t.breaches(edge) == []


def test_a_login_serves_its_pages_and_passes_on_no_forged_header(edge):
    seen = ask(edge, LOGIN, *SIGNED_IN, "-H", f"{t.USER_HEADER}: admin").echo["headers"]
    assert seen[t.USER_HEADER] == login.USER
    form = f"username={login.USER}&password={login.PASSWORD}&rd=/.bordure/login/admin"
    arrived = ask(edge, LOGIN, "--data", form, "--location", "--cookie", "", path="/oauth2/sign_in")
    assert (arrived.backend, arrived.echo["path"]) == ("private", "/admin")


def test_limits_hold_and_the_gate_has_left_the_users_their_allowance(edge):
    closed = ask(edge, LIMITED, path="/closed")
    assert (closed.status, closed.body) == (503, t.PAGE)
    first = ask(edge, LIMITED)
    assert (first.backend, first.headers["x-ratelimit-remaining"]) == ("web", "9")
    assert first.headers["set-cookie"].startswith("bordure-sticky=")
    assert [ask(edge, LIMITED, "--http1.1", "--data", "a" * size).status for size in (1024, 1025)] == [200, 413]
    statuses = [ask(edge, LIMITED).status for _ in range(9)]
    assert (statuses[:7], statuses[-1]) == ([200] * 7, 429)


def test_a_teams_policy_adds_to_the_platforms_and_cannot_replace_it(edge, team):
    denied = {
        "mergeType: StrategicMerge": policy(**CORS),
        "may not set": policy(**MERGED, authorization={"defaultAction": "Allow"}),
        "its own namespace": policy(**MERGED, targetSelectors=[{"kind": "HTTPRoute", "namespaces": {"from": "All"}}]),
        "each % as %%": policy(
            kind="BackendTrafficPolicy",
            responseOverride=[{"match": {"statusCodes": [{"value": 500}]}, "response": {"body": {"inline": "5%"}}}],
        ),
        "cannot create": policy(kind="EnvoyExtensionPolicy"),
    }
    for words, written in denied.items():
        assert words in edge.apply([written], env=team, check=False).stderr
    edge.apply([policy(**MERGED, **CORS)], env=team)
    origin = "-H", f"Origin: https://{SHOP}"
    eventually(lambda: "access-control-allow-origin" in ask(edge, BASIC, *SIGNED_IN, *origin).headers)
    assert (ask(edge, BASIC, *SIGNED_IN).backend, ask(edge, BASIC).status) == ("private", 401)
    edge.kubectl("delete", "securitypolicy/own", "-n", "shop", env=team)


def test_a_host_moves_between_the_controllers_while_protections_change(edge):
    """The two hosts swap their protections, so that each one's older connections lack the filter for its new one."""
    swapped = t.ACCESS | {BASIC: t.ACCESS[TOKEN], TOKEN: t.ACCESS[BASIC]}
    with t.never_breached(edge), no_request_lost(edge, [CILIUM], SHOP), t.older_connection(edge, TOKEN) as status:
        deploy(edge, t.stack(("shared", "edge"), swapped))
    assert status == ["403"]
    assert (ask(edge, BASIC, *t.bearer()).backend, ask(edge, TOKEN, *SIGNED_IN).backend) == ("private", "private")
    with t.never_breached(edge), no_request_lost(edge, [ENVOY], SHOP):
        deploy(edge, t.stack(["edge"]))
    assert edge.curl(f"https://{SHOP}/", address=CILIUM).status == 0
    assert helper_objects(edge) == []


def test_the_commands_find_nothing_wrong_until_a_policy_is_broken(edge):
    for command in ("verify", "doctor", "audit"):
        code, report = edge.bordure(command, "--stack", "banc")
        assert (code, [found for found in report["findings"] if found["severity"] == "error"]) == (0, []), command
    secret = edge.get("secret", "users", "shop")
    edge.kubectl("patch", "secret/users", "-n", "shop", "-p", json.dumps({"stringData": {".htpasswd": "a:$2y$05$x"}}))
    eventually(lambda: ask(edge, BASIC, *SIGNED_IN).status == 403)
    code, found = diagnosis(edge, f"https://{BASIC}/")
    assert (code, list(found)) == (1, ["policy-not-accepted"])
    assert "SHA" in found["policy-not-accepted"]["message"]
    edge.kubectl("patch", "secret/users", "-n", "shop", "-p", json.dumps({"data": secret["data"]}))
    eventually(lambda: ask(edge, BASIC).status == 401)


@pytest.mark.long
def test_a_protection_that_lets_nobody_in_fails_up(edge):
    """The host has no app, so only the Gateway's gate can notice."""
    config = t.stack(["edge"]) | {"gate": {"timeout": 10}}
    config["teams"]["shop"]["hosts"].append({"name": "more.banc.test", "access": {"basic": {"secret": "missing"}}})
    edge.configure(config)
    said = edge.failing_up()
    assert "policy-not-accepted" in errors(said) and "shop/missing" in said
    deploy(edge, t.stack(["edge"]))


def release(edge, message, **app):
    manifests = [edge.write("web.yaml", releasing.version(message, **app.pop("env", {})))]
    web = {"hosts": [SHOP], "to": "web:8080", "manifests": manifests, **app}
    edge.configure(t.stack(["edge"], web=web) | {"gate": {"timeout": 30}})
    return edge


@pytest.mark.long
def test_a_bad_image_reaches_no_user_and_a_good_one_loses_no_request(edge):
    release(edge, "one").up()
    with no_request_lost(edge, [ENVOY], f"{SHOP}/cart") as traffic:
        assert "worse-than-before" in errors(release(edge, "bad", env=releasing.BROKEN).failing_up())
        assert traffic.messages() == {"one"}
        assert "not compared" not in release(edge, "two").up()
        assert traffic.messages() == {"two"}


@pytest.mark.long
def test_a_rollout_is_judged_by_the_counters(edge):
    rollout = {"steps": [25], "hold": "5s", "minRequests": 20}
    with steady_traffic(edge, [ENVOY], f"{SHOP}/cart", pause=0.02) as traffic:
        failing = release(edge, "bad", env=releasing.BROKEN_FOR_USERS, rollout=rollout)
        assert "users-get-errors" in errors(failing.failing_up())
    with no_request_lost(edge, [ENVOY], f"{SHOP}/cart") as traffic:
        assert "step 1 of 1 (25%) passed" in release(edge, "three", rollout=rollout).up()
        assert traffic.messages() == {"three"}


@pytest.mark.long
def test_a_trusted_proxys_word_counts_and_a_listener_set_keeps_every_protection(edge):
    edge.write("web.yaml", workload("web"))
    listed = t.ACCESS | {OFFICE: {"from": ["198.51.100.0/24"]}}
    team = {"listenerSet": True}
    with t.never_breached(edge):
        deploy(edge, t.stack(["edge"], listed, team=team, edge={"trustedProxies": [f"{INSIDER}/32"]}))
    claim = "-H", "X-Forwarded-For: 198.51.100.7"
    assert ask(edge, OFFICE, *claim, "--interface", INSIDER).backend == "private"
    assert [ask(edge, OFFICE, *way).status for way in (claim, ("--interface", INSIDER))] == [403, 403]
    with t.never_breached(edge):
        deploy(edge, t.stack(["edge"]))


@pytest.mark.long
def test_a_host_is_closed_until_its_route_has_gone_and_to_older_connections_once_it_is_protected(edge):
    others = {host: access for host, access in t.ACCESS.items() if host != BASIC}
    private = {"hosts": list(others), "to": "private:8080", "manifests": ["private.yaml"]}
    with t.never_breached(edge):
        deploy(edge, t.stack(["edge"], others, private=private))
    assert ask(edge, BASIC).status == 404
    with t.never_breached(edge), t.older_connection(edge, BASIC) as status:
        deploy(edge, t.stack(["edge"]))
    assert status == ["403"]
    deploy(edge, t.stack(["edge"], others))
    eventually(lambda: ask(edge, BASIC).backend == "private")
    assert t.breaches(edge), "the search can find a hole"
    deploy(edge, t.stack(["edge"]))


@pytest.mark.long
def test_a_wildcards_backend_gets_no_request_for_a_protected_host(edge):
    config = t.stack(["edge"], rest={"hosts": ["*.banc.test"], "to": "private:8080"})
    config["teams"]["shop"]["hosts"].append({"name": "*.banc.test", "http": "serve"})
    deploy(edge, config)
    for name in ("any.banc.test", f"a{BASIC}", f"a.{BASIC}"):
        assert ask(edge, "any.banc.test", "-H", f"Host: {name}").backend == "private"
    for name in (BASIC, BASIC.upper(), f"{BASIC}:443"):
        assert ask(edge, "any.banc.test", "-H", f"Host: {name}").status == 403
    assert edge.curl(f"http://{BASIC}/", address=ENVOY).location == f"https://{BASIC}/"
    deploy(edge, t.stack(["edge"]))


@pytest.mark.long
def test_a_teams_own_program_on_a_protected_host(edge, team, tmp_path):
    deploy(edge, t.stack(["edge"], team={"metrics": True}))
    own = Project(edge.bench, tmp_path, "own")
    (tmp_path / "__main__.py").write_text(PROGRAM)
    app = {"team": "shop", "hosts": [BASIC], "rules": [{"path": "/own", "to": "private:8080"}]}
    app |= {"rateLimit": {"requests": 50, "per": "hour"}, "probe": {"path": "/own", "headers": t.AS_USER}}
    own.env |= team | {"APP": json.dumps(app)}
    with t.never_breached(edge):
        own.init().up()
        app["rules"][0]["to"] = "web:8080"
        own.env["APP"] = json.dumps(app)
        assert "not compared" not in own.up()
    assert ask(edge, BASIC, *SIGNED_IN, path="/own").backend == "web"
    assert own.bordure("doctor", f"https://{BASIC}/own", "--team", "shop")[0] == 0
    own.pulumi("destroy", "--yes", "--skip-preview")
    assert ask(edge, BASIC, *SIGNED_IN, path="/own").backend == "private"


@pytest.mark.long
def test_grpc_passthrough_tcp_and_a_challenge_on_a_protected_host(edge):
    acme, public, db = edge.bench.start_acme(), "public.banc.test", "db.banc.test"
    # A pod asks for the name under its search domains first, so one record would not do.
    edge.run("curl", "--fail", "--data", json.dumps({"ip": ENVOY}), "127.0.0.1:8055/set-default-ipv4")
    (edge.folder / "pebble-tls.pem").write_text(acme.tls_ca)
    (edge.folder / "pebble-root.pem").write_text(acme.root)
    pebble = {"email": "ops@example.org", "server": acme.directory_url, "serverCaBundle": "pebble-tls.pem"}
    issuers = {"bordure-ca": {"privateCa": {}}, "pebble": {"acme": pebble, "caBundle": "pebble-root.pem"}}
    rule = o.rule({"method": {"service": "grpc.health.v1.Health"}}, to=[o.backend("rpc", 8080)])
    calls = o.route(rule, key="rpc", kind="GRPCRoute", hosts=[TOKEN], parents=[o.parent(TOKEN, "edge", "gateway")])
    manifests = [edge.write("more.yaml", [*workload("rpc", port_name="grpc"), calls, *workload("db", port_name="tls")])]
    config = t.stack(
        ["edge"],
        team={"ports": [{"name": "raw", "port": 5000}]},
        more={"hosts": [db], "to": "db:8080", "manifests": manifests},
        raw={"port": "raw", "to": "web:8080"},
        public={"hosts": [public], "to": "private:8080"},
    )
    config["teams"]["shop"]["hosts"] += [
        {"name": db, "tls": "passthrough"},
        {"name": public, "http": "serve", "issuer": "pebble", "access": t.ACCESS[BASIC]},
    ]
    deploy(edge, config | {"tls": {"issuers": issuers, "defaultIssuer": "bordure-ca"}, "gate": {"timeout": 60}})
    assert ask(edge, public, *SIGNED_IN, "--cacert", "pebble-root.pem").backend == "private"
    assert edge.curl(f"http://{public}/", address=ENVOY).status == 401
    assert ask(edge, db, "--insecure").backend == "db"
    second = o.route(key="shop/second", kind="TLSRoute", hosts=[db], parents=[o.parent(db, "edge", "gateway")])
    assert "passes the same hostname through" in edge.apply([second], check=False).stderr
    assert edge.curl("http://any:5000/", address=ENVOY).backend == "web"
    call = "-H", "content-type: application/grpc", "--data", "", "--output", "/dev/null"
    seen = [ask(edge, TOKEN, *call, *way, path="/grpc.health.v1.Health/Check").headers for way in ((), t.bearer())]
    assert (seen[0]["grpc-status"], seen[1]["x-pod"][:4]) == ("16", "rpc-")
    deploy(edge, t.stack(["edge"]))


@pytest.mark.long
def test_retries_and_sticky_sessions(edge):
    flaky, service = workload("flaky", env={"FAIL_STATUS": 503, "FAIL_PERCENT": 50, "FAIL_PATH": "/retried/flaky"})
    pair = workload("pair")
    pair[0]["spec"]["replicas"] = 2
    manifests = [edge.write("more.yaml", [flaky, service, *pair])]
    rules = [{"path": "/retried", "to": "flaky:8080", "retry": {"codes": [503]}}]
    apps = {
        "retried": {"hosts": [SHOP], "rules": rules, "manifests": manifests},
        "sticky": {"hosts": [LIMITED], "rules": [{"path": "/pair", "to": "pair:8080"}], "sticky": True},
    }
    deploy(edge, t.stack(["shared", "edge"], **apps) | {"gatewayApi": {"channel": "experimental"}})
    for address in (CILIUM, ENVOY):
        assert {edge.curl(f"https://{SHOP}/retried/flaky", address=address).status for _ in range(6)} == {200}

    def pods(*argv):
        return {ask(edge, LIMITED, *argv, path="/pair").echo["hostname"] for _ in range(16)}

    assert (len(pods()), len(pods("--cookie", "bordure-sticky=a"))) == (2, 1)
