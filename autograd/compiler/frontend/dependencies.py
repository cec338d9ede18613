"""Find all the mutable state that a function can reach: closures, globals and attributes.

A library's object counts whole, as does a callable object of the user's such as a layer, except
for the names in its class attribute `_unguarded_attributes`. Of any other object only the
attributes that the user's code mentions count, so that a step counter beside a model does not.
"""

from __future__ import annotations

import array
import dis
import functools
import os
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from itertools import chain
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import numpy as np

from autograd.compiler.frontend.locations import (
    UNBOUND,
    Attribute,
    DictContents,
    Location,
    NamespaceEntry,
    Variable,
    locate_contents,
)
from autograd.compiler.frontend.origins import Origin, get_origin
from autograd.core.op import Op
from autograd.core.parameter_array import Parameter
from autograd.core.value import Value

_ATOMS = {int, float, bool, str, bytes, type(None), type(UNBOUND), Value, Parameter}
_OPERATORS = {  # the methods that code calls without naming them
    *(f"__{name}__" for name in ("getattr", "getitem", "iter", "len", "contains", "bool", "neg")),
    *(f"__{r}{name}__" for r in ("", "r") for name in ("add", "sub", "mul", "truediv", "matmul")),
    *("__enter__", "__exit__"),
}
_CONSTRUCTORS = {"__init__", "__post_init__"}
_REFLECTION = {"vars", "__dict__", "getattr", "attrgetter", "asdict", "astuple"}
_PICKLED_PACKAGES = ("pandas", "networkx", "scipy", "sklearn")
_STATELESS_PACKAGES = {
    *("abc", "builtins", "collections", "dataclasses", "enum", "functools", "itertools", "math"),
    *("numpy", "operator", "_operator", "types", "typing"),
}
_INPUT_FUNCTIONS = {  # of those packages
    *("open", "input", "eval", "exec", "__import__"),
    *("load", "loadtxt", "genfromtxt", "fromfile", "memmap"),
}


class Reference(NamedTuple):
    """The last variable or attribute on the way from the function to an object."""

    name: str
    is_attribute: bool
    is_library_state: bool = False  # such as a cache, which a trace may change


class Dependency(NamedTuple):
    location: Location
    reference: Reference


