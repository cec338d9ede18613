"""Conditions, built-in functions, `math` and lookups return what they do on floats."""

import bisect
import functools
import math
from collections import namedtuple

import numpy as np
import pytest

import autograd as ag
import nn
from autograd import TraceError, Value, jit

NUMBERS = [-2.5, -1.0, -0.5, 0.0, 0.15, 0.5, 1.0, 1.5, 2.0, 2.675, 6.0]
Pair = namedtuple("Pair", "low high")
EXPRESSIONS = {
    "conditional": lambda x: x if x > 0 else 0.1 * x,
    "and-or": lambda x: [x and 3, x or 3, x > 0 and x < 2, not x, (x > 1 or x < 0) * 2],
    "chained": lambda x: [0 < x < 2, -1 <= x <= 1 != x],
    "max-min": lambda x: [max(x, 0), min(1, x, -x), max([x, 1], key=abs), max([], default=x)],
    "argmax": lambda x: max(range(3), key=lambda k: [x, 1, -x][k]),
    "long max": lambda x: [max(x * k % 3 for k in range(12)), min([x - k for k in range(12)])],
    "max of NaN": lambda x: [max(0.0, x * math.nan), max([0, *[x * math.nan] * 9, x])],
    "any-all": lambda x: [any(x > k for k in (1, 2)), all([x, x > -1]), any([0, x])],
    "lazy all": lambda x: all(y > 0 and math.log(y) < 1 for y in (x, x + 1)),
    "filtered sum": lambda x: sum(math.sqrt(y) for y in (x, 1 - x, 4) if y > 0),
    "filtered len": lambda x: len([y for y in (x, -x, 1) if y > 0.2]),
    "rounding": lambda x: [round(x), int(x), math.floor(x), math.ceil(x), math.trunc(x)],
    "digits": lambda x: [round(x, 1), round(x, 2), round(x, 0)],
    "conversions": lambda x: [float(x), bool(x), float(x > 0), *divmod(x, 0.75), pow(x, 2)],
    "isinstance": lambda x: [isinstance(x, float), isinstance(x, str), type(x) is float],
    "sorted": lambda x: [*sorted([x, 1, -x]), *sorted([x, 1, -x], key=abs, reverse=True)],
    "higher order": lambda x: [*map(math.tanh, [x, 1]), functools.reduce(max, [x, 0, -x])],
    "math": lambda x: [math.exp(x), math.erf(x), math.atan2(x, 2), math.hypot(x, 1, 2)],
    "more math": lambda x: [math.fabs(x), math.log(x + 3, 2), math.pow(2, x), math.fsum([x, 1])],
    "math predicates": lambda x: [math.isclose(x, 0.5), math.isnan(x), math.isfinite(x)],
    "guarded log": lambda x: math.log(x) if x > 0 else 0,
    "list": lambda x: [10, 20, 30, 40, 50, 60, 70][int(x)],
    "rows": lambda x: [[1, 2], [3, x]][x > 0],
    "array": lambda x: [np.arange(7.0)[int(x)], np.eye(7)[int(x), 1], np.eye(7)[2, int(x)]],
    "tuples": lambda x: (Pair(x, 1) if x < 1 else Pair(1, x)).high,
    "get": lambda x: {0: 1.0, 1: 10.0, "other": 3}.get(x, -1.0),
    "tuple key": lambda x: {(0, 1): 5, (1, 1): 7}.get((x, 1), 0),
    "named tuples": lambda x: [{(0, 1): 5}.get(Pair(x, 1), 0), *min(Pair(x, 1), Pair(0, 2))],
    "dict of rows": lambda x: {True: [1, x], False: [2, 3]}[x > 0],
    "in": lambda x: [x in {0, 6}, x not in [1, 2], x in range(0, 9, 2), 1 in (x, -x), x in {2: 0}],
    "tuple order": lambda x: [*min((x, 1), (0.5, 2), (x, 0)), sorted([(x, 1), (0, 2)])[0][1]],
    "index": lambda x: [x, 1.0, -x].index(max(x, 1.0, -x)),
    "bisect": lambda x: [bisect.bisect([0, 1, 2], x), bisect.bisect_left([0, 1, 2], x)],
    "NumPy": lambda x: np.max([x, 1.0]) + np.arange(3.0)[[int(x) % 3, 0]].sum(),
    "is": lambda x: (x > 0) is True,
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_an_expression_matches_python(name, assert_matches_python):
    assert_matches_python(EXPRESSIONS[name], NUMBERS)


@pytest.mark.parametrize(
    ("function", "bad_input", "error_type", "message"),
    [
        (lambda x: [1, 2][x], 2, IndexError, "index 2 is out of range"),
        (lambda x: [1, 2][x], 0.5, TypeError, "must be an integer"),
        (lambda x: {1: 3}[x], 7, KeyError, "no key 7"),
        (lambda x: math.log(x), -3, ValueError, "log of -3"),
        (lambda x: math.exp(x), 710, OverflowError, "exp of 710"),
        (lambda x: int(x * 1e308), 10, OverflowError, "infinity"),
    ],
)
def test_an_error_names_the_row_and_the_line(
    function, bad_input, error_type, message, map_function
):
    with pytest.raises(error_type, match=f"row 2 .*{message}") as caught:
        map_function(function, [1, 1, bad_input])
    assert function.__code__.co_firstlineno - 1 in [entry.lineno for entry in caught.traceback]


@pytest.mark.parametrize("wrap", [lambda function: function, jit], ids=["eager", "compiled"])
def test_gradients_follow_the_chosen_operand(wrap):
    def function(v):
        ties = max(v[0], v[1]) + max([v[2], *[v[1]] * 9]) + float(v[0]) + v[1].data * v[2]
        return ties + (math.sqrt(v[3]) if v[3] > 0 else 0.0) + [v[0], v[3]][v[0] > 0]

    assert wrap(ag.grad(function))([2.0, 2.0, 2.0, 0.0]).tolist() == [2, 0, 3, 1]


def test_a_lookup_in_a_list_of_weights_is_one_take():
    table = [[Value(float(row + column)) for column in range(4)] for row in range(300)]
    lookup = jit(lambda token: sum(table[token]))
    lookup.mean([7, 299, 7, -1]).backward()
    assert (table[7][0].grad, table[299][3].grad, table[8][0].grad) == (0.5, 0.5, 0)
    assert "× 300]" not in lookup.program(0.0) and "× 1200]" not in lookup.program(0.0)


def test_a_loss_looks_up_its_class_weight(compiled):
    w = Value(0.0)
    options = {"optimizer": nn.SGD([w], lr=0.0), "epochs": 1, "compiled": compiled}
    history = nn.fit(
        lambda x: w, [0, 0, 0], [0, 1, 2], loss=lambda p, y: p + {1: 10.0}.get(y, 1.0), **options
    )
    assert history.loss == [4.0]


REFUSED = {
    "lengths": (lambda x: [1] if x > 0 else [1, 2], "list of length 1 and a list of length 2"),
    "None": (lambda x: x if x > 0 else None, "a number and None"),
    "functions": (lambda x: [math.sin, math.cos][x](x), "chooses between"),
    "filter": (lambda x: [y for y in (x, 1) if y > 0], "branch on"),
    "set": (lambda x: len({x, 1}), "dict or a set"),
    "string": (lambda x: len(f"{x}"), "string"),
    "repetition": (lambda x: [1.0] * int(x), "length"),
    "bits": (lambda x: int(x) & 2, "conditions"),
    "int or float": (lambda x: isinstance(int(x), float), "int from a float"),
    "gradient": (lambda x: x.grad, r"\.grad"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_compile_raises_at_the_users_line(name):
    function, message = REFUSED[name]
    with pytest.raises(TraceError, match=message) as caught:
        jit(function)(1.0)
    assert function.__code__.co_firstlineno - 1 in [entry.lineno for entry in caught.traceback]
