"""Training and predicting for nodes, whole graphs and pairs."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import networkx
import numpy as np
import pandas as pd
import pytest

import gnn
import nn
from autograd import Value, require
from autograd.extend import DataError
from gnn import Graph
from gnn.training.link_prediction import LinkPredictionTask, PairSpace


def make_random_graph(size, seed=0, directed=False):
    rng = np.random.default_rng(seed)
    edges = 2 * (size - 1)
    arrays = rng.normal(size=(size, 2)), rng.integers(size, size=(2, edges))
    return Graph.from_arrays(*arrays, rng.random(edges), directed=directed, duplicates="keep")


GRAPH = make_random_graph(8)
GRAPHS = [make_random_graph(size, size, size % 2 == 0) for size in (3, 1, 6, 2, 5)]


def make_encoder():
    return nn.Sequential(gnn.GCN(2, 3, nn.tanh, weighted=True), gnn.SAGE(3, 2))


def make_classifier():
    return nn.Sequential(make_encoder(), gnn.Readout("max"), nn.Linear(2, 2))


CLASSES, NUMBERS = {"loss": nn.cross_entropy}, {"loss": nn.mse}
TASKS = {
    "node classes": (make_encoder, gnn.fit, (GRAPH, {5: 0, 1: 1, 2: 1}), {3: 1, 4: 0}, CLASSES),
    "node vectors": (
        make_encoder,
        gnn.fit,
        (GRAPH, {5: [1, 2], 1: [0, 3], 2: [1, 1]}),
        None,
        NUMBERS,
    ),
    "graph classes": (
        make_classifier,
        gnn.fit,
        (GRAPHS, [0, 1, 1, 0, 1]),
        (GRAPHS[:2], [1, 0]),
        CLASSES,
    ),
    "graph vectors": (make_classifier, gnn.fit, (GRAPHS, np.eye(5, 2)), None, NUMBERS),
    "pair numbers": (
        make_encoder,
        gnn.fit_pairs,
        (GRAPH, [(0, 1), (2, 2), (7, 3)], [0.5, 2, -1]),
        ([(1, 4)], [3]),
        NUMBERS,
    ),
    "links": (make_encoder, gnn.fit_pairs, (GRAPH, GRAPH.edges[:5]), None, {}),
}


def train(task, **options):
    build, fit, data, validation, loss = TASKS[task]
    nn.manual_seed(0)
    model = build()
    optimizer = nn.Adam(model.parameters(), lr=0.05)
    history = fit(model, *data, optimizer=optimizer, validation=validation, **loss, **options)
    return model, history


@pytest.mark.parametrize("batch_size", [None, 2])
@pytest.mark.parametrize("task", TASKS)
def test_compiled_training_equals_eager(task, batch_size):
    results = []
    for compiled in (False, True):
        model, history = train(task, epochs=3, batch_size=batch_size, compiled=compiled)
        results.append(np.r_[history.loss, history.validation_loss, model.parameters().data])
    np.testing.assert_allclose(*results, atol=1e-7)


@pytest.mark.parametrize("task", TASKS)
def test_training_lowers_the_loss(task):
    losses = train(task, epochs=150)[1].loss
    assert np.mean(losses[-20:]) < 0.8 * np.mean(losses[:3])


def test_the_loss_is_of_the_labelled_nodes_alone(compiled):
    model, labels = make_encoder(), pd.Series({6: 1, 2: 0})
    logits = gnn.predict(model, GRAPH, compiled=compiled)[[6, 2]]
    expected = np.mean(np.log(np.exp(logits).sum(axis=1)) - logits[[0, 1], [1, 0]])
    options = {"optimizer": nn.SGD(model.parameters(), lr=0.1), "epochs": 1, "compiled": compiled}
    assert gnn.fit(model, GRAPH, labels, **CLASSES, **options).loss == pytest.approx([expected])


def test_predictions_are_those_of_the_model_on_each_graph(compiled):
    model = make_classifier()
    expected = [model(graph).data for graph in GRAPHS]
    with_dropout = nn.Sequential(gnn.PerNode(nn.Dropout(0.5)), model)
    np.testing.assert_allclose(gnn.predict(with_dropout, GRAPHS, compiled=compiled), expected)

    states = np.array([node.state.data for node in model[0](GRAPH).nodes])
    pairs = np.array([[0, 1], [4, 2]])
    differences = gnn.predict_pairs(
        model[0], GRAPH, pairs, score=lambda u, v: u - v, compiled=compiled
    )
    np.testing.assert_allclose(differences, states[[0, 4]] - states[[1, 2]])


def test_a_union_keeps_the_graphs_apart(compiled):
    model = make_encoder()
    expected = [node.state.data for graph in GRAPHS for node in model(graph).nodes]
    np.testing.assert_allclose(gnn.predict(model, Graph.union(GRAPHS), compiled=compiled), expected)


def test_batches_of_any_size_are_traced_once():
    model, calls = make_classifier(), []
    options = {"optimizer": nn.Adam(model.parameters()), "epochs": 4, "batch_size": 2}
    gnn.fit(lambda g: calls.append(g) or model(g), GRAPHS, [0, 1, 1, 0, 1], **CLASSES, **options)
    assert len(calls) == 1


def test_dropout_is_sampled_for_each_graph_and_each_node(compiled):
    ones = [Graph.from_arrays(np.ones(20), [], directed=True)] * 20
    weight, dropout = Value(0.0), nn.Dropout(0.5)
    options = {"optimizer": nn.SGD([weight], lr=0.0), "epochs": 1, "compiled": compiled}
    for model, variance in (
        (nn.Sequential(gnn.PerNode(dropout), gnn.Readout("mean")), 1 / 20),
        (nn.Sequential(gnn.Readout("mean"), dropout), 1),
    ):
        mean = gnn.fit(model, ones, np.zeros(20), loss=lambda o, t: o + weight, **options).loss[0]
        squared_error = gnn.fit(model, ones, np.ones(20), loss=nn.mse, **options).loss[0]
        assert 0.3 < mean < 1.7 and variance / 3 < squared_error < variance * 3


@pytest.mark.parametrize("batch_size", [None, 1])
def test_features_that_are_values_learn(batch_size, compiled):
    weights = [Value(0.0), Value(0.0)]
    graphs = [Graph.from_arrays([[weight], [1.0]], [], directed=True) for weight in weights]
    options = {"epochs": 60, "batch_size": batch_size, "compiled": compiled}
    gnn.fit(gnn.Readout(), graphs, [3, -1], **NUMBERS, optimizer=nn.SGD(weights, lr=0.4), **options)
    assert [weight.data for weight in weights] == pytest.approx([2, -2])


def test_a_layers_output_can_be_the_input(compiled):
    doubled = [gnn.PerNode(lambda h: 2 * h)(graph) for graph in GRAPHS]
    plain, twice = (gnn.predict(gnn.Readout(), g, compiled=compiled) for g in (GRAPHS, doubled))
    np.testing.assert_allclose(twice, 2 * plain)


@pytest.mark.parametrize("directed", [False, True])
def test_non_links_are_fresh_uniform_and_never_links(directed):
    graph = Graph.from_arrays(np.eye(4), [[0, 1], [1, 2]], directed=directed)
    task = LinkPredictionTask(None, PairSpace(graph), [(3, 0)] * 600, None, None, nn.mse)
    rng = np.random.default_rng(0)
    feeds = [task.make_feed(None, rng) for _ in range(2)]
    first, second = (np.c_[feed["first"].rows, feed["second"].rows][600:] for feed in feeds)
    sampled, counts = np.unique(first, axis=0, return_counts=True)
    links = {(0, 1), (1, 2), (3, 0)} | (set() if directed else {(1, 0), (2, 1), (0, 3)})
    free = {(u, v) for u in range(4) for v in range(4) if u != v} - links
    assert set(map(tuple, sampled.tolist())) == free and counts.max() < 2 * counts.min()
    assert not np.array_equal(first, second)


def test_a_complete_graph_has_no_non_link_to_sample():
    model, complete = gnn.GCN(2, 2), Graph.from_arrays(np.eye(2), [[0], [1]], directed=False)
    with pytest.raises(ValueError, match="no non-link"):
        gnn.fit_pairs(model, complete, [(0, 1)], optimizer=nn.Adam(model.parameters()), epochs=1)


def require_below_nine(graph):
    checked = gnn.PerNode(lambda h: require(h[0] < 9, h[0], "{:g} is too large") or h)
    return gnn.Readout()(checked(graph))


LARGE = Graph.from_arrays([[0, 0], [9, 0]], [], directed=True, ids="ab")


@pytest.mark.parametrize(
    ("build", "data", "options", "message"),
    [
        (make_encoder, (GRAPH, {0: 0, 99: 1}), {}, "no node 99"),
        (make_encoder, (GRAPH, {0: 0, 4: np.nan}), {}, "nan in node 4"),
        (make_encoder, (GRAPH, {0: 0, 4: "red"}), {}, "'red' in node 4"),
        (make_encoder, (GRAPH, {}), {}, "no node has a target"),
        (make_encoder, (GRAPH, [0, 1]), {}, "a dict"),
        (make_encoder, (GRAPH, {0: 0, 6: 7, 3: 1}), {"batch_size": 1}, "^node 6: .*7"),
        (
            make_encoder,
            (GRAPH, {0: 0}),
            {"validation": {1: 1, 5: 7}},
            "validation data, node 5: .*7",
        ),
        (make_encoder, (GRAPHS, [0] * 5), {}, "Readout"),
        (make_encoder, (networkx.path_graph(2), {0: 0}), {}, "got a networkx.*from_networkx"),
        (lambda: nn.Sequential(make_encoder(), nn.relu), (GRAPH, {0: 0}), {}, "in gnn.PerNode"),
        (make_classifier, (GRAPH, {0: 0}), {}, "must return a Graph"),
        (lambda: lambda graph: GRAPHS[0], (GRAPH, {0: 0}), {}, "model's own input"),
        (make_classifier, (GRAPHS, [0, 1]), {}, "5 graphs and 2 targets"),
        (make_classifier, (GRAPHS, [0, 1, 0, 7, 1]), {"batch_size": 2}, "^graph 3: .*7"),
        (make_classifier, ([GRAPH, Graph()], [0, 1]), {}, "graph 1 has no nodes"),
        (make_classifier, ([GRAPH, "C6H6"], [0, 1]), {}, "graph 1 must be a gnn.Graph, got a str"),
        (
            make_classifier,
            ([GRAPH, Graph.from_arrays([1], [], directed=True)], [0, 1]),
            {},
            "graph 1",
        ),
        (
            lambda: require_below_nine,
            ([GRAPH, LARGE], [0, 1]),
            {},
            "^graph 1: node 'b': 9 is too large",
        ),
    ],
)
def test_errors_name_the_node_or_the_graph(build, data, options, message, compiled):
    options = options | {"optimizer": nn.SGD([Value(0.0)], lr=0.1), "compiled": compiled}
    with pytest.raises((ValueError, TypeError), match=message):
        gnn.fit(build(), *data, **CLASSES, epochs=1, **options)


def test_errors_name_the_pair(compiled):
    model = make_encoder()
    options = {"optimizer": nn.Adam(model.parameters()), "epochs": 1, "compiled": compiled}
    with pytest.raises(DataError, match=r"^pair \(2, 5\): "):
        gnn.fit_pairs(model, GRAPH, [(0, 1), (2, 5)], [1, 0], loss=nn.hinge, **options)
    with pytest.raises(ValueError, match="pair 0 is .*transpose"):
        gnn.fit_pairs(model, GRAPH, [[0, 1, 2], [1, 2, 3]], **options)


def test_two_threads_share_a_graph_and_a_model_survives_pickling():
    expected = train("node classes", epochs=20)[0]
    with ThreadPoolExecutor(2) as pool:
        models = list(pool.map(lambda _: train("node classes", epochs=20)[0], range(2)))
    for model, graph in (pickle.loads(pickle.dumps((model, GRAPH))) for model in models):
        assert np.array_equal(gnn.predict(model, graph), gnn.predict(expected, GRAPH))
