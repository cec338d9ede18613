"""`Program`: a call tree, with the user's variable name for each Value that has one."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from autograd.core.graph import get_serial, topological_order
from autograd.core.multi_output import Element, MultiOutputNode, NodeOutput
from autograd.core.parameter_array import Parameter, ParameterArray
from autograd.core.value import Value
from autograd.view.formatting import get_unit_name, sanitize_name
from autograd.view.program.call_tree import CallTree, Execution, Frame, Step
from autograd.view.program.data_reads import find_detached_maxima
from autograd.view.program.leaf_names import find_leaf_paths
from autograd.view.program.source_code import Site, get_callee_name

SUBSCRIPTS = re.compile(r"(.+?)((?:\[\d{1,6}\])*)", re.DOTALL)
MAX_ARRAY_SIZE = 4_000_000  # an index beyond this is treated as part of the name


@dataclass(eq=False, slots=True)
class Variable:
    """Values that share a name: an array of leaves, or the results of one statement's execution.

    `indices` has each Value's subscripts if they are known. Otherwise `values` is in the order of
    computation, and lacks the elements on which the result does not depend.
    """

    name: str
    is_user_name: bool
    values: list[Value] = field(default_factory=list)
    indices: list[tuple[int, ...]] = field(default_factory=list)
    array: ParameterArray | None = None  # weights that a layer uses whole

    @property
    def size(self) -> int:
        return len(self.values) if self.array is None else self.array.size


class Program:
    """The calls, statements and variables behind `results`.

    `nodes` restricts it to part of the graph, in any order. `links` has an entry (producer,
    variable, consumer) for each variable that a step reads from another step, or from the leaves.
    """

    def __init__(self, results: Sequence[Value], nodes: Iterable[Any] | None = None) -> None:
        self.results = results
        nodes = topological_order(results) if nodes is None else sorted(nodes, key=get_serial)
        values = [node for node in nodes if not isinstance(node, MultiOutputNode)]
        self.maxima = find_detached_maxima(values)  # leaves of the graph, but not inputs
        self.leaves = [x for x in values if x.op is None and id(x) not in self.maxima]
        self.tree = CallTree([value for value in values if value.op is not None])
        self.index_of = {id(value): index for index, value in enumerate(self.tree.values)}
        self.variable_of: dict[int, Variable] = {}  # by the id of a Value or a ParameterArray
        self.outputs: dict[Step, dict[Variable, None]] = {}
        self.links: dict[tuple[Step | None, Variable, Step], None] = {}
        self._names: dict[int, str] = {}
        self._name_leaves()
        uses, self.last_uses = self._find_uses()
        self._name_results(self.last_uses)
        for source, consumer in uses:
            if variable := self.get_variable(source):
                self.links[self.get_step(source), variable, consumer] = None

    def get_step(self, value: Any) -> Step | None:
        index = self.index_of.get(id(value))
        return None if index is None else self.tree.steps[index]

    def get_variable(self, value: Any) -> Variable | None:
        return self.variable_of.get(id(value.array if isinstance(value, Parameter) else value))

    def get_site(self, value: Value) -> Site | None:
        call = getattr(value, "_call", None)  # a Parameter has none
        return call and self.tree.sites.get_site(call.code, value._offset)

    def get_name(self, value: Value) -> str | None:
        """Return the explicit name of `value`, the user's variable, or a unit such as fc1[3]."""
        name = self._names.get(id(value)) if value.name is None else value.name
        return name if name is not None else get_unit_name(value)

    def get_display_name(self, value: Value) -> str:
        """Return the name of `value`, or else that of its op."""
        if (name := self.get_name(value)) is None:
            name = "input" if value.op is None else value.op.name
        return sanitize_name(name)

    def format_location(self, value: Value) -> str:
        """Return "model.py:12 in softmax"; for code that was typed at a prompt, its function."""
        if (site := self.get_site(value)) is None:
            return ""
        line = f"{site.filename}:{site.line} " * (not site.filename.startswith("<"))
        return (line + f"in {site.function}" * bool(site.function)).strip()

    def _find_uses(self) -> tuple[list[tuple[Any, Step]], dict[int, int]]:
        """Return the reads across steps, and for each index that is read so, its last reader's."""
        uses, index_of, steps = list[tuple[Any, Step]](), self.index_of, self.tree.steps
        last_uses, previous_node = dict[int, int](), None
        for index, (value, step) in enumerate(zip(self.tree.values, steps)):
            inputs = value._inputs
            if type(value) is NodeOutput:
                if value._node is previous_node:
                    continue
                previous_node = value._node
                inputs = previous_node._inputs
                for array in previous_node.arrays:
                    self._add_array(array)
                    uses.append((array, step))
            for source in inputs:
                if (source_index := index_of.get(id(source))) is not None:
                    if steps[source_index] is step:
                        continue
                    last_uses[source_index] = index
                if type(source) is not float:
                    uses.append((source, step))
        result_indices = [index_of[id(x)] for x in self.results if id(x) in index_of]
        return uses, last_uses | dict.fromkeys(result_indices, len(steps))

    def _name_results(self, last_uses: dict[int, int]) -> None:
        """Group the Values that leave their steps into variables."""
        variables: dict[Hashable, Variable] = {}
        for index in sorted(last_uses):
            value, step = self.tree.values[index], self.tree.steps[index]
            exited = [step]
            for call in step.iterate_ancestors():
                if call is not step:
                    if last_uses[index] < call.end:
                        break
                    exited.append(call)
            key: Hashable
            if value.name is not None:
                key, name, is_user_name = id(value), value.name, True
            elif assignment := self._find_assignment(value, exited):
                (key, name), is_user_name = assignment, True
            else:
                key, name, is_user_name = step, _make_fallback_name(value, exited), False
            if key not in variables:
                variables[key] = Variable(sanitize_name(name), is_user_name)
            variable = self.variable_of[id(value)] = variables[key]
            variable.values.append(value)
            for owner in exited:
                self.outputs.setdefault(owner, {})[variable] = None
        for variable in variables.values():
            self._index_results(variable)

    def _find_assignment(self, value: Value, exited: list[Step]) -> tuple[Execution, str] | None:
        """Follow `value` through the returns of the calls `exited` to the variable that gets it."""
        for step in exited:
            if step.site is None:  # the library returns what it computes
                continue
            site = step.site if step.frame else self.get_site(value)
            if site is None or not site.is_stored:
                break
            if site.target:
                return step.execution, site.target
            if not site.is_returned:
                break
        return None

    def _index_results(self, variable: Variable) -> None:
        values: list[Any] = variable.values
        node = values[0]._node
        if node is not values[0] and all(value._node is node for value in values):
            # The user's variable may be a slice of the vector, unless all elements are in it.
            is_whole = len(values) == node.width > 1
            if is_whole or (not variable.is_user_name and node.width > 1):
                variable.indices = [(value._index,) for value in values]
        if variable.is_user_name:
            self._register_names(variable)

    def _register_names(self, variable: Variable) -> None:
        for value, indices in zip(variable.values, variable.indices):
            self._names[id(value)] = variable.name + "".join(f"[{x}]" for x in indices)
        if not variable.indices:
            is_single = len(variable.values) == 1
            names = [x for x in variable.values if is_single or not get_unit_name(x)]
            self._names |= dict.fromkeys(map(id, names), variable.name)

    def _add_array(self, array: ParameterArray) -> None:
        if id(array) not in self.variable_of:
            self.variable_of[id(array)] = Variable(sanitize_name(array.name), True, array=array)

    def _name_leaves(self) -> None:
        unnamed = {id(x): self._find_targets(x) for x in self.leaves if x.name is None}
        paths = find_leaf_paths(unnamed, self._collect_filenames()) if unnamed else {}
        variables: dict[Hashable, Variable] = {}
        seen_paths = set[str]()
        for leaf in self.leaves:
            if isinstance(leaf, Parameter):
                self._add_array(leaf.array)
                continue
            key: Hashable
            indices: tuple[int, ...] | None
            path = paths.get(id(leaf)) if leaf.name is None else leaf.name
            if path is not None:
                name, indices = _split_subscripts(path)
                key = id(leaf) if path in seen_paths else (name, len(indices))
                seen_paths.add(path)
            elif leaf.is_detached and not isinstance(leaf, Element):
                continue  # such as the scale inside `norm`: it is shown as a constant
            else:
                site = self.get_site(leaf)
                is_constructor = site and get_callee_name(site.node) in ("Value", "Vector")
                name = site.target if site and is_constructor and site.is_stored else ""
                indices = (leaf._index,) if isinstance(leaf, Element) else None
                key = (site, leaf._call) if indices is None else id(leaf._node)
            if key not in variables:
                is_named = bool(name) or path is not None
                variables[key] = Variable(sanitize_name(name) if is_named else "input", is_named)
            variable = self.variable_of[id(leaf)] = variables[key]
            variable.values.append(leaf)
            variable.indices += [] if indices is None else [indices]
        for variable in variables.values():
            if variable.is_user_name:
                self._register_names(variable)

    def _collect_filenames(self) -> set[str]:
        """Return the files whose code computed the graph or created a leaf."""
        calls = {getattr(value, "_call", None) for value in [*self.leaves, *self.tree.values]}
        return {call.code.co_filename for call in calls if call is not None}

    def _find_targets(self, leaf: Value) -> list[str]:
        """Return the variables that the statements on the call stack of `leaf` assign to."""
        frame: Frame | None
        frame, site = self.tree.resolve(
            leaf._call, leaf._offset, leaf._call.scope if leaf._call else None
        )
        targets = []
        while frame is not None:
            targets += re.findall(r"\w+", site.label) if site else []
            site, frame = frame.site, frame.parent
        return targets


def _split_subscripts(path: str) -> tuple[str, tuple[int, ...]]:
    """Split "w[3][0]" into "w" and (3, 0)."""
    if match := SUBSCRIPTS.fullmatch(path):
        indices = tuple(map(int, re.findall(r"\d+", match[2])))
        if math.prod(index + 1 for index in indices) <= MAX_ARRAY_SIZE:
            return match[1], indices
    return path, ()


def _make_fallback_name(value: Value, exited: list[Step]) -> str:
    """Name a Value that leaves the steps `exited`, innermost first, but has no variable."""
    assert value.op is not None
    if (unit_name := get_unit_name(value)) is not None:
        return unit_name.rpartition("[")[0]
    return f"{exited[1].name}(…)" if len(exited) > 1 else value.op.name
