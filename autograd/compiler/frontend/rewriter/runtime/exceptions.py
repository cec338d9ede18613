"""`try` and `with` statements."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.compiler.frontend.origins import Origin, get_origin
from autograd.compiler.frontend.rewriter.runtime.branches import join_paths
from autograd.compiler.frontend.rewriter.runtime.jumps import (
    EAGER_HANDLERS,
    Handler,
    Signal,
    Target,
    is_fatal,
    suspend_path,
)
from autograd.compiler.frontend.rewriter.runtime.paths import Path
from autograd.compiler.frontend.rewriter.runtime.session import get_session
from autograd.core.user_code import call_user_function


class EagerTry:
    """The body of a `try` statement outside a trace."""

    def __init__(self, get_types: Callable[[], Any]) -> None:
        self.get_types = get_types

    def __enter__(self) -> None:
        self.token = EAGER_HANDLERS.set((*EAGER_HANDLERS.get(), self.get_types))

    def __exit__(self, *error: object) -> None:
        EAGER_HANDLERS.reset(self.token)


class Try(Handler):
    """A `try` statement. Its body, and then its handlers for each path that raised, run in it."""

    target: Target

    def __init__(self, get_types: Callable[[], Any]) -> None:
        self.session, self.get_types = get_session(), get_types
        self.target = Target(self.session)
        self.ends: list[Path] = []
        self.error: BaseException | None = None  # the one that the handlers are running for
        self.is_in_body = True
        self.session.handlers.append(self)

    def catches(self, error_type: type[BaseException]) -> bool:
        return issubclass(error_type, self.get_types())

    def leave_body(self) -> None:
        if self.is_in_body:
            self.is_in_body = False
            self.session.handlers.pop()

    def advance(self) -> bool:
        """Resume the next path that raised. After the last, join all that did not leave."""
        if not self.target.paths:
            join_paths(self.session, self.ends)
            return False
        self.error, self.session.message_number = self.session.join([self.target.paths.pop(0)])
        return True

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: Any, error: BaseException | None, traceback: Any) -> bool:
        session = self.session
        try:
            if error is None:
                self.ends.append(session.capture())
                return False
            if is_fatal(session, error):
                return False
            if self.is_in_body and not isinstance(error, Signal) and self.catches(type(error)):
                self.target.paths.append(session.capture((error, session.message_number)))
            elif self.ends or self.target.paths:
                suspend_path(session, error)
            else:
                return False
            return True
        finally:
            self.leave_body()


class Barrier(Handler):
    """A block with code that runs on leaving it, which a suspended path would skip."""

    def __init__(self, description: str, may_suppress: bool) -> None:
        self.description, self.may_suppress = description, may_suppress

    def catches(self, error_type: type[BaseException]) -> bool:
        return self.may_suppress

    def __enter__(self) -> Any:
        get_session().handlers.append(self)

    def __exit__(self, error_type: Any, error: Any, traceback: Any) -> Any:
        get_session().handlers.pop()


class Context(Barrier):
    """The context manager of a `with` statement, to which a Signal looks like a normal exit."""

    def __init__(self, manager: Any) -> None:
        super().__init__("this `with` block", may_suppress=True)
        self.manager = manager
        is_ours = get_origin(type(manager).__module__) is Origin.LIBRARY
        self.is_transparent = is_ours or isinstance(manager, np.errstate | contextlib.nullcontext)

    def __enter__(self) -> Any:
        if self.is_transparent:
            return self.manager.__enter__()
        result = call_user_function(self.manager.__enter__)
        super().__enter__()
        return result

    def __exit__(self, error_type: Any, error: Any, traceback: Any) -> Any:
        is_signal = isinstance(error, Signal)
        arguments = (None, None, None) if is_signal else (error_type, error, traceback)
        if self.is_transparent:
            return self.manager.__exit__(*arguments) and not is_signal
        super().__exit__(*arguments)
        is_suppressed = call_user_function(self.manager.__exit__, *arguments)
        return is_suppressed and not (is_signal or (error and is_fatal(get_session(), error)))
