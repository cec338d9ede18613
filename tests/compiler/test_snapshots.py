"""The IR of typical programs, and evidence that the optimizing passes fire.

To accept a changed program, run this file with GLASSGRAD_UPDATE_SNAPSHOTS=1 and review the diff.
"""

import os
from pathlib import Path

import numpy as np
import pytest

import autograd as ag
import gnn
import nn
from autograd.compiler.ir.printer import format_program
from autograd.compiler.pipeline import TracedGraph, transform_program
from autograd.extend import Table, map_rows, mean_over_rows

SNAPSHOTS = Path(__file__).with_name("snapshots")


def format_loss_program(loss_of_feed, feed):
    """The optimized forward IR of a training loss, as text."""
    traced = TracedGraph(lambda feed: [loss_of_feed(feed)], feed, None, lambda x: x.is_sparse)
    return format_program(transform_program(traced).get_output())


def format_mlp():
    net = nn.MLP(4, [8, 3], nn.tanh)
    return ag.jit(lambda x, y: nn.cross_entropy(net(x), y)).program([0.0] * 4, 0.0)


def format_scalar_neurons():
    rows = [[ag.Value(0.1) for _ in range(5)] for _ in range(8)]

    def layer(x):
        return [(sum(w * xi for w, xi in zip(row, x)) + row[4]).relu() for row in rows]

    return ag.jit(layer).program([0.0] * 4)


def format_sparse_layer(density=0.02):
    layer = nn.Linear(100, 7)
    features = np.random.default_rng(0).random((50, 100)) < density

    def compute_loss(feed):
        return mean_over_rows(map_rows("examples", lambda x: ag.sum(layer(x).tanh()), feed["x"]))

    return format_loss_program(compute_loss, {"x": Table(features, "examples")})


class EdgeMLP(gnn.MessagePassing):
    def __init__(self):
        super().__init__()
        self.net = nn.MLP(32, [16, 16], nn.tanh)

    def message(self, edge):
        return self.net([*edge.source.state, *edge.target.state])


def format_edge_mlp():
    layer = EdgeMLP()
    graph = gnn.Graph.from_arrays(np.ones((3, 16)), [[0, 1], [1, 2]], directed=False)

    def compute_loss(feed):
        states = layer(graph.bind_feed(feed)).get_rows("state")
        return mean_over_rows(map_rows("nodes", ag.sum, states))

    return format_loss_program(compute_loss, graph.feed)


@pytest.mark.parametrize(
    "format_program", [format_mlp, format_scalar_neurons, format_sparse_layer, format_edge_mlp]
)
def test_the_ir_matches_its_snapshot(format_program):
    snapshot = SNAPSHOTS / f"{format_program.__name__.removeprefix('format_')}.txt"
    if os.environ.get("GLASSGRAD_UPDATE_SNAPSHOTS"):
        snapshot.write_text(format_program() + "\n", encoding="utf-8")
    assert format_program() + "\n" == snapshot.read_text(encoding="utf-8")


def test_the_sparse_pass_replaces_the_product_of_sparse_features_only():
    assert "matmul" not in format_sparse_layer(density=0.02)
    assert "matmul" in format_sparse_layer(density=0.5)


def test_hoisting_moves_every_product_of_a_message_from_the_edges_to_the_nodes():
    products = [line for line in format_edge_mlp().splitlines() if "matmul" in line]
    assert len(products) == 3
    assert all("[nodes × 16]" in line for line in products)
