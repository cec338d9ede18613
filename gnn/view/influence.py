"""`influence`: attribution of one output of a graph network to nodes and edges."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

import autograd
from autograd import Drawing, Value, Vector
from autograd.extend import (
    Array,
    ColorScale,
    Feed,
    Index,
    SparseTable,
    Table,
    as_vector,
    compute_table_gradients,
    escape_label,
    gather,
    inference,
    mean_over_rows,
)
from gnn.data.batching import MergedFeed
from gnn.data.graph import Graph, require_graph
from gnn.data.storage import GRAPHS, NODES
from gnn.data.subgraphs import merge_members
from gnn.training.loaders import GraphLoader
from gnn.training.prediction import predict
from nn.training.task import EXAMPLES, Model

WHOLE_GRAPH: Any = object()  # a sentinel, since None is a valid node id


@dataclass(repr=False)
class Influence:
    """The result of `influence`. Each dict is sorted by decreasing magnitude, and omits zeros.

    >>> Influence("node 'bo'", 0, 1.5, {"ann": 2.0}, {("ann", "bo"): -0.5})
    output 0 of node 'bo' = 1.5
      1 nodes, by ‖∂output/∂features‖: 'ann' 2
      1 edges, by ∂output/∂(scale of its messages): 'ann' → 'bo' -0.5
    """

    subject: str
    output: int  # the index of the explained output
    value: float
    nodes: dict[Any, float]  # the norm of the gradient with respect to the node's features
    edges: dict[tuple[Any, Any], float]  # above 0 if messages from source to target raised it
    features: dict[Any, Array] = field(default_factory=dict)  # each node's gradient itself
    node: Any = WHOLE_GRAPH
    contributions: dict[Any, float] = field(default_factory=dict)  # Σ gradient × feature

    def draw(self, max_edges: int = 16) -> Drawing:
        """Draw the `max_edges` strongest edges that lead to the node, and their endpoints."""
        node_names: dict[Any, str] = {} if self.node is WHOLE_GRAPH else {self.node: ""}
        remaining, edges = dict(self.edges), {}
        for _ in range(max_edges):  # grow outwards, so that the drawing stays connected
            candidates = (
                pair for pair in remaining if pair[1] in node_names or self.node is WHOLE_GRAPH
            )
            if (pair := next(candidates, None)) is None:
                break
            edges[pair] = remaining.pop(pair)
            node_names |= dict.fromkeys(pair, "")
        node_names |= dict.fromkeys(islice(self.nodes, 3), "")
        node_names = {id: f"n{index}" for index, id in enumerate(node_names)}

        blue, orange, *_ = ColorScale.palette
        caption = (
            f" <br/><b>output {self.output} of {escape_label(self.subject)} "
            f"= {self.value:.4g}</b><br/>"
            f'messages that <font color="{blue}"><b>raised</b></font> and <font color="{orange}">'
            f"<b>lowered</b></font> it ({len(edges)} of {len(self.edges):,})<br/>"
            "in each node: the size of the gradient by its features"
        )
        drawing = Drawing(rankdir="LR", nodesep="0.15", label=f"<{caption}>")
        node_scale, edge_scale = ColorScale(self.nodes.values()), ColorScale(edges.values())
        for id, name in node_names.items():
            size = self.nodes.get(id, 0.0)
            drawing.graph.node(
                name,
                f'<<b>{escape_label(id, 24)}</b><br/><font point-size="9">{size:.2g}</font>>',
                style="filled",
                margin="0.02",
                width="0.55",
                fillcolor=node_scale.get_color(size, high=0.45, signed=False),
                peripheries="2" if name == "n0" and self.node is not WHOLE_GRAPH else "1",
            )
        if self.node is not WHOLE_GRAPH:
            with drawing.graph.subgraph(graph_attr={"rank": "sink"}) as last_rank:
                last_rank.node("n0")
        for (source, target), gradient in edges.items():
            style = {
                "color": edge_scale.get_color(gradient, low=0.3),
                "penwidth": edge_scale.get_line_width(gradient),
            }
            drawing.graph.edge(node_names[source], node_names[target], f" {gradient:.2g} ", **style)
        return drawing

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the result of `draw` to `path`."""
        self.draw().save(path)

    def _repr_svg_(self) -> str:
        return self.draw().svg

    def __repr__(self) -> str:
        nodes = [f"{id!r:.30} {size:.3g}" for id, size in islice(self.nodes.items(), 5)]
        edges = [f"{a!r:.30} → {b!r:.30} {x:.3g}" for (a, b), x in islice(self.edges.items(), 4)]
        return (
            f"output {self.output} of {self.subject} = {self.value:.4g}\n"
            f"  {len(self.nodes):,} nodes, by ‖∂output/∂features‖: "
            f"{_format_list(nodes, self.nodes)}\n"
            f"  {len(self.edges):,} edges, by ∂output/∂(scale of its messages): "
            + _format_list(edges, self.edges)
        )


def _format_list(entries: list[str], all_items: dict[Any, float]) -> str:
    return ", ".join(entries + ["…"] * (len(all_items) > len(entries))) or "none"


