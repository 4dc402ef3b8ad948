"""The README's commands as they stand, in a clean copy of the checkout. Each test goes on from the one before."""

import json
import re

import pytest
import yaml

from bench.projects import workload

from .data import CHECKOUT
from .packaging.installation import copy_source, run

pytestmark = pytest.mark.bench

README = (CHECKOUT / "README.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", README, re.MULTILINE | re.DOTALL)


TRY_IT, REAL_CLUSTER = ([line.partition("#")[0].strip() for line in block.splitlines()] for block in blocks("sh"))


class Shell:
    def __init__(self, folder):
        self.folder = copy_source(folder / "bordure")
        self.env = {"BORDURE_BENCH": str(folder / "bench"), "PULUMI_SKIP_CONFIRMATIONS": "true"}

    def outside(self, *argv, **options):
        return run(*argv, cwd=self.folder, env=self.env, timeout=1200, **options)

    def inside(self, line, **options):
        return self.outside("bench/exec", "sh", "-ec", line, **options)


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    made = Shell(tmp_path_factory.mktemp("readme"))
    yield made
    made.outside("make", "bench-down")


def test_the_demo_shows_the_answer(shell):
    demo, tests = TRY_IT
    assert tests in (CHECKOUT / ".ci/run").read_text().splitlines(), "which is what runs this"
    said = shell.outside("sh", "-ec", demo).stdout
    assert "HTTP/2 200" in said and re.search(r'"message": ?"v[12]"', said)
    stack = (shell.folder / "Pulumi.banc.yaml").read_text()
    assert stack.startswith((CHECKOUT / "Pulumi.banc.yaml").read_text().partition("encryptionsalt")[0])


def test_the_way_onto_a_real_cluster_and_the_sample_of_a_failing_gate(shell):
    """An empty bench plays the real cluster."""
    install, check, up = REAL_CLUSTER
    shell.outside("make", "bench-down", "bench-up")
    shell.outside("sh", "-ec", install)
    shell.inside("kubectl config rename-context banc prod")
    (example,) = blocks("yaml")
    stack = shell.folder / "Pulumi.prod.yaml"
    stack.write_text(example + "  bordure:gate: {timeout: 10}\n")
    shell.inside(check)

    said = " ".join(shell.inside(up, check=False).stdout.split())
    (sample,) = blocks("text")
    assert " ".join(sample.replace("300 s", "10 s").split()) in said and "Traceback" not in said

    shell.inside("kubectl apply -f -", input=yaml.safe_dump_all(workload("web", "shop")))
    stack.write_text(stack.read_text().replace("timeout: 10", "timeout: 300"))
    shell.inside(up.rpartition("&& ")[2])
    urls = json.loads(shell.inside("pulumi stack output --stack prod --json urls").stdout)
    assert urls == {"storefront": ["https://shop.example.org"]}
