"""Model the speedup of compiled code on more cores than this machine has.

  python -m benchmarks.parallelism [CASE ...]

A case runs on one thread, and each chunk of each parallel loop is timed. The work is the time of
all native code. The critical path counts only the longest chunk of each parallel loop. The model
gives each chunk to the first idle thread, and ignores memory bandwidth and synchronization.
"""

from __future__ import annotations

import ctypes
import heapq
import sys
from time import perf_counter
from unittest import mock

import numpy as np

import autograd
from autograd.compiler.cpu.codegen import stages
from autograd.compiler.cpu.runtime.execution_context import ExecutionContext
from autograd.compiler.llvm import linker
from benchmarks.cases import CASES
from benchmarks.measure import start_workload
from benchmarks.report import format_duration, print_header, print_row

DEFAULT_CASES = "wide", "surface-float32", "edge-mlp", "cora", "cnn", "pinn", "gmm", "gpt-64"
THREAD_COUNTS = 2, 4, 8, 16
SAMPLE_COUNT = 5
_TASK = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)


class Profile:
    """The time in native code outside parallel loops, and the time of each chunk of each loop."""

    def __init__(self) -> None:
        self.serial_seconds, self.loops = 0.0, list[list[float]]()

    def estimate_seconds(self, thread_count: int) -> float:
        total = self.serial_seconds
        for chunk_times in self.loops:
            finish_times = [0.0] * min(thread_count, len(chunk_times))
            for seconds in chunk_times:
                heapq.heapreplace(finish_times, finish_times[0] + seconds)
            total += max(finish_times)
        return total


_profiles = [Profile()]  # the last is being recorded


@ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 6)
def _time_chunks(descriptor, task_address, environment, chunk_count, scratch, scratch_bytes):
    """Replaces the kernel of `build_parallel_for`."""
    loop_start, task, chunk_times = perf_counter(), _TASK(task_address), []
    for chunk in range(chunk_count):
        chunk_start = perf_counter()
        task(environment, chunk, scratch)
        chunk_times.append(perf_counter() - chunk_start)
    _profiles[-1].loops.append(chunk_times)
    _profiles[-1].serial_seconds -= perf_counter() - loop_start


def _time_native_call(context, step_slots, call=ExecutionContext._call_executable):
    start_time = perf_counter()
    call(context, step_slots)
    _profiles[-1].serial_seconds += perf_counter() - start_time


def model_case(name: str) -> None:
    workload = {case.name: case.workload for case in CASES}[name]
    run, estimates = start_workload(workload, "glassgrad")[0], []
    for _ in range(SAMPLE_COUNT):
        _profiles[-1] = Profile()
        run(2)
        counts = 1, sys.maxsize, *THREAD_COUNTS
        estimates.append([_profiles[-1].estimate_seconds(count) for count in counts])
    work, critical_path, *times = np.min(estimates, axis=0) / (2 * workload.unit_count)
    speedups = [f"{work / seconds:.1f}×" for seconds in times]
    print_row(name, format_duration(work), format_duration(critical_path), *speedups)


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8")
    autograd.set_threads(1)
    library = {"time_chunks": ctypes.cast(_time_chunks, ctypes.c_void_p).value}
    with (
        mock.patch.dict(linker._kernel_libraries, {"@time_chunks": library}),
        mock.patch.object(stages, "build_parallel_for", lambda target: "@time_chunks"),
        mock.patch.object(ExecutionContext, "_call_executable", _time_native_call),
    ):
        print_header("Workload", "Work", "Critical path", *(f"{n} threads" for n in THREAD_COUNTS))
        for name in sys.argv[1:] or DEFAULT_CASES:
            model_case(name)


if __name__ == "__main__":
    main()
