"""Every op of the table against finite differences, and at the edges of arithmetic."""

import math

import mpmath
import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings

import autograd
import nn
from autograd import Op, Value, Vector, grad, where
from autograd.core import ops
from autograd.testing import check_gradients, expressions, gradcheck
from autograd.testing.strategies import DIFFERENTIABLE_OPS

INF, NAN = math.inf, math.nan


def check_op(op, order=1, run=lambda function: function, examples=25):
    def apply_op(first, *rest):
        if op is ops.take:
            first = autograd.floor(first)
        elif op is ops.where:
            first = first > 0.5
        return op(first, *rest)

    check_gradients(run(apply_op), op.domain, order, examples)


def approx_exactly(numbers):
    return pytest.approx(numbers, rel=1e-12, abs=0, nan_ok=True)


@pytest.mark.parametrize("op", DIFFERENTIABLE_OPS, ids=repr)
def test_slopes_match_finite_differences(op, compiled, run):
    check_op(op, 1 if compiled else 2, run, examples=8)


@pytest.mark.parametrize(
    ("op", "index"),
    [
        (op, index)
        for op in DIFFERENTIABLE_OPS
        for index in range(op in (ops.take, ops.where), len(op.domain) - (op is ops.copysign))
    ],
    ids=repr,
)
def test_a_relative_error_of_1e_3_in_a_slope_is_detected(op, index, monkeypatch):
    correct_slopes = op.slopes

    def compute_wrong_slopes(*operands):
        return tuple(
            x * 1.001 if k == index else x for k, x in enumerate(correct_slopes(*operands))
        )

    monkeypatch.setattr(op, "slopes", compute_wrong_slopes)
    with pytest.raises(AssertionError, match=f"The op '{op.name}' has the wrong slope"):
        check_op(op)


@pytest.mark.parametrize(
    "op", [op for op in ops.OPS.values() if op.slopes is ops.zero_partials], ids=repr
)
def test_the_other_ops_pass_no_gradient(op, differentiate):
    point = [1.5, 2.5][: len(op.domain)]
    _, slopes = differentiate(lambda *xs: op(*xs) + sum(xs), *point)
    assert slopes == [1] * len(point)


@settings(max_examples=40)
@given(expressions())
def test_random_graphs_match_finite_differences(f):
    gradcheck(f, f.args, order=2)


REFERENCES = {
    "exp": mpmath.exp,
    "expm1": mpmath.expm1,
    "log": mpmath.log,
    "log1p": mpmath.log1p,
    "sqrt": mpmath.sqrt,
    "sin": mpmath.sin,
    "cos": mpmath.cos,
    **{name: getattr(mpmath, name) for name in ("tan", "atan", "sinh", "cosh", "tanh", "erf")},
    "log2": lambda x: mpmath.log(x, 2),
    "log10": mpmath.log10,
    "sign": mpmath.sign,
    "silu": lambda x: x / (1 + mpmath.exp(-x)),
    "gelu": lambda x: x * mpmath.ncdf(x),
    "sigmoid": lambda x: 1 / (1 + mpmath.exp(-x)),
    "softplus": lambda x: mpmath.log1p(mpmath.exp(x)),
    "relu": lambda x: max(x, 0),
    "leaky_relu": lambda x: max(x, 0.2 * x),
    "elu": lambda x: x if x > 0 else mpmath.expm1(x),
}


@pytest.mark.parametrize("name", REFERENCES)
def test_each_function_takes_a_number_a_value_or_a_vector(name):
    function = getattr(autograd, name)
    points = [1e-9, 0.3, 40.0] + ([] if name.startswith(("log", "sqrt")) else [-1e-9, -0.7, -40.0])
    expected = approx_exactly([float(REFERENCES[name](x)) for x in points])
    assert [function(x) for x in points] == expected
    assert [getattr(Value(x), name)().data for x in points] == expected
    for vector in (points, tuple(points), np.array(points), Vector(points)):
        assert function(vector).data.tolist() == expected


