"""DNS for Gateways behind a pool, one of each controller."""

import pytest

from bench.addresses import ACME_NAMESERVER
from tests import name_server
from tests.project import eventually

from .two_controllers import ENVOY, SHOP, stack

pytestmark = [pytest.mark.agent, pytest.mark.long]


def test_external_dns_publishes_the_stacks_records_and_doctor_names_a_wrong_one(both_controllers):
    project, config = both_controllers, stack(shop_on=("shared", "edge"))
    config["gate"]["dns"] = {"resolver": ACME_NAMESERVER}
    project.configure(config)
    with name_server.external_dns(project):
        project.up()
        eventually(lambda: name_server.in_zone(project) == name_server.in_outputs(project))
    assert (SHOP, "A", ENVOY) in name_server.in_zone(project)
    name_server.update(project, f"add {SHOP}. 5 A 192.0.2.99")
    findings = project.bordure("doctor", "--stack", "banc")[1]["findings"]
    assert [each["object"] for each in findings if each["code"] == "dns-record-wrong"] == [SHOP]
    project.configure(stack())
    project.up()
