"""`Value`: one number, and the record of how it was computed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from sys import _getframe
from typing import Any, NoReturn

import numpy as np

from autograd.core import ops
from autograd.core.array_protocol import HANDLERS, NumpyDispatchMixin
from autograd.core.conditions import Condition, log_condition
from autograd.core.context import MODE, SCOPE, is_inside_model, next_serial, override_mode
from autograd.core.errors import TraceError
from autograd.core.graph import Node, bind
from autograd.core.op import Op, as_float
from autograd.core.operators import OperatorMixin
from autograd.core.provenance import find_call, is_library_code
from autograd.core.untracking import is_tracked, untrack

UNKNOWN = float("nan")  # this very object is the data of every traced Value
ASCII_SYMBOLS = {"×": "*", "÷": "/", "−": "-"}
new = object.__new__


def _make_operators(op: Op) -> tuple[Callable[[Any, Any], Value], Callable[[Any, Any], Value]]:
    """The methods for `self + other` and `other + self`, or another such pair.

    They are `apply_op` for two operands, without its loops.
    """
    function = op.function

    def operator(left: Any, right: Any) -> Any:
        if type(right) is Value or isinstance(right, Value):
            right_data = right._data
        elif type(right) is float or type(right) is int:
            right = right_data = float(right)
        else:
            return left._binary(op, left, right)
        result = new(Value)
        result._left = left
        result._right = right
        result._left_data = left_data = left._data
        result._right_data = right_data
        result._data = function(left_data, right_data)
        result.op = op
        result.grad = 0.0
        result.name = None
        if not (is_tracked(left) or is_tracked(right)):
            untrack(result)
        return bind(result)

    def reflected_operator(right: Any, left: Any) -> Any:
        if type(left) is not float and type(left) is not int:
            return right._binary(op, left, right)
        left, data = float(left), right._data
        return bind(create_value(op, (left, right), (left, data), function(left, data)))

    return operator, reflected_operator


def _make_comparison(op: Op, reflected: bool = False) -> Callable[[Value, Any], Any]:
    def compare(self: Value, other: Any) -> Any:
        return op(other, self) if reflected else op(self, other)

    return compare


class Value(Node, NumpyDispatchMixin, OperatorMixin):
    """A scalar that remembers what it was computed from, so that gradients can flow back.

    >>> a, b = Value(2.0, name="a"), Value(-3.0, name="b")
    >>> y = a * b + a**2
    >>> y.backward()
    >>> a
    Value(2, grad=1, name='a')
    >>> y.op, y.inputs[0].inputs == (a, b)
    (Op('add'), True)
    """

    # The inputs lie in slots and not in tuples, so that an op allocates one object.
    __slots__ = ("_data", "_left", "_left_data", "_right", "_right_data", "grad", "name")
    _data: float
    _left: Any  # the first input: a Value, a float for a constant, or None in a leaf
    _right: Any  # the second input, or None
    _left_data: Any  # the inputs' data at the time, which later writes to them cannot change
    _right_data: Any
    grad: float
    name: str | None
    is_detached = False  # whether this leaf is data or a result without history, and so no weight

    def __init__(self, data: float, name: str | None = None, *, label: str | None = None) -> None:
        if isinstance(name, tuple):
            raise TypeError("Value takes no children. Define Op(name, function, slopes) instead")
        self._data = data if type(data) is float else as_float(data)
        self.grad, self.name = 0.0, label or name
        self.op = self.scope = self._left = self._right = None
        self._call, self._offset = find_call(_getframe(1))
        self._serial = next_serial()
        if type(self) is Value:
            untrack(self)

    __add__, __radd__ = _make_operators(ops.add)
    __sub__, __rsub__ = _make_operators(ops.subtract)
    __mul__, __rmul__ = _make_operators(ops.multiply)
    __truediv__, __rtruediv__ = _make_operators(ops.divide)
    __pow__, __rpow__ = _make_operators(ops.power)
    __lt__, __gt__ = _make_comparison(ops.less), _make_comparison(ops.less, True)
    __le__, __ge__ = _make_comparison(ops.less_equal), _make_comparison(ops.less_equal, True)

    def backward(self) -> None:
        """Add ∂self/∂leaf to each leaf's `grad`. Inner nodes hold this pass's gradient."""
        from autograd.core.backward import backward  # which is built on this module

        backward(self)

    def _backward(self) -> None:
        """The chain rule for this node: add grad × partial derivative to each input's `grad`."""
        if not (gradient := self.grad) or self.op is None:
            return
        left, right, slopes = self._left, self._right, self.op.slopes
        if right is None:
            (left_partial,) = slopes(self._left_data)
        else:
            left_partial, right_partial = slopes(self._left_data, self._right_data)
            if right_partial and type(right) is not float:
                right.grad += gradient * right_partial
        if left_partial and type(left) is not float:
            left.grad += gradient * left_partial

    def detach(self) -> Value:
        """The same number, through which no gradient flows."""
        if MODE.get().trace is None:
            return DetachedValue(self._data)
        with override_mode(recording=True):
            return apply_op(ops.detach, (self,))

    def _detach(self) -> Value:
        if self._data is UNKNOWN and self.op and self.op.is_predicate:  # no gradient to stop
            return self
        return self.detach()

    @property
    def data(self) -> float:
        """The number. Assigning to it leaves results that were already computed as they are."""
        if self._data is UNKNOWN or MODE.get().trace is not None:
            raise_concretization_error("read .data of")
        return self._data

    @data.setter
    def data(self, number: float) -> None:
        if MODE.get().trace is not None:
            raise_concretization_error("assign .data of")
        self._data = number if type(number) is float else as_float(number)

    @property
    def inputs(self) -> tuple[Value, ...]:
        """What `op` was applied to, in order and with repeats. A constant appears as a leaf."""
        return tuple(map(as_value, self._inputs))

    @property
    def operands(self) -> tuple[float, ...]:
        """The data that `inputs` held when this Value was computed."""
        return tuple(self._operands)

    @property
    def slopes(self) -> tuple[float, ...]:
        """The partial derivative by each of `inputs`."""
        return () if self.op is None else tuple(map(float, self.op.compute_partials(self.operands)))

    # micrograd's lectures use the next three names.

    @property
    def label(self) -> str:
        return self.name or ""

    @label.setter
    def label(self, name: str) -> None:
        self.name = name

    @property
    def _prev(self) -> set[Value]:
        return set(self.inputs)

    @property
    def _op(self) -> str:
        return "" if self.op is None else ASCII_SYMBOLS.get(self.op.symbol, self.op.symbol)

    @property
    def _inputs(self) -> tuple[Any, ...]:
        if self._right is not None:
            return self._left, self._right
        return () if self._left is None else (self._left,)

    @property
    def _operands(self) -> Any:
        if self._right is not None:
            return self._left_data, self._right_data
        return () if self._left is None else (self._left_data,)

    def _get_scalar_inputs(self) -> tuple[Any, ...] | None:
        """`_inputs`, if there are at most two; else None."""
        return self._inputs

    def _abstract(self) -> int:
        self._data = UNKNOWN
        return 1

    def _apply(self, op: Op, operands: Sequence[Any]) -> Any:
        inputs = tuple([x if isinstance(x, Value) else as_float(x) for x in operands])
        if op.is_predicate and MODE.get().trace is None:
            outcome = bool(op.function(*map(get_data, inputs)))
            log_condition(op, inputs, outcome, _getframe(1))
            return Condition(outcome) if is_inside_model() else outcome
        return apply_op(op, inputs)

    def _operate(self, op: Op, *operands: Any) -> Any:
        if len(operands) > 1:
            return op(*operands)
        data = self._data
        return bind(create_value(op, operands, (data,), op.function(data)), depth=3)

    def _binary(self, op: Op, left: Any, right: Any) -> Any:
        other = right if left is self else left
        if isinstance(other, np.ndarray) and other.ndim:  # an object array of the same shape
            return HANDLERS["scalar_with_array"](op, (left, right))
        return op(left, right)

    def __eq__(self, other: object) -> Any:
        """Compare the data. Outside a model two Values are nodes, and equal only if identical."""
        if isinstance(other, Value):
            return ops.equal(self, other) if is_inside_model() else self is other
        if isinstance(other, int | float | np.number | np.bool_):
            return ops.equal(self, other)
        return NotImplemented

    def __ne__(self, other: object) -> Any:
        is_equal = self.__eq__(other)
        if is_equal is NotImplemented:
            return NotImplemented
        return not is_equal if type(is_equal) is bool else ~is_equal

    def __invert__(self) -> Any:
        if self.op is None or not self.op.is_predicate:
            raise TypeError("~ negates a comparison. For any other Value p, write logical_not(p)")
        return ops.logical_not(self)

    def __hash__(self) -> int:
        """By identity, so a number's entry in a dict or set would never be found."""
        is_weight = self.op is None and not self.is_detached
        if not is_weight and is_inside_model() and not is_library_code(_getframe(1).f_code):
            raise TraceError(
                "a Value cannot be looked up among the keys of a dict or a set here. Use "
                "take(table, index), or compare with == and where(condition, a, b)"
            )
        return id(self) >> 4

    def __bool__(self) -> bool:
        if MODE.get().trace is not None:
            raise_concretization_error("branch on")
        return not ops.equal(self, 0.0)

    def __index__(self) -> int:
        """So that `table[token]` works eagerly. An index has no gradient to lose."""
        if MODE.get().trace is not None:
            raise_concretization_error("index a list or count a loop by")
        if not self.data.is_integer():
            raise TypeError(f"an index must be an integer, but this Value holds {self.data}")
        log_condition(ops.equal, (self, self._data), True, _getframe(1))
        return int(self.data)

    def __float__(self, *digits: Any) -> NoReturn:
        raise (TraceError if is_inside_model() else TypeError)(
            "turning a Value v into a plain number would cut it out of the graph. Use its methods, "
            "such as v.exp() in place of math.exp(v); take(table, v) to look something up; "
            "np.zeros_like(x) for an array that can store it; or v.data for the bare number"
        )

    __int__ = __round__ = __float__

    def __format__(self, specification: str) -> str:
        return format(self.data, specification) if specification else repr(self)

    def __repr__(self) -> str:
        parts = ["traced"] if self._data is UNKNOWN else [f"{self._data:.6g}, grad={self.grad:.6g}"]
        if self.op is not None:
            parts.append(f"op={self.op.name}")
        if self.name is not None:
            parts.append(f"name={self.name!r:.80}")
        return f"Value({', '.join(parts)})"


