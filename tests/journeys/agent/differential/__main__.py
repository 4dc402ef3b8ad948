"""Prints each disagreement, then one line of JSON with what was compared. Exits 1 if there is any."""

import argparse
import collections
import dataclasses
import json
import random
import sys

from bench.addresses import CLIENT
from bordure.kube.route_kinds import TRANSPORTS
from bordure.routing import witnesses

from .cluster import Cluster
from .comparison import compare, predict
from .envoy_gateway import EnvoyGatewayCluster

CONTROLLERS = {"cilium": Cluster, "envoyGateway": EnvoyGatewayCluster}


def servable_configuration(cluster, generator, name, context):
    """What `check` refuses as a stall has no answers to predict. A stall that it misses is a disagreement."""
    while True:
        bodies = generator.configuration(name)
        if not cluster.stalls(predict(context + bodies)):
            return bodies


def requests_for(generator, verdicts, count):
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
        while len(chosen) < (count if hits[key] else count // 2):
            is_close = hits[key] and generator.chance(0.75)
            near = generator.varied(generator.pick(hits[key]), ports) if is_close else generator.request(key, ports)
            chosen[near] = None
        yield from (dataclasses.replace(request, client=CLIENT) for request in chosen)


def run_batch(cluster, generator, names, context, patience):
    batch = list(generator.grants())
    context = context + batch
    for name in cluster.names_for(names):
        batch += servable_configuration(cluster, generator, name, context)
    cluster.clear()
    for body in batch:
        cluster.create(body)
    verdicts = predict(context + batch)
    requests = list(requests_for(generator, verdicts, cluster.requests_each))
    return *compare(cluster, verdicts, requests, patience), cluster.size_ratios(verdicts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--controller", choices=CONTROLLERS, default="cilium")
    parser.add_argument("--batch", type=int, help="configurations on the cluster at a time")
    parser.add_argument("--configurations", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--patience", type=float, default=120, help="seconds for a batch to settle")
    parser.add_argument("--keep", action="store_true", help="stop at the first disagreement, and leave its batch")
    options = parser.parse_args()
    cluster = CONTROLLERS[options.controller]()
    generator, batch = cluster.generator(random.Random(options.seed)), options.batch or cluster.batch
    context = list(cluster.surroundings())
    cluster.provide(context)
    cluster.await_pods()
    names = [f"c{index}" for index in range(options.configurations)]
    problems, conditions, answers, ratios = [], collections.Counter(), collections.Counter(), []
    for start in range(0, len(names), batch):
        outcome = run_batch(cluster, generator, names[start : start + batch], context, options.patience)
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
    sizes = [round(min(ratios), 2), round(max(ratios), 2)] if ratios else None
    print(json.dumps({**counts, "disagreements": len(problems), "seen": conditions + answers, "sizes": sizes}))
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
