"""Values, Vectors and `backward`: what is recorded, and what Python and NumPy may do with it."""

import copy
import math
import operator
import pickle
import threading

import numpy as np
import pytest

import autograd
import nn
from autograd import ParameterArray, Value, Vector
from autograd.extend import as_vector

ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge]
NUMBER_TYPES = [int, float, np.float32, np.float64, np.int64, np.uint8, np.array]


def test_leaves_accumulate_and_inner_nodes_hold_one_pass(run):
    x = Value(2.0)
    inner = x + 1
    y = run(lambda u: 4 * u)(inner)
    y.backward()
    y.backward()
    assert (x.grad, inner.grad, y.grad) == (8, 4, 1)


def test_a_layers_weights_accumulate_too(run):
    layer = nn.Linear(2, 1)
    y = run(layer)([2.0, 3.0])[0]
    y.backward()
    y.backward()
    assert layer.weight.grad.tolist() == [[4, 6]]
    assert layer.bias[0].grad == 2


def test_the_graph_keeps_inputs_in_order_with_repeats():
    a, b = Value(2.0), Value(3.0)
    assert (b - a).inputs == (b, a)
    assert (a * a).inputs == (a, a)
    assert (a.op, a.inputs, (a * a).op.name) == (None, (), "multiply")


def test_a_node_used_along_many_paths_is_swept_once(differentiate):
    def doubled_fifty_times(x):
        for _ in range(50):
            x = x + x
        return x

    assert differentiate(doubled_fifty_times, 1.0) == (2.0**50, [2.0**50])


def test_the_gradient_is_of_what_was_computed(run):
    w = Value(3.0)
    y = run(lambda: w * w)()
    w.data = 10
    y.backward()
    assert w.grad == 6


@pytest.mark.parametrize("write", ["one weight", "the array", "in place", "load"])
def test_the_gradient_of_a_layer_is_of_what_was_computed(run, write):
    layer, x = nn.Linear(1, 1, bias=False), Value(1.0)
    layer.weight.data = [[3.0]]
    y = run(lambda x: layer(layer([x]))[0])(x)
    if write == "one weight":
        layer.weight[0][0].data = 10
    elif write == "the array":
        layer.weight.data = [[10.0]]
    elif write == "in place":
        layer.weight.data[0, 0] = 10
    else:
        layer.load_state_dict({"weight": [[10.0]]})
    y.backward()
    assert (layer.weight[0][0].grad, x.grad) == (6, 9)
    assert layer([1.0])[0].data == 10


def test_a_sum_of_a_million_nodes_goes_backward_prints_and_is_freed():
    x = Value(1.0)
    y = sum([x] * 1_000_000)
    y.backward()
    assert x.grad == 1_000_000
    assert len(repr(y)) < 80
    del y


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_chain_far_past_the_recursion_limit_can_be_copied(clone):
    x = y = Value(1.0)
    for _ in range(20_000):
        y = y + x
    y_copy, x_copy = clone((y, x))
    y_copy.backward()
    assert (y_copy.data, x_copy.grad, x.grad) == (20_001, 20_001, 0)


def test_a_long_chain_compiles():
    def chain(x):
        y = x
        for _ in range(5_000):
            y = y * 0.5 + x
        return y

    assert autograd.jit(autograd.value_and_grad(chain))(1.0) == pytest.approx((2, 2))


@pytest.mark.parametrize("kind", NUMBER_TYPES)
@pytest.mark.parametrize("operation", ARITHMETIC)
def test_any_number_may_stand_on_either_side(kind, operation):
    for result, expected in [
        (operation(kind(3), Value(0.1)), operation(3.0, 0.1)),
        (operation(Value(0.1), kind(3)), operation(0.1, 3.0)),
    ]:
        assert type(result) is Value
        assert type(result.data) is float
        assert result.data == expected


def test_numpy_numbers_in_traced_code_are_doubles(run):
    assert run(lambda x: np.float32(3) * x + np.int64(1) / x)(Value(0.1)).data == pytest.approx(
        10.3, rel=1e-15
    )


