"""Node targets over lists, masks, edge targets, pairs across graphs, and neighbor sampling."""

import numpy as np
import pandas as pd
import pytest

import gnn
import nn
from autograd import Value
from autograd.compiler.ir.printer import format_program
from autograd.compiler.pipeline import TracedGraph, transform_program
from gnn import Graph
from gnn.data.batching import GraphBatch
from gnn.data.sampling import NeighborSampler
from gnn.training.link_prediction import LinkPredictionTask, PairSpace
from gnn.training.loaders import NeighborLoader
from gnn.training.tasks import NodeLevelTask


def make_graph(size, edge_count=None, directed=False):
    rng, edge_count = np.random.default_rng(size), edge_count or 2 * (size - 1)
    arrays = rng.normal(size=(size, 2)), rng.integers(size, size=(2, edge_count))
    return Graph.from_arrays(*arrays, rng.random(edge_count), directed=directed, duplicates="keep")


GRAPH, GRAPHS = make_graph(8), [make_graph(size) for size in (3, 1, 5, 2)]
LABELS = np.arange(8) % 2
PATH = Graph.from_arrays(
    np.eye(4, 2), [[0, 1, 2], [1, 2, 3]], [1, 2, 3], directed=False, ids="abcd"
)


class EdgeLayer(gnn.MessagePassing):
    """Uses an edge state and a graph-wide context, so any mix-up of graphs changes the result."""

    def __init__(self):
        super().__init__("mean", self_loops=True)
        self.linear = nn.Linear(4, 2)

    def prepare(self, graph):
        mean = gnn.Readout("mean")(graph)
        return gnn.PerNode(lambda h: h + mean)(graph)

    def update_edge(self, edge):
        return self.linear([*edge.source.state, *edge.target.features]).tanh()

    def message(self, edge):
        return edge.state


def train(fit, *data, make_model=EdgeLayer, epochs=2, **options):
    """Return the losses and the final weights as one array."""
    nn.manual_seed(0)
    model = make_model()
    history = fit(
        model, *data, optimizer=nn.SGD(model.parameters(), lr=0.1), epochs=epochs, **options
    )
    return np.r_[history.loss, history.validation_loss, model.parameters().data]


def make_labels(counts):
    return [np.arange(count) % 2 for count in counts]


PAIRS = [[(0, 1), (2, 0)], [], [(4, 1)], [(1, 0)]]
COMPLEXES = [(GRAPHS[0], GRAPHS[2]), (GRAPHS[3], GRAPHS[0]), (GRAPHS[1], GRAPHS[3])]
CONTACTS = [[(0, 4), (2, 1)], [(1, 2)], [(0, 0)]]
CLASSES = {"loss": nn.cross_entropy}
TASKS = {
    "nodes of a list": (gnn.fit, GRAPHS, make_labels([3, 1, 5, 2]), CLASSES),
    "dicts for a list": (gnn.fit, GRAPHS, [{2: 1}, {}, {0: 0, 4: 1}, {1: 0}], CLASSES),
    "edges": (
        gnn.fit_edges,
        GRAPH,
        np.arange(14) % 2,
        CLASSES | {"validation_edges": GRAPH.edges[:2]},
    ),
    "edges of a list": (gnn.fit_edges, GRAPHS, make_labels([4, 0, 8, 2]), CLASSES),
    "pairs of a list": (gnn.fit_pairs, GRAPHS, PAIRS, {"targets": [[1, 0], [], [0], [1]]}),
    "links of two graphs": (gnn.fit_pairs, COMPLEXES[0], CONTACTS[0], {"validation": [(1, 1)]}),
    "links of a list of two": (
        gnn.fit_pairs,
        COMPLEXES,
        CONTACTS,
        {"validation": (COMPLEXES[1:], CONTACTS[1:], [[1], [0]])},
    ),
}


@pytest.mark.parametrize("task", TASKS)
def test_compiled_mini_batches_equal_eager(task):
    *data, options = TASKS[task]
    results = [train(*data, batch_size=2, compiled=x, **options) for x in (False, True)]
    np.testing.assert_allclose(*results, atol=1e-9)


