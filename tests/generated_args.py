"""components/args.py, from the config's models."""

import subprocess
import sys
import types
import typing

from pulumi_bordure.standalone import SECTIONS

from bordure.config import apps, backends, hidden, monitoring, platform, stack, teams, tls
from bordure.config.fields import Section
from bordure.config.schema import descriptions

COMPONENTS = {
    stack.EdgeConfig: "Edge",
    platform.CiliumConfig: "CiliumRelease",
    platform.EnvoyGatewayConfig: "EnvoyGatewayRelease",
    platform.LbIpamConfig: "LbIpamPool",
    tls.TlsConfig: "CertificateIssuers",
    platform.GatewayConfig: "PlatformGateway",
    teams.TeamConfig: "TeamAccess",
    monitoring.MonitoringConfig: "Monitoring",
    apps.AppConfig: "AppRoutes",
}
FROM_THE_CLUSTER = {(stack.EdgeConfig, "cluster"), (platform.ClusterConfig, "context")}
HEAD = '''"""The arguments of the components. `make generate` writes this file from the models in bordure/config/.

A field is a key of the config in snake_case. One that is left out has the default that docs/reference/config.md gives.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pulumi import Input
'''


def sections(model=Section):
    return [each for child in model.__subclasses__() for each in (child, *sections(child))]


def class_name(model):
    return COMPONENTS.get(model, model.__name__.removesuffix("Config")) + "Args"


def spelt(annotation, is_input):
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return spelt(parts[0], is_input)
    if origin in (typing.Union, types.UnionType):
        return " | ".join(spelt(part, is_input) for part in parts if part is not types.NoneType)
    if isinstance(annotation, type) and issubclass(annotation, Section):
        short = [spelt(str, is_input)] if annotation.short_form else []
        return " | ".join([class_name(annotation), "Mapping[str, Any]", *short])
    if origin is typing.Literal:
        text = f"Literal[{', '.join(map(repr, parts))}]"
    elif origin is tuple:
        text = f"Sequence[{spelt(parts[0], is_input)}]"
    elif origin is dict:
        text = f"Mapping[str, {spelt(parts[1], is_input)}]"
    else:
        text = {int: "int", bool: "bool", typing.Any: "Any"}.get(annotation, "str")
    return f"Input[{text}]" if is_input and text != "Any" else text


BACKEND = spelt(backends.BackendConfig, is_input=True)


def field_lines(model, name, *, optional=False):
    field = model.model_fields[name]
    is_input = (field.alias or name) in hidden.FORMS.get(model, ())
    text = spelt(field.annotation, is_input)
    if "Sequence[BackendArgs" in text:  # One backend needs no list.
        text = f"{text} | {BACKEND}".replace(BACKEND, "_Backend")
    text += " | bool" * any(name in text for name in ("ProbeArgs", "HstsArgs", "MonitoringArgs", "RolloutArgs"))
    is_required = field.is_required() and not optional and (model, name) not in FROM_THE_CLUSTER
    default = "" if is_required else " | None = None"
    return f'    {name}: {text}{default}\n    """{" ".join(descriptions(model)[name].split())}"""\n'


def source():
    text = HEAD
    for model in sorted(sections(), key=class_name):
        text += f"\n\n@dataclasses.dataclass(frozen=True, kw_only=True)\nclass {class_name(model)}:\n"
        lines = [field_lines(model, name) for name in model.model_fields]
        if others := SECTIONS.get(COMPONENTS.get(model), ((), ()))[1]:
            lines.append("\n    # Other sections of the config that it depends on. Later components keep them.\n")
            lines += (field_lines(stack.EdgeConfig, name, optional=True) for name in others)
        text += "".join(lines) or "    pass\n"
    text += f"\n\n_Backend = {BACKEND}\n"
    formatter = [sys.executable, "-m", "ruff", "format", "--line-length=120", "-"]
    return subprocess.run(formatter, input=text, capture_output=True, text=True, check=True).stdout
