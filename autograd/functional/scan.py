"""`scan`: a loop that is a Python loop eagerly, and a native loop when compiled."""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from autograd.core.context import is_tracing
from autograd.core.op import is_sequence
from autograd.core.pytree import (
    TreeDef,
    build_tree,
    flatten_to_vector,
    get_size,
    reshape_elements,
    unflatten,
)
from autograd.core.user_code import resolve_user_function, trace_without_side_effects
from autograd.core.vector import Vector, flatten_with_shape
from autograd.functional.loops import TracedLoop, UnsupportedLoopError


def scan(
    step: Callable[[Any, Any], tuple[Any, Any]],
    state: Any,
    inputs: Any = None,
    length: int | None = None,
) -> tuple[Any, Any]:
    """Run `state, output = step(state, x)` for each x of `inputs`. Return `(state, outputs)`.

    `state` and `output` are nests of numbers and vectors, and keep their structure. Each array in
    `outputs` has a first axis of iterations. `inputs` is a sequence, a tuple or dict of equally
    long sequences, or None with a `length`. Compiled, `step` is traced once for any length.

    >>> scan(lambda total, x: (total + x, total), 0.0, [1, 2, 3])
    (Value(6, grad=0, op=add), Vector([0, 1, 3]))
    """
    sequences: list[tuple[Vector, int]] = []
    input_treedef = _flatten_inputs(inputs, sequences)
    length = _get_length([count for _, count in sequences], length)
    initial, state_treedef = flatten_to_vector(state)
    flat_step = _FlatStep(resolve_user_function(step), state_treedef, input_treedef)
    run = _trace_loop if is_tracing() and length > 1 else _unroll_loop
    final, stacks = run(flat_step, initial, [slices for slices, _ in sequences], length)
    remaining = iter(stacks)
    outputs = build_tree(
        flat_step.output_treedef if length else (),
        lambda _, shape: reshape_elements(next(remaining, Vector()), (length, *shape)),
    )
    return unflatten(state_treedef, final), outputs


class _FlatStep:
    """`step` on flat Vectors. The output has a Vector for each of its arrays and scalars."""

    def __init__(self, step: Callable[..., Any], state_treedef: Any, input_treedef: Any) -> None:
        self.step, self.state_treedef, self.input_treedef = step, state_treedef, input_treedef
        self.output_treedef: Any = None  # that of the first iteration

    def __call__(self, state: Vector, slices: list[Vector]) -> tuple[Vector, list[Vector]]:
        x = unflatten(self.input_treedef, _concatenate(slices))
        result = self.step(unflatten(self.state_treedef, state), x)
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError(
                f"scan's step must return a pair (state, output), not {result!r:.60}. If there is "
                "no output, return (state, None)"
            )
        if self.output_treedef is None:
            self.output_treedef = flatten_to_vector(result[1])[1]
        next_state = _flatten_like(self.state_treedef, result[0], "state")
        return _concatenate(next_state), _flatten_like(self.output_treedef, result[1], "output")


def _unroll_loop(
    step: _FlatStep, state: Vector, sequences: list[Vector], length: int
) -> tuple[Vector, list[Vector]]:
    outputs, widths = [], [len(slices) // max(length, 1) for slices in sequences]
    for index in range(length):
        slices = [x[index * width : (index + 1) * width] for x, width in zip(sequences, widths)]
        state, output = step(state, slices)
        outputs.append(output)
    return state, list(map(_concatenate, zip(*outputs)))


def _trace_loop(
    step: _FlatStep, state: Vector, sequences: list[Vector], length: int
) -> tuple[Vector, list[Vector]]:
    """Trace `step` once. If that cannot stand for every iteration, unroll the loop instead."""
    loop = TracedLoop(state, length)
    slices = list(map(loop.read, sequences))
    if result := trace_without_side_effects(lambda: step(loop.state, slices)):
        with suppress(UnsupportedLoopError):
            return loop.close_with_outputs(*result)
    loop.cancel()
    return _unroll_loop(step, state, sequences, length)


def _concatenate(vectors: Any) -> Vector:
    return Vector.concatenate([vector for vector in vectors if len(vector)] or [Vector()])


def _flatten_inputs(inputs: Any, sequences: list[tuple[Vector, int]]) -> Any:
    """Append each sequence's elements and its length. Return the definition of one slice."""
    flatten_child = partial(_flatten_inputs, sequences=sequences)
    if isinstance(inputs, dict):
        return TreeDef(dict, tuple(inputs), tuple(map(flatten_child, inputs.values())))
    if isinstance(inputs, tuple) and all(is_sequence(x) or isinstance(x, dict) for x in inputs):
        return TreeDef(type(inputs), (), tuple(map(flatten_child, inputs)))
    elements, treedef = flatten_to_vector(list(inputs) if isinstance(inputs, tuple) else inputs)
    if inputs is None:
        return treedef
    if treedef == ():
        raise TypeError(f"scan's inputs must be a sequence, not {inputs!r:.60}; or pass length=")
    if not isinstance(treedef, TreeDef):
        sequences.append((elements, treedef[0]))
        return treedef[1:]
    if len(set(treedef.children)) > 1:
        raise ValueError("every item of scan's inputs must have the same structure and shape")
    sequences.append((elements, len(treedef.children)))
    return treedef.children[0]


def _get_length(input_lengths: list[int], length: int | None) -> int:
    lengths = input_lengths if length is None else [operator.index(length), *input_lengths]
    if not lengths:
        raise ValueError("scan needs inputs or a length")
    if len(set(lengths)) > 1 or lengths[0] < 0:
        raise ValueError(
            f"scan needs one length of at least 0, but got length={length} and inputs of lengths "
            f"{input_lengths}"
        )
    return lengths[0]


def _flatten_like(treedef: Any, tree: Any, name: str) -> list[Vector]:
    """A Vector for each leaf of `treedef`. Lists, tuples and arrays are interchangeable."""
    if type(treedef) is not TreeDef:
        if tree is not None and not isinstance(tree, dict):
            elements, shape = flatten_with_shape(tree)
            if shape == treedef or len(elements) == get_size(treedef) == 0:
                return [elements]
    elif (children := _get_children(treedef, tree)) is not None:
        pairs = zip(treedef.children, children)
        return [leaf for child in pairs for leaf in _flatten_like(*child, name)]
    expected = build_tree(treedef, lambda _, shape: shape)
    actual = build_tree(flatten_to_vector(tree)[1], lambda _, shape: shape)
    raise ValueError(
        f"scan's {name} must keep its structure, but a part with the shapes {expected} became "
        f"{actual}"
    )


def _get_children(treedef: TreeDef, tree: Any) -> list[Any] | None:
    """The children of `tree` in the order of `treedef`, or None if it has another structure."""
    if treedef.container is dict:
        has_keys = isinstance(tree, dict) and tree.keys() == set(treedef.keys)
        return [tree[key] for key in treedef.keys] if has_keys else None
    if treedef.container is type(None):
        return [] if tree is None else None
    return list(tree) if is_sequence(tree) and len(tree) == len(treedef.children) else None
