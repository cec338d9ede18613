"""The benchmarks report a speedup only between frameworks that compute the same numbers."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.cases import MOONS, BenchmarkCase
from benchmarks.interleaving import interleave_samples
from benchmarks.measure import Sampling, find_mismatch, measure_workload, start_workload
from benchmarks.report import compare_outcomes
from benchmarks.workloads.scalar_transformer import MODEL, ScalarTransformer


def test_a_framework_that_trains_differently_gets_no_speedup():
    case = BenchmarkCase("moons", MOONS, ("glassgrad-loop",))

    def compare_with(peer_workload):
        sample_functions = {
            name: measure_workload(workload, name, Sampling(0, 1)).__next__
            for name, workload in zip(case.frameworks, (MOONS, peer_workload))
        }
        return compare_outcomes(case, interleave_samples(sample_functions))

    comparison = compare_with(MOONS)
    assert comparison.speedup is not None and not comparison.errors
    comparison = compare_with(replace(MOONS, lr=MOONS.lr * 1.001))  # the first loss is the same
    assert comparison.speedup is None
    assert "glassgrad and glassgrad-loop disagree" in comparison.errors[0]


def test_samples_are_interleaved_and_a_failure_loses_no_other_result():
    order = []

    def measure(name, sample_count):
        for _ in range(sample_count):
            order.append(name)
            yield None
        yield 6 // sample_count

    outcomes = interleave_samples({x: measure(x, n).__next__ for x, n in zip("abc", (2, 0, 3))})
    assert "".join(order) == "acacc"
    assert (outcomes["a"], type(outcomes["b"]), outcomes["c"]) == (3, ZeroDivisionError, 2)


@pytest.mark.parametrize("other", [[1, 2.001], [1, np.nan], [1, np.inf], [1], [[1, 2]]])
def test_only_rounding_errors_are_tolerated(other):
    numbers, other = np.array([1.0, 2.0]), np.array(other)
    assert not find_mismatch(numbers, numbers * (1 + 1e-6), "float32")
    assert find_mismatch(numbers, numbers * (1 + 1e-6), "float64")
    assert find_mismatch(numbers, other, "float32") and find_mismatch(other, numbers, "float32")


def test_the_compiled_transformer_matches_the_scalar_one_on_the_minimal_engine():
    _, expected_loss, _ = start_workload(ScalarTransformer(), "minimal")
    workload = replace(MODEL, row_count=1)
    vars(workload)["data"] = [array[1:2] for array in MODEL.data]  # the sequence of step 1
    _, result, _ = start_workload(workload, "glassgrad")
    assert result[0] == pytest.approx(expected_loss, rel=1e-12)
