"""GCN and GAT classify Cora's papers from 140 labels, as in their papers."""

import time

import numpy as np

import gnn
import nn
from demos.datasets import format_percentages, load_cora, parse_arguments


def build_gcn():
    """Kipf and Welling (2017): 200 epochs, with weight decay on the first layer alone."""
    first, second = gnn.GCN(1433, 16, nn.relu), gnn.GCN(16, 7)
    dropout = gnn.PerNode(nn.Dropout(0.5))
    groups = [{"params": first.parameters(), "weight_decay": 5e-4}, {"params": second.parameters()}]
    return nn.Sequential(dropout, first, dropout, second), nn.Adam(groups, lr=0.01), {"epochs": 200}


def build_gat():
    """Veličković et al. (2018): the weights of the epoch with the lowest validation loss."""
    first, second = gnn.GAT(1433, 8, nn.elu, heads=8, dropout=0.6), gnn.GAT(64, 7, dropout=0.6)
    dropout = gnn.PerNode(nn.Dropout(0.6))
    model = nn.Sequential(dropout, first, dropout, second)
    optimizer = nn.Adam(model.parameters(), lr=0.005, weight_decay=5e-4)
    return model, optimizer, {"epochs": 2000, "patience": 100}


def measure_accuracy(build, graph, data, seed):
    """Train once, and return the test accuracy."""
    nn.manual_seed(seed)
    model, optimizer, options = build()
    if "patience" in options:
        options["validation_nodes"] = data.validation
    options |= {"loss": nn.cross_entropy, "dtype": "float32", "progress": False}
    gnn.fit(model, graph, data.y, nodes=data.train, optimizer=optimizer, **options)
    predictions = gnn.predict(model, graph, dtype="float32").argmax(axis=1)
    return np.mean(predictions[data.test] == data.y[data.test])


def main(data_directory=None, seeds=10, builders=(build_gcn, build_gat)):
    data = load_cora(data_directory)
    x = data.x / data.x.sum(axis=1, keepdims=True)
    graph, results = gnn.Graph.from_arrays(x, data.edge_index, directed=False), {}
    for build in builders:
        name, started = build.__name__.removeprefix("build_").upper(), time.perf_counter()
        results[name] = [measure_accuracy(build, graph, data, seed) for seed in range(seeds)]
        seconds = (time.perf_counter() - started) / seeds
        print(
            f"{name}: {format_percentages(results[name])} over {seeds} seeds, {seconds:.1f} s each"
        )
    return results


if __name__ == "__main__":
    main(**parse_arguments(__doc__, seeds=10))
