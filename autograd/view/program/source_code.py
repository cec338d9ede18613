"""What the user's source code says about one bytecode instruction."""

from __future__ import annotations

import ast
import linecache
import os
import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from types import CodeType
from typing import Any

from autograd.view.formatting import sanitize_name

MAX_STATEMENT_LENGTH = 200
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
CONTAINERS = (*COMPREHENSIONS, ast.List, ast.Tuple, ast.Dict, ast.Starred, ast.Subscript, ast.IfExp)
CONTAINER_FUNCTIONS = {"list", "tuple", "Vector", "array", "max", "min"}

Rank = tuple[int, int, int]  # sorts the expressions of one statement in evaluation order


class SourceFile:
    """The syntax tree of `text`, with each node's parent and an index by source position."""

    def __init__(self, text: str) -> None:
        self.lines = text.encode(errors="replace").splitlines()  # columns count UTF-8 bytes
        self.parents: dict[ast.AST, ast.AST] = {}
        self.expressions: dict[tuple[Any, Any], list[Any]] = {}  # by end position, outermost first
        try:
            with warnings.catch_warnings(action="ignore"):
                module = ast.parse(text)
        except (SyntaxError, ValueError):
            return
        for node in ast.walk(module):
            self.parents |= dict.fromkeys(ast.iter_child_nodes(node), node)
            if isinstance(node, ast.expr | ast.stmt):
                self.expressions.setdefault((node.end_lineno, node.end_col_offset), []).append(node)

    def find_node(self, position: tuple[Any, ...]) -> Any:
        """Return the innermost node at a position from `co_positions()`, or None."""
        line, end_line, column, end_column = position
        candidates = self.expressions.get((end_line, end_column), [])
        exact = [x for x in candidates if (x.lineno, x.col_offset) == (line, column)]
        # Python positions a method call that spans lines at the method's name.
        multiline = [x for x in candidates if isinstance(x, ast.Call) and x.lineno < line]
        return next(reversed(exact or multiline), None)

    def get_ancestors(self, node: ast.AST) -> list[Any]:
        """Return `node` and its ancestors, up to the enclosing function or module."""
        ancestors = [node]
        while ancestors[-1] in self.parents:
            ancestors.append(self.parents[ancestors[-1]])
            if isinstance(ancestors[-1], FUNCTIONS):
                break
        return ancestors

    def get_text(self, node: Any) -> str:
        """Return the source of `node` on one line; of a compound statement, its first line."""
        lines = self.lines[node.lineno - 1 : node.end_lineno]
        lines[-1] = lines[-1][: node.end_col_offset]
        lines[0] = lines[0][node.col_offset :]
        is_compound = isinstance(node, ast.stmt) and hasattr(node, "body")
        text = b" ".join(line.strip() for line in lines[: 1 if is_compound else None])
        return sanitize_name(text.decode(errors="replace"), MAX_STATEMENT_LENGTH)


@dataclass(eq=False, slots=True)
class Site:
    """One instruction of the user's code. Without source, only its location is known."""

    filename: str  # without its directory
    line: int
    function: str
    statement: Hashable  # equal for the instructions that compute one assigned value
    rank: Rank
    iteration_rank: Rank  # as `rank`, but equal throughout a comprehension
    loop: Hashable = True  # the innermost loop around it, or None
    file: SourceFile | None = None
    node: Any = None
    text: str = ""  # the whole statement
    expression: str = ""  # the statement's right-hand side
    label: str = ""  # its left-hand side, such as "h, c"
    target: str = ""  # the same if it is one variable
    is_assigned: bool = False  # whether this instruction computes the right-hand side
    is_stored: bool = False  # whether its result is the right-hand side, or an element of it
    is_returned: bool = False
    in_comprehension: bool = False

    def is_single_op(self, op_name: str) -> bool:
        """Whether this instruction applies one op, unlike `sum(xs)` or `softmax(x)`."""
        if isinstance(self.node, ast.Call):
            return get_callee_name(self.node) == op_name
        return not isinstance(getattr(self.node, "op", None), ast.MatMult)


def get_callee_name(call: Any) -> str:
    function = getattr(call, "func", None)
    return str(getattr(function, "attr", getattr(function, "id", "")))


def _read_source(filename: str) -> str:
    linecache.checkcache(filename)
    try:
        return "".join(linecache.getlines(filename))
    except IndexError:  # doctest's `getlines`, for an example of an earlier test
        return ""


@lru_cache(maxsize=32)
def _parse_source(text: str) -> SourceFile:
    return SourceFile(text)


