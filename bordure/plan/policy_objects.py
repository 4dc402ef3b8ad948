"""The objects that every admission policy is made of."""

from collections.abc import Mapping, Sequence

from ..findings import Place
from ..kube.objects import Json, Manifest
from . import metadata

_API = "admissionregistration.k8s.io/v1"
SPEC_CHANGES = "request.operation == 'CREATE' || object.spec != oldObject.spec"


def refusal(expression: str, message: str) -> Json:
    # Pulumi's preview overlooks Forbidden, so it passes a route whose right comes with the same update.
    return {"expression": expression, "message": message, "reason": "Forbidden"}


def named(expressions: Mapping[str, str]) -> list[Json]:
    """Return the expressions in the form in which a policy lists its variables and its matchConditions."""
    return [{"name": name, "expression": expression} for name, expression in expressions.items()]


def scope(groups: list[str], resources: list[str], namespaces: Sequence[str]) -> Json:
    rule = {"apiGroups": groups, "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": resources}
    constraints = in_namespaces(namespaces) | {"resourceRules": [rule | {"scope": "Namespaced"}]}
    return {"failurePolicy": "Fail", "matchConstraints": constraints}


def in_namespaces(namespaces: Sequence[str]) -> Json:
    selector = metadata.namespace_selector(namespaces)
    return {"matchPolicy": "Equivalent", "namespaceSelector": selector, "objectSelector": {}}


def bound(name: str, place: Place, labels: dict[str, str], spec: Json, **settings: object) -> tuple[Manifest, ...]:
    """Return the policy, and a binding of the same name with these settings."""
    policy = metadata.make(_API, "ValidatingAdmissionPolicy", name, place, labels, spec=spec)
    return policy, binding(name, place, labels, {"policyName": name, **settings})


def binding(name: str, place: Place, labels: dict[str, str], spec: Json) -> Manifest:
    spec = {"validationActions": ["Deny"]} | spec
    return metadata.make(_API, "ValidatingAdmissionPolicyBinding", name, place, labels, spec=spec)
