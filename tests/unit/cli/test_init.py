import errno
import json
import os
import types
from pathlib import Path

import jsonschema
import pytest
import yaml

from bordure.cli import project as new_project
from tests.data import CHECKOUT
from tests.unit.diff.repository import Repository, bordure

SOURCE = ("--source", "git+https://example.test/bordure.git@v1")


@pytest.fixture(autouse=True)
def no_cluster(monkeypatch):
    monkeypatch.setenv("KUBECONFIG", os.devnull)


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_text() for path in folder.rglob("*")}


def test_a_new_project_passes_check_and_its_own_schema(tmp_path):
    folder = tmp_path / "new/edge"
    written = json.loads(bordure("init", folder, "--format", "json").stdout)["files"]
    files = contents(folder)
    assert sorted(written) == sorted(name for name, text in files.items() if text)
    assert sorted(written) == [
        *(".github/workflows/bordure.yml", ".gitignore", "Pulumi.dev.yaml", "Pulumi.yaml"),
        *("__main__.py", "bordure.schema.json", "requirements.txt"),
    ]
    assert files["__main__.py"] == (CHECKOUT / "__main__.py").read_text()
    assert files["requirements.txt"].endswith(f"\n-e {CHECKOUT.as_uri()}\n")
    assert files["Pulumi.dev.yaml"].startswith("# yaml-language-server: $schema=bordure.schema.json\n")
    jsonschema.validate(yaml.safe_load(files["Pulumi.dev.yaml"]), json.loads(files["bordure.schema.json"]))
    assert bordure("check", "--stack", "dev", "-C", folder).stdout.splitlines()[-1].startswith("0 errors, 0 warnings;")


@pytest.mark.parametrize("context", ["arn:aws:eks:eu-west-3:111122223333:cluster/a", 'no # "$host" é', "1.20"])
def test_options_stay_values(tmp_path, context):
    assert bordure("init", tmp_path, "--context", context, "--host", "*.Shop.test.", *SOURCE).exit_code == 0
    config = yaml.safe_load((tmp_path / "Pulumi.dev.yaml").read_text())["config"]
    assert config["bordure:cluster"] == {"context": context}
    assert config["bordure:teams"]["demo"]["hosts"] == ["*.shop.test"]


@pytest.mark.parametrize(
    "option",
    [("--stack", "../a"), ("--host", "https://a.test"), ("--context", "a\nb"), ("--source", "bordure-on-pypi")],
)
def test_a_bad_option_writes_nothing(tmp_path, option):
    result = bordure("init", tmp_path / "edge", *option)
    assert (result.exit_code, contents(tmp_path)) == (2, {})
    assert option[0] in result.stderr


def test_a_context_that_cannot_be_read_gives_the_default_stack_and_says_so(tmp_path):
    result = bordure("init", tmp_path, "--context", "later", "--format", "json", *SOURCE)
    (finding,) = json.loads(result.stdout)["findings"]
    assert (result.exit_code, finding["severity"], finding["code"]) == (0, "warning", "no-cluster")
    assert "--prefer-binary" in (tmp_path / "requirements.txt").read_text().splitlines()


def test_it_never_overwrites(tmp_path):
    (tmp_path / "requirements.txt").write_text("mine")
    (tmp_path / "__main__.py").symlink_to("nowhere")
    before = contents(tmp_path)
    result = bordure("init", tmp_path)
    assert (result.exit_code, contents(tmp_path)) == (2, before)
    assert result.stderr.count("file-exists") == 2


def test_a_repositorys_gitignore_is_kept(tmp_path):
    Repository(tmp_path).write(".gitignore", "mine")
    result = bordure("init", tmp_path, *SOURCE)
    assert (result.exit_code, (tmp_path / ".gitignore").read_text()) == (0, "mine")
    assert result.stdout.count("note:") == 1
    assert "top of a repository" in bordure("init", tmp_path / "edge", *SOURCE).stdout


def test_a_file_in_a_folders_place_leaves_nothing_behind(tmp_path):
    (tmp_path / ".github").write_text("mine")
    result = bordure("init", tmp_path)
    assert (result.exit_code, contents(tmp_path)) == (2, {".github": "mine"})


def test_a_full_disk_leaves_nothing_behind(tmp_path, monkeypatch):
    def full_at_last(path, *arguments, real=Path.open, **options):
        if path.name == ".gitignore":
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", full_at_last)
    result = bordure("init", tmp_path / "new/edge")
    assert (result.exit_code, contents(tmp_path)) == (2, {})
    assert "No space left" in result.stderr


def installed_with(monkeypatch, record):
    found = types.SimpleNamespace(read_text=lambda name: record and json.dumps(record))
    monkeypatch.setattr(new_project.metadata, "distributions", lambda name: [found])


def test_a_git_source_is_pinned_to_its_commit(tmp_path, monkeypatch):
    vcs = {"vcs": "git", "commit_id": "abc123", "requested_revision": "main"}
    installed_with(monkeypatch, {"url": "ssh://git@example.test/all.git", "vcs_info": vcs, "subdirectory": "edge"})
    bordure("init", tmp_path)
    line = (tmp_path / "requirements.txt").read_text().splitlines()[-1]
    assert line == "bordure @ git+ssh://git@example.test/all.git@abc123#subdirectory=edge"


def test_an_unknown_source_is_asked_for(tmp_path, monkeypatch):
    installed_with(monkeypatch, None)
    result = bordure("init", tmp_path)
    assert (result.exit_code, contents(tmp_path)) == (2, {})
    assert "--source" in result.stderr
    assert bordure("init", tmp_path, "--source", CHECKOUT).exit_code == 0
    assert (tmp_path / "requirements.txt").read_text().endswith(f"bordure @ {CHECKOUT.as_uri()}\n")


def test_a_second_stack_joins_the_project(tmp_path):
    bordure("init", tmp_path, *SOURCE)
    before = contents(tmp_path)
    result = bordure("init", tmp_path, "--stack", "prod")
    after = contents(tmp_path)
    assert result.exit_code == 0 and "pulumi install" not in result.stdout
    assert after.pop("Pulumi.prod.yaml") and after == before
    assert bordure("check", "--stack", "prod", "-C", tmp_path).exit_code == 0
    again = bordure("init", tmp_path, "--stack", "prod")
    assert (again.exit_code, again.stderr.count("file-exists")) == (2, 1)


def test_another_programs_project_gets_no_stack(tmp_path):
    (tmp_path / "Pulumi.yaml").write_text("name: other")
    (tmp_path / "__main__.py").write_text("import pulumi")
    result = bordure("init", tmp_path, *SOURCE)
    assert (result.exit_code, result.stderr.count("file-exists")) == (2, 2)
