"""The files of the checkout that are made from its source. `make generate` writes them anew."""

import inspect
import json
import re

from click.testing import CliRunner

from bordure.cli import main
from bordure.cli import project as new_project
from bordure.config.schema import stack_file_schema
from bordure.findings import Code

from . import generated_args
from .data import CHECKOUT

TYPES = {"string": "text", "integer": "number", "boolean": "true or false", "object": "mapping"}


def files():
    return {
        new_project.WORKFLOW: new_project.template("workflow.yml"),
        "README.md": with_map((CHECKOUT / "README.md").read_text()),
        "components/args.py": generated_args.source(),
        "docs/reference/config.md": page("docs/reference/config.md", "the models in bordure/config/", reference()),
        "docs/reference/findings.md": page("docs/reference/findings.md", "bordure/findings/codes.py", "".join(codes())),
    }


def with_map(readme):
    mark = "<!-- `make generate` writes this picture, with `bordure map --stack banc`. -->\n```mermaid\n"
    before, _, rest = readme.partition(mark)
    chart = CliRunner().invoke(main, ["map", "--stack", "banc", "-C", str(CHECKOUT)], catch_exceptions=False).stdout
    return before + mark + chart + rest[rest.index("```") :]


def page(name, source, content):
    mark = f"<!-- `make generate` writes all that follows, from {source}. -->\n"
    return (CHECKOUT / name).read_text().partition(mark)[0] + mark + content


def codes():
    """Each comment in the catalogue is a heading."""
    for heading, name in re.findall(r"^    (?:# (.*)|([A-Z0-9_]+) =)", inspect.getsource(Code), re.MULTILINE):
        if heading:
            yield f"\n## {heading}\n\n| Code | Severity | Meaning |\n|---|---|---|\n"
        else:
            yield f"| `{Code[name]}` | {Code[name].severity} | {Code[name].meaning} |\n"


def reference():
    """One table for each section, under the first path that leads to it."""
    schema = stack_file_schema()
    paths, tables = {}, {}

    def kind(field, path):
        if "$ref" in field:
            return link(field["$ref"].rpartition("/")[2], path)
        if "anyOf" in field:
            # A section that may also stand alone is named after its list.
            path += "[]" if len(field["anyOf"]) > 2 and any("items" in each for each in field["anyOf"]) else ""
            return " or ".join(kind(each, path) for each in field["anyOf"] if each.get("type") != "null")
        if "enum" in field:
            return ", ".join(f"`{choice}`" for choice in field["enum"])
        if "items" in field:
            return f"list of {kind(field['items'], path.removesuffix('[]') + '[]')}"
        if isinstance(field.get("additionalProperties"), dict):
            return f"mapping of {kind(field['additionalProperties'], f'{path}.NAME')}"
        return f"{field['minimum']} to {field['maximum']}" if "minimum" in field else TYPES[field["type"]]

    def link(name, path):
        definition = schema["definitions"][name]
        *short, section = definition.get("anyOf", [definition])
        if not section["properties"]:
            return "`{}`"
        if name not in paths:
            paths[name] = path
            table(section, path)
        anchor = re.sub(r"\W", "", paths[name]).lower()
        also = "" if not short else "text or " if short[0]["type"] == "string" else "labels or "
        return f"[{also}section](#{anchor})"

    def table(section, path):
        rows = tables[path] = ["| Key | Value | Default | Meaning |", "|---|---|---|---|"]
        for key, field in section["properties"].items():
            default = f"`{json.dumps(field['default']).strip(chr(34))}`" if "default" in field else ""
            default = "required" if key in section.get("required", ()) else default
            inner = f"{path}.{key}" if path else key.partition(":")[2]
            rows.append(f"| `{key}` | {kind(field, inner)} | {default} | {' '.join(field['description'].split())} |")

    table(schema["properties"]["config"], "")
    return "".join(f"\n## `{path or 'config'}`\n\n" + "\n".join(rows) + "\n" for path, rows in tables.items())


if __name__ == "__main__":
    for name, text in files().items():
        (CHECKOUT / name).write_text(text)
