"""Assign memory to each stored node.

A node with an axis is stored in tiles: one column's values for `tile_rows` rows are contiguous, so
vector lanes run across rows. Only what other rows read is also written in row-major order.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from autograd.compiler.cpu.deferred_outer import find_deferred_outers
from autograd.compiler.cpu.schedule import CONCAT_OPCODES, Schedule, Stage, is_load
from autograd.compiler.ir.node import IRNode
from autograd.compiler.ir.opcodes import Axis, Opcode
from autograd.compiler.ir.shape_ops import is_slice

MAX_TILE_ROWS = 64
MIN_LONG_PROGRAM = 2000  # stored nodes; without a matrix, such a program is faster in short tiles
MIN_SEGMENTS = 4  # inputs of one matrix in each row, such as the positions of a sequence
MAX_TILE_HISTORY = 2**21  # numbers that the loops of one tile store; more makes tiles shorter
ACCUMULATING_OPCODES = {
    Opcode.PARTIAL_REDUCE_ROWS,
    Opcode.PARTIAL_OUTER,
    Opcode.PARTIAL_SCATTER_ADD,
    Opcode.PARTIAL_LOOP_SUM,
}


class BufferSlice(NamedTuple):
    buffer: Hashable  # the key of the argument slot that points at the memory
    offset: int


def round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def _choose_tile_rows(schedule: Schedule, lanes: int) -> int:
    matmuls = [node for node in schedule.reads if node.opcode is Opcode.MATMUL]
    if len(schedule.reads) > MIN_LONG_PROGRAM and not matmuls:
        return lanes
    products = Counter[bool]()
    for node in matmuls:
        input_size, output_size = node.matmul.sizes
        products[node.width >= MIN_SEGMENTS * output_size] += node.width * input_size
    if products[True] > 4 * products[False]:  # positions, and not rows, fill the kernel's panels
        return lanes
    tile_rows, history_width = MAX_TILE_ROWS, _get_history_width(schedule)
    while tile_rows > lanes and tile_rows * history_width > MAX_TILE_HISTORY:
        tile_rows //= 2
    return tile_rows


def _get_history_width(schedule: Schedule) -> int:
    widths = [x.width for x in schedule.reads if x.opcode is Opcode.LOOP_STACK and x.axis]
    return sum(widths) + max(map(_get_history_width, schedule.bodies.values()), default=0)


class BufferAssignment:
    """The memory of a program, or of the body of `loop`, which has its enclosing `tile_rows`.

    To the enclosing stage, all of a body's memory is the workspace of its LOOP node.
    """

    def __init__(
        self, schedule: Schedule, lanes: int, loop: IRNode | None = None, tile_rows: int = 0
    ) -> None:
        self.schedule, self.lanes = schedule, lanes
        self.tile_rows = tile_rows or _choose_tile_rows(schedule, lanes)
        self.bodies = {
            node: BufferAssignment(body, lanes, node, self.tile_rows)
            for node, body in schedule.bodies.items()
        }
        # Columns an odd number of vectors apart use every cache set, even if few rows are filled.
        self.tile_stride = (self.tile_rows // lanes | 1) * lanes
        self.stages = [stage for stage in schedule.iterate_stages() if stage.axis]
        # A loop's body accumulates its sums in place, in every iteration.
        self.deferred_outers = {x: find_deferred_outers(x) for x in self.stages if not loop}
        self.sizes: Counter[Hashable] = Counter()  # of buffers: in total, per tile or per chunk
        self.row_buffers: list[IRNode] = []  # the STORE_ROWS nodes that own a buffer
        self.stage_of = {node: stage for stage in schedule.iterate_stages() for node in stage.nodes}
        self._slices: dict[IRNode | tuple[Stage, IRNode], BufferSlice] = {}
        for index, node in enumerate(loop.body.sums if loop else ()):
            self._slices[node] = BufferSlice(("sum", index), 0)
        live_across_stages = {
            source
            for node, stage in self.stage_of.items()
            for source in schedule.reads[node]
            if self.stage_of.get(source) is not stage and not is_load(source)
        }
        # Kernels use the start of the scratch buffer as their workspace.
        self.workspace_size = max(map(self._get_workspace_size, self.stage_of), default=0)
        self.sizes["scratch"] = self.workspace_size
        self._assign_row_buffers()
        for node in reversed(self.stage_of):
            if node.opcode is not Opcode.STORE_ROWS:
                self._assign_persistent(node, node in live_across_stages)
        for stage in self.stages:
            self._assign_scratch(stage)
        # In a body, "shared" and both copies of each state follow the scratch memory.
        self.shared_offset = self._allocate("scratch", self.sizes["shared"] if loop else 0).offset
        self.state_offsets = [
            [self._allocate("scratch", x.width * self.get_stride(x)).offset for _ in range(2)]
            for x in (loop.body.next_states if loop else ())
        ]

    def get_slice(self, node: IRNode, stage: Stage) -> BufferSlice:
        if is_slice(node):
            buffer, offset = self.get_slice(node.operands[0], stage)
            return BufferSlice(buffer, offset + node.columns[0] * self.get_stride(node))
        if node.opcode in (Opcode.INPUT, Opcode.TABLE) and not is_load(node):
            kind = "input" if node.opcode is Opcode.INPUT else "table"
            return BufferSlice((kind, node.buffer.name), node.buffer.offset)
        if node.opcode is Opcode.LOOP_PARAMETER:
            return BufferSlice(("parameter", node.number), 0)
        return self._slices.get(node) or self._slices[stage, node]

    def is_deferred(self, node: IRNode) -> bool:
        return node in self.deferred_outers.get(self.stage_of[node], ())

    def is_shared_by_chunks(self, node: IRNode) -> bool:
        """Whether all chunks write one copy of `node`."""
        return node.opcode is Opcode.PARTIAL_ROWS_TO_COLUMNS or self.is_deferred(node)

    def get_stride(self, node: IRNode) -> int:
        """The distance from one column of `node` to the next."""
        return self.tile_stride if node.axis else 1

    def get_row_major_limit(self, matmul: IRNode) -> int:
        """The row count up to which a product is faster row by row than in mostly empty vectors."""
        input_size, output_size = matmul.matmul.sizes
        is_large = matmul.width == output_size and min(input_size, output_size) >= 24
        return self.lanes * 3 // 8 if is_large else 0

    def _allocate(self, buffer: Hashable, size: int) -> BufferSlice:
        allocation = BufferSlice(buffer, self.sizes[buffer])
        self.sizes[buffer] += round_up(size, self.lanes if size >= self.lanes else 1)
        return allocation

    def _assign_persistent(self, node: IRNode, is_live_across_stages: bool) -> None:
        """Assign memory to `node` if it must outlive the computation of one tile."""
        slices = self._slices
        if node.opcode is Opcode.OUTPUT:
            slices[node] = BufferSlice(("output", node.buffer.name), 0)
        elif node.axis is None or self.is_shared_by_chunks(node):
            if node not in slices:
                slices[node] = self._allocate("shared", node.width)
        elif node.opcode in ACCUMULATING_OPCODES:
            if node not in slices:
                slices[node] = self._allocate(("partials", self.stage_of[node]), node.width)
        elif is_live_across_stages:
            slices[node] = self._allocate(("saved", node.axis), node.width * self.tile_stride)
        if node.axis is None and node.opcode in CONCAT_OPCODES:
            buffer, offset = slices[node]
            for part in node.operands:  # computed in place, unless another CONCAT claimed it first
                if part in self.stage_of:
                    slices.setdefault(part, BufferSlice(buffer, offset))
                offset += part.width

    def _assign_row_buffers(self) -> None:
        """A row buffer that no later stage reads is reused by a node of the same shape."""
        reads, stages = self.schedule.reads, list(self.schedule.iterate_stages())
        last_stage = {x: stage for stage in stages for node in stage.nodes for x in reads[node]}
        free_lists: dict[tuple[Axis, int], list[BufferSlice]] = defaultdict(list)
        for stage in stages:
            for node in stage.nodes:
                if node.opcode is Opcode.STORE_ROWS:
                    free_list = free_lists[node.axis, node.width]
                    if node.attributes is not None or not free_list:
                        self.row_buffers.append(node)
                        free_list.append(BufferSlice(("rows", node), 0))
                    self._slices[node] = free_list.pop()
            if not self.schedule.fixed_points:  # whose stages run again
                for x in dict.fromkeys(x for node in stage.nodes for x in reads[node]):
                    if x.opcode is Opcode.STORE_ROWS and last_stage[x] is stage:
                        free_lists[x.axis, x.width].append(self._slices[x])

    def _assign_scratch(self, stage: Stage) -> None:
        """Nodes that are live within one stage reuse each other's memory, to stay in cache."""
        reads = self.schedule.reads
        last_reader = {source: node for node in stage.nodes for source in reads[node]}
        free_lists: dict[int, list[BufferSlice]] = defaultdict(list)
        end = self.workspace_size
        for node in stage.nodes:
            if node not in self._slices:
                if not free_lists[node.width]:
                    free_lists[node.width].append(BufferSlice("scratch", end))
                    end += node.width * self.tile_stride
                self._slices[stage, node] = free_lists[node.width].pop()
            for source in reads[node]:
                if last_reader[source] is node and (stage, source) in self._slices:
                    free_lists[source.width].append(self._slices[stage, source])
        self.sizes["scratch"] = max(self.sizes["scratch"], end)

    def _get_workspace_size(self, node: IRNode) -> int:
        """The memory for the body of `node`, or for its kernel's transposed copy of an operand."""
        if node.opcode is Opcode.LOOP:
            return round_up(self.bodies[node].sizes["scratch"], self.lanes)
        if node.opcode is Opcode.SEGMENT_KERNEL:
            return self.tile_stride * round_up(node.width, self.lanes)
        if node.opcode is Opcode.PARTIAL_OUTER and not self.is_deferred(node):
            return self.tile_stride * round_up(node.matmul.columns, self.lanes)
        if node.opcode is Opcode.MATMUL and node.axis and self.get_row_major_limit(node):
            return round_up(self.lanes * sum(node.matmul.sizes), self.tile_stride)
        return 0
