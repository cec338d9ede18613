"""The meaning of the `open` argument of `draw`, `explore_graph` and `replay`."""

from __future__ import annotations

import re

from autograd.core.value import Value
from autograd.view.formatting import sanitize_name
from autograd.view.program.call_tree import Step
from autograd.view.program.variables import Program


def resolve_selection(program: Program, selection: Value | str | None) -> Value | Step | None:
    """Resolve a name to the first call of a function or layer, to its unit, or to a Value."""
    if selection is None or isinstance(selection, Value):
        return selection
    if not isinstance(selection, str):
        raise TypeError(
            f"open must be a Value, or a function's or a variable's name, got {selection!r:.60}"
        )
    values = [*program.leaves, *program.tree.values]
    if matches := [value for value in values if value.name == selection]:
        return matches[-1]
    root = program.tree.root
    calls: dict[str, Step] = {}
    for step in [
        *root.iterate_descendants(),
        *(x for x in root.iterate_ancestors() if x.is_module),
    ]:
        if step.frame and step.parent:
            calls.setdefault(step.name, step)
    if sanitize_name(selection) in calls:
        return calls[sanitize_name(selection)]
    unit = re.fullmatch(r"(.*)\[(\d+)\]", selection)
    if unit and (call := calls.get(sanitize_name(unit[1]))):
        outputs = get_call_outputs(program, call)
        if int(unit[2]) >= len(outputs):
            raise ValueError(
                f"unit {unit[2]} is out of range: {call.name} has {len(outputs)} units"
            )
        return outputs[int(unit[2])]
    if matches := [value for value in values if program.get_name(value) == selection]:
        return matches[-1]
    names = ", ".join(list(calls)[:20]) or "none"
    raise ValueError(
        f"nothing in this graph is called {sanitize_name(selection)!r}. Open a Value, "
        f"a variable, or one of its functions and layers: {names}"
    )


def get_call_outputs(program: Program, call: Step) -> list[Value]:
    """Return the Values of `call` that are read after it, or are results."""
    values = program.tree.values
    indices = range(call.start, call.end)
    return [values[k] for k in indices if program.last_uses.get(k, -1) >= call.end]