class Dependencies:
    """Everything that `root` can reach. Weights are left out: compiled code reads them each run."""

    def __init__(self, root: Any) -> None:
        self.objects: dict[int, Any] = {}
        self.locations: list[Dependency] = []
        self.fingerprints: list[Callable[[], Any]] = []  # each summarizes another library's object
        self.functions: list[FunctionType] = []  # the user's
        self.attribute_names = _OPERATORS | _CONSTRUCTORS  # those that the user's code mentions
        self.variable_names: set[str] = set()
        self._reference = Reference("", False)
        self._queue = deque([(root, self._reference)])
        self._namespaces: list[tuple[Any, set[str]]] = []  # each with the names followed so far
        self._followed_count = self._name_count = 0  # of namespaces and names, when last followed
        while self._queue:
            target, self._reference = self._queue.popleft()
            if id(target) not in self.objects:
                self.objects[id(target)] = target
                self._enter(target)
            if not self._queue:
                self._follow_names()

    def may_read_external_state(self) -> bool:
        """Whether the root reaches a source that no location covers, such as a file or a clock."""
        mentions_input = not _INPUT_FUNCTIONS.isdisjoint(self.variable_names | self.attribute_names)
        return mentions_input or any(map(_has_external_state, self.objects.values()))

    def _visit(self, targets: Iterable[Any], reference: Reference | None = None) -> None:
        reference = reference or self._reference
        self._queue += [(target, reference) for target in targets if type(target) not in _ATOMS]

    def _add_named(self, location: Location, is_attribute: bool, is_library: bool = False) -> None:
        reference = Reference(location.name, is_attribute, is_library)
        self.locations.append(Dependency(location, reference))
        self._visit([location.read()], reference)

    def _enter(self, target: Any) -> None:
        is_collection = isinstance(target, list | set | deque | dict | tuple | frozenset)
        if is_collection and get_origin(type(target).__module__) is Origin.USER:
            self._enter_object(target)  # a subclass also has methods and attributes
        if (contents := locate_contents(target)) is not None:
            self.locations.append(Dependency(contents, self._reference))
        if is_collection:
            self._visit(chain(target, target.values()) if isinstance(target, dict) else target)
        elif isinstance(target, np.ndarray):
            self._visit(target.flat if target.dtype == object else ())
        elif type(target) is Op:
            self._visit([target.function, target.slopes])
        elif isinstance(target, FunctionType):
            self._enter_function(target)
        elif isinstance(target, MethodType | BuiltinMethodType):
            self._visit([target.__self__, getattr(target, "__func__", None)])
        elif isinstance(target, functools.partial):
            self._visit([target.func, target.args, target.keywords])
        elif isinstance(target, property | staticmethod | classmethod | functools.cached_property):
            self._visit([getattr(target, name, None) for name in ("fget", "__func__", "func")])
        elif isinstance(target, type):
            self._enter_class(target)
        elif isinstance(target, ModuleType):
            if get_origin(target.__name__) is Origin.USER or target is os:  # for os.environ
                self._namespaces.append((target, set()))
        elif not isinstance(target, Value):
            self._enter_object(target)

    def _enter_class(self, cls: type) -> None:
        if get_origin(cls.__module__) is Origin.USER:
            if any("__call__" in vars(base) for base in cls.__mro__):  # a base may call any method
                self.attribute_names |= vars(cls).keys()
            # Reached as the type of an object, a class has run its constructor already.
            self._namespaces.append((cls, set() if self._reference.name else set(_CONSTRUCTORS)))
            self._visit(cls.__bases__)

    def _enter_function(self, function: FunctionType) -> None:
        code, namespace = function.__code__, function.__globals__
        is_users = get_origin(namespace.get("__name__")) is Origin.USER
        for variable in map(Variable, function.__closure__ or (), code.co_freevars):
            if variable.read() is not UNBOUND and variable.name != "__class__":
                self._add_named(variable, is_attribute=False, is_library=not is_users)
        self._visit([function.__defaults__, function.__kwdefaults__])
        if is_users:
            names = _find_names(code)
            self.functions.append(function)
            self.attribute_names |= names.attributes
            self.variable_names |= names.variables
            self._add_named(Attribute(function, "__code__"), True)  # which autoreload replaces
            self._namespaces.append((function, set()))
            self._visit(map(sys.modules.get, names.imports))
            for name in names.variables & namespace.keys():
                self._add_named(NamespaceEntry(namespace, name), is_attribute=False)

    def _enter_object(self, target: Any) -> None:
        cls = type(target)
        origin, package = get_origin(cls.__module__), str(cls.__module__).partition(".")[0]
        self._visit([cls], Reference("", True))
        is_library = origin is Origin.LIBRARY and package != __name__.partition(".")[0]
        if hasattr(target, "__dict__") and (
            is_library or origin is Origin.USER and callable(target)
        ):
            self._enter_whole_object(target, is_library)
        elif origin is Origin.USER or cls.__name__ == "Namespace" or cls is SimpleNamespace:
            self._namespaces.append((target, set()))
        elif callable(target) and hasattr(target, "__wrapped__"):
            self._visit([target.__wrapped__])
        elif origin is Origin.EXTERNAL and not isinstance(target, np.ufunc):
            self._enter_external_object(target, package)

    def _enter_whole_object(self, target: Any, is_library: bool) -> None:
        attributes, unguarded = vars(target), getattr(target, "_unguarded_attributes", ())
        locations: list[Location] = [DictContents(attributes)]
        if unguarded:  # those count only if the user's code names them
            guarded = attributes.keys() - set(unguarded)
            self._namespaces.append((target, guarded))
            locations = [NamespaceEntry(attributes, name) for name in guarded]
        self.locations += [Dependency(x, Reference(x.name, True, is_library)) for x in locations]
        for name, value in attributes.items():
            if name not in unguarded:
                self._visit([value], Reference(name, True, is_library))

    def _enter_external_object(self, target: Any, package: str) -> None:
        if package in _PICKLED_PACKAGES or isinstance(target, np.poly1d):
            self.fingerprints.append(functools.partial(_pickle_object, target))
        elif isinstance(target, Mapping):
            self._visit(target.values())
            self.fingerprints.append(
                lambda: [_summarize(x) for x in chain(target, target.values())]
            )
        elif isinstance(target, array.array | bytearray | memoryview):
            self.fingerprints.append(functools.partial(bytes, target))
        elif package == "torch" and hasattr(target, "tolist"):
            self.fingerprints.append(lambda: repr(target.tolist()))
        elif package == "torch" and hasattr(target, "state_dict"):
            self._visit([target.state_dict()])  # whose tensors share the module's memory
        elif isinstance(target, ContextVar):
            self.fingerprints.append(lambda: _summarize(target.get(None)))
        elif hasattr(target, "__dict__"):
            self._namespaces.append((target, set()))

    def _follow_names(self) -> None:
        uses_reflection = not _REFLECTION.isdisjoint(self.attribute_names | self.variable_names)
        name_count = len(self.attribute_names) + len(self.variable_names)
        start = self._followed_count if name_count == self._name_count else 0
        self._followed_count, self._name_count = len(self._namespaces), name_count
        for owner, followed in self._namespaces[start:]:
            stored = getattr(owner, "__dict__", {})
            cls = owner if isinstance(owner, type) else type(owner)
            bases = [vars(x) for x in cls.__mro__ if get_origin(x.__module__) is Origin.USER]
            available = set(chain(stored, *bases))  # an instance may yet hide a class's attribute
            names = self.attribute_names & available
            is_data = not (callable(owner) and cls is not owner or isinstance(owner, ModuleType))
            if uses_reflection and is_data and not hasattr(cls, "_unguarded_attributes"):
                names |= {x for x in available if x[0] != "_" and not callable(getattr(cls, x, 0))}
                if stored and type(stored) is dict:
                    self._visit([stored], Reference("", True))
            for name in names - followed:
                is_slot = cls is not owner and type(getattr(cls, name, 0)) is MemberDescriptorType
                location = (
                    Attribute(owner, name) if is_slot else NamespaceEntry(stored, name, owner)
                )
                self._add_named(location, is_attribute=not isinstance(owner, ModuleType))
            followed |= names


