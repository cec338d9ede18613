"""The drawing of a program's outline: its functions and statements, each drawn once."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from autograd.view.formatting import format_number, root_mean_square
from autograd.view.program.call_tree import Step
from autograd.view.program.outline import MAX_NOTE_LENGTH, Box, Outline, OutlineBuilder
from autograd.view.program.variables import Program
from autograd.view.render import Drawing
from autograd.view.style import (
    FRAME_STYLE,
    PALETTE,
    SIGN_LEGEND,
    UNSIGNED,
    ColorScale,
    escape_label,
    format_card,
    format_colored,
    format_legend,
)

RECURRENT = PALETTE[2]
MIN_ITERATIONS = 4  # a shorter loop without function calls reads as well unrolled


def build_outline(program: Program, call: Step, max_nodes: int) -> Outline | None:
    """Outline `call`, and expand its functions, largest first, while `max_nodes` boxes suffice."""
    builder, expanded, rejected = OutlineBuilder(program), set[str](), set[str]()
    outline = builder.build_outline(call)
    while len(outline.boxes) <= max_nodes:
        sizes = Counter[str]()
        for box in outline.boxes:
            if box.kind == "call" and len(box.steps[0].children) > 1:
                sizes[box.steps[0].name] += sum(step.end - step.start for step in box.steps)
        name = next((x for x, _ in sizes.most_common() if x not in expanded | rejected), None)
        if name is None:
            return outline
        candidate = builder.build_outline(call, expanded | {name})
        # A function with several call sites would be drawn several times.
        is_repeated = sum(box.steps[0].name == name for box in candidate.frames) > 1
        if len(candidate.boxes) > max_nodes or is_repeated:
            rejected.add(name)
        else:
            expanded.add(name)
            outline = candidate
    return None


def shows_structure(outline: Outline) -> bool:
    """Whether `outline` has functions, variables or a loop that a clustering by layer lacks."""
    steps = [box.steps[0] for box in [*outline.boxes, *outline.frames] if box.steps]
    return (
        any(step.frame and not step.is_module for step in steps)
        or sum(bool(step.site and step.site.label and not step.frame) for step in steps) > 2
        or any(x[2] and len(x[1].steps) >= MIN_ITERATIONS for x in outline.edges)
    )


def draw_outline(outline: Outline) -> Drawing:
    numbers = {box: _read_numbers(box) for box in outline.boxes}
    gradients = {
        box: float(grad[0]) if len(grad) == 1 else root_mean_square(grad)
        for box, (_, grad) in numbers.items()
    }
    scale, has_gradients = ColorScale(gradients.values()), any(gradients.values())
    ids = {box: f"n{index}" for index, box in enumerate([*outline.boxes, *outline.frames])}
    legend = ["×n: ran n times"] * any(len(box.steps) > 1 for box in ids)
    legend += [format_colored("to a later iteration", RECURRENT)] * any(x[2] for x in outline.edges)
    colors = f"gradient: {SIGN_LEGEND}, {format_colored('of many', UNSIGNED)}"
    legend.append(colors if has_gradients else "no gradients yet: call backward()")
    drawing = Drawing(nodesep="0.25", ranksep="0.25", newrank="true", label=format_legend(*legend))
    drawing.graph.attr("node", shape="box", margin="0.08,0.04")

    def add_boxes(dot: Any, parent: Box | None) -> None:
        for box in outline.boxes:
            if box.parent is parent:
                data, _ = numbers[box]
                fields = _format_fields(data, gradients[box] if has_gradients else None)
                notes = [escape_label(box.note, MAX_NOTE_LENGTH)] * bool(box.note)
                dot.node(
                    ids[box],
                    f"<{format_card(f'<b>{escape_label(box.title, 80)}</b>', notes, fields)}>",
                    style="rounded,filled" + ",dashed" * (box.kind == "input"),
                    penwidth="1.8" if box.kind == "call" else "1",
                    fillcolor=scale.get_color(gradients[box], 0, 0.3, signed=len(data) == 1),
                )
        for box in outline.frames:
            if box.parent is parent:
                with dot.subgraph(name=f"cluster_{ids[box]}") as frame:
                    label = f"<<b>{escape_label(box.title, 80)}</b>>"
                    frame.attr(label=label, fontsize="12", **FRAME_STYLE)
                    add_boxes(frame, box)

    add_boxes(drawing.graph, None)
    for source, target, is_recurrent in outline.edges:
        style = {"color": RECURRENT, "penwidth": "1.8", "constraint": "false"}
        drawing.graph.edge(ids[source], ids[target], **style if is_recurrent else {})
    return drawing


def _read_numbers(box: Box) -> tuple[Any, ...]:
    """Return the data and the gradients of the variables of `box`, as flat arrays."""
    values = [value for variable in box.variables for value in variable.values]
    arrays = [variable.array for variable in box.variables if variable.array is not None]
    return tuple(
        np.concatenate(
            [[getattr(x, field) for x in values], *(getattr(x, field) for x in arrays)], axis=None
        )
        for field in ("data", "grad")
    )


def _format_fields(data: Any, gradient: float | None) -> list[tuple[str, str]]:
    is_single = len(data) == 1
    text = format_number(data[0]) if is_single else f"{data.min():.3g} … {data.max():.3g}"
    if gradient is None:
        return [("data", text)]
    return [("data", text), ("grad" if is_single else "rms grad", format_number(gradient))]
