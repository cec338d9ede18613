"""The drawing of a model's submodules and weights."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, Protocol, TypeGuard, runtime_checkable

from autograd.core.parameter_array import ParameterArray
from autograd.core.parameter_list import Parameters
from autograd.core.value import Value
from autograd.view.formatting import format_count, format_number, root_mean_square, sanitize_name
from autograd.view.render import Drawing
from autograd.view.style import (
    FRAME_STYLE,
    MAX_HEAT_MAP_SIZE,
    SIGN_LEGEND,
    escape_label,
    format_card,
    format_heat_map,
    format_legend,
    format_muted,
)

MAX_PARTS = 10  # of one module; the middle of a longer sequence is elided


@runtime_checkable
class DrawableModule(Protocol):
    """What `draw` needs to know of a model. `nn.Module` implements it."""

    def parameters(self) -> Iterable[Value]:
        """Return all weights, including those of the submodules."""

    def modules(self) -> Sequence[DrawableModule]:
        """Return this module and its descendants, each before those that it contains."""

    def _get_display_name(self) -> str:
        """Return the path from the outermost module, such as "encoder.layers.0"."""

    def _get_display_stages(self) -> Sequence[Any]:
        """Return the submodules and functions that are applied in sequence, if that is known."""


def is_module(candidate: Any) -> TypeGuard[DrawableModule]:
    return isinstance(candidate, DrawableModule) and not isinstance(candidate, type)


def draw_module(model: DrawableModule, name: str | None, max_nodes: int) -> Drawing:
    """Draw the parts of `model`, or of its submodule `name`, as deep as `max_nodes` allows."""
    if name is not None:
        modules = {module._get_display_name(): module for module in model.modules()}
        if name not in modules:
            names = ", ".join(map(sanitize_name, list(filter(None, modules))[:20]))
            raise ValueError(f"the model has no module {sanitize_name(name)!r}. It has: {names}")
        model = modules[name]

    depth, level = 0, [model]
    while any(map(_get_parts, level)):
        level = [child for part in level for child in _get_parts(part) or [part]]
        if len(level) > max_nodes // 3 or depth == max_nodes:  # these boxes are large
            break
        depth += 1
    hint = "parts in the order defined; draw(model(x)) shows the flow"
    legend = format_legend(f"weights: {SIGN_LEGEND}", hint)
    drawing = Drawing(rankdir="LR", ranksep="0.2", label=legend)
    drawing.graph.attr("node", shape="box", style="rounded", margin="0.06")
    node_ids: list[str] = []
    _add_part(drawing.graph, model, max(depth, 1), node_ids)
    if len(node_ids) > MAX_PARTS + 2:
        drawing.graph.attr(rankdir="TB")
    for source, target in pairwise(node_ids):
        drawing.graph.edge(source, target, style="dotted", arrowhead="none")
    return drawing


def _get_children(module: DrawableModule) -> list[DrawableModule]:
    children, visited = [], {module}
    for descendant in module.modules():
        if descendant not in visited:
            children.append(descendant)
            visited.update(descendant.modules())
    return children


def _get_parts(module: Any) -> list[Any]:
    """Return the stages of `module`, and then its other children."""
    if not is_module(module):
        return []
    parts = [x for x in module._get_display_stages() if not _get_function_name(x).startswith("_")]
    parts += [child for child in _get_children(module) if child not in parts]
    if len(parts) > MAX_PARTS:
        return [*parts[:4], f"… {len(parts) - 7:,} more", *parts[-3:]]
    return parts


def _get_function_name(function: Any) -> str:
    return str(getattr(function, "name", getattr(function, "__name__", type(function).__name__)))


def _add_part(dot: Any, part: Any, depth: int, node_ids: list[str]) -> None:
    """Add `part` to `dot`, as a frame around its own parts or as a box, and extend `node_ids`."""

    def add_box(dot: Any, label: str, **style: str) -> None:
        node_ids.append(f"n{len(node_ids)}")
        dot.node(node_ids[-1], f"<{label}>", **style)

    if not is_module(part):
        text = part if isinstance(part, str) else _get_function_name(part)
        style = "rounded,dashed" if part is text else "rounded"
        add_box(dot, escape_label(text), style=style, width="0")
        return
    name = part._get_display_name()
    heading = f"<b>{escape_label(name)}</b>  " * bool(name) + escape_label(repr(part))
    weights, children = Parameters(part.parameters()), _get_parts(part)
    if not (depth and children):
        add_box(dot, _format_weights(heading, weights))
        return
    with dot.subgraph(name=f"cluster_{len(node_ids)}_{depth}") as frame:
        frame.attr(label=f"<{heading}>", **FRAME_STYLE)
        child_weights = Parameters([child.parameters() for child in _get_children(part)])
        own_weights = [
            x if isinstance(x, ParameterArray) else [v for v, index in zip(x, indices) if index < 0]
            for x, indices in zip(weights.parts, child_weights.find_indices(weights.parts))
            if (indices < 0).any()
        ]
        if own_weights:
            add_box(frame, _format_weights("its own weights", Parameters(own_weights)))
        for child in children:
            _add_part(frame, child, depth - 1, node_ids)


def _format_weights(heading: str, weights: Parameters) -> str:
    """List a few weights by name. Summarize many, with a heat map of the first array."""
    if not weights:
        return format_card(heading, [])
    has_gradients = bool(weights.grad.any())
    fields = []
    if len(weights) <= 6:
        for weight in weights:
            gradient = format_muted(f"  grad {format_number(weight.grad)}") * has_gradients
            name = escape_label(weight.name or "weight")
            fields.append((name, format_number(weight.data) + gradient))
        return format_card(heading, [], fields)
    first = weights.parts[0]
    for field in ["data", "grad"][: 1 + has_gradients]:
        rms = root_mean_square(getattr(weights, field))
        fields.append((f"{field}<br/>rms {rms:.3g}", format_heat_map(getattr(first, field))))
    notes = [format_count(len(weights), "weight")]
    if max(first.data.shape) > MAX_HEAT_MAP_SIZE:
        notes.append(f"top left of {' × '.join(map(str, first.data.shape))}")
    return format_card(heading, notes, fields)
