"""Rewrite expressions into runtime calls that do what Python does unless an operand is a Value.

    f(x)              resolve(f)(x)
    a[i], a.b         get_item(a, i), get_attribute(a, "b")
    a[i] = v          Items(a)[i] = v
    x in a            contains(x, a)

Nested functions stay as they are: each is rewritten when it is called.
"""

from __future__ import annotations

import ast
from typing import Any

from autograd.compiler.frontend.rewriter.syntax.liveness import find_later_reads
from autograd.compiler.frontend.rewriter.syntax.nodes import (
    NESTED_SCOPES,
    call_runtime,
    contains_node,
    load_name,
)
from autograd.compiler.frontend.rewriter.syntax.patterns import convert_match_to_if

_OPERATORS = {
    ast.Pow: "power",
    ast.Mod: "modulo",
    ast.FloorDiv: "floor_divide",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
}


class EagerRewriter(ast.NodeTransformer):
    """For Values that hold numbers, on which Python's own control flow works."""

    def __init__(self, class_name: str | None) -> None:
        self.class_name = class_name
        self.later_reads: dict[ast.stmt, frozenset[str]] = {}

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, NESTED_SCOPES):
            return node
        result = super().visit(node)
        if isinstance(node, ast.AugAssign) and isinstance(target := node.target, ast.Name):
            names = tuple(sorted(map(self.mangle_name, self.later_reads[node])))
            arguments = load_name(target.id), self.mangle_name(target.id), names
            result = [ast.Expr(call_runtime("check_in_place", *arguments)), result]
        for replacement in result if isinstance(result, list) else [result]:
            if not hasattr(replacement, "lineno") and hasattr(node, "lineno"):
                ast.copy_location(replacement, node)
        return result

    def visit_function_body(self, body: list[ast.stmt]) -> list[ast.stmt]:
        self.later_reads = find_later_reads(body)
        return self.visit_block(body)

    def visit_block(self, block: list[ast.stmt]) -> list[ast.stmt]:
        holder = ast.Module(block, [])
        self.generic_visit(holder)
        return holder.body

    def mangle_name(self, name: str) -> str:
        prefix = (self.class_name or "").lstrip("_")
        is_private = name.startswith("__") and not name.endswith("__")
        return f"_{prefix}{name}" if prefix and is_private else name

    def visit_Call(self, node: ast.Call) -> ast.expr:
        callee = node.func
        if isinstance(callee, ast.Attribute):  # a method is neither a property nor `.data`
            callee.value = self.visit(callee.value)
        else:
            callee = self.visit(callee)
        node.func = ast.copy_location(call_runtime("resolve", callee), node.func)
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            return call_runtime("get_attribute", node.value, self.mangle_name(node.attr))
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            return call_runtime("get_item", node.value, node.slice)
        node.value = call_runtime("Items", node.value)
        return node

    def visit_Slice(self, node: ast.Slice) -> ast.expr:
        self.generic_visit(node)
        return call_runtime("slice", node.lower, node.upper, node.step)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if len(node.ops) > 1:
            return node
        return self.rewrite_comparison(node.left, node.ops[0], node.comparators[0])

    def rewrite_comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> ast.expr:
        if isinstance(operator, ast.In):
            return call_runtime("contains", left, right)
        if isinstance(operator, ast.NotIn):
            return call_runtime("negate", call_runtime("contains", left, right))
        is_none = isinstance(right, ast.Constant) and right.value is None
        if isinstance(operator, ast.Is | ast.IsNot) and not is_none:
            result = call_runtime("is_identical", left, right)
            return result if isinstance(operator, ast.Is) else call_runtime("negate", result)
        return ast.Compare(left, [operator], [right])

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if type(node.op) in _OPERATORS:
            return call_runtime(_OPERATORS[type(node.op)], node.left, node.right)
        if isinstance(node.op, ast.Mult) and isinstance(node.left, ast.List):
            node.right = call_runtime("to_repeat_count", node.right, len(node.left.elts))
        is_nonzero = isinstance(node.right, ast.Constant) and node.right.value
        if isinstance(node.op, ast.Div) and not is_nonzero:
            node.right = call_runtime("check_divisor", node.right)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        self.generic_visit(node)
        if isinstance(node.op, ast.Div | ast.FloorDiv | ast.Mod):
            node.value = call_runtime("check_divisor", node.value)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        if node.value is None:
            return node
        return self.visit(ast.copy_location(ast.Assign([node.target], node.value), node))

    def visit_Match(self, node: ast.Match) -> Any:
        if statements := convert_match_to_if(node):
            return self.visit_block(statements)
        node.subject = self.visit(node.subject)
        patterns = [case.pattern for case in node.cases]
        if contains_node(patterns, ast.MatchClass, ast.MatchSingleton):
            node.subject = call_runtime("check_match_subject", node.subject)
        for case in node.cases:
            case.guard = case.guard and self.visit(case.guard)
            case.body = self.visit_block(case.body)
        return node
