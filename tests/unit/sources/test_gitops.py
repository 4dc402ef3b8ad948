"""Flux and Argo CD are read as they read themselves. Each case is a small repository that stands for its kind."""

import json
import shutil

import pytest

from bordure.sources import variables
from bordure.sources.manifests import Written
from tests.data import CHECKOUT
from tests.manifests import make
from tests.unit.diff.repository import bordure

pytestmark = pytest.mark.usefixtures("kustomize")

CASES = CHECKOUT / "tests/unit/cases/gitops"


def run(folder, *argv):
    return json.loads(bordure(*argv, "-f", CASES / folder, "--format", "json").stdout)


def errors(folder):
    return [each for each in run(folder, "check")["findings"] if each["severity"] == "error"]


@pytest.mark.parametrize(
    ("case", "code", "words"),
    [
        ("flux-no-postbuild", "invalid-object", "${DOMAIN}"),
        ("flux-number-value", "invalid-object", "42"),
        ("flux-no-namespace", "invalid-object", "HTTPRoute shop has no namespace"),
        ("flux-sourceignore", "backend-not-granted", "stock/web"),
        ("flux-json-file", "backend-not-granted", "stock/web"),
        ("argo-include-braces", "backend-not-granted", "stock/web"),
        ("argo-directory-wins", "backend-port-missing", "9090"),
        ("argo-skip-marker", "backend-not-granted", "stock/web"),
        ("argo-source-file", "backend-missing", "shop/web"),
    ],
)
def test_a_broken_repository_is_faulted(case, code, words):
    findings = run(case, "check")["findings"]
    assert any(each["code"] == code and words in each["message"] + each["fix"] for each in findings), findings


@pytest.mark.parametrize(
    "case",
    [
        "flux-name-prefix",
        "flux-common-metadata",
        "argo-common-labels",
        "flux-newline",
        "flux-missing-component",
        "variable-nested",
    ],
)
def test_a_sound_one_is_not(case):
    report = run(case, "check")
    assert ([each for each in report["findings"] if each["code"] != "chart-substituted"], len(report["routes"])) == (
        [],
        1,
    )


def test_a_part_of_a_repository_may_have_an_unread_parent_that_adds_post_build(tmp_path):
    shutil.copytree(CASES / "flux-no-postbuild/shop", tmp_path / "shop")
    (tmp_path / ".git").mkdir()
    (tmp_path / "flux").mkdir()
    shutil.copy(CASES / "flux-no-postbuild/sync.yaml", tmp_path / "flux")
    assert errors(tmp_path / "flux") == [] and "invalid-object" in [each["code"] for each in errors(tmp_path)]


