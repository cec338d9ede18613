"""Derivatives at poles and kinks: the true one or NaN, and exactly 0 behind a mask."""

import math

import numpy as np
import pytest
from pytest import approx

import autograd
import nn
from autograd import Op, Value, Vector, grad, hessian, hvp, jit, jvp, norm, stationary_point, where

USER_ROOT = Op("root", math.sqrt, lambda x: 0.5 / autograd.sqrt(x) if x else math.inf)
USER_SQUARE = Op("square", lambda x: x * x, lambda x: 2 * x)

# Each has a finite, non-zero derivative at the point, which the chain rule computes as 0 × ∞.
INDETERMINATE = {
    "square of a root": (lambda x: x.sqrt() ** 2, 0),
    "square of a power": (lambda x: (x**0.5) ** 2, 0),
    "product of roots": (lambda x: x.sqrt() * x.sqrt(), 0),
    "cosine of a root": (lambda x: (3 * x.sqrt()).cos(), 0),
    "absorbed root": (lambda x: (1 + x.sqrt() - 1) ** 2, 0),
    "exp of log": (lambda x: x.log().exp(), 0),
    "reciprocal twice": (lambda x: 1 / (1 / x), 0),
    "root of a cube": (lambda x: (x**3) ** (1 / 3), 0),
    "cosine of arccos": (lambda x: x.acos().cos(), 1),
    "vector": (lambda x: autograd.sum(Vector([x, 2 * x]).sqrt() ** 2), 0),
    "dot": (lambda x: autograd.dot(Vector([x, 1]).sqrt(), Vector([x, 1]).sqrt()), 0),
    "logsumexp of logs": (lambda x: autograd.logsumexp(Vector([x, 1]).log()), 0),
    "user's root": (lambda x: USER_ROOT(x) ** 2, 0),
    "user's square": (lambda x: USER_SQUARE(x.sqrt()), 0),
    "in a branch taken": (lambda x: where(x < 1, x.sqrt() ** 2, 0), 0),
}
# Each has the derivative 2 at 0.
MASKED = {
    "branch": lambda x: where(x > 0, x.sqrt() ** 2, 2 * x),
    "branch on the root": lambda x: where((y := x.sqrt()) > 0, y, 2 * x),
    "branch around a user's root": lambda x: where(x > 0, USER_ROOT(x) ** 2, 2 * x),
    "constant mask": lambda x: 0 * x.sqrt() + 2 * x,
    "computed mask": lambda x: (x > 0) * x.sqrt() ** 2 + 2 * x,
    "mask of Values": lambda x: autograd.dot([0, 1], [x.sqrt(), 2 * x]),
    "mask on a vector": lambda x: autograd.sum((Vector([x, 4 * x + 1]).sqrt() * [0, 1]) ** 1),
    "mask under a root": lambda x: (Value(0.0) * x).sqrt() + 2 * x,
    "relu": lambda x: (x.sqrt() - 1e-6).relu() ** 2 + 2 * x,
    "maximum": lambda x: autograd.maximum(x.log(), -100) + 2 * x,
    "clip": lambda x: (1 / x).clip(-9, 9) + 2 * x,
    "smooth factor": lambda x: x * x.sqrt() + 2 * x,
    "distance": lambda x: (x**2 + x * x).sqrt() + 2 * x,
    "squared distance": lambda x: (x**2).sqrt() ** 2 + 2 * x,
    "root of data": lambda x: (Value(0.0).sqrt() + x) ** 2 + 2 * x,
}


@pytest.mark.parametrize("case", INDETERMINATE)
def test_an_indeterminate_derivative_is_nan(case, differentiate):
    function, x = INDETERMINATE[case]
    assert math.isnan(differentiate(function, x)[1][0])


@pytest.mark.parametrize("case", MASKED)
def test_a_masked_pole_contributes_exactly_zero(case, differentiate):
    assert differentiate(MASKED[case], 0)[1] == [2]


def test_grad_and_jvp_follow_the_same_rule():
    for case, (function, x) in INDETERMINATE.items():
        assert math.isnan(grad(function)(x)), case
        assert math.isnan(grad(function)(Value(x)).data), case
        assert math.isnan(jvp(function, x, 1.0)), case
    for case, function in MASKED.items():
        assert grad(function)(0.0) == grad(function)(Value(0.0)).data == 2, case
        assert jvp(function, 0.0, 1.0) == 2, case


def test_overflow_is_not_a_pole(differentiate):
    assert differentiate(lambda x: 1 / (1 + x.exp()) + 1 / (1 + 2**x), 2000) == (0, [0])


