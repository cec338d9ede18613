"""Reverse-mode differentiation of the IR. Elementwise derivatives come from the table of ops."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from autograd.compiler.ir import row_ops
from autograd.compiler.ir.contraction import compute_contraction_vjp
from autograd.compiler.ir.node import IRNode, as_node, as_number, broadcast, intern_node
from autograd.compiler.ir.opcodes import (
    Axis,
    Columns,
    MatmulSpec,
    MissingRuleError,
    Opcode,
    Reduction,
)
from autograd.compiler.ir.program import IRProgram
from autograd.compiler.ir.rewrite import topological_sort
from autograd.compiler.ir.shape_ops import concat, matmul, reduce_columns, select_columns, zeros
from autograd.compiler.ir.verifier import compiler_pass
from autograd.compiler.passes.loop_gradient import compute_loop_vjp
from autograd.core import ops
from autograd.core.op import Op
from autograd.core.singularities import mark_singularity
from autograd.core.vector_ops import multiply_gradient
from autograd.functional.fixed_point import NO_SECOND_DERIVATIVE

Gradient = IRNode | float


class GradientSpec(NamedTuple):
    """For each new output, the inputs whose gradients it concatenates."""

    sources: Mapping[str, Sequence[IRNode]]
    seed: Gradient = 1.0
    keep_result: bool = True


def make_first_column_seed(width: int) -> Gradient:
    """Return the seed that differentiates only the first of a result's `width` columns."""
    return concat([as_node(1.0), zeros(width - 1)]) if width > 1 else 1.0


@compiler_pass
def add_gradients(program: IRProgram, spec: GradientSpec) -> IRProgram:
    """Add outputs that hold Σ seed · ∂result/∂source."""
    sources = [source for group in spec.sources.values() for source in group]
    primals: dict[IRNode, IRNode] = {}
    seeds = [(program.get_output(), spec.seed)]
    gradients = dict(zip(sources, compute_gradients(seeds, sources, primals)))
    outputs = {
        name: concat([gradients[source] for source in group if source.width] or [zeros(1)])
        for name, group in spec.sources.items()
    }
    outputs |= dict(program.outputs) if spec.keep_result else {}
    return replace(program.with_outputs(outputs), primals=primals)


def compute_gradients(
    seeds: Sequence[tuple[IRNode, Gradient]],
    sources: Sequence[IRNode],
    primals: dict[IRNode, IRNode] | None = None,
) -> list[IRNode]:
    """Return Σ seed · ∂result/∂source over the (result, seed) pairs, in each source's shape.

    `primals` receives, for each gradient contribution, the node whose rule created it.
    """
    order, requires_grad = topological_sort([result for result, _ in seeds]), set(sources)
    for node in order:
        is_state = node.opcode is Opcode.FIXED_POINT_STATE  # the solution ignores the start
        if not (is_state or requires_grad.isdisjoint(node.operands)):
            requires_grad.add(node)
    accumulator = _GradientAccumulator(requires_grad, {} if primals is None else primals)
    for result, seed in seeds:
        accumulator.accumulate_gradient(result, seed, result.axis)
    gradients = dict.fromkeys(sources, as_node(0.0))
    for node in reversed(order):
        if node in accumulator.loop_gradients:
            accumulator.apply_loop_rule(node)
        elif node in accumulator.contributions:
            gradient = accumulator.pop_gradient(node)
            if node in gradients:
                gradients[node] = gradient
            else:
                accumulator.apply_vjp_rule(node, gradient)
    return [broadcast(gradients[source], source.axis, source.width) for source in sources]


