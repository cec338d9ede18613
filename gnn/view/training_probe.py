"""How `nn.TrainingRecorder` evaluates a GNN: on the nodes of one graph, or on a list of graphs."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from autograd import Drawing, Value, Vector
from autograd.extend import Array, mean_over_rows, run_graphviz
from gnn.data.graph import Graph
from gnn.data.storage import NODES
from gnn.data.subgraphs import extract_subgraph
from gnn.training.graph_lists import list_per_graph
from gnn.training.loaders import GraphLoader
from gnn.training.targets import NodeIndexer
from gnn.validation import to_matrix
from gnn.view.drawing import MAX_EDGES, MAX_NODES, draw
from nn.diagnostics.layer_samples import Evaluation
from nn.diagnostics.probes import OutputDecoder, Probe, probe_factories
from nn.training.evaluation import make_evaluator
from nn.training.task import Loss, Model

# The activations of a larger graph are measured on a subgraph.
MAX_EAGER_NODES, MAX_EAGER_FEATURES = 200, 30_000


class NodeProbe:
    """The nodes of one graph. Its plot is that graph, colored by prediction."""

    def __init__(
        self, model: Model, graph: Graph, targets: Any, loss: Loss, compiled: bool
    ) -> None:
        self.model, self.graph, self.loss = model, graph, loss
        self.indices, self.targets = _read_node_targets(graph, targets)
        self.is_drawable = len(graph.nodes) <= MAX_NODES and len(graph.edges) <= MAX_EDGES
        affordable_count = MAX_EAGER_FEATURES // max(graph.storage.features.shape[1], 1)
        self.max_nodes = min(max(affordable_count, 10), MAX_EAGER_NODES)
        self.loader = GraphLoader(graph)
        self.evaluate_nodes = make_evaluator(
            lambda feed: self.loader.run_model(model, feed, NODES), NODES, "float64", compiled
        )

    def evaluate(self, max_count: int) -> Iterator[Evaluation]:
        graph, indices, targets = self.graph, self.indices, self.targets
        if len(graph.nodes) > self.max_nodes:
            graph, nodes = self._subgraph
            is_sampled = np.isin(indices, nodes)
            indices, targets = np.searchsorted(nodes, indices[is_sampled]), targets[is_sampled]
        yield _evaluate_nodes(self.model(graph), indices, targets, self.loss)

    @cached_property
    def _subgraph(self) -> tuple[Graph, Array]:
        """The subgraph of a breadth-first search from some nodes with targets, and its indices."""
        storage, rng = self.graph.storage, np.random.default_rng(0)
        queue = rng.permutation(self.indices)[: self.max_nodes // 4].tolist()
        for node in queue:  # the queue grows during the iteration
            sources = storage.arcs[storage.get_incoming_arcs(node)[: self.max_nodes], 0].tolist()
            queue += [x for x in dict.fromkeys(sources) if x not in queue]
            if len(queue) >= self.max_nodes:
                break
        nodes = np.sort(queue[: self.max_nodes])
        arcs = np.flatnonzero(np.isin(storage.arcs[:, :2], nodes).all(axis=1))
        return extract_subgraph(self.graph, nodes, arcs), nodes

    def describe_plot(self) -> dict[str, Any] | None:
        if not self.is_drawable:
            return None
        storage = self.graph.storage
        source = draw(self.graph, [None] * storage.node_count, names=False).source
        lines = run_graphviz((source,), "plain", Drawing.time_limit).decode().splitlines()
        positions = [line.split()[2:4] for line in lines if line.startswith("node ")]
        xs, ys = np.array(positions, np.float32).T
        plot = self._create_decoder(self.evaluate_nodes(self.loader.full_feed)).describe_targets()
        targets = np.full(storage.node_count, np.nan, np.float32)
        targets[self.indices] = plot["targets"]
        if plot["classNames"] and len(self.graph.classes) == len(plot["classNames"]):
            plot["classNames"] = list(map(str, self.graph.classes))
        edges = storage.arcs[storage.edge_arcs, :2].astype(np.int32)
        names = [str(id) for id in storage.ids[: storage.node_count]]
        geometry = {"xs": xs, "ys": ys, "edges": edges, "names": names}
        return plot | geometry | {"kind": "graph", "targets": targets}

    def predict(self) -> dict[str, Any] | None:
        if not self.is_drawable:
            return None
        outputs = self.evaluate_nodes(self.loader.full_feed)
        return self._create_decoder(outputs).decode(outputs)

    def _create_decoder(self, outputs: Array) -> OutputDecoder:
        return OutputDecoder(self.targets, outputs.shape[1], self.loss)


class GraphListProbe:
    """A list of graphs, with a target for each graph or for each of their nodes. It has no plot."""

    def __init__(self, model: Model, graphs: list[Graph], targets: Any, loss: Loss) -> None:
        self.model, self.graphs, self.loss = model, graphs, loss
        self.targets = list_per_graph(graphs, targets, "targets")

    def evaluate(self, max_count: int) -> Iterator[Evaluation]:
        for index in np.sort(np.random.default_rng(0).permutation(len(self.graphs))[:max_count]):
            graph, target = self.graphs[index], self.targets[index]
            if isinstance(output := self.model(graph), Graph):
                yield _evaluate_nodes(output, *_read_node_targets(graph, target), self.loss)
                continue
            (row,) = to_matrix([target], "targets", lambda _: "a graph", "float64")
            target = _to_target(row)
            loss = mean_over_rows([self.loss(output, target)])
            yield Evaluation([output], [target], loss, [output])

    def describe_plot(self) -> None:
        return None

    def predict(self) -> None:
        return None


def _read_node_targets(graph: Graph, targets: Any) -> tuple[Array, Array]:
    return NodeIndexer(graph, "").read_targets(targets, None, np.zeros(0, int), "float64")


def _to_target(row: Array) -> Value | Vector:
    return Value(row[0]) if len(row) == 1 else Vector(row)


def _evaluate_nodes(result: Graph, indices: Array, rows: Array, loss: Loss) -> Evaluation:
    states = list(result.get_rows("state"))
    outputs, targets = [states[index] for index in indices], list(map(_to_target, rows))
    losses = [mean_over_rows([loss(output, target)]) for output, target in zip(outputs, targets)]
    return Evaluation(outputs, targets, sum(losses, Value(0.0)), states)


def _create_probe(model: Model, X: Any, Y: Any, loss: Loss, compiled: bool) -> Probe | None:
    if isinstance(X, Graph):
        return NodeProbe(model, X, Y, loss, compiled)
    if isinstance(X, list | tuple) and X and isinstance(X[0], Graph):
        return GraphListProbe(model, list(X), Y, loss)
    return None


probe_factories.append(_create_probe)
