"""The scalar graph of a program as flat arrays, which computation.js evaluates."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from autograd.core import ops
from autograd.core.multi_output import NodeOutput, make_placeholder_op
from autograd.core.op import Op
from autograd.core.parameter_array import Parameter
from autograd.core.singularities import POLES
from autograd.core.value import Value
from autograd.view.formatting import INFIX_OPS, sanitize_name
from autograd.view.page.partials import compile_partials
from autograd.view.program.call_tree import Step
from autograd.view.program.data_reads import find_data_read, subtracts_data_maximum
from autograd.view.program.source_code import Site
from autograd.view.program.variables import Program, Variable

LEAF, CONSTANT = make_placeholder_op("input"), make_placeholder_op("constant")
ASSIGNMENT = make_placeholder_op("assignment to .data")


class NodeTable:
    """A row for each scalar, in topological order. `to_payload` moves the leaves to the front.

    A leaf holds its data at the time of its first use, whatever an optimizer has written since.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self.row_of: dict[int, int] = {}  # by the id of a Value
        self.values: list[Value | None] = []
        self.steps: list[Step | None] = []
        self.sites: list[Site | None] = []
        self.data: list[float] = []
        self.op_indices: list[int] = []
        self.inputs: list[Sequence[int]] = []
        self.ops: dict[tuple[Op, int, bool], int] = {}  # by op, arity and whether it is opaque
        self._recorded_partials: dict[int, Sequence[float]] = {}
        self._constants: dict[Hashable, int] = {}
        self._maxima: dict[Hashable, int] = {}
        self._untracked_steps: dict[Step, Site] = {}
        self._is_shift: dict[Site, bool] = {}
        for value, step in zip(program.tree.values, program.tree.steps):
            self._add_value(value, step)
        self.results = [self._get_input_row(x, x._data, None) for x in program.results]
        self.result_row_count = len(self.data)

    def add_row(
        self,
        op: Op,
        inputs: Sequence[int],
        data: float,
        *,
        value: Value | None = None,
        step: Step | None = None,
        site: Site | None = None,
        partials: Sequence[float] | None = None,
    ) -> int:
        """Append a row and return its index. With `partials`, the page treats the op as opaque."""
        row = len(self.data)
        self.op_indices.append(
            self.ops.setdefault((op, len(inputs), partials is not None), len(self.ops))
        )
        self.inputs.append(inputs)
        self.data.append(data)
        self.values.append(value)
        self.steps.append(step)
        self.sites.append(site)
        if value is not None:
            self.row_of[id(value)] = row
        if partials is not None:
            self._recorded_partials[row] = partials
        return row

    def add_constant(self, number: float) -> int:
        key = number or repr(number)  # 0.0 and -0.0 are equal keys
        if key not in self._constants:
            self._constants[key] = self.add_row(CONSTANT, (), number)
        return self._constants[key]

    def find_row(self, value: Any, data: float) -> int | None:
        """Return the row of `value` if it holds `data`."""
        row = self.row_of.get(id(value))
        return row if row is not None and is_same_number(self.data[row], data) else None

    def _add_value(self, value: Value, step: Step) -> None:
        op, sources, operands, partials = expand_value(value)
        site = self.program.get_site(value)
        inputs: list[Any] = []
        for source, data in zip(sources, operands):
            row = self.row_of.get(id(source))
            is_current = row is not None and self.data[row] == data
            inputs.append(row if is_current else self._get_input_row(source, data, step))
        if site is not None and site not in self._is_shift:
            self._is_shift[site] = subtracts_data_maximum(site)
        if site is not None and self._is_shift[site] and type(sources[-1]) is float:
            inputs[-1] = self._get_maximum_row(step, site, operands[-1])
        self.add_row(op, inputs, value._data, value=value, step=step, site=site, partials=partials)

    def _get_input_row(self, source: Any, data: float, step: Step | None) -> int:
        if type(source) is float:
            return self.add_constant(source)
        if (row := self.row_of.get(id(source))) is None:
            if id(source) in self.program.maxima:
                if id(source) not in self._maxima:
                    pairs = [(x, x._data) for x in self.program.maxima[id(source)]]
                    self._maxima[id(source)] = self._add_maximum(pairs, step, None)
                return self._maxima[id(source)]
            if self.program.get_variable(source) is None:
                return self.add_constant(data)
            return self.add_row(LEAF, (), data, value=source, site=self.program.get_site(source))
        if is_same_number(self.data[row], data):
            return row
        return self.add_row(ASSIGNMENT, [row], data, step=step, partials=[1.0])

    def _get_maximum_row(self, step: Step, site: Site, maximum: float) -> int:
        """Restore the dependency of `maximum` on the Values from which `site` subtracts it."""
        if (step, site, maximum) not in self._maxima:
            shifted = [x for x in step.values if self.program.get_site(x) is site]
            pairs = [(x._inputs[0], x._operands[0]) for x in shifted if x._operands[1] == maximum]
            is_older = all(x._serial < shifted[0]._serial for x, _ in pairs)
            if is_older and max((data for _, data in pairs), default=None) == maximum:
                row = self._add_maximum(pairs, step, site)
            else:
                row, self._untracked_steps[step] = self.add_constant(maximum), site
            self._maxima[step, site, maximum] = row
        return self._maxima[step, site, maximum]

    def _add_maximum(
        self, pairs: list[tuple[Any, float]], step: Step | None, site: Site | None
    ) -> int:
        """Add detach(maximum(…)) of `pairs`, each a Value and its data."""
        rows = [self._get_input_row(x, data, step) for x, data in pairs]
        maximum = max(data for _, data in pairs)
        row = self.add_row(ops.maximum, rows, maximum, step=step, site=site)
        return self.add_row(ops.detach, [row], maximum, step=step, site=site)

    def find_untracked_reads(self) -> list[Site | None]:
        """For each row, return the read of `.data` on which it depends outside the graph."""
        reads = {site: site and find_data_read(site) for site in set(self.sites)}
        inherited: dict[Step | None, Site | None] = {None: None}
        for step in self.program.tree.root.iterate_descendants():
            if step.site not in reads:
                reads[step.site] = step.site and find_data_read(step.site)
            own = self._untracked_steps.get(step) or reads[step.site]
            inherited[step] = own or inherited.get(step.parent)
        return [reads[site] or inherited.get(step) for site, step in zip(self.sites, self.steps)]

    def list_variables(self) -> list[Variable | None]:
        """Return the variable of each row."""
        variable_of = self.program.variable_of
        return [variable_of.get(id(x.array if type(x) is Parameter else x)) for x in self.values]

    def compute_node_indices(self) -> Any:
        """Return each row's index in the page, where the leaves and constants come first."""
        has_inputs = np.array(list(map(bool, self.inputs)))
        return np.argsort(np.argsort(has_inputs, kind="stable")).astype(np.int32)

    def to_payload(self, node_of: Any) -> dict[str, Any]:
        order = np.argsort(node_of)
        offsets = np.cumsum([0, *map(len, self.inputs)])  # moving the leaves changes no offset
        partials = np.zeros(offsets[-1] * bool(self._recorded_partials))
        for row, numbers in self._recorded_partials.items():
            partials[offsets[row] : offsets[row + 1]] = numbers
        return {
            "ops": [
                {
                    "name": sanitize_name(op.name),
                    "symbol": sanitize_name(op.symbol),
                    "arity": arity,
                    "poles": POLES[op].points if op in POLES else [],
                    "isInfix": op in INFIX_OPS,
                    "partials": None if is_opaque else compile_partials(op, arity),
                }
                for op, arity, is_opaque in self.ops
            ],
            "opIndices": np.array(self.op_indices, np.int32)[order],
            "data": np.array(self.data)[order],
            "inputs": node_of[[row for inputs in self.inputs for row in inputs]],
            "recordedPartials": partials,
            "results": node_of[self.results].tolist(),
            "resultNodeCount": len(self.data)
            - sum(map(bool, self.inputs[self.result_row_count :])),
        }


def expand_value(value: Any) -> tuple[Op, Sequence[Any], Sequence[float], Sequence[float] | None]:
    """Return the op, the inputs and the operands; the partials only if the page has no rule."""
    op: Op = value.op
    if type(value) is NodeOutput:
        sources, operands, partials = value._node.expand_output(value._index)
        return op, sources, operands, None if op is ops.dot else partials
    sources = value._inputs
    is_opaque = compile_partials(op, len(sources)) is None
    return op, sources, value._operands, value.slopes if is_opaque else None


def is_same_number(a: float, b: float) -> bool:
    return a == b or (a != a and b != b)
