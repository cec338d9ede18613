"""`tree`: a graph as text, for a terminal."""

from __future__ import annotations

from typing import Any, NamedTuple

from autograd.core.value import Value
from autograd.view.formatting import (
    ReprString,
    format_count,
    format_number,
    get_unit_name,
    sanitize_name,
    validate_results,
)
from autograd.view.program.variables import Program
from autograd.view.subgraph import get_inputs

MAX_LINES = 2000


class Row(NamedTuple):
    prefix: str
    node: Value | float | str  # or a constant, or the count of omitted inputs
    data: float
    consumer: Value | None
    suffix: str


def tree(result: Any, *, depth: int = 5, width: int = 6) -> ReprString:
    """Show how a Value, or each element of a vector, was computed: an op above its inputs.

    It descends `depth` levels and lists `width` inputs of an op, so it is fast at any size.

    >>> x = Value(3.0)
    >>> y = x * x + 1
    >>> y.backward()
    >>> tree(y)
    y = add = 10  grad 1
    ├─ multiply = 9  grad 1
    │  ├─ x = 3  grad 6
    │  └─ x = 3  grad 6
    └─ 1
    """
    if depth < 0:
        raise ValueError(f"depth must be >= 0, got {depth}")
    if width < 1:
        raise ValueError(f"width must be >= 1, got {width}")
    results = validate_results(result, "tree")
    rows: list[Row] = []
    expanded: set[int] = set()
    roots = _truncate_items([(x, x.data) for x in results], width)
    stack: list[Any] = [(*root, None, "", "", 0) for root in reversed(roots)]
    while stack and len(rows) < MAX_LINES:
        node, data, consumer, prefix, indent, level = stack.pop()
        suffix = ""
        if isinstance(node, Value) and node.op is not None:
            if id(node) in expanded:
                suffix = "  (as above)"
            elif level == depth:
                suffix = "  …"
            else:
                expanded.add(id(node))
                children = _truncate_items(list(zip(get_inputs(node), node.operands)), width)
                for index, child in enumerate(reversed(children)):
                    branch, margin = ("├─ ", "│  ") if index else ("└─ ", "   ")
                    stack.append((*child, node, indent + branch, indent + margin, level + 1))
        rows.append(Row(prefix, node, data, consumer, suffix))

    values = {id(row.node): row.node for row in rows if isinstance(row.node, Value)}.values()
    program, has_gradients = Program(results, values), any(value.grad for value in values)
    lines = [row.prefix + _format_row(row, program, has_gradients) + row.suffix for row in rows]
    lines += [f"… cut after {format_count(MAX_LINES, 'line')}"] * bool(stack)
    return ReprString("\n".join(lines))


def _format_row(row: Row, program: Program, has_gradients: bool) -> str:
    if not isinstance(value := row.node, Value):
        return value if isinstance(value, str) else format_number(value)
    text = name = program.get_display_name(value)
    if value.op is not None and program.get_name(value) not in (None, get_unit_name(value)):
        text += f" = {sanitize_name(value.op.name)}"
    text += f" = {format_number(row.data)}" + f"  grad {format_number(value.grad)}" * has_gradients
    layer = "" if value.scope is None else sanitize_name(value.scope.name)
    text += f"  in {layer}" * (not name.startswith(layer))
    location = program.format_location(value) if value.op is not None else ""
    is_new = row.consumer is None or location != program.format_location(row.consumer)
    return text + f"  ({location})" * bool(location and is_new)


def _truncate_items(items: list[tuple[Any, float]], width: int) -> list[tuple[Any, float]]:
    """Keep the first few `items` and the last, which for a neuron is its bias."""
    if len(items) <= width + 1:
        return items
    return [*items[: width - 1], (f"… {len(items) - width:,} more", 0.0), items[-1]]