EDGE_CASES = {  # the function, the point, its value, its slopes
    "power": (lambda a, b: a**b, (2, 5), 32, [80, 32 * math.log(2)]),
    "constant base": (lambda b: 2**b, (5,), 32, [32 * math.log(2)]),
    "negative base": (lambda a: a**3, (-2,), -8, [12]),
    "negative base and exponent": (lambda a: a**-2, (-2,), 0.25, [0.25]),
    "zeroth power of zero": (lambda a: a**0, (0,), 1, [0]),
    "first power of zero": (lambda a: a**1, (0,), 0, [1]),
    "power of zero": (lambda b: 0**b, (2,), 0, [0]),
    "power of zero by both": (lambda a, b: a**b, (0, 2), 0, [0, 0]),
    "norm at the origin": (lambda *v: autograd.norm(v), (0, 0), 0, [0, 0]),
    "huge norm": (lambda *v: autograd.norm(v), (3e200, 4e200), 5e200, [0.6, 0.8]),
    "tiny norm": (lambda *v: autograd.norm(v), (3e-200, 4e-200), 5e-200, [0.6, 0.8]),
    "unused root": (lambda x: where(x > 0, x.sqrt(), 3 * x), (-4,), -12, [3]),
    "unused root at 0": (lambda x: where(x > 0, x.sqrt(), 3 * x), (0,), 0, [3]),
    "unused quotient": (lambda x: where(x == 0, 1 + x, x.sin() / x), (0,), 1, [1]),
    "unused overflow": (lambda x: where(x > 9, x, x.exp().log1p()), (1000,), 1000, [1]),
    "saturated tanh": (autograd.tanh, (1000,), 1, [0]),
    "saturated sigmoid": (autograd.sigmoid, (-1000,), 0, [0]),
    "saturated softplus": (autograd.softplus, (1000,), 1000, [1]),
    "saturated elu": (autograd.elu, (1000,), 1000, [1]),
    "huge logsumexp": (lambda *v: autograd.logsumexp(v), (1e17, 1e17), 1e17, [0.5, 0.5]),
    "masked logsumexp": (lambda *v: autograd.logsumexp(v), (-INF, 2), 2, [0, 1]),
    "tied maximum": (autograd.maximum, (4, 4, 1), 4, [0.5, 0.5, 0]),
    "tied maximum, reordered": (autograd.maximum, (4, 1, 4), 4, [0.5, 0, 0.5]),
    "tied minimum of a vector": (lambda *v: autograd.minimum(v), (4, 1, 1), 1, [0, 0.5, 0.5]),
    "relu at 0": (autograd.relu, (0,), 0, [1]),
    "leaky_relu at 0": (autograd.leaky_relu, (0,), 0, [0.2]),
    "elu at 0": (lambda x: autograd.elu(x, 2.0), (0,), 0, [1]),
    "clip at a bound": (lambda x: autograd.clip(x, 0, 1), (1,), 1, [1]),
    "clip by its bounds": (autograd.clip, (5, 0, 1), 1, [0, 0, 1]),
    "clip without a lower bound": (lambda x: x.clip(high=1), (-9,), -9, [1]),
    "remainder of a negative number": (lambda a, b: a % b, (-7, 3), 2, [1, 3]),
    "floor division": (lambda b: 1 // b, (0.1,), 9, [0]),
    "atan2 in the third quadrant": (autograd.atan2, (-1, -1), -0.75 * math.pi, [-0.5, 0.5]),
    "asin and acos": (
        lambda x: x.asin() - x.acos(),
        (0.6,),
        2 * math.asin(0.6) - math.pi / 2,
        [2.5],
    ),
    "saturated gelu and silu": (lambda x: x.gelu() + x.silu(), (1000,), 2000, [2]),
    "abs at 0": (abs, (0,), 0, [0]),
    "take": (lambda k, *v: autograd.take(v, k), (1, 5, 6, NAN), 6, [0, 0, 1, 0]),
}


@pytest.mark.parametrize("case", EDGE_CASES)
def test_values_and_slopes_at_the_edges(case, differentiate):
    function, point, value, slopes = EDGE_CASES[case]
    assert differentiate(function, *point) == (approx_exactly(value), approx_exactly(slopes))


IEEE_754_CASES = [
    (lambda x: x**0.5, -4, NAN),
    (lambda x: (-8) ** x, 1 / 3, NAN),
    (lambda x: x**-1, 0, INF),
    (lambda x: x**401, -10, -INF),
    (lambda x: 1 / x, 0, INF),
    (lambda x: 1 / x, -0.0, -INF),
    (lambda x: x / x, 0, NAN),
    (lambda x: x * 0, INF, NAN),
    (autograd.log, 0, -INF),
    (autograd.log, -1, NAN),
    (autograd.log1p, -1, -INF),
    (autograd.sqrt, -1, NAN),
    (autograd.exp, 1000, INF),
    (autograd.sin, INF, NAN),
    (lambda x: autograd.maximum(1, x, 2), NAN, NAN),
    (lambda x: autograd.minimum(1, x), NAN, NAN),
    *[
        (getattr(nn, name), NAN, NAN)
        for name in ["relu", "leaky_relu", "elu", "softplus", "sigmoid"]
    ],
]


@pytest.mark.parametrize(("function", "x", "expected"), IEEE_754_CASES)
def test_results_follow_ieee_754_and_nothing_raises(function, x, expected, run):
    result = run(function)(Value(x))
    result.backward()
    assert result.data == approx_exactly(expected)


def test_normal_samples_are_standard_normal(compiled):
    if compiled:
        samples = autograd.jit(lambda x: autograd.normal()).map(np.zeros(2000))
    else:
        samples = [autograd.normal().data for _ in range(2000)]
    assert scipy.stats.kstest(samples, "norm").pvalue > 0.01


def test_tanh_keeps_small_numbers_in_float32():
    assert autograd.jit(autograd.tanh, "float32")(1e-8) == pytest.approx(1e-8, rel=1e-6, abs=0)


@pytest.mark.parametrize("uses_scalar_weights", [False, True])
def test_a_net_in_the_branch_not_taken_gets_no_gradient(run, uses_scalar_weights):
    net = (
        nn.Sequential(nn.Perceptron(1), nn.Perceptron(1))
        if uses_scalar_weights
        else nn.MLP(1, [3, 1], nn.elu)
    )
    x = Value(-4.0)
    run(lambda x: where(x > 0, autograd.sum(net([x.sqrt()])), 3 * x))(x).backward()
    assert x.grad == 3
    assert not net.parameters().grad.any()


@pytest.mark.parametrize("index", [-1, 3, 0.5, NAN, INF])
def test_take_rejects_an_index_out_of_range(run, index):
    with pytest.raises(ValueError, match="not one of the 3 entries"):
        run(lambda k: autograd.take([1.0, 2.0, 3.0], k))(index)


def test_a_users_op_works_in_backward_and_higher_derivatives(differentiate):
    hypot = Op("hypot", math.hypot, lambda a, b: (a / hypot(a, b), b / hypot(a, b)))
    assert differentiate(hypot, 3, 4) == (5, approx_exactly([0.6, 0.8]))
    slope_by_a = differentiate(lambda a, b: grad(hypot)(a, b), 3, 4)
    assert slope_by_a == (approx_exactly(0.6), approx_exactly([16 / 125, -12 / 125]))


def test_a_users_op_with_too_few_slopes_is_named(run):
    half = Op("half", lambda a, b: a * b, lambda a, b: b)
    with pytest.raises(ValueError, match="'half' has 2 inputs"):
        run(half)(Value(1.0), Value(2.0)).backward()
