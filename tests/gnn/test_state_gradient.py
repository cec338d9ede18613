"""`compute_state_gradient` against closed forms and finite differences."""

import numpy as np
import pytest

import gnn
import nn
from autograd import Value, dot
from gnn import Graph
from gnn.testing import check_layer


def make_chain(size):
    positions = np.random.default_rng(size).normal(size=(size, 2))
    return Graph.from_arrays(positions, [range(size - 1), range(1, size)], directed=False)


CHAINS = [make_chain(size) for size in (3, 1, 5)]


class Springs(nn.Module):
    """The gradient of E = k/2 · Σ over edges ‖u − v‖² + 1/2 · Σ over nodes ‖v − centroid‖²."""

    def __init__(self, stiffness):
        self.stiffness = Value(stiffness)

    def compute_energy(self, graph):
        def compute_edge_energy(edge):
            difference = edge.source.state - edge.target.state
            return self.stiffness / 4 * dot(difference, difference)

        centroid = gnn.Readout("mean")(graph)
        return gnn.Readout()(
            graph.map_nodes(
                lambda node, springs: (
                    springs + dot(node.state - centroid, node.state - centroid) / 2
                ),
                graph.map_edges(compute_edge_energy).aggregate("sum", 1),
            )
        )

    def forward(self, graph):
        return gnn.compute_state_gradient(self.compute_energy, graph)


def compute_expected_gradient(chain, stiffness):
    x = np.array([node.features.data for node in chain.nodes])
    incidence = np.diff(np.eye(len(x)), axis=0)
    return stiffness * incidence.T @ incidence @ x + x - x.mean(axis=0)


def test_the_gradient_of_each_graph_in_a_list_and_in_a_union(compiled):
    expected = np.concatenate([compute_expected_gradient(chain, 3.0) for chain in CHAINS])
    actual = np.concatenate(gnn.predict(Springs(3.0), CHAINS, compiled=compiled))
    np.testing.assert_allclose(actual, expected, atol=1e-12)
    actual = gnn.predict(Springs(3.0), Graph.union(CHAINS), compiled=compiled)
    np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_training_on_forces_recovers_the_stiffness(compiled):
    model, targets = Springs(1.0), [compute_expected_gradient(chain, 3.0) for chain in CHAINS]
    options = {"optimizer": nn.SGD(model.parameters(), lr=0.1), "epochs": 25, "batch_size": 2}
    gnn.fit(model, CHAINS, targets, loss=nn.mse, compiled=compiled, **options)
    assert model.stiffness.data == pytest.approx(3.0, abs=1e-3)


class NetworkGradient(nn.Module):
    def __init__(self):
        self.energy = nn.Sequential(
            gnn.GCN(2, 2, nn.tanh),
            gnn.MessagePassing(["max", "min", "mean"]),
            gnn.Readout("mean"),
            nn.MLP(6, [2, 1], nn.tanh),
        )

    def forward(self, graph):
        return gnn.compute_state_gradient(self.energy, graph)


def test_the_gradient_of_a_network_passes_check_layer():
    check_layer(NetworkGradient(), 2, 0, examples=4)


@pytest.mark.parametrize(
    ("energy", "message"),
    [(gnn.Readout(), "returned 2 numbers"), (lambda graph: graph, "Readout"), (3.0, "a function")],
)
def test_an_energy_must_return_one_number(energy, message, compiled):
    with pytest.raises((TypeError, ValueError), match=message):
        gnn.predict(lambda g: gnn.compute_state_gradient(energy, g), CHAINS[0], compiled=compiled)
