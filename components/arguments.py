"""A component's arguments, as config: plain values under the config's keys."""

import dataclasses
import inspect
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import pulumi
from pulumi.runtime.sync_await import _sync_await

from bordure.config import hidden, parse
from bordure.config.backends import BackendConfig
from bordure.config.fields import Section
from bordure.findings import FindingsError, KeyPath, Place, dotted

from .secrecy import Secrecy

ConfigPath = tuple[str | int, ...]


class Resolved(NamedTuple):
    value: Any
    is_known: bool
    is_secret: bool
    resources: set[pulumi.Resource]


def resolve(output: pulumi.Output[Any]) -> Resolved:
    """Holds the program until the value is there, as an invoke does. Resources declared so far go on meanwhile."""

    async def parts() -> Resolved:
        return Resolved(
            await output.future(), await output.is_known(), await output.is_secret(), await output.resources()
        )

    found: Resolved = _sync_await(parts())
    return found


class Arguments:
    """Collects arguments under the paths of one config model. An Output has a placeholder until it is awaited."""

    def __init__(self, model: type[Section], secrecy: Secrecy, within: ConfigPath = ()) -> None:
        """`within` is where a stack's config has that model."""
        self.values: Any = {}
        self.resources: set[pulumi.Resource] = set()
        """Those that the awaited Outputs come from."""
        self._model, self._secrecy, self._within = model, secrecy, within
        self._names: dict[ConfigPath, ConfigPath] = {}
        self._pending: dict[ConfigPath, pulumi.Output[Any]] = {}
        self._unknown: set[ConfigPath] = set()

    def give(self, path: ConfigPath, value: Any, *name: str) -> None:
        """Sets the config at `path`. `name` is what findings call it."""
        self._pending = {at: output for at, output in self._pending.items() if at[: len(path)] != path}
        self._unknown = {at for at in self._unknown if at[: len(path)] != path}
        for depth, key in enumerate(path):
            parent = parse.at(self.values, path[:depth])
            parent[key] = parent.get(key) or {}
        self.values = hidden.put(self.values, path, self._plain(value, path, name))

    def wait(self, is_needed: Callable[[ConfigPath], bool] = lambda _: True) -> bool:
        """Awaits the Outputs at the paths that are needed now. Says whether there were any."""
        awaited = list(filter(is_needed, self._pending))
        for path in awaited:
            found = resolve(output := self._pending.pop(path))
            self.resources |= found.resources
            if not found.is_known:
                self._unknown.add(path)
                self._secrecy.add_unknown((*self._within, *path), output)
                continue
            value = self._plain(found.value, path, self._names[path])
            self.values = hidden.put(self.values, path, value)
            if found.is_secret:
                self._secrecy.add((*self._within, *path), value)
        return bool(awaited)

    @property
    def placeholders(self) -> list[Place]:
        return [self.locate(path) for path in (*self._pending, *self._unknown)]

    def locate(self, path: KeyPath) -> Place:
        """The component and its argument, as the program spells it. Empty for what no component was given."""
        depth = next((depth for depth in range(len(path), -1, -1) if tuple(path[:depth]) in self._names), None)
        return Place() if depth is None else Place(path=dotted((*self._names[tuple(path[:depth])], *path[depth:])))

    def _plain(self, value: Any, path: ConfigPath, name: ConfigPath) -> Any:
        self._names[path] = name
        if isinstance(value, pulumi.Output) or inspect.isawaitable(value):
            if refusal := hidden.refusal(self._model, path, self.locate(path)):
                raise FindingsError(refusal)
            self._pending[path] = pulumi.Output.from_input(value)
            return hidden.placeholder(self._model, path, dotted(path))
        if isinstance(value := as_mapping(value), Mapping):
            section = parse.position(self._model, path).section
            keys = {each: field.alias or each for each, field in section.model_fields.items()} if section else {}
            for key in ("service", "namespace") if section is BackendConfig and value.get("tls") else ():
                if isinstance(value.get(key), pulumi.Output):  # They name its BackendTLSPolicy.
                    raise FindingsError(hidden.must_be_plain(self.locate((*path, key))))
            spelt = ((key, keys.get(key, str(key))) for key in value)
            return {key: self._plain(value[given], (*path, key), (*name, given)) for given, key in spelt}
        if isinstance(value, list | tuple):
            return [self._plain(item, (*path, index), (*name, index)) for index, item in enumerate(value)]
        return os.fspath(value) if isinstance(value, os.PathLike) else value


def as_mapping(value: Any) -> Any:
    """The fields of an Args object that were given. Anything else stays as it is."""
    if dataclasses.is_dataclass(value):
        return {key: item for key, item in vars(value).items() if item is not None}
    return value
