"""Compares the policies of a controller as objects, since requests show only a part of what they do."""

from collections.abc import Iterator

from ..controllers.envoy_gateway.installation import OF_ROUTING
from ..controllers.envoy_gateway.policies import Scope, targets
from ..kube.fields import text_at
from ..kube.helm_values import differing_paths
from ..kube.objects import GATEWAY_GROUP, Json, Kind, Manifest, make
from ..routing import Verdicts
from ..routing.protection import Protection
from ..rules.subject import Subject
from .changes import LOSES, Action, Change, Topic, action_of, spelled

KINDS = OF_ROUTING
_EFFECTS = {Action.ADDED: "is new", Action.REMOVED: "is gone", Action.CHANGED: "changes"}


def compare_policies(old: Subject, new: Subject) -> Iterator[Change]:
    """Yield the changes of policies. They name the keys and not the values, which can be whole pages or key sets."""
    yield from _opened_elsewhere(old.verdicts, new.verdicts)
    before, after = _specs(old), _specs(new)
    for name in sorted(before.keys() | after.keys()):
        was, now = before.get(name, {}), after.get(name, {})
        if paths := differing_paths(was, now):
            action = action_of(name in before, name in after)
            texts = (None, f"other {', '.join(paths)}") if was and now else (", ".join(was), ", ".join(now))
            yield Change(Topic.POLICIES, action, name, _EFFECTS[action], texts[0] or None, texts[1] or None)


def _specs(side: Subject) -> dict[str, Json]:
    hidden = {route.key for route in side.verdicts.backend_faults if route.only_loads_filters}
    specs = {}
    for made in (made for kind in KINDS for made in side.of_kind(kind)):
        if isinstance(made.spec, dict) and made.key not in hidden:
            named = sorted(map(spelled, targets(made)))
            specs[str(made)] = made.spec | ({"targetRefs": named} if "targetRefs" in made.spec else {})
    return specs


def _opened_elsewhere(old: Verdicts, new: Verdicts) -> Iterator[Change]:
    """Yield the targets outside the input that lose protection, which no request can show."""
    scopes: dict[str, Scope] = {}
    for policy in old.inventory.policies.all:
        named = [(_stand_in(policy, target), text_at(target, "sectionName")) for target in targets(policy)]
        if not any(holder.key in old.inventory.declared(holder.group, holder.kind) for holder, _ in named):
            scopes |= {f"{section} of {to}" if section else str(to): Scope(to, section) for to, section in named}
    for name, scope in scopes.items():
        was, now = (Protection.of(side.inventory.policies.demands([scope])) for side in (old, new))
        if not now.is_within(was):
            yield Change(Topic.ACCESS, Action.REMOVED, name, LOSES, str(was), str(now))


def _stand_in(policy: Manifest, target: Json) -> Manifest:
    return make(Kind(f"{GATEWAY_GROUP}/v1", str(target.get("kind"))), f"{policy.namespace}/{target.get('name')}")
