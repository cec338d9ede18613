"""Random programs and shapes, compiled against eager.

The tests run a few. For many: python -m tests.compiler.fuzz 10000 [FIRST_SEED]
"""

import random
import sys

import numpy as np

import autograd as ag
import nn
from autograd import ParameterArray, Value, Vector
from autograd.extend import (
    CompiledTrainingLoop,
    Index,
    Parameters,
    Table,
    affine,
    gather,
    map_rows,
    mean_over_rows,
    segment_reduce,
)
from tests.compiler.loop_helpers import counted_loop, while_loop

WIDTHS = [1, 1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33]
ROW_COUNTS = [1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 129]
HYPOT = ag.Op(
    "hypot", lambda a, b: (1 + a * a + b * b) ** 0.5, lambda a, b: _compute_hypot_partials(a, b)
)

UNARY_FUNCTIONS = [
    *(ag.tanh, ag.sigmoid, ag.softplus, ag.relu, ag.leaky_relu, ag.elu, ag.sin, ag.cos, abs),
    *(nn.softmax, nn.log_softmax),
    lambda v: -v,
    lambda v: v + v[-1],
    lambda v: v.sin() * v.sin()[len(v) // 2],
    lambda v: v.tanh().exp(),
    lambda v: v.sin().expm1(),
    lambda v: (v * v + 0.5).log(),
    lambda v: (v * v).log1p(),
    lambda v: (v * v + 0.1).sqrt(),
    lambda v: v.tanh() ** 3,
    lambda v: (abs(v) + 0.5) ** -1.5,
    lambda v: v * v.detach().cos(),
    lambda v: ag.where(v > 0.1, v.sqrt(), 3 * v),
    lambda v: v / (1 + ag.norm(v)),
    lambda v: v - ag.logsumexp(v),
    lambda v: v - ag.mean(v) + ag.minimum(v),
]
BINARY_FUNCTIONS = [
    *(ag.maximum, ag.minimum, HYPOT),
    lambda a, b: a + b,
    lambda a, b: a - 2 * b,
    lambda a, b: a * b.tanh(),
    lambda a, b: a / (1 + b * b),
    lambda a, b: (1 + a * a) ** b.tanh(),
    lambda a, b: ag.where((a < b + 0.123) | (a > 1.234), a, b),
    lambda a, b: a * ag.dot(a, b).tanh(),
]


def _compute_hypot_partials(a, b):
    return a / HYPOT(a, b), b / HYPOT(a, b)


class Network:
    """A random function from one vector to another, whose steps reuse earlier results."""

    def __init__(self, rng, width, weights, depth=None, is_inner=False, loop_depth=0):
        self.rng, self.weights, self.steps, self.widths = rng, weights, [], [width]
        self.is_inner, self.loop_depth, self.has_fixed_point = is_inner, loop_depth, False
        step_factories = [self.make_unary, self.make_binary, self.make_linear]
        step_factories += [self.make_scalar_neurons, self.make_permutation, self.make_convolution]
        if not is_inner:
            step_factories += [self.make_reductions, self.make_lookup]
            step_factories += [self.make_gradient, self.make_fixed_point]
        if loop_depth < 2 and rng.random() < 0.5:
            step_factories += [self.make_counted_loop, self.make_while_loop]
        for _ in range(rng.randint(1, 6) if depth is None else depth):
            sources = [-1, rng.randrange(len(self.widths))]
            rng.shuffle(sources)
            step, width = rng.choice(step_factories)(*(self.widths[k] for k in sources))
            self.steps.append((step, sources))
            self.widths.append(width)

    def __call__(self, x):
        results = [Vector(x)]
        for step, sources in self.steps:
            results.append(Vector(step(*(results[k] for k in sources))))
        return results[-1]

    def create_array(self, *shape):
        entries = [self.rng.gauss(0, shape[-1] ** -0.5) for _ in range(np.prod(shape))]
        self.weights.append(ParameterArray(np.reshape(entries, shape)))
        return self.weights[-1]

    def create_values(self, count):
        self.weights.append(Vector(self.rng.gauss(0, count**-0.5) for _ in range(count)))
        return self.weights[-1]

    def make_unary(self, width_a, width_b):
        function = self.rng.choice(UNARY_FUNCTIONS)
        return lambda a, b: function(a), width_a

    def make_binary(self, width_a, width_b):
        function, width = self.rng.choice(BINARY_FUNCTIONS), width_a
        constants = [self.rng.random() for _ in range(width)]
        candidates = [None, None, constants, self.create_values(width), self.create_array(width)]
        other = self.rng.choice(candidates)

        def step(a, b):
            return function(a, Vector(other or [b[k % width_b] for k in range(width)]))

        return step, width

    def make_linear(self, width_a, width_b):
        width = self.rng.choice(WIDTHS)
        weight, bias = (
            self.create_array(width, width_a + width_b),
            self.rng.choice([None, self.create_array(width)]),
        )
        return lambda a, b: affine(weight, [*a, *b], bias), width

    def make_scalar_neurons(self, width_a, width_b):
        rows = [self.create_values(width_a + 1) for _ in range(self.rng.choice(WIDTHS[:9]))]
        return lambda a, b: [
            sum(w * x for w, x in zip(row, a)) + row[width_a] for row in rows
        ], len(rows)

    def make_convolution(self, width_a, width_b):
        """One layer over sliding windows, as in a convolution."""
        size, width = self.rng.randint(1, width_a), self.rng.choice(WIDTHS[:6])
        weight, starts = self.create_array(width, size), range(width_a - size + 1)[:5]
        by_rows = self.rng.random() < 0.5

        def layer(x):
            return [ag.dot(row, x) for row in weight] if by_rows else affine(weight, x)

        return lambda a, b: [y for k in starts for y in layer(a[k : k + size])], width * len(starts)

    def make_permutation(self, width_a, width_b):
        order = [self.rng.randrange(width_a + width_b + 1) for _ in range(self.rng.choice(WIDTHS))]
        return lambda a, b: [[*a, *b, 0.25][k] for k in order], len(order)

    def make_reductions(self, width_a, width_b):
        combine = self.rng.choice([sum, ag.sum, ag.mean, ag.maximum])
        ends = [self.rng.randint(1, width_a + width_b) for _ in range(self.rng.choice(WIDTHS[:8]))]
        return lambda a, b: [combine([*a, *b][:end]) for end in ends], len(ends)

    def make_lookup(self, width_a, width_b):
        width = self.rng.choice(WIDTHS[:8])
        table = self.create_array(4, width)

        def step(a, b):
            index = ag.floor(1.9 * a[0].tanh() + 2.0123)
            return [*ag.take(table, index), ag.take([b[k % width_b] for k in range(4)], index)]

        return step, width + 1

    def make_gradient(self, width_a, width_b):
        inner = Network(self.rng, width_a, self.weights, 2, True, self.loop_depth)
        return lambda a, b: ag.grad(lambda x: ag.sum(inner(x).tanh()))(a).tanh(), width_a

    def make_fixed_point(self, width_a, width_b):
        weight, self.has_fixed_point = self.create_array(width_a, width_a), True
        weight.data *= 0.3 / np.linalg.norm(weight.data, 2)
        return lambda a, b: ag.fixed_point(
            lambda z: (affine(weight, z) + a).tanh(), a, 1e-14
        ), width_a

    def make_body(self, width):
        depth = self.rng.randint(1, 3)
        is_inner = self.is_inner or self.rng.random() < 0.7
        body = Network(self.rng, width, self.weights, depth, is_inner, self.loop_depth + 1)
        self.has_fixed_point |= body.has_fixed_point
        return body

    def make_counted_loop(self, width_a, width_b):
        """A recurrence that reads a sequence, its counter and a vector from outside."""
        length, input_width = self.rng.randint(2, 5), self.rng.randint(0, 2)
        body, output_width = self.make_body(width_a + input_width + width_b), self.rng.randint(0, 3)
        sequence = [self.rng.randrange(width_b) for _ in range(length * input_width)]
        uses_state = not output_width or self.rng.random() < 0.7
        uses_scan = body.has_fixed_point or self.rng.random() < 0.5  # which can unroll

        def run(a, b):
            def step(index, state, x):
                y = body([*state, *x, *b]).tanh()
                output = [y[-k % len(y)] for k in range(output_width)]
                return [y[k % len(y)] + 0.1 * index for k in range(width_a)], output

            inputs = Vector([b[k] for k in sequence])
            if uses_scan:
                slices = [inputs[k * input_width :][:input_width] for k in range(length)]
                state, rows = ag.scan(lambda y, x: step(x[0], y, x[1]), a, (range(length), slices))
                outputs = rows.flatten()
            else:
                state, outputs = counted_loop(step, a, length, inputs)
            return [*(state if uses_state else []), *outputs]

        return run, width_a * uses_state + length * output_width

    def make_while_loop(self, width_a, width_b):
        """A recurrence whose iteration count, from 0 to 4, differs between rows."""
        body = self.make_body(width_a + width_b)
        while body.has_fixed_point:
            body = self.make_body(width_a + width_b)

        def run(a, b):
            def step(state):
                y = body([*state[1:], *b]).tanh()
                budget = state[0] - 1 - 0.2 * y[0] ** 2
                return [budget, *[y[k % len(y)] for k in range(width_a)]], budget > 0

            budget = 2.5 * b[0].tanh() + 1.2345
            return while_loop(step, [budget, *a], budget > 0)

        return run, width_a + 1


def _compute_score(vector):
    return ag.dot(vector, np.cos(np.arange(len(vector))))


def _build_call_case(rng, data_rng, weights):
    net = Network(rng, width := rng.choice(WIDTHS), weights)
    weights.append(x := Vector(data_rng.normal(size=width)))
    return lambda: _compute_score(net(x)), lambda: _compute_score(ag.jit(net)(x))


def _build_mean_case(rng, data_rng, weights):
    net = Network(rng, width := rng.choice(WIDTHS), weights)
    rows = data_rng.normal(size=(rng.choice(ROW_COUNTS), width))

    def compiled():
        mean = ag.jit(lambda x: _compute_score(net(x))).mean(rows)
        np.testing.assert_allclose(ag.jit(net).map(rows)[-1], net(rows[-1]).data, 1e-9, 1e-9)
        return mean

    return lambda: ag.mean([_compute_score(net(row)) for row in rows]), compiled


def _build_graph_case(rng, data_rng, weights):
    nodes, edges, width = (
        rng.choice(ROW_COUNTS[:11]),
        rng.choice([0, *ROW_COUNTS[:14]]),
        rng.choice(WIDTHS),
    )
    feed = {"x": Table(data_rng.normal(size=(nodes, width)), "nodes")}
    for end in ("source", "target"):
        feed[end] = Index(data_rng.integers(nodes, size=edges), "edges", "nodes", nodes)
    layers = []
    for _ in range(rng.randint(1, 2)):
        message = Network(rng, 2 * width, weights, rng.randint(0, 2), is_inner=True)
        update = Network(rng, width + message.widths[-1], weights, rng.randint(1, 2))
        layers.append((message, rng.choice(["sum", "mean", "max"]), update))
        width = update.widths[-1]

    def objective(feed):
        states = feed["x"]
        for message, reduction, update in layers:
            ends = gather(states, feed["source"]), gather(states, feed["target"])
            messages = map_rows("edges", lambda a, b, f=message: f([*a, *b]), *ends)
            incoming = segment_reduce(messages, feed["target"], reduction, message.widths[-1])
            states = map_rows("nodes", lambda a, b, f=update: f([*a, *b]).tanh(), states, incoming)
        return mean_over_rows(map_rows("nodes", _compute_score, states))

    one_row = "nodes" if nodes == 1 else "edges" if edges == 1 else None
    return lambda: objective(feed), lambda: _run_training_step(objective, feed, weights, one_row)


def _build_single_example_case(rng, data_rng, weights):
    net = Network(rng, width := rng.choice(WIDTHS), weights)
    feed = {"x": Table(data_rng.normal(size=(1, width)), "rows")}

    def objective(feed):
        return mean_over_rows(map_rows("rows", lambda x: _compute_score(net(x)), feed["x"]))

    return lambda: objective(feed), lambda: _run_training_step(objective, feed, weights, "rows")


def _run_training_step(objective, feed, weights, one_row):
    """A training step that leaves the weights unchanged, and stores the gradient as its state."""
    trained = Parameters(weights)
    groups, state = [(trained, [])], np.zeros((1, len(trained)))
    training_loop = CompiledTrainingLoop(
        lambda x: ([objective(x)], {}),
        feed,
        groups,
        [state],
        lambda w, g, _: [w, g],
        one_row=one_row,
    )
    ((loss,),) = training_loop.run(feed, np.zeros(1, int), [])
    training_loop.store()
    trained.grad = state[0]
    return Value(loss)


def check_program(seed):
    """Build the program of `seed`, and compare its eager and compiled values and gradients."""
    rng, weights = random.Random(seed), [Value(1.0)]
    implementations = rng.choice(
        [
            _build_call_case,
            _build_mean_case,
            _build_mean_case,
            _build_graph_case,
            _build_single_example_case,
        ]
    )(rng, np.random.default_rng(seed), weights)
    results, trained = [], Parameters(weights)
    for implementation in implementations:
        trained.zero_grad()
        (result := implementation()).backward()
        results.append(np.append(trained.grad, result.data))
    eager, compiled = results
    assert np.isfinite(eager).all(), f"seed {seed} has no finite result to compare"
    scale = max(1.0, np.abs(eager).max())
    np.testing.assert_allclose(compiled, eager, 0, 1e-9 * scale, err_msg=f"seed {seed}")


if __name__ == "__main__":
    count, first, *_ = *map(int, sys.argv[1:]), 0
    failure_count = 0
    for seed in range(first, first + count):
        try:
            check_program(seed)
        except Exception as error:
            failure_count += 1
            print(seed, type(error).__name__, " ".join(str(error).split())[:250], flush=True)
    print(f"{failure_count} of {count} programs differ")
    sys.exit(failure_count > 0)
