"""Gradient descent stops wherever the gradient is 0. The Hessian classifies that point."""

import matplotlib.pyplot as plt
import numpy as np

from autograd import grad, stationary_point
from demos.output import make_output_path


def compute_objective(point):
    """Two minima, the left one lower, and a saddle point between them at the origin."""
    x, y = point
    return x**4 / 4 + x**3 / 6 - x**2 / 2 + y**2 / 2


def run_gradient_descent(start, steps=300, lr=0.1):
    trajectory = [np.array(start)]
    for _ in range(steps):
        trajectory.append(trajectory[-1] - lr * grad(compute_objective)(trajectory[-1]))
    return np.array(trajectory)


def main():
    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
    grid = np.meshgrid(np.linspace(-2, 1.6, 200), np.linspace(-1, 1.5, 200))
    left.contour(*grid, compute_objective(grid), levels=30, colors="grey", linewidths=0.5)
    kinds = []
    # The second start is 1e-7 from the stable manifold: it slows at the saddle, then escapes.
    for start in [(0.0, 1.3), (-1e-7, 0.9), (1.4, 1.3)]:
        trajectory = run_gradient_descent(start)
        point, values = (
            stationary_point(compute_objective, trajectory[-1], tol=1e-5),
            compute_objective(trajectory.T),
        )
        kinds.append(point.kind)
        print(
            f"from {start}: a {point.kind} of value {values[-1]:.3f}, "
            f"where the Hessian's eigenvalues are {point.eigenvalues.round(2)}"
        )
        (line,) = left.plot(*trajectory.T, ".-", markersize=3)
        left.plot(*trajectory[-1], "*", markersize=15, color=line.get_color())
        right.plot(values, label=f"from {start} to a {point.kind}")
    left.set(xlabel="x", ylabel="y")
    right.set(xlabel="step", ylabel="objective")
    right.legend()
    figure.savefig(make_output_path("saddle.png"))
    return kinds


if __name__ == "__main__":
    main()
