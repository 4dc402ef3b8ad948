"""Runs a ValidatingAdmissionPolicy as the API server does when an object is created."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..kube import selectors
from ..kube.fields import default, mappings, optional, required, section, texts
from ..kube.objects import Json, Manifest
from .expressions import EvaluationError, evaluate

GROUP = "admissionregistration.k8s.io"


def selects_namespace(policy: Json, namespace: Json) -> bool:
    return selectors.selects(section(policy, "matchConstraints", "namespaceSelector"), namespace["metadata"]["labels"])


def selects(policy: Json, route: Manifest) -> bool:
    """Tell whether the policy covers the route's kind. This reads only the constraints that bordure's policies use."""
    rules = mappings(section(policy, "matchConstraints"), "resourceRules")
    return any(route.api_kind.plural in texts(rule, "resources") for rule in rules)


def parameter_namespaces(bindings: Iterable[Json], namespace: Json) -> set[str]:
    """Return the namespaces in which these bindings' specs look for parameters, for a request in this namespace."""
    name, labels = namespace["metadata"]["name"], namespace["metadata"]["labels"]
    return {
        default(section(binding, "paramRef"), "namespace", name)
        for binding in bindings
        if selectors.selects(section(binding, "matchResources", "namespaceSelector"), labels)
    }


def may_apply(policy: Json, manifest: Manifest, defaulted: Json) -> bool:
    """Return False if a matchCondition rules the object out for every parameter that is not in a cluster yet."""
    data = _data(manifest, defaulted, {"metadata": {}})
    return all(_outcome(condition, data) for condition in _conditions(policy))


def _conditions(policy: Json) -> Iterator[Json]:
    """Yield the matchConditions but those that exempt a user by their rights, since a file comes from no user."""
    return (each for each in mappings(policy, "matchConditions") if "authorizer." not in str(each.get("expression")))


def denials(
    policy: Json, manifest: Manifest, defaulted: Json, namespace: Json, params: Json | None = None
) -> Iterator[str]:
    """Yield the message of each validation that fails. The API server shows only the first.

    `policy` is the policy's spec. The request comes from a user with no name and no group.
    Raises `Unsupported` or `Malformed` for a policy that cannot be run.
    """
    variables: Json = {}
    data = _data(manifest, defaulted, params) | {"namespaceObject": namespace, "variables": variables}
    fails_closed = policy.get("failurePolicy") != "Ignore"
    conditions = [_outcome(condition, data) for condition in _conditions(policy)]
    if False in conditions:
        return
    if failures := [outcome for outcome in conditions if isinstance(outcome, str)]:
        yield from failures if fails_closed else []
        return
    for variable in mappings(policy, "variables"):
        with contextlib.suppress(EvaluationError):  # Variables are lazy: only a use of this one fails.
            variables[required(variable, "name", str)] = evaluate(required(variable, "expression", str), data)
    for validation in mappings(policy, "validations"):
        outcome = _outcome(validation, data)
        if outcome is False:
            yield _message(validation, data)
        elif isinstance(outcome, str) and fails_closed:
            yield outcome


def _outcome(test: Json, data: Mapping[str, Any]) -> bool | str:
    """Return whether the test holds, or the error's text if its expression fails."""
    try:
        return evaluate(required(test, "expression", str), data) is True
    except EvaluationError as problem:
        return f"expression '{test['expression']}' resulted in error: {problem}"


def _message(validation: Json, data: Mapping[str, Any]) -> str:
    with contextlib.suppress(EvaluationError):
        if expression := optional(validation, "messageExpression", str):
            message = str(evaluate(expression, data)).strip()
            if message and "\n" not in message and len(message.encode()) <= 5 * 1024:
                return message
    return str(validation.get("message") or f"failed expression: {validation['expression']}").strip()


def _data(manifest: Manifest, defaulted: Json, params: Json | None) -> Json:
    api = {"group": manifest.group, "version": manifest.body["apiVersion"].rpartition("/")[2]}
    request = {
        "operation": "CREATE",
        "name": manifest.name,
        "namespace": manifest.namespace,
        "kind": api | {"kind": manifest.kind},
        "resource": api | {"resource": manifest.api_kind.plural},
        "userInfo": {"username": "", "groups": []},
    }
    return {"object": defaulted, "oldObject": None, "request": request, "params": params}
