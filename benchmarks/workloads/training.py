"""MLPs and GNNs, with their data and training settings."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from benchmarks.workloads.base import Workload, workload_class

PREDICT_BATCH_SIZE = 4000  # the peers predict a million rows fastest in batches of about this size


class Data(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    edges: np.ndarray | None = None  # 2 × E: sources and targets
    edge_features: np.ndarray | None = None
    labeled_nodes: np.ndarray | None = None  # the node of each row of `y`


@workload_class
class MLP(Workload):
    """A network, its data and its training settings. The last layer is linear."""

    kind: str = "fit"
    widths: tuple[int, ...]
    activations: tuple[str, ...]  # one for each hidden layer
    row_count: int
    dataset: str = "random"
    loss: str = "mse"
    batch_size: int | None = None
    optimizer: str = "SGD"
    lr: float = 0.01
    weight_decay: float = 0.0
    dropout: float = 0.0

    @property
    def unit(self) -> str:
        if self.total_epochs:
            return "run"
        return {"predict": "call", "eager": "row"}.get(self.kind, "step")

    @property
    def unit_count(self) -> int:
        if self.kind == "eager":
            return self.row_count
        return self.row_count // (self.batch_size or self.row_count)

    @property
    def layer_sizes(self) -> list[tuple[int, int]]:
        """The input and output count of each linear layer."""
        return list(pairwise(self.widths))

    @cached_property
    def weights(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each linear layer's matrix (outputs × inputs) and bias, initialized as in PyTorch."""
        rng = np.random.default_rng([self.seed, 0])

        def sample_weights(*shape: int, fan_in: int) -> np.ndarray:
            return (rng.uniform(-1, 1, shape) / math.sqrt(fan_in)).astype(self.dtype)

        return [
            (sample_weights(n_out, n_in, fan_in=n_in), sample_weights(n_out, fan_in=n_in))
            for n_in, n_out in self.layer_sizes
        ]

    @cached_property
    def data(self) -> Any:
        return self._cast_floats(self._generate_data(np.random.default_rng([self.seed, 1])))

    def _cast_floats(self, data: Data) -> Data:
        return Data(
            *(a if a is None or a.dtype.kind == "i" else a.astype(self.dtype) for a in data)
        )

    def _generate_data(self, rng: np.random.Generator) -> Data:
        x = rng.standard_normal((self.row_count, self.widths[0]))
        if self.dataset == "surface":
            a, b = x.T[:, :, None]
            return Data(x, a**2 + np.exp(a) / np.exp(b) - b**3)
        if self.dataset == "moons":
            angle = rng.uniform(0, np.pi, self.row_count)
            y = np.resize([1.0, -1.0], (self.row_count, 1))
            return Data(y * np.c_[np.cos(angle) - 0.5, np.sin(angle) - 0.25] + 0.1 * x, y)
        # The targets are learnable, so that a wrong gradient changes the next loss.
        scores = x @ rng.standard_normal((self.widths[0], self.widths[-1]))
        return Data(x, scores.argmax(1) if self.loss == "cross_entropy" else 1 + np.tanh(scores))

    def pair_layers(self, layers: list[Any]) -> list[tuple[Any, str]]:
        """Group `layers` into two-layer networks, each with the name of its activation."""
        return list(zip(zip(layers[::2], layers[1::2]), self.activations))

    def build_scalar_model(
        self, scalar_type: type, get_activation: Callable[[str], Any]
    ) -> tuple[Any, list[Any]]:
        """Return the network as micrograd writes it, over `scalar_type`, and its weights."""
        layers = [
            [
                ([*map(scalar_type, row)], scalar_type(b))
                for row, b in zip(matrix.tolist(), bias.tolist())
            ]
            for matrix, bias in self.weights
        ]

        def model(inputs: Any) -> Any:
            for layer, name in zip(layers, [*self.activations, None]):
                inputs = [sum(w * x for w, x in zip(row, inputs)) + b for row, b in layer]
                inputs = [*map(get_activation(name), inputs)] if name else inputs
            return inputs

        return model, [weight for layer in layers for row, b in layer for weight in (*row, b)]

    def load(self) -> None:
        _ = self.data, self.weights

    def make_deterministic(self) -> MLP:
        """Return a variant with one batch, which shuffling cannot change, and no dropout."""
        row_count = self.batch_size or self.row_count
        return replace(self, row_count=row_count, dropout=0.0, total_epochs=0)


