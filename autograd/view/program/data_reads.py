"""Finds the statements that depend on a number which left the graph by `.data` or `detach()`.

The graph holds such a number as a constant, so recomputing the graph would keep its old value.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from autograd.core import ops
from autograd.core.value import Value
from autograd.view.program.source_code import Site, SourceFile, get_callee_name

JUMPS = (ast.Return, ast.Break, ast.Continue)
LOOPS = (ast.While, ast.For)
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class DataReads:
    """A taint analysis of one file, by variable name. A "read" is the node that takes the number.

    An assignment taints the uses below it, those in a loop around it, and those in inner functions.
    """

    def __init__(self, file: SourceFile) -> None:
        self.file = file
        self.maxima = {x for x in file.parents if _is_data_maximum(x) and self._only_shifts(x)}
        self.variables: dict[tuple[Any, str], dict[Any, Any]] = {}  # by scope and name: reads
        self.functions: dict[str, Any] = {}  # by name: the read on which the result depends
        self.jumps: dict[Any, dict[Any, Any]] = {}  # by scope: the reads that decide jumps
        statements = [x for x in file.parents if isinstance(x, ast.stmt) and x not in self.maxima]
        while tainted := {x: read for x in statements if (read := self.find_read(x))}:
            statements = [x for x in statements if x not in tainted]
            for statement, read in tainted.items():
                self._propagate(statement, read)

    def find_read(self, node: Any) -> Any:
        """Return a read on which the statement at `node`, or whether it runs, depends."""
        *ancestors, scope = self.file.get_ancestors(node)
        headers = [_get_header(x) for x in ancestors if isinstance(x, ast.stmt)] or ancestors[-1:]
        reads = [self._find_read_in(x) for header in headers if header for x in _walk(header)]
        reads += [
            read for jump, read in self.jumps.get(scope, {}).items() if jump.lineno < node.lineno
        ]
        return next(filter(None, reads), None)

    def _find_read_in(self, node: Any) -> Any:
        is_called = getattr(self.file.parents.get(node), "func", None) is node  # autograd.grad(f)
        if (_is_data_load(node) and not is_called) or get_callee_name(node) == "detach":
            return node
        if isinstance(node, ast.Call):
            return self.functions.get(get_callee_name(node))
        if not (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and self.variables):
            return None
        *ancestors, scope = self.file.get_ancestors(node)
        loops = [x for x in ancestors if isinstance(x, LOOPS)]
        last_line = loops[-1].end_lineno if loops else node.lineno
        while node.id not in _get_local_names(scope) and scope in self.file.parents:
            scope, last_line = self.file.get_ancestors(scope)[-1], None
        for statement, read in self.variables.get((scope, node.id), {}).items():
            if last_line is None or statement.lineno <= last_line:
                return read
        return None

    def _propagate(self, statement: Any, read: Any) -> None:
        scope = self.file.get_ancestors(statement)[-1]
        for name in _get_written_names(statement):
            self.variables.setdefault((scope, name), {})[statement] = read
        if isinstance(statement, JUMPS):
            self.jumps.setdefault(scope, {})[statement] = read
        # A tuple such as (loss, accuracy) usually has a part that is not affected.
        if isinstance(statement, ast.Return) and not isinstance(statement.value, ast.Tuple):
            self.functions[scope.name] = read

    def _only_shifts(self, assignment: Any) -> bool:
        """Whether the variable of `assignment` is only ever subtracted."""
        names = _get_written_names(assignment)
        return all(
            _get_subtrahend(self.file.parents[node]) == node.id
            for node in _walk(self.file.get_ancestors(assignment)[-1])
            if isinstance(node, ast.Name) and node.id in names and isinstance(node.ctx, ast.Load)
        )


@lru_cache(maxsize=16)
def _analyze_file(file: SourceFile) -> DataReads:
    return DataReads(file)


def find_data_read(site: Site) -> Site | None:
    """Return the location of a read on which the operands or the execution of `site` depend."""
    if site.file is None or (read := _analyze_file(site.file).find_read(site.node)) is None:
        return None
    statement = next((x for x in site.file.get_ancestors(read) if isinstance(x, ast.stmt)), read)
    text = site.file.get_text(statement)
    return Site(site.filename, read.lineno, site.function, read, site.rank, site.rank, text=text)


def subtracts_data_maximum(site: Site) -> bool:
    """Whether `site` is the `v - m` of a stable softmax, where m = max(v.data for v in vs)."""
    if site.file is None or (name := _get_subtrahend(site.node)) is None:
        return False
    scope = site.file.get_ancestors(site.node)[-1]
    return any(
        name in _get_written_names(x) and site.file.get_ancestors(x)[-1] is scope
        for x in _analyze_file(site.file).maxima
    )


def find_detached_maxima(values: Sequence[Value]) -> dict[int, list[Value]]:
    """Find each exp(z − m) whose m is a detached maximum. Map the id of m to the Values z."""
    candidates: dict[int, tuple[Value, list[Value]]] = {}
    for value in values:
        if (
            value.op is ops.exp
            and getattr(difference := value._inputs[0], "op", None) is ops.subtract
        ):
            z, shift = difference._inputs
            shift = shift._inputs[1] if getattr(shift, "op", None) is ops.where else shift
            if isinstance(z, Value) and isinstance(shift, Value) and shift.is_detached:
                candidates.setdefault(id(shift), (shift, []))[1].append(z)
    return {
        key: zs
        for key, (shift, zs) in candidates.items()
        if max(z._data for z in zs) == shift._data and max(z._serial for z in zs) < shift._serial
    }


def _get_subtrahend(node: Any) -> str | None:
    match node:
        case ast.BinOp(op=ast.Sub(), right=ast.Name(name)):
            return name
    return None


def _is_data_maximum(node: Any) -> bool:
    match node:
        case ast.Assign(value=ast.Call(ast.Name("max"), [ast.GeneratorExp(x) | ast.ListComp(x)])):
            return _is_data_load(x) and isinstance(getattr(x, "value", None), ast.Name)
    return False


def _is_data_load(node: Any) -> bool:
    is_load = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)
    return is_load and node.attr in ("data", "grad")


def _get_header(statement: Any) -> Any:
    """Return the expression that a statement evaluates itself, without its body and targets."""
    fields = (getattr(statement, name, None) for name in ("test", "iter", "value"))
    return next(filter(None, fields), None)


def _get_written_names(statement: Any) -> set[str]:
    """Return the variables that `statement` assigns, or whose items it sets or appends."""
    targets = [*getattr(statement, "targets", []), getattr(statement, "target", None)]
    if isinstance(statement, ast.Expr) and get_callee_name(statement.value) in ("append", "extend"):
        targets.append(getattr(statement.value, "func", None))
    names = set()
    for target in filter(None, targets):  # the list grows during the iteration
        if isinstance(target, ast.Name):
            names.add(target.id)
        elif getattr(target, "attr", None) not in ("data", "grad"):  # those change a leaf
            targets += getattr(target, "elts", [getattr(target, "value", None)])
    return names


@lru_cache(maxsize=256)
def _get_local_names(scope: Any) -> set[str]:
    nodes = list(_walk(scope))
    stores = [x for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)]
    return {x.id for x in stores} | {x.arg for x in nodes if isinstance(x, ast.arg)}


def _walk(root: Any) -> Iterator[Any]:
    """As `ast.walk`, but without nested definitions and formatted strings."""
    queue, skipped = [root], (*DEFINITIONS, ast.ClassDef, ast.JoinedStr)
    for node in queue:  # the queue grows during the iteration
        yield node
        queue += [x for x in ast.iter_child_nodes(node) if not isinstance(x, skipped)]