def test_a_list_trains_as_its_union_does(compiled):
    labels, options = make_labels([3, 1, 5, 2]), CLASSES | {"compiled": compiled}
    expected = train(gnn.fit, Graph.union(GRAPHS), np.concatenate(labels), **options)
    np.testing.assert_allclose(train(gnn.fit, GRAPHS, labels, **options), expected)


def test_a_step_runs_only_the_graphs_of_its_batch():
    layer, sizes = EdgeLayer(), []
    options = {"optimizer": nn.Adam(layer.parameters()), "epochs": 1, "compiled": False} | CLASSES
    labels = make_labels([3, 1, 5, 2])
    gnn.fit(
        lambda g: sizes.append(len(g.nodes)) or layer(g), GRAPHS, labels, batch_size=1, **options
    )
    assert sorted(sizes) == [1, 2, 3, 5]


def test_predictions_for_a_list_are_those_of_each_graph(compiled):
    model = EdgeLayer()
    outputs = [model(graph) for graph in GRAPHS]
    states = [np.array([node.state.data for node in graph.nodes]) for graph in outputs]
    for actual, expected in zip(gnn.predict(model, GRAPHS, compiled=compiled), states, strict=True):
        np.testing.assert_allclose(actual, expected)
    for actual, graph in zip(gnn.predict_edges(model, GRAPHS, compiled=compiled), outputs):
        expected = [(edge.state.data + edge.reverse.state.data) / 2 for edge in graph.edges]
        np.testing.assert_allclose(actual, np.reshape(expected, (-1, 2)))
    scores = gnn.predict_pairs(model, COMPLEXES, CONTACTS, compiled=compiled)
    np.testing.assert_allclose(
        scores[0], [states[0][0] @ states[2][4], states[0][2] @ states[2][1]]
    )
    np.testing.assert_allclose(scores[1], [states[3][1] @ states[0][2]])


def test_vector_targets_as_long_as_the_graphs_are_for_whole_graphs(compiled):
    options = {"make_model": lambda: nn.Sequential(gnn.GCN(2, 2), gnn.Readout()), "loss": nn.mse}
    targets, pair = [[1.0, 2.0]], GRAPHS[3]
    nn.manual_seed(0)
    expected = np.mean((options["make_model"]()(pair).data - targets) ** 2)
    assert train(gnn.fit, [pair], targets, compiled=compiled, **options)[0] == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    "selection",
    [
        {"nodes": np.array([True, False, True, False]), "validation_nodes": [False] * 3 + [True]},
        {"nodes": ["a", "c"], "validation_nodes": {"d"}},
        {"nodes": pd.Series([True, True, False], list("cab")), "validation_nodes": PATH.nodes[3:]},
    ],
)
def test_masks_and_ids_select_rows_of_the_targets(selection, compiled):
    options = CLASSES | {"compiled": compiled}
    expected = train(gnn.fit, PATH, {"a": 1, "c": 0}, validation={"d": 1}, **options)
    actual = train(gnn.fit, PATH, np.array([1, np.nan, 0, 1]), **selection, **options)
    np.testing.assert_allclose(actual, expected)


def test_validation_nodes_are_left_out_of_training():
    expected = train(gnn.fit, PATH, {"a": 1, "b": 0, "c": 0}, validation={"d": 1}, **CLASSES)
    actual = train(gnn.fit, PATH, [1, 0, 0, 1], validation_nodes=["d"], **CLASSES)
    np.testing.assert_allclose(actual, expected)


def test_edge_targets_by_mask_by_pair_and_by_edge_agree():
    expected = train(gnn.fit_edges, PATH, [1, None, 0], edges=[True, False, True], **CLASSES)
    for targets in ({("b", "a"): 1, ("c", "d"): 0}, {PATH.edges[0].reverse: 1, PATH.edges[2]: 0}):
        np.testing.assert_allclose(train(gnn.fit_edges, PATH, targets, **CLASSES), expected)


