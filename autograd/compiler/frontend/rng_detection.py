"""Notice random samples, clock readings and the like, which a trace would freeze."""

from __future__ import annotations

import pickle
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from autograd.compiler.frontend.dependencies import Dependencies

_RNG_TYPES = (random.Random, np.random.Generator, np.random.RandomState)
_RNG_CONSTRUCTORS = {"default_rng", "Generator", "RandomState", "Random", "SystemRandom"}
_VOLATILE_NAMES = {"time", "time_ns", "perf_counter", "monotonic", "now", "urandom", "uuid4"}


class RngStates:
    """The states of the global generators, and of those that a function can reach."""

    def __init__(self, dependencies: Dependencies) -> None:
        reachable = [x for x in dependencies.objects.values() if isinstance(x, _RNG_TYPES)]
        self.rngs = [
            random,
            np.random,
            *(x for x in reachable if type(x) is not random.SystemRandom),
        ]
        self.states = list(map(_get_state, self.rngs))

    def have_changed(self) -> bool:
        return self.states != list(map(_get_state, self.rngs))


def has_hidden_state(dependencies: Dependencies) -> bool:
    """Whether the code may read state that only a comparison of two traces would reveal."""
    names = dependencies.attribute_names | dependencies.variable_names
    objects = dependencies.objects.values()
    if "next" in names and any(isinstance(x, Iterator) for x in objects):
        return True
    has_system_rng = any(type(x) is random.SystemRandom for x in objects)
    return has_system_rng or not names.isdisjoint(_RNG_CONSTRUCTORS | _VOLATILE_NAMES)


def _get_state(rng: Any) -> Any:
    if hasattr(rng, "getstate"):
        return rng.getstate()
    state = rng.get_state(legacy=False) if hasattr(rng, "get_state") else rng.bit_generator.state
    return pickle.dumps(state)
