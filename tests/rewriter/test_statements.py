"""Branches, exceptions and side effects under a traced condition."""

import contextlib
import dataclasses
import heapq
import math

import numpy as np
import pytest

import autograd as ag
import nn
from autograd import TraceError, Value, jit
from autograd.extend import DataError

NUMBERS = [-3.0, -1.0, 0.0, 0.5, 1.0, 2.0, 7.0]


def huber(x):
    if abs(x) <= 1:
        return 0.5 * x * x
    return abs(x) - 0.5


def nested_returns(x):
    y = 1
    if x > 0:
        if x > 1:
            return [x, 2]
        y = 5
    elif x == 0:
        y += 1
    elif x < -2:
        return [0, 0]
    return [y, -y]


def append_in_both_arms(x):
    results = [0]
    alias = results
    if x > 0:
        results.append(x)
    else:
        alias += [7]
    return results


def mutate_containers(x):
    counts, totals, cells = [0, 0, 0], {"a": 1.0}, np.zeros(2, object)
    counts[int(x) % 3] += 1
    if x > 0:
        totals["a"] *= x
        cells[1] = x
    return [*counts, totals["a"], *cells]


def mutate_a_list_built_in_a_branch(x):
    if x > 0:
        items = []
        for k in range(2):
            items.append(k * x)
    else:
        items = [1, 2]
    items.append(3)
    return items


@dataclasses.dataclass
class Point:
    x: float
    y: float

    def __rmul__(self, factor):
        return Point(factor * self.x, max(factor, self.y))

    @property
    def radius(self):
        return math.hypot(self.x, self.y) if self.x else 0


class Account:
    def __init__(self, balance):
        self.__balance = balance if balance > 0 else 0

    def __call__(self, amount):
        if amount <= self.__balance:
            self.__balance -= amount
        return self.__balance


def use_objects(x):
    point = Point(x, 1) if x > 0 else Point(0, x)
    return [point.radius, (2 * point).y, (x, 1) == (1, 1), Account(x)(1)]


def update_a_closure(x):
    total = 0

    def add(amount):
        nonlocal total
        if amount > 0:
            total += amount

    add(x)
    if x < 2:
        add(1 - x)
    return total


def catch_a_domain_error(x):
    try:
        return math.log(x)
    except TypeError:
        return 0.0
    except ValueError:
        return -1.0


def catch_a_division(x):
    try:
        y = 1 / x
    except ZeroDivisionError:
        y = 99
    else:
        y += 1
    return y


def _validate(x):
    if x < 0:
        raise KeyError(x)
    assert x < 5
    return x


def catch_from_a_callee(x):
    progress = 0
    try:
        try:
            progress = 1
            progress = 2 + _validate(x)
        except AssertionError:
            raise IndexError from None
    except LookupError:
        progress *= 10
    finally:
        x = 0
    return progress + x


def return_inside_no_grad(x):
    with ag.no_grad():
        if x > 0:
            return x
    return -x


def search_a_short_loop(x):
    for k, bound in enumerate([-2, 0, 1.5]):  # noqa: B007
        if bound == 0:
            continue
        if x < bound:
            break
    else:
        k = -1
    return k


def _generate_powers(x):
    for k in range(3):
        yield x**k if x > 0 else 0


def use_a_generator(x):
    return sum(_generate_powers(x)) if x < 5 else -1


def match_patterns(x):
    match x > 0, x:
        case True, 1 | 2:
            return 10
        case True, _ if x < 5:
            return 20
        case False, 0:
            return 30
    return 40


@ag.no_grad()
def decorated(x):
    return x if x > 0 else 0


PROGRAMS = [
    *(huber, nested_returns, append_in_both_arms, mutate_containers, use_objects),
    *(mutate_a_list_built_in_a_branch, update_a_closure, catch_a_domain_error, catch_a_division),
    match_patterns,
    *(catch_from_a_callee, return_inside_no_grad, search_a_short_loop, use_a_generator, decorated),
]


@pytest.mark.parametrize("function", PROGRAMS)
def test_a_program_matches_python(function, assert_matches_python):
    assert_matches_python(function, NUMBERS)


def test_an_early_return_has_the_gradient_of_its_branch(differentiate):
    assert differentiate(huber, 0.5) == (0.125, [0.5])
    assert differentiate(huber, -3.0) == (2.5, [-1.0])


class OutOfRange(Exception):
    def __init__(self, number, limit):
        super().__init__(f"too large for {limit}")
        self.limit = limit


