"""Run many training steps in one native call."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from autograd.batch.slicing import BlockFeed, Slices, StepFeed
from autograd.batch.tables import Feed
from autograd.compiler.api.nonfinite_diagnostics import find_nonfinite_origin
from autograd.compiler.api.program import Program
from autograd.compiler.ir.opcodes import StatusFlag
from autograd.compiler.passes.autodiff import GradientSpec, make_first_column_seed
from autograd.compiler.passes.optimizer_step import Groups, OptimizerSpec, UpdateRule
from autograd.compiler.pipeline import TracedGraph, normalize_dtype
from autograd.core.errors import NotFiniteError
from autograd.core.parameter_array import ParameterArray
from autograd.core.value import Value
from autograd.core.vector import Array, Vector

SECONDS_PER_CALL = 0.05  # Ctrl-C waits for native code to return
SlotValues = dict[Hashable, Array]  # for some argument slots, the value in each step
# Returns the loss followed by any metrics, and the next contents of each buffer.
Objective = Callable[[Feed], tuple[Sequence[Value], Mapping[ParameterArray, Vector]]]


class CompiledTrainingLoop:
    """Minimizes `objective(feed)` by `rule(weight, gradient, state, **settings)`, for `nn.fit`.

    It works on a copy of the weights and of each group's `states`, and `store` writes them back.
    The copy is double-buffered, so a step that fails leaves the last good weights.
    `one_row` names an axis that has a single row in every step, which makes the steps faster.
    Weights that the loss does not use are skipped, unless they are `always_updated`.
    Gradients are multiplied by `compute_clip_factor(norm)`.

    >>> from autograd.extend import Parameters
    >>> w = Value(1.0)
    >>> groups, states = [(Parameters([w]), ["lr"])], [np.empty((0, 1))]
    >>> rule = lambda weight, gradient, state, lr: [weight - lr * gradient]
    >>> loop = CompiledTrainingLoop(lambda feed: ([w * w], {}), {}, groups, states, rule)
    >>> loop.run({}, np.arange(2), [0.25]).tolist(), loop.store(), w.data
    ([[1.0], [0.25]], 2, 0.25)
    """

    def __init__(
        self,
        objective: Objective,
        feed: Feed,
        groups: Groups,
        states: Sequence[Array],
        rule: UpdateRule,
        dtype: str = "float64",
        one_row: str | None = None,
        always_updated: Sequence[Value] = (),
        compute_clip_factor: Callable[[Any], Any] | None = None,
    ) -> None:
        self.groups, self.states, self.dtype = groups, list(states), normalize_dtype(dtype)
        self.single_row_axis = one_row
        buffers: list[ParameterArray] = []

        def compute_result(feed: Feed) -> list[Value]:
            results, updates = objective(feed)
            buffers[:] = updates
            return [*results, *chain.from_iterable(updates.values())]

        reserved = chain[Any]([Vector(always_updated)], buffers)  # iterated after tracing
        self.graph = TracedGraph(compute_result, feed, None, lambda x: x.is_sparse, reserved)
        self.buffers, result = buffers, self.graph.program.get_output()
        self.optimizer = OptimizerSpec(
            result,
            self.graph.weight_inputs,
            groups,
            [len(state) for state in states],
            rule,
            buffers,
            always_updated,
            compute_clip_factor,
        )
        seed = make_first_column_seed(result.width)
        gradients = GradientSpec({"gradient": self.optimizer.trained_inputs}, seed)
        self.program = Program(self.graph, self.dtype, gradients, self.optimizer, one_row)
        self.context = self.program.create_context()
        self.copies = [
            self.context.reserve_buffer(("copy", k), self.optimizer.size) for k in range(2)
        ]
        self.addresses = np.array([copy.ctypes.data for copy in self.copies])
        self.stored_steps, self.steps_per_second = 0, 0.0
        self.load(states)

    @property
    def is_used(self) -> Array:
        """For each weight of the groups in turn, whether the loss depends on it."""
        masks = [np.zeros(len(trained), bool) for trained, _ in self.groups]
        for mask, indices in zip(masks, self.optimizer.used_indices):
            mask[indices] = True
        return np.concatenate(masks)

    @property
    def steps(self) -> int:
        """The number of steps finished since the last `store`."""
        return self.context["steps_done"] - self.stored_steps

    def _get_current_copy(self) -> tuple[Array, list[Array]]:
        """Return views of the copy that the last step wrote: weights, and each group's states."""
        copy, start = self.copies[self.context["steps_done"] % 2], self.graph.weight_count
        weights, states = copy[:start], []
        for state, order in zip(self.states, self.optimizer.order):
            size = len(state) * len(order)
            states.append(copy[start : start + size].reshape(len(state), len(order)))
            start += size
        return weights, states

    @np.errstate(over="ignore")
    def load(self, states: Sequence[Array]) -> bool:
        """Copy in the weights and `states`. Return False if the states have changed shape."""
        if [state.shape for state in states] != [state.shape for state in self.states]:
            return False
        self.states = list(states)
        weights, state_copies = self._get_current_copy()
        weights[:] = self.graph.weights.data
        for copy, state, order in zip(state_copies, states, self.optimizer.order):
            copy[:] = state.take(order, axis=1)
        return True

    def store(self) -> int:
        """Write back weights, gradients, states and buffers. Return the number of new steps."""
        (weights, state_copies), steps = self._get_current_copy(), self.steps
        for k, ((trained, _), gradient) in enumerate(zip(self.groups, self.read_gradients())):
            numbers, order = np.array(trained.data), self.optimizer.order[k]
            numbers[order] = weights[self.optimizer.columns[k]]
            trained.data, trained.grad = numbers, gradient
            self.states[k][:, order] = state_copies[k]
        for buffer, contents in self.read_buffers().items():
            buffer.data = contents
        self.stored_steps += steps
        return steps

    def read_gradients(self) -> list[Array]:
        """Return each group's clipped gradient in the last step."""
        gradients, outputs = (
            [np.zeros(len(trained)) for trained, _ in self.groups],
            self.context.buffers,
        )
        flat = outputs.get(("output", "gradient"), np.empty(0))
        flat = flat * outputs.get(("output", "clip factor"), [1.0])[0]
        for gradient, order in zip(gradients, self.optimizer.order):
            gradient[order], flat = flat[: len(order)], flat[len(order) :]
        return gradients

    def read_buffers(self) -> dict[ParameterArray, Array]:
        """Return the contents of each buffer after the last step."""
        weights, nodes = self._get_current_copy()[0], self.optimizer.buffer_inputs
        return {
            buffer: weights[node.buffer.offset :][: node.width].copy()
            for buffer, node in zip(self.buffers, nodes)
        }

    def run(
        self,
        feed: Feed,
        seeds: Array,
        settings: Sequence[ArrayLike],
        slice_sizes: Mapping[str, Array] | None = None,
    ) -> Array:
        """Take a step for each seed. Return a row for each: the loss and metrics before its update.

        Each setting is a number, or one for each step. For each axis in `slice_sizes`, the steps
        read consecutive slices of its rows, of these sizes.
        """
        results = np.empty((len(seeds), self.optimizer.result_count), self.dtype)
        settings_table = np.empty((len(seeds), len(settings)), self.dtype)
        for column, setting in enumerate(settings):
            settings_table[:, column] = setting
        parts, step = self.graph.feed.parts, 0
        used_axes = {x for part in parts.values() for x in (part.axis, getattr(part, "into", None))}
        slices = {
            axis: Slices(np.cumsum(sizes) - sizes, sizes)
            for axis, sizes in (slice_sizes or {}).items()
            if axis in used_axes
        }
        feed = BlockFeed(feed, slices)
        if any(part.axis in slices and getattr(part, "of_values", None) for part in parts.values()):
            raise ValueError("a table of Values cannot be sliced; gather its rows by an Index")
        while step < len(seeds):
            seconds = self.context.autotuner.trial_seconds or SECONDS_PER_CALL
            steps = slice(step, step + max(1, int(seconds * self.steps_per_second)))
            if self.context.requires_reindexing(parts, slices):
                steps = slice(step, step + 1)
                slots = self._bind_feed(StepFeed(feed, step), {}, steps)
            else:
                slots = self._bind_feed(feed, slices, steps)
            steps_before, start_time = self.steps, time.perf_counter()
            status = self._run_steps(slots, results[steps], settings_table[steps], seeds[steps])
            finished_steps = self.steps - steps_before
            self.steps_per_second = finished_steps / (time.perf_counter() - start_time)
            step += finished_steps
            if status:
                self._handle_status(status, StepFeed(feed, step), int(seeds[step]))
        return results

    def _bind_feed(self, feed: Feed, slices: Mapping[str, Slices], steps: slice) -> SlotValues:
        """Bind `feed` to the context. Return the argument slots that differ between `steps`."""
        parts, axis_sizes = self.graph.feed.match(feed)
        for axis, (_, sizes) in slices.items():
            if sizes.min() < 0 or sizes.sum() > axis_sizes[axis]:
                raise ValueError(f"the slices do not lie within the {axis_sizes[axis]} {axis}")
            axis_sizes[axis] = int(sizes.max())
        if self.single_row_axis and (rows := axis_sizes.get(self.single_row_axis, 1)) != 1:
            raise ValueError(f"a step has {rows} {self.single_row_axis}, so omit one_row")
        self.context.bind_feed(parts, axis_sizes)
        slots: SlotValues = {}
        for axis, (starts, sizes) in slices.items():
            slots |= self.context.get_slice_slots(parts, axis, starts[steps], sizes[steps])
        return slots

    def _run_steps(
        self, slots: SlotValues, results: Array, settings: Array, seeds: Array
    ) -> StatusFlag | None:
        steps = np.arange(len(seeds))
        parity = (self.context["steps_done"] + steps) % 2
        old, new = self.addresses[parity], self.addresses[1 - parity]
        return self.context.run(
            {
                **slots,
                "seed": seeds,
                ("input", "weights"): old,
                ("input", "settings"): settings.ctypes.data + steps * settings.strides[0],
                ("output", "weights"): new,
                ("output", "states"): new + self.graph.weight_count * results.itemsize,
                ("output", "loss"): results.ctypes.data + steps * results.strides[0],
            }
        )

    def _handle_status(self, status: StatusFlag, feed: Feed, seed: int) -> None:
        """Deoptimize, so that the failed step can run again, or raise its error."""
        inputs = {"weights": self._get_current_copy()[0]}
        if not self.program.handle_status(status, self.context, feed, inputs, seed):
            raise NotFiniteError(find_nonfinite_origin(self.program, feed, inputs, seed))
        context = self.program.create_context()
        context["steps_done"] = self.context["steps_done"]
        self.context = context

    def __repr__(self) -> str:
        return f"CompiledTrainingLoop({self.graph.weight_count:,} weights, {self.dtype})"
