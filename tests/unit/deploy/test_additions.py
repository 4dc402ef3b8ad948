"""The preflight's reading of who wrote what. That the API server records it so is tested in journeys/test_audit.py."""

import copy

import pytest

from bordure.deploy import transitions
from bordure.deploy.preflight import ownership
from bordure.deploy.state import GATEWAY
from bordure.kube.objects import Manifest
from bordure.plan.clients import LETS_ENCRYPT
from tests.manifests import make
from tests.unit.commands.audit_objects import Shelf, plan_of

from .test_state import resource, state_of

ADDED = {"f:listeners": {'k:{"name":"open"}': {".": {}, "f:port": {}}}}


@pytest.mark.parametrize(
    ("manager", "written", "is_recorded", "named"),
    [
        ("kubectl-edit", ADDED, True, "kubectl-edit added spec.listeners[open] to Gateway gateway/shared"),
        ("kubectl-edit", {"f:allowedListeners": {"f:namespaces": {}}}, True, "added spec.allowedListeners"),
        ("kubectl-edit", {"f:listeners": {'k:{"name":"http"}': {"f:hostname": {}}}}, True, "listeners[http].hostname"),
        ("kubectl-edit", {"f:listeners": {'k:{"name":"http"}': {"f:port": {}}}}, True, None),
        ("bordure", ADDED, True, None),
        ("helm", ADDED, False, None),
    ],
    ids=["a listener", "a field", "a listener's field", "an edit", "a listener that this run removes", "a handover"],
)
def test_only_what_up_would_leave_stops_it(tmp_path, manager, written, is_recorded, named):
    plan = plan_of(tmp_path)
    live = copy.deepcopy(plan.gateways["shared"].gateway.body)
    live["metadata"]["managedFields"] = [{"manager": manager, "fieldsV1": {"f:spec": written}}]
    state = state_of(resource(GATEWAY, "gateway/shared" if is_recorded else "gateway/other", "PlatformGateway"))
    found = [finding.message for finding in ownership.foreign_fields(Shelf([live]), plan, state)]
    assert [named in message for message in found] == ([True] if named else [])


@pytest.mark.parametrize(("server", "codes"), [("production", ["issuer-downgraded"]), ("staging", [])])
def test_the_way_back_to_staging_is_judged_by_the_live_issuer(tmp_path, server, codes):
    plan = plan_of(tmp_path, tls={"issuers": {"le": {"acme": {"server": "staging"}}}})
    live = Manifest(make("cert-manager.io/v1", "ClusterIssuer", "le", spec={"acme": {"server": LETS_ENCRYPT[server]}}))
    assert [finding.code for finding in transitions.back_to_staging(plan, {"le": live}.get)] == codes
