"""Charts, rendered by the real helm, and downloads from a server on loopback."""

import functools
import hashlib
import http.server
import io
import json
import os
import tarfile
import threading

import pytest
import yaml

from bordure import upstream
from bordure.cli.inputs import FileOptions
from bordure.kube.version import Version
from bordure.sources import capabilities, charts, kustomize, results
from bordure.upstream import helm, ranges
from tests.manifests import make
from tests.unit.diff.repository import Repository, bordure, sentences

from .test_repository import ROUTE, URL, Files, argo, flux, kustomization

pytestmark = pytest.mark.usefixtures("kustomize", "cache")

TEMPLATE = """\
apiVersion: gateway.networking.k8s.io/{{ ternary "v1" "v1alpha2" (.Capabilities.APIVersions.Has "gateway.networking.k8s.io/v1/HTTPRoute") }}
kind: HTTPRoute
metadata:
  name: {{ .Release.Name }}
  labels:
spec:
  parentRefs: [{name: edge, namespace: gateway, sectionName: {{ .Values.route.sectionName }} }]
  hostnames: [{{ tpl .Values.route.host . | quote }}]
  rules: [{backendRefs: [{name: {{ .Release.Name }}, port: {{ .Values.port }} }]}]
"""  # noqa: E501
DEFAULTS = 'port: 80\nroute: {sectionName: http, host: "shop.example.org"}\n'


def chart(folder, version="1.2.3", name="web", **more):
    about = {"apiVersion": "v2", "name": name, "version": version, **more}
    files = {"Chart.yaml": yaml.safe_dump(about), "values.yaml": DEFAULTS, "templates/route.yaml": TEMPLATE}
    return {f"{folder}/{path}": text for path, text in files.items()}


def wrapper(url):
    about = {"apiVersion": "v2", "name": "all", "version": "1.0.0"}
    return yaml.safe_dump(about | {"dependencies": [{"name": "web", "version": "1.2.3", "repository": url}]})


def packed(files):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            (member := tarfile.TarInfo(name)).size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return stream.getvalue()


def release(name="web", version="1.2.3", kind="HelmRepository", **spec):
    wanted = {"chart": name, "version": version, "sourceRef": {"kind": kind, "name": "charts"}}
    return make("helm.toolkit.fluxcd.io/v2", "HelmRelease", "shop/store", spec={"chart": {"spec": wanted}, **spec})


def source(kind, **spec):
    return make("source.toolkit.fluxcd.io/v1", kind, "shop/charts", spec=spec)


LOCAL = functools.partial(release, "./charts/web", kind="GitRepository")


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    folder, digests = tmp_path_factory.mktemp("cache"), upstream.cache_folder() / "digests"
    if digests.is_dir():  # They take seconds to make.
        (folder / "digests").symlink_to(digests)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(upstream, "cache_folder", lambda: folder)
        yield


@pytest.fixture
def repository(tmp_path):
    return Files(tmp_path / "repository")


@pytest.fixture
def mirrored(tmp_path, monkeypatch):
    """A mirror with two versions of the chart. The newer one's port is 90."""
    for version, port in (("1.2.3", "80"), ("1.10.0", "90")):
        (folder := tmp_path / "mirror/web" / version).mkdir(parents=True)
        files = chart("web", version) | {"web/values.yaml": DEFAULTS.replace("80", port)}
        (folder / f"web-{version}.tgz").write_bytes(packed(files))
    monkeypatch.setenv("BORDURE_MIRROR", str(tmp_path / "mirror"), prepend=os.pathsep)


@pytest.fixture
def site(tmp_path):
    """A web server on loopback: its URL, its folder, and the paths that it was asked for."""
    asked = []
    (folder := tmp_path / "site").mkdir()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def guess_type(self, path):
            return "application/vnd.oci.image.manifest.v1+json" if "/manifests/" in path else "text/plain"

        def log_message(self, *arguments):
            asked.append(self.path)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield f"http://127.0.0.1:{server.server_port}", folder, asked
        server.shutdown()


