"""Finds policies that protect nothing since they have no target, and passwords that would lock everyone out."""

import base64
import contextlib
from collections.abc import Iterator
from typing import Any

from ....findings import Code, Finding, error, warning
from ....kube import kinds
from ....kube.fields import Malformed, items_at, mapping_at, text_at
from ....kube.objects import GATEWAY_GROUP, Json, Manifest
from ....routing.inventory import Fault, Inventory
from ....routing.routes import Reference, read_reference
from ....rules.subject import Subject
from .. import policies

PASSWORDS_KEY = ".htpasswd"
_REFERENCES = {
    **dict.fromkeys(("backendRef", "backendRefs"), "Service"),
    **dict.fromkeys(("users", "clientSecret", "clientIDRef", "credentialRefs"), "Secret"),
}
"""The kind that each field of a policy names by default."""


def check(subject: Subject) -> Iterator[Finding]:
    inventory = subject.verdicts.inventory
    for policy in inventory.policies.all:
        if not policy.is_planned:
            yield from _targets(subject, policy)
            yield from _ungranted(inventory, policy)
        users = mapping_at(policy.spec, "basicAuth", "users")
        key = f"{users.get('namespace') or policy.namespace}/{users.get('name')}"
        if users and (secret := inventory.declared("", kinds.SECRET.kind).get(key)):
            yield from password_problems(secret)


def _targets(subject: Subject, policy: Manifest) -> Iterator[Finding]:
    """Report each target that is known to be missing. Envoy Gateway passes over such a policy in silence."""
    inventory, named = subject.verdicts.inventory, policies.targets(policy)
    for target in named:
        if lack := _lack(inventory, policy.namespace, target):
            # A route that the files do not hold may come from elsewhere, unless a stack ships the policy.
            is_proven = subject.plan or inventory.complete or "has no" in lack
            fix = "Correct the name. A policy can target only objects of its own namespace."
            place = policy.place("spec", "targetRefs" if "targetRefs" in policy.spec else "targetRef")
            message = f"the {policy} would have no effect: {lack}"
            yield (error if is_proven else warning)(Code.POLICY_WITHOUT_TARGET, message, fix, place, policy)
    holders = (found for found in subject.objects if found.group == GATEWAY_GROUP)
    if subject.plan and not named and not any(policies.chooses(policy, holder) for holder in holders):
        message = f"the {policy} would have no effect: its targetSelectors take nothing"
        fix = "Correct the labels, or name the route under targetRefs."
        yield error(Code.POLICY_WITHOUT_TARGET, message, fix, policy.place("spec", "targetSelectors"), policy)


def _lack(inventory: Inventory, namespace: str, target: Json) -> str | None:
    kind, key, section = text_at(target, "kind"), f"{namespace}/{target.get('name')}", target.get("sectionName")
    holder = inventory.declared(GATEWAY_GROUP, kind).get(key)
    if holder is None:
        return None if inventory.may_gain(namespace) else f"there is no {kind} {key}"
    parts = holder.spec.get("rules" if holder.is_route else "listeners") if isinstance(holder.spec, dict) else None
    if section and isinstance(parts, list) and all(text_at(part, "name") != section for part in parts):
        return f"the {holder} has no {'rule' if holder.is_route else 'listener'} named {section}"
    if holder.kind == kinds.GATEWAY.kind and text_at(holder.spec, "gatewayClassName") == "cilium":
        return f"the {holder} has no controller that reads it"
    return None


def _ungranted(inventory: Inventory, policy: Manifest) -> Iterator[Finding]:
    """Report what the policy names in another namespace without a grant. Files may leave out the grant."""
    user = f"{policy.group}/{policy.kind}"
    with contextlib.suppress(Malformed):
        for to in _references(policy.spec, policy.namespace, ()):
            is_foreign = to.namespace != policy.namespace
            if is_foreign and inventory.fault(user, policy.namespace, to) is Fault.NO_GRANT:
                message = f"no ReferenceGrant lets the {policy} use {to.kind} {to.key}, so its routes answer 500"
                fix = f"Add one in namespace {to.namespace}, from {policy.kind} of the group {policy.group}."
                report = error if inventory.complete else warning
                yield report(Code.POLICY_NOT_GRANTED, message, fix, policy.place("spec", *to.at), policy)


def _references(node: Any, namespace: str, path: tuple[str | int, ...]) -> Iterator[Reference]:
    """Yield the Services and Secrets that this part of a policy's spec names."""
    field = next((key for key in reversed(path) if isinstance(key, str)), "")
    if isinstance(node, dict) and field in _REFERENCES:
        yield read_reference(node, _REFERENCES[field], namespace, path)
        return
    for key, child in node.items() if isinstance(node, dict) else enumerate(items_at(node)):
        yield from _references(child, namespace, (*path, key))


def password_problems(secret: Manifest) -> Iterator[Finding]:
    """Report a Secret that Envoy cannot use. The message shows no part of it."""
    text = text_at(secret.body, "stringData", PASSWORDS_KEY)
    with contextlib.suppress(ValueError):
        text = text or base64.b64decode(text_at(secret.body, "data", PASSWORDS_KEY)).decode()
    is_readable = "sops" not in secret.body and any(key in secret.body for key in ("data", "stringData"))
    lines = [line for line in text.splitlines() if line.strip()]
    others = sum(":{SHA}" not in line for line in lines)
    if is_readable and (others or not lines):
        what = f"{others} of its {len(lines)} lines hold none" if lines else f"it has no key {PASSWORDS_KEY}"
        message = f"nobody could log in with the {secret}: Envoy takes only {{SHA}} hashes, and {what}"
        fix = f"Make the file with `htpasswd -s`, and store it under {PASSWORDS_KEY}."
        yield error(Code.PASSWORDS_UNUSABLE, message, fix, secret.place(), secret)
