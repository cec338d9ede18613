"""Timing of one framework, and the comparison of its numbers with another's."""

from __future__ import annotations

import importlib
import math
import sys
import time
from collections.abc import Callable, Generator, Iterator
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from benchmarks.workloads.base import Workload

RunFunction = Callable[[int], Any]
TOLERANCE = {"float32": 2e-5, "float64": 1e-9}
CHECKED_EPOCH_COUNT = 2
MAX_COMPARED_NUMBERS = 20_000


class Sampling(NamedTuple):
    sample_seconds: float  # the minimum duration of a timed call
    sample_count: int
    max_seconds: float = math.inf  # no further sample starts once sampling has taken this long


class Result(NamedTuple):
    """One framework's measurements. Times are in seconds."""

    numbers: np.ndarray  # what it computed, for comparison with the other frameworks
    times: list[float]  # per unit of the workload
    first_result_time: float  # building the model, tracing, compiling and one epoch or call
    peak_bytes: float  # of the whole process

    @property
    def time(self) -> float:
        return median(self.times)


def start_workload(workload: Workload, framework: str) -> tuple[RunFunction, Any, float]:
    """Return the `run` function, its first result, and the time until that result."""
    library, _, variant = framework.partition("-")
    module = importlib.import_module(f"benchmarks.frameworks.{library}")
    workload.load()
    start_time = time.perf_counter()
    run = getattr(module, f"prepare_{workload.kind}")(workload, variant)
    first_result = run(workload.total_epochs or 1)
    return run, first_result, time.perf_counter() - start_time


def measure_first_result(workload: Workload, framework: str) -> float:
    return start_workload(workload, framework)[2]


def measure_workload(
    workload: Workload, framework: str, sampling: Sampling
) -> Iterator[Result | None]:
    """Yield None before each sample, so that other frameworks can run, and then the result."""
    run, first_result, first_result_time = start_workload(workload, framework)
    deterministic = workload.make_deterministic()
    numbers = [first_result, run(CHECKED_EPOCH_COUNT)] if deterministic == workload else None
    if workload.total_epochs:
        times, first_result_time = [first_result_time], math.nan
    else:
        times = yield from _sample_epoch_times(run, sampling)
    peak_bytes = _get_peak_bytes()
    if numbers is None:
        run, first_result, _ = start_workload(deterministic, framework)
        numbers = [first_result, run(CHECKED_EPOCH_COUNT)]
    numbers = np.array([flatten_result(x) for x in numbers], float)
    # Return a subsample, because later processes inherit the peak memory of their parent.
    numbers = numbers[:, :: 1 + numbers.size // MAX_COMPARED_NUMBERS].copy()
    unit_times = [seconds / workload.unit_count for seconds in times]
    yield Result(numbers, unit_times, first_result_time, peak_bytes)


def _sample_epoch_times(run: RunFunction, sampling: Sampling) -> Generator[None, None, list[float]]:
    """Return samples of the time that each further epoch adds to a call of one epoch."""
    total_seconds = 0.0

    def time_call(count: int) -> float:
        nonlocal total_seconds
        start_time = time.perf_counter()
        run(count)
        total_seconds += (seconds := time.perf_counter() - start_time)
        return seconds

    # A call must last much longer than its setup, or a sample would measure the setup's noise.
    single_seconds = time_call(1)
    count, min_seconds = 4, max(sampling.sample_seconds, 3 * single_seconds)
    while (seconds := time_call(count)) < min_seconds:
        count = math.ceil(count * min(1.3 * min_seconds / max(seconds - single_seconds, 1e-9), 30))
    times: list[float] = []
    while len(times) < sampling.sample_count and total_seconds < sampling.max_seconds:
        yield
        if single_seconds < 0.05:  # only a short call depends on awake threads and warm caches
            time_call(1)
        setup_seconds = time_call(1)
        times.append((time_call(count) - setup_seconds) / (count - 1))
    return times or [(seconds - single_seconds) / (count - 1)]


def _get_peak_bytes() -> float:
    if sys.platform == "win32":
        return math.nan
    import resource

    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes


def find_mismatch(actual: np.ndarray, expected: np.ndarray, dtype: str) -> str | None:
    """Describe the largest difference, or return None if it is within rounding. NaN never is."""
    if actual.shape != expected.shape:
        return f"result shapes {actual.shape} and {expected.shape}"
    with np.errstate(invalid="ignore"):
        errors = np.abs(actual - expected)
    if np.isfinite(errors).all() and errors.max() <= TOLERANCE[dtype] * np.abs(expected).max():
        return None
    index = errors.argmax()
    return f"{actual.flat[index]:.12g} against {expected.flat[index]:.12g}"


def repeat_call(function: Callable[..., Any], *arguments: Any) -> RunFunction:
    """Return the `run` that calls `function(*arguments)` `count` times."""
    call = partial(function, *arguments)

    def run(count: int) -> Any:
        for _ in range(count):
            result = call()
        return result

    return run


def flatten_result(*arrays: Any) -> np.ndarray:
    return np.concatenate([np.asarray(array).ravel() for array in arrays])
