"""Whole repositories: kustomize, Flux, Argo CD, variables, and several clusters."""

import http.server
import json
import shutil
import threading

import pytest
import yaml

from bordure.sources import manifests, staging
from tests.manifests import make
from tests.unit.diff.repository import Repository, bordure, sentences

pytestmark = pytest.mark.usefixtures("kustomize")

API = "gateway.networking.k8s.io/v1"
GATEWAY = """\
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge, namespace: gateway}
spec:
  gatewayClassName: cilium
  listeners:
  - {name: http, port: 80, protocol: HTTP, hostname: "*.example.org", allowedRoutes: {namespaces: {from: All}}}
"""
ROUTE = """\
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: web}
spec:
  parentRefs:
  - {name: edge, namespace: gateway, sectionName: http}
  hostnames: [shop.example.org]
  rules:
  - backendRefs:
    - {name: web, port: 80}
"""
OPERATED = make("postgresql.cnpg.io/v1", "Cluster", "default/db")
URL = "http://shop.example.org/"


def kustomization(*resources, **more):
    return yaml.safe_dump({"resources": list(resources), **more}, sort_keys=False)


def flux(name, path, **spec):
    source = {"path": path, "sourceRef": {"kind": "GitRepository", "name": "flux-system"}}
    return make("kustomize.toolkit.fluxcd.io/v1", "Kustomization", f"flux-system/{name}", spec=source | spec)


def argo(name, namespace, **source):
    spec = {"source": {"repoURL": "https://git.test/own", **source}, "destination": {"namespace": namespace}}
    return make("argoproj.io/v1alpha1", "Application", f"argocd/{name}", spec=spec)


class Files(Repository):
    def holding(self, files):
        for name, content in ({"edge/gateway.yaml": GATEWAY} | files).items():
            if content is not None:
                self.write(name, content)
        return self

    def run(self, *argv, path="."):
        result = bordure(*argv, "-C", self.folder, "-f", path, "--format", "json")
        return json.loads(result.stdout) | {"exit": result.exit_code}

    def found(self, *argv):
        findings = self.run("check", *argv)["findings"]
        return [(e["severity"], e["code"], e["file"], e["line"]) for e in findings if e["code"] != "chart-substituted"]

    def backend(self, *argv, url=URL, **options):
        return [f"{each['service']}:{each['port']}" for each in self.run("explain", url, *argv, **options)["backends"]]


@pytest.fixture
def repository(tmp_path):
    return Files(tmp_path / "repository")


BASE = {"base/route.yaml": ROUTE, "base/kustomization.yaml": kustomization("route.yaml")}
WRONG = {"op": "replace", "path": "/spec/parentRefs/0/sectionName", "value": "nope"}
MERGED = ROUTE.partition("  hostnames")[0].replace("sectionName: http", "sectionName: nope")


def test_an_overlay_is_judged_and_its_base_is_not(repository):
    change = json.dumps([{"op": "replace", "path": "/spec/rules/0/backendRefs/0/port", "value": 81}])
    component = yaml.safe_dump(
        {
            "apiVersion": "kustomize.config.k8s.io/v1alpha1",
            "kind": "Component",
            "patches": [{"patch": change, "target": {"kind": "HTTPRoute"}}],
        }
    )
    overlay = kustomization("../base", namespace="shop", namePrefix="a-", components=["../port"])
    repository.holding(BASE | {"port/kustomization.yaml": component, "shop/kustomization.yaml": overlay})
    assert (repository.found(), repository.backend()) == ([], ["shop/web:81"])
    assert [each["name"] for each in repository.run("check")["routes"]] == ["a-web"]
    assert repository.backend("-f", "edge", path="shop/kustomization.yaml") == ["shop/web:81"]


