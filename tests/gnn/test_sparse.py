"""SciPy sparse node features stay sparse, and give the results of dense ones."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse

import gnn
import nn
from gnn import Graph


def make_graph(x):
    edge_index = np.random.default_rng(0).integers(x.shape[0], size=(2, 2 * x.shape[0]))
    return Graph.from_arrays(x, edge_index, directed=False, duplicates="merge")


def make_features(row_count, width, density):
    return scipy.sparse.random_array((row_count, width), density=density, rng=0)


@pytest.mark.parametrize(
    ("is_list", "options"),
    [(False, {}), (False, {"batch_size": 3, "num_neighbors": [2]}), (True, {"batch_size": 1})],
)
def test_sparse_features_train_as_dense_ones_do(is_list, options, compiled):
    x, results = make_features(6, 12, 0.2), []
    for graph in (make_graph(x), make_graph(x.toarray())):
        nn.manual_seed(0)
        model, labels = gnn.SAGE(12, 2), np.arange(6) % 2
        data = (
            ([graph, pickle.loads(pickle.dumps(graph))], [labels] * 2)
            if is_list
            else (graph, labels)
        )
        options = options | {"optimizer": nn.SGD(model.parameters(), lr=0.1), "epochs": 2}
        gnn.fit(model, *data, loss=nn.cross_entropy, compiled=compiled, **options)
        results.append(gnn.predict(model, graph.neighborhood(0, 2), compiled=compiled))
    np.testing.assert_allclose(*results)


@pytest.mark.parametrize("layer_class", [gnn.GCN, gnn.SAGE, gnn.GAT])
def test_a_wide_sparse_matrix_is_never_expanded(layer_class):
    x = make_features(20_000, 5_000, 0.0005)  # 800 MB if dense
    model = nn.Sequential(gnn.PerNode(nn.Dropout(0.5)), layer_class(5_000, 2))
    options = {"loss": nn.cross_entropy, "optimizer": nn.Adam(model.parameters()), "epochs": 1}
    tracemalloc.start()
    graph = make_graph(x)
    gnn.fit(model, graph, np.arange(20_000) % 2, validation_nodes=[0], **options)
    assert gnn.predict(model, graph).shape == (20_000, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6


def test_a_sparse_graph_gains_edges_but_no_nodes():
    graph = Graph.from_arrays(scipy.sparse.eye(3), [], directed=False)
    graph.add_edge(0, 2)
    assert gnn.MessagePassing()(graph).node(0).state.data.tolist() == [0, 0, 1]
    with pytest.raises(ValueError, match="cannot extend sparse features"):
        graph.add_node(3, [0, 0, 0])


def test_a_nonfinite_entry_is_named():
    x = scipy.sparse.csr_array([[0, 1], [0, np.nan]])
    with pytest.raises(ValueError, match="nan in node 'b', column 1"):
        Graph.from_arrays(x, [], directed=False, ids="ab")


def test_influence_on_sparse_features_equals_that_on_dense_ones(compiled):
    x, model = make_features(6, 12, 0.2), gnn.GCN(12, 2)
    results = [gnn.influence(model, make_graph(a), 0, compiled=compiled) for a in (x, x.toarray())]
    assert results[0].contributions == pytest.approx(results[1].contributions)


@pytest.mark.filterwarnings("ignore")
def test_sparse_features_stay_sparse_in_pytorch_geometric():
    pytest.importorskip("torch_geometric")
    x = make_features(6, 12, 0.2).astype("float32")
    assert (data := make_graph(x).to_pyg()).x.is_sparse
    assert (Graph.from_pyg(data).storage.features != x).nnz == 0
