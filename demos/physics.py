"""A network solves u″ + u′ + 16u = 0 with no data: its loss is the equation itself."""

import matplotlib.pyplot as plt
import numpy as np

import nn
from autograd import grad
from demos.output import make_output_path


def compute_exact_solution(t):
    """The damped oscillator, released at rest from u = 1."""
    frequency = np.sqrt(16 - 0.25)
    return np.exp(-t / 2) * (np.cos(frequency * t) + np.sin(frequency * t) / (2 * frequency))


def main(epochs=5000):
    nn.manual_seed(0)
    net = nn.MLP(1, [16, 16, 1], nn.tanh)

    def u(t):
        return 1 + nn.tanh(2 * t) ** 2 * net([2 * t - 3])[0]  # so u(0) = 1 and u′(0) = 0, always

    def compute_residual(t):
        return grad(grad(u))(t) + grad(u)(t) + 16 * u(t)

    times, optimizer = np.linspace(0, 3, 64), nn.Adam(net.parameters(), lr=0.003)
    history = nn.fit(
        compute_residual, times, 0 * times, loss=nn.mse, optimizer=optimizer, epochs=epochs
    )

    t = np.linspace(0, 3, 300)
    predicted = nn.predict(u, t)
    error = np.abs(predicted - compute_exact_solution(t)).max()
    print(f"the largest error against the exact solution is {error:.4f}")

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
    history.plot(left)
    right.plot(t, compute_exact_solution(t), linewidth=5, color="lightgrey", label="exact")
    right.plot(t, predicted, label="network")
    right.set(xlabel="t", ylabel="u")
    right.legend()
    figure.savefig(make_output_path("physics.png"))
    return error


if __name__ == "__main__":
    main()
