"""Checks Helm values against a chart."""

from collections.abc import Iterator
from typing import Any

from ..findings import dotted, nearest
from ..kube.objects import Json
from . import chart_keys
from .chart_keys import Keys
from .charts import Chart
from .expressions import Unsupported
from .problems import Problem, from_json_schema, shown


def problems(values: Json, chart: Chart) -> Iterator[Problem]:
    """Yield the keys that the chart does not read, and the values that Helm would refuse. May raise `Unsupported`."""
    import jsonschema_rs

    try:
        # Nothing is downloaded. As a schema, True allows anything.
        validator = jsonschema_rs.validator_for(chart.schema, retriever=lambda _: True)
    except (ValueError, jsonschema_rs.ReferencingError) as problem:
        raise Unsupported(str(problem).partition("\n")[0]) from problem
    unknown = list(_unknown_keys(values, chart.keys, (), chart.keys))
    yield from unknown
    for failure in validator.iter_errors(coalesced(chart.defaults, values)):
        is_reported = tuple(failure.instance_path) in (problem.path[:-1] for problem in unknown)
        if not (is_reported and failure.kind.name == "additionalProperties"):
            yield from_json_schema(failure)


def coalesced(defaults: Json, values: Json) -> Json:
    """Merge values over a chart's defaults as Helm does: maps key by key, and null removes a default."""
    merged = dict(defaults)
    for key, value in values.items():
        if value is None and key in defaults:
            del merged[key]
        elif isinstance(value, dict) and isinstance(defaults.get(key), dict):
            merged[key] = coalesced(defaults[key], value)
        else:
            merged[key] = value
    return merged


def _unknown_keys(values: Any, keys: Keys, path: tuple[str, ...], root: Keys) -> Iterator[Problem]:
    if not keys or not isinstance(values, dict):
        return
    for key, value in values.items():
        if key in keys:
            yield from _unknown_keys(value, keys[key], (*path, key), root)
        else:
            message = f"does not read the key {shown(dotted((*path, key)))}"
            meant = _meant(key, keys, path, root)
            yield Problem((*path, key), message, meant or _removal(keys), is_unknown_key=True, is_near_miss=bool(meant))


def _meant(key: str, siblings: Keys, path: tuple[str, ...], root: Keys) -> str | None:
    first, dot, rest = key.partition(".")
    if dot and first in siblings:
        return f"Nest it, as in {first}: {{{rest}: ...}}. Only --set splits a key at its dots."
    alike = (other for other in chart_keys.paths(root) if other[-1].lower() == key.lower())
    # The same word under an unrelated section is another setting.
    elsewhere = [dotted(other) for other in alike if not path or len(other) == 1 or not set(path).isdisjoint(other)]
    is_misplaced = 0 < len(elsewhere) <= 3
    if near := nearest(key, siblings, cutoff=0.85 if is_misplaced else 0.7):
        return f"Write {dotted((*path, near))}."
    return f"Move it to {' or '.join(elsewhere)}." if is_misplaced else None


def _removal(siblings: Keys) -> str:
    if len(siblings) <= 20:
        return f"Remove it, or use one of the keys here: {', '.join(siblings)}."
    return "Remove it, or look it up in the chart's values.yaml."
