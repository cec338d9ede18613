"""NumPy's ufuncs and other elementwise functions, as ops of the table."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from autograd.core import ops
from autograd.core.context import is_tracing
from autograd.core.op import Op, is_sequence
from autograd.core.value_array import apply_broadcast, as_array, is_mask
from autograd.functional.checks import require
from autograd.functional.numpy_api.reductions import compute_all, compute_max

Function = Callable[..., Any]


def _broadcast(op: Op) -> Function:
    return lambda *operands: apply_broadcast(op, operands)


def _lift(formula: Function) -> Function:
    """`formula`, written with operators, on operands that may be lists or ndarrays."""

    def apply(*operands: Any) -> Any:
        if not any(map(is_sequence, operands)):
            return formula(*map(as_array, operands))
        return formula(*np.broadcast_arrays(*map(as_array, operands)))

    return apply


def apply_bitwise(logical_function: Function, *operands: Any) -> Any:
    """On integers NumPy's &, |, ^ and ~ act on bits, which Values do not have."""
    for operand in operands:
        if not is_mask(operand) and np.size(x := as_array(operand)):
            largest = compute_max(abs(x * (x - 1.0)))
            require(ops.equal(largest, 0.0), largest, "&, |, ^ and ~ on Values take only 0 and 1")
    return logical_function(*operands)


_less, _less_equal, _equal = map(_broadcast, (ops.less, ops.less_equal, ops.equal))
_and, _or, _not = map(_broadcast, (ops.logical_and, ops.logical_or, ops.logical_not))
_where = _broadcast(ops.where)


def _negate_mask(mask: Any) -> Any:
    return ~mask if isinstance(mask, np.ndarray) else _not(mask)


def _xor(a: Any, b: Any) -> Any:
    return _negate_mask(_equal(_not(a), _not(b)))


def _logaddexp(a: Any, b: Any) -> Any:
    is_first_larger = _less_equal(b, a)
    larger, smaller = _where(is_first_larger, a, b), _where(is_first_larger, b, a)
    return _where(ops.isinf(larger), ops.maximum(a, b), larger + (smaller - larger).softplus())


# fmt: off
SAME_NAME = """
    add subtract multiply divide power negative absolute copysign hypot sqrt cbrt sign floor ceil
    trunc rint floor_divide mod fmod exp expm1 log log2 log10 log1p sin cos tan asin acos atan atan2
    sinh cosh tanh asinh acosh atanh maximum minimum less less_equal equal logical_and logical_or
    logical_not isnan isinf isfinite
"""
OPS: dict[np.ufunc, Op] = {getattr(np, name): getattr(ops, name) for name in SAME_NAME.split()}
UFUNCS: dict[np.ufunc, Function] = {
    **{ufunc: _broadcast(op) for ufunc, op in OPS.items()},
    np.fabs: _broadcast(ops.absolute), np.float_power: _broadcast(ops.power),
    np.positive: as_array, np.conjugate: as_array,
    np.square: _lift(lambda x: x * x),
    np.reciprocal: _lift(lambda x: 1.0 / x),
    np.exp2: _lift(lambda x: 2.0**x),
    np.deg2rad: _lift(lambda x: x * (math.pi / 180)), np.radians: lambda x: UFUNCS[np.deg2rad](x),
    np.rad2deg: _lift(lambda x: x * (180 / math.pi)), np.degrees: lambda x: UFUNCS[np.rad2deg](x),
    np.logaddexp: _lift(_logaddexp),
    np.greater: lambda a, b: _less(b, a),
    np.greater_equal: lambda a, b: _less_equal(b, a),
    np.not_equal: lambda a, b: _negate_mask(_equal(a, b)),
    np.logical_xor: _xor,
    np.bitwise_and: partial(apply_bitwise, _and), np.bitwise_or: partial(apply_bitwise, _or),
    np.bitwise_xor: partial(apply_bitwise, _xor), np.invert: partial(apply_bitwise, _not),
}
# fmt: on
# SciPy's ufuncs, by name, since SciPy is not imported.
SPECIAL_UFUNCS = {
    "expit": _broadcast(ops.sigmoid),
    "erf": _broadcast(ops.erf),
    "erfc": _broadcast(ops.erfc),
}


def select_where(condition: Any, *branches: Any) -> Any:
    if len(branches) == 2:
        return _where(condition, *branches)
    if is_tracing():
        raise TypeError("np.where(condition) has a data-dependent shape; use np.where(c, a, b)")
    return np.where(as_array(condition).data, *branches)


def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low = next(x for x in (a_min, min, -math.inf) if x is not None)
    high = next(x for x in (a_max, max, math.inf) if x is not None)
    return apply_broadcast(ops.clip, (a, low, high))


def round_decimals(a: Any, decimals: int = 0) -> Any:
    x, scale = as_array(a), 10.0 ** abs(decimals)
    return ops.rint(x * scale) / scale if decimals >= 0 else ops.rint(x / scale) * scale


def convert_type(x: Any, dtype: Any, /, *, copy: bool = True) -> Any:
    """Values stay floats, so a conversion only changes their numbers."""
    if np.dtype(dtype) == np.int64:
        return ops.trunc(as_array(x))
    if np.dtype(dtype) == np.bool_:
        return _or(x, 0.0)
    if np.dtype(dtype) not in (np.float64, object):
        raise TypeError(f"Values convert to float, int or bool, not to {np.dtype(dtype)}")
    return as_array(x) * 1.0


def is_close(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    a, b = np.broadcast_arrays(as_array(a), as_array(b))
    return _or(_equal(a, b), _and(_less_equal(abs(a - b), atol + rtol * abs(b)), ops.isfinite(b)))


def are_arrays_equal(a1: Any, a2: Any) -> Any:
    a, b = as_array(a1), as_array(a2)
    return np.shape(a) == np.shape(b) and compute_all(_equal(a, b))


FUNCTIONS: dict[Any, Function] = {
    np.where: select_where,
    np.clip: clip,
    np.round: round_decimals,
    np.around: round_decimals,
    np.astype: convert_type,
    np.array_equal: are_arrays_equal,
    np.isclose: is_close,
    np.allclose: lambda *operands, **options: compute_all(is_close(*operands, **options)),
}
