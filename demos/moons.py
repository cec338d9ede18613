"""A small network separates two interleaved half circles."""

import matplotlib.pyplot as plt
import numpy as np

import nn
from autograd import generator
from demos.output import make_output_path


def make_moons(count):
    """Return noisy points, and their labels −1 and +1."""
    labels = np.resize([-1, 1], count)
    angles = generator().uniform(0, np.pi, count)
    arc = np.column_stack([np.cos(angles) - 0.5, np.sin(angles) - 0.25])
    return labels[:, None] * arc + generator().normal(0, 0.1, (count, 2)), labels


def train_network(seed):
    """Return a trained network, its history and its test accuracy."""
    nn.manual_seed(seed)
    (X, Y), (test_points, test_labels) = make_moons(100), make_moons(1000)
    net = nn.MLP(2, [16, 16, 1], nn.relu)
    optimizer = nn.AdamW(net.parameters(), lr=0.01)
    history = nn.fit(net, X, Y, loss=nn.hinge, optimizer=optimizer, epochs=200, progress=False)
    return net, history, np.mean(np.sign(nn.predict(net, test_points)[:, 0]) == test_labels)


def main():
    net, history, accuracy = train_network(seed=0)
    print(f"{net}: hinge loss {history.loss[-1]:.4f}, test accuracy {accuracy:.1%}")

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    history.plot(left)
    x, y = np.meshgrid(np.linspace(-2, 2, 200), np.linspace(-1.3, 1.3, 200))
    scores = nn.predict(net, np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
    right.pcolormesh(x, y, np.tanh(scores), cmap="RdBu", vmin=-3, vmax=3)
    right.contour(x, y, scores, levels=[0], colors="black")
    points, labels = make_moons(200)
    right.scatter(*points.T, c=labels, cmap="RdBu", edgecolors="white")
    right.set(title="the decision boundary, and test points")
    figure.savefig(make_output_path("moons.png"))
    return accuracy


if __name__ == "__main__":
    main()
