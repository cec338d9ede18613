"""Building graphs, looking at them, and loading them from arrays and NetworkX."""

import copy
import pickle
import tracemalloc

import networkx
import numpy as np
import pytest
import scipy.sparse

import gnn
import nn
from autograd import Value
from gnn import Graph


def list_endpoints(edges):
    return [(edge.source.id, edge.target.id) for edge in edges]


def make_pair():
    graph = Graph()
    graph.add_node("ann", [1.0, 0.0])
    graph.add_node("bo", [0.0, 1.0])
    graph.add_edge("ann", "bo", [7.0])
    return graph


def test_views_of_an_undirected_graph():
    graph = make_pair()
    loop, isolated = graph.add_edge("bo", "bo", 2.0), graph.add_node((1, None), [5, 6])
    ann, bo, _ = graph.nodes
    assert [node.id for node in graph.nodes] == ["ann", "bo", (1, None)]
    assert list_endpoints(graph.edges) == [("ann", "bo"), ("bo", "bo")]
    assert [edge.is_loop for edge in graph.edges] == [False, True] and graph.edges[-1] == loop
    assert [(n.in_degree, n.out_degree) for n in graph.nodes] == [(1, 1), (2, 2), (0, 0)]
    assert (ann.neighbors, bo.neighbors, isolated.neighbors) == ([bo], [ann, bo], [])
    assert list_endpoints(ann.edges) == [("bo", "ann")] and ann.edges[0] == graph.edges[0]
    assert ann.state == ann.features and isolated.features.data.tolist() == [5, 6]
    assert "ann" in graph and "cy" not in graph


def test_views_of_a_directed_graph():
    graph = Graph.from_arrays(np.zeros((3, 1)), [[0, 0, 1], [1, 1, 2]], directed=True)
    assert [(n.in_degree, n.out_degree) for n in graph.nodes] == [(0, 2), (2, 1), (1, 0)]
    assert [[u.id for u in node.neighbors] for node in graph.nodes] == [[], [0], [1]]
    assert len(graph.node(1).edges) == 2


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda g: g.add_edge("ann", "cy", [1.0]), "no node 'cy'"),
        (lambda g: g.add_edge("Ann ", "bo", [1.0]), "Did you mean the id 'ann'"),
        (lambda g: g.add_node("bo", [1.0, 2.0]), "already has a node 'bo'"),
        (lambda g: g.add_node("cy", [1.0]), "node 'cy' has 1 features.* have 2"),
        (lambda g: g.add_node("cy", [1.0, np.nan]), "nan in node 'cy', column 1"),
        (lambda g: g.add_node("cy", [1.0, "2"]), "'2' in node 'cy'"),
        (lambda g: g.add_node(float("nan"), [1.0, 2.0]), "cannot be an id"),
        (lambda g: g.add_edge("bo", "ann"), "edge 'bo' → 'ann' has 0 features"),
    ],
)
def test_a_bad_edit_is_named_and_changes_nothing(edit, message):
    graph = make_pair()
    with pytest.raises(ValueError, match=message):
        edit(graph)
    graph.add_node("cy", [2.0, 2.0])
    assert list_endpoints(graph.edges) == [("ann", "bo")]
    assert [node.features.data.tolist() for node in graph.nodes] == [[1, 0], [0, 1], [2, 2]]


def test_an_edit_reaches_later_calls_and_not_earlier_outputs(compiled):
    graph, layer = make_pair(), gnn.MessagePassing("sum")
    earlier = layer(graph)
    assert gnn.predict(layer, graph, compiled=compiled).tolist() == [[0, 1], [1, 0]]
    graph.add_node("cy", [5.0, 5.0])
    graph.add_edge("cy", "ann", [1.0])
    assert gnn.predict(layer, graph, compiled=compiled).tolist() == [[5, 6], [1, 0], [1, 0]]
    assert (len(earlier.nodes), earlier.node("ann").in_degree, "cy" in earlier) == (2, 1, False)
    assert gnn.predict(layer, earlier, compiled=compiled).tolist() == [[1, 0], [0, 1]]
    with pytest.raises(ValueError, match="cannot grow"):
        earlier.add_node("di", [0.0, 0.0])


