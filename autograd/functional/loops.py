"""Trace a loop's body once, so that it compiles to a native loop of any length."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from autograd.core import ops
from autograd.core.context import MODE, override_mode
from autograd.core.errors import DataError, TraceError
from autograd.core.value import Value, as_value
from autograd.core.vector import Vector, as_vector, flatten_with_shape
from autograd.functional.checks import RuntimeCheck
from autograd.functional.fixed_point import FixedPointNode
from autograd.functional.loop_nodes import (
    LoopDefinition,
    ResultKind,
    SequenceBinding,
    StateBinding,
    create_placeholder,
)

# A gradient stores the state of each iteration. Running a loop as segments within an outer loop
# stores only the state before each segment, and one segment's at a time.
WHILE_SEGMENT = 1000  # iterations, and also segments
MAX_ITERATIONS = WHILE_SEGMENT**2
MAX_UNSEGMENTED_HISTORY = 2**20  # numbers in each row


class UnsupportedLoopError(TraceError):
    """The body needs other rows, so it cannot run inside a tile. The caller may unroll the loop."""

    def __init__(self, message: str) -> None:
        TypeError.__init__(self, message)  # unlike other TraceErrors, it may be handled


class TracedLoop:
    """An open loop: what is traced until `close` is its body, which runs `length` times.

    With no `length` it is a `while` loop, in which each row runs until its condition is false.
    Rows where `active` is false run no iteration. `location` names the loop in errors.
    """

    def __init__(
        self, initial: Any, length: int | None, active: Any = True, location: str = ""
    ) -> None:
        trace = MODE.get().trace
        assert trace is not None and (length is None or length > 0)
        self._trace, self._length, self._active, self._location = trace, length, active, location
        self._counter = create_placeholder(1)
        self._states: list[tuple[Vector, Vector]] = []  # each placeholder, and its initial value
        self._sequences: list[SequenceBinding] = []
        self.state = self.add_state(initial)
        self.index, self._segment_start = self._counter[0], None
        if length is None or length * len(self.state) > MAX_UNSEGMENTED_HISTORY:
            self._segment_start = create_placeholder(1, self._counter)
            self.index += self._segment_start[0]
        self._is_active = create_placeholder(1, self._counter)
        self.is_active = True if length else self._is_active[0]
        self._check_count, self._depth = len(trace.requirements), len(trace.loop_counters)
        trace.loop_counters.append(self.index)

    def add_state(self, initial: Any) -> Vector:
        """Add state variables, and return their values in the current iteration."""
        vector = as_vector(initial)
        if not len(vector):
            return vector
        self._states.append((create_placeholder(len(vector), self._counter), vector))
        return self._states[-1][0]

    def read(self, rows: Any) -> Vector:
        """This iteration's slice of `rows`, which holds `length` slices: flat, or as its rows."""
        slices = rows if isinstance(rows, Vector) else flatten_with_shape(rows)[0]
        assert self._length and len(slices) % self._length == 0
        if not len(slices):
            return slices
        placeholder = create_placeholder(len(slices) // self._length, self._counter)
        self._sequences.append(SequenceBinding(placeholder, slices))
        return placeholder

    def cancel(self) -> None:
        """Discard the body, and its checks."""
        del self._trace.requirements[self._check_count :]
        del self._trace.loop_counters[self._depth :]

    def close(
        self, next_state: Any, outputs: Any = (), condition: Any = None
    ) -> tuple[Vector, Vector]:
        """Return the final state, and the `outputs` of all iterations, concatenated.

        Only a `while` loop has a `condition` for the next iteration, and it has no `outputs`.
        """
        final, (stacked,) = self.close_with_outputs(next_state, [as_vector(outputs)], condition)
        return final, stacked

    def close_with_outputs(
        self, next_state: Any, outputs: Sequence[Vector], condition: Any = None
    ) -> tuple[Vector, list[Vector]]:
        """As `close`, for several outputs that are concatenated separately."""
        checks = self._trace.requirements[self._check_count :]
        self.cancel()
        next_state, states, start = as_vector(next_state), [], 0
        for placeholder, initial in self._states:
            next_value = next_state[start : (start := start + len(initial))]
            states.append(StateBinding(placeholder, initial, next_value))
        assert start == len(next_state) and (condition is None) != (self._length is None)
        with override_mode(recording=True):
            failure = [self._record_first_failure(checks)] if checks else []
            if self._length is None:
                assert not any(map(len, outputs))
                if checks:
                    condition = ops.logical_and(condition, ops.equal(failure[0].next_value[0], 0.0))
                states = self._mask_finished_rows([*states, *failure], condition)
            else:
                states += failure
        loop = LoopDefinition(self._counter, self._length or WHILE_SEGMENT, states, self._sequences)
        loop.outputs = [output for output in outputs if len(output)]
        _check_stays_within_rows(loop, self._location)

        if self._length is None:
            is_active, *finals = self._run_while(loop)
        else:
            loop, finals = self._run_counted(loop)
        if checks:
            self._append_checks(checks, finals[len(self._states)])
        if self._length is None:
            self._append_limit_check(is_active[0])
        final = Vector.concatenate(finals[: len(self._states)] or [Vector()])
        if self._length and self._active is not True and len(final):
            initial = Vector.concatenate([initial for _, initial in self._states])
            final = ops.where(self._active, final, initial)
        stacks = iter(loop.get_results(ResultKind.OUTPUTS))
        return final, [next(stacks) if len(output) else output for output in outputs]

    def _record_first_failure(self, checks: Sequence[RuntimeCheck]) -> StateBinding:
        """A state of two numbers: which check failed first, from 1, and its value."""
        failure = create_placeholder(2, self._counter)
        number: Any = 0.0
        value: Any = 0.0
        for check_number, check in reversed(list(enumerate(checks, 1))):
            number = ops.where(check.condition, number, float(check_number))
            value = ops.where(check.condition, value, check.value)
        next_value = ops.where(failure[0], failure, Vector([number, value])).detach()
        return StateBinding(failure, Vector([0.0, 0.0]), next_value)

    def _append_checks(self, checks: Sequence[RuntimeCheck], failure: Vector) -> None:
        for number, check in enumerate(checks, 1):
            has_passed = ops.logical_not(ops.equal(failure[0], float(number)))
            if self._active is not True:
                has_passed = ops.where(self._active, has_passed, 1.0)
            self._trace.requirements.append(check._replace(condition=has_passed, value=failure[1]))

    def _append_limit_check(self, is_active: Value) -> None:
        message = (
            f"the loop{self._location and ' at '}{self._location} did not end within the limit of "
            f"{MAX_ITERATIONS:,} iterations. Check its condition, or use a `for` loop, which has "
            "no limit"
        )
        self._trace.requirements.append(
            RuntimeCheck(
                as_value(ops.logical_not(is_active)),
                is_active,
                lambda _, axis, row: DataError(message, axis, row),
            )
        )

    def _mask_finished_rows(self, states: list[StateBinding], condition: Any) -> list[StateBinding]:
        """Prepend the state that says whether a row is active. Other rows keep their state."""
        is_active = self._is_active[0]
        initial, next_value = (
            ops.where(self._active, 1.0, 0.0),
            ops.logical_and(is_active, condition),
        )
        return [
            StateBinding(self._is_active, as_vector(initial), as_vector(next_value)),
            *[
                state._replace(next_value=ops.where(is_active, state.next_value, state.placeholder))
                for state in states
            ],
        ]

    def _run_while(self, loop: LoopDefinition) -> list[Vector]:
        initials = [state.initial for state in loop.states]
        return self._run_segments(replace(loop, has_condition=True), WHILE_SEGMENT, initials, 0)

    def _run_counted(self, loop: LoopDefinition) -> tuple[LoopDefinition, list[Vector]]:
        if self._segment_start is None:
            return loop, loop.get_results(ResultKind.FINAL_STATES)
        if loop.sequences or loop.outputs:  # whose size already grows with the length
            start = StateBinding(self._segment_start, Vector([0.0]), self._segment_start)
            loop = replace(loop, states=[*loop.states, start])
            return loop, loop.get_results(ResultKind.FINAL_STATES)
        size = 1 << loop.length.bit_length() // 2
        segment_count, remainder = divmod(loop.length, size)
        states = [state.initial for state in loop.states]
        states = self._run_segments(replace(loop, length=size), segment_count, states, 0)
        if remainder:
            start_index = loop.length - remainder
            states = self._run_segments(replace(loop, length=remainder), 1, states, start_index)
        return loop, states

    def _run_segments(
        self, segment: LoopDefinition, count: int, initials: list[Vector], start_index: int
    ) -> list[Vector]:
        """Run `segment` `count` times in an outer loop. Return the final states."""
        assert self._segment_start is not None
        counter, *placeholders = [
            create_placeholder(len(x), self._counter) for x in (self._counter, *initials)
        ]
        inner_states = [x._replace(initial=y) for x, y in zip(segment.states, placeholders)]
        with override_mode(recording=True):
            finals = replace(segment, states=inner_states).get_results(ResultKind.FINAL_STATES)
            next_start = self._segment_start + float(segment.length)
        states = list(map(StateBinding, placeholders, initials, finals))
        states.append(StateBinding(self._segment_start, Vector([start_index]), next_start))
        outer = LoopDefinition(counter, count, states)
        outer.has_condition = outer.length_is_limit = segment.has_condition
        return outer.get_results(ResultKind.FINAL_STATES)[:-1]


def _check_stays_within_rows(loop: LoopDefinition, location: str) -> None:
    for node in loop.body_nodes:
        if isinstance(node, FixedPointNode) or hasattr(node, "input_axis"):
            raise UnsupportedLoopError(
                f"the loop{location and ' at '}{location} contains fixed_point, message passing or "
                "a mean over rows, so its iteration count cannot depend on the data. Use a `for` "
                "loop with a fixed count, or run eagerly (compiled=False)"
            )
