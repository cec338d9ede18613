"""Ctrl-C, a diverging loss and a pause lose nothing."""

import os
import pickle
import signal
import threading

import numpy as np
import pytest

import autograd
import nn
from autograd import NotFiniteError, Value, Vector

X = np.random.default_rng(0).normal(size=(10, 2))
Y = X[:, 0] * X[:, 1]


def minimize_function(function, optimizer, compiled, epochs=100, rows=1, **options):
    """Minimise a function of the weights alone."""
    data = [0.0] * rows
    options |= {"optimizer": optimizer, "epochs": epochs, "compiled": compiled, "progress": False}
    return nn.fit(lambda x: function(), data, data, loss=lambda output, y: output, **options)


@pytest.mark.parametrize("delay", [0.0, 0.013, 0.05])
def test_ctrl_c_leaves_the_weights_of_a_finished_step(compiled, delay):
    weights = Vector([0.0] * 50)
    optimizer = nn.SGD(weights, lr=1.0)  # each step takes 1 from each weight
    has_stopped = threading.Event()

    def interrupt_until_stopped():  # Python discards a KeyboardInterrupt that a finalizer receives
        while not has_stopped.is_set():
            os.kill(os.getpid(), signal.SIGINT)
            has_stopped.wait(5)

    timer = threading.Timer(delay, interrupt_until_stopped)

    def compute_total():
        if timer.ident is None:
            timer.start()
        return autograd.sum(weights)

    minimize_function(lambda: autograd.sum(weights), optimizer, compiled, epochs=1)
    try:
        with pytest.raises(KeyboardInterrupt):
            minimize_function(compute_total, optimizer, compiled, epochs=10**8)
    finally:
        has_stopped.set()
    assert set(weights.data) == {-optimizer.steps}


@pytest.mark.parametrize(("batch_size", "epoch"), [(None, 4), (1, 2)])
def test_a_loss_that_turns_nan_names_the_epoch_and_the_op(compiled, batch_size, epoch):
    w = Value(2.5)  # 2.5, 1.5, 0.5, −0.5
    with pytest.raises(NotFiniteError, match=rf"(?s)epoch {epoch}\b.*log"):
        minimize_function(
            lambda: autograd.where(w > 0, w, w.log()),
            nn.SGD([w], lr=1.0),
            compiled,
            rows=2,
            batch_size=batch_size,
        )
    assert w.data == -0.5


def test_a_gradient_that_turns_infinite_names_the_op(compiled):
    w = Value(1.0)
    with pytest.raises(NotFiniteError, match=r"(?s)epoch 2\b.*sqrt"):
        minimize_function(w.sqrt, nn.SGD([w], lr=2.0), compiled)
    assert w.data == 0


def test_an_update_that_overflows_is_not_kept(compiled):
    w = Value(1.0)
    with pytest.raises(NotFiniteError, match="epoch 1"):
        minimize_function(lambda: w * 1e200, nn.SGD([w], lr=1e200), compiled)
    assert w.data == 1


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_network_that_diverges_keeps_finite_weights(compiled, dtype):
    net = nn.MLP(2, [4, 1], None)
    options = {"optimizer": nn.SGD(net.parameters(), lr=50.0), "compiled": compiled, "dtype": dtype}
    with pytest.raises(NotFiniteError, match="Lower the learning rate"):
        nn.fit(net, X, Y, loss=nn.mse, epochs=500, **options)
    assert np.isfinite(net.parameters().data).all()
    assert np.abs(net.parameters().data).max() > 100


@pytest.mark.parametrize("storage", ["pickle", "checkpoint"])
@pytest.mark.parametrize(
    "build", [lambda weights: nn.SGD(weights, lr=0.05, momentum=0.9), nn.AdamW, nn.Rprop]
)
def test_training_saved_and_resumed_equals_one_run(compiled, build, storage, tmp_path):
    def train(net, optimizer, epochs):
        options = {"optimizer": optimizer, "epochs": epochs, "batch_size": 4, "compiled": compiled}

        def decay_rate(history):
            optimizer.lr *= 0.9

        options |= {"callback": decay_rate, "lr_schedule": lambda step: 1 / (1 + step)}
        return nn.fit(net, X, Y, loss=nn.mse, **options).loss

    def build_model(seed=3):
        nn.manual_seed(seed)
        net = nn.Sequential(nn.Linear(2, 5), nn.Dropout(0.3), nn.Perceptron(5, nn.tanh))
        return net, build(net.parameters())

    uninterrupted = build_model()
    expected = train(*uninterrupted, 7)
    paused = build_model()
    losses = train(*paused, 3)
    resumed = build_model(seed=99)  # as in another process
    if storage == "pickle":
        resumed = pickle.loads(pickle.dumps(paused))
    else:
        nn.save(paused[0], tmp_path / "checkpoint", paused[1])
        nn.load(resumed[0], tmp_path / "checkpoint", resumed[1])
    assert losses + train(*resumed, 4) == expected
    assert (resumed[0].parameters().data == uninterrupted[0].parameters().data).all()
