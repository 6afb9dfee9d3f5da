from graphlib import TopologicalSorter

import grimp


def test_no_files_import_each_other_in_a_circle():
    """The layers are held by `lint-imports`. Imports inside functions count too."""
    graph = grimp.build_graph("fusion_platform", cache_dir=None)
    # The package's top is left out: it offers a few names, which it imports on first use.
    imports = {
        module: graph.find_modules_directly_imported_by(module) for module in graph.modules - {"fusion_platform"}
    }
    assert len(list(TopologicalSorter(imports).static_order())) >= len(imports) > 100
