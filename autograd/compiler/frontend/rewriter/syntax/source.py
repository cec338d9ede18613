"""Find the syntax tree from which a code object was compiled."""

from __future__ import annotations
import __future__

import ast
import dis
import functools
import linecache
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from autograd.compiler.locks import create_fork_safe_lock

FunctionNode = ast.FunctionDef | ast.Lambda
_WARNINGS_LOCK = create_fork_safe_lock()  # catch_warnings swaps a global


class Definition(NamedTuple):
    node: FunctionNode
    class_name: str | None  # of the innermost enclosing class, which mangles `__private` names
    statement: ast.stmt  # the top-level statement that contains `node`


class SourceFile:
    """A parsed file, notebook cell or REPL input, with its functions indexed by first line."""

    def __init__(self, text: str) -> None:
        with (
            _WARNINGS_LOCK,
            warnings.catch_warnings(action="ignore"),
        ):  # Python has shown them already
            self.tree = ast.parse(text)
        self._module_code: CodeType | None = None

    def find_definition(self, code: CodeType) -> Definition | None:
        """The `def` or `lambda` with the name and position of `code`."""
        line = code.co_firstlineno
        candidates = [
            Definition(node, class_name, statement)
            for statement in self.tree.body
            if get_first_line(statement) <= line <= (statement.end_lineno or line)
            for node, class_name in _iterate_functions(statement, None)
            if get_first_line(node) == line and getattr(node, "name", "<lambda>") == code.co_name
        ]
        if len(candidates) > 1:  # lambdas on one line; an enclosing one precedes those inside it
            spans = _get_instruction_spans(code)
            candidates = [x for x in candidates if spans and _contains_all(x.node, spans)]
        return candidates[-1] if candidates else None

    def compiles_to(self, definition: Definition, code: CodeType) -> bool:
        """Whether `definition` still compiles to `code`: the file may have been edited since."""
        if any("@pytest_ar" in inner.co_names for inner in iterate_code(code)):
            return True  # pytest has rewritten its `assert` statements
        # A notebook compiles each statement alone, which can change the bytecode of a call.
        alone = compile_tree(ast.Module([definition.statement], []), code)
        if alone is not None and code in iterate_code(alone):
            return True
        self._module_code = self._module_code or compile_tree(self.tree, code)
        return self._module_code is not None and code in iterate_code(self._module_code)


def load_source(code: CodeType, module_globals: dict[str, Any]) -> SourceFile | None:
    """The source that `code` was compiled from, or None if it is missing or has changed."""
    for _ in range(2):
        lines = linecache.getlines(code.co_filename, module_globals)
        if not lines and hasattr(linecache, "_getlines_from_code"):  # the REPL, from Python 3.13
            lines = linecache._getlines_from_code(code)
        source = _parse_source("".join(lines))
        definition = source and source.find_definition(code)
        if source and definition and source.compiles_to(definition, code):
            return source
        linecache.checkcache(code.co_filename)  # the module may have been reloaded
    return None


@functools.lru_cache(maxsize=64)
def _parse_source(text: str) -> SourceFile | None:
    try:
        return SourceFile(text)
    except (SyntaxError, ValueError):
        return None


def compile_tree(tree: ast.Module, original: CodeType) -> CodeType | None:
    """Compile `tree` with the file name and flags of `original`; None if Python rejects it."""
    flags = original.co_flags & __future__.annotations.compiler_flag
    flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        with _WARNINGS_LOCK, warnings.catch_warnings(action="ignore"):
            code: CodeType = compile(tree, original.co_filename, "exec", flags, dont_inherit=True)
    except SyntaxError:
        return None
    return code


def iterate_code(code: CodeType) -> Iterator[CodeType]:
    """`code` and the code objects nested in it, outermost first."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from iterate_code(constant)


def get_first_line(node: Any) -> int:
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])  # type: ignore[no-any-return]


def _iterate_functions(
    root: ast.AST, class_name: str | None
) -> Iterator[tuple[FunctionNode, str | None]]:
    stack = [(root, class_name)]
    while stack:
        node, class_name = stack.pop()
        if isinstance(node, FunctionNode):
            yield node, class_name
        inner_class = node.name if isinstance(node, ast.ClassDef) else class_name
        stack += [(child, inner_class) for child in ast.iter_child_nodes(node)]


def _get_instruction_spans(code: CodeType) -> list[tuple[Any, Any]]:
    positions = [
        instruction.positions
        for instruction in dis.get_instructions(code)
        if instruction.opname not in ("RETURN_VALUE", "RETURN_GENERATOR", "POP_TOP")
    ]
    return [
        ((x.lineno, x.col_offset), (x.end_lineno, x.end_col_offset))
        for x in positions
        if x is not None and x.end_col_offset
    ]


def _contains_all(node: Any, spans: list[tuple[Any, Any]]) -> bool:
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    return all(start <= first and last <= end for first, last in spans)
