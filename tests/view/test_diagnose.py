import numpy as np
import pytest

import autograd
import nn
from autograd import Value

X = np.random.default_rng(0).normal(size=(40, 2))
Y = X[:, 0] * X[:, 1]


def diagnose(net, inputs=X):
    return nn.diagnose(net, inputs, Y, loss=nn.mse)


def test_the_table_matches_backpropagation_by_hand():
    net = nn.MLP(2, [6, 5, 1], [nn.tanh, nn.relu])
    net.layers[0].weight.data *= 4
    (w1, b1), (w2, b2), (w3, b3) = ((layer.weight.data, layer.bias.data) for layer in net.layers)
    h = np.tanh(X @ w1.T + b1)
    z = h @ w2.T + b2
    g3 = 2 * (np.maximum(z, 0) @ w3.T + b3 - Y[:, None])
    g2 = g3 @ w3 * (z >= 0)
    g1 = g2 @ w2 * (1 - h**2)
    layers = diagnose(net).layers
    assert [layer[:3] for layer in layers] == [
        ("layers.0", "tanh", 6),
        ("layers.1", "relu", 5),
        ("layers.2", "linear", 1),
    ]
    norms = [np.sqrt((g**2).sum(axis=1).mean()) for g in (g1, g2, g3)]
    assert [layer.gradient for layer in layers] == pytest.approx(norms)
    assert 0 < layers[0].saturated == pytest.approx(np.mean(1 - h**2 < 0.05))
    assert layers[1].dead == pytest.approx(np.mean((z < 0).all(axis=0)))


@pytest.mark.parametrize("activation", [nn.relu, nn.tanh, nn.sigmoid, nn.elu, nn.leaky_relu])
@pytest.mark.parametrize("widths", [[8], [16, 16], [32, 32, 32]], ids=str)
def test_no_false_positive_on_a_fresh_network(activation, widths):
    for _ in range(3):
        assert diagnose(nn.MLP(2, [*widths, 1], activation)).healthy


def test_no_false_positive_on_the_surface_network_or_a_classifier(surface_network):
    assert diagnose(surface_network).healthy
    net = nn.Sequential(nn.Linear(2, 16), nn.LayerNorm(16), nn.relu, nn.Dropout(), nn.Linear(16, 1))
    report = nn.diagnose(net, X, np.sign(Y), loss=nn.hinge)
    assert report.healthy and len(report.layers) == 3  # the loss's own relu is no layer


def test_no_false_positive_on_a_network_that_has_learnt_its_data():
    net = nn.MLP(2, [1, 1], nn.tanh)
    net.parameters().data = [1000.0, 0.0, 0.0, 1.0, 0.0]
    report = nn.diagnose(net, X, np.sign(X[:, 0]), loss=nn.mse)
    assert report.healthy and report.layers[0].saturated > 0.9
    assert "saturated" in diagnose(net).problems


def test_vanishing_and_its_fix():
    report = diagnose(nn.MLP(2, [16] * 8 + [1], nn.sigmoid))
    assert list(report.problems) == ["vanishing"] and "elu" in report.verdict
    assert diagnose(nn.MLP(2, [16] * 8 + [1], nn.elu)).healthy


def test_exploding():
    net = nn.MLP(2, [32] * 6 + [1], nn.leaky_relu)
    net.parameters().data *= 10
    assert list(diagnose(net).problems) == ["output scale", "exploding"]


@pytest.mark.parametrize(
    ("width", "activation", "loss"),
    [
        (10, None, nn.cross_entropy),
        (2, None, nn.cross_entropy),
        (1, None, nn.binary_cross_entropy_with_logits),
        (1, nn.sigmoid, nn.binary_cross_entropy),
    ],
)
def test_an_overconfident_initialization_and_its_fix(width, activation, loss):
    mlp, rng = nn.MLP(2, [50, width]), np.random.default_rng(0)
    net = nn.Sequential(mlp, activation) if activation else mlp
    labels = rng.integers(max(width, 2), size=len(X))
    assert nn.diagnose(net, X, labels, loss=loss).healthy
    net.parameters().data = rng.normal(size=len(net.parameters()))
    report = nn.diagnose(net, X, labels, loss=loss)
    assert f"{np.log(max(width, 2)):.3g}" in report.problems["overconfident"]
    mlp.layers[1].weight.data *= 0.01
    mlp.layers[1].bias.data = 0.0
    assert nn.diagnose(net, X, labels, loss=loss).healthy


