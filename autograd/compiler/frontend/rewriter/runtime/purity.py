"""Trace code on trial, and keep it only if it has no side effect."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autograd.compiler.frontend.rewriter.runtime.exceptions import Barrier
from autograd.compiler.frontend.rewriter.runtime.session import Checkpoint, get_session


def trace_if_pure(function: Callable[[], Any]) -> Any | None:
    """Return `function()`. If it raises or changes existing state, undo that and return None."""
    session = get_session()
    checkpoint = Checkpoint(session)
    checkpoint.open_region(session.trace.predicate)
    try:
        with Barrier("the step of scan", may_suppress=False):
            result = function()
    except Exception:
        result = None
    if result is None or checkpoint.has_writes() or session.trace.error is not checkpoint.error:
        checkpoint.roll_back()
        return None
    checkpoint.close_region()
    return result
