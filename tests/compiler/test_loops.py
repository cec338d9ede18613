"""Native loops, against closed forms and against the same loops run eagerly."""

import math
import signal
import threading
import tracemalloc

import numpy as np
import pytest

import autograd as ag
import nn
from autograd import Value, Vector, grad, jit, value_and_grad
from autograd.extend import (
    DataError,
    Index,
    Table,
    compute_table_gradients,
    gather,
    map_rows,
    mean_over_rows,
)
from autograd.functional import loops
from tests.compiler.loop_helpers import counted_loop, while_loop


def repeat(step, state, length):
    return ag.scan(lambda state, _: (step(state), None), state, length=length)[0]


def decay(rate, length):
    """(1 − rate / length) ** length, by Euler steps."""
    return repeat(lambda y: y - rate / length * y, [1.0], length)[0]


def newton_sqrt(a):
    def step(state):
        x = 0.5 * (state[0] + a / state[0])
        return [x, state[1] + 1], abs(x * x - a) > 1e-12 * a

    return while_loop(step, [a, 0.0], abs(a * a - a) > 1e-12 * a)


@pytest.mark.parametrize("length", [100_000, 2**20 + 12_345])
def test_a_long_loop_and_its_gradient(length):
    rates = np.array([0.5, 2.0, 3.0])
    values, gradients = (1 - rates / length) ** length, -((1 - rates / length) ** (length - 1))
    results = jit(value_and_grad(lambda rate: decay(rate, length))).map(rates)
    np.testing.assert_allclose(results, [values, gradients], 1e-9)
    weight = Value(1.0)
    jit(lambda rate: decay(weight * rate, length)).mean(rates).backward()
    assert weight.grad == pytest.approx(np.mean(gradients * rates), rel=1e-9)


def test_the_program_does_not_grow_with_the_length():
    short, long = (jit(grad(lambda r, n=n: decay(r, n))).program(1.0) for n in (100, 100_000))
    assert "loop(" in short and short.count("\n") == long.count("\n")


def test_a_gradient_through_millions_of_steps_stores_few_states():
    function = jit(grad(lambda rate: decay(rate, 4_000_000)))
    jit(grad(lambda rate: decay(rate, 10)))(1.0)  # imports LLVM
    tracemalloc.start()
    gradient, (_, peak_bytes) = function(1.0), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert gradient == pytest.approx(-math.exp(-1), rel=1e-5)
    assert peak_bytes < 4_000_000  # every state would take 32 MB


def test_a_history_is_not_stored_for_every_row_across_message_passing():
    node_count = 20_000
    rates = np.linspace(1, 2, node_count)
    feed = {
        "rate": Table(rates[:, None], "nodes"),
        "next": Index(np.roll(np.arange(node_count), -1), "nodes", "nodes", node_count),
    }

    def compute_loss(feed):
        states = map_rows("nodes", lambda x: newton_sqrt(decay(x[0], 1000))[:1], feed["rate"])
        products = map_rows("nodes", ag.dot, states, gather(states, feed["next"]))
        return mean_over_rows(products)

    jit(lambda x: x)(1.0)  # imports LLVM
    tracemalloc.start()
    _, gradients = compute_table_gradients(compute_loss, feed, ["rate"])
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    states = (1 - rates / 1000) ** 500
    expected = -0.5 * states / (1 - rates / 1000) * (np.roll(states, 1) + np.roll(states, -1))
    np.testing.assert_allclose(gradients["rate"][:, 0], expected / node_count, 1e-9)
    assert peak_bytes < 30_000_000  # the histories of all rows would take over 600 MB


def test_the_counter_of_a_segmented_loop_counts_every_iteration(monkeypatch):
    monkeypatch.setattr(loops, "MAX_UNSEGMENTED_HISTORY", 4)

    def sum_indices(x, has_outputs):
        def step(index, total, _):
            return total + x * index, [index] * has_outputs

        total, indices = counted_loop(step, [0.0], 23)
        return total[0] + ag.sum(indices)

    assert jit(value_and_grad(lambda x: sum_indices(x, False)))(2.0) == (506, 253)
    assert jit(value_and_grad(lambda x: sum_indices(x, True)))(2.0) == (759, 253)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-11), ("float32", 1e-4)])
