"""Derivatives of functions. They nest, work inside `jit`, and leave `.grad` unchanged.

If an argument holds a Value, or the function uses one from outside, the results are Values and
`backward()` reaches it. Otherwise, and always under `no_grad()`, they are floats and ndarrays.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from autograd.core import ops
from autograd.core.array_protocol import NumpyDispatchMixin
from autograd.core.backpropagation import backpropagate, find_dependent_nodes
from autograd.core.context import MODE, next_serial, override_mode
from autograd.core.graph import sort_nodes
from autograd.core.op import is_sequence
from autograd.core.pytree import (
    Leaf,
    TreeDef,
    build_tree,
    concatenate_leaves,
    flatten,
    flatten_to_vector,
    get_size,
    reshape_elements,
    unflatten,
)
from autograd.core.user_code import call_user_function
from autograd.core.value_array import make_indices, select_elements
from autograd.core.vector import Array, Vector
from autograd.functional.forward_mode import has_kink_partials, propagate_tangents

Function = Callable[..., Any]
Argnums = int | Sequence[int]


class _RecordedCall:
    """One recorded call y = f(x), where x is the flattened arguments that `argnums` selects.

    `is_gradient` says that only the gradient of one output is needed, for which forward mode is
    too slow unless x is a scalar.
    """

    def __init__(
        self,
        function: Function,
        arguments: Sequence[Any],
        options: dict[str, Any],
        argnums: Argnums = 0,
        has_aux: bool = False,
        is_gradient: bool = False,
    ) -> None:
        mode, start = MODE.get(), next_serial()
        positions, leaves = _normalize_argnums(argnums, len(arguments)), list[Leaf]()
        treedefs = tuple([flatten(arguments[k], leaves, is_argument=True) for k in positions])
        all_treedef = TreeDef(tuple, (), treedefs)
        self.x_treedef = all_treedef if is_sequence(argnums) else treedefs[0]
        self.may_run_forward = not is_gradient or get_size(all_treedef) == 1
        depth = mode.forward_depth + (self.may_run_forward or mode.forward_depth > 0)
        with override_mode(recording=True, differentiating=True, forward_depth=depth):
            # A fresh node, so that f is differentiated by its argument even if it also names x.
            self.x = ops.identity(concatenate_leaves(leaves))
            inputs = dict(enumerate(arguments)) | dict(
                zip(positions, unflatten(all_treedef, self.x))
            )
            result = call_user_function(function, *inputs.values(), **options)
            result, aux = _split_aux(result) if has_aux else (result, None)
            self.aux: Any = aux
            self.y, self.y_treedef = flatten_to_vector(result, is_argument=True)
        self.nodes = find_dependent_nodes(self.x, self.y)
        self.create_graph = mode.trace is not None or (
            mode.recording and (_holds_value([*arguments, options]) or self._uses_weights(start))
        )

    def _uses_weights(self, start: int) -> bool:
        """Whether y depends on a Value from before the call."""
        nodes = sort_nodes(self.y._get_nodes(), since=start)
        return any(node._serial < start or getattr(node, "arrays", None) for node in nodes)

    def compute_vjp(self, outputs: Any, seeds: Any) -> Any:
        """Σ seedᵢ · ∂outputᵢ/∂x, flat, for y or one of its elements."""
        return backpropagate(self.nodes, [(outputs, seeds)], create_graph=self.create_graph)[self.x]

    def compute_jvp(self, tangent: Vector) -> Vector:
        """Σ ∂y/∂xⱼ · tangentⱼ, flat."""
        return propagate_tangents(self.nodes, self.x, tangent, self.y, self.create_graph)

    def compute_jacobian(self) -> Vector | Array:
        """∂yᵢ/∂xⱼ, row by row."""
        if not (self.may_run_forward and has_kink_partials(self.nodes)):
            return self.concatenate([self.compute_vjp(output, 1.0) for output in self.y])
        columns = [self.compute_jvp(Vector(tangent)) for tangent in np.eye(len(self.x))]
        offsets = make_indices((len(self.x), len(self.y))).T
        return _select(self.concatenate(columns), offsets)

    def concatenate(self, parts: Sequence[Any]) -> Vector | Array:
        """Flat results end to end, in the type that the caller gets."""
        if self.create_graph:
            elements = concatenate_leaves(list(map(Vector, parts)))
            return elements if MODE.get().recording else elements.detach()
        rows = [x if type(x) is list else x._read_data() for x in parts]
        return np.array(rows, dtype=float).ravel()

    def convert_aux(self, aux: Any) -> Any:
        """`aux`, with numbers in place of Values if the other results are numbers."""
        if self.create_graph:
            return aux
        if isinstance(aux, dict):
            return {key: self.convert_aux(item) for key, item in aux.items()}
        if isinstance(aux, list | tuple):
            return getattr(aux, "_make", type(aux))(map(self.convert_aux, aux))
        if not _holds_value(aux):
            return aux
        elements, treedef = flatten_to_vector(aux)
        return unflatten(treedef, np.array(elements.data))


def _normalize_argnums(argnums: Argnums, argument_count: int) -> list[int]:
    if type(argnums) is int and 0 <= argnums < argument_count:
        return [argnums]
    positions: Any = [argnums] if isinstance(argnums, Integral) else argnums
    if not (
        is_sequence(positions) and positions and all(isinstance(k, Integral) for k in positions)
    ):
        raise TypeError(f"argnums must be an integer or a tuple of integers, got {argnums!r:.60}")
    if not all(-argument_count <= k < argument_count for k in positions):
        raise TypeError(
            f"argnums={argnums} is out of range: the function was called with {argument_count} "
            "positional arguments"
        )
    normalized = [k % argument_count for k in positions]
    if len(set(normalized)) < len(normalized):
        raise ValueError(f"argnums={argnums} names an argument twice")
    return normalized


def _split_aux(result: Any) -> Sequence[Any]:
    if not (isinstance(result, tuple | list) and len(result) == 2):
        raise TypeError(
            f"with has_aux=True the function must return a pair (output, aux), got {result!r:.60}"
        )
    return result


def _holds_value(tree: Any) -> bool:
    if isinstance(tree, dict):
        return any(map(_holds_value, tree.values()))
    if isinstance(tree, np.ndarray):
        return tree.dtype == object and any(map(_holds_value, tree.flat))
    if isinstance(tree, list | tuple):
        return any(map(_holds_value, tree))
    return isinstance(tree, NumpyDispatchMixin)


def _select(elements: Vector | Array, offsets: Array) -> Vector | Array:
    if isinstance(elements, Vector):
        return select_elements(elements, offsets)
    return elements[offsets.ravel()]


def _flatten_like(tree: Any, treedef: Any, description: str) -> Vector:
    """The scalars of `v` in the order of `treedef`, whose dicts may list their keys differently."""
    if type(treedef) is not TreeDef:
        elements, actual = flatten_to_vector(tree, is_argument=True)
        if len(elements) == get_size(treedef) and (actual == treedef or len(treedef) < 2):
            return elements
    elif treedef.container is type(None) and tree is None:
        return Vector()
    elif isinstance(tree, dict) and set(tree) == set(treedef.keys):
        return _flatten_like(
            [tree[key] for key in treedef.keys], treedef._replace(keys=()), description
        )
    elif is_sequence(tree) and len(tree) == len(treedef.children) and not treedef.keys:
        parts = [_flatten_like(x, child, description) for x, child in zip(tree, treedef.children)]
        return concatenate_leaves(parts)
    expected = build_tree(treedef, lambda offsets, shape: shape)
    raise ValueError(f"v must have the shape of {description}, {expected}, but holds {tree!r:.80}")


def value_and_grad(function: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that returns f(...) and its gradient by the arguments `argnums`.

    With `has_aux`, f returns (output, aux), and the result is ((output, aux), gradient).

    >>> value_and_grad(lambda v: v[0] * v[1])([2.0, 5.0])
    (10.0, array([5., 2.]))
    """

    @functools.wraps(function, updated=())
    def compute_value_and_grad(*arguments: Any, **options: Any) -> tuple[Any, Any]:
        call = _RecordedCall(function, arguments, options, argnums, has_aux, is_gradient=True)
        if len(call.y) != 1:
            raise ValueError(
                f"a gradient needs a function that returns one number, but this returns "
                f"{len(call.y)}. Sum them, use jacobian, or pass has_aux=True for (output, aux)"
            )
        value = reshape_elements(call.concatenate([call.y]), ())
        gradient = unflatten(call.x_treedef, call.compute_jacobian())
        return (value, call.convert_aux(call.aux)) if has_aux else value, gradient

    return compute_value_and_grad


