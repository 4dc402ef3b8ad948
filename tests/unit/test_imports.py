"""The layers in pyproject.toml order the packages. This test also covers the modules within each."""

import graphlib

import grimp
import pytest


@pytest.mark.parametrize(
    ("package", "importer", "imported"),
    [("bordure", "routing.tables", "routing.requests"), ("components", "edge", "cluster")],
)
def test_no_modules_import_each_other_in_a_circle(package, importer, imported):
    """Imports inside functions and under TYPE_CHECKING count too. A CycleError names the modules."""
    graph = grimp.build_graph(package, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert f"{package}.{imported}" in imports[f"{package}.{importer}"]
    graphlib.TopologicalSorter(imports).prepare()
