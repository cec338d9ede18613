"""Run a traced graph, and turn a status flag into the error that eager code would raise."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from autograd.batch.tables import Feed
from autograd.compiler.ir.node import IRNode
from autograd.compiler.ir.opcodes import Opcode, StatusFlag
from autograd.compiler.ir.rewrite import topological_sort
from autograd.compiler.passes.autodiff import GradientSpec
from autograd.compiler.passes.optimizer_step import OptimizerSpec
from autograd.compiler.pipeline import TracedGraph, compile_program, transform_program
from autograd.core.errors import ConvergenceError
from autograd.core.vector import Array
from autograd.functional.random import generator

if TYPE_CHECKING:
    from autograd.compiler.cpu.runtime.execution_context import ExecutionContext

Inputs = Mapping[str, Any]


class Program:
    """Computes the outputs of `transform_program`. Concurrent callers each get their own memory.

    It is first compiled on two assumptions that the code checks, and again without one that fails.
    """

    def __init__(
        self,
        graph: TracedGraph,
        dtype: str,
        gradients: GradientSpec | None = None,
        optimizer: OptimizerSpec | None = None,
        single_row_axis: str | None = None,
    ) -> None:
        if dtype == "float32" and graph.max_table_size > 2**24:
            raise ValueError(
                f"float32 cannot index the {graph.max_table_size:,} numbers of a table for take "
                'or Embedding. Use dtype="float64", or a table of up to 2**24 numbers'
            )
        self.graph, self.dtype = graph, dtype
        self.assume_finite = self.assume_no_nan = True
        self.is_diagnostic = False
        self.transform = partial(
            transform_program,
            graph,
            gradients=gradients,
            optimizer=optimizer,
            single_row_axis=single_row_axis,
        )
        self.ir = self.transform()
        graph.feed.sparse.update(self.ir.sparse_tables)
        graph.feed.trimmed_indices.update(self.ir.trimmed_indices)
        self._idle_context: dict[str, ExecutionContext] = {}

    def create_context(self) -> ExecutionContext:
        # Importing these loads LLVM, which eager code does not need.
        from autograd.compiler.cpu.runtime.execution_context import ExecutionContext
        from autograd.compiler.llvm.target import get_target

        ir = self.ir
        context = ExecutionContext(compile_program(ir, get_target(self.dtype), self.assume_no_nan))
        for name, node in ir.outputs:
            if node.axis is None:
                context.reserve_buffer(("output", name), node.width)
        context.reserve_buffer(("output", "checks"), len(ir.checks))
        return context

    def sample_seed(self) -> int:
        """A seed for the random samples of one run, or 0 if the program has none."""
        return int(generator().integers(1, 2**62)) if self.graph.uses_rng else 0

    def __call__(self, feed: Feed, inputs: Inputs, seed: int) -> dict[str, Array]:
        """Return a vector for each output without an axis, and a matrix for each with one."""
        context = self._idle_context.pop("context", None) or self.create_context()  # pop is atomic
        if has_feed := bool(self.graph.feed.parts):
            context.bind_feed(*self.graph.feed.match(feed))
        if seed:
            context["seed"] = seed
        for name, numbers in inputs.items():
            context.write_buffer(("input", name), numbers)
        status = context.run()
        if status and self.handle_status(status, context, feed, inputs, seed):
            return self(feed, inputs, seed)
        results = {
            name: context.pop_row_output(name)
            if node.axis
            else context.buffers["output", name].copy()
            for name, node in self.ir.outputs
        }
        if has_feed:
            context.release_feed()
        self._idle_context["context"] = context
        return results

    def handle_status(
        self, status: StatusFlag, context: ExecutionContext, feed: Feed, inputs: Inputs, seed: int
    ) -> bool:
        """Raise the error behind `status`, or return whether to run again after deoptimizing."""
        from autograd.compiler.cpu.codegen.callbacks import pop_pending_exception
        from autograd.compiler.cpu.codegen.context import EXCEPTION_SLOTS
        from autograd.compiler.cpu.codegen.signals import raise_signal_exception

        # A user's op may have raised only because of a spurious NaN or a failed check.
        exception = pop_pending_exception() if StatusFlag.EXCEPTION in status else None
        if StatusFlag.INTERRUPTED in status:
            raise_signal_exception([context[key] for key in EXCEPTION_SLOTS])
        if isinstance(exception, KeyboardInterrupt):
            raise exception
        if StatusFlag.SPECULATED_NAN in status:
            self.assume_no_nan = False
            return True
        if StatusFlag.ASSUMED_FINITE in status and not self.is_diagnostic:
            self.assume_finite, self.ir = False, self.transform(assume_finite=False)
            return True
        # An exception abandons a `while` loop, which then fails the check of its iteration limit.
        is_abandoned = exception is not None and StatusFlag.ITERATION_LIMIT in status
        if StatusFlag.CHECK_FAILED in status and not is_abandoned:
            self._raise_failed_check(feed, inputs, seed)
        if exception is not None:
            raise exception
        if StatusFlag.NO_CONVERGENCE in status and not self.is_diagnostic:
            residual = np.int64(context["residual"]).view(float).item()
            raise ConvergenceError(residual, context["iterations"], bool(context["of_gradient"]))
        return False

    def run_diagnostic(
        self, outputs: Mapping[str, IRNode], feed: Feed, inputs: Inputs, seed: int
    ) -> dict[str, Array]:
        """Compute other nodes of a failed run, with no checks and ignoring non-convergence."""
        diagnostic = copy(self)
        diagnostic.ir = replace(self.ir.with_outputs(outputs), checks=())
        diagnostic.is_diagnostic, diagnostic.assume_no_nan = True, False
        diagnostic._idle_context = {}
        return diagnostic(feed, inputs, seed)

    def _raise_failed_check(self, feed: Feed, inputs: Inputs, seed: int) -> None:
        nodes = topological_sort(self.ir.roots)
        fixed_points = [node for node in nodes if node.opcode is Opcode.FIXED_POINT]
        for check, error_factories in zip(self.ir.checks, self.graph.error_factories):
            ancestors, outputs = set(topological_sort(check)), check._asdict()
            for index, node in enumerate(fixed_points):
                if node.operands[1] in ancestors:  # the check is inside this loop, which must run
                    outputs[f"fixed point {index}"] = node
            results = self.run_diagnostic(outputs, feed, inputs, seed)
            conditions, values = np.atleast_2d(results["conditions"], results["values"])
            axis = check.conditions.axis
            for row, column in np.argwhere(conditions == 0)[:1].tolist():
                raise error_factories[column](values.item(row, column), axis, row if axis else None)
