"""Classify the nodes of your own two CSV files. Without files, it generates two.

python -m demos.two_tables nodes.csv edges.csv --label team --features age city
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import gnn
import nn


def generate_tables(output_directory, count=900):
    """Write the tables of people who mostly know their own team. A third have no team on record."""
    rng = np.random.default_rng(0)
    team = rng.integers(3, size=count)
    people = {
        "id": [f"p{k}" for k in range(count)],
        "age": (35 + 6 * team + rng.normal(0, 8, count)).round(),
        "city": np.array(["Lima", "Oslo", "Pune"])[(team + rng.poisson(0.8, count)) % 3],
        "team": np.where(rng.random(count) < 1 / 3, "", np.array(["art", "code", "law"])[team]),
    }
    probability = np.where(team[:, None] == team, 12 / count, 1.5 / count)
    endpoints = np.array(people["id"])[
        np.argwhere(np.triu(rng.random((count, count)) < probability, 1))
    ]
    output_directory.mkdir(exist_ok=True)
    pd.DataFrame(people).to_csv(output_directory / "nodes.csv", index=False)
    pd.DataFrame(endpoints, columns=["source", "target"]).to_csv(
        output_directory / "edges.csv", index=False
    )
    return output_directory / "nodes.csv", output_directory / "edges.csv"


def build_model(graph):
    """Return two SAGE layers, after a fixed one that standardizes the features."""
    x = gnn.predict(lambda graph: graph, graph)
    mean, std = x.mean(axis=0), np.where(x.std(axis=0) > 0, x.std(axis=0), 1.0)
    return nn.Sequential(
        gnn.PerNode(lambda features: (features - mean) / std),
        gnn.SAGE(x.shape[1], 16, nn.relu),
        gnn.PerNode(nn.Dropout(0.5)),
        gnn.SAGE(16, len(graph.classes)),
    )


def main(nodes=None, edges=None, label="team", features=("age", "city"), **options):
    if nodes is None:
        nodes, edges = generate_tables(Path("out"))
    options = {"directed": False, "features": features, "label": label} | options
    graph = gnn.Graph.from_tables(edges, nodes, **options)
    if not graph.classes:  # the labels are numbers, which here stand for classes too
        graph = gnn.Graph.from_tables(edges, nodes, categorical=[label], **options)
    print(f"{graph}, {len(graph.labels)} labelled; classes {graph.classes}")

    labeled = list(graph.labels.items())
    shuffled = [labeled[k] for k in np.random.default_rng(0).permutation(len(labeled))]
    test, validation = dict(shuffled[::5]), dict(shuffled[1::5])
    train = {id: target for id, target in shuffled if id not in test and id not in validation}

    nn.manual_seed(0)
    model = build_model(graph)
    optimizer = nn.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    stopping = {"epochs": 500, "validation": validation, "patience": 50}
    gnn.fit(model, graph, train, loss=nn.cross_entropy, optimizer=optimizer, **stopping)

    ids = pd.Index([node.id for node in graph.nodes], name="id", dtype=object)
    class_indices = dict(zip(ids, gnn.predict(model, graph).argmax(axis=1)))
    accuracy = np.mean([class_indices[id] == target for id, target in test.items()])
    print(f"{accuracy:.1%} accuracy on {len(test)} held-out nodes")

    predictions = pd.Series([graph.classes[class_indices[id]] for id in ids], ids, name=label)
    Path("out").mkdir(exist_ok=True)
    predictions.to_csv("out/predictions.csv")
    print(f"{predictions.head().to_frame()}\nall predictions: out/predictions.csv")
    return accuracy, predictions


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("nodes", nargs="?", help="a CSV file with a row for each node")
    parser.add_argument("edges", nargs="?", help="a CSV file with a row for each edge")
    parser.add_argument("--features", nargs="+", help="the nodes' feature columns")
    for column in ("label", "id", "source", "target"):
        parser.add_argument(f"--{column}", help=f"the name of the {column} column")
    parser.add_argument("--encoding", help="the files' text encoding, if not UTF-8")
    parser.add_argument("--directed", action="store_true")
    parser.add_argument("--duplicates", choices=["merge", "keep"])
    arguments = vars(parser.parse_args())
    if ("nodes" in arguments) != ("edges" in arguments):
        parser.error("pass both files, or neither")
    main(**arguments)
