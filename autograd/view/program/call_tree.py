"""The tree of calls and statements that computed some Values, and the variables between them."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from autograd.core.context import Scope
from autograd.core.provenance import COMPREHENSIONS, Call
from autograd.core.value import Value
from autograd.view.formatting import sanitize_name
from autograd.view.program.source_code import Rank, Site, SiteCache


@dataclass(eq=False, slots=True)
class Frame:
    """One call of a user's function or of a module. The root stands for all top-level code."""

    parent: Frame | None
    site: Site | None  # in the parent; None inside the library
    name: str
    module_class: str = ""


@dataclass(eq=False, slots=True)
class Execution:
    """One execution of a statement. `end` is the index after its last Value."""

    site: Site | None  # of its latest event
    first_serial: float
    end: int = 0
    call_ranks: tuple[Rank, ...] = ()
    op_steps: dict[Rank | None, Step] = field(default_factory=dict)
    last_step: Step | None = None


@dataclass(eq=False, slots=True)
class Step:
    """A call, or the ops that one execution of a statement applied between its calls."""

    parent: Step | None
    site: Site | None
    execution: Execution
    start: int  # the range of indices in `CallTree.values`; that of ops may have gaps
    end: int = 0
    frame: Frame | None = None  # None for ops
    children: list[Step] = field(default_factory=list)
    values: list[Value] = field(default_factory=list)
    after_call: Rank | None = None  # for ops: the call that precedes them in their statement

    def iterate_ancestors(self) -> Iterator[Step]:
        """Yield this step and the calls around it, innermost first."""
        step: Step | None = self
        while step is not None:
            yield step
            step = step.parent

    def iterate_descendants(self) -> Iterator[Step]:
        """Yield this step and all steps inside it, in the order in which they started."""
        stack = [self]
        while stack:
            yield (step := stack.pop())
            stack += reversed(step.children)

    @property
    def name(self) -> str:
        return "" if self.frame is None else self.frame.name

    @property
    def is_module(self) -> bool:
        return bool(self.frame and self.frame.module_class)


