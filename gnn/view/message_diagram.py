"""`draw_messages`: one result of a GNN in the shape of its graph, layer by layer."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd import Drawing, Vector
from autograd.extend import (
    MAX_HEAT_MAP_SIZE,
    SIGN_LEGEND,
    ColorScale,
    as_vector,
    backpropagate,
    escape_label,
    format_card,
    format_heat_map,
    format_legend,
    inference,
    sort_nodes,
)
from gnn.data.elements import require_concrete_graph
from gnn.data.graph import Graph, require_graph
from gnn.layers.message_passing import LAYER_LOG, LayerCall
from gnn.training.prediction import predict
from gnn.view.influence import WHOLE_GRAPH, resolve_output_index
from nn.training.task import Model

MAX_LAYERS = 4
MAX_EAGER_NODES = 200  # of a larger graph, only the node's neighborhood runs eagerly
MAX_LABELED_MESSAGES = 6  # more labels would overlap
MAX_PRINTED_WIDTH = 3  # a longer vector is drawn as a heat map


class Message(NamedTuple):
    source: int
    target: int
    vector: Vector
    effect: float  # gradient · vector: to first order, what the message adds to the output


def draw_messages(
    model: Model,
    graph: Graph,
    node_id: Hashable = WHOLE_GRAPH,
    *,
    output: int | None = None,
    max_nodes: int = 8,
    compiled: bool = True,
) -> Drawing:
    """Draw the states, messages and updates behind one output of a node: a column for each layer.

    It explains the largest output, or that at index `output`; without a node, that of a model
    which ends in a Readout. A column keeps the `max_nodes` nodes whose messages had most effect.
    It runs eagerly with dropout off, and no `grad` changes. In a large graph it first checks,
    with `predict(compiled=compiled)`, that the node's neighborhood gives the same output.

    >>> from gnn import MessagePassing
    >>> star = Graph.from_arrays([[0.0], [5.0], [-2.0]], [[1, 2], [0, 0]], directed=True)
    >>> draw_messages(MessagePassing("sum"), star, 0).source.count("->")
    3
    """
    require_graph(graph, "graph")
    require_concrete_graph(graph, "draw_messages", "Draw outside the model")
    if max_nodes < 1:
        raise ValueError(f"max_nodes must be >= 1, got {max_nodes}")
    if node_id is not WHOLE_GRAPH and len(graph.nodes) > MAX_EAGER_NODES:
        graph = _find_receptive_field(model, graph, node_id, compiled)
    node = None if node_id is WHOLE_GRAPH else graph.node(node_id).index
    result, calls = _run_model(model, graph)
    if isinstance(result, Graph) == (node is None):
        raise TypeError(
            "pass a node_id if the model returns a graph, and none if it returns a vector; it "
            f"returned a {type(result).__name__}"
        )
    vector = as_vector(result if node is None else result.get_rows("state")[node])
    index = resolve_output_index(vector.data, output)
    gradients = backpropagate(sort_nodes([vector[index]]), [(vector[index], 1.0)])

    final_states = calls[-1].result.get_rows("state")
    if node is None:
        effects = {k: _compute_effect(x, gradients) for k, x in enumerate(final_states)}
        last_column = sorted(sorted(effects, key=lambda k: -abs(effects[k]))[:max_nodes])
    else:
        last_column = [node]
    columns, messages, omitted_counts = [last_column], list[list[Message]](), [0]
    for call in reversed(calls):
        sources, kept, omitted_count = _select_messages(call, columns[0], gradients, max_nodes)
        columns, messages = [sources, *columns], [kept, *messages]
        omitted_counts.insert(0, omitted_count)

    subject = "the graph" if node is None else f"node {escape_label(node_id, 24)}"
    legend = format_legend(
        f"output {index} of {subject} = {vector[index].data:.4g}",
        f"a message's effect on it: {SIGN_LEGEND}",
        "dashed: the state that update sees",
    )
    drawing = Drawing(rankdir="LR", nodesep="0.12", ranksep="0.9", splines="line", label=legend)
    drawing.graph.attr("node", shape="box", style="rounded", margin="0.06,0.03")
    tables = [calls[0].graph.get_rows("state"), *(call.result.get_rows("state") for call in calls)]
    titles = ["input" if len(calls) < MAX_LAYERS else "earlier states", *map(_format_title, calls)]
    for depth, column in enumerate(columns):
        with drawing.graph.subgraph(name=f"cluster_{depth}") as frame:
            frame.attr(label=f"<{titles[depth]}>", style="rounded", color="#cbd2d9")
            for member in column:
                name = f"<b>{escape_label(graph.storage.ids[member], 24)}</b>"
                frame.node(f"n{depth}_{member}", _format_state(name, tables[depth][member]))
            if omitted_counts[depth]:
                frame.node(f"omitted{depth}", f"… {omitted_counts[depth]:,} more", shape="plain")
    _add_edges(drawing.graph, columns, messages)
    if node is None or not np.array_equal(vector.data, final_states[node].data):
        drawing.graph.node("output", _format_state("<b>output</b>", vector))
        drawing.graph.edges((f"n{len(calls)}_{member}", "output") for member in last_column)
    return drawing


def _find_receptive_field(model: Model, graph: Graph, node_id: Hashable, compiled: bool) -> Graph:
    """Return a neighborhood on which the node's output is the same, or else the whole `graph`."""
    result, calls = _run_model(model, graph.neighborhood(node_id, 1))
    if not isinstance(result, Graph):
        return graph
    field = graph.neighborhood(node_id, len(calls) + 1)  # the last hop gives the senders' degrees
    actual = predict(model, field, compiled=compiled)[field.node(node_id).index]
    expected = predict(model, graph, compiled=compiled)[graph.node(node_id).index]
    return field if np.allclose(actual, expected, rtol=1e-9, atol=0) else graph


