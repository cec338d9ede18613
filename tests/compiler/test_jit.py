"""What `jit` takes and returns, what it never freezes, and when it traces again."""

import copy
import itertools
import pickle
import random
import types

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import autograd as ag
import nn
from autograd import TraceError, Value, Vector, jit
from autograd.core import graph
from autograd.extend import DataError, Index, Table, compile_rows, gather, is_tracing

SCALE = 2.0


def scaled(x):
    return SCALE * x


@jit
def decorated(x):
    return x * x


def test_results_keep_their_nesting():
    f = jit(
        lambda m, pair, k=1.0: {"rows": [r * k for r in m], "both": (pair[0], [pair, 2]), 0: None}
    )
    result = f(np.arange(4).reshape(2, 2), (5, 6), k=2)
    np.testing.assert_array_equal(result["rows"], [[0, 2], [4, 6]])
    first, (pair, two) = result["both"]
    assert (first, pair.tolist(), two, result[0]) == (5.0, [5, 6], 2.0, None)
    rows = f([[Value(1.0), 2]], (5, 6))["rows"]
    assert isinstance(rows[0], Vector) and rows[0].data.tolist() == [1, 2]


def test_map_returns_a_row_of_each_result_for_each_row():
    X = np.arange(24.0).reshape(4, 2, 3)
    total, first = jit(lambda m, k: (ag.sum(m[1]) * k, m[0])).map(X, [1, 2, 3, 4])
    np.testing.assert_array_equal(total, X[:, 1].sum(axis=1) * [1, 2, 3, 4])
    np.testing.assert_array_equal(first, X[:, 0])
    assert jit(lambda x: 3).map([1, 2]).tolist() == [3, 3]


def test_rows_may_differ_in_length():
    w, rows = Value(2.0), [[1, 2], [3], [4, 5], [6, 7, 8]]
    totals, doubled = jit(lambda x, k: (sum(x) + k, w * x)).map(rows, [0, 10, 20, 30])
    assert totals.tolist() == [3, 13, 29, 51]
    assert [row.tolist() for row in doubled] == [[2, 4], [6], [8, 10], [12, 14, 16]]
    loss = jit(lambda x: w * sum(x)).mean(rows)
    loss.backward()
    assert (loss.data, w.grad) == (18, 9)
    with pytest.raises(IndexError, match="row 2 "):
        jit(lambda x: [0, 0, 0, 0][x[0]]).map(rows)


def test_a_training_loop_gets_the_gradient_of_each_call():
    w = Value(3.0)
    loss = jit(lambda x: w * w * sum(x))
    for x, scale in ([1.0], 1), ([1.0, 2.0], 1), ([2.0], -2), ([1.0, 2.0], 0.5):
        w.grad = 0.0
        (result := scale * loss(x)).backward()
        assert (result.data, w.grad) == (9 * scale * sum(x), 6 * scale * sum(x))


def test_a_result_is_not_overwritten_by_the_next_call():
    f = jit(lambda x: x + 1)
    results = f.map([1, 2]), f([1, 2]), f.map([3, 4]), f([3, 4])
    assert [x.tolist() for x in results] == [[2, 3], [2, 3], [4, 5], [4, 5]]


def test_scipy_minimizes_through_it():
    def rosenbrock(x):
        return sum(100 * (b - a**2) ** 2 + (1 - a) ** 2 for a, b in zip(x, x[1:]))

    solution = optimize.minimize(jit(ag.value_and_grad(rosenbrock)), np.zeros(6), jac=True)
    np.testing.assert_allclose(solution.x, 1, atol=1e-4)


def test_mean_reaches_values_in_the_rows_and_computed_ones_outside():
    w, x = Value(3.0), Value(2.0)
    square = w * w
    jit(lambda row: row * square).mean([x, 4.0]).backward()
    assert (w.grad, x.grad) == (18.0, 4.5)
    (2 * jit(lambda row: row * w).mean([1.0, 2.0])).backward()
    assert w.grad == 21.0


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_graph_with_a_compiled_step_can_be_copied(duplicate):
    layer, x = nn.Linear(2, 2), Vector([1.0, 2.0])
    layer_copy, same_x, y = duplicate((layer, x, ag.sum(jit(layer)(x))))
    y.backward()
    np.testing.assert_allclose(layer_copy.weight.grad, [[1, 2], [1, 2]])
    np.testing.assert_allclose(same_x.grad, layer.weight.data.sum(axis=0))
    assert not layer.weight.grad.any()
    assert duplicate(decorated)(3) == 9 and duplicate(jit(scaled))(3) == 6


weight = Value(1.0)


numpy_rng, python_rng = np.random.default_rng(0), random.Random(0)
SAMPLERS = [
    random.random,
    np.random.rand,
    lambda: numpy_rng.normal(),
    lambda: python_rng.gauss(0, 1),
]
SAMPLERS += [lambda: np.random.default_rng().normal(), lambda: random.Random().random()]


def test_a_generator_with_a_fixed_seed_returns_constants():
    f = jit(lambda x: x + np.random.default_rng(1).random())
    assert f(0.0) == np.random.default_rng(1).random()