@pytest.mark.parametrize("columns", [["source", "target"], ["u", "v"]])
@pytest.mark.parametrize("index", [False, True])
def test_pairs_from_itertuples(columns, index):
    table = pd.DataFrame([("a", "c"), ("d", "d")], columns=columns)
    for pairs in (table, table.itertuples(index=index)):
        assert gnn.predict_pairs(lambda g: g, PATH, pairs, compiled=False).tolist() == [0, 0]
    expected = train(gnn.fit_pairs, PATH, [("a", "c"), ("d", "d")], compiled=False)
    assert (
        train(gnn.fit_pairs, PATH, table.itertuples(index=index), compiled=False) == expected
    ).all()


def test_non_links_stay_between_the_two_graphs_of_their_item():
    links = [[(0, 4), (2, 1)] * 200, [(1, 2)] * 200, []]
    task = LinkPredictionTask(None, PairSpace(COMPLEXES), links, None, None, nn.mse)
    feed = task.make_feed(None, np.random.default_rng(0))
    sampled = set(zip(feed["first"].rows[600:].tolist(), feed["second"].rows[600:].tolist()))
    expected = {(u, 3 + v) for u in range(3) for v in range(5) if (u, v) not in links[0]}
    expected |= {(8 + u, 10 + v) for u in range(2) for v in range(3) if (u, v) != (1, 2)}
    assert sampled == expected


LINKS, Y = [("a", "b"), ("b", "c")], [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("fit", "data", "options", "message"),
    [
        (gnn.fit, (PATH, Y), {"nodes": [True, False]}, "mask nodes has 2 entries"),
        (gnn.fit, (GRAPH, LABELS), {"nodes": LABELS}, "twice. For a mask, pass booleans"),
        (gnn.fit, (PATH, Y), {"nodes": ["a", "z"]}, "no node 'z'"),
        (gnn.fit, (PATH, Y), {"nodes": 3}, "nodes must be a boolean mask"),
        (gnn.fit, (PATH, Y), {"nodes": []}, "no node has a target"),
        (gnn.fit, (PATH, Y), {"validation_nodes": [False] * 4}, "no node has a target"),
        (gnn.fit, (PATH, {"a": 0}), {"nodes": ["b"]}, "node 'b' is selected, but has no target"),
        (gnn.fit, (PATH, Y), {"nodes": ["a", "b"], "validation_nodes": ["b"]}, "'b' is in both"),
        (gnn.fit, (PATH, Y), {"validation": {"a": 0}, "validation_nodes": ["b"]}, "not both"),
        (gnn.fit, (GRAPHS, make_labels([3, 1, 4, 2])), {}, "graph 2: .* 5 nodes, got 4 rows"),
        (gnn.fit, (GRAPHS[:2], [[0, 1, np.nan], [0]]), {}, "nan in graph 0: node 2"),
        (gnn.fit, (GRAPHS[:2], [[0, 1, 0], [7]]), {}, "^graph 1: node 0: .*7"),
        (gnn.fit, (GRAPHS[:1], [[0, 1, 0]]), {"num_neighbors": [2]}, "samples from one graph"),
        (gnn.fit, (PATH, Y), {"num_neighbors": 10}, r"list .*\[10, 10\]"),
        (gnn.fit, (PATH, Y), {"num_neighbors": [2, 0]}, "must be positive"),
        (gnn.fit, (PATH, Y), {"num_neighbors": [2.5]}, r"num_neighbors\[0\] must be an integer"),
        (gnn.fit, (PATH, Y), {"num_neighbors": [2]}, "a Readout needs parts of the graph"),
        (gnn.fit_edges, (PATH, Y), {}, "3 edges, got 4 rows"),
        (gnn.fit_edges, (PATH, {("a", "c"): 1}), {}, "0 edges 'a' → 'c'"),
        (gnn.fit_edges, (PATH, {("a", "b"): 1, ("b", "a"): 0}), {}, "in targets twice"),
        (gnn.fit_edges, (PATH, [0, 7, 0]), {}, "^edge 'b' → 'c': .*7"),
        (gnn.fit_pairs, (GRAPHS, PAIRS[:2]), {}, "4 graphs and 2 lists of pairs"),
        (gnn.fit_pairs, (COMPLEXES, [[(4, 0)], [], []]), {}, "graph 0: the graph has no node 4"),
        (gnn.fit_pairs, (PATH, LINKS), {"validation": [("d", "c")]}, "are edges of the graph"),
        (gnn.fit_pairs, (PATH, LINKS, [1, 1]), {"validation": [("d", "c")]}, "are edges of"),
        (gnn.fit_pairs, (PATH, LINKS), {"validation": ([("c", "d")], [1])}, "are edges of"),
        (gnn.fit_pairs, (PATH, LINKS, [1, 1]), {"validation": ([("c", "d")], [1])}, "are edges of"),
        (gnn.fit_pairs, (PATH, [("a", "d")]), {"validation": [("d", "a")]}, "are training links"),
    ],
)
def test_bad_input_raises_before_any_weight_changes(fit, data, options, message, compiled):
    model = EdgeLayer()
    before, loss = model.parameters().data, {} if fit is gnn.fit_pairs else CLASSES
    options = options | loss | {"optimizer": nn.SGD(model.parameters(), lr=0.1), "epochs": 1}
    with pytest.raises((ValueError, TypeError), match=message):
        fit(model, *data, compiled=compiled, **options)
    assert (model.parameters().data == before).all()