def messages(repository, *argv):
    return "\n".join(each["message"] for each in repository.run("check", *argv)["findings"])


PORT = {"op": "replace", "path": "/spec/rules/0/backendRefs/0/port", "value": 81}
PATCHES = [{"patch": json.dumps([PORT]), "target": {"kind": "HTTPRoute"}}]
VALUES = make("v1", "ConfigMap", "shop/values", data={"values.yaml": "port: 81", "port": "81"})
FROM_MAP = {"kind": "ConfigMap", "name": "values"}
PARAMETER = {"parameters": [{"name": "port", "value": "81"}], "values": "port: 82"}
IN_KUSTOMIZE = {"name": "web", "version": "1.2.3", "releaseName": "store"}


@pytest.mark.parametrize(
    ("files", "backend"),
    [
        ({"a.yaml": [release(valuesFrom=[FROM_MAP]), VALUES]}, "shop/store:81"),
        (
            {"a.yaml": [release(valuesFrom=[FROM_MAP | {"valuesKey": "port", "targetPath": "port"}]), VALUES]},
            "shop/store:81",
        ),
        ({"a.yaml": [release(version="1.x", targetNamespace="till")]}, "till/till-store:90"),
        ({"a.yaml": [release(postRenderers=[{"kustomize": {"patches": PATCHES}}])]}, "shop/store:81"),
        ({"a.yaml": [LOCAL(releaseName="own")], **chart("charts/web")}, "shop/own:80"),
        ({"a.yaml": [argo("store", "shop", chart="web", targetRevision="1.2.3", helm=PARAMETER)]}, "shop/store:81"),
        (
            {
                "a.yaml": [argo("store", "shop", path="all")],
                "all/Chart.yaml": wrapper("https://charts.invalid"),
                "all/values.yaml": "web: {port: 81}",
            },
            "shop/store:81",
        ),
        (
            {"a.yaml": [argo("store", "shop", path="all")], "all/Chart.yaml": wrapper("file://../lib"), **chart("lib")},
            "shop/store:80",
        ),
        (
            {"shop/kustomization.yaml": kustomization(namespace="shop", helmCharts=[IN_KUSTOMIZE], patches=PATCHES)},
            "shop/store:81",
        ),
        (
            {
                "apps/Chart.yaml": "{apiVersion: v2, name: apps, version: 1.0.0}",
                "apps/templates/store.yaml": yaml.safe_dump(argo("store", "shop", path="web")),
                **chart("web"),
            },
            "shop/store:80",
        ),
    ],
    ids=["valuesFrom", "targetPath", "range", "patch", "local", "Argo CD", "wrapper", "file", "kustomize", "apps"],
)
def test_a_chart_is_rendered_as_its_tool_would(repository, mirrored, files, backend):
    report = repository.holding(files).run("explain", URL)
    assert [f"{each['service']}:{each['port']}" for each in report["backends"]] == [backend]
    assert report["lost"] == [] and "Helm chart" not in str(report["assumptions"]), "It is rendered once."


def test_a_finding_points_at_the_value_and_nothing_counts_as_unrendered(repository, mirrored):
    text = yaml.safe_dump(release(values={"other": "nope", "route": {"sectionName": "nope"}}))
    line = text.splitlines().index("      sectionName: nope") + 1
    assert repository.holding({"a.yaml": text}).found() == [("error", "route-no-such-parent", "a.yaml", line)]


def test_diff_renders_the_commits_own_chart(repository):
    repository.holding({"a.yaml": [LOCAL()], **chart("charts/web")}).commit()
    repository.write("charts/web/values.yaml", DEFAULTS.replace("80", "81"))
    assert sentences(repository.diff("-f", "a.yaml", "-f", "edge"), "requests") == [f"GET {URL} changes backend"]


