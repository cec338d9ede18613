"""Layers against PyTorch's: outputs, gradients, state-dict keys and shapes."""

import copy

import numpy as np
import pytest
from pytest import approx

import autograd
import gnn
import nn
from autograd.extend import flatten_with_shape

torch = pytest.importorskip("torch")
RNG = np.random.default_rng(0)


def copy_state(layer, reference):
    reference.double().load_state_dict({k: torch.tensor(x) for k, x in layer.state_dict().items()})


def assert_same_state(layer, reference):
    state = layer.state_dict()
    assert state.keys() == reference.state_dict().keys()
    for key, expected in reference.state_dict().items():
        assert state[key] == approx(expected.numpy(), abs=1e-10), key


def call_once(layer, x):
    return layer(x)


def run_gru(cell, sequence):
    h = None
    for x in sequence:
        h = cell(x, h)
    return h


def run_lstm(cell, sequence):
    return run_gru(cell, sequence)[0]


def attend(layer, x, mask=None):
    return layer(x, x, x, attn_mask=mask)[0]


def attend_causally(layer, x):
    return attend(layer, x, torch.ones(len(x), len(x), dtype=torch.bool).triu(1))


CASES = {  # our arguments, PyTorch's, the example's shape, and how each side calls its layer
    "RMSNorm": ((4,), (4,), (4,), call_once, call_once),
    "Conv2d": ((2, 3, 3), (2, 3, 3), (2, 4, 5), call_once, call_once),
    "Conv2d padded": ((2, 2, 3, 2, 1), (2, 2, 3, 2, 1), (2, 5, 4), call_once, call_once),
    "Conv2d matrix": ((1, 2, 2), (1, 2, 2), (3, 3), call_once, lambda f, x: f(x[None])),
    "MaxPool2d": ((2,), (2,), (2, 4, 5), call_once, call_once),
    "Flatten": ((), (0,), (2, 3, 2), call_once, call_once),
    "GRUCell": ((2, 3), (2, 3), (4, 2), run_gru, run_gru),
    "LSTMCell": ((2, 3), (2, 3), (4, 2), run_lstm, run_lstm),
    "MultiheadAttention": ((4, 2), (4, 2), (3, 4), call_once, attend),
    "MultiheadAttention causal": ((6, 2, True), (6, 2), (4, 6), call_once, attend_causally),
}


@pytest.mark.parametrize("name", CASES)
def test_output_and_gradients_match_pytorch(name, run):
    arguments, reference_arguments, shape, call, call_reference = CASES[name]
    layer = getattr(nn, name.split()[0])(*arguments)
    reference = getattr(torch.nn, name.split()[0])(*reference_arguments)
    layer.parameters().data = RNG.normal(size=len(layer.parameters()))
    copy_state(layer, reference)
    example = RNG.integers(-2, 3, size=shape).astype(float)  # integers make ties in a maximum
    reference_input = torch.tensor(example, requires_grad=True)
    expected = call_reference(reference, reference_input)
    cotangent = RNG.normal(size=expected.shape)
    expected.backward(torch.tensor(cotangent))

    inputs = autograd.Vector(example.ravel())
    output, output_shape = flatten_with_shape(run(lambda x: call(layer, x))(inputs.reshape(shape)))
    autograd.dot(output, cotangent.ravel()).backward()
    assert output.data.reshape(output_shape) == approx(expected.detach().numpy())
    assert inputs.grad == approx(reference_input.grad.numpy().ravel())
    gradients = [x for weight in reference.parameters() for x in weight.grad.ravel().tolist()]
    assert layer.parameters().grad == approx(gradients, abs=1e-10)


def train_reference(reference, compute_output, targets, epochs=3):
    optimizer = torch.optim.SGD(reference.parameters(), lr=0.1)
    for _ in range(epochs):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(compute_output(), torch.tensor(targets)).backward()
        optimizer.step()


def test_batch_norm_trains_and_predicts_as_in_pytorch(compiled):
    images, targets, layers = RNG.normal(size=(5, 1, 3, 3)), RNG.normal(size=(5, 2)), torch.nn
    model = nn.Sequential(
        *(nn.Conv2d(1, 2, 2), nn.BatchNorm(2), nn.tanh, nn.Flatten()),
        *(nn.Linear(8, 2), nn.BatchNorm(2, momentum=0.3)),
    )
    reference = layers.Sequential(
        *(layers.Conv2d(1, 2, 2), layers.BatchNorm2d(2), layers.Tanh(), layers.Flatten()),
        *(layers.Linear(8, 2), layers.BatchNorm1d(2, momentum=0.3)),
    )
    copy_state(model, reference)
    train_reference(reference, lambda: reference(torch.tensor(images)), targets)
    options = {"optimizer": nn.SGD(model.parameters(), lr=0.1), "compiled": compiled}
    history = nn.fit(
        model, images, targets, loss=nn.mse, epochs=3, validation=(images, targets), **options
    )
    assert_same_state(model, reference)
    expected = reference.eval()(torch.tensor(images)).detach().numpy()
    assert nn.predict(copy.deepcopy(model), images, compiled=compiled) == approx(expected)
    assert history.validation_loss[-1] == approx(np.mean((expected - targets) ** 2))
    assert len(copy.deepcopy(model).parameters()) == sum(x.numel() for x in reference.parameters())


def test_batch_norm_under_per_node_spans_the_nodes_of_all_graphs(compiled):
    features, targets = [RNG.normal(size=(size, 2)) for size in (3, 1, 4)], RNG.normal(size=(3, 2))
    graphs = [gnn.Graph.from_arrays(x, [], directed=False) for x in features]
    per_node, per_graph = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm(2), nn.tanh), nn.BatchNorm(2)
    model = nn.Sequential(gnn.PerNode(per_node), gnn.Readout("sum"), per_graph)
    layers = torch.nn
    first = layers.Sequential(layers.Linear(2, 2), layers.BatchNorm1d(2), layers.Tanh())
    reference = layers.Sequential(first, layers.Identity(), layers.BatchNorm1d(2))
    copy_state(model, reference)

    def compute_output():
        states = first(torch.tensor(np.concatenate(features))).split([3, 1, 4])
        return reference[2](torch.stack([x.sum(0) for x in states]))

    train_reference(reference, compute_output, targets)
    options = {"optimizer": nn.SGD(model.parameters(), lr=0.1), "compiled": compiled}
    gnn.fit(model, graphs, targets, loss=nn.mse, epochs=3, **options)
    assert_same_state(model, reference)