def test_targets_that_are_not_adjacency_may_be_validated_on_edges():
    validation = [("c", "d")], [2.5]
    assert len(train(gnn.fit_pairs, PATH, LINKS, [3, 4], loss=nn.mse, validation=validation)) == 14


class SkipModel(nn.Module):
    def __init__(self):
        self.edge_layer = EdgeLayer()
        self.edge_layer.prepare = lambda graph: graph  # a sample has no Readout
        self.gin = gnn.GIN(nn.Linear(2, 2))

    def forward(self, graph):
        hidden = self.edge_layer(graph)
        weighted = hidden.map_edges(lambda edge: edge.state * edge.target.state + edge.source.state)
        mixed = hidden.replace(state=weighted.aggregate("max", 2))
        return gnn.PerNode(lambda a, b, x: a * b + x)(self.gin(mixed), hidden, graph)


SAMPLED_MODELS = {
    "GCN": lambda: nn.Sequential(gnn.GCN(2, 3, nn.tanh), gnn.GCN(3, 2, weighted=True)),
    "three layers with edge states and a skip connection": SkipModel,
    "GAT and SAGE": lambda: nn.Sequential(gnn.GAT(2, 2), gnn.SAGE(2, 2)),
}


@pytest.mark.parametrize("name", SAMPLED_MODELS)
def test_sampling_every_neighbor_equals_the_whole_graph(name, compiled):
    graph = make_graph(30, 45, directed=name != "GCN")
    options = {"make_model": SAMPLED_MODELS[name], "batch_size": 2, "epochs": 1} | CLASSES
    options |= {"nodes": [0, 5, 9], "validation_nodes": [3], "compiled": compiled}
    expected = train(gnn.fit, graph, np.arange(30) % 2, **options)
    actual = train(gnn.fit, graph, np.arange(30) % 2, num_neighbors=[-1, 100, -1], **options)
    np.testing.assert_allclose(actual, expected)


@pytest.mark.parametrize("fit", [gnn.fit, gnn.fit_pairs])
def test_sampled_training_compiled_equals_eager(fit):
    data, loss = ((LABELS,), CLASSES) if fit is gnn.fit else (([(0, 1), (2, 3), (4, 5)],), {})
    options = {"make_model": SAMPLED_MODELS["GCN"], "num_neighbors": [2, 1], "batch_size": 2} | loss
    results = [train(fit, GRAPH, *data, compiled=x, **options) for x in (False, True)]
    np.testing.assert_allclose(*results, atol=1e-9)


def make_star(leaf_count):
    edge_index = [range(1, leaf_count + 1), [0] * leaf_count]
    return Graph.from_arrays(np.ones(leaf_count + 1), edge_index, directed=True)


def test_neighbors_are_sampled_uniformly_without_replacement():
    storage, rng = make_star(6).storage, np.random.default_rng(0)
    sampler = NeighborSampler(storage, storage, [3])
    samples = [sampler.sample(np.array([0]), rng)[0].select_rows("nodes") for _ in range(2000)]
    subsets, counts = np.unique(np.sort(samples, axis=1), axis=0, return_counts=True)
    assert subsets.shape == (20, 4) and 65 < counts.min() <= counts.max() < 135


