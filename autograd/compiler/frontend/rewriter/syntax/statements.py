"""Rewrite control flow so that the runtime can follow both outcomes of a traced condition.

Each block stays in the user's function, inside a `with` whose exit passes the end of the path to
the runtime. `return`, `break` and `continue` raise a `Jump`, which such a `with` can defer.

    if a: X           branch = Branch()
    elif b: Y         with branch:
                          if branch.is_open and branch.test(a): X
                      with branch:
                          if branch.is_open and branch.test(b): Y
                      with branch:
                          if branch.is_open and branch.test(True): pass

    while a: X        loop = Loop(...)
                      while loop.advance():
                          with loop: loop.test(a); X
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Mapping
from typing import Any

from autograd.compiler.frontend.rewriter.syntax.expressions import EagerRewriter
from autograd.compiler.frontend.rewriter.syntax.nodes import (
    assign_name,
    call_method,
    call_runtime,
    contains_node,
    get_runtime,
    load_attribute,
    load_name,
    make_lambda,
    make_with,
)
from autograd.compiler.frontend.rewriter.syntax.traced_expressions import TracedExpressionRewriter

SCOPE = ".scope"  # generated names are not identifiers, so none collides with the user's
_SEQUENCE_VIEWS = ("zip", "enumerate", "reversed", "count")


class EagerStatementRewriter(EagerRewriter):
    """Tells the runtime which exceptions are handled: `x / 0` then raises, as a float's does."""

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        """A plain index bypasses the runtime, whose calls would double the time of a loop."""
        if isinstance(node.slice, ast.Constant):
            node.value = self.visit(node.value)
            return node
        result = super().visit_Subscript(node)
        if not (isinstance(node.slice, ast.Name) and isinstance(node.ctx, ast.Load)):
            return result
        index_type = ast.Attribute(node.slice, "__class__", ast.Load())
        return ast.IfExp(ast.Compare(index_type, [ast.Is()], [get_runtime("int")]), node, result)

    def visit_Try(self, node: ast.Try) -> ast.stmt:
        types = _make_handler_types(node)
        self.generic_visit(node)
        if node.handlers and not contains_node(node.body, ast.Yield, ast.YieldFrom):
            node.body = [make_with(call_runtime("EagerTry", types), node.body)]
        if node.handlers:  # plain numbers would not have raised a TraceError
            node.handlers.insert(
                0, ast.ExceptHandler(get_runtime("TraceError"), None, [ast.Raise()])
            )
        return node


