"""In a sampled neighborhood, compute each layer only for the rows that reach a seed node.

The last layer is needed at the seeds, the one before it one hop further out, and so on. Most of a
sample lies in the outermost hop, where only the input is needed. See `batch.hops`.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace

from autograd.batch.hops import Endpoint, HopAxis, TrimmedIndexKey
from autograd.compiler.ir.node import IRNode, intern_node
from autograd.compiler.ir.opcodes import IndexRef, Opcode
from autograd.compiler.ir.program import IRProgram, RuntimeChecks
from autograd.compiler.ir.rewrite import topological_sort
from autograd.compiler.ir.row_ops import gather, segment_reduce
from autograd.compiler.ir.verifier import compiler_pass

Hop = int | None  # None for all rows
# Row k of these depends on row k of their operands alone.
_ROW_WISE_OPCODES = {
    Opcode.CHECK_FINITE,
    Opcode.CONCAT,
    Opcode.CONTRACTION,
    Opcode.ELEMENTWISE,
    Opcode.MATMUL,
    Opcode.REDUCE_COLUMNS,
    Opcode.SELECT_COLUMNS,
    Opcode.TAKE,
    Opcode.UNIFORM,
}


@compiler_pass
def trim_rows(program: IRProgram, endpoints: Mapping[IndexRef, Endpoint]) -> IRProgram:
    if not endpoints:
        return program
    new = _RowTrimmer(program, endpoints).replacements
    program = replace(
        program,
        outputs=tuple([(name, new[node]) for name, node in program.outputs]),
        checks=tuple([RuntimeChecks(new[a], new[b]) for a, b in program.checks]),
        scopes={new.get(node, node): scope for node, scope in program.scopes.items()},
    )
    indices = [_get_index(node) for node in topological_sort(program.roots)]
    keys = {index.name for index in indices if index and isinstance(index.name, TrimmedIndexKey)}
    return replace(program, trimmed_indices=frozenset(keys))


def _get_index(node: IRNode) -> IndexRef | None:
    if node.opcode is Opcode.SEGMENT_REDUCE:
        return node.segment_reduction.segment_ids
    return node.index if node.opcode is Opcode.GATHER else None


class _RowTrimmer:
    def __init__(self, program: IRProgram, endpoints: Mapping[IndexRef, Endpoint]) -> None:
        self.endpoints = endpoints
        self.hop_axes = {index.into for index in endpoints}
        self.hop_axes |= {index.axis for index, x in endpoints.items() if x is not Endpoint.SEED}

        order = topological_sort(program.roots)
        self.hops: dict[IRNode, Hop] = dict.fromkeys(program.roots)  # the last hop that is read
        for node in reversed(order):
            if not self._can_trim(node):
                self.hops[node] = None
            hop = self._get_operand_hop(node)
            for operand in node.operands:
                known = self.hops.get(operand, 0)
                self.hops[operand] = None if known is None or hop is None else max(known, hop)

        self.replacements: dict[IRNode, IRNode] = {}
        for node in order:
            self.replacements[node] = self._rebuild(node)

    def _can_trim(self, node: IRNode) -> bool:
        if node.axis not in self.hop_axes:
            return False
        if node.opcode is Opcode.SEGMENT_REDUCE:
            return self.endpoints.get(node.segment_reduction.segment_ids) is Endpoint.TARGET
        return node.opcode in _ROW_WISE_OPCODES or node.opcode is Opcode.GATHER

    def _get_operand_hop(self, node: IRNode) -> Hop:
        hop = self.hops[node]
        if node.opcode is not Opcode.GATHER:
            return hop
        if (endpoint := self.endpoints.get(node.index)) is Endpoint.SEED:
            return 0
        return None if hop is None or endpoint is None else hop + (endpoint is Endpoint.SOURCE)

    def _rebuild(self, node: IRNode) -> IRNode:
        hop = self.hops[node]
        if node.opcode is Opcode.GATHER:
            return self._gather(node.operands[0], (node.index.name,), HopAxis(node.index.axis, hop))
        if hop is None or node.axis is None:
            return node.with_operands(tuple(self.replacements[x] for x in node.operands))
        axis = HopAxis(node.axis, hop)
        operands = tuple(self._select_rows(x, hop) for x in node.operands)
        if node.opcode is Opcode.SEGMENT_REDUCE:
            reduction, index = node.segment_reduction
            index = self._make_index((index.name,), HopAxis(index.axis, hop), axis)
            return segment_reduce(operands[0], index, reduction)
        return intern_node(node.opcode, operands, node.attributes, axis.name, node.width)

    def _select_rows(self, node: IRNode, hop: int) -> IRNode:
        if node.axis is None or self.hops[node] == hop:
            return self.replacements[node]
        return self._gather(node, (), HopAxis(node.axis, hop))

    def _gather(self, node: IRNode, path: tuple[Hashable, ...], axis: HopAxis) -> IRNode:
        """Return the rows of `node` that the composition of the indices `path` selects."""
        if node.opcode is Opcode.GATHER and node.operands[0].opcode is Opcode.INPUT:
            node, path = node.operands[0], (*path, node.index.name)  # read the table in place
        assert node.axis is not None
        into = HopAxis(node.axis, self.hops[node])
        return gather(self.replacements[node], self._make_index(path, axis, into))

    def _make_index(self, path: tuple[Hashable, ...], axis: HopAxis, into: HopAxis) -> IndexRef:
        if len(path) == 1 and axis.hop is None and into.hop is None:
            return IndexRef(path[0], axis.name, into.name)
        return IndexRef(TrimmedIndexKey(path, axis, into), axis.name, into.name)
