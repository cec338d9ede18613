"""Routes each NumPy call that involves a Value to its implementation, or raises."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from autograd.core.array_protocol import HANDLERS, ArrayMixin, NumpyDispatchMixin
from autograd.core.conditions import Condition
from autograd.core.context import is_tracing
from autograd.core.errors import TraceError
from autograd.core.op import is_sequence
from autograd.core.parameter_array import Parameter
from autograd.core.value import Value
from autograd.core.value_array import apply_broadcast, as_array, is_mask
from autograd.core.vector import Array
from autograd.functional.numpy_api import (
    einsum,
    elementwise,
    indexing,
    linear_algebra,
    ordering,
    reductions,
    shapes,
)

SCALAR_TYPES = {Value, Parameter, np.float64, float}
UFUNCS = elementwise.UFUNCS | linear_algebra.UFUNCS
FUNCTIONS = (
    elementwise.FUNCTIONS
    | indexing.FUNCTIONS
    | linear_algebra.FUNCTIONS
    | einsum.FUNCTIONS
    | ordering.FUNCTIONS
    | reductions.FUNCTIONS
    | shapes.FUNCTIONS
)

# NumPy's own code for these is correct on object arrays, since it uses only Python's operators.
# Those that compare elements raise a TraceError in traced code.
# fmt: off
OBJECT_FUNCTIONS = {
    np.append, np.argsort, np.block, np.convolve, np.correlate, np.cross, np.cumprod, np.cumsum,
    np.diff, np.insert, np.kron, np.linalg.matrix_power, np.meshgrid, np.trace, np.trapezoid,
}
CONSTRUCTORS = {
    np.array, np.asarray, np.copy, np.empty_like, np.full_like, np.ones_like, np.zeros_like,
}
MUTATING_FUNCTIONS = {np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask}
# fmt: on

_get_signature = cache(inspect.signature)


class ObjectArray(NumpyDispatchMixin, np.ndarray[Any, Any]):
    """A mutable object array of Values. Unlike a plain one, it never converts them to bools."""

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return call_numpy(function, *arguments, **options)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return _dispatch_ufunc(ufunc, method, inputs, options)

    def __getitem__(self, key: Any) -> Any:
        if _has_value_index(key):
            return _to_object_array(indexing.get_item(as_array(self), key))
        return super().__getitem__(key)

    def __setitem__(self, key: Any, item: Any) -> None:
        if not (is_tracing() and _has_value_index(key)):
            super().__setitem__(key, item)
        elif is_mask(key) and np.shape(key) == self.shape and not is_sequence(item):
            super().__setitem__(..., np.asarray(elementwise.select_where(key, item, self), object))
        else:
            raise TraceError(
                "compiled code can assign at computed indices only as x[mask] = number. Write "
                "x = np.where(mask, new, x)"
            )

    # ndarray's versions of these call ufunc methods that take no Values.
    sum, mean, prod, var = ArrayMixin.sum, ArrayMixin.mean, ArrayMixin.prod, ArrayMixin.var
    std, max, min, any = ArrayMixin.std, ArrayMixin.max, ArrayMixin.min, ArrayMixin.any
    all, argmax, argmin = ArrayMixin.all, ArrayMixin.argmax, ArrayMixin.argmin
    astype = ArrayMixin.astype
    cumsum, round, trace = ArrayMixin.cumsum, ArrayMixin.round, ArrayMixin.trace


def _has_value_index(key: Any) -> bool:
    return any(map(indexing.is_value_index, key if type(key) is tuple else [key]))


def make_assignable(array: Any) -> Any:
    """A new float array, such as `np.zeros(3)`, as one that can also store Values."""
    if type(array) is not np.ndarray or array.dtype != np.float64:
        return array
    return np.fromiter(array.flat, object, array.size).reshape(array.shape).view(ObjectArray)


def _to_numbers(operand: Any) -> Any:
    """An ObjectArray that holds no Value as the float array that it stands for."""
    return np.asarray(operand, float) if type(operand) is ObjectArray else operand


def _iterate_operands(arguments: Any) -> Iterator[Any]:
    """The arrays and scalars in nested lists and tuples."""
    for argument in arguments:
        if isinstance(argument, list | tuple):
            yield from _iterate_operands(argument)
        else:
            yield argument


def _holds_values(operand: Any) -> bool:
    if isinstance(operand, np.ndarray):
        return operand.dtype == object and any(isinstance(x, Value) for x in operand.flat)
    return isinstance(operand, NumpyDispatchMixin)


def _map_operands(convert: Callable[[Any], Any], operand: Any) -> Any:
    if type(operand) in (list, tuple):
        return type(operand)(_map_operands(convert, item) for item in operand)
    if type(operand) is dict:
        return {name: _map_operands(convert, item) for name, item in operand.items()}
    return convert(operand)


def _to_plain_array(operand: Any) -> Any:
    """`operand` in a form that NumPy does not dispatch on."""
    return np.asarray(operand, object) if isinstance(operand, NumpyDispatchMixin) else operand


def _to_object_array(result: Any) -> Any:
    if isinstance(result, ArrayMixin):
        result = np.asarray(result, object)
    is_object_array = isinstance(result, np.ndarray) and result.dtype == object
    return result.view(ObjectArray) if is_object_array else result


def _to_value_array(result: Any) -> Any:
    return as_array(result) if isinstance(result, np.ndarray) and result.dtype == object else result


def _convert_result(result: Any, operands: Sequence[Any]) -> Any:
    """Results are Vectors and ValueArrays if an operand is one, and otherwise mutable ndarrays."""
    is_immutable = any(isinstance(x, ArrayMixin) for x in _iterate_operands(operands))
    return _map_operands(_to_value_array if is_immutable else _to_object_array, result)


def _make_unsupported_error(name: str) -> TypeError:
    return (TraceError if is_tracing() else TypeError)(
        f"{name} is not supported on Values. Write it with the NumPy functions that "
        "docs/engine.md lists, or pass x.data in eager code if no gradient is needed"
    )


def _check_dtype(options: dict[str, Any]) -> dict[str, Any]:
    """`options` without a `dtype` that leaves Values as they are."""
    if options.get("dtype") not in (None, float, object, "float64", np.float64):
        raise _make_unsupported_error(f"dtype={options['dtype']!r}")
    return {name: option for name, option in options.items() if name != "dtype"}


def _write_output(target: Array, result: Any) -> Array:
    if not (isinstance(target, np.ndarray) and target.dtype == object):
        raise (TraceError if is_tracing() else TypeError)(
            "an array of numbers cannot store Values, so it cannot be updated in place or be "
            "passed as out=. Write a = a + x instead of a += x"
        )
    target[...] = _to_plain_array(result)
    return target


def _dispatch_ufunc(
    ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]
) -> Any:
    if SCALAR_TYPES.issuperset(map(type, inputs)) and ufunc in elementwise.OPS and not options:
        return elementwise.OPS[ufunc](*inputs)  # `np.float64 * Value`, common in scalar code
    if not any(map(_holds_values, _iterate_operands(inputs))):  # an ObjectArray of numbers
        if method == "at":
            return ufunc.at(np.asarray(inputs[0]), *map(_to_numbers, inputs[1:]))
        outputs = options.pop("out", None)
        result = getattr(ufunc, method)(*map(_to_numbers, inputs), **options)
        return _write_output(outputs[0], result) if outputs else result
    implementation = UFUNCS.get(ufunc) or elementwise.SPECIAL_UFUNCS.get(ufunc.__name__)
    if implementation is None or method not in ("__call__", "outer"):
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        raise _make_unsupported_error(f"the ufunc {name}")
    if options and (extra := _check_dtype(options).keys() - {"out"}):
        raise _make_unsupported_error(f"np.{ufunc.__name__}({extra.pop()}=...)")
    if method == "outer":
        left, right = map(as_array, inputs)
        result = implementation(np.reshape(left, np.shape(left) + (1,) * np.ndim(right)), right)
    else:
        result = implementation(*inputs)
    if "out" in options:
        return _write_output(options["out"][0], result)
    return result if isinstance(result, Value) else _convert_result(result, inputs)


def _dispatch_function(function: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    operands = [*arguments, *options.values()]
    if function in CONSTRUCTORS:
        options = options if options.get("dtype") is bool else _check_dtype(options)
        return _to_object_array(_call_on_plain_arrays(function, arguments, options))
    # NumPy's own views keep the aliasing between mutable arrays.
    is_view = (
        function in shapes.VIEW_FUNCTIONS and arguments and isinstance(arguments[0], np.ndarray)
    )
    is_mutation = function in MUTATING_FUNCTIONS and isinstance(operands[0], np.ndarray)
    if is_view or is_mutation or function in OBJECT_FUNCTIONS:
        return _convert_result(_call_on_plain_arrays(function, arguments, options), operands)
    name, options = f"{function.__module__}.{function.__name__}", _check_dtype(options)
    if function not in FUNCTIONS:
        raise _make_unsupported_error(name)
    if options or len(arguments) > 2:
        try:
            _get_signature(FUNCTIONS[function]).bind(*arguments, **options)
        except TypeError as error:
            raise _make_unsupported_error(f"this call of {name} ({error})") from None
    return _convert_result(FUNCTIONS[function](*arguments, **options), operands)


def _call_on_plain_arrays(function: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    def convert(operand: Any) -> Any:  # a 0-d array inside a list would stay an array
        return operand if isinstance(operand, Value) else _to_plain_array(operand)

    arguments = [_to_plain_array(_map_operands(convert, x)) for x in arguments]
    options = {name: _to_plain_array(_map_operands(convert, x)) for name, x in options.items()}
    return getattr(function, "_implementation", function)(*arguments, **options)


def _call_on_numbers(function: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    """Pass float copies of the ObjectArrays, which hold no Value, and copy any change back."""
    copies: list[tuple[ObjectArray, Array]] = []

    def convert(operand: Any) -> Any:
        if type(operand) is not ObjectArray:
            return operand
        copies.append((operand, _to_numbers(operand)))
        return copies[-1][1]

    result = function(*_map_operands(convert, arguments), **_map_operands(convert, options))
    for original, numbers in copies:
        if original.flags.writeable:
            original[...] = make_assignable(numbers)
    return result


def call_numpy(function: Any, /, *arguments: Any, **options: Any) -> Any:
    """Call a NumPy function, also where NumPy cannot see its Values: in lists and object arrays.

    >>> call_numpy(np.max, [Value(1.0), 2.0])
    Value(2, grad=0, op=maximum)
    """
    operands = list(_iterate_operands([arguments, *options.values()]))
    if Condition in map(type, operands):
        arguments = _map_operands(indexing.convert_condition, arguments)
    if not any(map(_holds_values, operands)):
        if ObjectArray not in map(type, operands) or isinstance(function, np.ufunc):
            return function(*arguments, **options)
        keeps_objects = function in CONSTRUCTORS and options.get("dtype") in (None, float, object)
        if not (keeps_objects or function in shapes.VIEW_FUNCTIONS):
            return _call_on_numbers(function, arguments, options)
    if isinstance(function, np.ufunc):
        if len(arguments) > function.nin:
            options["out"] = arguments[function.nin :]
        elif isinstance(options.get("out"), np.ndarray):
            options["out"] = (options["out"],)
        return _dispatch_ufunc(function, "__call__", arguments[: function.nin], options)
    if function in CONSTRUCTORS or hasattr(function, "_implementation"):
        return _dispatch_function(function, arguments, options)
    return function(*arguments, **options)


HANDLERS.update(
    ufunc=_dispatch_ufunc,
    function=_dispatch_function,
    bitwise=elementwise.apply_bitwise,
    getitem=indexing.get_item,
    scalar_with_array=lambda op, operands: _to_object_array(apply_broadcast(op, operands)),
)
