"""Workloads that compute a value and its gradient, and update nothing."""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from benchmarks.workloads.base import Workload, workload_class

Shapes = dict[str, tuple[int, ...]]


@workload_class
class ModelGradient(Workload):
    """A mean loss over `row_count` examples, and its gradient by every weight.

    The result is the loss followed by the flattened gradients, in the order of `weights`.
    """

    kind: str = "model_gradient"
    dtype: str = "float32"
    row_count: int

    def get_weight_shapes(self) -> Shapes:
        """Return the shape of each weight array, by its key in the state dict."""
        raise NotImplementedError

    def generate_data(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Return the loss function's arguments, each with a row for each example."""
        raise NotImplementedError

    @cached_property
    def weights(self) -> dict[str, np.ndarray]:
        rng = np.random.default_rng([self.seed, 0])
        return {
            key: (rng.uniform(-1, 1, shape) / np.sqrt(np.prod(shape[1:] or 16))).astype(self.dtype)
            for key, shape in self.get_weight_shapes().items()
        }

    @cached_property
    def data(self) -> list[np.ndarray]:
        arrays = self.generate_data(np.random.default_rng([self.seed, 1]))
        return [array if array.dtype.kind == "i" else array.astype(self.dtype) for array in arrays]

    def load(self) -> None:
        _ = self.weights, self.data


@workload_class
class Transformer(ModelGradient):
    """A causal transformer with RMS norm, ReLU MLPs of 4× the width, and no biases."""

    width: int
    layer_count: int
    position_count: int
    head_count: int = 4
    token_count: int = 27

    def get_weight_shapes(self) -> Shapes:
        width = self.width
        block_shapes = dict.fromkeys(["query", "key", "value", "projection"], (width, width))
        block_shapes |= {"expansion": (4 * width, width), "contraction": (width, 4 * width)}
        return {
            "token_embedding.weight": (self.token_count, width),
            "position_embedding.weight": (self.position_count, width),
            **{
                f"blocks.{index}.{name}.weight": shape
                for index in range(self.layer_count)
                for name, shape in block_shapes.items()
            },
            "head.weight": (self.token_count, width),
        }

    def generate_data(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        return tuple(rng.integers(self.token_count, size=(2, self.row_count, self.position_count)))


@workload_class
class LSTM(ModelGradient):
    """The mean of ‖h‖² over the steps of one LSTM layer."""

    input_size: int
    hidden_size: int
    step_count: int

    def get_weight_shapes(self) -> Shapes:
        gate_count = 4 * self.hidden_size
        return {
            "cell.weight_ih": (gate_count, self.input_size),
            "cell.weight_hh": (gate_count, self.hidden_size),
            "cell.bias_ih": (gate_count,),
            "cell.bias_hh": (gate_count,),
        }

    def generate_data(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        return (rng.standard_normal((self.row_count, self.step_count, self.input_size)),)


@workload_class
class CNN(ModelGradient):
    """Convolutions, each followed by ReLU and 2 × 2 max pooling, then a linear classifier."""

    channel_counts: tuple[int, ...]  # the image's, then each convolution's
    kernel_size: int
    padding: int = 0
    image_size: int = 28
    class_count: int = 10

    @property
    def feature_count(self) -> int:
        """The classifier's input count. It is 0 if the image is too small for the layers."""
        size = self.image_size
        for _ in self.channel_counts[1:]:
            size = max(0, size + 2 * self.padding - self.kernel_size + 1) // 2
        return self.channel_counts[-1] * size**2

    def get_weight_shapes(self) -> Shapes:
        shapes: Shapes = {}
        for index, (n_in, n_out) in enumerate(pairwise(self.channel_counts)):
            shapes[f"convolutions.{index}.weight"] = n_out, n_in, self.kernel_size, self.kernel_size
            shapes[f"convolutions.{index}.bias"] = (n_out,)
        shapes["head.weight"] = self.class_count, self.feature_count
        return shapes | {"head.bias": (self.class_count,)}

    def generate_data(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        shape = self.row_count, self.channel_counts[0], self.image_size, self.image_size
        return rng.standard_normal(shape), rng.integers(self.class_count, size=self.row_count)


@workload_class
class PINN(ModelGradient):
    """The squared residual u_t + u·u_x − ν·u_xx of Burgers' equation, for a tanh MLP u(x, t)."""

    widths: tuple[int, ...]
    viscosity: float = 0.01 / np.pi

    def get_weight_shapes(self) -> Shapes:
        return {
            f"layers.{index}.{name}": shape
            for index, (n_in, n_out) in enumerate(pairwise(self.widths))
            for name, shape in [("weight", (n_out, n_in)), ("bias", (n_out,))]
        }

    def generate_data(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        return (rng.uniform([-1, 0], [1, 1], (self.row_count, 2)),)


@workload_class
class GaussianMixture(ModelGradient):
    """The negative log-likelihood of GradBench's `gmm`, without its constant and its prior.

    Component k has the precision QᵀQ. Q's diagonal is exp(log_diagonals[k]), and its strictly lower
    triangle is lower_triangles[k], packed row by row.
    """

    dtype: str = "float64"
    dimension: int
    component_count: int

    def get_weight_shapes(self) -> Shapes:
        count, dimension = self.component_count, self.dimension
        return {
            "logits": (count,),
            "means": (count, dimension),
            "log_diagonals": (count, dimension),
            "lower_triangles": (count, dimension * (dimension - 1) // 2),
        }

    def generate_data(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        return (rng.standard_normal((self.row_count, self.dimension)),)


@workload_class
class FunctionGradient(Workload):
    """A function of one vector. The result is its value followed by its gradient."""

    kind: str = "function_gradient"
    size: int

    @cached_property
    def inputs(self) -> np.ndarray:
        return np.random.default_rng(self.seed).uniform(0.5, 1.5, self.size)

    def load(self) -> None:
        _ = self.inputs


@workload_class
class LogSumExp(FunctionGradient):
    """GradBench's `lse`: log Σ exp xᵢ."""


@workload_class
class RungeKutta(FunctionGradient):
    """GradBench's `ode`: the last state at t = 2 of y₀′ = x₀, yᵢ′ = xᵢ·yᵢ₋₁, y(0) = 0."""

    step_count: int

    def advance_state(self, compute_derivative: Any, y: Any) -> Any:
        """Return y after one classical Runge–Kutta step, for any library's vector type."""
        step_size = 2 / self.step_count
        k1 = compute_derivative(y)
        k2 = compute_derivative(y + step_size / 2 * k1)
        k3 = compute_derivative(y + step_size / 2 * k2)
        k4 = compute_derivative(y + step_size * k3)
        return y + step_size / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


@workload_class
class LotkaVolterra(Workload):
    """The squared error of 500 Euler steps of Lotka–Volterra, and its gradient by 6 inputs.

    The inputs are the four rates and the two initial populations. The result has the value and the
    gradient for each row of inputs. Only operators are used, so any library's scalars work.
    """

    kind: str = "ode"
    row_count: int = 1

    TRUE_INPUTS = (1.1, 0.4, 0.4, 0.1, 10.0, 5.0)

    @staticmethod
    def advance_state(rates: Any, prey: Any, predators: Any) -> tuple[Any, Any]:
        birth, capture, death, growth = rates
        return (
            prey + 0.01 * prey * (birth - capture * predators),
            predators + 0.01 * predators * (growth * prey - death),
        )

    @cached_property
    def observations(self) -> list[tuple[float, float]]:
        trajectory = [self.TRUE_INPUTS[4:]]
        for _ in range(500):
            trajectory.append(self.advance_state(self.TRUE_INPUTS[:4], *trajectory[-1]))
        return trajectory[1:]

    @cached_property
    def inputs(self) -> np.ndarray:
        factors = np.random.default_rng(self.seed).uniform(0.8, 1.2, (self.row_count, 6))
        return self.TRUE_INPUTS * factors

    def compute_error(self, inputs: Any) -> Any:
        *rates, prey, predators = inputs
        total = 0.0
        for observed_prey, observed_predators in self.observations:
            prey, predators = self.advance_state(rates, prey, predators)
            total = total + (prey - observed_prey) ** 2 + (predators - observed_predators) ** 2
        return total

    def compute_eager_result(self, scalar_type: type) -> list[float]:
        """Return the first row's result, using a `scalar_type` that has `data` and `grad`."""
        inputs = [*map(scalar_type, self.inputs[0].tolist())]
        error = self.compute_error(inputs)
        error.backward()
        return [error.data, *(x.grad for x in inputs)]

    def load(self) -> None:
        _ = self.observations, self.inputs
