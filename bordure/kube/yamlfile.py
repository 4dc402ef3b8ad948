"""Parses YAML and JSON into plain data, typed as the Go tools type it, with the line of every key.

Data is built from the C parser's events. PyYAML's own composer recurses in C without a limit,
and its constructor follows YAML 1.1, which neither kubectl nor Pulumi does exactly.
"""

import contextlib
import dataclasses
import functools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

import yaml

from ..findings import CannotTell, Code, Finding, KeyPath, Place, dotted, error, warning

MAX_BYTES = 64 * 2**20
MAX_DEPTH = 100
MAX_VALUES = 4_000_000
"""The most keys and values that one file may hold."""
MAX_ALIASED_VALUES = 500_000
"""The most keys and values that one file's aliases may stand for. Long text counts once for each 64 characters."""

_TOO_DEEP = f"it nests more than {MAX_DEPTH} levels deep"
_MAX_DUPLICATES = 20
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]{1,16}|0[bB][01]{1,64}|0[oO]?[0-7]{1,22}|0|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TEMPLATE = re.compile(r"^[^#\n]*?(\{\{|\{%)", re.MULTILINE)
_JSON_START = re.compile(r'\s*\{\s*"')
_SURROGATE_PAIR = re.compile(r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)
_CORE_TAG = "tag:yaml.org,2002:"
_LIKELY_CAUSES = (
    (r"^[ -]*\t", "a tab in its indentation", "Indent with spaces."),
    (r"(^|[:-]) *\xa0", "a no-break space, as web pages give", "Type a plain space in its place."),
    (r"[ \[,]\*(\.|\s*$)", "a bare *, which starts an alias", 'Quote the value: "*.example.org".'),
    (r"^(<{7}|={7}|>{7})", "the mark of a merge conflict", "Resolve the conflict."),
    (r"^ *```", "a Markdown fence", "Remove the lines of backticks."),
    (r"^\s*(//|/\*)", "a comment that neither YAML nor JSON allows", "Remove it, or in YAML start it with #."),
)


def _spellings(words: str, value: bool | None) -> dict[str, bool | None]:
    found: dict[str, bool | None] = {}
    for word in words.split():
        found |= dict.fromkeys((word, word.title(), word.upper()), value)
    return found


@dataclasses.dataclass(frozen=True)
class Dialect:
    words: Mapping[str, bool | None]
    """The unquoted words that are not text, each with its value."""
    merge_overrides: bool
    """True if `<<` replaces the keys written above it."""


_WORDS = {"": None, **_spellings("~ null", None), **_spellings("true", True), **_spellings("false", False)}
PULUMI = Dialect(_WORDS, merge_overrides=False)
KUBECTL = Dialect(_WORDS | _spellings("y yes on", True) | _spellings("n no off", False), merge_overrides=True)
"""The dialect of kubectl, in which Helm reads values too."""


class _Mark(NamedTuple):
    line: int
    spelling: str | None
    is_bare: bool

    @classmethod
    def of(cls, line: int, event: Any) -> "_Mark":
        is_scalar = type(event) is yaml.ScalarEvent
        return cls(line, event.value if is_scalar else None, is_scalar and not (event.style or event.tag))


_Marks = dict[int, dict[str | int, _Mark]]
"""The marks of a document's values, by the id of their mapping or list, and then by key."""


@dataclasses.dataclass(frozen=True)
class Document:
    data: Any
    file: str
    first_line: int = 1
    duplicates: tuple[Finding, ...] = ()
    """A warning for each key that was given again. `data` holds the last value."""
    _reread: Callable[[], tuple[Any, _Marks]] = lambda: (None, {})

    def line(self, path: KeyPath) -> int:
        """Return the line of the deepest key of `path` that exists."""
        marks = list(self._marks_along(path))
        return marks[-1].line if marks else self.first_line

    def place(self, path: KeyPath) -> Place:
        """Return the place of a path, which may go on into YAML held in a text, such as a patch or Helm values."""
        marks = list(self._marks_along(path))
        line = self.line(path)
        if marks and len(marks) < len(path) and "\n" in (text := marks[-1].spelling or ""):
            with contextlib.suppress(CannotTell, IndexError):
                line += parse(text, self.file, KUBECTL)[0].line(path[len(marks) :])
        return Place(self.file, line, dotted(path) or None)

    def spelling(self, path: KeyPath) -> str | None:
        """Return the scalar at `path` as it was typed, without quotes."""
        marks = list(self._marks_along(path))
        return marks[-1].spelling if marks and len(marks) == len(path) else None

    def is_bare(self, path: KeyPath) -> bool:
        """Tell whether the value at `path` is a scalar without quotes."""
        return self.spelling(path) is not None and list(self._marks_along(path))[-1].is_bare

    @functools.cached_property
    def _marked(self) -> tuple[Any, _Marks]:
        """Read the document again, with lines. The first reading skips them, as most documents get no finding."""
        return self._reread()

    def _marks_along(self, path: KeyPath) -> Iterator[_Mark]:
        value, marks = self._marked
        for key in path:
            if not isinstance(value, dict | list) or key not in marks[id(value)]:
                return
            yield marks[id(value)][key]
            value = value[key]  # type: ignore[index]


