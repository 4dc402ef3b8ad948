"""The manual against the code."""

import collections
import json
import re
import subprocess
import sys

import pytest
from click.testing import CliRunner

from bordure.cli import main
from bordure.cli.inputs import read_plan
from bordure.config import hidden
from bordure.findings import Code
from tests.data import CHECKOUT

PAGES = [
    CHECKOUT / "README.md",
    CHECKOUT / "CHANGELOG.md",
    CHECKOUT / "CONTRIBUTING.md",
    *sorted((CHECKOUT / "docs").rglob("*.md")),
]
SOURCE = "".join(file.read_text() for top in ("bordure", "components") for file in (CHECKOUT / top).rglob("*.py"))


def test_every_code_is_given_with_the_severity_that_the_catalogue_says():
    made = set(re.findall(r"\b(error|warning)\(\s*Code\.(\w+)", SOURCE))
    assert len(made) > 100
    assert [(name, severity) for severity, name in made if Code[name].severity not in (severity, "either")] == []


def test_every_code_of_the_catalogue_is_in_use():
    assert set(Code.__members__) - set(re.findall(r"\bCode\.(\w+)", SOURCE)) == set()


def stack_examples():
    for page in PAGES:
        blocks = re.findall(r"^```yaml\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
        stacks = (block for block in blocks if re.search(r"^ *bordure:\w+:", block, re.MULTILINE))
        yield from (pytest.param(block, id=f"{page.name}-{number}") for number, block in enumerate(stacks))


@pytest.mark.parametrize("example", list(stack_examples()))
def test_a_config_example_has_no_error(example, tmp_path):
    if not re.search(r"^config:", example, re.MULTILINE):
        required = "bordure:cluster: {context: prod}\n"
        required += 'bordure:cilium: {version: "1.20.5"}\n' * ("bordure:cilium" not in example)
        example = "config:\n" + re.sub(r"(?m)^(?=.)", "  ", required + example)
    (tmp_path / "Pulumi.prod.yaml").write_text(example)
    result = CliRunner().invoke(main, ["check", "--stack", "prod", "-C", str(tmp_path), "--format", "json"])
    assert [found for found in json.loads(result.stdout)["findings"] if found["severity"] == "error"] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in (re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings)


def test_the_pages_that_the_code_names_exist():
    assert [name for name in re.findall(r"docs/[\w/-]+\.md", SOURCE) if not (CHECKOUT / name).exists()] == []


def test_the_readme_names_every_command_and_page():
    readme = (CHECKOUT / "README.md").read_text()
    assert [name for name in main.list_commands(None) if not re.search(rf"`{name}[ `]", readme)] == []
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(CHECKOUT)})" not in readme] == []


def test_the_example_of_a_prediction_in_python(capsys):
    (example,) = re.findall(
        r"^```python\n(.*?)^```", (CHECKOUT / "docs/explanation/prediction.md").read_text(), re.M | re.S
    )
    plan = read_plan("banc", CHECKOUT)
    exec(example, {"manifests": plan.objects, "version": plan.cilium_version})
    assert "HTTPRoute demo/podinfo 1 https://podinfo.banc.test/" in capsys.readouterr().out


def test_the_example_of_a_mocked_test_needs_nothing_at_hand(tmp_path):
    (example,) = re.findall(r"^```python\n(.*?)^```", (CHECKOUT / "docs/how-to/testing.md").read_text(), re.M | re.S)
    # The downloads' library is made unusable, and neither a mirror nor a cache has anything.
    program = f"import sys; sys.modules['httpx'] = None\n{example}\ntest_the_shop_is_routed()\nprint(len(made))"
    environment = {"HOME": str(tmp_path), "PATH": ""}
    run = subprocess.run(
        [sys.executable, "-B", "-c", program],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert run.returncode == 0 and int(run.stdout) > 30, run.stderr
    assert not list(tmp_path.iterdir())


def test_the_library_page_lists_every_key_that_may_be_hidden():
    page = (CHECKOUT / "docs/reference/library.md").read_text()
    assert [key for forms in hidden.FORMS.values() for key in forms if f"`{key}`" not in page] == []


def test_no_two_classes_share_a_name():
    names = collections.Counter(re.findall(r"^class (\w+)", SOURCE, re.MULTILINE))
    assert [name for name, count in names.items() if count > 1] == []
