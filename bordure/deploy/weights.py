"""Makes the forms that an app's routes take on the way: split between two versions, or led to trial Services."""

import collections
import json
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from ..kube.objects import Json
from ..kube.route_kinds import HTTP_KINDS
from ..plan import metadata
from ..plan.steps import GatedRoute
from ..routing.routes import Reference, Route, Rule, read_route

_WHOLE = 10_000
"""The sum of a split rule's weights."""


class Share(NamedTuple):
    """A backend of a rule, and the other Service by which it is reached for the while, if there is one."""

    service: Reference
    alias: str | None = None

    @property
    def written(self) -> Reference:
        return self.service._replace(name=self.alias or self.service.name)


Split = dict[Share, Fraction]


def split_of(rule: Rule, aliases: Mapping[str, str]) -> Split:
    """Return the part of the rule's requests that each backend gets."""
    split: Split = collections.defaultdict(Fraction)
    for to in rule.shares:
        share = Share(to._replace(weight=1, at=()), aliases.get(to.key))
        split[share] += Fraction(to.weight, sum(other.weight for other in rule.shares))
    return dict(split)


class Move(NamedTuple):
    """A rule whose requests go to other backends than they did, or in other parts."""

    route: Route
    rule: Rule
    old: Split
    new: Split

    @property
    def gaining(self) -> list[Share]:
        return [share for share, part in self.new.items() if part > self.old.get(share, 0)]

    @property
    def losing(self) -> list[Share]:
        return [share for share, part in self.old.items() if part > self.new.get(share, 0)]

    def renamed(self, names: Mapping[Share, str]) -> "Move":
        old, new = (
            {share._replace(alias=names.get(share, share.alias)): part for share, part in split.items()}
            for split in (self.old, self.new)
        )
        return self._replace(old=old, new=new)

    def backend_refs(self, percent: int) -> Iterator[Json]:
        for share in self.old | self.new:
            part = (self.old.get(share, 0) * (100 - percent) + self.new.get(share, 0) * percent) / 100
            to = share.written
            if part:
                yield {
                    "namespace": to.namespace,
                    "name": to.name,
                    "port": to.port,
                    "weight": max(round(part * _WHOLE), 1),
                }


def staged(
    routes: Sequence[GatedRoute], aliases: Mapping[str, str], moves: Sequence[Move] = (), percent: int = 100
) -> list[GatedRoute]:
    """Return the routes with these aliases and weights, each under a revision that shows when that form is live."""
    moved = {(move.route.manifest.identity, move.rule.index): list(move.backend_refs(percent)) for move in moves}
    rules: dict[tuple[str, str, str], list[Json]] = {}
    for route in (read_route(gated.manifest) for gated in routes if gated.manifest.kind in HTTP_KINDS):
        identity = route.manifest.identity
        own = [_led(route, rule, aliases, moved.get((identity, rule.index))) for rule in route.rules]
        if own != [rule.body for rule in route.rules]:
            rules[identity] = own
    return [_dated(gated, rules) for gated in routes]


def _led(route: Route, rule: Rule, aliases: Mapping[str, str], backend_refs: list[Json] | None) -> Json:
    if not rule.backends:
        return rule.body
    # A grant names its Services, so only a route of the same namespace can reach an alias.
    names = (aliases.get(to.key, to.name) if to.namespace == route.namespace else to.name for to in rule.backends)
    renamed = [body | {"name": name} for body, name in zip(rule.body["backendRefs"], names, strict=True)]
    return rule.body | {"backendRefs": backend_refs or renamed}


def _dated(gated: GatedRoute, rules: Mapping[tuple[str, str, str], list[Json]]) -> GatedRoute:
    """Give the route its new rules and revision. A companion shows the revision of the route that it belongs to."""
    manifest = gated.manifest
    shown = rules.get(manifest.identity) or rules.get(
        (manifest.group, manifest.kind, manifest.key.removesuffix(".gate"))
    )
    if shown is None:
        return gated
    text = json.dumps(rules.get(manifest.identity) or manifest.spec["rules"])
    if revision := read_route(manifest).revision:
        text = text.replace(revision, metadata.digest([revision, shown]))
    return gated.model_copy(update={"body": manifest.body | {"spec": manifest.spec | {"rules": json.loads(text)}}})
