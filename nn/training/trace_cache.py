"""Keep the traces of `predict` between calls, for as long as the model cannot have changed."""

from __future__ import annotations

from collections.abc import Hashable
from types import FunctionType, NoneType
from typing import Any

from autograd.extend import Guard
from nn.members import ModuleBase

MAX_TRACES = 64
_ATTRIBUTE = "_trace_cache"


class TraceCache:
    """One model's compiled functions. The model owns it, so both are garbage collected together."""

    __slots__ = ("_entries", "model")  # without a __dict__, guards do not watch its contents

    def __init__(self, model: Any) -> None:
        self.model, self._entries = model, dict[Hashable, tuple[Any, Guard]]()

    def get_function(self, key: Hashable) -> Any:
        """Return the function stored under `key`, or None if it is absent or stale."""
        entry = self._entries.get(key)
        return None if entry is None or entry[1].is_stale() else entry[0]

    def store_function(self, key: Hashable, function: Any) -> None:
        """Store a function that has just traced the model, unless a change could go unnoticed."""
        self._entries.pop(key, None)
        if (guard := Guard(self.model)).is_exhaustive:
            if len(self._entries) >= MAX_TRACES:
                self._entries.clear()
            self._entries[key] = function, guard

    def __reduce__(self) -> tuple[Any, ...]:
        return NoneType, ()  # a pickled or copied model starts without a cache


def get_trace_cache(model: Any) -> TraceCache | None:
    """Return the cache of a Module or a function. Other callables have none."""
    if not isinstance(model, ModuleBase | FunctionType):
        return None
    cache: TraceCache | None = vars(model).get(_ATTRIBUTE)
    if cache is None or cache.model is not model:  # copy.copy and functools.wraps share attributes
        cache = vars(model)[_ATTRIBUTE] = TraceCache(model)
    return cache
