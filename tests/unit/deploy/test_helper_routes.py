"""A route's temporary names are never less protected than the route."""

from bordure.deploy import helper_routes
from bordure.kube.objects import Manifest
from bordure.plan import probes
from bordure.plan.contract import ClientSettings
from bordure.plan.steps import ProveApp
from bordure.probe.checks import Prediction
from bordure.routing import protection
from bordure.routing.routes import read_route
from tests.unit.probe.test_answers import FRONTEND, LISTENER
from tests.unit.routing import objects as o
from tests.unit.validation.protected_routes import GROUPS_HEADER, LOGIN, USER_HEADER

APP = ProveApp(name="web", team="shop", namespaces=("shop",), routes=())
MIDDLEWARE = {"type": "ExtensionRef", "extensionRef": {"group": "traefik.io", "kind": "Middleware", "name": "users"}}
KEYED = {
    "path": {"value": "/"},
    "headers": [{"name": "x-key", "value": "k"}],
    "queryParams": [{"name": "a", "value": "b"}],
}
MARKS = {"labels": {"guarded": "yes"}, "annotations": {protection.MARK: "host"}}


def gated(rule):
    body = o.route(rule, hosts=[LISTENER.host], parents=[o.parent("http")])
    body["metadata"] |= MARKS
    return probes.located(Manifest(body), [LISTENER])


def helper_of(rule, **options):
    route = gated(rule)
    read = read_route(route.manifest)
    trial = helper_routes.BackendTrial(read, read.rules[0], read.rules[0].backends[0], route.hosts[0], **options)
    (helper,), checks = helper_routes.make_routes(APP, [trial], repeats=1)
    return helper.body, checks


def answer(helper, url, **headers):
    return o.explain([o.gateway(), helper], url, **headers)


def test_a_policy_that_selects_the_route_selects_its_stand_ins():
    for body in (helper_of(o.rule())[0], helper_routes.copy_of(APP, gated(o.rule())).body):
        assert all(MARKS[key].items() <= body["metadata"][key].items() for key in MARKS)


def test_a_helper_asks_for_all_that_its_rule_asks_for():
    helper, (check,) = helper_of(o.rule(KEYED, filters=[MIDDLEWARE]))
    assert MIDDLEWARE in helper["spec"]["rules"][0]["filters"]
    assert answer(helper, check.request.url, **dict(check.request.headers)).backends
    assert answer(helper, check.request.url).status == 404
    assert answer(helper, check.request.url.partition("?")[0], x_key="k").status == 404


def test_a_helper_refuses_a_client_that_brings_a_logins_header():
    helper, (check,) = helper_of(o.rule(filters=[LOGIN]))
    assert answer(helper, check.request.url).access.auth == "auth/sso:4180"
    assert answer(helper, check.request.url, x_auth_request_user="boss").status == 500


def test_a_gate_tries_the_auth_services_own_paths_and_its_headers():
    prediction = Prediction([gated(o.rule(filters=[LOGIN]))], ClientSettings(frontends={"main": FRONTEND}))
    checks = prediction.of_rules()
    assert {"/ping", "/ready", "/robots.txt"} <= {check.request.path for check in checks if check.expected.is_anonymous}
    forged = {check.request.headers[-1][0]: check.expected.status for check in prediction.of_forgeries(checks)}
    assert forged == {USER_HEADER: 500, GROUPS_HEADER: 500}
