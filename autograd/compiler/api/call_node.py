"""A compiled call as one node of an eager graph, and what a copy of that node becomes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from autograd.compiler.ir.node import IRNode
from autograd.core.array_copy import SnapshotCache
from autograd.core.context import DEFAULT_MODE, MODE, override_mode
from autograd.core.multi_output import MultiOutputNode
from autograd.core.parameter_array import ParameterArray
from autograd.core.parameter_list import Parameters
from autograd.core.value import Value, get_data
from autograd.core.vector import Array, Vector

Expansion = tuple[Sequence[Any], Sequence[float], Sequence[float]]


class CallWeights:
    """The Values from outside a compiled function, and where each lies in its input "weights"."""

    def __init__(self, inputs: Mapping[IRNode, Any], parameters: Parameters) -> None:
        self.parameters, self._snapshots = parameters, SnapshotCache()
        self.arrays: dict[ParameterArray, slice] = {}
        scalars, offsets = list[Value](), list[int]()
        for node, part in inputs.items():
            start, stop = node.buffer.offset, node.buffer.offset + node.width
            if isinstance(part, ParameterArray):
                self.arrays[part] = slice(start, stop)
            else:
                scalars.extend(part)
                offsets += range(start, stop)
        self.scalars, self.scalar_offsets = Vector(scalars), np.array(offsets, int)
        self.inner_nodes = [value._node for value in scalars if value.op is not None]

    def take_snapshot(self) -> Array:
        return self._snapshots.take(self.parameters.data)


class CompiledCallNode(MultiOutputNode):
    """`gradient(output gradients)` returns that of the weights, followed by that of `inputs`."""

    __slots__ = ("gradient", "input_data", "mode", "replay", "snapshot", "weights")
    replay: Callable[[Sequence[Any]], Vector | None] | None  # runs the function eagerly

    def __init__(
        self,
        weights: CallWeights,
        snapshot: Array,
        inputs: Sequence[Any],
        width: int,
        gradient: Callable[[list[float]], Array],
    ) -> None:
        super().__init__([weights.scalars, *inputs], width, list(weights.arrays))
        self.weights, self.snapshot, self.gradient = weights, snapshot, gradient
        self.input_data, self.mode, self.replay = list(map(get_data, inputs)), MODE.get(), None

    def _get_inner_parents(self) -> Sequence[Any]:
        """Without thousands of scalar weights, which `backward` would visit at every step."""
        inputs = [x._node for x in self.arguments[1:] if type(x) is not float]
        return self.weights.inner_nodes + inputs

    def compute_vjp(self, gradients: list[float], accumulate: bool) -> Sequence[Any]:
        flat = self.gradient(gradients).astype(float, copy=False)  # mixed dtypes add slowly
        if accumulate:
            for array, segment in self.weights.arrays.items():
                array._grad += flat[segment].reshape(array.shape)
        return [flat[self.weights.scalar_offsets].tolist(), *flat[len(self.snapshot) :].tolist()]

    def expand_output(self, index: int) -> Expansion:
        partials = self.gradient([float(k == index) for k in range(self.width)])
        inputs = [*self.weights.parameters, *self.arguments[1:]]
        return inputs, [*self.snapshot.tolist(), *self.input_data], partials.tolist()

    def __reduce__(self) -> tuple[Any, ...]:
        """Native code cannot be copied, so the copy is the eager graph, or else the Jacobian."""
        copy: MultiOutputNode
        if self.width > 1 and (outputs := self._replay_eagerly()) is not None:
            copy = EagerCopyNode([outputs], self.width)
        else:
            inputs, operands, _ = self.expand_output(0)
            jacobian = [self.gradient(seeds) for seeds in np.eye(self.width).tolist()]
            copy = JacobianNode(inputs, np.array(operands), np.array(jacobian))
        for name in ("_data", "_gradients", "op", "scope"):
            setattr(copy, name, getattr(self, name))
        copy._serial = float("inf")  # after its inputs, which a replay has just created
        return copy.__reduce__()

    def _replay_eagerly(self) -> Vector | None:
        """The eager outputs at the data of this call, which may have been assigned to since."""
        if self.replay is None:
            return None
        inputs = self.arguments[1:]
        values = [*self.weights.parameters, *inputs]
        recorded = zip(values, [*self.snapshot.tolist(), *self.input_data])
        changed = [(x, x._data, y) for x, y in recorded if type(x) is not float and x._data != y]
        try:
            for value, _, data in changed:
                value.data = data
            with override_mode(**DEFAULT_MODE._replace(inference=self.mode.inference)._asdict()):
                return self.replay(inputs)
        finally:
            for value, data, _ in changed:
                value.data = data


class EagerCopyNode(MultiOutputNode):
    """A copy of a compiled call: the identity of the same function's eager outputs."""

    __slots__ = ()

    def compute_vjp(self, gradients: list[float], accumulate: bool) -> Sequence[Any]:
        return [gradients]

    def expand_output(self, index: int) -> Expansion:
        output = self.arguments[0][index]
        return [output], [output._data], [1.0]


class JacobianNode(MultiOutputNode):
    """A copy of a compiled call, as its matrix of partial derivatives."""

    __slots__ = ("jacobian", "operands")

    def __init__(self, inputs: Sequence[Any], operands: Array, jacobian: Array) -> None:
        super().__init__(inputs, len(jacobian))
        self.operands, self.jacobian = operands, jacobian

    def compute_vjp(self, gradients: list[float], accumulate: bool) -> Sequence[float]:
        used = np.flatnonzero(gradients)
        results: list[float] = (np.take(gradients, used) @ self.jacobian[used]).tolist()
        return results

    def expand_output(self, index: int) -> Expansion:
        return self.arguments, self.operands.tolist(), self.jacobian[index].tolist()
