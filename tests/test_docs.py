"""The manual against the code."""

import ast
import json
import re

import pytest
from click.testing import CliRunner

from bordure.cli import main

from .data import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
CODE = re.compile(r"[a-z][a-z0-9]*(-[a-z0-9]+)+")
# Calls whose first text argument of that shape is a finding's code.
MAKERS = {"error", "warning", "finding", "Finding", "report", "Mistake", "Opening", "_opening", "Flaw", "_unresolved"}


def source_nodes():
    for file in sorted((CHECKOUT / "bordure").rglob("*.py")):
        yield from ast.walk(ast.parse(file.read_text()))


def codes_in(nodes):
    return [node.value for node in nodes if isinstance(node, ast.Constant) and CODE.fullmatch(str(node.value))]


def listed_codes():
    return re.findall(r"^\| `([^`]+)` \| (\w+) \|", (CHECKOUT / "docs/findings.md").read_text(), re.MULTILINE)


def test_every_code_in_the_source_is_listed_with_its_severity():
    listed, wrong = dict(listed_codes()), set()
    for call in (node for node in source_nodes() if isinstance(node, ast.Call)):
        maker = getattr(call.func, "id", None) or getattr(call.func, "attr", None)
        for code in codes_in(call.args)[:1] if maker in MAKERS else ():
            if code not in listed or (maker in ("error", "warning") and listed[code] not in (maker, "either")):
                wrong.add((code, maker))
    assert wrong == set()


def test_every_listed_code_is_in_the_source_and_listed_once():
    listed = [code for code, _ in listed_codes()]
    assert len(listed) == len(set(listed)) > 100
    assert set(listed) - set(codes_in(source_nodes())) == set()


def stack_examples():
    for page in PAGES:
        blocks = re.findall(r"^```yaml\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
        stacks = (block for block in blocks if re.search(r"^ *bordure:\w+:", block, re.MULTILINE))
        yield from (pytest.param(block, id=f"{page.name}-{number}") for number, block in enumerate(stacks))


@pytest.mark.parametrize("example", list(stack_examples()))
def test_a_config_example_has_no_error(example, tmp_path):
    if not re.search(r"^config:", example, re.MULTILINE):
        required = 'bordure:cluster: {context: prod}\nbordure:cilium: {version: "1.20.5"}\n'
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


def test_the_readme_names_every_command_and_page():
    readme = (CHECKOUT / "README.md").read_text()
    assert [name for name in main.list_commands(None) if not re.search(rf"`{name}[ `]", readme)] == []
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
