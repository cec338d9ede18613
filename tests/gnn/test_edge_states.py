"""Edge states, the aggregations, the hooks' names, and readouts of unions."""

import numpy as np
import pytest

import gnn
import nn
from autograd import Value
from gnn import Graph
from gnn.testing import check_layer

PATH = Graph.from_arrays([1.0, 2.0, 4.0], [[0, 1], [1, 2]], [10.0, 20.0], directed=False)


class SendEdgeState(gnn.MessagePassing):
    def message(self, edge):
        return edge.state


class AddSource(SendEdgeState):
    def update_edge(self, edge):
        return edge.state + edge.source.state


class DirectedBonds(gnn.MessagePassing):
    """h′(u → v) = tanh(W [h(u), h(u → v) − h(v → u), x(v)]), which reads both directions."""

    def __init__(self, node_width, edge_width, **options):
        super().__init__(message_size=2, **options)
        self.linear = nn.Linear(node_width + edge_width + 1, 2)

    def update_edge(self, edge):
        reverse = edge.reverse
        difference = reverse.reverse.state - 2 * reverse.state
        return self.linear([*reverse.target.state, *difference, reverse.source.features[0]]).tanh()

    def message(self, edge):
        return edge.state * edge.reverse.state


def test_message_and_later_layers_see_the_updated_edge(compiled):
    assert gnn.predict(AddSource(), PATH, compiled=compiled).tolist() == [[12], [11 + 24], [22]]
    model = nn.Sequential(AddSource(), gnn.GAT(1, 1), gnn.GCN(1, 1, weighted=True), SendEdgeState())
    assert gnn.predict(model, PATH, compiled=compiled).tolist() == [[12], [11 + 24], [22]]


@pytest.mark.parametrize("self_loops", [False, True])
def test_edge_states_set_in_prepare_are_kept(self_loops, compiled):
    class Doubles(gnn.MessagePassing):
        def prepare(self, graph):
            return graph.map_edges(lambda edge: 2 * edge.state)

    graph = Graph.from_arrays(np.eye(2), [[0, 0, 0], [1, 0, 0]], [3, 5, 1], directed=True)
    model = nn.Sequential(Doubles(self_loops=self_loops), SendEdgeState())
    assert gnn.predict(model, graph, compiled=compiled).tolist() == [[12], [6]]


def test_the_reverse_edge_has_the_other_directions_state(compiled):
    class SendReverse(gnn.MessagePassing):
        def message(self, edge):
            return edge.reverse.state

    model = nn.Sequential(AddSource(), SendReverse())
    assert gnn.predict(model, PATH, compiled=compiled).tolist() == [[11], [12 + 22], [24]]
    directed = Graph.from_arrays(np.eye(2), [[0], [1]], [1.0], directed=True)
    with pytest.raises(ValueError, match="edge 0 → 1 is directed"):
        gnn.predict(SendReverse(), directed, compiled=compiled)


def test_layers_with_edge_states_pass_check_layer():
    second = DirectedBonds(2, 2, self_loops=True, aggregate=["min", "std"])
    check_layer(nn.Sequential(DirectedBonds(1, 1), second), 1, 1, examples=5)


def test_check_layer_catches_faults_in_edge_states_alone():
    with pytest.raises(AssertionError, match="depends on the order"):
        check_layer(lambda g: g.map_edges(lambda edge: edge.source.id), 1, 0, compiled=False)
    with pytest.raises(AssertionError, match=r"edges\[0\].features"):
        check_layer(lambda g: g.map_edges(lambda edge: edge.state * edge.state.detach()), 1, 1)


def test_edge_states_keep_their_width_in_a_graph_with_no_edges(compiled):
    class Widens(gnn.MessagePassing):
        def update_edge(self, edge):
            return [*edge.source.state, *edge.target.state, 1.0]

    graph = Graph.from_arrays([5.0], [], directed=False)
    for self_loops, expected in ((False, 0), (True, 1)):
        model = nn.Sequential(Widens(), SendEdgeState(self_loops=self_loops))
        assert gnn.predict(model, graph, compiled=compiled).tolist() == [[expected] * 3]


def test_aggregations_equal_numpy(compiled):
    names = ["sum", "mean", "max", "min", "std"]
    x = np.random.default_rng(0).normal(size=(4, 2)) + [0, 1e8]
    graph = Graph.from_arrays(x, [[0, 1, 2, 0], [3, 3, 3, 1]], directed=True)
    expected = np.zeros((4, 10))
    for node, messages in ((3, x[:3]), (1, x[:1])):
        expected[node] = np.concatenate([getattr(np, name)(messages, axis=0) for name in names])
    result = gnn.predict(gnn.MessagePassing(names), graph, compiled=compiled)
    np.testing.assert_allclose(result, expected)
    result = gnn.predict(gnn.Readout(names), [graph], compiled=compiled)
    np.testing.assert_allclose(
        result[0], np.concatenate([getattr(np, f)(x, axis=0) for f in names])
    )


@pytest.mark.filterwarnings("ignore")
def test_aggregations_equal_pytorch_geometric():
    torch, pyg = pytest.importorskip("torch"), pytest.importorskip("torch_geometric.nn")
    rng, names = np.random.default_rng(0), ["min", "std", "mean"]
    x, edge_index = rng.normal(size=(9, 3)), rng.integers(8, size=(2, 30))
    expected = pyg.SimpleConv(aggr=names)(torch.tensor(x), torch.tensor(edge_index))
    result = gnn.predict(gnn.MessagePassing(names), Graph.from_arrays(x, edge_index, directed=True))
    np.testing.assert_allclose(result, expected, atol=1e-9)


