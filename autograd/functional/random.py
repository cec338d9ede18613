"""The one RNG: initial weights, dropout and shuffling all follow `manual_seed`."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from autograd.core.context import MODE
from autograd.core.errors import TraceError
from autograd.core.multi_output import MultiOutputNode, make_placeholder_op
from autograd.core.value import Value
from autograd.core.vector import Vector


class _ThreadLocalRng(threading.local):
    # A thread that seeds gets a generator of its own; the others share the main thread's.
    generator = np.random.default_rng()
    child_rng: np.random.Generator


_rng = _ThreadLocalRng()


UNIFORM = make_placeholder_op("uniform")


class UniformNode(MultiOutputNode):
    """While tracing: new samples in each row of `axis`, and for each value of the loop counters."""

    __slots__ = ("axis",)

    def __init__(self, width: int, axis: str | None, loop_counters: Sequence[Value]) -> None:
        super().__init__(loop_counters, width)
        self.axis = axis


def _spawn_child_rng() -> None:
    _rng.child_rng = _rng.generator.spawn(1)[0]  # which leaves the parent's stream as it is


def _adopt_child_rng() -> None:
    _ThreadLocalRng.generator = _rng.child_rng
    vars(_rng).clear()


# Each forked process gets an independent stream, which follows from the parent's seed.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_spawn_child_rng, after_in_child=_adopt_child_rng)


def manual_seed(seed: int) -> None:
    """Make all that follows in this thread repeatable.

    >>> manual_seed(0); first = uniform().data
    >>> manual_seed(0); uniform().data == first
    True
    """
    owner = _ThreadLocalRng if threading.current_thread() is threading.main_thread() else _rng
    owner.generator = np.random.default_rng(seed)


def generator() -> np.random.Generator:
    """The NumPy generator that `manual_seed` controls, for initialising weights of your own.

    >>> generator().normal(size=3).shape
    (3,)
    """
    if MODE.get().trace is not None:
        raise make_rng_trace_error()
    return _rng.generator


def make_rng_trace_error() -> TraceError:
    return TraceError(
        "the traced code draws from Python's or NumPy's random numbers, and that one draw would "
        "be frozen into the compiled program. Use uniform(), which is fresh in each row and call; "
        "pass the noise in as data, and build layers outside; or run eagerly (compiled=False)"
    )


@contextmanager
def fork_rng(seed: int) -> Iterator[None]:
    """Use an RNG with this seed inside the block, leaving the thread's own unchanged.

    >>> with fork_rng(1): first = uniform().data
    >>> with fork_rng(1): uniform().data == first
    True
    """
    before = vars(_rng).copy()
    _rng.generator = np.random.default_rng(seed)
    try:
        yield
    finally:
        vars(_rng).clear()
        vars(_rng).update(before)


def uniform() -> Value:
    """A random number between 0 and 1. Compiled code draws it afresh for each row and each call.

    >>> 0 <= uniform() < 1
    True
    """
    return sample_uniform(1)[0]


def sample_uniform(count: int) -> Vector:
    """`count` calls of `uniform`, as one node.

    >>> len(sample_uniform(3))
    3
    """
    mode = MODE.get()
    if mode.solving:
        raise ValueError(
            "a function with dropout or uniform() changes at each iteration, so it has no fixed "
            "point. Draw before calling fixed_point, or apply dropout to its result"
        )
    if mode.trace is None:
        return Vector.from_numbers(generator().random(count).tolist(), is_detached=True)
    return Vector.from_node(UniformNode(count, mode.axis, mode.trace.loop_counters), UNIFORM)


def normal() -> Value:
    """A standard normal sample, by the Box–Muller transform. Like `uniform`, it is never frozen.

    >>> abs(normal()) < 9
    True
    """
    radius = (-2.0 * (-uniform()).log1p()).sqrt()
    return (radius * (math.tau * uniform()).cos()).detach()
