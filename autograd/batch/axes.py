"""How the axes of a trace relate: each node belongs to one graph, say, through an Index."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from autograd.core.errors import TraceError


def find_route(indices: Sequence[Any], axis: str, into: str | None) -> list[Any]:
    """The one or two indices that lead from `axis` to `into`; none if the last is ambiguous."""
    for prefix in [[], *[[index] for index in indices if index.axis == axis]]:
        origin = prefix[0].into if prefix else axis
        direct = [index for index in indices if (index.axis, index.into) == (origin, into)]
        if direct:
            return prefix + direct if len(direct) == 1 else []
    return []


def require_route(indices: Sequence[Any], axis: str, into: str) -> list[Any]:
    if not (route := find_route(indices, axis, into)):
        raise TraceError(
            f"a number of one of the {into} is used for the {axis}, and compiled code cannot "
            "tell which row belongs to which. Run eagerly (compiled=False)"
        )
    return route


def find_finest_axis(indices: Sequence[Any], axes: Collection[str | None]) -> str | None:
    """The axis to which the others broadcast: of graphs and nodes, the nodes."""
    named = sorted({axis for axis in axes if axis is not None})
    if len(named) < 2:
        return named[0] if named else None
    return max(named, key=lambda a: sum(bool(find_route(indices, a, b)) for b in named if a != b))