@pytest.mark.parametrize("sample", [*SAMPLERS, numpy_rng.random, lambda: ag.generator().random()])
def test_a_random_sample_is_never_frozen(sample):
    with pytest.raises(TraceError, match=r"uniform\(\)"):
        jit(lambda x: x + sample())(1.0)
    with pytest.raises(TraceError, match=r"uniform\(\)"):
        optimizer = nn.SGD([weight])
        nn.fit(lambda x: weight * sample(), [1], [1], loss=nn.mse, optimizer=optimizer, epochs=1)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_uniform_is_fresh_for_each_row_column_and_call(dtype):
    f = jit(lambda x: [ag.uniform() for _ in range(8)], dtype)
    samples = np.hstack([f.map(np.zeros(20_000)), f.map(np.zeros(20_000))]).astype(float)
    assert 0 < samples.min() < samples.max() < 1
    assert stats.kstest(samples.ravel(), "uniform").pvalue > 1e-3
    correlations = np.corrcoef(np.hstack([samples[1:], samples[:-1]]).T) - np.eye(32)
    assert np.abs(correlations).max() < 0.035
    assert len({*f(0.0), *f(0.0)}) == 16


def test_backward_sees_the_samples_of_its_own_call():
    x = Value(1.0)
    f = jit(lambda x: x * ag.uniform())
    y, _ = f(x), f(x)
    y.backward()
    assert x.grad == y.data


def test_a_rebound_global_or_closure_variable_is_seen(monkeypatch):
    offset = 1.0
    f = jit(lambda x: scaled(x) + offset)
    assert f(1) == 3
    monkeypatch.setitem(globals(), "SCALE", 5.0)
    assert f(1) == 6
    offset = 2.0
    assert (f(1), f.map([1])[0], f.mean([1]).data) == (7, 7, 7)


def test_edits_in_place_are_seen():
    class Settings:
        shared = 1.0

    array, items, table, namespace = np.ones(2), [1.0], {"k": 1.0}, types.SimpleNamespace(k=1.0)
    settings = Settings()

    def plain(x):
        return x + array[1] + sum(items) + table["k"] + namespace.k + settings.shared

    f = jit(plain)
    edits = [
        lambda: array.fill(2),
        lambda: items.append(3.0),
        lambda: items.pop(0),
        lambda: table.update(k=4.0),
        lambda: setattr(namespace, "k", 5.0),
        lambda: setattr(Settings, "shared", 6.0),
        lambda: setattr(settings, "shared", 7.0),
    ]
    for edit in edits:
        before = f(0)
        edit()
        assert before != f(0) == plain(0)


def test_changes_to_a_model_are_seen():
    class Net(nn.Module):
        def __init__(self):
            self.layer, self.drop, self.gain = nn.Linear(1, 30), nn.Dropout(0.5), 1.0

        def forward(self, x):
            return self.drop(self.layer(x)) * self.gain

    net = Net()
    f = jit(lambda x: net(x))
    assert 0 in f([1.0]).data
    edits = [
        net.eval,
        lambda: setattr(net, "gain", 3.0),
        lambda: setattr(net.layer.bias[0], "data", 9.0),
        lambda: setattr(net, "layer", nn.Linear(1, 2)),
    ]
    for edit in edits:
        edit()
        np.testing.assert_allclose(f([1.0]).data, net([1.0]).data)


def test_new_numbers_and_unrelated_attributes_trace_nothing(monkeypatch):
    net = nn.MLP(2, [3, 1])
    trainer = types.SimpleNamespace(net=net, optimizer=nn.SGD(net.parameters()), count=0)
    traces = []
    loss = jit(lambda x: traces.append(1) or trainer.net(x)[0])
    for rows in (1, 70, 5):
        loss.mean(np.ones((rows, 2))).backward()
        trainer.optimizer.step()
        trainer.count += 1
    assert len(traces) == 1


def test_a_second_fit_or_predict_compiles_nothing(monkeypatch):
    from autograd.compiler.llvm import linker

    def use(rows):
        net, X = nn.MLP(2, [9, 1]), np.ones((rows, 2))
        optimizer = nn.Adam(net.parameters(), lr=1 / rows)
        nn.fit(net, X, X[:, 0], loss=nn.mse, optimizer=optimizer, epochs=2)
        return nn.predict(net, X).shape

    use(3)
    monkeypatch.setattr(linker, "compile_to_object", None)
    assert use(70) == (70, 1)


def test_a_callback_can_change_what_the_loss_names(compiled):
    w, target = Value(0.0), [1.0]
    history = nn.fit(
        lambda x: w - target[0],
        [0.0],
        [0.0],
        loss=nn.mse,
        optimizer=nn.SGD([w], lr=0.5),
        epochs=3,
        validation=([0.0], [0.0]),
        callback=lambda history: target.insert(0, 2 * target[0]),
        compiled=compiled,
    )
    assert (w.data, history.loss, history.validation_loss) == (4.0, [1, 1, 4], [0, 0, 0])


