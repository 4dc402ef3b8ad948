"""Finds the keys that a chart reads. Helm ignores any other in silence, and Cilium's schema allows them all."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ..kube.fields import mapping_at, text_at
from ..kube.objects import Json

Keys = dict[str, "Keys"]
"""A tree of keys. Below a leaf, anything may follow."""

# These keys have a few defaults, but they are maps of the user's own, or go into a pod as they are.
_FREE_FORM = re.compile(
    r"(?i).*(labels|annotations|selector|affinity|resources|strategy|podSecurityContext|seLinuxOptions)"
)
_KEY_LINE = re.compile(r"( *)(# ?)?([a-z][\w-]*):(?: |$)")
_SCHEMA_COMMENT = re.compile(r"^ *# @schema\n.*?# @schema\n", re.MULTILINE | re.DOTALL)
_REFERENCE = re.compile(r'\.Values((?:\.\w+)*)\)?(?: +"(\w+)")?')


def known(defaults: Json, schema: Json | bool, values_text: str, templates: str) -> Keys:
    """Return a chart's keys, from its defaults and schema, and those that only comments or templates mention."""
    keys = _tree(defaults, schema, mapping_at(schema, "$defs"))
    for path in (*_commented(values_text), *_referenced(templates)):
        node = keys
        for key in path:
            if not node:
                break
            node = node.setdefault(key, {})
    return keys


def paths(keys: Keys) -> Iterator[tuple[str, ...]]:
    for key, below in keys.items():
        yield (key,)
        yield from ((key, *path) for path in paths(below))


def _tree(default: Any, written: Any, definitions: Json) -> Keys:
    name = text_at(written, "$ref").rpartition("/")[2]
    schema = mapping_at(definitions.get(name, written))  # A schema may also be `true` or `false`.
    if name in definitions:  # Beneath itself, a definition allows anything.
        definitions = definitions | {name: {"additionalProperties": True}}
    properties, defaults = mapping_at(schema, "properties"), mapping_at(default)
    others = schema.get("additionalProperties")
    if others or (others is None and "default" in schema and not properties):
        return {}
    keys = {}
    for key in (*defaults, *properties):
        below = _tree(defaults.get(key), properties.get(key, {}), definitions)
        keys[key] = {} if _is_free_form(key, below) else below
    return keys


def _is_free_form(key: str, below: Keys) -> bool:
    if key == "securityContext":
        # Cilium's agent and Envoy have one of the chart's own design, with capabilities by container.
        return below.get("capabilities", {}).keys() <= {"add", "drop"}
    return key == "global" or _FREE_FORM.fullmatch(key) is not None


def _commented(values_text: str) -> Iterator[Sequence[str]]:
    """Yield the optional keys, which are comments such as `# mode: snat`, indented as if they were set."""
    parents: list[tuple[int, str]] = []
    for line in _SCHEMA_COMMENT.sub("", values_text).splitlines():
        if match := _KEY_LINE.match(line):
            above = [parent for parent in parents if parent[0] < len(match[1])]
            if match[2]:
                yield [*(key for _, key in above), match[3]]
            else:
                parents = [*above, (len(match[1]), match[3])]


def _referenced(templates: str) -> Iterator[Sequence[str]]:
    """Yield the paths that templates read, as in `.Values.a.b` and `hasKey .Values.a "b"`."""
    for dotted_path, quoted in _REFERENCE.findall(templates):
        yield [key for key in (*dotted_path.split("."), quoted) if key]
