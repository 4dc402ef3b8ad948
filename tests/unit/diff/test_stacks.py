"""What `diff` says of a change to a stack."""

import copy

import pytest

from bench.projects import minimal_config, write_stack
from tests.unit.routing.objects import backend, parent, route, rule, service

from .repository import sentences

SHOP = "GET https://shop.test"
SPLIT = [{"service": "v1", "port": 80, "weight": 90}, {"service": "v2", "port": 80, "weight": 10}]
BASE = minimal_config(
    teams={
        "shop": {"hosts": ["shop.test", "*.shop.test"], "deployers": [{"group": "devs"}]},
        "blog": {"hosts": ["blog.test"]},
    },
    apps={
        "store": {"team": "shop", "hosts": ["shop.test"], "rules": [{"path": "/api", "to": "api:80"}, {"to": SPLIT}]},
        "pages": {"team": "shop", "hosts": ["*.shop.test"], "to": "pages:80"},
        "blog": {"team": "blog", "hosts": ["blog.test"], "to": "blog:80"},
    },
)
POOL = {"exposition": {"lbIpam": {"blocks": ["192.0.2.96/28"]}}, "gateways": {"shared": {"address": "192.0.2.100"}}}


def edited(edits):
    """BASE with a value at each dotted path; None removes it."""
    config = copy.deepcopy(BASE)
    for path, value in edits.items():
        *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
        node = config
        for key in parents:
            node = node[key] if isinstance(key, int) else node.setdefault(key, {})
        if value is None:
            del node[last]
        else:
            node[last] = copy.deepcopy(value)
    return config


@pytest.fixture
def change(repository):
    def run(after, before=None, exit_code=0):
        write_stack(repository.folder, edited(before or {}))
        repository.commit()
        write_stack(repository.folder, edited((before or {}) | after))
        return repository.diff("--stack", "banc", exit_code=exit_code)

    return run


@pytest.mark.parametrize(
    "edits",
    [
        {"apps.store": None, "apps.zebra": BASE["apps"]["store"]},
        {"apps.store.rules": BASE["apps"]["store"]["rules"][::-1]},
        {"apps.store.rules.1.to": [SPLIT[1] | {"weight": 1}, SPLIT[0] | {"weight": 9}]},
        {"teams.shop.hosts": ["*.shop.test", {"name": "Shop.Test."}]},
        {"apps.blog.probe": False, "gate.timeout": 5},
    ],
    ids=["renamed", "reordered", "same shares", "spelling", "gate"],
)
def test_a_refactoring_changes_nothing(change, edits):
    report = change(edits)
    assert (report["changes"], report["notes"]) == ([], [])


def test_a_moved_listener_is_a_change_although_no_answer_of_the_stack_differs(change):
    changes = change({"teams.shop.listenerSet": True})["changes"]
    assert {each["topic"] for each in changes} == {"routes"}
    assert all("of ListenerSet gateway/shared.shop" in each["after"] for each in changes)


def test_from_the_short_form_to_manifests_changes_nothing(repository, change):
    split = rule(to=[backend("v2", weight=1), backend("v1", weight=9)])
    parents = [parent("shop.test", "shared", "gateway")]
    routes = [
        route(split, key="shop/front", hosts=["shop.test"], parents=parents),
        route(rule("/api", to=["api"]), key="shop/back", hosts=["shop.test"], parents=parents),
    ]
    repository.write("routes.yaml", routes)
    assert change({"apps.store": {"team": "shop", "manifests": ["routes.yaml"]}})["changes"] == []


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"apps.store.rules.0.to": "api:81"}, [f"{SHOP}/api changes backend"]),
        ({"apps.store.rules.1.to.0.weight": 10}, [f"{SHOP}/ changes weight"]),
        ({"apps.store.rules.0.timeout": "5s"}, [f"{SHOP}/api changes treatment"]),
        ({"apps.store.rules.0.rewrite": {"path": "/"}}, [f"{SHOP}/api changes rewrite"]),
        ({"apps.store.rules.0": {"path": "/api", "redirect": {"path": "/v2"}}}, [f"{SHOP}/api changes answer"]),
        ({"apps.store.rules.0": {"exactPath": "/api", "to": "api:80"}}, [f"{SHOP}/api/* changes backend"]),
        ({"apps.store.rules.0.method": "GET"}, ["POST https://shop.test/api changes backend"]),
        (
            {"teams.shop.deployers": [{"serviceAccount": "shop/ci"}]},
            [
                "the right of group devs to change the routes of team shop is taken away",
                "the right of serviceAccount shop/ci to change the routes of team shop is given",
            ],
        ),
        ({"teams.shop.metrics": True}, ["the right of group devs to read the proxy's counters for team shop is given"]),
        ({"teams.blog.regex": True}, ["the right of team blog to use regular expressions is given"]),
        ({"teams.blog.namespaces": ["blog", "drafts"]}, ["the namespace drafts is given"]),
        (
            {"teams.shop.shares": [{"service": "shop/api", "with": ["blog"]}]},
            ["the right of namespace blog to use Service shop/api is given"],
        ),
        ({"apps.blog.nodePort": 30080}, ["node port 30080 opens, outside the Gateway"]),
        ({"cilium.version": "1.20.4"}, ["Cilium restarts, in another version"]),
        ({"cilium.envoy": "embedded"}, ["Cilium restarts on every node, for new Helm values"]),
        ({"cilium.values.operator.replicas": 3}, ["Cilium gets new Helm values, which touch only its operator"]),
        ({"cluster.context": "other"}, ["the cluster is another one"]),
        (
            {"apps.blog": None},
            ["https://blog.test is gone: it loses its last route", "GET https://blog.test/ is no longer served"],
        ),
        ({"gateways.shared.http": "closed"}, ["http://* is gone", "GET http://*/ is no longer served"]),
    ],
)
def test_a_change_is_told_and_nothing_else(change, edits, expected):
    assert sentences(change(edits)) == expected