def test_a_recurrent_layer_has_the_eager_gradients(dtype, tolerance):
    layer, embedding = nn.Linear(30, 26), nn.Embedding(5, 4)
    sequences = np.random.default_rng(0).integers(5, size=(19, 6))

    def compute_loss(tokens):
        def step(index, hidden, token):
            hidden = layer([*hidden, *embedding(token[0])]).tanh()
            return hidden, hidden[:2]

        hidden, outputs = counted_loop(step, [0.0] * 26, 6, tokens)
        return ag.sum(hidden) + ag.dot(outputs, outputs)

    weights = layer.parameters() + embedding.parameters()
    ag.mean([compute_loss(tokens) for tokens in sequences]).backward()
    expected = weights.grad
    weights.zero_grad()
    jit(compute_loss, dtype).mean(sequences).backward()
    np.testing.assert_allclose(weights.grad, expected, tolerance, tolerance)


def test_each_row_of_a_while_loop_has_its_own_count_and_gradient():
    numbers = np.concatenate([[1.0], np.logspace(-8, 8, 70)])
    roots, counts = jit(newton_sqrt).map(numbers).T
    assert counts.tolist() == [newton_sqrt(Value(a))[1].data for a in numbers]
    assert counts[0] == 0 and counts.max() > 15
    np.testing.assert_allclose(roots, np.sqrt(numbers), 1e-12)
    derivative = grad(lambda a: newton_sqrt(a)[0])
    np.testing.assert_allclose(jit(derivative).map(numbers), list(map(derivative, numbers)), 1e-9)


def test_a_while_loop_of_several_segments():
    def count_up(step):
        return while_loop(lambda x: (x + step * step, x[0] + step * step < 1), [0.0], True)[0]

    steps = 2.0 ** -np.arange(8)  # up to 16,384 iterations, each of which adds 2·step
    np.testing.assert_array_equal(jit(grad(count_up)).map(steps), 2 / steps)


@pytest.mark.parametrize("max_history", [4, 2**20])
def test_nested_scalar_loops_that_capture_a_scalar(monkeypatch, max_history):
    monkeypatch.setattr(loops, "MAX_UNSEGMENTED_HISTORY", max_history)

    def function(x):
        stiffness = x * x

        def step(state):
            return state[0] + 0.1 * state[1], state[1] - 0.1 * stiffness * state[0].sin()

        def step_until_slow(state):
            state = repeat(step, tuple(state), 5)
            return state, state[1] > -1

        state = repeat(lambda state: repeat(step, state, 3), (1.0, 0.0), 2)
        return while_loop(step_until_slow, list(state), True)[0]

    assert jit(value_and_grad(function))(1.2) == pytest.approx(value_and_grad(function)(1.2))


def test_second_derivatives():
    def function(x):
        y = repeat(lambda y: (y * x).sin() + y[::-1], x, 7)
        return ag.dot(y, y)

    expected = ag.hessian(function)([0.3, 0.8])
    np.testing.assert_allclose(jit(ag.hessian(function))([0.3, 0.8]), expected, 1e-9)
    x = Vector([0.3, 0.8])
    jit(grad(function))(x)[0].backward()
    np.testing.assert_allclose(x.grad, expected[0], 1e-9)


def test_samples_differ_between_rows_and_iterations_and_repeat_in_the_gradient():
    def sample(x):
        def outer_step(index, state, _):
            return state, counted_loop(lambda *_: ((), [x * ag.uniform()]), (), 20)[1]

        return counted_loop(outer_step, (), 30)[1]

    samples = jit(sample).map(np.ones(9))
    assert len(np.unique(samples)) == samples.size == 9 * 600
    assert samples.mean() == pytest.approx(0.5, abs=0.02)
    assert abs(np.corrcoef(samples.ravel()[1:], samples.ravel()[:-1])[0, 1]) < 0.05
    value, gradient = jit(value_and_grad(lambda x: ag.sum(sample(x))))(2.0)
    assert value == pytest.approx(2 * gradient)


