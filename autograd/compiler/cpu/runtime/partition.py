"""Split each stage into chunks. The split depends only on sizes, never on the thread count."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from autograd.compiler.cpu.buffer_assignment import round_up
from autograd.compiler.cpu.deferred_outer import BLOCK_TILES
from autograd.compiler.cpu.runtime.executable import Executable
from autograd.compiler.cpu.schedule import Stage

MIN_CHUNK_CYCLES = 25_000  # a smaller chunk does not amortize the handoff to another core
MIN_CYCLES_PER_PARTIAL = 100  # of a chunk, for each vector of partial sums that it adds
MAX_SHORT_CHUNKS = 16  # further chunks must each fill a tile, which amortizes its row reductions
MAX_CHUNKS, MAX_PARTIAL_ELEMENTS = 64, 2**26


class LaunchPlan(NamedTuple):
    slot_values: dict[Any, int]
    buffer_sizes: Counter[Any]  # in elements
    estimated_cycles: float
    is_parallel: bool


def plan_launch(executable: Executable, axis_sizes: Mapping[Any, int]) -> LaunchPlan:
    lanes, slot_values, buffer_sizes = executable.target.lanes, dict[Any, int](), Counter[Any]()
    max_chunks, total_cycles = dict.fromkeys(axis_sizes, 1), 1.0
    for stage, cycles_per_row in executable.cycles_per_row.items():
        cycles = sum([axis_sizes[axis] * cost for axis, cost in cycles_per_row.items()])
        total_cycles += cycles
        chunk_count = _choose_chunk_count(executable, stage, axis_sizes[stage.axis], cycles)
        slot_values["chunks", stage] = chunk_count
        buffer_sizes["partials", stage] = chunk_count * executable.buffer_sizes["partials", stage]
        max_chunks[stage.axis] = max(max_chunks[stage.axis], chunk_count)
    for axis, row_count in axis_sizes.items():
        chunk_rows = max(1, -(-row_count // max_chunks[axis]))
        tile_rows = min(executable.tile_rows, round_up(chunk_rows, lanes))
        slot_values["size", axis], slot_values["tile_rows", axis] = row_count, tile_rows
        tile_count = -(-row_count // tile_rows)
        slot_values["operand_rows", axis] = min(tile_count, BLOCK_TILES) * tile_rows
        buffer_sizes["saved", axis] = executable.buffer_sizes["saved", axis] * tile_count
    for node in executable.row_buffers:
        buffer_sizes["rows", node] = (axis_sizes[node.axis] + lanes) * node.width
    chunk_counts = list(max_chunks.values())
    for stage, outers in executable.deferred_outers.items():
        if outers:
            block_rows = slot_values["operand_rows", stage.axis]
            row_size = sum([operand.row_size for layout in outers.values() for operand in layout])
            buffer_sizes["operands"] = max(buffer_sizes["operands"], block_rows * row_size)
            products = sum([x.width * a.segment_count for x in outers for a in outers[x][::2]])
            cycles = block_rows * products // (2 * lanes)
            chunk_counts.append(max(1, min(cycles // MIN_CHUNK_CYCLES, MAX_CHUNKS)))
            slot_values["product_chunks", stage] = chunk_counts[-1]
    is_parallel = executable.has_wide_loops or max(chunk_counts, default=1) > 1
    is_parallel &= not executable.has_callbacks
    return LaunchPlan(slot_values, buffer_sizes, total_cycles, is_parallel)


def _choose_chunk_count(executable: Executable, stage: Stage, row_count: int, cycles: float) -> int:
    """Return a power of two. Each chunk beyond the second must amortize its overheads."""
    lanes, partial_size = executable.target.lanes, executable.buffer_sizes["partials", stage]
    limit = min(int(cycles // MIN_CHUNK_CYCLES), MAX_CHUNKS, -(-row_count // lanes))
    limit = min(limit, max(MAX_SHORT_CHUNKS, row_count // executable.tile_rows))
    if partial_size > 1000:
        amortized_limit = int(cycles * lanes // (partial_size * MIN_CYCLES_PER_PARTIAL))
        limit = min(limit, max(2, amortized_limit), MAX_PARTIAL_ELEMENTS // partial_size)
    if executable.deferred_outers[stage]:  # a product over one vector of rows is bound by loads
        limit = min(limit, BLOCK_TILES, max(2, row_count // (2 * lanes)))
    return 1 << max(1, limit).bit_length() - 1