def _run_model(model: Model, graph: Graph) -> tuple[Any, Sequence[LayerCall]]:
    """Return the model's result and its last calls of message-passing layers."""
    # Multiplying by a gate of 1 gives each message a vector, and so a gradient, of its own.
    gated = graph.replace(gate=[Vector([1.0])] * len(graph.storage.arcs))
    token = LAYER_LOG.set(calls := deque[LayerCall](maxlen=MAX_LAYERS))
    try:
        with inference():
            result = model(gated)
    finally:
        LAYER_LOG.reset(token)
    if not calls:
        raise ValueError("the model ran no MessagePassing layer. Pass it without jit")
    return result, calls


def _compute_effect(vector: Vector, gradients: Any) -> float:
    return float(np.dot(gradients[vector], vector.data))


def _select_messages(
    call: LayerCall, targets: list[int], gradients: Any, max_nodes: int
) -> tuple[list[int], list[Message], int]:
    """Return the nodes of the previous column, their messages, and the count of omitted nodes."""
    storage, messages, totals = call.messages.storage, [], Counter[int]()
    for target in targets:
        for arc in storage.get_incoming_arcs(target):
            vector, source = call.messages.get_rows("edge_state")[arc], storage.arcs.item(arc, 0)
            messages.append(Message(source, target, vector, _compute_effect(vector, gradients)))
            totals[source] += abs(messages[-1].effect)  # type: ignore[assignment]
    senders = [source for source, _ in totals.most_common() if source not in targets]
    sources = {*targets, *senders[: max(max_nodes - len(targets), 0)]}
    kept = [message for message in messages if message.source in sources]
    return sorted(sources), kept, len(totals.keys() - sources)


def _add_edges(dot: Any, columns: list[list[int]], layers: list[list[Message]]) -> None:
    scale = ColorScale(message.effect for messages in layers for message in messages)
    has_labels = sum(map(len, layers)) <= MAX_LABELED_MESSAGES
    for depth, messages in enumerate(layers):
        ports = {"tailport": "e", "headport": "w"}
        for source, target, vector, effect in messages:
            style = {
                "color": scale.get_color(effect, 0.3),
                "penwidth": scale.get_line_width(effect),
            }
            style["tooltip"] = f"effect {effect:.3g}"
            if has_labels and len(vector) <= MAX_PRINTED_WIDTH:
                style["label"] = _format_numbers(vector)
            dot.edge(f"n{depth}_{source}", f"n{depth + 1}_{target}", **ports, **style)
        looped = {message.target for message in messages if message.source == message.target}
        for node in sorted(set(columns[depth + 1]) - looped):
            dot.edge(f"n{depth}_{node}", f"n{depth + 1}_{node}", style="dashed", **ports)


def _format_title(call: LayerCall) -> str:
    name = call.layer._get_display_name()
    aggregation = call.layer.aggregate
    reductions = aggregation if isinstance(aggregation, str) else ", ".join(aggregation)
    heading = f"<b>{escape_label(name)}</b>  " * bool(name) + escape_label(
        type(call.layer).__name__
    )
    return f"{heading}<br/>{reductions}, then update"


def _format_numbers(vector: Vector) -> str:
    return ", ".join(f"{x:.3g}" for x in vector.data)


def _format_state(heading: str, state: Vector) -> str:
    if len(state) <= MAX_PRINTED_WIDTH:
        return f"<{format_card(heading, [_format_numbers(state)] * bool(len(state)))}>"
    notes = [f"first {MAX_HEAT_MAP_SIZE} of {len(state):,}"] * (len(state) > MAX_HEAT_MAP_SIZE)
    return f"<{format_card(heading, notes, [(' ', format_heat_map(state.data))])}>"
