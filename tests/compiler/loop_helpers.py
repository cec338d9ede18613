"""Loops as functions, to test the native loop without the source rewriter."""

from autograd import Value, Vector
from autograd.extend import is_tracing
from autograd.functional.loops import TracedLoop


def counted_loop(step, state, length, inputs=()):
    """Run `state, output = step(index, state, x)` over flat vectors."""
    if is_tracing():
        loop = TracedLoop(state, length)
        return loop.close(*step(loop.index, loop.state, loop.read(inputs)))
    slices = [
        list(inputs)[k * len(inputs) // length :][: len(inputs) // length] for k in range(length)
    ]
    outputs = []
    for index, x in enumerate(slices):
        state, output = step(Value(index), Vector(state), Vector(x))
        outputs.extend(output)
    return Vector(state), Vector(outputs)


def while_loop(step, state, condition):
    """Run `state, condition = step(state)` while `condition` holds, and return the state."""
    if is_tracing():
        loop = TracedLoop(state, None, condition, "loop_helpers.py")
        state, condition = step(loop.state)
        return loop.close(state, condition=condition)[0]
    while condition:
        state, condition = step(Vector(state))
    return Vector(state)
