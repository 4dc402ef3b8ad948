"""A team's own AppRoutes, on hosts that the platform protects."""

import pulumi
import pytest
from pulumi_bordure import AppRoutes, Cluster

from tests.unit.validation import protected_routes as p
from tests.unit.validation.test_protected_hosts import platform

from .mocked import preview


@pytest.fixture
def app(stack, monkeypatch):
    (stack.folder / "team.yaml").write_text(platform(stack).run("render", "--team", "shop").stdout)
    monkeypatch.chdir(stack.folder)

    def rules(host, **keys):
        args = {"team": "shop", "hosts": [host], "to": "private:8080", **keys}
        run = preview(lambda: AppRoutes("web", args, Cluster("banc"), contract="team.yaml"))
        return run.inputs("HTTPRoute", "shop/web")["spec"]["rules"]

    return rules


def test_it_takes_the_protection_from_the_contract(app):
    assert p.LOGIN in app(p.ADMIN)[0]["filters"]
    assert p.LOGIN in app(p.ADMIN, access=p.AUTH)[0]["filters"]
    assert {match["headers"][0]["name"] for match in app(p.OFFICE)[0]["matches"]} == {"x-forwarded-for"}
    assert p.LOGIN not in app(p.OPEN)[0]["filters"]


def test_a_login_of_its_own_is_refused(app):
    with pytest.raises(
        pulumi.RunError, match=r"(?s)only the platform can give shop\.banc\.test a login.*teams\.shop\.hosts"
    ):
        app(p.OPEN, access=p.AUTH)
