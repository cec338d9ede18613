"""`jit` as a method, and inside other compiled or differentiated functions."""

import copy
import gc
import pickle
import weakref

import pytest

import nn
from autograd import Value, grad, jit


class Line(nn.Module):
    def __init__(self, slope):
        self.slope, self.weight = slope, Value(1.0)

    @jit
    def forward(self, x):
        return self.slope * self.weight * x


def test_a_method_is_compiled_for_each_instance_and_is_freed_with_it():
    a, b = Line(2.0), Line(3.0)
    assert (a(1.0).data, b(1.0).data, a.forward.map([2.0]).tolist()) == (2, 3, [4])
    assert a.forward is a.forward
    a.slope = 5.0
    assert a(1.0).data == jit(a)(1.0).data == 5
    reference = weakref.ref(b)
    del b
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_does_not_use_the_original_s_method(duplicate):
    line = Line(2.0)
    line(1.0)
    other = duplicate(line)
    other.slope = 7.0
    assert (line(1.0).data, other(1.0).data) == (2, 7)


def test_lists_are_vectors_in_an_inner_call_too():
    inner = jit(lambda x, by: [x, *(2 * by)])

    def outer(x):
        return inner(x, by=[x]) + inner(x, by=[1])

    assert outer(3.0).tolist() == jit(outer)(3.0).tolist() == [6, 8]


def test_an_inner_mean_of_one_row_does_not_average_the_outer_rows():
    square = jit(lambda x: x * x)
    assert jit(lambda x: square.mean([x])).map([1, 2, 3]).tolist() == [1, 4, 9]


def test_grad_passes_through_map():
    square = jit(lambda x: x * x)
    assert grad(lambda x: sum(square.map([x, 2 * x])))(1.0) == 10
