"""`draw`: a drawing of a Value's graph, or of a model."""

from __future__ import annotations

from typing import Any

from autograd.core.value import Value
from autograd.view.call_diagram import build_outline, draw_outline, shows_structure
from autograd.view.clustering import (
    cluster_by_layer,
    cluster_by_neuron,
    cluster_by_value,
    elide_middle,
    is_feedforward_network,
)
from autograd.view.dot_graph import DotGraphBuilder
from autograd.view.formatting import validate_max_nodes, validate_results
from autograd.view.module_diagram import draw_module, is_module
from autograd.view.program.selection import get_call_outputs, resolve_selection
from autograd.view.program.variables import Program
from autograd.view.render import Drawing
from autograd.view.subgraph import Graph, build_graph, extract_subgraph, get_neighborhood

SAMPLE_SIZE = 5_000  # nodes at each end of a large graph


def draw(result: Any, *, open: Value | str | None = None, max_nodes: int = 40) -> Drawing:
    """Draw how a Value or a vector was computed, or the layers of a module.

    It shows `data` and `grad` as they are, so call `backward()` first. A graph of more than
    `max_nodes` Values is drawn by neuron, by the user's functions and statements, or by layer.
    `open` shows one part instead: a function or a layer such as "fc1", a unit such as "fc1[3]",
    or a Value.

    >>> a, b = Value(2.0), Value(-3.0)
    >>> y = (a * b + a**2).tanh()
    >>> y.backward()
    >>> ">a</text>" in draw(y).svg
    True
    """
    validate_max_nodes(max_nodes)
    if is_module(result):
        return draw_module(result, None if open is None else str(open), max_nodes)
    results = validate_results(result, "draw")
    graph = build_graph(results)
    program = (
        Program(results, graph) if open is not None else _analyze_program(results, graph, max_nodes)
    )
    selection = resolve_selection(program, open)
    if isinstance(selection, Value):
        graph, clusters = elide_middle(get_neighborhood(selection), max_nodes)
        return DotGraphBuilder(graph, clusters, [selection], program).build_drawing()
    if selection is not None:
        graph = extract_subgraph(graph, program.tree.values[selection.start : selection.end])
        results = get_call_outputs(program, selection)

    if (clustering := cluster_by_value(graph, max_nodes)) is None:
        neurons = cluster_by_neuron(graph, results, max_nodes)
        if not (neurons and is_feedforward_network(neurons[1])):
            outline = build_outline(program, selection or program.tree.root, max_nodes)
            if outline and shows_structure(outline):
                return draw_outline(outline)
        clustering = neurons or cluster_by_layer(graph, results, max_nodes)
    return DotGraphBuilder(*clustering, results, program).build_drawing()


def _analyze_program(results: list[Value], graph: Graph, max_nodes: int) -> Program:
    """Analyze all of `graph`; or only its ends, if those show that it will be drawn by layer."""
    computed = [node for node, inputs in graph.items() if inputs]
    if len(computed) > 10 * SAMPLE_SIZE:
        sample = Program(results, computed[:SAMPLE_SIZE] + computed[-SAMPLE_SIZE:])
        outline = build_outline(sample, sample.tree.root, max_nodes)
        if not (outline and shows_structure(outline)):
            return sample
    return Program(results, graph)
