"""The vectorized math functions, against mpmath, NumPy and IEEE 754's special cases."""

import functools
import itertools

import mpmath
import numpy as np
import pytest

import autograd
from autograd import Value, jit
from autograd.core import ops

REFERENCES = {
    name: getattr(mpmath, name)
    for name in (
        *("exp", "expm1", "log", "log10", "log1p", "sqrt", "erf", "erfc"),
        *("sin", "cos", "tan", "asin", "acos", "atan"),
        *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    )
} | {
    "log2": lambda x: mpmath.log(x, 2),
    "cbrt": lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)),
    "sigmoid": lambda x: 1 / (1 + mpmath.exp(-x)),
    "softplus": lambda x: mpmath.log1p(mpmath.exp(x)),
    "silu": lambda x: x / (1 + mpmath.exp(-x)),
    "gelu": lambda x: x * mpmath.ncdf(x),
    "elu": lambda x: mpmath.expm1(x) if x < 0 else x,
}
EXPONENTIALS = "exp expm1 erf erfc sinh cosh tanh sigmoid softplus silu gelu elu"
MAX_MAGNITUDE = dict.fromkeys(EXPONENTIALS.split(), 1e4) | {"asin": 1, "acos": 1, "atanh": 1}
EXPONENTS = [-4, -2.5, -1.5, -1, -0.5, 0, 0.5, 1.5, 2, 2.5, 3, 4, 7, 0.3]
CASES = [*REFERENCES, *EXPONENTS]
SPECIAL_VALUES = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 2.0**100, -(2.0**100)]
DTYPES = ["float32", "float64"]


def get_function(case):
    if not isinstance(case, str):
        return lambda x: x**case
    return getattr(autograd, case, None) or ops.OPS[case]


def split_precision(numbers):
    """mpmath numbers as two float arrays, whose exact sum has twice the precision."""
    high = np.array([float(y) for y in numbers])
    return high, np.array([float(mpmath.fsub(y, float(y), prec=120)) for y in numbers])


@functools.cache
def compute_reference(case, dtype):
    """Points near zero, in the tails, at the limits of the range and near multiples of π/2."""
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    lowest, highest = np.log(float(limits.smallest_subnormal)), np.log(float(limits.max))
    magnitudes = [
        rng.uniform(0, 3, 150),
        rng.uniform(0, 40, 60),
        np.exp(rng.uniform(lowest, highest, 60)),
        np.exp(rng.uniform(-20, 16, 60)),
        1 + np.geomspace(1e-16, 0.1, 15) * [[1], [-1]],
        np.linspace(0.97 * highest, -1.01 * lowest, 30),
        highest + np.linspace(-0.5, 1, 16),
        np.pi / 2 * np.array([1, 2, 3, 29, 161, 11 * 113, 103993, 204551, 2**20, 2**30]),
    ]
    x = np.concatenate(magnitudes, axis=None).astype(dtype)
    x = x[(x > 0) & (x < MAX_MAGNITUDE.get(case, np.inf))]
    x = np.concatenate([x, -x])
    reference = REFERENCES.get(case, lambda x: x ** mpmath.mpf(float(np.dtype(dtype).type(case))))
    with mpmath.workprec(120):
        expected = [reference(mpmath.mpf(float(point))) for point in x]
    is_real = [isinstance(y, mpmath.mpf) and mpmath.isfinite(y) for y in expected]
    return x[is_real], split_precision(list(itertools.compress(expected, is_real)))


def compute_ulp_errors(results, expected, dtype):
    """The error of each result, which is 0 where it overflows as `expected` does."""
    high, low = expected
    with np.errstate(all="ignore"):
        rounded = high.astype(dtype)
        ulp = np.spacing(np.abs(np.nextafter(rounded, 0))).astype(float)
        return np.where(
            np.isinf(rounded) & (results == rounded), 0, abs(results - high - low) / ulp
        )


def assert_same_special_values(results, expected, rtol):
    np.testing.assert_allclose(results, expected, rtol=rtol)
    is_zero = expected == 0
    np.testing.assert_array_equal(np.signbit(results[is_zero]), np.signbit(expected[is_zero]))


