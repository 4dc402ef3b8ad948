import ipaddress
import random

from bordure.controllers.cilium.stalls import route_stalls
from bordure.kube.objects import Manifest
from bordure.plan.access import listed
from bordure.routing import allow_lists, regexes
from bordure.routing.routes import read_route

from . import objects as o


def test_the_expressions_admit_exactly_the_ranges_and_envoy_takes_them():
    draw = random.Random(1)
    for _ in range(150):
        drawn = ((draw.getrandbits(32), draw.randint(0, 32)) for _ in range(draw.randint(1, 3)))
        ranges = [ipaddress.IPv4Network(each, strict=False) for each in drawn]
        made = allow_lists.expressions(map(str, ranges))
        read = (network for each in made for network in allow_lists.networks(each))
        assert list(ipaddress.collapse_addresses(read)) == list(ipaddress.collapse_addresses(ranges))

        route = o.route(o.rule(*(listed({}, each) for each in made)))
        assert list(route_stalls(read_route(Manifest(route)))) == []
        edges = (int(end) + step for each in ranges for end in (each[0], each[-1]) for step in (-1, 0, 1))
        for peer in (ipaddress.IPv4Address(number % 2**32) for number in edges):
            for header in (str(peer), f"{ranges[0][0]},{peer}", f"{ranges[0][0]}, {peer}"):
                assert any(regexes.matches(each, header) for each in made) == any(peer in each for each in ranges)


def test_an_expression_that_a_client_could_forge_is_no_allow_list():
    for forgeable in (r"10\.0\.0\.1.*", r".*10\.0\.0\.1", r"(.*, ?)?(10\.0\.0\.1|)", r"(.*, ?)?(10\.0\.0)"):
        assert allow_lists.networks(forgeable) == ()
