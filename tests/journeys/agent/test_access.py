"""Logins and allow-lists in hostNetwork, with a real oauth2-proxy."""

import itertools
import json
import urllib.parse

import pytest

from bench.addresses import NODES
from bench.projects import minimal_config, workload
from tests.checks import errors, helper_objects, refused
from tests.project import eventually
from tests.traffic import no_request_lost
from tests.unit.validation import protected_routes as p
from tests.unit.validation.protected_routes import ADMIN, AUTH, LIST, OFFICE, OPEN, WILDCARD

from . import login

pytestmark = pytest.mark.agent

INSIDER = "192.0.2.77"
"""A second address of the client. The gate sends from the first, which is on no list."""
SIGNED_IN = ("--user", f"{login.USER}:{login.PASSWORD}")
URL = f"https://{ADMIN}/admin"
DRAIN_SECONDS = 5


def stack(admin=None, office=None, auth=AUTH, **sections):
    """The login stands on the host, and the allow-list on the app."""
    apps = {"web": {"team": "shop", "hosts": [OPEN], "to": "web:8080", "manifests": ["web.yaml"]}}
    if admin:
        rules = [{"to": admin}, {"exactPath": "/exact", "to": admin}]
        apps["admin"] = {"team": "shop", "hosts": [ADMIN], "rules": rules}
    if office:
        apps["office"] = {"team": "shop", "hosts": [OFFICE], "to": office, "access": LIST}
    hosts = [OPEN, WILDCARD, {"name": ADMIN, "access": auth} if admin else ADMIN, OFFICE]
    config = {
        "cilium": {"version": "1.20.5", "values": {"envoy": {"extraArgs": [f"--drain-time-s {DRAIN_SECONDS}"]}}},
        "gatewayApi": {"channel": "experimental"},
        "shares": [{"service": "auth/sso", "with": ["shop"]}],
        "teams": {"shop": {"hosts": hosts, "deployers": [{"group": "shop"}]}},
        "apps": apps,
    }
    return minimal_config(**config | sections)


def closed(project, host):
    return login.never_breached(project, host, OPEN, INSIDER, ["private", "next"])


def deploy(project, config):
    project.configure(config)
    return project.up()


def await_status(project, status, *argv):
    for address in NODES.values():
        eventually(lambda address=address: project.curl(URL, *argv, address=address).status == status, 180)


@pytest.fixture(scope="module")
def edge(project):
    """It begins on the standard channel, and gets both protections while users ask for another host."""
    project.run("ip", "address", "add", f"{INSIDER}/24", "dev", "lan")
    project.apply(login.oauth2_proxy())
    project.write("web.yaml", [*workload("web"), *workload("private"), *workload("next")])
    project.init(stack(gatewayApi={})).up()
    project.trust()
    with closed(project, ADMIN), closed(project, OFFICE), login.no_older_connection_gets_in(project, ADMIN, OPEN):
        said = deploy(project, stack("private:8080", "private:8080"))
    assert f"Envoy takes {DRAIN_SECONDS} s to close the connections that would go past the new login" in said
    assert project.get("validatingadmissionpolicybinding", "safe-upgrades.gateway.networking.k8s.io")
    return project


@pytest.fixture(scope="module")
def team(edge):
    return {"KUBECONFIG": str(edge.bench.kubeconfig_for("developer", ["shop"]))}


def test_a_login_lets_in_its_users_alone(edge):
    known = edge.curl(URL, *SIGNED_IN, "-H", "X-Real-IP: 10.0.0.1")
    assert (known.backend, known.echo["headers"][p.USER_HEADER]) == ("private", login.USER)
    assert "x-real-ip" not in known.echo["headers"]
    assert edge.curl(URL, "--user", f"{login.USER}:guess").status in (302, 401, 403)
    for url in (URL, f"https://{ADMIN}/exact"):
        assert edge.curl(url, *SIGNED_IN).backend == "private"
        assert edge.curl(url, *SIGNED_IN, "-H", "X-Auth-Request-Groups: admins").status == 500

    sent_away = edge.curl(f"{URL}?a=1&b=2").location
    assert sent_away.startswith(login.LOGIN_PAGE)
    back = urllib.parse.parse_qs(urllib.parse.urlsplit(sent_away).query)["state"][0].partition(":")[2]
    form = urllib.parse.urlencode({"username": login.USER, "password": login.PASSWORD, "rd": back})
    arrived = edge.curl(f"https://{ADMIN}/oauth2/sign_in", "--data", form, "--location", "--cookie", "")
    assert (arrived.backend, arrived.echo["path"]) == ("private", "/admin?a=1&b=2")


def test_an_allow_list_lets_in_its_clients_alone(edge):
    url = f"https://{OFFICE}/admin"
    for address in NODES.values():
        assert edge.curl(url, "--interface", INSIDER, address=address).backend == "private"
        assert edge.curl(url, "--interface", INSIDER, "-H", "X-Forwarded-For: 10.0.0.1").backend == "private"
        assert edge.curl(url, address=address).status == 404


def test_the_api_server_refuses_what_would_open_a_host(edge, team):
    for case, (route, refusal) in p.CASES.items():
        result = edge.kubectl("create", "--dry-run=server", "-f", "-", input=json.dumps(route), env=team, check=False)
        assert refusal in result.stderr if refusal else result.returncode == 0, (case, result.stderr)
    without_login = '[{"op": "remove", "path": "/spec/rules/0/filters"}]'
    edit = edge.kubectl(
        "patch", "httproute/admin", "-n", "shop", "--type=json", "-p", without_login, env=team, check=False
    )
    assert p.NEEDS_LOGIN in edit.stderr


