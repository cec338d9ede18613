"""Fuse nodes into expressions, and order the nodes that are stored into stages.

A stage runs on one axis, a tile of rows at a time, and computes all of its nodes for a tile while
that is in cache. A new stage begins only where a row needs the results of other rows.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

from autograd.compiler.ir.node import IRNode
from autograd.compiler.ir.opcodes import LOOP_RESULT_OPCODES, PARTIAL_OPCODES, Axis, Opcode
from autograd.compiler.ir.rewrite import topological_sort
from autograd.compiler.ir.shape_ops import is_slice
from autograd.compiler.llvm.op_lowering import CHEAP_OPS
from autograd.core import ops

# These are computed element by element, so they can be fused into a user's expression.
FUSIBLE_OPCODES = {
    Opcode.ELEMENTWISE,
    Opcode.SELECT_COLUMNS,
    Opcode.REDUCE_COLUMNS,
    Opcode.UNIFORM,
    Opcode.TAKE,
    Opcode.COLUMNS_TO_ROWS,
    Opcode.CHECK_FINITE,
    Opcode.REDUCE_PARTIALS,
    Opcode.COLUMN_INPUT,
    Opcode.LOOP_COUNTER,
}
# These pass data to other rows or to the caller, so their users run in a later stage.
BARRIER_OPCODES = {Opcode.STORE_ROWS, Opcode.OUTPUT, *PARTIAL_OPCODES, *PARTIAL_OPCODES.values()}
CONCAT_OPCODES = {Opcode.CONCAT, Opcode.OUTPUT}
_BUFFER_READING_OPCODES = {
    Opcode.MATMUL,
    Opcode.CONTRACTION,
    Opcode.OUTER,
    Opcode.PARTIAL_OUTER,
    Opcode.LOOP,
}
_BROADCASTING_OPCODES = {Opcode.ELEMENTWISE, Opcode.SELECT_COLUMNS, Opcode.TAKE}
_OPCODE_COSTS = {
    Opcode.SELECT_COLUMNS: 0,
    Opcode.COLUMN_INPUT: 0,
    Opcode.LOOP_COUNTER: 1,
    Opcode.CHECK_FINITE: 2,
}
EXPENSIVE_OP_COST, MAX_FUSED_COST = 16, 48  # in instructions; the maximum also bounds recursion


@dataclass(eq=False)
class Stage:
    axis: Axis
    nodes: list[IRNode]


@dataclass(eq=False)
class WhileLoop:
    """Run `steps` until the residual of the FIXED_POINT_LOOP `node` is small."""

    node: IRNode
    steps: list[Stage | WhileLoop]


ScheduleItem = IRNode | WhileLoop


def is_external_buffer(node: IRNode) -> bool:
    """Whether `node` is read in place, with no work in any stage."""
    if node.opcode is Opcode.INPUT:
        return node.axis is None
    return node.opcode in (Opcode.CONSTANT, Opcode.AXIS_SIZE, Opcode.TABLE, Opcode.LOOP_PARAMETER)


def is_load(node: IRNode) -> bool:
    """Whether `node` only copies rows. Each stage repeats the copy, rather than saving it."""
    return node.opcode is Opcode.GATHER or (node.opcode is Opcode.INPUT and node.axis is not None)


def _get_opcode_cost(node: IRNode) -> int:
    if node.opcode is not Opcode.ELEMENTWISE:
        return _OPCODE_COSTS.get(node.opcode, 8)
    if node.applies(ops.identity, ops.detach):
        return 0
    return 1 if node.op in CHEAP_OPS else EXPENSIVE_OP_COST


class Schedule:
    """The `steps` to run in order, and for each stored node the stored nodes that it `reads`."""

    def __init__(self, roots: Sequence[IRNode]) -> None:
        order = topological_sort(roots)
        self.fixed_points = {  # by their state
            node.operands[1]: node for node in order if node.opcode is Opcode.FIXED_POINT_LOOP
        }
        self.fused: dict[IRNode, int] = {}  # the nodes that are never stored, and their costs
        self.reads: dict[IRNode, list[IRNode]] = {}
        self._fuse_expressions(order)
        self.readers: dict[IRNode, list[IRNode]] = defaultdict(list)
        for node, sources in self.reads.items():
            for source in sources:
                self.readers[source].append(node)
        self.bodies = {  # the schedule of each LOOP's body
            node: Schedule(self._get_live_roots(node))
            for node in order
            if node.opcode is Opcode.LOOP
        }
        self.steps = self._assign_stages([x for x in self.reads if not is_external_buffer(x)])

    def iterate_stages(self, steps: Sequence[Stage | WhileLoop] | None = None) -> Iterator[Stage]:
        for step in self.steps if steps is None else steps:
            yield from self.iterate_stages(step.steps) if isinstance(step, WhileLoop) else [step]

    def get_loop_results(self, node: IRNode) -> list[IRNode]:
        """The used results of a LOOP, whose buffers it writes. Other nodes have none."""
        return [x for x in self.readers.get(node, ()) if x.opcode in LOOP_RESULT_OPCODES]

    def _get_live_roots(self, loop: IRNode) -> list[IRNode]:
        """The used results of the body, and the next value of each state that they depend on."""
        body = loop.body
        sources = {Opcode.LOOP_FINAL: body.next_states, Opcode.LOOP_STACK: body.outputs}
        roots = [sources.get(x.opcode, body.sums)[x.number] for x in self.get_loop_results(loop)]
        roots += body.next_states[:1] if body.spec.has_condition else []
        live: set[IRNode] = set()
        while not live.issuperset(roots):
            live.update(roots)
            parameters = [x for x in topological_sort(roots) if x.opcode is Opcode.LOOP_PARAMETER]
            roots = [
                state for x in parameters for state in body.next_states[x.number - 1 : x.number]
            ]
        return [root for root in body.roots if root in live]

    def list_expression(self, node: IRNode) -> list[IRNode]:
        """`node`, and the nodes that are fused into it."""
        nodes = [node]
        for user in nodes:  # the list grows during the loop, which replaces recursion
            nodes += [x for x in dict.fromkeys(user.operands) if x in self.fused and x not in nodes]
        return nodes

    def estimate_cost(self, node: IRNode) -> int:
        """The instructions for one element of `node`, including its fused operands."""
        operand_cost = sum([self.fused.get(operand, 0) for operand in node.operands])
        if node.opcode is Opcode.REDUCE_COLUMNS:
            return (operand_cost + 2) * node.operands[0].width // node.width
        return _get_opcode_cost(node) + operand_cost

    def _fuse_expressions(self, order: list[IRNode]) -> None:
        """Fuse each node into its users, unless that would repeat an expensive computation."""
        use_counts, stored = _analyze_uses(order)
        reads: dict[IRNode, list[IRNode]] = {}
        for node in order:
            sources = [reads[x] if x in self.fused else [x] for x in node.operands]
            reads[node] = list({x: None for group in sources for x in group})
            if node.opcode in FUSIBLE_OPCODES:
                cost = self.estimate_cost(node)
                is_profitable = cost <= 1 or (use_counts[node] == 1 and cost <= MAX_FUSED_COST)
                if is_slice(node) or (is_profitable and node not in stored):
                    self.fused[node] = cost
                    continue
            self.reads[node] = reads[node]

    def _assign_stages(self, nodes: list[IRNode]) -> list[Stage | WhileLoop]:
        """Order these stored nodes. Every other node that they read is already computed."""
        items, dependencies = self._group_loops(nodes)
        level: dict[ScheduleItem, int] = {}
        for item in items:  # barriers run as early as possible
            earliest = [level[x] + _is_barrier(x) for x in dependencies[item]]
            level[item] = max(earliest, default=0)
        deadline: dict[ScheduleItem, int] = {}
        for item in reversed(items):  # and other nodes as late as possible
            if not _is_barrier(item):
                level[item] = deadline.get(item, level[item])
            for x in dependencies[item]:
                deadline[x] = min(deadline.get(x, level[item]), level[item])

        steps: dict[tuple[int, int, str], Stage | WhileLoop] = {}
        members: dict[Stage, dict[IRNode, None]] = defaultdict(dict)
        for index, item in enumerate(items):
            if isinstance(item, WhileLoop):
                steps[level[item], 2 + index, ""] = item
            elif not is_load(item) and item.opcode not in LOOP_RESULT_OPCODES:
                key = level[item], item.axis is not None, item.axis or ""
                stage = steps.setdefault(key, Stage(item.axis, []))
                assert isinstance(stage, Stage)
                # A LOOP's results precede it, so that their memory is live while it runs.
                loads, results = filter(is_load, self.reads[item]), self.get_loop_results(item)
                members[stage] |= dict.fromkeys([*loads, *results, item])
        for stage, stage_nodes in members.items():
            stage.nodes = list(stage_nodes)
        return [steps[key] for key in sorted(steps)]

    def _group_loops(
        self, nodes: list[IRNode]
    ) -> tuple[list[ScheduleItem], dict[ScheduleItem, list[ScheduleItem]]]:
        """Make one item of each outermost fixed point. Return the items and their dependencies."""
        owner: dict[IRNode, ScheduleItem] = {node: node for node in nodes}
        dependencies: dict[ScheduleItem, list[ScheduleItem]] = {}
        bodies: dict[ScheduleItem, list[IRNode]] = {}
        for node in reversed(nodes):
            if node.opcode is Opcode.FIXED_POINT_LOOP and owner[node] is node:
                body = self._find_loop_body(node, nodes)
                loop = WhileLoop(node, self._assign_stages(body))
                owner |= dict.fromkeys(body, loop)
                bodies[loop] = body
        for item in dict.fromkeys(owner.values()):
            members = bodies[item] if isinstance(item, WhileLoop) else [item]
            sources = [owner.get(x, item) for node in members for x in self.reads[node]]
            dependencies[item] = [x for x in sources if x is not item]
        order = TopologicalSorter(dependencies).static_order() if bodies else dependencies
        return list(order), dependencies

    def _find_loop_body(self, loop: IRNode, nodes: list[IRNode]) -> list[IRNode]:
        """The nodes between a state and its residual, including all of any nested fixed point."""
        ancestors = set(topological_sort(loop.operands[:3]))
        body, size = {loop.operands[1]}, 0
        while size < len(body):
            size = len(body)
            for node in nodes:
                if node in ancestors and not body.isdisjoint(self.reads[node]):
                    body.add(node)
                    if node.opcode is Opcode.FIXED_POINT_LOOP:
                        body.add(node.operands[1])
                    body.update(self.get_loop_results(node))
        return [node for node in nodes if node in body]


def _is_barrier(item: ScheduleItem) -> bool:
    return isinstance(item, WhileLoop) or item.opcode in BARRIER_OPCODES


def _analyze_uses(order: list[IRNode]) -> tuple[dict[IRNode, int], set[IRNode]]:
    """Return how often each element is used (1, or more), and the nodes that must be stored."""
    use_counts: dict[IRNode, int] = defaultdict(int)
    stored: set[IRNode] = set()
    states = _find_state_dependencies(order)
    for node in reversed(order):
        opcode = node.opcode
        needs_buffers = (
            opcode in _BUFFER_READING_OPCODES
            or (opcode is Opcode.STORE_ROWS and node.width > 1)
            or (is_slice(node) and node in stored)
        )
        is_in_place = opcode in CONCAT_OPCODES and node.axis is None  # see BufferAssignment
        is_shared = opcode is Opcode.SELECT_COLUMNS and use_counts[node] > 1
        for operand in dict.fromkeys(node.operands):
            is_broadcast = operand.width < node.width and opcode in _BROADCASTING_OPCODES
            use_counts[operand] += 1 + (is_broadcast or is_shared)
            is_expanded = _is_expansion(node) and operand.opcode is Opcode.ELEMENTWISE
            is_remote = operand.axis != node.axis or states.get(operand) != states.get(node)
            if needs_buffers or is_remote or is_expanded or (is_in_place and not is_slice(operand)):
                stored.add(operand)
        if opcode is Opcode.TAKE:
            stored.add(node.operands[0])
        elif opcode is Opcode.FIXED_POINT_LOOP:
            stored.update(node.operands)
    return use_counts, stored


def _is_expansion(node: IRNode) -> bool:
    """Whether `node` selects each column so often that even a cheap operand is worth storing."""
    return node.opcode is Opcode.SELECT_COLUMNS and node.width >= 4 * node.operands[0].width


def _find_state_dependencies(order: list[IRNode]) -> dict[IRNode, frozenset[IRNode]]:
    """The fixed-point states that each node depends on. Invariant work is not fused into a loop."""
    states: dict[IRNode, frozenset[IRNode]] = {}
    if any(node.opcode is Opcode.FIXED_POINT_STATE for node in order):
        for node in order:
            own = frozenset([node] if node.opcode is Opcode.FIXED_POINT_STATE else [])
            states[node] = own.union(*[states[operand] for operand in node.operands])
    return states
