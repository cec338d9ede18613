"""The headings of the boxes in a drawing, in Graphviz's HTML markup."""

from __future__ import annotations

from collections import Counter

from autograd.core.multi_output import NodeOutput
from autograd.core.parameter_array import Parameter
from autograd.core.value import Value
from autograd.view.clustering import ACTIVATIONS, Cluster
from autograd.view.formatting import format_count, get_unit_name
from autograd.view.program.variables import Program
from autograd.view.style import escape_label, format_muted
from autograd.view.subgraph import iterate_scopes


def format_layer_heading(name: str, kind: str) -> str:
    if not name:
        return f"<b>{escape_label(kind)}</b>"
    return f"<b>{escape_label(name)}</b>  {escape_label(kind)}"


def format_value_heading(value: Value, name: str | None, has_hidden_inputs: bool) -> str:
    """Format a heading such as "y = tanh". An activation with hidden inputs names its unit."""
    if value.op is None:
        return format_muted("input") if name is None else f"<b>{escape_label(name)}</b>"
    symbol = escape_label(value.op.symbol)
    if name is not None:
        return f"<b>{escape_label(name)}</b> = {symbol}"
    if has_hidden_inputs and value.op in ACTIVATIONS and (unit := get_unit_name(value._inputs[0])):
        return f"<b>{escape_label(unit)}</b> {symbol}"
    return f"<b>{symbol}</b>"


def format_cluster_heading(
    cluster: Cluster, outputs: list[Value], is_layer: bool, program: Program
) -> tuple[str, list[str]]:
    """Return the heading and the notes of a neuron, a layer, or another cluster of Values."""
    values = [node for node in cluster.nodes if isinstance(node, Value)]
    node_outputs = [value for value in values if type(value) is NodeOutput]
    all_names = [program.get_name(x) for x in outputs if x.name or not get_unit_name(x)]
    names = [escape_label(name) for name in dict.fromkeys(all_names) if name is not None]
    op_list, counts = format_ops(values), []
    if is_layer:
        layer = cluster.module_path[-1]
        heading, notes = format_layer_heading(*layer), [op_list]
        scopes = {value.scope for value in values}
        calls = {x for scope in scopes for x in iterate_scopes(scope) if (x.name, x.kind) == layer}
        counts += [format_count(len(calls), "call")] * (len(calls) > 1)
    elif names and (outputs[0].name or len(node_outputs) != 1):
        heading = f"<b>{', '.join(names[:3])}{', …' * (len(names) > 3)}</b>"
        notes = [op_list]
    elif len(node_outputs) == 1 and (unit := get_unit_name(node_outputs[0])):
        others = [value for value in values if value is not node_outputs[0]]
        return f"<b>{escape_label(unit)}</b> {format_ops(others or values)}", []
    else:
        heading, notes = f"<b>{op_list}</b>", []

    arrays = {array for value in node_outputs for array in value._inputs[0].arrays}
    leaves = [value for value in values if value.op is None]
    weight_count = sum(x.size for x in arrays) + sum(isinstance(x, Parameter) for x in leaves)
    counts += [format_count(len(outputs), "value")] * (len(outputs) > 1)
    if weight_count:
        counts.append(format_count(weight_count, "weight"))
    elif len(leaves) < len(values):
        counts.append(format_count(len(values) - len(leaves), "op"))
    return heading, [*notes, ", ".join(counts)] if counts else notes


def format_ops(values: list[Value], with_counts: bool = False) -> str:
    """List the ops of `values` in the order of their first occurrence."""
    op_counts = Counter(value.op for value in values)
    leaf_noun = "weights" if isinstance(values[0], Parameter) else "inputs"
    entries = [
        f"{count:,} " * (with_counts and len(op_counts) > 1)
        + (escape_label(op.symbol) if op else leaf_noun)
        for op, count in op_counts.items()
        if op or with_counts or len(op_counts) == 1
    ]
    return ",  ".join(entries if len(entries) < 6 else [*entries[:3], "…", entries[-1]])
