"""Conversion from and to PyTorch Geometric, SciPy and NetworkX's file formats."""

import networkx
import numpy as np
import pytest
import scipy.sparse

import gnn
from gnn import Graph


def list_edges(graph):
    return sorted((e.source.id, e.target.id, *e.features.data.tolist()) for e in graph.edges)


def make_graph(directed):
    edge_index, weights = [[0, 0, 1, 1], [1, 1, 1, 2]], [[1.0], [2.0], [3.0], [4.0]]
    return Graph.from_arrays(
        np.eye(3, 2), edge_index, weights, directed=directed, duplicates="keep"
    )


@pytest.fixture
def pyg_data():
    return pytest.importorskip("torch_geometric.data")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("directed", [False, True])
def test_pytorch_geometric_round_trip(directed, pyg_data):
    graph = make_graph(directed)
    data = graph.to_pyg()
    assert data.validate() and data.num_edges == (4 if directed else 7)
    assert data.edge_index.tolist() == graph.edge_index.tolist()
    restored = Graph.from_pyg(data)
    assert restored.directed == directed and list_edges(restored) == list_edges(graph)
    assert restored.node(1).features.data.tolist() == [0, 1]
    batch = Graph.from_pyg(pyg_data.Batch.from_data_list([data, data]))
    assert gnn.predict(gnn.Readout(), batch).tolist() == [[1, 1], [1, 1]]


@pytest.mark.filterwarnings("ignore")
def test_pytorch_geometric_edges_whose_directions_differ_stay_directed(pyg_data):
    torch = pytest.importorskip("torch")
    edges = {"edge_index": torch.tensor([[0, 1], [1, 0]]), "edge_weight": torch.tensor([1.0, 2.0])}
    data = pyg_data.Data(pos=torch.eye(2, requires_grad=True), z=torch.tensor([6, 8]), **edges)
    graph = Graph.from_pyg(data, features=["z", "pos"])
    assert graph.directed and list_edges(graph) == [(0, 1, 1), (1, 0, 2)]
    assert graph.node(1).features.data.tolist() == [8, 0, 1]
    with pytest.raises(ValueError, match="both directions with the same features"):
        Graph.from_pyg(data, directed=False)
    with pytest.raises(TypeError, match="to_homogeneous"):
        Graph.from_pyg(pyg_data.HeteroData())


@pytest.mark.parametrize("convert", [scipy.sparse.csr_array, scipy.sparse.coo_matrix])
def test_a_scipy_adjacency_matrix(convert):
    x, upper = np.eye(3), np.array([[0, 2, 0], [0, 5, 3], [0, 0, 0]])
    expected = [(0, 1, 2), (1, 1, 5), (1, 2, 3)]
    assert list_edges(Graph.from_arrays(x, convert(upper), directed=True)) == expected
    for matrix in (upper, np.maximum(upper, upper.T)):
        assert list_edges(Graph.from_arrays(x, convert(matrix), directed=False)) == expected
    with pytest.raises(ValueError, match="different features.*directed=True"):
        Graph.from_arrays(x, convert(upper + 2 * upper.T), directed=False)
    with pytest.raises(ValueError, match=r"shape \(2, 3\), expected \(3, 3\)"):
        Graph.from_arrays(x, convert(upper[:2]), directed=True)


@pytest.mark.parametrize("extension", ["graphml", "gml", "gexf"])
def test_networkx_writes_a_converted_graph(extension, tmp_path):
    graph, path = make_graph(directed=True), tmp_path / f"graph.{extension}"
    getattr(networkx, f"write_{extension}")(gnn.MessagePassing()(graph).to_networkx(), path)
    loaded = networkx.relabel_nodes(getattr(networkx, f"read_{extension}")(path), int)
    restored = Graph.from_networkx(loaded, features=["features", "state"])
    assert list_edges(restored) == list_edges(graph)
    assert restored.node(1).features.data.tolist() == [0, 1, 2, 1]


def test_networkx_attributes_read_as_vectors():
    converted = make_graph(directed=False).to_networkx()
    assert networkx.get_node_attributes(converted, "features")[1].tolist() == [0, 1]
    assert converted.edges[1, 2, 0]["features"].tolist() == [4]
    assert "state" not in converted.nodes[0]
