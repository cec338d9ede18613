"""How training on graphs scales: python -m benchmarks.graph_scale {batches,sampling,sparse}"""

import argparse
import os
import sys
import time

import numpy as np

import gnn
import nn
from demos import datasets, molecules, mutag


def time_epoch(model, graphs, targets, epochs, **options):
    """Return the milliseconds that each further epoch adds to a call of `fit`."""
    options |= {"optimizer": nn.Adam(model.parameters()), "dtype": "float32", "progress": False}

    def time_fit(epochs):
        start_time = time.perf_counter()
        gnn.fit(model, graphs, targets, epochs=epochs, **options)
        return time.perf_counter() - start_time

    time_fit(1)  # compiles
    return 1000 * (time_fit(1 + epochs) - time_fit(1)) / epochs


def measure_batches():
    """Compare an epoch in batches of 32 graphs with one in a single batch."""
    directory = os.environ.get("GLASSGRAD_DATA")
    _, smiles, solubilities = datasets.load_esol(directory)
    esol = [molecules.convert_molecule(molecules.Chem.MolFromSmiles(text)) for text in smiles]
    small_gcn = nn.Sequential(gnn.GCN(25, 16, nn.relu), gnn.GCN(16, 1), gnn.Readout())
    for name, model, data, loss, epochs in [
        ("GINE on ESOL", molecules.build_model(), (esol, solubilities), nn.mse, 20),
        ("GIN on MUTAG", mutag.GIN(), datasets.load_mutag(directory), nn.cross_entropy, 200),
        ("GCN 25-16-1 on ESOL", small_gcn, (esol, solubilities), nn.mse, 200),
    ]:
        full, batched = (
            time_epoch(model, *data, epochs, loss=loss, batch_size=n) for n in (None, 32)
        )
        print(f"{name}: {full:.2f} ms in one batch, {batched:.2f} ms in batches of 32")


def make_random_graph(x, edge_count, rng):
    edge_index = rng.integers(x.shape[0], size=(2, edge_count))
    return gnn.Graph.from_arrays(x, edge_index, directed=False, duplicates="keep")


def measure_sampling():
    """Time a sampled step of 256 nodes on graphs of two sizes, with 10 edges for each node."""
    for node_count in (200_000, 1_000_000):
        rng, times = np.random.default_rng(0), []
        graph = make_random_graph(rng.standard_normal((node_count, 64), "f"), 10 * node_count, rng)
        model = nn.Sequential(gnn.SAGE(64, 64, nn.relu), gnn.SAGE(64, 8))
        gnn.fit(
            model,
            graph,
            rng.integers(8, size=node_count),
            nodes=range(16 * 256),
            batch_size=256,
            num_neighbors=[10, 10],
            loss=nn.cross_entropy,
            optimizer=nn.Adam(model.parameters()),
            epochs=6,
            dtype="float32",
            progress=False,
            callback=lambda history, times=times: times.append(time.perf_counter()),
        )
        print(f"{node_count:,} nodes: {1000 * np.median(np.diff(times)) / 16:.1f} ms a step")


def measure_sparse():
    """Print the peak memory of training on 100,000 × 50,000 features, of which 0.1% are set."""
    import resource

    import scipy.sparse

    rng = np.random.default_rng(0)
    x = scipy.sparse.random_array((100_000, 50_000), density=0.001, rng=rng, format="csr")
    graph, labels = make_random_graph(x, 500_000, rng), rng.integers(4, size=100_000)
    model = nn.Sequential(
        gnn.PerNode(nn.Dropout(0.5)), gnn.GCN(50_000, 16, nn.relu), gnn.GCN(16, 4)
    )
    options = {"optimizer": nn.Adam(model.parameters()), "epochs": 3, "progress": False}
    gnn.fit(model, graph, labels, validation_nodes=range(1000), loss=nn.cross_entropy, **options)
    gnn.predict(model, graph)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"peak memory: {peak / (2**20 if sys.platform == 'darwin' else 2**10):.0f} MB")


if __name__ == "__main__":
    cases = {"batches": measure_batches, "sampling": measure_sampling, "sparse": measure_sparse}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    cases[parser.parse_args().case]()
