"""An op without native code is computed by a callback into Python."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Sequence
from typing import Any

from autograd.compiler.cpu.codegen.context import ModuleBuilder, set_status_flag
from autograd.compiler.ir.opcodes import StatusFlag
from autograd.compiler.llvm.builder import SSAValue, vector
from autograd.core.op import Op, as_float

_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_double))


class _PendingException(threading.local):
    error: BaseException | None = None  # an exception cannot unwind through native code


_pending = _PendingException()


def pop_pending_exception() -> BaseException:
    """The exception that stopped the run. Only Ctrl-C can be raised before a callback's `try`."""
    error, _pending.error = _pending.error, None
    return error or KeyboardInterrupt()


def emit_callback(
    module: ModuleBuilder, environment: SSAValue, op: Op, operands: Sequence[SSAValue]
) -> SSAValue:
    """Pass the operands on the stack. The result replaces the first; a success flag follows."""
    code, result_type, count = environment.code, operands[0].type, len(operands)
    lanes = result_type.lanes
    doubles, key = vector("double", lanes), (op, count, lanes)
    if key not in module.callbacks:
        module.callbacks[key] = _SIGNATURE(lambda numbers: _call_op(op, numbers, count, lanes))
    numbers = code.alloca(doubles, count + 1)
    for k, operand in enumerate([*operands, operands[0].like(0.0)]):
        numbers.gep(k * lanes, doubles).store(operand.cast("fpext", "double"))
    callback: Any = module.callbacks[key]
    address = ctypes.cast(callback, ctypes.c_void_p).value or 0
    code.call_void(module.import_address("@callback", address), numbers)
    with code.if_then(numbers.gep(count * lanes, doubles).load(vector("double")).equals(0.0)):
        set_status_flag(environment, StatusFlag.EXCEPTION)
    return numbers.load(doubles).cast("fptrunc", result_type.scalar)


def _call_op(op: Op, numbers: Any, count: int, lanes: int) -> None:
    try:
        if _pending.error is None:
            for lane in range(lanes):
                numbers[lane] = as_float(op.function(*numbers[lane : count * lanes : lanes]))
            numbers[count * lanes] = 1.0
    except BaseException as error:
        _pending.error = error
