"""The data of the explorer's page: nodes, variables, steps, and a diagram for each call."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any, Generic, TypeVar

import numpy as np

from autograd.core.parameter_array import Parameter
from autograd.core.value import Value
from autograd.view.blame import find_indeterminate_products
from autograd.view.formatting import sanitize_name
from autograd.view.page.branch_conditions import add_branch_conditions
from autograd.view.page.layout import Edge, Shape, compute_layouts, create_shape
from autograd.view.page.node_table import NodeTable
from autograd.view.program.call_tree import Step
from autograd.view.program.outline import OutlineBuilder, get_step_title
from autograd.view.program.source_code import Site, get_callee_name
from autograd.view.program.variables import Program, Variable

T = TypeVar("T", bound=Hashable)
MAX_SCALAR_SHAPES = 100  # later calls of a new shape are shown by statement
MAX_EXPRESSION_LENGTH = 24  # a Value with no variable is named by so short an expression
Diagram = tuple[list[dict[str, Any]], list[Edge]]


class Numbering(dict[T | None, int], Generic[T]):
    """Assigns the next index to each new key, and -1 to None."""

    def __missing__(self, key: T | None) -> int:
        return -1 if key is None else self.setdefault(key, len(self))


class PayloadBuilder:
    """A call of at most `max_nodes` scalars is drawn scalar by scalar, and others by statement.

    Unless `expands_calls` is true, a call that calls the user's functions is drawn by statement.
    """

    def __init__(self, program: Program, max_nodes: int, expands_calls: bool) -> None:
        self.program, self.max_nodes, self.expands_calls = program, max_nodes, expands_calls
        self.table, self.outlines = NodeTable(program), OutlineBuilder(program)
        self.conditions = add_branch_conditions(self.table)
        self.node_of = self.table.compute_node_indices()
        self.leaf_count = sum(not inputs for inputs in self.table.inputs)
        self.steps = {x: index for index, x in enumerate(program.tree.root.iterate_descendants())}
        self.variables, self.sites = Numbering[Variable](), Numbering[Site]()
        self.shapes = Numbering[Shape]()
        self.views: list[dict[str, Any]] = []
        self._scalar_calls: set[Step | None] = set()

    def build_payload(self, selection: Value | Step | None) -> dict[str, Any]:
        """Return the payload of a page that opens at `selection`."""
        table, initial_node = self.table, None
        if isinstance(selection, Value):
            initial_node = self._get_node(selection)
            selection = self.program.get_step(selection)
        steps = list(map(self._describe_step, self.steps))
        variables = table.list_variables()
        payload = {
            **table.to_payload(self.node_of),
            "initialStep": self.steps.get(selection, 0) if selection else 0,
            "initialNode": initial_node,
            "stepIndices": self._reorder([self.steps[x] if x else -1 for x in table.steps]),
            "variableIndices": self._number_rows(self.variables, variables),
            "siteIndices": self._number_rows(self.sites, table.sites),
            "untrackedReads": self._number_rows(self.sites, table.find_untracked_reads()),
            "indeterminateNodes": self._find_indeterminate_nodes(),
            "conditions": self._describe_conditions(),
            "steps": steps,
            "views": self.views,
            "layouts": compute_layouts(list(filter(None, self.shapes))),
        }
        sites = list(map(_describe_site, filter(None, self.sites)))
        return payload | self._describe_variables() | {"sites": sites}

    def _number_rows(self, numbering: Numbering[T], keys: Iterable[T | None]) -> Any:
        return self._reorder([-1 if key is None else numbering[key] for key in keys])

    def _reorder(self, by_row: list[int]) -> Any:
        by_node = np.empty(len(self.node_of), np.int32)
        by_node[self.node_of] = by_row
        return by_node

    def _get_node(self, value: Value) -> int:
        return int(self.node_of[self.table.row_of[id(value)]])

    def _get_node_after(self, value_count: int) -> int:
        """Return the first node after the first `value_count` computed Values."""
        if value_count:
            return self._get_node(self.program.tree.values[value_count - 1]) + 1
        return self.leaf_count

    def _find_indeterminate_nodes(self) -> list[int]:
        products = find_indeterminate_products(self.program.results, self.program.tree.values)
        return [self._get_node(x) for _, x in products if id(x) in self.table.row_of]

    def _describe_conditions(self) -> list[dict[str, Any]]:
        get_site = self.program.tree.sites.get_site
        return [
            {
                "node": None if row is None else int(self.node_of[row]),
                "firstAffected": self._get_node_after(first_affected),
                "site": self.sites[
                    logged.source and get_site(logged.source.code, logged.source.offset)
                ],
            }
            for row, first_affected, logged in self.conditions
        ]

    def _describe_variables(self) -> dict[str, Any]:
        descriptions, element_of = [], dict[int, int]()
        for variable in filter(None, self.variables):
            shape: Any = None if variable.array is None else variable.array.shape
            flat_indices: Any = range(len(variable.values))
            if any(variable.indices):
                shape = [max(column) + 1 for column in zip(*variable.indices)]
                flat_indices = np.ravel_multi_index(np.transpose(variable.indices), shape)
            element_of.update(zip(map(id, variable.values), flat_indices))
            width = shape[-1] if shape else _find_row_width(variable.values)
            descriptions.append({"name": variable.name, "shape": shape, "width": width})
        elements = [
            x.position if type(x) is Parameter else element_of.get(id(x), 0)
            for x in self.table.values
        ]
        return {"variables": descriptions, "elementIndices": self._reorder(elements)}

    def _describe_step(self, step: Step) -> dict[str, Any]:
        view = None
        if step.parent in self._scalar_calls:
            self._scalar_calls.add(step)
        elif step.frame:
            boxes, edges = self._create_scalar_diagram(step) or self._create_outline_diagram(step)
            shape = create_shape([(box["title"], box["note"]) for box in boxes], edges)
            self.views.append({"boxes": boxes, "layout": self.shapes[shape]})
            view = len(self.views) - 1
        variables: Iterable[Variable | None] = self.program.outputs.get(step, {})
        if step is self.program.tree.root:
            variables = dict.fromkeys(map(self.program.get_variable, self.program.results))
        return {
            "title": get_step_title(step),
            "parent": self.steps.get(step.parent, -1) if step.parent else -1,
            "start": self._get_node_after(step.start),
            "end": self._get_node_after(step.end),
            "site": self.sites[step.site],
            "outputs": [self.variables[x] for x in variables if x is not None],
            "view": view,
        }

    def _create_outline_diagram(self, call: Step) -> Diagram:
        outline = self.outlines.build_outline(call)
        boxes = []
        for box in outline.boxes:
            content = {"kind": box.kind, "title": box.title, "note": box.note}
            if box.kind == "input":
                boxes.append(content | {"variables": [self.variables[x] for x in box.variables]})
            else:
                boxes.append(content | {"steps": [self.steps[x] for x in box.steps]})
        index_of = {box: index for index, box in enumerate(outline.boxes)}
        return boxes, [Edge(index_of[a], index_of[b], is_back) for a, b, is_back in outline.edges]

    def _create_scalar_diagram(self, call: Step) -> Diagram | None:
        table, program = self.table, self.program
        is_root = call is program.tree.root
        has_functions = any(child.frame and not child.is_module for child in call.children)
        if call.end - call.start > self.max_nodes or (has_functions and not self.expands_calls):
            return None
        if len(self.shapes) > MAX_SCALAR_SHAPES:
            return None
        rows = [table.row_of[id(x)] for x in program.tree.values[call.start : call.end]]
        pairs = dict.fromkeys((x, row) for row in rows for x in table.inputs[row])
        used = [source for source, _ in pairs] + table.results * is_root
        inputs = [x for x in dict.fromkeys(used) if table.values[x] is not None and x not in rows]
        if call.children and len(inputs) + len(rows) > self.max_nodes:
            return None
        self._scalar_calls.add(call)
        boxes = [self._describe_scalar(row, row in inputs) for row in [*inputs, *rows]]
        index_of = {row: index for index, row in enumerate([*inputs, *rows])}
        edges = [Edge(index_of[a], index_of[b], has_label=True) for a, b in pairs if a in index_of]
        return boxes, edges

    def _describe_scalar(self, row: int, is_input: bool) -> dict[str, Any]:
        value = self.table.values[row]
        assert value is not None
        title, note = self.program.get_display_name(value), ""
        site = self.table.sites[row]
        if not is_input and value.op is not None:
            if self.program.get_name(value) is not None:
                title += f" = {sanitize_name(value.op.name)}"
            if site and site.file and site.is_single_op(value.op.name):
                note = sanitize_name(site.file.get_text(site.node), 32)
        kind = "input" if is_input else "ops"
        return {"kind": kind, "title": title, "note": note, "node": int(self.node_of[row])}


def _find_row_width(values: list[Value]) -> int:
    """Return the length of the vectors that `values` consists of, or else their whole length."""
    widths = set(Counter(id(value._node) for value in values).values())
    return len(values) if len(widths) > 1 or widths == {1} else widths.pop()


def _describe_site(site: Site) -> dict[str, Any]:
    expression = site.file.get_text(site.node) if site.file else ""
    is_short = isinstance(site.node, ast.expr) and len(expression) <= MAX_EXPRESSION_LENGTH
    return {
        "file": site.filename,
        "line": site.line,
        "function": site.function,
        "text": site.text,
        "expression": expression
        if is_short and site.is_single_op(get_callee_name(site.node))
        else "",
        "callee": get_callee_name(site.node),
    }
