"""The layers in pyproject.toml order the packages. This test also covers the modules within each."""

import graphlib

import grimp


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and under TYPE_CHECKING count too. A CycleError names the modules."""
    graph = grimp.build_graph("bordure", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "bordure.routing.requests" in imports["bordure.routing.tables"]
    graphlib.TopologicalSorter(imports).prepare()
