"""The rewriter's state during one trace: symbolic execution with merging of paths.

A traced condition forks the running path. Each outcome runs in turn, under its own predicate and
from the same program state, and where paths meet again their states are merged with `where`.
While rows are split, the first write to each location is tracked, so that it can be undone.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from autograd.compiler.frontend.locations import (
    Attribute,
    Location,
    Variable,
    get_storage,
    locate_contents,
)
from autograd.compiler.frontend.rewriter.runtime.failures import DeferredError
from autograd.compiler.frontend.rewriter.runtime.paths import (
    RUN_EAGERLY,
    Allocation,
    Path,
    StateMerger,
)
from autograd.compiler.frontend.rewriter.runtime.predicates import Region, RowSet, unite_rows
from autograd.core.context import MODE, TraceState, override_mode
from autograd.core.errors import TraceError
from autograd.core.value import Value
from autograd.functional.checks import add_runtime_check


class Session:
    def __init__(self, trace: TraceState) -> None:
        self.trace = trace
        self.root = self.rows = RowSet.from_region(Region(None))
        self.segment = self.lineage = self.last_segment = 1
        self.scopes: list[Any] = []  # the running functions, each with its `variables`
        self.handlers: list[Any] = []  # the enclosing `try` statements and barriers
        self.native_loops: list[Any] = []  # those whose bodies are being traced
        self.tracked: dict[Any, Location] = {}
        self.allocations: dict[int, Allocation] = {}
        self.frozen: dict[int, Any] = {}  # containers that merging has separated from an alias
        self.unreadable: dict[int, Any] = {}  # lists that a native loop is appending to
        self.integers: dict[int, Value] = {}  # Values that Python would hold as ints
        self.conflicts: dict[str, str] = {}  # why a merge deleted each variable
        self.message_number: Any = 0.0  # what the exception being built shows in its message
        self.vectors: dict[tuple[int, ...], Any] = {}  # the factors of dots, by their items' ids
        self.callback_ops: set[Any] = set()  # the user's Ops that cannot be inlined
        self.unrolled_loops: set[Any] = set()  # the statements that are better not native

    @property
    def is_tracking(self) -> bool:
        return self.rows is not self.root

    def require_unconditional(self, subject: str) -> None:
        if self.is_tracking:
            raise TraceError(
                f"{subject} may have a side effect, which cannot depend on a traced condition or "
                f"repeat in a native loop. Move it out of the branch or loop, {RUN_EAGERLY}"
            )

    # Tracking of writes.

    def record_allocation(self, owner: Any) -> None:
        if self.is_tracking:
            self.allocations[id(owner)] = Allocation(owner, self.segment, self.rows)

    def is_local(self, owner: Any) -> bool:
        """Whether no suspended path knows `owner`, so that a write to it need not be tracked."""
        allocation = self.allocations.get(id(owner))
        return not self.is_tracking or (allocation is not None and allocation.rows is self.rows)

    def record_write(self, owner: Any, attribute: str | None = None) -> None:
        """Call this before changing the items of `owner`, or its `attribute`."""
        storage = get_storage(owner)
        if id(owner) in self.frozen or id(storage) in self.frozen:
            raise TraceError(
                f"this {type(owner).__name__} is changed after a traced condition, index or loop "
                "chose between it and another, so the change could miss an alias. Change a copy "
                f"of it, {RUN_EAGERLY}"
            )
        if not self.is_local(storage):
            location = (
                locate_contents(storage) if attribute is None else Attribute(owner, attribute)
            )
            if location is None:
                self.require_unconditional(f"changing a {type(owner).__name__}")
            else:
                self.track(location)

    def track(self, location: Location) -> None:
        if location.key not in self.tracked:
            allocation = self.allocations.get(id(location.owner))
            location.segment = allocation.segment if allocation else 0
            location.original = location.read()
            self.tracked[location.key] = location

    def track_variables(self) -> None:
        """Assignments to variables are not intercepted, so all are tracked from a fork on."""
        for scope in self.scopes:
            for variable in scope.variables:
                self.track(variable)

    def freeze(self, containers: Sequence[Any]) -> None:
        self.frozen.update({id(owner): owner for owner in map(get_storage, containers)})

    def mark_integer(self, value: Any) -> Any:
        self.integers[id(value)] = value
        return value

    # Paths.

    def capture(self, payload: Any = None) -> Path:
        snapshots = {key: location.read() for key, location in self.tracked.items()}
        return Path(self.rows, self.lineage, snapshots, payload)

    def resume(self, path: Path) -> None:
        for key, location in self.tracked.items():
            if location.segment and not location.segment & path.lineage:
                continue  # allocated on another path, which may yet return it
            location.restore(path.snapshots.get(key, location.original))
        self.start_segment(path.rows, path.lineage)

    def start_segment(self, rows: RowSet, lineage: int) -> None:
        if rows.regions == self.root.regions:  # no path is suspended
            rows, lineage, self.last_segment = self.root, 0, 1
            self.tracked.clear()
            self.allocations.clear()
        self.segment = self.last_segment = self.last_segment << 1
        self.rows, self.lineage, self.trace.predicate = rows, lineage | self.segment, rows.predicate

    def fork(self, condition: Value) -> Path:
        """Continue in the rows where `condition` holds, and return the path of the others."""
        self.track_variables()
        taken, other = self.rows.split(condition)
        path = self.capture()._replace(rows=other)
        self.start_segment(taken, self.lineage)
        return path

    def fail_path(self, error: BaseException) -> bool:
        """Raise `error` at run time in the running path's rows. Return whether those are all."""
        add_runtime_check(False, self.message_number, DeferredError(error))
        self.message_number = 0.0
        return self.rows.mark_failed()

    def join(self, paths: Sequence[Path], dead_variables: Sequence[Variable] = ()) -> Any:
        """Continue in the rows of all `paths`, with their merged state. Return their payload."""
        if len(paths) == 1:
            self.resume(paths[0]._replace(rows=unite_rows([paths[0].rows])))
            return paths[0].payload
        with override_mode(recording=True):  # under no_grad, `a if c else b` is still a or b
            state = StateMerger(self, paths)
            state.merge_locations({variable.key for variable in dead_variables})
            payload = state.merge_payloads()
        self.freeze(list(state.find_aliases()))
        lineage = 0
        for path in paths:
            lineage |= path.lineage
        self.start_segment(unite_rows([path.rows for path in paths]), lineage)
        return payload


