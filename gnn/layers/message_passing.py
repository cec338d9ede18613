"""Message passing, and the other operations on all of a graph's states."""

from __future__ import annotations

import difflib
import inspect
import math
from collections.abc import Callable, MutableSequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import nn
from autograd import Vector, where
from autograd.extend import call_user_function
from gnn.data.aggregation import Aggregation, concatenate_rows, list_reductions, reduce_rows
from gnn.data.elements import Edge, Node
from gnn.data.graph import Graph, require_graph, require_same_nodes
from gnn.data.graph_state import get_width
from gnn.data.storage import GRAPHS
from gnn.data.subgraphs import UnionReadoutError
from gnn.validation import require_count

HOOKS = ("prepare", "update_edge", "message", "update")
# What other libraries call the hooks.
HOOK_SYNONYMS = {
    "edge_update": "update_edge",
    "message_and_aggregate": "message",
    "message_func": "message",
    "node_update": "update",
    "update_node": "update",
    "update_nodes": "update",
}


class LayerCall(NamedTuple):
    layer: MessagePassing
    graph: Graph
    messages: Graph  # whose edge states are the messages
    result: Graph


# `draw_messages` sets this to collect the calls of an eager run.
LAYER_LOG: ContextVar[MutableSequence[LayerCall] | None] = ContextVar("layer_log", default=None)


class MessagePassing(nn.Module):
    """h′(v) = update(v, aggregate of message(u → v) over the edges into v).

    Write `message` and `update_edge` for one edge, and `update` for one node. `aggregate` is "sum",
    "mean", "max", "min", "std", or a list of these, whose results are concatenated. A node with no
    incoming message gets zeros. With `self_loops`, each node has exactly one loop. `message_size`
    is for graphs with no edge, where a message that reads edge features cannot be evaluated.
    The three options may also be set as class attributes.

    >>> class Differences(MessagePassing):
    ...     def message(self, edge):
    ...         return edge.source.state - edge.target.state
    >>> path = Graph.from_arrays([[1.0], [2.0], [4.0]], [[0, 1], [1, 2]], directed=False)
    >>> [node.state for node in Differences()(path).nodes]
    [Vector([1]), Vector([1]), Vector([-2])]
    """

    aggregate: Aggregation = "sum"
    message_size: int | None = None
    self_loops = False

    def __init__(
        self,
        aggregate: Aggregation | None = None,
        *,
        message_size: int | None = None,
        self_loops: bool | None = None,
    ) -> None:
        if aggregate is not None:
            list_reductions(aggregate)
            self.aggregate = aggregate
        if message_size is not None:
            require_count(0, message_size=message_size)
            self.message_size = message_size
        if self_loops is not None:
            self.self_loops = self_loops

    def prepare(self, graph: Graph) -> Graph:
        """Return the graph that the other methods see. Edge states set here are kept."""
        return graph

    def update_edge(self, edge: Edge) -> Any:
        """Return the edge's next state in this direction, which `message` and later layers see."""
        return edge.state

    def message(self, edge: Edge) -> Any:
        """Return what `edge.source` sends to `edge.target`."""
        return edge.source.state

    def update(self, node: Node, incoming: Vector) -> Any:
        """Return the node's next state. `node.state` is its state before `prepare`."""
        return incoming

    def forward(self, graph: Graph) -> Graph:
        require_graph(graph, f"the input of {type(self).__name__}")
        self._check_hook_names()
        if graph.remaining_hops < 1:
            raise ValueError(
                "the model has more message-passing layers than num_neighbors has counts, so the "
                "sample lacks edges that it reads. Pass a count for each layer"
            )
        layer_input = graph.with_self_loops() if self.self_loops else graph
        prepared = call_user_function(self.prepare, layer_input)
        require_same_nodes(graph, prepared, f"the result of {type(self).__name__}.prepare")
        if self._overrides("update_edge"):
            prepared = prepared.map_edges(self.update_edge)
        messages, width = self._compute_messages(prepared)
        incoming = messages.aggregate(self.aggregate, width)
        updated = prepared.replace(state=graph.get_rows("state")).map_nodes(self.update, incoming)
        if prepared.get_own_rows("edge_state") is not layer_input.get_own_rows("edge_state"):
            graph = graph.with_edge_states(prepared)
        result = graph.replace(state=updated.get_rows("state"))
        result.remaining_hops = prepared.remaining_hops - 1
        if (log := LAYER_LOG.get()) is not None:
            log.append(LayerCall(self, graph, messages, result))
        return result

    def _compute_messages(self, graph: Graph) -> tuple[Graph, int]:
        """Return the graph whose edge states are the messages, and the length of one."""
        if self.message_size is not None and not len(graph.storage.arcs):
            return graph, self.message_size
        messages = graph.map_edges(self.message)
        if (width := get_width(messages.get_rows("edge_state"))) is None:
            raise ValueError(
                f"this graph has no edge, so {type(self).__name__} cannot infer the length of a "
                "message. Pass it with super().__init__(message_size=...)"
            )
        if self.message_size not in (None, width):
            raise ValueError(f"message_size is {self.message_size}, but a message has {width}")
        if graph.has_rows("gate"):  # see Graph.bind_feed
            gates = graph.get_rows("gate")
            messages = messages.map_edges(lambda edge, gate: edge.state * gate[0], gates)
        return messages, width

    def _overrides(self, hook: str) -> bool:
        return getattr(getattr(self, hook), "__func__", None) is not getattr(MessagePassing, hook)

    def _check_hook_names(self) -> None:
        """Raise if a hook has its default while a method has a near miss of its name."""
        layer_name = type(self).__name__
        if isinstance(aggr := getattr(self, "aggr", None), str) and aggr != self.aggregate:
            raise TypeError(
                f"{layer_name} sets aggr={aggr!r}, which is unused. Rename it aggregate"
            )
        subclasses = [cls for cls in type(self).__mro__ if cls not in MessagePassing.__mro__]
        for name, member in (item for cls in subclasses for item in vars(cls).items()):
            if name in HOOKS or name.startswith("_") or not inspect.isfunction(member):
                continue
            similar = [HOOK_SYNONYMS[name]] if name in HOOK_SYNONYMS else None
            for hook in similar or difflib.get_close_matches(name.lower(), HOOKS, n=1, cutoff=0.82):
                if not self._overrides(hook) and not _is_referenced(name, subclasses):
                    raise TypeError(
                        f"{layer_name} defines {name}(), which is never called, so the default "
                        f"{hook}() would run. Rename it {hook}, or _{name} if it is a helper"
                    )


