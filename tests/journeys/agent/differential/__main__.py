"""Prints each disagreement, then one line of JSON with what was compared. Exits 1 if there is any."""

import argparse
import collections
import dataclasses
import json
import random
import sys
import time

from bench.addresses import CLIENT
from bordure.controllers.cilium.capacity import envoy_config_size
from bordure.controllers.cilium.stalls import proxy_stalls, route_stalls
from bordure.kube.objects import Manifest
from bordure.kube.route_kinds import TRANSPORTS
from bordure.routing import judge, witnesses
from tests.unit.routing.objects import CILIUM

from . import cluster as bench_cluster
from .comparison import compare_answers, compare_statuses
from .generator import Generator

_BATCH = 25
_REQUESTS_EACH = 30


def predict(bodies):
    return judge([Manifest(body) for body in bodies], cilium=CILIUM, complete=True)


def stalls(verdicts):
    proxies = verdicts.proxies.values()
    in_routes = any(
        next(route_stalls(route), None) for route in verdicts.routes_of(lambda controller: controller.can_stall)
    )
    return in_routes or any(proxy.contested_ports or next(proxy_stalls(proxy), None) for proxy in proxies)


def servable_configuration(generator, name, context):
    """What `check` refuses as a stall has no answers to predict. A stall that it misses is a disagreement."""
    while True:
        bodies = generator.configuration(name)
        if not stalls(predict(context + bodies)):
            return bodies


def requests_for(generator, verdicts):
    """Witnesses, requests close to them, and requests at random."""
    hits = collections.defaultdict(list)
    for route, _, request in witnesses(verdicts):
        # An answer to HEAD does not name its pod, and Envoy words its own answers to gRPC otherwise.
        if route.kind != "TCPRoute" and request.method != "HEAD":
            headers = tuple(header for header in request.headers if header[0] != "content-type")
            hits[request.gateway].append(dataclasses.replace(request, headers=headers))
    for key, gateway in verdicts.gateways.items():
        # What a TCP or UDP listener forwards is not predicted.
        closed = {listener.port for listener in gateway.serving if listener.protocol in TRANSPORTS}
        ports = sorted({listener.port for listener in gateway.conditions} - closed) or [80]
        chosen = dict.fromkeys(generator.random.sample(hits[key], min(len(hits[key]), 12)))
        while len(chosen) < (_REQUESTS_EACH if hits[key] else _REQUESTS_EACH // 2):
            is_close = hits[key] and generator.chance(0.75)
            near = generator.varied(generator.pick(hits[key]), ports) if is_close else generator.request(key, ports)
            chosen[near] = None
        yield from (dataclasses.replace(request, client=CLIENT) for request in chosen)


def settled(compare, patience):
    """Two agreeing passes in a row, since a Gateway that is not up yet agrees with every refusal."""
    deadline, agreed = time.monotonic() + patience, False
    while True:
        problems, tally = compare()
        if (agreed and not problems) or (problems and time.monotonic() > deadline):
            return problems, tally
        agreed = not problems
        time.sleep(1)


def run_batch(cluster, generator, names, context, patience):
    batch = list(generator.grants())
    context = context + batch
    for name in names:
        batch += servable_configuration(generator, name, context)
    cluster.clear()
    for body in batch:
        cluster.create(body)
    verdicts = predict(context + batch)
    requests = list(requests_for(generator, verdicts))
    problems, conditions = settled(lambda: compare_statuses(cluster, verdicts), patience)
    wrong_answers, answers = settled(lambda: compare_answers(cluster, verdicts, requests), patience)
    return problems + wrong_answers, conditions, answers, size_ratios(cluster, verdicts)


def size_ratios(cluster, verdicts):
    """Our estimate of each Envoy configuration's size, over its real size."""
    ratios = []
    for key, config in cluster.read("CiliumEnvoyConfig", "cilium.io/v2").items():
        if proxy := verdicts.proxies.get(key.replace("cilium-gateway-", "")):
            ratios.append(envoy_config_size(proxy) / len(json.dumps(config, separators=(",", ":"))))
    return ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--configurations", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--patience", type=float, default=120, help="seconds for a batch to settle")
    parser.add_argument("--keep", action="store_true", help="stop at the first disagreement, and leave its batch")
    options = parser.parse_args()
    cluster, generator = bench_cluster.Cluster(), Generator(random.Random(options.seed))
    context = list(bench_cluster.surroundings())
    cluster.provide(context)
    cluster.await_pods()
    names = [f"c{index}" for index in range(options.configurations)]
    problems, conditions, answers, ratios = [], collections.Counter(), collections.Counter(), []
    for start in range(0, len(names), _BATCH):
        outcome = run_batch(cluster, generator, names[start : start + _BATCH], context, options.patience)
        problems += outcome[0]
        conditions += outcome[1]
        answers += outcome[2]
        ratios += outcome[3]
        print(*outcome[0], f"batch from {names[start]}: {len(outcome[0])} disagreements", sep="\n", flush=True)
        if problems and options.keep:
            return 1
    cluster.clear()
    cluster.withdraw(context)
    counts = {"configurations": len(names), "conditions": conditions.total(), "requests": answers.pop("requests")}
    sizes = [round(min(ratios), 2), round(max(ratios), 2)]
    print(json.dumps({**counts, "disagreements": len(problems), "seen": conditions + answers, "sizes": sizes}))
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
