"""A minimal eager engine: one object with slots for each op, holding its partial derivatives."""

import math

from benchmarks.measure import repeat_call


class Value:
    __slots__ = ("data", "grad", "inputs", "partials")

    def __init__(self, data, inputs=(), partials=()):
        self.data, self.grad = data, 0.0
        self.inputs, self.partials = inputs, partials

    def __add__(self, other):
        if type(other) is Value:
            return Value(self.data + other.data, (self, other), (1.0, 1.0))
        return Value(self.data + other, (self,), (1.0,))

    def __mul__(self, other):
        if type(other) is Value:
            return Value(self.data * other.data, (self, other), (other.data, self.data))
        return Value(self.data * other, (self,), (other,))

    __radd__, __rmul__ = __add__, __mul__

    def __pow__(self, exponent):
        return Value(self.data**exponent, (self,), (exponent * self.data ** (exponent - 1),))

    def __sub__(self, other):
        return self + other * -1.0

    def __rsub__(self, other):
        return self * -1.0 + other

    def __truediv__(self, other):
        return self * other**-1.0

    def exp(self):
        return Value(result := math.exp(self.data), (self,), (result,))

    def log(self):
        return Value(math.log(self.data), (self,), (1.0 / self.data,))

    def relu(self):
        return Value(max(self.data, 0.0), (self,), (float(self.data > 0.0),))

    def backward(self):
        order = []
        self._append_postorder(order, set())
        self.grad = 1.0
        for node in reversed(order):
            for operand, partial in zip(node.inputs, node.partials):
                operand.grad += partial * node.grad

    def _append_postorder(self, order, visited):
        visited.add(self)
        for operand in self.inputs:
            if operand not in visited:
                operand._append_postorder(order, visited)
        order.append(self)


def prepare_scalar_transformer(workload, variant):
    return repeat_call(workload.make_step(Value))
