"""`bordure schema`."""

import json

import click

from ..config.schema import stack_file_schema
from .output import SCHEMA_VERSION, format_option


@click.command("schema")
@format_option()
def command(output: str) -> None:
    """Print the JSON Schema of a stack's file, for editors.

    \b
    Examples:
      bordure schema > bordure.schema.json

    \b
    Then start each Pulumi.NAME.yaml with:
      # yaml-language-server: $schema=bordure.schema.json
    """
    click.echo(schema_text(), nl=False)


def schema_text() -> str:
    return json.dumps({**stack_file_schema(), "schemaVersion": SCHEMA_VERSION}, indent=2) + "\n"
