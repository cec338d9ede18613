"""gnn.draw, gnn.draw_messages and gnn.influence."""

import re

import numpy as np
import pytest

import gnn
import nn
from gnn import Graph

EDGES = np.array([[0, 1, 2, 3, 1], [1, 2, 3, 4, 5]])
X = np.random.default_rng(0).normal(size=(6, 3))
IDS = list("abcdef")


@pytest.fixture
def graph():
    return Graph.from_arrays(X, EDGES, directed=False, ids=IDS)


def group_names_by_color(parsed):
    """The nodes' names, grouped by color."""
    result = {}
    for box, (name,) in parsed.boxes.items():
        result[parsed.fills[box]] = result.get(parsed.fills[box], "") + name
    return sorted(result.values())


@pytest.mark.parametrize(
    "colors",
    [
        [0, 0, 1, 1, 2, 2],
        np.array([0.0, 0.0, 1.0, 1.0, 2.0, 2.0]),
        np.eye(3).repeat(2, axis=0),
        [-0.5, -0.5, 0.1, 0.1, 0.7, 0.7],
        {"a": "x", "b": "x", "c": "y", "d": "y"},
        [True, True, False, False, None, float("nan")],
    ],
)
def test_colors_by_label_prediction_or_number(graph, parse_drawing, colors):
    parsed = parse_drawing(gnn.draw(graph, colors))
    assert group_names_by_color(parsed) == ["ab", "cd", "ef"] and len(parsed.arrows) == 5


def test_a_pandas_column_is_matched_by_its_index(graph, parse_drawing):
    import pandas

    column = pandas.Series(["x", None, "x", "y"], index=list("feda"))
    assert group_names_by_color(parse_drawing(gnn.draw(graph, column))) == ["a", "bce", "df"]
    assert group_names_by_color(
        parse_drawing(gnn.draw(graph, pandas.Series([0, 0, 1, 1, 2, 2])))
    ) == ["ab", "cd", "ef"]


def test_a_default_index_that_holds_the_ids_is_matched_by_id(parse_drawing):
    import pandas

    graph = Graph.from_arrays(X[:3], [], directed=False, ids=[2, 0, 1])
    for colors in pandas.Series(["x", "x", "y"]), pandas.DataFrame([[1, 0], [1, 0], [0, 1]]):
        assert group_names_by_color(parse_drawing(gnn.draw(graph, colors))) == ["01", "2"]
    with pytest.raises(ValueError, match="twice"):
        gnn.draw(graph, pandas.Series(["x", "y"], index=[2, 2]))


def test_default_colors_are_states_or_labels(parse_drawing):
    nodes = {"id": IDS[:3], "size": [1.0, -1.0, 2.0], "team": ["red", "red", "blue"]}
    links = {"source": ["a"], "target": ["b"]}
    graph = Graph.from_tables(links, nodes, directed=True, features="size", label="team")
    parsed = parse_drawing(gnn.draw(graph))
    assert group_names_by_color(parsed) == ["ab", "c"] and {"red", "blue"} <= set(parsed.texts)
    assert group_names_by_color(
        parse_drawing(gnn.draw(gnn.PerNode(lambda h: [h[0], 0.0])(graph)))
    ) == ["ac", "b"]


def test_edge_cases_and_limits(graph, parse_drawing):
    assert not parse_drawing(gnn.draw(Graph())).boxes
    with pytest.raises(ValueError, match="each of the 6 nodes"):
        gnn.draw(graph, [0, 1])
    with pytest.raises(ValueError, match="neighborhood"):
        gnn.draw(Graph.from_arrays(np.zeros((20_000, 1)), [], directed=False))


def test_influence_on_a_linear_gcn_is_a_row_of_the_squared_adjacency(graph, compiled):
    model = nn.Sequential(gnn.GCN(3, 4), gnn.PerNode(nn.Dropout()), gnn.GCN(4, 2))
    adjacency = np.eye(6)
    adjacency[EDGES[0], EDGES[1]] = adjacency[EDGES[1], EDGES[0]] = 1
    adjacency /= np.sqrt(np.outer(adjacency.sum(0), adjacency.sum(0)))
    direction = (model[2].lin.weight.data @ model[0].lin.weight.data)[1]

    result = gnn.influence(model, graph, "a", output=1, compiled=compiled)
    reach = {id: x for id, x in zip(IDS, (adjacency @ adjacency)[0]) if x}
    assert result.nodes == pytest.approx(
        {k: x * np.linalg.norm(direction) for k, x in reach.items()}
    )
    assert result.features["c"] == pytest.approx(reach["c"] * direction)
    contributions = {id: x * X[IDS.index(id)] @ direction for id, x in reach.items()}
    assert result.contributions == pytest.approx(contributions)
    assert min(contributions.values()) < 0 < max(contributions.values())
    assert list(result.nodes.values()) == sorted(result.nodes.values(), reverse=True)
    assert set(result.edges) == {("b", "a"), ("a", "b"), ("c", "b"), ("f", "b")}
    assert result.edges["c", "b"] == pytest.approx(reach["c"] * X[2] @ direction)
    assert not model.parameters().grad.any() and model.training