@pytest.mark.parametrize(("more", "codes"), [({}, []), ({"controllerName": "b.test/b"}, ["duplicate-object"])])
def test_a_class_that_a_chart_makes_too_is_a_duplicate_only_if_it_acts_otherwise(repository, more, codes):
    own = make("gateway.networking.k8s.io/v1", "GatewayClass", "other", spec={"controllerName": "a.test/a"})
    theirs = yaml.safe_dump(own | {"spec": own["spec"] | {"description": "The default."} | more})
    repository.holding({"a.yaml": [LOCAL(), own], **chart("charts/web"), "charts/web/templates/class.yaml": theirs})
    assert [each[1] for each in repository.found()] == codes


def test_an_unknown_variable_in_the_values_is_a_placeholder(repository, mirrored):
    owner = flux("shop", "shop", postBuild={"substitute": {"A": "a"}})
    repository.holding({"flux.yaml": [owner], "shop/a.yaml": [release(values={"route": {"host": "shop.${DOMAIN}"}})]})
    assert [each[:2] for each in repository.found()] == [("warning", "variable-unknown")]
    assert repository.backend("--set", "DOMAIN=example.org") == ["shop/store:80"]


def test_unread_values_prove_no_error_and_keep_the_host_out_of_an_import(repository, mirrored):
    secret = [{"kind": "Secret", "name": "values"}]
    repository.holding({"a.yaml": [release(valuesFrom=secret, values={"route": {"sectionName": "nope"}})]})
    assert [each[:2] for each in repository.found()] == [
        ("warning", "not-rendered"),
        ("warning", "route-no-such-parent"),
    ]
    report = repository.holding({"a.yaml": [release(valuesFrom=secret)]}).run("import", "--stack", "s")
    assert report["hosts"]["leftOut"] == ["shop.example.org"] and "with all its values" in str(report["findings"])


def test_a_service_that_the_chart_does_not_make_is_missed(repository):
    service = yaml.safe_dump(make("v1", "Service", "shop/store-app", spec={"ports": [{"port": 80}]}))
    repository.holding({"a.yaml": [LOCAL()], **chart("charts/web"), "charts/web/templates/service.yaml": service})
    assert "Service shop/store is not in the input" in messages(repository)


def test_an_absent_chart_is_not_taken_for_no_chart(repository):
    values = {"route": {"main": {"hostnames": ["{{ .Release.Name }}.example.org"]}}}
    parameters = {"parameters": [{"name": "ingress.hosts[0]", "value": "till.example.org"}]}
    absent = [release("absent", values=values), argo("till", "shop", chart="absent", helm=parameters)]
    repository.holding({"a.yaml": absent, "route.yaml": ROUTE}).commit()
    assert repository.run("explain", "http://store.example.org/")["outcome"] == "unknown"
    said = bordure("diff", "HEAD", "-C", repository.folder, "-f", ".").stdout
    assert "No traffic changes" not in said and "not compared" in said
    said = str(repository.run("import", "--stack", "s")["findings"])
    assert "store.example.org is not imported" in said and "till.example.org is not imported" in said


def test_import_does_not_advise_deleting_a_gateway_that_an_absent_chart_may_use(repository):
    report = repository.holding({"a.yaml": [release("absent")], "route.yaml": ROUTE}).run("import", "--stack", "s")
    (fix,) = (each["fix"] for each in report["findings"] if "replace those of the input" in each["message"])
    assert fix.startswith("What was not rendered may need the old ones")


def test_helms_own_complaint_is_passed_on(repository):
    repository.holding(
        {"a.yaml": [LOCAL()], **chart("charts/web"), "charts/web/templates/a.yaml": '{{ fail "no key" }}'}
    )
    (finding,) = (each for each in repository.run("check")["findings"] if each["code"] == "chart-failed")
    assert finding["message"].endswith("no key") and finding["file"] == "a.yaml"