@pytest.mark.parametrize(
    ("files", "place"),
    [
        (
            {
                "base/route.yaml": ROUTE.replace(": http}", ": nope}"),
                "shop/kustomization.yaml": kustomization("../base", namespace="shop"),
            },
            ("base/route.yaml", 6),
        ),
        (
            {
                "shop/patch.yaml": MERGED,
                "shop/kustomization.yaml": kustomization("../base", patches=[{"path": "patch.yaml"}]),
            },
            ("shop/patch.yaml", 6),
        ),
        (
            {
                "shop/patch.yaml": f"- {json.dumps(WRONG)}",
                "shop/kustomization.yaml": kustomization(
                    "../base", patches=[{"path": "patch.yaml", "target": {"name": "w.*"}}]
                ),
            },
            ("shop/patch.yaml", 1),
        ),
        (
            {
                "shop/kustomization.yaml": "resources: [../base]\npatches:\n- patch: |\n"
                + "".join(f"    {e}\n" for e in MERGED.splitlines())
            },
            ("shop/kustomization.yaml", 9),
        ),
    ],
    ids=["base", "merge patch", "JSON patch", "inline patch"],
)
def test_a_finding_points_to_the_line_that_set_the_field(repository, files, place):
    assert repository.holding(BASE | files).found() == [("error", "route-no-such-parent", *place)]


def test_flux_is_followed_with_its_namespace_patches_and_variables(repository):
    values = make("v1", "ConfigMap", "flux-system/vars", data={"DOMAIN": "example.org", "PORT": "8080"})
    build = {"substitute": {"APP": "cart"}, "substituteFrom": [{"kind": "ConfigMap", "name": "vars"}]}
    route = ROUTE.replace("[shop.example.org]", '["shop.${DOMAIN}"]').replace(
        "web, port: 80", '"${APP}-${V:=v1}", port: "${PORT}"'
    )
    syncs = [
        flux("apps", "./apps", targetNamespace="shop", postBuild=build),
        flux("edge", "./edge"),
        flux("vars", "vars"),
    ]
    repository.holding(
        {"flux/all.yaml": syncs, "apps/deep/route.yaml": route, "vars/vars.yaml": [values], "tests/route.yaml": MERGED}
    )
    assert repository.backend() == repository.backend(path="flux") == ["shop/cart-v1:8080"]
    assert repository.backend("--set", "APP=till") == ["shop/till-v1:8080"]
    assert repository.found() == [("warning", "not-rendered", "tests/route.yaml", None)]


def test_what_a_kustomization_does_not_list_is_named_and_not_judged(repository):
    files = {
        "flux.yaml": [flux("apps", "apps", targetNamespace="shop")],
        "apps/kustomization.yaml": kustomization("on.yaml"),
        "apps/on.yaml": ROUTE,
    }
    repository.holding(files | {"apps/off/kustomization.yaml": kustomization("r.yaml"), "apps/off/r.yaml": MERGED})
    (finding,) = repository.run("check")["findings"]
    assert finding["code"] == "not-rendered" and "apps/off" in finding["message"]


@pytest.mark.parametrize(
    "owner",
    [
        argo("shop", "shop", path="apps/shop", directory={"include": "{route.yaml,other.yaml}"}),
        *(
            make(
                "argoproj.io/v1alpha1",
                "ApplicationSet",
                "argocd/all",
                spec={
                    "generators": [generator],
                    "template": {"spec": argo("a", name, path=path, directory={"exclude": "old*"})["spec"]},
                },
            )
            for generator, name, path in [
                ({"git": {"directories": [{"path": "apps/*"}]}}, "{{ path.basename }}", "{{path}}"),
                ({"git": {"files": [{"path": "apps/**/route.yaml"}]}}, "{{.path.basename}}", "{{ .path.path }}"),
                ({"list": {"elements": [{"app": "shop"}]}}, "{{app}}", "apps/{{app}}"),
            ]
        ),
    ],
    ids=["Application", "directories", "files", "list"],
)
def test_argo_cd_is_followed(repository, owner):
    repository.holding({"argo/app.yaml": [owner], "apps/shop/route.yaml": ROUTE, "apps/shop/old.yaml": MERGED})
    assert repository.backend() == ["shop/web:80"]
    assert [each[:2] for each in repository.found()] == [("warning", "not-rendered")]


