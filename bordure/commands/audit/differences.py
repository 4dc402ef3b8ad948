"""Finds where two pieces of nested data differ, and says so without giving away a secret."""

import dataclasses
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from kubernetes.utils import parse_quantity

from ...findings import dotted
from ...kube.objects import Json

Path = tuple[str | int, ...]

_MOST_SHOWN = 8
_UNORDERED = frozenset(
    (
        *("listeners", "subjects", "verbs", "resources", "apiGroups", "resourceNames"),
        *("hostnames", "dnsNames", "values", "parentRefs", "blocks"),
    )
)
_QUANTITIES = ("limits", "requests", "hard")
# Any other text may be a password: in a header, a variable, an argument or a Helm value.
_PUBLIC_FIELDS = frozenset(
    (
        *("name", "namespace", "kind", "type", "protocol", "mode", "from", "sectionName", "gatewayClassName"),
        *("hostname", "hostnames", "dnsNames", "secretName", "image", "method", "values", "cidr", "start", "stop"),
        *("verbs", "resources", "apiGroups", "resourceNames", "failurePolicy", "validationActions", "externalIPs"),
    )
)
_PRIVATE_SECTIONS = ("data", "stringData", "binaryData")


@dataclasses.dataclass(frozen=True)
class Drift:
    """One field whose live value differs from the declared one. None stands for a value that is absent."""

    path: Path
    declared: Any
    live: Any
    reordered: bool = False

    def describe(self, *, with_values: bool = True) -> str:
        field = dotted(self.path)
        if self.reordered:
            return f"{field} is in another order"
        declared, live = (self._shown(value) if with_values else None for value in (self.declared, self.live))
        if self.declared is None:
            return f"{field} was added" + (f" ({live})" if live else "")
        if self.live is None:
            return f"{field} was removed" + (f" ({declared})" if declared else "")
        return f"{field} is {live}, not {declared}" if declared and live else f"{field} differs"

    def _shown(self, value: Any) -> str | None:
        keys = field_names(self.path)
        if keys[0] in _PRIVATE_SECTIONS:
            return None
        if isinstance(value, list):
            return ", ".join(filter(None, map(self._shown, value)))
        if isinstance(value, dict):
            return next((value[key] for key in ("name", "type") if isinstance(value.get(key), str)), None)
        if isinstance(value, str):
            return value if keys[-1] in _PUBLIC_FIELDS or keys[-2:] == ["path", "value"] else None
        return None if value is None else json.dumps(value)


@dataclasses.dataclass(frozen=True)
class Comparison:
    is_default: Callable[[Path, Any], bool] = lambda path, value: False
    """Tells whether a field that only the live side has was put there by the API server or a controller."""
    is_built_in: bool = False
    """True for Kubernetes' own kinds, which drop zero values and respell quantities."""

    def between(self, declared: Any, live: Any, path: Path = ()) -> Iterator[Drift]:
        """Yield the differences. The indexes in a path are those of `live`, except for a removed item's."""
        if isinstance(declared, dict) and isinstance(live, dict):
            yield from self._mappings(declared, live, path)
        elif isinstance(declared, list) and isinstance(live, list):
            yield from self._lists(declared, live, path)
        elif declared != live and not self._mean_the_same(declared, live, path):
            yield Drift(path, declared, live)

    def _mappings(self, declared: Json, live: Json, path: Path) -> Iterator[Drift]:
        for key in {**declared, **live}:
            if declared.get(key) is not None or not self.is_default((*path, key), live.get(key)):
                yield from self.between(declared.get(key), live.get(key), (*path, key))

    def _lists(self, declared: list[Any], live: list[Any], path: Path) -> Iterator[Drift]:
        """Compare two lists. Equal items are paired first, so that one insertion does not make all the rest differ."""
        unpaired = list(range(len(live)))
        order: list[int] = []
        changed: list[int] = []
        for position, item in enumerate(declared):
            twin = next((at for at in unpaired if not any(self.between(item, live[at], (*path, at)))), None)
            if twin is None:
                changed.append(position)
            else:
                unpaired.remove(twin)
                order.append(twin)
        if order != sorted(order) and field_names(path)[-1] not in _UNORDERED:
            yield Drift(path, declared, live, reordered=True)
        pairs = _pair_changed(declared, changed, live, unpaired)
        for position in changed:
            if position in pairs:
                yield from self.between(declared[position], live[pairs[position]], (*path, pairs[position]))
            else:
                yield Drift((*path, position), declared[position], None)
        yield from (Drift((*path, at), None, live[at]) for at in unpaired if at not in pairs.values())

    def _mean_the_same(self, declared: Any, live: Any, path: Path) -> bool:
        if declared in (None, []) and live in (None, []):
            return True
        if not self.is_built_in:
            return False
        if live is None:
            return not declared
        try:
            is_quantity = path[-1] == "sizeLimit" or (len(path) > 1 and path[-2] in _QUANTITIES)
            return is_quantity and bool(parse_quantity(str(declared)) == parse_quantity(str(live)))
        except ValueError:
            return False


def _pair_changed(declared: list[Any], changed: list[int], live: list[Any], unpaired: list[int]) -> dict[int, int]:
    """Pair the changed items with live ones: by name where they have one, and otherwise in order."""

    def name(item: Any) -> Any:
        return item.get("name") if isinstance(item, dict) else None

    pairs: dict[int, int] = {}
    for position in changed:
        namesakes = (at for at in unpaired if at not in pairs.values() and name(live[at]) == name(declared[position]))
        if (index := next(namesakes, None)) is not None:
            pairs[position] = index
    return pairs


def field_names(path: Path) -> list[str]:
    return [key for key in path if isinstance(key, str)]


def summary(differences: Sequence[Drift], *, with_values: bool = True) -> str:
    shown = "; ".join(difference.describe(with_values=with_values) for difference in differences[:_MOST_SHOWN])
    return shown + (f"; and {len(differences) - _MOST_SHOWN} more" if len(differences) > _MOST_SHOWN else "")