def read_text(source: Path | BinaryIO, file: str) -> str:
    """Read UTF-8 text, or raise CannotTell. `file` is what messages call the source."""
    try:
        with source.open("rb") if isinstance(source, Path) else source as stream:
            content = stream.read(MAX_BYTES + 1)
    except (OSError, ValueError) as problem:
        message = f"cannot read it: {getattr(problem, 'strerror', problem)}"
        raise _unreadable(message, "Check the path and its permissions.", Place(file)) from problem
    if len(content) > MAX_BYTES:
        raise _too_large(f"it is larger than {MAX_BYTES // 2**20} MiB", Place(file))
    if content.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" in content:
        message = "it is not UTF-8 text: it is UTF-16, as PowerShell's > writes it, or binary"
        raise _unreadable(message, "Save it as UTF-8.", Place(file))
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as problem:
        place = Place(file, problem.object.count(b"\n", 0, problem.start) + 1)
        message = f"it is not UTF-8 text: byte 0x{problem.object[problem.start]:02x} is of another encoding"
        raise _unreadable(message, "Save it as UTF-8.", place) from problem


def parse(text: str, file: str, dialect: Dialect) -> list[Document]:
    """Return the documents that are not empty. Raise CannotTell for bad syntax and past a limit."""
    builder = _Builder(file, dialect)
    documents: list[Document] = []
    for part, lines_before in _parts(text):
        try:
            documents += builder.documents(part.lstrip("\ufeff"), lines_before)  # libyaml does not count a BOM.
        except UnicodeDecodeError as problem:
            message = "not valid YAML: a tag has % escapes that are not UTF-8"
            fix = "Quote the value that starts with !."
            raise CannotTell(error(Code.BAD_SYNTAX, message, fix, Place(file))) from problem
        except yaml.YAMLError as problem:
            if "nesting depth" in str(problem):  # libyaml meets its own limit as it looks ahead.
                raise _too_large(_TOO_DEEP, Place(file)) from problem
            raise CannotTell(_syntax_error(problem, part, file, lines_before)) from problem
    return [document for document in documents if document.data is not None]


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        """Represent a text, with quotes where the Go tools would read it otherwise than PyYAML does."""
        is_other = text in KUBECTL.words or (text[0] in "0123456789+-." and _number(text) != text)
        return self.represent_scalar(f"{_CORE_TAG}str", text, "'" if is_other else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def dump(documents: Iterable[Any], **options: Any) -> str:
    """Return the documents as YAML, with their keys in the given order."""
    return str(yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, **options))


def _parts(text: str) -> list[tuple[str, int]]:
    """Split JSON into parts that are YAML, each with the number of lines before it. Other text is one part.

    JSON differs from YAML in two things: values may follow each other, and it has surrogate pairs.
    """
    if not _JSON_START.match(text):
        return [(text, 0)]
    decoder = json.JSONDecoder(object_pairs_hook=lambda _: None)
    parts, start, lines, stop = [], 0, 0, len(text.rstrip())
    while start < stop:
        try:
            _, end = decoder.raw_decode(text, text.index("{", start))
        except (ValueError, RecursionError):
            return [(text, 0)]
        part = text[start:end].replace("\t", " ")
        parts.append((_SURROGATE_PAIR.sub(_joined_pair, part), lines))
        start, lines = end, lines + part.count("\n")
    return parts


