"""From a component's arguments to config, and from the platform's config to a plan that has passed every check."""

import copy
import dataclasses
import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import pulumi

from bordure.config import hidden, parse
from bordure.config.backends import BackendConfig
from bordure.config.fields import Section
from bordure.config.load import from_values
from bordure.findings import Code, Finding, FindingsError, KeyPath, Place, dotted, error
from bordure.plan.build import make_plan
from bordure.plan.model import Plan

from . import _checks, _run
from ._connection import Connection
from ._planned import Planned, eventually, settled
from ._secrecy import ConfigPath, Secrecy

_NOT_GIVEN = Place(path="(default)")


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


def as_mapping(value: Any) -> Any:
    """Return the fields of an Args object that were given. Anything else stays as it is."""
    if dataclasses.is_dataclass(value):
        return {key: item for key, item in vars(value).items() if item is not None}
    return value


def plan(arguments: Planned[Arguments], connection: Connection, written: str) -> Planned[Plan]:
    """Plan the arguments, and run the checks that need no cluster. `written` is what a failure keeps from that."""
    stopping, context = _checks.stopping(f"wrote {written}"), connection.steps.options.context

    def make(given: Arguments) -> Plan:
        made = _plan(given, context)
        _report(_checks.of_plan(made))
        if made.config.given("gate"):
            connection.steps.options = made.step_options.model_copy(update={"context": context})
        return made

    planned = arguments.map(stopping(make))
    planned.secrecy.teams = {name: app.team for name, app in planned.outline.apps.items()}
    same = stopping(_checks.require_same_objects)
    return planned.checked(lambda final: same(planned.outline.objects, final.objects)).after(connection.ready)


def preflight(
    planned: Planned[Plan],
    connection: Connection,
    written: str,
    gateways: list[str] | None = None,
    is_settled: Callable[[Finding], bool] = lambda _: False,
) -> Planned[Plan]:
    """`gateways` are those that the plan is complete for, and `is_settled` picks what was judged earlier."""

    def check(final: Plan) -> None:
        with _checks.stopping(f"wrote {written}"):
            options = connection.steps.options
            found = _checks.before_writing(final, connection.last, connection.live_client(), options, gateways)
            _report(finding for finding in found if not is_settled(finding))

    return planned.checked(check)


def _plan(arguments: Arguments, context: str | None) -> Plan:
    values, section = arguments.values, arguments.values.get("cluster") or {}
    if isinstance(section, Mapping):
        if section.get("context") not in (None, context):
            message, place = f"the Cluster has the context {context}", arguments.locate(("cluster", "context"))
            raise FindingsError(error(Code.CONFLICTING_KEYS, message, "Leave it out here.", place))
        values = values | {"cluster": {**section, "context": context or "NAME"}}

    def place_of(path: KeyPath) -> Place:
        return arguments.locate(path) if arguments.locate(path).path else _NOT_GIVEN

    locator = parse.Locator(place_of)
    return make_plan(from_values(pulumi.get_stack(), Path(), values, locator, (), arguments.placeholders))


def _report(findings: Iterable[Finding]) -> None:
    """What concerns the defaults of a component that is yet to come is left for that one."""
    _checks.report(finding for finding in findings if finding.place != _NOT_GIVEN)
