"""What the state file holds of secrets, also after an upgrade, and the private root that it keeps."""

import base64
import json
import re
import subprocess
import tarfile

import pytest

from bench.projects import minimal_config, workload
from tests.data import CHECKOUT
from tests.project import PROGRAM

pytestmark = [pytest.mark.bench, pytest.mark.long]

STORED_IN_CLEAR = "6b677fe"
TOKEN = "Zq7Zq7Zq7%tok\"Wv3Wv3Wv3\\'"
SECRETS = {
    "apps.web.requestHeaders.set.x-key": TOKEN,
    "apps.admin.access.from[0]": "192.0.2.0/25",
    "apps.admin.access.from[1]": "203.0.113.0/24",
    "gateways.shared.annotations.note": "Kx9Kx9Kx9-note",
    "cilium.values.podAnnotations.note": "Kx9Kx9Kx9-value",
    "teams.shop.deployers[0].group": "Kx9Kx9Kx9-devs",
}
UP = ("up", "--yes", "--skip-preview")
TELLTALE = re.compile(r"Zq7Zq7Zq7|Wv3Wv3Wv3|Kx9Kx9Kx9|203\\*\.0\\*\.113")


def config():
    apps = {
        "web": {"to": "web:8080", "manifests": ["web.yaml"], "requestHeaders": {"set": {"x-key": "unset"}}},
        "admin": {"to": "web:8080", "access": {"from": ["198.51.100.1/32", "198.51.100.2/32"]}},
    }
    teams = {"shop": {"hosts": ["web.banc.test", "admin.banc.test"], "deployers": [{"group": "unset"}]}}
    routed = {name: app | {"team": "shop", "hosts": [f"{name}.banc.test"]} for name, app in apps.items()}
    return minimal_config(teams=teams, apps=routed)


def with_diff(project, *argv):
    """With this flag, Pulumi prints its diagnostics to standard error."""
    result = project.pulumi(*argv, "--diff")
    return result.stdout + result.stderr


def state_file(project):
    """The file itself, as the backend wrote it."""
    backend = project.run("sh", "-c", "printf %s $PULUMI_BACKEND_URL").stdout.removeprefix("file://")
    return project.run("sh", "-c", 'cat "$0"/.pulumi/stacks/*/banc.json', backend).stdout


def identities(project):
    made = (resource for resource in project.state() if resource["type"].startswith("kubernetes:"))
    kinds = "httproutes,gateways,configmaps,rolebindings,validatingadmissionpolicies,certificates"
    live = project.kubectl("get", kinds, "-A", "-l", "bordure/stack", "-o", "jsonpath={.items[*].metadata.uid}")
    return {resource["urn"]: resource["id"] for resource in made}, set(live.stdout.split())


def root_key(project):
    return project.get("secret", "bordure-ca-root", "cert-manager")["data"]["tls.key"]


def assert_serves(project):
    assert TOKEN in json.dumps(project.curl("https://web.banc.test/").echo["headers"]).encode().decode("unicode_escape")
    assert project.curl("https://admin.banc.test/").status == 200


def the_earlier_release_stores_secrets_in_clear(project, folder):
    archive = folder / "release.tar"
    subprocess.run(["git", "-C", CHECKOUT, "archive", "--output", archive, STORED_IN_CLEAR], check=True)
    with tarfile.open(archive) as source:
        source.extractall(folder, filter="data")
    (folder / "components").rename(folder / "pulumi_bordure")
    (project.folder / "__main__.py").write_text(f"import sys\nsys.path.insert(0, {str(folder)!r})\n{PROGRAM}")
    project.write("web.yaml", workload("web", "shop"))
    project.init(config())
    for path, value in SECRETS.items():
        project.pulumi("config", "set", "--secret", "--path", f"bordure:{path}", value)
    project.up()
    project.trust()
    assert {"Zq7Zq7Zq7", r"203\\.0\\.113"} <= set(TELLTALE.findall(state_file(project)))


def an_upgrade_encrypts_them_and_replaces_nothing(project):
    before = identities(project)
    (project.folder / "__main__.py").write_text(PROGRAM)
    said = with_diff(project, "preview") + with_diff(project, *UP)
    assert TELLTALE.findall(state_file(project)) == []
    after = identities(project)
    assert before[0].items() <= after[0].items() and before[1] <= after[1]
    assert_serves(project)

    said += project.up("--expect-no-changes") + with_diff(project, *UP, "--refresh")
    assert TELLTALE.findall(said + state_file(project)) == []
    key = root_key(project)
    assert key not in state_file(project) and base64.b64decode(key).split()[4].decode() not in state_file(project)


def a_changed_secret_reaches_the_cluster_and_no_output(project):
    project.pulumi("config", "set", "--secret", "--path", "bordure:apps.web.requestHeaders.set.x-key", f"{TOKEN}-next")
    project.pulumi("config", "set", "--secret", "--path", "bordure:cilium.values.podAnnotations.note", "Kx9Kx9Kx9-next")
    said = with_diff(project, "preview") + with_diff(project, *UP)
    assert "were not compared" in said and "No traffic changes" not in said
    assert TELLTALE.findall(said + state_file(project)) == []
    assert "-next" in project.curl("https://web.banc.test/").body


def a_route_of_the_gateway_that_is_encrypted_is_still_mended(project):
    before = project.get("httproute", "shared-redirect", "gateway")["spec"]
    edit = [{"op": "replace", "path": "/spec/rules/0/filters/0/requestRedirect/statusCode", "value": 302}]
    project.kubectl("patch", "httproute", "shared-redirect", "-n", "gateway", "--type=json", "-p", json.dumps(edit))
    assert "gateway/shared-redirect was edited outside this stack" in project.up()
    assert project.get("httproute", "shared-redirect", "gateway")["spec"] == before


def a_failed_gate_shows_and_saves_no_secret(project):
    file = project.folder / "Pulumi.banc.yaml"
    good = file.read_text()
    for path, value in {"gate.timeout": "5", "apps.web.probe.status": "418"}.items():
        project.pulumi("config", "set", "--path", f"bordure:{path}", value)
    project.pulumi("config", "set", "--secret", "--path", "bordure:apps.web.probe.path", "/Kx9Kx9Kx9%20a")
    said = project.failing_up()
    file.write_text(good)
    assert "probe, [secret] gets 200" in said and "holds a secret, so it was not saved" in said
    assert TELLTALE.findall(said + state_file(project)) == []


def a_cluster_that_is_rebuilt_twice_gets_the_same_root(project):
    before = project.outputs()["caCertificate"], root_key(project)
    for _ in range(2):  # No run lies between them.
        project.bench.rebuild()
        project.run("bordure", "rebind", "--stack", "banc")
    said = with_diff(project, *UP)
    assert (project.outputs()["caCertificate"], root_key(project)) == before
    assert_serves(project)  # With the root that curl has trusted from the start.
    assert TELLTALE.findall(said + state_file(project)) == [] and before[1] not in said + state_file(project)
    assert project.changes() == {}


def test_secrets_and_the_private_root_through_an_upgrade_and_a_rebuild(project, tmp_path):
    the_earlier_release_stores_secrets_in_clear(project, tmp_path)
    an_upgrade_encrypts_them_and_replaces_nothing(project)
    a_changed_secret_reaches_the_cluster_and_no_output(project)
    a_route_of_the_gateway_that_is_encrypted_is_still_mended(project)
    a_failed_gate_shows_and_saves_no_secret(project)
    a_cluster_that_is_rebuilt_twice_gets_the_same_root(project)
