"""A component's arguments, as config: plain values under the config's keys."""

import copy
import dataclasses
import inspect
import os
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import pulumi

from bordure.config import hidden, parse
from bordure.config.backends import BackendConfig
from bordure.config.fields import Section
from bordure.findings import FindingsError, KeyPath, Place, dotted

from . import _checks, _run
from ._planned import Planned, T
from ._secrecy import ConfigPath, Secrecy


class Arguments:
    """Collects arguments under the paths of one config model. A placeholder stands for each Output."""

    def __init__(self, model: type[Section], within: ConfigPath = ()) -> None:
        """`within` is the path of that model in a stack's config."""
        self.values: Any = {}
        self.outputs: dict[ConfigPath, pulumi.Output[Any]] = {}
        """The Outputs whose values are not in `values`, by path."""
        self._model, self._within = model, within
        self._names: dict[ConfigPath, ConfigPath] = {}

    def give(self, path: ConfigPath, value: Any, *name: str) -> None:
        """Set the config at `path`. Findings call that argument `name`."""
        self.outputs = {at: output for at, output in self.outputs.items() if at[: len(path)] != path}
        for depth, key in enumerate(path):
            parent = parse.at(self.values, path[:depth])
            self.values = hidden.put(self.values, path[:depth], parent | {key: parent.get(key) or {}})
        self.values = hidden.put(self.values, path, self._plain(value, path, name))

    def planned(
        self, is_needed: Callable[[ConfigPath], bool] = lambda _: True, beneath: Secrecy | None = None
    ) -> "Planned[Arguments]":
        """Return the arguments as they are now, and as they will be once the needed Outputs have their values."""
        secrecy = Secrecy(beneath)
        secrecy.unknown = {(*self._within, *path): output for path, output in self.outputs.items()}
        needed = {path: output for path, output in self.outputs.items() if is_needed(path)}
        final = eventually(self._copy()._filled(list(needed), secrecy)) if needed else None
        return Planned(self._copy(), secrecy, final, tuple(needed.values()))

    @property
    def placeholders(self) -> list[Place]:
        return [self.locate(path) for path in self.outputs]

    def locate(self, path: KeyPath) -> Place:
        """Name the component and its argument as the program spells it. The place is empty if none was given there."""
        depth = next((depth for depth in range(len(path), -1, -1) if tuple(path[:depth]) in self._names), None)
        return Place() if depth is None else Place(path=dotted((*self._names[tuple(path[:depth])], *path[depth:])))

    def _copy(self) -> "Arguments":
        other = copy.copy(self)
        other.outputs, other._names = dict(self.outputs), dict(self._names)
        return other

    async def _filled(self, paths: list[ConfigPath], secrecy: Secrecy) -> "Arguments":
        for path in paths:
            value, is_secret = await settled(self.outputs[path])
            if pulumi.contains_unknowns(value):
                continue
            del self.outputs[path]
            secrecy.unknown.pop((*self._within, *path), None)
            with _checks.stopping(f"wrote {self._names[path][0]}"):
                value = self._plain(value, path, self._names[path])
            self.values = hidden.put(self.values, path, value)
            if is_secret:
                secrecy.add((*self._within, *path), value, _run.current().masked)
            # An Output's value can hold further Outputs.
            nested = [at for at in self.outputs if at[: len(path)] == path]
            secrecy.unknown |= {(*self._within, *at): self.outputs[at] for at in nested}
            await self._filled(nested, secrecy)
        return self

    def _plain(self, value: Any, path: ConfigPath, name: ConfigPath) -> Any:
        self._names[path] = name
        if isinstance(value, pulumi.Output) or inspect.isawaitable(value):
            if refusal := hidden.refusal(self._model, path, self.locate(path)):
                raise FindingsError(refusal)
            self.outputs[path] = pulumi.Output.from_input(value)
            return hidden.placeholder(self._model, path, dotted(path))
        if isinstance(value := as_mapping(value), Mapping):
            section = parse.position(self._model, path).section
            keys = {key: field.alias or key for key, field in section.model_fields.items()} if section else {}
            for key in ("service", "namespace") if section is BackendConfig and value.get("tls") else ():
                if isinstance(value.get(key), pulumi.Output):  # They name its BackendTLSPolicy.
                    raise FindingsError(hidden.must_be_plain(self.locate((*path, key))))
            spelt = ((key, keys.get(key, str(key))) for key in value)
            return {key: self._plain(value[given], (*path, key), (*name, given)) for given, key in spelt}
        if isinstance(value, list | tuple):
            return [self._plain(item, (*path, index), (*name, index)) for index, item in enumerate(value)]
        return os.fspath(value) if isinstance(value, os.PathLike) else value


async def settled(output: pulumi.Output[Any]) -> tuple[Any, bool]:
    """Return an Output's value, which may be `pulumi.UNKNOWN`, and whether it is secret."""
    values: list[Any] = []
    is_secret = await output.apply(values.append, run_with_unknowns=True).is_secret()
    return values[0], is_secret


def eventually(value: Awaitable[T]) -> pulumi.Output[T]:
    """Return an Output that depends on no resource, whichever Outputs were awaited for it."""
    return pulumi.Output.from_input(value)


def as_mapping(value: Any) -> Any:
    """Return the fields of an Args object that were given. Anything else stays as it is."""
    if dataclasses.is_dataclass(value):
        return {key: item for key, item in vars(value).items() if item is not None}
    return value
