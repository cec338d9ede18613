"""Open pickles of format version 1, which use the former names of classes and attributes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autograd.extend import register_former_modules
from gnn.data import storage
from gnn.data.elements import Edge, Node
from gnn.data.graph import Graph
from gnn.layers import equilibrium
from gnn.layers.convolutions import GIN
from gnn.layers.forward_cache import ForwardCache

State = dict[str, Any]

RENAMED_ATTRIBUTES = {
    "_editor": "builder",
    "_gathered": "_row_cache",
    "_made": "_items",
    "_rows": "_tables",
    "known": "index_by_id",
    "layout": "storage",
    "members": "graph_sizes",
    "position": "index",
}
REMOVED_ATTRIBUTES = ("_prefix", "axis", "looped")


def _make_former_class(cls: type, upgrade: Callable[[State], State] = dict) -> type:
    """Return a subclass whose instances become `cls` when their pickled state is restored."""

    def restore_state(self: Any, state: Any) -> None:
        state = state[1] if isinstance(state, tuple) else state  # the form for __slots__
        object.__setattr__(self, "__class__", cls)
        renamed = {RENAMED_ATTRIBUTES.get(name, name): value for name, value in state.items()}
        for name, value in upgrade(renamed).items():
            if name not in REMOVED_ATTRIBUTES:
                object.__setattr__(self, name, value)

    return type(cls)(cls.__name__, (cls,), {"__slots__": (), "__setstate__": restore_state})


def _upgrade_graph(state: State) -> State:
    return state | {"batch_token": None}


def _upgrade_self_loops(state: State) -> State:
    """Adding loops twice used to nest two storages with the same arcs."""
    inner = state["plain"]
    return dict(vars(inner)) if hasattr(inner, "plain") else state


def _upgrade_gin(state: State) -> State:
    return state | {"eps": state["eps"][0]} if isinstance(state["eps"], list) else state


register_former_modules(
    "gnn",
    ["graph", "influence", "layers", "layout", "passing", "recent", "recurrent", "views"],
    Edge=_make_former_class(Edge),
    Fixed=storage.ReadOnlyValue,
    GIN=_make_former_class(GIN, _upgrade_gin),
    Graph=_make_former_class(Graph, _upgrade_graph),
    Layout=_make_former_class(storage.GraphStorage),
    LinearTransition=equilibrium.LinearTransition,
    Looped=_make_former_class(storage.SelfLoopStorage, _upgrade_self_loops),
    Node=_make_former_class(Node),
    NonlinearTransition=equilibrium.NonlinearTransition,
    Recent=ForwardCache,
)
