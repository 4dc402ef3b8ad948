"""What was made with a release goes on working with this code. Add each new release to RELEASES."""

import json
import re
import shutil
import sys
import tarfile

import pytest

from bench.projects import minimal_config, workload
from bordure.config.stackfile import descendants
from bordure.findings import Code
from tests.data import CHECKOUT
from tests.installation import install, run
from tests.journeys.agent import login
from tests.project import NODE, Project
from tests.traffic import steady_traffic

pytestmark = [pytest.mark.bench, pytest.mark.long]

RELEASES = ["5237f5e", "6b677fe"]
STACK = ("--stack", "banc")
URL = "https://podinfo.banc.test/"
CALLS = [
    ("check", *STACK),
    ("check", "-f", "apps/blog", "-n", "blog"),
    ("explain", URL, *STACK),
    ("render", *STACK),
    ("render", *STACK, "--team", "demo"),
    ("diff", "HEAD", *STACK),
    ("schema",),
    ("verify", *STACK),
    ("doctor", *STACK),
    ("doctor", URL, "--team", "demo"),
    ("audit", *STACK),
    ("access", *STACK),
    ("certs", "save", "certs.json", *STACK),
    ("certs", "restore", "certs.json", *STACK),
    ("recover", *STACK),
    ("rebind", *STACK),
]


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    """Its files, with a virtualenv in which it is installed."""
    folder = tmp_path_factory.mktemp("release")
    run("git", "-C", CHECKOUT, "archive", "--output", folder / "source.tar", request.param)
    with tarfile.open(folder / "source.tar") as archive:
        archive.extractall(folder / "source", filter="data")
    install(folder / "venv", folder / "source", "setuptools")
    return folder


class Released(Project):
    """A folder as the release shipped it."""

    def __init__(self, bench, folder, stack):
        self.bench, self.folder, self.stack = bench, folder, stack
        self.env = {"PYTHONDONTWRITEBYTECODE": None, "PYTHONPATH": None}

    def identities(self):
        """What the cluster or Helm knows each resource by. A replacement would change it."""
        state = json.loads(self.pulumi("stack", "export", "--show-secrets").stdout)["deployment"]["resources"]
        found = {}
        for resource in (resource for resource in state if resource["type"].startswith("kubernetes:")):
            metadata = resource["outputs"].get("metadata", {})
            metadata = json.loads(metadata["plaintext"]) if "plaintext" in metadata else metadata
            found[resource["urn"]] = metadata.get("uid") or resource["id"]
        return found


def shipped_folder(release, parent):
    folder = shutil.copytree(release / "source", parent / "project", ignore=shutil.ignore_patterns("bordure", "build"))
    (folder / ".venv").symlink_to(release / "venv")
    return folder


def upgrade(folder):
    (folder / ".venv").unlink()
    (folder / ".venv").symlink_to(sys.prefix)


def answers(platform, program):
    """The exit code of each documented call, and the paths of its JSON."""
    found = {}
    for call in CALLS:
        result = platform.run(program, *call, "--format", "json", check=False)
        paths = (path for path, _ in descendants(json.loads(result.stdout), ()))
        depth = 4 if call == ("schema",) else None  # Down to the config's keys. How a key is described may change.
        found[call] = result.returncode, {tuple(k for k in path if isinstance(k, str))[:depth] for path in paths}
    return found