@workload_class
class GCN(MLP):
    """Graph convolutions with dropout before each, on an undirected graph of `row_count` nodes."""

    kind: str = "gcn"
    edge_count: int = 0
    has_hubs: bool = False

    unit = "epoch"

    @property
    def has_sparse_features(self) -> bool:
        return self.dataset == "cora"

    def _generate_data(self, rng: np.random.Generator) -> Data:
        if self.dataset == "cora":
            return _load_cora()
        first, second = np.sort(self._sample_edges(rng), axis=0)
        keys = np.sort(first * self.row_count + second)
        pairs = np.stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], self.row_count))
        pairs = pairs[:, pairs[0] != pairs[1]]
        edges, nodes = np.c_[pairs, pairs[::-1]], np.arange(self.row_count)
        return super()._generate_data(rng)._replace(edges=edges, labeled_nodes=nodes)

    def _sample_edges(self, rng: np.random.Generator) -> np.ndarray:
        """If `has_hubs`, the expected degree of the k-th ranked node is proportional to 1/k."""
        frequencies = 1 / (1 + self.has_hubs * rng.permutation(self.row_count))
        return rng.choice(self.row_count, (2, self.edge_count), p=frequencies / frequencies.sum())


@workload_class
class GAT(GCN):
    """Graph attention layers. Each of `widths[1:]` is the total over that layer's heads."""

    kind: str = "gat"
    head_counts: tuple[int, ...]

    @cached_property
    def attention_weights(self) -> list[np.ndarray]:
        """Each layer's source and target vectors, in PyTorch Geometric's shape."""
        rng = np.random.default_rng([self.seed, 2])
        return [
            rng.uniform(-0.5, 0.5, (2, 1, head_count, width // head_count)).astype(self.dtype)
            for head_count, width in zip(self.head_counts, self.widths[1:])
        ]


@workload_class
class EdgeMLP(GCN):
    """h(v) ← tanh Σ MLP(h(u), h(v), x(uv)), over the edges u → v of a directed graph."""

    kind: str = "edge_mlp"
    hidden_width: int = 32
    edge_width: int = 4

    @property
    def layer_sizes(self) -> list[tuple[int, int]]:
        return [
            sizes
            for n_in, n_out in pairwise(self.widths)
            for sizes in pairwise((2 * n_in + self.edge_width, self.hidden_width, n_out))
        ]

    def _generate_data(self, rng: np.random.Generator) -> Data:
        x, y, *_ = MLP._generate_data(self, rng)
        features = rng.standard_normal((self.edge_count, self.edge_width))
        return Data(x, y, self._sample_edges(rng), features, np.arange(self.row_count))


@workload_class
class GIN(MLP):
    """On MUTAG: layers h(v) ← relu MLP(h(v) + Σ h(u)), a sum over the atoms, a linear layer.

    `data` has an item for each molecule. `widths` starts with the atom feature count.
    """

    kind: str = "gin"

    unit, unit_count = "epoch", 1

    @property
    def layer_sizes(self) -> list[tuple[int, int]]:
        *convolutions, head = pairwise(self.widths)
        return [*(sizes for n, m in convolutions for sizes in ((n, m), (m, m))), head]

    @cached_property
    def data(self) -> list[Data]:
        return [self._cast_floats(molecule) for molecule in _load_mutag()[: self.row_count]]


@workload_class
class RecurrentGNN(GIN):
    """On MUTAG: the linear form of `gnn.RecurrentGNN`, a sum over the atoms, a linear layer."""

    kind: str = "recurrent_gnn"
    hidden_width: int = 16
    edge_width: int = 4
    mu: float = 0.9
    tol: float = 1e-5

    @property
    def layer_sizes(self) -> list[tuple[int, int]]:
        """The sizes of the edges' matrix network, the nodes' bias network, and the head."""
        feature_count, state_size, class_count = self.widths
        matrix_widths = 2 * feature_count + self.edge_width, self.hidden_width, state_size**2
        bias_widths = feature_count, self.hidden_width, state_size
        return [*pairwise(matrix_widths), *pairwise(bias_widths), (state_size, class_count)]


def _load_cora() -> Data:
    from demos.datasets import load_cora

    data = load_cora(os.environ.get("GLASSGRAD_DATA"))
    x, edges = data.x / data.x.sum(axis=1, keepdims=True), data.edge_index
    return Data(x, data.y[data.train], np.c_[edges, edges[::-1]], labeled_nodes=data.train)


def _load_mutag() -> list[Data]:
    from demos.datasets import load_mutag

    def convert_graph(graph: Any, y: np.integer) -> Data:
        x = np.array([node.features.data for node in graph.nodes])
        bonds = np.array([(edge.source.id, edge.target.id) for edge in graph.edges]).T
        bond_types = np.array([edge.features.data for edge in graph.edges])
        return Data(x, y, np.c_[bonds, bonds[::-1]], np.r_[bond_types, bond_types])

    return [*map(convert_graph, *load_mutag(os.environ.get("GLASSGRAD_DATA")))]
