"""The files of a new project, for `init` and `import`."""

import contextlib
import functools
import json
import re
from collections.abc import Iterator, Mapping
from importlib import metadata, resources
from os.path import lexists, realpath
from pathlib import Path
from typing import Any

import click
import pydantic

from ..config import fields
from ..findings import CannotTell, Code, Place, error, plain
from .schema import schema_text

WORKFLOW = ".github/workflows/bordure.yml"
_GITIGNORE = ".gitignore"
_REQUIREMENTS = """\
# Takes an older release that has a wheel over a newer one that needs a compiler.
--prefer-binary
# bordure is not on PyPI, so its name alone would find someone else's.
"""


def stack_name(context: click.Context, parameter: click.Parameter, name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name, re.ASCII):
        raise click.BadParameter("use up to 100 letters, digits, '_', '.' and '-', and start with a letter")
    return name


def _as_in_config(kind: Any, context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    try:
        value = None if text is None else str(pydantic.TypeAdapter(kind).validate_python(text))
    except pydantic.ValidationError as refusal:
        mistake = refusal.errors()[0].get("ctx", {}).get("error")
        reason = f"{mistake}. {mistake.fix}" if isinstance(mistake, fields.Mistake) else "it is not text"
        raise click.BadParameter(plain(reason)) from None
    return value


one_line, hostname, pool_block, name_server = (
    functools.partial(_as_in_config, kind)
    for kind in (fields.Text, fields.Hostname, fields.PoolBlock, fields.NameServer)
)


source_option = click.option(
    "--source", metavar="URL", callback=one_line, help="Where pip finds bordure. Default: where it came from."
)


def exists(folder: Path) -> bool:
    """Tell whether the folder holds a Pulumi project whose program uses bordure."""
    with contextlib.suppress(OSError):
        return (folder / "Pulumi.yaml").is_file() and b"pulumi_bordure" in (folder / "__main__.py").read_bytes()
    return False


def around(stack_files: Mapping[str, str], folder: Path, source: str | None) -> tuple[dict[str, str], list[str]]:
    """Return all the files of a project that has these stack files, and notes on them for the user."""
    requirement = _requirement(source) if source else _installed_from()
    notes = list(_notes(folder, requirement))
    files = {
        "Pulumi.yaml": template("project.yaml"),
        **stack_files,
        "__main__.py": template("program.py.txt"),
        "requirements.txt": f"{_REQUIREMENTS}{requirement}\n",
        "bordure.schema.json": schema_text(),
        WORKFLOW: template("workflow.yml"),
        _GITIGNORE: template("gitignore.txt"),
    }
    if lexists(folder / _GITIGNORE):
        notes.append(f"{_GITIGNORE} is left as it is. See that it has: {' '.join(files.pop(_GITIGNORE).split())}")
    return files, notes


def template(name: str) -> str:
    return (resources.files(__package__) / "templates" / name).read_text(encoding="utf-8")


def _requirement(source: str) -> str:
    if lexists(Path(source)):
        return _named(Path(realpath(source)).as_uri())
    if not re.fullmatch(r"[a-z+]+://\S+", source):
        fix = "give a wheel, a folder, or a URL such as git+https://HOST/bordure.git@TAG"
        raise click.BadParameter(fix, param_hint="--source")
    return _named(source)


def _named(url: str) -> str:
    """Return the requirement for a URL.

    A local repository's URL gets no name before it, since the pip that comes with Python 3.11 refuses that.
    """
    return url if "+file://" in url else f"bordure @ {url}"


def _installed_from() -> str:
    """Return the requirement for this installation, from the record that installers keep of its URL (PEP 610)."""
    # A checkout's egg-info, which has no such record, may come first.
    records = (found.read_text("direct_url.json") for found in metadata.distributions(name="bordure"))
    text = next(filter(None, records), None)
    if text is None:
        fix = "Give --source with a wheel, a folder or a git URL."
        raise CannotTell(error(Code.UNKNOWN_SOURCE, "this installation does not say where it came from", fix))
    record = json.loads(text)
    url = record["url"]
    if vcs := record.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if subdirectory := record.get("subdirectory"):
        url += f"#subdirectory={subdirectory}"
    return f"-e {url}" if record.get("dir_info", {}).get("editable") else _named(url)


def _notes(folder: Path, requirement: str) -> Iterator[str]:
    if "file://" in requirement:
        yield "requirements.txt names a path on this machine. Before you push, put a git URL in its place."
    above = Path(realpath(folder)).parents
    if not lexists(folder / ".git") and any(lexists(parent / ".git") for parent in above):
        yield "GitHub runs only the workflows at the top of a repository. Move it there, and set working-directory."


def write_all(files: Mapping[Path, str]) -> None:
    """Write all the files, or none if one exists or cannot be written."""
    if taken := [path for path in files if lexists(path)]:
        fix = "Name another folder, or move it away. Nothing was written."
        raise CannotTell(*(error(Code.FILE_EXISTS, "it is already there", fix, Place(str(path))) for path in taken))
    try:
        with contextlib.ExitStack() as undo:
            for path, text in files.items():
                for parent in reversed([parent for parent in path.parents if not lexists(parent)]):
                    parent.mkdir()
                    undo.callback(parent.rmdir)
                with path.open("x", encoding="utf-8") as file:
                    undo.callback(path.unlink)
                    file.write(text)
            undo.pop_all()
    except OSError as problem:
        fix = "Check the path, its permissions and the disk. Nothing was left behind."
        place = Place(str(problem.filename or path))
        raise CannotTell(error(Code.UNWRITABLE_FILE, f"cannot write it: {problem.strerror}", fix, place)) from problem
