"""Losses against their formulas, at the edges, and with wrong targets."""

import math

import numpy as np
import pytest
from pytest import approx
from scipy.special import expit, softmax

import autograd
import nn
from autograd import Vector
from autograd.testing import gradcheck

INF, LN2 = math.inf, math.log(2)
LOGITS, PROBABILITIES = np.array([0.3, -1.2, 2.0]), np.array([0.2, 0.1, 0.7])
SOFT_LABELS, SIGNS = np.array([0.5, 0.0, 0.5]), np.array([1, 1, -1])


def compute_binary_loss(p, t):
    return np.mean(-t * np.log(p) - (1 - t) * np.log(1 - p))


@pytest.mark.parametrize(
    ("loss", "output", "target", "expected"),
    [
        (nn.mse, LOGITS, SOFT_LABELS, np.mean((LOGITS - SOFT_LABELS) ** 2)),
        (nn.half_mse, LOGITS, SOFT_LABELS, np.sum((LOGITS - SOFT_LABELS) ** 2) / 6),
        (nn.mse, [3.0], 1.0, 4),
        (nn.cross_entropy, LOGITS, 1, -np.log(softmax(LOGITS)[1])),
        (nn.cross_entropy, LOGITS, SOFT_LABELS, -SOFT_LABELS @ np.log(softmax(LOGITS))),
        (nn.categorical_cross_entropy, PROBABILITIES, 2, -np.log(0.7)),
        (
            nn.categorical_cross_entropy,
            PROBABILITIES,
            SOFT_LABELS,
            -SOFT_LABELS @ np.log(PROBABILITIES),
        ),
        (
            nn.binary_cross_entropy,
            PROBABILITIES,
            SOFT_LABELS,
            compute_binary_loss(PROBABILITIES, SOFT_LABELS),
        ),
        (
            nn.binary_cross_entropy_with_logits,
            LOGITS,
            SOFT_LABELS,
            compute_binary_loss(expit(LOGITS), SOFT_LABELS),
        ),
        (nn.hinge, -LOGITS, SIGNS, np.mean(np.maximum(0, 1 + LOGITS * SIGNS))),
    ],
)
def test_a_loss_computes_its_formula_and_its_gradients(run, loss, output, target, expected):
    call = run(loss)
    assert call(Vector(output), target).data == approx(expected)
    gradcheck(lambda output: call(output, target), [output])


@pytest.mark.parametrize(
    ("loss", "output", "target", "value", "slopes"),
    [
        (nn.cross_entropy, (1e17, 1e17), 0, LN2, [-0.5, 0.5]),
        (nn.cross_entropy, (-1e17, -1e17), [0, 1], LN2, [0.5, -0.5]),
        (nn.cross_entropy, (1000, -1000), 1, 2000, [1, -1]),
        (nn.cross_entropy, (-INF, 3, 3), 1, LN2, [0, -0.5, 0.5]),
        (nn.cross_entropy, (-INF, 3, 3), [0, 1, 0], LN2, [0, -0.5, 0.5]),
        (nn.categorical_cross_entropy, (0, 0.5, 0.5), [0, 1, 0], LN2, [0, -2, 0]),
        (nn.categorical_cross_entropy, (0, 0.5, 0.5), 1, LN2, [0, -2, 0]),
        (nn.binary_cross_entropy, (1,), 1, 0, [-1]),
        (nn.binary_cross_entropy, (0,), 0, 0, [1]),
        (nn.binary_cross_entropy, (0,), 1, 100, [0]),
        (nn.binary_cross_entropy, (1,), 0, 100, [0]),
        (lambda z, t: nn.binary_cross_entropy(nn.sigmoid(z), t), (40,), 1, 0, [0]),
        (nn.binary_cross_entropy_with_logits, (-1000,), 1, 1000, [-1]),
        (nn.binary_cross_entropy_with_logits, (INF,), 1, 0, [0]),
        (nn.binary_cross_entropy_with_logits, (-INF,), 0, 0, [0]),
    ],
)
def test_losses_at_extreme_values(differentiate, loss, output, target, value, slopes):
    assert differentiate(lambda *z: loss(z, target), *output) == (approx(value), approx(slopes))


def test_binary_cross_entropy_has_finite_gradients_in_float32():
    loss = autograd.value_and_grad(lambda z: nn.binary_cross_entropy(nn.sigmoid(z), 1))
    assert np.isfinite(autograd.jit(loss, "float32").map(np.linspace(-120, 120, 241))).all()


@pytest.mark.parametrize(
    ("loss", "output", "target", "message"),
    [
        (nn.cross_entropy, LOGITS, 7, "class 7 is not one of the 3 classes.*from 0 to 2"),
        (nn.cross_entropy, LOGITS, -1, "class -1"),
        (nn.cross_entropy, LOGITS, 0.5, "class 0.5"),
        (nn.cross_entropy, LOGITS, [0, 1], "3 classes, but the target has 2"),
        (nn.cross_entropy, LOGITS, [1, 0, 1], "sums to 2"),
        (nn.cross_entropy, LOGITS, [1, -1, 1], "holds -1"),
        (nn.cross_entropy, [0.3], 0, "binary_cross_entropy_with_logits"),
        (nn.categorical_cross_entropy, PROBABILITIES, 3, "class 3"),
        (nn.categorical_cross_entropy, LOGITS, 0, "for logits use cross_entropy"),
        (nn.binary_cross_entropy, 2.5, 1, "holds 2.5.*with_logits"),
        (nn.binary_cross_entropy_with_logits, 2.5, -1, "labels 0 and 1"),
        (nn.hinge, 0.3, 0, r"not 0.*2 \* y - 1"),
        (nn.mse, LOGITS, 1.0, "3 numbers, but the target has 1"),
    ],
)
def test_wrong_targets_are_rejected_with_the_fix(run, loss, output, target, message):
    with pytest.raises(ValueError, match=message):
        run(loss)(output, target)


@pytest.mark.parametrize(
    ("target", "ignore_index"), [(1, None), (2, -100), (-100, -100), (0, 0), (SOFT_LABELS, None)]
)
def test_weighted_cross_entropy_matches_pytorch(differentiate, target, ignore_index):
    torch = pytest.importorskip("torch")
    weight, logits = [0.5, 2.0, 3.0], torch.tensor(LOGITS, requires_grad=True)
    expected = torch.nn.functional.cross_entropy(
        logits,
        torch.tensor(target),
        torch.tensor(weight).double(),
        ignore_index=-100 if ignore_index is None else ignore_index,
        reduction="sum",
    )
    expected.backward()
    actual = differentiate(lambda *z: nn.cross_entropy(z, target, weight, ignore_index), *LOGITS)
    assert actual == (approx(expected.item()), approx(logits.grad.tolist()))


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (0, {"weight": [1, 2]}, "each of the 3 classes"),
        (0, {"weight": {0: 1, 1: 2, 2: 3}}, "must be a list"),
        (0, {"weight": [1, -2, 1]}, "holds -2"),
        (SOFT_LABELS, {"ignore_index": 0}, "the target a class index"),
        (-1, {"ignore_index": -100}, "class -1"),
    ],
)
def test_bad_options_of_cross_entropy_raise(run, target, options, message):
    with pytest.raises(ValueError, match=message):
        run(lambda logits, target: nn.cross_entropy(logits, target, **options))(LOGITS, target)
