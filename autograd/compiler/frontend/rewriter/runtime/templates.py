"""Which numbers in an object vary between the iterations of a native loop."""

from __future__ import annotations

from collections.abc import Iterator
from types import FunctionType
from typing import Any, NamedTuple

from autograd.compiler.frontend.rewriter.runtime.operators import may_be_integer
from autograd.compiler.frontend.rewriter.runtime.predicates import is_boolean
from autograd.compiler.frontend.rewriter.runtime.session import get_session
from autograd.compiler.frontend.rewriter.runtime.structures import (
    StructureMismatch,
    choose_prototype,
    get_children,
    is_mutable,
    is_number,
    is_same,
    rebuild_container,
)
from autograd.core import ops
from autograd.core.errors import TraceError
from autograd.core.value import Value
from autograd.core.vector import Vector


class Invariant(NamedTuple):
    example: Any


class NumberSlot(NamedTuple):
    example: Any
    python_type: type  # as which Python would hold the number


class VectorSlot(NamedTuple):
    example: Vector


class Container(NamedTuple):
    example: Any
    signature: Any
    children: list[Template]


Template = Invariant | NumberSlot | VectorSlot | Container


def _get_python_type(number: Any) -> type:
    if is_boolean(number):
        return bool
    return int if isinstance(number, int) or may_be_integer(number) else float


def make_template(value: Any) -> Template:
    """The template in which every Value varies, and nothing else does."""
    if isinstance(value, Value):
        return NumberSlot(value, _get_python_type(value))
    if isinstance(value, Vector):
        return VectorSlot(value)
    if isinstance(value, FunctionType | Iterator):
        raise TraceError("it stores or returns a closure, which may hold any of its numbers")
    if (parts := get_children(value)) is None:
        return Invariant(value)
    get_session().freeze([value] if is_mutable(value) else [])
    return Container(value, parts[0], list(map(make_template, parts[1])))


def generalize(template: Template, value: Any) -> Template:
    """A template that also matches `value`: `template` itself, if it already does.

    The containers that it copies are frozen, since a write to one would miss the copy.
    """
    example = template.example
    if isinstance(template, Invariant) and is_same(example, value):
        return template
    if is_number(example) and is_number(value):
        types = {getattr(template, "python_type", None) or _get_python_type(example)}
        types.add(_get_python_type(value))
        python_type = int if int in types else float if float in types else bool
        is_covered = isinstance(template, NumberSlot) and template.python_type is python_type
        return template if is_covered else NumberSlot(example, python_type)
    if isinstance(example, Vector) and isinstance(value, Vector) and len(example) == len(value):
        return template if isinstance(template, VectorSlot) else VectorSlot(example)
    return _generalize_container(template, value)


def _generalize_container(template: Template, value: Any) -> Template:
    example, parts = template.example, get_children(value)
    if isinstance(template, Container):
        signature, children = template.signature, template.children
    elif (example_parts := get_children(example)) is not None:
        signature = example_parts[0]
        wrap = make_template if isinstance(template, VectorSlot) else Invariant
        children = list(map(wrap, example_parts[1]))
    else:
        raise StructureMismatch(example, value)
    if parts is None or parts[0] != signature:
        raise StructureMismatch(example, value)
    get_session().freeze([x for x in (example, value) if is_mutable(x)])
    prototype = choose_prototype([example, value])
    general = list(map(generalize, children, parts[1]))
    is_covered = prototype is example and all(a is b for a, b in zip(children, general))
    if is_covered and not isinstance(template, Invariant):
        return template
    return Container(prototype, signature, general)


def extract_numbers(template: Template, value: Any, numbers: list[Any]) -> None:
    """Append the numbers of `value` that lie in the slots of `template`."""
    if isinstance(template, NumberSlot):
        numbers.append(value)
    elif isinstance(template, VectorSlot):
        numbers.extend(value)
    elif isinstance(template, Container):
        for child_template, child in zip(template.children, (get_children(value) or (0, ()))[1]):
            extract_numbers(child_template, child, numbers)


def count_slots(template: Template) -> int:
    if isinstance(template, Container):
        return sum(map(count_slots, template.children))
    return (
        len(template.example)
        if isinstance(template, VectorSlot)
        else int(type(template) is NumberSlot)
    )


class SlotReader:
    """Builds objects from consecutive numbers of a flat Vector."""

    def __init__(self, numbers: Vector, overrides: dict[int, Any] | None = None) -> None:
        """`overrides` has the numbers to use instead at some offsets."""
        self.numbers, self.overrides, self.offset = numbers, overrides or {}, 0
        self.session = get_session()

    def build(self, template: Template) -> Any:
        start = self.offset
        if isinstance(template, NumberSlot):
            self.offset += 1
            if start in self.overrides:
                return self.overrides[start]
            number = self.numbers[start]
            if template.python_type is bool:
                return ops.logical_and(number, 1.0)
            return self.session.mark_integer(number) if template.python_type is int else number
        if isinstance(template, VectorSlot):
            self.offset += len(template.example)
            return self.numbers[start : self.offset]
        if isinstance(template, Invariant):
            return template.example
        container = rebuild_container(template.example, list(map(self.build, template.children)))
        self.session.freeze([container] if is_mutable(container) else [])
        return container
