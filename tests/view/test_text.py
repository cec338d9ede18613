"""tree, explain and blame."""

import itertools
import math
import re

import numpy as np
import pytest

import autograd
import nn
from autograd import Value, blame, explain, tree, where


def test_tree_shows_a_shared_value_once():
    h = Value(2.0, name="x").exp()
    assert re.sub(r"  \(test_text.py.*?\)", "", tree(h / h)).splitlines() == [
        "divide = 1",
        "├─ h = exp = 7.389",
        "│  └─ x = 2",
        "└─ h = exp = 7.389  (as above)",
    ]


def test_tree_is_short_at_any_size(surface_network):
    y = Value(0.5)
    for _ in range(5000):
        y = y.sin()
    assert tree(y).endswith("…") and len(tree(y).splitlines()) == 6
    assert tree(y, depth=10**6).endswith("cut after 2,000 lines")
    assert "… 45 more" in tree(surface_network([1.0, 2.0]))


def parse_contributions(text):
    """The left column of an explanation, without the total."""
    width = len(text.splitlines()[-1])
    return [float(line[:width]) for line in text.splitlines()[1:-2] if line[:width].strip()]


def test_explain_lists_the_largest_paths_of_a_network():
    net, x = nn.MLP(1, [4, 3, 1], nn.tanh), Value(0.7)
    first, second, third = (layer.weight.data for layer in net.layers)
    h = np.tanh(first[:, 0] * 0.7 + net.layers[0].bias.data)
    g = np.tanh(second @ h + net.layers[1].bias.data)
    products = [
        first[i, 0] * (1 - h[i] ** 2) * second[j, i] * (1 - g[j] ** 2) * third[0, j]
        for i, j in itertools.product(range(4), range(3))
    ]
    products.sort(key=abs, reverse=True)
    text = explain(net([x]), x)
    assert parse_contributions(text) == pytest.approx([*products[:5], sum(products[5:])], rel=1e-3)
    assert "from 7 more paths" in text
    assert float(text.split()[-1]) == pytest.approx(sum(products), rel=1e-3)
    assert x.grad == 0 and not net.parameters().grad.any()


def test_explain_reaches_every_weight_of_a_batch():
    net = nn.MLP(2, [3, 2], nn.tanh)
    loss = sum(nn.mse(net(x), [1.0, 0.0]) for x in ([1.0, 2.0], [-1.0, 0.5]))
    loss = loss + net.layers[0].weight[1][0] ** 2
    loss.backward()
    for weight in net.parameters():
        text = explain(loss, weight, paths=100)
        assert float(text.split()[-1]) == pytest.approx(weight.grad, rel=1e-3)
        assert sum(parse_contributions(text)) == pytest.approx(weight.grad, abs=1e-3)


def test_explain_handles_very_many_and_very_long_paths():
    x = y = Value(1.0, name="x")
    for _ in range(3000):
        y = (y + y) / 2
    text = explain(y, x)
    assert "over a trillion" in text and "[2,992 more]" in text and text.split()[-1] == "1"


def test_explain_says_why_a_gradient_is_zero():
    x = Value(-2.0, name="x")
    assert "blocked at relu(-2)" in explain(x.relu() * 3, x)
    assert "no path leads from x" in explain(x.detach() * 3, x)
    with pytest.raises(ValueError, match=r"y\[0\]"):
        explain([x, x], x)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: (x - 4) ** 0.5, "(-4) ** 0.5 gave nan"),
        (lambda x: x.log(), "log(0) gave -inf"),
        (lambda x: 1 / x, "1 ÷ 0 gave inf"),
        (lambda x: (x + 1000).exp(), "exp(1000) gave inf"),
        (lambda x: x.log() + 1 / x, "log(0) gave -inf"),
        (lambda x: where(x > 0, x.log(), 1 / x), "1 ÷ 0 gave inf"),
        (lambda x: autograd.maximum(x.log(), 1 / x), "1 ÷ 0 gave inf"),
        (lambda x: (x + 1000).exp().tanh() + x.log(), "log(0) gave -inf"),
        (lambda x: x + Value(math.nan, name="bad"), "bad is nan"),
        (lambda x: (x - 3) ** 2 + x.sqrt(), "sqrt(0) has the slope inf"),
        (lambda x: Value(0.0).detach().sqrt() + x**0.25, "0 ** 0.25 has the slope inf"),
        (
            lambda x: (x * 1e200) * 1e200,
            "0 × 1e+200 has the slope 1e+200, which made a gradient inf",
        ),
        (lambda x: x.sqrt() ** 2, "the chain rule at sqrt(0) is 0 × inf"),
        (lambda x: x * 5e307 + x * 5e307, "the gradient of x overflowed"),
    ],
)
def test_blame_names_the_first_op_that_reaches_the_result(function, message):
    result = blame(function(Value(0.0, name="x")) * 2 + 1)
    assert result and str(result).startswith(message)


def test_blame_finds_nothing_in_a_branch_that_was_not_taken():
    for x in (Value(-4.0), Value(0.0)):
        assert not blame(where(x > 0, x.sqrt(), 3 * x))


def test_blame_names_the_layer_and_the_weight():
    net = nn.Sequential(nn.Linear(2, 3), nn.Sequential(lambda h: (h * 0).log()), nn.Linear(3, 1))
    result = blame(net([1.0, 2.0]))
    assert "log(0) gave -inf in the layer layers.1 (Sequential)" in str(result)
    assert result.value.op.name == "log"
    net[0].weight[2][1].data = math.nan
    assert str(blame(net([1.0, 2.0]))).startswith("layers.0.weight[2][1] is nan")


def test_blame_prefers_the_gradient_of_a_weight_to_that_of_an_input():
    layer, x = nn.Linear(1, 1), Value(0.0)
    h = layer([1.0])[0]
    assert "sqrt(0)" in str(blame((h - h.data).sqrt() + x**0.25))
    layer.weight.data = 0.0
    assert "has the slope 1e+300" in str(blame(layer([1e300])[0] * 1e100))


def test_blame_cannot_see_into_compiled_code_and_says_so():
    assert "without jit" in str(blame(autograd.jit(autograd.log)(Value(0.0))))


def test_fit_reports_the_blamed_op(compiled):
    w = Value(0.0, name="w")
    with pytest.raises(autograd.NotFiniteError, match="epoch 1: .*(sqrt.*slope|slope.*sqrt)"):
        options = {"loss": nn.mse, "optimizer": nn.SGD([w], lr=0.1), "compiled": compiled}
        nn.fit(lambda x: x * w.sqrt(), [1.0], [1.0], epochs=1, **options)
