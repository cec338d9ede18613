"""Scalars that remember how they were computed, and a compiler that runs them natively.

>>> x = Value(3.0)
>>> (x * x).backward()
>>> x.grad
6.0
"""

from autograd import migration  # noqa: F401 (registers the modules that old pickles name)
from autograd.compiler.api.jit import jit
from autograd.compiler.config import get_threads, set_threads
from autograd.core.context import no_grad
from autograd.core.errors import ConvergenceError, NotFiniteError, TraceError
from autograd.core.op import Op
from autograd.core.ops import (
    acos,
    asin,
    atan,
    atan2,
    cos,
    cosh,
    equal,
    erf,
    exp,
    expm1,
    floor,
    gelu,
    log,
    log1p,
    log2,
    log10,
    logical_and,
    logical_not,
    logical_or,
    relu,
    sigmoid,
    sign,
    silu,
    sin,
    sinh,
    softplus,
    sqrt,
    tan,
    tanh,
    where,
)
from autograd.core.parameter_array import ParameterArray
from autograd.core.value import Value
from autograd.core.vector import Vector
from autograd.functional import numpy_api  # noqa: F401 (registers NumPy's handlers)
from autograd.functional.checks import require
from autograd.functional.derivatives import (
    grad,
    hessian,
    hvp,
    jacobian,
    jvp,
    value_and_grad,
    vjp,
)
from autograd.functional.fixed_point import fixed_point
from autograd.functional.math import (
    clip,
    dot,
    elu,
    leaky_relu,
    logsumexp,
    maximum,
    mean,
    minimum,
    norm,
    sum,
    take,
)
from autograd.functional.random import generator, manual_seed, normal, uniform
from autograd.functional.scan import scan
from autograd.functional.stationary import stationary_point
from autograd.view import notebook  # noqa: F401 (adds the notebook display of Values and Vectors)
from autograd.view.blame import blame
from autograd.view.draw import draw
from autograd.view.explain import explain
from autograd.view.explore import explore_graph, replay
from autograd.view.render import Drawing
from autograd.view.tree import tree

__all__ = [
    "ConvergenceError",
    "Drawing",
    "NotFiniteError",
    "Op",
    "ParameterArray",
    "TraceError",
    "Value",
    "Vector",
    "acos",
    "asin",
    "atan",
    "atan2",
    "blame",
    "clip",
    "cos",
    "cosh",
    "dot",
    "draw",
    "elu",
    "equal",
    "erf",
    "exp",
    "explain",
    "explore_graph",
    "expm1",
    "fixed_point",
    "floor",
    "gelu",
    "generator",
    "get_threads",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jit",
    "jvp",
    "leaky_relu",
    "log",
    "log10",
    "log1p",
    "log2",
    "logical_and",
    "logical_not",
    "logical_or",
    "logsumexp",
    "manual_seed",
    "maximum",
    "mean",
    "minimum",
    "no_grad",
    "norm",
    "normal",
    "relu",
    "replay",
    "require",
    "scan",
    "set_threads",
    "sigmoid",
    "sign",
    "silu",
    "sin",
    "sinh",
    "softplus",
    "sqrt",
    "stationary_point",
    "sum",
    "take",
    "tan",
    "tanh",
    "tree",
    "uniform",
    "value_and_grad",
    "vjp",
    "where",
]