@pytest.mark.parametrize(
    "cisolated", [copy.copy, copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))]
)
def test_copies_are_edited_independently(cisolated):
    graph = make_pair()
    other = cisolated(graph)
    assert graph.add_node("cy", [3, 3]).features == [3, 3]
    assert other.add_node("cy", [4, 4]).features == [4, 4]
    assert graph.node("cy").features == [3, 3]


def test_gradients_reach_the_features_that_were_read_before_an_edit():
    graph = make_pair()
    feature, weight = graph.node("ann").features[0], graph.edges[0].features[0]
    graph.add_node("cy", [0.0, 0.0])

    class Weighted(gnn.MessagePassing):
        def message(self, edge):
            return edge.source.state * edge.features[0]

    out = Weighted(self_loops=True)(graph)
    (out.node("bo").state[0] + out.node("ann").state[1]).backward()
    assert (feature.grad, weight.grad) == (7, 2)  # the edge was used in both directions


def test_features_given_as_numbers_are_read_only_and_values_are_live(compiled):
    x = np.array([[1.0], [2.0]])
    graph = Graph.from_arrays(x, [], directed=False)
    x[0] = 9.0
    with pytest.raises(AttributeError, match="pass a Value"):
        graph.node(0).features[0].data = 3.0
    live = Value(3.0)
    graph.add_node(2, [live])
    assert gnn.predict(lambda g: g, graph, compiled=compiled).tolist() == [[1], [2], [3]]
    live.data = 4.0
    assert gnn.predict(lambda g: g, graph, compiled=compiled).tolist() == [[1], [2], [4]]


