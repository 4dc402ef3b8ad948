"""Applies each conformance case to Envoy Gateway, and prints each disagreement with the prediction, then a summary."""

import argparse
import base64
import collections
import copy
import json
import sys

from tests.unit.routing import objects
from tests.unit.routing.test_conformance import CASES, expectations, read, request_of

from .cluster import certificate, echo
from .comparison import compare, compare_statuses, predict, settled
from .envoy_gateway import EnvoyGatewayCluster, own_class

_HOME = "gateway-conformance-infra"
_ASKED, _IDLE = "conformance", "conformance-idle"
_BACKENDS = (
    *(f"{_HOME}/infra-backend-v{number}" for number in (1, 2, 3)),
    "gateway-conformance-web-backend/web-backend",
)
_SILENT = (f"{_HOME}/tls-backend", f"{_HOME}/tcp-backend")
"""These get no request, and their TLSRoutes are resolved only if they have endpoints."""
_MALFORMED = "gateway-invalid-tls-configuration"
"""One of its listeners has a Secret that holds no certificate, and the prediction does not read Secrets."""
_H2C = "httproute-backend-protocol-h2c"


def _requests(case):
    """Those for a backend that wants a client certificate or plain HTTP/2 are left out, as the echo server is none."""
    sent = expectations(case).get("requests", []) if case != _H2C else []
    return [request_of(each) for each in sent if each.get("backend") in (None, *_BACKENDS)]


def _applicable(name, asked, keys):
    """The objects, with real certificates for the placeholders, and with Envoys only for Gateways that are asked."""
    for manifest in read(name):
        body = copy.deepcopy(manifest.body)
        if manifest.kind == "Gateway":
            body["spec"]["gatewayClassName"] = _ASKED if manifest.key in asked else _IDLE
        elif manifest.kind == "Secret" and name == "base":
            body["data"] = keys
        elif "ca.crt" in body.get("data", {}):
            body["data"] = {"ca.crt": base64.b64decode(keys["tls.crt"]).decode()}
        if manifest.kind not in ("Deployment", "EndpointSlice"):
            yield body


def _surroundings(asked, keys):
    yield from _applicable("base", asked, keys)
    yield from own_class(_ASKED, _HOME, mergeBackends={})
    yield from own_class(_IDLE, _HOME, replicas=0)
    for key in (*_BACKENDS, *_SILENT):
        namespace, _, name = key.partition("/")
        yield objects.body("v1", "ServiceAccount", f"{namespace}/echo")
        yield next(echo(key, {"app": name}, http=(8080, 3000)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--patience", type=float, default=120, help="seconds for a case to settle")
    options = parser.parse_args()
    cluster, keys = EnvoyGatewayCluster(), certificate()
    cluster.passes, cluster.pause = 2, 0.1  # A case may expect only 404, which Envoy also answers before it has it.
    asked = {request.gateway for case in options.cases for request in _requests(case)}
    context = list(_surroundings(asked, keys))
    cluster.provide(context)
    cluster.await_pods({key.partition("/")[0] for key in _BACKENDS})
    problems, counts = {}, collections.Counter()
    for case in options.cases:
        bodies = list(_applicable(case, asked, keys))
        for body in bodies:
            cluster.create(body)
        found, conditions, answers = compare(cluster, predict(context + bodies), _requests(case), options.patience)
        counts.update(cases=1, conditions=conditions.total(), requests=answers["requests"])
        if found:
            problems[case] = len(found)
            print(*(f"{case}: {problem}" for problem in found), sep="\n", flush=True)
        for body in bodies:
            cluster.delete(body)
        # Envoy Gateway can leave `attachedRoutes` at 0 if it goes there and back at once.
        settled(cluster, lambda: compare_statuses(cluster, predict(context)), options.patience)
    cluster.withdraw(context)
    print(json.dumps({**counts, "disagreements": problems}))
    return int(problems != {case: 1 for case in options.cases if case == _MALFORMED})


if __name__ == "__main__":
    sys.exit(main())
