"""Trace the rest of a Python loop as one native loop.

The body runs on placeholders for the state that is known so far. If it changes anything else, the
state grows, the program is rolled back, and the body runs again. Once nothing else changes, the
trace holds for every iteration, by induction.
"""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from autograd.compiler.frontend.rewriter.runtime.iterables import Zipped
from autograd.compiler.frontend.rewriter.runtime.jumps import (
    Signal,
    Target,
    is_fatal,
    raise_if,
    suspend_path,
)
from autograd.compiler.frontend.rewriter.runtime.loop_inputs import LoopInputs, evaluate_index
from autograd.compiler.frontend.rewriter.runtime.loop_state import LoopState
from autograd.compiler.frontend.rewriter.runtime.operators import INTEGER_OPS
from autograd.compiler.frontend.rewriter.runtime.paths import ANY_VALUE, Path, Payloads
from autograd.compiler.frontend.rewriter.runtime.predicates import conjoin
from autograd.compiler.frontend.rewriter.runtime.session import Checkpoint
from autograd.compiler.frontend.rewriter.runtime.templates import (
    SlotReader,
    Template,
    count_slots,
    extract_numbers,
    generalize,
    make_template,
)
from autograd.core import ops
from autograd.core.backpropagation import find_dependent_nodes
from autograd.core.context import next_serial, override_mode
from autograd.core.errors import TraceError
from autograd.core.value import Value
from autograd.functional.loops import TracedLoop

MAX_PASSES = 12
MAX_SMALL_TABLE = 16  # a larger table is read through the loop's inputs, not searched
MIN_INDEPENDENT_ITERATIONS = 1_000  # fewer are unrolled, which packs them into vectors
RUNNING = 0.0  # the exit code of a row that has not left the loop


