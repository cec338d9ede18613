"""Operators on Values mean what they do on plain numbers, or raise. Nothing is silently lost."""

import math
import multiprocessing
import os
import pickle
import tracemalloc

import numpy as np
import pytest

import autograd as ag
import nn
from autograd import TraceError, Value, Vector, jit, where


def define_without_source(text):
    """A function as Python 3.11's REPL defines it, which the source rewriter cannot read."""
    namespace = {"math": math}
    exec(text, namespace)
    return namespace["f"]


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (lambda x: where(x == 0, 1.0, x), [1, 2]),
        (lambda x: where(x != 0, 1.0, x), [0, 1]),
        (lambda x: where(0 == x, 1.0, x), [1, 2]),  # noqa: SIM300
        (lambda x: where(x == [0, 3], 1.0, x), [1, 2]),
        (lambda x: where(x == x[1], 1.0, x), [0, 1]),
        (lambda x: where(x[1] != x, 1.0, x), [1, 2]),
        (lambda x: where(x == x * x, 1.0, x), [1, 2]),
        (lambda x: where(~(x > 0), 1.0, x), [1, 2]),
        (lambda x: where(~((x > 0) & (x < 1)), 1.0, x), [1, 1]),
    ],
)
def test_comparisons_of_vectors_are_elementwise(model, expected, compiled):
    assert nn.predict(model, [[0.0, 2.0]], compiled=compiled).tolist() == [expected]


def test_a_comparison_of_weights_is_elementwise(compiled):
    bias = ag.ParameterArray([0.0, 5.0])
    result = nn.predict(lambda x: where(bias == 0, x, bias), [[1.0, 2.0]], compiled=compiled)
    assert result.tolist() == [[1, 5]]


def test_values_compare_by_their_numbers_inside_a_model(compiled):
    def model(x):
        return [where(x[0] == x[1], 1.0, 0.0), where(x[0] != x[1], 1.0, 0.0)]

    assert nn.predict(model, [[3, 3], [3, 4]], compiled=compiled).tolist() == [[1, 0], [0, 1]]
    assert nn.Sequential(model)(Vector([3.0, 3.0])) == [1, 0]
    assert ag.grad(lambda x: where(x[0] == x[1], x[0], 0.0))([3.0, 3.0]).tolist() == [1, 0]


def test_equality_of_vectors_as_a_condition_means_all_elements():
    v = Vector([1.0, 2.0])
    assert [bool(v == other) for other in ([1, 2], [1, 3], [1], None)] == [1, 0, 0, 0]
    assert [bool(v != other) for other in ([1, 2], [1, 3], [1], None)] == [0, 1, 1, 1]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (lambda x: ~(x > 0), 2),
        (lambda x: ~(x < 0), 0),
        (lambda x: ~(x == 2), 2),
        (lambda x: ~((x > 0) | (x < -5)), 2),
        (lambda x: ~ag.equal(x, 2), 2),
    ],
)
def test_a_scalar_comparison_is_negated_by_the_tilde(condition, expected, run):
    model = nn.Sequential(lambda x: where(condition(x), 0.0, x))
    assert run(model)(Value(2.0)) == expected
    with pytest.raises(TypeError, match="logical_not"):
        where(condition(Value(2.0)), 0.0, 1.0)


def test_a_list_of_comparisons_is_a_mask(run):
    def select(x):
        return ag.sum(x * np.array([v > 0 for v in x])) + (x[0] > 0) + (x[2] > 0)

    x = Vector([1.0, -2.0, 3.0])
    assert run(nn.Sequential(select))(x) == 6
    assert np.arange(3)[[v > 0 for v in x]].tolist() == [0, 2]


def test_a_comparison_outside_a_model_is_a_bool():
    x = Value(2.0)
    assert (x > 0) is True
    assert (x > 0) + (x > 1) == 2
    assert f"{x > 0!r} {x < 0}" == "True False"


@pytest.mark.parametrize("lookup", ["{0: 1.0, 1: 10.0}.get(y, 1.0)", "float(y + 0 in {0, 1})"])
def test_a_lookup_that_would_always_miss_is_an_error(lookup, compiled):
    model = define_without_source(f"def f(y): return y * {lookup}")
    with pytest.raises(TraceError, match="dict or a set"):
        nn.predict(model, [1.0], compiled=compiled)


