"""What a `for` loop iterates over, in a form whose length and items a native loop can use."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from autograd.compiler.frontend.rewriter.runtime.jumps import raise_if
from autograd.compiler.frontend.rewriter.runtime.mutation import check_iterable
from autograd.compiler.frontend.rewriter.runtime.paths import RUN_EAGERLY
from autograd.compiler.frontend.rewriter.runtime.structures import is_array
from autograd.core import ops
from autograd.core.context import is_tracing
from autograd.core.errors import TraceError
from autograd.core.user_code import call_user_function


class OpenRange:
    """A range whose length is not known while tracing: one with a traced bound, or `count()`."""

    def __init__(self, start: Any, stop: Any, step: Any) -> None:
        self.start, self.stop, self.step = start, stop, step

    def __iter__(self) -> Iterator[Any]:
        if self.stop is math.inf:
            return itertools.count(self.start, self.step)
        raise TraceError(
            f"a range with a traced bound works only in a `for` statement. Write one, {RUN_EAGERLY}"
        )

    def includes(self, item: Any) -> Any:
        return self.stop is math.inf or (item < self.stop if self.step > 0 else item > self.stop)


def make_range(*bounds: Any) -> Any:
    """`range` of bounds among which is a Value."""
    if not is_tracing():
        return range(*bounds)
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    for bound in start, stop:
        raise_if(ops.floor(bound) != bound, TypeError("the bounds of a range must be integers"))
    return OpenRange(start, stop, range(0, 0, operator.index(step)).step)


class Zipped:
    """`zip` of sequences, which unlike the iterator keeps its length."""

    def __init__(self, *parts: Any) -> None:
        self.parts = parts

    def __len__(self) -> int:
        return min(map(len, self.parts))

    def __iter__(self) -> Iterator[Any]:
        return zip(*map(check_iterable, self.parts))


class Enumerated(Zipped):
    def __init__(self, sequence: Any, start: int) -> None:
        super().__init__(range(start, start + len(sequence)), sequence)

    def __iter__(self) -> Iterator[Any]:  # a list may grow during the loop
        return enumerate(check_iterable(self.parts[1]), self.parts[0].start)


def has_known_items(iterable: Any) -> bool:
    return type(iterable) in (range, list, tuple, Zipped, Enumerated) or is_array(iterable)


def resolve_view(function: Any) -> Callable[..., Any]:
    """`function`, called for the iterable of a `for` statement."""

    def call(*arguments: Any, **options: Any) -> Any:
        if function is itertools.count and not options and {int}.issuperset(map(type, arguments)):
            return OpenRange([*arguments, 0][0], math.inf, [*arguments[1:], 1][0])
        if arguments and has_known_items(first := arguments[0]):
            if function is zip and all(map(has_known_items, arguments)):
                if not options or len(set(map(len, arguments))) == 1:
                    return Zipped(*arguments)
            elif function is enumerate:
                start = options.get("start", [*arguments, 0][1])
                if type(start) is int:
                    return Enumerated(first, start)
            elif function is reversed and (type(first) is range or is_array(first)):
                return first[::-1]
        return call_user_function(function, *arguments, **options)

    return call


class LoopItems(NamedTuple):
    iterable: Any
    is_shared: bool  # whether other code may hold the iterable: a variable, as opposed to a call
