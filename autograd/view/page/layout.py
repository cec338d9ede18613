"""The positions of boxes and arrows in the page. Graphviz lays out each distinct shape once."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from autograd.view.render import Drawing, run_graphviz

# In pixels, for the monospaced fonts of explorer.css
TITLE_CHARACTER_WIDTH, NOTE_CHARACTER_WIDTH, PADDING = 7.3, 6.1, 18
MIN_BOX_WIDTH, LINE_HEIGHT = 150, 17
PIXELS_PER_INCH = 72


class Edge(NamedTuple):
    source: int
    target: int
    is_recurrent: bool = False
    has_label: bool = False


class Shape(NamedTuple):
    sizes: tuple[tuple[int, int], ...]
    edges: tuple[Edge, ...]


def create_shape(texts: Iterable[tuple[str, str]], edges: Iterable[Edge]) -> Shape:
    """Return the shape of a diagram whose boxes have these titles and notes."""
    sizes = []
    for title, note in texts:
        width = max(len(title) * TITLE_CHARACTER_WIDTH, len(note) * NOTE_CHARACTER_WIDTH) + PADDING
        height = LINE_HEIGHT * (3 if note else 2) + 6
        sizes.append((max(10 * math.ceil(width / 10), MIN_BOX_WIDTH), height))
    return Shape(tuple(sizes), tuple(edges))


def compute_layouts(shapes: Sequence[Shape]) -> list[dict[str, Any]]:
    output = run_graphviz(tuple(map(_format_dot, shapes)), "plain", Drawing.time_limit).decode()
    return list(
        map(_parse_layout, output.replace("\r", "").replace("\\\n", "").split("stop\n"), shapes)
    )


def _format_dot(shape: Shape) -> str:
    lines = ['graph [nodesep=0.25, ranksep=0.3]; node [shape=box, fixedsize=true, label=""]']
    for index, (width, height) in enumerate(shape.sizes):
        lines.append(
            f"{index} [width={width / PIXELS_PER_INCH}, height={height / PIXELS_PER_INCH}]"
        )
    for index, edge in enumerate(shape.edges):
        # The plain format has no ids for edges, so the color carries the index.
        attributes = f'color="#{index:06x}", arrowsize=0.6, constraint={not edge.is_recurrent}'
        label = ', label="000000000", fontsize=11' * edge.has_label
        lines.append(f"{edge.source} -> {edge.target} [{attributes}{label}]")
    return "digraph {\n" + "\n".join(lines) + "\n}"


def _parse_layout(text: str, shape: Shape) -> dict[str, Any]:
    """Convert Graphviz's plain format, in inches with y upwards, to pixels with y downwards."""
    header, *records = (line.split() for line in text.splitlines())
    width, height = (float(x) * PIXELS_PER_INCH for x in header[2:4])

    def read_point(fields: Sequence[str]) -> tuple[float, float]:
        x, y = (float(field) * PIXELS_PER_INCH for field in fields)
        return round(x, 1), round(height - y, 1)

    rectangles: list[Any] = [None] * len(shape.sizes)
    edges = []
    for kind, *fields in records:
        if kind == "node":
            (x, y), size = read_point(fields[1:3]), shape.sizes[int(fields[0])]
            rectangles[int(fields[0])] = [x - size[0] / 2, y - size[1] / 2, *size]
            continue
        edge = shape.edges[int(fields[-1].strip('"#'), 16)]
        start, *controls = (
            read_point(fields[3 + 2 * k : 5 + 2 * k]) for k in range(int(fields[2]))
        )
        edges.append(
            {
                "source": edge.source,
                "target": edge.target,
                "isRecurrent": edge.is_recurrent,
                "path": f"M{start[0]} {start[1]}C" + " ".join(f"{x} {y}" for x, y in controls),
                "label": read_point(fields[-4:-2]) if edge.has_label else None,
            }
        )
    return {"width": width, "height": height, "rectangles": rectangles, "edges": edges}
