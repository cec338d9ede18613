"""Link an emitted module into machine code that can be called."""

from __future__ import annotations

import ctypes

from autograd.compiler.cpu.codegen.context import FIXED_SLOTS, ModuleBuilder
from autograd.compiler.cpu.cost_model import estimate_cycles
from autograd.compiler.llvm.builder import INT, POINTER, FunctionBuilder
from autograd.compiler.llvm.linker import kernel, link_library
from autograd.compiler.llvm.target import Target


class Executable:
    """Machine code and the sizes of its buffers. It is immutable, so any thread may run it."""

    def __init__(self, module: ModuleBuilder) -> None:
        self.target, self.slots, buffers = module.target, module.slots, module.buffers
        self.has_callbacks, self.has_wide_loops = bool(module.callbacks), module.has_wide_loops
        self.tile_rows, self.buffer_sizes = buffers.tile_rows, buffers.sizes
        self.row_buffers, self.deferred_outers = buffers.row_buffers, buffers.deferred_outers
        self.cycles_per_row = {
            stage: estimate_cycles(stage, buffers.schedule, self.target.lanes)
            for stage in buffers.stages
        }
        self._imported_objects = module.constant_arrays, module.callbacks  # must outlive the code
        imports = {symbol: address for address, symbol in module.imported_symbols.items()}
        self._library = link_library(self.target, module.get_texts(), module.entry_name, imports)
        self.address = self._library[module.entry_name]
        self.run = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self.address)


@kernel
def build_step_loop(target: Target) -> FunctionBuilder:
    """Call `main` for each row of `slot_values`, after storing that row in the environment.

    `slot_indices` holds the slot of each column. The loop stops when a status flag is set.
    """
    code = FunctionBuilder(POINTER, POINTER, POINTER, INT, POINTER, INT)
    main, environment, slot_indices, slot_count, slot_values, step_count = code.parameters
    status = environment.gep(FIXED_SLOTS.index("status"), INT)
    steps_done = environment.gep(FIXED_SLOTS.index("steps_done"), INT)
    for step in code.range(0, step_count):
        for column in code.range(0, slot_count):
            value = slot_values.gep(step * slot_count + column, INT).load(INT)
            environment.gep(slot_indices.gep(column, INT).load(INT), INT).store(value)
        code.call_void(main.text, environment)
        with code.if_then(status.load(INT).differs(0)):
            code.emit_return()
        steps_done.store(steps_done.load(INT) + 1)
    return code
