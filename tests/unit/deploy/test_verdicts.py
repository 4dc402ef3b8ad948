"""Which counts of requests put a version back."""

import collections
import math
import random

import pytest

from bordure.cluster import tally
from bordure.cluster.tally import CLEAR, LIKELY, Tally, exceeds
from bordure.deploy.holding import Counted, breaches
from bordure.health import counters
from bordure.plan.steps import Rollout

LIMITS = Rollout(steps=(5,), hold=60, max_errors=0.01, max_latency=None, min_requests=50)


def taking(*milliseconds):
    return Tally(len(milliseconds)) + tally.taking(milliseconds)


def found(new, old, chance=CLEAR, **limits):
    new, old = (side if isinstance(side, Counted) else Counted(side) for side in (new, old))
    return [breach.code for breach in breaches(LIMITS.model_copy(update=limits), new, old, old, chance)]


@pytest.mark.parametrize(("count", "among", "rate"), [(3, 50, 0.014), (30, 1000, 0.0185), (2, 2, 0.1), (9, 50, 0.084)])
def test_the_tail_is_the_binomial_one(count, among, rate):
    tail = sum(math.comb(among, k) * rate**k * (1 - rate) ** (among - k) for k in range(count, among + 1))
    assert exceeds(count, among, rate, tail * 1.001) and not exceeds(count, among, rate, tail * 0.999)


def test_millions_of_requests():
    assert exceeds(103_000, 10_000_000, 0.01, CLEAR) and not exceeds(100_100, 10_000_000, 0.01, CLEAR)


def put_back_in_1000(old_rate, new_rate):
    """Each rollout is judged after every five requests to the new version, in three steps."""
    draw, count = random.Random(1), 0
    for _ in range(1000):
        new, old, is_back = Tally(), Tally(), False
        for others in (95, 15, 5):
            for tick in range(10):
                new += Tally(5, sum(draw.random() < new_rate for _ in range(5)))
                old += Tally(others, sum(draw.random() < old_rate for _ in range(others)))
                is_back = is_back or bool(found(new, old, LIKELY if tick == 9 else CLEAR))
        count += is_back
    return count


def test_chance_seldom_decides():
    assert put_back_in_1000(0.01, 0.01) <= 5
    assert put_back_in_1000(0, 0.2) == 1000


def test_the_gates_own_requests_do_not_hide_the_users_errors():
    assert found(Counted(Tally(1004, 4), own=Tally(1000)), Tally(200)) == ["users-get-errors"]
    assert found(Tally(1004, 4), Tally(200)) == []


def test_an_outage_that_hits_both_versions_is_not_the_new_ones_fault():
    new, same_time, so_far = Counted(Tally(100, 50)), Counted(Tally(100, 50)), Counted(Tally(5000, 50))
    assert list(breaches(LIMITS, new, same_time, so_far, CLEAR)) == []


@pytest.mark.parametrize("usual", [3, 6, 11, 24, 30, 60, 120, 260, 700])
def test_ten_times_slower_fails_and_twice_as_slow_passes(usual):
    old = taking(*[usual] * 200)
    assert found(taking(*[usual * 10] * 50), old) == ["too-slow"]
    assert found(taking(*[usual * 2] * 50), old) == []


@pytest.mark.parametrize(
    ("times", "limit", "codes"),
    [
        ([20] * 90 + [600] * 10, 500, ["too-slow"]),
        ([20] * 99 + [600], 500, []),
        ([260] * 100, 300, []),
        ([400] * 100, 300, ["too-slow"]),
        ([20] * 99 + [60_000], 300, []),
    ],
)
def test_max_latency(times, limit, codes):
    assert found(taking(*times), taking(*times), max_latency=limit) == codes


def test_the_gates_own_requests_neither_hide_nor_fake_a_slow_version():
    fast, slow = taking(*[2] * 35), taking(*[200] * 35)
    assert found(Counted(fast + taking(*[200] * 15), own=fast), Counted(fast + taking(*[20] * 300), own=fast)) == [
        "too-slow"
    ]
    assert found(Counted(slow + taking(2, 2), own=slow), Counted(slow + taking(*[2] * 300), own=slow)) == []
    assert found(Counted(slow, own=slow), Counted(fast, own=fast)) == ["too-slow"]


def test_a_reset_counts_from_zero():
    assert Tally(30, 2).since(Tally(10, 1)) == Tally(20, 1)
    assert Tally(5, 5).since(Tally(900, 0)) == Tally(5, 5)
    assert Tally(950, 1).since(Tally(900, 400)) == Tally(950, 1)


def test_a_page_of_envoys():
    name = 'envoy_cluster_name="gateway/cilium-gateway-main/shop_web_80"'
    page = f"""\
envoy_cluster_external_upstream_rq_completed{{{name}}} 9
envoy_cluster_upstream_rq_completed{{{name}}} 9
envoy_cluster_upstream_rq_xx{{envoy_response_code_class="2",{name}}} 7
envoy_cluster_upstream_rq_xx{{envoy_response_code_class="5",{name}}} 2
envoy_cluster_upstream_rq_time_bucket{{{name},le="0.5"}} 1
envoy_cluster_upstream_rq_time_bucket{{{name},le="+Inf"}} 8
envoy_cluster_upstream_rq_time_sum{{{name}}} 20.5
"""
    assert list(counters.tallies(page).values()) == [Tally(9, 2, collections.Counter({0.5: 1, math.inf: 8}), 20.5)]
