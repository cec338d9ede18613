"""`grad`, `jacobian`, `hessian` and `fixed_point`, against closed-form derivatives."""

import math

import numpy as np
import pytest
import scipy.optimize
from pytest import approx

import autograd
import nn
from autograd import (
    ConvergenceError,
    Value,
    Vector,
    fixed_point,
    grad,
    hessian,
    jacobian,
    stationary_point,
    value_and_grad,
    vjp,
)


def rosenbrock(v):
    return sum(100 * (b - a**2) ** 2 + (1 - a) ** 2 for a, b in zip(v, v[1:]))


def get_nth_derivative(order, function):
    return get_nth_derivative(order - 1, grad(function)) if order else function


@pytest.mark.parametrize(
    ("function", "order", "x", "expected"),
    [
        (lambda x: x**2, 3, 0.0, 0),
        (lambda x: x**2, 2, 0.0, 2),
        (lambda x: x**3, 3, 0.0, 6),
        (lambda x: x**3, 5, 0.0, 0),
        (lambda x: x * x * x, 3, 0.0, 6),
        (lambda x: x.sin() ** 2, 2, 0.0, 2),
        (lambda x: x.sin() * x.sin(), 4, 0.0, -8),
        (lambda x: x.tanh(), 5, 0.0, 16),
        (lambda x: x.log(), 4, 2.0, -6 / 16),
        (lambda x: autograd.where(x > 0, x.sqrt(), x**2), 2, -1.0, 2),
        (lambda x: 7.0, 2, 1.0, 0),
    ],
)
def test_derivatives_nest_to_any_order(run, function, order, x, expected):
    assert run(get_nth_derivative(order, function))(x) == approx(expected)


def test_nested_derivatives_have_no_perturbation_confusion(run):
    assert run(grad(lambda x: x * grad(lambda y: x + y)(x)))(1.0) == 1


def test_gradient_and_hessian_match_scipys(run):
    x = np.array([0.3, -1.2, 0.8, 2.0])
    value, gradient = run(value_and_grad(rosenbrock))(x)
    assert value == approx(scipy.optimize.rosen(x))
    assert gradient == approx(scipy.optimize.rosen_der(x))
    assert run(hessian(rosenbrock))(x) == approx(scipy.optimize.rosen_hess(x))


def test_jacobian_and_vjp(run):
    def polar(v):
        return [v[0] * v[1].cos(), v[0] * v[1].sin(), v[1]]

    cos, sin, v = math.cos(0.5), math.sin(0.5), np.array([1.0, 2.0, 3.0])
    expected = np.array([[cos, -2 * sin], [sin, 2 * cos], [0, 1]])
    assert run(jacobian(polar))([2.0, 0.5]) == approx(expected)
    assert run(lambda x, v: vjp(polar, x, v))([2.0, 0.5], v) == approx(expected.T @ v)


def test_scipy_minimizes_through_it(run):
    function = run(value_and_grad(rosenbrock))
    assert scipy.optimize.minimize(function, [-1.0, 1.0], jac=True).x == approx([1, 1], abs=1e-4)


def test_results_are_numbers_unless_a_value_is_involved(run):
    w = Value(3.0)
    assert type(run(grad(lambda x: x * x))(2.0)) is float
    assert type(run(grad(rosenbrock))([1.0, 2.0])) is np.ndarray
    assert type(run(grad(rosenbrock))([1.0, w])) is Vector
    with autograd.no_grad():
        assert type(run(grad(lambda x: w * x * x))(w)) is float
    slope = run(grad(lambda x: w * x * x))(2.0)
    assert w.grad == 0
    slope.backward()
    assert (slope.data, w.grad) == (12, 4)


def test_a_loss_that_holds_a_derivative_reaches_the_weights(run):
    net, t = nn.MLP(1, [4, 1], nn.tanh), 0.7
    run(lambda t: grad(lambda t: net([t])[0])(t) ** 2)(t).backward()

    a, b, c, _ = (array.ravel() for array in net.state_dict().values())
    h = np.tanh(a * t + b)
    slope = np.sum(c * (1 - h**2) * a)
    by_b = c * a * -2 * h * (1 - h**2)
    by_weights = [by_b * t + c * (1 - h**2), by_b, (1 - h**2) * a, [0]]
    assert net.parameters().grad == approx(2 * slope * np.concatenate(by_weights))


def test_a_gradient_of_several_outputs_points_to_jacobian(run):
    with pytest.raises(ValueError, match="jacobian"):
        run(grad(lambda v: 2 * v))([1.0, 2.0])


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (lambda v: v[0] ** 2 + 3 * v[1] ** 2, "minimum"),
        (lambda v: v[0].cos() - v[1] ** 2, "maximum"),
        (lambda v: v[0] * v[1], "saddle"),
        (lambda v: v[0] ** 2 + v[1] ** 2 + 3 * v[0] * v[1], "saddle"),
        (lambda v: v[0] ** 2 + v[1] ** 3, "degenerate"),
    ],
)
def test_stationary_points_are_classified_by_the_hessian(run, function, kind):
    assert stationary_point(run(function), [0.0, 0.0]).kind == kind


def test_a_point_with_a_nonzero_gradient_is_not_classified():
    with pytest.raises(ValueError, match="not stationary"):
        stationary_point(lambda x: x**2, 0.1)
    assert stationary_point(lambda x: x**2, 1e-4, tol=1e-3).kind == "minimum"


@pytest.mark.parametrize("start", [0.0, 6.0])
def test_a_fixed_point_has_its_gradient_even_if_started_there(differentiate, start):
    solved = differentiate(lambda b: fixed_point(lambda z: 0.5 * z + b, [start])[0], 3.0)
    assert solved == (approx(6), [approx(2)])


def test_a_fixed_points_gradient_solves_the_implicit_equation(run):
    layer, x = nn.Linear(3, 3), Vector([0.1, -0.4, 0.3])
    z = run(lambda x: fixed_point(lambda z: (layer(z) + x).tanh(), [0.0] * 3))(x)
    z[0].backward()

    weight, slopes = layer.weight.data, 1 - z.data**2
    assert z.data == approx(np.tanh(weight @ z.data + layer.bias.data + x.data))
    by_x = np.linalg.solve(np.eye(3) - slopes[:, None] * weight, np.diag(slopes))[0]
    assert x.grad == approx(by_x)
    assert layer.weight.grad == approx(np.outer(by_x, z.data))


def test_a_map_that_does_not_converge_is_reported(run):
    with pytest.raises(ConvergenceError, match="residual is 1 after 50 iterations"):
        run(lambda x: fixed_point(lambda z: 1 - z, [x], max_iter=50))(0.0)


def test_a_gradient_that_does_not_converge_is_reported(differentiate):
    with pytest.raises(ConvergenceError, match="gradient of the fixed point"):
        differentiate(lambda b: fixed_point(lambda z: b - z, [0.5], max_iter=50)[0], 1.0)


def test_second_derivatives_and_dropout_through_a_fixed_point_are_rejected(run):
    with pytest.raises(NotImplementedError, match="second derivatives"):
        run(get_nth_derivative(2, lambda b: fixed_point(lambda z: 0.5 * z + b * b, [0.0])[0]))(1.0)
    with pytest.raises(ValueError, match="dropout"):
        run(lambda b: fixed_point(lambda z: nn.Dropout(0.1)(0.5 * z) + b, [0.0]))(1.0)
