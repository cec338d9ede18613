"""Nests of dicts, lists, tuples and arrays, as flat leaves and a definition that rebuilds them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, groupby
from operator import itemgetter, methodcaller
from typing import Any, NamedTuple

import numpy as np

from autograd.core.array_protocol import ArrayMixin
from autograd.core.op import as_float, is_sequence
from autograd.core.value import Value
from autograd.core.value_array import Shape, is_mask, reshape_vector
from autograd.core.vector import Array, MaskVector, Vector, as_vector

Leaf = float | Value | Vector | Array  # an Array is flat and holds floats


class TreeDef(NamedTuple):
    """A dict, a tuple, a list or None. The definition of a scalar or an array is its shape.

    A mask among the arguments has the container `bool` around its shape.
    """

    container: type
    keys: tuple[Any, ...]
    children: tuple[Any, ...]


def flatten(tree: Any, leaves: list[Leaf], is_argument: bool = False) -> TreeDef | Shape:
    """Append the contents of `tree` to `leaves`, and return its definition.

    Rectangular nested lists of scalars count as one array. If `is_argument`, so do such tuples.
    """
    if type(tree) is float or isinstance(tree, Value):
        leaves.append(tree)
        return ()
    if isinstance(tree, np.ndarray):
        if type(tree) is not np.ndarray and (isinstance(tree, np.matrix) or np.ma.is_masked(tree)):
            raise TypeError(
                f"a {type(tree).__name__} has arithmetic of its own, which Values do not follow. "
                "Pass np.asarray(x), or x.filled(...) and its mask"
            )
        if tree.dtype.kind in "fiub":
            leaves.append(np.asarray(tree, float).ravel())
            is_bool_argument = is_argument and tree.dtype.kind == "b" and tree.ndim
            return TreeDef(bool, (), (tree.shape,)) if is_bool_argument else tuple(tree.shape)
        return flatten(tree.tolist(), leaves, is_argument)
    if isinstance(tree, ArrayMixin):
        leaves.append(tree.flatten())
        return TreeDef(bool, (), (tree.shape,)) if is_argument and is_mask(tree) else tree.shape
    if isinstance(tree, dict):
        children = tuple([flatten(child, leaves, is_argument) for child in tree.values()])
        return TreeDef(dict, tuple(tree), children)
    if tree is None:
        return TreeDef(type(None), (), ())
    if not (is_sequence(tree) or isinstance(tree, Iterator)):
        return flatten(_convert_scalar(tree), leaves)
    if hasattr(tree, "__array__"):  # a DataFrame iterates over its column names
        return flatten(np.asarray(tree), leaves, is_argument)
    items = list(tree)
    children = tuple([flatten(item, leaves, is_argument) for item in items])
    if hasattr(tree, "_make"):
        return TreeDef(type(tree), (), children)
    if isinstance(tree, tuple) and not (is_argument and items):
        return TreeDef(tuple, (), children)
    if not items:
        return (0,)
    is_rectangular = len(set(children)) == 1 and type(children[0]) is not TreeDef
    if is_rectangular and (not children[0] or all(isinstance(x, list | tuple) for x in items)):
        return (len(items), *children[0])
    return TreeDef(tuple if isinstance(tree, tuple) else list, (), children)


def _convert_scalar(scalar: Any) -> float:
    try:
        return as_float(scalar)
    except TypeError:
        raise TypeError(
            "expected numbers, Values, or arrays, lists, tuples and dicts of them, not "
            f"{scalar!r:.60}. Let the function find anything else in its closure"
        ) from None


def concatenate_leaves(leaves: Sequence[Leaf]) -> Vector:
    """The leaves end to end. Numbers become new leaf Values."""
    if len(leaves) == 1:
        return as_vector(leaves[0])
    parts: list[Vector] = []
    for is_scalar, group in groupby(leaves, lambda leaf: isinstance(leaf, float | Value)):
        items: list[Any] = list(group)
        parts += [Vector(items)] if is_scalar else map(Vector, items)
    return Vector.concatenate([part for part in parts if len(part)] or [Vector()])


def flatten_to_vector(tree: Any, is_argument: bool = False) -> tuple[Vector, TreeDef | Shape]:
    """All the scalars of `tree`, and its definition.

    >>> elements, treedef = flatten_to_vector({"w": [[1, 2], [3, 4]], "b": 5})
    >>> elements, unflatten(treedef, 2 * elements)["w"][1]
    (Vector([1, 2, 3, 4, 5]), Vector([6, 8]))
    """
    leaves: list[Leaf] = []
    treedef = flatten(tree, leaves, is_argument)
    return concatenate_leaves(leaves), treedef


def get_size(treedef: Any) -> int:
    """The number of scalars in a tree."""
    return sum(map(get_size, treedef.children)) if type(treedef) is TreeDef else math.prod(treedef)


def _as_mask(array: Any) -> Any:
    if isinstance(array, np.ndarray):
        return array
    return reshape_vector(MaskVector(array.flatten()), array.shape)


def _get_constructor(treedef: TreeDef) -> Callable[[list[Any]], Any]:
    if treedef.container is dict:
        return lambda children: dict(zip(treedef.keys, children))
    if treedef.container is type(None):
        return lambda children: None
    if treedef.container is bool:
        return lambda children: _as_mask(*children)
    return getattr(treedef.container, "_make", treedef.container)


def _iterate_children(treedef: TreeDef, start: int) -> Iterator[tuple[Any, int]]:
    """Each child's definition, and the offset of its first scalar."""
    return zip(treedef.children, accumulate(map(get_size, treedef.children), initial=start))


