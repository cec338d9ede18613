"""Loops: which become native, and that they compute what Python does."""

import itertools
import math

import numpy as np
import pytest

import autograd as ag
from autograd import TraceError, Value, jit
from autograd.extend import DataError, call_user_function

NUMBERS = [0.25, 1.0, 3.0, 27.0]
SERIES = [math.sin(k) for k in range(400)]
LAYERS = [math.sin, math.tanh] * 200


def newton(a):
    x = a
    while abs(x * x - a) > 1e-12:
        x = 0.5 * (x + a / x)
    return x


def count_collatz_steps(x):
    n, steps = math.ceil(x), 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def return_from_an_endless_loop(x):
    while True:
        x *= 1.5
        if x > 100:
            return [x, -x]


def break_and_continue(x):
    total = 0.0
    for k in range(1000):
        if k % 3 == 0:
            continue
        total += x
        if total > 200:
            break
    else:
        total = -total
    return [total, k]


def search_a_series(x):
    level = 0.0
    for k, sample in enumerate(SERIES):
        level = 0.9 * level + x * sample
        if level > 1.5:
            return k
    return -1


def count_to_a_traced_bound(x):
    total = 0
    for k in range(1, int(x)):
        total += k * k
    for k in itertools.count():
        if k * k > x:
            return total + k
    return None


def integrate_a_trajectory(x):
    states, time = [[x, 0.0], [x, 0.0]], 0.0
    for _ in range(400):
        position, velocity = states[-1]
        time += 0.01
        states.append([position + 0.01 * velocity, velocity - 0.01 * states[-2][0] + time / 1e3])
    return [*states[200], *states[-1], len(states)]


def index_by_the_counter(x):
    state, inputs = [x, 1.0], [x * sample for sample in SERIES]
    for k in range(len(inputs)):
        step = inputs[k + 1] if k + 1 < len(inputs) else 0
        state[0] = math.tanh(state[0] + step) + state[1] * SERIES[k - 1]
        state[1] *= 0.99
    return state


def nest_loops(x):
    for a, b in zip(SERIES, reversed(range(400))):
        y = 1.0
        while y < x * x + b:
            y *= 2
        x = math.sin(x / 2 + a) + 1 / y
    return x


def run_until_a_plain_time(x):
    time = 0.0
    while time < 30:
        x -= 0.01 * math.sin(x)
        time += 0.01
    return x


NATIVE = [
    *(newton, count_collatz_steps, return_from_an_endless_loop, break_and_continue),
    *(search_a_series, count_to_a_traced_bound, integrate_a_trajectory, index_by_the_counter),
    *(nest_loops, run_until_a_plain_time),
]


def apply_different_layers(x):
    for layer in LAYERS:
        x = layer(x) + 0.5 * x
    return x


def read_the_growing_list(x):
    states = [x]
    for _ in range(400):
        states.append(math.tanh(states[-1] + states[0] / len(states)))
    return states[-1]


def multiply_large_integers(x):
    seed = 1
    for _ in range(400):
        seed = (seed * 1103515245 + 12345) % 2**31
        x = math.tanh(x + seed / 2**31)
    return x


def slice_by_a_carried_number(x):
    size = 1
    for k in range(400):
        x, size = math.tanh(x * x + 0.5), max(size, k % 3)
    return sum([x, 2 * x, 3 * x][:size])


def check_the_type_of_the_counter(x):
    for k in range(400):
        x = math.tanh(x * x + (0.5 if isinstance(k, int) else 0.1))
    return x


def swap_buffers(x):
    old, new = [x, 1.0], [0.0, 0.0]
    for _ in range(400):
        new[0], new[1] = math.tanh(old[1] + x), 0.5 * old[0]
        old, new = new, old
    return old + new


def stop_at_a_plain_bound(x):
    names, k = ["a", "bb", "ccc"], 0
    while k < 3 and x > 0.5:
        x -= len(names[k])
        k += 1
        if k == 3:
            break
    return x


def append_one_list_repeatedly(x):
    rows, row = [], [0.0]
    for k in range(400):
        row[0] = x = math.tanh(x * x + k * 1e-3)
        rows.append(row)
    return rows[5][0]


def add_fibonacci_numbers(x):
    a, b, totals = 0, 1, np.zeros(2)
    for _ in range(300):
        a, b, x = b, a + b, x * math.tanh(x) + 1 / b
    for _ in range(300):
        totals += 1
        x = math.tanh(x * x + totals[0] / 1000)
    return x + a % 7


UNROLLED = [
    *(append_one_list_repeatedly, add_fibonacci_numbers),
    *(apply_different_layers, read_the_growing_list, multiply_large_integers, swap_buffers),
    *(slice_by_a_carried_number, check_the_type_of_the_counter, stop_at_a_plain_bound),
]


@pytest.mark.parametrize("function", NATIVE + UNROLLED)
def test_a_loop_matches_python(function):
    expected = [function(x) for x in NUMBERS]
    np.testing.assert_allclose(jit(function).map(NUMBERS), expected, rtol=1e-10)


@pytest.mark.parametrize("function", NATIVE)
def test_a_loop_is_native_and_has_the_eager_gradient(function, monkeypatch):
    def compute_total(x):
        return ag.sum(ag.Vector([*np.ravel([function(x)]), x]))

    eager, compiled = Value(3.0), Value(3.0)
    call_user_function(compute_total, eager).backward()
    monkeypatch.setattr("autograd.core.graph.MAX_TRACED_OPS", 3_500)
    jit(compute_total)(compiled).backward()
    assert compiled.grad == pytest.approx(eager.grad, rel=1e-9)


def test_a_million_steps_are_traced_a_few_times_and_count_as_in_python():
    step_count = 0

    def decay(x):
        nonlocal step_count
        for _ in range(1_000_000):
            x -= 1e-6 * x
            step_count += 1
        return x

    assert jit(decay)(1.0) == pytest.approx((1 - 1e-6) ** 1_000_000)
    assert step_count == 1_000_000


def test_a_sum_of_products_is_unrolled_into_a_matrix_product():
    weights = [[Value(0.1) for _ in range(600)] for _ in range(4)]

    def apply_layer(x):
        outputs = []
        for row in weights:
            total = 0.0
            for k in range(len(x)):
                total += row[k] * x[k]
            outputs.append(total)
        return outputs

    assert "matmul" in jit(apply_layer).program([0.0] * 600)


def test_a_loop_runs_only_in_the_rows_that_reach_it():
    roots = jit(lambda a: newton(a) if a > 0 else -1.0).map([4.0, -4.0])
    np.testing.assert_allclose(roots, [2, -1])


def test_an_endless_loop_stops_at_the_limit():
    with pytest.raises(DataError, match=r"row 1 .*test_loops.py:\d+ .*1,000,000 iterations"):
        jit(return_from_an_endless_loop).map([1.0, 0.0])


def test_a_check_in_a_loop_names_its_row():
    def descend(x):
        for _ in range(500):
            x = math.sqrt(x) * math.sqrt(x) - 1
        return x

    with pytest.raises(ValueError, match="row 1 .*sqrt of -0.5"):
        jit(descend).map([600.0, 100.5])


def test_a_while_loop_cannot_build_a_list():
    def halve(x):
        steps = []
        while x > 1:
            steps.append(x := x / 2)
        return sum(steps)

    with pytest.raises(TraceError, match="length"):
        jit(halve)(9.0)