def test_a_request_has_both_answers(change):
    [found] = change({"apps.store.rules.1.to.0.weight": 30})["changes"]
    assert found["request"] == {
        "url": "https://shop.test/",
        "method": "GET",
        "headers": {},
        "gateway": "gateway/shared",
    }
    assert found["before"] == "shop/v1:80 90%, shop/v2:80 10%; team shop"
    assert found["new"]["backends"] == [
        {"backend": "shop/v1:80", "share": 0.75},
        {"backend": "shop/v2:80", "share": 0.25},
    ]


def test_a_new_host_brings_a_right_and_a_certificate(change):
    assert sentences(change({"teams.blog.hosts": ["blog.test", "new.test"]})) == [
        "https://new.test is newly public, with no route in this input",
        "the host new.test on gateway/shared is given",
        "the certificate in gateway/new.test-tls is issued",
    ]


def test_a_host_that_changes_team(change):
    edits = {"teams.blog.hosts": [], "teams.shop.hosts": ["shop.test", "*.shop.test", "blog.test"]}
    assert sentences(change(edits | {"apps.blog.team": "shop"})) == [
        "GET https://blog.test/ changes backend and team",
        "the host blog.test on gateway/shared changes hands",
    ]


def test_a_host_taken_from_a_wildcard(change):
    report = change({"teams.blog.hosts": ["blog.test", "news.shop.test"]})
    assert sentences(report, "hosts") == ["https://news.shop.test is gone: it loses its last route"]
    assert sentences(report, "requests") == ["GET https://news.shop.test/ is no longer served"]
    assert sentences(report, "routes") == []


def test_the_gates_rule_never_shows(repository):
    config = edited({"apps.rpc": {"team": "shop", "manifests": ["rpc.yaml"]}})
    parents = [parent("wildcard.shop.test", "shared", "gateway")]
    full = [rule(f"/{number}") for number in range(16)]
    grpc = route(kind="GRPCRoute", hosts=["rpc.shop.test"], parents=parents)
    repository.commit()
    repository.write("rpc.yaml", [grpc, route(*full, key="shop/full", hosts=["full.shop.test"], parents=parents)])
    write_stack(repository.folder, config)
    report = repository.diff("--stack", "banc")
    assert "POST https://rpc.shop.test/ [content-type: application/grpc] is newly served" in sentences(report)
    for word in ("x-bordure", "well-known", "bordure.Gate"):
        assert word not in str(report)


def test_passthrough(change):
    report = change({"teams.blog.hosts": [{"name": "blog.test", "tls": "passthrough"}]})
    assert report["changes"][0]["after"] == "blog/blog:80; with TLS passed through; team blog"
    assert sentences(report, "certificates") == [
        "the certificate in gateway/blog.test-tls is no longer renewed",
        "blog.test:443 on gateway/shared shows another certificate",
    ]


def test_node_ports(change):
    before = {"apps.blog.nodePort": 30080}
    assert sentences(change({"apps.blog.to": "other:80"}, before), "ports") == ["node port 30080 changes backend"]
    renamed = {"apps.blog": None, "apps.news": BASE["apps"]["blog"] | {"nodePort": True}}
    assert sentences(change(renamed, {"apps.blog": BASE["apps"]["blog"] | {"nodePort": True}})) == [
        "the node port of blog/blog-nodeport:80 closes",
        "the node port of blog/news-nodeport:80 opens, outside the Gateway",
    ]


