"""TrainingRecorder and its page."""

import numpy as np
import pytest

import gnn
import nn
from autograd import Value

X = np.random.default_rng(0).normal(size=(12, 2))
Y = X[:, 0] * X[:, 1]


def record(model, inputs, targets, loss, epochs, lr=0.1, fit=nn.fit, **options):
    recorder = nn.TrainingRecorder(model, inputs, targets, loss=loss)
    optimizer = nn.SGD(model.parameters(), lr=lr)
    options |= {"loss": loss, "optimizer": optimizer, "callback": recorder, "progress": False}
    return recorder, fit(model, inputs, targets, epochs=epochs, **options)


def test_restore_returns_the_weights_of_that_epoch(compiled):
    model = nn.MLP(2, [3, 1], nn.tanh)
    recorder, history = record(model, X, Y, nn.mse, 70, compiled=compiled)
    assert recorder.epochs == [0, 1, 2, *range(4, 70, 4), 70]
    for epoch in (0, 2, 68):  # with one batch, the next epoch's loss is that of these weights
        recorder.restore(epoch)
        loss = np.mean((nn.predict(model, X, compiled=False).ravel() - Y) ** 2)
        assert loss == pytest.approx(history.loss[epoch])
    with pytest.raises(ValueError, match=r"epoch 3 was not recorded.*\[0, 1, 2, 4"):
        recorder.restore(3)


def test_a_long_run_needs_few_calls_and_bounded_memory(monkeypatch, decode_payload):
    calls, original = [], nn.TrainingRecorder.__call__
    monkeypatch.setattr(nn.TrainingRecorder, "__call__", lambda *x: calls.append(original(*x)))
    model = nn.Linear(2, 1)
    recorder, history = record(model, X[:2], Y[:2], nn.mse, 100_001, lr=1e-5)
    assert len(calls) < 250 and len(recorder.epochs) <= 38 and recorder.epochs[-1] == 100_001
    weights, gradients = model.parameters().data, model.parameters().grad
    (curve,) = decode_payload(recorder)["curves"]
    assert 500 <= len(curve["epochs"]) <= 1002
    assert curve["values"].tolist() == [history.loss[epoch - 1] for epoch in curve["epochs"]]
    assert np.array_equal(model.parameters().data, weights)
    assert np.array_equal(model.parameters().grad, gradients)


def test_a_plain_function_over_two_fits(decode_payload):
    w = Value(0.0)
    with pytest.raises(TypeError, match="parameters="):
        nn.TrainingRecorder(lambda x: w * x, [1, 2], [2, 4], loss=nn.mse)
    data = lambda x: w * x, [1, 2], [2, 4]  # noqa: E731
    recorder = nn.TrainingRecorder(*data, loss=nn.mse, parameters=[w], compiled=False)
    options = {"loss": nn.mse, "optimizer": nn.SGD([w], lr=0.1), "compiled": False}
    losses = [nn.fit(*data, epochs=2, callback=recorder, **options).loss for _ in range(2)]
    payload = decode_payload(recorder)
    assert recorder.epochs == [0, 1, 2, 3, 4]
    assert payload["curves"][0]["values"].tolist() == losses[0] + losses[1]
    ((low, high),), (curve,) = (
        payload["plot"]["ranges"],
        payload["snapshots"][1]["prediction"]["curves"],
    )
    assert curve == pytest.approx(np.linspace(low, high, 241)[1::2])  # w is 1 after one step


@pytest.mark.parametrize(
    ("loss", "labels", "threshold"),
    [
        (nn.mse, (0, 1), 0.5),
        (nn.hinge, (-1, 1), 0),
        (nn.binary_cross_entropy_with_logits, (0, 1), 0),
    ],
)
def test_the_decision_boundary_depends_on_the_loss(loss, labels, threshold, decode_payload):
    model = nn.Linear(2, 1)
    model.parameters().data = [1.0, 0.0, 0.0]
    payload = decode_payload(nn.TrainingRecorder(model, X, np.resize(labels, 12), loss=loss))
    classes = payload["snapshots"][0]["prediction"]["values"].reshape(48, 48)
    first_inputs = np.linspace(*payload["plot"]["ranges"][0], 97)[1::2]
    assert (classes == (first_inputs > threshold)).all()