def compile_side_by_side(cases, dtype):
    """One program that applies each case to its own argument, which compiles faster than many."""
    functions = list(map(get_function, cases))
    return jit(lambda *columns: tuple(f(x) for f, x in zip(functions, columns)), dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_unary_ops_are_within_4_ulp(dtype, cpu_level):
    references = [compute_reference(case, dtype) for case in CASES]
    row_count = max(len(x) for x, _ in references)
    columns = [np.resize(x, row_count) for x, _ in references]
    results = compile_side_by_side(CASES, dtype).map(*columns)
    for case, (x, expected), result in zip(CASES, references, results, strict=True):
        errors = compute_ulp_errors(result[: len(x)], expected, dtype)
        assert np.max(errors) <= 4, f"{case} at {x[np.argmax(errors)]!r}"


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["atan2", "hypot"])
def test_binary_ops_are_within_4_ulp(name, dtype, cpu_level):
    rng, limit = np.random.default_rng(0), np.log(float(np.finfo(dtype).max)) - 3
    scales = np.exp(rng.uniform(-limit, limit, (2, 400)))
    scales[1, :300] = scales[0, :300]
    a, b = (rng.normal(size=(2, 400)) * scales).astype(dtype)
    with mpmath.workprec(120):
        expected = split_precision(list(map(getattr(mpmath, name), a.tolist(), b.tolist())))
    assert compute_ulp_errors(jit(ops.OPS[name], dtype).map(a, b), expected, dtype).max() <= 4


@pytest.mark.parametrize("dtype", DTYPES)
def test_remainders_equal_numpys_exactly(dtype, cpu_level):
    rng = np.random.default_rng(0)
    b = (rng.normal(size=3000) * 10.0 ** rng.integers(-20, 20, 3000)).astype(dtype)
    quotients = [rng.normal(size=1000) * 1e3, rng.integers(-(2**20), 2**20, 1000)]
    a = (b * np.concatenate([*quotients, rng.normal(size=1000) * 1e12])).astype(dtype)
    results = jit(lambda a, b: (a % b, a // b, ops.fmod(a, b)), dtype).map(a, b)
    np.testing.assert_array_equal(results, (a % b, a // b, np.fmod(a, b)))


@pytest.mark.parametrize(("dtype", "max_exponent"), [("float32", 10), ("float64", 22)])
def test_integer_logarithms_and_roots_are_exact(dtype, max_exponent, cpu_level):
    """`int(math.log10(1000))` would be off by one otherwise."""
    k = np.arange(-max_exponent, max_exponent + 1.0)
    function = jit(lambda a, b, c: (a.log10(), b.log2(), ops.cbrt(c)), dtype)
    np.testing.assert_array_equal(function.map([10.0 ** int(n) for n in k], 2**k, k**3), (k, k, k))


@pytest.mark.parametrize("dtype", DTYPES)
def test_special_values_match_eager(dtype):
    cases = [*CASES, "relu", "leaky_relu"]
    with np.errstate(over="ignore"):
        expected = [[get_function(case)(Value(x)).data for x in SPECIAL_VALUES] for case in cases]
        expected = np.array(expected).astype(dtype)
    compiled = compile_side_by_side(cases, dtype)
    mapped = compiled.map(*[SPECIAL_VALUES] * len(cases))
    called = np.transpose([compiled(*[x] * len(cases)) for x in SPECIAL_VALUES])
    for results in (mapped, called):
        assert_same_special_values(np.array(results, dtype), expected, 1e-5)


@pytest.mark.parametrize(
    "name",
    [
        *("sign", "floor", "ceil", "trunc", "rint", "isnan", "isinf", "isfinite"),
        *("atan2", "hypot", "copysign", "mod", "fmod", "floor_divide"),
    ],
)
def test_special_values_match_numpy(name):
    op, values = ops.OPS[name], [*SPECIAL_VALUES, 0.1, -0.3, 0.5, 1.5, 2.5, -2.5]
    operands = np.array(list(itertools.product(values, repeat=len(op.domain)))).T
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(*operands).astype(float)
    assert_same_special_values(np.array(list(map(op, *operands)), float), expected, 1e-15)
    assert_same_special_values(jit(op).map(*operands), expected, 1e-15)


def test_every_scalar_op_has_native_code():
    from autograd.compiler.llvm.op_lowering import CHEAP_OPS, EXPENSIVE_OPS

    assert set(ops.OPS.values()) - {*CHEAP_OPS, *EXPENSIVE_OPS} == {ops.dot, ops.take}
