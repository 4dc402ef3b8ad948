"""The wiring of `namespaceSelector`, under mocks."""

import pulumi
from pulumi_bordure import CertificateIssuers, CiliumRelease, Cluster, Edge, PlatformGateway, TeamAccess

from .mocked import SECRET, preview
from .test_library import CILIUM, objects

SHOP = {"hosts": ["shop.example.org"], "namespace_selector": {"match_labels": {"team": "shop"}}}


def test_single_components_bind_the_selected_namespaces_before_the_gateway():
    def program():
        CiliumRelease("cilium", CILIUM, cluster := Cluster("prod"))
        CertificateIssuers("issuers", {"teams": {"shop": SHOP}}, cluster)
        PlatformGateway("shared", {}, cluster)
        TeamAccess("shop", SHOP, cluster)

    parts = preview(program)
    whole = preview(lambda: Edge("edge", {"cilium": CILIUM, "teams": {"shop": SHOP}}, Cluster("prod")))
    assert objects(parts) == objects(whole)
    for run in (parts, whole):
        assert any(urn.endswith("::select-namespaces") for urn in run.request("PlatformGateway", "shared").dependencies)


def test_the_copy_of_a_policy_is_as_secret_as_its_hosts_protection():
    def program():
        host = {"name": "shop.example.org", "access": {"from": pulumi.Output.secret(["198.51.100.0/24"])}}
        Edge("edge", {"cilium": CILIUM, "teams": {"shop": SHOP | {"hosts": [host]}}}, Cluster("prod"))

    run = preview(program)
    (name,) = {name for _, name in run.resources if name.startswith("bordure-routes.shop.selected-")}
    assert SECRET in run.inputs("ValidatingAdmissionPolicy", name)["spec"].values()
