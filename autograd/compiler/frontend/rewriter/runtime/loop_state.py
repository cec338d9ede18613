"""The state that a native loop carries, found by tracing its body and seeing what changes."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd.compiler.frontend.locations import (
    UNBOUND,
    Contents,
    Location,
    Variable,
)
from autograd.compiler.frontend.rewriter.runtime.session import Checkpoint, Session
from autograd.compiler.frontend.rewriter.runtime.structures import StructureMismatch
from autograd.compiler.frontend.rewriter.runtime.templates import (
    Invariant,
    SlotReader,
    Template,
    extract_numbers,
    generalize,
    make_template,
)
from autograd.core.errors import TraceError
from autograd.core.vector import Vector

_HIDDEN: Any = object()  # stands for an item that a native loop's body may not read


class OutputList:
    """A list that the body appends to. Its last few items are carried, for `states[-1]`."""

    def __init__(self, location: Location, items: list[Any]) -> None:
        self.location, self.items = location, items  # those from before the loop
        self.recent_template: Template = Invariant(())
        self.recent_count = 0
        self.recent: Any = ()  # the placeholders of the carried items
        self.has_grown = False

    def get_recent_item(self, items: list[Any], index: Any) -> Any:
        visible = [*self.recent, *items[len(self.items) :]]
        if type(index) is int and -len(visible) <= index < 0:
            return visible[index]
        missing = -index - len(visible) if type(index) is int and index < 0 else len(items) + 1
        if self.recent_count + missing <= len(self.items):
            self.recent_count += missing
            self.recent_template, self.has_grown = Invariant(self.get_initial_items()), True
        raise TraceError("a native loop can read only the last items of a list that it appends to")

    def get_initial_items(self) -> tuple[Any, ...]:
        return tuple(self.items[len(self.items) - self.recent_count :])

    def get_appended_items(self) -> tuple[Any, ...]:
        return tuple(self.location.owner[len(self.items) :])

    def get_next_items(self) -> tuple[Any, ...]:
        visible = (*self.recent, *self.get_appended_items())
        return visible[len(visible) - self.recent_count :]


class LoopState:
    """The locations that the body changes. Each pass over the body may add to them."""

    def __init__(self, session: Session, dead_variables: list[Variable]) -> None:
        self.session = session
        self.carried: dict[Any, tuple[Location, Template]] = {}
        self.outputs: dict[Any, OutputList] = {}
        self.deleted: dict[Any, Location] = {variable.key: variable for variable in dead_variables}

    def extract_state(self, is_initial: bool) -> list[Any]:
        numbers: list[Any] = []
        for location, template in self.carried.values():
            extract_numbers(template, location.read(), numbers)
        for output in self.outputs.values():
            items = output.get_initial_items() if is_initial else output.get_next_items()
            extract_numbers(output.recent_template, items, numbers)
        return numbers

    def write_state(self, reader: SlotReader) -> None:
        """Store the state's numbers: placeholders before the body, and results after the loop."""
        for location, template in self.carried.values():
            self._track(location)
            location.write(reader.build(template))
        for location in self.deleted.values():
            self._track(location)
            location.write(UNBOUND)
        for output in self.outputs.values():
            self._track(output.location)
            output.recent = reader.build(output.recent_template)

    def _track(self, location: Location) -> None:
        if self.session.is_tracking:
            self.session.track(location)

    def hide_outputs(self) -> None:
        for output in self.outputs.values():
            output.location.write([_HIDDEN] * len(output.items))
            self.session.unreadable[id(output.location.owner)] = output

    def update(self, checkpoint: Checkpoint) -> bool:
        """Add what the body has changed. Return whether the state was complete already."""
        is_complete = True
        for location, before in checkpoint.iterate_locations():
            key, after = location.key, location.read()
            if key in self.outputs:
                output = self.outputs[key]
                template = generalize(output.recent_template, output.get_next_items())
                is_complete &= template is output.recent_template
                output.recent_template = template
            elif key in self.carried or not (
                key in self.deleted or location.is_same(before, after)
            ):
                is_complete &= self._update_location(location, before, after)
        return is_complete

    def _update_location(self, location: Location, before: Any, after: Any) -> bool:
        key = location.key
        is_list = type(location) is Contents and type(location.owner) is list
        has_grown = is_list and key not in self.carried and len(after) > len(before)
        if has_grown and location.is_same(before, after[: len(before)]):
            self.outputs[key] = OutputList(location, before)
            return False
        template = self.carried[key][1] if key in self.carried else Invariant(before)
        if isinstance(location.owner, np.ndarray) and not location.owner.dtype.hasobject:
            raise TraceError("it changes an array of floats. Create that with dtype=object")
        try:
            general = generalize(template, after)
        except StructureMismatch as mismatch:
            message = f"{location} changes its form from one iteration to the next: {mismatch}"
            if not isinstance(location, Variable):
                raise TraceError(message) from None
            self.carried.pop(key, None)
            self.deleted[key], self.session.conflicts[location.name] = location, message
            return False
        if not isinstance(general, Invariant):
            self.carried[key] = location, general
        return general is template

    def extract_outputs(self) -> tuple[list[Template], list[Any]]:
        """The template of what one iteration appends to each list, and all their numbers."""
        templates, numbers = [], list[Any]()
        for output in self.outputs.values():
            templates.append(make_template(items := output.get_appended_items()))
            extract_numbers(templates[-1], items, numbers)
        if any(id(location.owner) in self.session.frozen for location, _ in self.carried.values()):
            raise TraceError("it changes a container in place that it also stores elsewhere")
        return templates, numbers

    def write_outputs(self, templates: list[Template], numbers: Vector, count: int) -> None:
        reader = SlotReader(numbers)
        lists = [output.location.owner for output in self.outputs.values()]
        for _ in range(count if lists else 0):
            for items, template in zip(lists, templates):
                items.extend(reader.build(template))