def grad(function: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that returns the gradient of f(...), in the structure of the argument.

    A tuple of `argnums` gives a tuple of gradients. With `has_aux`, f returns (output, aux), and
    the result is (gradient, aux).

    >>> grad(grad(lambda x: x**3))(2.0)
    12.0
    >>> grad(lambda x, p: p["w"] * x + p["b"], argnums=1)(3.0, {"w": 1.0, "b": 0.0})
    {'w': 3.0, 'b': 1.0}
    """

    compute_value_and_grad = value_and_grad(function, argnums, has_aux)

    @functools.wraps(function, updated=())
    def compute_grad(*arguments: Any, **options: Any) -> Any:
        value, gradient = compute_value_and_grad(*arguments, **options)
        return (gradient, value[1]) if has_aux else gradient

    return compute_grad


def jacobian(function: Function, argnums: Argnums = 0) -> Function:
    """The function that returns J[i][j] = ∂fᵢ/∂xⱼ.

    Each array of the output is replaced by the argument's structure, and the axes of each block
    are the output's followed by the argument's.

    >>> jacobian(lambda v: [v[0] * v[1], v[1]])([2.0, 5.0])
    array([[5., 2.],
           [0., 1.]])
    """

    @functools.wraps(function, updated=())
    def compute_jacobian(*arguments: Any, **options: Any) -> Any:
        call = _RecordedCall(function, arguments, options, argnums)
        matrix, offsets = call.compute_jacobian(), make_indices((len(call.y), len(call.x)))

        def build_row(rows: slice, y_shape: tuple[int, ...]) -> Any:
            def build_block(columns: slice, x_shape: tuple[int, ...]) -> Any:
                return reshape_elements(_select(matrix, offsets[rows, columns]), y_shape + x_shape)

            return build_tree(call.x_treedef, build_block)

        return build_tree(call.y_treedef, build_row)

    return compute_jacobian


def hessian(function: Function, argnums: Argnums = 0) -> Function:
    """The function that returns H[i][j] = ∂²f/∂xᵢ∂xⱼ.

    >>> hessian(lambda v: v[0] ** 2 * v[1])([1.0, 3.0])
    array([[6., 2.],
           [2., 0.]])
    """
    if isinstance(argnums, Integral):
        return jacobian(grad(function, argnums), argnums)

    def compute_gradients(*arguments: Any, **options: Any) -> dict[int, Any]:
        # A dict, since a tuple of scalars would count as one vector.
        return dict(enumerate(grad(function, argnums)(*arguments, **options)))

    @functools.wraps(function, updated=())
    def compute_hessian(*arguments: Any, **options: Any) -> tuple[Any, ...]:
        return tuple(jacobian(compute_gradients, argnums)(*arguments, **options).values())

    return compute_hessian


def vjp(function: Function, x: Any, v: Any) -> Any:
    """Jᵀv, in one backward pass. `v` has the structure of f(x), and the result that of x.

    >>> vjp(lambda x: [x[0] * x[1], x[1]], [2.0, 5.0], [1.0, 10.0])
    array([ 5., 12.])
    """
    call = _RecordedCall(lambda x, v: call_user_function(function, x), (x, v), {}, is_gradient=True)
    seeds = _flatten_like(v, call.y_treedef, "f(x)")
    gradient = call.compute_vjp(call.y, seeds if call.create_graph else seeds.data.tolist())
    return unflatten(call.x_treedef, call.concatenate([gradient]))


def jvp(function: Function, x: Any, v: Any) -> Any:
    """Jv, in one forward pass. `v` has the structure of x, and the result that of f(x).

    >>> jvp(lambda x: [x[0] * x[1], x[1]], [2.0, 5.0], [1.0, 10.0])
    array([25., 10.])
    """
    call = _RecordedCall(lambda x, v: call_user_function(function, x), (x, v), {})
    tangent = call.compute_jvp(_flatten_like(v, call.x_treedef, "x"))
    return unflatten(call.y_treedef, call.concatenate([tangent]))


def hvp(function: Function, x: Any, v: Any) -> Any:
    """Hv, by forward mode over the gradient. The Hessian is never formed.

    >>> hvp(lambda x: x[0] ** 2 * x[1], [1.0, 3.0], [1.0, 10.0])
    array([26.,  2.])
    """
    return jvp(grad(function), x, v)
