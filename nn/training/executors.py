"""The ways to take training steps: eagerly, compiled, or with only the gradient compiled."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

import autograd
from autograd import NotFiniteError, ParameterArray, Value
from autograd.extend import Array, BufferUpdates, CompiledTrainingLoop, Feed, defer_sigint, fork_rng
from nn.clipping import clip_grad_norm, compute_clip_factor
from nn.optimizers import Optimizer
from nn.training.task import BatchGroup

# Returns the loss followed by the metrics, and the next contents of the buffers.
Objective = Callable[[Feed], tuple[list[Value], BufferUpdates]]


@dataclass
class EagerExecutor:
    """Takes steps that record every Value, as a hand-written loop does."""

    objective: Objective
    optimizer: Optimizer
    max_grad_norm: float | None
    lr_schedule: Callable[[int], float] | None
    dtype: str
    one_row_axis: str | None  # an axis that has a single row in every step

    def __post_init__(self) -> None:
        self.buffers: set[ParameterArray] = set()  # those that the steps have updated
        self.is_used = np.zeros(len(self.optimizer.parameters), bool)  # by the loss, so far
        self.stored_steps = 0
        self.loop: CompiledTrainingLoop | None = None
        self.optimizer._deactivate_arrays()

    @property
    def completed_steps(self) -> int:
        return self.stored_steps + (self.loop.steps if self.loop else 0)

    def run(self, batches: BatchGroup) -> Array:
        """Take the steps. Return a row for each: the loss and the metrics before its update."""
        return np.array([self._take_step(batches.feed) for _ in batches.sizes])

    def store(self) -> None:
        """Bring the model and the optimiser up to date with the completed steps."""

    def load(self, retrace: bool) -> None:
        """Pick up changes to the weights and the optimiser; if `retrace`, to the objective too."""
        if retrace:
            self.loop = None

    def check_any_weight_is_used(self) -> None:
        has_rate = any(group.get("lr", 1.0) for group in self.optimizer.param_groups)
        if has_rate and not self.is_used.any():
            raise ValueError(
                "the loss does not depend on any of the optimizer's weights. Was the optimizer "
                "made for another model, or another copy of this one? Build it from this model's "
                "parameters()"
            )

    def _take_step(self, feed: Feed) -> Array:
        optimizer, weights = self.optimizer, self.optimizer.parameters
        (lr_factor,) = self._compute_lr_factors(optimizer.steps, 1)
        results, buffer_data = self._compute_gradient(feed)
        if self.max_grad_norm is not None:
            clip_grad_norm(weights, self.max_grad_norm)
        data, states, steps = weights.data, [x.copy() for x in optimizer.states], optimizer.steps
        with defer_sigint():
            with _scale_learning_rates(optimizer, lr_factor):
                optimizer.step()
            if not all(np.isfinite(x).all() for x in (weights.data, *buffer_data.values())):
                weights.data, optimizer.states[:], optimizer.steps = data, states, steps
                raise NotFiniteError("the optimiser's update overflowed")
            optimizer.steps = steps + 1  # an overridden `step` may not count
            self.stored_steps += 1
            for buffer, contents in buffer_data.items():
                buffer.data = contents
            self.buffers.update(buffer_data)
        return results

    def _compute_gradient(self, feed: Feed) -> tuple[Array, dict[ParameterArray, Array]]:
        """Set each weight's `grad`. Return the loss and metrics, and the buffers' next contents."""
        optimizer, weights = self.optimizer, self.optimizer.parameters
        start = Value(0.0)
        with fork_rng(optimizer._dropout_seed + optimizer.steps):
            results, updates = self.objective(feed)
        loss = results[0]
        if not self.stored_steps:
            weights.check_no_stale_values([loss], older_than=start)
        if not (self.is_used.any() and all(mask.all() for mask in optimizer._is_active)):
            self._mark_used(weights.find_dependencies([loss]))
        optimizer.zero_grad()
        loss.backward()
        if not (math.isfinite(loss.data) and np.isfinite(weights.grad).all()):
            raise NotFiniteError(str(autograd.blame(loss)))
        return np.array([x.data for x in results]), {k: x.data for k, x in updates.items()}

    def _mark_used(self, is_used: Array) -> None:
        self.is_used |= is_used
        self.optimizer._activate(is_used)

    def _compute_lr_factors(self, first_step: int, step_count: int) -> Array:
        if self.lr_schedule is None:
            return np.ones(1)
        factors = list(map(self.lr_schedule, range(first_step, first_step + step_count)))
        if all(issubclass(factor_type, Real) for factor_type in set(map(type, factors))):
            array = np.array(factors, float)
            if array.min() >= 0 and array.max() < math.inf:
                return array
        step, factor = next(
            (step, factor)
            for step, factor in enumerate(factors, first_step)
            if not (isinstance(factor, Real) and 0 <= float(factor) < math.inf)
        )
        raise ValueError(f"lr_schedule({step}) must be a finite number >= 0, not {factor!r:.60}")


class CompiledExecutor(EagerExecutor):
    """Takes steps in native code, on a copy of the weights and of the optimiser's state."""

    def run(self, batches: BatchGroup) -> Array:
        optimizer, groups = self.optimizer, self.optimizer.param_groups
        first_step = optimizer.steps + (self.loop.steps if self.loop else 0)
        lr_factors = self._compute_lr_factors(first_step, len(batches.sizes))
        if self.loop is None:
            self.loop = CompiledTrainingLoop(
                self.objective,
                batches.feed,
                [(group["params"], list(optimizer.settings(group, 1))) for group in groups],
                optimizer.states,
                optimizer.rule,
                self.dtype,
                self.one_row_axis,
                always_updated=optimizer._get_active_values(),
                compute_clip_factor=None
                if self.max_grad_norm is None
                else partial(compute_clip_factor, max_norm=float(self.max_grad_norm)),
            )
            self._mark_used(self.loop.is_used)
            self.buffers.update(self.loop.buffers)
        if self.lr_schedule is not None:
            groups = [group | {"lr": group["lr"] * lr_factors} for group in groups]
        steps = first_step + np.arange(len(batches.sizes))
        settings = [x for group in groups for x in optimizer.settings(group, steps + 1).values()]
        seeds = optimizer._dropout_seed + steps
        return self.loop.run(batches.feed, seeds, settings, batches.slice_sizes)

    def store(self) -> None:
        if self.loop is not None and self.loop.steps:
            with defer_sigint():
                step_count = self.loop.store()
                self.optimizer.steps += step_count
                self.stored_steps += step_count

    def load(self, retrace: bool) -> None:
        if self.loop is not None and (retrace or not self.loop.load(self.optimizer.states)):
            self.loop = None