def test_a_folder_that_an_application_set_passes_over_is_not_deployed(repository):
    spec = {
        "generators": [{"git": {"files": [{"path": "apps/**/route.yaml"}]}}],
        "template": {"spec": argo("a", "shop", path="{{ .path.path }}")["spec"]},
    }
    owner = make("argoproj.io/v1alpha1", "ApplicationSet", "argocd/all", spec=spec)
    draft = ROUTE.replace("gateway.networking.k8s.io/v1", "gateway.networking.k8s.io/v1alpha2")
    repository.holding({"argo/app.yaml": [owner], "apps/shop/route.yaml": ROUTE, "apps/later/draft.yaml": draft})
    assert [each[:2] for each in repository.found()] == [("warning", "not-rendered")]


VALUES = "kubeProxyReplacement: true\ngatewayAPI:\n  enabled: true\n  enableALPN: true\n"
RELEASE = {
    "chart": {"spec": {"chart": "cilium", "version": "1.19.6"}},
    "valuesFrom": [{"kind": "ConfigMap", "name": "v"}],
}


@pytest.mark.parametrize(
    "files",
    [
        {
            "cilium/release.yaml": [
                make("helm.toolkit.fluxcd.io/v2", "HelmRelease", "kube-system/cilium", spec=RELEASE)
            ],
            "cilium/kustomization.yaml": kustomization(
                "release.yaml",
                configMapGenerator=[
                    {
                        "name": "v",
                        "namespace": "kube-system",
                        "files": ["values.yaml"],
                        "options": {"disableNameSuffixHash": True},
                    }
                ],
            ),
        },
        {
            "app.yaml": [
                argo(
                    "c",
                    "kube-system",
                    chart="cilium",
                    targetRevision="1.19.6",
                    helm={"valueFiles": ["$values/cilium/values.yaml"]},
                )
            ]
        },
        {
            "cilium/kustomization.yaml": kustomization(
                helmCharts=[{"name": "cilium", "version": "1.19.6", "valuesFile": "values.yaml"}]
            )
        },
    ],
    ids=["Flux", "Argo CD", "kustomize"],
)
def test_ciliums_version_and_values_are_read(repository, files):
    listeners = make(
        API,
        "ListenerSet",
        "gateway/more",
        spec={"parentRef": {"name": "edge"}, "listeners": [{"name": "a", "port": 81, "protocol": "HTTP"}]},
    )
    found = repository.holding(files | {"cilium/values.yaml": VALUES, "edge/set.yaml": [listeners]}).found()
    assert ("error", "unknown-helm-value", "cilium/values.yaml", 4) in found
    assert "feature-unsupported" in [each[1] for each in found], "1.19 has no ListenerSets"


def overlays(folder):
    def overlay(name, domain):
        patch = json.dumps([{"op": "replace", "path": "/spec/hostnames/0", "value": f"shop.{domain}"}])
        return kustomization("../../base", namespace=name, patches=[{"patch": patch, "target": {"kind": "HTTPRoute"}}])

    return BASE | {
        f"{folder}/{name}/kustomization.yaml": overlay(name, domain)
        for name, domain in (("prod", "example.org"), ("lab", "lab.test"))
    }


def test_two_clusters_are_judged_apart(repository):
    report = repository.holding(overlays("overlays")).run("check")
    assert (report["clusters"], report["judged"]) == (["lab", "prod"], {"Gateway": 2, "HTTPRoute": 2})
    assert [(each["message"][:7], each["file"]) for each in report["findings"]] == [
        ("in lab:", "overlays/lab/kustomization.yaml")
    ]
    assert (repository.found("--cluster", "prod"), repository.backend()) == ([], ["prod/web:80"])
    assert bordure("check", "-C", repository.folder, "-f", ".", "--cluster", "x").exit_code == 2


