"""State that a forward pass updates and no optimiser trains, such as running statistics."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from autograd.core.context import is_tracing, no_grad
from autograd.core.errors import TraceError
from autograd.core.parameter_array import ParameterArray
from autograd.core.vector import Vector, as_vector

BufferUpdates = dict[ParameterArray, Vector]
_PENDING_UPDATES: ContextVar[BufferUpdates | None] = ContextVar("buffer_updates", default=None)


class Buffer(ParameterArray):
    """A vector that is saved with the weights, but is not among `Module.parameters()`.

    Compiled code reads it at each run, as it reads weights, so an update needs no new trace.

    >>> count = Buffer([0.0])
    >>> count.update(lambda old: old + 1.0)
    >>> count.data
    array([1.])
    """

    __slots__ = ()

    def update(self, compute_next: Callable[[Vector], Any]) -> None:
        """Replace the contents by `compute_next(contents)`; in `fit`, once the step succeeds."""
        pending = _PENDING_UPDATES.get()
        if pending is not None:
            pending[self] = compute_next(pending.get(self, as_vector(self))).detach()
        elif is_tracing():
            raise TraceError(
                f"{self.name} is updated in training mode, which compiles only under fit and "
                "jit(f).mean. Use one of those, or call eval() on the model first"
            )
        else:
            with no_grad():
                self.data = compute_next(as_vector(self)).data

    def assign(self, contents: Vector) -> None:
        self.update(lambda _: contents)

    def __reduce__(self) -> tuple[Any, ...]:
        return Buffer, *super().__reduce__()[1:]


@contextmanager
def collect_buffer_updates() -> Iterator[BufferUpdates]:
    """Defer every `Buffer.update` inside the block, and collect each buffer's next contents.

    >>> count = Buffer([0.0])
    >>> with collect_buffer_updates() as updates:
    ...     count.update(lambda old: old + 1.0)
    >>> count.data, updates[count]
    (array([0.]), Vector([1]))
    """
    updates: BufferUpdates = {}
    token = _PENDING_UPDATES.set(updates)
    try:
        yield updates
    finally:
        _PENDING_UPDATES.reset(token)
