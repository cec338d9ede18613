"""`Graph.from_tables` on the paths of CSV files, and the agreement of several tables' columns."""

import io

import pandas as pd
import pytest

import gnn
import nn
from gnn import Graph

NODES = "id,age,city,team\n1,30,Oslo,red\n2,41.5,Zürich,\n3,25,Oslo,blue\n"
EDGES = "source,target,weight\n1,2,0.5\n2,3,2\n"
EXPECTED = (
    {1: [30, 1, 0], 2: [41.5, 0, 1], 3: [25, 1, 0]},
    [(1, 2, 0.5), (2, 3, 2)],
    {1: "red", 3: "blue"},
)
COLUMNS = {"features": ["age", "city"], "edge_features": "weight", "label": "team"}


@pytest.fixture
def load_files(tmp_path):
    def load(nodes, edges, file_encoding="utf-8", **options):
        paths = [tmp_path / "edges.csv", tmp_path / "nodes.csv"]
        for path, text in zip(paths, (edges, nodes)):
            path.write_bytes((text or "").encode(file_encoding))
        graph = Graph.from_tables(str(paths[0]), nodes and paths[1], directed=True, **options)
        return (
            {node.id: node.features.data.tolist() for node in graph.nodes},
            [(e.source.id, e.target.id, *e.features.data) for e in graph.edges],
            {id: graph.classes[label] for id, label in graph.labels.items()},
        )

    return load


@pytest.mark.parametrize(
    "transform",
    [
        str,
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + "".join(f'"{x}"\n'.replace(",", '", "') for x in text.split()),
        lambda text: "sep=;\n" + text.replace(",", ";"),
        lambda text: "Our staff,,\n,,\n" + text + "\n,,\n",
        lambda text: text.replace("\n", ",\n"),
        lambda text: text.replace("\n", ",\n").replace(",\n", "\n", 1),
        lambda text: text + text.split()[0],
        lambda text: text.replace("1,2,0", "1.0,2.0,0"),
    ],
)
def test_dialects_give_the_same_graph(transform, load_files):
    assert load_files(transform(NODES), transform(EDGES), **COLUMNS) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(encoding, load_files):
    assert load_files(NODES, EDGES, encoding, encoding=encoding, **COLUMNS) == EXPECTED
    with pytest.raises(ValueError, match="csv is not utf-8 text.*encoding="):
        load_files(NODES, EDGES, encoding, **COLUMNS)


def test_ids_and_classes_stay_as_written(load_files):
    nodes, edges = "id,team\n05,None\n005,NA\nNA,\n5,null\n", "source,target\n05,005\nNA,5\n"
    features, pairs, labels = load_files(nodes, edges, label="team")
    assert list(features) == ["05", "005", "NA", "5"] and pairs == [("05", "005"), ("NA", "5")]
    assert labels == {"05": "None", "005": "NA", "5": "null"}
    assert load_files(None, "source,target\n05,5\n1.1,1.10\n")[1] == [("05", "5"), ("1.1", "1.10")]


def test_an_edge_that_spells_the_header_is_kept_if_those_are_ids(load_files):
    pairs = load_files(None, "source,target\nsource,a\nsource,target\n")[1]
    assert pairs == [("source", "a"), ("source", "target")]


def test_a_file_with_no_header_takes_column_indices(load_files):
    pairs = load_files(None, "35\t1033\t2\n35\t40\t3\n", source=0, target=1, edge_features=2)[1]
    assert pairs == [(35, 1033, 2), (35, 40, 3)]


@pytest.mark.parametrize(("decimal", "expected"), [(".", 1.234), (",", 1234)])
def test_an_ambiguous_separator_needs_the_option(decimal, expected, load_files):
    edges = "source;target;weight\n1;2;1.234\n"
    with pytest.raises(ValueError, match="'1.234' in line 2.*decimal="):
        load_files(None, edges, edge_features="weight")
    assert load_files(None, edges, edge_features="weight", decimal=decimal)[1] == [(1, 2, expected)]


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        (NODES, EDGES.replace(",weight", ""), "line 2 of .*edges.csv has 3 cells"),
        (NODES, EDGES + "3,1\n", "line 4 of .*edges.csv has 2 cells"),
        (NODES, "3,1,1\n" + EDGES, "line 1 of .* above the header"),
        (NODES, EDGES.replace("0.5", '"0.5'), "quotation marks"),
        (NODES, "", "edges.csv is empty"),
        (NODES, EDGES.replace("source", "from"), r"no column 'source'.*\['from', 'target'"),
        (NODES, EDGES.replace("\n2,3", "\n02,3"), "'02' in line 3.*Did you mean 2"),
        (NODES.replace("41.5", "NA"), EDGES, "'age' of .*nodes.csv is 'NA' in line 3"),
        (NODES.replace("25", "030"), EDGES, "'030' in line 4.*also holds '30'"),
    ],
)
def test_errors_name_the_line(nodes, edges, message, load_files):
    with pytest.raises(ValueError, match=message):
        load_files(nodes, edges, **COLUMNS)


