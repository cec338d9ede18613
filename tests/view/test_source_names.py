"""Drawings and text use the user's functions, variables and lines."""

import inspect

import numpy as np

import nn
from autograd import Value, Vector, blame, draw, explain, tree

TOKENS = [0, 3, 1, 2, 4]
RECURRENT = "#009e73"


def get_titles(parsed):
    return [texts[0] for texts in parsed.boxes.values()]


def get_recurrent_edges(parsed):
    edges = [(a, b) for a, b, _, line in parsed.arrows if line["stroke"] == RECURRENT]
    return {(parsed.boxes[a][0], parsed.boxes[b][0]) for a, b in edges}


def test_plain_functions_are_drawn_once_with_their_counts(transformer, parse_drawing):
    loss = transformer.compute_loss(TOKENS)
    loss.backward()
    parsed = parse_drawing(draw(loss))
    assert {"logits = predict_next ×4", "x = rmsnorm ×4"} <= set(parsed.texts)
    titles = {"query = linear ×4", "attention_weights = softmax ×4", "losses ×4", "embedding"}
    assert titles <= set(get_titles(parsed))
    assert get_recurrent_edges(parsed) == {
        ("key = linear ×4", x) for x in ("scores ×4", "mixed ×4")
    }
    assert parsed.get_field("losses ×4", "rms grad") == "0.25"


def test_a_small_limit_leaves_functions_unexpanded(transformer, parse_drawing):
    parsed = parse_drawing(draw(transformer.compute_loss(TOKENS), max_nodes=10))
    assert "logits = predict_next ×4" in get_titles(parsed) and len(parsed.boxes) <= 10


def test_opening_a_function(transformer, parse_drawing):
    parsed = parse_drawing(draw(transformer.compute_loss(TOKENS), open="rmsnorm"))
    assert {"scale", "transformer.weights['embedding'][0][3]"} <= set(parsed.texts)


def test_a_recurrence_is_drawn_once(parse_drawing):
    cell, h = nn.Linear(9, 8), Vector([0.0] * 8)
    for x in range(20):
        h = cell([x, *h]).tanh()
    parsed = parse_drawing(draw(h))
    assert sorted(get_titles(parsed)) == ["Linear ×20", "bias", "h", "h ×20", "input", "weight"]
    assert get_recurrent_edges(parsed) == {("h ×20", "Linear ×20")}


def test_a_modules_forward_is_named_from_its_source(parse_drawing):
    class Recurrent(nn.Module):
        def __init__(self):
            self.cell = nn.Linear(4, 4)

        def forward(self, state):
            for step in range(9):
                total = self.cell(state)
                state = total.tanh() if step % 2 or step < 9 else total
            return state

    parsed = parse_drawing(draw(Recurrent()([1.0] * 4)))
    assert get_recurrent_edges(parsed) == {("state ×9", "total = cell ×9")}


def test_loops_of_one_statement_count_their_iterations(parse_drawing):
    y, state = Value(0.5), [Value(0.1), Value(0.2)]
    for _ in range(50):
        y = y.sin()
    for _ in range(30):
        state = [a * state[0] + y for a in state]
    parsed = parse_drawing(draw(state))
    assert get_recurrent_edges(parsed) == {("y ×50", "y ×50"), ("state ×30", "state ×30")}


def test_a_batch_and_a_stack_of_layers_are_no_recurrence(parse_drawing):
    layers = nn.MLP(3, [9, 9, 9]).layers

    def run_network(h):
        for layer in layers:
            h = layer(h).relu()
        return h[0]

    loss = sum(run_network(x) ** 2 for x in np.ones((6, 3)))
    parsed = parse_drawing(draw(loss))
    assert get_titles(parsed).count("h ×6") == 3 and not get_recurrent_edges(parsed)


def test_deep_recursion_and_generators(parse_drawing):
    def halve(x, depth):
        return halve(x * 0.5, depth - 1) + 1 if depth else x

    def generate_powers(x):
        for exponent in range(40):
            yield x**exponent

    y = sum(2 * term for term in generate_powers(halve(Value(1.0), 400) / 400))
    assert {"halve", "generate_powers ×40"} <= set(parse_drawing(draw(y)).texts)


def test_code_without_source_is_drawn_by_function_and_line(parse_drawing):
    namespace = {}
    exec("def iterate(y):\n  for _ in range(60):\n    y = y.sin() * 2\n  return y", namespace)
    parsed = parse_drawing(draw(namespace["iterate"](Value(1.0)) + 1))
    assert {"iterate"} <= set(parsed.texts)


def test_only_the_assigned_value_takes_a_variables_name():
    a, b = Value(2.0), Value(3.0)
    total = sum([a * b, (product := a * a) + product, b])
    names = [line.split(" = ")[0].lstrip("│├└─ ") for line in tree(total).splitlines()]
    assert names[:3] == ["total", "add", "add"]
    assert names.count("total") == 1 and names.count("product") == 2 and names[-1] == "b"


def test_a_leaf_is_named_by_the_container_that_it_was_created_for():
    embedding = [[Value(float(x)) for x in range(2)] for _ in range(4)]
    parameters = [weight for row in embedding for weight in row]
    for weight in parameters:
        weight.data += 1
    assert "embedding[3][1] = 2" in tree(weight * 2)
    assert explain(weight * 2, weight).startswith("∂result/∂embedding[3][1] = 2")


def test_an_index_is_shown_only_if_it_is_the_variables():
    whole = Vector([1.0, 2.0, 3.0]).exp()
    tail = Vector([1.0, 2.0, 3.0]).exp()[1:]
    text = tree(sum(whole) * tail[0])
    assert "whole[2] = exp" in text and "tail = exp" in text


def test_explain_lists_a_long_path_by_its_variables(transformer):
    loss, weight = transformer.compute_loss(TOKENS), transformer.weights["query"][0][0]
    loss.backward()
    heading, route, factors = explain(loss, weight, paths=1).splitlines()[:3]
    assert heading.startswith(f"∂loss/∂transformer.weights['query'][0][0] = {weight.grad:.4g}")
    assert "→ query → scores →" in route and "add" not in route
    product = np.prod([float(x.strip(" ()[]")) for x in factors.split("×")])
    assert np.isclose(product, float(route.split()[0]), rtol=5e-3)


def test_blame_and_tree_give_the_source_line():
    def compute_entropy(p):
        surprise = p.log()
        return -p * surprise

    line = inspect.getsourcelines(compute_entropy)[1] + 1
    probability = Value(0.0)
    location = f"test_source_names.py:{line} in compute_entropy"
    assert str(blame(compute_entropy(probability))) == (
        f"log(0) gave -inf at surprise, with probability = 0 ({location}: surprise = p.log())"
    )
    assert f"surprise = log = -inf  ({location})" in tree(compute_entropy(probability))