def test_a_chosen_cluster_is_not_blamed_for_anothers_files(repository):
    lab = {
        "clusters/lab/a.yaml": ROUTE,
        "clusters/lab/b.yaml": ROUTE.replace("shop.example.org", '"${HOST}"'),
        "clusters/lab/broken/kustomization.yaml": kustomization("absent.yaml"),
    }
    repository.holding(lab | {"clusters/prod/a.yaml": ROUTE})
    of_lab = {"duplicate-object", "variable-unknown", "kustomization-failed"}
    assert of_lab <= {each[1] for each in repository.found("--cluster", "lab")}
    assert repository.found("--cluster", "prod") == []


def test_two_forms_of_one_gateway_are_two_clusters_whatever_their_folders(repository):
    files = {
        "edge/gateway.yaml": None,
        "paris/edge.yaml": GATEWAY,
        "lyon/edge.yaml": GATEWAY.replace("name: http", "name: web"),
    }
    repository.holding(files | {"paris/apps/route.yaml": ROUTE, "lyon/route.yaml": ROUTE.replace(": http}", ": web}")})
    assert (repository.run("check")["clusters"], repository.found()) == (["lyon", "paris"], [])


def test_diff_builds_both_sides_and_follows_what_lies_outside_the_path(repository):
    repository.holding(overlays("overlays")).commit()
    repository.write("base/route.yaml", ROUTE.replace("port: 80", "port: 81"))
    changes = sentences(repository.diff("-f", "overlays", "-f", "edge", exit_code=1), "requests")
    assert changes == [f"GET {URL} in prod changes backend"]


@pytest.mark.parametrize(
    ("listener", "host", "section", "codes"),
    [
        ("*.${DOMAIN}", "shop.${DOMAIN}", "nope", ["route-no-such-parent"]),
        ("api.${DOMAIN}", "shop.${DOMAIN}", "http", ["route-no-common-hostname"]),
        ("*.${DOMAIN}", "shop.example.org", "http", []),
        ("*.example.org", "${HOST}", "http", []),
        ("*.example.org", "shop.example.org", "${LISTENER}", []),
    ],
)
def test_an_unknown_variable_proves_nothing_and_hides_nothing_else(repository, listener, host, section, codes):
    gateway = GATEWAY.replace("*.example.org", listener) + '  addresses: [{value: "${IP}"}]\n'
    route = (
        ROUTE.replace("shop.example.org", f'"{host}"')
        .replace(": http}", f': "{section}"}}')
        .replace("port: 80", 'port: "${PORT}"')
    )
    findings = repository.holding({"edge/gateway.yaml": gateway, "route.yaml": route}).run("check")["findings"]
    assert [each["code"] for each in findings] == ["variable-unknown", *codes]
    assert "var-" not in json.dumps(findings)


