"""Compile code over rows, such as a model's predictions, and run it on any feed."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Callable, Sequence
from operator import methodcaller
from typing import Any

import numpy as np

from autograd.batch.tables import Feed, Table
from autograd.compiler.api.program import Program
from autograd.compiler.ir.node import input_node
from autograd.compiler.ir.opcodes import Axis
from autograd.compiler.passes.autodiff import GradientSpec
from autograd.compiler.pipeline import TracedGraph, normalize_dtype
from autograd.core.value import Value
from autograd.core.vector import Array, as_vector, flatten_with_shape


def compile_rows(
    function: Callable[[Any], Any], axis: Axis, dtype: str = "float64"
) -> Callable[[Feed], Array]:
    """`function(feed)` as native code, traced at the first call and given the weights at each.

    The function returns a Value or a vector for each row of `axis`; or, with no axis, just one.

    >>> from autograd.extend import map_rows
    >>> squares = compile_rows(lambda feed: map_rows("rows", lambda x: x[0]**2, feed["x"]), "rows")
    >>> squares({"x": Table([[2.0], [3.0]], "rows")})
    array([4., 9.])
    """
    dtype = normalize_dtype(dtype)
    shape: list[int] = []
    programs: list[Program] = []

    def trace_results(feed: Feed) -> Sequence[Value]:
        result, shape[:] = flatten_with_shape(function(feed) if axis is None else function(feed)[0])
        return result

    def run(feed: Feed) -> Array:
        if not programs:
            # Finding a table's entries costs more than one dense pass, so only known ones count.
            programs.append(
                Program(
                    TracedGraph(trace_results, feed, axis, methodcaller("has_coo_entries")), dtype
                )
            )
        program = programs[0]
        inputs = {"weights": program.graph.weights.data}
        result = program(feed, inputs, program.sample_seed())["result"]
        return result[..., : math.prod(shape)].reshape((*result.shape[:-1], *shape))

    return run


def compute_table_gradients(
    objective: Callable[[Any], Value], feed: Feed, names: Sequence[str], dtype: str = "float64"
) -> tuple[float, dict[str, Array]]:
    """The number `objective(feed)`, and its gradient by each named table, natively.

    >>> from autograd.extend import mean_over_rows, map_rows
    >>> mean_square = lambda feed: mean_over_rows(map_rows("rows", lambda x: x[0] ** 2, feed["x"]))
    >>> compute_table_gradients(mean_square, {"x": Table([[1.0], [3.0]], "rows")}, ["x"])
    (5.0, {'x': array([[1.], [3.]])})
    """
    plain = dict[str, Any]()  # a table of Values is differentiated by its numbers too
    for name in names:
        plain[name] = Table(feed[name].to_array("float64"), feed[name].axis)
    feed = ChainMap(plain, feed)  # type: ignore[arg-type]
    graph = TracedGraph(lambda feed: as_vector(objective(feed)), feed, None)
    sources = {
        f"by {name}": [input_node(name, plain[name].axis, plain[name].width)]
        for name in names
        if name in graph.feed.parts and plain[name].width
    }
    program = Program(graph, normalize_dtype(dtype), GradientSpec(sources))
    results = program(feed, {"weights": graph.weights.data}, program.sample_seed())
    by_name = {name: results.get(f"by {name}", np.zeros(plain[name].array.shape)) for name in names}
    return results["result"].item(), by_name
