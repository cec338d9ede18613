"""How long a two-layer GCN takes on 100,000 nodes, and in how much memory.

python -m demos.large_graph [edge count] [degree of one hub]
"""

import sys
import time

import numpy as np

import gnn
import nn


def main(edge_count=1_000_000, hub_degree=0, node_count=100_000, epochs=30):
    rng = np.random.default_rng(0)
    x, edge_index = (
        rng.normal(size=(node_count, 16)),
        rng.integers(node_count, size=(2, edge_count)),
    )
    edge_index[0, :hub_degree], edge_index[1, :hub_degree] = np.arange(hub_degree) % node_count, 0
    labels = x[:, :4].argmax(axis=1)

    started = time.perf_counter()
    graph = gnn.Graph.from_arrays(x, edge_index, directed=False, duplicates="merge")
    print(f"{graph} loads in {time.perf_counter() - started:.2f} s")

    model = nn.Sequential(gnn.GCN(16, 16, nn.relu), gnn.GCN(16, 4))
    times = [time.perf_counter()]
    history = gnn.fit(
        model,
        graph,
        labels,
        loss=nn.cross_entropy,
        optimizer=nn.Adam(model.parameters(), lr=0.05),
        epochs=epochs,
        callback=lambda history: times.append(time.perf_counter()),
        progress=False,
    )
    first, *others = np.diff(times)
    print(f"the first epoch ends after {first:.2f} s; the others take {np.median(others):.4f} s")
    if sys.platform != "win32":
        import resource

        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(f"peak memory: {peak / (2**20 if sys.platform == 'darwin' else 2**10):.0f} MB")
    return history


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
