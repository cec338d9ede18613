"""A perceptron learns AND but not XOR. An MLP learns XOR, unless its activations are linear."""

import matplotlib.pyplot as plt
import numpy as np

import nn
from demos.output import make_output_path

CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
AND, XOR = [0, 0, 0, 1], [0, 1, 1, 0]


def main():
    nn.manual_seed(0)
    trials = {
        "perceptron, AND": (nn.Perceptron(2, nn.sigmoid), AND),
        "perceptron, XOR": (nn.Perceptron(2, nn.sigmoid), XOR),
        "MLP with tanh, XOR": (nn.Sequential(nn.MLP(2, [8, 1], nn.tanh), nn.sigmoid), XOR),
        # A composition of linear layers is linear, so this is equivalent to a perceptron.
        "linear MLP, XOR": (nn.Sequential(nn.MLP(2, [8, 1], None), nn.sigmoid), XOR),
    }
    figure, panels = plt.subplots(1, 4, figsize=(12, 3.2), layout="constrained")
    x, y = np.meshgrid(*[np.linspace(-0.3, 1.3, 100)] * 2)
    is_solved = {}
    for panel, (name, (model, targets)) in zip(panels, trials.items()):
        optimizer = nn.Adam(model.parameters(), lr=0.05)
        nn.fit(
            model, CORNERS, targets, loss=nn.binary_cross_entropy, optimizer=optimizer, epochs=500
        )
        outputs = nn.predict(model, CORNERS).ravel()
        is_solved[name] = bool(np.abs(outputs - targets).max() < 0.1)
        print(f"{name:<20} targets {targets}, outputs {outputs.round(2)}")

        plane = nn.predict(model, np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
        color_options = {"cmap": "RdBu", "vmin": 0, "vmax": 1}
        shading = panel.pcolormesh(x, y, plane, **color_options)
        panel.scatter(
            *CORNERS.T, c=targets, s=120, edgecolors="white", linewidths=2, **color_options
        )
        panel.set(title=f"{name}: {'learnt' if is_solved[name] else 'failed'}")
        panel.set(xticks=[0, 1], yticks=[0, 1])
    figure.colorbar(shading, label="output")
    figure.savefig(make_output_path("xor.png"))
    return is_solved


if __name__ == "__main__":
    main()