@pytest.fixture
def server():
    """A server on loopback, and the paths that it was asked for."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as own:
        threading.Thread(target=own.serve_forever, args=(0.05,)).start()
        yield f"http://127.0.0.1:{own.server_port}", asked
        own.shutdown()


def test_nothing_is_fetched_and_nothing_of_the_repository_is_run(repository, server):
    url, asked = server
    script = repository.write("shop/plugin.sh", f"#!/bin/sh\ntouch {repository.folder}/ran\n")
    script.chmod(0o755)
    function = {"config.kubernetes.io/function": "exec: {path: ./plugin.sh}"}
    plugin = {"apiVersion": "example.org/v1", "kind": "Secrets", "metadata": {"name": "a", "annotations": function}}
    builtin = {"apiVersion": "builtin", "kind": "PatchTransformer", "metadata": {"name": "a"}, "PATH": f"{url}/builtin"}
    remote = {
        "Resources": ["../base", f"{url}/crds.yaml", f"{url}/own/base.git//deploy?ref=v1"],
        "namespace": "shop",
        "generators": ["plugin.yaml"],
        "validators": [yaml.safe_dump(builtin)],
        "configMapGenerator": [{"name": "a", "files": [f"a={url}/file"]}],
        "patches": [{"patch": json.dumps(make("v1", "Service", "theirs", spec={}))}],
        "openapi": {"path": f"{url}/openapi"},
        "helmCharts": [{"name": "web", "repo": url}],
    }
    repository.holding(BASE | {"shop/plugin.yaml": [plugin], "shop/kustomization.yaml": yaml.safe_dump(remote)})
    (finding,) = repository.run("check")["findings"]
    assert all(each in finding["message"] for each in ("3 remote bases", "2 plugins", "1 Helm chart")), finding
    assert repository.backend() == ["shop/web:80"]
    assert asked == [] and not (repository.folder / "ran").exists()


def test_settings_for_a_remote_bases_objects_do_not_cost_the_others(repository):
    def copying(kind, name):
        target = {"select": {"kind": "HTTPRoute"}, "fieldPaths": ["spec.rules.0.backendRefs.0.name"]}
        return {"source": {"kind": kind, "name": name}, "targets": [target]}

    settings = {"replicas": [{"name": "theirs", "count": 2}], "replacements": [{"path": "copy.yaml"}]}
    files = {
        "shop/kustomization.yaml": kustomization("../base", "cart.yaml", "https://git.test/a/b?ref=v1", **settings),
        "shop/cart.yaml": [make("v1", "Service", "default/cart", spec={"ports": [{"port": 80}]})],
        "shop/copy.yaml": json.dumps([copying("Service", "cart"), copying("Deployment", "theirs")]),
    }
    assert repository.holding(BASE | files).backend() == ["default/cart:80"]


def test_a_broken_file_that_its_kustomization_does_not_list_is_no_finding(repository):
    assert repository.holding(BASE | {"base/notes.yaml": "a: [", "notes.yaml": "a: ["}).found() == [
        ("warning", "bad-syntax", "notes.yaml", 2)
    ]


def test_a_file_outside_the_repository_is_not_read(repository, tmp_path):
    (tmp_path / "route.yaml").write_text(ROUTE)
    repository.holding({"shop/kustomization.yaml": kustomization("../../route.yaml")})
    assert repository.found() == [("warning", "kustomization-failed", "shop/kustomization.yaml", 2)]


@pytest.fixture
def unpacked(tmp_path):
    """A folder without git, which has a stranger's files under `theirs`."""
    folder = Files(tmp_path / "home")
    shutil.rmtree(folder.folder / ".git")
    mine = {
        "mine/route.yaml": ROUTE.replace("shop.", "private."),
        "mine/kustomization.yaml": kustomization("route.yaml"),
    }
    return folder.holding(mine | {"theirs/gateway.yaml": GATEWAY})


@pytest.mark.parametrize(
    ("name", "content", "given", "words"),
    [
        ("a/kustomization.yaml", kustomization("../../mine"), "theirs", "../../mine lies outside"),
        ("a/kustomization.yaml", kustomization("../../mine/route.yaml"), "theirs", "route.yaml lies outside"),
        ("link.yaml", None, "theirs", "1 outward link (theirs/link.yaml)"),
        ("kustomization.yaml", None, "theirs", "1 outward link (theirs/kustomization.yaml)"),
        ("flux.yaml", [flux("a", "./mine")], "theirs", "flux-system/a at ./mine"),
        ("../flux.yaml", [flux("a", "./mine")], "flux.yaml", "flux-system/a at ./mine"),
    ],
    ids=["base", "file", "link", "linked kustomization", "Flux", "beside a file"],
)
def test_without_git_nothing_outside_the_given_paths_is_read(unpacked, name, content, given, words):
    if content:
        unpacked.write(f"theirs/{name}", content)
    else:
        (unpacked.folder / "theirs" / name).symlink_to("../mine/route.yaml")
    said = str(unpacked.run("check", path=given))
    assert words in said and "private" not in said and "HTTPRoute" not in said