def test_two_stacks_move_to_this_code_under_load(release, empty_bench, tmp_path):
    empty_bench.rebuild()
    folder = shipped_folder(release, tmp_path)
    for command in (["init"], ["commit", "--allow-empty", "--message=empty"]):
        run("git", "-C", folder, *command)
    platform, team = (
        Released(empty_bench, folder, "banc"),
        Released(empty_bench, folder / "examples/team-stack", "demo"),
    )
    team.env["KUBECONFIG"] = str(empty_bench.kubeconfig_for("developer", ["demo-devs"]))
    for each in (platform, team):
        each.init().up()
        assert "site-packages/pulumi_bordure" in (each.folder / f".bordure/steps/{each.stack}.cluster").read_text()
    platform.trust()
    before = [(each.identities(), each.outputs()) for each in (platform, team)]
    old_answers = answers(platform, release / "venv/bin/bordure")

    upgrade(folder)
    with steady_traffic(platform, [NODE], "podinfo.banc.test", "blog.banc.test") as traffic:
        for each in (platform, team):
            # A preview cannot know the addresses in a contract. The UIDs below show that `up` kept those too.
            others = {name for op, names in each.changes().items() if op not in ("create", "update") for name in names}
            assert others <= {"bordure/blog", "bordure/demo"}
            each.up()
            assert str(CHECKOUT) in (each.folder / f".bordure/steps/{each.stack}.cluster").read_text()
            each.up("--expect-no-changes")
    assert traffic.lost == []
    for each, (identities, outputs) in zip((platform, team), before, strict=True):
        assert identities.items() <= each.identities().items() and outputs.items() <= each.outputs().items()
    assert platform.curl(f"{URL}preview/x").backend == "v2"

    for call, (code, paths) in answers(platform, "bordure").items():
        assert (code, old_answers[call][1] - paths) == (old_answers[call][0], set()), call
    for each in (team, platform):
        each.pulumi("destroy", "--yes", "--skip-preview")
        each.pulumi("stack", "rm", "--yes")


@pytest.mark.parametrize("release", RELEASES[1:], indirect=True)
def test_a_login_and_a_secret_of_a_release_become_safe_under_load(release, empty_bench, tmp_path):
    empty_bench.rebuild()
    platform = Released(empty_bench, shipped_folder(release, tmp_path), "banc")
    platform.apply(login.oauth2_proxy())
    auth = {"to": "auth/sso:4180", "headers": ["x-auth-request-user"], "drainSeconds": 5}
    web = {"team": "shop", "hosts": ["shop.banc.test"], "to": "web:8080"}
    config = minimal_config(
        cilium={"version": "1.20.5", "values": {"envoy": {"extraArgs": ["--drain-time-s 5"]}}},
        gatewayApi={"channel": "experimental"},
        shares=[{"service": "auth/sso", "with": ["shop"]}],
        teams={"shop": {"hosts": ["shop.banc.test", "admin.banc.test"]}},
        apps={
            "web": web | {"manifests": [platform.write("web.yaml", workload("web"))]},
            "admin": web | {"hosts": ["admin.banc.test"], "access": {"auth": auth}},
        },
    )
    platform.init(config)
    platform.pulumi("config", "set", "--secret", "--path", "bordure:apps.web.requestHeaders.set.x-key", "tok%en-4711")
    platform.up()
    platform.trust()
    before = platform.identities()
    assert platform.curl("https://admin.banc.test/ping").backend == "web" and "en-4711" in json.dumps(platform.state())

    upgrade(platform.folder)
    with steady_traffic(platform, [NODE], "shop.banc.test") as traffic:
        platform.up()
        platform.up("--expect-no-changes")
    assert traffic.lost == []
    assert before.items() <= platform.identities().items()
    assert platform.curl("https://admin.banc.test/ping").status == 302
    assert platform.curl("https://admin.banc.test/", "--user", f"{login.USER}:{login.PASSWORD}").backend == "web"
    assert "en-4711" not in json.dumps(platform.state())


def test_every_flag_and_finding_code_is_still_there(release):
    for command in {call[:2] if call[0] == "certs" else call[:1] for call in CALLS} | {("init",)}:
        old, new = (
            set(
                re.findall(
                    r"(?<=\s)--?[a-zA-Z][-\w]*", run(python, "-m", "bordure", *command, "--help", cwd=release).stdout
                )
            )
            for python in (release / "venv/bin/python", sys.executable)
        )
        assert "--format" in old and old <= new, command
    codes = re.findall(
        r"^\| `([-\w]+)`", next((release / "source/docs").rglob("findings.md")).read_text(), re.MULTILINE
    )
    assert len(codes) > 200 and set(codes) <= set(Code)
