"""The opcodes of the IR, and the type of each one's attributes.

A node is `width` scalars in each row of an axis. A node without an axis has one row.
"""

from __future__ import annotations

import enum
from collections.abc import Hashable
from types import NoneType
from typing import TYPE_CHECKING, NamedTuple

from autograd.core.op import Op

if TYPE_CHECKING:
    from autograd.compiler.ir.node import IRNode

Axis = str | None
Columns = range | tuple[int, ...]


class Opcode(enum.Enum):
    """What a node computes. Each comment gives the operands, then the value of column j."""

    INPUT = enum.auto()  # (): numbers passed at run time
    CONSTANT = enum.auto()  # (): float64 numbers
    AXIS_SIZE = enum.auto()  # (): the row count of an axis
    UNIFORM = enum.auto()  # (*loop counters): random samples in (0, 1)
    ELEMENTWISE = enum.auto()  # (a, b, …): op(a[j], b[j], …), broadcasting rows and columns
    SELECT_COLUMNS = enum.auto()  # (x): x[columns[j]]
    CONCAT = enum.auto()  # (a, b, …): the operands side by side
    REDUCE_COLUMNS = enum.auto()  # (x): the reduction of x[starts[j]:starts[j + 1]]
    MATMUL = enum.auto()  # (matrix, x): the matrix times each segment of x
    CONTRACTION = enum.auto()  # (a, b): strided sums of a[…] × b[…]; see contraction.py
    OUTER = enum.auto()  # (a, b, …): Σ a bᵀ over rows, segments and operand pairs
    REDUCE_ROWS = enum.auto()  # (x): the reduction of x[j] over all rows
    GATHER = enum.auto()  # (x): in row k, row index[k] of x
    SEGMENT_REDUCE = enum.auto()  # (x): in row k, the reduction of the rows whose index is k
    TAKE = enum.auto()  # (table, offsets): table[offsets[j]]
    SCATTER_ADD = enum.auto()  # (x, offsets): zeros, plus x[j] of every row at offsets[j]
    COLUMNS_TO_ROWS = enum.auto()  # (matrix): its columns, as the rows of an axis
    ROWS_TO_COLUMNS = enum.auto()  # (x): the inverse of COLUMNS_TO_ROWS
    FIXED_POINT_STATE = enum.auto()  # (initial): the x of a fixed point's current iteration
    FIXED_POINT = enum.auto()  # (f(x), x, *predecessors): f(x), once it equals x
    CHECK_FINITE = enum.auto()  # (x, …): x. Sets a status flag if an operand is not finite
    LOOP = enum.auto()  # (trip count, *states, *sequences, *invariants): its iterations in the tile
    LOOP_FINAL = enum.auto()  # (loop): a state after the last iteration
    LOOP_STACK = enum.auto()  # (loop): an output of every iteration, concatenated
    LOOP_SUM = enum.auto()  # (loop): a sum over rows, summed over the iterations too
    LOOP_COUNTER = enum.auto()  # (): in a body, the index of the current iteration
    LOOP_PARAMETER = enum.auto()  # (): in a body, the current state, slice or value of an operand
    PLACEHOLDER = enum.auto()  # (): one of those two, while a body is under construction

    # Only `cpu.lower` creates the rest.
    TABLE = enum.auto()  # (): an input that other rows read in place
    COLUMN_INPUT = enum.auto()  # (): an input of width 1, which needs no transpose
    STORE_ROWS = enum.auto()  # (x): x in row-major order, for other rows or the caller
    OUTPUT = enum.auto()  # (a, b, …): a CONCAT in the buffer of the caller or of a LOOP
    SEGMENT_KERNEL = enum.auto()  # (rows[, scale]): SEGMENT_REDUCE with a fused gather and scale
    PARTIAL_REDUCE_ROWS = enum.auto()  # these five compute one chunk's part of the result,
    PARTIAL_OUTER = enum.auto()  # and have the axis of their operands
    PARTIAL_SCATTER_ADD = enum.auto()
    PARTIAL_ROWS_TO_COLUMNS = enum.auto()
    PARTIAL_LOOP_SUM = enum.auto()
    REDUCE_PARTIALS = enum.auto()  # (partial): the parts of all chunks, combined
    FIXED_POINT_CARRY = enum.auto()  # (f(x)): f(x), stored for the next iteration
    FIXED_POINT_LOOP = enum.auto()  # (carry, x, residuals, *predecessors): the last carry

    __hash__ = object.__hash__  # Enum's own is a Python function, and interning hashes often


