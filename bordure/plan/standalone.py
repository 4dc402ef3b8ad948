"""An app in a team's own program, planned against nothing but the team's contract."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pydantic

from .. import contract
from ..config import parse
from ..config.apps import App
from ..config.fields import Name
from ..contract import Contract
from ..findings import CannotTell, Finding, FindingsError, KeyPath, Place, dotted, error
from ..objects import Manifest
from . import apps, metadata
from .model import AppPlan


def read_app(name: str, values: Mapping[str, Any]) -> App:
    """`values` has the keys of an entry of `apps`. Raises FindingsError with every mistake."""
    parsed = parse.parse(App, dict(values), parse.Source(lambda path: _place(name, path)), {})
    findings = list(parsed.findings)
    try:
        pydantic.TypeAdapter(Name).validate_python(name)
    except pydantic.ValidationError:
        fix = "Use up to 63 lower-case letters, digits and hyphens."
        findings.append(error("bad-value", f"{name!r} cannot name a route", fix, _place(name, ())))
    if findings or parsed.value is None:
        raise FindingsError(*findings)
    return parsed.value


def contract_among(objects: Sequence[Manifest], team: str, file: str) -> Contract:
    for manifest in objects:
        if (manifest.kind, manifest.key) == ("ConfigMap", f"{contract.NAMESPACE}/{team}"):
            try:
                return Contract.model_validate_json(manifest.body["data"][contract.CONTRACT_KEY])
            except (KeyError, TypeError, pydantic.ValidationError):
                break
    fix = f"Ask the platform for the output of `bordure render --team {team}`."
    raise CannotTell(error("no-contract", f"it holds no contract for the team {team}", fix, Place(file)))


def plan_team_app(name: str, app: App, terms: Contract, folder: Path) -> tuple[AppPlan, list[Finding]]:
    setting = apps.Setting(contract=terms, folder=folder, labels={metadata.TEAM_LABEL: terms.team})
    return apps.plan_app(name, app, setting, lambda *path: _place(name, path))


def _place(name: str, path: KeyPath) -> Place:
    return Place(path=dotted((name, *path)))
