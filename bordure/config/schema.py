"""Makes the JSON Schema of `Pulumi.NAME.yaml` from the models. It covers keys and types, and `check` does the rest."""

import ast
import inspect
import itertools
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from ..kube.objects import Json
from .fields import Section
from .platform import SelectorConfig
from .stack import EdgeConfig
from .stackfile import NAMESPACE

_PULUMI_KEYS = ("secretsprovider", "encryptedkey", "encryptionsalt")
_BOUNDS = {"ge": "minimum", "le": "maximum"}
"""For a field with a validator, pydantic writes a bound under its own name and not under JSON Schema's."""


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def normalize_name(self, name: str) -> str:
        return super().normalize_name(name).removesuffix("Config")

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])  # Null is added below, to every optional key alike.

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        section = super().model_schema(schema)
        section["title"] = self.normalize_name(section["title"])
        for name, text in descriptions(schema["cls"]).items():
            section["properties"][schema["cls"].model_fields[name].alias]["description"] = text
        for key, generated in section["properties"].items():
            field = {_BOUNDS.get(word, word): value for word, value in generated.items()}
            section["properties"][key] = field if key in section.get("required", ()) else _or_null(field)
        if not section.get("required"):
            section["type"] = ["object", "null"]
        if short_form := schema["cls"].short_form:
            return {"anyOf": [{"type": "string", "pattern": short_form}, section]}
        if schema["cls"] is SelectorConfig:
            return {"anyOf": [section["properties"]["matchLabels"]["anyOf"][0], section]}
        return section


def descriptions(model: type[Section]) -> dict[str, str]:
    """Return the docstring of each field. Pydantic can read them too, but only on import, which slows every run."""
    found = {}
    for pair in itertools.pairwise(ast.iter_child_nodes(ast.parse(inspect.getsource(model)).body[0])):
        match pair:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))) if name in model.model_fields:
                found[name] = inspect.cleandoc(text)
    return found


def _or_null(field: Json) -> Json:
    """Let a field be null too, since a key with nothing after it counts as absent."""
    notes = {key: field[key] for key in ("description", "default") if field.get(key) not in (None, [])}
    kind = {key: value for key, value in field.items() if key not in ("description", "default")}
    return {"anyOf": [*kind.get("anyOf", [kind]), {"type": "null"}], **notes}


def stack_file_schema() -> Json:
    """Return the schema in draft 7, which editors support best."""
    config = EdgeConfig.model_json_schema(ref_template="#/definitions/{model}", schema_generator=_Generator)
    sections = {f"{NAMESPACE}:{key}": section for key, section in config["properties"].items()}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A stack of bordure",
        "type": "object",
        "required": ["config"],
        "properties": {
            **{key: {"type": "string", "description": "Pulumi writes it."} for key in _PULUMI_KEYS},
            "config": {
                "type": "object",
                "required": [f"{NAMESPACE}:{key}" for key in config["required"]],
                "properties": sections,
                # Keys of other namespaces are other programs' business.
                "patternProperties": {f"^(?!{NAMESPACE}:)": {}},
                "additionalProperties": False,
            },
        },
        "definitions": config["$defs"],
    }
