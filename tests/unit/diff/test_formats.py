"""Text and Markdown, and that names from users' files stay text in them."""

import re

import pytest
from markdown_it import MarkdownIt

from bordure.cli import markdown
from bordure.diff import Action, Change, Difference, Topic, picture
from bordure.diff.changes import Flow
from bordure.findings import Place, error
from tests.unit.routing.objects import backend, gateway, route, rule

from .repository import bordure

NAMES = [
    "[link](https://example.test) ![image](a.png) <img src=a> @team #1 **bold** | &amp;",
    "`a`` ``` b`",
    'a"] --> b["c\n```\n# heading\nclick n0 href "https://example.test"',
    "%%{init: {}}%% direction TB fa:fa-user #35; $$x$$",
    "\x1b[2J\r\x9b\u202e\u2028\n::error::a ##[error]b",
]
LABEL = r'"((?:[A-Za-z0-9 /]|[.-](?=[A-Za-z0-9#])|#\d+;)+)"'
ARROW = re.compile(rf"  n\d+(?:\[{LABEL}\])? (?:==>|-\.->|-->)\|{LABEL}\| n\d+(?:\[{LABEL}\])?")


@pytest.fixture
def show(repository):
    def run(service, *options, **settings):
        repository.write("a.yaml", [gateway(), route(hosts=["a.test"])])
        repository.commit()
        repository.write("a.yaml", [gateway(), route(rule(to=service), hosts=["a.test"])])
        return bordure("diff", "HEAD", "-C", repository.folder, "-f", "a.yaml", *options, **settings)

    return run


def parsed(text):
    """The kinds of token, the code spans and the fenced blocks, as a CommonMark parser reads them."""
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    tokens = [token for block in blocks for token in (block, *(block.children or ()))]
    spans = [token.content for token in tokens if token.type == "code_inline"]
    return [token.type for token in tokens], spans, [token.content for token in tokens if token.type == "fence"]


def labels(chart):
    head, *arrows = chart.splitlines()
    assert head == "flowchart LR"
    found = [label for arrow in arrows for label in ARROW.fullmatch(arrow).groups() if label]
    return [re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) for label in found]


def test_text(show):
    assert show([backend("web", weight=3), backend("v2")]).stdout == (
        "Requests\n"
        "  ~ GET http://a.test/ changes backend\n"
        "      was: shop/web:80\n"
        "      now: shop/v2:80 25%, shop/web:80 75%\n"
        "\n"
        "Changes: requests 1.\n"
    )


def test_no_change_says_so(show):
    assert show(["web"]).stdout == "No traffic changes.\n"
    text = show(["web"], "--format", "markdown").stdout
    assert "**No traffic changes.**" in text
    assert "mermaid" not in text


def test_the_picture_shows_what_comes_and_goes(show):
    _, _, [chart] = parsed(show(["v2"], "--format", "markdown").stdout)
    assert labels(chart) == ["GET http://a.test/", "was 100%", "shop/web:80", "100%", "shop/v2:80"]
    assert re.findall(r" (\S+)\|\"", chart) == ["-.->", "==>"]


def test_markdown_holds_errors_and_exits_with_1(show):
    result = show([backend(port=0)], "--format", "markdown")
    assert result.exit_code == 1
    assert "### Errors" in result.stdout


def test_markdown_says_when_it_could_not_compare(repository):
    result = bordure("diff", "nowhere", "-C", repository.folder, "-f", ".", "--format", "markdown")
    assert result.exit_code == 2
    assert "could not be compared" in result.stdout


@pytest.mark.parametrize("name", NAMES)
def test_a_name_stays_text_on_a_terminal(show, name):
    lines = re.sub(r"\x1b\[\d+m", "", show([name], color=True).stdout).split("\n")
    assert lines[3].startswith("      now: shop/")
    assert lines[3].endswith(":80")
    assert all(line.isprintable() and not line.lstrip().startswith("::") and "##[" not in line for line in lines)


@pytest.mark.parametrize("name", NAMES)
def test_a_name_stays_text_in_markdown(name):
    def summary(text):
        change = Change(Topic.REQUESTS, Action.CHANGED, text, "changes", text, text, (Flow(text, "1%", "2%"),))
        return markdown.summary(text, "0" * 40, Difference([change], [text]), [error("a", text, text, Place(text))])

    kinds, spans, _ = parsed(summary(name))
    assert kinds == parsed(summary("plain"))[0]
    assert spans.count(name) == (8 if name.isprintable() else 0)


@pytest.mark.parametrize("name", NAMES)
def test_a_name_stays_text_in_mermaid(show, name):
    _, _, [chart] = parsed(show([name], "--format", "markdown").stdout)
    assert labels(chart)[-1].startswith(f"shop/{name[:3]}".replace("\x1b", "?"))
    assert "direction TB" not in chart


@pytest.mark.parametrize("text", ["a", "\U0001f600" * 5000, "`" * 5000])
def test_markdown_is_bounded_and_keeps_every_topic(text):
    changes = [
        Change(topic, Action.CHANGED, f"{number}{text}", "changes", text, text, (Flow(f"{text}{number}", None, "1%"),))
        for topic in Topic
        for number in range(300)
    ]
    summary = markdown.summary(text, "0" * 40, Difference(changes, [text]), [error("a", text, text)])
    assert len(summary.encode()) <= markdown.MOST_BYTES
    assert len(re.findall(r"- and \d+ more", summary)) >= len(Topic)
    _, _, [chart] = parsed(summary)
    assert 2 < len(chart.splitlines()) <= picture.MOST_ARROWS + 2
    assert re.search(r'more\["and \d+ more"\]', chart)
