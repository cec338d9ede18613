"""Check the invariants of a program. Native code trusts them, so the tests verify every pass."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import wraps
from itertools import accumulate
from typing import ParamSpec

from autograd.compiler.ir import loops
from autograd.compiler.ir.contraction import get_blocks, get_column_bounds
from autograd.compiler.ir.node import IRNode
from autograd.compiler.ir.opcodes import (
    ATTRIBUTE_TYPES,
    LOWERED_OPCODES,
    PARTIAL_OPCODES,
    MissingRuleError,
    Opcode,
)
from autograd.compiler.ir.program import IRProgram
from autograd.compiler.ir.rewrite import topological_sort

P = ParamSpec("P")
VERIFY_PASSES = False  # the tests set this
_ELIMINATED_BY_LOWERING = {Opcode.SEGMENT_REDUCE, Opcode.FIXED_POINT, Opcode.REDUCE_ROWS}
_OUTSIDE_LOOPS = {
    *(Opcode.INPUT, Opcode.GATHER, Opcode.SEGMENT_REDUCE, Opcode.REDUCE_PARTIALS),
    *(Opcode.COLUMNS_TO_ROWS, Opcode.ROWS_TO_COLUMNS, Opcode.FIXED_POINT),
}


class VerificationError(AssertionError):
    """A pass returned an invalid program."""


def compiler_pass(function: Callable[P, IRProgram]) -> Callable[P, IRProgram]:
    """Mark a function as a pass, whose result is verified if `VERIFY_PASSES` is true."""

    @wraps(function)
    def run_pass(*arguments: P.args, **options: P.kwargs) -> IRProgram:
        program = function(*arguments, **options)
        if VERIFY_PASSES:
            verify_program(program, function.__name__)
        return program

    return run_pass


def verify_program(program: IRProgram, pass_name: str) -> None:
    forbidden = _ELIMINATED_BY_LOWERING if program.is_lowered else LOWERED_OPCODES
    for node in loops.list_all_nodes(program.roots):
        if node.opcode in forbidden or node.opcode is Opcode.PLACEHOLDER:
            violations = [f"an opcode that is legal when is_lowered={program.is_lowered}"]
        elif not isinstance(node.attributes, ATTRIBUTE_TYPES[node.opcode]):
            violations = [f"attributes of type {ATTRIBUTE_TYPES[node.opcode]}"]
        else:
            violations = [text for holds, text in _get_invariants(node) if not holds]
        if violations:
            raise VerificationError(
                f"after {pass_name}: {node!r} with operands {node.operands} must have "
                f"{violations[0]}"
            )


def _get_invariants(node: IRNode) -> Iterator[tuple[bool, str]]:
    """Yield each invariant of `node`: whether it holds, and its description."""
    operands, axis, width = node.operands, node.axis, node.width
    shape, shapes = (axis, width), [(x.axis, x.width) for x in operands]
    axes, widths = [x.axis for x in operands], [x.width for x in operands]
    is_partial = node.opcode in PARTIAL_OPCODES.values()
    if is_partial or node.opcode in PARTIAL_OPCODES:
        yield len(set(axes)) == 1, "operands on one axis"
        yield axis == (axes[0] if is_partial else None), "its operands' axis only if it is partial"
    match node.opcode:
        case Opcode.INPUT | Opcode.TABLE | Opcode.LOOP_PARAMETER:
            yield not operands, "no operands"
        case Opcode.UNIFORM:
            yield set(axes) <= {None, axis} and set(widths) <= {1}, "counters as its operands"
        case Opcode.CONSTANT:
            yield not operands and shape == (None, len(node.data) // 8), "the shape of its data"
        case Opcode.AXIS_SIZE | Opcode.COLUMN_INPUT | Opcode.LOOP_COUNTER:
            yield not operands and width == 1, "no operands and width 1"
        case Opcode.ELEMENTWISE | Opcode.CHECK_FINITE:
            yield set(axes) <= {None, axis} and set(widths) <= {1, width}, "operands that broadcast"
        case Opcode.SELECT_COLUMNS:
            yield axes == [axis] and len(node.columns) == width, "a column index for each column"
            yield 0 <= min(node.columns) <= max(node.columns) < widths[0], "columns in bounds"
        case Opcode.CONCAT | Opcode.OUTPUT:
            yield set(axes) <= {None, axis} and sum(widths) == width, "the total operand width"
            if node.opcode is Opcode.CONCAT:
                yield node.starts == (0, *accumulate(widths)), "the start of each operand"
        case Opcode.REDUCE_COLUMNS:
            starts = node.column_reduction.starts
            yield shapes == [(axis, starts[-1])], "segments that cover its operand"
            yield len(starts) == width + 1, "a segment for each column"
        case Opcode.MATMUL:
            input_size, output_size = node.matmul.sizes
            x_shape = axis, width // output_size * input_size
            yield shapes == [(None, input_size * output_size), x_shape], "a matrix and its inputs"
        case Opcode.CONTRACTION:
            yield axes == [axis, axis], "two operands on its axis"
            for role, size in enumerate([width, *widths]):
                lowest, highest = get_column_bounds(get_blocks(node.contraction), role)
                yield 0 <= lowest <= highest < size, "columns in bounds"
        case Opcode.OUTER | Opcode.PARTIAL_OUTER:
            rows, columns = node.matmul.rows, node.matmul.columns
            yield width == rows * columns, "the width of its matrix"
            left_counts = [left_width / rows for left_width in widths[::2]]
            yield left_counts == [x / columns for x in widths[1::2]], "pairs with equal segments"
        case Opcode.REDUCE_ROWS | Opcode.PARTIAL_REDUCE_ROWS | Opcode.REDUCE_PARTIALS:
            yield widths == [width], "one operand of its width"
        case Opcode.GATHER:
            yield (
                (axis, shapes) == (node.index.axis, [(node.index.into, width)]),
                "its index's axes",
            )
        case Opcode.SEGMENT_REDUCE:
            index = node.segment_reduction.segment_ids
            yield (axis, shapes) == (index.into, [(index.axis, width)]), "its index's axes"
        case Opcode.SEGMENT_KERNEL:
            _, index, gather_index, scale_op = node.segment_kernel
            expected = [(gather_index.into if gather_index else index.axis, width)]
            expected += [(index.axis, 1)] if scale_op else []
            yield (axis, shapes) == (index.into, expected), "its indices' axes"
            yield {x.opcode for x in operands} <= {Opcode.TABLE, Opcode.STORE_ROWS}, "stored rows"
        case Opcode.TAKE:
            yield axes[0] is None and shapes[1:] == [shape], "a table and an offset for each column"
        case Opcode.SCATTER_ADD | Opcode.PARTIAL_SCATTER_ADD:
            yield shapes == [shapes[0]] * 2, "an offset for each term"
        case Opcode.COLUMNS_TO_ROWS:
            yield axis is not None and axes == [None], "an axis, and a matrix without one"
        case Opcode.ROWS_TO_COLUMNS | Opcode.PARTIAL_ROWS_TO_COLUMNS:
            yield len(operands) == 1 and axes[0] is not None, "one operand with an axis"
        case Opcode.FIXED_POINT_STATE | Opcode.FIXED_POINT_CARRY | Opcode.STORE_ROWS:
            yield shapes == [shape], "one operand of its shape"
        case Opcode.FIXED_POINT | Opcode.FIXED_POINT_LOOP:
            yield shapes[:2] == [shape] * 2, "f(x) and x of its shape"
            yield operands[1].opcode is Opcode.FIXED_POINT_STATE, "a state as its second operand"
        case Opcode.LOOP:
            yield from _get_loop_invariants(node)
        case Opcode.LOOP_FINAL:
            yield node is loops.get_final_state(operands[0], node.number), "its state's shape"
        case Opcode.LOOP_STACK:
            yield node is loops.get_stacked_output(operands[0], node.number), "its outputs' shape"
        case Opcode.LOOP_SUM | Opcode.PARTIAL_LOOP_SUM:
            yield width == operands[0].body.sums[node.number].width, "its term's width"
        case _:
            raise MissingRuleError("verifier", node.opcode)


def _get_loop_invariants(loop: IRNode) -> Iterator[tuple[bool, str]]:
    body, parameters = loop.body, loops.get_parameters(loop)
    nodes = topological_sort(body.roots)
    used_parameters = {node for node in nodes if node.opcode is Opcode.LOOP_PARAMETER}
    yield used_parameters <= set(parameters), "an operand of the shape of each parameter"
    yield {node.axis for node in nodes} <= {None, loop.axis}, "a body on its own axis"
    yield _OUTSIDE_LOOPS.isdisjoint(x.opcode for x in nodes), "a body that stays within a tile"
    for state, next_state in zip(parameters, body.next_states):
        shapes = {(state.axis, state.width), (next_state.axis, next_state.width)}
        yield shapes == {(loop.axis, state.width)}, "states that keep their shape"
