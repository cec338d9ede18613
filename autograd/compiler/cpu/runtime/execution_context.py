"""An executable's buffers and argument slots. One thread uses a context at a time."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import numpy as np

from autograd.batch.tables import Feed
from autograd.compiler.config import get_threads
from autograd.compiler.cpu.buffer_assignment import round_up
from autograd.compiler.cpu.runtime.executable import Executable, build_step_loop
from autograd.compiler.cpu.runtime.partition import plan_launch
from autograd.compiler.cpu.runtime.thread_autotuner import ThreadAutotuner
from autograd.compiler.cpu.runtime.thread_pool import get_thread_pool
from autograd.compiler.ir.opcodes import StatusFlag
from autograd.compiler.llvm.linker import get_kernel_address
from autograd.core.vector import Array

MIN_PREFETCH_BYTES = 2**24  # a smaller working set stays in the processor's cache
MAX_COPIED_BYTES = 2**16  # copying a smaller output is faster than planning the next run again
FEED_SLOT_KINDS = ("table", "index", "starts", "order", "through")
StepSlots = Mapping[Any, Array]  # for some argument slots, the value in each step
_STEP_LOOP = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 6)


def allocate_buffer(size: int, dtype: str) -> Array:
    """Return zeros aligned to a cache line, and padded so that a vector load may pass their end."""
    padded = np.zeros(size + 32, dtype)
    offset = -padded.ctypes.data % 64 // padded.itemsize
    return padded[offset : offset + size]


class ExecutionContext:
    """`context[key]` is the integer in an argument slot."""

    def __init__(self, executable: Executable) -> None:
        self.executable, self.slots = executable, executable.slots
        self.dtype = executable.target.dtype
        # The extra slot receives the writes to keys that the program does not use.
        self.environment = np.zeros(len(self.slots) + 1, np.int64)
        self.buffers: dict[Any, Array] = {}  # every array whose address is in a slot
        self.autotuner = ThreadAutotuner()
        self._environment_address = self.environment.ctypes.data
        self._axis_sizes: Mapping[str, int] | None = None  # those of the current launch plan
        self._scratch_count, self._estimated_cycles = 0, 1.0
        self._is_parallel = executable.has_wide_loops and not executable.has_callbacks
        self._feed_keys = [key for key in self.slots if key[0] in FEED_SLOT_KINDS]
        self._row_outputs = {
            node.buffer.name: node for node in executable.row_buffers if node.attributes
        }
        self.reserve_buffer("shared", executable.buffer_sizes["shared"])

    def __getitem__(self, key: Any) -> int:
        return int(self.environment[self.slots[key]])

    def __setitem__(self, key: Any, value: int) -> None:
        self.environment[self.slots.get(key, -1)] = value

    def bind_buffer(self, key: Any, array: Array) -> None:
        if self.buffers.get(key) is not array:
            self.buffers[key], self[key] = array, array.ctypes.data

    def reserve_buffer(self, key: Any, size: int) -> Array:
        array = self.buffers.get(key)
        if array is None or len(array) < size:
            self.bind_buffer(key, array := allocate_buffer(size, self.dtype))
        return array

    def write_buffer(self, key: Any, numbers: Any) -> None:
        buffer = self.reserve_buffer(key, len(numbers))
        if self.dtype == "float64":
            buffer[:] = numbers
            return
        with np.errstate(over="ignore"):  # overflow gives inf, as in IEEE 754
            buffer[:] = numbers

    def bind_feed(self, feed: Feed, axis_sizes: Mapping[str, int]) -> None:
        """Bind the arrays of `feed`, which the caller has checked against `axis_sizes`."""
        for key in self._feed_keys:
            part = feed[key[1]]
            match key[0]:
                case "table":
                    self.bind_buffer(key, part.to_array(self.dtype))
                case "index":
                    self.bind_buffer(key, part.rows)
                case "through":
                    self.bind_buffer(key, part.compose_sorted(feed[key[2]]))
                case _:
                    self.bind_buffer(key, part.csr_segments[key[0] == "order"])
        if axis_sizes != self._axis_sizes:
            self._axis_sizes = None  # stays None if an allocation fails
            plan = plan_launch(self.executable, axis_sizes)
            self._estimated_cycles, self._is_parallel = plan.estimated_cycles, plan.is_parallel
            for key, value in plan.slot_values.items():
                self[key] = value
            for key, size in plan.buffer_sizes.items():
                self.reserve_buffer(key, size)
            total_bytes = sum([array.nbytes for array in self.buffers.values()])
            self["prefetch"] = total_bytes > MIN_PREFETCH_BYTES
            self._axis_sizes = axis_sizes

    def requires_reindexing(self, feed: Feed, axes: Collection[str]) -> bool:
        """Whether the program is sparse, or reduces from the sliced `axes` into another axis."""
        indices = [(key[0], feed.get(key[1])) for key in self._feed_keys if key[0] != "table"]
        return bool(axes) and any(
            index is None or (kind != "index" and index.axis in axes and index.into not in axes)
            for kind, index in indices
        )

    def get_slice_slots(
        self, feed: Feed, axis: str, starts: Array, sizes: Array
    ) -> dict[Any, Array]:
        """Return the slot values with which step k reads `sizes[k]` rows from row `starts[k]`."""
        step_slots: dict[Any, Array] = {("size", axis): sizes}
        for key in self._feed_keys:
            kind, part = key[0], feed[key[1]]
            row_axis = part.into if kind == "starts" else part.axis
            if row_axis == axis and kind not in ("order", "through"):  # "starts" indexes those
                array = self.buffers[key]
                step_slots[key] = array.ctypes.data + starts * array[:1].nbytes
        return step_slots

    def release_feed(self) -> None:
        """Drop the references to the caller's data."""
        for key in self._feed_keys:
            self.buffers.pop(key, None)

    def pop_row_output(self, name: str) -> Array:
        """Return an output that has an axis. A large one is not copied, but leaves the context."""
        node = self._row_outputs[name]
        row_count = self["size", node.axis]
        rows = self.buffers["rows", node][: row_count * node.width].reshape(row_count, node.width)
        if rows.nbytes <= MAX_COPIED_BYTES:
            return rows.copy()
        self._axis_sizes = None  # the next run allocates another buffer
        del self.buffers["rows", node]
        return rows

    def run(self, step_slots: StepSlots | None = None) -> StatusFlag | None:
        """Run once, or once for each step of `step_slots` until a status flag is set."""
        executable, thread_count = self.executable, get_threads() if self._is_parallel else 1
        if thread_count > self._scratch_count:
            size = round_up(executable.buffer_sizes["scratch"] + 64, 64)
            scratch = self.reserve_buffer("scratch", thread_count * size)
            self["scratch_bytes"] = size * scratch.itemsize
            self._scratch_count = thread_count
        self.environment[0] = 0
        if thread_count == 1:
            self._call_executable(step_slots)
        else:
            self._run_autotuned(step_slots, thread_count)
        return StatusFlag(status) if (status := self.environment.item(0)) else None

    def _run_autotuned(self, step_slots: StepSlots | None, thread_count: int) -> None:
        start_time = time.perf_counter()
        if self.autotuner.use_threads:
            get_thread_pool(thread_count).run_parallel(partial(self._run_on_pool, step_slots))
        else:
            self._call_executable(step_slots)
        seconds = time.perf_counter() - start_time
        step_count = len(step_slots["seed"]) if step_slots else 1
        max_step_seconds = seconds / step_count * thread_count
        self.autotuner.record_run(seconds, step_count * self._estimated_cycles, max_step_seconds)

    def _run_on_pool(self, step_slots: StepSlots | None, descriptor_address: int) -> None:
        try:
            self["task_descriptor"] = descriptor_address
            self._call_executable(step_slots)
        finally:
            self["task_descriptor"] = 0

    def _call_executable(self, step_slots: StepSlots | None) -> None:
        if step_slots is None:
            self.executable.run(self._environment_address)
            return
        indices = np.array([self.slots.get(key, len(self.slots)) for key in step_slots], np.int64)
        values = np.array(list(step_slots.values()), np.int64).T.copy()
        saved_values = self.environment[indices]
        _STEP_LOOP(get_kernel_address(build_step_loop(self.executable.target)))(
            *(self.executable.address, self._environment_address),
            *(indices.ctypes.data, len(indices), values.ctypes.data, len(values)),
        )
        self.environment[indices] = saved_values