def build_tree(treedef: Any, make_leaf: Callable[[slice, Shape], Any], start: int = 0) -> Any:
    """The tree whose arrays and scalars are `make_leaf(offsets, shape)`."""
    if type(treedef) is not TreeDef:
        return make_leaf(slice(start, start + math.prod(treedef)), treedef)
    children = _iterate_children(treedef, start)
    return _get_constructor(treedef)([build_tree(x, make_leaf, first) for x, first in children])


def reshape_elements(elements: Vector | Array, shape: Shape) -> Any:
    """A Vector as a Value, a Vector or a ValueArray; an ndarray as a float or an ndarray."""
    if isinstance(elements, Vector):
        return reshape_vector(elements, shape)
    return elements.reshape(shape) if shape else elements.item()


def unflatten(treedef: Any, elements: Vector | Array) -> Any:
    """The inverse of `flatten_to_vector`. From an ndarray, the tree holds floats and ndarrays."""
    return build_tree(treedef, lambda offsets, shape: reshape_elements(elements[offsets], shape))


def _stack_lists(treedef: Any) -> Any:
    """`treedef` as a shape, if it is a rectangular nest of lists of vectors."""
    if type(treedef) is not TreeDef or treedef.container is not list:
        return treedef
    if any(type(child) is not TreeDef and len(child) > 1 for child in treedef.children):
        return treedef
    child, *others = set(map(_stack_lists, treedef.children))
    return treedef if others or type(child) is TreeDef else (len(treedef.children), *child)


def make_array_unflattener(treedef: Any, has_rows: bool, start: int = 0) -> Callable[[Array], Any]:
    """`unflatten` for the results of compiled calls, with all its decisions made in advance.

    A list of equally long vectors becomes one array. If `has_rows`, each leaf gains a first axis.
    """
    treedef = _stack_lists(treedef)
    if type(treedef) is TreeDef:
        children = _iterate_children(treedef, start)
        parts = [make_array_unflattener(child, has_rows, first) for child, first in children]
        construct = _get_constructor(treedef)
        return lambda numbers: construct([part(numbers) for part in parts])
    columns = slice(start, start + math.prod(treedef))
    if has_rows:
        return lambda numbers: numbers[:, columns].reshape(len(numbers), *treedef)
    if len(treedef) < 2:
        return itemgetter(columns) if treedef else methodcaller("item", start)
    return lambda numbers: numbers[columns].reshape(treedef)
