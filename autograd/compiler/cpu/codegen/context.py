"""The functions of a program, and the environment through which they find their data.

The environment is an array of 64-bit argument slots, each a size or an address. Generated code
names a slot by a key, and `ExecutionContext` fills it in before a run.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from copy import copy
from typing import Any

import numpy as np

from autograd.compiler.cpu.buffer_assignment import BufferAssignment
from autograd.compiler.cpu.schedule import Stage
from autograd.compiler.ir.node import IRNode, get_constants
from autograd.compiler.ir.opcodes import Opcode, StatusFlag
from autograd.compiler.llvm.builder import INT, POINTER, FunctionBuilder, SSAValue, vector
from autograd.compiler.llvm.linker import ARRAY_PREFIX
from autograd.compiler.llvm.target import Target
from autograd.core.vector import Array

MAX_OPTIMIZED_LINES = 5000  # of straight-line code; LLVM's optimizing back end is slow on more
EXCEPTION_SLOTS = ("exception_type", "exception_value", "exception_traceback")
FIXED_SLOTS = ("status", "steps_done", *EXCEPTION_SLOTS)


class ModuleBuilder:
    def __init__(self, target: Target, buffers: BufferAssignment) -> None:
        self.target, self.buffers = target, buffers
        self.slots: dict[Any, int] = {key: index for index, key in enumerate(FIXED_SLOTS)}
        # The arrays and the callbacks that the code imports, and a symbol for the address of each.
        self.constant_arrays: dict[Hashable, Array] = {}
        self.callbacks: dict[Hashable, object] = {}
        self.imported_symbols: dict[int, str] = {}
        self.has_wide_loops = False
        self.entry_name = ""  # of the function main(environment)
        self._names: dict[str, str] = {}
        self._texts: tuple[list[str], list[str]] = [], []  # loops, and straight-line code

    def define_function(
        self, code: FunctionBuilder, is_straight_line: bool = False, result: SSAValue | None = None
    ) -> str:
        """Add a function and return its name. Functions with equal text are defined once."""
        text = code.text("@name", result)
        if text not in self._names:
            self._names[text] = f"@function{len(self._names)}"
            self._texts[is_straight_line].append(text.replace("@name", self._names[text], 1))
        return self._names[text]

    def get_texts(self) -> list[tuple[str, bool]]:
        """The LLVM IR, as pairs of a text and whether to optimize it."""
        loops, straight_line = map("".join, self._texts)
        if straight_line.count("\n") <= MAX_OPTIMIZED_LINES:
            return [(loops + straight_line, True)]
        return [(loops, True), (straight_line, False)]

    def get_array_address(
        self, code: FunctionBuilder, numbers: Sequence[float], dtype: str = "int32"
    ) -> SSAValue:
        """The address of a constant array, padded so that a vector load may pass its end."""
        array = np.zeros(len(numbers) + self.target.lanes, dtype)
        with np.errstate(over="ignore"):
            array[: len(numbers)] = numbers
        array = self.constant_arrays.setdefault((dtype, array.tobytes()), array)
        return SSAValue(code, POINTER, self.import_address(ARRAY_PREFIX, array.ctypes.data))

    def import_address(self, prefix: str, address: int) -> str:
        """A symbol that the linker resolves to `address`, so that the code can be cached."""
        return self.imported_symbols.setdefault(address, f"{prefix}{len(self.imported_symbols)}")


class StageContext:
    """The state of code generation in one stage's function: the environment, and the tile."""

    def __init__(self, module: ModuleBuilder, code: FunctionBuilder, stage: Stage) -> None:
        self.module, self.code, self.stage = module, code, stage
        self.target, self.buffers = module.target, module.buffers
        self.schedule = self.buffers.schedule
        self.environment = code.parameters[0]
        self.first_row, self.row_count = code.integer(0), code.integer(1)  # of the current tile
        self.buffer_pointers: dict[Hashable, SSAValue] = {}
        self.loop_counter: SSAValue | None = None  # in a loop's body, the current iteration

    def enter_body(self, loop: IRNode, stage: Stage, counter: SSAValue) -> StageContext:
        """The context for a stage of the body of `loop`, in the same function and tile."""
        body = copy(self)
        body.buffers, body.stage, body.loop_counter = self.buffers.bodies[loop], stage, counter
        body.schedule, body.buffer_pointers = body.buffers.schedule, {}
        return body

    def get_slot_pointer(self, key: Hashable) -> SSAValue:
        slots = self.module.slots
        return self.environment.gep(slots.setdefault(key, len(slots)), INT)

    def load_argument(self, key: Hashable) -> SSAValue:
        return self.get_slot_pointer(key).load(INT)

    def get_buffer_pointer(self, key: Hashable) -> SSAValue:
        """The start of a buffer, or of the current tile's or chunk's part of it."""
        if key not in self.buffer_pointers:
            self.buffer_pointers[key] = self.get_slot_pointer(key).load(POINTER)
        return self.buffer_pointers[key]

    def advance_buffer(self, key: Hashable, offset: SSAValue) -> None:
        self.buffer_pointers[key] = self.get_buffer_pointer(key).gep(offset, self.target.scalar)

    def locate_node(self, node: IRNode) -> tuple[SSAValue, int]:
        """The buffer pointer and the offset of a stored node."""
        if node.opcode is Opcode.CONSTANT:
            numbers = get_constants(node)
            return self.module.get_array_address(self.code, numbers, self.target.dtype), 0
        buffer, offset = self.buffers.get_slice(node, self.stage)
        return self.get_buffer_pointer(buffer), offset

    def get_node_pointer(self, node: IRNode) -> SSAValue:
        pointer, offset = self.locate_node(node)
        return pointer.gep(offset, self.target.scalar)

    def emit_zero_fill(self, start: SSAValue, count: int) -> None:
        zero, is_volatile = self.code.constant(vector("i8"), 0), self.code.constant(vector("i1"), 0)
        byte_count = count * self.target.scalar.bytes
        self.code.call_void("@llvm.memset", start, zero, byte_count, is_volatile)

    def emit_copy(self, destination: SSAValue, source: SSAValue, node: IRNode) -> None:
        """Copy the current tile of `node` between two buffers."""
        byte_count = node.width * self.buffers.get_stride(node) * self.target.scalar.bytes
        is_volatile = self.code.constant(vector("i1"), 0)
        self.code.call_void("@llvm.memcpy", destination, source, byte_count, is_volatile)


class OutlinedFunction(FunctionBuilder):
    """A function whose parameters are the values of its caller that it uses."""

    def __init__(self) -> None:
        super().__init__()
        self.arguments: list[SSAValue] = []
        self._captured: dict[str, SSAValue] = {}

    def capture(self, argument: SSAValue) -> SSAValue:
        """The parameter for `argument`, shared with earlier captures of it."""
        if argument.text not in self._captured:
            self._captured[argument.text] = self.add_parameter(argument)
        return self._captured[argument.text]

    def add_parameter(self, argument: SSAValue) -> SSAValue:
        self.arguments.append(argument)
        self.parameters.append(SSAValue(self, argument.type, f"%p{len(self.parameters)}"))
        return self.parameters[-1]


def set_status_flag(environment: SSAValue, flag: StatusFlag) -> None:
    """Set a bit of the environment's first slot."""
    environment.code.emit(INT, f"atomicrmw or {environment}, i64 {flag.value} monotonic")