def test_only_the_singular_input_gets_nan_through_a_layer(run):
    layer, x = nn.Linear(8, 8), Vector([0.0] * 8)
    layer.bias.data = 0
    run(lambda x: autograd.sum(layer([x[0].sqrt(), *x[1:]]) ** 2))(x).backward()
    assert np.isnan(x.grad).tolist() == [True] + [False] * 7
    assert not layer.parameters().grad.any()


def test_rows_are_judged_separately():
    weight, x = Value(0.0), np.array([0.0, 1.0, 0.0])
    loss = jit(lambda x, mask: mask * (weight + x).sqrt() ** 2)
    loss.mean(x, [0, 1, 0]).backward()
    assert weight.grad == approx(1 / 3)
    loss.mean(x, [0, 1, 1]).backward()
    assert math.isnan(weight.grad)


SHEAR = np.array([[1.0, 2.0], [0.0, 1.0], [3.0, -1.0]])


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda v: norm(v) ** 2, 2 * np.eye(2)),
        (lambda v: norm(v) * norm(-v), 2 * np.eye(2)),
        (lambda v: norm(v).cos() + v[0] * v[1], [[-1, 1], [1, -1]]),
        (lambda v: norm(v).exp() + (-norm(v)).exp(), 2 * np.eye(2)),
        (lambda v: norm(v) ** 3, np.zeros((2, 2))),
        (lambda v: np.linalg.norm(SHEAR @ v) ** 2, 2 * SHEAR.T @ SHEAR),
        (lambda v: np.hypot(v[0], v[1]) ** 2, 2 * np.eye(2)),
        (lambda v: norm([v[0], v[1], 1]), np.eye(2)),
        (lambda v: norm(v - v) + v[0] ** 2, [[2, 0], [0, 0]]),
        (lambda v: autograd.sum(abs(v) ** 2), 2 * np.eye(2)),
        (lambda v: abs(v[0] - v[1]) * abs(v[1] - v[0]), [[2, -2], [-2, 2]]),
    ],
)
def test_a_smooth_function_of_a_norm_has_its_hessian_at_the_origin(function, expected, run):
    hessian_matrix, product, gradient = run(
        lambda v: (hessian(function)(v), hvp(function, v, [3.0, -4.0]), grad(function)(v))
    )(np.zeros(2))
    assert hessian_matrix == approx(np.array(expected))
    assert product == approx(np.dot(expected, [3, -4]))
    assert gradient.tolist() == [0, 0]


def test_nested_scalar_derivatives_see_through_abs(run):
    assert run(grad(grad(lambda x: abs(x) ** 2)))(0.0) == 2
    assert run(grad(grad(lambda x: abs(x).cos())))(0.0) == -1


USER_ABS = Op("user_abs", abs, lambda x: autograd.sign(x))


@pytest.mark.parametrize(
    "function",
    [
        lambda v: abs(v[0]) - v[0] ** 2 - v[1] ** 2,
        lambda v: 1e-5 * abs(v[0]) - 1e3 * v[0] ** 2 - v[1] ** 2,
        lambda v: USER_ABS(v[0]) - v[0] ** 2 - v[1] ** 2,
        lambda v: 3 * abs(v[0] * v[1]) - v[0] ** 2 - v[1] ** 2,
        lambda v: norm(v) - v[0] ** 2 - v[1] ** 2,
        lambda v: (v[0] ** 2 if v[0] >= 0 else -(v[0] ** 2)) + v[1] ** 2,
        lambda v: autograd.floor(v[0]) + v[0] ** 2 + v[1] ** 2,
        lambda v: v[0] ** 2.5 + v[0] ** 2 + v[1] ** 2,
    ],
)
def test_stationary_point_rejects_a_kink(function):
    with pytest.raises(ValueError, match="kink or a jump"):
        stationary_point(function, [0.0, 0.0])


def test_stationary_point_accepts_a_smooth_function_of_kinked_ops():
    assert stationary_point(lambda v: norm(v).cos(), [0.0, 0.0]).kind == "maximum"
    assert stationary_point(lambda x: 1e9 + abs(x - 1e3) ** 2, 1e3).kind == "minimum"
    assert (
        stationary_point(lambda p: (p["a"] ** 2).sum(), {"a": np.zeros((2, 2))}).kind == "minimum"
    )


def sum_squared_roots(x):
    total = 0.0
    for _ in range(50):
        total = total + math.sqrt(x) ** 2
    return total


def compute_guarded_root(x):
    if x > 0:
        return math.sqrt(x) ** 2
    return 2 * x


def test_python_branches_and_loops_follow_the_same_rule():
    for function, expected in [(sum_squared_roots, math.nan), (compute_guarded_root, 2)]:
        jit(function)(x := Value(0.0)).backward()
        results = [x.grad, grad(function)(0.0), jit(grad(function))(0.0)]
        assert results == approx([expected] * 3, nan_ok=True)
