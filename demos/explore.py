"""One attention head in plain functions and lists, and a small classifier, as interactive pages."""

from itertools import pairwise
from pathlib import Path

import numpy as np

import nn
from autograd import Value, explore_graph


class TinyTransformer:
    def __init__(self, token_count=5, width=4):
        rng = np.random.default_rng(0)
        row_counts = {"embedding": token_count, "query": width, "key": width, "head": token_count}
        self.weights = {
            name: [[Value(x) for x in rng.normal(0, width**-0.5, width)] for _ in range(row_count)]
            for name, row_count in row_counts.items()
        }

    def compute_loss(self, tokens):
        keys, losses = [], []
        for token, target in pairwise(tokens):
            logits = predict_next(self.weights, token, keys)
            probabilities = softmax(logits)
            losses.append(-probabilities[target].log())
        return sum(losses) / len(losses)


def predict_next(weights, token, keys):
    x = rmsnorm(weights["embedding"][token])
    query = linear(x, weights["query"])
    key = linear(x, weights["key"])
    keys.append(key)
    scores = [sum(a * b for a, b in zip(query, key)) for key in keys]
    attention_weights = softmax(scores)
    mixed = [sum(a * key[i] for a, key in zip(attention_weights, keys)) for i in range(len(x))]
    return linear(mixed, weights["head"])


def linear(x, matrix):
    return [sum(a * b for a, b in zip(row, x)) for row in matrix]


def rmsnorm(x):
    scale = (sum(a * a for a in x) / len(x)) ** -0.5
    return [a * scale for a in x]


def softmax(scores):
    largest = max(score.data for score in scores)
    exponentials = [(score - largest).exp() for score in scores]
    total = sum(exponentials)
    return [x / total for x in exponentials]


def record_training():
    nn.manual_seed(0)
    X = np.random.default_rng(0).normal(size=(200, 2))
    labels = (np.hypot(*X.T) < 1.1).astype(int)
    net = nn.MLP(2, [12, 12, 2])
    recorder = nn.TrainingRecorder(net, X, labels, loss=nn.cross_entropy)
    optimizer = nn.Adam(net.parameters(), lr=0.15)
    nn.fit(net, X, labels, loss=nn.cross_entropy, optimizer=optimizer, epochs=80, callback=recorder)
    return recorder


def main(output_directory=Path("out")):
    model = TinyTransformer(token_count=10, width=12)
    loss = model.compute_loss([3, 1, 4, 1, 5, 9, 2, 6, 5, 3])
    for name, page in {"explorer": explore_graph(loss), "training": record_training()}.items():
        page.save(path := output_directory / f"{name}.html")
        print(f"page: {path}")


if __name__ == "__main__":
    main()