class TracedStatementRewriter(TracedExpressionRewriter):
    def __init__(
        self,
        class_name: str | None,
        self_name: str | None,
        dead_variables: Mapping[ast.stmt, frozenset[str]],
    ) -> None:
        super().__init__(class_name, self_name)
        self.dead_variables = dead_variables
        self.loops: list[str] = []
        self.numbers = itertools.count()

    def _make_name(self, kind: str) -> str:
        return f".{kind}{next(self.numbers)}"

    def _get_dead_variables(self, node: ast.stmt) -> tuple[str, ...]:
        return tuple(sorted(self.dead_variables.get(node, ())))

    def visit_Nonlocal(self, node: ast.stmt) -> ast.stmt:
        return ast.Pass()  # the declaration moves to the top of the function

    visit_Global = visit_Nonlocal

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        return ast.Raise(call_method(SCOPE, "make_return", node.value and self.visit(node.value)))

    def visit_Break(self, node: ast.Break) -> ast.stmt:
        return ast.Raise(call_method(self.loops[-1], "make_break"))

    def visit_Continue(self, node: ast.Continue) -> ast.stmt:
        return ast.Raise(call_method(self.loops[-1], "make_continue"))

    def visit_Raise(self, node: ast.Raise) -> ast.stmt:
        node.exc = node.exc and self.visit_message(node.exc)
        node.cause = node.cause and self.visit(node.cause)
        return node

    def visit_Assert(self, node: ast.Assert) -> Any:
        if not __debug__:
            return ast.Pass()
        error = ast.Call(get_runtime("AssertionError"), [node.msg] if node.msg else [], [])
        check = ast.If(ast.UnaryOp(ast.Not(), node.test), [ast.Raise(error)], [])
        return self.visit(ast.fix_missing_locations(ast.copy_location(check, node)))

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        name = self._make_name("branch")
        branch = call_runtime("Branch", load_name(SCOPE), self._get_dead_variables(node))
        statements = [_locate_at_header(assign_name(name, branch), node)]

        def add_arm(test: ast.expr, body: list[ast.stmt], origin: ast.If) -> None:
            is_taken = [load_attribute(name, "is_open"), call_method(name, "test", test)]
            arm = ast.If(
                ast.BoolOp(ast.And(), is_taken), self.visit_block(body) or [ast.Pass()], []
            )
            statements.append(_locate_at_header(make_with(load_name(name), [arm]), origin))

        first = node
        while True:
            add_arm(self.visit_condition(node.test), node.body, node)
            if not (len(node.orelse) == 1 and isinstance(node.orelse[0], ast.If)):
                add_arm(ast.Constant(True), node.orelse, first)
                return statements
            node = node.orelse[0]

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        name = self._make_name("loop")
        test = ast.Expr(call_method(name, "test", self.visit_condition(node.test)))
        return self._rewrite_loop(node, name, None, test)

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        name = self._make_name("loop")
        is_shared = not isinstance(node.iter, ast.Call | ast.GeneratorExp)
        items = call_runtime("LoopItems", self._visit_iterable(node.iter), is_shared)
        assignment = ast.Assign([self.visit(node.target)], call_method(name, "get_item"))
        return self._rewrite_loop(node, name, items, assignment)

    def _visit_iterable(self, node: ast.expr) -> ast.expr:
        """Keep the length of `zip(a, b)` and the like known, which a native loop needs."""
        if isinstance(node, ast.Call) and not contains_node(node.args, ast.Starred):
            name = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
            if name in _SEQUENCE_VIEWS:
                function = call_runtime("resolve_view", self.visit(node.func))
                arguments = list(map(self._visit_iterable, node.args))
                call = ast.Call(function, arguments, list(map(self.visit, node.keywords)))
                return ast.copy_location(call, node)
        result: ast.expr = self.visit(node)
        return result

    def _rewrite_loop(
        self, node: ast.For | ast.While, name: str, items: ast.expr | None, prologue: ast.stmt
    ) -> list[ast.stmt]:
        arguments = load_name(SCOPE), self._get_dead_variables(node), items, bool(node.orelse)
        self.loops.append(name)
        iteration = make_with(load_name(name), [prologue, *self.visit_block(node.body)])
        self.loops.pop()
        statements = [
            assign_name(name, call_runtime("Loop", *arguments)),
            ast.While(call_method(name, "advance"), [iteration], []),
        ]
        if node.orelse:
            arm = ast.If(call_method(name, "enter_else"), self.visit_block(node.orelse), [])
            statements.append(make_with(load_attribute(name, "else_block"), [arm]))
        return [_locate_at_header(statement, node) for statement in statements]

    def visit_With(self, node: ast.With) -> ast.stmt:
        self.generic_visit(node)
        for item in node.items:
            item.context_expr = call_runtime("Context", item.context_expr)
        return node

    def visit_Try(self, node: ast.Try) -> list[ast.stmt]:
        statements = self._rewrite_handlers(node) if node.handlers else self.visit_block(node.body)
        if not node.finalbody:
            return statements
        may_suppress = contains_node(node.finalbody, ast.Return, ast.Break, ast.Continue)
        body = [make_with(call_runtime("Barrier", "a `finally` block", may_suppress), statements)]
        return [_locate_at_header(ast.Try(body, [], [], self.visit_block(node.finalbody)), node)]

    def _rewrite_handlers(self, node: ast.Try) -> list[ast.stmt]:
        """Run the body, then the handlers once for each path that raised."""
        name, types = self._make_name("try"), _make_handler_types(node)
        body = self.visit_block(node.body)
        body += [ast.Expr(call_method(name, "leave_body")), *self.visit_block(node.orelse)]
        for handler in node.handlers:
            handler.body = self.visit_block(handler.body)
        dispatch = ast.Try([ast.Raise(load_attribute(name, "error"))], node.handlers, [], [])
        statements = [
            assign_name(name, call_runtime("Try", types)),
            make_with(load_name(name), body),
            ast.While(call_method(name, "advance"), [make_with(load_name(name), [dispatch])], []),
        ]
        return [_locate_at_header(statement, node) for statement in statements]


def _make_handler_types(node: ast.Try) -> ast.expr:
    """`lambda: (A, B)` for `except A` and `except B`."""
    types = [handler.type or get_runtime("BaseException") for handler in node.handlers]
    return make_lambda(ast.Tuple(types, ast.Load()))


def _locate_at_header(generated: ast.stmt, original: ast.stmt) -> ast.stmt:
    """Give `generated` the first line of `original`, so that a traceback shows that line alone."""
    header = getattr(original, "test", None) or getattr(original, "iter", None)
    generated.lineno, generated.col_offset = original.lineno, original.col_offset
    generated.end_lineno = header.end_lineno if header else original.lineno
    generated.end_col_offset = header.end_col_offset if header else original.col_offset + len("try")
    return generated
