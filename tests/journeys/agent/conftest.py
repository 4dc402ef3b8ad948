"""Real nodes take minutes to get a datapath, so the short tests of several files share one cluster and one stack."""

import pytest

from tests.checks import helper_objects
from tests.project import Project

from .machine import real_nodes
from .releasing import declare, version

_SHARING = (
    "test_host_network.py",
    "test_stages.py",
    "test_edits.py",
    "test_rollouts.py",
    "test_release_figures.py",
    "test_access.py",
    "test_teams.py",
)
"""The first begins from nothing, and each of the others changes the stack that the one before it left."""
_OF_CONTROLLERS = (
    "test_against_cilium.py",
    "test_status.py",
    "test_monitoring.py",
    "test_envoy_gateway.py",
    "test_against_envoy_gateway.py",
    "test_without_cilium.py",
)
"""These share other nodes. The first needs no stack, the next two an unchanged one, and the last destroys it."""


class SharedProject(Project):
    def init(self, config=None):
        if config is not None:
            self.configure(config)
        self.run("pulumi", "stack", "select", "--create", self.stack)
        return self


@pytest.fixture(scope="package")
def stack_on_shared_nodes(tmp_path_factory):
    with real_nodes(tmp_path_factory.mktemp("bench")) as bench:
        yield SharedProject(bench, tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="module")
def project(request, tmp_path_factory):
    """A file whose long tests run has a cluster to itself."""
    own = [item for item in request.session.items if item.path == request.path]
    if request.path.name in _SHARING and not any(item.get_closest_marker("long") for item in own):
        return request.getfixturevalue("stack_on_shared_nodes")
    return Project(request.getfixturevalue("empty_bench"), tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="module")
def installed(project):
    declare(project, version("one"), timeout=300).init().up()
    project.trust()
    return project


@pytest.fixture
def edge(installed):
    """For the tests of releases: serves the version `one`. A test that leaves just that says so, to save a run."""
    if not getattr(installed, "serves_one", True):
        declare(installed, version("one")).up()
    installed.serves_one = False
    yield installed
    assert helper_objects(installed) == []


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    def turn(item):
        order = (*_OF_CONTROLLERS, *_SHARING)
        if not item.get_closest_marker("agent"):
            return -1
        unlisted = order.index("test_envoy_gateway.py") if item.path.parent.name == "controllers" else -1
        return order.index(item.path.name) if item.path.name in order else unlisted

    items.sort(key=turn)
