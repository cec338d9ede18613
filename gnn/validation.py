"""Validation of users' input, with errors that name the node, the edge, the graph or the pair."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from autograd.extend import Array, is_sequence, is_sparse_matrix
from nn.training.input_validation import validate_examples


class UnknownNodeError(KeyError, ValueError):
    """An id that no node of the graph has."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would quote the message


def to_matrix(
    rows: Any, name: str, describe_row: Callable[[int], str], dtype: str = "float64"
) -> Array:
    """Return a dense 2-D copy of `rows`, which must hold finite numbers or Values."""
    if is_sparse_matrix(rows):
        rows = rows.toarray()
    if isinstance(rows, np.ndarray) and rows.ndim == 2 and not rows.size:
        return np.zeros(rows.shape, dtype)
    if isinstance(rows, list | tuple) and all(is_sequence(row) and not len(row) for row in rows):
        return np.zeros((len(rows), 0), dtype)
    array = validate_examples(rows, name, dtype, describe_row=describe_row)
    return np.array(array[:, None] if array.ndim == 1 else array)


def find_node_index(id: Any, node_indices: Mapping[Hashable, int], prefix: str = "") -> int:
    """Return the index of the node `id`. `prefix` starts the error message."""
    if id in node_indices:
        return node_indices[id]
    text = str(getattr(id, "id", id)).strip().casefold()
    similar = next((known for known in node_indices if str(known).casefold() == text), None)
    fix = (
        "Add it first, or check the id" if similar is None else f"Did you mean the id {similar!r}?"
    )
    raise UnknownNodeError(f"{prefix}the graph has no node {id!r:.80}. {fix}")


def require_count(minimum: int, **counts: Any) -> None:
    for name, count in counts.items():
        if not (isinstance(count, Integral) and int(count) >= minimum):
            raise ValueError(f"{name} must be an integer >= {minimum}, got {count!r}")


def require_choice(name: str, choice: Any, *choices: str) -> None:
    if not (isinstance(choice, str) and choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {choice!r}")


def require_same_names(kind: str, names_by_owner: Mapping[str, list[Any]]) -> list[Any]:
    """Return the names of the columns or classes, on which all owners that have any must agree."""
    named = [(owner, names) for owner, names in names_by_owner.items() if names]
    for owner, names in named[1:]:
        if names != named[0][1]:
            raise ValueError(
                f"{owner} has the {kind} {names!r:.200}, but {named[0][0]} has "
                f"{named[0][1]!r:.200}, so one index would have two meanings. Load both with the "
                "same columns in the same order, and with categorical={column: [its categories]}"
            )
    return named[0][1] if named else []
