import copy

import pytest

from bordure.controllers.cilium.rules import envoy_limits, features, network_policies
from bordure.kube.objects import Manifest
from bordure.routing import Request, judge, route_request, witnesses
from bordure.rules import gateway_listeners, route_attachment, route_backends, route_precedence
from bordure.rules.subject import Subject

from . import objects as o

TLS = o.listener("https", "HTTPS")
WEB_TIER = o.listener("http", admits={"matchLabels": {"tier": "web"}})


def reason(verdict, condition="Accepted"):
    return verdict.conditions[condition].reason


def test_json_has_one_entry_for_each_parent_and_listener():
    report = o.verdicts_of(o.gateway(), o.route(parents=[o.parent("http"), o.parent("nope")])).as_json()
    assert [entry["parent"] for entry in report["routes"]] == [
        {"kind": "Gateway", "namespace": "edge", "name": "main", "sectionName": section} for section in ("http", "nope")
    ]
    assert report["routes"][1]["conditions"]["Accepted"] == {
        "status": "False",
        "reason": "NoMatchingParent",
        "message": "Gateway edge/main has no listener named nope",
    }
    assert [(entry["name"], entry["attachedRoutes"]) for entry in report["listeners"]] == [("http", 1)]


@pytest.mark.parametrize(
    ("others", "complete", "expected"),
    [
        ([], False, "ResolvedRefs"),
        ([], True, "BackendNotFound"),
        ([o.service("blog/other")], False, "ResolvedRefs"),
        ([o.service("shop/other")], False, "BackendNotFound"),
        ([o.service(port=8080)], False, "BackendNotFound"),
    ],
)
def test_a_service_is_missing_only_beside_others_of_its_namespace(others, complete, expected):
    verdicts = o.verdicts_of(o.gateway(), o.route(), *others, complete=complete)
    assert reason(verdicts.routes[0], "ResolvedRefs") == expected
    assert ("These Services exist: shop/web." in verdicts.assumptions) == (expected == "ResolvedRefs")


def test_a_planned_service_says_nothing_of_the_others():
    planned = o.service("shop/web-node-port")
    planned["metadata"]["labels"] = {"app.kubernetes.io/managed-by": "bordure"}
    assert reason(o.verdicts_of(o.gateway(), o.route(), planned).routes[0], "ResolvedRefs") == "ResolvedRefs"


def test_a_certificate_declares_its_secret_in_files_but_not_in_a_cluster():
    certificate = o.body("cert-manager.io/v1", "Certificate", "edge/any", spec={"secretName": "tls"})
    bodies = o.gateway(TLS), o.body("v1", "Secret", "edge/other")
    assert reason(o.verdicts_of(*bodies).listeners[0]) == "Invalid"
    assert reason(o.verdicts_of(*bodies, certificate).listeners[0]) == "Accepted"
    assert reason(o.verdicts_of(*bodies, certificate, complete=True).listeners[0]) == "Invalid"


def test_a_gateway_is_missing_only_beside_another():
    alone = o.verdicts_of(o.route())
    assert alone.routes[0].conditions["Accepted"].status == "Unknown"
    assert any("edge/main" in sentence for sentence in alone.assumptions)
    assert reason(o.verdicts_of(o.route(), o.gateway(key="edge/other")).routes[0]) == "NoMatchingParent"


def test_labels_are_assumed_only_for_a_namespace_that_is_not_declared():
    assumed = o.verdicts_of(o.gateway(WEB_TIER), o.route(), o.service())
    assert assumed.routes[0].is_accepted
    assert assumed.assumptions == ("These namespaces carry the labels that listeners select: shop.",)
    declared = o.verdicts_of(o.gateway(WEB_TIER), o.route(), o.body("v1", "Namespace", "shop"))
    assert reason(declared.routes[0]) == "NotAllowedByListeners"


