"""The judgements of verify and doctor that need no cluster."""

import pytest
from click.testing import CliRunner

from bordure.cli import main
from bordure.cluster.api import Forbidden
from bordure.cluster.edge import LiveEdge
from bordure.cluster.snapshot import Snapshot
from bordure.controllers.cilium.health.envoy_log import standing
from bordure.kube.objects import Manifest
from bordure.plan.contract import ClientSettings, Frontend, TeamListener
from bordure.probe.comparison import is_plausible
from bordure.routing import Request, route_request
from tests.cluster.foreign_edge import route

CONFIG, WRITTEN = "edge/cilium-gateway-main", "2026-01-02T10:00:00Z"
OLD_REFUSAL = "[2026-01-02 09:59:59.900][7][warning][config] gRPC config for RouteConfiguration rejected: bad"
REFUSAL = OLD_REFUSAL.replace("09:59:59", "10:00:01")
NO_BIND = f"[2026-01-02 10:00:02.000][7][error][config] listener '{CONFIG}/listener' cannot bind '0.0.0.0:443'"
BOUND = f"[2026-01-02 10:00:09.000][7][info][upstream] lds: add/update listener '{CONFIG}/listener'"
SKIPPED = (
    'time=2026-01-02T10:00:03.000Z level=warn msg="Skipping CiliumEnvoyConfig due to malformed xDS resources"'
    f' error="duplicate Cluster name {CONFIG}/shop:web:80"'
)


@pytest.mark.parametrize(
    ("lines", "blamed"),
    [
        ([OLD_REFUSAL], None),
        ([OLD_REFUSAL, REFUSAL], REFUSAL),
        ([REFUSAL, BOUND], REFUSAL),
        ([SKIPPED], SKIPPED),
        ([SKIPPED.replace("main", "other")], None),
        ([NO_BIND], NO_BIND),
        ([NO_BIND, BOUND], None),
        ([NO_BIND, BOUND.replace("main", "other")], NO_BIND),
        ([NO_BIND.replace("main", "other")], None),
    ],
)
def test_only_a_complaint_that_still_stands_is_blamed(lines, blamed):
    assert standing(lines, CONFIG, WRITTEN) == blamed


@pytest.mark.parametrize(
    ("canary", "verdict"), [(0, False), (1, False), (5, True), (20, True), (40, True), (50, False)]
)
def test_a_tenth_of_200_answers(canary, verdict):
    assert is_plausible({"v1": 200 - canary, "v2": canary}, {"v1": 0.9, "v2": 0.1}) is verdict


@pytest.mark.parametrize(
    ("argv", "said"),
    [
        (["doctor", "ftp://shop.example.org"], "http:// or https://"),
        (["doctor", "https://shop.example.org:99999"], "out of range"),
        (["doctor", "-H", "x-canary: always"], "need a URL"),
        (["verify", "--against", "https://old.example.org"], "leave out scheme and port"),
        (["verify", "--against", "127.0.0.1", "--against-port", "443"], "443=8443"),
        (["verify", "--against-port", "443=8443"], "needs --against"),
        (["verify"], "no-cluster"),
    ],
)
def test_bad_usage(argv, said, tmp_path, monkeypatch):
    monkeypatch.setattr("kubernetes.config.kube_config.KUBE_CONFIG_DEFAULT_LOCATION", str(tmp_path / "absent"))
    result = CliRunner().invoke(main, argv, env={"KUBECONFIG": str(tmp_path / "absent")})
    assert result.exit_code == 2 and said in result.output


class ForbiddingCluster:
    """A stand-in that serves every kind and lets nothing be read."""

    def serves(self, kind):
        return True

    def get(self, *args, **options):
        raise Forbidden(403, "read", "no")

    list = get


def test_a_contract_stands_for_the_gateway_that_a_team_cannot_read():
    """Its listeners may all be in a ListenerSet, and may serve plain HTTP."""
    where = {"host": "shop.example.org", "gateway": "shared", "namespace": "gateway", "listener_set": "shared-shop"}
    promised = [
        TeamListener(name="secure", protocol="HTTPS", port=443, **where),
        TeamListener(name="plain", protocol="HTTP", port=80, **where),
    ]
    client = ClientSettings(frontends={"shared": Frontend(namespace="gateway", name="shared", via="hostNetwork")})
    own = route(key="shop/web", host="shop.example.org")
    own["spec"]["parentRefs"] = [listener.parent_ref() for listener in promised]
    edge = LiveEdge(Snapshot(ForbiddingCluster()), promised, client, files=[Manifest(own)])
    for scheme in ("http", "https"):
        predicted = route_request(edge.running.verdicts, Request.from_url(f"{scheme}://shop.example.org/"))
        assert str(predicted) == "goes to shop/web:8080"
    assert "ListenerSet" in [gap.what for gap in edge.snapshot.not_checked]
