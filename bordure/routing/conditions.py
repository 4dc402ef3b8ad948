"""Status conditions, as a controller would write them."""

from collections.abc import Mapping
from typing import NamedTuple

from ..kube.objects import Json


class Condition(NamedTuple):
    status: str
    reason: str
    message: str = ""
    """The explanation in bordure's words, which are not the controller's."""


Conditions = Mapping[str, Condition]

ACCEPTED = Condition("True", "Accepted")
RESOLVED = Condition("True", "ResolvedRefs")


def false(reason: str, message: str) -> Condition:
    return Condition("False", reason, message)


def pending(message: str) -> Condition:
    return Condition("Unknown", "Pending", message)


def conditions_json(conditions: Conditions) -> Json:
    return {name: condition._asdict() for name, condition in conditions.items()}