class NativeLoop:
    def __init__(self, statement: Any, count: int | None) -> None:
        """`statement` is the Loop, and `count` the number of its remaining items, if it has any."""
        self.statement, self.session, self.count = statement, statement.session, count
        self.can_unroll = not statement.conditional_iterations
        self.state = LoopState(self.session, statement.dead_variables)
        returns = statement.scope.returns
        self.targets = list(dict.fromkeys([statement.breaks, statement.exhausted, returns]))
        self.exits: list[Target] = []  # those that the body can reach; code k means exits[k - 1]
        self.result_template: Template | None = None  # of the value that the body returns
        self.counter_steps: dict[int, int] = {}  # by offset in the state
        self.reads_inputs = False
        self.frozen_before = self.session.frozen.copy()
        self.pass_count = 0

    # One pass over the body.

    def begin_body(self) -> None:
        session, statement = self.session, self.statement
        self.pass_count += 1
        self.should_retry = False
        self.checkpoint = Checkpoint(session)
        self.checkpoint.path_counts |= {
            x: len(x.paths) for x in (*self.targets, statement.continues)
        }
        # A counted loop runs to its end, so one that can exit early needs it only for inputs.
        self.is_counted = self.count is not None and (self.reads_inputs or not self.exits)
        self.initial = self.state.extract_state(is_initial=True)
        result_width = 0 if self.result_template is None else count_slots(self.result_template)
        initial = [0.0 if k in self.counter_steps else x for k, x in enumerate(self.initial)]
        initial += [RUNNING] * bool(self.exits) + [0.0] * result_width
        predicate, first_serial = session.trace.predicate, next_serial()
        filename, line = statement.statement
        with override_mode(recording=True):
            self.loop = TracedLoop(
                initial,
                self.count if self.is_counted else None,
                True if predicate is None or self.is_counted else predicate,
                f"{os.path.basename(filename)}:{line}",
            )
            self.inputs = LoopInputs(self.loop, first_serial)
            is_active = self.loop.is_active
            self.checkpoint.open_region(
                predicate if is_active is True else conjoin(predicate, is_active)
            )
            session.native_loops.append(self)
            self.unreadable_before = session.unreadable.copy()
            counters = self._evaluate_counters(session.mark_integer(self.loop.index))
            payload = self._write_state(SlotReader(self.loop.state, counters))
        self.state.hide_outputs()
        self.ends: list[Path] = []
        if self.is_counted and self.exits:  # the rows that have left keep their state
            running = session.fork(payload[0] != RUNNING)
            self.ends.append(session.capture(payload))
            session.resume(running)

    def _write_state(self, reader: SlotReader) -> Payloads:
        """Store the state in the program, and return the exit code and the returned value."""
        self.state.write_state(reader)
        code = reader.numbers[reader.offset] if self.exits else RUNNING
        reader.offset += bool(self.exits)
        template = self.result_template
        return Payloads((code, ANY_VALUE if template is None else reader.build(template)))

    def end_body(self, error: BaseException | None) -> bool:
        """Return True if the loop is complete, and False if the body must be traced again."""
        session = self.session
        if error is None:
            self.statement.continues.paths.append(session.capture())
        elif is_fatal(session, error) or not isinstance(error, Signal):
            raise error
        else:
            suspend_path(session, error)
        if session.trace.error is not self.checkpoint.error:
            raise session.trace.error
        exit_count = len(self.exits)
        code, result = self._join_ends()
        is_complete = self.state.update(self.checkpoint) & self._update_result(result)
        if self.exits and self.state.outputs:
            raise TraceError(
                "it appends to a list, whose length would then depend on traced numbers. Keep a "
                "running result instead, or loop a fixed number of times without `break`"
            )
        is_complete &= len(self.exits) == exit_count
        if not is_complete:
            self.counter_steps = {}
        if not is_complete or self._find_counters():
            self.should_retry = True
            if self.abandon_body():
                raise TraceError("the state that the loop changes does not settle")
            return False
        with override_mode(recording=True):
            self._close_loop(code, result)
        return True

    def abandon_body(self) -> bool:
        """Roll the program back. Return whether the loop cannot be native."""
        session, outputs = self.session, self.state.outputs.values()
        if self in session.native_loops:
            session.native_loops.pop()
            session.unreadable = self.unreadable_before
            self.loop.cancel()
        self.checkpoint.roll_back()
        has_grown = any(output.has_grown for output in outputs)
        for output in outputs:
            output.has_grown = False
        if (self.should_retry or has_grown) and self.pass_count < MAX_PASSES:
            return False
        session.frozen = self.frozen_before
        return True

    def _join_ends(self) -> Any:
        """Join every path through the body. Their payloads are the exit code and the result."""
        counts, ends = self.checkpoint.path_counts, self.ends
        for target in [self.statement.continues, *self.targets]:
            paths, target.paths = target.paths[counts[target] :], target.paths[: counts[target]]
            if paths and target in self.targets and target not in self.exits:
                self.exits.append(target)
            code = float(self.exits.index(target) + 1) if target in self.exits else RUNNING
            has_result = target is self.statement.scope.returns
            for path in paths:
                payload = Payloads((code, path.payload if has_result else ANY_VALUE))
                ends.append(path._replace(payload=payload))
        if self.checkpoint.has_exits():
            raise TraceError("an exception raised in it is caught outside it. Move `try` inside")
        return self.session.join(ends, self.statement.dead_variables)

    def _update_result(self, result: Any) -> bool:
        before = self.result_template
        if result is not ANY_VALUE:
            self.result_template = generalize(before or make_template(result), result)
        return self.result_template is before

    def _close_loop(self, code: Any, result: Any) -> None:
        session, loop = self.session, self.loop
        next_state = self.state.extract_state(is_initial=False)
        if self.is_counted and not self.exits and self._is_better_unrolled(next_state):
            raise TraceError("its iterations are independent")
        for offset, start in enumerate(self.initial):
            if offset in self.counter_steps:
                next_state[offset] = 0.0
            elif type(start) is int and self.can_unroll and self._may_grow(next_state[offset]):
                raise TraceError("an integer in it may grow past the range of a float")
        next_state += [code] * bool(self.exits)
        if self.result_template is not None:
            extract_numbers(self.result_template, result, next_state)
        output_templates, outputs = self.state.extract_outputs()
        condition = None if self.is_counted else ops.equal(code, RUNNING)
        if not self.is_counted and self.count is not None:
            condition = ops.logical_and(condition, loop.index + 1 < self.count)
        final_state, stacked = loop.close(next_state, outputs, condition)
        session.native_loops.pop()
        session.unreadable = self.unreadable_before
        self.checkpoint.close_region()
        code, result = self._write_state(
            SlotReader(final_state, self._evaluate_counters(self.count))
        )
        self.state.write_outputs(output_templates, stacked, self.count or 0)
        self._leave_loop(code, result)

    def _leave_loop(self, code: Any, result: Any) -> None:
        """Send each row to the exit that it took. The others have run out of items."""
        session = self.session
        exits = self.exits + [self.statement.exhausted] * (self.count is not None or not self.exits)
        for number, target in enumerate(exits, start=1):
            others = session.fork(code == number) if number < len(exits) else None
            target.paths.append(session.capture(None if target is not self.targets[-1] else result))
            if others is not None:
                session.resume(others)

    def _is_better_unrolled(self, next_state: list[Any]) -> bool:
        """Unrolled, a map or a sum becomes vector code, which beats a sequential loop."""
        if (self.count or 0) >= MIN_INDEPENDENT_ITERATIONS and not self.inputs.has_weights:
            return False
        _, outputs = self.state.extract_outputs()
        results = [x for x in (*next_state, *outputs) if isinstance(x, Value)]
        nodes = find_dependent_nodes(self.loop.state, results) if next_state and results else []
        return all(node.op in (ops.add, ops.subtract, ops.total) for node in nodes)

    def _find_counters(self) -> bool:
        """Find the plain ints to which each iteration adds a constant: they need no state."""
        if self.counter_steps or self.exits or not self.is_counted:
            return False
        next_state = self.state.extract_state(is_initial=False)
        for offset, (start, value) in enumerate(zip(self.initial, next_state)):
            if type(start) is int and getattr(value, "op", None) is ops.add:
                previous, step = value._inputs
                if previous is self.loop.state[offset] and type(step) is float and step % 1 == 0:
                    self.counter_steps[offset] = int(step)
        return bool(self.counter_steps)

    def _evaluate_counters(self, iterations: Any) -> dict[int, Any]:
        steps = self.counter_steps.items()
        return {offset: self.initial[offset] + step * iterations for offset, step in steps}

    # What the body reads.

    def get_position(self) -> Value:
        """The number of iterations before this one, including those that were unrolled."""
        position: Value = self.loop.index + self.statement.position
        return position

    def read_next_item(self, iterable: Any) -> Any:
        if isinstance(iterable, Zipped):
            return tuple(map(self.read_next_item, iterable.parts))
        if isinstance(iterable, range):
            return self.session.mark_integer(iterable.start + iterable.step * self.get_position())
        return self._read_items(iterable, self.statement.position + np.arange(self.count or 0))

    def read_item(self, sequence: Any, index: Value) -> Any:
        """`sequence[index]` if `index` is computed from the loop's counter, else NotImplemented."""
        if len(sequence) <= MAX_SMALL_TABLE:
            return NotImplemented
        indices = evaluate_index(index, self.loop.index, self.count) if self.count else None
        if indices is None or np.any(indices % 1):
            self.check_stored_index(index)
            return NotImplemented
        count = len(sequence)
        is_valid = (-count <= indices) & (indices < count)
        if not is_valid.all():
            is_invalid = (index < -count) | (index >= count)
            raise_if(is_invalid, IndexError(f"index out of range for {count} items"))
        return self._read_items(sequence, np.where(is_valid, indices % count, 0).astype(int))

    def _read_items(self, sequence: Any, indices: Any) -> Any:
        self.reads_inputs = True
        if not self.is_counted:
            self.should_retry = True
            raise TraceError("the loop must be traced again, as a counted one")
        with override_mode(recording=True):
            return self.inputs.read_items(sequence, indices)

    def check_stored_index(self, index: Value) -> None:
        """A traced index searches the whole list in each iteration; a plain one does not."""
        if self.can_unroll and self._find_counter_ops(index) is not None:
            raise TraceError("it indexes a list by a counter")

    def is_exact(self, integer: Value) -> bool:
        """Whether `integer` is exact in any dtype. Refuse a product that Python would not round."""
        values = evaluate_index(integer, self.loop.index, self.count) if self.count else None
        if (
            values is None
            and self.can_unroll
            and ops.multiply in (self._find_counter_ops(integer) or ())
        ):
            raise TraceError("it multiplies integers, which may grow past the range of a float")
        return values is not None and bool(np.all(abs(values) < 2**24))

    def _is_index(self, number: Value) -> bool:
        return evaluate_index(number, self.loop.index, self.count or 1) is not None

    def _may_grow(self, number: Any) -> bool:
        """Whether Python computes `number` from several plain ints, or by multiplying one."""
        operations = self._find_counter_ops(number) if isinstance(number, Value) else None
        if not operations or ops.mod in operations or self._is_index(number):
            return False
        return operations != {ops.add} or float not in map(type, number._inputs)

    def _find_counter_ops(self, expression: Value) -> set[Any] | None:
        """The ops in `expression`, if Python would compute it from plain ints alone."""
        counters = {id(loop.loop.index) for loop in self.session.native_loops}
        counters |= {id(self.loop.state[k]) for k, x in enumerate(self.initial) if type(x) is int}
        nodes, operations = [expression], set()
        for node in nodes:
            if id(node) not in counters:
                if node.op not in INTEGER_OPS or len(nodes) > 64:
                    return None
                operations.add(node.op)
                nodes += [x for x in node._inputs if type(x) is not float]
        return operations
