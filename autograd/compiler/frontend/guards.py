"""Notice when something that a function can reach has changed, so that its trace is stale.

Tracing freezes all that a function finds through its closure, its globals or an attribute.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from itertools import chain
from operator import call, is_
from types import FunctionType
from typing import Any

import numpy as np

from autograd.compiler.frontend.dependencies import Dependencies
from autograd.compiler.frontend.locations import Contents, Location, NamespaceEntry, Variable
from autograd.compiler.frontend.rewriter.functions import lacks_source
from autograd.compiler.frontend.rewriter.syntax.source import iterate_code
from autograd.core.operators import OperatorMixin

_SENTINEL = (object(),)  # between two collections, so that no item can cross unnoticed
MIN_DATA_LIST_LENGTH = 65


class Guard:
    """Watches all that `function` can reach. It is checked at each call, so its loops run in C.

    >>> scale = [2.0]
    >>> guard = Guard(lambda x, scale=scale: x * scale[0])
    >>> scale[0] = 3.0
    >>> guard.is_stale()
    True
    """

    def __init__(self, function: Any) -> None:
        dependencies = Dependencies(function)
        self.is_exhaustive = not dependencies.may_read_external_state()
        self._readers: list[Callable[[], Any]] = []  # each reads one variable or attribute
        self._views: list[Iterable[Any]] = []  # of whole collections
        self._data_lists: list[tuple[list[Any], list[Any]]] = []
        fingerprints = dependencies.fingerprints
        for location, _ in dependencies.locations:
            if isinstance(location.owner, np.ndarray):
                fingerprints.append(location.owner.tobytes)
            else:
                self._watch(location)
        self._items = list(chain(map(call, self._readers), *self._views))
        if any(map(_may_freeze_gradient, dependencies.functions)):
            values = [x for x in chain(self._items, dependencies.objects.values()) if _has_grad(x)]
            fingerprints.append(lambda: [np.asarray(x.grad).tobytes() for x in values])
        self._fingerprints = [(compute, compute()) for compute in fingerprints]

    def _watch(self, location: Location) -> None:
        owner = location.owner
        if isinstance(location, Variable):
            self._readers.append(functools.partial(getattr, owner, "cell_contents"))
        elif isinstance(location, NamespaceEntry):
            self._readers.append(functools.partial(owner.get, location.name))
        elif not isinstance(location, Contents):
            self._readers.append(functools.partial(getattr, owner, location.name, None))
        elif isinstance(owner, dict):
            self._views += [owner.keys(), _SENTINEL, owner.values(), _SENTINEL]
        elif _is_data_list(owner):
            self._data_lists.append((owner, owner.copy()))
        else:
            self._views += [owner, _SENTINEL]

    def is_stale(self) -> bool:
        try:
            # Each view ends in a sentinel, so a change of length shows as a different item.
            if not all(map(is_, chain(map(call, self._readers), *self._views), self._items)):
                return True
            for compute, expected in self._fingerprints:
                if compute() != expected:
                    return True
            for items, expected in self._data_lists:  # == would take a Value for its number
                if items != expected or items[0] is not expected[0]:
                    return True
        except ValueError:  # a variable was deleted, or an array has replaced a number
            return True
        return False

    def __repr__(self) -> str:
        return f"Guard({len(self._items):,} items)"


def _may_freeze_gradient(function: FunctionType) -> bool:
    """Rewritten code raises when it reads `.grad`. Code without source cannot."""
    code = function.__code__
    return lacks_source(code) and any("grad" in inner.co_names for inner in iterate_code(code))


def _has_grad(item: Any) -> bool:
    return isinstance(item, OperatorMixin) and hasattr(item, "grad")


def _is_data_list(items: Any) -> bool:
    """Whether `items` is a long list of plain data, which == compares ten times as fast."""
    is_long = type(items) is list and len(items) >= MIN_DATA_LIST_LENGTH
    return is_long and {float, int, tuple}.issuperset(map(type, items))
