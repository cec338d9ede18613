"""Every stage of the compiler, in order: `TracedGraph`, `transform_program`, `compile_program`."""

from __future__ import annotations

import gc
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd.batch.tables import Feed, Table
from autograd.compiler.cpu.lower import lower_for_cpu
from autograd.compiler.frontend.retracing import trace
from autograd.compiler.frontend.vectorize import Vectorizer
from autograd.compiler.ir.loops import list_all_nodes
from autograd.compiler.ir.opcodes import Axis, Opcode
from autograd.compiler.ir.program import IRProgram, RuntimeChecks
from autograd.compiler.ir.rewrite import topological_sort
from autograd.compiler.ir.verifier import compiler_pass
from autograd.compiler.passes.attached_partials import drop_attached_partials
from autograd.compiler.passes.autodiff import GradientSpec, add_gradients
from autograd.compiler.passes.hoist_matmul import hoist_matmuls
from autograd.compiler.passes.nan_speculation import speculate_no_nan
from autograd.compiler.passes.optimizer_step import OptimizerSpec, add_optimizer_step
from autograd.compiler.passes.runtime_checks import lower_checks, stop_fixed_points_on_failure
from autograd.compiler.passes.singularities import resolve_singularities
from autograd.compiler.passes.sparse_matmul import sparsify_matmuls
from autograd.compiler.passes.squeeze_axis import squeeze_axis
from autograd.compiler.passes.trim_rows import trim_rows
from autograd.core.errors import TraceError
from autograd.core.parameter_array import Parameter, ParameterArray
from autograd.core.parameter_list import Parameters
from autograd.core.value import Value
from autograd.core.vector import Vector, as_vector
from autograd.functional.checks import RuntimeCheck

if TYPE_CHECKING:
    from autograd.compiler.cpu.runtime.executable import Executable
    from autograd.compiler.llvm.target import Target


@contextmanager
def disable_gc() -> Iterator[None]:
    """The cycle collector would traverse a growing graph repeatedly, and find no garbage."""
    was_enabled = gc.isenabled()
    try:
        if was_enabled:  # otherwise another thread may be about to enable it again
            gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()


class TracedGraph:
    """The front end: trace `function(feed)`, and vectorize its results into `program`.

    The output "result" has `axis`. `is_sparse` selects the tables to multiply by their non-zero
    entries. `trained` lists weights that the input "weights" must hold even if they are unused.
    """

    @disable_gc()
    def __init__(
        self,
        function: Callable[[Any], Sequence[Value]],
        feed: Feed,
        axis: Axis,
        is_sparse: Callable[[Table], bool] | None = None,
        trained: Iterable[ParameterArray | Vector] = (),
    ) -> None:
        results, self.feed = trace(function, feed)
        results = as_vector(results if len(results) else 0.0)  # no node is empty
        checks: list[Any] = self.feed.trace.requirements
        vectorizer = Vectorizer(
            [results, Vector([x for check in checks for x in check[:2]])], self.feed
        )
        checks_by_axis = defaultdict(list)
        for check in checks:
            check_axis = vectorizer.get_axis(check.condition) or vectorizer.get_axis(check.value)
            checks_by_axis[check_axis].append(check)
        self.program = _build_program(vectorizer, results, axis, checks_by_axis)
        # For each of `program.checks`, the error of each column.
        self.error_factories = [[x.make_error for x in group] for group in checks_by_axis.values()]
        checks.clear()
        _reserve_weights(vectorizer, trained)
        self.weight_inputs, self.weight_count = vectorizer.weights, vectorizer.weight_count
        self.indices, self.max_table_size = vectorizer.builder.indices, vectorizer.max_table_size
        self.uses_rng = any(x.opcode is Opcode.UNIFORM for x in list_all_nodes(self.program.roots))
        self.hop_endpoints = {x.link: x.endpoint for x in self.feed.trace.indices if x.endpoint}
        self.sparse_tables = [
            name
            for name, part in self.feed.parts.items()
            if is_sparse and getattr(part, "width", 0) >= Table.MIN_SPARSE_WIDTH
            if is_sparse(feed[name])
        ]

    @cached_property
    def weights(self) -> Parameters:
        """The Values from outside the function, in the order of the input "weights"."""
        return Parameters(self.weight_inputs.values())


