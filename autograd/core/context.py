"""What the current thread is doing: recording or not, tracing or not, and inside which layer."""

from __future__ import annotations

import itertools
from contextlib import ContextDecorator
from contextvars import ContextVar
from typing import Any, NamedTuple

from autograd.core.user_code import call_user_function

# Every node takes the next serial number, so a node is always younger than its inputs.
next_serial = itertools.count(1).__next__


class TraceState:
    """One recording for the compiler. Nodes with a serial below `start` come from outside it."""

    def __init__(self) -> None:
        self.start = next_serial()
        self.size = 0  # in scalar ops
        self.axes: set[str] = set()  # those whose rows are symbolic
        self.indices: list[Any] = []  # the traced Indices between those axes
        self.requirements: list[Any] = []  # the RuntimeChecks
        self.loop_counters: list[Any] = []  # the iteration of each native loop that is open
        self.error: Exception | None = None  # the first TraceError, even if the function caught it
        self.predicate: Any = None  # the condition under which the running branch is taken
        self.reads_input = False  # such as a file, so that the trace holds for one call only
        self.session: Any = None  # the state of the source rewriter


class ExecutionMode(NamedTuple):
    recording: bool = True  # False under no_grad()
    inference: bool = False  # True under inference(): dropout is off
    differentiating: bool = False  # inside the function passed to grad, jacobian or vjp
    forward_depth: int = 0  # how many such calls, from the first that may run in forward mode
    solving: bool = False  # inside the function passed to fixed_point
    trace: TraceState | None = None
    axis: str | None = None  # the running code is evaluated once for each row of this axis


class Scope:
    """One call of a layer. Values refer to theirs, so that drawings and errors can name it."""

    __slots__ = ("kind", "name", "parent")

    def __init__(self, name: str, kind: str, parent: Scope | None) -> None:
        self.name, self.kind, self.parent = name, kind, parent

    def __repr__(self) -> str:
        return f"{self.name} ({self.kind})" if self.name else self.kind


DEFAULT_MODE = ExecutionMode()
MODE = ContextVar("mode", default=DEFAULT_MODE)
SCOPE: ContextVar[Scope | None] = ContextVar("scope", default=None)


def is_inside_model() -> bool:
    """Whether a module, or a function under `jit`, `grad`, `fit` or `predict`, is running.

    There a Value stands for a plain number. Elsewhere it is also a node that users inspect.
    """
    mode = MODE.get()
    return bool(mode.trace or mode.differentiating or mode.axis or SCOPE.get())


class override_mode(ContextDecorator):
    """Change some fields of this thread's mode, for a `with` block or a decorated function."""

    def __init__(self, **changes: Any) -> None:
        self.changes = changes

    def __enter__(self) -> None:
        self.token = MODE.set(MODE.get()._replace(**self.changes))

    def __exit__(self, *error: object) -> None:
        MODE.reset(self.token)

    def _recreate_cm(
        self,
    ) -> override_mode:  # each call of a decorated function needs its own token
        return override_mode(**self.changes)


def no_grad() -> override_mode:
    """Compute without recording, in this thread: results are leaves.

    >>> from autograd import Value
    >>> with no_grad():
    ...     (Value(2.0) * 3).op is None
    True
    """
    return override_mode(recording=False)


def inference() -> override_mode:
    """Make every layer in this thread act as after `eval()`.

    >>> with inference():
    ...     is_inference()
    True
    """
    return override_mode(inference=True)


def is_inference() -> bool:
    """Whether this thread is under `inference()`.

    >>> is_inference()
    False
    """
    return MODE.get().inference


def is_tracing() -> bool:
    """Whether this thread is being traced for the compiler, so that Values hold no numbers.

    >>> is_tracing()
    False
    """
    return MODE.get().trace is not None


def call_in_scope(name: str, kind: str, function: Any, /, *arguments: Any, **options: Any) -> Any:
    """Call `function`, and mark the Values that it creates as belonging to one layer.

    >>> from autograd import Value
    >>> call_in_scope("head", "Square", lambda x: x * x, Value(2.0)).scope
    head (Square)
    """
    token = SCOPE.set(Scope(name, kind, SCOPE.get()))
    try:
        return call_user_function(function, *arguments, **options)
    finally:
        SCOPE.reset(token)