@pytest.mark.parametrize("aggregate", ["median", [], ["sum", "avg"], sum])
def test_an_unknown_aggregation_raises(aggregate):
    for layer_class in (gnn.MessagePassing, gnn.Readout):
        with pytest.raises(ValueError, match="aggregate must be one of"):
            layer_class(aggregate)


def test_options_may_be_class_attributes(compiled):
    class Mean(gnn.MessagePassing):
        aggregate, self_loops = "mean", True

    result = gnn.predict(Mean(), PATH, compiled=compiled)
    np.testing.assert_allclose(result[:, 0], [3 / 2, 7 / 3, 3])
    assert gnn.predict(Mean("max"), PATH, compiled=compiled).tolist() == [[2], [4], [4]]


@pytest.mark.parametrize("name", ["messages", "mesage", "updates", "update_edges", "edge_update"])
def test_a_misspelled_hook_raises(name, compiled):
    layer = type("Layer", (gnn.MessagePassing,), {name: lambda self, edge: 0.0})()
    with pytest.raises(TypeError, match=rf"defines {name}\(\), which is never called"):
        gnn.predict(layer, PATH, compiled=compiled)


def test_a_helper_with_a_similar_name_is_allowed():
    class Layer(gnn.MessagePassing):
        def messages(self, incoming):
            return 2 * incoming

        def update(self, node, incoming):
            return self.messages(incoming)

    assert Layer()(PATH).node(0).state.data.tolist() == [4]


@pytest.mark.parametrize("convert", [float, Value])
def test_parallel_self_loops_add_up_in_any_order(convert, compiled):
    layer, results = gnn.GCN(2, 2, weighted=True), []
    for loops in ([5, 1], [1, 5], [6]):
        edge_index = [[0] * len(loops) + [0], [0] * len(loops) + [1]]
        weights = [[convert(weight)] for weight in [*loops, 2]]
        graph = Graph.from_arrays(np.eye(2), edge_index, weights, directed=False, duplicates="keep")
        results.append(gnn.predict(layer, graph, compiled=compiled))
    np.testing.assert_allclose(results[:2], [results[2]] * 2)


def subtract_mean(graph):
    mean = gnn.Readout("mean")(graph)
    graph = graph.map_edges(lambda edge: edge.source.state * edge.target.state * mean)
    return gnn.PerNode(lambda h: h - mean)(graph)


def test_a_union_has_one_readout_for_each_member(compiled):
    pair = Graph.from_arrays([10.0, 30.0], [[0], [1]], [1.0], directed=False)
    union = Graph.union([Graph.union([pair, PATH]), pair])
    assert gnn.predict(gnn.Readout(), union, compiled=compiled).tolist() == [[40], [7], [40]]
    expected = [-10, 10, 1 - 7 / 3, 2 - 7 / 3, 4 - 7 / 3, -10, 10]
    np.testing.assert_allclose(gnn.predict(subtract_mean, union, compiled=compiled)[:, 0], expected)
    edges = gnn.predict_edges(subtract_mean, union, compiled=compiled)
    np.testing.assert_allclose(edges[:, 0], [6000, 14 / 3, 56 / 3, 6000])
    influence = gnn.influence(subtract_mean, union, (1, 0), compiled=compiled)
    assert influence.nodes == {(1, 0): 0.5, (1, 1): 0.5}
    with pytest.raises(ValueError, match="union of 3 graphs has a readout for each"):
        subtract_mean(union)


@pytest.mark.parametrize("batch_size", [None, 1])
def test_dropout_in_the_first_message_is_sampled_for_each_edge(batch_size, compiled):
    class DropsMessages(gnn.MessagePassing):
        def __init__(self):
            self.dropout = nn.Dropout(0.5)

        def message(self, edge):
            return self.dropout(edge.source.state)

    star = Graph.from_arrays(np.ones(200), [range(200), [0] * 200], directed=True)
    model, weight = nn.Sequential(DropsMessages(), gnn.Readout("mean")), Value(0.0)
    options = {"optimizer": nn.SGD([weight], lr=0.0), "batch_size": batch_size, "epochs": 1}
    options |= {"loss": lambda output, target: nn.mse(output, target) + weight}
    assert gnn.fit(model, [star] * 2, [1, 1], compiled=compiled, **options).loss[0] < 0.1


@pytest.mark.filterwarnings("ignore")
def test_gin_loads_a_fixed_eps_from_pytorch_geometric():
    torch, pyg = pytest.importorskip("torch"), pytest.importorskip("torch_geometric.nn")
    reference = pyg.GINConv(torch.nn.Linear(1, 2), eps=0.25).double()
    layer = gnn.GIN(nn.Linear(1, 2), train_eps=False)
    layer.load_state_dict(reference.state_dict())
    expected = reference(PATH.to_pyg().x.double(), PATH.to_pyg().edge_index).detach()
    np.testing.assert_allclose(gnn.predict(layer, PATH), expected)
    assert len(layer.parameters()) == 4 and layer.state_dict()["eps"].tolist() == [0.25]


def test_a_subclass_of_a_standard_layer_may_set_its_aggregation(compiled):
    class MaxSAGE(gnn.SAGE):
        aggregate = "max"

    layer, graph = MaxSAGE(2, 1), Graph.from_arrays(np.eye(3, 2), [[0, 1], [2, 2]], directed=True)
    layer.load_state_dict({"lin_l.weight": [[2, 3]], "lin_l.bias": [0], "lin_r.weight": [[0, 0]]})
    assert gnn.predict(layer, graph, compiled=compiled)[2, 0] == 2 + 3
