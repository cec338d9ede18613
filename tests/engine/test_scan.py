"""`scan`, against NumPy and closed forms."""

from collections import namedtuple

import numpy as np
import pytest

import autograd as ag
import nn
from autograd import Vector, scan

Point = namedtuple("Point", "x y")


def to_array(result):
    return np.asarray(result if isinstance(result, np.ndarray | float) else result.data)


@pytest.mark.parametrize("length", [1, 2, 7])
def test_nested_states_inputs_and_outputs(run, length):
    rows = np.random.default_rng(0).normal(size=(length, 3))
    scales = np.arange(1.0, length + 1)

    def step(state, x):
        total = state["total"] + x["scale"] * x["row"]
        point = Point(state["point"].y, state["point"].x + 1)
        return {"point": point, "total": list(total)}, (total, {"first": x["row"][0]}, None)

    def accumulate(rows, scales):
        initial = {"total": np.zeros(3), "point": Point(0.0, 0.0)}
        return scan(step, initial, {"row": rows, "scale": scales})

    state, (totals, extras, nothing) = run(accumulate)(rows, scales)
    expected = np.cumsum(scales[:, None] * rows, axis=0)
    np.testing.assert_allclose(to_array(totals), expected)
    np.testing.assert_allclose(to_array(state["total"]), expected[-1])
    np.testing.assert_allclose(to_array(extras["first"]), rows[:, 0])
    assert [to_array(x) for x in state["point"]] == [length // 2, (length + 1) // 2]
    assert nothing is None


@pytest.mark.parametrize(
    "make_inputs",
    [
        lambda: ([1, 2, 3], range(4, 7)),
        lambda: [(1, 4), (2, 5), (3, 6)],
        lambda: [Vector([1, 4]), Vector([2, 5]), Vector([3, 6])],
        lambda: np.array([[1, 4], [2, 5], [3, 6]]),
    ],
)
def test_the_forms_of_inputs(run, make_inputs):
    function = run(lambda x: scan(lambda s, p: (s + p[0] * p[1], None), x, make_inputs())[0])
    assert to_array(function(10.0)) == 42


def test_no_iterations(run):
    state, outputs = run(lambda x: scan(lambda s, _: (2 * s, s), x, length=0))(3.0)
    assert to_array(state) == 3 and len(outputs) == 0


def test_the_gradient_by_the_state_the_inputs_and_the_closure(differentiate):
    def evaluate_polynomial(x, a, b, c):
        value, partial_sums = scan(lambda total, k: (total * x + k, total), a, [b, c])
        return value + 10 * partial_sums[1]  # a·x² + b·x + c + 10·(a·x + b)

    assert differentiate(evaluate_polynomial, 2.0, 3.0, 4.0, 5.0) == (125, [46, 24, 12, 1])


def test_a_step_with_side_effects_runs_for_every_iteration(run):
    def function(x):
        counts, offsets, call_count = [0], iter(range(9)), 0

        def step(total, _):
            nonlocal call_count
            counts[0], call_count = counts[0] + 1, call_count + 1
            return total + counts[0], None

        total = scan(step, x, length=5)[0]
        return scan(lambda y, _: (y + next(offsets), None), total, length=4)[0] + 100 * call_count

    assert to_array(run(function)(1.0)) == 1 + 15 + 6 + 500


def test_a_step_may_branch_and_raise(run):
    def step(y, _):
        assert y < 30, "too large"
        return (3 * y + 1 if y % 2 else y / 2), y

    function = run(lambda start: scan(step, start, length=5)[1])
    assert to_array(function(3.0)).tolist() == [3, 10, 5, 16, 8]
    with pytest.raises(AssertionError, match="too large"):
        function(7.0)


def test_a_step_without_source_compiles_to_a_loop():
    step = eval("lambda y, _: (y + 1, None)")
    assert ag.jit(lambda x: scan(step, x, length=10**7)[0])(0.0) == 10**7


def test_forward_mode(run):
    def power(x):
        return scan(lambda y, _: (y * x, None), 1.0, length=5)[0]

    assert to_array(run(lambda x: ag.jvp(power, x, 1.0))(2.0)) == 80
    assert to_array(run(lambda x: ag.hvp(power, x, 1.0))(2.0)) == 160


@pytest.mark.parametrize("batch_size", [1, 5])
def test_a_recurrent_model_trains_as_it_does_eagerly(batch_size):
    sequences = np.random.default_rng(0).normal(size=(10, 4))
    results = []
    for compiled in False, True:
        nn.manual_seed(0)
        layer = nn.Linear(7, 6)

        def model(sequence, layer=layer):
            return scan(lambda h, x: (layer([*h, x]).tanh(), None), [0.0] * 6, sequence)[0][0]

        optimizer = nn.SGD(layer.parameters(), lr=0.1)
        options = {"optimizer": optimizer, "batch_size": batch_size, "compiled": compiled}
        nn.fit(model, sequences, sequences[:, 0], loss=nn.mse, epochs=2, **options)
        results.append(layer.parameters().data)
    np.testing.assert_allclose(*results, 1e-9)


@pytest.mark.parametrize(
    ("step", "options", "message"),
    [
        (lambda s, x: s, {"length": 3}, r"must return a pair \(state, output\)"),
        (lambda s, x: (s[:1], x), {"length": 3}, r"state must keep .* \(2,\) became \(1,\)"),
        (lambda s, x: ({"s": s}, x), {"length": 3}, r"became \{'s': \(2,\)\}"),
        (lambda s, x: (s, x), {}, "needs inputs or a length"),
        (lambda s, x: (s, x), {"length": -1}, "length=-1"),
        (lambda s, x: (s, x), {"inputs": ([1, 2], [3])}, r"lengths \[2, 1\]"),
        (lambda s, x: (s, x), {"inputs": 5}, "must be a sequence"),
        (lambda s, x: (s, x), {"inputs": [[1, 2], [3]]}, "the same structure and shape"),
    ],
)
def test_invalid_arguments(run, step, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        run(lambda state: scan(step, state, **options))([1.0, 2.0])
