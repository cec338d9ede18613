"""Native code for the ops of the table. An op that has none is compiled as a call to Python.

A rule takes and returns SSA values. Predicates return a mask, converted to 0 or 1 only on demand.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce

from autograd.compiler.llvm import arithmetic, transcendental, trigonometric
from autograd.compiler.llvm.arithmetic import emit_maximum, emit_minimum
from autograd.compiler.llvm.builder import SSAValue
from autograd.core import ops
from autograd.core.op import Op

Rule = Callable[..., SSAValue]

CHEAP_OPS: dict[Op, Rule] = {
    ops.add: operator.add,
    ops.subtract: operator.sub,
    ops.multiply: operator.mul,
    ops.divide: operator.truediv,
    ops.negative: operator.neg,
    ops.absolute: abs,
    ops.abs_partial: arithmetic.emit_sign,
    ops.sign: arithmetic.emit_sign,
    ops.copysign: lambda a, b: a.call("copysign", b),
    ops.multiply_no_nan: arithmetic.emit_multiply_no_nan,
    ops.divide_no_nan: lambda a, b: b.equals(0.0).select(0.0, a / b),
    ops.identity: lambda x: x,
    ops.detach: lambda x: x,
    ops.attach_partial: lambda y, x, partial: y,
    ops.mark_indeterminate: lambda term, factor, is_singular: (
        is_singular.differs(0.0) & factor.equals(0.0)
    ).select(math.nan, term),
    ops.floor: lambda x: x.call("floor"),
    ops.ceil: lambda x: x.call("ceil"),
    ops.trunc: lambda x: x.call("trunc"),
    ops.rint: lambda x: x.call("rint"),
    ops.sqrt: lambda x: x.call("sqrt"),
    ops.relu: lambda x: (x < 0.0).select(0.0, x),
    ops.leaky_relu: lambda x, slope: (x > 0.0).select(x, slope * x),
    ops.clip: lambda x, low, high: emit_minimum(emit_maximum(x, low), high),
    ops.where: lambda condition, a, b: condition.select(a, b),
    ops.less: operator.lt,
    ops.less_equal: operator.le,
    ops.equal: lambda a, b: a.equals(b),
    ops.isnan: lambda x: x.differs(x),
    ops.isinf: lambda x: abs(x).equals(math.inf),
    ops.isfinite: lambda x: abs(x) < math.inf,
    ops.logical_and: operator.and_,
    ops.logical_or: operator.or_,
    ops.logical_not: lambda condition: condition ^ 1,
    ops.total: lambda *terms: reduce(operator.add, terms),
    ops.maximum: lambda *candidates: reduce(emit_maximum, candidates),
    ops.minimum: lambda *candidates: reduce(emit_minimum, candidates),
}

# These are stored rather than recomputed, and outlined in long programs.
EXPENSIVE_OPS: dict[Op, Rule] = {
    ops.power: lambda a, b: a.call("pow", b),
    ops.fmod: arithmetic.emit_fmod,
    ops.mod: arithmetic.emit_mod,
    ops.floor_divide: arithmetic.emit_floor_divide,
    ops.hypot: arithmetic.emit_hypot,
    ops.cbrt: transcendental.emit_cbrt,
    ops.exp: transcendental.emit_exp,
    ops.expm1: transcendental.emit_expm1,
    ops.log: transcendental.emit_log,
    ops.log2: lambda x: transcendental.emit_log(x, transcendental.LN_2),
    ops.log10: lambda x: transcendental.emit_log(x, transcendental.LN_10),
    ops.log1p: transcendental.emit_log1p,
    ops.sin: trigonometric.emit_sin,
    ops.cos: trigonometric.emit_cos,
    ops.tan: trigonometric.emit_tan,
    ops.asin: trigonometric.emit_asin,
    ops.acos: trigonometric.emit_acos,
    ops.atan: trigonometric.emit_atan,
    ops.atan2: trigonometric.emit_atan2,
    ops.sinh: transcendental.emit_sinh,
    ops.cosh: transcendental.emit_cosh,
    ops.tanh: transcendental.emit_tanh,
    ops.asinh: transcendental.emit_asinh,
    ops.acosh: transcendental.emit_acosh,
    ops.atanh: transcendental.emit_atanh,
    ops.erf: transcendental.emit_erf,
    ops.erfc: transcendental.emit_erfc,
    ops.sigmoid: transcendental.emit_sigmoid,
    ops.softplus: transcendental.emit_softplus,
    ops.silu: transcendental.emit_silu,
    ops.gelu: transcendental.emit_gelu,
    ops.elu: lambda x, alpha: (x < 0.0).select(alpha * transcendental.emit_expm1(x), x),
}

# The number of leading operands that an op takes as masks.
CONDITIONS: dict[Op, int] = {
    ops.where: 1,
    ops.logical_and: 2,
    ops.logical_or: 2,
    ops.logical_not: 1,
}

# For each reduction: its binary rule and its identity element.
FOLDS: dict[str, tuple[Rule, float]] = {
    "sum": (operator.add, 0.0),
    "max": (emit_maximum, -math.inf),
    "min": (emit_minimum, math.inf),
}
