"""Open pickles of format version 1, which name the modules and classes that it had.

`pickle` imports a module by name and reads an attribute of it. Each former module is therefore
registered as a stub that resolves the name to its present object.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from autograd.batch.tables import Index, Table
from autograd.compiler.api.call_node import JacobianNode
from autograd.core import multi_output, ops, vector
from autograd.core.context import Scope
from autograd.core.errors import DataError
from autograd.core.parameter_list import Parameters
from autograd.core.pickling import fill_node, restore_node
from autograd.core.value import create_value
from autograd.functional.fixed_point import ConvergenceCriteria, FixedPointNode
from autograd.functional.linear import AffineNode
from autograd.functional.stationary import StationaryPoint
from autograd.view.formatting import ReprString


def register_former_modules(package: str, modules: Iterable[str], **objects: Any) -> None:
    """Make `package.module.name` resolve to `objects[name]`, or to the package's public `name`."""

    def resolve(name: str) -> Any:
        if name in objects:
            return objects[name]
        if name in sys.modules[package].__all__:
            return getattr(sys.modules[package], name)
        raise AttributeError(f"{package} has no name {name!r}")

    for module in modules:
        path = f"{package}.{module}"
        vars(sys.modules.setdefault(path, ModuleType(path)))["__getattr__"] = resolve


def _restore_node(node_type: Any, memo: Any, ancestors: Any, slots: dict[str, Any]) -> Any:
    """In version 1 a node had a tuple of scalar inputs, and each output held its own gradient."""
    inputs, operands = slots.pop("_inputs"), slots.pop("_operands", ())
    if issubclass(node_type, multi_output.MultiOutputNode):
        width = slots["width"]
        vectors = [inputs] if node_type is AffineNode else [inputs[:width], inputs[width:]]
        if node_type is AffineNode:
            slots["is_transposed"] = slots["is_zero_safe"] = slots.pop("back")
        slots["arguments"] = tuple(map(vector.Vector, vectors))
        return _restore_outputs(restore_node(node_type, memo, ancestors, slots))
    if node_type is multi_output.NodeOutput:
        node = inputs[0]
        node.op, node.scope, node._data[operands] = slots["op"], slots["scope"], slots["_data"]
        value = multi_output.NodeOutput(node, operands)
        value.grad, value.name = slots["grad"], slots["name"]
        return value
    if not inputs:
        return restore_node(node_type, memo, ancestors, slots | {"_left": None, "_right": None})
    result = create_value(slots["op"], inputs, operands, slots["_data"])
    return fill_node(result, slots)


def _restore_jacobian(inputs: Any, operands: Any, jacobian: Any) -> Any:
    return _restore_outputs(fill_node(JacobianNode(inputs, operands, jacobian), {}))


def _restore_outputs(node: Any) -> Any:
    node.op = node.scope = None  # until its first output is restored
    node._data, node._gradients = [0.0] * node.width, [0.0] * node.width
    return node


register_former_modules(
    "autograd",
    [
        "compiler.compiled",
        "compiler.jit",
        "equilibrium",
        "errors",
        "feed",
        "functional",
        "functions",
        "graph",
        "joint",
        "matrix",
        "mode",
        "op",
        "ops",
        "parameter",
        "parameters",
        "randomness",
        "value",
        "vector",
        "view.drawing",
        "view.words",
    ],
    DataError=DataError,
    Index=Index,
    Linearised=_restore_jacobian,
    Output=multi_output.NodeOutput,
    Parameters=Parameters,
    Product=AffineNode,
    Scope=Scope,
    Solution=FixedPointNode,
    StationaryPoint=StationaryPoint,
    Text=ReprString,
    Stopping=ConvergenceCriteria,
    Table=Table,
    _Conditions=vector.MaskVector,
    _named=ops._get_builtin_op,
    _not_callable=multi_output._not_callable,
    _restore=_restore_node,
)
