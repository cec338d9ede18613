"""`for` and `while` statements: unrolled while that is cheap, and then native."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from autograd.compiler.frontend.rewriter.runtime.branches import FunctionScope, join_paths
from autograd.compiler.frontend.rewriter.runtime.iterables import (
    LoopItems,
    OpenRange,
    has_known_items,
)
from autograd.compiler.frontend.rewriter.runtime.jumps import (
    Jump,
    Signal,
    Target,
    is_fatal,
    suspend_path,
)
from autograd.compiler.frontend.rewriter.runtime.mutation import check_iterable
from autograd.compiler.frontend.rewriter.runtime.native_loops import NativeLoop
from autograd.compiler.frontend.rewriter.runtime.paths import RUN_EAGERLY
from autograd.core import ops
from autograd.core.errors import TraceError
from autograd.core.value import Value

# A `for` loop is unrolled unless it has this many iterations left, and that many scalar ops in all.
MIN_NATIVE_ITERATIONS, MIN_NATIVE_OPS = 32, 1_000
MAX_UNROLLED_WHILE_ITERATIONS = 64  # of one whose condition is traced, if it cannot be native


@dataclass
class LoopPolicy:
    """A native loop turns plain numbers into traced ones, so a failed trace is retried unrolled."""

    prefers_unrolling: bool = False
    has_native_loops: bool = False


LOOP_POLICY: ContextVar[LoopPolicy] = ContextVar("loop_policy")


class Loop:
    """Each iteration runs in a `with` of this, which joins the paths that `continue`."""

    def __init__(
        self,
        scope: FunctionScope,
        dead_names: Sequence[str],
        items: LoopItems | None,
        has_else: bool,
    ) -> None:
        self.scope, self.session = scope, scope.session
        self.dead_variables = scope.get_variables(dead_names)
        self.continues, self.breaks = Target(self.session), Target(self.session)
        self.exhausted = Target(self.session) if has_else else self.breaks
        self.iterable: Any = check_iterable(items.iterable if items else ())
        is_counted = items is not None and not isinstance(self.iterable, OpenRange)
        self.iterator = iter(self.iterable) if is_counted else None
        self.shares_iterator = (
            items is not None and items.is_shared and self.iterator is self.iterable
        )
        self.item: Any = None
        self.position = 0  # the number of iterations so far
        self.is_running = True  # whether a path has reached the next iteration
        self.rows, self.trace_size = self.session.rows, self.session.trace.size
        self.conditional_iterations = 0  # those that only some of the loop's rows have run
        self.native: NativeLoop | None = None  # while the body is being traced for one
        self.failure: Exception | None = None  # why the loop cannot be native
        frame = sys._getframe(1)
        self.statement = frame.f_code.co_filename, frame.f_lineno

    def make_break(self) -> Jump:
        return Jump(self.breaks)

    def make_continue(self) -> Jump:
        return Jump(self.continues)

    def test(self, condition: Any) -> None:
        """Leave the loop in the rows where `condition` does not hold."""
        if isinstance(condition, Value):
            remaining = self.session.fork(ops.logical_not(condition))
            self.exhausted.paths.append(self.session.capture())
            self.session.resume(remaining)
        elif not condition:
            raise Jump(self.exhausted)

    def get_item(self) -> Any:
        if isinstance(items := self.iterable, OpenRange):
            position = self.position - 1 if self.native is None else self.native.get_position()
            item = items.start + items.step * position
            self.test(items.includes(item))
            return self.session.mark_integer(item) if isinstance(item, Value) else item
        return self.item if self.native is None else self.native.read_next_item(items)

    def advance(self) -> bool:
        """Start an iteration. After the last one, join the paths that have left the loop."""
        if self.is_running and self.native is None and self._should_be_native():
            count = None if self.iterator is None else len(self.iterable) - self.position
            self.native = NativeLoop(self, count)
        if self.native is not None:
            self.native.begin_body()
            return True
        if self.is_running and (self.iterator is None or self._fetch_item(self.iterator)):
            self.position += 1
            return True
        if self.exhausted is self.breaks:
            join_paths(self.session, self.breaks.paths, self.dead_variables)
        return False

    def _fetch_item(self, iterator: Iterator[Any]) -> bool:
        if self.shares_iterator and self.session.rows.regions != self.rows.regions:
            raise TraceError(
                "a loop over an iterator cannot end on a traced condition, since the iterator "
                f"would be left in an unknown state. Convert it to a list, {RUN_EAGERLY}"
            )
        try:
            self.item = next(iterator)
            return True
        except StopIteration:
            self.exhausted.paths.append(self.session.capture())
        except BaseException as error:
            if not self._has_suspended_paths() or is_fatal(self.session, error):
                raise
            suspend_path(self.session, error)
        return False

    def _should_be_native(self) -> bool:
        """Decided after an iteration, which shows its cost and settles the variables' types."""
        trace = self.session.trace
        cost, self.trace_size = trace.size - self.trace_size, trace.size
        if not self.position:
            return False
        policy = LOOP_POLICY.get(None) or LoopPolicy()
        if self.iterator is None and self.session.rows.regions != self.rows.regions:
            return self._should_conditional_loop_be_native(policy)
        if not cost or policy.prefers_unrolling or self.statement in self.session.unrolled_loops:
            return False
        if self.iterator is None:
            return self.position >= MIN_NATIVE_ITERATIONS  # a `while` on a plain condition
        if not has_known_items(self.iterable):
            return False
        remaining = len(self.iterable) - self.position
        return remaining >= MIN_NATIVE_ITERATIONS and remaining * cost >= MIN_NATIVE_OPS

    def _should_conditional_loop_be_native(self, policy: LoopPolicy) -> bool:
        """If it cannot be, unrolling may still reach a bound that is not traced."""
        self.conditional_iterations += 1
        if self.conditional_iterations > MAX_UNROLLED_WHILE_ITERATIONS:
            if self.failure is None:
                return True
            raise TraceError(
                f"this loop ends on a traced condition, so it must be native, but {self.failure}"
            ).with_traceback(self.failure.__traceback__) from None
        return self.conditional_iterations <= 2 and not policy.prefers_unrolling

    def _has_suspended_paths(self) -> bool:
        return bool(self.breaks.paths or self.exhausted.paths or self.continues.paths)

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: Any, error: BaseException | None, traceback: Any) -> bool:
        if self.native is not None:
            return self._finish_native_body(self.native, error)
        session = self.session
        if error is None:
            if not self.continues.paths:
                return False
            self.continues.paths.append(session.capture())
        else:
            targets = self.breaks, self.continues, self.exhausted
            is_own = isinstance(error, Jump) and error.target in targets
            if not (is_own or self._has_suspended_paths()) or is_fatal(session, error):
                return False
            suspend_path(session, error)
        paths, self.continues.paths = self.continues.paths, []
        self.is_running = bool(paths)
        if paths:
            session.join(paths, self.dead_variables)
        return True

    def _finish_native_body(self, native: NativeLoop, error: BaseException | None) -> bool:
        if not (error is None or isinstance(error, Exception | Signal)):
            return False
        try:
            if native.end_body(error):
                self.native, self.is_running = None, False
                (LOOP_POLICY.get(None) or LoopPolicy()).has_native_loops = True
        except Exception as failure:
            if native.abandon_body():
                self.native, self.failure = None, failure
                self.session.unrolled_loops.add(self.statement)
        return True

    def enter_else(self) -> bool:
        if self.exhausted.paths:
            self.session.join(self.exhausted.paths)
        return bool(self.exhausted.paths)

    @property
    def else_block(self) -> _ElseBlock:
        return _ElseBlock(self)


class _ElseBlock:
    """Joins the end of a loop's `else` block with the paths that `break`."""

    def __init__(self, loop: Loop) -> None:
        self.loop = loop

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: Any, error: BaseException | None, traceback: Any) -> bool:
        session, ends = self.loop.session, self.loop.breaks.paths
        if error is not None:
            if not ends or is_fatal(session, error):
                return False
            suspend_path(session, error)
        elif self.loop.exhausted.paths:
            ends.append(session.capture())
        join_paths(session, ends, self.loop.dead_variables)
        return True
