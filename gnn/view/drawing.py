"""`draw`: a drawing of a graph, with its nodes colored by label, prediction or state."""

from __future__ import annotations

import html
from collections import Counter
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from autograd import Drawing, Value
from autograd.extend import ColorScale, escape_label, is_sequence
from gnn.data.elements import require_concrete_graph
from gnn.data.graph import Graph, require_graph

MAX_NODES, MAX_EDGES = 10_000, 30_000
MAX_NAMED_NODES, MAX_NAMED_EDGES = 60, 240  # a larger graph has dots in place of names
SHAPES = {
    "ellipse": "●",
    "box": "■",
    "diamond": "◆",
    "triangle": "▲",
}  # for more classes than colors
MAX_CLASSES = len(SHAPES) * len(ColorScale.palette)

NodeStyle = dict[str, str]


def draw(graph: Graph, colors: Any = None, *, names: bool | None = None) -> Drawing:
    """Draw a graph. `colors` is {node id: label}, or has an entry for each node in order.

    Strings and integers are classes, and other numbers lie on a scale. Of a vector, such as a
    row of `predict`, the class is the index of the largest entry. Without `colors`, the nodes
    show the states that a layer gave them, or else `graph.labels`.

    >>> pair = Graph.from_arrays([[1.0], [2.0]], [[0], [1]], directed=False, ids=["ann", "bo"])
    >>> ">ann</text>" in draw(pair, {"ann": "red team"}).svg
    True
    """
    require_graph(graph, "graph")
    require_concrete_graph(graph, "draw", "Draw the graph outside the model")
    node_count, edge_count = len(graph.nodes), len(graph.edges)
    if node_count > MAX_NODES or edge_count > MAX_EDGES:
        raise ValueError(
            f"draw takes up to {MAX_NODES:,} nodes and {MAX_EDGES:,} edges, but this graph has "
            f"{node_count:,} and {edge_count:,}. Draw a subgraph, such as "
            "graph.neighborhood(id, 2)"
        )
    is_small = node_count <= MAX_NAMED_NODES and edge_count <= MAX_NAMED_EDGES
    shows_names = is_small if names is None else names
    styles, legend = _make_node_styles(get_node_labels(graph, colors), graph.classes, shows_names)

    drawing = Drawing(
        layout="neato" if is_small else "sfdp",
        overlap="vpsc" if is_small else "scale" if shows_names else "true",
        sep="+6",
        repulsiveforce="1.8",
        K=f"{0.6 + node_count / 700:.2f}",  # sfdp's edge length, which it shrinks in larger graphs
        outputorder="edgesfirst",
        size="12,12",
        fontsize="11" if is_small else "16",
        label=f"<{legend}>" if legend else "",
    )
    size = "0.36" if shows_names else "0.16" if is_small else "0.1"
    drawing.graph.attr("node", style="filled", width=size, height=size, margin="0.03")
    drawing.graph.attr("edge", dir="forward" if graph.directed else "none")
    if not shows_names:
        drawing.graph.attr("node", fixedsize="true", penwidth="0.3")
    if not is_small:
        drawing.graph.attr("edge", penwidth="0.5", arrowsize="0.3")
    for index, (node, style) in enumerate(zip(graph.nodes, styles)):
        drawing.graph.node(
            f"n{index}", f"<{escape_label(node.id, 24)}>" if shows_names else "", **style
        )
    arcs = graph.storage.arcs[graph.storage.edge_arcs].tolist()
    drawing.graph.edges((f"n{source}", f"n{target}") for source, target, _ in arcs)
    for anchor, component in [] if is_small else _make_component_anchors(node_count, arcs):
        drawing.graph.edge(f"n{anchor}", f"n{component}", style="invis")
    return drawing


def _format_graph_html(graph: Graph) -> str | None:
    """What notebooks show for a graph: its summary, and its drawing if it is small."""
    if graph.is_traced or len(graph.nodes) > MAX_NAMED_NODES or len(graph.edges) > MAX_NAMED_EDGES:
        return None
    svg = draw(graph).svg
    return f"<pre>{html.escape(repr(graph))}</pre>{svg[svg.index('<svg') :]}"


Graph._repr_html_ = _format_graph_html  # type: ignore[attr-defined]  # `data` does not import `view`


