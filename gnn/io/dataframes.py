"""A graph's arrays from a table of edges and a table of nodes."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from autograd.extend import Array, is_sequence
from gnn.io.arrays import GraphArrays, read_arrays
from gnn.io.cells import get_match_key, normalize_name, parse_if_lossless, parse_number
from gnn.io.column_parsing import InputColumn
from gnn.io.input_table import InputTable, read_table
from gnn.validation import require_choice

TOTALS_ROW_NAMES = ("total", "totals", "grand total", "sum")


class ColumnSpec(NamedTuple):
    """The options of `Graph.from_tables` that say what the columns hold."""

    id: Hashable
    source: Hashable
    target: Hashable
    features: Any
    edge_features: Any
    label: Hashable | None
    categorical: Any
    decimal: str | None


class ParsedTables(NamedTuple):
    arrays: GraphArrays
    feature_names: list[str]
    edge_feature_names: list[str]
    labels: dict[Any, Any]
    classes: list[Any]


def read_tables(
    edges: Any, nodes: Any, spec: ColumnSpec, directed: bool, duplicates: str | None, encoding: str
) -> ParsedTables:
    spec = _normalize_spec(spec)
    edge_table = read_table(edges, "edge", [spec.source, spec.target], encoding)
    sources = InputColumn(edge_table, spec.source, "source")
    targets = InputColumn(edge_table, spec.target, "target")
    if nodes is None:
        if spec.features or spec.label is not None:
            raise ValueError("features= and label= name columns of the node table; pass nodes=")
        ids = _collect_ids(sources, targets)
        node_table = InputTable("the node table", [spec.id], dict(enumerate(zip(ids))))
    else:
        node_table = read_table(nodes, "node", [spec.id], encoding)
        ids = _read_ids(InputColumn(node_table, spec.id, "id"), sources, targets)

    x, feature_names = _read_features(node_table, spec.features, "features", spec)
    edge_rows, edge_names = _read_features(edge_table, spec.edge_features, "edge_features", spec)
    edge_index = [_find_node_indices(column, ids) for column in (sources, targets)]
    arrays = read_arrays(x, edge_index, edge_rows, directed, ids, duplicates)
    if spec.label is None:
        return ParsedTables(arrays, feature_names, edge_names, {}, [])
    codes, classes = InputColumn(node_table, spec.label, "label").encode(
        spec.categorical, spec.decimal
    )
    labels = {id: code for id, code in zip(ids, codes) if code is not None}
    return ParsedTables(arrays, feature_names, edge_names, labels, classes or [])


def _to_list(names: Any) -> list[Hashable]:
    return [] if names is None else list(names) if is_sequence(names) else [names]


def _normalize_spec(spec: ColumnSpec) -> ColumnSpec:
    """Make the features lists, and `categorical` a dict of each column's categories or None."""
    require_choice("decimal", spec.decimal or ".", ".", ",")
    features, edge_features = _to_list(spec.features), _to_list(spec.edge_features)
    if spec.label is not None and normalize_name(spec.label) in map(normalize_name, features):
        raise ValueError(
            f"{spec.label!r} is both the label and a feature, which leaks the label. Remove it "
            "from features="
        )
    categorical = spec.categorical
    if not isinstance(categorical, Mapping):
        categorical = dict.fromkeys(_to_list(categorical))
    for name in categorical:
        if normalize_name(name) not in map(normalize_name, [*features, *edge_features, spec.label]):
            raise ValueError(
                f"categorical names {name!r}, which is neither a feature nor the label"
            )
    categorical = {normalize_name(name): categories for name, categories in categorical.items()}
    return spec._replace(features=features, edge_features=edge_features, categorical=categorical)


def _read_features(
    table: InputTable, names: list[Hashable], option: str, spec: ColumnSpec
) -> tuple[Array, list[str]]:
    columns = [InputColumn(table, name, option) for name in names]
    blocks = [column.to_features(spec.categorical, spec.decimal) for column in columns]
    matrix = np.hstack([np.zeros((len(table.row_numbers), 0)), *(block for block, _ in blocks)])
    return matrix, [name for _, block_names in blocks for name in block_names]


def _read_ids(column: InputColumn, sources: InputColumn, targets: InputColumn) -> list[Any]:
    ids = column.get_ids()
    is_totals_row = bool(ids) and normalize_name(ids[-1]) in TOTALS_ROW_NAMES
    if is_totals_row and ids[-1] not in sources.cells and ids[-1] not in targets.cells:
        column.raise_cell_error(
            -1, "It is last and has no edge, like a row of totals; drop or move it"
        )
    return parse_if_lossless(ids) if column.table.is_file else ids


def _collect_ids(sources: InputColumn, targets: InputColumn) -> list[Any]:
    """Return the ids in the order in which the edges name them. 7 and "7" are one node."""
    ids = dict.fromkeys(id for pair in zip(sources.get_ids(), targets.get_ids()) for id in pair)
    for id in ids:
        if isinstance(id, str) and (plain := str(get_match_key(id))) != id and plain in ids:
            column = sources if id in sources.cells else targets
            column.raise_cell_error(
                column.cells.index(id),
                f"The table also has the id {plain!r}. If they are one node, spell them alike; "
                "if not, list both in a node table",
            )
    if sources.table.is_file:
        return parse_if_lossless(list(ids))
    return [id for id in ids if (key := get_match_key(id)) == id or key not in ids]


def _find_node_indices(column: InputColumn, ids: list[Any]) -> list[int]:
    """Return each cell's node. One table may hold an id as a string, the other as a number."""
    indices = {id: index for index, id in enumerate(ids)}
    ids_by_key: dict[Any, list[Any]] = {}
    for id in ids:
        ids_by_key.setdefault(get_match_key(id), []).append(id)

    for row, cell in enumerate(column.get_ids()):
        if cell in indices:
            continue
        matches = ids_by_key.get(get_match_key(cell), [])
        if len(matches) > 1:
            column.raise_cell_error(
                row, f"That could be any of the nodes {matches}; spell it as one"
            )
        if not matches:
            column.raise_cell_error(row, f"The node table has no such id. {_suggest_id(cell, ids)}")
        indices[cell] = indices[matches[0]]
    return [indices[cell] for cell in column.cells]


def _suggest_id(cell: Any, ids: list[Any]) -> str:
    number = parse_number(cell)
    for id in ids:
        if number is not None and parse_number(id) == number:
            return f"Did you mean {id!r}? pandas drops leading zeros, so pass the files' paths"
        if normalize_name(id) == normalize_name(cell):
            return f"Did you mean {id!r}?"
    return "Add the node, or drop the edge"
