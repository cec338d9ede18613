"""Recurrent cells. Each computes one time step; a `for` loop applies it to a sequence."""

from __future__ import annotations

from typing import Any

from autograd import ParameterArray, Vector
from autograd.extend import affine, as_vector, is_sequence
from nn.layers.common import as_input_vector, check_sizes, get_layer_name, sample_weights
from nn.module import Module


class _RecurrentCell(Module):
    """The weights of `gate_count` gates, stacked as in PyTorch."""

    gate_count: int

    def __init__(self, input_size: int, hidden_size: int) -> None:
        check_sizes(input_size=input_size, hidden_size=hidden_size)
        row_count, self.hidden_size = self.gate_count * hidden_size, hidden_size
        self.weight_ih = ParameterArray(sample_weights(hidden_size, row_count, input_size))
        self.weight_hh = ParameterArray(sample_weights(hidden_size, row_count, hidden_size))
        self.bias_ih = ParameterArray(sample_weights(hidden_size, row_count))
        self.bias_hh = ParameterArray(sample_weights(hidden_size, row_count))

    def _as_state(self, state: Any) -> Vector:
        if state is None:
            return Vector([0.0] * self.hidden_size)
        if len(vector := as_vector(state)) != self.hidden_size:
            raise ValueError(
                f"{get_layer_name(self)} has a state of {self.hidden_size} numbers, "
                f"but got {len(vector)}"
            )
        return vector

    def _project(self, x: Any, h: Vector) -> tuple[Vector, Vector]:
        """Return the contributions of the input and of the hidden state to all the gates."""
        x = as_input_vector(self, x, self.weight_ih.shape[1])
        return affine(self.weight_ih, x, self.bias_ih), affine(self.weight_hh, h, self.bias_hh)

    def _split_gates(self, gates: Vector) -> list[Vector]:
        size = self.hidden_size
        return [gates[start : start + size] for start in range(0, len(gates), size)]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.weight_ih.shape[1]} → {self.hidden_size})"


class GRUCell(_RecurrentCell):
    """h′ = (1 − z)·n + z·h, with r, z = σ(W x + U h) and n = tanh(W x + r·U h), each with biases.

    >>> cell = GRUCell(2, 3)
    >>> len(cell([1.0, 2.0], cell([0.0, 1.0])))
    3
    """

    gate_count = 3

    def forward(self, x: Any, h: Any = None) -> Vector:
        h = self._as_state(h)
        (x_reset, x_update, x_new), (h_reset, h_update, h_new) = map(
            self._split_gates, self._project(x, h)
        )
        reset, update = (x_reset + h_reset).sigmoid(), (x_update + h_update).sigmoid()
        candidate = (x_new + reset * h_new).tanh()
        next_h: Vector = (1.0 - update) * candidate + update * h
        return next_h


class LSTMCell(_RecurrentCell):
    """c′ = σ(f)·c + σ(i)·tanh(g) and h′ = σ(o)·tanh(c′), where i, f, g, o = W x + U h + b.

    >>> cell = LSTMCell(2, 3)
    >>> h, c = cell([1.0, 2.0], cell([0.0, 1.0]))
    >>> len(h), len(c)
    (3, 3)
    """

    gate_count = 4

    def forward(self, x: Any, state: Any = None) -> tuple[Vector, Vector]:
        if state is not None and not (
            is_sequence(state) and len(state) == 2 and is_sequence(state[0])
        ):
            raise ValueError(
                f"the state of {get_layer_name(self)} must be a pair of vectors (h, c)"
            )
        h, c = map(self._as_state, (None, None) if state is None else state)
        from_input, from_hidden = self._project(x, h)
        input_gate, forget_gate, candidate, output_gate = self._split_gates(
            from_input + from_hidden
        )
        c = forget_gate.sigmoid() * c + input_gate.sigmoid() * candidate.tanh()
        return output_gate.sigmoid() * c.tanh(), c
