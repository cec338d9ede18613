"""Which residues of one protein chain touch which of another, on synthetic chains.

A chain is a random sequence of eight residue types, folded as a random walk. Its partner holds the
reverse complement of one of its segments, with mutations, and those residues are the contacts.
A complementary pair also occurs by chance, so only a residue's neighbors identify a contact.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import roc_auc_score, roc_curve

import gnn
import nn
from autograd import dot
from demos.output import make_output_path

TYPE_COUNT = 8  # type t binds to type 7 − t
PATCH_LENGTH, MUTATION_RATE, CONTACT_DISTANCE = 10, 0.15, 1.1
WIDTH = 32


def fold_chain(types, rng):
    """Return a chain's graph, whose edges are [is on the backbone, is a spatial contact]."""
    steps = rng.normal(size=(len(types), 3))
    positions = np.cumsum(steps / np.linalg.norm(steps, axis=1, keepdims=True), axis=0)
    first, second = np.triu_indices(len(types), 1)
    is_edge = np.linalg.norm(positions[first] - positions[second], axis=1) < CONTACT_DISTANCE
    edge_kinds = np.eye(2)[np.minimum(second - first - 1, 1)[is_edge]]
    edge_index = [first[is_edge], second[is_edge]]
    return gnn.Graph.from_arrays(np.eye(TYPE_COUNT)[types], edge_index, edge_kinds, directed=False)


def sample_complex(rng):
    """Return the graphs of two chains, and the pairs of residues that are in contact."""
    first, second = (rng.integers(TYPE_COUNT, size=size) for size in rng.integers(30, 60, 2))
    patch = rng.integers(len(first) - PATCH_LENGTH) + np.arange(PATCH_LENGTH)
    partner = rng.integers(len(second) - PATCH_LENGTH) + np.arange(PATCH_LENGTH)[::-1]
    is_conserved = rng.random(PATCH_LENGTH) > MUTATION_RATE
    second[partner[is_conserved]] = TYPE_COUNT - 1 - first[patch[is_conserved]]
    return (fold_chain(first, rng), fold_chain(second, rng)), np.c_[patch, partner]


class ResidueLayer(gnn.MessagePassing):
    def __init__(self):
        super().__init__("sum")
        self.edge_net = nn.MLP(WIDTH + 2, [WIDTH, WIDTH])
        self.own = nn.Linear(WIDTH, WIDTH)

    def message(self, edge):
        return self.edge_net([*edge.source.state, *edge.features])

    def update(self, node, incoming):
        return self.own(node.state) + incoming


class ContactModel(nn.Module):
    """Both chains go through the same layers, and a bilinear form scores a pair of residues."""

    def __init__(self, depth):
        super().__init__()
        layers = [ResidueLayer() for _ in range(depth)]
        self.encoder = nn.Sequential(gnn.PerNode(nn.Linear(TYPE_COUNT, WIDTH)), *layers)
        self.partner = nn.Linear(WIDTH, WIDTH)

    def forward(self, graph):
        return self.encoder(graph)

    def score(self, first, second):
        return dot(first, self.partner(second))


def score_all_pairs(model, chains):
    """Return a matrix of scores for each complex."""
    shapes = [(len(first.nodes), len(second.nodes)) for first, second in chains]
    pairs = [np.argwhere(np.ones(shape)) for shape in shapes]
    scores = gnn.predict_pairs(model, chains, pairs, score=model.score, dtype="float32")
    return [flat.reshape(shape) for flat, shape in zip(scores, shapes)]


def main(training_count=1500, test_count=100, epochs=30):
    rng = np.random.default_rng(0)
    chains, contacts = map(list, zip(*(sample_complex(rng) for _ in range(training_count))))
    test_chains, test_contacts = map(list, zip(*(sample_complex(rng) for _ in range(test_count))))
    contact_maps = [np.zeros((len(a.nodes), len(b.nodes)), bool) for a, b in test_chains]
    for contact_map, pairs in zip(contact_maps, test_contacts):
        contact_map[tuple(pairs.T)] = True
    is_contact = np.concatenate(contact_maps, axis=None)

    figure, (curves, *panels) = plt.subplots(1, 3, figsize=(13, 4.2), layout="constrained")
    aucs = {}
    for (name, depth), axes in zip({"no message passing": 0, "GNN": 2}.items(), panels):
        nn.manual_seed(0)
        model = ContactModel(depth)
        options = {"optimizer": nn.Adam(model.parameters(), lr=0.002), "dtype": "float32"}
        gnn.fit_pairs(
            model, chains, contacts, score=model.score, epochs=epochs, batch_size=32, **options
        )
        score_maps = score_all_pairs(model, test_chains)
        scores = np.concatenate(score_maps, axis=None)
        aucs[name] = roc_auc_score(is_contact, scores)
        print(f"{name}: AUC {aucs[name]:.3f} over all residue pairs of {test_count} new complexes")

        curves.plot(*roc_curve(is_contact, scores)[:2], label=f"{name}: AUC {aucs[name]:.3f}")
        axes.imshow(1 / (1 + np.exp(-score_maps[0])), cmap="Blues", vmin=0, vmax=1, aspect="auto")
        axes.scatter(*test_contacts[0].T[::-1], color="orangered", s=10, label="true contact")
        axes.set(title=name, xlabel="residue of chain 2", ylabel="residue of chain 1")
    curves.set(xlabel="false positive rate", ylabel="true positive rate", title="synthetic chains")
    curves.legend()
    axes.legend()
    figure.savefig(make_output_path("interfaces.png"))
    return aucs


if __name__ == "__main__":
    main()
