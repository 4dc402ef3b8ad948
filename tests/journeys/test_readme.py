"""The commands of the README and the tutorial as they stand, in a clean copy of the checkout."""

import json
import re
import shutil

import pytest
import yaml

from bench.projects import workload
from tests.data import CHECKOUT
from tests.installation import copy_source, run
from tests.unit.diff.repository import Repository

pytestmark = [pytest.mark.bench, pytest.mark.long]

README = (CHECKOUT / "README.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", README, re.MULTILINE | re.DOTALL)


def commands(block):
    return [line.partition("#")[0].strip() for line in block.splitlines()]


FIRST_RESULT, TRY_IT, REAL_CLUSTER = map(commands, blocks("sh"))


class Shell:
    def __init__(self, folder):
        self.folder = copy_source(folder / "bordure")
        shutil.copy(CHECKOUT / ".gitignore", self.folder)
        Repository(self.folder).commit()
        self.env = {"BORDURE_BENCH": str(folder / "bench"), "PULUMI_SKIP_CONFIRMATIONS": "true"}

    def outside(self, *argv, **options):
        return run(*argv, cwd=self.folder, env=self.env, timeout=1200, **options)

    def inside(self, line, **options):
        return self.outside("bench/exec", "sh", "-ec", line, **options)


@pytest.fixture
def shell(tmp_path_factory):
    made = Shell(tmp_path_factory.mktemp("readme"))
    yield made
    made.outside("make", "bench-down")


def the_first_result_needs_no_build_and_no_download(shell):
    install, explain = FIRST_RESULT
    shell.outside("sh", "-ec", install)
    offline = ("unshare", "--map-root-user", "--net", "env", "BORDURE_MIRROR=", f"XDG_CACHE_HOME={shell.folder}/none")
    assert shell.outside(*offline, "sh", "-ec", explain).stdout == blocks("text")[0]


def the_demo_shows_the_answer_and_leaves_the_checkout_clean(shell):
    demo, *tests = TRY_IT
    assert set(tests) <= set((CHECKOUT / ".ci/run").read_text().splitlines()), "which is what runs these"
    said = shell.outside("sh", "-ec", demo).stdout
    assert "HTTP/2 200" in said and re.search(r'"message": ?"v[12]"', said)
    assert shell.outside("git", "status", "--porcelain").stdout == ""


def the_way_onto_a_real_cluster_and_the_sample_of_a_failing_gate(shell):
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
    _, sample = blocks("text")
    assert " ".join(sample.replace("300 s", "10 s").split()) in said and "Traceback" not in said

    shell.inside("kubectl apply -f -", input=yaml.safe_dump_all(workload("web", "shop")))
    stack.write_text(stack.read_text().replace("timeout: 10", "timeout: 300"))
    shell.inside(up.rpartition("&& ")[2])
    urls = json.loads(shell.inside("pulumi stack output --stack prod --json urls").stdout)
    assert urls == {"storefront": ["https://shop.example.org"]}


def test_the_readme_from_top_to_bottom(shell):
    the_first_result_needs_no_build_and_no_download(shell)
    the_demo_shows_the_answer_and_leaves_the_checkout_clean(shell)
    the_way_onto_a_real_cluster_and_the_sample_of_a_failing_gate(shell)


def patched(text, diff):
    before, after = ("".join(line[1:] for line in diff.splitlines(True) if line[0] != other) for other in "+-")
    assert text.count(before) == 1, before
    return text.replace(before, after)


def test_the_tutorial_from_top_to_bottom(shell):
    """A block of YAML or a diff is for the file that was named last, and a block of text is part of the last output."""
    page, said, failures = (CHECKOUT / "docs/tutorial.md").read_text(), "", []
    for block in re.finditer(r"^```(\w+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        language, text = block.groups()
        file = shell.folder / re.findall(r"`([\w./]+\.yaml)`", page[: block.start()])[-1]
        if language == "sh":
            done = shell.outside("sh", "-ec", text, check=False)
            said = done.stdout + done.stderr
            failures += [said] if done.returncode else []
        elif language == "text":
            assert [line for line in text.splitlines() if line not in said] == [], said
        else:
            file.write_text(text if language == "yaml" else patched(file.read_text(), text))
    assert ["change-failed" in said for said in failures] == [True]
