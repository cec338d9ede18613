"""`explain`: one gradient as the sum, over paths, of products of partial derivatives."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator
from functools import reduce
from itertools import count, islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from autograd.core import ops
from autograd.core.backpropagation import backpropagate
from autograd.core.graph import topological_order
from autograd.core.multi_output import MultiOutputNode, NodeOutput
from autograd.core.parameter_array import Parameter
from autograd.core.value import Value
from autograd.functional.linear import AffineNode
from autograd.view.formatting import (
    ReprString,
    format_factor,
    format_formula,
    format_number,
    validate_results,
)
from autograd.view.program.variables import Program
from autograd.view.subgraph import get_inputs

# Paths are compared by the sum of log |partial|, which neither overflows nor underflows.
LOG_OF_ZERO, LOG_OF_INFINITY = -1e9, 1e3
MAX_PATH_LENGTH = 12


class PathStep(NamedTuple):
    value: Value
    partial: float  # of `value` with respect to its predecessor on the path


def explain(result: Any, wrt: Any, *, paths: int = 5) -> ReprString:
    """Show the chain rule for ∂result/∂wrt: the largest `paths`, and their sum.

    It needs no `backward()`, and changes no `grad`.

    >>> a, b = Value(2.0), Value(-3.0)
    >>> y = (a * b + a**2).tanh()
    >>> explain(y, a)
    ∂y/∂a = 0.07065: multiply the slopes along each path, then add up
       0.2826  a → power → add → y
               4 × 1 × 0.07065
       -0.212  a → multiply → add → y
               (-3) × 1 × 0.07065
      ───────
      0.07065
    """
    (y,), (x,) = validate_results(result, "explain", True), validate_results(wrt, "explain", True)
    if paths < 1:
        raise ValueError(f"paths must be >= 1, got {paths}")
    order = topological_order([y])
    program = Program([y, x], {id(node): node for node in [*order, x]}.values())
    name = "result" if program.get_name(y) is None else program.get_display_name(y)
    input_name = program.get_display_name(x)
    analysis, derivative = _PathAnalysis(order, x), f"∂{name}/∂{input_name}"
    if y not in analysis.max_log_products:
        return ReprString(
            f"{derivative} = 0: no path leads from {input_name} to {name}. It was not "
            "used, or was cut off by .data, detach() or no_grad()"
        )
    gradients = backpropagate(order, [(y, 1.0)])
    total = gradients.get(x, 0.0) + sum(
        ops.multiply_no_nan(gradients.get(output, 0.0), partial)
        for output, partial in analysis.weight_uses
    )

    rows, remainder = [], total
    for path in islice(analysis.iterate_paths(y), paths):
        product = _multiply_partials(path)
        route, factors = _format_path(x, path, program)
        rows += [(format_number(product), route), ("", factors)]
        remainder -= product
    if (other_count := analysis.path_counts[y] - len(rows) // 2) > 0:
        path_count = f"{other_count:,.0f}" if other_count < 1e12 else "over a trillion"
        rows.append(
            (
                format_number(remainder),
                f"from {path_count} more path{'s' * (other_count > 1)}, none larger",
            )
        )
    width = max(len(format_number(total)), *(len(amount) for amount, _ in rows))
    rows += [("─" * width, ""), (format_number(total), "")]
    heading = (
        f"{derivative} = {format_number(total)}: multiply the slopes along each path, then add up"
    )
    return ReprString("\n".join([heading, *(f"  {a:>{width}}  {b}".rstrip() for a, b in rows)]))


class _PathAnalysis:
    """For each descendant of `start`: the number of paths to it, and the largest log |product|."""

    def __init__(self, order: list[Any], start: Value) -> None:
        self.start, self.max_log_products, self.path_counts = start, {start: 0.0}, {start: 1.0}
        self.weight_uses: list[tuple[Value, float]] = []  # `backpropagate` omits these
        array = start.array if isinstance(start, Parameter) else None
        layers: dict[MultiOutputNode, tuple[list[float], float]] = {}
        for node in order:
            if isinstance(node, AffineNode):
                if not self.max_log_products.keys().isdisjoint(node._inputs):
                    layers[node] = self._visit_layer(node)
            elif isinstance(node, MultiOutputNode) or node is start:
                continue
            elif type(node) is not NodeOutput:
                if not self.max_log_products.keys().isdisjoint(node._inputs):
                    self._visit_value(node)
            elif not isinstance(producer := node._inputs[0], AffineNode):
                if array in producer.arrays or not self.max_log_products.keys().isdisjoint(
                    producer._inputs
                ):
                    self._visit_value(node, weight=array in producer.arrays)
            elif array in producer.arrays and _may_use_weight(producer, node._operands, start):
                self._visit_value(node, weight=True)
            elif producer in layers:
                log_products, self.path_counts[node] = layers[producer]
                self.max_log_products[node] = log_products[node._operands]

    def _get_links(self, value: Value) -> list[tuple[float, Value, float]]:
        """Return (largest log |product|, input, partial) for each input that depends on `start`."""
        return [
            (self.max_log_products[source] + _log_magnitude(partial), source, partial)
            for source, partial in zip(get_inputs(value), value.slopes)
            if source in self.max_log_products
        ]

    def _visit_value(self, value: Value, weight: bool = False) -> None:
        if links := self._get_links(value):
            self.max_log_products[value] = max(log_product for log_product, _, _ in links)
            self.path_counts[value] = sum(self.path_counts[source] for _, source, _ in links)
            self.weight_uses += [(value, s) for _, x, s in links if weight and x is self.start]

    @np.errstate(all="ignore")
    def _visit_layer(self, layer: AffineNode) -> tuple[list[float], float]:
        """Vectorized `_visit_value` for all outputs of `layer`."""
        reached = [k for k, x in enumerate(layer._inputs) if x in self.max_log_products]
        inputs = [layer._inputs[k] for k in reached]
        logs = np.log(np.abs(layer.matrix[:, reached]))
        logs = np.nan_to_num(logs, nan=LOG_OF_INFINITY, posinf=LOG_OF_INFINITY, neginf=LOG_OF_ZERO)
        log_products = (logs + [self.max_log_products[x] for x in inputs]).max(axis=1)
        return log_products.tolist(), sum(self.path_counts[x] for x in inputs)

    def iterate_paths(self, end: Value) -> Iterator[list[PathStep]]:
        """Yield the paths from `start` to `end`, in decreasing order of |product|.

        Each path follows the best inputs backwards. Every other input is pushed on a heap, with
        the deficit of its best path as the priority.
        """
        tiebreaker = count()
        heap: list[tuple[float, int, Value, Any]] = [(0.0, next(tiebreaker), end, None)]
        while heap:
            deficit, _, value, suffix = heapq.heappop(heap)
            while value is not self.start:
                (log_product, source, partial), *other_links = sorted(
                    self._get_links(value), key=lambda x: -x[0]
                )
                for other_log_product, other, other_partial in other_links:
                    detour = other, (PathStep(value, other_partial), suffix)
                    heapq.heappush(
                        heap, (deficit + log_product - other_log_product, next(tiebreaker), *detour)
                    )
                value, suffix = source, (PathStep(value, partial), suffix)
            path = []
            while suffix is not None:
                step, suffix = suffix
                path.append(step)
            yield path


def _may_use_weight(layer: AffineNode, index: int, weight: Any) -> bool:
    """Whether output `index` of `layer` may depend on `weight`, an element of its arrays."""
    row = weight.position // (weight.array.size // len(weight.array))
    return bool(layer.is_transposed or row == index)


def _log_magnitude(partial: float) -> float:
    if not math.isfinite(partial):
        return LOG_OF_INFINITY
    return math.log(abs(partial)) if partial else LOG_OF_ZERO


def _multiply_partials(path: list[PathStep]) -> float:
    return float(reduce(ops.multiply_no_nan, [step.partial for step in reversed(path)], 1.0))


def _format_path(start: Value, path: list[PathStep], program: Program) -> tuple[str, str]:
    """Format the Values of `path` and its partials. A long path lists only its variables."""
    blocked = next((step.value for step in reversed(path) if step.partial == 0), None)
    reason = ""
    if blocked is not None and blocked.op is not None:
        reason = f"   blocked at {format_formula(blocked.op, blocked.operands)}"
    ends = [k + 1 for k, step in enumerate(path[:-1]) if program.get_name(step.value) is not None]
    if len(path) > MAX_PATH_LENGTH and ends:
        segments = [path[a:b] for a, b in pairwise([0, *ends, len(path)])]
        path = [PathStep(segment[-1].value, _multiply_partials(segment)) for segment in segments]
    names = [program.get_display_name(step.value) for step in path]
    factors = [format_factor(step.partial) for step in path]
    if len(path) > MAX_PATH_LENGTH:
        names[4:-4] = [f"[{len(path) - 8:,} more]"]
        factors[4:-4] = [f"[{format_number(_multiply_partials(path[4:-4]))}]"]
    route = " → ".join([program.get_display_name(start), *names])
    return route, (" × ".join(factors) or "1") + reason
