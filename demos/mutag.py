"""GIN and the recurrent GNN classify MUTAG's 188 molecules as mutagenic or not."""

import math
import time

import numpy as np

import gnn
import nn
from demos.datasets import format_percentages, load_mutag, parse_arguments

BATCH_SIZE = 32


class GIN(nn.Module):
    """Xu et al. (2019): four GIN layers, and a class score from the sum of every depth's states.

    It has neither batch normalization nor dropout.
    """

    lr = 0.003

    def __init__(self, width=32):
        super().__init__()
        widths = [7, width, width, width, width]
        self.layers = [
            gnn.GIN(nn.Sequential(nn.MLP(n_in, [width, width]), nn.relu), train_eps=False)
            for n_in in widths[:-1]
        ]
        self.heads = [nn.Sequential(gnn.Readout("sum"), nn.Linear(n_in, 2)) for n_in in widths]

    def forward(self, graph):
        scores = self.heads[0](graph)
        for layer, head in zip(self.layers, self.heads[1:]):
            graph = layer(graph)
            scores += head(graph)
        return scores


class Recurrent(nn.Module):
    """The recurrent GNN, which also reads the type of each bond."""

    lr = 0.03

    def __init__(self):
        super().__init__()
        self.recurrent = gnn.RecurrentGNN(7, 5, n_edge_features=4, tol=1e-4)
        self.atom, self.molecule = nn.Linear(5 + 7, 16), nn.Linear(16, 2)

    def forward(self, graph):
        atoms = gnn.PerNode(lambda h, x: nn.tanh(self.atom([*h, *x])))(self.recurrent(graph), graph)
        return self.molecule(gnn.Readout("sum")(atoms))


def compute_accuracy_curve(model, training, validation, epochs):
    """Return the validation accuracy after each epoch."""
    steps_per_epoch = math.ceil(len(training[0]) / BATCH_SIZE)
    history = gnn.fit(
        model,
        *training,
        loss=nn.cross_entropy,
        optimizer=nn.Adam(model.parameters(), lr=model.lr),
        lr_schedule=lambda step: 0.5 ** (step // (50 * steps_per_epoch)),
        epochs=epochs,
        batch_size=BATCH_SIZE,
        validation=validation,
        metrics=["accuracy"],
        dtype="float32",
        progress=False,
    )
    return np.array(history.validation_metrics["accuracy"])


def cross_validate(build, graphs, classes, seed, epochs):
    """Return a curve for each of ten stratified folds."""
    nn.manual_seed(seed)
    shuffled = np.random.default_rng(seed).permutation(len(graphs))
    folds = np.empty(len(graphs), int)
    folds[shuffled[np.argsort(classes[shuffled], kind="stable")]] = np.arange(len(graphs)) % 10

    def select(mask):
        return [graphs[k] for k in np.flatnonzero(mask)], classes[mask]

    return np.array(
        [
            compute_accuracy_curve(build(), select(folds != k), select(folds == k), epochs)
            for k in range(10)
        ]
    )


def main(data_directory=None, seeds=1, epochs=350):
    graphs, classes = load_mutag(data_directory)
    results = {}
    for build in (GIN, Recurrent):
        for seed in range(seeds):
            started = time.perf_counter()
            curves = cross_validate(build, graphs, classes, seed, epochs)
            best = curves.mean(axis=0).argmax()
            results.setdefault(build.__name__, []).append(curves[:, best].mean())
            print(
                f"{build.__name__}, seed {seed}: {format_percentages(curves[:, best])} at the "
                f"best epoch ({best + 1}), {format_percentages(curves[:, -1])} at the "
                f"last; {time.perf_counter() - started:.0f} s"
            )
    return results


if __name__ == "__main__":
    main(**parse_arguments(__doc__, seeds=1))
