"""`fit` for nodes and whole graphs, and `fit_edges`."""

from __future__ import annotations

from typing import Any

import nn
from autograd.extend import is_sequence
from gnn.data.graph import Graph, require_same_columns
from gnn.training.graph_lists import (
    Graphs,
    list_entries,
    normalize_graphs,
    require_length,
)
from gnn.training.loaders import OutputTypeError
from gnn.training.prediction import list_column_names
from gnn.training.targets import (
    EdgeIndexer,
    NodeIndexer,
)
from gnn.training.task_builder import TaskBuilder, unpack_validation
from gnn.training.tasks import EdgeLevelTask, GraphLevelTask, GraphTask, NodeLevelTask
from nn.columns import record_column_names
from nn.training.input_validation import resolve_dtype
from nn.training.loop import train
from nn.training.task import Loss, Model


def fit(
    model: Model,
    graph: Graphs,
    targets: Any,
    *,
    loss: Loss,
    nodes: Any = None,
    validation_nodes: Any = None,
    validation: Any = None,
    num_neighbors: list[int] | None = None,
    dtype: str = "float64",
    compiled: bool = True,
    **options: Any,
) -> nn.History:
    """Train on the nodes of one graph, on the nodes of a list of graphs, or on whole graphs.

    targets           for one graph, {id: target} or a row for each node. For a list, one of those
                      for each graph, or if the model returns a vector, one target for each graph
    nodes             the nodes to train on, as a mask or ids; for a list, one for each graph
    validation_nodes  the nodes to score after each epoch, likewise
    validation        alternatively {id: target}, or (graphs, targets) for other graphs
    num_neighbors     run each step on a sample: so many incoming edges of each node in each hop
    options           those of `nn.fit`, such as optimizer, epochs and batch_size

    >>> import numpy as np
    >>> from gnn import GCN, predict
    >>> graph = Graph.from_arrays(np.eye(4), [[0, 2], [1, 3]], directed=False)
    >>> nn.manual_seed(0)
    >>> model = GCN(4, 2)
    >>> optimizer = nn.Adam(model.parameters(), lr=0.1)
    >>> _ = fit(model, graph, {0: 0, 2: 1}, loss=nn.cross_entropy, optimizer=optimizer, epochs=30)
    >>> predict(model, graph).argmax(axis=1)
    array([0, 0, 1, 1])
    """
    dtype, graphs = resolve_dtype(dtype, compiled), normalize_graphs(graph)
    options |= {"dtype": dtype, "compiled": compiled}
    if isinstance(graphs, list):
        require_length(targets, "targets", len(graphs))
    is_node_level = any(option is not None for option in (nodes, validation_nodes, num_neighbors))
    is_node_level = is_node_level or isinstance(graphs, Graph)
    if is_node_level or _has_node_targets(graphs, targets):
        builder = TaskBuilder(NodeLevelTask, NodeIndexer, model, loss, dtype)
        tasks = builder.build(graphs, targets, nodes, validation_nodes, validation, num_neighbors)
        try:
            return train_on_graphs(*tasks, **options)
        except OutputTypeError:  # raised before the first step: the targets were vectors after all
            if is_node_level or len({len(target) for target in list_entries(targets)}) > 1:
                raise
    task, validation_task = _make_graph_level_task(model, graphs, targets, loss, dtype), None
    if validation is not None:
        validation_task = _make_graph_level_task(model, *unpack_validation(validation), loss, dtype)
    return train_on_graphs(task, validation_task, **options)


def fit_edges(
    model: Model,
    graph: Graphs,
    targets: Any,
    *,
    loss: Loss,
    edges: Any = None,
    validation_edges: Any = None,
    validation: Any = None,
    dtype: str = "float64",
    compiled: bool = True,
    **options: Any,
) -> nn.History:
    """Train the edge states of `model(graph)`. The arguments are those of `fit`, for edges.

    `targets` has a row for each of `graph.edges`, or is a dict whose keys are Edges or pairs of
    ids. An undirected edge's output is the mean of the states of its two directions.

    >>> from gnn import predict_edges
    >>> graph = Graph.from_arrays([[1.0], [2.0], [4.0]], [[0, 1], [1, 2]], directed=True)
    >>> line = nn.Linear(1, 1)
    >>> model = lambda graph: graph.map_edges(lambda edge: line(edge.target.state))
    >>> optimizer = nn.Adam(line.parameters(), lr=0.1)
    >>> _ = fit_edges(model, graph, [5, 9], loss=nn.mse, optimizer=optimizer, epochs=1000)
    >>> predict_edges(model, graph).round(2)
    array([[5.],
           [9.]])
    """
    dtype = resolve_dtype(dtype, compiled)
    builder = TaskBuilder(EdgeLevelTask, EdgeIndexer, model, loss, dtype)
    tasks = builder.build(normalize_graphs(graph), targets, edges, validation_edges, validation)
    return train_on_graphs(*tasks, dtype=dtype, compiled=compiled, **options)


def train_on_graphs(task: GraphTask, validation: GraphTask | None, **options: Any) -> nn.History:
    if validation is not None:
        graph, validation_graph = task.loader.graph, validation.loader.graph
        require_same_columns({"the training data": graph, "the validation data": validation_graph})
    history = train(task, validation=validation, **options)
    for names, input_name in list_column_names(task.loader.graph):
        record_column_names(task.model, names, input_name)
    return history


def _has_node_targets(graphs: Any, targets: Any) -> bool:
    """Return whether a list's targets are by node, or vary in length as only those can."""
    entries = list_entries(targets)
    if any(isinstance(entry, dict) for entry in entries):
        return True
    if not all(map(is_sequence, entries)):
        return False
    lengths = list(map(len, entries))
    return len(set(lengths)) > 1 or lengths == [graph.storage.node_count for graph in graphs]


def _make_graph_level_task(
    model: Model, graph: Any, targets: Any, loss: Loss, dtype: str
) -> GraphLevelTask:
    if isinstance(graphs := normalize_graphs(graph), Graph):
        raise TypeError("with one target for each graph, validation needs a list of graphs too")
    require_length(targets, "targets", len(graphs))
    return GraphLevelTask(model, graphs, targets, loss, dtype)