class Reduction(enum.StrEnum):
    SUM = "sum"
    MAX = "max"
    MIN = "min"


class StatusFlag(enum.IntFlag):
    """Why a run failed."""

    CHECK_FAILED = enum.auto()  # a call of `require`
    NOT_FINITE = enum.auto()  # the loss, a gradient or an updated weight
    SPECULATED_NAN = enum.auto()  # `multiply` in place of `multiply_no_nan` returned a NaN
    ASSUMED_FINITE = enum.auto()  # a value that a rewrite assumed to be finite is not
    NO_CONVERGENCE = enum.auto()
    EXCEPTION = enum.auto()  # a user's op raised
    INTERRUPTED = enum.auto()  # a signal handler raised, as it does for Ctrl-C
    ITERATION_LIMIT = enum.auto()  # a row is still active after a loop's last iteration


class BufferRef(NamedTuple):
    """A run-time buffer, and the offset of a node's first column in it."""

    name: Hashable
    offset: int = 0


class IndexRef(NamedTuple):
    """An Index of the feed: for each row of `axis`, a row of `into`."""

    name: Hashable
    axis: str
    into: str


class RandomStream(NamedTuple):
    """Nodes of the same `number` return the same sample for the same row and column.

    On the axis of a sparse table's entries, the row and column are those in that dense table.
    """

    number: int
    sparse_table: Hashable | None = None
    table_width: int = 0


class ColumnReduction(NamedTuple):
    reduction: Reduction
    starts: tuple[int, ...]


class SegmentReduction(NamedTuple):
    reduction: Reduction
    segment_ids: IndexRef


class SegmentKernelSpec(NamedTuple):
    reduction: Reduction
    segment_ids: IndexRef
    gather_index: IndexRef | None = None
    scale_op: Op | None = None  # multiplies each term by the second operand


class MatmulSpec(NamedTuple):
    """The shape of a row-major matrix, and how it is multiplied."""

    rows: int
    columns: int
    transposed: bool = False
    zero_safe: bool = False  # each term is a `multiply_no_nan`, so 0 × NaN is 0

    @property
    def sizes(self) -> tuple[int, int]:
        """The input size and the output size of one product."""
        return (self.rows, self.columns) if self.transposed else (self.columns, self.rows)


class ContractionSpec(NamedTuple):
    blocks: bytes
    zero_safe: bool


class FixedPointSpec(NamedTuple):
    """See `ConvergenceCriteria`."""

    tol: float
    max_iter: int
    of_gradient: bool
    max_stalled: int


class StateId(NamedTuple):
    """Distinguishes the states of fixed points that start from the same value."""

    number: int
    is_adjoint: bool = False


class LoopSpec(NamedTuple):
    """With a condition, a tile stops early once the first state is 0 in all of its rows."""

    length: int
    is_reversed: bool = False  # the counter runs down to 0
    has_condition: bool = False
    length_is_limit: bool = False  # a row that is still active at the end is an error
    is_rematerialized: bool = False  # distinguishes a second run from the first


class LoopBody(NamedTuple):
    """The attributes of a LOOP; see `ir.loops`. It has an initial state for each next state."""

    spec: LoopSpec
    sequence_count: int
    next_states: tuple[IRNode, ...]
    outputs: tuple[IRNode, ...]
    sums: tuple[IRNode, ...]

    @property
    def roots(self) -> list[IRNode]:
        return [*self.next_states, *self.outputs, *self.sums]

    @property
    def sequence_indices(self) -> range:
        """The indices of the sequences among the LOOP's operands."""
        start = 1 + len(self.next_states)
        return range(start, start + self.sequence_count)


