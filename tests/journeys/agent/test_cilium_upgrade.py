"""From Cilium 1.19 to 1.20 with its CRDs, with the real operators and agents of both, under load."""

import itertools

import pytest

from bench.addresses import NODES
from bench.projects import banc_config
from bench.tools import golang
from tests.checks import assert_banc_works
from tests.traffic import steady_traffic

pytestmark = [pytest.mark.agent, pytest.mark.long]

NEW, OLD = golang.CILIUM_VERSIONS
RULES = [
    {"headers": {"x-canary": "always"}, "to": "podinfo-v2:9898"},
    {"path": "/api", "method": "GET", "rewrite": {"path": "/"}, "to": "podinfo-v2:9898"},
    {"exactPath": "/old", "redirect": {"path": "/new", "status": 301}},
    {"to": "podinfo-v1:9898"},
]
REQUESTS = (
    ("https://podinfo.banc.test/",),
    ("https://podinfo.banc.test/", "--http1.1"),
    ("https://podinfo.banc.test/", "-H", "x-canary: always"),
    ("https://podinfo.banc.test/api/cart?item=1",),
    ("https://podinfo.banc.test/api/cart", "-X", "POST"),
    ("https://podinfo.banc.test/apiary",),
    ("https://podinfo.banc.test/old",),
    ("https://blog.banc.test/status/503",),
    ("https://blog.banc.test/",),
    ("http://blog.banc.test/post",),
    ("https://nobody.banc.test/",),
)


@pytest.fixture(scope="module", autouse=True)
def both_versions():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BORDURE_BENCH_CILIUM", OLD)
        yield


def stack(version):
    config = banc_config() | {"cilium": {"version": version}}
    config["apps"]["podinfo"]["rules"] = RULES
    return config


def answers(project):
    seen = {}
    for request in REQUESTS:
        answer = project.curl(*request)
        echo = (answer.echo["hostname"], answer.echo["path"]) if answer.status == 200 else None
        seen[request] = answer.exit_code, answer.status, answer.http_version, answer.location, answer.certificates, echo
    return seen


def versions(project):
    """What the running operator says of itself, and the CRDs' bundle."""
    log = project.kubectl("logs", "-n", "kube-system", "deployment/cilium-operator").stdout
    crd = project.get("crd", "httproutes.gateway.networking.k8s.io")
    operators = [version for version in (OLD, NEW) if f"version={version}" in log.replace('"', "")]
    return operators, crd["metadata"]["annotations"]["gateway.networking.k8s.io/bundle-version"]


def test_the_upgrade_ends_with_the_same_answers(project):
    project.init(stack(OLD)).up()
    assert versions(project) == ([OLD], "v1.4.1")
    assert_banc_works(project)
    before, writes = answers(project), len(project.audit_log())
    assert {answer[1] for answer in before.values()} == {0, 200, 301, 503}

    project.configure(stack(NEW))
    assert f"going from Cilium {OLD} to {NEW} restarts Envoy" in project.pulumi("preview").stdout
    with steady_traffic(project, NODES.values(), "blog.banc.test") as load:
        project.up()
    turns = [address for address, _ in itertools.groupby(each["address"] for each in load.lost)]
    assert sorted(turns) == list(NODES.values()), "each node is away once, and never with the other"

    assert versions(project) == ([NEW], "v1.6.1")
    assert answers(project) == before
    names = [event["objectRef"].get("name") for event in project.audit_log()[writes:]]
    assert names.index("tlsroutes.gateway.networking.k8s.io") < names.index("sh.helm.release.v1.cilium.v2")
    assert project.changes() == {}

    # The gates may have passed on what the old operator wrote.
    changed = stack(NEW)
    changed["apps"]["podinfo"]["rules"] = [{"to": "podinfo-v2:9898"}]
    project.configure(changed)
    project.up()
    assert project.curl("https://podinfo.banc.test/").echo["hostname"].startswith("podinfo-v2")
