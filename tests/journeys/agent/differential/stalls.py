"""Puts one stall case after another on a Gateway, and prints as JSON which of them stalled it."""

import dataclasses
import json
import subprocess
import sys
import time

from bordure.routing import Request
from tests.unit.routing import objects
from tests.unit.routing.stall_cases import HARMLESS, STALLING, TLS_CASES

from . import cluster as bench_cluster
from .generator import HOME

_PATIENCE = 120
# Envoy takes the route tables of the newest listeners first, and stops at one that it rejects.
OLDER, TESTED, NEWER = GATEWAYS = "older", "tested", "newer"


def _route(key, gateway, rule, kind, hosts):
    parent = objects.parent("tls" if kind == "TLSRoute" else "http", gateway, HOME)
    return objects.route(rule, key=f"{HOME}/{key}", parents=[parent], kind=kind, hosts=hosts)


def _case(name):
    if name in TLS_CASES:
        rules = enumerate(TLS_CASES[name])
        return [_route(f"case-{index}", TESTED, rule, kind="TLSRoute", hosts=["db.test"]) for index, rule in rules]
    kind, rule = (STALLING | HARMLESS)[name]
    return [_route("case", TESTED, rule, kind=kind, hosts=["case.test"])]


class Change:
    """An innocent route for a new host."""

    def __init__(self, cluster, gateway, name, is_tls=False):
        self.cluster, self.gateway, self.host = cluster, gateway, f"{name}.{gateway}.test"
        self.request = Request("https", self.host, 443) if is_tls else Request("http", self.host, 80)
        rule = objects.rule(to=[objects.backend("one", self.request.port)])
        kind = "TLSRoute" if is_tls else "HTTPRoute"
        cluster.create(_route(f"{name}-{gateway}", gateway, rule, kind=kind, hosts=[self.host]))

    def is_live(self):
        request = dataclasses.replace(self.request, gateway=f"{HOME}/{self.gateway}")
        return bench_cluster.send(self.cluster.sockets()(request), request).status == 200

    def awaited(self):
        deadline = time.monotonic() + _PATIENCE
        while not self.is_live():
            if time.monotonic() > deadline:
                raise TimeoutError(f"{self.host} is not served")
            time.sleep(0.2)
        return self


def _diagnosis(change):
    argv = [sys.executable, "-m", "bordure", "doctor", f"http://{change.host}/", "--format", "json"]
    report = subprocess.run(argv, capture_output=True, text=True, check=False, cwd="/")
    return [each["code"] for each in json.loads(report.stdout)["findings"] if each["severity"] == "error"]


def main():
    cluster, context = bench_cluster.Cluster(), list(bench_cluster.surroundings())
    cluster.provide(context)
    cluster.await_pods()
    cluster.clear()
    first = []
    for name in GATEWAYS:
        cluster.create(objects.gateway(objects.listener("http"), objects.listener("tls", "TLS"), key=f"{HOME}/{name}"))
        first.append(Change(cluster, name, "first").awaited())
    found = {"stalled": [], "stillServing": True}
    for name in (*TLS_CASES, *STALLING, *HARMLESS):
        cluster.provide(case := _case(name))
        later = Change(cluster, TESTED, name, is_tls=name in TLS_CASES)
        if name in HARMLESS:
            later.awaited()
        else:
            Change(cluster, NEWER, name).awaited()  # By now the earlier change has had its turn.
            time.sleep(0.5)
        found["stalled"] += [name] * (not later.is_live())
        found["stillServing"] &= all(each.is_live() for each in first)
        if name == next(iter(STALLING)):
            found["onAnOlderGateway"] = _diagnosis(Change(cluster, OLDER, name))
        for body in case:
            cluster.delete(body)
        later.awaited()  # So the case was what held it back.
    cluster.clear()
    cluster.withdraw(context)
    print(json.dumps(found))


if __name__ == "__main__":
    main()
