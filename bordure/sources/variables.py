"""`${NAME}` in manifests, filled in as Flux does."""

import base64
import contextlib
import dataclasses
import fnmatch
import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..findings import CannotTell, KeyPath, Place
from ..kube import yamlfile
from ..kube.fields import at, items_at, mapping_at, text_at
from ..kube.objects import Manifest
from .manifests import Written
from .releases import Lookup

# What follows the name may hold further variables, two levels deep.
_VARIABLE = re.compile(r"\$\$(?=\{)|\$\{([A-Za-z_]\w*+)((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*+\})*+)\}")
_SWITCH = "kustomize.toolkit.fluxcd.io/substitute"
_NUMBERS = ("port", "targetPort", "nodePort", "number", "weight", "statusCode")

Known = Mapping[str, str | None]
"""The value of each variable, or None if it has one that cannot be read."""


@dataclasses.dataclass
class Unknowns:
    """The variables that have no value. A placeholder stands for each, so that the rest can be judged."""

    places: dict[str, Place] = dataclasses.field(default_factory=dict)
    """The place where each variable is first used."""
    fields: list[Place] = dataclasses.field(default_factory=list)
    """The place of every field that holds such a variable."""
    hide_addresses: bool = False

    def named_in(self, text: str) -> set[str]:
        return {name for name in self.places if placeholder(name) in text}

    def shown(self, text: str) -> str:
        for name in self.places:
            text = text.replace(placeholder(name), f"${{{name}}}")
        return text


def placeholder(name: str) -> str:
    """Return the text that stands for a variable. It is valid in a hostname and in an object's name."""
    return f"var-{name.lower().replace('_', '-')}-x"


def holds_placeholder(text: str) -> bool:
    return re.search(r"var-[-a-z0-9]+-x", text) is not None


def of_flux(sync: Manifest, objects: Lookup) -> Known:
    known: dict[str, str | None] = {}
    for reference in items_at(sync.body, "spec", "postBuild", "substituteFrom"):
        holder = objects.get((text_at(reference, "kind"), f"{sync.namespace}/{text_at(reference, 'name')}"))
        known |= _held_by(holder) if holder else {}
    known |= _texts(sync, "spec", "postBuild", "substitute")
    return {name: value and value.replace("\n", "") for name, value in known.items()}


def left_in(values: Any) -> Known:
    """Return the variables that are still in a release's values. Each is unknown, or it would have been filled in."""
    return dict.fromkeys(re.findall(r"\$\{(\w+)", str(values)))


def agreed(objects: Iterable[Manifest]) -> Known:
    """Return the variables for files that no Flux object deploys.

    A key of the ConfigMaps has a value only if all that hold it agree.
    """
    known: dict[str, str | None] = {}
    for holder in (manifest for manifest in objects if manifest.kind == "ConfigMap"):
        for name, value in _held_by(holder).items():
            known[name] = value if known.get(name, value) == value else None
    return known


def _held_by(holder: Manifest) -> dict[str, str | None]:
    data = _texts(holder, "data")
    if holder.kind == "Secret":
        data = {name: text and _decoded(text) for name, text in data.items()}
    return data | _texts(holder, "stringData")


def _decoded(text: str) -> str | None:
    try:
        return base64.b64decode(text, validate=True).decode()
    except ValueError:
        return None


def _texts(holder: Manifest, *path: str) -> dict[str, str | None]:
    written = mapping_at(holder.body, *path)
    texts = {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in written.items()}
    return {name: None if text.startswith("ENC[") or "${" in text else text for name, text in texts.items()}


def substituted(written: Written, known: Known, unknowns: Unknowns | None, *, by_flux: bool) -> Written:
    """Fill in an object's variables.

    One with no value gets a placeholder and is recorded in `unknowns`, or is left as it stands if that is None.
    """
    if "disabled" in (at(written.data, "metadata", part, _SWITCH) for part in ("labels", "annotations")):
        return written

    def fill(text: str, path: KeyPath) -> Any:
        missing: list[str] = []
        is_judged = unknowns is not None and "annotations" not in path

        def replace(found: re.Match[str]) -> str:
            if (value := _expanded(found[1], _VARIABLE.sub(replace, found[2]), known) if found[1] else "$") is not None:
                return value
            missing.append(found[1])
            return placeholder(found[1]) if is_judged else found[0]

        filled = _VARIABLE.sub(replace, text)
        missing = [name for name in missing if placeholder(name) in filled or f"${{{name}" in filled]
        if missing and unknowns is not None and is_judged:
            unknowns.fields.append(place := written.origin(path))
            unknowns.places = dict.fromkeys(missing, place) | unknowns.places
            unknowns.hide_addresses |= not {"addresses", "blocks"}.isdisjoint(path)
            return _stand_in(filled, path)
        # Whatever else fills in a header's value may keep its quotes.
        is_typed = _VARIABLE.fullmatch(text) and not missing and (by_flux or path[-1] != "value")
        return _typed(filled, path) if is_typed else filled

    return written._replace(data=with_texts(written.data, fill))


def with_texts(value: Any, change: Callable[[str, KeyPath], Any], path: KeyPath = ()) -> Any:
    """Return a copy of nested data in which each text is replaced by `change(text, path)`."""
    if isinstance(value, dict):
        return {key: with_texts(item, change, (*path, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [with_texts(item, change, (*path, index)) for index, item in enumerate(value)]
    return change(value, path) if isinstance(value, str) else value


def _stand_in(text: str, path: KeyPath) -> str | int:
    number = zlib.crc32(text.encode())
    if "addresses" in path:
        return f"2001:db8::{number % 2**16:x}"
    return 50000 + number % 10000 if path[-1] in _NUMBERS else text


def _typed(text: str, path: KeyPath) -> Any:
    """Read filled-in text as YAML, since Flux fills in text that has lost its quotes.

    Metadata and the data of a ConfigMap or a Secret stay text.
    """
    with contextlib.suppress(CannotTell, IndexError):
        if path[0] not in ("data", "stringData", "metadata"):
            return yamlfile.parse(text, "", yamlfile.KUBECTL)[0].data
    return text


def _expanded(name: str, operation: str, known: Known) -> str | None:
    value = known.get(name)
    if default := re.fullmatch(r":?[-=](.*)", operation, re.DOTALL):
        return default[1] if name not in known or value == "" else value
    if value is None or not operation:
        return value
    if swap := re.fullmatch(r"/(/?)([^/]+)/(.*)", operation):
        return value.replace(swap[2], swap[3], -1 if swap[1] else 1)
    if part := re.fullmatch(r":(\d{1,9})(?::(\d{1,9}))?", operation):
        return value[int(part[1]) :][: int(part[2] or len(value))]
    if re.match(r":[^?+]", operation):  # Flux takes this for a position, and ignores one that is no integer.
        return value
    if trim := re.fullmatch(r"(##?|%%?)(.+)", operation):
        return _trimmed(value, trim[1], trim[2])
    return {",,": value.lower(), "^^": value.upper()}.get(operation)


def _trimmed(value: str, sign: str, pattern: str) -> str:
    """Remove the shortest match from the value's start (#) or end (%), or the longest if the sign is doubled."""
    for length in sorted(range(len(value) + 1), reverse=len(sign) == 2):
        cut = length if sign[0] == "#" else len(value) - length
        gone, kept = (value[:cut], value[cut:]) if sign[0] == "#" else (value[cut:], value[:cut])
        if fnmatch.fnmatchcase(gone, pattern):
            return kept
    return value
