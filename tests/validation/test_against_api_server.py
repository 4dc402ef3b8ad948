"""Our verdicts against those of a real API server."""

import json
import os

import pytest

from bordure import versions
from bordure.findings import has_errors
from bordure.manifests import read_manifests
from bordure.validation.catalogue import Catalogue
from tests.validation.mutations import mutants

pytestmark = pytest.mark.bench


def dry_run(bench, file):
    """The names of the objects that the server would take, and its complaints about the others."""
    options = ("--server-side", "--dry-run=server", "--validate=strict", "--output=name")
    result = bench.run("kubectl", "apply", *options, "-f", file, check=False)
    return {line.partition("/")[2] for line in result.stdout.splitlines()}, result.stderr


def write(file, bodies):
    file.write_text("".join(f"---\n{json.dumps(body)}\n" for body in bodies))
    return read_manifests([str(file)])[0]


def test_schema_verdicts_agree_on_mutated_objects(cilium_bench, tmp_path):
    count = int(os.environ.get("BORDURE_MUTANTS", "1000"))
    objects = write(tmp_path / "mutants.yaml", mutants(count, seed=1))
    accepted, complaints = dry_run(cilium_bench, tmp_path / "mutants.yaml")
    catalogue = Catalogue("v1.6.1", versions.CILIUM, versions.CERT_MANAGER)

    disagreements = []
    for manifest in objects:
        findings = list(catalogue.findings(manifest))
        if has_errors(findings) == (manifest.name in accepted):
            theirs = [line for line in complaints.splitlines() if f'"{manifest.name}"' in line]
            disagreements.append(f"{json.dumps(manifest.body)}\n  ours: {findings}\n  theirs: {theirs}")
    assert not disagreements, "\n".join(disagreements)
    assert len(objects) == count
    assert count / 5 < len(accepted) < count * 4 / 5
