"""Reads and writes of attributes: `.data`, `.grad`, and the user's properties."""

from __future__ import annotations

import functools
from types import FunctionType
from typing import Any

from autograd.compiler.frontend.origins import Origin, get_origin
from autograd.compiler.frontend.rewriter.runtime.mutation import record_update
from autograd.compiler.frontend.rewriter.runtime.session import get_session
from autograd.core.context import is_tracing
from autograd.core.errors import TraceError
from autograd.core.operators import OperatorMixin
from autograd.core.parameter_list import Parameters
from autograd.core.user_code import call_user_function
from autograd.core.value import Value
from autograd.core.value_array import reshape_vector
from autograd.core.vector import flatten_with_shape

_NUMBER_ATTRIBUTES = ("data", "grad")


@functools.lru_cache(maxsize=4096)
def _is_defined_by_user(owner_type: type, name: str) -> bool:
    base = next((base for base in owner_type.__mro__ if name in vars(base)), None)
    return base is not None and get_origin(base.__module__) is Origin.USER


def find_user_method(owner_type: type, name: str) -> Any:
    """The function that a class of the user's defines under `name`, or None."""
    if not _is_defined_by_user(owner_type, name):
        return None
    method = getattr(owner_type, name)
    return method if type(method) is FunctionType else None


@functools.lru_cache(maxsize=4096)
def _find_user_properties(owner_type: Any) -> set[str]:
    members = {name: x for base in reversed(owner_type.__mro__) for name, x in vars(base).items()}
    names = [name for name, member in members.items() if type(member) is property]
    return {name for name in names if _is_defined_by_user(owner_type, name)}


def get_attribute(owner: Any, name: str) -> Any:
    owner_type: Any = type(owner)
    if (
        name in _NUMBER_ATTRIBUTES
        and is_tracing()
        and isinstance(owner, OperatorMixin | Parameters)
    ):
        _check_not_gradient(name)
        return _detach(owner)
    if name in _find_user_properties(owner_type) and (getter := getattr(owner_type, name).fget):
        return call_user_function(getter, owner)
    return getattr(owner, name)


def _detach(owner: Any) -> Any:
    if isinstance(owner, Value):
        return owner.detach()
    elements, shape = flatten_with_shape(owner)
    return reshape_vector(elements.detach(), shape)


def _check_not_gradient(name: str) -> None:
    if name == "grad":
        raise TraceError(
            "traced code cannot use the .grad of a Value, which would be frozen into the compiled "
            "program. Pass it in as an argument, or use grad(f)"
        )


class Attributes:
    """The target of `owner.name = ...`, `owner.name += ...` and `del owner.name`."""

    __slots__ = ("owner",)

    def __init__(self, owner: Any) -> None:
        object.__setattr__(self, "owner", owner)

    def __getattribute__(self, name: str) -> Any:
        return record_update(get_attribute(_get_owner(self), name))

    def __setattr__(self, name: str, value: Any) -> None:
        owner = _get_owner(self)
        owner_type: Any = type(owner)
        if name in _find_user_properties(owner_type) and (setter := getattr(owner_type, name).fset):
            call_user_function(setter, owner, value)
            return
        if not isinstance(owner, OperatorMixin):
            get_session().record_write(owner, name)
        elif is_tracing():  # otherwise this is a label, or `.data`, which raises
            _check_not_gradient(name)
        setattr(owner, name, value)

    def __delattr__(self, name: str) -> None:
        get_session().record_write(_get_owner(self), name)
        delattr(_get_owner(self), name)


def _get_owner(target: Attributes) -> Any:
    return object.__getattribute__(target, "owner")
