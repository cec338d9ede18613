"""Compare compiled programs with plain Python on floats, and their gradients with eager ones.

    python -m tests.rewriter.source_fuzzer 10000

Many programs share one compiled module, each with its own three columns of the input.
"""

from __future__ import annotations

import linecache
import random
import sys
from collections import Counter
from unittest import mock

import numpy as np

from autograd import TraceError, Value, Vector, grad
from autograd.compiler.api.program import Program as CompiledProgram
from autograd.compiler.frontend.rewriter.runtime.session import Checkpoint, get_session
from autograd.compiler.frontend.tracer import trace_once
from autograd.compiler.ir.node import input_node
from autograd.compiler.passes.autodiff import GradientSpec
from autograd.compiler.pipeline import TracedGraph
from autograd.extend import Table, call_user_function
from tests.rewriter.source_generator import PRELUDE, SourceGenerator

ROW_COUNT, CANDIDATE_COUNT, FAILING_ROW = 6, 12, 4
TOLERANCE = {"rtol": 1e-9, "atol": 1e-9}
EXPECTED_ERRORS = (ValueError, LookupError, ArithmeticError, AssertionError)


def execute_source(text, filename, namespace):
    linecache.cache[filename] = len(text), None, text.splitlines(keepends=True), filename
    exec(compile(text, filename, "exec"), namespace)
    return namespace


PRELUDE_NAMESPACE = execute_source(PRELUDE, "<prelude>", {})


class Program:
    """One generated function, with rows on which Python returns and rows on which it raises."""

    def __init__(self, seed):
        self.seed, self.source = seed, SourceGenerator(seed).generate_function("program")
        namespace = execute_source(self.source, f"<program {seed}>", PRELUDE_NAMESPACE.copy())
        self.function, rng = namespace["program"], random.Random(seed)
        self.results, self.errors = [], []
        for _ in range(CANDIDATE_COUNT):
            row = [rng.randint(-10, 10) / 4 for _ in range(3)]
            try:
                self.results.append((row, self.function(*row)))
            except EXPECTED_ERRORS as error:
                self.errors.append((row, type(error)))
        self.results = (self.results * ROW_COUNT)[:ROW_COUNT]

    def compute_eager_gradient(self, row):
        return grad(lambda x: self.function(*x))(row)

    def is_ill_conditioned(self, row, result):
        """Whether rounding alone changes the result, as it does where an inexact tie is broken."""
        try:
            nearby = [self.function(*[x * (1 + k * 2e-16) for x in row]) for k in (-1, 1)]
            with np.errstate(all="raise"):
                precise = self.function(*map(np.longdouble, row))
        except EXPECTED_ERRORS:
            return True
        return not np.allclose(float(precise), result, **TOLERANCE) and nearby != [result] * 2


def compile_programs(programs, inputs, refusals):
    """One native function for the results and gradients of all `programs` that are not refused."""
    functions = [program.function for program in programs]

    def trace_program(number, x):
        checkpoint = Checkpoint(get_session())
        try:
            return call_user_function(functions[number], *x[3 * number : 3 * number + 3])
        except TraceError as error:
            checkpoint.roll_back()
            refusals[number] = str(error)[:70]
            return Value(0.0)

    def trace_row(x):
        return Vector([trace_program(number, x) for number in range(len(functions))])

    graph = trace_without_guards(trace_row, inputs)
    sources = [input_node("x", "rows", inputs.shape[1])]
    native = CompiledProgram(graph, "float64", GradientSpec({"gradient": sources}))
    return lambda rows: native({"x": Table(rows, "rows")}, {"weights": np.empty(0)}, 0)


def trace_without_guards(function, inputs):
    """`trace_program` records refusals, a side effect for which `jit` would trace again."""
    with mock.patch("autograd.compiler.pipeline.trace", trace_once):
        feed = {"x": Table(inputs, "rows")}
        return TracedGraph(lambda feed: function(feed["x"][0]), feed, "rows")


def find_differences(programs, refusals):
    """Describe each way in which the compiled `programs` differ from Python."""
    inputs = np.hstack([[row for row, _ in program.results] for program in programs])
    run_native = compile_programs(programs, inputs, refusals)
    outputs = run_native(inputs)
    for number, program in enumerate(programs):
        if number not in refusals:
            columns = slice(3 * number, 3 * number + 3)
            results, gradients = outputs["result"][:, number], outputs["gradient"][:, columns]
            yield from compare_results(program, results, gradients)
            for row, error_type in program.errors[:1]:
                failing = inputs.copy()
                failing[FAILING_ROW, columns] = row
                try:
                    outcome = run_native(failing)["result"][FAILING_ROW, number]
                except EXPECTED_ERRORS as error:
                    outcome = error
                if not (isinstance(outcome, error_type) and outcome.row == FAILING_ROW):
                    yield f"seed {program.seed}, {row}: {outcome!r}, expected {error_type}"


def compare_results(program, results, gradients):
    for (row, expected), result, gradient in zip(program.results, results, gradients):
        actual, reference = [result, *gradient], [expected, *program.compute_eager_gradient(row)]
        is_close = np.allclose(actual, reference, equal_nan=True, **TOLERANCE)
        if not (is_close or program.is_ill_conditioned(row, expected)):
            yield f"seed {program.seed}, {row}: {np.array(actual)}, expected {np.array(reference)}"


def fuzz(seeds, batch_size=10):
    """Return the number of programs, the count of each refusal, and the differences."""
    refusal_counts, differences, program_count = Counter(), [], 0
    for start in range(0, len(seeds), batch_size):
        batch_seeds, refusals = seeds[start : start + batch_size], {}
        # A program that raises for every candidate row has nothing to compare.
        programs = [program for program in map(Program, batch_seeds) if program.results]
        try:
            differences += find_differences(programs, refusals)
        except Exception as error:
            differences.append(f"seeds {batch_seeds}: {error!r:.300}")
        program_count += len(programs)
        refusal_counts.update(refusals.values())
    return program_count, refusal_counts, differences


if __name__ == "__main__":
    count, refusals, differences = fuzz(range(*map(int, sys.argv[1:])))
    print(*differences, *(f"{n:5} refused: {text}" for text, n in refusals.most_common()), sep="\n")
    print(f"{count:,} programs, {refusals.total():,} refused, {len(differences)} differences")
    sys.exit(bool(differences))
