"""What a wait says of a pod, a certificate and this machine."""

import datetime

import pytest

from bordure.cluster import lookup
from bordure.cluster.snapshot import Snapshot
from bordure.controllers.cilium.health import running
from bordure.health import issuance, rollouts
from bordure.kube import kinds
from bordure.plan.contract import ClientSettings, Frontend
from bordure.probe import curl

from .cluster import FixedCluster, made

STATUS = {"observedGeneration": 1, "desiredNumberScheduled": 1}
AGENTS = made(kinds.DAEMON_SET, "kube-system/cilium", spec={"selector": {}}, status=STATUS)
INITIALIZING = [{"name": "cilium-agent", "state": {"waiting": {"reason": "PodInitializing"}}}]
PASSED = {"name": "config", "state": {"terminated": {"exitCode": 0}}}


def said(*others, node="a", **status):
    pod = made(kinds.POD, "kube-system/cilium-x", spec={"nodeName": node}, status=status)
    return str(rollouts.problem(FixedCluster(*([pod] if status else []), *others), AGENTS))


def test_an_init_container_that_fails():
    ended = {"terminated": {"reason": "StartError", "message": "unable to apply caps", "exitCode": 128}}
    failing = {"name": "clean-cilium-state", "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": ended}
    text = said(initContainerStatuses=[PASSED, failing], containerStatuses=INITIALIZING)
    assert "on the node a (init container clean-cilium-state: CrashLoopBackOff, unable to apply caps)" in text
    assert "kubectl logs -n kube-system cilium-x -c clean-cilium-state" in text


def test_an_image_that_cannot_be_pulled_has_no_log():
    pulling = {"name": "config", "state": {"waiting": {"reason": "ErrImagePull", "message": "quay.io: timeout"}}}
    text = said(initContainerStatuses=[pulling], containerStatuses=INITIALIZING)
    assert "ErrImagePull, quay.io: timeout" in text and "kubectl describe pod cilium-x" in text


def test_a_pod_that_no_node_takes():
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no free ports"}
    assert "(Unschedulable: no free ports)" in said(node="", conditions=[condition])


@pytest.mark.parametrize(
    ("message", "is_down"), [("container runtime is down", True), ("cni plugin not initialized", False)]
)
def test_a_node_that_is_not_ready(message, is_down):
    node = made(kinds.NODE, "a", status={"conditions": [{"type": "Ready", "status": "False", "message": message}]})
    assert (f"the node a is down: {message}" in said(node, phase="Pending")) == is_down


def test_a_pod_that_is_never_made():
    about = {"involvedObject": {"uid": AGENTS.uid}, "reason": "FailedCreate", "message": "violates PodSecurity"}
    assert "(FailedCreate: violates PodSecurity)" in said(made(kinds.EVENT, "kube-system/e", **about))


def test_a_pod_without_a_network_gets_the_cause_from_its_newest_event():
    def event(reason, message, time):
        return made(kinds.EVENT, f"kube-system/{reason}", reason=reason, message=message, lastTimestamp=time)

    creating = [{"name": "app", "state": {"waiting": {"reason": "ContainerCreating"}}}]
    newer = event("FailedCreatePodSandBox", "cilium-cni failed", "2026-01-01T00:01:00Z")
    text = said(newer, event("FailedMount", "timed out", "2026-01-01T00:00:00Z"), containerStatuses=creating)
    assert "ContainerCreating, FailedCreatePodSandBox: cilium-cni failed)" in text


def test_a_long_message_is_cut_between_words():
    ended = {"terminated": {"reason": "Error", "message": "starting " * 100 + "no route to host", "exitCode": 1}}
    text = said(containerStatuses=[{"name": "app", "state": ended}])
    assert "Error, ... starting starting " in text and "starting no route to host)" in text


RESTORING = 'msg="Regenerating restored endpoints"\nmsg="Finished regenerating restored endpoints"\n'
RELOADED = 'msg="Reloaded endpoint BPF program" identity={} subsys=endpoint\n'
FAILED = 'msg="Failed to initialize datapath, retrying later"\n'