def _joined_pair(match: re.Match[str]) -> str:
    return match[0] if len(match[0]) == 2 else str(json.loads(f'"{match[0]}"'))


def _number(text: str) -> int | float | str:
    digits = text.replace("_", "")
    if _INTEGER.fullmatch(digits):
        is_old_octal = digits.lstrip("+-").startswith("0") and digits.lstrip("+-").isdigit()
        return int(digits, 8 if is_old_octal else 0)
    if _FLOAT.fullmatch(digits) and abs(number := float(digits)) != float("inf"):
        # Both tools pass data on as JSON, where 2.0 is 2.
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


def _read_with_marks(text: str, span: slice, lines_before: int, dialect: Dialect) -> tuple[Any, _Marks]:
    marks: _Marks = {}
    return next(_Builder("", dialect, marks).documents(text[span], lines_before)).data, marks


class _Builder:
    """Builds documents from the parser's events, and counts what one file has used of its limits."""

    def __init__(self, file: str, dialect: Dialect, marks: _Marks | None = None) -> None:
        self._file = file
        self._dialect = dialect
        self._marks = marks
        self._values = 0
        self._aliased = 0
        self._plain: dict[str, Any] = dict(dialect.words)
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._duplicates: list[Finding] = []
        self._deepest = 0
        self._first_line = 1

    def documents(self, text: str, lines_before: int) -> Iterator[Document]:
        self._next = cast(Callable[[], Any], yaml.CBaseLoader(text).get_event)
        self._first_line = lines_before + 1
        while event := self._next():
            if type(event) is yaml.DocumentStartEvent:
                self._anchors, self._duplicates = {}, []
                root = self._next()
                data = self._value(root, 0)
                start: Any = event.start_mark
                span = slice(start.index - start.column, self._next().start_mark.index)
                above = lines_before + start.line
                reread = functools.partial(_read_with_marks, text, span, above, self._dialect)
                yield Document(data, self._file, self._line(root), tuple(self._duplicates), reread)

    def _line(self, event: Any) -> int:
        return int(event.start_mark.line + self._first_line)

    def _value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._alias(event, depth)
        if event.anchor is None:
            return self._scalar(event) if kind is yaml.ScalarEvent else self._collection(event, depth + 1)
        before, deepest, self._deepest = self._values + self._aliased, self._deepest, depth
        value = self._scalar(event) if kind is yaml.ScalarEvent else self._collection(event, depth + 1)
        self._anchors[event.anchor] = value, self._values + self._aliased - before, self._deepest - depth
        self._deepest = max(deepest, self._deepest)
        return value

    def _scalar(self, event: Any) -> Any:
        text = event.value
        self._values += 1 + len(text) // 64
        if self._values > MAX_VALUES:
            raise _too_large(f"it holds more than {MAX_VALUES:,} values", Place(self._file))
        if event.tag:
            if event.tag.removeprefix(_CORE_TAG) not in ("int", "float", "bool", "null"):
                return text
        elif event.style:
            return text
        if text not in self._plain:
            self._plain[text] = _number(text) if text[0] in "0123456789+-." else text
        return self._plain[text]

    def _collection(self, event: Any, depth: int) -> Any:
        self._values += 1
        if depth > self._deepest:
            self._reach(depth, event)
        if self._values > MAX_VALUES:
            raise _too_large(f"it holds more than {MAX_VALUES:,} values", Place(self._file))
        return self._mapping(depth) if type(event) is yaml.MappingStartEvent else self._list(depth)

    def _reach(self, depth: int, event: Any) -> None:
        self._deepest = max(depth, self._deepest)
        if depth > MAX_DEPTH:
            raise _too_large(_TOO_DEEP, Place(self._file, self._line(event)))

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            problem = f"found the alias *{event.anchor}, with no complete anchor &{event.anchor} above it"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
        value, size, height = self._anchors[event.anchor]
        self._reach(depth + height, event)
        self._aliased += size
        if self._aliased > MAX_ALIASED_VALUES:
            place = Place(self._file, self._line(event))
            raise _too_large(f"its aliases expand to more than {MAX_ALIASED_VALUES:,} values", place)
        return value

    def _list(self, depth: int) -> list[Any]:
        items: list[Any] = []
        marks: dict[str | int, _Mark] = {}
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            if self._marks is not None:
                marks[len(items)] = _Mark.of(self._line(event), event)
            items.append(self._value(event, depth))
        if self._marks is not None:
            self._marks[id(items)] = marks
        return items

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        marks: dict[str | int, _Mark] = {}
        written: dict[str, int] = {}
        while type(key_event := self._next()) is not yaml.MappingEndEvent:
            key = self._value(key_event, depth)
            if type(key) is not str:
                key = _key_as_text(key, key_event)
            event = self._next()
            value = self._value(event, depth)
            if key == "<<" and not getattr(key_event, "style", None):
                self._merge(mapping, marks, value, event)
                continue
            line = key_event.start_mark.line + self._first_line
            if key in written and len(self._duplicates) < _MAX_DUPLICATES:
                self._duplicates.append(_duplicate(key, written[key], Place(self._file, line)))
            mapping[key], written[key] = value, line
            if self._marks is not None:
                marks[key] = _Mark.of(line, event)
        if self._marks is not None:
            self._marks[id(mapping)] = marks
        return mapping

    def _merge(self, mapping: dict[str, Any], marks: dict[str | int, _Mark], value: Any, event: Any) -> None:
        kept = set() if self._dialect.merge_overrides else set(mapping)
        for source in reversed(value) if isinstance(value, list) else [value]:
            if not isinstance(source, dict):
                problem = "found a << that is given neither a mapping nor a list of mappings"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
            taken = [key for key in source if key not in kept]
            mapping.update((key, source[key]) for key in taken)
            if self._marks is not None:
                marks.update((key, self._marks[id(source)][key]) for key in taken)


