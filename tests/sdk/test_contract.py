"""Built-in packs use only what anyone's pack is promised, and all of that is documented."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter

import grimp
import pytest

import rootcall.plugin
from rootcall.plugin import BackendError
from scripts.reference import product, sdk

EXPORTS = {module.__name__: module.__all__ for module in (rootcall.plugin, *sdk.modules())}


def imported(source):
    """Yield each dotted name that the source imports, or reads from an sdk module that it imports whole."""
    nodes = list(ast.walk(ast.parse(source)))
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        for alias in node.names if isinstance(node, ast.ImportFrom) else ():
            if (name := f"{node.module}.{alias.name}") in EXPORTS:
                reads = (read for read in nodes if isinstance(read, ast.Attribute))
                local = alias.asname or alias.name
                yield from (f"{name}.{read.attr}" for read in reads if ast.unparse(read.value) == local)
            else:
                yield name


def unpromised(source):
    ours = (name for name in imported(source) if re.match(r"rootcall\b(?!\.packs\b)", name))
    return [name for name in ours if name.rpartition(".")[2] not in EXPORTS.get(name.rpartition(".")[0], ())]


def test_built_in_packs_import_only_exported_names():
    paths = list((product.ROOT / "src/rootcall/packs").rglob("*.py"))
    assert paths
    assert {str(path): names for path in paths if (names := unpromised(path.read_text()))} == {}


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("from rootcall.sdk.http import HttpClient, SigV4", "rootcall.sdk.http.SigV4"),
        ("from rootcall.plugin.pack import Pack", "rootcall.plugin.pack.Pack"),
        ("def late():\n    from rootcall.core.times import iso", "rootcall.core.times.iso"),
        ("from rootcall.sdk import http\nhttp.segment, http.SigV4", "rootcall.sdk.http.SigV4"),
        ("import rootcall.core", "rootcall.core"),
    ],
)
def test_an_import_that_is_not_promised_is_found(source, name):
    assert unpromised(source) == [name]


def test_every_name_in_the_sdk_has_a_docstring():
    names = [(module.__name__, name) for module in sdk.modules() for name in module.__all__]
    assert ("rootcall.sdk.times", "HOUR") in names
    assert [name for name in names if not sdk.summary(*name)] == []


@pytest.mark.slow
def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and under TYPE_CHECKING count."""
    graph = grimp.build_graph("rootcall", cache_dir=None)
    modules = [module for module in graph.modules if re.match(r"rootcall\.(plugin|sdk|watch)\b", module)]
    assert "rootcall.watch.watcher_role" in graph.find_modules_directly_imported_by("rootcall.watch.watcher")
    TopologicalSorter({module: graph.find_modules_directly_imported_by(module) for module in modules}).prepare()


@pytest.mark.slow
def test_importing_the_sdk_loads_none_of_its_modules():
    code = "import rootcall.sdk, sys; print(*sorted(name for name in sys.modules if name.startswith('rootcall')))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["rootcall", "rootcall.sdk"]


@pytest.mark.anyio
async def test_the_example_in_the_manual_reads_an_api(serve):
    section = (product.ROOT / "docs/plugins.md").read_text().partition("### The SDK")[2]
    example = {}
    exec(re.search(r"(?s)```python\n(.*?)```", section)[1], example)
    server = serve(lambda request: (200, {"state": "passed"} if request.path == "/api/builds/42" else {}))
    pack = example["load"]({"url": server.url})
    try:
        assert await pack.tools[0].function("42") == "passed"
        with pytest.raises(BackendError, match="CI answered in a shape"):
            await pack.tools[0].function("43")
    finally:
        await pack.close()
