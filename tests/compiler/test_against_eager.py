"""Compiled code returns what eager code returns, on every CPU level and at any thread count."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autograd as ag
import nn
from autograd import Value, Vector, jit
from autograd.compiler.cpu.runtime import executable
from autograd.compiler.llvm import linker
from autograd.compiler.llvm.target import Target
from autograd.compiler.pipeline import compile_program
from autograd.extend import (
    CompiledTrainingLoop,
    DataError,
    Parameters,
    Table,
    as_vector,
    mean_over_rows,
)
from autograd.testing import expressions
from tests.compiler import fuzz

TILE_BOUNDARY_SIZES = [1, 2, 15, 16, 17, 63, 64, 65, 127, 128, 129]


@pytest.mark.parametrize("seed", range(12))
def test_random_programs(seed, cpu_level):
    fuzz.check_program(seed + 1000 * len(cpu_level))


def test_the_fuzzer_detects_a_wrong_op(monkeypatch):
    from autograd.compiler.llvm import op_lowering

    compile_program.cache_clear()
    monkeypatch.setitem(
        op_lowering.EXPENSIVE_OPS,
        ag.tanh,
        lambda x: op_lowering.transcendental.emit_tanh(x) * 1.000001,
    )
    try:
        with pytest.raises(AssertionError, match="Not equal"):
            for seed in range(20):
                fuzz.check_program(seed)
    finally:
        compile_program.cache_clear()


@settings(max_examples=20)
@given(expressions(), st.sampled_from(TILE_BOUNDARY_SIZES))
def test_random_expressions(expression, rows):
    eager, compiled = Vector(expression.args), Vector(expression.args)
    expected = as_vector(expression(*eager))[0]
    result = jit(expression)(*compiled)
    expected.backward(), result.backward()
    assert result.data == pytest.approx(expected.data, rel=1e-9, abs=1e-9)
    np.testing.assert_allclose(compiled.grad, eager.grad, 1e-9, 1e-9)
    mapped = jit(expression).map(*[np.full(rows, x) for x in expression.args])
    np.testing.assert_allclose(mapped, np.full(rows, expected.data), 1e-9, 1e-9)


@settings(max_examples=6)
@given(st.lists(st.integers(1, 70), min_size=2, max_size=4), st.sampled_from(TILE_BOUNDARY_SIZES))
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-9), ("float32", 2e-4)])
def test_random_mlps(dtype, tolerance, cpu_level, widths, rows):
    net = nn.MLP(widths[0], widths[1:], nn.tanh)
    X, Y = np.random.default_rng(0).normal(size=(2, rows, 70))
    X, Y = X[:, : widths[0]], Y[:, : widths[-1]]
    ag.mean([nn.mse(net(x), y) for x, y in zip(X, Y)]).backward()
    expected = net.parameters().grad
    net.zero_grad()
    jit(lambda x, y: nn.mse(net(x), y), dtype).mean(X, Y).backward()
    np.testing.assert_allclose(net.parameters().grad, expected, tolerance, tolerance)


def test_a_net_of_scalar_neurons_is_the_same_program_as_linear_layers():
    def make_neuron(n):
        weights, bias = [Value(0.1) for _ in range(n)], Value(0.0)
        return lambda x: sum(w * xi for w, xi in zip(weights, x)) + bias

    hidden, output = [make_neuron(5) for _ in range(20)], [make_neuron(20) for _ in range(3)]

    def scalar_net(x):
        h = [unit(x).tanh() for unit in hidden]
        return [unit(h) for unit in output]

    program = jit(scalar_net).program(np.zeros(5))
    assert program == jit(nn.MLP(5, [20, 3], nn.tanh)).program(np.zeros(5))
    assert "matmul" in program


@pytest.mark.parametrize("row_count", [1, 16, 45, 131])
def test_long_ragged_reductions(row_count, cpu_level):
    rng = np.random.default_rng(0)
    lower = np.tril(rng.normal(size=(30, 30)))
    rows, weights = rng.normal(size=(row_count, 30)), Vector(lower[np.tril_indices(30)])

    def compute_loss(x):
        y = Vector(ag.dot(weights[k * (k + 1) // 2 :][: k + 1], x[: k + 1]) for k in range(30))
        return ag.dot(y, y)

    (loss := jit(compute_loss).mean(rows)).backward()
    outputs = rows @ lower.T
    assert loss.data == pytest.approx((outputs**2).sum() / row_count)
    expected = (2 * outputs.T @ rows / row_count)[np.tril_indices(30)]
    np.testing.assert_allclose(weights.grad, expected, 1e-10, 1e-10)


@pytest.mark.parametrize("width", [33, 130, 1001])
def test_long_reductions_without_rows(width, cpu_level):
    function = jit(
        lambda x: [ag.sum(x.exp()), ag.maximum(x[1:]), ag.minimum(x), ag.dot(x, x[::-1])]
    )
    x = np.random.default_rng(0).normal(size=width)
    np.testing.assert_allclose(function(x), [np.exp(x).sum(), x[1:].max(), x.min(), x @ x[::-1]])
    x[width // 3] = np.nan
    assert np.isnan(function(x)).all()


def test_a_program_too_long_to_optimize():
    def integrate_pendulum(x):
        angle, speed = x
        for _ in range(700):
            angle, speed = angle + 0.01 * speed, speed - 0.01 * ag.sin(angle)
        return angle * speed

    X = np.random.default_rng(0).normal(size=(19, 2))
    values, gradients = jit(ag.value_and_grad(integrate_pendulum)).map(X)
    expected = ag.value_and_grad(integrate_pendulum)(X[-1])
    np.testing.assert_allclose([values[-1], *gradients[-1]], [expected[0], *expected[1]], 1e-9)


def test_a_fixed_point_inside_a_fixed_point():
    def nested(b):
        def outer(x):
            return 0.4 * ag.fixed_point(lambda z: (0.3 * z + x * b).tanh(), [0.0, 0.0], 1e-14) + b

        return ag.sum(ag.fixed_point(outer, [0.0, 1.0], 1e-13))

    eager, compiled = Value(0.7), Value(0.7)
    nested(eager).backward(), jit(nested)(compiled).backward()
    assert compiled.grad == pytest.approx(eager.grad, rel=1e-9)
    assert jit(ag.grad(nested)).map([0.7, 0.7]) == pytest.approx(eager.grad, rel=1e-9)


@pytest.mark.parametrize("dropout", [0.0, 0.5])
def test_sparse_features_train_as_dense_ones_do(monkeypatch, dropout):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 100)) * (rng.random((150, 100)) < 0.03)
    results = []
    for min_width in (Table.MIN_SPARSE_WIDTH, 1000):
        monkeypatch.setattr(Table, "MIN_SPARSE_WIDTH", min_width)
        nn.manual_seed(0)
        first, drop = nn.Linear(100, 7), nn.Dropout(dropout)

        def model(x):
            dropped_out = drop(x)  # noqa: B023 (used densely too, so both uses must see the same samples)
            return ag.sum(first(dropped_out).tanh()) + ag.sum(dropped_out)  # noqa: B023

        optimizer = nn.SGD(first.parameters(), lr=0.1)
        nn.fit(model, X, X[:, 0], loss=nn.mse, optimizer=optimizer, epochs=3)
        results.append(first.parameters().data)
    assert Table(X, "rows").is_sparse is False
    monkeypatch.undo()
    assert Table(X, "rows").is_sparse is True
    np.testing.assert_allclose(*results, 1e-9)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_any_number_of_threads_returns_the_same_bits(dtype):
    X = np.random.default_rng(0).normal(size=(3001, 190))
    results = set()
    for threads in (1, 2, 5):
        ag.set_threads(threads)
        nn.manual_seed(0)
        net = nn.Sequential(nn.Linear(190, 200), nn.Dropout(0.2), nn.tanh, nn.Linear(200, 1))
        optimizer = nn.Adam(net.parameters())
        nn.fit(net, X, X[:, 0], loss=nn.mse, optimizer=optimizer, epochs=3, dtype=dtype)
        results.add(net.parameters().data.tobytes() + nn.predict(net, X, dtype=dtype).tobytes())
    ag.set_threads(None)
    assert len(results) == 1


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_code_for_aarch64_emits(monkeypatch, dtype):
    linker.llvm.initialize_all_targets(), linker.llvm.initialize_all_asmprinters()
    net = nn.MLP(5, [20, 20, 3], [nn.tanh, ag.sin])
    loss = jit(lambda x, y: nn.cross_entropy(net(x), y))
    loss.mean(np.zeros((3, 5)), np.zeros(3))
    (compiled,) = loss._specializations.values()
    arm, objects = Target("aarch64-unknown-linux-gnu", "generic", "+neon", dtype), []

    def link_library(target, modules, entry, imports):
        objects.extend(linker.compile_to_object(target, *module) for module in modules)
        return {entry: 0}

    monkeypatch.setattr(linker, "link_library", link_library)
    monkeypatch.setattr(executable, "link_library", link_library)
    monkeypatch.setattr(linker, "_kernel_libraries", {})
    compile_program.__wrapped__(compiled.with_gradient.ir, arm, assume_no_nan=True)
    assert len(objects) > 3  # the program, and its kernels
    assert {int.from_bytes(code[18:20], "little") for code in objects} == {183}  # ELF's AArch64


def test_importing_does_not_load_llvm():
    script = "import sys, autograd, nn, gnn; print('llvmlite' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_a_loop_does_not_read_a_column_that_it_has_yet_to_write():
    def function(x):
        h = x.tanh()
        return [*(h * h[5]), *h.exp()]

    X = np.random.default_rng(0).normal(size=(3, 6))
    expected = [Vector(function(Vector(x))).data for x in X]
    np.testing.assert_allclose(jit(function).map(X), expected)
    np.testing.assert_allclose(jit(function)(X[0]), expected[0])


@pytest.mark.parametrize("start", [1, 4, 7])
def test_a_concat_does_not_overwrite_columns_that_are_yet_to_be_read(start):
    def function(x):
        h = x[start : start + 8].sin()
        return Vector([*(h * h), *(h + 1)])

    X = np.random.default_rng(0).normal(size=(3, 16))
    np.testing.assert_allclose(jit(function).map(X), [function(Vector(x)).data for x in X])


def test_a_users_op_is_not_called_for_the_gradient_of_the_branch_not_taken():
    root, w = ag.Op("root", lambda x: x**0.5, lambda x: 0.5 / x**0.5), Value(1.0)
    jit(lambda x: ag.where(x > 0, (root(w * x) * x).log(), 0.0)).mean([0.0, 2.0]).backward()
    assert w.grad == pytest.approx(0.25)


def test_a_failed_check_takes_precedence_over_the_exception_that_it_guards():
    inverse = ag.Op("inverse", lambda x: 1 / x, lambda x: -1 / x**2)
    with pytest.raises(DataError, match="row 1 .* x is 0"):
        jit(lambda x: ag.require(x > 0, x, "x is {:g}") or inverse(x)).map([1.0, 0.0])


def test_a_check_inside_a_fixed_point():
    def solve(x):
        return ag.fixed_point(lambda z: ag.require(z < 5, z, "z is {:.0f}") or x * z + 1, 0.0)

    np.testing.assert_allclose(jit(solve).map([0.5, 0.75]), [2, 4])
    assert jit(lambda x: [solve(x), x][1])(0.5) == 0.5
    with pytest.raises(DataError, match="row 1 .* z is 5"):
        jit(solve).map([0.5, 0.9])


def test_a_compiled_layer_inside_an_eager_fixed_point():
    layer, gradients = nn.Linear(3, 3), []
    layer.weight.data *= 0.5
    for f in (layer, jit(layer)):
        layer.zero_grad()
        ag.sum(ag.fixed_point(lambda z, f=f: f(z).tanh(), [0.0] * 3)).backward()
        gradients.append(layer.parameters().grad)
    np.testing.assert_allclose(*gradients, atol=1e-9)


def make_constant_training_loop(feed, **options):
    """Steps whose loss is the mean of the rows, and that leave the weight unchanged."""
    w = Value(1.0)
    groups, states = [(Parameters([w]), [])], [np.empty((0, 1))]

    def objective(feed):
        return [mean_over_rows([row * w for row in feed["x"]])], {}

    return CompiledTrainingLoop(
        objective, feed, groups, states, lambda weight, *_: [weight], **options
    )


def test_steps_for_one_row_reject_more_rows():
    feed = {"x": Table([[1.0], [2.0]], "rows")}
    training_loop = make_constant_training_loop(feed, one_row="rows")
    assert training_loop.run(feed, np.arange(2), [], {"rows": np.array([1, 1])}).tolist() == [
        [1],
        [2],
    ]
    with pytest.raises(ValueError, match="a step has 2 rows"):
        training_loop.run(feed, np.arange(1), [])


def test_slices_of_a_table_of_values_are_rejected():
    feed = {"x": Table([[Value(1.0)], [Value(2.0)]], "rows")}
    training_loop = make_constant_training_loop(feed)
    with pytest.raises(ValueError, match="cannot be sliced"):
        training_loop.run(feed, np.arange(2), [], {"rows": np.array([1, 1])})


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("row_count", [1, 19])
def test_causal_attention_is_a_contraction_and_matches_numpy(dtype, row_count):
    position_count, width = 7, 6
    scale = ag.ParameterArray(np.linspace(0.5, 1.5, position_count * width))
    X = np.random.default_rng(0).normal(size=(row_count, position_count * width))

    def attend(x):
        states = (x * scale).tanh()
        rows = [states[start : start + width] for start in range(0, len(x), width)]
        total = 0.0
        for position, query in enumerate(rows):
            keys = rows[: position + 1]
            weights = nn.softmax([ag.dot(query[::-1], key) for key in keys])
            total += sum(ag.dot(weights, column) ** 2 for column in zip(*keys))
        return total

    states = np.tanh(X * scale.data).reshape(row_count, position_count, width)
    scores = np.tril(np.exp(states[:, :, ::-1] @ states.transpose(0, 2, 1)))
    expected = ((scores / scores.sum(axis=2, keepdims=True) @ states) ** 2).sum() / row_count
    ag.mean([attend(ag.Vector(x)) for x in X]).backward()
    expected_gradient, compiled = scale.grad.copy(), jit(attend, dtype)
    assert compiled.program(X[0]).count("contraction") == 2
    tolerance = 1e-4 if dtype == "float32" else 1e-11
    for loss in (compiled.mean(X), ag.mean([compiled(x) for x in X])):
        scale.grad = 0.0
        loss.backward()
        np.testing.assert_allclose(loss.data, expected, tolerance)
        np.testing.assert_allclose(scale.grad, expected_gradient, tolerance, tolerance)
