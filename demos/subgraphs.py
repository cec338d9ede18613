"""The recurrent GNN finds the nodes that lie in a copy of a pattern (Scarselli et al., 2009).

python -m demos.subgraphs [how many patterns] [nodes in a graph] [nodes in the pattern]
"""

import sys

import networkx
import numpy as np
from networkx.algorithms.isomorphism import GraphMatcher

import gnn
import nn
from demos.datasets import format_percentages

STATE_SIZE = HIDDEN_SIZE = 5


def sample_connected_graph(size, rng):
    """Edges with probability 0.2, then more until it is connected; labels from 0 to 10."""
    graph = networkx.gnp_random_graph(size, 0.2, seed=rng)
    while not networkx.is_connected(graph):
        graph.add_edge(*rng.choice(size, 2, replace=False).tolist())
    networkx.set_node_attributes(graph, dict(enumerate(rng.integers(11, size=size))), "label")
    return graph


def sample_example(pattern, size, rng):
    """Return a graph with noisy labels that contains the pattern, and each node's target, ±1."""
    graph, permutation = sample_connected_graph(size, rng), rng.permutation(size).tolist()
    graph.update(networkx.relabel_nodes(pattern, dict(enumerate(permutation))))
    copies = GraphMatcher(graph, pattern, node_match=dict.__eq__).subgraph_monomorphisms_iter()
    matched_nodes = {node for copy in copies for node in copy}
    labels = [graph.nodes[node]["label"] for node in range(size)] + rng.normal(0, 0.25, size)
    x = (labels - 5) / 3  # centered, for the tanh units
    converted = gnn.Graph.from_arrays(x, np.transpose(graph.edges), directed=False)
    return converted, [1 if node in matched_nodes else -1 for node in range(size)]


def sample_split(pattern, size, count, rng):
    """Return a list of graphs and a list of their nodes' targets."""
    graphs, targets = zip(*(sample_example(pattern, size, rng) for _ in range(count)))
    return list(graphs), list(targets)


class Matcher(nn.Module):
    """The paper's model: states at a fixed point, read by an output network g(h(v), x(v))."""

    def __init__(self, form):
        super().__init__()
        self.recurrent = gnn.RecurrentGNN(1, STATE_SIZE, form=form, hidden=HIDDEN_SIZE, tol=1e-6)
        self.output = nn.MLP(STATE_SIZE + 1, [HIDDEN_SIZE, 1], nn.tanh)

    def forward(self, graph):
        return gnn.PerNode(lambda h, x: self.output([*h, *x]))(self.recurrent(graph), graph)

    def penalty(self):
        return 1000 * self.recurrent.penalty()  # it is a mean over nodes, and one hub can diverge


def measure_accuracy(name, train, validation, test, epochs):
    """Return the test accuracy at the epoch with the lowest validation loss."""
    model = gnn.PerNode(nn.MLP(1, [20, 1], nn.tanh)) if name == "labels alone" else Matcher(name)
    gnn.fit(
        model,
        *train,
        loss=nn.mse,
        optimizer=nn.Rprop(model.parameters(), step_sizes=(1e-6, 0.1)),
        penalty=getattr(model, "penalty", None),
        epochs=epochs,
        validation=validation,
        patience=500,
        progress=False,
    )
    graphs, targets = test
    return np.mean(np.sign(gnn.predict(model, graphs))[..., 0] == targets)


def main(seeds=5, size=10, pattern_size=5, count=200, epochs=5000):
    results = {"linear": [], "nonlinear": [], "labels alone": []}
    for seed in range(seeds):
        nn.manual_seed(seed)
        rng = np.random.default_rng(seed)
        pattern = sample_connected_graph(pattern_size, rng)
        splits = [sample_split(pattern, size, count, rng) for _ in range(3)]
        for name, scores in results.items():
            scores.append(measure_accuracy(name, *splits, epochs))
    for name, scores in results.items():
        print(f"{name}: {format_percentages(scores)} over {seeds} patterns")
    return results


if __name__ == "__main__":
    main(*map(int, sys.argv[1:4]))
