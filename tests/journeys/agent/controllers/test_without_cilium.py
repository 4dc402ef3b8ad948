"""The stack with both controllers goes, and one that leaves the network to the cluster's owner takes its place."""

import pytest

from bench.tools import golang
from bordure import upstream
from bordure.controllers.envoy_gateway.installation import NAMESPACE
from tests.checks import errors, refused
from tests.manifests import make
from tests.project import eventually
from tests.traffic import no_request_lost

from . import two_controllers as t
from .two_controllers import ENVOY, INSIDER, OFFICE, SHOP, ask

pytestmark = [pytest.mark.agent, pytest.mark.long]


@pytest.fixture(scope="module")
def edge(both_controllers):
    return both_controllers


def test_destroy_frees_the_address_before_it_removes_the_controller(edge):
    before = len(edge.audit_log())
    edge.pulumi("destroy", "--yes", "--skip-preview")
    deleted = [event["objectRef"].get("name") for event in edge.audit_log()[before:] if event["verb"] == "delete"]
    assert deleted.index("bordure-edge") < deleted.index("envoy-gateway")
    assert edge.get("service", "bordure-edge", NAMESPACE) is None


def test_a_stack_without_cilium_checks_the_release_of_another_and_then_adopts_it(edge):
    """The cluster's owner runs its network, and gives every load balancer an address, as a cloud does."""
    edge.pulumi("destroy", "--yes", "--skip-preview")
    pool = make("cilium.io/v2", "CiliumLoadBalancerIPPool", "cloud", spec={"blocks": [{"cidr": f"{ENVOY}/32"}]})
    arp = make("cilium.io/v2alpha1", "CiliumL2AnnouncementPolicy", "cloud", spec={"loadBalancerIPs": True})
    edge.apply([pool, arp])
    version = t.RELEASE["version"]
    edge.run(
        "helm", "install", "eg", upstream.chart("envoy-gateway", version), "-n", NAMESPACE, "--set=crds.enabled=false"
    )
    config = {
        "cluster": {"context": "banc"},
        "gatewayApi": {"channel": "experimental"},
        "gateways": {"edge": {"controller": "envoyGateway", "trustedProxies": [], "accessLog": "text"}},
        "teams": {"shop": {"hosts": [SHOP, {"name": OFFICE, "access": t.ACCESS[OFFICE]}]}},
        "apps": {"web": {"team": "shop", "hosts": [SHOP, OFFICE], "to": "web:8080", "manifests": ["web.yaml"]}},
    }
    (another,) = set(golang.ENVOY_GATEWAY_VERSIONS) - {version}
    assert errors(refused(edge, config | {"envoyGateway": {"version": version}})) == {"release-not-ours"}
    checking = config | {"envoyGateway": {"version": another, "install": False}}
    assert errors(refused(edge, checking)) == {"envoy-gateway-differs"}

    t.deploy(edge, config | {"envoyGateway": {"version": version, "install": False}})
    edge.trust()
    assert (ask(edge, SHOP).backend, ask(edge, OFFICE, "--interface", INSIDER).backend) == ("web", "web")
    assert ask(edge, OFFICE).status == 403
    logs = ("logs", "-n", NAMESPACE, "-l", "app.kubernetes.io/name=envoy", "-c", "envoy")
    eventually(lambda: f'{INSIDER} "{OFFICE}"' in edge.kubectl(*logs).stdout, 20)

    with no_request_lost(edge, [ENVOY], SHOP):
        t.deploy(edge, config | {"envoyGateway": {"version": version, "adopt": True}})
    assert edge.get("deployment", "envoy-gateway", NAMESPACE)["status"]["readyReplicas"] == 2
    for command in ("doctor", "audit"):
        assert edge.bordure(command, "--stack", "banc")[0] == 0, command
