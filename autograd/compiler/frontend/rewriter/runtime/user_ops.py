"""Inline a user's Op into the trace, so that it compiles to native code and not to a callback."""

from __future__ import annotations

import functools
import math
from typing import Any

from autograd.compiler.frontend.rewriter.runtime.exceptions import Barrier
from autograd.compiler.frontend.rewriter.runtime.session import Checkpoint, Session, get_session
from autograd.core import ops
from autograd.core.context import is_tracing, override_mode
from autograd.core.op import Op, is_sequence
from autograd.core.user_code import call_user_function
from autograd.core.value import Value, as_value
from autograd.core.vector import Vector, as_vector


def apply_user_op(op: Op, *operands: Any) -> Any:
    if not is_tracing():
        return op(*operands)
    if any(map(is_sequence, operands)):
        vectors = {index: x for index, x in enumerate(operands) if is_sequence(x)}
        sizes = set(map(len, vectors.values()))
        if len(sizes) > 1 or any(len(x) and is_sequence(x[0]) for x in vectors.values()):
            return _call_back(op, operands)
        size = sizes.pop()
        columns = [as_vector(x) if is_sequence(x) else [x] * size for x in operands]
        return Vector([apply_user_op(op, *row) for row in zip(*columns)])
    if not any(isinstance(x, Value) for x in operands):
        return call_user_function(op.function, *map(float, operands))
    session = get_session()
    result = None if op in session.callback_ops else _inline_op(session, op, operands)
    if result is None:
        session.callback_ops.add(op)
        return _call_back(op, operands)
    return result


def _inline_op(session: Session, op: Op, operands: tuple[Any, ...]) -> Value | None:
    """The op's function with its own slopes attached; None if either cannot be traced."""
    checkpoint, checks = Checkpoint(session), session.trace.requirements
    checkpoint.open_region(session.trace.predicate)
    try:
        with _OpBarrier("an Op", may_suppress=False), override_mode(recording=True):
            result = as_value(call_user_function(op.function, *operands)).detach()
            check_count = len(checks)
            slopes = call_user_function(op.slopes, *operands)
            slopes = list(map(as_value, slopes if is_sequence(slopes) else [slopes]))
        # A slope is not computed without a gradient, so one that would raise is NaN instead.
        for check in checks[check_count:]:
            slopes = [ops.where(check.condition, slope, math.nan) for slope in slopes]
        del checks[check_count:]
        is_inlined = len(slopes) == len(operands) and not checkpoint.has_writes()
    except Exception:
        is_inlined = False
    if not is_inlined or session.trace.error is not checkpoint.error:
        checkpoint.roll_back()
        return None
    checkpoint.close_region()
    for operand, slope in zip(operands, slopes):
        if isinstance(operand, Value):
            result = ops.attach_partial(result, operand, slope)
    return result


class _OpBarrier(Barrier):
    """An Op's function is written for floats, so `x / 0` raises in it."""

    raises_arithmetic_errors = True


def _call_back(op: Op, operands: tuple[Any, ...]) -> Any:
    predicate = get_session().trace.predicate
    return op(*operands) if predicate is None else _mask_op(op)(predicate, *operands)


@functools.lru_cache(maxsize=64)
def _mask_op(op: Op) -> Op:
    """`op` with a predicate as its first operand. It is not called where that is false."""

    def compute(is_taken: float, *operands: float) -> Any:
        return op.function(*operands) if is_taken else 0.0

    def compute_slopes(is_taken: Any, *operands: Any) -> tuple[Any, ...]:
        return 0.0, *op.compute_partials(operands)

    return Op(op.name, compute, compute_slopes, symbol=op.symbol)