def test_the_class_object_decides_whose_class_it_is():
    terminating = o.listener("tls", "TLS", tls={"certificateRefs": [{"name": "tls"}]})
    assert reason(o.verdicts_of(o.gateway(terminating)).listeners[0]) == "UnsupportedValue"
    foreign = o.gateway_class("cilium", "example.org/other")
    assert reason(o.verdicts_of(o.gateway(terminating), foreign).listeners[0]) == "Accepted"


def test_an_older_listener_set_keeps_a_contested_hostname():
    def listener_set(name, created):
        made = o.api_object("ListenerSet", f"edge/{name}", parentRef={"name": "main"}, listeners=[TLS])
        made["metadata"]["creationTimestamp"] = created
        return made

    gateway = o.gateway(allowedListeners={"namespaces": {"from": "Same"}})
    verdicts = o.verdicts_of(gateway, listener_set("a", "2026-02-01"), listener_set("b", "2026-01-01"))
    found = {verdict.listener.manifest.name: reason(verdict) for verdict in verdicts.listeners}
    assert found == {"main": "Accepted", "b": "Accepted", "a": "HostnameConflict"}


def test_host_network_has_no_tcp():
    bodies = o.gateway(o.listener("db", "TCP", 5432)), o.route(kind="TCPRoute")
    assert o.verdicts_of(*bodies).routes[0].is_accepted
    verdicts = o.verdicts_of(*bodies, host_network=True)
    assert (reason(verdicts.listeners[0]), reason(verdicts.routes[0])) == (
        "UnsupportedProtocol",
        "UnsupportedValue",
    )


def damaged(node):
    """Copies with one value replaced by another of the wrong type."""
    for key in node if isinstance(node, dict) else range(len(node)):
        deeper = damaged(node[key]) if isinstance(node[key], dict | list) else ()
        for value in (None, 7, "", "?", [], [[]], {}, {"a": []}, *deeper):
            changed = copy.copy(node)
            changed[key] = value
            yield changed


def test_no_broken_field_crashes_the_model_or_its_rules():
    filters = [o.rewrite(path=o.new_prefix("/b")), o.header_change("set", "x"), o.cors("https://*.x")]
    match = {**o.path("RegularExpression", "/a+"), "headers": [{"name": "x", "value": "1"}], "method": "GET"}
    validation = {"validation": {"caCertificateRefs": [{"name": "ca"}]}}
    peer = {"namespaceSelector": {"matchLabels": {"name": "edge"}}, "podSelector": {}}
    policy = {"podSelector": {"matchLabels": {"a": "b"}}, "ingress": [{"from": [peer]}]}
    bodies = [
        o.gateway(TLS, WEB_TIER, tls={"frontend": {"default": validation}}, addresses=[{"value": "192.0.2.1"}]),
        o.route(o.rule(match, filters=filters), o.rule(to=[], filters=[o.redirect(port=1)]), hosts=["a.x"]),
        o.api_object("ListenerSet", "edge/more", parentRef={"name": "main"}, listeners=[TLS]),
        o.api_object("BackendTLSPolicy", "shop/web", targetRefs=[{"name": "web"}], validation={}),
        o.body("networking.k8s.io/v1", "NetworkPolicy", "shop/web", spec=policy),
        o.grant("shop/grant", "HTTPRoute", "blog", "Service"),
        o.gateway_class("cilium"),
        o.service(),
    ]
    rules = (features, envoy_limits, gateway_listeners, network_policies)
    rules += (route_attachment, route_backends, route_precedence)
    unread = 0
    for index, body in enumerate(bodies):
        for changed in damaged({"spec": body["spec"]}):
            manifests = [Manifest(each) for each in (*bodies[:index], body | changed, *bodies[index + 1 :])]
            verdicts = judge(manifests, cilium=o.CILIUM)
            str(route_request(verdicts, Request.from_url("https://a.x/a")))
            list(witnesses(verdicts))
            for module in rules:
                list(module.check(Subject(manifests, verdicts, o.CILIUM, None)))
            unread += not verdicts.routes
    assert unread > 100