def _has_external_state(target: Any) -> bool:
    if isinstance(target, ModuleType):
        module_name = target.__name__
    elif isinstance(target, FunctionType | BuiltinMethodType):
        if target.__name__ in _INPUT_FUNCTIONS:
            return True
        module_name = target.__module__ or "builtins"  # a method, whose object is visited too
    else:
        module_name = (target if isinstance(target, type) else type(target)).__module__
    is_stateless = str(module_name).partition(".")[0] in _STATELESS_PACKAGES
    is_external = not is_stateless and get_origin(module_name) is Origin.EXTERNAL
    return is_external or isinstance(target, Iterator)


def _summarize(item: Any) -> Any:
    return item if isinstance(item, str | bytes | int | float) else id(item)


def _pickle_object(target: Any) -> bytes | None:
    try:
        return pickle.dumps(target, protocol=5)
    except (pickle.PicklingError, TypeError, AttributeError):
        return None


class _ReferencedNames(NamedTuple):
    """They are kept apart, so that `self.x` does not make a loop's global `x` count."""

    variables: set[str]
    imports: set[str]
    attributes: set[str]


@functools.lru_cache(maxsize=1024)
def _find_names(code: CodeType) -> _ReferencedNames:
    names = _ReferencedNames(set(), set(), set())
    kinds = {"LOAD_GLOBAL": 0, "LOAD_NAME": 0, "STORE_GLOBAL": 0, "IMPORT_NAME": 1}
    for instruction in dis.get_instructions(code):
        if instruction.opcode in dis.hasname:
            names[kinds.get(instruction.opname, 2)].add(instruction.argval)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            for outer, inner in zip(names, _find_names(constant)):
                outer |= inner
        elif isinstance(constant, str) and "getattr" in code.co_names:
            names.attributes.add(constant)
        elif isinstance(constant, str) and "globals" in code.co_names:
            names.variables.add(constant)
    return names
