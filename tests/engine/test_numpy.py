"""NumPy on Values. The oracle is the same function on plain ndarrays."""

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

import autograd
from autograd import ParameterArray, TraceError, Value, Vector, grad, jit, no_grad
from autograd.extend import as_array
from autograd.functional.numpy_api import call_numpy
from autograd.functional.numpy_api.dispatch import FUNCTIONS, OBJECT_FUNCTIONS, UFUNCS

RNG = np.random.default_rng(0)
X, MATRIX, TENSOR, CONSTANT = (RNG.normal(size=shape) for shape in [3, (2, 3), (2, 3, 4), (2, 3)])

# Each takes a vector x of 3, a 2 × 3 matrix M and a 2 × 3 × 4 array T.
CASES = {
    "arithmetic": lambda x, M, T: [
        *(2 * M, M + M, M * x, x - M, M / M[:, :1], -(T**2), abs(M) % 0.3, M // 0.3, x[0] * M),
        *(CONSTANT * x, x * CONSTANT, M + CONSTANT, CONSTANT - x[1], M + [1, 2, 3], x + x[:1]),
        *(x[:, None] - x, np.subtract.outer(x, M), np.float32(2) * M, T * x[:, None]),
    ],
    "matrix products": lambda x, M, T: [
        *(M @ x, x @ M.T, M @ M.T, x @ x, M @ T, x @ T, T.T @ M, CONSTANT @ x, x @ CONSTANT.T),
        *([1, 2] @ M, np.dot(M, x), M.dot(T), np.dot(2, M), np.outer(x, M), T @ T[0, 0]),
        *(np.linalg.norm(x), np.linalg.norm(M), np.linalg.norm(T, axis=1, keepdims=True)),
        *(np.linalg.norm(M, 1, axis=0), np.linalg.norm(x, np.inf), M[:, :0] @ x[:0]),
    ],
    "reductions": lambda x, M, T: [
        *(x.sum(), M.sum(axis=0), T.sum((0, -1)), T.mean(1, keepdims=True), np.mean(x), M.std()),
        *(T.std(axis=1, ddof=1), np.var(M, 0), M.max(), T.max(axis=2), np.min(T, (0, 1))),
        *(np.amax(x), np.amin(M, 1), M.prod(axis=1), x[:0].sum(), M[:1].max(axis=0)),
        *(M.argmax(), T.argmin(axis=1), np.argmax(x), (M > 0).any(axis=0), np.all(T > -1, 2)),
    ],
    "selection": lambda x, M, T: [
        *(np.where(M > 0, M, x), np.where(x > 0, 1.0, CONSTANT), np.where(CONSTANT > 0, x, 0)),
        *(np.clip(M, -0.2, 0.3), M.clip(x, None), np.clip(x, None, 0), np.maximum(M, 0)),
        *(M * ~(M > 0), M * ((M > 0) & (CONSTANT > 0)), (M > 0) + (x > 0), M[0] == M, M[0] != M),
        *(np.round(10 * M), np.around(M, 1), (5 * M).astype(int), (M > 0).astype(float)),
        *(np.isclose(M, M[0]), np.allclose(M, M + 1e-12), (CONSTANT > 0) | (x > 0)),
        *(np.array_equal(x, x * 1), np.array_equal(x, M), (x > 0) & (x[0] > 0)),
    ],
    "indexing": lambda x, M, T: [
        *(M[:, 0], M[-1], M[1, 2], x[[0, 2]], x[np.array([[2], [-1]])], x[::-1], M[:, [2, 0]]),
        *(T[..., 1], T[1, None, ::2], T[[0, 1], :, [3, 2]], M[CONSTANT > 0], M[1:], M[0][1:]),
        *(np.take(M, [4, 0]), np.take(T, [2, 0], axis=1), x[[True, False, True]], M[np.int64(1)]),
        *(M[:, x.argmax()], T[1, M.argmax(1)], M[np.arange(2), M.argmin(1)], x[M.argmax(1) - 3]),
        *(T[M[:, 0].argmax(), x.argmin()], call_numpy(np.take, CONSTANT, M.argmax(0), axis=0)),
    ],
    "shapes": lambda x, M, T: [
        *(M.T, M.reshape(-1), T.reshape(4, 6), T.transpose(1, 0, 2), x.reshape((3, 1)), M.copy()),
        *(np.stack([x, x], 1), np.concatenate([M, CONSTANT], axis=1), np.stack([x[0], x[2]])),
        *(np.vstack([M, x]), np.hstack([x, 1.0]), np.column_stack([x, x]), np.dstack([M, M])),
        *(np.flip(T, 1), np.fliplr(M), np.flipud(M), np.rot90(M), np.roll(x, 1), np.tile(x, 2)),
        *(np.repeat(M, 2, 0), np.moveaxis(T, 0, 2), T.swapaxes(0, 2), np.expand_dims(M, 1)),
        *(M[:1].squeeze(), np.broadcast_to(x, (2, 3)), np.diag(x), np.diagonal(M), np.tril(M)),
        *(np.triu(M, 1), np.pad(M, 1), np.pad(x, 2, "reflect"), np.pad(x, 1, constant_values=7)),
        *(*np.split(T, 2, 2), *np.array_split(x, 2), *np.hsplit(M, 3), *np.vsplit(M, 2)),
        *(np.delete(M, 1, 1), np.atleast_2d(x), np.atleast_1d(x[0]), M.flatten(), M.tolist()),
        *(sliding_window_view(T, (2, 2), axis=(1, 2)), *np.broadcast_arrays(x, M), *M),
        *(T.shape, x.shape, M.ndim, T.size, len(T), np.shape(M), np.ndim(x[0]), np.size(T, 2)),
    ],
    "linear systems and ordering": lambda x, M, T: [
        *(
            np.linalg.solve(T[0, :, :3], x),
            np.linalg.solve(M[:, :2], M),
            np.linalg.inv(T[1, :, 1:]),
        ),
        *(
            np.linalg.det(T[0, :, :3]),
            np.linalg.det(M[:, 1:]),
            np.linalg.det(np.outer(x[:2], [1, 0])),
        ),
        *(np.sort(x), np.sort(T, 1), np.sort(T[0], None), np.median(x), np.median(T, 2)),
        *(
            np.interp(M, [-1, 0, 0.5], x),
            np.interp(x, [0, 0.2], [1, 2], -5, x[0]),
            np.polyval(x, x[0]),
        ),
        *(scipy.special.expit(M), scipy.special.erf(x), scipy.special.erfc(x[0])),
    ],
    "through object arrays": lambda x, M, T: [
        *(np.cumsum(M, 1), np.cumprod(x), np.diff(T), np.einsum("ij,ijk->k", M, T), np.trace(M)),
        *(np.tensordot(M, T), np.inner(M, x), np.kron(x, M), np.cross(x, M), np.append(x, x[0])),
        *(np.convolve(x, M[0]), np.correlate(x, M[0]), np.polyval(x, M), np.trapezoid(x)),
        *(np.insert(x, 1, 5), np.block([[M], [M]]), *np.meshgrid(x, x), np.zeros_like(M) + x),
        *(np.linalg.matrix_power(M @ M.T, 3), np.ones_like(x) * x[0], np.exp(np.asarray(M))),
    ],
}


def assert_same_results(results, expected):
    for index, (result, reference) in enumerate(zip(results, expected, strict=True)):
        numbers = np.asarray(as_array(result).data)
        assert numbers.shape == np.shape(reference), f"result {index}"
        assert_allclose(numbers, np.asarray(reference, float), 1e-12, 1e-14, err_msg=f"{index}")


@pytest.mark.parametrize("case", CASES)
def test_results_match_numpy(case, run):
    results = run(lambda *arrays: tuple(CASES[case](*arrays)))(*map(as_array, (X, MATRIX, TENSOR)))
    assert_same_results(results, CASES[case](X, MATRIX, TENSOR))


@pytest.mark.parametrize("case", CASES)
def test_weights_behave_as_arrays_and_get_their_gradient(case, run):
    def compute_loss(x, matrix):
        return sum(np.sum(np.sin(1.0 * np.stack([y]))) for y in CASES[case](x, matrix, tensor))

    tensor, weights = as_array(TENSOR), [ParameterArray(X), ParameterArray(MATRIX)]
    loss = run(lambda: compute_loss(*weights))()
    loss.backward()
    tensor, dx, dm = TENSOR, 1e-6 * np.cos(X), 1e-6 * CONSTANT
    assert loss.data == pytest.approx(compute_loss(X, MATRIX), rel=1e-12)
    change = (compute_loss(X + dx, MATRIX + dm) - compute_loss(X - dx, MATRIX - dm)) / 2
    assert weights[0].grad @ dx + (weights[1].grad * dm).sum() == pytest.approx(change, rel=1e-6)


def test_every_ufunc_matches_numpy(run):
    bitwise = [np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert]

    def apply_all(matrix, x):
        numeric = [ufunc for ufunc in UFUNCS if ufunc not in (*bitwise, np.matmul)]
        return (
            *(ufunc(*(matrix, x)[: ufunc.nin]) for ufunc in numeric),
            *(ufunc(*(matrix > 0, x > 0)[: ufunc.nin]) for ufunc in bitwise),
        )

    matrix, x = np.array([[0.3, -0.7, 0.0], [1.5, -np.inf, np.nan]]), np.array([0.3, -np.inf, 2.0])
    with np.errstate(all="ignore"):
        assert_same_results(run(apply_all)(as_array(matrix), as_array(x)), apply_all(matrix, x))


def test_every_supported_function_is_documented(pytestconfig):
    manual = (pytestconfig.rootpath / "docs/engine.md").read_text(encoding="utf-8")
    words = set(manual.replace("`", " ").replace("linalg.", "").split())
    assert {function.__name__ for function in (*FUNCTIONS, *OBJECT_FUNCTIONS)} - words == set()


@pytest.mark.parametrize("convert", [np.array, np.ndarray.tolist, lambda M: tuple(map(tuple, M))])
def test_a_matrix_argument_is_an_array(convert):
    result = jit(lambda matrix: (2 * matrix, matrix + matrix))(convert(MATRIX))
    assert_allclose(result, [2 * MATRIX] * 2)


def test_a_list_of_arrays_stays_a_list():
    assert_allclose(jit(lambda rows: rows + rows[:1])([X, 2 * X]), [X, 2 * X, X])


def test_a_bool_argument_is_a_mask():
    function = jit(lambda x, mask: x * ~mask)
    assert_allclose(function(MATRIX, CONSTANT > 0), MATRIX * (CONSTANT <= 0))
    assert_allclose(function(X, X > 0), np.minimum(X, 0))
    with pytest.raises(TraceError, match="depends on the data"):
        jit(lambda x, mask: x[mask])(X, X > 0)


@pytest.mark.parametrize("array", [np.ma.array([1.0, 2.0], mask=[0, 1]), np.eye(2).view(np.matrix)])
def test_an_array_class_with_other_arithmetic_is_rejected(array):
    with pytest.raises(TypeError, match="arithmetic of its own"):
        jit(lambda x: (x * x).sum())(array)


def test_numpys_own_loops_work_on_plain_object_arrays():
    values = np.array(list(Vector(X)))
    assert_same_results([np.arctan(values), np.std(values)], [np.arctan(X), np.std(X)])


def test_rows_may_be_matrices():
    assert_allclose(jit(lambda matrix: 2 * matrix.T).map(TENSOR), 2 * TENSOR.mT)
    assert jit(lambda m: (m + m).max()).mean(TENSOR).data == pytest.approx(
        2 * TENSOR.max((1, 2)).mean()
    )


@pytest.mark.parametrize(
    "convert",
    [ParameterArray, np.array, as_array, lambda M: np.frompyfunc(Value, 1, 1)(M)],
    ids=["parameters", "constants", "value array", "object array"],
)
@pytest.mark.parametrize("transposed", [False, True])
def test_a_matrix_times_a_vector_compiles_to_a_matrix_product(convert, transposed):
    numbers = np.random.default_rng(1).normal(size=(8, 8))
    matrix = convert(numbers)
    function = jit(lambda x: np.tanh(x @ matrix if transposed else matrix @ x))
    assert function.program(np.zeros(8)).count("matmul") == 1
    assert_allclose(function.map(np.eye(8)), np.tanh(numbers if transposed else numbers.T))


def test_gradients_have_the_shape_of_a_matrix_argument(run):
    assert_allclose(run(grad(lambda W, x: (W @ x).sum()))(MATRIX, X), [X, X])


def test_object_arrays_stay_mutable_and_alias_their_views(run):
    def compute(x):
        result = np.zeros_like(x)
        view = np.reshape(result, (3, 1))
        result[0] = x[1]
        result += call_numpy(np.array, [x[0], 1.0, x[2]])
        return call_numpy(np.maximum, view, 0.5) * (result > 0) + result.max() + result.std()

    assert_same_results([run(compute)(Vector(X))], [compute(X)])


def test_a_copy_is_mutable(run):
    def compute(x):
        y = x.copy()
        y[0] = 7.0
        return y * x

    assert_same_results([run(compute)(Vector(X))], [compute(X)])


def test_eager_comparisons_of_scalars_form_a_mask():
    def sum_positive(x):
        return x[np.array([v > 0 for v in x])].sum() + x[[v > 0 for v in x]].sum()

    assert_allclose(grad(sum_positive)(X), 2 * (X > 0))


def test_sort_and_median_of_every_small_size():
    for size in range(1, 20):
        rows = np.random.default_rng(size).integers(0, 9, (8, size)).astype(float)
        rows[0, 0] = np.nan
        with no_grad():
            results = [np.sort(as_array(rows)), np.median(as_array(rows), 1)]
        assert_same_results(results, [np.sort(rows), np.median(rows, 1)])


def test_argsort_is_eager_only():
    assert np.argsort(Vector(X)).tolist() == np.argsort(X).tolist()
    with pytest.raises(TraceError):
        jit(lambda x: np.argsort(x))(X)


def fill_arrays(x):
    squares = np.zeros(3)
    total = np.ones(3)
    matrix = np.eye(3)
    for i in range(3):
        if x[i] > 0:
            squares[i] = x[i] ** 2
        matrix[i][0] += x[i]
    for _ in range(40):
        total += 0.01 * np.sin(total * x)
    return matrix @ squares @ total


def fill_constants(x):
    matrix = np.zeros((3, 3))
    matrix[0, 1] = 1
    np.fill_diagonal(matrix, 2)
    np.add.at(matrix, (2, 0), 1.0)
    order = np.array(matrix[0], dtype=int)
    return x[order] @ scipy.linalg.expm(matrix) @ np.linalg.eigvalsh(matrix / 2) + matrix.max()


@pytest.mark.parametrize("function", [fill_arrays, fill_constants])
def test_a_new_array_can_be_filled_inside_a_model(function, run):
    value, gradient = run(autograd.value_and_grad(function))(X)
    expected = [(function(X + step) - function(X - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    assert (value, gradient) == (pytest.approx(function(X)), pytest.approx(expected, rel=1e-6))


def test_masks_of_mutable_arrays():
    def compute(x):
        z = np.array(x) * 2
        z[z < 0] = 0
        return z + (z > 0).astype(float) + z[z.argmax()]

    assert_allclose(jit(compute)(X), compute(X))
    with pytest.raises(TraceError, match="depends on the data"):
        jit(lambda x: (z := np.array(x))[z > 0].sum())(X)


def add_in_place(x):
    total = X.copy()
    total += x
    return total


def assign_item(matrix):
    matrix[0, 0] = 1.0


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, M: np.linalg.eigh(M @ M.T), "linalg.eigh is not supported"),
        (lambda x, M: np.linalg.inv(0 * M[:, :2]), "singular"),
        (lambda x, M: np.nan_to_num(x), "nan_to_num is not supported"),
        (lambda x, M: np.left_shift(x, 1), "left_shift is not supported"),
        (lambda x, M: np.add.accumulate(x), "add.accumulate is not supported"),
        (lambda x, M: np.exp(x, where=X > 0), "where="),
        (lambda x, M: np.sum(x, dtype=int), "dtype="),
        (lambda x, M: np.sum(x, initial=1.0), "initial"),
        (lambda x, M: np.linalg.norm(M, 2), "not ord=2"),
        (lambda x, M: np.pad(x, 1, "mean"), "np.pad on Values"),
        (lambda x, M: np.bitwise_and(x, 1), "only 0 and 1"),
        (lambda x, M: x & x, "only 0 and 1"),
        (lambda x, M: (x > 0) + (x > 1), "ambiguous"),
        (lambda x, M: x @ M, r"shapes \(3,\) and \(2, 3\)"),
        (lambda x, M: M + M.T, r"shapes \(2, 3\) and \(3, 2\)"),
        (lambda x, M: M + [x], "np.concatenate"),
        (lambda x, M: M[:0].max(), "empty"),
        (lambda x, M: x[1.0 * (x > 0)], "may be a mask"),
        (lambda x, M: bool(M > 0), "neither true nor false|ambiguous"),
        (lambda x, M: add_in_place(x), r"a = a \+ x"),
        (lambda x, M: assign_item(M), "immutable"),
    ],
)
def test_anything_else_is_an_error(function, message, run):
    with no_grad(), pytest.raises((TypeError, ValueError), match=message):
        run(function)(Vector(X), as_array(MATRIX))


def test_a_computed_mask_selects_eagerly_and_is_an_error_compiled():
    x = Vector(X)
    assert_allclose(x[x > 0].data, X[X > 0])
    with pytest.raises(TraceError, match="depends on the data"):
        jit(lambda x: x[x > 0])(X)


def test_the_librarys_functions_keep_the_shape():
    assert_allclose(autograd.relu(as_array(TENSOR)).data, np.maximum(TENSOR, 0))
    assert_allclose(autograd.exp(MATRIX).data, np.exp(MATRIX))


def test_gradients_of_broadcasts_and_products_of_larger_arrays(run):
    def compute_loss(a, b, c):
        return np.tanh(a @ b + c[:, 1:2]).sum()

    a, b, c = np.random.default_rng(2).normal(size=(3, 9, 9))
    gradients = run(grad(compute_loss, (0, 1, 2)))(as_array(a), b, c)
    slope = 1 - np.tanh(a @ b + c[:, 1:2]) ** 2
    assert_same_results(gradients, [slope @ b.T, a.T @ slope, np.outer(slope.sum(1), np.eye(9)[1])])
