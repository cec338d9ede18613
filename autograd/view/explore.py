"""`explore_graph` and `replay`: the interactive page of a graph."""

from __future__ import annotations

from typing import Any

from autograd.core.multi_output import MultiOutputNode
from autograd.core.value import Value
from autograd.view.formatting import format_count, validate_max_nodes, validate_results
from autograd.view.page.html_page import WEB_DIRECTORY, Page, render_document
from autograd.view.page.payload import PayloadBuilder
from autograd.view.program.selection import resolve_selection
from autograd.view.program.variables import Program

MAX_VALUES, MAX_OPERANDS = 500_000, 2_000_000


class GraphPage(Page):
    """What `explore_graph` and `replay` return: a snapshot of a graph's numbers."""

    def __init__(self, document: str, value_count: int) -> None:
        self._document, self._value_count = document, value_count

    @property
    def html(self) -> str:
        return self._document

    def __repr__(self) -> str:
        values = format_count(self._value_count, "value")
        return f'GraphPage({values}; to see it, call .show() or .save("graph.html"))'


def explore_graph(
    result: Any, *, open: Value | str | None = None, max_nodes: int = 24
) -> GraphPage:
    """Return a page in which to browse the calls, vectors and scalars behind `result`.

    It needs no `backward()`, and changes no `grad`. For a vector, it shows the gradients of its
    sum. The page starts at `open`: a Value, or the name of a function, a layer or a variable.
    A call of at most `max_nodes` Values is drawn op by op.

    >>> x = Value(3.0)
    >>> explore_graph(x * x + 1)
    GraphPage(3 values; to see it, call .show() or .save("graph.html"))
    """
    return _build_page(validate_results(result, "explore_graph"), open, max_nodes, is_replay=False)


def replay(result: Any, *, open: Value | str | None = None, max_nodes: int = 40) -> GraphPage:
    """Return the page of `explore_graph`, at the first step of the forward and backward passes.

    >>> x = Value(3.0)
    >>> replay(x * x + 1)
    GraphPage(3 values; to see it, call .show() or .save("graph.html"))
    """
    results = validate_results(result, "replay", single=True)
    return _build_page(results, open, max_nodes, is_replay=True)


def _build_page(
    results: list[Value], open: Value | str | None, max_nodes: int, is_replay: bool
) -> GraphPage:
    validate_max_nodes(max_nodes)
    _check_graph_size(results)
    program = Program(results)
    builder = PayloadBuilder(program, max_nodes, expands_calls=is_replay)
    selection = resolve_selection(program, open)
    if isinstance(selection, Value) and id(selection) not in builder.table.row_of:
        raise ValueError(f"the result was not computed from open={selection!r:.80}")
    payload = builder.build_payload(selection) | {"isReplay": is_replay}
    title = f"Graph of {program.get_display_name(results[0])}"
    document = render_document(title, WEB_DIRECTORY / "explorer.js", payload)
    return GraphPage(document, len(builder.table.row_of))


def _check_graph_size(results: list[Value]) -> None:
    """Raise as soon as the walk passes a limit, before any element or weight becomes an object."""
    stack: list[Any] = list(results)
    visited, value_count, operand_count = set[int](), 0, 0
    while stack:
        if type(node := stack.pop()) is not Value:
            node = getattr(node, "_node", node)
            if not isinstance(node, Value | MultiOutputNode):  # a constant or a weight
                continue
        if id(node) in visited:
            continue
        visited.add(id(node))
        if isinstance(node, MultiOutputNode):
            weight_count = sum(array.size for array in node.arrays)
            new_arrays = [array for array in node.arrays if id(array) not in visited]
            visited.update(map(id, new_arrays))
            value_count += node.width + sum(array.size for array in new_arrays)
            sizes = [len(x) if hasattr(x, "__len__") else 1 for x in node.arguments]
            operand_count += 2 * weight_count + sum(sizes)
            stack += node._get_parents()
        else:
            stack += (inputs := node._inputs)
            value_count, operand_count = value_count + 1, operand_count + len(inputs)
        if value_count > MAX_VALUES or operand_count > MAX_OPERANDS:
            raise ValueError(
                f"the graph exceeds the page's limit of {MAX_VALUES:,} Values and "
                f"{MAX_OPERANDS:,} operands. Pass a part of it: the loss of one example, "
                "an earlier Value, or a layer's output for a detached input, as in "
                "layer(h.detach()). draw() takes a graph of any size"
            )
