"""Traced `grad` through gathers, segment reductions and broadcasts, against eager code."""

import numpy as np
import pytest

import autograd as ag
from autograd.extend import (
    Index,
    Table,
    compile_rows,
    gather,
    map_rows,
    mean_over_rows,
    segment_reduce,
    sum_over_rows,
)

RNG = np.random.default_rng(0)
FEED = {
    "x": Table(RNG.normal(size=(5, 2)), "nodes"),
    "source": Index([0, 1, 2, 2, 4, 3], "edges", "nodes", 5),
    "target": Index([1, 0, 1, 3, 3, 1], "edges", "nodes", 5),
}


def compute_energy(states, feed, reduction):
    ends = gather(states, feed["source"]), gather(states, feed["target"])
    messages = map_rows("edges", lambda a, b: (a - 2 * b).sin() * a[0], *ends)
    incoming = segment_reduce(messages, feed["target"], reduction, 2)
    context = sum_over_rows(states, "nodes", 2).tanh()  # which is broadcast to every node
    return mean_over_rows(map_rows("nodes", lambda h, x: ag.dot(h + x, context), incoming, states))


@pytest.mark.parametrize("reduction", ["sum", "mean", "max", "min"])
def test_the_gradient_by_each_rows_state(reduction):
    def compute_eagerly(flat):
        return compute_energy([flat[k : k + 2] for k in range(0, 10, 2)], FEED, reduction)

    def compute_traced(feed):
        return [ag.grad(lambda row: compute_energy([row], feed, reduction))(feed["x"][0])]

    expected = ag.grad(compute_eagerly)(FEED["x"].array.ravel())
    np.testing.assert_allclose(compile_rows(compute_traced, "nodes")(FEED).ravel(), expected, 1e-12)


@pytest.mark.parametrize("differentiate", [ag.grad, lambda f: ag.grad(ag.grad(f))])
def test_the_gradient_by_a_number_that_every_row_uses(differentiate):
    def compute_derivative(feed):
        def compute(scale):
            states = map_rows("nodes", lambda x: (scale * x).tanh() + scale, feed["x"])
            return compute_energy(states, feed, "mean")

        return differentiate(compute)(0.7)

    expected = ag.Vector([compute_derivative(FEED)]).data
    np.testing.assert_allclose(compile_rows(compute_derivative, None)(FEED), expected[0], 1e-12)
