"""`gradcheck`: compare `backward` with finite differences, and report the faulty op."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np

from autograd.core import ops
from autograd.core.context import override_mode
from autograd.core.graph import topological_order
from autograd.core.multi_output import NodeOutput
from autograd.core.op import is_sequence
from autograd.core.parameter_list import Parameters
from autograd.core.pytree import TreeDef, flatten_to_vector, unflatten
from autograd.core.user_code import call_user_function
from autograd.core.value import Value
from autograd.core.vector import Array, Vector
from autograd.functional.derivatives import jacobian
from autograd.functional.random import fork_rng
from autograd.testing.finite_differences import (
    DerivativeEstimate,
    estimate_derivative,
    is_within_tolerance,
)

Function = Callable[..., Any]
KINK_TOLERANCE = 1e-6  # an op this close to its kink counts as being on it
DOMAIN_ERRORS = (ArithmeticError, TypeError, ValueError)  # what functions of floats raise
KINKED_AT_ZERO = (ops.relu, ops.leaky_relu, ops.elu, ops.absolute, ops.copysign)


class NonFiniteOutputError(AssertionError):
    """The function is infinite or NaN at the point, so it has no derivative to check."""


def gradcheck(fn: Function, args: Sequence[Any], order: int = 1) -> None:
    """Raise an AssertionError unless the derivatives of `fn(*args)`, up to `order`, are correct.

    Each argument is a number or a nest of lists, dicts and arrays, and reaches `fn` as Values. To
    check a model's weights, pass `model.parameters()` as one more argument: leaves are perturbed
    in place and restored. At a kink, any slope between the two one-sided derivatives passes.

    >>> from autograd import Op, relu
    >>> gradcheck(lambda x, y: relu(x) * y, [0.0, 2.0], order=2)
    >>> gradcheck(Op("cube", lambda x: x**3, lambda x: 2 * x**2), [1.0])
    Traceback (most recent call last):
    AssertionError: the derivative by args[0] is wrong at (1): backward gives 2, but finite
    differences give 3, an error of 1 (33.3%). The op 'cube' has the wrong slope by its input 0
    at (1): its rule gives 2, its function 3
    """
    if not (isinstance(order, Integral) and order >= 1):
        raise ValueError(f"order must be an integer >= 1, got {order!r}")
    if not (is_sequence(args) and len(flatten_to_vector(args)[0])):
        raise TypeError(f"args lists the arguments, as in gradcheck(fn, [1.0]), but is {args!r}")
    with override_mode(recording=True):
        checker = _GradientChecker(fn, args)
        for degree in range(1, order + 1):
            message = checker.find_mismatch(degree)
            if message and any(map(_is_on_kink, topological_order(checker.compute_outputs(1)))):
                # Coinciding kinks can give any slope: relu(x) − relu(−x) is x, yet has slope 2 at
                # 0. No rule is wrong there, so the check is repeated at a nearby point.
                offsets = np.random.default_rng(0).uniform(1e-4, 2e-4, len(checker.leaves))
                with _override_data(checker.leaves, checker.leaves.data + offsets):
                    message = checker.find_mismatch(degree)
            if message:
                raise AssertionError(message)


class _GradientChecker:
    """A function, and one leaf for each number in its arguments."""

    def __init__(self, fn: Function, args: Sequence[Any]) -> None:
        self.fn = fn
        elements, self.treedef = flatten_to_vector(dict(enumerate(args)), is_argument=True)
        self.leaves = Vector([x if x.op is None else Value(x.data) for x in elements])

    def compute_outputs(self, degree: int) -> list[Value]:
        """The derivatives of order `degree` − 1, whose own derivatives are to be checked."""

        def function(elements: Vector) -> Any:
            return call_user_function(self.fn, *unflatten(self.treedef, elements).values())

        for _ in range(degree - 1):
            function = jacobian(function)
        with fork_rng(0):  # so that dropout drops the same units in every evaluation
            return list(flatten_to_vector(function(self.leaves))[0])

    def find_mismatch(self, degree: int) -> str | None:
        """The error message for the first wrong derivative of this order."""
        outputs, point = self.compute_outputs(degree), _format_point(self.leaves.data)
        if degree == 1 and not all(math.isfinite(output.data) for output in outputs):
            result = _format_point(Vector(outputs).data)
            raise NonFiniteOutputError(f"the function gives {result} at {point}")
        gradients = [_compute_gradient(output, self.leaves) for output in outputs]
        for leaf_index, leaf in enumerate(self.leaves):
            evaluate = functools.cache(
                functools.partial(self._evaluate, leaf, degree, len(outputs))
            )
            for index, (slopes, magnitude) in enumerate(gradients):
                sides = estimate_derivative(lambda x: evaluate(x)[index], leaf.data, magnitude)  # noqa: B023
                if not is_within_tolerance(sides, slopes[leaf_index]):
                    return (
                        f"{self._name_derivative(degree, leaf_index, index, len(outputs))} is "
                        f"wrong at {point}: {_format_comparison(slopes[leaf_index], sides)}. "
                        f"{_find_cause(outputs[index], degree)}"
                    )
        return None

    def _evaluate(self, leaf: Value, degree: int, output_count: int, x: float) -> list[float]:
        with _override_data(Vector([leaf]), np.array([x])):
            try:
                return [output.data for output in self.compute_outputs(degree)]
            except DOMAIN_ERRORS:
                return [math.nan] * output_count

    def _name_derivative(
        self, degree: int, leaf_index: int, output_index: int, output_count: int
    ) -> str:
        names = [leaf.name or path for leaf, path in zip(self.leaves, self._iterate_paths())]
        shape = (output_count // len(names) ** (degree - 1), *[len(names)] * (degree - 1))
        output, *earlier_leaves = map(int, np.unravel_index(output_index, shape))
        return (
            ("the derivative" if degree == 1 else f"the order-{degree} derivative")
            + (f" of output {output}" if shape[0] > 1 else "")
            + f" by {', then '.join(names[k] for k in [*earlier_leaves, leaf_index])}"
        )

    def _iterate_paths(self) -> Iterator[str]:
        """The expression for each leaf: `x`, `v[2]`, or without a parameter name, `args[0]`."""
        try:
            parameters = list(inspect.signature(self.fn).parameters.values())
        except ValueError:  # a built-in function has no signature
            parameters = []
        names = [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]
        for index, treedef in enumerate(self.treedef.children):  # type: ignore[union-attr]
            yield from _iterate_paths(treedef, names[index] if names[index:] else f"args[{index}]")


def _iterate_paths(treedef: Any, prefix: str) -> Iterator[str]:
    if type(treedef) is TreeDef:
        for key, child in zip(treedef.keys or range(len(treedef.children)), treedef.children):
            yield from _iterate_paths(child, f"{prefix}[{key!r}]")
    else:
        yield from (prefix + "".join(f"[{k}]" for k in index) for index in np.ndindex(treedef))


@contextmanager
def _override_data(leaves: Vector, numbers: Array) -> Iterator[None]:
    original = leaves.data
    try:
        leaves.data = numbers
        yield
    finally:
        leaves.data = original


def _compute_gradient(output: Value, leaves: Vector) -> tuple[list[float], float]:
    """The gradient by `leaves`, and Σ |node × its gradient|, which scales the output's roundoff.

    Every `.grad` is restored.
    """
    nodes = topological_order([output])
    modified = Parameters([leaves, *(x if isinstance(x, Value) else x.arrays for x in nodes)])
    original = modified.grad
    try:
        modified.zero_grad()
        output.backward()
        with np.errstate(all="ignore"):
            terms = np.abs(modified.data * modified.grad)
            return leaves.grad.tolist(), float(terms[np.isfinite(terms)].sum())
    finally:
        modified.grad = original


def _is_on_kink(node: Any) -> bool:
    if not isinstance(node, Value):
        return False
    if node.op in KINKED_AT_ZERO:
        return abs(node.operands[0]) < KINK_TOLERANCE
    if node.op in (ops.maximum, ops.minimum, ops.clip):
        return sum(abs(x - node.data) < KINK_TOLERANCE for x in node.operands) > 1
    return node.op is ops.hypot and node.data < KINK_TOLERANCE


def _format_point(numbers: Any) -> str:
    suffix = f", … {len(numbers):,} in all" if len(numbers) > 8 else ""
    return f"({', '.join(f'{x:.10g}' for x in numbers[:8])}{suffix})"


def _get_best_estimate(sides: list[DerivativeEstimate]) -> float:
    return min(sides, key=lambda side: side.high - side.low).slope


def _format_comparison(slope: float, sides: list[DerivativeEstimate]) -> str:
    expected = _get_best_estimate(sides)
    prefix = f"backward gives {slope:.7g}, but finite differences give"
    if math.isinf(expected):
        return f"{prefix} {expected}, a vertical tangent"
    error = abs(slope - expected)
    percentage = f" ({100 * error / abs(expected):.3g}%)" if expected else ""
    is_kink = len(sides) == 2 and not is_within_tolerance(sides[:1], sides[1].slope)
    both_sides = f"{sides[0].slope:.7g} on the left and {sides[-1].slope:.7g} on the right"
    estimate = both_sides if is_kink else f"{expected:.7g}"
    return f"{prefix} {estimate}, an error of {error:.3g}{percentage}"


def _find_cause(output: Value, degree: int) -> str:
    """Name the op whose slopes disagree with its own function. Without one, the graph was cut."""
    has_infinite_slope = False
    for node in topological_order([output]):
        if not isinstance(node, Value) or node.op is None or isinstance(node, NodeOutput):
            continue
        if node.op is ops.detach or node.op.is_predicate:
            continue
        for index, (x, slope) in enumerate(zip(node.operands, node.slopes)):
            if type(node._inputs[index]) is float:
                continue
            has_infinite_slope |= math.isinf(slope)
            sides = estimate_derivative(functools.partial(_evaluate_op, node, index), x)
            if not is_within_tolerance(sides, slope):
                return (
                    f"The op {node.op.name!r} has the wrong slope by its input {index} at "
                    f"{_format_point(node.operands)}: its rule gives {slope:.7g}, its function "
                    f"{_get_best_estimate(sides):.7g}"
                )
    if has_infinite_slope:
        return (
            "Each op is right by itself, but one has an infinite slope here, where the chain rule "
            "does not hold. Simplify the expression, as from sqrt(x)**2 to x"
        )
    location = "the function" if degree == 1 else "the function or an op's slopes"
    return (
        f"Each op is right by itself, so look in {location} for .data or detach(), which cut the "
        "graph, or for float32, which is too coarse to check"
    )


def _evaluate_op(node: Any, index: int, x: float) -> float:
    """The op of `node`, with x in place of operand `index`."""
    try:
        return float(node.op.function(*node.operands[:index], x, *node.operands[index + 1 :]))
    except DOMAIN_ERRORS:
        return math.nan