def check_in_branches(x):
    if x > 0:
        assert x != 1, f"{x:.2f} is not allowed"
        ag.require(x != 2, x, "neither is {:g}")
        if x == 3:
            raise OutOfRange(x, limit=2)
        return nn.cross_entropy([0.0] * 5, x)
    return 0


@pytest.mark.parametrize(
    ("number", "error_type", "message"),
    [
        (1, AssertionError, "1.00 is not allowed"),
        (2, DataError, "neither is 2"),
        (3, OutOfRange, "too large for 2"),
        (9, DataError, "9"),
    ],
)
def test_a_check_counts_only_in_the_rows_that_reach_it(number, error_type, message):
    function = jit(check_in_branches)
    np.testing.assert_allclose(function.map([-1, -2, -3, 4]), [0, 0, 0, math.log(5)])
    with pytest.raises(error_type, match=f"row 1 .*{message}"):
        function.map([-1, number])
    with pytest.raises(error_type, match=message):
        function(number)


def test_a_fixed_point_in_a_branch_need_not_converge_in_other_rows():
    solve = jit(lambda a: ag.fixed_point(lambda x: a * x + 1, 0.0) if abs(a) < 1 else -1.0)
    np.testing.assert_allclose(solve.map([0.5, 3.0]), [2, -1])


def test_a_layer_branches_in_its_forward_method(compiled):
    class Gate(nn.Linear):
        def forward(self, x):
            return super().forward(x)[0] if x[0] > 0 else math.exp(x[0])

    gate = Gate(1, 1)
    gate.weight.data, gate.bias.data = 2.0, 1.0
    assert nn.predict(gate, [[3.0], [0.0]], compiled=compiled).tolist() == [7, 1]
    assert gate([Value(0.0)]).data == 1


def print_in_a_branch(x):
    if x > 0:
        print("positive")


def append_in_one_arm(x):
    items = []
    if x > 0:
        items.append(x)
    return sum(items)


def write_through_a_chosen_alias(x):
    a, b = [1], [2]
    chosen = a if x > 0 else b
    chosen[0] = 5
    return a[0]


def write_to_a_chosen_row(x):
    rows = [[1], [2]]
    row = rows[x]
    rows[1][0] = 5
    return row[0]


def read_a_variable_of_one_arm(x):
    if x > 0:
        y = 1
    try:
        return y
    except Exception:
        return 0


def advance_an_iterator(x):
    numbers = iter([1, 2])
    if x > 0:
        next(numbers)
    return next(numbers)


def call_an_impure_function(x):
    heap = [1]
    if x > 0:
        heapq.heappush(heap, 0)
    return heap[0]


def recurse(x):
    return 1 if x <= 1 else x * recurse(x - 1)


def skip_a_finally_block(x):
    items = [0]
    try:
        if x > 0:
            return items
    finally:
        items[0] = 1
    return items


def suppress_an_error(x):
    y = 0
    with contextlib.suppress(ValueError):
        y = math.log(x)
    return y


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (print_in_a_branch, r"print\(\) may have a side effect"),
        (append_in_one_arm, "length 1 and a list of length 0"),
        (write_through_a_chosen_alias, "alias"),
        (write_to_a_chosen_row, "alias"),
        (read_a_variable_of_one_arm, "`y` is one of a number and no value"),
        (advance_an_iterator, "iterator"),
        (call_an_impure_function, "heappush"),
        (recurse, "recursion"),
        (skip_a_finally_block, "finally"),
        (suppress_an_error, "with"),
    ],
)
def test_an_effect_that_cannot_be_merged_raises(function, message):
    with pytest.raises(TraceError, match=message):
        jit(function)(1.0)


def _gelu(x):
    return 0.5 * x * (1 + math.erf(x / math.sqrt(2)))


def test_an_op_made_of_ordinary_python_is_native_and_keeps_its_own_slopes():
    gelu = ag.Op("my_gelu", _gelu, lambda x: 1.0 if x > 0 else 0.25)
    assert "my_gelu" not in jit(lambda v: gelu(v)).program([0.0, 0.0])
    x = ag.Vector([-1.0, 2.0])
    y = jit(lambda v: ag.sum(gelu(v)))(x)
    y.backward()
    assert (y.data, x.grad.tolist()) == (pytest.approx(_gelu(-1) + _gelu(2)), [0.25, 1])


def test_any_other_op_is_called_back_only_in_the_rows_that_reach_it():
    gamma = ag.Op("gamma", math.gamma, lambda x: 0.0)
    function = jit(lambda x: gamma(x) if x > 0 else 0.0)
    assert function.map([-1.0, 0.0, 4.0]).tolist() == [0, 0, 6]
