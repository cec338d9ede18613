"""`blame`: the op that first produced an infinity or a NaN."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np

from autograd.core import ops
from autograd.core.backpropagation import Gradients, backpropagate
from autograd.core.graph import Node, topological_order
from autograd.core.multi_output import MultiOutputNode, NodeOutput
from autograd.core.parameter_array import Parameter
from autograd.core.singularities import POLES, SingularityGuard
from autograd.core.value import Value
from autograd.functional.linear import AffineNode
from autograd.view.formatting import (
    format_formula,
    format_number,
    get_unit_name,
    sanitize_name,
    validate_results,
)
from autograd.view.program.variables import Program


@dataclass(frozen=True, repr=False)
class Blame:
    """A `message` about the op that computed `value`. It is false if everything is finite."""

    value: Value | None
    message: str

    def __bool__(self) -> bool:
        return self.value is not None

    def __repr__(self) -> str:
        return self.message


def blame(result: Any) -> Blame:
    """Find the op that first produced the infinity or NaN in `result`, or else in its gradients.

    An op whose output is discarded, as in the branch that `where` did not take, is never blamed.

    >>> x = Value(0.0)
    >>> blame(x.log() * 2 + 1)
    log(0) gave -inf, with x = 0
    >>> blame(x.sqrt() + 1)
    sqrt(0) has the slope inf, which made a gradient inf, with x = 0
    >>> bool(blame(x + 1))
    False
    """
    results = validate_results(result, "blame")
    return (
        _blame_data(results)
        or _blame_gradients(results)
        or Blame(None, "no infinity or NaN reaches the result or its gradients")
    )


def _blame_data(results: list[Value]) -> Blame | None:
    """Trace the non-finite `results` back to the oldest op whose inputs were finite."""
    queue: list[Any] = [value for value in results if not isfinite(value.data)]
    visited, origins = set(queue), []
    for node in queue:  # the queue grows during the iteration
        if isinstance(node, NodeOutput):  # not expanded: a layer has too many weights
            sources = [node._inputs[0]] if _get_nonfinite_inputs(node._inputs[0]) else []
        else:
            sources = _get_nonfinite_inputs(node)
        if not sources:
            origins.append(node)
        queue += [source for source in dict.fromkeys(sources) if source not in visited]
        visited.update(sources)
    if not origins:
        return None

    origin: Value = min(origins, key=lambda node: node._serial)
    program = Program(results)
    if origin.op is None:
        return Blame(origin, f"{_format_leaf(origin, program)} is {format_number(origin.data)}")
    for source, operand in zip(origin.inputs, origin.operands):
        if not isfinite(operand) and source.op is None and program.get_name(source):
            return Blame(
                source,
                f"{_format_leaf(source, program)} is {format_number(operand)}"
                f"{_format_location(origin, program)}",
            )
    description = f"{format_formula(origin.op, origin.operands)} gave {format_number(origin.data)}"
    return Blame(origin, description + _format_context(origin, program))


def _get_nonfinite_inputs(node: Any) -> list[Value]:
    """Return the non-finite inputs that determined the output of `node`."""
    if isinstance(node, MultiOutputNode):
        return [x for x in node._inputs if isinstance(x, Value) and not isfinite(x._data)]
    operands = node._operands
    indices: Sequence[int] = range(len(operands))
    if node.op is ops.where:
        indices = [1 if operands[0] else 2]
    elif node.op is ops.take:
        indices = [1 + int(operands[0])]
    elif node.op in (ops.maximum, ops.minimum):
        indices = [k for k in indices if repr(operands[k]) == repr(node._data)]  # NaN too
    sources = [node._inputs[k] for k in indices if not isfinite(operands[k])]
    # A leaf may have been assigned to since. Then only `operands` has its former data.
    return [x for x in sources if isinstance(x, Value) and not isfinite(x._data)]


def _blame_gradients(results: list[Value]) -> Blame | None:
    """Trace the non-finite gradients of the leaves to their origin in the backward pass."""
    order = topological_order(results)
    gradients = backpropagate(order, [(result, 1.0) for result in results])
    leaves = [node for node in order if isinstance(node, Value) and not node._inputs]
    nonfinite = [leaf for leaf in leaves if not isfinite(gradients.get(leaf, 0.0))]
    # Training needs only the weights' gradients, so those of inputs have lower priority.
    weights = [leaf for leaf in nonfinite if isinstance(leaf, Parameter) or leaf.name is not None]
    origin = _find_nonfinite_gradient_origin(order, gradients, weights)
    origin = (
        _find_nonfinite_gradient_origin(order, gradients, nonfinite) if origin is None else origin
    )
    if origin is None:
        return None
    for value, source in find_indeterminate_products(results, order):
        if source is origin and value.op is not None:
            formula = format_formula(value.op, value.operands)
            description = f"the chain rule at {formula} is 0 × inf, which made a gradient nan"
            return Blame(value, description + _format_context(value, Program(results, order)))
    if isinstance(origin, MultiOutputNode):
        outputs = [node for node in order if origin in node._inputs]
        origin = max(outputs, key=lambda output: abs(gradients.get(output, 0.0)))

    program, gradient = Program(results, order), gradients[origin]
    # The contributions to constants are discarded, such as the NaN for the 2 of (-3) ** 2.
    is_constant = [type(source) is float for source in origin._inputs] + [False] * len(
        origin.operands
    )
    partials = [
        partial for partial, is_dropped in zip(origin.slopes, is_constant) if not is_dropped
    ]
    partials = [
        partial for partial in partials if not isfinite(ops.multiply_no_nan(gradient, partial))
    ]
    if not (partials and isfinite(gradient)):
        subject = (
            _format_leaf(origin, program)
            if origin.op is None
            else format_formula(origin.op, origin.operands)
        )
        description = f"the gradient of {subject} overflowed as its parts were added up"
    else:
        formula = format_formula(origin.op, origin.operands)
        description = (
            f"{formula} has the slope {format_number(partials[0])}, "
            f"which made a gradient {format_number(ops.multiply_no_nan(gradient, partials[0]))}"
        )
    return Blame(origin, description + _format_context(origin, program))


def find_indeterminate_products(
    results: Sequence[Value], order: Sequence[Any]
) -> list[tuple[Value, Value]]:
    """Return each (Value of `order`, input) between which the chain rule makes 0 × ∞ a NaN."""
    values, seeds = (
        [x for x in order if x.op in POLES and isinstance(x, Value)],
        [(result, 1.0) for result in results],
    )
    nodes = {id(value._node): value._node for value in values}.values()
    guard = SingularityGuard(nodes, seeds)
    if not guard.singular:
        return []
    gradients = backpropagate(order, seeds)
    sources = {
        (id(node), id(source))
        for node in nodes
        if id(node) in guard.singular
        for source in guard.find_indeterminate_inputs(node, gradients[node])
    }
    return [(x, y) for x in values for y in x._inputs if (id(x._node), id(y)) in sources]


def _find_nonfinite_gradient_origin(
    order: list[Any], gradients: Gradients, leaves: list[Value]
) -> Any:
    """Find the newest node from which non-finite gradients reach a layer's weight or `leaves`."""
    nonfinite: set[Node] = set(leaves)
    for node in order:
        if (gradient := gradients.get(node)) is None:
            continue
        if isinstance(node, NodeOutput):
            if node._inputs[0] in nonfinite and not isfinite(gradient):
                nonfinite.add(node)
        elif isinstance(node, MultiOutputNode) and _has_nonfinite_weight_gradient(node, gradient):
            nonfinite.add(node)
        elif not nonfinite.isdisjoint(node._inputs):
            if isinstance(node, MultiOutputNode):
                contributions = node.compute_input_gradients(gradient)
            else:
                contributions = [ops.multiply_no_nan(gradient, partial) for partial in node.slopes]
            if any(
                x in nonfinite and not isfinite(contribution)
                for x, contribution in zip(node._inputs, contributions)
            ):
                nonfinite.add(node)
    return max(nonfinite, key=lambda node: node._serial, default=None)


