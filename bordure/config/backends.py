"""Where an app's requests go."""

import re
from typing import Annotated, Any

import pydantic
from pydantic import BeforeValidator, Field

from . import fields
from .fields import Mistake, Name, Port, PreciseHostname, Section, Text


class BackendTlsConfig(Section):
    hostname: PreciseHostname
    """The name that the backend's certificate must have."""
    ca_bundle: Text
    """A PEM file with the roots that it chains to."""


class BackendConfig(Section):
    service: Annotated[Name, pydantic.WithJsonSchema({"type": "string"})]
    """The Service's name, or NAMESPACE/NAME."""
    namespace: Name | None = None
    """By default, the app's. Another team's needs a share."""
    port: Port
    """The Service's port."""
    weight: Annotated[fields.Integer, Field(ge=0, le=1_000_000)] | None = None
    """Its part of the rule's requests."""
    tls: BackendTlsConfig | None = None
    """Speak TLS to it. That then holds for every port of the Service, and for every route to it."""

    short_form = r"^[^:]+:\d+$"

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, str):
            if not (parts := re.fullmatch(r"([^:]+):(\d{1,9})", value)):
                raise Mistake(f"{value!r} is not SERVICE:PORT", 'Write the port as a number, as in "web:8080".')
            value = {"service": parts[1], "port": int(parts[2])}
        if isinstance(value, dict) and "/" in str(value.get("service")) and "namespace" not in value:
            namespace, _, service = str(value["service"]).partition("/")
            return {**value, "namespace": namespace, "service": service}
        return value


Backends = Annotated[
    tuple[BackendConfig, ...],
    Field(min_length=1, max_length=16),
    BeforeValidator(
        lambda value: value if isinstance(value, list | tuple) else [value],
        json_schema_input_type=BackendConfig | list[BackendConfig],
    ),
]
