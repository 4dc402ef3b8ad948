"""These tests share real nodes with a Cilium that someone else has installed."""

import pytest

from tests.project import Project, with_cilium

from .. import login
from ..machine import real_nodes
from . import two_controllers


@pytest.fixture(scope="package")
def nodes_with_cilium(tmp_path_factory):
    with real_nodes(tmp_path_factory.mktemp("bench")) as bench:
        yield with_cilium(bench)


@pytest.fixture(scope="package")
def both_controllers(nodes_with_cilium, tmp_path_factory):
    project = Project(nodes_with_cilium, tmp_path_factory.mktemp("project"))
    project.run("ip", "address", "replace", f"{two_controllers.INSIDER}/24", "dev", "lan")
    project.apply(login.oauth2_proxy())
    two_controllers.write_files(project)
    with two_controllers.never_breached(project):
        project.init(two_controllers.stack()).up()
    project.trust()
    return project