def influence(
    model: Model,
    graph: Graph,
    node_id: Hashable = WHOLE_GRAPH,
    *,
    output: int | None = None,
    compiled: bool = True,
) -> Influence:
    """Attribute one output of a node to nodes and edges: the largest, or that at index `output`.

    A node counts by the gradient at its features. An edge counts by the gradient at a factor of 1
    on the messages that it carries, in all layers. Without a node, it explains a model that ends
    in a Readout. Dropout is off, and no `grad` changes.

    >>> from gnn import MessagePassing
    >>> star = Graph.from_arrays([[0.0], [5.0], [-2.0]], [[1, 2], [0, 0]], directed=True)
    >>> result = influence(MessagePassing("sum"), star, 0)
    >>> result.value, result.nodes, result.edges
    (3.0, {1: 1.0, 2: 1.0}, {(1, 0): 5.0, (2, 0): -2.0})
    >>> result.contributions
    {1: 5.0, 2: -2.0}
    """
    require_graph(graph, "graph")
    is_graph_level = node_id is WHOLE_GRAPH
    graph = merge_members(graph) if is_graph_level else graph
    storage, loader = graph.storage, GraphLoader(graph)
    node_index = 0 if is_graph_level else graph.node(node_id).index
    outputs = predict(model, [graph] if is_graph_level else graph, compiled=compiled)
    row = np.atleast_1d(outputs[min(node_index, len(outputs) - 1)])
    output_index = resolve_output_index(row, output)

    def objective(feed: Feed) -> Value:
        rows = loader.run_model(model, feed, GRAPHS if is_graph_level else NODES)
        rows = rows if is_graph_level else gather(rows, feed["selected_node"])
        return mean_over_rows([as_vector(rows[0])[output_index]])

    input_name = "state" if graph.has_rows("state") else "features"
    inputs = graph.feed[input_name]
    needs_copy = inputs.holds_values or isinstance(inputs, SparseTable)  # gradients are dense
    tables = {
        input_name: Table(inputs.to_array("float64"), NODES) if needs_copy else inputs,
        "gate": Table(np.ones((len(storage.arcs), 1)), storage.axis),
    }
    selection = {"selected_node": Index([node_index], EXAMPLES, NODES, len(graph.nodes))}
    with inference():
        differentiate = compute_table_gradients if compiled else _compute_gradients_eagerly
        value, gradients = differentiate(
            objective, MergedFeed(tables | selection, graph.feed), list(tables)
        )

    ids, node_gradients, arc_gradients = storage.ids, gradients[input_name], gradients["gate"][:, 0]
    features = {
        ids[node]: node_gradients[node].copy()
        for node in np.flatnonzero(node_gradients.any(axis=1))
    }
    edges: dict[tuple[Any, Any], float] = {}
    for arc in np.flatnonzero(arc_gradients):  # parallel edges add up
        pair = ids[storage.arcs[arc, 0]], ids[storage.arcs[arc, 1]]
        edges[pair] = edges.get(pair, 0.0) + float(arc_gradients[arc])
    nodes = _sort_by_magnitude(
        {id: float(np.linalg.norm(gradient)) for id, gradient in features.items()}
    )
    subject = "the graph" if is_graph_level else f"node {node_id!r:.40}"
    features = {id: features[id] for id in nodes}
    products = (node_gradients * inputs.to_array("float64")).sum(axis=1)
    contributions = {ids[node]: float(products[node]) for node in np.flatnonzero(products)}
    edges, contributions = _sort_by_magnitude(edges), _sort_by_magnitude(contributions)
    return Influence(subject, output_index, value, nodes, edges, features, node_id, contributions)


def resolve_output_index(outputs: Array, output: int | None) -> int:
    """Return `output`, or by default the index of the largest of `outputs`."""
    index = outputs.argmax() if output is None else output
    if not (isinstance(index, int | np.integer) and 0 <= index < len(outputs)):
        raise ValueError(f"output must be an integer from 0 to {len(outputs) - 1}, got {output!r}")
    return int(index)


def _sort_by_magnitude(magnitudes: dict[Any, float]) -> dict[Any, float]:
    return dict(sorted(magnitudes.items(), key=lambda item: -abs(item[1])))


def _compute_gradients_eagerly(
    objective: Callable[[Feed], Value], feed: Feed, names: list[str]
) -> tuple[float, dict[str, Array]]:
    """The eager equivalent of `compute_table_gradients`."""
    ends = np.cumsum([feed[name].array.size for name in names])

    def split_tables(flat: Array) -> dict[str, Array]:
        return {k: x.reshape(feed[k].array.shape) for k, x in zip(names, np.split(flat, ends))}

    def flat_objective(numbers: Vector) -> Value:
        arrays = split_tables(np.fromiter(numbers, object))
        return objective(MergedFeed({k: Table(x, feed[k].axis) for k, x in arrays.items()}, feed))

    flat = np.concatenate([feed[name].array for name in names], axis=None)
    with autograd.no_grad():
        value, gradient = autograd.value_and_grad(flat_objective)(flat)
    return value, split_tables(gradient)
