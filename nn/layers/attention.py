"""Multi-head self-attention."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import autograd
from autograd import ParameterArray
from autograd.extend import ValueArray, affine, as_array, flatten_with_shape
from nn.layers.basic import Linear
from nn.layers.common import check_sizes, get_layer_name
from nn.module import Module


class MultiheadAttention(Module):
    """softmax(QKᵀ / √(width / heads))·V in each head, concatenated and projected.

    It maps a sequence of vectors to as many. If `causal`, none attends to a later one.

    >>> MultiheadAttention(4, heads=2, causal=True)(np.ones((3, 4))).shape
    (3, 4)
    """

    def __init__(self, width: int, heads: int, causal: bool = False) -> None:
        check_sizes(width=width, heads=heads)
        if width % heads:
            raise ValueError(f"width must be a multiple of heads, but they are {width} and {heads}")
        bound = math.sqrt(6 / (width + 3 * width))  # Glorot's
        self.in_proj_weight = ParameterArray(
            autograd.generator().uniform(-bound, bound, (3 * width, width))
        )
        self.in_proj_bias = ParameterArray(np.zeros(3 * width))
        self.out_proj = Linear(width, width)
        self.out_proj.bias = ParameterArray(np.zeros(width))
        self.width, self.heads, self.causal = width, heads, causal

    def forward(self, sequence: Any) -> Any:
        elements, shape = flatten_with_shape(sequence)
        if len(shape) != 2 or shape[1] != self.width:
            raise ValueError(
                f"{get_layer_name(self)} takes a sequence of vectors of {self.width} numbers, but "
                f"got shape {shape}"
            )
        length, head_width = shape[0], self.width // self.heads
        projected = [
            affine(self.in_proj_weight, x, self.in_proj_bias) for x in ValueArray(elements, shape)
        ]
        queries, keys, values = (
            as_array(projected).reshape(length, 3, self.heads, -1).transpose(1, 2, 0, 3)
        )
        scores = queries @ keys.transpose(0, 2, 1) / math.sqrt(head_width)
        if self.causal:
            scores = autograd.where(np.tri(length, dtype=bool), scores, -math.inf)
        weights = (scores - scores.max(axis=2, keepdims=True).detach()).exp()
        contexts = weights @ values / weights.sum(axis=2, keepdims=True)
        return as_array([self.out_proj(x) for x in contexts.transpose(1, 0, 2).reshape(shape)])
