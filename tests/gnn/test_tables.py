"""`Graph.from_tables`, on what reading real files gives."""

import io

import numpy as np
import pandas as pd
import pytest

from gnn import Graph
from gnn.io import column_parsing

NODES = "id,age,city,team\n1,30,Oslo,red\n2,41.5,Lima,\n3,25,Oslo,blue\n"
EDGES = "source,target,weight\n1,2,0.5\n2,3,2\n"
CLEAN = (
    {1: [30, 0, 1], 2: [41.5, 1, 0], 3: [25, 0, 1]},
    [(1, 2, 0.5), (2, 3, 2)],
    {1: "red", 3: "blue"},
)


def load_graph(nodes=NODES, edges=EDGES, read_options=None, **options):
    tables = [pd.read_csv(io.StringIO(text), **read_options or {}) for text in (edges, nodes)]
    defaults = {"features": ["age", "city"], "edge_features": "weight", "label": "team"}
    return Graph.from_tables(*tables, directed=False, **defaults | options)


def get_content(graph, id=lambda id: id):
    return (
        {id(node.id): node.features.data.tolist() for node in graph.nodes},
        [(id(e.source.id), id(e.target.id), *e.features.data) for e in graph.edges],
        {id(node): graph.classes[label] for node, label in graph.labels.items()},
    )


def test_clean_files():
    graph = load_graph()
    assert get_content(graph) == CLEAN
    assert graph.feature_names == ["age", "city=Lima", "city=Oslo"]


@pytest.mark.parametrize(
    ("nodes", "edges"),
    [
        (NODES, EDGES + ",,\n"),  # which turns the edges' ids into floats
        (NODES + ",,,\n", EDGES),
        (NODES, EDGES + " , , \n"),  # which turns them into text
        (NODES.replace(",", " , "), EDGES.replace(",", ", ")),
        (NODES.replace("Oslo,b", "Oslo\u00a0,b"), EDGES),
        (NODES.replace("id,age", "ID,Age"), EDGES.replace("source,target", "Source,TARGET")),
        (NODES, EDGES.replace("\n2,3", "\nsource,target,weight\n2,3")),
        (NODES, EDGES.replace("1,2,", "1.0,2.0,")),
    ],
)
def test_untidy_files_give_the_clean_graph(nodes, edges):
    graph = load_graph(nodes, edges)
    assert get_content(graph) == CLEAN
    assert {type(node.id) for node in graph.nodes} == {int}


@pytest.mark.parametrize("read_options", [{"dtype": str}, {"dtype_backend": "numpy_nullable"}])
def test_other_ways_of_reading(read_options):
    assert get_content(load_graph(read_options=read_options), id=int) == CLEAN


def test_a_number_matches_only_its_plain_spelling():
    edges = {"source": [7], "target": [8.0]}
    graph = Graph.from_tables(edges, {"id": ["007", "7", "8"]}, directed=True)
    assert get_content(graph)[1] == [("7", "8")]
    with pytest.raises(ValueError, match="no such id. Did you mean '007'"):
        Graph.from_tables(edges, {"id": ["007", "8"]}, directed=True)
    graph = Graph.from_tables({"source": ["05", 5], "target": ["005", "5"]}, directed=True)
    assert get_content(graph)[1] == [("05", "005"), (5, 5)]


def test_an_accent_is_the_same_however_it_is_encoded():
    edges = {"source": ["Zo\u00eb"], "target": ["Zoe\u0308"]}
    assert Graph.from_tables(edges, directed=True).edges[0].is_loop


def test_edges_alone_name_the_nodes():
    graph = Graph.from_tables({"source": [7, 8], "target": ["x", "7"]}, directed=True)
    assert get_content(graph)[:2] == ({7: [], "x": [], 8: []}, [(7, "x"), (8, 7)])


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        (NODES, EDGES.replace(",", ";"), r"\['source;target;weight'\].*sep=';'"),
        ("Our staff,,,\n" + NODES, EDGES, r"\['Our staff', 'Unnamed: 1'.*skiprows"),
        (NODES, "1,2,0.5\n2,3,2\n", r"no column 'source'.*\['1', '2', '0.5'\]"),
        (NODES.replace("id,age,city", "id,Age,AGE"), EDGES, "several columns like 'age'"),
        (NODES.replace("41.5", '"41,5"'), EDGES, "'age'.* is '41,5' in row 1.*decimal="),
        (NODES, 'source,target,weight\n1,2,"0,5"\n2,3,"2,5"\n', "'weight'.* is '0,5' in row 0"),
        (NODES.replace("41.5", "unknown"), EDGES, "is 'unknown' in row 1"),
        (NODES.replace("41.5", ""), EDGES, "'age'.* is blank in row 1"),
        (NODES.replace("41.5", "inf"), EDGES, "inf in node 2"),
        (NODES.replace("blue", "Red"), EDGES, "is 'Red' in row 2.*also holds 'red'"),
        (NODES.replace("Lima", "Ｏslo."), EDGES, "also holds 'Oslo'"),
        (NODES + "Total,96.5,,\n", EDGES, "is 'Total' in row 3.*totals"),
        (NODES, EDGES + "3,4,1\n", "'target'.* is 4 in row 2.*no such id"),
        (NODES, EDGES + "3,,1\n", "'target'.* is blank in row 2"),
        (NODES, EDGES + "2,1,0.5\n", "edge 2 → 1 is listed twice"),
        (NODES + "1,30,Oslo,red\n", EDGES, "2 nodes have the id 1"),
        (NODES + "9007199254740993,1,Oslo,\n,,,\n", EDGES, "lost digits"),
    ],
)
def test_what_is_ambiguous_or_wrong_raises(nodes, edges, message):
    with pytest.raises(ValueError, match=message):
        load_graph(nodes, edges)


def test_rows_that_end_in_a_separator_do_not_shift_the_columns():
    table = pd.read_csv(io.StringIO("source,target,weight\n1,2,5,\n2,3,6,\n"))
    with pytest.raises(ValueError, match="index_col=False"):
        Graph.from_tables(table, directed=True)


def test_the_label_cannot_be_a_feature():
    with pytest.raises(ValueError, match="both the label and a feature"):
        load_graph(features=["age", "Team"])


def test_numbers_stay_numbers_unless_declared_categorical():
    graph = load_graph(features="city", label="age")
    assert (graph.labels, graph.classes) == ({1: 30, 2: 41.5, 3: 25}, [])
    graph = load_graph(features="id", label="age", categorical=["id", "age"])
    assert (graph.labels, graph.classes) == ({1: 1, 2: 2, 3: 0}, [25, 30, 41.5])
    assert np.array_equal([node.features.data for node in graph.nodes], np.eye(3))


def test_given_categories_fix_the_columns():
    graph = load_graph(features="city", categorical={"city": ["Oslo", "Pune", "Lima"]})
    assert graph.node(2).features == [0, 0, 1]
    with pytest.raises(ValueError, match="is 'Lima' in row 1"):
        load_graph(features="city", categorical={"city": ["Oslo"]})


def test_too_many_categories_raise():
    names = [f"n{k}" for k in range(int(column_parsing.MAX_ONE_HOT_CELLS**0.5) + 1)]
    with pytest.raises(ValueError, match="limit"):
        Graph.from_tables({"source": [], "target": []}, {"id": names}, directed=True, features="id")


def test_cora_as_people_get_it(data_folder):
    table = pd.read_csv(data_folder / "cora.cites", sep="\t", header=None)
    graph = Graph.from_tables(table, directed=False, source=0, target=1, duplicates="merge")
    assert (len(graph.nodes), len(graph.edges)) == (2708, 5278)
