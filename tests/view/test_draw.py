import math
import multiprocessing
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autograd
import nn
from autograd import Drawing, Op, Value, Vector, draw, explain, replay, tree

SLOPE = 1 / math.cosh(2) ** 2  # of tanh at a·b + a² = −2


def test_boxes_show_names_data_and_gradients(example, parse_drawing):
    *_, y = example
    assert "grad" not in parse_drawing(draw(y)).texts
    y.backward()
    parsed = parse_drawing(draw(y))
    assert len(parsed.boxes) == 6
    assert parsed.get_field("b", "data") == "-3"
    assert parsed.get_field("b", "grad") == f"{2 * SLOPE:.4g}"
    assert parsed.get_field("y", "data") == f"{math.tanh(-2):.4g}"


def test_arrows_show_slopes_and_the_gradients_sign_and_size(example, parse_drawing):
    *_, y = example
    y.backward()
    parsed = parse_drawing(draw(y))
    lines = {
        texts[0]: line for start, _, texts, line in parsed.arrows if start == parsed.find_box("a")
    }
    red, _, blue = bytes.fromhex(lines["-3"]["stroke"][1:])
    assert red > blue
    red, _, blue = bytes.fromhex(lines["4"]["stroke"][1:])
    assert red < blue
    assert float(lines["4"]["stroke-width"]) > float(lines["-3"]["stroke-width"])


def test_operand_order_and_repeats(parse_drawing):
    a, b = Value(5.0, name="a"), Value(7.0, name="b")
    for y, expected in [(a - b, ["5", "7"]), (b - a, ["7", "5"]), (7 - a, ["7", "5"])]:
        parsed = parse_drawing(draw(y))
        assert [x for x in parsed.boxes[parsed.find_box("−")] if x in "57"] == expected
    assert re.findall(r"n0 -> n1 .*headport=\"(p\d)", draw(a * a).source) == ["p0", "p1"]


def test_a_leaf_shows_its_data_at_the_time_of_use(parse_drawing):
    w = Value(3.0, name="w")
    y = w * w
    w.data = 10.0
    parsed = parse_drawing(draw(y))
    assert (parsed.get_field("w", "data"), parsed.get_field("w", "now")) == ("3", "10")


def test_a_tiny_layer_shows_its_weights(parse_drawing):
    layer = nn.Linear(2, 1)
    y = layer([4.0, 5.0])[0]
    y.backward()
    assert parse_drawing(draw(y)).get_field("weight[0][1]", "grad") == "5"


def test_a_small_network_is_clustered_by_neuron(parse_drawing):
    net = nn.MLP(3, [5, 4, 1], nn.tanh)
    parsed = parse_drawing(draw(net([1.0, 2.0, 3.0])))
    assert (len(parsed.boxes), len(parsed.arrows)) == (3 + 5 + 4 + 1, 3 * 5 + 5 * 4 + 4)
    first = np.tanh(net.layers[0].weight.data @ [1, 2, 3] + net.layers[0].bias.data)
    assert parsed.get_field("layers.0[2]", "data") == f"{first[2]:.4g}"


def test_a_large_network_is_clustered_by_layer_without_an_object_for_each_weight(
    surface_network, parse_drawing
):
    loss = sum(nn.mse(surface_network(x), [1.0]) for x in np.eye(2).repeat(10, axis=0))
    loss.backward()
    parsed = parse_drawing(draw(loss))
    assert len(parsed.boxes) == 7
    assert "20 calls, 2,000 values, 5,100 weights" in parsed.boxes[parsed.find_box("layers.1")]
    assert not surface_network.layers[1].weight._values


def test_a_network_written_by_hand_is_clustered_too(parse_drawing):
    h = Vector([1.0, 2.0])
    for width in (30, 20, 1):
        h = [(sum(Value(0.1) * x for x in h) + Value(0.0)).tanh() for _ in range(width)]
    parsed = parse_drawing(draw(h))
    assert len(parsed.boxes) == 3
    assert f"20 values, {20 * (30 + 30 + 2):,} ops" in parsed.texts