def test_softmax_before_cross_entropy():
    net = nn.Sequential(nn.MLP(2, [8, 3]), nn.softmax)
    report = nn.diagnose(net, X, np.arange(len(X)) % 3, loss=nn.cross_entropy)
    assert list(report.problems) == ["double softmax"]


@pytest.mark.parametrize("scale", [1e-3, 1e5])
def test_targets_on_another_scale_than_the_outputs(scale):
    report = nn.diagnose(nn.MLP(2, [16, 1]), X, scale * Y, loss=nn.mse)
    assert list(report.problems) == ["output scale"]


@pytest.mark.parametrize("weight", [0.0, 0.1])
def test_a_constant_initialization(weight):
    net = nn.MLP(2, [8, 1], nn.tanh)
    net.parameters().data = weight
    assert list(diagnose(net).problems) == ["symmetric"]


def test_a_loss_without_a_gradient():
    report = nn.diagnose(nn.MLP(2, [8, 1]), X, Y, loss=lambda y, target: nn.mse(y.detach(), target))
    assert list(report.problems) == ["no gradient"]


def test_unscaled_inputs_saturate():
    report = diagnose(nn.MLP(2, [16, 1], nn.sigmoid), 100 * X)
    assert list(report.problems) == ["saturated"] and "Standardize" in report.verdict


def test_dead_units_and_their_fix():
    for activation, problems in [(nn.relu, ["dead"]), (nn.leaky_relu, [])]:
        net = nn.MLP(2, [16, 16, 1], activation)
        net.layers[1].bias.data = -10.0
        assert list(diagnose(net).problems) == problems


def test_a_nan_is_blamed():
    net = nn.MLP(2, [4, 1])
    net.layers[0].bias[2].data = float("nan")
    assert "layers.0.bias[2] is nan" in diagnose(net).problems["not finite"]


def test_a_network_written_by_hand():
    weights = [Value(0.5) for _ in range(7)]

    def model(x):
        h = x[0]
        for weight in weights:
            h = (h * weight).sigmoid()
        return h

    report = diagnose(model)
    assert [layer.name for layer in report.layers] == [f"layer {k}" for k in range(1, 8)]
    assert "vanishing" in report.problems


def test_it_changes_nothing():
    net = nn.Sequential(nn.Linear(2, 8), nn.Dropout(), nn.relu, nn.Linear(8, 1))
    net.parameters().grad = 7.0
    state = autograd.generator().bit_generator.state
    assert diagnose(net).layers == diagnose(net).layers
    assert (net.parameters().grad == 7).all() and net.training
    assert autograd.generator().bit_generator.state == state


def test_bad_input():
    with pytest.raises(ValueError, match="no layer and no activation"):
        diagnose(lambda x: x[0])
    with pytest.raises(ValueError, match="row 2"):
        nn.diagnose(nn.Linear(1, 3), [0, 1, 2], [0, 1, 7], loss=nn.cross_entropy)


def test_the_plots_hold_the_numbers():
    import matplotlib.pyplot as plt

    report = diagnose(nn.MLP(2, [16, 16, 1]))
    top, bottom = report.plot().axes
    assert list(top.lines[0].get_ydata()) == [layer.gradient for layer in report.layers]
    assert bottom.containers[1][1].get_height() == 100 * report.layers[1].dead

    history = nn.History([4.0, 1.0, 0.01], [5.0, 2.0, 3.0], best_epoch=1)
    (axes,) = history.plot().axes
    assert axes.lines[1].get_xydata().tolist() == [[1, 5], [2, 2], [3, 3]]
    plt.close("all")
    assert "<svg" in history._repr_svg_() and "<svg" in nn.History()._repr_svg_()
    assert not plt.get_fignums()
