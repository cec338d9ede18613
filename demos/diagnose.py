"""Two networks that do not learn, what `diagnose` says of each, and the fixes that it suggests."""

import matplotlib.pyplot as plt
import numpy as np

import nn
from demos.output import make_output_path

# name: (hidden layers, activation, learning rate)
CASES = {
    "8 sigmoid layers": (8, nn.sigmoid, 0.05),
    "fixed by elu": (8, nn.elu, 0.05),
    "relu after too large steps": (3, nn.relu, 0.5),
    "fixed by leaky_relu": (3, nn.leaky_relu, 0.5),
}


def main(path=None):
    X = np.random.default_rng(0).normal(size=(200, 2))
    Y = np.sin(2 * X[:, 0]) + X[:, 1]
    figure, panels = plt.subplots(
        2, 4, figsize=(13, 4.6), sharex="col", sharey="row", layout="constrained"
    )
    results = {}
    for (name, (depth, activation, lr)), axes in zip(CASES.items(), panels.T):
        nn.manual_seed(0)
        net = nn.MLP(2, [16] * depth + [1], activation)
        optimizer_class = nn.SGD if depth == 8 else nn.Adam
        optimizer = optimizer_class(net.parameters(), lr=lr)
        history = nn.fit(net, X, Y, loss=nn.mse, optimizer=optimizer, epochs=1000, progress=False)
        report = nn.diagnose(net, X, Y, loss=nn.mse)
        print(f"{name}: loss {history.loss[0]:.3g} → {history.loss[-1]:.3g}\n{report}\n")
        report.plot(axes)
        axes[0].set_title(f"{name}\nloss {history.loss[-1]:.2g}: {axes[0].get_title()}")
        results[name] = history.loss[-1], list(report.problems)
    figure.savefig(path or make_output_path("diagnose.png"), dpi=90)
    return results


if __name__ == "__main__":
    main()