class SiteCache:
    """Resolves instructions to Sites. It reads each file once."""

    def __init__(self) -> None:
        self.files: dict[str, SourceFile] = {}
        self._sites: dict[tuple[int, int], Site] = {}

    def get_site(self, code: CodeType, offset: int) -> Site:
        if (site := self._sites.get((id(code), offset))) is None:
            if (filename := code.co_filename) not in self.files:
                self.files[filename] = _parse_source(_read_source(filename))
            site = self._sites[id(code), offset] = _create_site(self.files[filename], code, offset)
        return site


def _create_site(file: SourceFile, code: CodeType, offset: int) -> Site:
    position = next(islice(code.co_positions(), offset // 2, None))
    line = position[0] or code.co_firstlineno
    filename = sanitize_name(os.path.basename(code.co_filename))
    if "ipykernel" in code.co_filename or filename.startswith("<ipython"):
        filename = "cell"  # IPython names a cell's file after a hash
    if (node := file.find_node(position)) is None:
        rank = (0, offset, 0)
        statement = (code.co_filename, line)
        return Site(filename, line, get_function_name(code), statement, rank, rank)

    ancestors = file.get_ancestors(node)
    statement, target, value = _find_assignment(ancestors)
    function = get_function_name(code)
    if isinstance(ancestors[-1], ast.Lambda):
        _, name, lambda_value = _find_assignment(file.get_ancestors(ancestors[-1]))
        function = file.get_text(name) if name and lambda_value is ancestors[-1] else "lambda"
    outermost = node
    for child, ancestor in zip(ancestors, ancestors[1:]):
        # A generator expression runs interleaved with the call that consumes it.
        is_consumer = isinstance(child, ast.GeneratorExp) and isinstance(ancestor, ast.Call)
        if isinstance(ancestor, COMPREHENSIONS) or is_consumer:
            outermost = ancestor
    site = Site(filename, line, function, statement, _get_rank(node), _get_rank(outermost))
    site.loop = next((x for x in ancestors if isinstance(x, ast.For | ast.While)), None)
    site.file, site.node, site.in_comprehension = file, node, outermost is not node
    site.text = file.get_text(next((x for x in ancestors if isinstance(x, ast.stmt)), statement))
    site.expression = file.get_text(value or statement)
    site.label = "" if target is None else file.get_text(target)
    site.target = "" if isinstance(target, ast.Tuple | ast.List) else site.label
    if any(x is value for x in ancestors):
        wrappers = ancestors[1 : ancestors.index(value) + 1]
        site.is_stored = all(map(_is_container, wrappers))
        site.is_returned = isinstance(statement, ast.Return | ast.Lambda)
    while isinstance(value, ast.ListComp):
        value = value.elt
    site.is_assigned = value is node
    return site


def _is_container(node: ast.AST) -> bool:
    """Whether `node` passes on the Values of its operands, alone or in a collection."""
    return isinstance(node, CONTAINERS) or get_callee_name(node) in CONTAINER_FUNCTIONS


def _get_rank(node: Any) -> Rank:
    return node.end_lineno, node.end_col_offset, -node.col_offset


def _find_assignment(ancestors: list[Any]) -> tuple[Any, Any, Any]:
    """Return the innermost assignment or statement in `ancestors`, its target and its value."""
    for index, node in enumerate(ancestors):
        if isinstance(node, ast.Assign):
            target, value = node.targets[0], node.value
            targets, values = getattr(target, "elts", []), getattr(value, "elts", [])
            is_pairwise = len(targets) == len(values) and not any(
                isinstance(x, ast.Starred) for x in [*targets, *values]
            )
            if is_pairwise and index > 1 and (element := ancestors[index - 2]) in values:
                return element, targets[values.index(element)], element
            return node, target, value
        if isinstance(node, ast.AugAssign):
            return node, node.target, node
        if isinstance(node, ast.AnnAssign | ast.NamedExpr):
            return node, node.target, node.value
        match node:
            case ast.Expr(ast.Call(ast.Attribute(collection, "append"), [item])):
                return node, collection, item
        if isinstance(node, ast.Lambda) and index:
            return node, None, node.body
        if isinstance(node, ast.stmt):
            return node, None, getattr(node, "value", None)
    return ancestors[-1], None, None


def get_function_name(code: CodeType) -> str:
    """Return a name such as "softmax" or "Cell.step"; for `Cell.__call__`, "Cell"."""
    names = code.co_qualname.split(".")
    while names and names[-1].startswith("<") and names[-1] != "<lambda>":
        names.pop()  # a comprehension belongs to the function around it
    name = ".".join(names).rpartition("<locals>.")[2]
    return sanitize_name(name.removesuffix(".__call__").strip("<>"))
