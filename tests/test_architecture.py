"""The import rules of docs/architecture.md, and that the public names are the documented ones."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import autograd
import gnn
import nn

ROOT = Path(autograd.__file__).parents[1]
PACKAGES = ("autograd", "nn", "gnn")
ENGINE = ["autograd.core", "autograd.functional", "autograd.batch"]
IR = [
    "autograd.core",
    "autograd.compiler.ir",
    "autograd.compiler.config",
    "autograd.compiler.locks",
]
PUBLIC_AUTOGRAD = ["autograd.__init__", "autograd.extend", "autograd.testing.__init__"]
BELOW_GNN_DATA = [*PUBLIC_AUTOGRAD, "nn", "gnn.validation", "gnn.io"]

# What the modules under each prefix may import, beside each other. The longest prefix applies.
ALLOWED_IMPORTS = {
    "autograd": ["autograd"],
    "autograd.core": [],
    "autograd.functional": ENGINE[:1],
    "autograd.batch": ENGINE[:2],
    "autograd.view": ENGINE,
    "autograd.testing": ENGINE,
    "autograd.compiler": ENGINE,
    "autograd.compiler.ir": IR,
    "autograd.compiler.llvm": IR[:1] + IR[2:],
    "autograd.compiler.frontend": ENGINE + IR,
    "autograd.compiler.passes": ENGINE + IR,
    "autograd.compiler.cpu": [*ENGINE, *IR, "autograd.compiler.llvm"],
    "nn": PUBLIC_AUTOGRAD,
    "gnn": [*PUBLIC_AUTOGRAD, "nn"],
    "gnn.testing": [*BELOW_GNN_DATA, "autograd.testing", "gnn"],
    "gnn.io": [*BELOW_GNN_DATA, "gnn.data.storage"],
    "gnn.data": BELOW_GNN_DATA,
    "gnn.layers": [*BELOW_GNN_DATA, "gnn.data"],
    "gnn.training": [*BELOW_GNN_DATA, "gnn.data", "gnn.layers"],
    "gnn.view": [*BELOW_GNN_DATA, "gnn.data", "gnn.layers", "gnn.training"],
}
ACCEPTED_CYCLE = "autograd.core.value", "autograd.core.backward"  # `Value.backward`
NOT_DEPENDENCIES = {"casadi", "dask", "jax", "micrograd", "pandas", "scipy", "torch"}
NOT_DEPENDENCIES |= {"torch_geometric", "benchmarks", "demos", "tests"}
IMPORTED_ON_FIRST_USE = {"graphviz", "hypothesis", "llvmlite", "matplotlib", "networkx"}
IMPORTED_ON_FIRST_USE |= {"pygraphviz", "safetensors", "tqdm"}


def is_within(module, prefix):
    return module == prefix or module.startswith(f"{prefix}.")


def find_runtime_imports(node):
    """Every import statement, also inside functions, except those for the type checker."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield node
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from find_runtime_imports(child)


def build_import_graph():
    paths = [path for package in PACKAGES for path in (ROOT / package).rglob("*.py")]
    modules = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in paths}
    graph = {module: set() for module in modules}
    for module, path in modules.items():
        for node in find_runtime_imports(ast.parse(path.read_text(encoding="utf-8"))):
            for alias in node.names:
                base = getattr(node, "module", alias.name)
                candidates = [f"{base}.{alias.name}", f"{base}.{alias.name}.__init__"]
                candidates += [base, f"{base}.__init__"]
                graph[module].update([name for name in candidates if name in modules][:1])
    return graph


def test_imports_follow_the_layers_and_form_no_cycle():
    graph, violations = build_import_graph(), []
    for module, imported in graph.items():
        layer = max((prefix for prefix in ALLOWED_IMPORTS if is_within(module, prefix)), key=len)
        allowed = [layer, *ALLOWED_IMPORTS[layer]]
        violations += [(module, x) for x in imported if not any(is_within(x, y) for y in allowed)]
    assert violations == []
    graph[ACCEPTED_CYCLE[0]].remove(ACCEPTED_CYCLE[1])
    graphlib.TopologicalSorter(graph).prepare()  # which raises a CycleError that names the modules


def test_importing_loads_no_large_library():
    code = "import sys, autograd.testing, nn, gnn; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, encoding="utf-8")
    assert (NOT_DEPENDENCIES | IMPORTED_ON_FIRST_USE) & set(loaded.split()) == set()


def test_the_architecture_page_lists_each_file_of_the_engine_and_compiler_once():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    listed = [
        ROOT / directory / name
        for directory, rows in re.findall(r"^\| `(\S+)` \| \|\n((?:\|.*\n)+)", page, re.MULTILINE)
        for row in rows.splitlines()
        for name in re.findall(r"`(.+?)`", row.split("|")[1])
    ]
    files = {
        next((directory for directory in path.parents if directory in listed), path)
        for package in ("core", "functional", "batch", "compiler")
        for path in (ROOT / "autograd" / package).rglob("[!_]*.py")
    }
    assert set(listed) == files
    assert len(listed) == len(files)


@pytest.mark.parametrize("package", [autograd, nn, gnn], ids=PACKAGES)
def test_every_public_name_is_in_the_manual(package):
    pages = [
        path for path in (ROOT / "docs").glob("*.md") if path.stem not in ("architecture", "api")
    ]
    manual = "\n".join(path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *pages])
    code = re.findall(r"```.*?```|`[^`]+`", manual, re.DOTALL)
    assert set(package.__all__) - set(re.findall(r"\w+", " ".join(code))) == set()