def _make_component_anchors(node_count: int, arcs: list[list[int]]) -> list[tuple[int, int]]:
    """Return invisible edges from the periphery of the largest component to each other one.

    Without them, sfdp scales each component separately, and draws a pair as large as the rest.
    """
    parents = list(range(node_count))

    def find_root(node: int) -> int:
        while parents[node] != node:
            parents[node] = parents[parents[node]]
            node = parents[node]
        return node

    for source, target, _ in arcs:
        parents[find_root(source)] = find_root(target)
    (largest, _), *small_components = Counter(map(find_root, range(node_count))).most_common()
    degrees = Counter(end for arc in arcs for end in arc[:2])
    periphery = sorted(
        (node for node in range(node_count) if find_root(node) == largest), key=degrees.__getitem__
    )
    anchors = periphery + [
        component for component, _ in small_components for _ in range(3)
    ]  # spare anchors
    return [(anchor, component) for anchor, (component, _) in zip(anchors, small_components)]


def get_node_labels(graph: Graph, colors: Any) -> list[Any]:
    """Return a class, a number or None for each node."""
    if colors is None:
        colors = graph.get_rows("state") if graph.has_rows("state") else graph.labels
    if _is_indexed_by_id(colors, graph):
        if colors.index.has_duplicates:
            duplicate = colors.index[colors.index.duplicated()][0]
            raise ValueError(f"the index of colors has the node id {duplicate!r:.60} twice")
        colors = dict(zip(colors.index, colors.to_numpy(object, na_value=None)))
    if isinstance(colors, Mapping):
        labels: list[Any] = [None] * len(graph.nodes)
        for id, label in colors.items():
            labels[graph.node(id).index] = label
    elif not is_sequence(colors) or len(colors) != len(graph.nodes):
        raise ValueError(
            f"colors must be a dict by node id, or have an entry for each of the "
            f"{len(graph.nodes):,} nodes, but got {colors!r:.60}"
        )
    else:
        labels = list(np.asarray(colors) if hasattr(colors, "shape") else colors)
    return list(map(_to_label, labels))


def _is_indexed_by_id(colors: Any, graph: Graph) -> bool:
    """Whether `colors` is a pandas object, unless its index is a default one and not the ids."""
    if not hasattr(colors, "iloc"):
        return False
    row_numbers = list(range(len(graph.nodes)))
    has_default_index = list(colors.index) == row_numbers
    return not has_default_index or {node.id for node in graph.nodes} == set(row_numbers)


def _to_label(entry: Any) -> Any:
    if is_sequence(entry):
        numbers = list(map(_to_label, entry))
        if len(numbers) < 2 or None in numbers:
            return numbers[0] if len(numbers) == 1 else None
        return int(np.argmax(numbers))
    entry = entry.data if isinstance(entry, Value) else entry
    entry = entry.item() if isinstance(entry, np.generic) else entry
    return None if isinstance(entry, float) and np.isnan(entry) else entry


def _make_node_styles(
    labels: list[Any], class_names: list[Any], shows_names: bool
) -> tuple[list[NodeStyle], str]:
    """Return each node's DOT attributes, and the legend. Colors are lighter behind a name."""
    distinct = list(dict.fromkeys(label for label in labels if label is not None))
    is_numeric = all(isinstance(label, Real) for label in distinct)
    opacity = 0.55 if shows_names else 1.0
    styles: dict[Any, NodeStyle] = {None: {"fillcolor": "white"}}
    if is_numeric and (len(distinct) > MAX_CLASSES or any(label % 1 for label in distinct)):
        scale = ColorScale(distinct)
        styles |= {label: {"fillcolor": scale.get_color(label, high=opacity)} for label in distinct}
        ticks: Any = (
            np.linspace(min(distinct), max(distinct), 5) if np.isfinite(distinct).all() else []
        )
        legend_keys = [(scale.get_color(x, high=opacity), "●", f"{x:.3g}") for x in ticks]
    elif len(distinct) > MAX_CLASSES:
        raise ValueError(f"{len(distinct):,} classes are too many to tell apart; use {MAX_CLASSES}")
    else:
        legend_keys = []
        # A class index keeps its color from one drawing to the next, whichever others occur.
        is_index = is_numeric and all(0 <= label < MAX_CLASSES for label in distinct)
        for index, label in enumerate(sorted(distinct, key=None if is_numeric else str)):
            shape, color_index = divmod(int(label) if is_index else index, len(ColorScale.palette))
            (name, marker), fill = (
                list(SHAPES.items())[shape],
                ColorScale.mix_with_white(ColorScale.palette[color_index], opacity),
            )
            styles[label] = {"fillcolor": fill, "shape": name}
            text = class_names[int(label)] if is_index and label < len(class_names) else label
            legend_keys.append((fill, marker, escape_label(text, 24)))
    entries = [
        f'<font color="{fill}" point-size="20">{marker} </font>{text}'
        for fill, marker, text in legend_keys
    ]
    lines = ["<i>    </i>".join(entries[start : start + 8]) for start in range(0, len(entries), 8)]
    return [styles[label] for label in labels], "<br/>".join(lines)