def _has_nonfinite_weight_gradient(node: MultiOutputNode, gradients: list[float]) -> bool:
    """Whether `node` passes an infinity or a NaN to one of its parameter arrays."""
    if not node.arrays:
        return False
    max_gradient = float(np.abs(gradients).max())
    if isinstance(node, AffineNode):
        return not isfinite(
            ops.multiply_no_nan(max_gradient, float(np.abs(node.x).max(initial=1.0)))
        )
    return not all(
        isfinite(ops.multiply_no_nan(gradient, partial))
        for index, gradient in enumerate(gradients)
        if gradient
        for partial in node.expand_output(index)[2]
    )


def _format_leaf(value: Value, program: Program) -> str:
    return sanitize_name(program.get_name(value) or "an input")


def _format_location(value: Value, program: Program) -> str:
    name = program.get_name(value) if value.op is not None else None
    location = f" at {sanitize_name(name)}" * (name not in (None, get_unit_name(value)))
    if isinstance(value, NodeOutput) and value.op is not None and value.op.name == "jit":
        location += " (call the function without jit to see inside)"
    return location + f" in the layer {sanitize_name(value.scope, 80)}" * (value.scope is not None)


def _format_context(value: Value, program: Program) -> str:
    """Format the variable, the layer, the first few named inputs and the source line of `value`."""
    context = _format_location(value, program)
    pairs = [] if isinstance(value, NodeOutput) else zip(value.inputs, value.operands)
    inputs = {
        id(x): f"{sanitize_name(name)} = {format_number(data)}"
        for x, data in pairs
        if (name := program.get_name(x)) is not None
    }
    context += f", with {' and '.join(list(inputs.values())[:3])}" * bool(inputs)
    if (site := program.get_site(value)) and (location := program.format_location(value)):
        context += f" ({location}{f': {site.text}' * bool(site.text)})"
    return context
