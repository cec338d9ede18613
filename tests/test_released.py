"""Files that users saved with a released version open, whole, and give the same results."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import gnn
import nn

DIRECTORY = Path(__file__).with_name("released") / "version1"
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text(encoding="utf-8"))
X, Y = EXPECTED["X"], EXPECTED["Y"]


def load_pickle(name):
    return pickle.loads((DIRECTORY / f"{name}.pickle").read_bytes())


def assert_expected(actual, name):
    np.testing.assert_allclose(actual, EXPECTED[name], rtol=1e-9, atol=1e-12)


def test_network_weights(compiled):
    model = nn.Sequential(nn.Linear(2, 4), nn.LayerNorm(4), nn.PReLU(4), nn.MLP(4, [3, 1], nn.tanh))
    nn.load(model, DIRECTORY / "network.safetensors")
    assert_expected(nn.predict(model, X, compiled=compiled), "network")


def test_network_pickle_resumes(compiled):
    model, optimizer, history = load_pickle("network")
    assert isinstance(history, nn.History) and "epochs" in repr(history)
    assert_expected(nn.predict(model, X, compiled=compiled), "network")
    nn.fit(model, X, Y, loss=nn.mse, optimizer=optimizer, epochs=5, batch_size=4, compiled=compiled)
    assert_expected(nn.predict(model, X), "network_resumed")


def test_gnn_weights(compiled):
    model = nn.Sequential(
        gnn.GCN(2, 3, nn.tanh),
        gnn.GAT(3, 2, heads=2),
        gnn.GIN(nn.MLP(4, [3]), train_eps=False),
        gnn.RecurrentGNN(3, 2),
        gnn.PerNode(nn.Linear(2, 3)),
        gnn.SAGE(3, 2),
    )
    nn.load(model, DIRECTORY / "gnn.safetensors")
    path = gnn.Graph.from_arrays(X[:5], [[0, 1, 2, 3], [1, 2, 3, 4]], directed=False)
    assert_expected(gnn.predict(model, path, compiled=compiled), "gnn")


def test_gnn_pickle_resumes(compiled):
    model, optimizer, graph = load_pickle("gnn")
    assert_expected(gnn.predict(model, graph, compiled=compiled), "gnn")
    options = {"optimizer": optimizer, "epochs": 5, "compiled": compiled}
    gnn.fit(model, graph, {0: 0, 3: 1}, loss=nn.cross_entropy, **options)
    assert_expected(gnn.predict(model, graph), "gnn_resumed")


def test_values_pickle():
    x, y = load_pickle("values")
    y.backward()
    assert [y.data, x.grad] == pytest.approx(EXPECTED["values"], rel=1e-12)


@pytest.mark.parametrize("kind", ["vector", "fixed_point", "jit", "grad"])
def test_graphs_pickle(kind):
    """The file holds each result's data and gradients as version 1 computed them."""
    x, layer, results, mask, expected = load_pickle("graphs")
    x.grad = 0.0
    layer.zero_grad()
    results[kind].backward()
    actual = [results[kind].data, *x.grad, *layer.parameters().grad]
    np.testing.assert_allclose(actual, expected[kind], rtol=1e-9, atol=1e-12)
    assert list(mask.data) == [1, 0]


def test_objects_pickle():
    """The file holds one object of each other public type, and results that version 1 computed."""
    objects, expected = load_pickle("objects")
    for type_name, item in objects.items():
        assert type(item).__name__ == type_name and repr(item)
    graph = objects["Graph"]
    actual = [
        graph.node("a").state.data,
        objects["jit"]([1.0]).data,
        nn.predict(objects["Sequential"], [1]),
        objects["Perceptron"]([1, 2]).data,
        gnn.predict(objects["RecurrentGNN"], graph),
        objects["Readout"](graph).data,
    ]
    for result, expected_result in zip(actual, expected, strict=True):
        np.testing.assert_allclose(result, expected_result, rtol=1e-8)
