"""Run each framework in its own process, and interleave their samples.

A period of load on the machine then affects all frameworks alike.
"""

from __future__ import annotations

import multiprocessing
import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

from benchmarks.measure import Result, Sampling, measure_first_result, measure_workload
from benchmarks.workloads.base import Workload

SampleFunction = Callable[[], Result | None]
Outcomes = dict[str, Result | Exception]
IDLE_SECONDS = 0.03  # for the previous framework's threads to stop spinning

_measurement: Iterator[Result | None]  # the one in progress in a worker process


def interleave_samples(sample_functions: Mapping[str, SampleFunction]) -> Outcomes:
    """Call the functions in rotation until each has returned a result or raised an exception."""
    outcomes: dict[str, Any] = dict.fromkeys(sample_functions)
    while pending := [framework for framework, outcome in outcomes.items() if outcome is None]:
        for framework in pending:
            time.sleep(IDLE_SECONDS)
            try:
                outcomes[framework] = sample_functions[framework]()
            except Exception as error:
                outcomes[framework] = error
    return outcomes


class Worker:
    """A new interpreter, so that a framework inherits no threads, caches or memory."""

    def __init__(self, timeout: float) -> None:
        self._executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._pid, self._timeout = self._executor.submit(os.getpid).result(), timeout

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return self._executor.submit(function, *arguments).result(self._timeout)
        except TimeoutError:
            os.kill(self._pid, signal.SIGTERM)
            raise TimeoutError(f"no result within {self._timeout:g} s") from None

    def shutdown(self) -> None:
        self._executor.shutdown()


class Runner:
    """Measures workloads. A framework in `persistent` keeps its process between workloads."""

    def __init__(
        self, sampling: Sampling, timeout: float, persistent: Sequence[str], in_process: bool
    ) -> None:
        self._sampling, self._timeout = sampling, timeout
        self._persistent, self._in_process = persistent, in_process
        self._workers: dict[str, Worker] = {}
        self._cache_directory = tempfile.TemporaryDirectory()

    def measure_frameworks(self, workload: Workload, frameworks: Sequence[str]) -> Outcomes:
        """Measure each framework, starting from empty compilation caches."""
        directory = tempfile.mkdtemp(dir=self._cache_directory.name)
        os.environ["GLASSGRAD_CACHE"] = os.environ["TORCHINDUCTOR_CACHE_DIR"] = directory
        outcomes = interleave_samples({name: self._start(workload, name) for name in frameworks})
        for name, outcome in outcomes.items():
            is_reusable = name in self._persistent and isinstance(outcome, Result)
            if name in self._workers and not is_reusable:
                self._workers.pop(name).shutdown()
        return outcomes

    def measure_cached_start(self, workload: Workload, framework: str) -> float:
        """Return the time to the first result in a new process, with the caches as they are."""
        worker = Worker(self._timeout)
        try:
            return worker.call(measure_first_result, workload, framework)
        finally:
            worker.shutdown()

    def _start(self, workload: Workload, framework: str) -> SampleFunction:
        if self._in_process:
            return measure_workload(workload, framework, self._sampling).__next__
        if framework not in self._workers:
            self._workers[framework] = Worker(self._timeout)
        self._workers[framework].call(_begin_measurement, workload, framework, self._sampling)
        return partial(self._workers[framework].call, _advance_measurement)


def _begin_measurement(*arguments: Any) -> None:
    global _measurement
    _measurement = measure_workload(*arguments)


def _advance_measurement() -> Result | None:
    return next(_measurement)