def test_a_home_folder_under_git_is_not_a_strangers_repository(unpacked, monkeypatch):
    monkeypatch.setenv("HOME", str(unpacked.folder))
    unpacked.git("init")
    unpacked.write("theirs/a/kustomization.yaml", kustomization("../../mine"))
    assert "../../mine lies outside" in str(unpacked.run("check", path="theirs"))


def test_without_git_an_overlay_may_include_the_base_beside_it(unpacked):
    unpacked.holding(overlays("overlays"))
    assert unpacked.backend("-f", "edge", path="overlays/prod") == ["prod/web:80"]
    assert "../../base lies outside" in str(unpacked.run("check", "--fetch", path="overlays/prod"))


def test_a_deployed_kustomization_that_cannot_be_built_is_an_error(repository):
    twice = {"shop/kustomization.yaml": kustomization("../base", "route.yaml"), "shop/route.yaml": ROUTE}
    (finding,) = repository.holding(BASE | twice | {"flux.yaml": [flux("shop", "shop")]}).run("check")["findings"]
    assert (finding["severity"], finding["file"]) == ("error", "shop/kustomization.yaml")
    assert "already registered" in finding["message"] and "staged" not in finding["message"]


def test_a_loop_is_refused(repository):
    repository.holding({"a/kustomization.yaml": kustomization("../b"), "b/kustomization.yaml": kustomization("../a")})
    report = repository.run("check")
    assert (report["exit"], [each["code"] for each in report["findings"]]) == (2, ["kustomization-loops"])
    assert "a -> b -> a" in report["findings"][0]["message"]


@pytest.mark.parametrize(("levels", "copies"), [(staging.MAX_DEPTH + 2, 1), (manifests.MAX_OBJECTS.bit_length(), 2)])
def test_bases_that_nest_or_multiply_past_the_limits_are_refused_unbuilt(repository, levels, copies):
    chain = {
        f"k{n:03}/kustomization.yaml": kustomization(*[f"../k{n + 1:03}" if n < levels else "../base"] * copies)
        for n in range(levels + 1)
    }
    report = repository.holding(BASE | chain).run("check")
    assert (report["exit"], [each["code"] for each in report["findings"]]) == (2, ["input-too-large"])


def test_a_broken_route_file_is_not_passed_over_and_the_rest_is_judged(repository):
    repository.holding({"a.yaml": ROUTE + "  - {", "b.yaml": MERGED, "ansible/c.yaml": "a: {{ x }}: {{"})
    assert [each[:2] for each in repository.found()] == [
        ("error", "bad-syntax"),
        ("warning", "not-rendered"),
        ("error", "route-no-such-parent"),
    ]
    assert [repository.run(*each)["exit"] for each in (["check"], ["explain", URL], ["check", "--exclude", "a.*"])] == [
        2,
        2,
        1,
    ]


def test_without_kustomize_an_error_is_only_a_warning(repository, monkeypatch):
    repository.holding(
        BASE | {"base/route.yaml": MERGED, "shop/kustomization.yaml": kustomization("../base", namespace="a")}
    )
    monkeypatch.setenv("PATH", "")
    assert [each[:2] for each in repository.found()] == [
        ("warning", "not-rendered"),
        ("warning", "route-no-such-parent"),
    ]


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ([make("v1", "Service", "default/cart")], ["backend-missing"]),
        ([make("v1", "Service", "default/cart"), OPERATED], []),
        ([make("v1", "Service", "default/webb"), OPERATED], ["backend-missing"]),
        ([make("v1", "Service", "other/cart")], []),
    ],
)
def test_files_never_prove_that_a_service_is_missing(repository, other, expected):
    assert [each[:2] for each in repository.holding({"r.yaml": ROUTE, "s.yaml": other}).found()] == [
        ("warning", code) for code in expected
    ]