class CompiledGradientExecutor(EagerExecutor):
    """Computes each gradient in native code, and calls `optimizer.step()` in Python."""

    @property
    def completed_steps(self) -> int:
        return self.stored_steps

    def _compute_gradient(self, feed: Feed) -> tuple[Array, dict[ParameterArray, Array]]:
        optimizer, weights = self.optimizer, self.optimizer.parameters
        states = [np.empty((0, len(weights)))]
        if self.loop is None:
            self.loop = CompiledTrainingLoop(
                self.objective, feed, [(weights, [])], states, _keep_weight, self.dtype
            )
            self._mark_used(self.loop.is_used)
        self.loop.load(states)
        (results,) = self.loop.run(feed, np.array([optimizer._dropout_seed + optimizer.steps]), [])
        optimizer.zero_grad()
        weights.grad += self.loop.read_gradients()[0]
        return results, self.loop.read_buffers()


def _keep_weight(weight: Any, gradient: Any, state: Any) -> list[Any]:
    return [weight]


@contextmanager
def _scale_learning_rates(optimizer: Optimizer, factor: float) -> Iterator[None]:
    groups = [] if factor == 1 else optimizer.param_groups
    rates = [group["lr"] for group in groups]
    for group in groups:
        group["lr"] = group["lr"] * float(factor)
    try:
        yield
    finally:
        for group, rate in zip(groups, rates):
            group["lr"] = rate