def test_a_check_in_the_body_reports_its_first_failure(compiled):
    def double(x):
        def step(y):
            ag.require(y[0] > 0, y[0], "{:g} is not positive")
            ag.require(y[0] < 50, y[0], "{:g} is too large")
            return 2 * y

        return repeat(step, [x], 5)

    run = jit(double).map if compiled else lambda rows: [double(Value(x)) for x in rows]
    assert len(run([1.0, 3.0])) == 2
    with pytest.raises(DataError, match="56 is too large"):
        run([1.0, 7.0, -1.0])


def test_a_check_counts_only_while_its_row_is_active_and_ends_an_endless_loop():
    def count_down(x):
        def step(y):
            ag.require(y[0] > 0, y[0], "{:g} is not positive")
            return y - 1, ag.logical_not(ag.equal(y[0], 1))

        return while_loop(step, [x], True)[0]

    assert jit(count_down).map([1.0, 9.0]).tolist() == [0, 0]
    with pytest.raises(DataError, match="row 1 .* -0.5 is not positive"):
        jit(count_down).map([1.0, 2.5])


def test_the_iteration_limit_names_the_loop_and_the_first_row():
    function = jit(lambda n: while_loop(lambda i: (i + 1, i[0] + 1 < n), [0.0], True)[0])
    assert function(1e6) == 1e6
    with pytest.raises(DataError, match="row 70 .* loop_helpers.py .* 1,000,000 iterations"):
        function.map([5.0] * 70 + [1e6 + 1] + [math.inf] * 1_000_000)
    with pytest.raises(DataError, match="row 200000 "):  # a worker's last rows reach it first
        function.map([500.0] * 200_000 + [math.inf] * 800_000)


def test_an_exception_of_a_users_op_ends_a_loop():
    inverse = ag.Op("inverse", lambda x: {1.0: 0.0}[x], lambda x: 0.0)
    with pytest.raises(KeyError):
        jit(lambda x: while_loop(lambda y: (inverse(y), y[0] < 5), [x], True))(1.0)


@pytest.mark.parametrize("row_count", [1, 1000])
def test_ctrl_c_stops_a_loop(row_count):
    function = jit(lambda x: repeat(lambda y: y.sin() + 1, [x], 10**13))
    function.map(np.zeros(0))  # compiles
    timer = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        function.map(np.zeros(row_count))
    assert function.map(np.zeros(0)).size == 0


def test_ctrl_c_stops_a_loop_that_only_a_worker_thread_runs():
    def run_nested(count):
        def step(i):
            return repeat(lambda y: y + 1e-12, i, 10**12), i[0] < count

        return while_loop(step, [0.0], count > 0)

    function, timer = jit(run_nested), threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    counts = np.zeros(100_000)
    ag.set_threads(2)
    try:
        function.map(counts)
        counts[-1] = 1  # workers claim chunks from the end
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            function.map(counts)
    finally:
        ag.set_threads(None)


def test_a_nan_of_a_loop_stops_training():
    weight = Value(2.0)
    optimizer = nn.SGD([weight], lr=0.1)

    def model(x):
        return repeat(lambda y: (weight * y).log() - 1, x, 5)

    with pytest.raises(ag.NotFiniteError, match="the op 'loop'"):
        nn.fit(model, [[1.0]] * 3, [0.0] * 3, loss=nn.mse, optimizer=optimizer, epochs=1)


def test_a_body_with_a_fixed_point_is_unrolled_or_rejected():
    def solve(x):
        return ag.fixed_point(lambda z: 0.5 * z + x, [0.0])

    assert jit(lambda x: repeat(solve, [x], 3))(1.0) == pytest.approx([8.0])
    with pytest.raises(ag.TraceError, match="contains fixed_point"):
        jit(lambda x: while_loop(lambda y: (solve(y), y[0] < 5), [x], True))(1.0)


def test_a_value_that_escapes_from_the_body_is_an_error():
    def leak(x):
        escaped = []
        counted_loop(lambda index, y, _: (escaped.append(y) or 2 * y, ()), [x], 3)
        return escaped[-1]

    with pytest.raises(ag.TraceError, match="inside a compiled loop is used after it"):
        jit(leak)(1.0)