def test_a_chart_reaches_nothing_outside_itself(repository, site, tmp_path, monkeypatch):
    url, _, asked = site
    cluster = {"clusters": [{"name": "c", "cluster": {"server": url}}], "current-context": "c"}
    (tmp_path / "config").write_text(json.dumps(cluster | {"contexts": [{"name": "c", "context": {"cluster": "c"}}]}))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    prying = '{{ if or (lookup "v1" "Secret" "" "") (getHostByName "localhost") }}{{ fail "it saw" }}{{ end }}'
    more = {
        "charts/web/templates/a.yaml": prying,
        "charts/web/values.schema.json": json.dumps({"$ref": f"{url}/schema"}),
    }
    repository.holding({"a.yaml": [LOCAL()], **chart("charts/web"), **more})
    os.mkfifo(repository.folder / "charts/web/templates/pipe.yaml")
    assert (repository.backend(), asked) == (["shop/store:80"], [])


@pytest.mark.parametrize("target", ["outside/secret", "repository/.git/config"])
def test_a_link_out_of_the_repository_is_refused(repository, tmp_path, target):
    Repository(tmp_path / "outside").write("secret", "a: b")
    repository.holding({"a.yaml": [LOCAL()], **chart("charts/web")})
    (repository.folder / "charts/web/stolen").symlink_to(tmp_path / target)
    (repository.folder / "link.yaml").symlink_to(tmp_path / target)
    said = messages(repository)
    assert "stolen lies outside the repository" in said and "1 outward link" in said


@pytest.mark.parametrize(
    ("url", "words"), [("file://../../outside", "is not in the repository"), ("file://.", "each other")]
)
def test_a_dependency_stays_within_the_repository(repository, tmp_path, url, words):
    Files(tmp_path / "outside").holding(chart("."))
    assert words in messages(repository.holding({"all/Chart.yaml": wrapper(url)}))


def test_a_named_pipe_does_not_hang_the_run(repository):
    entry = {"name": "absent", "valuesFile": "values.yaml"}
    repository.holding({"route.yaml": ROUTE, "shop/kustomization.yaml": kustomization(helmCharts=[entry])})
    for name in ("pipe.yaml", "Chart.yaml", "shop/values.yaml"):
        os.mkfifo(repository.folder / name)
    assert repository.backend() == ["default/web:80"]


def publish(folder, archive, name="web"):
    (folder / "web.tgz").write_bytes(archive)
    entry = {"apiVersion": "v2", "name": name, "version": "1.2.3", "urls": ["web.tgz"]}
    (folder / "index.yaml").write_text(yaml.safe_dump({"apiVersion": "v1", "entries": {name: [entry]}}))


def test_fetch_downloads_from_an_http_repository_and_only_for_that_address(repository, site):
    url, folder, asked = site
    publish(folder, packed(chart("web")))
    repository.holding({"a.yaml": [release(version="^1.0.0"), source("HelmRepository", url=url)]})
    assert (repository.backend(), asked) == ([], [])
    assert repository.backend("--fetch") == ["shop/store:80"]
    asked.clear()
    assert (repository.backend(), asked) == (["shop/store:80"], [])
    repository.holding({"a.yaml": [release(version="^1.0.0"), source("HelmRepository", url=f"{url}/other")]})
    assert repository.backend() == []
    assert f"cannot download web from {url}/other" in messages(repository, "--fetch")


def test_an_archive_cannot_write_outside_itself(repository, site):
    url, folder, _ = site
    publish(folder, packed(chart("web") | {"web/../../escaped": "a"}))
    repository.holding({"a.yaml": [release(), source("HelmRepository", url=url)]})
    assert "illegally references parent directory" in messages(repository, "--fetch")


