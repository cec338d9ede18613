"""Convert between a model and its state dict: arrays under PyTorch's keys and shapes."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from autograd import ParameterArray, Value, Vector
from autograd.extend import Array, Parameters, defer_sigint
from nn.members import (
    MemberPath,
    ModuleBase,
    Shape,
    format_path,
    get_attributes,
    iterate_members,
    unwrap_callable,
)

MAX_REPORTED_MISMATCHES = 5


class StateDict(dict[str, Array]):
    """Arrays by key. `array_paths` locates the entries that are plain NumPy attributes.

    With those paths, loading can restore an attribute that a newly built model does not have yet.
    """

    array_paths: Mapping[str, MemberPath] = {}


class StateEntry(NamedTuple):
    key: str
    shape: Shape
    member: Any  # a ParameterArray, a Vector, a Value, a NumPy array or a float
    path: MemberPath

    @property
    def is_weight(self) -> bool:
        return isinstance(self.member, ParameterArray | Vector | Value)

    @property
    def data(self) -> Array:
        return np.asarray(self.member.data if self.is_weight else self.member)


def iterate_state_entries(
    root: Any, ancestors: tuple[int, ...] = (), unwrap: bool = True
) -> Iterator[StateEntry]:
    """Yield the entries of a module or a container. Each enclosing module may rename them."""
    if isinstance(root, ModuleBase):
        scalars = {name: getattr(root, name) for name in root._saved_scalars}
        entries = [StateEntry(k, (), x, (k,)) for k, x in scalars.items() if isinstance(x, float)]
        entries += iterate_state_entries(vars(root), (*ancestors, id(root)), unwrap)
        for key, shape, member, path in entries:
            yield StateEntry(*root.saved_as(key, shape), member, path)
        return
    for path, member in iterate_members(root, (), ancestors, unwrap):
        if isinstance(member, ModuleBase):
            for entry in iterate_state_entries(member, ancestors, unwrap):
                yield entry._replace(key=format_path(*path, entry.key), path=path + entry.path)
        else:
            entry = StateEntry(format_path(*path) or "weight", (), member, path)
            yield entry._replace(shape=entry.data.shape)


def export_state(model: Any) -> StateDict:
    """Return a copy of the weights, buffers and NumPy attributes of `model`."""
    entries = list(iterate_state_entries(model))
    state = StateDict({x.key: np.array(x.data, order="C").reshape(x.shape) for x in entries})
    state.array_paths = {x.key: x.path for x in entries if isinstance(x.member, np.ndarray)}
    return state


def import_state(model: Any, state: Mapping[str, Any]) -> None:
    """Copy `state` into `model`. On a mismatch, raise ValueError and change nothing."""
    entries = list(iterate_state_entries(model))
    arrays = {key: _convert_to_array(key, numbers) for key, numbers in state.items()}
    array_paths = getattr(state, "array_paths", {})
    _fill_in_tied_entries(entries, arrays)
    mismatches = list(_find_weight_mismatches([x for x in entries if x.is_weight], arrays))
    writes: list[Callable[[], None]] = []
    entries_by_key = {entry.key: entry for entry in entries}
    for key in [*array_paths, *(key for key in arrays if key not in array_paths)]:
        entry = entries_by_key.get(key)
        if key not in arrays:
            continue
        if entry and entry.is_weight:
            writes.append(partial(_write_weights, entry.member, arrays[key]))
        elif write := _plan_attribute_write(model, entry, array_paths.get(key), arrays[key]):
            writes.append(write)
        elif entry:
            mismatches.append(f"{key!r} cannot be overwritten with shape {arrays[key].shape}")
        else:
            mismatches.append(f"the model has no {key!r}")
    if mismatches:
        hidden_count = len(mismatches) - MAX_REPORTED_MISMATCHES
        raise ValueError(
            f"these weights are not for this {type(model).__name__}: "
            + "; ".join(mismatches[:MAX_REPORTED_MISMATCHES])
            + (f"; and {hidden_count} more" if hidden_count > 0 else "")
            + ". Build the model as it was when they were saved. No weight has changed"
        )
    if absent := [
        x.key for x in entries if isinstance(x.member, np.ndarray) and x.key not in arrays
    ]:
        warn_about_absent_entries(absent)
    with defer_sigint():
        for write in writes:
            write()


def warn_about_absent_entries(keys: list[str]) -> None:
    warnings.warn(
        f"the saved state has no {keys!r:.200}, so the model keeps its own values for them",
        stacklevel=4,
    )


def _write_weights(member: Any, array: Array) -> None:
    Parameters([member]).data = array.astype(float).reshape(-1)


def _plan_attribute_write(
    model: Any, entry: StateEntry | None, path: MemberPath | None, array: Array
) -> Callable[[], None] | None:
    """Return a function that stores `array` as a plain attribute, or None if that is impossible."""
    if entry is not None and isinstance(entry.member, float):
        return _make_setter(model, entry.path, float(array.item())) if array.size == 1 else None
    if entry is not None and array.shape == entry.shape:
        array = array.reshape(entry.member.shape)
        if np.array_equal(array, entry.member):
            return lambda: None
        if entry.member.flags.writeable and np.can_cast(array.dtype, entry.member.dtype):
            return partial(np.copyto, entry.member, array)  # in place, so that aliases see it
        path = entry.path
    return None if path is None else _make_setter(model, path, array.copy())


def _make_setter(model: Any, path: MemberPath, content: Any) -> Callable[[], None] | None:
    """Return a function that stores `content` at `path`, unless something else is there."""
    container, (*parents, name) = model, path
    for component in parents:
        container = unwrap_callable(_get_children(container).get(component))
    children = _get_children(container)
    if not isinstance(children.get(name), np.ndarray | float | None):
        return None
    if isinstance(container, list) and isinstance(name, int):  # this appends if `name` is the end
        return partial(container.__setitem__, slice(name, name + 1), [content])
    if isinstance(container, dict):
        return partial(container.__setitem__, name, content)
    if children and hasattr(container, "__dict__") and not isinstance(container, partial):
        return partial(vars(container).__setitem__, name, content)
    return None


def _get_children(container: Any) -> Mapping[Any, Any]:
    if isinstance(container, ModuleBase):
        return vars(container)
    is_sequence = isinstance(container, list | tuple)
    return dict(enumerate(container)) if is_sequence else get_attributes(container)


def _convert_to_array(key: str, numbers: Any) -> Array:
    if hasattr(numbers, "requires_grad"):  # a PyTorch tensor, of any dtype and on any device
        numbers = numbers.tolist()
    array = np.asarray(numbers)
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{key!r} holds {array.dtype}, not real numbers. No weight has changed")
    return array


def get_identity(entry: StateEntry) -> Any:
    """Return a key that is equal for the entries of tied weights."""
    return tuple(map(id, entry.member)) if isinstance(entry.member, Vector) else id(entry.member)


def _fill_in_tied_entries(entries: list[StateEntry], arrays: dict[str, Array]) -> None:
    """PyTorch's `save_model` stores tied weights under only one of their keys."""
    entries = [entry for entry in entries if not isinstance(entry.member, float)]
    stored = {get_identity(entry): arrays[entry.key] for entry in entries if entry.key in arrays}
    for entry in entries:
        array = stored.get(get_identity(entry))
        if array is not None and array.size == entry.data.size:
            arrays.setdefault(entry.key, array.reshape(entry.shape))


def _find_weight_mismatches(entries: list[StateEntry], arrays: dict[str, Array]) -> Iterator[str]:
    first_keys: dict[Any, str] = {}
    for entry in entries:
        key = entry.key
        if key not in arrays:
            yield f"{key!r} is missing"
        elif arrays[key].shape != entry.shape:
            yield f"{key!r} has shape {arrays[key].shape}, not {entry.shape}"
        else:
            tied_key = first_keys.setdefault(get_identity(entry), key)
            if not np.array_equal(arrays[key].ravel(), arrays[tied_key].ravel(), equal_nan=True):
                yield f"{tied_key!r} and {key!r} differ, but the model shares them"