def test_influence_explains_the_predicted_class_and_draws_it(graph, parse_drawing):
    model = nn.Sequential(gnn.GAT(3, 4, nn.elu), gnn.SAGE(4, 3))
    result, eager = (
        gnn.influence(model, graph, "c", compiled=is_compiled) for is_compiled in (True, False)
    )
    row = gnn.predict(model, graph)[2]
    assert (result.output, result.value) == (row.argmax(), pytest.approx(row.max()))
    assert result.edges == pytest.approx(eager.edges) and result.nodes == pytest.approx(eager.nodes)
    parsed = parse_drawing(result.draw())
    labels = {(start, end): float(texts[0]) for start, end, texts, _ in parsed.arrows}
    shown = labels[parsed.find_box("b"), parsed.find_box("c")]
    assert shown == pytest.approx(result.edges["b", "c"], rel=0.05)


def test_influence_on_a_whole_graph_and_on_a_graph_without_edges(compiled):
    graph = Graph.from_arrays([[2.0], [3.0]], [[0, 0], [1, 1]], directed=True)
    model = nn.Sequential(gnn.MessagePassing(), gnn.Readout("sum"))
    result = gnn.influence(model, graph, compiled=compiled)
    assert (result.value, result.nodes, result.edges) == (4, {0: 2}, {(0, 1): 4})
    edgeless = Graph.from_arrays([[2.0]], [], directed=True)
    result = gnn.influence(gnn.PerNode(lambda h: h * h), edgeless, 0, compiled=compiled)
    assert (result.nodes, result.edges) == ({0: 4}, {})


def test_cora(data_folder, parse_drawing):
    cora = np.load(data_folder / "cora.npz")
    graph = Graph.from_arrays(cora["x"], cora["edges"].T, directed=False)
    parsed = parse_drawing(gnn.draw(graph, cora["y"]))
    assert (len(parsed.boxes), len(parsed.arrows)) == (2708, 5278)
    assert len(set(parsed.fills.values())) == 7
    result = gnn.influence(nn.Sequential(gnn.GCN(1433, 16, nn.relu), gnn.GCN(16, 7)), graph, 0)
    assert set(result.nodes) == {node.id for node in graph.neighborhood(0, 2).nodes}


def test_draw_messages_shows_the_states_and_messages_of_each_layer(graph, parse_drawing):
    model = nn.Sequential(gnn.SAGE(3, 2, nn.tanh), gnn.SAGE(2, 2))
    drawing = gnn.draw_messages(model, graph, "a", output=1)
    parsed = parse_drawing(drawing)
    assert sorted(parsed.boxes) == ["n0_0", "n0_1", "n0_2", "n0_5", "n1_0", "n1_1", "n2_0"]
    hidden = gnn.predict(model[0], graph, compiled=False)[1]
    assert parsed.boxes["n1_1"] == ["b", f"{hidden[0]:.3g}, {hidden[1]:.3g}"]
    # Only the first layer carries c → b towards a, so its effect is what influence reports.
    (effect,) = re.findall(r'n0_2 -> n1_1 .*tooltip="effect (.*?)"', drawing.source)
    expected = gnn.influence(model, graph, "a", output=1, compiled=False).edges["c", "b"]
    assert float(effect) == pytest.approx(expected, rel=0.01)
    assert not model.parameters().grad.any()


@pytest.mark.parametrize("is_local", [True, False])
def test_draw_messages_of_a_large_graph_shows_its_true_output(is_local, compiled):
    features = np.random.default_rng(0).normal(size=(210, 1))
    path = Graph.from_arrays(features, [range(209), range(1, 210)], directed=False)
    layer = gnn.GCN(1, 1)

    def model(graph):
        context = 0.0 if is_local else gnn.Readout("mean")(graph)
        return layer(graph.map_nodes(lambda node: node.state + context))

    expected = gnn.predict(model, path, compiled=False)[7, 0]
    assert (
        f"node 7 = {expected:.4g} " in gnn.draw_messages(model, path, 7, compiled=compiled).source
    )


def test_draw_messages_keeps_the_strongest_senders_and_ends_in_a_readout(parse_drawing):
    star = Graph.from_arrays(np.arange(9.0)[:, None], [range(1, 9), [0] * 8], directed=True)
    model = nn.Sequential(gnn.MessagePassing(), gnn.Readout("max"))
    parsed = parse_drawing(gnn.draw_messages(model[0], star, 0, max_nodes=3))
    assert {"n0_0", "n0_7", "n0_8"} < set(parsed.boxes) and "… 6 more" in parsed.texts
    assert parse_drawing(gnn.draw_messages(model, star)).boxes["output"] == ["output", "36"]
    with pytest.raises(TypeError, match="pass a node_id"):
        gnn.draw_messages(model[0], star)
    with pytest.raises(ValueError, match="no MessagePassing layer"):
        gnn.draw_messages(gnn.PerNode(nn.relu), star, 0)
