"""Find the arrays that a function allocates and then fills, so that they can store Values."""

from __future__ import annotations

import ast

from autograd.compiler.frontend.rewriter.syntax.nodes import call_runtime, walk_scope

_ALLOCATOR_NAMES = {"zeros", "ones", "empty", "full", "eye", "identity"}


def mark_filled_arrays(body: list[ast.stmt]) -> None:
    """Wrap the call of `out = np.zeros(n)` if `body` has `out[i] = x` or `out += x`.

    Other allocations stay float arrays, which any library accepts.
    """
    nodes = list(walk_scope(body))
    targets = [x for x in nodes if isinstance(x, ast.Subscript) and isinstance(x.ctx, ast.Store)]
    filled_names = set(map(_get_base_name, targets))
    filled_names |= {_get_base_name(x.target) for x in nodes if isinstance(x, ast.AugAssign)}
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(attr=allocator))) if (
                name in filled_names and allocator in _ALLOCATOR_NAMES
            ):
                wrapped = ast.copy_location(call_runtime("allocate_filled", node.value), node.value)
                node.value = ast.fix_missing_locations(wrapped)


def _get_base_name(target: ast.expr) -> str | None:
    while isinstance(target, ast.Subscript):
        target = target.value
    return target.id if isinstance(target, ast.Name) else None
