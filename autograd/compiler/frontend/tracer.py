"""Run a function once, on Values that stand for any number in any row, and keep its graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import copy_context
from typing import Any

from autograd.batch.hops import HopIndex
from autograd.batch.tables import Feed, Index, Table
from autograd.compiler.ir.opcodes import Axis, IndexRef
from autograd.core.context import MODE, SCOPE, TraceState, override_mode
from autograd.core.errors import TraceError
from autograd.core.multi_output import MultiOutputNode, make_placeholder_op
from autograd.core.value import Value
from autograd.core.vector import Vector

INPUT = make_placeholder_op("input")


class InputNode(MultiOutputNode):
    """One row of a table, or the arguments of a call. A table of Values has those as inputs."""

    __slots__ = ("axis", "name")

    def __init__(self, name: Any, axis: Axis, width: int, values: Any = ()) -> None:
        super().__init__([values] if len(values) else [], width)
        self.name, self.axis = name, axis

    def row(self) -> Vector:
        return Vector.from_node(self, INPUT)


class TracedTable(list[Vector]):
    def __init__(self, name: Any, table: Table) -> None:
        values = Vector(table.array.T.flat) if table.holds_values else ()
        super().__init__([InputNode(name, table.axis, table.width, values).row()])
        self.axis, self.width = table.axis, table.width
        self.of_values = table if table.holds_values else None


class TracedIndex(Index):
    traced = True

    def __init__(self, name: Any, index: Index) -> None:
        self.name, self.axis, self.into = name, index.axis, index.into
        self.link = IndexRef(name, index.axis, index.into)
        self.endpoint = index.endpoint if isinstance(index, HopIndex) else None

    def __repr__(self) -> str:
        return f"Index({self.axis} → {self.into})"


class TracedFeed(Mapping[Any, Any]):
    """Stands for every feed like this one, and remembers which parts the function asked for."""

    def __init__(self, feed: Feed, trace: TraceState) -> None:
        self.feed, self.trace = feed, trace
        self.parts: dict[Any, TracedTable | TracedIndex] = {}
        self.sparse: set[Any] = set()  # the tables that are read by their entries
        self.trimmed_indices: set[Any] = set()  # see `batch.hops`

    def __getitem__(self, name: Any) -> Any:
        if name not in self.parts:
            with override_mode(trace=None):  # a lazy feed may compute with real numbers
                part = self.feed[name]
            self.trace.axes.update([part.axis, getattr(part, "into", part.axis)])
            with override_mode(recording=True):
                self.parts[name] = (TracedTable if isinstance(part, Table) else TracedIndex)(
                    name, part
                )
            if not isinstance(part, Table):
                self.trace.indices.append(self.parts[name])
        return self.parts[name]

    def __contains__(self, name: object) -> bool:
        return name in self.feed

    def __iter__(self) -> Iterator[Any]:
        return iter(self.feed)

    def __len__(self) -> int:
        return len(self.feed)

    def match(self, feed: Feed) -> tuple[dict[Any, Any], dict[str, int]]:
        """A real feed's parts and the size of each axis. Native code relies on these checks."""
        parts, sizes = {}, dict[str, int]()
        for name, traced in self.parts.items():
            part = parts[name] = feed[name]
            if isinstance(traced, TracedIndex):
                fits = (
                    isinstance(part, Index)
                    and sizes.setdefault(traced.into, part.count) == part.count
                )
            else:
                fits = isinstance(part, Table) and part.width == traced.width
                fits = fits and (part if part.holds_values else None) is traced.of_values
            if not (fits and sizes.setdefault(traced.axis, len(part)) == len(part)):
                raise ValueError(
                    f"{name!r} of the feed, {part!r}, does not fit the other parts, or is not "
                    "like the one that was traced. Keep widths and axes the same in every feed"
                )
        for key in self.trimmed_indices:
            index = parts[key] = key.create_index(parts)
            sizes |= {index.axis: len(index), index.into: index.count}
        for name in self.sparse:
            entries = parts[name].coo_entries
            parts |= {(name, key): part for key, part in entries.items()}
            sizes[f"entries of {name}"] = len(entries["value"])
            sizes[f"columns of {name}"] = parts[name].width
        return parts, sizes


def trace_once(
    function: Callable[[Any], Sequence[Value]], feed: Feed
) -> tuple[Sequence[Value], TracedFeed]:
    """The result of `function(feed)` as traced Values, and the feed's traced form."""
    if MODE.get().trace is not None:
        raise TraceError("traced code cannot itself train or predict; call the model directly")
    traced = TracedFeed(feed, TraceState())
    # In a context of its own, no Ctrl-C can leave this thread tracing.
    result = copy_context().run(_run_traced, function, traced)
    traced.feed, traced.trace.session = {}, None  # the compiled program outlives both
    return result, traced


def _run_traced(function: Callable[[Any], Any], feed: TracedFeed) -> Any:
    MODE.set(
        MODE.get()._replace(trace=feed.trace, recording=True, differentiating=False, axis=None)
    )
    SCOPE.set(None)
    result = function(feed)
    if feed.trace.error is not None:  # which the function caught
        raise feed.trace.error
    return result
