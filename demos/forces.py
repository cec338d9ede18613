"""An energy network learns from the forces among 3 to 8 bodies, then simulates 12.

It never sees an energy: its output is −∂energy/∂position, and the loss is on that.
"""

import math

import matplotlib.pyplot as plt
import numpy as np

import gnn
import nn
from autograd import dot
from demos.output import make_output_path

TRAINING_SIZES, TEST_SIZE = range(3, 9), 12
BATCH_SIZE = 32


def compute_true_forces(positions):
    """Return the forces of the Morse potential (1 − exp(1 − r))² between all pairs of bodies."""
    offsets = positions[:, None] - positions
    distances = np.linalg.norm(offsets, axis=2, keepdims=True) + np.eye(len(positions))[:, :, None]
    decay = np.exp(1 - distances)
    return -(2 * (1 - decay) * decay * offsets / distances).sum(axis=1)


def make_system(positions):
    """Return the complete graph whose node features are the positions."""
    return gnn.Graph.from_arrays(positions, np.triu_indices(len(positions), 1), directed=False)


def sample_systems(sizes, rng):
    """Return a graph of each size, and its true forces."""
    positions = [rng.normal(0, rng.uniform(0.7, 1.5), (size, 2)) for size in sizes]
    return [make_system(x) for x in positions], [compute_true_forces(x) for x in positions]


class PairEnergy(gnn.MessagePassing):
    """Each body's energy is a sum over its neighbors of a network of their distance."""

    def __init__(self, width):
        super().__init__("sum")
        self.net = nn.MLP(1, [width, width, 1], nn.tanh)

    def message(self, edge):
        offset = edge.source.state - edge.target.state
        return self.net([dot(offset, offset).sqrt()])


class ForceField(nn.Module):
    def __init__(self, width=32):
        super().__init__()
        self.energy = nn.Sequential(PairEnergy(width), gnn.Readout("sum"))

    def forward(self, graph):
        gradient = gnn.compute_state_gradient(self.energy, graph)
        return gnn.PerNode(lambda g: -g)(gradient)


def simulate(compute_forces, positions, step_count, time_step=0.02):
    """Return the trajectory of unit masses that start at rest, by leapfrog integration."""
    trajectory, velocities = [positions], time_step / 2 * compute_forces(positions)
    for _ in range(step_count):
        trajectory.append(trajectory[-1] + time_step * velocities)
        velocities = velocities + time_step * compute_forces(trajectory[-1])
    return np.array(trajectory)


def main(system_count=600, epochs=150, step_count=100):
    nn.manual_seed(0)
    rng, model = np.random.default_rng(0), ForceField()
    total_steps = epochs * math.ceil(system_count / BATCH_SIZE)
    gnn.fit(
        model,
        *sample_systems(np.resize(TRAINING_SIZES, system_count), rng),
        loss=nn.mse,
        optimizer=nn.Adam(model.parameters(), lr=0.01),
        lr_schedule=lambda step: 1 - step / total_steps,
        epochs=epochs,
        batch_size=BATCH_SIZE,
        dtype="float32",
    )

    systems, forces = sample_systems([TEST_SIZE] * 200, rng)
    error = np.linalg.norm(np.subtract(gnn.predict(model, systems), forces)) / np.linalg.norm(
        forces
    )
    print(f"relative force error on {TEST_SIZE} bodies: {error:.2%}")

    start = rng.normal(0, 1.2, (TEST_SIZE, 2))
    expected = simulate(compute_true_forces, start, step_count)
    actual = simulate(lambda x: gnn.predict(model, make_system(x)), start, step_count)
    drift = np.linalg.norm(actual[-1] - expected[-1], axis=1).mean()
    print(f"mean distance from the true position after {step_count} steps: {drift:.4f}")

    figure, panels = plt.subplots(
        1, 2, figsize=(9, 4.6), sharex=True, sharey=True, layout="constrained"
    )
    for axes, trajectory, title in zip(
        panels, (expected, actual), ("true forces", "learned forces")
    ):
        axes.plot(trajectory[:, :, 0], trajectory[:, :, 1], linewidth=1.2)
        axes.scatter(*trajectory[-1].T, color="black", s=14, zorder=3)
        axes.set(title=f"{TEST_SIZE} bodies, {title}", aspect="equal")
    figure.savefig(make_output_path("forces.png"))
    return error


if __name__ == "__main__":
    main()
