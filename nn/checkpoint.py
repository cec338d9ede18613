"""Convert an optimiser's state to and from arrays and JSON, for checkpoints without pickle."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.extend import Array, Parameters
from nn.members import is_numeric_array
from nn.optimizers import Optimizer, check_optimizer
from nn.state_dict import iterate_state_entries

OPTIMIZER_PREFIX = "__optimizer__."
_EXPLICITLY_SAVED = {"param_groups", "parameters", "_states", "_is_active", "_shuffle_rng"}


def export_optimizer(optimizer: Optimizer, model: Any) -> tuple[dict[str, Array], dict[str, Any]]:
    """Return the arrays of `optimizer` by key, and its other state as JSON data."""
    layout = _describe_layout(optimizer, model)
    arrays = {f"state.{index}": state for index, state in enumerate(optimizer.states)}
    arrays |= {f"is_active.{index}": mask for index, mask in enumerate(optimizer._is_active)}
    attributes = {}  # the step count, the seed, and what a subclass has added
    for name, content in vars(optimizer).items():
        if name in _EXPLICITLY_SAVED:
            continue
        if is_numeric_array(content):
            arrays[f"attribute.{name}"] = content
        elif _is_json_data(content):
            attributes[name] = _convert_to_json(content)
        elif _holds_state(content):
            raise TypeError(
                f"the optimizer's attribute {name!r} cannot be saved. Keep such state in numbers, "
                "lists of numbers or NumPy arrays"
            )
    rng = optimizer._shuffle_rng
    details = {
        "layout": layout,
        "groups": [
            {name: _convert_to_json(x) for name, x in group.items() if name != "params"}
            for group in optimizer.param_groups
        ],
        "rng": rng and rng.bit_generator.state,
        "attributes": attributes,
    }
    return {OPTIMIZER_PREFIX + key: array for key, array in arrays.items()}, details


def plan_optimizer_import(
    optimizer: Optimizer, model: Any, tensors: dict[str, Array], details: dict[str, Any] | None
) -> Callable[[], None]:
    """Check a checkpoint against `optimizer`, and return the function that restores it."""
    layout = _describe_layout(optimizer, model)
    if details is None:
        raise ValueError("it holds no optimizer. Save with optimizer=..., or load without one")
    if (saved := details["layout"]) != layout:
        raise ValueError(
            f"it holds {saved['class']} with groups of {saved['sizes']} weights, and the optimizer "
            f"is {layout['class']} with {layout['sizes']}. Build the same optimizer, over the same "
            "weights in the same order. No weight has changed"
        )
    groups, prefix = range(len(optimizer.param_groups)), f"{OPTIMIZER_PREFIX}attribute."
    states = [tensors[f"{OPTIMIZER_PREFIX}state.{index}"].copy() for index in groups]
    masks = [tensors[f"{OPTIMIZER_PREFIX}is_active.{index}"].copy() for index in groups]
    arrays = {k.removeprefix(prefix): x.copy() for k, x in tensors.items() if k.startswith(prefix)}
    rng = None
    if details["rng"] is not None:
        rng = np.random.default_rng()
        rng.bit_generator.state = details["rng"]

    def restore() -> None:
        for group, settings in zip(optimizer.param_groups, details["groups"]):
            _update_from_json(group, settings)
        _update_from_json(vars(optimizer), details["attributes"] | arrays)
        optimizer._states, optimizer._is_active, optimizer._shuffle_rng = states, masks, rng

    return restore


def _describe_layout(optimizer: Optimizer, model: Any) -> dict[str, Any]:
    """Identify the optimiser's class, and which of the model's weights each group holds."""
    check_optimizer(optimizer)
    entries = sorted((x for x in iterate_state_entries(model) if x.is_weight), key=lambda x: x.key)
    weights = Parameters(entry.member for entry in entries)
    indices = np.concatenate(weights.find_indices(optimizer.parameters.parts))
    if missing_count := int((indices < 0).sum()):
        raise ValueError(
            f"{missing_count:,} of the optimizer's weights are not in the model. Build it from "
            "this model's parameters(), or pass a dict of everything that it trains as the model"
        )
    return {
        "class": type(optimizer).__name__,
        "sizes": [len(group["params"]) for group in optimizer.param_groups],
        "order": hashlib.sha256(indices.astype("<i8").tobytes()).hexdigest(),
    }


def _is_json_data(content: Any) -> bool:
    if isinstance(content, list | tuple):
        return all(map(_is_json_data, content))
    if isinstance(content, dict):
        return all(isinstance(key, str) and _is_json_data(x) for key, x in content.items())
    return isinstance(content, int | float | str | np.number | np.bool_ | None)


def _holds_state(content: Any) -> bool:
    """Whether `content` holds numbers or a generator, and not just references to weights."""
    if isinstance(content, dict | list | tuple):
        return any(map(_holds_state, content.values() if isinstance(content, dict) else content))
    return is_numeric_array(content) or isinstance(content, int | float | np.random.Generator)


def _convert_to_json(content: Any) -> Any:
    return json.loads(json.dumps(content, default=lambda number: number.tolist()))


def _update_from_json(target: dict[str, Any], saved: dict[str, Any]) -> None:
    for name, content in saved.items():  # JSON has no tuples
        target[name] = tuple(content) if isinstance(target.get(name), tuple) else content