def test_another_issuer_or_server_reissues_but_another_email_does_not(change):
    acme = {"server": "https://acme.test/old", "dns01": {"route53": {"region": "x"}}}
    issuers = {"a": {"privateCa": {}}, "b": {"acme": acme}}
    before = {"tls": {"issuers": issuers, "defaultIssuer": "a"}}
    assert "the certificate in gateway/blog.test-tls is reissued" in sentences(
        change({"tls.defaultIssuer": "b"}, before)
    )
    assert sentences(change({"tls.issuers.b.acme.server": "https://acme.test/new"}, before)) == [
        "ClusterIssuer b changes its ACME server, and its certificates are reissued"
    ]
    assert sentences(change({"tls.issuers.b.acme.email": "ops@blog.test"}, before)) == [
        "ClusterIssuer b changes; its certificates stay until they are renewed"
    ]


def test_addresses(change):
    [moved] = change({"gateways.shared.address": "192.0.2.101"}, POOL)["changes"]
    assert (moved["effect"], moved["after"]) == ("moves to another address", "loadBalancer 192.0.2.101")
    assert sentences(change({"exposition.lbIpam.blocks": ["192.0.2.96/27"]}, POOL)) == [
        "CiliumLoadBalancerIPPool bordure changes, which can move an address that is not pinned"
    ]
    assert "Cilium restarts on every node, for new Helm values" in sentences(change(POOL))


def test_helm_values_are_named_and_not_shown(change):
    [found] = change({"cilium.values.hubble.tls.server.key": "c2VjcmV0"})["changes"]
    assert found["after"] == "other hubble.tls.server.key"


def test_errors_on_the_new_side_are_shown_with_the_changes(change):
    report = change({"apps.blog.hosts": ["shop.test"]}, exit_code=1)
    assert "host-not-owned" in [finding["code"] for finding in report["findings"]]
    assert "GET https://blog.test/ is no longer served" in sentences(report)


def test_errors_on_the_old_side_are_only_noted(change):
    report = change({"apps.blog.hosts": ["blog.test"]}, {"apps.blog.hosts": ["shop.test"]})
    assert "The old stack has errors" in report["notes"][0]


def test_an_apps_other_objects(repository):
    def objects(colour):
        blog = service("blog/blog")
        blog["spec"]["selector"] = {"colour": colour}
        return [blog, {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "theme"}, "data": {"a": colour}}]

    write_stack(repository.folder, edited({"apps.blog.manifests": ["blog/"]}))
    repository.write("blog/all.yaml", objects("blue"))
    repository.commit()
    repository.write("blog/all.yaml", objects("green"))
    report = repository.diff("--stack", "banc")
    assert sentences(report) == ["Service blog/blog:80 leads to other pods, or reaches them otherwise"]
    assert report["notes"] == ["These objects differ too, with an effect that was not judged: ConfigMap blog/theme."]


OFFICE = {"from": ["198.51.100.0/24"]}


@pytest.mark.parametrize("after", [{"from": ["198.51.0.0/16"]}, {"auth": {"to": "sso:4180"}}])
def test_a_lost_protection_comes_first(change, after):
    before = {"gatewayApi": {"channel": "experimental"}, "apps.blog.access": OFFICE}
    first = change({"apps.blog.access": after, "teams.shop.regex": True, "apps.blog.to": "new:80"}, before)["changes"][
        0
    ]
    assert (first["subject"], first["effect"]) == ("blog.test", "loses protection")
    assert first["before"] == "clients in 198.51.100.0/24"


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"apps.blog.access": OFFICE}, "gains protection"),
        ({"tls": {"hsts": True}}, "strict-transport-security"),
        ({"apps.blog.responseHeaders": {"set": {"x-offer": "50% off"}}}, "x-offer: 50% off"),
        ({"apps.blog.cors": {"origins": ["https://a.test"]}}, "https://a.test"),
        ({"teams.blog.hosts": ["blog.test", {"name": "blog.test", "port": 8443}]}, "blog.test:8443"),
        ({"teams.blog.ports": [{"name": "ssh", "port": 22}]}, "the port 22/TCP"),
        ({"shares": [{"service": "kube-system/hubble-ui", "with": ["blog"]}]}, "kube-system/hubble-ui"),
        ({"gateways.shared.accessLog": "json"}, "logs"),
        ({"gatewayApi": {"channel": "experimental"}}, "experimental"),
    ],
)
def test_each_feature_of_an_edge_shows(change, keys, said):
    assert said in str(change(keys, POOL)["changes"])
