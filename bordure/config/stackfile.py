"""`Pulumi.NAME.yaml` as Pulumi reads it, with no Pulumi and no passphrase."""

import dataclasses
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..findings import CannotTell, Code, Finding, KeyPath, Place, Severity, dotted, error, nearest, warning
from ..kube import yamlfile
from ..kube.objects import Json

NAMESPACE = "bordure"
_SUFFIXES = (".yaml", ".yml", ".json")
_DATE = re.compile(r"\d{4}-\d\d?-\d\d?([Tt ]\d\d?:\d\d?:\d\d?\S*)?")


@dataclasses.dataclass(frozen=True)
class _Source:
    """Where one top-level key was written."""

    document: yamlfile.Document
    path: tuple[str, ...]
    value: Any


@dataclasses.dataclass(frozen=True)
class StackFile:
    file: str
    values: Json
    """The `bordure:*` keys, without the prefix."""
    findings: tuple[Finding, ...]
    _sources: Mapping[str, _Source]

    def place(self, path: KeyPath) -> Place:
        """Return the place of a path, with the line of the deepest of its keys that exists."""
        source = self._sources.get(str(path[0])) if path else None
        if source is None:
            return Place(self.file, None, dotted(path) or None)
        return Place(source.document.file, source.document.line((*source.path, *path[1:])), dotted(path))

    @property
    def secure(self) -> dict[KeyPath, str]:
        """The ciphertext of each `secure:` value, by its path."""
        mappings = ((path, value) for path, value in descendants(self.values, ()) if isinstance(value, dict))
        return {
            path: value["secure"]
            for path, value in mappings
            if len(value) == 1 and isinstance(value.get("secure"), str)
        }

    def spelling(self, path: KeyPath) -> str | None:
        """Return a scalar as it was typed, such as `1.20` where `values` holds 1.2."""
        source = self._sources.get(str(path[0])) if path else None
        return source.document.spelling((*source.path, *path[1:])) if source else None


def read_stack(folder: Path, name: str, *, may_be_missing: bool = False) -> StackFile:
    """Read a stack's file.

    `name` may be `org/project/stack`. Raise CannotTell if the file is missing or does not parse.
    """
    project_path = _existing(folder, "Pulumi")
    project = _read(project_path) if project_path else yamlfile.Document({}, "Pulumi.yaml")
    home, bare = folder / str(project.data.get("stackConfigDir") or ""), name.rpartition("/")[2]
    stack_path = _existing(home, f"Pulumi.{bare}")
    if not (stack_path or may_be_missing):  # Pulumi has other ways to give config.
        raise _no_such_stack(home, bare)
    stack = _read(stack_path) if stack_path else yamlfile.Document({}, f"Pulumi.{bare}.yaml")
    project_name = str(project.data.get("name", NAMESPACE))

    sources = dict(_project_defaults(project, project_name))
    findings = list(_stray_keys(stack))
    for key, value in _config(stack).items():
        namespace, short = _split(key, project_name)
        place = Place(stack.file, stack.line(("config", key)), key)
        if namespace == NAMESPACE:
            if short in sources and sources[short].document is stack:
                message = f"{key!r} and {sources[short].path[-1]!r} are the same key to Pulumi"
                findings.append(error(Code.DUPLICATE_KEY, message, "Keep one.", place))
            sources[short] = _Source(stack, ("config", key), value)
        elif ":" in key and namespace != project_name and _resembles(namespace, NAMESPACE):
            message = f"{key!r} is in the namespace {namespace!r}, which nothing reads"
            findings.append(error(Code.MISSPELT_NAMESPACE, message, f"Write {NAMESPACE}:{short}.", place))

    values = {key: decoded(source.value) for key, source in sources.items()}
    found = StackFile(stack.file, json.loads(json.dumps(values, sort_keys=True)), (), sources)
    for key, source in sources.items():
        findings += _changed_on_the_way(found, key, source)
    return dataclasses.replace(found, findings=tuple(findings))


def project_around(folder: Path) -> Path:
    """Return the nearest folder with a Pulumi.yaml. With `main:`, a program runs beneath its project's folder."""
    above = (folder.joinpath(*[".."] * depth) for depth in range(len(folder.absolute().parts)))
    return next((candidate for candidate in above if _existing(candidate, "Pulumi")), folder)


def _existing(folder: Path, stem: str) -> Path | None:
    paths = (folder / f"{stem}{suffix}" for suffix in _SUFFIXES)
    return next((path for path in paths if os.path.lexists(path)), None)


