"""Trace a function until one trace is known to stand for all of its calls."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Sequence
from typing import Any

from autograd.batch.tables import Feed
from autograd.compiler.frontend.rewriter.functions import lacks_source
from autograd.compiler.frontend.rewriter.runtime.loops import LOOP_POLICY, LoopPolicy
from autograd.compiler.frontend.rng_detection import RngStates, has_hidden_state
from autograd.compiler.frontend.side_effects import (
    StateSnapshot,
    check_changes,
    make_state_error,
    summarize_trace,
    uses_earlier_trace,
)
from autograd.compiler.frontend.tracer import TracedFeed, trace_once
from autograd.core.errors import TraceError
from autograd.core.value import Value
from autograd.functional.random import make_rng_trace_error

TracedFunction = Callable[[Any], Sequence[Value]]
Trace = tuple[Sequence[Value], TracedFeed]
MAX_RNG_RETRIES = 3  # a change of state during one trace may be another thread's sample


def trace(function: TracedFunction, feed: Feed) -> Trace:
    """The result of `function(feed)` as traced Values, and the feed's traced form."""
    initial, policy = StateSnapshot(function), LoopPolicy()
    token = LOOP_POLICY.set(policy)
    try:
        for _ in range(MAX_RNG_RETRIES):
            rng_states = RngStates(initial.dependencies)
            result = _trace_or_unroll(function, feed, initial, policy)
            if not rng_states.have_changed():
                _check_repeatable(function, feed, initial, result)
                return result
            initial.restore()
        raise make_rng_trace_error()
    except TraceError as error:
        initial.restore()  # which may hold traced Values by now
        _note_missing_source(error)
        raise
    finally:
        LOOP_POLICY.reset(token)


def _trace_or_unroll(
    function: TracedFunction, feed: Feed, initial: StateSnapshot, policy: LoopPolicy
) -> Trace:
    try:
        return trace_once(function, feed)
    except (TypeError, AttributeError, NameError):  # a TraceError is a TypeError
        if policy.prefers_unrolling or not policy.has_native_loops:
            raise
    policy.prefers_unrolling = True
    initial.restore()
    return trace_once(function, feed)


def _check_repeatable(
    function: TracedFunction, feed: Feed, initial: StateSnapshot, first: Trace
) -> None:
    changes = initial.find_changes()
    if not changes and not has_hidden_state(initial.dependencies):
        return
    after_first = StateSnapshot(function)
    second = trace_once(function, feed)
    serials = range(first[1].trace.start, second[1].trace.start)
    check_changes(after_first.find_changes(), initial.dependencies.functions, serials)
    if uses_earlier_trace(_get_roots(second), serials) or _summarize(first) != _summarize(second):
        raise make_state_error(changes) if changes else make_rng_trace_error()
    after_first.restore()  # side effects happen once


def _get_roots(result: Trace) -> list[Value]:
    values, feed = result
    return [*values, *(check.condition for check in feed.trace.requirements)]


def _summarize(result: Trace) -> list[Any]:
    return summarize_trace(_get_roots(result), result[1].trace.start)


def _note_missing_source(error: TraceError) -> None:
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if lacks_source(code := frame.f_code):
            error.add_note(
                f"The source of {code.co_name} was not found in {code.co_filename}, or has changed "
                "since it was loaded, so its branches, loops and lookups cannot be compiled. "
                "Define it in a file, in a notebook or in the REPL of Python 3.13 or later"
            )
            return
