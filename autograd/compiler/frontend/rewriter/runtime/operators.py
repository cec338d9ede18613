"""Operators and formatting whose result on a Value would differ from that on a plain number."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from autograd.compiler.frontend.rewriter.runtime.failures import DeferredError, make_number_field
from autograd.compiler.frontend.rewriter.runtime.jumps import is_handled, raise_if
from autograd.compiler.frontend.rewriter.runtime.paths import RUN_EAGERLY
from autograd.compiler.frontend.rewriter.runtime.predicates import is_boolean, is_predicate
from autograd.compiler.frontend.rewriter.runtime.session import get_session
from autograd.compiler.frontend.rewriter.runtime.structures import get_children
from autograd.core import ops
from autograd.core.conditions import Condition
from autograd.core.context import is_tracing
from autograd.core.errors import TraceError
from autograd.core.value import Value
from autograd.core.vector import Vector
from autograd.functional.checks import add_runtime_check

# The ops that return an int when Python applies them to ints.
INTEGER_OPS = {
    *(ops.add, ops.subtract, ops.multiply, ops.negative, ops.absolute, ops.total, ops.dot),
    *(ops.mod, ops.floor_divide, ops.power),
}


def may_be_integer(value: Any) -> bool:
    """Whether Python might hold the traced `value` as an int, which compiled code never does."""
    if not (isinstance(value, Value) and is_tracing()):
        return False
    integers, pending, visited = get_session().integers, [value], {id(value)}
    for node in pending:
        if id(node) in integers:
            continue
        if node.op not in INTEGER_OPS:
            return False
        for operand in node._inputs:
            if type(operand) is float and not operand.is_integer():
                return False
            if type(operand) is not float and id(operand) not in visited:
                visited.add(id(operand))
                pending.append(operand)
    return True


def check_divisor(divisor: Any) -> Any:
    """Division of Values follows IEEE 754, unless the user's code handles ZeroDivisionError."""
    may_be_zero = isinstance(divisor, Value) or (type(divisor) in (int, float) and not divisor)
    if may_be_zero and is_handled(ZeroDivisionError):
        raise_if(divisor == 0, ZeroDivisionError("float division by zero"))
    return divisor


def power(base: Any, exponent: Any) -> Any:
    result = base**exponent
    if isinstance(result, Value):
        if is_handled(ZeroDivisionError):
            error: Exception = ZeroDivisionError("0.0 cannot be raised to a negative power")
            raise_if(ops.logical_and(base == 0, exponent < 0), error)
        if is_handled(OverflowError):
            is_finite = ops.logical_and(ops.isfinite(base), ops.isfinite(exponent))
            overflows = ops.logical_and(ops.isinf(result), ops.logical_and(is_finite, base != 0))
            raise_if(overflows, OverflowError("Numerical result out of range"))
    return result


def modulo(dividend: Any, divisor: Any) -> Any:
    if isinstance(dividend, str):
        for argument in divisor if isinstance(divisor, tuple) else [divisor]:
            check_formatted(argument)
        return dividend % divisor
    return _check_exact(dividend) % check_divisor(divisor)


def floor_divide(dividend: Any, divisor: Any) -> Any:
    return _check_exact(dividend) // check_divisor(divisor)


def _check_exact(dividend: Any) -> Any:
    """Python's ints have no limit, and the remainder of a rounded one is not even close."""
    if may_be_integer(dividend):
        native_loops = get_session().native_loops
        if not (native_loops and native_loops[-1].is_exact(dividend)):
            message = f"the integer {make_number_field()} is too large for compiled code"
            is_exact = abs(dividend) + 1.0 != abs(dividend)
            add_runtime_check(is_exact, dividend, DeferredError(OverflowError(message)))
    return dividend


def _apply_bitwise(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """On Values `&` and `|` are logical, which agrees with Python only for 0 and 1."""
    if isinstance(left, Value) or isinstance(right, Value):
        for operand in left, right:
            if may_be_integer(operand) or (type(operand) is int and operand not in (0, 1)):
                raise TraceError(
                    f"`&` and `|` take conditions, not traced integers. Use `%`, {RUN_EAGERLY}"
                )
            if isinstance(operand, Value) and not is_predicate(operand):
                message = f"`&` and `|` take conditions, but got {make_number_field()}"
                is_invalid = ops.logical_and(operand != 0, operand != 1)
                raise_if(is_invalid, TypeError(message), operand)
    return function(left, right)


def bitwise_and(left: Any, right: Any) -> Any:
    return _apply_bitwise(operator.and_, left, right)


def bitwise_or(left: Any, right: Any) -> Any:
    return _apply_bitwise(operator.or_, left, right)


SPECIAL_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "truediv": lambda dividend, divisor: dividend / check_divisor(divisor),
    "floordiv": floor_divide,
    "mod": modulo,
    "pow": power,
    "and": bitwise_and,
    "or": bitwise_or,
}


def to_repeat_count(factor: Any, item_count: int) -> Any:
    """Eagerly, `[x] * n` repeats x, as it does for a plain `n`."""
    return operator.index(factor) if isinstance(factor, Value) and item_count == 1 else factor


def is_identical(left: Any, right: Any) -> Any:
    if left is right:
        return True
    if is_boolean(left) and is_boolean(right):
        return left == right
    frozen = get_session().frozen if is_tracing() else {}
    if id(left) in frozen and id(right) in frozen:
        raise TraceError(
            f"`is` cannot tell which object a traced condition chose. Use ==, {RUN_EAGERLY}"
        )
    return False


def check_match_subject(subject: Any) -> Any:
    """A pattern that tests a type or an identity would not take a Value for its number."""
    if isinstance(subject, Value | Vector | Condition):
        raise TraceError("this `match` cannot compare a Value by type or identity. Use `if`")
    for child in (get_children(subject) or (None, ()))[1]:
        check_match_subject(child)
    return subject


def check_formatted(value: Any) -> Any:
    if isinstance(value, Value) and is_tracing():
        raise TraceError(
            f"a traced number cannot be converted to a string. Return it, {RUN_EAGERLY}"
        )
    return value


def keep_formatted(value: Any) -> Any:
    """In a call of `print`, which runs once and may show a Value as traced."""
    get_session().require_unconditional("print()")
    return value


def defer_formatted(value: Any) -> Any:
    """In the message of an exception, which shows one number of the row that raises it."""
    if not (isinstance(value, Value) and is_tracing()):
        return value
    session = get_session()
    if not isinstance(session.message_number, Value):
        session.message_number = value
    return _NumberField(is_shown=session.message_number is value)


class _NumberField:
    def __init__(self, is_shown: bool) -> None:
        self.is_shown = is_shown

    def __format__(self, specification: str) -> str:
        return make_number_field(specification) if self.is_shown else "…"

    def __repr__(self) -> str:
        return format(self)