def _no_such_stack(folder: Path, name: str) -> CannotTell:
    files = folder.glob("Pulumi.*.*") if os.path.isdir(folder) else ()  # noqa: PTH112 (Path.is_dir can raise)
    stacks = sorted(path.stem.removeprefix("Pulumi.") for path in files if path.suffix in _SUFFIXES)
    fix = "Run this in the project's folder, or name that folder with -C."
    if stacks:
        fix = f"Name one of the stacks here: {', '.join(stacks)}."
    place = Place(_shown(folder / f"Pulumi.{name}.yaml"))
    return CannotTell(error(Code.NO_SUCH_STACK, f"there is no file for the stack {name!r}", fix, place))


def _shown(path: Path) -> str:
    """Return the path as messages show it, which is relative to the current folder if it lies inside it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _read(path: Path) -> yamlfile.Document:
    file = _shown(path)
    documents = yamlfile.parse(yamlfile.read_text(path, file), file, yamlfile.PULUMI)
    document = documents[0] if documents else yamlfile.Document({}, file)
    if document.duplicates:
        raise CannotTell(*(dataclasses.replace(finding, severity=Severity.ERROR) for finding in document.duplicates))
    if len(documents) > 1:
        place = Place(file, documents[1].first_line)
        message = "Pulumi reads only the first document of this file, and this is a second"
        raise CannotTell(error(Code.BAD_STACK_FILE, message, "Join the two, and remove the ---.", place))
    if not isinstance(document.data, dict) or not isinstance(document.data.get("config") or {}, dict):
        place = Place(file, document.line(("config",)))
        message = "Pulumi needs a mapping here, with a mapping under config:"
        fix = f"Write config:, and under it indented keys such as {NAMESPACE}:cluster: {{context: NAME}}."
        raise CannotTell(error(Code.BAD_STACK_FILE, message, fix, place))
    return document


def _config(document: yamlfile.Document) -> Json:
    return document.data.get("config") or {}


def _split(key: str, project_name: str) -> tuple[str, str]:
    """Return a key's namespace and name.

    With no namespace it is the project's, and `NS:config:KEY` is an old spelling.
    """
    namespace, colon, short = key.partition(":")
    return (namespace, short.removeprefix("config:")) if colon else (project_name, key)


def _project_defaults(project: yamlfile.Document, project_name: str) -> Iterator[tuple[str, _Source]]:
    """Yield the values that Pulumi.yaml gives to every stack that does not set them itself."""
    for key, value in _config(project).items():
        namespace, short = _split(key, project_name)
        if namespace != NAMESPACE:
            continue
        if not isinstance(value, dict):
            yield short, _Source(project, ("config", key), value)
        elif field := next((field for field in ("value", "default") if field in value), None):
            yield short, _Source(project, ("config", key, field), value[field])


def _resembles(word: str, right: str) -> bool:
    return nearest(word, [right], cutoff=0.75) is not None


def _stray_keys(stack: yamlfile.Document) -> Iterator[Finding]:
    for key in stack.data:
        place = Place(stack.file, stack.line((key,)), key)
        message = f"Pulumi ignores the top-level key {key!r}, and all that is under it"
        if key == "environment":
            message = "this stack imports Pulumi ESC environments, whose values only Pulumi can read"
            fix = f"Keep every {NAMESPACE}: key in this file."
            yield warning(Code.ENVIRONMENT_NOT_READ, message, fix, place)
        elif key != "config" and _resembles(key, "config"):
            yield error(Code.MISPLACED_CONFIG, message, "Write config: in its place.", place)
        elif _resembles(key.partition(":")[0], NAMESPACE):
            yield error(Code.MISPLACED_CONFIG, message, "Indent it under config:.", place)


def decoded(value: Any) -> Any:
    """Return the data in a JSON text, and any other value unchanged.

    `pulumi config set KEY '{...}'` stores JSON as text, and the program receives every key in that form.
    """
    if isinstance(value, str) and (value.lstrip().startswith(("{", "[")) or value in ("true", "false")):
        try:
            escaped = json.dumps({"value": json.loads(value)})  # JSON allows characters that YAML does not.
            return yamlfile.parse(escaped, "", yamlfile.PULUMI)[0].data["value"]  # This applies a file's limits.
        except (ValueError, RecursionError, CannotTell):
            return value
    return value


def descendants(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    yield path, value
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from descendants(item, (*path, key))


def _changed_on_the_way(stack: StackFile, key: str, source: _Source) -> Iterator[Finding]:
    """Warn of each unquoted date, which Pulumi would pass on in another form."""
    for path, value in descendants(stack.values[key], ()):
        if isinstance(value, str) and _DATE.fullmatch(value) and source.document.is_bare((*source.path, *path)):
            message = f"Pulumi takes {value} for a point in time, and passes it on in another form"
            yield warning(Code.UNQUOTED_DATE, message, f'Quote it: "{value}".', stack.place((key, *path)))
