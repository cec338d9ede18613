"""The outline of a call: one box for each statement or call site, however often it ran."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from autograd.view.formatting import format_count, sanitize_name
from autograd.view.program.call_tree import Step
from autograd.view.program.variables import Program, Variable

MAX_INPUT_BOXES = 12  # beyond this, inputs that have the same consumers share a box
MAX_INPUT_TITLE_LENGTH, MAX_NOTE_LENGTH = 28, 38

Link = tuple[Step | None, Variable, Step]


@dataclass(eq=False)
class Box:
    """All executions of one call site or statement, or some variables from outside the call."""

    kind: Literal["call", "ops", "input"]
    parent: Box | None = None  # the expanded call that it is in
    steps: list[Step] = field(default_factory=list)
    variables: dict[Variable, None] = field(default_factory=dict)

    @property
    def title(self) -> str:
        if self.kind == "input":
            return self._describe_inputs()[0]
        site = self.steps[0].site
        if self.kind == "ops" and site is None:  # inside the library, ops form no statements
            return _format_op_names(self.steps)
        title = get_step_title(self.steps[0])
        if self.kind == "call" and site and site.label and site.is_assigned:
            title = f"{sanitize_name(site.label, 24)} = {title}"
        return title + f" ×{len(self.steps):,}" * (len(self.steps) > 1)

    @property
    def note(self) -> str:
        if self.kind == "input":
            return self._describe_inputs()[1]
        step = self.steps[0]
        if step.frame and step.frame.module_class not in ("", step.name):
            return step.frame.module_class
        if step.site is None or step.site.file is None:
            return "" if step.site is None else f"line {step.site.line}"
        text = step.site.file.get_text(step.site.node) if step.frame else step.site.expression
        return text if len(text) <= MAX_NOTE_LENGTH else text[: MAX_NOTE_LENGTH - 1] + "…"

    def _describe_inputs(self) -> tuple[str, str]:
        """Return a title such as "weight, bias" and a note such as "48 values in layers.0"."""
        names = list(dict.fromkeys(variable.name for variable in self.variables))
        size = format_count(sum(variable.size for variable in self.variables), "value")
        container = re.sub(r"(\['[^']*|\[\d*|\.?\w*|\['[^']*'\])$", "", os.path.commonprefix(names))
        members = ", ".join(name.removeprefix(container).strip(".[]'") for name in names)
        if container and len(members) <= MAX_INPUT_TITLE_LENGTH:
            return members, sanitize_name(f"{size} in {container}", MAX_NOTE_LENGTH)
        if len(names) > 1 and all(variable.array is not None for variable in self.variables):
            return "weights", size
        title = container or sanitize_name(", ".join(names), MAX_INPUT_TITLE_LENGTH)
        return title, "" if size == "1 value" else size


class Outline(NamedTuple):
    boxes: list[Box]  # in the order of first execution, after the inputs
    edges: dict[tuple[Box, Box, bool], None]  # (source, target, whether to a later iteration)
    frames: list[Box]  # the expanded calls


def get_step_title(step: Step) -> str:
    """Return the function's name, the variable that the ops compute, or the ops themselves."""
    if step.frame:
        return step.name
    is_last = step.execution.last_step is step
    if step.site and step.site.label and is_last:
        return sanitize_name(step.site.label)
    if step.site and step.site.text.startswith("return") and is_last:
        return "return"
    if (name := step.values[-1].name) is not None:
        return sanitize_name(name)
    return _format_op_names([step])


def _format_op_names(steps: list[Step]) -> str:
    names = list(dict.fromkeys(x.op.name for step in steps for x in step.values if x.op))
    return sanitize_name(", ".join(names if len(names) < 5 else [*names[:2], "…", names[-1]]))


