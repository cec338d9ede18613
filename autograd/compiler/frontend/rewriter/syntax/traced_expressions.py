"""The rewrites of expressions that only tracing needs.

a if c else b     select(c, lambda: a, lambda: b)
a and b           logical_and(a, lambda: b)
a + b             apply_operator("add", a, b)
[a, b]            record_allocation([a, b])
"""

from __future__ import annotations

import ast
from typing import Any

from autograd.compiler.frontend.rewriter.syntax.expressions import EagerRewriter
from autograd.compiler.frontend.rewriter.syntax.nodes import (
    call_runtime,
    contains_node,
    load_name,
    make_lambda,
)

# fmt: off
_METHOD_NAMES = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift",
    ast.RShift: "rshift", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.Eq: "eq",
    ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
}
# fmt: on
_REDUCTIONS = ("sum", "len", "any", "all")
_LIST_NODES = (ast.List, ast.ListComp)


class TracedExpressionRewriter(EagerRewriter):
    """Also makes conditions, iteration, allocation and mutation visible to the runtime."""

    def __init__(self, class_name: str | None, self_name: str | None) -> None:
        """`self_name` is the first parameter of a method that uses `super()`."""
        super().__init__(class_name)
        self.self_name = self_name
        self.formatter = "check_formatted"

    def visit_condition(self, node: ast.expr) -> ast.expr:
        """Rewrite an expression of which only the truth value matters."""
        if isinstance(node, ast.BoolOp) and _is_deferrable(node):
            operands = [self.visit_condition(operand) for operand in node.values]
            return self._join_operands(node.op, operands)
        return ast.copy_location(call_runtime("to_condition", self.visit(node)), node)

    def visit_message(self, node: ast.expr, formatter: str = "defer_formatted") -> ast.expr:
        """Rewrite an exception or its message, which may show a traced number."""
        outer, self.formatter = self.formatter, formatter
        result: ast.expr = self.visit(node)
        self.formatter = outer
        return result

    def _join_operands(self, operator: ast.boolop, operands: list[ast.expr]) -> ast.expr:
        name = "logical_and" if isinstance(operator, ast.And) else "logical_or"
        result = operands[-1]
        for operand in reversed(operands[:-1]):
            result = call_runtime(name, operand, make_lambda(result))
        return result

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        if not _is_deferrable(node):
            return self.generic_visit(node)
        return self._join_operands(node.op, [self.visit(operand) for operand in node.values])

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        if not (_is_deferrable(node.body) and _is_deferrable(node.orelse)):
            return self.generic_visit(node)
        arms = [make_lambda(self.visit(arm)) for arm in (node.body, node.orelse)]
        return call_runtime("select", self.visit_condition(node.test), *arms)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return call_runtime("negate", self.visit_condition(node.operand))
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> Any:
        if len(node.ops) == 1 or not _is_deferrable(node):
            return super().visit_Compare(node)
        # a < b < c is (lambda left, right: left < right and right < c)(a, b).
        left, right = load_name(".left"), load_name(".right")
        rest = ast.copy_location(ast.Compare(right, node.ops[1:], node.comparators[1:]), node)
        first = self.rewrite_comparison(left, node.ops[0], right)
        both = self._join_operands(ast.And(), [first, self.visit(rest)])
        operands = [self.visit(node.left), self.visit(node.comparators[0])]
        return ast.Call(make_lambda(both, ".left", ".right"), operands, [])

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name = node.func.id if isinstance(node.func, ast.Name) else None
        if name == "super" and not node.args and self.self_name:  # it may move into a lambda
            node.args = [load_name("__class__"), load_name(self.self_name)]
        if name == "print" and self.formatter == "check_formatted":
            return self.visit_message(node, "keep_formatted")
        if name in _REDUCTIONS and len(node.args) == 1 and not node.keywords:
            items = node.args[0]
            is_comprehension = isinstance(items, ast.GeneratorExp | ast.ListComp)
            if is_comprehension and items.generators[-1].ifs and _is_deferrable(items):  # type: ignore[attr-defined]
                return self._rewrite_filtered_reduction(node.func, items)
            if name == "sum" and _is_sum_of_products(items):
                return self._rewrite_sum_of_products(node.func, items)
        return super().visit_Call(node)

    def _rewrite_filtered_reduction(self, function: ast.expr, items: Any) -> ast.expr:
        """`sum(x for x in xs if c)` becomes a sum over `keep(c, lambda: x)`."""
        tests, items.generators[-1].ifs = items.generators[-1].ifs, []
        condition = self._join_operands(ast.And(), list(map(self.visit_condition, tests)))
        element = make_lambda(self.visit(items.elt))
        items.elt = ast.Call(load_name(".keep"), [condition, element], [])
        items.generators = [self.visit(generator) for generator in items.generators]
        return call_runtime("reduce_filtered", function, make_lambda(items, ".keep"))

    def _rewrite_sum_of_products(self, function: ast.expr, items: Any) -> ast.expr:
        """`sum(a * b for ...)` passes the pairs `(a, b)`, so that it is traced as one node."""
        items.elt = ast.Tuple([items.elt.left, items.elt.right], ast.Load())
        return call_runtime("sum_products", function, self.generic_visit(items))

    def visit_comprehension(self, node: ast.comprehension) -> ast.comprehension:
        self.generic_visit(node)
        node.iter = call_runtime("check_iterable", node.iter)
        return node

    def visit_Starred(self, node: ast.Starred) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = call_runtime("check_iterable", node.value)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        self.generic_visit(node)
        is_unpacked = any(isinstance(target, ast.Tuple | ast.List) for target in node.targets)
        if is_unpacked and not isinstance(node.value, ast.Tuple):
            node.value = call_runtime("check_iterable", node.value)
        return node

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        self.generic_visit(node)
        node.value = call_runtime(self.formatter, node.value)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        result = super().visit_Attribute(node)
        if not isinstance(node.ctx, ast.Load):
            node.value = call_runtime("Attributes", node.value)
        return result

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        if not isinstance(node.target, ast.Name):
            return super().visit_AugAssign(node)
        operands = load_name(node.target.id), self.visit(node.value)
        value = call_runtime("update_in_place", _METHOD_NAMES[type(node.op)], *operands)
        return ast.Assign([node.target], value)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        has_list = isinstance(node.left, _LIST_NODES) or isinstance(node.right, _LIST_NODES)
        operands = self.visit(node.left), self.visit(node.right)
        result = call_runtime("apply_operator", _METHOD_NAMES[type(node.op)], *operands)
        return call_runtime("record_allocation", result) if has_list else result

    def rewrite_comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> ast.expr:
        if type(operator) in _METHOD_NAMES:
            return call_runtime("apply_operator", _METHOD_NAMES[type(operator)], left, right)
        return super().rewrite_comparison(left, operator, right)

    def _visit_allocation(self, node: Any) -> Any:
        self.generic_visit(node)
        if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
            return node
        return call_runtime("record_allocation", node)

    visit_List = visit_ListComp = visit_GeneratorExp = _visit_allocation
    visit_Dict = visit_DictComp = visit_Set = visit_SetComp = _visit_allocation


def _is_sum_of_products(items: ast.expr) -> bool:
    element = items.elt if isinstance(items, ast.GeneratorExp) else None
    return isinstance(element, ast.BinOp) and isinstance(element.op, ast.Mult)


def _is_deferrable(node: ast.expr) -> bool:
    """Whether `node` means the same inside a lambda."""
    return not contains_node([node], ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await)