def test_growing_copies_the_arrays_only_a_logarithmic_number_of_times():
    graph, buffers = Graph(), []
    for k in range(2000):
        graph.add_node(k, [k])
        assert graph.add_edge(k, k // 2, [k]).source.features == [k]
        buffers.append((graph.storage.features.base, graph.storage.arcs.base))
    assert len({tuple(map(id, both)) for both in buffers}) < 30


def test_with_self_loops_leaves_one_loop_at_each_node():
    index, weights = [[0, 0, 0], [0, 1, 0]], [2.0, 3.0, 4.0]
    looped = Graph.from_arrays(np.eye(2), index, weights, directed=True).with_self_loops()
    for graph in (looped, looped.with_self_loops()):
        assert list_endpoints(graph.edges) == [(0, 1), (0, 0), (1, 1)]
        assert [edge.features[0].data for edge in graph.edges] == [3, 2 + 4, 1]


def test_neighborhood_is_what_can_reach_the_node():
    index = [[0, 1, 2, 3], [1, 2, 3, 4]]
    chain = Graph.from_arrays(np.arange(5), index, np.arange(4), directed=True, ids="abcde")
    part = gnn.PerNode(lambda h: 10 * h)(chain).neighborhood("d", 2)
    assert list_endpoints(part.edges) == [("b", "c"), ("c", "d")]
    assert [edge.features[0].data for edge in part.edges] == [1, 2]
    assert [node.state[0].data for node in part.nodes] == [10, 20, 30]
    assert [node.id for node in chain.neighborhood("d", 0).nodes] == ["d"]
    assert len(chain.neighborhood("d", 10**12).nodes) == 4


def test_from_networkx_keeps_ids_order_and_features():
    source = networkx.Graph()
    for id in (30, 10, 20):
        source.add_node(id, size=id / 10, position=[id, -id])
    source.add_edge(20, 30, weight=2.5)
    graph = Graph.from_networkx(source, features=["size", "position"], edge_features="weight")
    assert [node.id for node in graph.nodes] == [30, 10, 20]
    assert graph.node(10).features == [1, 10, -10] and graph.edges[0].features == [2.5]
    assert graph.node(20).neighbors == [graph.node(30)]
    source.add_node(40)
    with pytest.raises(ValueError, match="node 40 has no attribute 'size'"):
        Graph.from_networkx(source, features="size")


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("index", [[[0, 1], [1, 1]], [[0, 0, 1], [1, 1, 1]]])
def test_networkx_round_trip(directed, index):
    weights = np.arange(len(index[0]))
    graph = Graph.from_arrays(np.eye(3), index, weights, directed=directed, duplicates="keep")
    converted = graph.to_networkx()
    assert (converted.is_directed(), converted.is_multigraph()) == (directed, len(weights) == 3)
    back = Graph.from_networkx(converted)
    assert list_endpoints(back.edges) == list_endpoints(graph.edges)
    assert [edge.features[0].data for edge in back.edges] == weights.tolist()
    assert back.node(2).features == [0, 0, 1]
    assert gnn.PerNode(nn.sigmoid)(graph).to_networkx().nodes[0]["state"][1] == 0.5


def test_a_pair_listed_twice():
    x, both_ways = np.eye(2), [[0, 1], [1, 0]]
    with pytest.raises(ValueError, match='edge 1 → 0 is listed twice.*duplicates="merge"'):
        Graph.from_arrays(x, both_ways, directed=False)
    assert len(Graph.from_arrays(x, both_ways, directed=False, duplicates="merge").edges) == 1
    assert len(Graph.from_arrays(x, both_ways, directed=False, duplicates="keep").edges) == 2
    assert len(Graph.from_arrays(x, both_ways, directed=True, duplicates="merge").edges) == 2
    with pytest.raises(ValueError, match="different features"):
        Graph.from_arrays(x, both_ways, [1.0, 2.0], directed=False, duplicates="merge")


@pytest.mark.parametrize(
    ("x", "index", "edge_features", "message"),
    [
        (np.eye(3), [[0, 1], [1, 2], [0, 2]], None, r"2 × E.*\(3, 2\)"),
        (np.eye(3), [[0, 1], [1, 3]], None, "edge 1 runs from 1 to 3"),
        (np.eye(3), [[-1], [1]], None, "edge 0 runs from -1"),
        (np.eye(3), [[0.5], [1]], None, "edge 0 runs from 0.5"),
        (np.eye(3), [[2**32], [1]], None, "edge 0 runs from 4294967296"),
        (np.eye(3), [[0], [1]], [1.0, 2.0], "2 rows, but there are 1 edges"),
        (np.eye(3), [[0], [1]], [np.inf], "inf in edge 0 → 1"),
        ([[1.0, 2.0], [3.0]], [], None, "node 1 of x has 1 numbers"),
    ],
)
def test_from_arrays_names_what_is_wrong(x, index, edge_features, message):
    with pytest.raises(ValueError, match=message):
        Graph.from_arrays(x, index, edge_features, directed=True)


@pytest.mark.parametrize(
    "convert",
    [np.ndarray.tolist, np.asfortranarray, np.float32, scipy.sparse.csr_array, lambda x: x > 0],
)
def test_from_arrays_takes_any_kind_of_array(convert, compiled):
    index = np.array([[0.0, 9.0, 1.0], [1.0, 9.0, 2.0]])[:, ::2]
    index.flags.writeable = False
    graph = Graph.from_arrays(convert(np.eye(3)), index, directed=False)
    result = gnn.predict(gnn.MessagePassing(), graph, compiled=compiled)
    assert result.tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 0]]


def test_a_large_graph_is_arrays_and_not_objects():
    rng = np.random.default_rng(0)
    x, index = rng.normal(size=(100_000, 16)), rng.integers(100_000, size=(2, 1_000_000))
    tracemalloc.start()
    graph = Graph.from_arrays(x, index, directed=False, duplicates="keep")
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 2 * (x.nbytes + index.nbytes)
    assert (
        list_endpoints(graph.edges[-1:]) == [tuple(index[:, -1])] and len(repr(graph.nodes)) < 100
    )


def test_queries_between_edits_do_not_scan_the_graph():
    graph = Graph.from_arrays(np.zeros(3), [[0, 1], [1, 2]], directed=False)
    for index in range(3, 60):
        node, parent = graph.add_node(index, 0.0), graph.node(index // 2)
        graph.add_edge(node, parent)
        assert (node.in_degree, node.out_degree, node.neighbors) == (1, 1, [parent])
        assert parent.edges[-1] == graph.edges[-1] and not graph.edges[-1].is_loop
        assert not graph.storage._items  # no Table or Index over the whole graph was built
    for node, expected in zip(graph.nodes, graph.replace().nodes):
        assert (node.in_degree, node.out_degree) == (expected.in_degree, expected.out_degree)
        assert node.neighbors == expected.neighbors
