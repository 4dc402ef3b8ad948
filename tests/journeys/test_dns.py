"""The manual's page on DNS, against BIND, Pebble and ExternalDNS. Each test goes on from the one before it."""

import json
import re
import shutil
import sys

import pytest
import yaml
from cryptography import x509

from bench.addresses import ACME_NAMESERVER
from tests import name_server
from tests.checks import errors, warnings
from tests.data import CHECKOUT
from tests.manifests import make
from tests.project import NODE, PROGRAM, Project, eventually

pytestmark = [pytest.mark.bench, pytest.mark.long]

_, SET_UP, BRING_UP, BREAK = re.findall(r"^```sh\n(.*?)^```", name_server.HOW_TO, re.MULTILINE | re.DOTALL)
SHOP, WILDCARD = "shop.banc.test", "*.pr.banc.test"
RECORDS = {(SHOP, "A", NODE), (WILDCARD, "A", NODE)}
EXAMPLE = CHECKOUT / "examples/dns"


def config(timeout=300):
    written = yaml.safe_load((EXAMPLE / "Pulumi.banc.yaml").read_text())["config"]
    sections = {key.removeprefix("bordure:"): value for key, value in written.items()}
    sections["gate"]["timeout"] = timeout
    return sections


def typed(project, commands, **options):
    """Runs the manual's lines at the top of the copied checkout."""
    return project.bench.run("sh", "-ec", commands, cwd=project.folder.parents[1], **options)


@pytest.fixture(scope="module")
def project(empty_bench, tmp_path_factory):
    project = Project(empty_bench, tmp_path_factory.mktemp("checkout"))
    (project.folder / "bench").symlink_to(CHECKOUT / "bench")
    project.folder = shutil.copytree(EXAMPLE, project.folder / "examples/dns", ignore=shutil.ignore_patterns("secrets"))
    assert sys.prefix == str(CHECKOUT / ".venv"), "bench/exec uses the checkout's virtualenv"
    typed(project, SET_UP)
    return project


def test_a_first_run_whose_app_fails_has_the_platforms_outputs_and_its_records(project):
    broken = config(timeout=20) | {"tls": {}}
    broken["apps"]["web"] = {"team": "shop", "hosts": [SHOP], "to": "absent:80"}
    project.configure(broken)
    assert "no-ready-backend" in errors(project.failing_up())
    outputs = project.outputs()
    assert (
        "urls" not in outputs
        and outputs["addresses"] == {"shared": [NODE]}
        and "CERTIFICATE" in outputs["caCertificate"]
    )
    assert name_server.in_outputs(project) == name_server.in_zone(project) == RECORDS


def test_the_manuals_stack_serves_a_wildcard_certificate_from_dns01(project):
    shutil.copy(EXAMPLE / "Pulumi.banc.yaml", project.folder)
    *_, records, address, answer = typed(project, BRING_UP).stdout.strip().split("\n")
    assert len(json.loads(records)) == 2 and address == NODE and json.loads(answer)["message"] == "v1"
    project.trust((project.folder / "secrets/pebble-root.pem").read_text())
    shown = x509.load_pem_x509_certificates(project.curl("https://17.pr.banc.test/").certificates.encode())[0]
    names = shown.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert names.get_values_for_type(x509.DNSName) == [WILDCARD] and "Pebble" in shown.issuer.rfc4514_string()
    assert "_acme-challenge.pr.banc.test' TXT" in (project.bench.logs / "bind.log").read_text()
    assert project.outputs()["urls"] == {"web": [f"https://{SHOP}", f"https://{WILDCARD}"]}


def test_doctor_names_the_wrong_record(project):
    assert project.bordure("doctor", "--stack", "banc")[0] == 0
    result = typed(project, BREAK, check=False)
    shown = re.findall(r"^```text\n(.*?)^```", name_server.HOW_TO, re.MULTILINE | re.DOTALL)[-1]
    assert result.returncode == 1 and set(shown.splitlines()) <= set((result.stdout + result.stderr).splitlines())
    for stackless in (["--team", "shop"], [f"https://{SHOP}/"]):
        status, report = project.bordure("doctor", *stackless, "--resolver", ACME_NAMESERVER)
        found = [(each["code"], each["object"]) for each in report["findings"] if each["severity"] == "error"]
        assert (status, found) == (1, [("dns-record-wrong", SHOP)])


def test_the_gate_fails_on_a_wrong_record_and_on_a_missing_one(project):
    (project.folder / "__main__.py").write_text(PROGRAM)
    more = config(timeout=15)
    more["teams"]["shop"]["hosts"].append({"name": "plain.banc.test", "tls": "none"})
    project.configure(more)
    said = project.failing_up()
    assert f"{SHOP} leads to 192.0.2.99" in said and "plain.banc.test leads to no address" in said
    assert ("plain.banc.test", "A", NODE) in name_server.in_outputs(project) and "urls" in project.outputs()


def node(name, *addresses, **labels):
    listed = [{"type": kind, "address": at} for kind, at in zip(("InternalIP", "ExternalIP"), addresses, strict=False)]
    made = make("v1", "Node", name, status={"addresses": listed, "conditions": [{"type": "Ready", "status": "True"}]})
    made["metadata"]["labels"] = labels
    return made


def test_external_dns_publishes_the_same_records_and_no_node_that_does_not_listen(project):
    selective = config() | {"exposition": {"nodeSelector": {"edge": "yes"}}}
    selective["teams"]["blog"] = {"hosts": ["blog.banc.test"], "listenerSet": True}
    selective["apps"]["blog"] = {"team": "blog", "hosts": ["blog.banc.test"], "rules": [{"redirect": {"host": SHOP}}]}
    project.kubectl("label", "node", "banc", "edge=yes")
    project.configure(selective | {"gate": {}})
    project.up()
    assert name_server.in_zone(project) == set(), "the program's own records have gone with their resources"

    project.apply([node("silent", "192.0.2.21")])
    project.configure(selective)
    with name_server.external_dns(project):
        assert re.search(r"dns/shared created .* passed", project.up())
        assert (
            name_server.in_zone(project) == name_server.in_outputs(project) == {*RECORDS, ("blog.banc.test", "A", NODE)}
        )

        project.apply([node("cloud", "192.0.2.31", "192.0.2.32", edge="yes")])
        project.kubectl("annotate", "gateway", "shared", "-n", "gateway", "reconcile=now")
        eventually(lambda: (SHOP, "A", "192.0.2.31") in name_server.in_zone(project))
        stand_in = ("--image=example.org/external-dns:1", "--replicas=0", "--", "--source=gateway-httproute")
        project.kubectl("create", "deployment", "external-dns", *stand_in)
        said = project.up()
        assert "dns-record-wrong" in warnings(said) and "192.0.2.31 of the Node cloud" in said

        project.kubectl("delete", "node", "silent", "cloud")
        project.configure(selective | {"cluster": {"context": "banc", "nodes": [NODE]}})
        project.up()
        project.apply([node("cloud", "192.0.2.31", "192.0.2.32", edge="yes")])
        project.kubectl("annotate", "gateway", "shared", "-n", "gateway", "reconcile-")
        eventually(lambda: "192.0.2.31" in str(project.get("gateway", "shared", "gateway")["status"]["addresses"]))
        name_server.update(project, f"delete {SHOP}. A")
        eventually(lambda: name_server.in_zone(project) == name_server.in_outputs(project))