@disable_gc()
def transform_program(
    graph: TracedGraph,
    gradients: GradientSpec | None = None,
    optimizer: OptimizerSpec | None = None,
    single_row_axis: str | None = None,
    assume_finite: bool = True,
) -> IRProgram:
    """The passes that do not depend on the target.

    Those under `assume_finite` check that assumption at run time; see `Program.handle_status`.
    """
    program = stop_fixed_points_on_failure(graph.program)
    if assume_finite:
        program = hoist_matmuls(program, graph.indices)
        program = sparsify_matmuls(program, graph.sparse_tables)
        program = trim_rows(program, graph.hop_endpoints)
    if single_row_axis:
        program = squeeze_axis(program, single_row_axis)
    if gradients:
        program = add_gradients(program, gradients)
    if optimizer:
        program = add_optimizer_step(program, optimizer)
    return program


@lru_cache(maxsize=64)
@disable_gc()
def compile_program(program: IRProgram, target: Target, assume_no_nan: bool) -> Executable:
    """The back end. A new trace of an equal program finds its machine code in the cache."""
    # Importing these loads LLVM, which eager code does not need.
    from autograd.compiler.cpu.buffer_assignment import BufferAssignment
    from autograd.compiler.cpu.codegen.stages import emit_module
    from autograd.compiler.cpu.rematerialize import rematerialize_histories
    from autograd.compiler.cpu.runtime.executable import Executable
    from autograd.compiler.cpu.schedule import Schedule

    program = lower_checks(program)
    program = resolve_singularities(program, assume_no_nan)
    program = drop_attached_partials(program)
    if assume_no_nan:
        program = speculate_no_nan(program)
    program = lower_for_cpu(program)
    program = rematerialize_histories(program)
    schedule = Schedule(program.roots)
    buffers = BufferAssignment(schedule, target.lanes)
    module = emit_module(buffers, target)
    return Executable(module)


@compiler_pass
def _build_program(
    vectorizer: Vectorizer,
    results: Vector,
    axis: Axis,
    checks_by_axis: dict[Axis, list[RuntimeCheck]],
) -> IRProgram:
    outputs = (("result", vectorizer.build_output(results, axis)),)
    checks = [
        RuntimeChecks(
            vectorizer.build_output(Vector([check.condition for check in group]), check_axis),
            vectorizer.build_output(Vector([check.value for check in group]), check_axis),
        )
        for check_axis, group in checks_by_axis.items()
    ]
    program = IRProgram(outputs, tuple(checks), scopes=vectorizer.scopes)
    if any(node.opcode is Opcode.PLACEHOLDER for node in topological_sort(program.roots)):
        raise TraceError(
            "a Value that was computed inside a compiled loop is used after it, but is neither "
            "the loop's state nor its output. Return it from the step function of scan"
        )
    return program


def _reserve_weights(vectorizer: Vectorizer, parts: Iterable[ParameterArray | Vector]) -> None:
    for part in parts:
        if isinstance(part, ParameterArray):
            vectorizer.reserve_array(part)
            continue
        for array in dict.fromkeys(value.array for value in part if type(value) is Parameter):
            vectorizer.reserve_array(array)
        vectorizer.reserve_scalars(value for value in part if type(value) is not Parameter)


def normalize_dtype(dtype: Any) -> str:
    """Return the name of a dtype that compiled code supports.

    >>> normalize_dtype(np.float32)
    'float32'
    """
    if dtype not in ("float32", "float64", np.float32, np.float64, float):
        raise ValueError(f'dtype must be "float32" or "float64", not {dtype!r:.60}')
    return str(np.dtype(dtype).type.__name__)
