"""Python branches and loops, as steps of random expressions."""

from __future__ import annotations

import linecache
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from autograd.core import ops
from autograd.core.op import Op
from autograd.core.user_code import call_user_function

INPUT_BOUND, OUTPUT_BOUND = 3.0, 4.0
BOUNDED_OPS = (ops.sin, ops.cos, ops.tanh, ops.sigmoid, ops.erf)  # all within ±1

# This is text, since only functions outside the library go through the source rewriter.
SOURCE = """
def early_return(f, a, b):
    if a < b + 0.1234567:
        return f(a) * b
    return f(b) + a

def guarded_root(f, a, b):
    return f((a - 0.1234567) ** 0.5) if a > 0.2345678 and b < 2.3456789 else b

def counted_loop(f, a, b):
    for step in range(12):
        a = 0.5 * a + f(a * b + step) / 4
    return a

def loop_with_break(f, a, b):
    total = 0.0
    for _ in range(4):
        a = f(a + b)
        if a < -0.5678901:
            break
        if a > 0.7890123:
            continue
        total = total + a
    return total

def while_loop(f, a, b):
    while abs(a) > 0.3456789:
        a = 0.5 * a + 0.1 * f(b)
    return a
"""


def _compile_functions() -> dict[str, Callable[..., Any]]:
    filename, functions = "<control flow steps>", dict[str, Any]()
    linecache.cache[filename] = len(SOURCE), None, SOURCE.splitlines(keepends=True), filename
    exec(compile(SOURCE, filename, "exec"), {"__name__": "control_flow_steps"}, functions)
    return functions


FUNCTIONS = _compile_functions()


@dataclass(frozen=True)
class ControlFlowStep:
    """A function of SOURCE, with `op` as its f. From two inputs within ±3, it stays within ±4."""

    function_name: str
    op: Op
    domain = ((-INPUT_BOUND, INPUT_BOUND),) * 2

    @property
    def name(self) -> str:
        return f"{self.function_name}[{self.op.name}]"

    def __call__(self, a: Any, b: Any) -> Any:
        return call_user_function(FUNCTIONS[self.function_name], self.op, a, b)


CONTROL_FLOW_STEPS = [ControlFlowStep(name, op) for name in FUNCTIONS for op in BOUNDED_OPS]
