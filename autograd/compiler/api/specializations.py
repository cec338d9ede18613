"""One trace of a `jit` function, for one shape of arguments: as a call, a map or a mean."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from autograd.batch.buffers import collect_buffer_updates
from autograd.batch.segment_ops import map_rows, mean_over_rows
from autograd.batch.tables import Feed
from autograd.compiler.api.call_node import CallWeights, CompiledCallNode
from autograd.compiler.api.program import Program
from autograd.compiler.frontend.guards import Guard
from autograd.compiler.frontend.side_effects import StateSnapshot
from autograd.compiler.frontend.tracer import InputNode
from autograd.compiler.ir.node import input_node
from autograd.compiler.ir.opcodes import Axis
from autograd.compiler.passes.autodiff import GradientSpec, make_first_column_seed
from autograd.compiler.pipeline import TracedGraph
from autograd.core.context import MODE, override_mode
from autograd.core.errors import TraceError
from autograd.core.multi_output import make_placeholder_op
from autograd.core.pytree import (
    Leaf,
    TreeDef,
    flatten_to_vector,
    get_size,
    make_array_unflattener,
    unflatten,
)
from autograd.core.user_code import call_user_function
from autograd.core.value import Value, get_data
from autograd.core.vector import Array, Vector
from autograd.functional.derivatives import Function

ROWS = "rows"
COMPILED = make_placeholder_op("jit")
_FLOATS, _NUMBERS = {float}, {float, np.ndarray}


def _call_pure(function: Function, arguments: list[Any], names: Sequence[str] = ()) -> Any:
    """Call `function` with `arguments`, the last of which are passed by `names`."""
    snapshot, split = StateSnapshot(arguments), len(arguments) - len(names)
    result = call_user_function(function, *arguments[:split], **dict(zip(names, arguments[split:])))
    if snapshot.find_changes():
        raise TraceError(
            "the function changes a list or a dict among its arguments, but a compiled call gets "
            "only a copy of them. Change a copy of your own, and return it"
        )
    return result


@dataclass
class GradientUsage:
    """Shared by the specializations of one function."""

    was_requested: bool = False  # whether the gradient of its latest result was


class Specialization:
    axis: Axis = None
    usage: GradientUsage

    def __init__(self, function: Function, treedefs: Any, feed: Feed, dtype: str) -> None:
        self.function, self.treedefs, self.dtype = function, treedefs, dtype
        self.graph = TracedGraph(lambda feed: self._trace_results(function, feed), feed, self.axis)
        self.guard = Guard(function)  # after the trace, which may itself set attributes
        self.weight_nodes = list(self.graph.weight_inputs)
        self.forward = Program(self.graph, dtype)
        self.weights = CallWeights(self.graph.weight_inputs, self.graph.weights)

    def is_stale(self) -> bool:
        return self.graph.feed.trace.reads_input or self.guard.is_stale()

    def _trace_results(self, function: Function, feed: Feed) -> Sequence[Value]:
        results, self.result_treedef = flatten_to_vector(self._trace(function, feed))
        self.width = len(results)
        self.unpack = make_array_unflattener(self.result_treedef, self.axis is not None)
        return results

    def _trace(self, function: Function, feed: Feed) -> Any:
        raise NotImplementedError

    def _trace_rows(self, function: Function, feed: Feed) -> list[Any]:
        def call(*rows: Vector) -> Any:
            return _call_pure(function, list(map(unflatten, self.treedefs, rows)))

        return map_rows(ROWS, call, *feed.values())


class MapSpecialization(Specialization):
    axis = ROWS

    def _trace(self, function: Function, feed: Feed) -> Any:
        return self._trace_rows(function, feed)[0]

    def run(self, feed: Feed) -> Any:
        results = self.forward(
            feed, {"weights": self.graph.weights.data}, self.forward.sample_seed()
        )
        return self.unpack(results["result"])


class MeanSpecialization(Specialization):
    def _trace(self, function: Function, feed: Feed) -> Any:
        with collect_buffer_updates() as updates:
            mean = mean_over_rows(self._trace_rows(function, feed))
        self.buffers: list[Any] = list(updates)
        return Vector.concatenate([Vector([mean]), *updates.values()])

    @cached_property
    def with_gradient(self) -> Program:
        seed = make_first_column_seed(self.width)
        return Program(self.graph, self.dtype, GradientSpec({"gradient": self.weight_nodes}, seed))

    def run(self, feed: Feed) -> Value:
        """The gradient is computed at once, while each tile of rows is still in cache."""
        weights = self.weights.take_snapshot()
        program = self.with_gradient if self.weight_nodes and MODE.get().recording else self.forward
        results = program(feed, {"weights": weights}, program.sample_seed())
        result, start = results["result"], 1
        for buffer in self.buffers:
            buffer.assign(Vector(result[start : start + buffer.size]))
            start += buffer.size
        if program is self.forward:
            return Value(result.item(0))
        gradient = results["gradient"]
        node = CompiledCallNode(
            self.weights,
            weights,
            [],
            1,
            lambda seeds: gradient if seeds[0] == 1 else seeds[0] * gradient,
        )
        return Vector.from_node(node, COMPILED, [result.item(0)])[0]


class CallSpecialization(Specialization):
    @property
    def argument_size(self) -> int:
        return sum(map(get_size, self.treedefs[0]))

    def _trace(self, function: Function, feed: Feed) -> Any:
        return self._call(function, InputNode("arguments", None, self.argument_size).row())

    def _call(self, function: Function, scalars: Vector) -> Any:
        treedefs, names = self.treedefs
        arguments = unflatten(TreeDef(tuple, (), treedefs), scalars)
        return _call_pure(function, list(arguments), names)

    @cached_property
    def backward(self) -> Program:
        sources = [*self.weight_nodes, input_node("arguments", None, self.argument_size)]
        seeds = input_node("seeds", None, self.graph.program.get_output().width)
        gradients = GradientSpec({"gradient": sources}, seeds, keep_result=self.width == 1)
        return Program(self.graph, self.dtype, gradients)

    def run(self, leaves: list[Leaf]) -> Any:
        types = set(map(type, leaves))
        has_values = not types <= _NUMBERS
        is_array = len(leaves) == 1 and not (has_values or self.weight_nodes or types <= _FLOATS)
        numbers = leaves if types <= _FLOATS else leaves[0] if is_array else _read_numbers(leaves)
        inputs: dict[str, Any] = {"arguments": numbers}
        if self.weight_nodes:
            inputs["weights"] = self.weights.take_snapshot()
        seed = self.forward.sample_seed()
        # `fixed_point` iterates under no_grad(), but its function is written for Values.
        if not ((has_values or self.weight_nodes) and (MODE.get().recording or MODE.get().solving)):
            return self.unpack(self.forward({}, inputs, seed)["result"])
        results = self._run_with_expected_gradient(inputs, seed)

        def compute_gradient(seeds: list[float]) -> Array:  # with this call's data and samples
            self.usage.was_requested = True
            if "gradient" in results and seeds[0] and math.isfinite(seeds[0]):
                return seeds[0] * results["gradient"]
            return self.backward({}, inputs | {"seeds": seeds}, seed)["gradient"]

        scalars = [x for leaf in leaves for x in _get_scalars(leaf)]
        weights = inputs.get("weights", np.empty(0))
        node = CompiledCallNode(self.weights, weights, scalars, self.width, compute_gradient)
        node.replay = None if seed else self._replay  # eager code would draw other samples
        outputs = Vector.from_node(node, COMPILED, results["result"][: self.width].tolist())
        return unflatten(self.result_treedef, outputs)

    def _run_with_expected_gradient(self, inputs: dict[str, Any], seed: int) -> dict[str, Array]:
        """In a training loop, compute a loss and its gradient with one program instead of two."""
        is_expected, self.usage.was_requested = self.usage.was_requested, False
        if is_expected and self.width == 1 and MODE.get().recording:
            with suppress(Exception):  # an error of the gradient alone belongs to `backward()`
                return self.backward({}, inputs | {"seeds": [1.0]}, seed)
        return self.forward({}, inputs, seed)

    def _replay(self, scalars: Sequence[Any]) -> Vector | None:
        """The results as an eager graph, unless the function has changed since it was traced."""
        if self.is_stale():
            return None
        with override_mode(differentiating=True):  # in which Values compare as numbers
            return flatten_to_vector(self._call(self.function, Vector(scalars)))[0]


def _get_scalars(leaf: Leaf) -> Sequence[Any]:
    if isinstance(leaf, np.ndarray):
        return leaf.tolist()  # type: ignore[no-any-return]
    return leaf if isinstance(leaf, Vector) else [leaf]


def _read_numbers(leaves: list[Any]) -> Array:
    """A copy of the leaves' numbers, end to end."""
    if len(leaves) == 1 and type(leaves[0]) is np.ndarray:
        return leaves[0].copy()
    parts = [x._read_data() if isinstance(x, Vector) else get_data(x) for x in leaves]
    return np.concatenate(parts, axis=None)