def test_the_page_shows_units_that_die(open_page):
    model = nn.MLP(2, [4, 1])
    recorder = nn.TrainingRecorder(model, X, Y, loss=nn.mse)
    model.layers[0].bias.data = -9.0
    recorder(nn.History([1.0], [2.0], metrics={"mae": [0.5]}))
    tab = open_page(recorder.html)
    assert "100% dead" in tab.inner_text("#gradients") and tab.locator(".dead").count() == 4
    assert "Dead ReLUs" in tab.inner_text("#problems") and "mae 0.5" in tab.inner_text("#metrics")
    tab.keyboard.press("ArrowLeft")
    assert tab.inner_text("#epoch") == "epoch 0" and tab.locator(".dead").count() < 4
    tab.click("#play")
    tab.wait_for_selector("#epoch:text('epoch 1')")
    tab.set_viewport_size({"width": 375, "height": 667})
    assert tab.evaluate("document.documentElement.scrollWidth") == 375


def test_the_page_shows_a_vanishing_gradient_and_the_fitted_curve(open_page):
    model = nn.MLP(1, [3] * 7 + [1], nn.sigmoid)
    tab = open_page(nn.TrainingRecorder(model, X[:, 0], Y, loss=nn.mse).html)
    widths = tab.eval_on_selector_all(".bar", "bars => bars.map((bar) => bar.offsetWidth)")
    assert len(widths) == 8 and widths == sorted(widths) and widths[0] < widths[-1] / 4
    assert "Vanishing" in tab.inner_text("#problems")
    assert tab.locator("#prediction circle").count() == len(X)


def test_a_gnn_is_shown_as_its_graph(open_page, decode_payload):
    ids = ["<b>a</b>", "b", "c", "d"]
    graph = gnn.Graph.from_arrays(np.eye(4), [[0, 2], [1, 3]], directed=False, ids=ids)
    model = nn.Sequential(gnn.GCN(4, 3, nn.relu), gnn.GCN(3, 2))
    recorder, _ = record(model, graph, {"b": 0, "c": 1}, nn.cross_entropy, 3, fit=gnn.fit)
    classes = gnn.predict(model, graph, compiled=False).argmax(axis=1)
    titles = open_page(recorder.html).locator("#prediction circle title").all_text_contents()
    assert [title.split(",")[0] for title in titles] == [f"{x}: {y}" for x, y in zip(ids, classes)]
    layers = decode_payload(recorder)["snapshots"][-1]["layers"]
    (activations,) = [layer["corner"] for layer in layers if layer["activation"] == "relu"]
    assert activations == pytest.approx(gnn.predict(model[0], graph, compiled=False).ravel())


def test_large_graphs_lists_of_graphs_and_token_inputs(decode_payload):
    ring = gnn.Graph.from_arrays(
        np.ones((300, 1)), [range(300), np.roll(range(300), 1)], directed=True
    )
    pair = gnn.Graph.from_arrays(np.ones((2, 1)), [[0], [1]], directed=True)
    layer = gnn.SAGE(1, 2, nn.tanh)
    cases = [
        (layer, ring, np.arange(300) % 2, "graph", [200, 2]),
        (layer, [pair] * 3, [[0, 1]] * 3, None, [6, 2]),
        (nn.Sequential(layer, gnn.Readout()), [pair] * 3, [0, 1, 0], None, [6, 2]),
        (nn.Sequential(nn.Embedding(3, 4), nn.Linear(4, 2)), [0, 1, 2], [0, 1, 0], None, [3, 2]),
    ]
    for model, inputs, targets, plot_kind, shape in cases:
        recorder = nn.TrainingRecorder(model, inputs, targets, loss=nn.cross_entropy)
        payload = decode_payload(recorder)
        assert (payload["plot"] or {}).get("kind") == plot_kind
        assert payload["snapshots"][0]["layers"][-1]["shape"] == shape
