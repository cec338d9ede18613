"""Classify breast tumors on a patient-similarity graph, beside an MLP that has no graph.

The data is scikit-learn's copy of the Wisconsin diagnostic set (Wolberg, Street and Mangasarian).
Nothing leaks: the scaling comes from the training patients, edges depend on no label, and only
training patients send messages, so held-out ones affect neither the weights nor each other.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection
from sklearn.datasets import load_breast_cancer
from sklearn.decomposition import PCA

import gnn
import nn
from demos.datasets import format_percentages
from demos.output import make_output_path

NEIGHBOR_COUNT, WIDTH = 8, 32


def build_graph(measurements, training):
    """Return the graph in which each patient receives edges from the nearest training patients."""
    x = (measurements - measurements[training].mean(axis=0)) / measurements[training].std(axis=0)
    distances = np.linalg.norm(x[:, None] - x[training], axis=2)
    distances[training, np.arange(len(training))] = np.inf
    sources = training[distances.argsort(axis=1)[:, :NEIGHBOR_COUNT]].ravel()
    targets = np.arange(len(x)).repeat(NEIGHBOR_COUNT)
    return gnn.Graph.from_arrays(x, [sources, targets], directed=True)


def build_models(feature_count):
    """Return two models that differ only in the term for the neighbors' mean."""
    dropout = nn.Dropout(0.3)
    sage = gnn.SAGE(feature_count, WIDTH, nn.relu), gnn.PerNode(dropout), gnn.SAGE(WIDTH, 2)
    mlp = nn.Linear(feature_count, WIDTH), nn.relu, dropout, nn.Linear(WIDTH, 2)
    return {"SAGE": nn.Sequential(*sage), "MLP": gnn.PerNode(nn.Sequential(*mlp))}


def draw_graph(axes, graph, labels, training, misclassified):
    x = np.array([node.features.data for node in graph.nodes])
    xy = PCA(2).fit(x[training]).transform(x)
    axes.add_collection(LineCollection(xy[graph.edge_index.T], colors="gray", lw=0.2, alpha=0.3))
    for label, name in enumerate(["malignant", "benign"]):
        axes.scatter(*xy[labels == label].T, s=12, label=name, zorder=2)
    style = {"s": 90, "facecolors": "none", "edgecolors": "black", "zorder": 3}
    axes.scatter(*xy[misclassified].T, label="test error of SAGE", **style)
    axes.set(xlabel="principal component 1", ylabel="principal component 2", title="the last split")
    axes.legend()


def main(seeds=20):
    measurements, labels = load_breast_cancer(return_X_y=True)
    accuracies = {"MLP": [], "SAGE": []}
    for seed in range(seeds):
        nn.manual_seed(seed)
        order = np.random.default_rng(seed).permutation(len(labels))
        training, validation, test = np.split(order, [len(order) * 6 // 10, len(order) * 8 // 10])
        graph, errors = build_graph(measurements, training), {}
        for name, model in build_models(measurements.shape[1]).items():
            gnn.fit(
                model,
                graph,
                labels,
                nodes=training,
                validation_nodes=validation,
                loss=nn.cross_entropy,
                optimizer=nn.Adam(model.parameters(), lr=0.01, weight_decay=1e-3),
                epochs=300,
                patience=30,
                progress=False,
            )
            errors[name] = test[gnn.predict(model, graph)[test].argmax(axis=1) != labels[test]]
            accuracies[name].append(1 - len(errors[name]) / len(test))
    for name, scores in accuracies.items():
        print(f"{name}: test accuracy {format_percentages(scores)} over {seeds} splits")

    figure, (left, right) = plt.subplots(
        1, 2, figsize=(11, 4.6), width_ratios=[2.5, 1], layout="constrained"
    )
    draw_graph(left, graph, labels, training, errors["SAGE"])
    right.plot(list(accuracies), list(accuracies.values()), "o-", color="tab:blue", alpha=0.3)
    right.set(ylabel="test accuracy", title="one line for each split", xlim=(-0.4, 1.4))
    figure.savefig(make_output_path("patients.png"))
    return accuracies


if __name__ == "__main__":
    main()
