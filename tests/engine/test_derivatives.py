"""Nested arguments, `argnums`, `has_aux` and forward mode, against closed forms and SciPy."""

from typing import NamedTuple

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given, settings
from numpy.testing import assert_allclose
from pytest import approx

import autograd
import nn
from autograd import Op, Value, fixed_point, grad, hessian, hvp, jacobian, jvp, value_and_grad, vjp
from autograd.testing import expressions

X = np.array([0.3, -1.2, 0.8])
W = np.array([[0.1, 0.2, 0.3], [-0.4, 0.5, 0.6]])


class Pair(NamedTuple):
    scale: float
    shift: float


def compute_loss(parameters, x):
    (weight, bias), pair = parameters["layer"], parameters["pair"]
    return pair.scale * ((weight @ x + bias) ** 2).sum() + pair.shift


def test_the_gradient_has_the_structure_of_the_argument(run):
    parameters = {"layer": [W, np.ones(2)], "pair": Pair(3.0, 1.0), "unused": None}
    gradient, y = run(grad(compute_loss))(parameters, X), W @ X + 1
    assert list(gradient) == ["layer", "pair", "unused"]
    assert type(gradient["layer"]) is list
    assert_allclose(gradient["layer"][0], 6 * np.outer(y, X))
    assert_allclose(gradient["layer"][1], 6 * y)
    assert (gradient["pair"].scale, gradient["pair"].shift) == approx((y @ y, 1))
    assert gradient["unused"] is None


def test_values_in_a_nest_are_reached_by_backward(run):
    a = Value(3.0)
    run(grad(lambda p: p["a"] ** 2 * p["b"]))({"a": a, "b": 5.0})["b"].backward()
    assert a.grad == 6


def test_argnums_selects_arguments(run):
    def function(a, v, b):
        return a * b * (v**2).sum()

    assert run(grad(function, 2))(2.0, X, 3.0) == approx(2 * X @ X)
    by_b, by_v = run(grad(function, argnums=(-1, 1)))(2.0, X, 3.0)
    assert (by_b, by_v) == (approx(2 * X @ X), approx(12 * X))
    assert run(grad(lambda a, b: a * b, (0, 1)))(2.0, 3.0) == (3, 2)


def test_jacobian_and_hessian_have_a_block_for_each_argument(run):
    by_w, by_x = run(jacobian(lambda w, x: {"y": w @ x}, (0, 1)))(W, X)["y"]
    assert_allclose(by_w, np.einsum("ij,k->ijk", np.eye(2), X))
    assert_allclose(by_x, W)
    assert run(hessian(lambda a, b: a**2 * b, (0, 1)))(2.0, 3.0) == ((6, 4), (4, 0))
    assert_allclose(run(hessian(lambda a, v: a * (v @ v), 1))(2.0, X), 4 * np.eye(3))
    blocks = run(hessian(lambda p: p["a"] * (p["v"] @ p["v"])))({"a": 2.0, "v": X})
    assert_allclose(blocks["a"]["v"], 2 * X)


def test_aux_is_returned_and_not_differentiated(run):
    def function(x):
        return x @ x, {"double": 2 * x, "first": x[0]}

    (value, aux), gradient = run(value_and_grad(function, has_aux=True))(X)
    assert (value, gradient) == (approx(X @ X), approx(2 * X))
    assert (aux["double"], aux["first"]) == (approx(2 * X), X[0])
    assert grad(lambda x: (x * x, "text"), has_aux=True)(3.0) == (6, "text")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: grad(lambda x: x, argnums=1)(1.0), "argnums=1 is out of range"),
        (lambda: grad(lambda x: x, argnums="x")(1.0), "argnums must be"),
        (lambda: grad(lambda x: x, argnums=(0, -1))(1.0), "twice"),
        (lambda: grad(lambda x: x, has_aux=True)(1.0), "must return a pair"),
        (lambda: grad(lambda x: (x, x))(1.0), "has_aux=True"),
        (lambda: grad(lambda p: p["a"])({"a": "text"}), "not 'text'"),
        (lambda: jvp(lambda w: w, W, W.T), "v must have the shape of x"),
        (lambda: vjp(lambda p: p, {"a": 1.0}, {"b": 1.0}), r"v must have the shape of f\(x\)"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@settings(max_examples=40)
@given(expressions())
def test_forward_mode_matches_reverse_mode(f):
    tangent = np.arange(1.0, 1 + len(f.args))
    expected = grad(lambda v: f(*v))(f.args) @ tangent
    assert jvp(lambda v: f(*v), f.args, tangent) == approx(expected, rel=1e-9, abs=1e-9)


def test_jvp_passes_through_vector_ops_layers_and_fixed_points(run):
    net, cube = nn.MLP(3, [4, 2], nn.tanh), Op("cube", lambda x: x**3, lambda x: 3 * x**2)

    def function(x):
        solution = fixed_point(lambda z: 0.3 * z.cos() + x[:2], [0.0, 0.0])
        pieces = [net(cube(x) * x[0]), (W * x).max(axis=1), [norm := autograd.norm(x), 7.0]]
        return np.concatenate([*pieces, solution * norm, x[[2, 2]], np.ones(2) + x[1]])

    tangent, step = np.array([1.0, -2.0, 0.5]), 1e-5
    ahead, behind = (function(autograd.Vector(X + h * tangent)).data for h in (step, -step))
    with autograd.no_grad():
        result = run(lambda x, v: jvp(function, x, v))(X, tangent)
    assert result == approx((ahead - behind) / (2 * step), abs=1e-4)


def test_tangents_follow_the_keys_of_a_dict(run):
    def function(p):
        return {"product": p["a"] * p["b"]}

    point, tangent = {"a": 2.0, "b": 3.0}, {"b": 10.0, "a": 1.0}
    assert run(lambda p, v: jvp(function, p, v))(point, tangent) == {"product": 23}
    assert vjp(function, point, {"product": 2.0}) == {"a": 6, "b": 4}


def test_hvp_matches_scipys(run):
    def rosenbrock(v):
        return (100 * (v[1:] - v[:-1] ** 2) ** 2 + (1 - v[:-1]) ** 2).sum()

    result = run(lambda x, v: hvp(rosenbrock, x, v))(X, W[1])
    assert result == approx(scipy.optimize.rosen_hess_prod(X, W[1]))


def test_a_jvp_can_be_trained_through(run):
    layer = nn.Linear(3, 2)
    run(lambda x: jvp(lambda x: (layer(x) ** 2).sum(), x, W[0]))(X).backward()
    weight, y = layer.weight.data, layer.weight.data @ X + layer.bias.data
    assert layer.weight.grad == approx(2 * (np.outer(y, W[0]) + np.outer(weight @ W[0], X)))


def test_a_jvp_has_its_derivative_where_the_tangent_is_zero(run):
    def function(x):
        return (x * (1 + x).log()).sin()  # x² to leading order

    assert run(grad(lambda x: jvp(function, x, 1.0)))(0.0) == approx(2)
