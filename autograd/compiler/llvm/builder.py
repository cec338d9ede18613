"""LLVM IR written as Python: SSA values have operators, and `for` and `with` emit branches.

The IR is built as text, since llvmlite's own builder is ten times too slow for long programs.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any


class LLVMType:
    """A scalar type, or a vector of `lanes` of them. Get one from `vector`."""

    def __init__(self, scalar: str, lanes: int) -> None:
        self.scalar, self.lanes = scalar, lanes
        self.text = scalar if lanes == 1 else f"<{lanes} x {scalar}>"
        self.is_float = scalar in ("float", "double")
        self.bytes = 4 if scalar in ("float", "i32") else 8

    def literal(self, number: float) -> str:
        if not self.is_float:
            half = 2 ** (8 * self.bytes - 1)
            return str((int(number) + half) % (2 * half) - half)
        exact = ctypes.c_float(number).value if self.scalar == "float" else number
        return "0x" + struct.pack(">d", exact).hex()


_types = cache(LLVMType)


def vector(scalar: str, lanes: int = 1) -> LLVMType:
    return _types(scalar, lanes)


INT, INDEX, POINTER = vector("i64"), vector("i32"), vector("ptr")


Operator = Callable[["SSAValue", Any], "SSAValue"]


def _make_arithmetic(float_opcode: str, integer_opcode: str, swap: bool = False) -> Operator:
    def method(self: SSAValue, other: Any) -> SSAValue:
        a, b = (self.like(other), self) if swap else (self, self.like(other))
        name = float_opcode if self.type.is_float else integer_opcode
        return self.code.emit(self.type, f"{name} {self.type.text} {a.text}, {b.text}")

    return method


def _make_comparison(float_opcode: str, integer_opcode: str) -> Operator:
    def method(self: SSAValue, other: Any) -> SSAValue:
        name = f"fcmp {float_opcode}" if self.type.is_float else f"icmp {integer_opcode}"
        return self.code.emit(
            vector("i1", self.type.lanes), f"{name} {self}, {self.like(other).text}"
        )

    return method


class SSAValue:
    """A virtual register or a constant."""

    __slots__ = ("code", "text", "type")

    def __init__(self, code: FunctionBuilder, type: LLVMType, text: str) -> None:
        self.code, self.type, self.text = code, type, text

    def __str__(self) -> str:
        return f"{self.type.text} {self.text}"

    __add__ = __radd__ = _make_arithmetic("fadd", "add")
    __mul__ = __rmul__ = _make_arithmetic("fmul", "mul")
    __sub__, __rsub__ = _make_arithmetic("fsub", "sub"), _make_arithmetic("fsub", "sub", swap=True)
    __truediv__, __rtruediv__ = (
        _make_arithmetic("fdiv", ""),
        _make_arithmetic("fdiv", "", swap=True),
    )
    __floordiv__ = _make_arithmetic("", "udiv")
    __and__, __or__, __xor__ = (_make_arithmetic("", name) for name in ("and", "or", "xor"))
    __lshift__, __rshift__ = _make_arithmetic("", "shl"), _make_arithmetic("", "lshr")
    signed_shift = _make_arithmetic("", "ashr")
    __lt__, __le__ = _make_comparison("olt", "slt"), _make_comparison("ole", "sle")
    __gt__, __ge__ = _make_comparison("ogt", "sgt"), _make_comparison("oge", "sge")
    equals, differs = _make_comparison("oeq", "eq"), _make_comparison("une", "ne")

    def __neg__(self) -> SSAValue:
        return self.code.emit(self.type, f"fneg {self}")

    def __abs__(self) -> SSAValue:
        return self.call("fabs")

    def like(self, other: Any) -> SSAValue:
        """Convert a Python number to a constant of this value's type."""
        return other if type(other) is SSAValue else self.code.constant(self.type, other)

    def call(self, intrinsic: str, *others: Any) -> SSAValue:
        return self.code.call(self.type, f"@llvm.{intrinsic}", self, *map(self.like, others))

    def select(self, a: Any, b: Any) -> SSAValue:
        """`a` where this condition holds, and else `b`."""
        a, b = (a, a.like(b)) if type(a) is SSAValue else (b.like(a), b)
        return self.code.emit(a.type, f"select {self}, {a}, {b}")

    def cast(self, instruction: str, scalar: str) -> SSAValue:
        target = vector(scalar, self.type.lanes)
        return (
            self
            if target is self.type
            else self.code.emit(target, f"{instruction} {self} to {target.text}")
        )

    def any(self) -> SSAValue:
        if self.type.lanes == 1:
            return self
        return self.code.call(vector("i1"), "@llvm.vector.reduce.or", self)

    def lane(self, number: int) -> SSAValue:
        if self.type.lanes == 1:
            return self
        return self.code.emit(vector(self.type.scalar), f"extractelement {self}, i64 {number}")

    def shuffle(self, other: SSAValue, lanes: Sequence[int]) -> SSAValue:
        """Select `lanes` from the concatenation of the two vectors."""
        if len(lanes) == 1:
            return (self, other)[lanes[0] // self.type.lanes].lane(lanes[0] % self.type.lanes)
        if self.type.lanes == 1:
            return self.splat(2).shuffle(other.splat(2), [2 * lane for lane in lanes])
        order = self.code.integers(lanes)
        result = vector(self.type.scalar, len(lanes))
        return self.code.emit(result, f"shufflevector {self}, {other}, {order}")

    def splat(self, lanes: int) -> SSAValue:
        """A scalar in every lane."""
        if lanes == 1:
            return self
        wide = vector(self.type.scalar, lanes)
        one = self.code.emit(wide, f"insertelement {wide.text} poison, {self}, i64 0")
        return self.code.emit(wide, f"shufflevector {one}, {one}, <{lanes} x i32> zeroinitializer")

    def gep(self, offset: SSAValue | int, type: LLVMType) -> SSAValue:
        """This pointer, advanced by `offset` scalars of `type`."""
        if isinstance(offset, int):
            if not offset:
                return self
            offset = self.code.constant(INT, offset)
        result = vector("ptr", offset.type.lanes)
        return self.code.emit(result, f"getelementptr {type.scalar}, {self}, {offset}")

    def load(self, type: LLVMType, mask: SSAValue | None = None, passthrough: Any = 0) -> SSAValue:
        if mask is None:
            return self.code.emit(type, f"load {type.text}, {self}, align {type.bytes}")
        rest = self.code.constant(type, 0).like(passthrough)
        return self.code.call(type, "@llvm.masked.load", *self._with_alignment(type), mask, rest)

    def store(self, value: SSAValue, mask: SSAValue | None = None) -> None:
        if mask is None:
            self.code.append_instruction(f"store {value}, {self}, align {value.type.bytes}")
        else:
            pointer, alignment = self._with_alignment(value.type)
            self.code.call_void("@llvm.masked.store", value, pointer, alignment, mask)

    def store_prefix(self, value: SSAValue, lane_count: SSAValue) -> None:
        """Store the first `lane_count` lanes. AVX2's masked store is slow, so it is avoided."""
        is_full = lane_count >= value.type.lanes
        with self.code.if_then(is_full):
            self.store(value)
        with self.code.if_then(is_full ^ 1):
            self.store(value, self.code.lanes_below(lane_count, value.type.lanes))

    def _with_alignment(self, type: LLVMType) -> tuple[SSAValue, SSAValue]:
        """LLVM 20 requires the alignment as an operand, and later versions still accept it."""
        return self, self.code.constant(INDEX, type.bytes)


class FunctionBuilder:
    """The body of one function."""

    def __init__(self, *parameters: LLVMType) -> None:
        self.parameters = [SSAValue(self, type, f"%p{k}") for k, type in enumerate(parameters)]
        self.lines = ["start:"]
        self.label = "start"

    def append_instruction(self, instruction: str) -> None:
        self.lines.append(instruction)

    def emit(self, type: LLVMType, instruction: str) -> SSAValue:
        name = f"%r{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return SSAValue(self, type, name)

    def constant(self, type: LLVMType, number: float) -> SSAValue:
        text = type.literal(number)
        return SSAValue(self, type, text if type.lanes == 1 else f"splat ({type.scalar} {text})")

    def integer(self, number: SSAValue | int) -> SSAValue:
        return self.constant(INT, number) if isinstance(number, int) else number

    def integers(self, numbers: Sequence[int]) -> SSAValue:
        text = ", ".join(f"i32 {number}" for number in numbers)
        if len(numbers) == 1:
            return self.constant(INDEX, numbers[0])
        return SSAValue(self, vector("i32", len(numbers)), f"<{text}>")

    def lanes_below(self, count: SSAValue, lanes: int) -> SSAValue:
        """The mask of the first `count` lanes."""
        mask: SSAValue = self.integers(range(lanes)) < count.cast("trunc", "i32").splat(lanes)
        return mask

    def alloca(self, type: LLVMType, count: int) -> SSAValue:
        """Allocate stack memory in the entry block, so that a loop does not grow the stack."""
        name = f"%local{len(self.lines)}"
        self.lines[0] += f"\n{name} = alloca {type.text}, i64 {count}"
        self.append_instruction("")
        return SSAValue(self, POINTER, name)

    def get_counter(self, name: str) -> SSAValue:
        """The address of an integer on the stack, which is 0 when the function is entered."""
        if f"\n%{name} = " not in self.lines[0]:
            self.lines[0] += f"\n%{name} = alloca i64\nstore i64 0, ptr %{name}"
        return SSAValue(self, POINTER, f"%{name}")

    def call(self, type: LLVMType, function: str, *arguments: SSAValue | int) -> SSAValue:
        return self.emit(type, f"call {type.text} {function}({self._format_arguments(arguments)})")

    def call_void(self, function: str, *arguments: SSAValue | int) -> None:
        self.append_instruction(f"call void {function}({self._format_arguments(arguments)})")

    def _format_arguments(self, arguments: Sequence[SSAValue | int]) -> str:
        return ", ".join([str(self.integer(argument)) for argument in arguments])

    def _begin_block(self, label: str) -> None:
        self.append_instruction(f"br label %{label}\n{label}:")
        self.label = label

    def emit_return(self) -> None:
        """Return from the function."""
        self.label = f"unreachable{len(self.lines)}"
        self.append_instruction(f"ret void\n{self.label}:")

    # A `carry` is a list of values that the enclosed code reassigns. These methods insert the phi
    # nodes, so that the caller can treat its entries as mutable variables.

    @contextmanager
    def if_then(self, condition: SSAValue, carry: list[SSAValue] | None = None) -> Iterator[None]:
        """Run the enclosed code only if `condition` holds."""
        name, origin, before = f"if{len(self.lines)}", self.label, list(carry or ())
        self.append_instruction(f"br {condition}, label %{name}, label %{name}.end\n{name}:")
        self.label = name
        yield
        last = self.label
        self._begin_block(f"{name}.end")
        if carry:
            carry[:] = [
                self.emit(old.type, _format_phi(old, origin, new, last))
                for old, new in zip(before, carry)
            ]

    @contextmanager
    def do_while(self, carry: list[SSAValue]) -> Iterator[list[SSAValue]]:
        """Run the enclosed code while the condition that it appends to the yielded list holds."""
        name, origin, before = f"loop{len(self.lines)}", self.label, list(carry)
        self._begin_block(name)
        first = len(self.lines)
        carry[:] = [self.emit(old.type, "") for old in before]
        condition: list[SSAValue] = []
        yield condition
        for line, (old, new) in enumerate(zip(before, carry), first):
            self.lines[line] += _format_phi(old, origin, new, self.label)
        self.append_instruction(f"br {condition[0]}, label %{name}, label %{name}.end\n{name}.end:")
        self.label = f"{name}.end"

    def range(
        self,
        start: SSAValue | int,
        stop: SSAValue | int,
        step: int = 1,
        carry: list[SSAValue] | None = None,
    ) -> Iterator[SSAValue]:
        """A counted loop. The Python `for` body runs once, to emit it."""
        carry = [] if carry is None else carry
        with self.if_then(self.integer(start) < stop, carry):
            carry.append(self.integer(start))
            with self.do_while(carry) as condition:
                count = carry.pop()
                yield count
                carry.append(count + step)
                condition.append(carry[-1] < stop)
            carry.pop()

    def text(self, name: str, returning: SSAValue | None = None) -> str:
        head = f"define {returning.type.text if returning else 'void'} {name}"
        body = "\n".join(self.lines)
        parameters = self._format_arguments(self.parameters)
        return f"{head}({parameters}) #0 {{\n{body}\nret {returning or 'void'}\n}}\n"


def _format_phi(old: SSAValue, origin: str, new: SSAValue, last: str) -> str:
    return f"phi {old.type.text} [{old.text}, %{origin}], [{new.text}, %{last}]"
