"""`predict` for nodes and whole graphs, and `predict_edges`."""

from __future__ import annotations

from typing import Any

import numpy as np

import nn
from autograd.extend import Array, DataError
from gnn.data.graph import Graph
from gnn.data.graph_state import annotate_error_location
from gnn.data.storage import GRAPHS, NODES
from gnn.data.subgraphs import merge_members
from gnn.training.graph_lists import (
    Graphs,
    normalize_graphs,
    split_by_graph,
)
from gnn.training.loaders import GraphLoader, OutputTypeError, make_loader
from gnn.training.tasks import EdgeLevelTask, GraphTask
from nn.columns import check_column_names
from nn.training.evaluation import evaluate_task, make_evaluator
from nn.training.input_validation import resolve_dtype
from nn.training.task import Model


def predict(model: Model, graph: Graphs, *, dtype: str = "float64", compiled: bool = True) -> Any:
    """Return the model's outputs in inference mode.

    If the model returns a graph, that is a row for each of `graph.nodes`, and for a list of
    graphs, a list of such arrays. If it returns a vector, that is a row for each graph.

    >>> from gnn import Readout
    >>> graphs = [Graph.from_arrays(np.ones((n, 1)), [], directed=False) for n in (2, 5)]
    >>> predict(Readout("sum"), graphs)
    array([[2.],
           [5.]])
    """
    dtype, graphs = resolve_dtype(dtype, compiled), normalize_graphs(graph)
    if isinstance(graphs, Graph) and not graphs.nodes:
        return np.zeros((0, 0))

    def evaluate(axis: str) -> Any:
        if isinstance(graphs, Graph):
            return _evaluate_rows(model, GraphLoader(graphs), axis, dtype, compiled)
        items = list(map(merge_members, graphs)) if axis == GRAPHS else graphs
        rows = _evaluate_rows(model, make_loader(items), axis, dtype, compiled)
        return rows if axis == GRAPHS else split_by_graph(rows, [len(g.nodes) for g in graphs])

    likely_axis, other_axis = (NODES, GRAPHS) if isinstance(graphs, Graph) else (GRAPHS, NODES)
    try:
        return evaluate(likely_axis)
    except OutputTypeError:
        pass
    return evaluate(other_axis)


def predict_edges(
    model: Model, graph: Graphs, *, dtype: str = "float64", compiled: bool = True
) -> Any:
    """Return a row for each of `graph.edges`, or for a list of graphs, a list of such arrays.

    An undirected edge's row is the mean of the states of its two directions.

    >>> graph = Graph.from_arrays([[1.0], [2.0]], [[0], [1]], directed=False)
    >>> predict_edges(lambda graph: graph.map_edges(lambda edge: edge.source.state), graph)
    array([[1.5]])
    """
    graphs, rows = normalize_graphs(graph), np.zeros((0, 0))
    loader = make_loader(graphs)
    if edge_count := len(loader.graph.edges):
        task = EdgeLevelTask(
            model, loader, np.arange(edge_count), np.zeros((edge_count, 0)), nn.mse
        )
        rows = evaluate_on_graphs(task, dtype, compiled)
    return (
        rows if isinstance(graphs, Graph) else split_by_graph(rows, [len(g.edges) for g in graphs])
    )


def evaluate_on_graphs(task: GraphTask, dtype: str, compiled: bool) -> Array:
    _check_columns(task.model, task.loader.graph)
    return evaluate_task(task, task.compute_outputs, resolve_dtype(dtype, compiled), compiled)


def _evaluate_rows(
    model: Model, loader: GraphLoader, axis: str, dtype: str, compiled: bool
) -> Array:
    _check_columns(model, loader.graph)
    evaluate = make_evaluator(
        lambda feed: loader.run_model(model, feed, axis), axis, dtype, compiled
    )
    try:
        return evaluate(loader.full_feed)
    except DataError as error:
        annotate_error_location(error, loader.describe_row)
        raise


def list_column_names(graph: Graph) -> list[tuple[list[str], str]]:
    """Return the arguments with which `nn.columns` records or checks a graph's feature names."""
    return [(graph.feature_names, "node features"), (graph.edge_feature_names, "edge features")]


def _check_columns(model: Model, graph: Graph) -> None:
    try:
        for names, input_name in list_column_names(graph):
            check_column_names(model, names, input_name)
    except ValueError as error:
        raise ValueError(
            f"{error}, and fix categories with categorical={{column: [...]}}"
        ) from None
