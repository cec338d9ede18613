"""Functions, `if` statements and conditional expressions."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from autograd.compiler.frontend.locations import Location, NamespaceEntry, Variable
from autograd.compiler.frontend.rewriter.runtime.attributes import find_user_method
from autograd.compiler.frontend.rewriter.runtime.jumps import (
    Jump,
    PathEnded,
    Target,
    is_fatal,
    suspend_path,
)
from autograd.compiler.frontend.rewriter.runtime.mutation import check_readable
from autograd.compiler.frontend.rewriter.runtime.paths import Path
from autograd.compiler.frontend.rewriter.runtime.predicates import is_predicate
from autograd.compiler.frontend.rewriter.runtime.session import Session, get_session
from autograd.core import ops
from autograd.core.context import is_tracing
from autograd.core.user_code import call_user_function
from autograd.core.value import Value
from autograd.core.vector import AllMask, AnyMask, MaskVector

Thunk = Callable[[], Any]


def to_condition(value: Any) -> Any:
    """The truth value of `value`: a bool, or a traced predicate."""
    if type(value) is bool:
        return value
    if is_tracing():
        if isinstance(value, Value):
            return value if is_predicate(value) else ops.logical_and(value, 1.0)
        if isinstance(value, AllMask | AnyMask) and len(value):
            extremum = ops.minimum if isinstance(value, AllMask) else ops.maximum
            return to_condition(value._reduce(extremum)[0])
        if isinstance(value, MaskVector) and len(value) == 1:
            return to_condition(value[0])
        if method := find_user_method(type(value), "__bool__"):
            return to_condition(call_user_function(method, value))
        check_readable(value)
    return bool(value)


def negate(condition: Any) -> Any:
    return ops.logical_not(condition) if isinstance(condition, Value) else not condition


def join_paths(session: Session, paths: Sequence[Path], dead: Sequence[Variable] = ()) -> Any:
    if not paths:
        raise PathEnded from None
    return session.join(paths, dead)


class FunctionScope:
    """One call of a function. It joins the paths that return from it."""

    def __init__(
        self, locals_: Any, nonlocals: Any, global_names: Iterable[str], has_closures: bool
    ) -> None:
        """`locals_` and `nonlocals` are lambdas whose closures hold the assigned variables."""
        self.session = session = get_session()
        self.locals, shared = _get_variables(locals_), list[Location](_get_variables(nonlocals))
        shared += [NamespaceEntry(sys._getframe(1).f_globals, name) for name in global_names]
        self.variables = [*self.locals, *shared]
        self.has_closures = has_closures
        self.returns = Target(session)
        self.result: Any = None
        if session.is_tracking:
            for location in shared:
                session.track(location)

    def get_variables(self, names: Sequence[str]) -> list[Variable]:
        return [variable for variable in self.locals if variable.name in names]

    def make_return(self, value: Any) -> Jump:
        return Jump(self.returns, value)

    def __enter__(self) -> None:
        self.session.scopes.append(self)

    def __exit__(self, _: Any, error: Any, traceback: Any) -> bool:
        session = self.session
        try:
            if is_fatal(session, error):
                return False
            if not self.returns.paths:
                self.result = getattr(error, "payload", None)
                return isinstance(error, Jump)
            suspend_path(session, error)
            # A closure that outlives the call may still read the local variables.
            self.result = session.join(self.returns.paths, () if self.has_closures else self.locals)
            return True
        finally:
            session.scopes.pop()
            if session.tracked:
                for variable in self.locals:
                    session.tracked.pop(variable.key, None)


def _get_variables(function: Any) -> list[Variable]:
    return list(map(Variable, function.__closure__ or (), function.__code__.co_freevars))


class Branch:
    """An `if` statement with its `elif` and `else` arms, each of which runs in a `with` of this."""

    __slots__ = ("dead_names", "is_open", "is_running", "other_rows", "paths", "scope")

    def __init__(self, scope: FunctionScope, dead_names: Sequence[str]) -> None:
        self.scope, self.dead_names = scope, dead_names
        self.is_open = True  # whether some rows have taken no arm so far
        self.is_running = False
        self.other_rows: Path | None = None
        self.paths: list[Path] | None = None  # the ends of the arms, once a condition is traced

    def test(self, condition: Any) -> bool:
        if isinstance(condition, Value):
            self.other_rows = self.scope.session.fork(condition)
            self.paths, self.is_running = self.paths or [], True
        elif condition:
            self.is_open, self.is_running = False, True
        return self.is_running

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: Any, error: BaseException | None, traceback: Any) -> bool:
        if self.paths is None or not (self.is_running or error is not None):
            return False
        session, self.is_running = self.scope.session, False
        if error is None:
            self.paths.append(session.capture())
        elif is_fatal(session, error):
            return False
        else:
            suspend_path(session, error)
        if self.other_rows is not None:
            session.resume(self.other_rows)
            self.other_rows = None
        else:
            paths, self.paths, self.is_open = self.paths, None, False
            join_paths(session, paths, self.scope.get_variables(self.dead_names))
        return True


def run_path(session: Session, thunk: Thunk, ends: list[Path]) -> None:
    """Evaluate `thunk` on the running path, and suspend that in `ends` with the result."""
    try:
        ends.append(session.capture(thunk()))
    except BaseException as error:
        if is_fatal(session, error):
            raise
        suspend_path(session, error)


def select(condition: Any, if_true: Thunk, if_false: Thunk) -> Any:
    """`if_true() if condition else if_false()`."""
    if not isinstance(condition, Value):
        return if_true() if condition else if_false()
    session, ends = get_session(), list[Path]()
    other_rows = session.fork(condition)
    run_path(session, if_true, ends)
    session.resume(other_rows)
    run_path(session, if_false, ends)
    return join_paths(session, ends)


def logical_and(left: Any, get_right: Thunk) -> Any:
    return select(to_condition(left), get_right, lambda: left)


def logical_or(left: Any, get_right: Thunk) -> Any:
    return select(to_condition(left), lambda: left, get_right)