def test_fetch_downloads_from_an_oci_registry(repository, site):
    url, folder, _ = site

    def stored(kind, content, media_type):
        (path := folder / "v2/team/web" / kind).mkdir(parents=True, exist_ok=True)
        (path / (digest := f"sha256:{hashlib.sha256(content).hexdigest()}")).write_bytes(content)
        return {"mediaType": media_type, "digest": digest, "size": len(content)}

    config = stored("blobs", b'{"name": "web", "version": "1.2.3"}', "application/vnd.cncf.helm.config.v1+json")
    layer = stored("blobs", packed(chart("web")), "application/vnd.cncf.helm.chart.content.v1.tar+gzip")
    manifest = json.dumps({"schemaVersion": 2, "config": config, "layers": [layer]}).encode()
    stored("manifests", manifest, "")
    (folder / "v2/team/web/manifests/1.2.3").write_bytes(manifest)
    registry = source(
        "OCIRepository", url=f"{url.replace('http', 'oci')}/team/web", ref={"tag": "1.2.3"}, insecure=True
    )
    owner = release() | {"spec": {"chartRef": {"kind": "OCIRepository", "name": "charts"}}}
    assert repository.holding({"a.yaml": [owner, registry]}).backend("--fetch") == ["shop/store:80"], messages(
        repository, "--fetch"
    )


def test_fetch_downloads_remote_bases_which_cannot_read_the_repository(repository, site):
    url, folder, asked = site
    (folder / "service.yaml").write_text(json.dumps(make("v1", "Service", "shop/web", spec={"ports": [{"port": 81}]})))
    vendor = Repository(folder / "vendor")
    vendor.write("deploy/kustomization.yaml", kustomization("route.yaml"))
    vendor.write("deploy/route.yaml", ROUTE)
    vendor.write("prying/kustomization.yaml", kustomization(str(repository.folder / "edge/gateway.yaml")))
    vendor.commit()
    vendor.git("update-server-info")
    bases = (f"{url}/vendor/.git//deploy?ref=main", f"{url}/service.yaml")
    repository.holding({"shop/kustomization.yaml": kustomization(*bases, namespace="shop")})
    expected = [("error", "backend-port-missing", f"{url}/vendor/.git/deploy/route.yaml", 10)]
    assert repository.found("--fetch") == expected
    asked.clear()
    assert (repository.found(), asked) == (expected, [])
    repository.holding({"shop/kustomization.yaml": kustomization(bases[0].replace("deploy", "prying"))})
    assert "gateway.yaml is not in the repository" in messages(repository)


@pytest.fixture
def runs(monkeypatch):
    """The programs that were started to build or render."""
    started, run = [], helm.subprocess.run
    spy = lambda argv, **options: started.append(argv[0]) or run(argv, **options)  # noqa: E731
    monkeypatch.setattr(kustomize.subprocess, "run", spy)
    return started


def test_only_what_changed_is_built_again_and_the_cache_shows_no_value(repository, runs):
    files = {"a.yaml": [LOCAL(values={"port": 7001})], **chart("charts/web")}
    for name in "abc":  # Each has the same objects, which would clash in a plain joint build.
        files |= {
            f"{name}/kustomization.yaml": kustomization("../base", namespace="cached", commonAnnotations={name: name})
        }
    repository.holding(files | {"base/kustomization.yaml": kustomization("a.yaml"), "base/a.yaml": [VALUES]})
    runs.clear()
    assert (repository.backend(), runs) == (["shop/store:7001"], ["kubectl", "helm"])
    assert (repository.backend(), runs[2:]) == (["shop/store:7001"], [])
    repository.write("charts/web/templates/route.yaml", TEMPLATE.replace("{{ .Values.port }}", "7002"))
    assert (repository.backend(), runs[2:]) == (["shop/store:7002"], ["helm"])
    results.store(key := results.key("helm", "a secret input"), "hunter2")
    assert results.load(key) == "hunter2"
    stolen = results._path(key).read_bytes()
    results._path(other := results.key("helm", "a guess")).write_bytes(stolen)
    assert results.load(other) is None