@pytest.mark.parametrize(
    "make_layer", [gnn.MessagePassing, lambda: gnn.GCN(1, 1), lambda: gnn.GAT(1, 1)]
)
def test_a_sampled_sum_estimates_the_whole_sum(make_layer, compiled):
    layer, star, offset = make_layer(), make_star(50), Value(0.0)
    options = {"optimizer": nn.SGD([offset], lr=0.0), "epochs": 1, "compiled": compiled}
    history = gnn.fit(
        layer, star, {0: 0}, loss=lambda h, _: h + offset, num_neighbors=[5], **options
    )
    assert history.loss[0] == pytest.approx(gnn.predict(layer, star, compiled=False)[0, 0])


def test_an_epoch_of_graph_batches_is_one_feed_and_equals_separate_feeds(monkeypatch):
    graphs = [make_graph(size) for size in [1, 1, 1, 40, 2, 7, 3] * 3]  # some batches have no edge
    options = {"make_model": lambda: nn.Sequential(gnn.SAGE(2, 2), gnn.Readout("max"))} | CLASSES
    batches, create_batch = [], GraphBatch.__init__
    monkeypatch.setattr(GraphBatch, "__init__", lambda *x: batches.append(x) or create_batch(*x))
    actual = train(gnn.fit, graphs, np.arange(21) % 2, batch_size=2, **options)
    assert len(batches) == 2
    expected = train(gnn.fit, graphs, np.arange(21) % 2, batch_size=2, compiled=False, **options)
    np.testing.assert_allclose(actual, expected)


def test_an_epochs_loss_and_metrics_weigh_all_nodes_equally(compiled):
    model, labels = EdgeLayer(), make_labels([3, 1, 5, 2])
    options = {"optimizer": nn.SGD(model.parameters(), lr=0.0), "epochs": 1, "compiled": compiled}
    options |= CLASSES | {"metrics": ["accuracy"]}
    full, batched = (gnn.fit(model, GRAPHS, labels, batch_size=n, **options) for n in (None, 1))
    assert batched.loss == pytest.approx(full.loss)
    assert batched.metrics["accuracy"] == pytest.approx(full.metrics["accuracy"])


def test_batch_norm_takes_its_statistics_over_the_nodes_of_a_batch():
    def make_model():
        return nn.Sequential(gnn.GCN(2, 2), gnn.PerNode(nn.BatchNorm(2)), gnn.Readout("max"))

    options = {"make_model": make_model, "batch_size": 2} | CLASSES
    results = [train(gnn.fit, GRAPHS, [0, 1, 1, 0], compiled=x, **options) for x in (False, True)]
    np.testing.assert_allclose(*results, atol=1e-9)


def test_sampled_layers_are_computed_only_up_to_the_hop_that_reads_them():
    task = NodeLevelTask(
        nn.Sequential(gnn.SAGE(2, 8), gnn.SAGE(8, 8)),
        NeighborLoader(GRAPH, [2, 2]),
        np.arange(2),
        np.zeros((2, 8)),
        nn.mse,
    )
    feed = task.make_feed(None, np.random.default_rng(0))
    traced = TracedGraph(lambda feed: task.compute_means(feed, [nn.mse]), feed, None)
    lines = format_program(transform_program(traced).get_output()).splitlines()
    axes = [line.split("[")[1].split(" ×")[0] for line in lines if "matmul" in line]
    assert axes == ["nodes at hop 1"] * 2 + ["nodes at hop 0"] * 2


@pytest.mark.parametrize(
    ("make_model", "message"),
    [
        (SAMPLED_MODELS["GCN"], "a count for each layer"),
        (lambda: gnn.RecurrentGNN(2, 2, 1), "whole"),
    ],
)
def test_a_model_that_reaches_beyond_the_sample_raises(make_model, message, compiled):
    options = {"make_model": make_model, "num_neighbors": [5], "compiled": compiled} | CLASSES
    with pytest.raises(ValueError, match=message):
        train(gnn.fit, GRAPH, LABELS, **options)