class DetachedValue(Value):
    """The result of `detach()`, or of any op under `no_grad()`."""

    __slots__ = ()
    is_detached = True

    def __init__(self, data: float) -> None:
        super().__init__(data)
        self.scope = SCOPE.get()


class VariadicValue(Value):
    """The result of an op with over two inputs, or of a user's op. The left slots hold tuples."""

    __slots__ = ()

    @property
    def _inputs(self) -> tuple[Any, ...]:
        return self._left  # type: ignore[no-any-return]

    @property
    def _operands(self) -> Any:
        return self._left_data

    def _get_scalar_inputs(self) -> tuple[Any, ...] | None:
        return self._left if len(self._left) <= 2 else None

    def _backward(self) -> None:
        propagate_to_inputs(self)

    def _abstract(self) -> int:
        self._data = UNKNOWN
        return 1 + len(self._left) // 4


def propagate_to_inputs(value: Value) -> None:
    """`Value._backward` for any number of inputs."""
    if (gradient := value.grad) and value.op is not None:
        for source, partial in zip(value._inputs, value.op.compute_partials(value._operands)):
            if partial and type(source) is not float:
                source.grad += gradient * partial


def create_value(op: Op, inputs: tuple[Any, ...], operands: Sequence[float], data: float) -> Value:
    """The Value `data` = op(*operands), not yet bound."""
    if not isinstance(op, ops.BuiltinOp) or not 0 < len(inputs) <= 2:
        result: Value = new(VariadicValue)
        result._left, result._left_data, result._right = inputs, operands, None
    elif len(inputs) == 2:
        result = new(Value)
        (result._left, result._right), (result._left_data, result._right_data) = inputs, operands
    else:
        result = new(Value)
        result._left, result._left_data, result._right = inputs[0], operands[0], None
    result._data, result.op, result.grad, result.name = data, op, 0.0, None
    if type(result) is Value and not any(map(is_tracked, inputs)):
        untrack(result)
    return result


def apply_op(op: Op, inputs: tuple[Any, ...]) -> Value:
    """Apply `op` to Values and floats, and record that in the graph."""
    operands = tuple([x if type(x) is float else x._data for x in inputs])
    data = op.function(*operands) if MODE.get().trace is None else UNKNOWN
    data = data if type(data) is float else as_float(data)
    result: Value = bind(create_value(op, inputs, operands, data))
    return result


def as_value(operand: Any) -> Value:
    """A Value as it is, or a number as a new leaf."""
    return operand if isinstance(operand, Value) else Value(operand)


def get_data(operand: Value | float) -> float:
    return operand._data if isinstance(operand, Value) else operand


def raise_concretization_error(action: str) -> NoReturn:
    raise TraceError(
        f"traced code cannot {action} a Value here, since it stands for any number. Branches and "
        "lookups compile in your own functions, but not in another library's, in a comprehension's "
        "filter or in a generator's statements. Use `a if c else b` or where(c, a, b), or run "
        "eagerly (without jit, or with compiled=False)"
    )
