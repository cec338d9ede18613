"""Liveness analysis: which variables may still be read after a branch or in a loop.

The runtime deletes the others instead of merging them or carrying them between iterations.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from typing import Any

from autograd.compiler.frontend.rewriter.syntax.nodes import NESTED_SCOPES, walk_scope

Names = frozenset[str]
_NONE: Names = frozenset()


def find_dead_variables(body: Sequence[ast.stmt], variables: Names) -> dict[ast.stmt, Names]:
    """The `variables` that are dead after each `if`, and at the head and the end of each loop."""
    nodes = list(walk_scope(body))
    if any(isinstance(node, ast.Name) and node.id in ("locals", "vars", "eval") for node in nodes):
        return {}
    # A closure, a handler or a `finally` block may run at any point.
    consumed = {x.args[0] for x in nodes if isinstance(x, ast.Call) and _is_reduction(x)}
    closures = (*NESTED_SCOPES, ast.GeneratorExp)
    deferred: list[Any] = [x for x in nodes if isinstance(x, closures) and x not in consumed]
    for node in nodes:
        if isinstance(node, ast.Try):
            deferred += [*node.handlers, *node.finalbody]
    mangled = {name for name in variables if "__" in name}
    candidates = variables - mangled - _find_reads(deferred)
    analysis = _Analysis()
    analysis.visit_block(body, _NONE, _NONE)
    return {node: candidates - live for node, live in analysis.live.items()}


def find_later_reads(body: Sequence[ast.stmt]) -> dict[ast.stmt, Names]:
    """For each `name += ...` and the like, the variables that may be read after it."""
    nodes, results = list(walk_scope(body)), dict[ast.stmt, Names]()
    names = [x for root in body for x in ast.walk(root) if isinstance(x, ast.Name)]
    shared = {name for x in nodes if isinstance(x, ast.Nonlocal | ast.Global) for name in x.names}
    for node in nodes:
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            end = node.end_lineno or 0, node.end_col_offset or 0
            results[node] = _find_reads(x for x in names if (x.lineno, x.col_offset) > end) | shared
    for loop in nodes:
        if isinstance(loop, ast.For | ast.While):
            repeated = _find_reads([*loop.body, *filter(None, [getattr(loop, "test", None)])])
            repeated -= _find_writes([loop.target] if isinstance(loop, ast.For) else [])
            for node in results.keys() & walk_scope(loop.body):
                results[node] |= repeated
    return results


def _is_reduction(call: ast.Call) -> bool:
    """Whether `call` consumes a generator expression at once."""
    is_known = getattr(call.func, "id", None) in (
        "sum",
        "max",
        "min",
        "any",
        "all",
        "list",
        "tuple",
    )
    return is_known and bool(call.args) and isinstance(call.args[0], ast.GeneratorExp)


class _Analysis:
    def __init__(self) -> None:
        self.live: dict[ast.stmt, Names] = {}

    def visit_block(self, block: Sequence[ast.stmt], live: Names, at_jump: Names) -> Names:
        """The variables live before `block`, given those live after it and after a jump from it."""
        for statement in reversed(block):
            live = self._visit_statement(statement, live, at_jump)
        return live

    def _visit_statement(self, node: ast.stmt, live: Names, at_jump: Names) -> Names:
        match node:
            case ast.Assign(targets=targets):
                return live - _find_writes(targets) | _find_reads([node])
            case ast.If(test=test, body=body, orelse=orelse):
                self.live[node] = live
                before = self.visit_block(body, live, at_jump)
                return before | self.visit_block(orelse, live, at_jump) | _find_reads([test])
            case ast.For() | ast.While():
                return self._visit_loop(node, live, at_jump)
            case ast.With(items=items, body=body):  # which may suppress an error in `body`
                return live | self.visit_block(body, live, at_jump) | _find_reads(items)
            case ast.Break() | ast.Continue():
                return at_jump
        # No write in any other statement counts, and its nested statements get no entry.
        has_jump = any(isinstance(x, ast.Break | ast.Continue) for x in ast.walk(node))
        return live | _find_reads([node]) | (at_jump if has_jump else _NONE)

    def _visit_loop(self, node: ast.For | ast.While, live: Names, at_jump: Names) -> Names:
        exposed = self.visit_block(node.body, _NONE, _NONE)
        if isinstance(node, ast.For):
            exposed = exposed - _find_writes([node.target]) | _find_reads([node.target])
        else:
            exposed |= _find_reads([node.test])
        at_head = self.live[node] = live | exposed | self.visit_block(node.orelse, live, at_jump)
        self.visit_block(node.body, at_head, at_head)
        return at_head | _find_reads([node.iter] if isinstance(node, ast.For) else [])


def _find_reads(roots: Iterable[ast.AST]) -> Names:
    names = set()
    for root in roots:
        for node in ast.walk(root):
            if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
                names.add(node.id)
            elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                names.add(node.target.id)
    return frozenset(names)


def _find_writes(targets: Iterable[ast.expr]) -> Names:
    names = _NONE
    for target in targets:
        if isinstance(target, ast.Name):
            names |= {target.id}
        elif isinstance(target, ast.Tuple | ast.List):
            names |= _find_writes(target.elts)
    return names
