"""The ways in which a path leaves a block: `return`, `break`, `continue` and exceptions."""

from __future__ import annotations

import dis
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from autograd.compiler.frontend.rewriter.runtime.failures import (
    DeferredError,
    as_data_error,
    fill_number,
)
from autograd.compiler.frontend.rewriter.runtime.paths import RUN_EAGERLY, Path
from autograd.compiler.frontend.rewriter.runtime.session import Session, get_session
from autograd.core import ops
from autograd.core.context import MODE
from autograd.core.errors import TraceError
from autograd.core.value import Value, get_data
from autograd.functional.checks import add_runtime_check

# Outside a trace: for each enclosing `try`, a function that returns the types that it handles.
EAGER_HANDLERS: ContextVar[tuple[Callable[[], Any], ...]] = ContextVar("handlers", default=())


class Target:
    """A point of the program at which suspended paths wait to be joined."""

    def __init__(self, session: Session) -> None:
        self.paths: list[Path] = []
        self.handler_count = len(session.handlers)


class Signal(BaseException):
    """Control flow of the rewriter's own, which the user's handlers never see."""


class Jump(Signal):
    def __init__(self, target: Target, payload: Any = None) -> None:
        self.target, self.payload = target, payload


class PathEnded(Signal):
    """No path is running: unwind to the nearest statement that has a suspended one."""


class Handler:
    """An entry of `Session.handlers`. One without a `target` is a barrier to suspended paths."""

    target: Target | None = None
    description = ""
    raises_arithmetic_errors = False

    def catches(self, error_type: type[BaseException]) -> bool:
        raise NotImplementedError


def is_fatal(session: Session, error: BaseException) -> bool:
    """Whether `error` ends the whole trace, and not only the path on which it was raised."""
    if isinstance(error, Signal):
        return False
    if message := _explain_error(session, error):
        raise TraceError(message).with_traceback(error.__traceback__) from None
    return isinstance(error, TraceError | MemoryError) or not isinstance(error, Exception)


def _explain_error(session: Session, error: BaseException) -> str | None:
    """The true cause of `error`, if plain Python would not have raised it."""
    if isinstance(error, NameError):
        *_, (frame, _) = traceback.walk_tb(last := error.__traceback__)
        while last is not None and last.tb_next is not None:
            last = last.tb_next
        for instruction in dis.get_instructions(frame.f_code):
            if last is not None and instruction.offset == last.tb_lasti:
                return session.conflicts.get(instruction.argval)
    if isinstance(error, RecursionError) and session.is_tracking:
        return f"a recursion cannot end on a traced condition. Write it as a loop, {RUN_EAGERLY}"
    is_missing = isinstance(error, AttributeError) and isinstance(error.obj, Value)
    if is_missing and hasattr(float, name := getattr(error, "name", None) or ""):
        return f"`float.{name}` is not supported on a Value. Use the functions of `math`"
    return None


def suspend_path(session: Session, error: BaseException) -> None:
    """End the running path, which raised `error`. It resumes where Python would have gone."""
    if isinstance(error, Jump):
        _check_barriers(session.handlers[error.target.handler_count :])
        error.target.paths.append(session.capture(error.payload))
    elif not isinstance(error, PathEnded):
        if session.native_loops and isinstance(error, TypeError | AttributeError):
            raise TraceError(f"the body of a native loop raised {error!r}")  # unrolled, it may not
        if (target := _find_handler(session, type(error))) is not None:
            target.paths.append(session.capture((error, session.message_number)))
            session.message_number = 0.0
        elif session.fail_path(error):
            raise error


def _find_handler(session: Session, error_type: type[BaseException]) -> Target | None:
    for index, handler in reversed(list(enumerate(session.handlers))):
        if handler.catches(error_type):
            _check_barriers(session.handlers[index:])
            target: Target = handler.target
            return target
    return None


def _check_barriers(handlers: list[Handler]) -> None:
    for handler in handlers:
        if handler.target is None:
            raise TraceError(
                f"a traced condition cannot decide whether to leave {handler.description} by "
                f"`return`, `break`, `continue` or an exception. Move the exit out of it, "
                f"{RUN_EAGERLY}"
            )


def is_handled(error_type: type[BaseException]) -> bool:
    """Whether the user's code may catch `error_type`, so that arithmetic must raise it."""
    trace = MODE.get().trace
    if trace is None:
        return any(issubclass(error_type, get_types()) for get_types in EAGER_HANDLERS.get())
    handlers = trace.session.handlers if trace.session else ()
    return any(x.raises_arithmetic_errors or x.catches(error_type) for x in handlers)


def raise_if(condition: Any, error: Exception, number: Any = 0.0) -> None:
    """`if condition: raise error`, whose message may show `number` in a number field."""
    mode = MODE.get()
    if mode.trace is None or not isinstance(condition, Value):
        if condition:
            error = fill_number(error, get_data(number))  # type: ignore[assignment]
            names_row = mode.trace is None and mode.axis and not is_handled(type(error))
            raise as_data_error(error) if names_row else error
        return
    session = get_session()
    if (target := _find_handler(session, type(error))) is None:
        add_runtime_check(ops.logical_not(condition), number, DeferredError(error))
        return
    other_rows = session.fork(condition)
    target.paths.append(session.capture((error, number)))
    session.resume(other_rows)
