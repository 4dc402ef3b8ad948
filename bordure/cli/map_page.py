"""The map as one HTML page. It is built as a tree, so a user's text is only ever text, and it may load nothing."""

import base64
import hashlib
import itertools
from collections.abc import Iterator, Sequence
from importlib import resources
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ..commands.overview import ShownHost, Way
from ..findings import plain
from .output import counted


def page(title: str, hosts: Sequence[ShownHost], notes: Sequence[str]) -> str:
    (style, style_digest), (script, script_digest) = _inline("style", "map.css"), _inline("script", "map.js")
    policy = f"default-src 'none'; style-src '{style_digest}'; script-src '{script_digest}'"
    head = _tag(
        "head",
        Element("meta", charset="utf-8"),
        Element("meta", {"http-equiv": "Content-Security-Policy", "content": policy}),
        Element("meta", name="viewport", content="width=device-width"),
        _tag("title", f"The edge of {title}"),
        style,
    )
    hint = "Search hosts, teams, paths and backends"
    search = Element("input", {"type": "search", "placeholder": hint, "aria-label": hint})
    header = _tag("header", _tag("h1", f"The edge of {title}"), search, _tag("output", counted(len(hosts), "host")))
    remarks = [_tag("footer", _tag("h2", "Notes"), *(_tag("p", note) for note in notes))] if notes else []
    root = Element("html", lang="en")
    root.extend([head, _tag("body", header, _tag("main", *_gateways(hosts)), *remarks, script)])
    # In ASCII, the page is the same whatever encoding a shell gives to the file.
    markup: bytes = ElementTree.tostring(root, "us-ascii", method="html")
    return f"<!DOCTYPE html>\n{markup.decode()}"


def _gateways(hosts: Sequence[ShownHost]) -> Iterator[Element]:
    for gateway, served in itertools.groupby(hosts, lambda host: host.gateway):
        teams = (
            _tag("section.team", _tag("h3", f"team {team}" if team else "no team"), _tag("div", *map(_host, own)))
            for team, own in itertools.groupby(served, lambda host: host.team)
        )
        yield _tag("section.gateway", _tag("h2", f"Gateway {gateway}"), *teams)


def _host(host: ShownHost) -> Element:
    lock = [_tag("p.lock", f"only for {host.lock}")] if host.lock else []
    name = _tag("div.name", _tag("h4", host.title), _tag("small", ", ".join(host.schemes)), *lock)
    ways = [_way(host, way) for way in host.ways] or [_tag("li.idle", "no route")]
    return _tag("article.locked" if host.lock else "article", name, _tag("ol", *ways))


def _way(host: ShownHost, way: Way) -> Element:
    lock = [_tag("p.lock" if way.access else "p", said)] if (said := host.exception(way)) else []
    about = _tag("small", "; ".join((f"{way.route}, rule {way.rule}", *way.notes)))
    ends = []
    for end, share in way.ends:
        weight = [Element("meter", value=share.removesuffix("%"), max="100"), _tag("b", share)]
        box = _tag("span.backend" if end in way.backends else "span.answer", end)
        ends.append(_tag("p", box, *(weight if len(way.ends) > 1 else ())))
    rule = _tag("div.rule", _tag("code", host.condition(way)), about, *lock)
    return _tag("li" if way.is_reached else "li.unreached", rule, _tag("div.ends", *ends))


def _tag(selector: str, *content: Element | str) -> Element:
    """Make an element, given as NAME or NAME.CLASS, that holds either a text or other elements."""
    name, _, style = selector.partition(".")
    element = Element(name, {"class": style} if style else {})
    element.text = plain("".join(part for part in content if isinstance(part, str)))
    element.extend(part for part in content if isinstance(part, Element))
    element.tail = "\n"
    return element


def _inline(name: str, file: str) -> tuple[Element, str]:
    """Return an element that holds one of the page's own files, and the digest by which the page allows it."""
    element = Element(name)
    element.text = (resources.files(__package__) / "templates" / file).read_text(encoding="ascii")
    return element, f"sha256-{base64.b64encode(hashlib.sha256(element.text.encode()).digest()).decode()}"
