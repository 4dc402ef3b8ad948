"""Rules read objects, so plain files get the findings that a stack gets."""

import json

import pytest
import yaml

from benchmark import fleet
from bordure.kube import yamlfile
from tests.unit.diff.repository import bordure
from tests.unit.routing import objects as o

RANGE = {"start": "192.0.2.100", "stop": "192.0.2.110"}


def pool(*blocks, name="pool"):
    return o.body("cilium.io/v2", "CiliumLoadBalancerIPPool", name, spec={"blocks": list(blocks)})


def pinned(address, key="edge/main"):
    return o.gateway(key=key, addresses=[{"type": "IPAddress", "value": address}])


def node_port(key, number):
    return o.body("v1", "Service", key, spec={"type": "NodePort", "ports": [{"port": 80, "nodePort": number}]})


def acme(name):
    solver = {"http01": {"gatewayHTTPRoute": {"parentRefs": [o.parent()]}}}
    settings = {"server": "https://acme.example.org/", "privateKeySecretRef": {"name": "key"}, "solvers": [solver]}
    spec = {"secretName": "tls", "dnsNames": [name], "issuerRef": {"kind": "ClusterIssuer", "name": "le"}}
    issuer = o.body("cert-manager.io/v1", "ClusterIssuer", "le", spec={"acme": settings})
    return [issuer, o.body("cert-manager.io/v1", "Certificate", "edge/tls", spec=spec)]


def cilium(**config):
    """The two objects of its chart that hold its settings."""
    on = dict.fromkeys(("kube-proxy-replacement", "enable-l7-proxy", "enable-gateway-api"), "true")
    data = on | {key.replace("_", "-"): value for key, value in config.items()}
    pod = {"containers": [{"name": "agent", "securityContext": {"privileged": True}}]}
    agent = o.body("apps/v1", "DaemonSet", "kube-system/cilium", spec={"template": {"spec": pod}})
    return [o.body("v1", "ConfigMap", "kube-system/cilium-config", data=data), agent]


ON_NODES = cilium(gateway_api_hostnetwork_enabled="true", envoy_keep_cap_netbindservice="true")
LOCAL = cilium(gateway_api_service_externaltrafficpolicy="Local", enable_l2_announcements="true")
L2 = o.body("cilium.io/v2alpha1", "CiliumL2AnnouncementPolicy", "l2", spec={"loadBalancerIPs": True})


@pytest.mark.parametrize(
    ("objects", "codes"),
    [
        ([pool(RANGE), pinned("192.0.2.100")], []),
        ([pool(RANGE), pinned("192.0.2.99")], ["address-outside-pool"]),
        ([pool(RANGE), o.gateway()], ["address-not-pinned"]),
        ([pinned("192.0.2.100"), pinned("192.0.2.100", "edge/second")], ["address-pinned-twice"]),
        ([pool(RANGE), pool({"cidr": "192.0.2.96/28"}, name="other")], ["pool-overlap"]),
        ([node_port("a/a", 30080), node_port("b/b", 30080)], ["port-taken"]),
        ([node_port("a/a", 8080)], ["node-port-out-of-range"]),
        ([o.gateway(), *acme("a.example.org")], []),
        ([o.gateway(), *acme("*.example.org")], ["wildcard-needs-dns01"]),
        ([o.gateway(o.listener("tls", "TLS")), *acme("a.example.org")], ["http01-impossible"]),
        ([o.gateway(), *cilium()], []),
        ([o.gateway(), *cilium(kube_proxy_replacement="false")], ["cilium-values-missing"]),
        ([o.gateway(), L2, *LOCAL], ["l2-with-local-traffic"]),
        ([o.gateway(), o.gateway(key="edge/second"), *ON_NODES], ["port-taken"]),
        ([pinned("192.0.2.100"), *ON_NODES], ["ignored-in-host-network"]),
    ],
)
def test_the_platforms_objects(tmp_path, objects, codes):
    (file := tmp_path / "platform.yaml").write_text(yaml.safe_dump_all(objects))
    findings = json.loads(bordure("check", "-f", str(file), "--format", "json").stdout)["findings"]
    assert [each["code"] for each in findings if each["code"] != "schema-not-checked"] == codes


def test_a_file_with_no_finding_is_not_read_again_for_its_lines(tmp_path, monkeypatch):
    fleet.write(tmp_path / "routes", 40)
    monkeypatch.setattr(yamlfile, "_read_with_marks", lambda *_: pytest.fail("a rule asked for a place it did not use"))
    assert "0 errors, 0 warnings; judged 1 Gateway, 40 HTTPRoutes" in bordure("check", "-f", tmp_path / "routes").output
