"""BatchNorm in mini-batches, with dropout, and where it has no batch."""

import copy
import random

import numpy as np
import pytest
from pytest import approx

import autograd
import nn
from autograd import NotFiniteError

X = np.random.default_rng(0).normal(size=(9, 2))


def fit(model, compiled, inputs=X, module=None, **options):
    optimizer = nn.SGD((module or model).parameters(), lr=options.pop("lr", 0.1))
    options = {"loss": nn.mse, "epochs": 2, "optimizer": optimizer, "compiled": compiled} | options
    return nn.fit(model, inputs, X, **options)


def test_mini_batches_and_a_shared_layer_are_equal_eagerly_and_compiled():
    def train(compiled):
        nn.manual_seed(0)
        shared = nn.BatchNorm(2)
        model = nn.Sequential(nn.Linear(2, 2), shared, nn.tanh, shared)
        fit(model, compiled, batch_size=6)
        return np.concatenate(list(model.state_dict().values()), axis=None)

    assert train(True) == approx(train(False))


def test_the_statistics_are_those_of_the_dropped_out_inputs(compiled):
    model = nn.Sequential(nn.Dropout(0.3), nn.BatchNorm(2, eps=0.0))
    metrics = {"mean": lambda o, t: o[0], "square": lambda o, t: o[0] ** 2}
    history = fit(model, compiled, lr=0, metrics=metrics)
    assert history.metrics == {"mean": approx([0, 0]), "square": approx([1, 1])}


def test_patience_restores_the_running_statistics_of_the_best_epoch(compiled):
    model, states = nn.BatchNorm(2), []
    options = {
        "validation": (X, X),
        "patience": 2,
        "callback": lambda _: states.append(model.state_dict()),
    }
    history = fit(model, compiled, X + 5, epochs=10, lr=0, **options)
    assert (history.best_epoch, len(states)) == (0, 3)
    assert model.running_mean.data == approx(states[0]["running_mean"])


def test_a_failed_step_leaves_the_running_statistics(compiled):
    model = nn.BatchNorm(2)
    with pytest.raises(NotFiniteError):
        fit(model, compiled, loss=lambda output, target: output[0].log())
    assert not model.running_mean.data.any()


@pytest.mark.parametrize("batch_size", [1, 4])
def test_a_batch_of_one_example_raises_before_any_weight_changes(compiled, batch_size):
    model = nn.BatchNorm(2)
    with pytest.raises(ValueError, match="batch of 1 example. Choose a batch_size"):
        fit(model, compiled, batch_size=batch_size)
    assert model.parameters().data.tolist() == [1, 1, 0, 0]


def test_training_mode_needs_a_batch(run):
    model = nn.BatchNorm(2)
    with pytest.raises(ValueError, match=r"call eval\(\)"):
        run(model)([1.0, 2.0])
    with pytest.raises(TypeError, match="compiles only under fit"):
        autograd.jit(model).map(X)


def test_a_call_by_only_some_rows_raises(compiled):
    layer = nn.BatchNorm(2)

    def model(x):
        return layer(x) if x[0] > 0 else x

    with pytest.raises((TypeError, ValueError), match="condition"):
        fit(model, compiled, module=layer)


def test_eager_code_that_is_not_repeatable_raises():
    layer, rng = nn.BatchNorm(2), random.Random(0)
    with pytest.raises(ValueError, match="other numbers the second time"):
        fit(lambda x: layer(x + rng.random()), False, module=layer)


def test_examples_of_different_lengths_are_one_batch_eagerly_and_rejected_compiled():
    layer, sequences = nn.BatchNorm(1, momentum=1.0), [[1.0] * (k % 3 + 1) for k in range(9)]
    options = {"module": layer, "loss": lambda output, target: output[0] * target[0]}
    fit(lambda x: layer([autograd.sum(x)]), False, sequences, **options)
    assert layer.running_mean.data == approx([2])
    with pytest.raises(TypeError, match="different shapes"):
        fit(lambda x: layer([autograd.sum(x)]), True, sequences, **options)


def test_a_layer_in_a_loop_takes_statistics_at_each_iteration():
    def train(compiled):
        layer = nn.BatchNorm(2)

        def model(x):
            for _ in range(12):
                x = layer(x).tanh()
            return x

        fit(model, compiled, module=layer, epochs=1)
        return np.concatenate(list(layer.state_dict().values()), axis=None)

    assert train(True) == approx(train(False))


def test_a_hand_written_loop_over_jit_mean_equals_fit():
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm(2), nn.tanh)
    reference, optimizer = copy.deepcopy(model), nn.SGD(model.parameters(), lr=0.1)
    fit(reference, compiled=False)
    compute_loss = autograd.jit(lambda x, y: nn.mse(model(x[:2]), y))
    for _ in range(2):
        optimizer.zero_grad()
        compute_loss.mean(X, X).backward()
        optimizer.step()
    with pytest.raises(TypeError, match="different shapes"):
        compute_loss.mean([[1, 2], [3, 4], [5, 6, 7], [8, 9, 0]], X[:4])
    for key, expected in reference.state_dict().items():
        assert model.state_dict()[key] == approx(expected)
