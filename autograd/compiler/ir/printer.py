"""The IR as text."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from autograd.compiler.ir.node import IRNode, get_constants
from autograd.compiler.ir.opcodes import Opcode
from autograd.compiler.ir.rewrite import topological_sort


def format_program(result: IRNode) -> str:
    """Return a line for each node: its name, its axis and width, and its operation."""
    lines, names = _format_nodes([result], "b")
    return "\n".join([*lines, f"return {names[result]}"])


def _format_nodes(roots: Sequence[IRNode], prefix: str) -> tuple[list[str], dict[IRNode, str]]:
    names: dict[IRNode, str] = {}
    lines: list[str] = []
    numbers = itertools.count()
    for node in topological_sort(roots):
        if node.opcode is Opcode.CONSTANT and node.width == 1:
            names[node] = f"{get_constants(node)[0]:g}"
            continue
        names[node] = f"{prefix}{next(numbers)}"
        shape = f"{node.axis} × {node.width}" if node.axis else str(node.width)
        operands = ", ".join(names[operand] for operand in node.operands)
        lines.append(f"{names[node]}: [{shape}] = {_format_operation(node, operands)}")
        if node.opcode is Opcode.LOOP:
            body_lines, body_names = _format_nodes(node.body.roots, f"{names[node]}.")
            for label, results in ("next", node.body.next_states), ("yield", node.body.outputs):
                body_lines.append(f"{label} {', '.join(body_names[x] for x in results)}")
            lines += [f"    {line}" for line in body_lines]
    return lines, names


def _format_operation(node: IRNode, operands: str) -> str:
    match node.opcode:
        case Opcode.ELEMENTWISE:
            return f"{node.op.name}({operands})"
        case Opcode.INPUT:
            name, start = node.buffer
            return f"weights[{start}:{start + node.width}]" if name == "weights" else str(name)
        case Opcode.CONSTANT:
            return _format_list([f"{number:g}" for number in get_constants(node)[:7]])
        case Opcode.SELECT_COLUMNS if isinstance(node.columns, range):
            return f"{operands}[{node.columns.start}:{node.columns.stop}]"
        case Opcode.SELECT_COLUMNS:
            return operands + _format_list(list(map(str, node.columns[:7])))
        case Opcode.REDUCE_COLUMNS:
            return f"reduce_columns_{node.column_reduction.reduction}({operands})"
        case Opcode.SEGMENT_REDUCE:
            return f"segment_{node.segment_reduction.reduction}({operands})"
        case Opcode.LOOP_PARAMETER:
            return f"operand {node.number}"
        case Opcode.LOOP_FINAL | Opcode.LOOP_STACK:
            return f"{node.opcode.name.lower()}({operands}, {node.number})"
        case Opcode.MATMUL:
            rows, columns, transposed, _ = node.matmul
            return f"matmul({operands}) of {rows} × {columns}{'ᵀ' * transposed}"
    return f"{node.opcode.name.lower()}({operands})"


def _format_list(items: list[str]) -> str:
    return f"[{', '.join(items[:6] + ['…'] * (len(items) > 6))}]"
