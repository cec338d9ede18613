"""The array that `vector.data` returns. It is a copy, so a write to it must not pass silently."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def _make_inplace_operator(ufunc: np.ufunc) -> Any:
    """Arrays that NumPy derives from the copy keep its class, and are writeable as usual."""
    return lambda self, other: ufunc(self, other, out=(self if self.flags.writeable else None,))


class ReadOnlyCopy(np.ndarray[Any, Any]):
    """Assigning to an item raises. `v.data -= step` works, since it assigns a new array to `v`."""

    def __setitem__(self, index: Any, number: Any) -> None:
        if not self.flags.writeable:
            raise ValueError(
                "this array is a copy, so the write would be lost. Write v[0].data = x or "
                "v[0].grad = x, assign a whole array as in v.data = x, or edit v.data.copy()"
            )
        super().__setitem__(index, number)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if "out" in options:
            options["out"] = tuple(map(_as_plain_array, options["out"]))
        return getattr(ufunc, method)(*map(_as_plain_array, inputs), **options)

    __iadd__, __isub__ = _make_inplace_operator(np.add), _make_inplace_operator(np.subtract)
    __imul__, __ipow__ = _make_inplace_operator(np.multiply), _make_inplace_operator(np.power)
    __itruediv__ = _make_inplace_operator(np.divide)

    def copy(self, order: Any = "C") -> Any:
        return np.array(self, order=order)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.copy().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def _as_plain_array(operand: Any) -> Any:
    return np.asarray(operand) if isinstance(operand, ReadOnlyCopy) else operand


def make_read_only_copy(numbers: ArrayLike) -> Array:
    copy = np.asarray(numbers, dtype=float).view(ReadOnlyCopy)
    copy.flags.writeable = False
    return copy


def broadcast_to_shape(numbers: ArrayLike, shape: tuple[int, ...]) -> Array:
    """`numbers` as floats of exactly this shape. One number fills it."""
    array = np.asarray(numbers, dtype=float)
    if array.ndim and array.shape != shape:
        raise ValueError(f"expected numbers of shape {shape}, got {array.shape}")
    return array if array.ndim else np.full(shape, array)


class SnapshotCache:
    """Immutable copies of a float64 array. All those taken between two writes share one copy."""

    __slots__ = ("_content",)

    def __init__(self) -> None:
        self._content = b""

    def take(self, array: Array) -> Array:
        if (content := array.tobytes()) != (shared := self._content):
            self._content = shared = content
        return np.ndarray(array.shape, float, shared)