Attributes = Hashable

ATTRIBUTE_TYPES: dict[Opcode, type | tuple[type, ...]] = {
    Opcode.INPUT: BufferRef,
    Opcode.CONSTANT: bytes,
    Opcode.AXIS_SIZE: str,  # the axis
    Opcode.UNIFORM: RandomStream,
    Opcode.ELEMENTWISE: Op,
    Opcode.SELECT_COLUMNS: (range, tuple),
    Opcode.CONCAT: tuple,  # the first column of each operand, then the width
    Opcode.REDUCE_COLUMNS: ColumnReduction,
    Opcode.MATMUL: MatmulSpec,
    Opcode.CONTRACTION: ContractionSpec,
    Opcode.OUTER: MatmulSpec,
    Opcode.REDUCE_ROWS: Reduction,
    Opcode.GATHER: IndexRef,
    Opcode.SEGMENT_REDUCE: SegmentReduction,
    Opcode.TAKE: NoneType,
    Opcode.SCATTER_ADD: NoneType,
    Opcode.COLUMNS_TO_ROWS: NoneType,
    Opcode.ROWS_TO_COLUMNS: NoneType,
    Opcode.FIXED_POINT_STATE: StateId,
    Opcode.FIXED_POINT: FixedPointSpec,
    Opcode.CHECK_FINITE: StatusFlag,
    Opcode.LOOP: LoopBody,
    Opcode.LOOP_FINAL: int,  # an index into the body's next states
    Opcode.LOOP_STACK: int,  # into its outputs
    Opcode.LOOP_SUM: int,  # into its sums
    Opcode.LOOP_COUNTER: NoneType,
    Opcode.LOOP_PARAMETER: int,  # into the LOOP's operands
    Opcode.PLACEHOLDER: int,  # unique
    Opcode.TABLE: BufferRef,
    Opcode.COLUMN_INPUT: BufferRef,
    Opcode.STORE_ROWS: (BufferRef, NoneType),  # None for a temporary
    Opcode.OUTPUT: BufferRef,
    Opcode.SEGMENT_KERNEL: SegmentKernelSpec,
    Opcode.PARTIAL_REDUCE_ROWS: Reduction,
    Opcode.PARTIAL_OUTER: MatmulSpec,
    Opcode.PARTIAL_SCATTER_ADD: NoneType,
    Opcode.PARTIAL_ROWS_TO_COLUMNS: NoneType,
    Opcode.PARTIAL_LOOP_SUM: int,
    Opcode.REDUCE_PARTIALS: NoneType,
    Opcode.FIXED_POINT_CARRY: StateId,
    Opcode.FIXED_POINT_LOOP: FixedPointSpec,
}

LOWERED_OPCODES = frozenset(opcode for opcode in Opcode if opcode.value >= Opcode.TABLE.value)
# The ops that reduce over all rows, and their lowered forms.
PARTIAL_OPCODES = {
    Opcode.REDUCE_ROWS: Opcode.PARTIAL_REDUCE_ROWS,
    Opcode.OUTER: Opcode.PARTIAL_OUTER,
    Opcode.SCATTER_ADD: Opcode.PARTIAL_SCATTER_ADD,
    Opcode.ROWS_TO_COLUMNS: Opcode.PARTIAL_ROWS_TO_COLUMNS,
    Opcode.LOOP_SUM: Opcode.PARTIAL_LOOP_SUM,
}
LOOP_RESULT_OPCODES = frozenset(
    {Opcode.LOOP_FINAL, Opcode.LOOP_STACK, Opcode.LOOP_SUM, Opcode.PARTIAL_LOOP_SUM}
)


class MissingRuleError(NotImplementedError):
    """A pass met an opcode for which it has no rule."""

    def __init__(self, rule_kind: str, opcode: Opcode) -> None:
        super().__init__(f"there is no {rule_kind} rule for the opcode {opcode.name}")
