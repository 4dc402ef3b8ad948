"""The model of ingress-nginx against a real nginx. BORDURE_INGRESS_SETS says on how many sets of Ingresses."""

import collections
import json
import os
import tempfile
from pathlib import Path

from bordure.ingress import answers
from bordure.ingress.controller import NginxController
from bordure.ingress.servers import Nginx
from bordure.ingress.trials import trials
from bordure.kube.objects import Manifest
from bordure.routing import Outcome
from bordure.sources.inputs import ClusterInput
from tests.ingress import client, nginx, sets

SETS = int(os.environ.get("BORDURE_INGRESS_SETS", "25"))
HEADERS = ("strict-transport-security", "access-control-allow-origin", "x-test")


def predicted(model, request):
    told = answers.answer(model, request).explanation
    if told.outcome is not Outcome.FORWARD:
        return {"status": told.status, "location": told.location}
    total = sum(each.weight for each in told.backends)
    shares = ",".join(f"{each.service}={100 * each.weight // total}" for each in told.backends)
    echo = {"shares": shares, "host": told.forwarded[0], "path": told.forwarded[1]}
    return (
        echo
        | {"given": told.request_headers.get("x-given", "")}
        | {name: told.response_headers.get(name) for name in HEADERS}
    )


def seen(reply):
    if reply["status"] != 200:
        return {"status": reply["status"], "location": reply["headers"].get("location")}
    return json.loads(reply["body"]) | {name: reply["headers"].get(name) for name in HEADERS}


def test_the_model_agrees_with_nginx():
    tally, disagreements = collections.Counter(), []
    for seed in range(SETS):
        ingresses = sets.generate(seed)
        model = Nginx(NginxController(ClusterInput(objects=list(map(Manifest, ingresses))), "nginx"))
        # A socket's path must be short.
        with (
            tempfile.TemporaryDirectory() as folder,
            nginx.running(ingresses, Path(folder), f"unix:{folder}/http", f"unix:{folder}/https"),
        ):
            for request in {*sets.requests(seed, ingresses, 30), *(each.request for each in trials(model))}:
                headers = (*request.headers, ("X-Test-Client", request.client or sets.INSIDER))
                reply = client.send(
                    f"{folder}/{request.scheme}", request.scheme, request.host, request.method, request.target, headers
                )
                tally[reply["status"]] += 1
                if (expected := predicted(model, request)) != seen(reply):
                    disagreements.append((seed, request, expected, seen(reply)))
    print(f"{SETS} sets, {tally.total()} requests, {len(disagreements)} disagreements: {dict(tally)}")
    assert disagreements[:3] == []
    assert set(tally) >= {200, 204, 301, 302, 308, 400, 403, 404}, "the sets reach every kind of answer"
