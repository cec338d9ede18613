"""micrograd, forward and backward."""

import math
import sys

from micrograd.engine import Value

from benchmarks.measure import repeat_call

sys.setrecursionlimit(100_000)  # its backward recurses


def _sigmoid(x):
    out = Value(1 / (1 + math.exp(-x.data)), (x,), "sigmoid")

    def backward():
        x.grad += out.data * (1 - out.data) * out.grad

    out._backward = backward
    return out


ACTIVATIONS = {"relu": Value.relu, "sigmoid": _sigmoid}
LOSSES = {"hinge": lambda out, y: (1 + out * -y).relu(), "mse": lambda out, y: (out - y) ** 2}


def prepare_eager(workload, variant):
    model, weights = workload.build_scalar_model(Value, ACTIVATIONS.get)
    rows = list(zip(workload.data.x.tolist(), workload.data.y.tolist()))

    def compute_gradient():
        for weight in weights:
            weight.grad = 0
        loss = sum(LOSSES[workload.loss](model([*map(Value, x)])[0], y[0]) for x, y in rows) / len(
            rows
        )
        loss.backward()
        return loss.data, weights[0].grad, weights[-1].grad

    return repeat_call(compute_gradient)


def prepare_ode(workload, variant):
    return repeat_call(workload.compute_eager_result, Value)
