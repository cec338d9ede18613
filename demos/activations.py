"""Every activation and its derivative. Where that is near 0, the gradient vanishes."""

import matplotlib.pyplot as plt
import numpy as np

import nn
from autograd import no_grad, value_and_grad
from demos.output import make_output_path


def main():
    activations = {
        "sigmoid": nn.sigmoid,
        "tanh": nn.tanh,
        "softplus": nn.softplus,
        "softmax([x, 0, 1])[0]": lambda x: nn.softmax([x, 0.0, 1.0])[0],
        "relu": nn.relu,
        "leaky_relu": nn.leaky_relu,
        "PReLU, before it learns": nn.PReLU(),
        "elu": nn.elu,
    }
    xs = np.linspace(-4, 4, 401)
    figure, panels = plt.subplots(2, 4, figsize=(12, 5.5), layout="constrained")
    max_derivatives = {}
    for panel, (name, activation) in zip(panels.flat, activations.items()):
        with no_grad():  # return plain numbers, although PReLU has a weight
            values, derivatives = np.transpose([value_and_grad(activation)(x) for x in xs])
        max_derivatives[name] = derivatives.max()
        print(f"{name:<24} derivative from {derivatives.min():.3f} to {derivatives.max():.3f}")
        panel.plot(xs, values, label="value")
        panel.plot(xs, derivatives, "--", label="derivative")
        panel.set(title=name, ylim=(-1.2, 2))
        panel.grid(alpha=0.3)
    panels[0, 0].legend()
    figure.savefig(make_output_path("activations.png"))
    return max_derivatives


if __name__ == "__main__":
    main()
