"""A host that moves between teams is never more open on the way than it is to be afterwards."""

import pytest

from bordure.cli.inputs import read_plan
from bordure.deploy import bridges
from bordure.routing.routes import read_route

HOST = "a.example.org"
OFFICE, DESK = {"from": ["198.51.100.0/24"]}, {"from": ["198.51.100.7/32"]}


def plan_for(stack, team, **host):
    teams = {"shop": {}, "blog": {}} | {team: {"hosts": [{"name": HOST, **host}]}}
    stack.write(teams=teams, apps={"web": {"team": team, "hosts": [HOST], "to": "web:80"}})
    return read_plan("banc", stack.folder)


@pytest.mark.parametrize(
    ("before", "after", "is_bridged"),
    [
        ({}, {}, True),
        ({"access": OFFICE}, {"access": OFFICE}, True),
        ({"access": DESK}, {}, True),
        ({}, {"access": OFFICE}, False),
        ({"access": OFFICE}, {"access": DESK}, False),
        ({"tls": "passthrough"}, {"tls": "passthrough"}, False),
    ],
)
def test_which_moves_get_a_bridge(stack, before, after, is_bridged):
    old = read_route(plan_for(stack, "shop", **before).apps["web"].routes[0])
    bridge = bridges.plan_bridge(plan_for(stack, "blog", **after), old, "shared", HOST, is_guarded=False)
    assert bool(bridge) == is_bridged
    if bridge:
        rule = read_route(bridge).rules[0]
        assert (bridge.namespace, rule.shares[0].backend, rule.clients) == (
            "gateway",
            "shop/web:80",
            old.rules[0].clients,
        )