@pytest.mark.parametrize("data", ["3", b"3", None, 1j, [1.0], Value(1.0)])
def test_only_real_numbers_become_data(data):
    with pytest.raises(TypeError):
        Value(data)
    with pytest.raises(TypeError):
        Value(1.0).data = data


@pytest.mark.parametrize("cut", [float, int, math.exp, math.sqrt, lambda v: np.array([v], float)])
def test_a_value_never_silently_becomes_a_number(cut):
    with pytest.raises((TypeError, ValueError)) as caught:
        cut(Value(1.0))
    message = f"{caught.value} {caught.value.__cause__}"
    assert "v.exp()" in message
    assert "v.data" in message


def test_numpy_functions_and_object_arrays_keep_the_graph(differentiate):
    def function(a, b):
        return np.exp(a) + np.tanh(np.array([[1.0, 2.0], [3.0, 4.0]]) @ np.array([a, b])).sum()

    value, slopes = differentiate(function, 0.1, -0.2)
    first, second = math.tanh(-0.3), math.tanh(-0.5)
    assert value == pytest.approx(math.exp(0.1) + first + second)
    assert slopes[1] == pytest.approx(2 * (1 - first**2) + 4 * (1 - second**2))


def test_a_value_formats_as_its_number():
    assert f"{Value(math.pi):.3f} {nn.Linear(1, 1).bias[0] * 0 + 2:5.1f}" == "3.142   2.0"


def test_equal_data_does_not_make_values_the_same():
    a, b = Value(1.0), Value(1.0)
    assert a != b
    assert b not in [a]
    assert [a, b].index(b) == 1
    assert len({a, b}) == len({a: 1, b: 2}) == 2
    assert a == 1.0
    assert a != 2
    assert autograd.equal(a, b)


@pytest.mark.parametrize("compare", [*COMPARISONS, autograd.equal])
def test_comparisons_read_the_data(run, compare):
    chooser = run(lambda a, b: autograd.where(compare(a, b), 1.0, 0.0) + 0 * a.detach().tanh())
    reference = operator.eq if compare is autograd.equal else compare
    for a, b in [(1.0, 2.0), (2.0, 2.0), (3.0, 2.0), (1.0, math.nan)]:
        assert chooser(Value(a), Value(b)).data == reference(a, b)


def test_builtin_max_and_min_pick_a_value():
    a, b = Value(1.0), Value(2.0)
    assert max(a, b) is b
    assert min([b, a]) is a


def test_detach_stops_the_gradient(differentiate):
    assert differentiate(lambda x: x * x.detach(), 3.0) == (9, [3])


def test_no_grad_holds_for_one_thread_only():
    x, results = Value(2.0), []
    with autograd.no_grad():
        thread = threading.Thread(target=lambda: results.append(x * x))
        thread.start()
        thread.join()
        assert (x * x).inputs == ()
    assert results[0].inputs == (x, x)


def test_vectors_add_and_scale_where_lists_would_join_and_repeat(run):
    result = run(lambda h: 2 * as_vector(h) + h - np.array([1, 1]))(Vector([1, 2]))
    assert result.data.tolist() == [2, 5]


def test_vectors_of_two_sizes_are_rejected(run):
    with pytest.raises(ValueError, match="sizes 2 and 3"):
        run(lambda a, b: as_vector(a) + b)([1.0, 2.0], [1.0, 2.0, 3.0])


def test_a_weight_is_a_view_of_one_slot():
    array = ParameterArray([[1.0, 2.0], [3.0, 4.0]])
    array[1][0].data -= 1
    (array[1][0] * array[0][1]).backward()
    assert array[1][0] is array[-1][0]
    assert array.data.tolist() == [[1, 2], [2, 4]]
    assert array.grad.tolist() == [[0, 2], [2, 0]]


def test_a_whole_value_indexes_a_list_eagerly():
    assert ["a", "b"][Value(1.0)] == "b"
    with pytest.raises(TypeError, match="must be an integer"):
        ["a", "b"][Value(0.5)]


@pytest.mark.parametrize(
    ("use", "fix"), [(round, r"v\.data"), (lambda v: ~v, "logical_not"), (Value, "Value already")]
)
def test_other_slips_name_their_fix(use, fix):
    with pytest.raises(TypeError, match=fix):
        use(Value(1.0))