class OutlineBuilder:
    def __init__(self, program: Program) -> None:
        self.program = program
        # For each call, the links that enter one of its children from outside that child.
        self._links: dict[Step, list[Link]] = {}
        for link in program.links:
            producer, _, consumer = link
            for call in consumer.iterate_ancestors():
                if call is not consumer:
                    self._links.setdefault(call, []).append(link)
                    is_inside = producer is not None and call.start <= producer.start < call.end
                    if is_inside or call is program.tree.root:
                        break

    def build_outline(self, call: Step, expanded: Collection[str] = ()) -> Outline:
        """Outline `call`. Calls of the functions named in `expanded` become frames around boxes."""
        boxes: dict[Hashable, Box] = {}
        box_of: dict[Step, Box] = {}
        frames, links = dict[Box, None](), dict[Link, None]()

        def add_children(parent: Step, frame: Box | None, open_names: tuple[str, ...]) -> None:
            links.update(dict.fromkeys(self._links.get(parent, ())))
            for step, key in _iterate_keys(parent):
                if (box := boxes.get((frame, key))) is None:
                    box = boxes[frame, key] = Box("call" if step.frame else "ops", frame)
                box.steps.append(step)
                box.variables |= self.program.outputs.get(step, {})
                box_of[step] = box
                if step.frame and step.name in expanded and step.name not in open_names:
                    frames[box] = None
                    add_children(step, box, (*open_names, step.name))

        add_children(call, None, ())
        order = {box: index for index, box in enumerate(boxes.values())}
        edges, consumers = dict[tuple[Box, Box, bool], None](), dict[Variable, dict[Box, None]]()
        for producer, variable, consumer in links:
            targets = [x for x in consumer.iterate_ancestors() if x in box_of]
            sources = [x for x in producer.iterate_ancestors() if x in box_of] if producer else []
            if not sources:
                consumers.setdefault(variable, {})[box_of[targets[0]]] = None
                continue
            # The outermost steps that differ decide whether the value crosses an iteration.
            first, second = next(x for x in zip(sources[::-1], targets[::-1]) if x[0] is not x[1])
            is_recurrent = order[box_of[first]] >= order[box_of[second]]
            if first.site or first.frame or box_of[first] is not box_of[second]:
                edges[box_of[sources[0]], box_of[targets[0]], is_recurrent] = None

        inputs = _group_inputs(consumers)
        input_edges = {(box, target, False): None for box in inputs for target in inputs[box]}
        for box, readers in inputs.items():
            if len(parents := {reader.parent for reader in readers}) == 1:
                (box.parent,) = parents
        steps = [box for box in boxes.values() if box not in frames]
        return Outline([*inputs, *steps], input_edges | edges, list(frames))


def _iterate_keys(call: Step) -> Iterator[tuple[Step, Hashable]]:
    """Yield each child of `call` with a key that is equal for the iterations of a loop.

    A loop such as `for layer in layers` calls another module in each iteration, and is unrolled.
    """
    modules_by_site: dict[Hashable, set[str]] = {}
    for step in call.children:
        if step.is_module:
            modules_by_site.setdefault(step.site, set()).add(step.name)
    current_module: dict[Hashable, str] = {}  # by loop
    for step in call.children:
        site = step.site
        loop = site and site.loop
        if step.frame and site is None or (loop and len(modules_by_site.get(site, ())) > 1):
            current_module[loop] = step.name
        position = site and (site.statement, site.rank if step.frame else step.after_call)
        yield step, (position, step.name, current_module.get(loop) if loop or not site else None)


def _group_inputs(consumers: dict[Variable, dict[Box, None]]) -> dict[Box, dict[Box, None]]:
    """Return the input boxes with their consumers. Parts of one container share a box."""
    for max_prefix_length in (None, 0):
        groups: dict[Hashable, Box] = {}
        for variable, boxes in consumers.items():
            container = re.split(r"[.\[]", variable.name)[0][:max_prefix_length]
            is_indexed = variable.array is not None or container != variable.name
            key = (container, frozenset(boxes) if is_indexed else None)
            groups.setdefault(key, Box("input")).variables[variable] = None
        if len(groups) <= MAX_INPUT_BOXES:
            break
    return {
        box: {target: None for variable in box.variables for target in consumers[variable]}
        for box in groups.values()
    }