class _GradientAccumulator:
    """The gradient contributions that each node has received so far."""

    def __init__(self, requires_grad: set[IRNode], primals: dict[IRNode, IRNode]) -> None:
        self.requires_grad, self.primals = requires_grad, primals
        self.contributions: dict[IRNode, dict[tuple[Axis, Columns], IRNode]] = defaultdict(dict)
        self.loop_gradients: dict[IRNode, dict[IRNode, IRNode]] = defaultdict(dict)  # by result
        self.current_node: IRNode | None = None

    def accumulate_gradient(
        self, node: IRNode, gradient: Gradient, axis: Axis, columns: Columns | None = None
    ) -> None:
        """Add `gradient`, from each row of `axis`, to the gradient of these columns of `node`."""
        if node in self.requires_grad and as_number(term := as_node(gradient)) != 0.0:
            if self.current_node is not None:
                self.primals.setdefault(term, self.current_node)
            terms, key = self.contributions[node], (axis, columns or range(node.width))
            terms[key] = _add_gradients(terms[key], term) if key in terms else term

    def pop_gradient(self, node: IRNode) -> IRNode:
        """Sum the contributions to `node`. Those to equal columns were summed as they arrived."""
        full_terms, partial_terms = [], []
        for (axis, columns), term in self.contributions.pop(node).items():
            if axis != node.axis:
                term = row_ops.reduce_rows(broadcast(term, axis, len(columns)))
            if columns == range(node.width):
                full_terms.append(term)
            elif len(columns) >= 2 * node.width:  # alone, it fuses with its reduction
                term = broadcast(term, term.axis, len(columns))
                full_terms.append(_scatter_columns([(columns, term)], node.width))
            else:
                partial_terms.append((columns, broadcast(term, term.axis, len(columns))))
        if partial_terms:
            full_terms.append(_scatter_columns(partial_terms, node.width))
        return reduce(_add_gradients, full_terms)

    def apply_vjp_rule(self, node: IRNode, gradient: IRNode) -> None:
        """Pass `gradient` to the operands of `node`. It may still need broadcasting."""
        self.current_node, accumulate = node, self.accumulate_gradient
        operands, axis = node.operands, node.axis
        x, dense = operands[0], broadcast(gradient, axis, node.width)
        match node.opcode:
            case Opcode.ELEMENTWISE:
                for index, partial in enumerate(_get_partials(node, gradient)):
                    if (operand := operands[index]) in self.requires_grad:
                        term = multiply_gradient(factor := as_number(gradient), partial)
                        numbers = list(map(as_number, operands))
                        term = as_node(mark_singularity(node.op, numbers, index, factor, term))
                        accumulate(operand, _unbroadcast_columns(term, operand, node), axis)
            case Opcode.SELECT_COLUMNS:
                accumulate(x, gradient, axis, node.columns)
            case Opcode.CONCAT:
                for part, (start, stop) in zip(operands, pairwise(node.starts)):
                    accumulate(part, select_columns(dense, range(start, stop)), axis)
            case Opcode.REDUCE_COLUMNS:
                accumulate(x, _compute_reduce_columns_vjp(node, gradient), axis)
            case Opcode.MATMUL:
                (matrix, x), (rows, columns, transposed, _) = operands, node.matmul
                pair = (x, dense) if transposed else (dense, x)
                spec = MatmulSpec(rows, columns, zero_safe=True)
                accumulate(matrix, row_ops.outer(spec, *pair), None)
                transpose = spec._replace(transposed=not transposed)
                accumulate(x, matmul(matrix, dense, transpose, axis), axis)
            case Opcode.CONTRACTION:
                for operand, term in zip(operands, compute_contraction_vjp(node, dense)):
                    accumulate(operand, term, axis)
            case Opcode.REDUCE_ROWS if node.reduction is Reduction.SUM:
                accumulate(x, gradient, x.axis)
            case Opcode.GATHER:
                accumulate(x, row_ops.segment_reduce(dense, node.index), x.axis)
            case Opcode.SEGMENT_REDUCE:
                accumulate(x, _compute_segment_reduce_vjp(node, dense), x.axis)
            case Opcode.TAKE:
                accumulate(x, row_ops.scatter_add(dense, operands[1], x.width), None)
            case Opcode.COLUMNS_TO_ROWS:
                accumulate(x, row_ops.rows_to_columns(dense, x.width), None)
            case Opcode.ROWS_TO_COLUMNS:
                accumulate(x, row_ops.columns_to_rows(dense, x.axis, x.width), x.axis)
            case Opcode.FIXED_POINT:
                accumulate(x, _solve_adjoint(node, dense), axis)
            case Opcode.CHECK_FINITE:
                accumulate(x, gradient, axis)
            case Opcode.LOOP_FINAL | Opcode.LOOP_STACK:
                self.loop_gradients[x][node] = dense
            case Opcode.UNIFORM:  # whose operands only count iterations
                pass
            case _:
                raise MissingRuleError("gradient", node.opcode)

    def apply_loop_rule(self, loop: IRNode) -> None:
        """Pass the gradients of all results of `loop` to its operands."""
        self.current_node, gradients = loop, self.loop_gradients.pop(loop)
        pairs = compute_loop_vjp(loop, gradients, self.requires_grad, compute_gradients)
        for operand, gradient in pairs:
            self.accumulate_gradient(operand, gradient, operand.axis)


