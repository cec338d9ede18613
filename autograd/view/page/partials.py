"""The partial derivatives of the built-in ops as data, for the page to evaluate."""

from __future__ import annotations

import re
from functools import cache, lru_cache
from typing import Any

from autograd.core.context import TraceState, override_mode
from autograd.core.graph import topological_order
from autograd.core.op import Op
from autograd.core.ops import OPS
from autograd.core.value import Value
from autograd.view.page.html_page import WEB_DIRECTORY


@cache
def get_page_ops() -> frozenset[Op]:
    """Return the built-in ops that have a line in ops.js."""
    names = re.findall(r"(?m)^  (\w+): \(", (WEB_DIRECTORY / "ops.js").read_text("utf-8"))
    return frozenset(OPS[name] for name in names if name in OPS)


@lru_cache(maxsize=512)
def compile_partials(op: Op, arity: int) -> dict[str, Any] | None:
    """Trace the derivative rule of `op`. Return None if the page cannot compute the op or its rule.

    The registers are the operands, then `constants`, then the result of each instruction.

    >>> compile_partials(OPS["cos"], 1)
    {'constants': [], 'instructions': [['sin', 0], ['negative', 1]], 'outputs': [2]}
    """
    if op not in get_page_ops():
        return None
    operands = [Value(0.0) for _ in range(arity)]
    with override_mode(trace=TraceState(), recording=True):
        partials = [x if isinstance(x, Value) else float(x) for x in op.compute_partials(operands)]
    nodes = [x for x in topological_order(x for x in partials if isinstance(x, Value)) if x.op]
    if not get_page_ops().issuperset(node.op for node in nodes):
        return None
    terms = [*partials, *(source for node in nodes for source in node._inputs)]
    constants = list(dict.fromkeys(x for x in terms if type(x) is float))
    registers = {id(node): index for index, node in enumerate([*operands, *constants, *nodes])}

    def get_register(term: Any) -> int:
        return arity + constants.index(term) if type(term) is float else registers[id(term)]

    return {
        "constants": constants,
        "instructions": [[node.op.name, *map(get_register, node._inputs)] for node in nodes],
        "outputs": list(map(get_register, partials)),
    }