def test_a_value_computed_before_training_is_not_frozen_silently(compiled):
    w = Value(1.0)
    penalty = w * w
    options = {"loss": nn.mse, "optimizer": nn.SGD([w]), "epochs": 1, "compiled": compiled}
    with pytest.raises(ValueError, match="before training began"):
        nn.fit(lambda x: w * x, [1], [1], penalty=lambda: penalty, **options)


def test_a_value_stored_from_a_trace_raises():
    stored = []
    jit(lambda x: stored.append(x) or x)(1.0)
    with pytest.raises(TraceError, match="earlier trace"):
        jit(lambda x: x + stored[0])(1.0)


def test_a_trace_past_the_limit_raises(monkeypatch):
    def endless(x):
        return sum(x + k for k in itertools.count())

    monkeypatch.setattr(graph, "MAX_TRACED_OPS", 1000)
    with pytest.raises(TraceError, match="limit of 1,000 scalar ops.*compiled=False"):
        jit(endless)(1.0)
    assert not is_tracing()


def test_an_exception_in_a_users_op_reaches_the_caller():
    inverse = jit(ag.Op("inverse", lambda x: 1 / x, lambda x: -1 / x**2))
    with pytest.raises(ZeroDivisionError):
        inverse.map([1.0, 0.0])
    assert inverse.map([4.0]).tolist() == [0.25]


def misalign_array(array):
    raw = bytearray(b"\0" + array.tobytes())
    return np.ndarray(array.shape, array.dtype, raw, offset=1)


ARRAY_VARIANTS = {
    "read-only": lambda X: np.frombuffer(X.tobytes()).reshape(X.shape),
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "column-major": np.asfortranarray,
    "misaligned": misalign_array,
    "big-endian": lambda X: X.astype(">f8"),
    "int8": lambda X: X.astype(np.int8),
    "float16": lambda X: X.astype(np.float16),
    "objects": lambda X: X.astype(object),
    "lists": np.ndarray.tolist,
    "DataFrame": pd.DataFrame,
}


@pytest.mark.parametrize("name", ARRAY_VARIANTS)
def test_any_kind_of_array(name):
    X = np.arange(69.0).reshape(23, 3)
    variant, f = ARRAY_VARIANTS[name](X), jit(lambda x: x[0] + 2 * x[2])
    np.testing.assert_array_equal(f.map(variant), X @ [1, 0, 2])
    assert f.mean(variant).data == pytest.approx((X @ [1, 0, 2]).mean())
    np.testing.assert_array_equal(f(variant), X[0] + 2 * X[2])


def test_empty_arguments_and_results():
    assert jit(nn.Linear(3, 2)).map(np.zeros((0, 3))).shape == (0, 2)
    assert jit(lambda x: x).map(np.zeros((4, 0))).shape == (4, 0)
    assert jit(lambda x: x)([]).shape == (0,)
    assert jit(lambda: None)() is None


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (lambda f: f.mean([]), ValueError, "no rows"),
        (lambda f: f.map([1, 2], [1]), ValueError, r"\[2, 1\]"),
        (lambda f: f.map(3.0), ValueError, "number of rows"),
        (lambda f: f.map(["1"]), TypeError, "real numbers"),
        (lambda f: f.map([1j]), TypeError, "real numbers"),
        (lambda f: f("1"), TypeError, "closure"),
        (lambda f: f.mean(np.ones((2, 2))), ValueError, "one number for each row"),
        (lambda f: jit(f, "float16"), ValueError, "float32"),
        (lambda f: ag.set_threads(0), ValueError, "an integer from 1"),
    ],
)
def test_bad_input_is_named(use, error, message):
    with pytest.raises(error, match=message):
        use(jit(lambda *x: x[0]))


@pytest.mark.parametrize("index", [-1, 3, 1e30, 0.5, np.nan])
def test_an_index_out_of_range_is_named_with_its_row(index):
    table = nn.Embedding(3, 5)
    with pytest.raises(DataError, match="row 70 .* 0 to 2"):
        jit(lambda k: ag.sum(table(k))).mean([1] * 70 + [index])


def test_a_feed_that_does_not_fit_never_reaches_native_code():
    gathered = compile_rows(lambda feed: gather(feed["x"], feed["at"]), "edges")
    feed = {"x": Table(np.eye(3), "nodes"), "at": Index([2], "edges", "nodes", 3)}
    assert gathered(feed).tolist() == [[0, 0, 1]]
    for table in (np.eye(3)[:2], np.eye(3)[:, :2]):
        with pytest.raises(ValueError, match="does not fit"):
            gathered(feed | {"x": Table(table, "nodes")})
    with pytest.raises(ValueError, match="runs from 0 to 3"):
        Index([0, 3], "edges", "nodes", 3)


def test_a_table_too_large_for_float32_raises():
    table = ag.ParameterArray(np.zeros((2**12 + 1, 2**12)))
    with pytest.raises(ValueError, match="float64"):
        jit(lambda k: ag.take(table, k)[0], "float32")(1)