def test_a_deep_model_is_clustered_by_module_and_elided(parse_drawing):
    model = nn.Sequential(*[nn.MLP(4, [4, 4]) for _ in range(30)])
    parsed = parse_drawing(draw(autograd.sum(model([1.0] * 4))))
    assert [x for x in parsed.texts if x.startswith("layers")] == [
        f"layers.{k}" for k in (0, 1, 27, 28, 29)
    ]
    assert "… 25 more" in parsed.texts


def test_a_long_chain_is_elided_with_a_count(parse_drawing):
    y = nn.Sequential(*[autograd.sin] * 10_000)(Value(0.5, name="x"))
    parsed = parse_drawing(draw(y))
    assert len(parsed.boxes) < 10
    assert f"… {10_001 - (len(parsed.boxes) - 1):,} more" in parsed.texts
    assert parsed.find_box("x")


def test_opening_a_layer_a_unit_and_a_value(surface_network, parse_drawing):
    y = surface_network([1.0, 2.0])[0]
    layer = parse_drawing(draw(y, open="layers.1"))
    assert {"layers.1[0]", "layers.0[0]", "… 93 more"} <= set(layer.texts)
    unit = parse_drawing(draw(y, open="layers.1[70]"))
    assert (
        unit.get_field("layers.1.bias[70]", "data")
        == f"{surface_network.layers[1].bias.data[70]:.4g}"
    )
    assert parse_drawing(draw(y, open=y)).find_box("layers.4.weight[0][0]")
    with pytest.raises(ValueError, match="called 'fc9'.*MLP, layers.0"):
        draw(y, open="fc9")
    with pytest.raises(ValueError, match="has 100 units"):
        draw(y, open="layers.1[100]")


def test_a_module_shows_its_parts_and_weights(surface_network, parse_drawing):
    surface_network([1.0, 2.0])[0].backward()
    parsed = parse_drawing(draw(surface_network))
    assert [texts[0] for texts in parsed.boxes.values()][:3] == ["layers.0", "sigmoid", "layers.1"]
    rms = np.sqrt(np.mean(surface_network.layers[3].parameters().grad ** 2))
    assert f"rms {rms:.3g}" in parsed.boxes[parsed.find_box("layers.3")]
    assert len(parse_drawing(draw(surface_network, open="layers.3")).boxes) == 1


def test_a_module_shows_its_own_values_and_survives_a_cycle(parse_drawing):
    class Scaled(nn.Module):
        def __init__(self):
            self.gain, self.inner = Value(1.5), nn.Linear(1, 1)
            self.inner.owner = self

    assert parse_drawing(draw(Scaled())).get_field("gain", "gain") == "1.5"


UNUSUAL_GRAPHS = {
    "leaf": lambda: Value(1.0),
    "not finite": lambda: Value(0.0).log() * Value(-1.0).sqrt(),
    "own op": lambda: Op("<cube>", lambda x: x**3, lambda x: 3 * x * x)(Value(2.0)),
    "fixed point": lambda: autograd.fixed_point(lambda x: x * 0.5 + 1, [0.0] * 30)[0],
    "compiled": lambda: autograd.jit(nn.Linear(300, 1)).mean(np.ones((4, 300))) * 2,
    "compiled layer": lambda: autograd.sum(autograd.jit(nn.Linear(9, 60))(range(9))),
    "compiled call": lambda: autograd.jit(lambda x: x * x)(Value(3.0)),
    "second order": lambda: autograd.grad(lambda x: nn.MLP(1, [40, 1], nn.tanh)([x])[0])(Value(1)),
    "wide sum": lambda: autograd.sum(range(5000)),
    "embedding": lambda: nn.cross_entropy(nn.LayerNorm(60)(nn.Embedding(9, 20)([1, 2, 1])), 3),
}


