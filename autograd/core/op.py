"""An op is data: a function of floats, and its partial derivatives."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np


class Op:
    """A scalar operation. Call it on numbers, Values or vectors.

    `function(*inputs)` computes on floats. `slopes(*inputs)` returns the derivative by each
    input: one slope, or a tuple of them. Write it with operators and this library's functions,
    and it serves higher derivatives too, where its inputs are Values.

    >>> from autograd import grad
    >>> cube = Op("cube", lambda x: x**3, lambda x: 3 * x**2)
    >>> cube(2.0), grad(cube)(2.0), grad(grad(cube))(2.0)
    (8.0, 12.0, 12.0)
    """

    is_predicate = False  # a comparison or a logical op: eagerly it returns a bool
    apply_elementwise: ClassVar[Callable[[Op, Sequence[Any]], Any]]  # set by vector.py

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        slopes: Callable[..., Any],
        *,
        symbol: str | None = None,
    ) -> None:
        if not (callable(function) and callable(slopes)):
            raise TypeError(
                f"Op({name!r}, function, slopes) takes two functions of the inputs, "
                'as in Op("hypot2", lambda a, b: a*a + b*b, lambda a, b: (2*a, 2*b))'
            )
        self.name, self.function, self.slopes = name, function, slopes
        self.symbol = symbol or name

    def __call__(self, *operands: Any) -> Any:
        for operand in operands:
            if type(operand) is not float:
                return self._dispatch(operands)
        return self.function(*operands)

    def _dispatch(self, operands: Sequence[Any]) -> Any:
        """Let the operand of the highest rank apply this op: a vector, then a Value."""
        highest = None
        for operand in operands:
            if hasattr(operand, "_apply"):
                if highest is None or operand._rank > highest._rank:
                    highest = operand
            elif type(operand) is not float and is_sequence(operand):
                return Op.apply_elementwise(self, operands)
        if highest is None:
            return self.function(*map(as_float, operands))
        return highest._apply(self, operands)

    def compute_partials(self, operands: Sequence[Any]) -> tuple[Any, ...]:
        """The partial derivative by each operand, as a tuple."""
        slopes = self.slopes(*operands)
        slopes = tuple(slopes) if is_sequence(slopes) else (slopes,)
        slopes = tuple([x if hasattr(x, "_apply") else as_float(x) for x in slopes])
        if len(slopes) != len(operands):
            raise ValueError(
                f"the op {self.name!r} has {len(operands)} inputs, but its slopes function "
                f"returned {len(slopes)} slopes; return one for each input"
            )
        return slopes

    def __repr__(self) -> str:
        return f"Op({self.name!r})"


def is_sequence(operand: Any) -> bool:
    """Whether `operand` is a list, a Vector, an array or the like, as opposed to one number.

    >>> is_sequence([1.0]), is_sequence(np.array(1.0)), is_sequence("text")
    (True, False, False)
    """
    if isinstance(operand, (str, bytes, dict, set)) or not hasattr(operand, "__len__"):
        return False
    return getattr(operand, "ndim", 1) > 0


def as_float(number: Any) -> float:
    """A Python or NumPy number as a float. Unlike `float`, this rejects strings."""
    if isinstance(number, np.ndarray) and number.ndim == 0:
        number = number.item()
    if isinstance(number, (float, int, numbers.Real, np.bool_)):
        return float(number)
    if hasattr(number, "backward") and hasattr(number, "op"):
        raise TypeError("expected a plain number, but this is a Value already; use it as it is")
    hint = f". {number._conversion_hint}" if hasattr(number, "_conversion_hint") else ""
    raise TypeError(f"expected a real number, got {type(number).__name__}: {number!r:.60}{hint}")
