"""SciPy finds the rates of a predator and prey model, by gradients through its simulation."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize

from autograd import jit, value_and_grad
from demos.output import make_output_path

NAMES = ["birth", "hunting", "death", "feeding", "prey at start", "predators at start"]
TRUE_PARAMETERS = np.array([1.5, 1.0, 3.0, 1.0, 2.0, 1.0])
STEP_COUNT, TIME_STEP, OBSERVATION_INTERVAL = 500, 0.01, 20


def simulate_populations(parameters):
    """Lotka–Volterra by Euler's method. The same lines run on floats and on Values."""
    birth, hunting, death, feeding, prey, predators = parameters
    trajectory = []
    for _ in range(STEP_COUNT):
        trajectory.append((prey, predators))
        prey, predators = (
            prey + TIME_STEP * prey * (birth - hunting * predators),
            predators + TIME_STEP * predators * (feeding * prey - death),
        )
    return trajectory


def main():
    counts = np.array(simulate_populations(TRUE_PARAMETERS))[::OBSERVATION_INTERVAL]
    counts += np.random.default_rng(0).normal(0, 0.1, counts.shape)

    def compute_error(parameters):
        return (
            (np.array(simulate_populations(parameters)[::OBSERVATION_INTERVAL]) - counts) ** 2
        ).sum()

    guess = [1.2, 0.7, 2.8, 0.8, 2.5, 1.5]
    result = minimize(jit(value_and_grad(compute_error)), guess, jac=True, bounds=[(0.5, 4)] * 6)
    print(f"{result.nfev} evaluations of the error and its gradient")
    for name, start, fitted, true in zip(NAMES, guess, result.x, TRUE_PARAMETERS):
        print(f"  {name:<19} guessed {start:.1f}   fitted {fitted:.3f}   true {true:.1f}")

    figure, panels = plt.subplots(2, sharex=True, layout="constrained")
    times = TIME_STEP * np.arange(STEP_COUNT)
    for column, (panel, name) in enumerate(zip(panels, ["prey", "predators"])):
        panel.plot(
            times, np.array(simulate_populations(guess))[:, column], ":", label="first guess"
        )
        panel.plot(times, np.array(simulate_populations(result.x))[:, column], label="fitted")
        panel.plot(times[::OBSERVATION_INTERVAL], counts[:, column], "k.", label="observed")
        panel.set(ylabel=name)
    panels[1].set(xlabel="time")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(make_output_path("ode.png"))
    return result.x


if __name__ == "__main__":
    main()
