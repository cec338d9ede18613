"""With no labels at all, a GCN learns to tell Cora's held-out citations from pairs without one."""

import numpy as np
from scipy.stats import mannwhitneyu

import gnn
import nn
from demos.datasets import load_cora, parse_arguments


def sample_non_links(data, count, rng):
    """Sample pairs of papers of which neither cites the other."""
    excluded, pairs = set(map(frozenset, data.edge_index.T.tolist())), []
    while len(pairs) < count:
        pair = rng.integers(len(data.x), size=2).tolist()
        if pair[0] != pair[1] and frozenset(pair) not in excluded:
            excluded.add(frozenset(pair))
            pairs.append(pair)
    return pairs


def measure_auc(data, seed):
    """Hold out a tenth of the edges, train on the rest, and return the AUC on the tenth."""
    rng = np.random.default_rng(seed)
    held_out, training = np.split(
        rng.permutation(data.edge_index.T), [data.edge_index.shape[1] // 10]
    )
    graph = gnn.Graph.from_arrays(data.x, training.T, directed=False)

    nn.manual_seed(seed)
    model = nn.Sequential(gnn.GCN(1433, 32, nn.relu), gnn.GCN(32, 16))
    optimizer = nn.Adam(model.parameters(), lr=0.01)
    gnn.fit_pairs(
        model, graph, training, optimizer=optimizer, epochs=200, dtype="float32", progress=False
    )
    link_scores = gnn.predict_pairs(model, graph, held_out)
    non_link_scores = gnn.predict_pairs(model, graph, sample_non_links(data, len(held_out), rng))
    # The AUC is the probability that a link scores higher than a non-link.
    return mannwhitneyu(link_scores, non_link_scores).statistic / len(held_out) ** 2


def main(data_directory=None, seeds=10):
    data = load_cora(data_directory)
    aucs = [measure_auc(data, seed) for seed in range(seeds)]
    print(f"AUC on held-out edges: {np.mean(aucs):.3f} ± {np.std(aucs):.3f} over {seeds} splits")
    return aucs


if __name__ == "__main__":
    main(**parse_arguments(__doc__, seeds=10))
