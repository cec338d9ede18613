"""Combine the objects that several paths, or a table's entries, hold into one of traced numbers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from autograd.compiler.frontend.rewriter.runtime.structures import (
    StructureMismatch,
    choose_prototype,
    get_children,
    is_mutable,
    is_number,
    is_same,
    rebuild_container,
)
from autograd.core.vector import Vector


class Merger:
    """`select(candidates)` chooses among numbers, or among Vectors of one length.

    Different containers are merged into a copy, where Python would have an alias of one of them.
    `copies` lists those, so that a write to either side can be refused.
    """

    def __init__(self, select: Callable[[Sequence[Any]], Any]) -> None:
        self.select = select
        self.copies: dict[tuple[int, ...], tuple[Any, Sequence[Any]]] = {}
        self.unsettled: set[int] = set()  # ids of containers whose own items are not merged yet

    def merge(self, candidates: Sequence[Any]) -> Any:
        first = candidates[0]
        if all(is_same(first, other) for other in candidates[1:]):
            return first
        if all(map(is_number, candidates)):
            return self.select(candidates)
        if all(isinstance(x, Vector) and len(x) == len(first) for x in candidates):
            return self.select(candidates)
        key = tuple(map(id, candidates))
        if key not in self.copies:
            if not self.unsettled.isdisjoint(key):
                raise StructureMismatch(first, candidates[-1])
            self.copies[key] = self.merge_children(candidates), candidates
        return self.copies[key][0]

    def merge_children(self, containers: Sequence[Any]) -> Any:
        """A new container of the merged children of `containers`."""
        parts = list(map(get_children, containers))
        for container, part in zip(containers[1:], parts[1:]):
            if part is None or parts[0] is None or part[0] != parts[0][0]:
                raise StructureMismatch(containers[0], container)
        columns = zip(*[part[1] for part in parts if part is not None])
        return rebuild_container(choose_prototype(containers), list(map(self.merge, columns)))

    def find_aliases(self, is_private: Callable[[int, Any], bool]) -> list[Any]:
        """The mutable copies and sources that must not be written.

        A copy is exempt if it replaces its sources: `is_private(index, source)` holds for each.
        """
        use_counts = Counter(source_id for key in self.copies for source_id in key)
        aliases: list[Any] = []
        for merged, sources in self.copies.values():
            if not all(
                not is_mutable(source)
                or (use_counts[id(source)] == 1 and is_private(index, source))
                for index, source in enumerate(sources)
            ):
                aliases += filter(is_mutable, [merged, *sources])
        return aliases
