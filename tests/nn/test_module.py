"""A Module's members, their names, its state dict and its modes."""

import copy
import dataclasses
import functools
import pickle
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest

import autograd
import nn
from autograd import ParameterArray, Value, Vector
from autograd.extend import inference


class Everything(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1 = nn.Linear(2, 4)
        self.again = self.fc1
        self.blocks = []
        for _ in range(2):
            self.blocks.append(nn.Sequential(nn.Linear(4, 4, bias=False), nn.Dropout(0.5)))
        self.heads = {"left": (nn.Perceptron(4),)}
        self.grid = [[Value(1.0), Value(2.0)], [Value(3.0), Value(4.0, name="mine")]]
        self.gain, self.shift = Value(1.0), ParameterArray([0.0, 0.0])
        self.cells = np.array([Value(5.0)])
        self.doubled, self.sizes = self.gain * 2, [1, 2.0, "three"]  # neither holds a weight
        self.fc1.owner = self

    def forward(self, x):
        return self.heads["left"][0](self.blocks[1](self.blocks[0](self.fc1(x)))) * self.gain


def test_weights_are_found_wherever_they_are_and_count_once():
    weights = list(Everything().parameters())
    assert len(weights) == len(set(weights)) == 12 + 32 + 5 + 4 + 1 + 2 + 1


def test_weights_are_named_by_their_path_unless_the_user_named_them():
    net = Everything()
    net.late = nn.Linear(1, 1)
    names = {weight.name for weight in net.parameters()}
    assert len(names) == len(net.parameters())
    assert {"fc1.weight[3][0]", "blocks.1.layers.0.weight[0][2]", "heads.left.0.w[1]"} < names
    assert {"grid.1[0]", "mine", "gain", "shift[1]", "late.bias[0]"} < names


def test_values_know_the_layer_that_made_them():
    scope = Everything()([1.0, 2.0]).inputs[0].scope
    assert (scope.name, scope.kind, scope.parent.kind) == (
        "heads.left.0",
        "Perceptron",
        "Everything",
    )


def test_a_call_changes_no_attribute():
    net = Everything()
    before = [dict(vars(module)) for module in net.modules()]
    net([1.0, 2.0])
    net.parameters()
    net.state_dict()
    for module, attributes in zip(net.modules(), before):
        assert vars(module).keys() == attributes.keys()
        assert all(vars(module)[name] is content for name, content in attributes.items())


def test_the_micrograd_update_loop_works():
    net = nn.MLP(1, [3, 1])
    net([1.0])[0].backward()
    expected = net.parameters().data - 0.1 * net.parameters().grad
    for weight in net.parameters():
        weight.data -= 0.1 * weight.grad
    assert net.parameters().grad.any()
    net.zero_grad()
    assert net.parameters().data.tolist() == expected.tolist()
    assert not net.parameters().grad.any()


def test_eval_and_inference_reach_every_module():
    net = Everything()
    dropout = net.blocks[1][1]
    with inference():
        assert not dropout.training
    assert dropout.training
    assert net.eval() is net
    assert not dropout.training
    assert net.train().training


def test_a_state_dict_is_a_copy_that_restores_every_kind_of_weight():
    net, other = Everything(), Everything()
    net.parameters().data = np.arange(len(net.parameters()))
    state = net.state_dict()
    net.parameters().data = -1.0
    other.load_state_dict(state)
    assert other.parameters().data.tolist() == list(range(len(net.parameters())))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("gain"), "'gain' is missing"),
        (lambda state: state.update(extra=[1.0]), "has no 'extra'"),
        (lambda state: state.update(shift=[1.0]), r"'shift' has shape \(1,\), not \(2,\)"),
        (lambda state: state.update(shift=["1", "2"]), "not real numbers"),
        (lambda state: state["again.bias"].fill(9), "the model shares them"),
    ],
)
def test_loading_is_all_or_nothing(change, message):
    net, state = Everything(), Everything().state_dict()
    before = net.parameters().data
    change(state)
    with pytest.raises(ValueError, match=message):
        net.load_state_dict(state)
    assert (net.parameters().data == before).all()


def test_a_subclass_chooses_its_keys_and_shapes():
    class Renamed(nn.Module):
        def __init__(self):
            self.scores = Vector([1.0, 2.0])

        def saved_as(self, key, shape):
            return "att", (1, 1, *shape)

    net = nn.Sequential(nn.relu, Renamed())
    net.load_state_dict({"1.att": [[[5.0, 6.0]]]})
    assert net[1].scores.data.tolist() == [5, 6]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_computes_the_same_with_weights_of_its_own(clone):
    net = Everything().eval()
    duplicate = clone(net)
    assert duplicate([1.0, 2.0]).data == net([1.0, 2.0]).data
    assert duplicate.again is duplicate.fc1
    assert set(duplicate.parameters()).isdisjoint(net.parameters())


def test_numbers_cannot_replace_a_layers_weights_by_accident():
    with pytest.raises(TypeError, match=r"weight\.data"):
        nn.Linear(2, 2).weight = np.eye(2)


@dataclasses.dataclass(frozen=True, slots=True)
class LayerRecord:
    layer: nn.Module


class PlainLayer:
    def __init__(self, layer):
        self.layer = layer

    def __call__(self, x):
        return self.layer(x)


WRAPPERS = {  # how to wrap a layer, and how to get a callable back
    "jit": (autograd.jit, lambda wrapper: wrapper),
    "bound forward": (lambda layer: autograd.jit(layer.forward), lambda wrapper: wrapper),
    "partial": (functools.partial, lambda wrapper: wrapper),
    "callable object": (PlainLayer, lambda wrapper: wrapper),
    "dataclass": (LayerRecord, lambda wrapper: wrapper.layer),
    "namespace": (lambda layer: SimpleNamespace(layer=layer), lambda wrapper: wrapper.layer),
    "deque": (lambda layer: deque([layer]), lambda wrapper: wrapper[0]),
}


@pytest.mark.parametrize("wrapper_name", WRAPPERS)
def test_a_wrapped_submodule_is_trained_and_saved(wrapper_name, compiled, tmp_path):
    wrap, unwrap = WRAPPERS[wrapper_name]

    class Outer(nn.Module):
        def __init__(self):
            self.inner = wrap(nn.Linear(1, 1))

        def forward(self, x):
            return unwrap(self.inner)(x)

    model, restored = Outer(), Outer()
    options = {"optimizer": nn.SGD(model.parameters(), lr=0.5), "compiled": compiled}
    nn.fit(model, [-1, 1], [-1, 3], loss=nn.mse, epochs=1, **options)
    nn.save(model, tmp_path / "model")
    nn.load(restored, tmp_path / "model")
    assert restored([10.0]).data == pytest.approx([21])
    assert len(restored.modules()) == 2


def test_activations_stored_under_no_grad_are_not_weights():
    class Recording(nn.Module):
        def __init__(self):
            self.layer = nn.Linear(2, 2)

        def forward(self, x):
            self.inputs, self.hidden = x, self.layer(x)
            self.outputs = [self.hidden[0] * 2, self.hidden[1].detach()]
            return self.hidden

    model = Recording()
    with autograd.no_grad():
        model([1.0, 2.0])
    assert list(model.state_dict()) == ["layer.weight", "layer.bias"]
    nn.predict(model, np.eye(2), compiled=False)
    assert len(model.parameters()) == 6