def test_a_joint_build_gives_what_each_would_alone(repository):
    paths = [{"path": "/", "pathType": "Prefix", "backend": {"service": {"name": "web", "port": {"number": 80}}}}]
    spec = {"ingressClassName": "nginx", "rules": [{"host": "shop.example.org", "http": {"paths": paths}}]}
    objects = [make("networking.k8s.io/v1", "Ingress", "shop/web", spec=spec), make("v1", "Service", "shop/web")]
    files = {
        "renamed/kustomization.yaml": kustomization("a.yaml", namePrefix="new-"),
        "renamed/a.yaml": objects,
        "plain/a.yaml": ROUTE.replace("shop.", "plain."),
        "plain/kustomization.yaml": kustomization("a.yaml", namespace="plain"),
    }
    assert repository.holding(files).backend(url=URL) == ["shop/new-web:80"]
    twice = {"twice/kustomization.yaml": kustomization("a.yaml", "../plain/a.yaml"), "twice/a.yaml": ROUTE}
    repository.holding(twice | {"plain/kustomization.yaml": kustomization("a.yaml", namespace="other")})
    report = repository.run("explain", "http://plain.example.org/")
    assert report["route"] == "other/web" and "already registered" in str(report["assumptions"])


@pytest.mark.parametrize(
    ("wanted", "admitted"),
    [
        ("1.2.3", "1.2.3"),
        ("", "0.2.1 0.3.0 1.2.3 1.3.0 2.0.0"),
        ("1.x", "1.2.3 1.3.0"),
        ("~1.2.0", "1.2.3"),
        ("^0.2.0", "0.2.1"),
        ("^1.2.4 || 2", "1.3.0 2.0.0"),
        (">= 0.3.0, <2", "0.3.0 1.2.3 1.3.0"),
        ("0.3 - 1.2", "0.3.0 1.2.3"),
        ("latest", ""),
    ],
)
def test_ranges(wanted, admitted):
    versions = ["0.2.1", "0.3.0", "1.2.3", "1.3.0", "2.0.0", "2.1.0-rc.1"]
    assert [version for version in versions if ranges.admits(wanted, version)] == admitted.split()


def test_charts_are_told_the_kinds_of_the_clusters_gateway_api_and_crds():
    crd = {"group": "a.test", "names": {"kind": "A"}, "versions": [{"name": "v2", "served": True}, {"name": "v1"}]}
    old, new = (
        capabilities.api_versions([{"kind": "CustomResourceDefinition", "spec": crd}], Version(1, minor, 1))
        for minor in (4, 6)
    )
    tcp = [[name.split("/")[1] for name in served if name.endswith("TCPRoute")] for served in (old, new)]
    assert (tcp, [name for name in new if name.startswith("a.test")]) == (
        [["v1alpha2"], ["v1"]],
        ["a.test/v2", "a.test/v2/A"],
    )


def test_a_list_that_a_chart_makes_is_opened(repository):
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": [yaml.safe_load(ROUTE)]})
    repository.holding({"a.yaml": [LOCAL()], **chart("charts/web"), "charts/web/templates/route.yaml": listed})
    assert repository.backend() == ["shop/web:80"]


def test_a_chart_whose_links_multiply_its_size_is_refused(repository, monkeypatch):
    monkeypatch.setattr(charts, "MAX_BYTES", 5000)
    repository.holding({"a.yaml": [LOCAL()], **chart("charts/web"), "filler": "a" * 2000})
    for name in "abc":
        (repository.folder / "charts/web" / name).symlink_to("../../filler")
    assert "with its dependencies, it has more than" in messages(repository)


def test_a_failure_of_kustomize_is_not_kept(repository, tmp_path, monkeypatch):
    (shim := tmp_path / "kustomize").write_text(f"#!/bin/sh\ncat {tmp_path}/output\n")
    shim.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    repository.holding({"shop/kustomization.yaml": kustomization("a.yaml"), "shop/a.yaml": ROUTE})
    assert "output: No such file" in messages(repository)
    (tmp_path / "output").write_text(ROUTE)
    assert repository.backend() == ["default/web:80"]


@pytest.mark.long
def test_of_two_remote_versions_of_the_gateway_api_the_newer_counts(repository):
    urls = (f"https://git.test/kubernetes-sigs/gateway-api/config/crd?ref=v1.{minor}.0" for minor in (9, 10))
    repository.holding({"crds/kustomization.yaml": kustomization(*urls)})
    assert FileOptions(repository.folder, ["."]).read_one()[0].gateway_api == "v1.10.0"
