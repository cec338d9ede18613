"""Find the op that first produced an infinity or a NaN in a compiled training step."""

from __future__ import annotations

import math

from autograd.batch.tables import Feed
from autograd.compiler.api.program import Inputs, Program
from autograd.compiler.ir.node import IRNode
from autograd.compiler.ir.opcodes import LOOP_RESULT_OPCODES, Opcode
from autograd.compiler.ir.rewrite import topological_sort
from autograd.compiler.ir.row_ops import sum_all
from autograd.compiler.ir.shape_ops import concat
from autograd.core import ops

# The names by which users know these opcodes.
OP_NAMES = {
    Opcode.MATMUL: "dot",
    Opcode.OUTER: "dot",
    Opcode.CONTRACTION: "dot",
    Opcode.REDUCE_ROWS: "mean",
}


def find_nonfinite_origin(program: Program, feed: Feed, inputs: Inputs, seed: int) -> str:
    """Run the step again, count the non-finite numbers of every node, and follow them back."""
    ir = program.transform(optimizer=None, assume_finite=program.assume_finite)
    roots = [ir.get_output("result"), ir.get_output("gradient")]
    order = topological_sort(roots)
    nodes = [node for node in order if node.opcode not in (Opcode.CONSTANT, Opcode.LOOP)]
    outputs = {"counts": concat([sum_all(ops.logical_not(abs(x) < math.inf)) for x in nodes])}
    counts = program.run_diagnostic(outputs, feed, inputs, seed)["counts"]
    nonfinite = {node for node, count in zip(nodes, counts) if count}
    nonfinite.update(x.operands[0] for x in [*nonfinite] if x.opcode in LOOP_RESULT_OPCODES)
    path = [root for root in roots if root in nonfinite][:1]
    if not path:
        return "the optimizer's update overflowed"
    while operands := [operand for operand in path[-1].operands if operand in nonfinite]:
        path.append(operands[0])
    node, forward_nodes = path[-1], set(topological_sort(roots[:1]))
    if node.opcode is Opcode.INPUT:
        return f"{'a weight' if node.buffer.name == 'weights' else 'the data'} is not finite"
    primals = [ir.primals[x] for x in path if x in ir.primals and x not in forward_nodes]
    subject, node = ("the slope of ", primals[-1]) if primals else ("", node)
    location = f" in {ir.scopes[node]!r}" if node in ir.scopes else ""
    return f"{subject}the op {_get_op_name(node)!r}{location} gave an infinity or a NaN"


def _get_op_name(node: IRNode) -> str:
    match node.opcode:
        case Opcode.ELEMENTWISE:
            return node.op.name
        case Opcode.REDUCE_COLUMNS:
            return str(node.column_reduction.reduction)
        case Opcode.SEGMENT_REDUCE:
            return str(node.segment_reduction.reduction)
    return OP_NAMES.get(node.opcode, node.opcode.name.lower())