def load_column(cells, **options):
    nodes = pd.DataFrame({"id": range(len(cells)), "column": cells})
    return Graph.from_tables({"source": [0], "target": [1]}, nodes, directed=False, **options)


@pytest.mark.parametrize(
    "cells",
    [
        ["30 kg", "41 kg"],
        ["30kg", "unknown"],
        ["3.5 km/h", "4 km/h"],
        ["20 °C", "-4 °C"],
        ["USD 30", "USD 41"],
        ["<5", ">10"],
        ["2024-01-05", "2024-02-01"],
        ["09:30", "10:00"],
    ],
)
def test_quantities_are_not_one_hot_unless_declared(cells):
    with pytest.raises(ValueError, match="seems to hold numbers.*categorical="):
        load_column(cells, features="column")
    assert len(load_column(cells, features="column", categorical="column").feature_names) == 2


@pytest.mark.parametrize("cells", [["A1", "B2"], ["1st", "2nd"], ["18-25", "26-35"]])
def test_category_names_may_contain_digits(cells):
    assert load_column(cells, features="column").feature_names == [f"column={x}" for x in cells]


@pytest.mark.parametrize("rows", ["a,b,1\nb,c,2\n", "1,2,0.5\n2,3,2\n", "1,2,5\n1,3,6\n"])
def test_a_dataframe_whose_columns_have_shifted_raises(rows):
    with pytest.raises(ValueError, match="shifted the columns"):
        Graph.from_tables(pd.read_csv(io.StringIO("source,target\n" + rows)), directed=True)


def test_filtered_concatenated_and_exploded_dataframes_load():
    table = pd.DataFrame({"source": [0, 1, 2], "target": [1, 2, 0]})
    exploded = pd.DataFrame({"source": [0, 1], "target": [[1], [0, 2]]}).explode("target")
    for edges in (table[table.source > 0], table[::-1], pd.concat([table, table]), exploded):
        graph = Graph.from_tables(edges, directed=True)
        assert [edge.source.id for edge in graph.edges] == edges.source.tolist()


@pytest.mark.parametrize("option", ["features", "label"])
@pytest.mark.parametrize("convert", [list, pd.Categorical])
def test_tables_with_other_categories_cannot_be_combined(option, convert, compiled):
    columns = [convert(["Lima", "Oslo"]), convert(["Oslo", "Pune"])]
    first, second = (load_column(cells, **{option: "column"}) for cells in columns)
    model, labels = gnn.GCN(2, 2), {0: 0, 1: 1}
    options = {"loss": nn.cross_entropy, "optimizer": nn.Adam(model.parameters()), "epochs": 1}
    for combine in (
        lambda: Graph.union([first, second]),
        lambda: gnn.fit(model, [first, second], [labels] * 2, compiled=compiled, **options),
        lambda: gnn.fit(model, first, labels, validation=(second, labels), **options),
    ):
        with pytest.raises(ValueError, match="Oslo.*Pune.*Lima.*categorical="):
            combine()


def test_predict_checks_the_columns_of_the_training_graph(compiled):
    first, second = (
        load_column(x, features="column") for x in (["Lima", "Oslo"], ["Oslo", "Pune"])
    )
    model = gnn.GCN(2, 2)
    options = {"optimizer": nn.Adam(model.parameters()), "epochs": 1, "compiled": compiled}
    gnn.fit(model, first, {0: 0}, loss=nn.cross_entropy, **options)
    assert gnn.predict(model, first, compiled=compiled).shape == (2, 2)
    with pytest.raises(ValueError, match="column=Pune.*column=Lima.*categorical="):
        gnn.predict(model, second, compiled=compiled)


def test_a_shared_pandas_categorical_aligns_features_and_classes():
    dtype = pd.CategoricalDtype(["Pune", "Oslo", "Lima"])
    columns = [pd.Series(cells, dtype=dtype) for cells in (["Lima", "Oslo"], ["Oslo", "Pune"])]
    union = Graph.union(load_column(cells, features="column") for cells in columns)
    assert [node.features.data.argmax() for node in union.nodes] == [0, 1, 1, 2]
    union = Graph.union(load_column(cells, label="column") for cells in columns)
    assert union.labels == {(0, 0): 0, (0, 1): 1, (1, 0): 1, (1, 1): 2}
    assert union.classes == ["Lima", "Oslo", "Pune"]
