"""Layers and activations against their formulas in NumPy."""

import math

import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import autograd
import nn
from autograd import Value, Vector
from autograd.extend import Parameters
from autograd.testing import gradcheck

ACTIVATIONS = {  # F and F′
    nn.sigmoid: (scipy.special.expit, lambda z: 0.25 / np.cosh(z / 2) ** 2),
    nn.tanh: (np.tanh, lambda z: np.cosh(z) ** -2),
    nn.relu: (lambda z: np.maximum(z, 0), lambda z: z >= 0),
    nn.leaky_relu: (lambda z: np.maximum(z, 0.2 * z), lambda z: np.where(z > 0, 1, 0.2)),
    nn.elu: (lambda z: np.where(z < 0, np.expm1(z), z), lambda z: np.exp(np.minimum(z, 0))),
    nn.softplus: (lambda z: np.logaddexp(0, z), scipy.special.expit),
}


def backpropagate_matrices(net, X, Y):
    """The mean of half_mse, and its gradient by δₗ = F′(Zₗ) ⊙ Wₗ₊₁ᵀδₗ₊₁. A column is an example."""
    weights = [layer.weight.data for layer in net.layers]
    rules = [*(ACTIVATIONS[f] for f in net.activations), (lambda z: z, np.ones_like)]
    A, Z = [X.T], []
    for layer, (function, _) in zip(net.layers, rules):
        Z.append(layer.weight.data @ A[-1] + layer.bias.data[:, None])
        A.append(function(Z[-1]))
    back, gradients = (A[-1] - Y.T) / Y.size, []
    for depth in reversed(range(len(weights))):
        delta = rules[depth][1](Z[depth]) * back
        gradients = [delta @ A[depth].T, delta.sum(axis=1), *gradients]
        back = weights[depth].T @ delta
    return np.mean((A[-1] - Y.T) ** 2) / 2, np.concatenate(gradients, axis=None)


@settings(max_examples=12)
@given(
    n_in=st.integers(1, 9),
    hidden=st.lists(st.tuples(st.integers(1, 19), st.sampled_from(list(ACTIVATIONS))), max_size=3),
    n_out=st.integers(1, 4),
    rows=st.integers(1, 20),
)
def test_gradients_equal_the_matrix_form_of_backpropagation(compiled, n_in, hidden, n_out, rows):
    nn.manual_seed(rows)
    net = nn.MLP(n_in, [*(width for width, _ in hidden), n_out], [f for _, f in hidden])
    X, Y = (autograd.generator().normal(size=(rows, width)) for width in (n_in, n_out))

    def compute_loss(x, y):
        return nn.half_mse(net(x), y)

    loss = (
        autograd.jit(compute_loss).mean(X, Y)
        if compiled
        else autograd.mean(map(compute_loss, X, Y))
    )
    loss.backward()
    value, gradient = backpropagate_matrices(net, X, Y)
    assert loss.data == approx(value, rel=1e-10)
    assert net.parameters().grad == approx(gradient, rel=1e-9, abs=1e-14)


def test_neurons_written_by_hand_are_a_linear_layer(run):
    layer, x = nn.Linear(9, 8), np.linspace(-1, 1, 9)
    rows = [[Value(number) for number in row] for row in layer.weight.data]
    biases = [Value(number) for number in layer.bias.data]

    def apply_neurons(x):
        return [sum(w * xi for w, xi in zip(row, x)) + b for row, b in zip(rows, biases)]

    for model in (layer, apply_neurons):
        run(lambda x, model=model: autograd.sum(nn.tanh(model(x))))(x).backward()
    assert Parameters([rows, biases]).grad == approx(layer.parameters().grad)


