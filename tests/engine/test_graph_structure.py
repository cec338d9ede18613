"""What one op costs and records: its objects, its source line, and the lectures' attributes."""

import copy
import gc
import inspect
import pickle
import sys
import weakref

import numpy as np
import pytest

import autograd as ag
import nn
from autograd import Value, Vector
from autograd.compiler.pipeline import TracedGraph
from autograd.core.graph import sort_nodes
from autograd.extend import Table, map_rows


@pytest.fixture
def without_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def count_python_events(function):
    """How many lines of Python `function()` executes, in all that it calls."""
    events = []

    def record_event(frame, event, argument):
        events.append(event)
        return record_event

    previous = sys.gettrace()
    sys.settrace(record_event)
    try:
        function()
    finally:
        sys.settrace(previous)
    return len(events)


def test_a_scalar_op_allocates_one_container(without_collector):
    x = y = Value(1.0)
    before = gc.get_count()[0]
    for _ in range(1000):
        y = y * x
    assert 1000 <= gc.get_count()[0] - before < 1020


@pytest.mark.parametrize(
    "build", [lambda: Value(1.0) * 2 + 1, lambda: ag.sum((Vector([1.0, 2.0]) * 2).tanh()[:1])]
)
def test_a_graph_is_freed_without_the_collector(build, without_collector):
    y = build()
    y.backward()
    references = [weakref.ref(y), weakref.ref(y.inputs[0])]
    del y
    assert [reference() for reference in references] == [None, None]


def test_a_cycle_through_a_users_op_is_collected():
    def build_cycle():
        results = []
        results.append(ag.Op("keep", abs, lambda x: len(results))(Value(1.0)) * 2 + 1)
        return weakref.ref(results[0])

    reference = build_cycle()
    gc.collect()
    assert reference() is None


def test_a_vector_op_is_one_node_whose_elements_look_like_scalar_ops():
    a, b = Vector([1.0, 2.0, 3.0]), Value(5.0)
    product = a * b
    total = ag.sum(product[1:])
    assert len(sort_nodes([total])) == 4
    total.backward()
    element = product[2]
    assert element is product[1:][1] is total.inputs[1]
    assert (element.op.name, element.inputs, element.slopes) == ("multiply", (a[2], b), (5, 3))
    assert (product.grad.tolist(), a.grad.tolist(), b.grad) == ([0, 1, 1], [0, 5, 5], 5)


def test_a_vector_op_differentiates_the_data_that_it_read():
    a = Vector([3.0, 4.0])
    y = ag.dot(a * a, a)
    a[0].data = 100.0
    y.backward()
    assert a.grad.tolist() == [27, 48]
    assert (a + 0).data.tolist() == [100, 4]


@pytest.mark.parametrize("differentiated", [False, True])
def test_tracing_vector_ops_does_no_python_work_for_each_element(differentiated):
    def compute(x):
        half = len(x) // 2
        hidden = ag.where(x > 0, x, 0.1 * x)[:half] * nn.softmax(x)[half:]
        return ag.logsumexp(hidden) + ag.dot(x, x) + ag.norm(x)

    def count_events(width):
        function = ag.grad(compute) if differentiated else lambda x: Vector([compute(x)])
        feed = {"x": Table(np.zeros((1, width)), "rows")}
        return count_python_events(
            lambda: TracedGraph(lambda feed: map_rows("rows", function, feed["x"])[0], feed, "rows")
        )

    count_events(100)  # which fills the caches
    assert count_events(20_000) < count_events(100) + 500


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_deep_graph_of_vectors_is_copied_whole(clone):
    x = y = Vector([1.0, 2.0])
    x[0].name = "first"
    for _ in range(2000):
        y = y + x[::-1]
    x_copy, total = clone((x, ag.sum(y)))
    total.backward()
    assert (total.data, x_copy.grad.tolist(), x_copy[0].name) == (6003, [2001, 2001], "first")
    assert not x.grad.any()


def test_the_source_is_the_users_function_and_line():
    def normalize(x):
        squares = [xi * xi for xi in x]
        return squares[0], nn.softmax(x)[1], inspect.currentframe().f_lineno

    square, probability, line = normalize(Vector([1.0, 2.0]))
    assert (square.source.function, square.source.line) == ("normalize", line - 1)
    assert (probability.source.function, probability.source.line) == ("normalize", line)
    assert square.source.filename == __file__


def test_each_call_has_a_record_of_its_own_and_no_frame_is_kept(without_collector):
    class Local:
        pass

    def double(x):
        local = Local()
        return x + x, weakref.ref(local)

    (a, reference), (b, _) = double(Value(1.0)), double(Value(1.0))
    assert a.source.call is not b.source.call
    assert a.source.call.parent is b.source.call.parent
    assert reference() is None


def test_the_source_is_found_under_a_debugger():
    results = []
    assert count_python_events(lambda: results.append(Value(1.0) * 2 + 1))
    assert results[0].source.function == "<lambda>"


def test_the_attributes_of_micrograds_lectures():
    a, b = Value(2.0, label="a"), Value(-3.0, label="b")
    product = a * b
    product.label = "product"
    y = (product + 7).tanh()
    assert (a.label, product.name, y.label) == ("a", "product", "")
    assert (product._prev, product._op, a._prev, a._op, y._op) == ({a, b}, "*", set(), "", "tanh")
    product.grad = 2.0
    product._backward()
    a._backward()
    assert (a.grad, b.grad, y.grad) == (-6, 4, 0)


@pytest.mark.parametrize("layer", [nn.Linear(2, 2), lambda x: x * x[0], ag.jit(lambda x: x * x[0])])
def test_backward_of_one_element_passes_only_its_own_gradient(layer):
    x = Vector([2.0, 3.0])
    y = layer(x)
    y.grad = [10.0, 1.0]
    y[1]._backward()
    np.testing.assert_allclose(x.grad, ag.jacobian(layer)(x)[1].data)


def test_children_passed_to_the_constructor_are_rejected():
    with pytest.raises(TypeError, match=r"Op\(name"):
        Value(1.0, (Value(2.0),))