def _get_partials(node: IRNode, gradient: IRNode) -> Sequence[Gradient]:
    op, operands = node.op, node.operands
    if isinstance(op, ops.BuiltinOp):
        return op.compute_partials([as_number(operand) for operand in operands])
    return [_PartialDerivativeOp(op, k)(gradient, *operands) for k in range(len(operands))]


@dataclass(frozen=True)
class _PartialDerivativeOp(Op):
    """One partial derivative of a user's op. It is called back on floats, so may be any Python."""

    op: Op
    index: int

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"derivative of {self.op.name}"

    def function(self, gradient: float, *operands: float) -> float:
        # As in eager code, the derivative of a branch that was not taken is not evaluated.
        return self.op.compute_partials(operands)[self.index] if gradient else 0.0


def _add_gradients(a: IRNode, b: IRNode) -> IRNode:
    """Return a + b. A matrix with many uses gets a single sum of outer products."""
    are_outer = a.opcode is b.opcode is Opcode.OUTER and a.matmul == b.matmul
    if are_outer and a.operands[0].axis == b.operands[0].axis:
        return row_ops.outer(a.matmul, *a.operands, *b.operands)
    return a + b


def _unbroadcast_columns(gradient: IRNode, operand: IRNode, user: IRNode) -> IRNode:
    if operand.width == user.width or as_number(gradient) == 0.0:
        return gradient
    return reduce_columns(broadcast(gradient, gradient.axis, user.width), [user.width])


def _scatter_columns(terms: list[tuple[Columns, IRNode]], width: int) -> IRNode:
    """Sum (columns, gradient) pairs into one node of the full width."""
    terms = sorted(terms, key=lambda term: term[0][0])
    parts, end = [], 0
    for columns, gradient in terms:
        if type(columns) is not range or columns.start < end:
            targets = np.concatenate([columns for columns, _ in terms])
            order = np.argsort(targets, kind="stable").tolist()
            by_target = select_columns(concat([gradient for _, gradient in terms]), order)
            return reduce_columns(by_target, np.bincount(targets, minlength=width).tolist())
        parts += [zeros(columns.start - end), gradient]
        end = columns.stop
    return concat([part for part in [*parts, zeros(width - end)] if part.width])


def _compute_reduce_columns_vjp(node: IRNode, gradient: IRNode) -> Gradient:
    (x,), (reduction, starts) = node.operands, node.column_reduction
    sizes = np.diff(starts).tolist()
    segment_ids = np.repeat(np.arange(node.width), sizes).tolist() if node.width > 1 else None

    def expand(per_segment: IRNode) -> IRNode:
        if segment_ids is None or per_segment.width == 1:
            return per_segment
        return select_columns(per_segment, segment_ids)

    if reduction is Reduction.SUM:
        return expand(gradient)
    is_extremum = ops.equal(x, expand(node))  # ties receive equal fractions
    tie_counts = reduce_columns(is_extremum, sizes)
    result: Gradient = multiply_gradient(expand(gradient / tie_counts), is_extremum)
    return result


def _compute_segment_reduce_vjp(node: IRNode, gradient: IRNode) -> IRNode:
    (x,), (reduction, index) = node.operands, node.segment_reduction
    if reduction is Reduction.SUM:
        return row_ops.gather(gradient, index)
    is_extremum = ops.equal(x, row_ops.gather(node, index))
    tie_counts = row_ops.segment_reduce(is_extremum, index)
    result: IRNode = ops.multiply_no_nan(row_ops.gather(gradient / tie_counts, index), is_extremum)
    return result


def _solve_adjoint(node: IRNode, gradient: IRNode) -> IRNode:
    """Return the u with u = gradient + Jᵀu, which is a fixed point too."""
    if node.fixed_point.of_gradient:
        raise NotImplementedError(NO_SECOND_DERIVATIVE)
    (next_state, state, *_), axis, width = node.operands, node.axis, node.width
    state_id = state.state_id._replace(is_adjoint=True)
    u = intern_node(Opcode.FIXED_POINT_STATE, (gradient,), state_id, axis, width)
    next_u = gradient + compute_gradients([(next_state, u)], [state])[0]
    spec = node.fixed_point._replace(of_gradient=True)
    return intern_node(Opcode.FIXED_POINT, (next_u, u, node), spec, axis, width)
