"""The Gateway API's conformance cases, for the specification, for Cilium and for Envoy Gateway."""

import functools
import json
import re

import pytest
import yaml

from bordure.controllers.cilium.installation import CONTROLLER_NAME
from bordure.controllers.envoy_gateway.installation import CONTROLLER_NAME as ENVOY_GATEWAY
from bordure.kube.objects import Manifest
from bordure.routing import Request, judge, route_request
from tests.data import shared

from .objects import CILIUM, gateway_class

FOLDER = shared("conformance")
CASES = sorted(path.name.removesuffix(".expect.json") for path in FOLDER.glob("*.expect.json"))
DEPARTURES = json.loads((FOLDER / "cilium-departures.json").read_text())


@functools.cache
def read(name):
    documents = yaml.load_all((FOLDER / f"{name}.yaml").read_text(), yaml.CSafeLoader)
    return [Manifest(document) for document in documents if document]


def assert_conditions(found, expected):
    for name, (status, reason) in expected.items():
        assert found["conditions"][name]["status"] == status, found
        assert reason in (None, found["conditions"][name]["reason"]), found


def key(identity):
    return f"{identity['namespace']}/{identity['name']}"


def expectations(case):
    return json.loads((FOLDER / f"{case}.expect.json").read_text())


def request_of(sent):
    host = sent.get("host", "192.0.2.1")
    headers = (("Host", host), *sent.get("headers", {}).items())
    where = sent["scheme"], host.partition(":")[0], sent["port"], sent["path"]
    return Request(*where, sent["method"], headers, sent["gateway"])


def without_default_port(url):
    return re.sub(r"^(http://[^/]*):80/|^(https://[^/]*):443/", lambda m: f"{m[1] or m[2]}/", url)


@pytest.mark.parametrize("complete", [True, False], ids=["cluster", "files"])
@pytest.mark.parametrize("controller", ["example.org/controller", CONTROLLER_NAME, ENVOY_GATEWAY])
@pytest.mark.parametrize("case", CASES)
def test_case(case, controller, complete):
    expected = expectations(case)
    objects = [*read("base"), *read(case), Manifest(gateway_class("conformance", controller))]
    verdicts = judge(objects, cilium=CILIUM, complete=complete)
    report = verdicts.as_json()
    departures = DEPARTURES.get(case, []) if controller == CONTROLLER_NAME else []

    for route in expected.get("routes", []):
        found = [each for each in report["routes"] if (each["kind"], key(each)) == (route["kind"], key(route))]
        found = [each for each in found if key(each["parent"]) == route["gateway"]]
        assert found, route
        for entry in found:
            assert_conditions(entry, route["conditions"])

    listeners = {(key(each["parent"]), each["name"]): each for each in report["listeners"]}
    for listener in expected.get("listeners", []):
        identity = listener["gateway"], listener["name"]
        conditions = dict(listener.get("conditions", {}))
        for departure in departures:
            if (departure["gateway"], departure["listener"]) == identity:
                conditions[departure["condition"]] = departure["cilium"]
        assert_conditions(listeners[identity], conditions)
        assert listener.get("attachedRoutes") in (None, listeners[identity]["attachedRoutes"]), identity

    for sent in expected.get("requests", []):
        answer = route_request(verdicts, request_of(sent))
        assert (answer.status or 200) == sent["status"], (sent, answer)
        assert [each.service for each in answer.backends] == ([sent["backend"]] if "backend" in sent else [])
        if "location" in sent:
            assert without_default_port(answer.location) == sent["location"]
