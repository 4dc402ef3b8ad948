"""CRDs and charts that use what only Go reads, or that are damaged."""

import json

import pytest

from bench.projects import minimal_config, write_stack
from bordure import upstream
from bordure.cli.inputs import Inputs
from bordure.controllers.cilium import versions
from bordure.kube.objects import Manifest
from bordure.rules import helm_values
from bordure.validation.catalogue import Catalogue
from tests.manifests import make


def judge(kind, spec):
    manifest = Manifest(make("cilium.io/v2", kind, "shop/a", spec=spec))
    return list(Catalogue("v1.6.1", versions.CILIUM, upstream.CERT_MANAGER).findings(manifest))


def supply_crd(folder, schema):
    """Of the kind Thing, whose spec has this schema."""
    root = {"type": "object", "properties": {"spec": schema}}
    version = {"name": "v2", "served": True, "schema": {"openAPIV3Schema": root}}
    spec = {"group": "cilium.io", "names": {"kind": "Thing"}, "versions": [version]}
    file = folder / "mirror/cilium/crds/things.yaml"
    file.parent.mkdir(parents=True)
    file.write_text(json.dumps(make("apiextensions.k8s.io/v1", "CustomResourceDefinition", "things", spec=spec)))
    return file


def test_a_cilium_network_policy_is_checked(upstream_data):
    policy = {"endpointSelector": {}, "ingress": [{"fromEntities": ["ingress"]}]}
    assert judge("CiliumNetworkPolicy", policy | {"log": {"value": "café"}}) == []
    (found,) = judge("CiliumNetworkPolicy", policy | {"log": {"value": "a\x07"}})
    assert (found.code, found.place.path) == ("invalid-object", "spec.log.value")


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [(r"^\PC*$", "é", "\x07"), (r"\Qa.b\E", "-a.b-", "axb"), ("^[[a]$", "[", "b"), (r"^\w$", "e", "é")],
)
def test_a_pattern_means_what_it_means_to_go(offline, pattern, good, bad):
    supply_crd(offline, {"type": "string", "pattern": pattern})
    assert judge("Thing", good) == []
    (found,) = judge("Thing", bad)
    assert found.code == "invalid-object" and f"does not match {pattern}" in found.message


@pytest.mark.parametrize("schema", [{"pattern": "(?=a)"}, {"type": "text"}, {"minLength": -1}])
def test_a_schema_that_does_not_compile_is_a_warning(offline, schema):
    supply_crd(offline, schema)
    assert [found.code for found in judge("Thing", "a")] == ["schema-not-checked"]


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": None},
        {"items": 1},
        {"format": []},
        {"x-kubernetes-validations": [{"message": "a"}]},
        {"x-kubernetes-list-map-keys": 1},
    ],
)
def test_a_damaged_crd_is_a_warning_that_names_its_file(offline, schema):
    file = supply_crd(offline, schema)
    (found,) = judge("Thing", "a")
    assert found.code == "schema-not-checked" and str(file) in found.message


def test_a_crd_that_cannot_be_read_is_a_warning(offline):
    (offline / "mirror/cilium/crds/a.yaml").mkdir(parents=True)
    assert [found.code for found in judge("Thing", "a")] == ["schema-not-checked"]


def test_a_mirror_that_cannot_be_entered_is_passed_over(offline, monkeypatch):
    monkeypatch.setenv("BORDURE_MIRROR", "a" * 5000)
    assert [found.code for found in judge("Thing", "a")] == ["schema-not-checked"]


TREE = {"properties": {"a": {"$ref": "#/$defs/a"}}, "$defs": {"a": {"properties": {"a": {"$ref": "#/$defs/a"}}}}}


@pytest.mark.parametrize(
    ("defaults", "schema", "codes"),
    [
        ({}, True, []),
        ({"a": 1}, {"properties": {"a": True}}, ["unknown-helm-value"]),
        ({}, TREE, ["unknown-helm-value"]),
        ({}, {"properties": {"a": {"pattern": "("}}}, ["chart-not-checked"]),
        ({}, {"properties": []}, ["chart-not-checked"]),
        ({}, [], ["chart-not-checked"]),
        ([1], {}, ["chart-not-checked"]),
    ],
)
def test_any_chart_gets_an_answer(offline, defaults, schema, codes):
    folder = offline / "mirror/cilium/1.20.5"
    folder.mkdir(parents=True)
    (folder / "values.yaml").write_text(json.dumps(defaults))
    (folder / "values.schema.json").write_text(json.dumps(schema))
    write_stack(offline, minimal_config())
    findings = helm_values.check(Inputs(offline, stack="banc").subjects()[0][0])
    assert list({found.code for found in findings if found.object == "cilium"}) == codes


@pytest.mark.parametrize("rule", ["optional.of(self)", "[optional.none()]", "quantity(self).isInteger()"])
def test_a_rule_that_cannot_be_run_is_a_warning(offline, rule):
    supply_crd(offline, {"x-kubernetes-validations": [{"rule": rule}]})
    assert [found.code for found in judge("Thing", "a")] == ["schema-not-checked"]
