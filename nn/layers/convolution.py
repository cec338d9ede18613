"""Layers for images, which have the shape (channels, height, width) or (height, width)."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from autograd import ParameterArray, Vector, where
from autograd.extend import ValueArray, affine, flatten_with_shape
from nn.layers.common import check_sizes, get_layer_name, sample_weights
from nn.members import Shape
from nn.module import Module


class Conv2d(Module):
    """W·patch + b for each kernel_size × kernel_size patch of the zero-padded image.

    `weight` has a row for each output channel, and is saved with PyTorch's four axes.

    >>> Conv2d(1, 4, 3, stride=2, padding=1)(np.ones((8, 8))).shape
    (4, 4, 4)
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int = 1,
        padding: int = 0,
    ) -> None:
        check_sizes(in_channels=in_channels, out_channels=out_channels)
        check_sizes(kernel_size=kernel_size, stride=stride)
        check_sizes(0, padding=padding)
        fan_in = in_channels * kernel_size**2
        self.weight = ParameterArray(sample_weights(fan_in, out_channels, fan_in))
        self.bias = ParameterArray(sample_weights(fan_in, out_channels))
        self.in_channels, self.kernel_size = in_channels, kernel_size
        self.stride, self.padding = stride, padding

    def forward(self, x: Any) -> Any:
        patches = _extract_patches(self, x, self.kernel_size, self.stride, self.padding)
        channel_count, height, width = patches.shape[:3]
        if channel_count != self.in_channels:
            raise ValueError(
                f"{get_layer_name(self)} takes {self.in_channels} channels, but got "
                f"{channel_count}. An image has the shape (channels, height, width)"
            )
        rows = patches.transpose(1, 2, 0, 3, 4).reshape(height * width, -1)
        outputs = Vector.concatenate([affine(self.weight, patch, self.bias) for patch in rows])
        return ValueArray(outputs, (height, width, len(self.bias))).transpose(2, 0, 1)

    def saved_as(self, key: str, shape: Shape) -> tuple[str, Shape]:
        kernel_shape = self.in_channels, self.kernel_size, self.kernel_size
        return key, (shape[0], *kernel_shape) if key == "weight" else shape

    def __repr__(self) -> str:
        size = self.kernel_size
        return f"{type(self).__name__}({self.in_channels} → {len(self.bias)}, {size} × {size})"


class MaxPool2d(Module):
    """The maximum of each disjoint kernel_size × kernel_size patch, in each channel.

    >>> MaxPool2d(2)([[1, 2, 5, 0], [4, 3, 0, 0]])
    ValueArray([[4., 5.]])
    """

    def __init__(self, kernel_size: int) -> None:
        check_sizes(kernel_size=kernel_size)
        self.kernel_size = kernel_size

    def forward(self, x: Any) -> Any:
        patches = _extract_patches(self, x, self.kernel_size, self.kernel_size, 0)
        candidates = patches.reshape(*patches.shape[:3], -1).transpose(3, 0, 1, 2)
        largest = candidates[0]
        for candidate in candidates[
            1:
        ]:  # the first of equal maxima gets the gradient, as in PyTorch
            largest = where((candidate > largest) | (candidate != candidate), candidate, largest)
        return largest if len(flatten_with_shape(x)[1]) == 3 else largest[0]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.kernel_size})"


class Flatten(Module):
    """All the numbers of one example, in row-major order.

    >>> Flatten()([[1, 2], [3, 4]])
    Vector([1, 2, 3, 4])
    """

    def forward(self, x: Any) -> Vector:
        return flatten_with_shape(x)[0]

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def _extract_patches(layer: Module, x: Any, size: int, stride: int, padding: int) -> Any:
    """Return a view of shape (channels, output height, output width, size, size)."""
    elements, shape = flatten_with_shape(x)
    if len(shape) not in (2, 3) or min(shape[-2:]) + 2 * padding < size:
        raise ValueError(
            f"{get_layer_name(layer)} takes one image of shape (channels, height, width) or "
            f"(height, width) that covers its {size} × {size} kernel, but got shape {shape}"
        )
    image: Any = ValueArray(elements, (1, *shape)[-3:])
    if padding:
        image = np.pad(image, [(0, 0), (padding, padding), (padding, padding)])
    return sliding_window_view(image, (size, size), axis=(1, 2))[:, ::stride, ::stride]
