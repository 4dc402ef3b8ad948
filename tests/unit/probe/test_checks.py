"""The requests that a gate makes up, beside another app's routes."""

import pytest

from bordure.kube.objects import Manifest
from bordure.plan import probes
from bordure.plan.contract import ClientSettings
from bordure.probe.checks import Prediction
from tests.unit.probe.test_answers import FRONTEND, LISTENER
from tests.unit.routing import objects as o


def route(key, rule):
    return Manifest(o.route(rule, key=key, hosts=[LISTENER.host], parents=[o.parent("http")]))


def redirecting(expression):
    return o.rule(o.path("RegularExpression", expression), to=[], filters=[o.redirect(hostname="b.example.org")])


@pytest.mark.parametrize(
    ("other", "target"),
    [
        (redirecting("/api/.+"), "/api"),
        (redirecting("/.*"), None),
        (redirecting("/else"), "/api/bordure-probe"),
        (o.rule("/api", to=["other"]), "/api/bordure-probe"),
    ],
    ids=["takes the request", "takes all", "takes another", "shares the requests"],
)
def test_a_request_is_drawn_again_only_if_no_backend_of_its_rule_gets_it(other, target):
    own = [probes.located(route("shop/web", o.rule("/api")), [LISTENER])]
    client = ClientSettings(frontends={"main": FRONTEND})
    _, check = Prediction(own, client).of_rules()
    fresh = Prediction(own, client, [route("shop/older", other)]).redrawn(check)
    assert (fresh and fresh.request.target) == target
