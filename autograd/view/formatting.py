"""Formatting of numbers, names and ops, shared by the text views and the drawings."""

from __future__ import annotations

import re
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from autograd.core import ops
from autograd.core.context import is_tracing
from autograd.core.errors import TraceError
from autograd.core.multi_output import NodeOutput
from autograd.core.op import Op, is_sequence
from autograd.core.value import Value

MAX_NAME_LENGTH = 48
MAX_NODES = 1000  # Graphviz needs minutes for a few thousand
INFIX_OPS = {ops.add, ops.subtract, ops.multiply, ops.divide, ops.power, ops.multiply_no_nan}

# Line breaks, terminal control codes, bidirectional overrides, and characters that XML forbids.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


class ReprString(str):
    """A string that the REPL and notebooks display without quotes or escapes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def sanitize_name(name: Any, max_length: int = MAX_NAME_LENGTH) -> str:
    """Replace the control characters of `name` with �, and truncate its middle to `max_length`."""
    text = str(name)
    if len(text) > max_length:  # keep the end, which holds the indices of weight[3][0]
        text = f"{text[: max_length - max_length // 3 - 1]}…{text[-(max_length // 3) :]}"
    return _UNPRINTABLE.sub("\ufffd", text)


def format_number(x: float) -> str:
    return f"{x:.0f}" if 9999 < abs(x) < 1e7 else f"{x + 0.0:.4g}"  # adding 0 turns −0 into 0


def format_factor(x: float) -> str:
    """Format `x` as an operand of an infix op: in parentheses if it is negative."""
    return f"({format_number(x)})" if x < 0 else format_number(x)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


@np.errstate(all="ignore")
def root_mean_square(numbers: ArrayLike) -> float:
    """√mean(x²), scaled so that the squares neither overflow nor underflow."""
    magnitudes = np.abs(numbers)
    maximum = float(magnitudes.max(initial=0.0))
    if not 0 < maximum < np.inf:
        return maximum
    return maximum * float(np.sqrt(np.mean((magnitudes / maximum) ** 2)))


def get_unit_name(value: Any) -> str | None:
    """Return a name such as fc1[3] if `value` is an output of a linear layer."""
    if type(value) is not NodeOutput or value.scope is None or value.op is not ops.dot:
        return None
    return f"{value.scope.name or value.scope.kind}[{value._operands}]"


def format_formula(op: Op, operands: Sequence[float]) -> str:
    """Format `op` applied to `operands`, such as `2 × (-3)` or `log(0)`."""
    if op in INFIX_OPS:
        return f" {op.symbol} ".join(map(format_factor, operands))
    if op is ops.dot and len(operands) > 1:
        length = len(operands) // 2
        pairs = zip(operands[: min(length, 3)], operands[length:])
        terms = [f"{format_factor(a)} × {format_factor(b)}" for a, b in pairs]
        terms += [f"… {length - 3:,} more"] * (length > 3)
        return " + ".join(terms + [format_factor(operands[-1])] * (len(operands) % 2))
    omitted = [f"… {len(operands) - 6:,} more"] * (len(operands) > 6)
    return f"{sanitize_name(op.name)}({', '.join([*map(format_number, operands[:6]), *omitted])})"


def validate_max_nodes(max_nodes: int) -> None:
    if not (isinstance(max_nodes, Integral) and 10 <= max_nodes <= MAX_NODES):
        raise ValueError(
            f"max_nodes must be an integer from 10 to {MAX_NODES:,}, got {max_nodes!r}. "
            "To see inside a larger graph, open one part of it"
        )


def validate_results(result: Any, function_name: str, single: bool = False) -> list[Value]:
    """Return `result`, a Value or an array of Values, as a flat list. `single` requires one."""
    if is_tracing():
        raise TraceError(
            f"{function_name} shows numbers, and traced code has none. Call it outside, or run "
            "eagerly (without jit, or with compiled=False)"
        )
    values = [result]
    while values and all(map(is_sequence, values)):
        values = [item for row in values for item in row]
    if not values or not all(isinstance(value, Value) for value in values):
        raise TypeError(
            f"{function_name} expects a Value{'' if single else ' or a vector of Values'}, got "
            f"{result!r:.60}. Plain numbers, such as the results of predict, have no graph: "
            "call the model itself"
        )
    if single and len(values) > 1:
        raise ValueError(
            f"{function_name} follows the gradient of one Value, but got {len(values)}. "
            "Select one, as in y[0], or pass the loss"
        )
    return values