class Checkpoint:
    """The state of a session before code that is traced on trial: a loop's body, or an Op."""

    def __init__(self, session: Session) -> None:
        self.session, trace = session, session.trace
        session.track_variables()
        self.path = session.capture()
        self.error, self.size, self.check_count = trace.error, trace.size, len(trace.requirements)
        targets = [x.returns for x in session.scopes] + [x.target for x in session.handlers]
        self.path_counts = {target: len(target.paths) for target in targets if target}

    def open_region(self, predicate: Any) -> None:
        """Track all writes from here on, in the rows where `predicate` holds."""
        self.session.start_segment(RowSet.from_region(Region(predicate)), self.path.lineage)

    def iterate_locations(self) -> Iterator[tuple[Location, Any]]:
        """Each tracked location that existed at the checkpoint, with its snapshot then."""
        for key, location in list(self.session.tracked.items()):
            if not location.segment or location.segment & self.path.lineage:
                yield location, self.path.snapshots.get(key, location.original)

    def has_writes(self) -> bool:
        locations = self.iterate_locations()
        has_changed = any(not x.is_same(x.read(), snapshot) for x, snapshot in locations)
        return has_changed or self.has_exits()

    def has_exits(self) -> bool:
        return any(len(target.paths) > count for target, count in self.path_counts.items())

    def close_region(self) -> None:
        """Restore the program's state, and keep what has been traced."""
        self.session.message_number = 0.0
        self.session.resume(self.path)

    def roll_back(self) -> None:
        trace = self.session.trace
        trace.error, trace.size = self.error, self.size
        del trace.requirements[self.check_count :]
        for target, count in self.path_counts.items():
            del target.paths[count:]
        self.close_region()


def get_session() -> Session:
    """The running trace's session. Outside a trace, one in which nothing ever forks."""
    trace = MODE.get().trace
    if trace is None:
        return Session(TraceState())
    if trace.session is None:
        trace.session = Session(trace)
    session: Session = trace.session
    return session
