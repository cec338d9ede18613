"""`IRNode`, and the constructors of constants and elementwise nodes."""

from __future__ import annotations

import itertools
import weakref
from array import array
from collections.abc import Hashable, Iterable, Sequence
from typing import Generic, TypeVar

from autograd.compiler.ir import opcodes
from autograd.compiler.ir.opcodes import Attributes, Axis, BufferRef, Columns, Opcode, StatusFlag
from autograd.compiler.locks import create_fork_safe_lock
from autograd.core import ops
from autograd.core.op import Op
from autograd.core.operators import OperatorMixin
from autograd.core.vector_ops import multiply_gradient

T = TypeVar("T")


class _TypedAttributes(Generic[T]):
    """Reads a node's attributes as type T. Raises TypeError if its opcode has another type."""

    def __init__(self, *types: type[T]) -> None:
        self.types = types

    def __get__(self, node: IRNode, owner: type | None = None) -> T:
        if not isinstance(node.attributes, self.types):
            raise TypeError(f"{node!r} has no attributes of type {self.types[0].__name__}")
        return node.attributes


class IRNode(OperatorMixin):
    """One immutable operation. Equal nodes are the same object, so nothing is computed twice."""

    __slots__ = ("__weakref__", "attributes", "axis", "opcode", "operands", "serial", "width")
    _rank = 2
    opcode: Opcode
    operands: tuple[IRNode, ...]
    attributes: Attributes  # see ATTRIBUTE_TYPES; read them through the properties below
    axis: Axis
    width: int
    serial: int  # greater than the operands'

    buffer = _TypedAttributes(BufferRef)
    data = _TypedAttributes(bytes)
    sized_axis = _TypedAttributes(str)
    stream = _TypedAttributes(opcodes.RandomStream)
    columns = _TypedAttributes[Columns](range, tuple)
    starts = _TypedAttributes[tuple[int, ...]](tuple)
    column_reduction = _TypedAttributes(opcodes.ColumnReduction)
    matmul = _TypedAttributes(opcodes.MatmulSpec)
    contraction = _TypedAttributes(opcodes.ContractionSpec)
    reduction = _TypedAttributes(opcodes.Reduction)
    index = _TypedAttributes(opcodes.IndexRef)
    segment_reduction = _TypedAttributes(opcodes.SegmentReduction)
    segment_kernel = _TypedAttributes(opcodes.SegmentKernelSpec)
    state_id = _TypedAttributes(opcodes.StateId)
    fixed_point = _TypedAttributes(opcodes.FixedPointSpec)
    flag = _TypedAttributes(StatusFlag)
    body = _TypedAttributes(opcodes.LoopBody)
    number = _TypedAttributes(int)
    op = _TypedAttributes(Op)

    def applies(self, *candidates: Op) -> bool:
        """Whether this is an ELEMENTWISE node of one of these ops."""
        return self.opcode is Opcode.ELEMENTWISE and self.attributes in candidates

    def with_operands(self, operands: tuple[IRNode, ...]) -> IRNode:
        if operands == self.operands:
            return self
        return intern_node(self.opcode, operands, self.attributes, self.axis, self.width)

    def with_attributes(self, attributes: Attributes) -> IRNode:
        return intern_node(self.opcode, self.operands, attributes, self.axis, self.width)

    def _apply(self, op: Op, operands: Sequence[IRNode | float]) -> IRNode:
        return elementwise(op, *operands)

    def __repr__(self) -> str:
        return f"IRNode({self.opcode.name}, {self.axis or 1} × {self.width})"


_interned: weakref.WeakValueDictionary[Hashable, IRNode] = weakref.WeakValueDictionary()
_serials = itertools.count(1)
_intern_lock = create_fork_safe_lock()  # two threads must not each create the same node


def intern_node(
    opcode: Opcode, operands: tuple[IRNode, ...], attributes: Attributes, axis: Axis, width: int
) -> IRNode:
    key = opcode, operands, attributes, axis, width
    node = _interned.get(key)
    if node is None:
        node = IRNode()
        node.opcode, node.operands, node.attributes, node.axis, node.width = key
        node.serial = next(_serials)
        with _intern_lock:
            node = _interned.setdefault(key, node)
    return node


def input_node(name: Hashable, axis: Axis, width: int, offset: int = 0) -> IRNode:
    return intern_node(Opcode.INPUT, (), BufferRef(name, offset), axis, width)


def constant(*numbers: float) -> IRNode:
    """Numbers known at compile time. If all are equal, the node has width 1."""
    data = array("d", numbers).tobytes()
    if data == data[:8] * len(numbers):
        data = data[:8]
    return intern_node(Opcode.CONSTANT, (), data, None, len(data) // 8)


def get_constants(node: IRNode) -> Sequence[float]:
    return memoryview(node.data).cast("d")


def as_number(node: IRNode) -> IRNode | float:
    """A scalar constant as a float, which derivative rules can fold; any other node unchanged."""
    return get_constants(node)[0] if node.opcode is Opcode.CONSTANT and node.width == 1 else node


def as_node(operand: IRNode | float) -> IRNode:
    return operand if isinstance(operand, IRNode) else constant(operand)


def get_common_axis(nodes: Iterable[IRNode]) -> Axis:
    for node in nodes:
        if node.axis is not None:
            return node.axis
    return None


def elementwise(op: Op, *operands: IRNode | float) -> IRNode:
    """Apply `op` to each element. Only simplifications that hold for every float are made."""
    nodes = tuple(map(as_node, operands))
    if op is ops.identity:
        return nodes[0]
    if Opcode.CONSTANT in [node.opcode for node in nodes] and isinstance(op, ops.BuiltinOp):
        numbers = [as_number(node) for node in nodes]
        if IRNode not in map(type, numbers):
            return constant(op.function(*numbers))
        if op is ops.where and isinstance(numbers[0], float):
            return nodes[1] if numbers[0] else nodes[2]
        if op is ops.multiply_no_nan and any(type(x) is float and x - x == 0.0 for x in numbers):
            return as_node(multiply_gradient(*numbers))
        if op in (ops.multiply, ops.power) and numbers[1] == 1.0:
            return nodes[0]
    width = max([node.width for node in nodes])
    return intern_node(Opcode.ELEMENTWISE, nodes, op, get_common_axis(nodes), width)


def broadcast(node: IRNode, axis: Axis, width: int) -> IRNode:
    """Repeat `node` so that it has exactly this axis and this width."""
    if node.axis == axis and node.width == width:
        return node
    return intern_node(Opcode.ELEMENTWISE, (node,), ops.identity, axis, width)


def check_finite(flag: StatusFlag, node: IRNode, *others: IRNode) -> IRNode:
    return intern_node(Opcode.CHECK_FINITE, (node, *others), flag, node.axis, node.width)