def webhook(*resources):
    rules = [{"apiGroups": ["*"], "resources": resources}]
    return make("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "a", webhooks=[{"rules": rules}])


@pytest.mark.parametrize(
    ("beside", "cause"),
    [
        (make("helm.toolkit.fluxcd.io/v2", "HelmRelease", "a/b", spec={}), "a chart that was not rendered"),
        (webhook("kustomizations"), "MutatingWebhookConfiguration a"),
        pytest.param(webhook("pods"), None, marks=pytest.mark.long),
    ],
)
def test_post_build_may_be_added_in_the_cluster(tmp_path, beside, cause):
    shutil.copytree(CASES / "flux-no-postbuild", tmp_path, dirs_exist_ok=True)
    (tmp_path / "more.yaml").write_text(json.dumps(beside))
    said = {each["code"]: each["message"] for each in run(tmp_path, "check")["findings"]}
    assert ("${DOMAIN}" in said.get("invalid-object", "")) == (cause is None)
    assert cause is None or f"flux-system/shop has no postBuild, and {cause}" in said["variable-unknown"]


@pytest.mark.parametrize(("spec", "is_duplicate"), [({}, False), ({"url": "b"}, True)])
def test_a_source_that_two_kustomizations_label_is_no_duplicate(tmp_path, spec, is_duplicate):
    for name, own in (("a", {}), ("b", spec)):
        source = make("source.toolkit.fluxcd.io/v1", "OCIRepository", "shop/charts", spec=own)
        source["metadata"]["labels"] = {"app": name}
        (tmp_path / f"{name}.yaml").write_text(json.dumps(source))
    assert ("duplicate-object" in str(run(tmp_path, "check")["findings"])) == is_duplicate


def test_a_listed_file_that_a_sourceignore_hides_fails_the_build(tmp_path):
    shutil.copytree(CASES / "flux-sourceignore", tmp_path, dirs_exist_ok=True)
    (tmp_path / "shop/kustomization.yaml").write_text("resources: [app.yaml, grant.yaml]")
    assert f"Flux's source ignores {tmp_path}/shop/grant.yaml" in errors(tmp_path)[0]["message"]
    (tmp_path / "shop/.sourceignore").write_text("!grant.yaml")
    assert errors(tmp_path) == []


@pytest.mark.parametrize(
    ("name", "in_file", "in_spec", "is_hidden"),
    [
        ("flux-system", "", "/*\n!/shop/app.yaml", True),
        ("flux-system", "grant.yaml", "/*\n!/shop/", False),
        pytest.param("other", "", "grant.yaml", False, marks=pytest.mark.long),
    ],
)
def test_the_ignore_of_a_flux_source_comes_after_its_sourceignore(tmp_path, name, in_file, in_spec, is_hidden):
    shutil.copytree(CASES / "flux-sourceignore", tmp_path, dirs_exist_ok=True)
    (tmp_path / ".sourceignore").write_text(in_file)
    source = make("source.toolkit.fluxcd.io/v1", "GitRepository", f"flux-system/{name}", spec={"ignore": in_spec})
    (tmp_path / "source.yaml").write_text(json.dumps(source))
    assert [each["code"] for each in errors(tmp_path)] == ["backend-not-granted"] * is_hidden


@pytest.mark.parametrize(
    ("text", "filled", "missing"),
    [
        ("${A:198.51.100.1}", "shop", []),
        ("${A:1:2}", "ho", []),
        ("${B:-${C:-${A}}}.org", "shop.org", []),
        ("${A:-${B}}", "shop", []),
        ("${B:-${C}}", "var-c-x", ["C"]),
    ],
)
def test_variables(text, filled, missing):
    unknowns, written = variables.Unknowns(), Written({"spec": text}, lambda path: None)
    assert variables.substituted(written, {"A": "shop"}, unknowns, by_flux=True).data == {"spec": filled}
    assert list(unknowns.places) == missing


def test_a_root_takes_the_name_of_the_overlays_that_it_deploys():
    assert run("cluster-names", "check")["clusters"] == ["lab", "live"]
    assert run("cluster-names", "explain", "https://shop.example.org/", "--cluster", "lab")["route"] == "shop/web"


def test_a_plain_copy_of_what_gitops_deploys_is_named_and_not_judged():
    report = run("bootstrap-copy", "check")
    (finding,) = report["findings"]
    assert (report["clusters"], finding["code"]) == ([], "not-rendered") and "first-boot.yaml" in finding["message"]


@pytest.mark.parametrize(
    ("case", "host", "service"),
    [
        ("remote-base", "shop", "shop/web"),
        ("half-migrated", "shop", "shop/web"),
        ("half-migrated", "blog", "blog/blog"),
        ("class-from-values", "blog", "blog/blog"),
    ],
)
def test_explain_finds_the_backend(case, host, service):
    report = run(case, "explain", f"https://{host}.example.org/")
    assert [each["service"] for each in report["backends"]] == [service], report


@pytest.mark.parametrize(
    ("old", "new", "host", "outcome", "words"),
    [
        ("blog.example.org", "shop.example.org", "shop", "forward", "Through ingress-nginx, it goes to blog/blog:80"),
        ("ClassName: nginx", "ClassName: traefik", "blog", "unknown", "its class traefik is not nginx's"),
    ],
)
def test_explain_names_an_ingress_that_it_does_not_follow(tmp_path, old, new, host, outcome, words):
    (tmp_path / "in.yaml").write_text((CASES / "half-migrated/in.yaml").read_text().replace(old, new))
    report = run(tmp_path, "explain", f"https://{host}.example.org/")
    assert report["outcome"] == outcome and words in str([report["reason"], *report["notes"]]), report


def test_explain_points_to_the_values_of_an_unrendered_chart():
    report = run("chart-host-explain", "explain", "https://charts.example.org/")
    assert (report["outcome"], report["status"]) == ("unknown", None)
    assert "dashboard-maker" in report["reason"] and "in.yaml:48" in report["reason"]
    assert run("chart-host-explain", "explain", "https://other.example.org/")["status"] == 404