class CallTree:
    """Groups `values`, which are no leaves and are in execution order, by call and statement.

    `steps[k]` holds `values[k]`. `root` is the innermost call that contains them all.
    """

    def __init__(self, values: Sequence[Value]) -> None:
        self.values, self.sites = values, SiteCache()
        self.steps: list[Step] = []
        self._top_frame = Frame(None, None, "program")
        self._frames: dict[Call | Scope, Frame] = {}
        self._resolved: dict[Hashable, tuple[Frame, Site | None]] = {}
        self.root = Step(None, None, Execution(None, 0), 0, frame=self._top_frame)
        self._stack = {self._top_frame: self.root}  # the open calls, outermost first
        for index, value in enumerate(values):
            frame, site = self.resolve(value._call, value._offset, value.scope)
            call = self._enter_frame(frame, index)
            execution = self._get_execution(call, site, value)
            step = self._get_op_step(call, execution, index)
            step.values.append(value)
            step.end = execution.end = index + 1
            self.steps.append(step)
        self._close_frames(None, len(values))
        for step in self.root.iterate_descendants():
            _inline_forward_method(step)
        while len(self.root.children) == 1 and self.root.children[0].frame:
            self.root = self.root.children[0]

    def resolve(
        self, call: Call | None, offset: int, scope: Scope | None
    ) -> tuple[Frame, Site | None]:
        """Return the frame that runs at `offset` of `call` inside `scope`, and where it is."""
        if resolved := self._resolved.get(key := (call, offset, scope)):
            return resolved
        pending = []  # the call stack can be deeper than Python's recursion limit allows
        while (call, offset, scope) not in self._resolved:
            pending.append((call, offset, scope))
            if call is None or call.code.co_name == "<module>":
                break
            offset, scope, call = call.parent_offset, call.scope, call.parent
        for arguments in reversed(pending):
            self._resolved[arguments] = self._resolve_below_caller(*arguments)
        return self._resolved[key]

    def _resolve_below_caller(
        self, call: Call | None, offset: int, scope: Scope | None
    ) -> tuple[Frame, Site | None]:
        frame, site = self._top_frame, None
        if call is not None:
            site, name = self.sites.get_site(call.code, offset), call.code.co_name
            if name != "<module>":
                frame, caller = self._resolved[call.parent, call.parent_offset, call.scope]
                if name not in COMPREHENSIONS:
                    frame = self._frames.setdefault(call, Frame(frame, caller, site.function))
        scopes = []
        while scope is not None and scope is not (call and call.scope):
            scopes.append(scope)
            scope = scope.parent
        for scope in reversed(scopes):
            name, kind = sanitize_name(scope.name or scope.kind), sanitize_name(scope.kind)
            frame = self._frames.setdefault(scope, Frame(frame, site, name, kind))
            site = None
        return frame, site

    def _enter_frame(self, frame: Frame, index: int) -> Step:
        """Make `frame` the innermost open call. A generator that resumes gets a new step."""
        entered = []
        while frame not in self._stack:
            entered.append(frame)
            assert frame.parent is not None
            frame = frame.parent
        self._close_frames(frame, index)
        call = self._stack[frame]
        for frame in reversed(entered):
            execution = self._get_execution(call, frame.site, None)
            site = frame.site
            if site and site.rank not in execution.call_ranks:
                execution.call_ranks += (site.rank,)
            call.children.append(step := Step(call, site, execution, index, frame=frame))
            call = execution.last_step = self._stack[frame] = step
        return call

    def _close_frames(self, innermost: Frame | None, index: int) -> None:
        while self._stack and next(reversed(self._stack)) is not innermost:
            _, step = self._stack.popitem()
            step.end = step.execution.end = index

    def _get_execution(self, call: Step, site: Site | None, value: Any) -> Execution:
        """Return the execution of the next event in `call`. `value` is None for a call."""
        execution = call.children[-1].execution if call.children else None
        if execution is None or self._starts_execution(execution, site, value):
            return Execution(site, self.values[len(self.steps)]._node._serial)
        execution.site = site
        return execution

    def _starts_execution(self, execution: Execution, site: Site | None, value: Any) -> bool:
        """Whether an event at `site` belongs to another statement, or to the next iteration."""
        previous, last_step = execution.site, execution.last_step
        assert last_step is not None
        if previous is None or site is None:  # inside the library, each call stands alone
            return previous is not site or value is None or last_step.frame is not None
        if site.statement != previous.statement:
            return True
        if site.loop is None:
            return False
        if site.iteration_rank != previous.iteration_rank:
            return site.iteration_rank < previous.iteration_rank
        if value is None:
            return last_step.frame is not None and not site.in_comprehension
        # The same instruction or comprehension is still running, or is running again. It is
        # running again if this op reads one of its finished results.
        for parent in value._node._get_parents():
            if parent._serial >= execution.first_serial and parent.op is not None and parent._call:
                source = self.sites.get_site(parent._call.code, parent._offset)
                is_result = source.is_assigned if site.in_comprehension else source is site
                is_complete = source is not site or site.is_single_op(value.op.name)
                if source.statement == site.statement and is_result and is_complete:
                    return True
        return False

    def _get_op_step(self, call: Step, execution: Execution, index: int) -> Step:
        site, after_call = execution.site, None
        if site and execution.call_ranks:
            after_call = max((x for x in execution.call_ranks if x < site.rank), default=None)
        if (step := execution.op_steps.get(after_call)) is None:
            step = Step(call, site, execution, index, after_call=after_call)
            call.children.append(execution.op_steps.setdefault(after_call, step))
        elif site and step.site and step.site.rank < site.rank:
            step.site = site  # the last instruction tells whether these ops end the statement
        execution.last_step = step
        return step


def _inline_forward_method(step: Step) -> None:
    """Merge a module with the one function of the user's that its call runs."""
    if step.is_module and len(step.children) == 1:
        (child,) = step.children
        if child.frame and not child.is_module:
            step.children = child.children
            for grandchild in step.children:
                grandchild.parent = step