@pytest.mark.parametrize("kind", UNUSUAL_GRAPHS)
def test_every_view_takes_every_kind_of_graph(kind, parse_drawing, decode_payload):
    y = leaf = UNUSUAL_GRAPHS[kind]()
    y.backward()
    assert 1 <= len(parse_drawing(draw(y)).boxes) <= 40
    payload = decode_payload(replay(y))
    np.testing.assert_equal(payload["data"][payload["results"]], [y.data])
    assert f"= {y.data:.4g}" in tree(y).splitlines()[0]
    while leaf.inputs:
        leaf = leaf.inputs[0]
    assert f"= {leaf.grad + 0:.4g}:" in explain(y, leaf)


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.integers(1, 150), st.sampled_from([10, 40]))
def test_any_graph_fits_its_limit(seed, size, limit):
    rng, values = np.random.default_rng(seed), [Value(0.5), Value(-1.0)]
    layers = nn.Sequential(nn.Linear(2, 3), nn.Linear(2, 12))
    for _ in range(size):
        a, b = (values[-min(k, len(values))] for k in rng.geometric(0.3, 2))
        candidates = [[a + b], [a * b], [a.tanh()], [Value(0.1)], layers[seed % 2]([a, b])]
        values.extend(candidates[rng.integers(5)])
    results = values[-rng.integers(1, 30) :]
    results[0].backward()
    source = draw(results, max_nodes=limit).source
    boxes = set(re.findall(r"\t(n\d+) \[", source))
    assert 1 <= len(boxes) <= limit
    assert {end for pair in re.findall(r"(n\d+) -> (n\d+)", source) for end in pair} <= boxes


@pytest.mark.parametrize(
    ("extension", "start"),
    [("svg", b"<?xml"), ("PNG", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph")],
)
def test_formats(example, tmp_path, extension, start):
    path = tmp_path / "new directory" / f"y.{extension}"
    draw(example[2]).save(path)
    assert path.read_bytes().startswith(start)


def test_a_failed_save_keeps_the_existing_file(example, tmp_path):
    path, drawing = tmp_path / "y.png", draw(example[2] + 0.123)
    path.write_text("existing content", "utf-8")
    drawing.time_limit = 1e-4
    with pytest.raises(TimeoutError, match="time_limit"):
        drawing.save(path)
    broken = Drawing()
    broken.graph.body.append("-> ->")
    with pytest.raises(RuntimeError, match="Graphviz failed"):
        broken.save(path)
    assert path.read_text("utf-8") == "existing content"
    with pytest.raises(ValueError, match=r"\.svg, \.png, \.pdf or \.dot"):
        drawing.save(tmp_path / "y.jpeg")


def test_bad_input_names_the_fix(example):
    with pytest.raises(TypeError, match="call the model itself"):
        draw(np.ones(3))
    with pytest.raises(ValueError, match="open one part"):
        draw(example[2], max_nodes=10**6)
    with pytest.raises(autograd.TraceError, match="traced code has none"):
        autograd.jit(draw)(1.0)


SCRIPT = """
import sys, autograd, nn
assert not {"graphviz", "pygraphviz", "matplotlib"} & set(sys.modules)
nn.manual_seed(0)
net = nn.MLP(2, [20, 30, 1])
y = net([1.0, 2.0])[0]
y.backward()
for drawing in [autograd.draw(y), autograd.draw(y, open="layers.1"), autograd.draw(net)]:
    print(drawing.source)
drawing.save("y.png")
"""


def test_a_plain_script_is_quiet_and_repeatable(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT, "utf-8")
    root = str(Path(autograd.__file__).parents[1])
    first, second = (
        subprocess.run(
            [sys.executable, "-X", "utf8", "script.py"],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": root, "PYTHONHASHSEED": seed, "PATH": ""},
            capture_output=True,
        )
        for seed in "12"
    )
    assert (first.returncode, first.stderr) == (0, b"")
    assert first.stdout == second.stdout
    assert first.stdout.count(b"digraph") == 3


def test_threads_and_daemon_processes_can_draw(tmp_path, parse_drawing):
    with ThreadPoolExecutor(3) as pool:
        pictures = list(pool.map(lambda k: parse_drawing(draw(Value(k, name="x"))), range(3)))
    assert [parsed.get_field("x", "data") for parsed in pictures] == ["0", "1", "2"]
    save = draw(Value(9.0)).save
    daemon = multiprocessing.get_context("spawn").Process(
        target=save, args=[tmp_path / "y.svg"], daemon=True
    )
    daemon.start()
    daemon.join()
    assert ">9</text>" in (tmp_path / "y.svg").read_text("utf-8")