def _is_referenced(name: str, classes: list[type]) -> bool:
    methods = [member for cls in classes for member in vars(cls).values()]
    return any(inspect.isfunction(x) and name in x.__code__.co_names for x in methods)


def edge_softmax(graph: Graph, score: Callable[[Edge], Any]) -> Graph:
    """Return a graph with the edge states α(u → v) = exp(score(u → v)) / Σ_w exp(score(w → v)).

    A score may be a vector, with an entry for each attention head. A score of −inf gives 0.

    >>> star = Graph.from_arrays([[0.0], [1000.0], [1000.0]], [[1, 2], [0, 0]], directed=True)
    >>> [edge.state for edge in edge_softmax(star, lambda edge: edge.source.state).edges]
    [Vector([0.5]), Vector([0.5])]
    """
    require_graph(graph, "the input of edge_softmax")
    scores = graph.map_edges(score)
    if not len(graph.storage.arcs):
        return scores
    head_count = len(scores.get_rows("edge_state")[0])

    # Subtracting the target's maximum keeps every exponent <= 0. The shift cancels, so it needs no
    # gradient. Where every score is −inf, the shift is 0, the sum is 0, and so is each α.
    maxima = scores.replace(state=scores.aggregate("max", head_count))
    maxima = maxima.map_nodes(lambda node: where(node.state > -math.inf, node.state.detach(), 0.0))
    exponentials = maxima.map_edges(lambda edge: (edge.state - edge.target.state).exp())
    sums = exponentials.replace(state=exponentials.aggregate("sum", head_count))
    reciprocals = sums.map_nodes(lambda node: 1.0 / where(node.state > 0.0, node.state, 1.0))
    return graph.with_edge_states(
        reciprocals.map_edges(lambda edge: edge.state * edge.target.state)
    )


class PerNode(nn.Module):
    """h′(v) = function(h(v)). Given several graphs, the function gets the node's state in each.

    >>> graph = Graph.from_arrays([[-1.0, 2.0]], [], directed=False)
    >>> hidden = PerNode(nn.relu)(graph)
    >>> PerNode(lambda h, x: [*h, *x])(hidden, graph).node(0).state
    Vector([0, 2, -1, 2])
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"PerNode takes a layer or a function, got {function!r:.60}")
        self.function = function

    def forward(self, graph: Graph, *others: Graph) -> Graph:
        require_graph(graph, "the input of PerNode")
        for other in others:
            require_same_nodes(graph, other, "an input of PerNode")

        def function(node: Node, *other_states: Vector) -> Any:
            return call_user_function(self.function, node.state, *other_states)

        result = graph.map_nodes(function, *(other.get_rows("state") for other in others))
        result.remaining_hops = min(each.remaining_hops for each in (graph, *others))
        return result

    def saved_as(self, key: str, shape: tuple[int, ...]) -> tuple[str, tuple[int, ...]]:
        return key.removeprefix("function."), shape  # PyTorch needs no such wrapper


class Readout(nn.Module):
    """One vector for the whole graph: its node states, aggregated as in `MessagePassing`.

    A later message or update may use it as a context that the nodes of one graph share.

    >>> Readout(["mean", "max"])(Graph.from_arrays([[1.0], [2.0]], [], directed=False))
    Vector([1.5, 2])
    """

    def __init__(self, aggregate: Aggregation = "sum") -> None:
        list_reductions(aggregate)
        self.aggregate = aggregate

    def forward(self, graph: Graph) -> Vector:
        require_graph(graph, "the input of Readout")
        index, sizes = graph.get_index("graph"), graph.storage.member_sizes
        if not sizes.all():
            raise ValueError("a graph with no nodes has no readout")
        if len(sizes) > 1 and not graph.is_traced:
            raise UnionReadoutError(
                f"a union of {len(sizes):,} graphs has a readout for each, not one vector. Pass it "
                "to gnn.predict or gnn.fit, or call the model on each graph"
            )
        states = graph.get_rows("state")
        reductions = list_reductions(self.aggregate)
        results = [reduce_rows(states, index, name, len(states[0])) for name in reductions]
        return concatenate_rows(GRAPHS, results)[0]

    def __repr__(self) -> str:
        return f"Readout({self.aggregate!r})"
