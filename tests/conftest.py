import os

import pytest

import bench
from bench.tools import conda

from .installation import build_wheel, copy_source
from .journeys.agent.machine import real_nodes
from .project import Project, running_bench, with_cilium
from .stack_folder import StackFolder


@pytest.fixture(scope="session", autouse=True)
def mirror():
    """CRDs and charts for every test, the real ones where they are at hand."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BORDURE_MIRROR", os.pathsep.join(map(str, bench.mirror())))
        yield


@pytest.fixture
def kustomize(monkeypatch):
    """The one in the bench's kubectl."""
    monkeypatch.setenv("PATH", str(conda.programs()), prepend=os.pathsep)


@pytest.fixture
def stack(tmp_path):
    return StackFolder(tmp_path)


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    return build_wheel(copy_source(folder / "source"), folder)


@pytest.fixture(scope="module")
def empty_bench(request, tmp_path_factory):
    """A cluster with nothing installed, for the tests of one module. Its marker says which agent it has."""
    starting = real_nodes if request.node.get_closest_marker("agent") else running_bench
    with starting(tmp_path_factory.mktemp("bench")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def cilium_bench(empty_bench):
    return with_cilium(empty_bench)


@pytest.fixture(scope="module")
def project(empty_bench, tmp_path_factory):
    """The shipped project on an empty cluster, before `pulumi stack init`."""
    return Project(empty_bench, tmp_path_factory.mktemp("project"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker takes all that shares a bench. Those start first, so that short files fill the end of the run."""
    shared = {item.path for item in items if "shared_project" in item.fixturenames}
    slow = {item.path for item in items if item.get_closest_marker("bench")}
    for item in items:
        group = "shared" if item.path in shared else item.location[0].replace("/", ".")
        item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=lambda item: (item.path not in shared, item.path not in slow))
