"""The judgements of verify and doctor that need no cluster."""

import pytest
from click.testing import CliRunner

from bordure.cli import main
from bordure.live.doctor.envoy_log import standing
from bordure.live.verify.splits import is_plausible

CONFIG, WRITTEN = "edge/cilium-gateway-main", "2026-01-02T10:00:00Z"
OLD_REFUSAL = "[2026-01-02 09:59:59.900][7][warning][config] gRPC config for RouteConfiguration rejected: bad"
REFUSAL = OLD_REFUSAL.replace("09:59:59", "10:00:01")
NO_BIND = f"[2026-01-02 10:00:02.000][7][error][config] listener '{CONFIG}/listener' cannot bind '0.0.0.0:443'"
BOUND = f"[2026-01-02 10:00:09.000][7][info][upstream] lds: add/update listener '{CONFIG}/listener'"


@pytest.mark.parametrize(
    ("lines", "blamed"),
    [
        ([OLD_REFUSAL], None),
        ([OLD_REFUSAL, REFUSAL], REFUSAL),
        ([REFUSAL, BOUND], REFUSAL),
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