def test_remaking_the_auth_service_lets_nobody_in_and_upsets_no_other_host(edge):
    with closed(edge, ADMIN), no_request_lost(edge, NODES.values(), OPEN) as traffic:
        edge.kubectl("delete", "service/sso", "-n", "auth")
        eventually(lambda: edge.curl(f"https://{ADMIN}/oauth2/sign_in").status == 500)
        traffic.flows()
        with login.no_older_connection_gets_in(edge, ADMIN, OPEN):
            edge.apply(login.oauth2_proxy())
            eventually(lambda: edge.curl(f"https://{ADMIN}/oauth2/sign_in").status != 500)
    assert edge.curl(URL, *SIGNED_IN).backend == "private"


@pytest.mark.long
def test_the_commands_find_nothing_wrong_until_the_auth_service_is_down(edge):
    for command in (["verify"], ["audit"], ["doctor", URL]):
        assert edge.bordure(*command, "--stack", "banc")[1]["findings"] == []
    with closed(edge, ADMIN):
        edge.kubectl("scale", "deployment/sso", "-n", "auth", "--replicas=0")
        await_status(edge, 403, *SIGNED_IN)
        status, report = edge.bordure("doctor", URL, "--stack", "banc")
        assert status == 1 and "auth/sso" in report["findings"][0]["message"]
        assert "auth-unreachable" in [each["code"] for each in edge.bordure("verify", "--stack", "banc")[1]["findings"]]
        edge.configure(stack("next:8080", "private:8080", gate={"timeout": 6}))
        assert "auth/sso" in edge.failing_up()
        edge.kubectl("scale", "deployment/sso", "-n", "auth", "--replicas=1")
        await_status(edge, 302)


@pytest.mark.long
def test_both_hold_at_every_stage_of_a_change(edge):
    with closed(edge, ADMIN), closed(edge, OFFICE), no_request_lost(edge, NODES.values(), OPEN):
        assert "past the new login" not in deploy(edge, stack("next:8080", "next:8080"))
    assert edge.curl(URL, *SIGNED_IN).backend == "next"
    assert helper_objects(edge) == []


@pytest.mark.long
def test_the_next_up_follows_an_auth_service_that_has_changed(edge):
    edge.kubectl("patch", "service/sso-bordure", "-n", "auth", "-p", '{"spec": {"selector": {"app": "earlier"}}}')
    await_status(edge, 403, *SIGNED_IN)
    edge.up()
    await_status(edge, 200, *SIGNED_IN)

    edge.kubectl("delete", "service/sso-bordure", "-n", "auth")
    with closed(edge, ADMIN):
        said = edge.failing_up()
        assert errors(said) == {"access-impossible"} and "past the login of HTTPRoute shop/admin" in said
        edge.kubectl("delete", "httproute/admin", "-n", "shop")
        with login.no_older_connection_gets_in(edge, ADMIN, OPEN):
            assert "past the new login" in edge.up()
    await_status(edge, 200, *SIGNED_IN)


@pytest.mark.long
def test_editing_and_removing_a_login_upsets_no_other_host(edge):
    edited = {"auth": AUTH["auth"] | {"forward": ["x-team"]}}
    with closed(edge, ADMIN):
        assert "past the new login" in deploy(edge, stack("private:8080", auth=edited))
    with no_request_lost(edge, NODES.values(), OPEN):
        assert "past the new login" not in deploy(edge, stack("private:8080"))
        deploy(edge, stack())
    assert edge.bordure("audit", "--stack", "banc")[1]["findings"] == []


@pytest.mark.long
def test_an_older_route_keeps_up_from_passing_until_it_is_closed(edge, team):
    deploy(edge, stack())
    edge.apply([p.route(p.rule("/admin"), hosts=[OFFICE], name="side")], env=team)
    assert eventually(lambda: login.breaches(edge, OFFICE, OPEN, INSIDER, ["private"])), "the search can find a hole"
    edge.configure(stack(office="next:8080", gate={"timeout": 20}))
    said = edge.failing_up()
    assert "protection-bypassed" in errors(said) and "HTTPRoute shop/side of the team shop is older" in said
    edge.kubectl("delete", "httproute/side", "-n", "shop", env=team)
    edge.up()
    assert login.breaches(edge, OFFICE, OPEN, INSIDER, ["private", "next"]) == []


@pytest.mark.long
def test_a_wildcard_serves_neither_a_protected_host_nor_one_of_another_gateway(edge):
    private = "private.banc.test"
    hosts = [OPEN, WILDCARD, {"name": OFFICE, "access": LIST}, {"name": private, "gateways": ["internal"]}]
    config = stack(gateways={"shared": {}, "internal": {"ports": {"http": 8080, "https": 8443}}})
    config["teams"]["shop"] |= {"gateways": ["shared"], "hosts": hosts}
    config["apps"]["rest"] = {"team": "shop", "hosts": [WILDCARD], "to": "next:8080"}
    config["apps"]["private"] = {"team": "shop", "hosts": [private], "to": "private:8080"}
    deploy(edge, config)
    assert edge.curl("https://any.banc.test/").backend == "next"
    assert edge.curl(f"https://{private}:8443/").backend == "private"
    for name, host in itertools.product(("any.banc.test", OPEN), (OFFICE, private)):
        assert edge.curl(f"https://{name}/", "-H", f"Host: {host}").status == 404


@pytest.mark.long
def test_destroy_leaves_nothing_of_a_login(edge):
    assert errors(refused(edge, stack("private:8080", gatewayApi={}))) >= {"access-impossible"}
    left = ("get", "httproutes,referencegrants,services", "-A", "-l", "bordure/login", "-o", "name")
    assert edge.kubectl(*left).stdout
    edge.pulumi("destroy", "--yes", "--skip-preview")
    assert edge.kubectl(*left).stdout == ""
