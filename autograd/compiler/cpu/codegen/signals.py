"""Let Ctrl-C stop native code: at intervals, it runs Python's pending signal handlers."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

from autograd.compiler.cpu.codegen.context import EXCEPTION_SLOTS, FIXED_SLOTS, set_status_flag
from autograd.compiler.ir.opcodes import StatusFlag
from autograd.compiler.llvm.builder import INDEX, INT, SSAValue

POLL_INTERVAL = 2**25  # estimated instructions: some tens of milliseconds, since polls take the GIL


def emit_signal_poll(environment: SSAValue, instruction_count: int) -> None:
    """Count the work done, and poll when due. A handler's exception is saved in the environment."""
    code = environment.code
    address = code.get_counter("work")
    work = address.load(INT) + instruction_count
    address.store(work)
    with code.if_then(work > POLL_INTERVAL):
        address.store(code.integer(0))
        gil_state = code.call(INDEX, "@PyGILState_Ensure")
        with code.if_then(code.call(INDEX, "@PyErr_CheckSignals").differs(0)):
            slots = [environment.gep(FIXED_SLOTS.index(key), INT) for key in EXCEPTION_SLOTS]
            code.call_void("@PyErr_Fetch", *slots)
            set_status_flag(environment, StatusFlag.INTERRUPTED)
        code.call_void("@PyGILState_Release", gil_state)


def raise_signal_exception(addresses: Sequence[int]) -> None:
    """Raise the exception whose type, value and traceback a poll saved in EXCEPTION_SLOTS."""
    restore = ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * 3)(("PyErr_Restore", ctypes.pythonapi))
    restore(*addresses)