@pytest.mark.parametrize("body", ["math.log(x)", "1.0 if x > 0 else 2.0", "[5.0, 6.0][x]"])
def test_a_caught_trace_error_still_fails_the_trace(body):
    f = define_without_source(f"def f(x):\n try: return {body}\n except TypeError: return 0.0")
    with pytest.raises(TraceError):
        jit(f)(1.0)


@pytest.mark.parametrize("field", ["data", "grad"])
@pytest.mark.parametrize(
    "get_owner",
    [lambda: Vector([1.0, 2.0]), lambda: nn.Embedding(2, 2).weight[0], nn.Linear(1, 1).parameters],
)
def test_a_write_to_a_copy_raises_and_an_assignment_takes_effect(get_owner, field):
    owner = get_owner()
    with pytest.raises(ValueError, match=r"copy.*v\[0\]"):
        getattr(owner, field)[0] = 5
    for write in (lambda x: x.fill(0), lambda x: np.clip(x, 0, 1, out=x), lambda x: x[:1].sort()):
        with pytest.raises(ValueError, match="read-only"):
            write(getattr(owner, field))
    before = array = getattr(owner, field)
    array -= 1
    setattr(owner, field, array)
    assert getattr(owner[0], field) == before[0] - 1


def test_a_read_only_copy_is_otherwise_a_plain_array():
    data = Vector([1.0, 2.0]).data
    for derived in (data.copy(), data * 2, np.array(data), pickle.loads(pickle.dumps(data))):
        assert type(derived) is np.ndarray
        derived[0] = 7
    assert (repr(data), type(data.sum())) == ("array([1., 2.])", np.float64)


def send_initial_weights(queue):
    queue.put(nn.Linear(2, 1).weight.data.tolist())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_get_independent_streams_that_follow_the_parents_seed():
    def run_workers():
        context = multiprocessing.get_context("fork")
        queue, results = context.SimpleQueue(), []
        nn.manual_seed(0)
        for _ in range(2):
            (worker := context.Process(target=send_initial_weights, args=[queue])).start()
            worker.join()
            results.append(queue.get())
        return [*results, nn.Linear(2, 1).weight.data.tolist()]

    first, second, parent = results = run_workers()
    assert first != second != parent != first
    assert results == run_workers()
    nn.manual_seed(0)
    assert nn.Linear(2, 1).weight.data.tolist() == parent


def test_results_of_a_compiled_function_share_one_copy_of_its_weights():
    embedding = nn.Embedding(10_000, 32)
    f = jit(embedding)
    f(0)
    tracemalloc.start()
    results = [f(token) for token in range(50)]
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert size < 1.5 * embedding.weight.data.nbytes
    assert results[7].data.tolist() == embedding.weight.data[7].tolist()


@pytest.mark.parametrize("is_trained_since", [False, True])
def test_the_pickle_of_a_compiled_result_is_linear_in_the_weights(is_trained_since):
    layer, x = nn.Linear(100, 100), Vector(np.arange(100.0))
    y, weights = jit(layer)(x), layer.weight.data.copy()
    if is_trained_since:
        layer.weight.data += 1.0
    content = pickle.dumps((layer, x, y))
    assert len(content) < 1.5 * len(pickle.dumps((layer, x, layer(x))))
    layer_copy, x_copy, y_copy = pickle.loads(content)
    y_copy[3].backward()
    np.testing.assert_allclose(x_copy.grad, weights[3])
    np.testing.assert_allclose(layer_copy.weight.grad[3], x.data)
    np.testing.assert_array_equal(layer.weight.data, weights + is_trained_since)


def test_a_compiled_result_with_dropout_is_copied_with_its_own_samples():
    x = Vector([1.0] * 8)
    x_copy, y_copy = pickle.loads(pickle.dumps((x, jit(nn.Dropout(0.5))(x))))
    ag.sum(y_copy).backward()
    assert x_copy.grad.tolist() == y_copy.data.tolist()
