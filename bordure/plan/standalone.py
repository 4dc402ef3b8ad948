"""An app in a team's own program, planned against nothing but the team's contract."""

from collections.abc import Callable, Sequence

import pydantic

from ..config import parse
from ..config.apps import AppConfig
from ..config.fields import Name
from ..findings import CannotTell, Code, FindingsError, KeyPath, Place, error
from ..kube.objects import Json, Manifest
from . import contract
from .contract import Contract


def read_app(name: str, values: Json, locate: Callable[[KeyPath], Place]) -> AppConfig:
    """Parse `values`, which has the keys of an entry of `apps`. Raise FindingsError with every mistake."""
    parsed = parse.parse(AppConfig, values, parse.Locator(locate), {})
    findings = list(parsed.findings)
    try:
        pydantic.TypeAdapter(Name).validate_python(name)
    except pydantic.ValidationError:
        fix = "Use up to 63 lower-case letters, digits and hyphens."
        findings.append(error(Code.BAD_VALUE, f"{name!r} cannot name a route", fix, locate(())))
    if findings or parsed.value is None:
        raise FindingsError(*findings)
    return parsed.value


def contract_among(objects: Sequence[Manifest], team: str, file: str) -> Contract:
    for manifest in objects:
        if manifest.name == team and (terms := contract.read(manifest)):
            return terms
    fix = f"Ask the platform for the output of `bordure render --team {team}`."
    raise CannotTell(error(Code.NO_CONTRACT, f"it holds no contract for the team {team}", fix, Place(file)))
