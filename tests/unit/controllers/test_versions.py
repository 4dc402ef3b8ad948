"""Versions for which bordure holds no checksums."""

import pytest

APP = {
    "teams": {"shop": {"hosts": ["shop.example.org"]}},
    "apps": {"web": {"team": "shop", "hosts": ["shop.example.org"], "to": "web:8080"}},
}


@pytest.mark.parametrize(
    ("settings", "codes"),
    [
        ({"version": "v1.3.0"}, ["gateway-api-mismatch"]),
        ({"version": "v1.6.2"}, ["gateway-api-unpinned"]),
        ({"version": "v1.6.2", "install": False}, []),
        ({"version": "v1.7.0"}, ["schema-not-checked", "gateway-api-unpinned"]),
        ({"version": "v1.7.0", "install": False}, ["schema-not-checked"]),
        ({"version": "v1.6." + "1" * 5000}, ["bad-version"]),
    ],
)
def test_any_version_of_the_gateway_api_gets_an_answer(stack, settings, codes):
    assert [found["code"] for found in stack.write(**APP, gatewayApi=settings).findings()] == codes


def test_a_newer_minor_is_a_warning_that_can_be_ignored(stack):
    def found(**more):
        findings = stack.write(**APP, cilium={"version": "1.21.0", "install": False}, **more).findings()
        return [(each["code"], each["severity"]) for each in findings]

    assert found() == [("cilium-unknown", "warning")]
    assert found(ignore=[{"code": "cilium-unknown", "reason": "tried on staging"}]) == []
