"""Weights and checkpoints on disk, as safetensors files that PyTorch reads and writes too."""

from __future__ import annotations

import hashlib
import json
import os
import secrets
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from autograd import Value, Vector
from autograd.extend import Array, Parameters, defer_sigint
from nn.checkpoint import OPTIMIZER_PREFIX, export_optimizer, plan_optimizer_import
from nn.columns import get_column_names, record_column_names
from nn.members import is_weight, unwrap_callable
from nn.module import Module
from nn.optimizers import Optimizer
from nn.state_dict import (
    StateDict,
    export_state,
    get_identity,
    import_state,
    iterate_state_entries,
    warn_about_absent_entries,
)

FORMAT_KEY, FORMAT_VERSION = "glassgrad_format", "1"
CHECKSUM_KEY = "glassgrad_sha256"
DETAILS_KEY = "glassgrad_details"  # JSON: array paths, column names and the optimiser's settings


def save(model: Any, path: str | os.PathLike[str], optimizer: Optimizer | None = None) -> None:
    """Write the state of a Module, or of a dict or a list of Values, and of its `optimizer`.

    The write is atomic: if it fails, an existing file at `path` is unchanged.

    >>> import nn, tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     save(nn.Linear(2, 1), f"{directory}/line.safetensors")
    ...     os.listdir(directory)
    ['line.safetensors']
    """
    import safetensors.numpy

    model = _validate_model("save", model)
    state = model.state_dict() if isinstance(model, Module) else export_state(model)
    details = {"array_paths": getattr(state, "array_paths", {}), "columns": get_column_names(model)}
    tensors = dict(state)
    if optimizer is not None:
        optimizer_tensors, details["optimizer"] = export_optimizer(optimizer, model)
        tensors |= optimizer_tensors
    tensors = {key: np.require(x, x.dtype.newbyteorder("<"), "C") for key, x in tensors.items()}
    metadata = {FORMAT_KEY: FORMAT_VERSION, DETAILS_KEY: json.dumps(details, default=str)}
    metadata[CHECKSUM_KEY] = _compute_checksum(tensors, metadata[DETAILS_KEY])
    _write_atomically(Path(path), safetensors.numpy.save(tensors, metadata))


def load(model: Any, path: str | os.PathLike[str], optimizer: Optimizer | None = None) -> None:
    """Read a file into `model` and `optimizer`. A damaged or mismatched file changes neither.

    >>> import nn, tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     save(nn.Linear(2, 1), f"{directory}/line.safetensors")
    ...     load(nn.Linear(3, 1), f"{directory}/line.safetensors")
    Traceback (most recent call last):
    ValueError: cannot load ...line.safetensors: ... 'weight' has shape (1, 2), not (1, 3)...
    """
    model = _validate_model("load", model)
    try:
        tensors, metadata = _read_file(Path(path))
        details = json.loads(metadata.get(DETAILS_KEY, "{}"))
        state = StateDict({k: x for k, x in tensors.items() if not k.startswith(OPTIMIZER_PREFIX)})
        state.array_paths = details.get("array_paths", {})
        if FORMAT_KEY in metadata and CHECKSUM_KEY not in metadata:
            _fill_in_wrapped_members(model, state)
        import_optimizer = optimizer and plan_optimizer_import(
            optimizer, model, tensors, details.get("optimizer")
        )
        with defer_sigint():
            if isinstance(model, Module):
                model.load_state_dict(state)
            else:
                import_state(model, state)
            if import_optimizer:
                import_optimizer()
            saved_columns = details.get("columns", {})
            for input_name in get_column_names(model) | saved_columns:
                record_column_names(model, saved_columns.get(input_name, []), input_name)
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from None


def _validate_model(function_name: str, model: Any) -> Any:
    model = unwrap_callable(model)
    if isinstance(model, Parameters):
        model = model.parts
    if not isinstance(model, Module):
        _check_only_weights(model)
        if not any(entry.is_weight for entry in iterate_state_entries(model)):
            raise TypeError(
                f"{function_name}(model, path) takes an nn.Module first, or a dict or a list of "
                f"Values, not {model!r:.60}"
            )
    return model


def _check_only_weights(container: Any) -> None:
    """Raise TypeError for a computed Value, which a state dict would silently leave out."""
    if isinstance(container, Value) and not is_weight(container):
        raise TypeError(
            f"{container!r} was computed from other Values, so it is not a weight. Update weights "
            "through their .data, or pass Value(v.data)"
        )
    if isinstance(container, dict | list | tuple | Vector):
        for child in container.values() if isinstance(container, dict) else container:
            _check_only_weights(child)


def _fill_in_wrapped_members(model: Any, state: StateDict) -> None:
    """Files without a checksum do not hold the weights inside a `jit` or a dataclass."""
    required = {entry.key for entry in iterate_state_entries(model, unwrap=False)}
    weights = [entry for entry in iterate_state_entries(model) if entry.is_weight]
    stored = {get_identity(entry) for entry in weights if entry.key in state}
    absent = [x for x in weights if x.key not in required and get_identity(x) not in stored]
    if absent:
        warn_about_absent_entries([entry.key for entry in absent])
        state.update({entry.key: entry.data.reshape(entry.shape) for entry in absent})


def _compute_checksum(tensors: dict[str, Array], details: str) -> str:
    digest = hashlib.sha256(details.encode())
    for key, array in sorted(tensors.items()):
        digest.update(json.dumps([key, array.dtype.name, array.shape]).encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _read_file(path: Path) -> tuple[dict[str, Array], dict[str, str]]:
    """Return the tensors and the metadata of a file, after checking its version and checksum."""
    from safetensors import SafetensorError, safe_open

    path.open("rb").close()  # Python's errors name the file and the cause; safetensors' do not
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}  # PyTorch's files may have none
            if (version := metadata.get(FORMAT_KEY, FORMAT_VERSION)) != FORMAT_VERSION:
                raise ValueError(
                    f"it is in format {version!r}, and this glassgrad reads {FORMAT_VERSION!r}. "
                    "Upgrade glassgrad"
                )
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 (no dict)
    except SafetensorError as error:
        raise ValueError(
            f"it is truncated, damaged or not a safetensors file ({error}). No weight has changed"
        ) from None
    except (TypeError, AttributeError) as error:  # a dtype that NumPy lacks, such as bfloat16
        raise ValueError(f"{error}. Save it as float32 or float64") from None
    if (CHECKSUM_KEY in metadata or DETAILS_KEY in metadata) and metadata.get(
        CHECKSUM_KEY
    ) != _compute_checksum(tensors, metadata.get(DETAILS_KEY, "")):
        raise ValueError("its checksum does not match, so it is damaged. No weight has changed")
    return tensors, metadata


def _write_atomically(path: Path, content: bytes) -> None:
    target = path.resolve()  # so that a symbolic link stays a link
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with temporary.open("xb") as file:
            if target.exists():  # keep the permissions of a private file
                shutil.copymode(target, temporary)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
