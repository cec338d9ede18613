"""Translation of clusters and the edges between them to DOT."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from autograd.core import ops
from autograd.core.multi_output import MultiOutputNode, NodeOutput
from autograd.core.value import Value
from autograd.view.clustering import Cluster, get_longest_path
from autograd.view.formatting import format_number, get_unit_name, root_mean_square
from autograd.view.labels import (
    format_cluster_heading,
    format_layer_heading,
    format_ops,
    format_value_heading,
)
from autograd.view.program.variables import Program
from autograd.view.render import Drawing
from autograd.view.style import (
    FRAME_STYLE,
    NEUTRAL,
    SIGN_LEGEND,
    UNSIGNED,
    ColorScale,
    format_card,
    format_colored,
    format_legend,
    format_muted,
)
from autograd.view.subgraph import Graph, ModulePath, estimate_fan_in, get_inputs

MAX_PORTS = 9  # an op with more operands does not list them
MAX_LABELED_EDGES = 30  # with more edges, their partial derivatives are omitted
MAX_HORIZONTAL_RANKS = 9  # a longer graph is laid out from top to bottom
PADDED_LABEL = '<<table border="0" cellpadding="1"><tr><td>{}</td></tr></table>>'


class ClusterEdge(NamedTuple):
    source: Cluster
    target: Cluster
    values: list[Value]  # the Values of `source` that `target` consumes
    gradient: float  # the gradient contribution; for several Values, a root mean square
    operand_index: int | None = None
    partial: float | None = None


class DotGraphBuilder:
    """Builds the drawing of `clusters`, with the names of `program`."""

    def __init__(
        self,
        graph: Graph,
        clusters: list[Cluster],
        results: Sequence[Value],
        program: Program,
    ) -> None:
        self.graph, self.clusters, self.program = graph, clusters, program
        self.ids = {cluster: f"n{index}" for index, cluster in enumerate(clusters)}
        self.cluster_of = {id(node): cluster for cluster in clusters for node in cluster.nodes}
        self.values = {
            cluster: [x for x in cluster.nodes if not isinstance(x, MultiOutputNode)]
            for cluster in clusters
        }
        self.recorded_data: dict[Value, float] = {}  # a leaf's data at its first use
        self.edges = [edge for cluster in clusters for edge in self._find_incoming_edges(cluster)]

        self.outputs: dict[Cluster, dict[int, Value]] = {cluster: {} for cluster in clusters}
        for value in chain(results, *(edge.values for edge in self.edges)):
            self.outputs[self.cluster_of[id(value)]][id(value)] = value
        self.gradients = {
            x: self._summarize_gradients(list(self.outputs[x].values())) for x in clusters
        }
        self.has_gradients = any(self.gradients.values())
        for cluster in clusters:
            cluster.sources = {}
        for edge in self.edges:
            edge.target.sources[edge.source] = None
        self.is_vertical = get_longest_path(clusters) > MAX_HORIZONTAL_RANKS
        self.shows_partials = len(self.edges) <= MAX_LABELED_EDGES and any(
            edge.partial is not None for edge in self.edges
        )
        # Units carry their layer's name, and Graphviz would reorder them inside a frame.
        self.units = {x: list(filter(get_unit_name, self.values[x])) for x in clusters}
        self.has_frames = not any(len(x) == 1 < x[0]._inputs[0].width for x in self.units.values())

    def build_drawing(self) -> Drawing:
        portless_count = sum(edge.operand_index is None for edge in self.edges)
        is_dense = portless_count > max(12, 1.5 * len(self.clusters))  # as between neurons
        drawing = Drawing(
            rankdir="TB" if self.is_vertical else "LR",
            nodesep="0.12" if is_dense else "0.22",
            ranksep="1.6" if is_dense else "0.4",
            splines="line" if is_dense else "spline",
            ordering="in",  # operands and units keep their order, so fewer edges cross
            newrank="true",  # frames must not change the ranks
            outputorder="edgesfirst",
            label=self._format_legend(),
        )
        drawing.graph.attr("node", shape="box", style="rounded,filled", margin="0.08,0.04")
        self._add_clusters(drawing.graph, self.clusters, ())
        if not self.has_frames:
            self._align_results(drawing.graph)
        scale = ColorScale(edge.gradient for edge in self.edges)
        head_side, tail_side = "ns" if self.is_vertical else "we"
        for edge in self.edges:
            style = {}
            if self.has_gradients:
                style["color"] = scale.get_color(edge.gradient, 0.3, signed=len(edge.values) == 1)
                style["penwidth"] = scale.get_line_width(edge.gradient)
            if edge.partial is not None and self.shows_partials:
                style["label"] = PADDED_LABEL.format(format_number(edge.partial))
            if edge.operand_index is not None and len(self.values[edge.target][0].operands) > 1:
                style["headport"] = f"p{edge.operand_index}:{head_side}"
            if is_dense:
                style |= {"arrowhead": "none", "tailport": tail_side}
                style.setdefault("headport", head_side)
            drawing.graph.edge(self.ids[edge.source], self.ids[edge.target], **style)
        return drawing

    def _has_ports(self, cluster: Cluster) -> bool:
        """Whether `cluster` is one op with few operands, each from a different cluster."""
        value, *others = self.values[cluster]
        if others or not self.graph[value] or estimate_fan_in(value) > MAX_PORTS:
            return False
        inputs = {x for x in get_inputs(value) if type(x) is not float}
        return len({self.cluster_of.get(id(x), cluster) for x in inputs} - {cluster}) == len(inputs)

    def _find_incoming_edges(self, cluster: Cluster) -> list[ClusterEdge]:
        edges = []
        if self._has_ports(cluster):
            value = self.values[cluster][0]
            operands = zip(get_inputs(value), value.operands, value.slopes)
            for index, (x, data, partial) in enumerate(operands):
                if type(x) is not float:
                    self.recorded_data.setdefault(x, data)
                    gradient = ops.multiply_no_nan(value.grad, partial)
                    source = self.cluster_of[id(x)]
                    edges.append(ClusterEdge(source, cluster, [x], gradient, index, partial))
            return edges

        consumed: dict[Cluster, list[Value]] = {}
        inputs = {id(x): x for node in cluster.nodes for x in self.graph[node]}
        for x in inputs.values():
            if self.cluster_of.get(id(x), cluster) is not cluster:
                # A MultiOutputNode in another cluster is bypassed, to its own inputs.
                for value in self.graph[x] if isinstance(x, MultiOutputNode) else [x]:
                    if self.cluster_of.get(id(value), cluster) is not cluster:
                        consumed.setdefault(self.cluster_of[id(value)], []).append(value)
        contributions = self._compute_contributions(cluster)
        for source, values in consumed.items():
            is_exact = len(values) == 1 and values[0] in contributions
            gradient = contributions[values[0]] if is_exact else self._summarize_gradients(values)
            edges.append(ClusterEdge(source, cluster, values, gradient))
        return edges

    def _compute_contributions(self, cluster: Cluster) -> dict[Value, float]:
        """Return the gradient that a small cluster, such as a neuron, passes to each input."""
        values, contributions = self.values[cluster], dict[Value, float]()
        if len(values) < 500 and sum(map(estimate_fan_in, values)) < 2000:
            for value in filter(self.graph.get, values):
                for x, partial in zip(get_inputs(value), value.slopes):
                    contribution = ops.multiply_no_nan(value.grad, partial)
                    contributions[x] = contributions.get(x, 0.0) + contribution
        return contributions

    def _summarize_gradients(self, values: list[Value]) -> float:
        gradients = [value.grad for value in values]
        return gradients[0] if len(values) == 1 else root_mean_square(gradients)

    def _align_results(self, dot: Any) -> None:
        """Keep the elements of a result vector in one rank, in their order."""
        consumed = {edge.source for edge in self.edges}
        with dot.subgraph(graph_attr={"rank": "same"}) as rank:
            for pair in pairwise(self.ids[x] for x in self.clusters if x not in consumed):
                rank.edge(*pair, style="invis")

    def _add_clusters(self, dot: Any, clusters: list[Cluster], parent_path: ModulePath) -> None:
        """Add `clusters` to `dot`, inside a frame for each module that has several of them."""
        scale, depth = ColorScale(self.gradients.values()), len(parent_path) + 1
        groups: dict[ModulePath, list[Cluster]] = {}
        for cluster in clusters:
            groups.setdefault(cluster.module_path[:depth], []).append(cluster)
        for path, group in groups.items():
            # A frame would pull together the calls of one layer at different ranks.
            are_calls = all(x.module_path == path and len(self.units[x]) > 1 for x in group)
            if path != parent_path and len(group) > 1 and self.has_frames and not are_calls:
                with dot.subgraph(name=f"cluster_{self.ids[group[0]]}_{depth}") as frame:
                    frame.attr(label=f"<{format_layer_heading(*path[-1])}>", **FRAME_STYLE)
                    self._add_clusters(frame, group, path)
                continue
            is_layer = path != parent_path and (len(group) == 1 or are_calls)
            for cluster in group:
                is_signed = len(self.outputs[cluster]) == 1
                style = {"fillcolor": scale.get_color(self.gradients[cluster], 0, 0.38, is_signed)}
                if cluster.elided_count:
                    style["style"] = "rounded,filled,dashed"
                label = self._format_label(cluster, is_layer)
                dot.node(self.ids[cluster], f"<{label}>", **style)

    def _format_label(self, cluster: Cluster, is_layer: bool) -> str:
        values, outputs = self.values[cluster], list(self.outputs[cluster].values())
        fields = self._format_fields(outputs)
        if cluster.elided_count:
            notes = [format_ops(values, with_counts=True)]
            return format_card(f"… {cluster.elided_count:,} more", notes, fields)
        value, has_ports = values[0], self._has_ports(cluster)
        is_only_output = type(value) is NodeOutput and value._inputs[0].width == 1
        if len(values) > 1 or (is_only_output and not has_ports):
            return format_card(
                *format_cluster_heading(cluster, outputs, is_layer, self.program), fields
            )
        body = format_card(
            format_value_heading(value, self.program.get_name(value), not self.graph[value]),
            [],
            fields,
        )
        return self._add_ports(body, value) if has_ports and len(value.operands) > 1 else body

    def _format_fields(self, outputs: list[Value]) -> list[tuple[str, str]]:
        """Format the data and the gradients of a cluster's `outputs`."""
        if len(outputs) == 1:
            (value,) = outputs
            data = format_number(self.recorded_data.get(value, value.data))
            now = [("now", format_number(value.data))] * (data != format_number(value.data))
            gradient = [("grad", format_number(value.grad))] * self.has_gradients
            return [("data", data), *now, *gradient]
        numbers = np.array([value._data for value in outputs])
        gradient = [("rms grad", f"{self._summarize_gradients(outputs):.3g}")] * self.has_gradients
        return [("data", f"{numbers.min():.3g} … {numbers.max():.3g}"), *gradient]

    def _add_ports(self, body: str, value: Value) -> str:
        """Add a cell for each operand, at which its edge ends. A constant has no edge."""
        cell = f'<td port="p{{}}" border="1" sides="{"b" if self.is_vertical else "r"}">{{}}</td>'
        operands = [format_muted(format_number(x), 10) for x in value.operands]
        cells = [cell.format(index, operand) for index, operand in enumerate(operands)]
        if self.is_vertical:
            rows = ["".join(cells), f'<td colspan="{len(cells)}">{body}</td>']
        else:
            rows = [f'{cells[0]}<td rowspan="{len(cells)}">{body}</td>', *cells[1:]]
        table = "".join(f"<tr>{row}</tr>" for row in rows)
        return f'<table border="0" color="{NEUTRAL}" cellspacing="0">{table}</table>'

    def _format_legend(self) -> str:
        entries = ["on arrows: local slopes"] * self.shows_partials
        if not self.has_gradients:
            return format_legend(*entries, "no gradients yet: call backward()")
        has_vectors = any(len(outputs) > 1 for outputs in self.outputs.values())
        colors = SIGN_LEGEND + f", {format_colored('of many', UNSIGNED)}" * has_vectors
        return format_legend(*entries, f"gradient: {colors}; wider is larger")
