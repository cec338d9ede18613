"""Products of large matrices that are not weights, against NumPy and hand-derived gradients."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from autograd import ParameterArray, Vector, grad, hvp, jit, jvp, value_and_grad
from autograd.extend import as_array

RNG = np.random.default_rng(0)


def compute_loss(A, B):
    return np.sin(A @ B).sum()


def compute_gradients(A, B):
    cosines = np.cos(A @ B)
    return cosines @ B.mT, A.mT @ cosines


@pytest.mark.parametrize("sizes", [(9, 20, 7), (1, 40, 30), (30, 40, 1)])
def test_derivatives_of_a_product(run, sizes):
    m, k, n = sizes
    A, B, V = (RNG.normal(size=shape) for shape in [(m, k), (k, n), (k, n)])
    loss, gradients = run(value_and_grad(compute_loss, (0, 1)))(A, B)
    assert_allclose(loss, compute_loss(A, B))
    for gradient, expected in zip(gradients, compute_gradients(A, B)):
        assert_allclose(gradient, expected, atol=1e-12)
    tangent = run(lambda B: jvp(lambda B: A @ B, B, V))(B)
    assert_allclose(tangent, A @ V, atol=1e-12)
    product = run(lambda B: hvp(lambda B: compute_loss(A, B), B, V))(B)
    assert_allclose(product, -A.T @ (np.sin(A @ B) * (A @ V)), atol=1e-11)


@pytest.mark.parametrize("varying", ["A", "B", "AB"])
def test_either_factor_may_differ_between_rows(varying):
    A, B = RNG.normal(size=(5, 9, 20)), RNG.normal(size=(5, 20, 7))
    gradient = grad(compute_loss, (0, 1))
    function = jit(
        lambda a, b: gradient(a if "A" in varying else A[0], b if "B" in varying else B[0])
    )
    expected = compute_gradients(A if "A" in varying else A[:1], B if "B" in varying else B[:1])
    for actual, expected_gradient in zip(function.map(A, B), expected):
        assert_allclose(actual, expected_gradient, atol=1e-12)


def test_an_element_of_a_product_can_be_inspected_and_pickled():
    A, B = RNG.normal(size=(9, 20)), RNG.normal(size=(20, 7))
    a = Vector(A.ravel())
    a, element = pickle.loads(pickle.dumps((a, (a.reshape(9, 20) @ B)[2, 3])))
    element.backward()
    assert_allclose(element.operands, [*A[2], *B[:, 3]])
    assert_allclose(a.grad.reshape(9, 20), np.outer(np.eye(9)[2], B[:, 3]))


def test_zero_times_infinity_is_nan_forward_and_zero_behind_a_mask(run):
    A, B = np.ones((9, 20)), np.ones((20, 7))
    A[0, 0], B[0, 0] = 0.0, np.inf
    assert np.isnan(run(lambda x: (x @ ParameterArray(B))[0])(Vector(A[0])).data)
    gradient = run(grad(lambda A: (A @ B)[:, 1:].sum()))(A)
    assert (gradient == 6).all()


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("hwij,cij->chw", [(5, 6, 3, 3), (4, 3, 3)]),
        ("bij,bjk->kbi", [(2, 3, 4), (2, 4, 5)]),
        ("...ij,...j", [(2, 1, 3, 4), (5, 4)]),
        ("ii,ij,kj->k", [(3, 3), (3, 2), (4, 2)]),
        ("ij,k->", [(2, 3), (4,)]),
        ("ij,ij->i", [(2, 3), (1, 3)]),
        ("ba,", [(2, 3), ()]),
        ("iij", [(3, 3, 2)]),
    ],
)
def test_einsum(run, subscripts, shapes):
    operands = [RNG.normal(size=shape) for shape in shapes]
    actual = run(lambda *x: np.einsum(subscripts, *x))(*map(as_array, operands))
    assert_allclose(actual.data, np.einsum(subscripts, *operands))


def test_repeated_rows_of_an_argument_accumulate_their_gradients():
    table, tokens = RNG.normal(size=(50, 8)), RNG.integers(-50, 50, size=30)
    expected = np.zeros_like(table)
    np.add.at(expected, tokens, np.cos(table[tokens]))
    gradient = grad(lambda table, tokens: np.sin(table[tokens]).sum())
    assert_allclose(jit(gradient)(table, tokens), expected)
    assert_allclose(jit(lambda table: gradient(table, tokens))(table), expected)