@pytest.mark.parametrize(
    ("log", "state"),
    [
        (RESTORING, "is still loading"),
        (RESTORING + RELOADED.format(12), "is still loading"),
        (RESTORING + FAILED, "has no datapath"),
        (FAILED, "has no datapath"),
        (RESTORING + FAILED + RELOADED.format(1), None),
        (RESTORING + '{"msg":"Reloaded endpoint BPF program","identity":1}', None),
        ("a log whose beginning is gone", None),
    ],
)
def test_an_agent_that_is_ready_without_a_datapath(log, state):
    status = {"conditions": [{"type": "Ready", "status": "True"}]}
    cluster = FixedCluster(made(kinds.POD, "kube-system/cilium-x", spec={"nodeName": "a"}, status=status))
    cluster.now, cluster.log = lambda: datetime.datetime(2026, 1, 1), lambda pod, tail: log
    assert [state in found.message for found in running.without_datapath(cluster, AGENTS)] == [True] * bool(state)


def test_a_gate_leaves_out_a_listed_node_that_is_down():
    def node(name, address, ready):
        status = {"conditions": [{"type": "Ready", "status": ready}]}
        return made(kinds.NODE, name, status=status | {"addresses": [{"type": "InternalIP", "address": address}]})

    listed = Frontend(name="shared", namespace="gateway", via="hostNetwork", addresses=("192.0.2.1", "192.0.2.2"))
    for first, expected in (("True", ("192.0.2.1",)), ("Unknown", listed.addresses)):
        cluster = FixedCluster(node("a", "192.0.2.1", first), node("b", "192.0.2.2", "Unknown"))
        found = lookup.resolve_reachable(cluster, ClientSettings(frontends={"shared": listed}), from_pod=False)
        assert found.frontends["shared"].addresses == expected


@pytest.mark.parametrize(("attempts", "again"), [(1, "01 at 01:00"), (3, "01 at 04:00"), (9, "02 at 08:00")])
def test_a_renewal_that_failed(attempts, again):
    conditions = [{"type": "Ready", "status": "True"}, {"type": "Issuing", "status": "False", "message": "it failed"}]
    status = {"conditions": conditions, "lastFailureTime": "2026-01-01T00:00:00Z", "failedIssuanceAttempts": attempts}
    certificate = made(
        kinds.CERTIFICATE, "gateway/a", spec={"issuerRef": {"name": "a", "group": "other"}}, status=status
    )
    order = made(kinds.ORDER, "gateway/a-1", None, {"cert-manager.io/certificate-name": "a"}, status={"reason": "429"})
    text = str(issuance.problem(Snapshot(FixedCluster(order)), certificate, "a.test"))
    assert f"was not renewed: it failed; 429; by default, cert-manager tries again on 2026-01-{again} UTC" in text


@pytest.mark.parametrize(("from_pod", "address"), [(False, "203.0.113.1"), (True, "10.0.0.1")])
def test_a_node_is_asked_over_ipv4_and_by_a_pod_at_its_internal_address(from_pod, address):
    given = [("ExternalIP", "2001:db8::1"), ("ExternalIP", "203.0.113.1"), ("InternalIP", "10.0.0.1")]
    status = {"addresses": [{"type": type_, "address": each} for type_, each in given]}
    node = made(kinds.NODE, "a", status=status | {"conditions": [{"type": "Ready", "status": "True"}]})
    frontend = Frontend(namespace="gateway", name="shared", via="hostNetwork")
    assert lookup.resolve_frontend(FixedCluster(node), frontend, from_pod=from_pod).addresses == (address,)


REPORT = '0 {"exitcode":1,"errormsg":"","response_code":0,"http_version":0,"time_appconnect":0,"http_connect":%s}'


@pytest.mark.parametrize(
    ("version", "number", "said"),
    [
        ("curl 8.5.0 Features: HTTP2", "0", None),
        ("curl 7.81.0 Features: HTTP2", "0", "warning[no-curl]: curl 7.81.0 cannot show a certificate"),
        ("curl 8.5.0 Features: SSL", "0", "error[no-curl]: curl was built without HTTP/2"),
        ("curl 7.76.1 Features: HTTP2", "000", "error[no-curl]: curl gave no report"),
        (None, None, "error[no-curl]: curl is not on PATH"),
    ],
)
def test_a_stand_in_for_an_old_curl(tmp_path, monkeypatch, version, number, said):
    if version:
        (tmp_path / "curl").write_text(f"#!/bin/sh\n[ $2 = --version ] && echo '{version}' || echo '{REPORT % number}'")
        (tmp_path / "curl").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert [str(each).startswith(said) for each in curl.problems()] == [True] * bool(said)