FORMULAS = {
    "Perceptron": (lambda: nn.Perceptron(4, nn.tanh), lambda x, w, b: np.tanh(w @ x + b)[0]),
    "Linear": (lambda: nn.Linear(4, 1), lambda x, w, b: w @ x + b),
    "Linear without bias": (lambda: nn.Linear(4, 3, bias=False), lambda x, w: w @ x),
    "PReLU": (lambda: nn.PReLU(4), lambda x, a: np.where(x > 0, x, a * x)),
    "shared PReLU": (nn.PReLU, lambda x, a: np.where(x > 0, x, a * x)),
    "LayerNorm": (
        lambda: nn.LayerNorm(4),
        lambda x, w, b: (x - x.mean()) / np.sqrt(x.var() + 1e-5) * w + b,
    ),
    "softmax": (lambda: nn.Sequential(nn.softmax), scipy.special.softmax),
    "log_softmax": (lambda: nn.Sequential(nn.log_softmax), scipy.special.log_softmax),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_a_layer_computes_its_formula_and_its_gradients(run, name):
    build, formula = FORMULAS[name]
    layer, x = build(), np.array([0.5, -1.5, 2.0, -0.25])
    layer.parameters().data = autograd.generator().normal(size=len(layer.parameters()))
    call = run(layer)
    output = call(Vector(x))
    assert isinstance(output, Value if name == "Perceptron" else Vector)
    assert output.data == approx(formula(x, *layer.state_dict().values()))
    gradcheck(lambda x, weights: call(x), [x, layer.parameters()])


def test_initial_weights_fill_pytorchs_range_and_follow_the_seed():
    nn.manual_seed(1)
    first, second = nn.Linear(100, 200).parameters().data, nn.Linear(100, 200).parameters().data
    assert (first.min(), first.max(), first.std()) == approx((-0.1, 0.1, 0.1 / 3**0.5), rel=0.02)
    nn.manual_seed(1)
    assert (nn.Linear(100, 200).parameters().data == first).all()
    assert (first != second).all()


def test_prelu_has_its_learnt_slope_at_0(differentiate):
    layer = nn.PReLU(2)
    layer.weight.data = [0.1, 0.3]
    assert differentiate(lambda *x: sum(layer(x)), 0, 0) == (0, [0.1, 0.3])


def test_layer_norm_of_equal_numbers_is_finite(differentiate):
    layer = nn.LayerNorm(3)
    value, slopes = differentiate(lambda *x: layer(x)[0], 1e8, 1e8, 1e8)
    assert value == approx(0, abs=1e-4)
    assert slopes == approx(np.array([2, -1, -1]) / 3 / 1e-5**0.5)


def test_softmax_of_huge_and_masked_logits(differentiate):
    assert differentiate(lambda *z: nn.softmax(z)[0], 1e17, 1e17) == (0.5, [0.25, -0.25])
    assert differentiate(lambda *z: nn.softmax(z)[0], -math.inf, 1, 1) == (0, [0, 0, 0])
    assert differentiate(lambda *z: nn.softmax(z)[1], -math.inf, 1, 1) == (0.5, [0, 0.25, -0.25])


def test_an_embedding_trains_only_the_rows_that_were_used(run):
    table = nn.Embedding(4, 2)
    concatenated = run(table)([3, 1, 3])
    autograd.dot(concatenated, [1, 2, 3, 4, 5, 6]).backward()
    assert concatenated.data.tolist() == table.weight.data[[3, 1, 3]].ravel().tolist()
    assert table.weight.grad.tolist() == [[0, 0], [3, 4], [0, 0], [6, 8]]


@pytest.mark.parametrize("index", [4, -1, 0.5])
def test_an_embedding_rejects_other_indices(run, index):
    with pytest.raises(ValueError, match="from 0 to 3"):
        run(nn.Embedding(4, 2))(index)


def test_dropout_zeroes_a_fraction_scales_the_rest_and_resamples(run):
    dropout, x = nn.Dropout(0.25), Vector([3.0] * 400)
    call = run(dropout)
    first, second = call(x), call(x)
    autograd.sum(first).backward()
    assert set(first.data) == {0, 4}
    assert np.mean(first.data == 0) == approx(0.25, abs=0.08)
    assert x.grad == approx(first.data / 3)
    assert (first.data != second.data).any()
    dropout.eval()
    assert set(call(x).data) == {3}


FIXED_SIZE_LAYERS = [
    nn.Linear(3, 2),
    nn.MLP(3, [2, 1]),
    nn.Perceptron(3),
    nn.PReLU(3),
    nn.LayerNorm(3),
]


@pytest.mark.parametrize("layer", FIXED_SIZE_LAYERS, ids=repr)
def test_wrong_inputs_are_rejected_with_the_sizes_and_the_fix(run, layer):
    with pytest.raises(ValueError, match="takes 3 inputs, but got 2. Pass one example"):
        run(layer)([1.0, 2.0])
    with pytest.raises(ValueError, match="a batch of 3 rows of 3.*predict"):
        run(layer)(np.ones((3, 3)))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: nn.Linear(0, 2), "n_in must be"),
        (lambda: nn.Linear(2, 2.5), "n_out must be"),
        (lambda: nn.MLP(2, 16), "widths lists"),
        (lambda: nn.MLP(2, [4, 1], [nn.relu, nn.sigmoid]), "2 activations for 1 hidden"),
        (lambda: nn.MLP(2, [4, 1], "relu"), "such as nn.relu.*'relu'"),
        (lambda: nn.MLP(2, [4, 1], nn.PReLU), r"such as nn.PReLU\(\)"),
        (lambda: nn.Sequential([nn.relu]), "Unpack"),
        (lambda: nn.BatchNorm(2, momentum=2), "momentum must be"),
        (lambda: nn.RMSNorm(2, eps=-1), "eps must be"),
        (lambda: nn.Conv2d(1, 1, 3, padding=-1), "padding must be"),
        (lambda: nn.Conv2d(1, 1, (3, 3)), "kernel_size must be"),
        (lambda: nn.MultiheadAttention(6, 4), "multiple of heads"),
        (lambda: nn.Dropout(50), "from 0 to 1"),
    ],
)
def test_invalid_constructor_arguments_raise(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


@pytest.mark.parametrize(
    ("layer", "shapes", "message"),
    [
        (nn.Conv2d(2, 1, 2), [(3, 3)], "takes 2 channels, but got 1"),
        (nn.Conv2d(1, 1, 3), [(2, 3)], "covers its 3 × 3 kernel"),
        (nn.MaxPool2d(2), [(4,)], r"got shape \(4,\)"),
        (nn.BatchNorm(2), [(3, 2)], "takes 2 channels"),
        (nn.GRUCell(2, 3), [(2,), (2,)], "state of 3 numbers"),
        (nn.LSTMCell(2, 2), [(2,), (2,)], "pair of vectors"),
        (nn.MultiheadAttention(2, 1), [(2,)], "sequence of vectors"),
    ],
)
def test_inputs_of_the_wrong_shape_raise(layer, shapes, message):
    with pytest.raises(ValueError, match=message):
        layer(*map(np.ones, shapes))


def test_dropout_keeps_the_shape_of_an_image(run):
    output = run(nn.Dropout(0.5))(autograd.Vector([1.0] * 60).reshape(3, 4, 5))
    assert output.shape == (3, 4, 5) and set(output.data.flat) == {0, 2}
