"""Dense layers, containers, dropout and embeddings."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np

import autograd
from autograd import ParameterArray, Value, Vector
from autograd.extend import (
    affine,
    as_vector,
    call_user_function,
    flatten_with_shape,
    is_sequence,
    reshape_vector,
    sample_uniform,
)
from nn.layers.common import as_input_vector, check_sizes, sample_weights
from nn.members import Shape
from nn.module import Module

Layer = Callable[[Any], Any]


class Perceptron(Module):
    """F(w·x + b): one neuron of plain Values, which returns one Value.

    >>> neuron = Perceptron(2, autograd.relu)
    >>> neuron.w.data, neuron.b.data = [1.0, 2.0], 0.5
    >>> neuron([3.0, 4.0]).data
    11.5
    """

    def __init__(self, n_in: int, activation: Layer | None = autograd.sigmoid) -> None:
        check_sizes(n_in=n_in)
        self.w = Vector(sample_weights(n_in, n_in))
        self.b = Value(sample_weights(n_in, 1).item())
        self.activation = _as_layer(activation)

    def forward(self, x: Any) -> Any:
        weighted_sum = autograd.dot(self.w, as_input_vector(self, x, len(self.w)))
        return call_user_function(self.activation, weighted_sum + self.b)

    def saved_as(self, key: str, shape: Shape) -> tuple[str, Shape]:
        as_linear = {"w": ("weight", (1, *shape)), "b": ("bias", (1,))}
        return as_linear.get(key, (key, shape))


class Linear(Module):
    """Wx + b. `weight[i][j]` connects input j to output i.

    >>> layer = Linear(2, 1)
    >>> layer.weight.data, layer.bias.data = [[1.0, 2.0]], [0.5]
    >>> layer, layer([3.0, 4.0])
    (Linear(2 → 1), Vector([11.5]))
    """

    def __init__(self, n_in: int, n_out: int, bias: bool = True) -> None:
        check_sizes(n_in=n_in, n_out=n_out)
        self.weight = ParameterArray(sample_weights(n_in, n_out, n_in))
        self.bias = ParameterArray(sample_weights(n_in, n_out)) if bias else None

    def forward(self, x: Any) -> Vector:
        return affine(self.weight, x, self.bias)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.weight.shape[1]} → {self.weight.shape[0]})"


class Sequential(Module):
    """Apply each callable in order: layers, activations or any function.

    >>> Sequential(autograd.relu, lambda x: 2 * x)([-1.0, 3.0])
    Vector([0, 6])
    """

    def __init__(self, *layers: Layer) -> None:
        self.layers = [_as_layer(layer) for layer in layers]

    def forward(self, x: Any) -> Any:
        for layer in self.layers:
            x = call_user_function(layer, x)
        return x

    def saved_as(self, key: str, shape: Shape) -> tuple[str, Shape]:
        return key.removeprefix("layers."), shape

    def _get_display_stages(self) -> Sequence[Any]:
        return self.layers

    def __getitem__(self, index: int) -> Any:
        return self.layers[index]

    def __len__(self) -> int:
        return len(self.layers)


class MLP(Module):
    """Linear layers of these widths, with an activation after each but the last.

    `activation` is one for all the hidden layers, or a list with one for each. None is linear.

    >>> net = MLP(2, [16, 16, 1], [autograd.tanh, autograd.relu])
    >>> net, net.layers[1].weight[3][0].name
    (MLP(2 → 16 → 16 → 1), 'layers.1.weight[3][0]')
    """

    def __init__(
        self,
        n_in: int,
        widths: Sequence[int],
        activation: Layer | Sequence[Layer | None] | None = autograd.relu,
    ) -> None:
        if not (is_sequence(widths) and len(widths)):
            raise ValueError(f"widths lists each layer's size, as in [16, 1], but is {widths!r}")
        hidden_count = len(widths) - 1
        is_per_layer = isinstance(activation, list | tuple)
        activations: Any = activation if is_per_layer else [activation] * hidden_count
        self.activations = [_as_layer(function) for function in activations]
        if len(activations) != hidden_count:
            raise ValueError(
                f"got {len(activations)} activations for {hidden_count} hidden layers. The last "
                "layer is linear; to follow it with one, use Sequential(MLP(...), activation)"
            )
        self.layers = [Linear(*sizes) for sizes in zip([n_in, *widths], widths)]

    def forward(self, x: Any) -> Vector:
        for layer, activation in zip(self.layers, self.activations):
            x = call_user_function(activation, layer(x))
        output: Vector = self.layers[-1](x)
        return output

    def saved_as(self, key: str, shape: Shape) -> tuple[str, Shape]:
        """The keys of Sequential(layer, activation, layer, …)."""
        group, *rest = key.split(".", 2)
        if group not in ("layers", "activations"):  # an attribute of a subclass
            return key, shape
        return f"{2 * int(rest[0]) + (group == 'activations')}.{rest[1]}", shape

    def _get_display_stages(self) -> Sequence[Any]:
        return [*chain.from_iterable(zip(self.layers, self.activations)), self.layers[-1]]

    def __repr__(self) -> str:
        sizes = [self.layers[0].weight.shape[1], *(len(layer.weight) for layer in self.layers)]
        shown = sizes if len(sizes) <= 8 else [*sizes[:4], "…", *sizes[-2:]]
        return f"{type(self).__name__}({' → '.join(map(str, shown))})"


class PReLU(Module):
    """x if x > 0, else aᵢ·x, with a learnt slope for each of n units, or with n = 1 one for all.

    >>> PReLU(2)([-4.0, 4.0])
    Vector([-1, 4])
    """

    def __init__(self, n: int = 1, slope: float = 0.25) -> None:
        check_sizes(n=n)
        self.weight = ParameterArray(np.full(n, slope))

    def forward(self, x: Any) -> Any:
        if len(self.weight) == 1:
            return autograd.leaky_relu(x, self.weight[0])
        return autograd.leaky_relu(as_input_vector(self, x, len(self.weight)), self.weight)


class Dropout(Module):
    """In training, each xᵢ becomes 0 with probability p, and xᵢ / (1 − p) otherwise.

    >>> Dropout(1.0)([1.0, 2.0]), Dropout(1.0).eval()([1.0, 2.0])
    (Vector([0, 0]), Vector([1, 2]))
    """

    def __init__(self, p: float = 0.5) -> None:
        if not (isinstance(p, float | int | np.number) and 0 <= p <= 1):
            raise ValueError(f"p is the fraction of units to drop, from 0 to 1, but is {p!r}")
        self.p = float(p)

    def forward(self, x: Any) -> Any:
        output, shape = flatten_with_shape(x)
        if self.training and self.p:
            samples = sample_uniform(len(output))
            scale = 1.0 / (1.0 - self.p) if self.p < 1 else 0.0
            output = autograd.where(samples < self.p, 0.0, output * scale)
        return reshape_vector(output, shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.p})"


class Embedding(Module):
    """A learnt vector for each index from 0 to n − 1. Several are concatenated.

    >>> letters = Embedding(26, 4)
    >>> letters(2)[0] is letters.weight[2][0], len(letters([2, 0, 19]))
    (True, 12)
    """

    def __init__(self, n: int, width: int) -> None:
        check_sizes(n=n, width=width)
        self.weight = ParameterArray(autograd.generator().standard_normal((n, width)))

    def forward(self, index: Any) -> Vector:
        return Vector(value for k in as_vector(index) for value in autograd.take(self.weight, k))


def _identity(x: Any) -> Any:
    return x


def _as_layer(layer: Any) -> Layer:
    if layer is None:
        return _identity
    if not callable(layer) or (isinstance(layer, type) and issubclass(layer, Module)):
        raise TypeError(
            f"expected a function such as nn.relu or a layer such as nn.PReLU(), got {layer!r:.60}"
            + (". Unpack a list with *" if isinstance(layer, list | tuple) else "")
        )
    checked: Layer = layer
    return checked