def _key_as_text(key: Any, event: Any) -> str:
    if isinstance(key, dict | list):
        problem = "found a mapping or a list where a key should be"
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
    return json.dumps(key)


def _duplicate(key: str, earlier: int, place: Place) -> Finding:
    message = f"the key {key!r} is given twice, here and on line {earlier}"
    return warning(Code.DUPLICATE_KEY, message, "Keep one. Between two objects, put a line of ---.", place)


def _syntax_error(problem: yaml.YAMLError, text: str, file: str, lines_before: int) -> Finding:
    if not isinstance(problem, yaml.MarkedYAMLError) or problem.problem_mark is None:
        line = text.encode().count(b"\n", 0, getattr(problem, "position", 0))
        message = f"not valid YAML: {str(problem).splitlines()[0]}"
        return error(Code.BAD_SYNTAX, message, "Remove the character.", Place(file, lines_before + line + 1))
    line = problem.problem_mark.line
    message = f"not valid YAML: {problem.problem}"
    if problem.context and problem.context_mark:
        message += f" ({problem.context} from line {lines_before + problem.context_mark.line + 1})"
    # Tabs are fine in JSON, where they would be blamed for every mistake.
    lines = (text.replace("\t", " ") if _JSON_START.match(text) else text).split("\n", line + 1)
    nearby = lines[max(line - 2, 0) : line + 1]
    # Template braces away from the error are often text, such as an alert's message.
    if any(map(_TEMPLATE.match, nearby)) and (template := _TEMPLATE.search(text)):
        place = Place(file, lines_before + text.count("\n", 0, template.end()) + 1)
        fix = "Render it first, for example: helm template CHART | bordure check -f -"
        return error(Code.UNRENDERED_TEMPLATE, f"this is an unrendered template: {template[1]} is not YAML", fix, place)
    for back, source in enumerate(reversed(nearby)):
        for pattern, cause, fix in _LIKELY_CAUSES:
            if re.search(pattern, source):
                place = Place(file, lines_before + line + 1 - back)
                return error(Code.BAD_SYNTAX, f"{message}; this line has {cause}", fix, place)
    fix = "Check the indentation, quotes and brackets here and just above."
    return error(Code.BAD_SYNTAX, message, fix, Place(file, lines_before + line + 1))


def _unreadable(message: str, fix: str, place: Place) -> CannotTell:
    return CannotTell(error(Code.UNREADABLE_FILE, message, fix, place))


def _too_large(reason: str, place: Place) -> CannotTell:
    fix = "Split the file, or flatten it. The limits are in docs/reference/input.md."
    return CannotTell(error(Code.INPUT_TOO_LARGE, reason, fix, place))
