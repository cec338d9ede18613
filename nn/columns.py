"""Record the names of the columns that a model was trained on, and match later data to them."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator
from types import FunctionType, MethodType
from typing import Any

from nn.members import ModuleBase, iterate_descendants, unwrap_callable

ColumnNames = dict[str, list[str]]  # for each input of a model, such as "X"
_ATTRIBUTE = "_column_names"
_ENCLOSING_INPUT = "{} of an enclosing model"


def get_column_names(model: Any) -> ColumnNames:
    """Return the column names that are recorded on `model` itself."""
    names: ColumnNames = _get_namespace(model).get(_ATTRIBUTE, {})
    return names


def record_column_names(model: Any, columns: Iterable[Any], input_name: str = "X") -> None:
    """Record on `model` that `input_name` has these columns. No columns erase the record."""
    recorded, names = get_column_names(model), [str(column) for column in columns]
    if names != recorded.get(input_name, []):
        _get_namespace(model)[_ATTRIBUTE] = recorded | {input_name: names}


def check_column_names(model: Any, columns: Iterable[Any], input_name: str = "X") -> None:
    """Raise ValueError if `model` was trained on other columns, or on these in another order."""
    names, expected = [str(x) for x in columns], get_column_names(model).get(input_name, [])
    if names != expected and _are_named(names) and _are_named(expected):
        raise _make_mismatch_error(input_name, names, expected)
    for inner in () if expected else _iterate_inner_modules(model):
        recorded = get_column_names(inner)
        expected = recorded.get(input_name) or recorded.get(_ENCLOSING_INPUT.format(input_name), [])
        # The enclosing function may rearrange its input, so reordering the data could be wrong.
        if names != expected and sorted(names) == sorted(expected):
            raise _make_mismatch_error(input_name, names, expected)


def record_training_columns(model: Any, X: Any) -> None:
    """If X is a DataFrame, record its columns on `model` and on the modules inside it."""
    if columns := get_columns(X):
        record_column_names(model, columns)
        for inner in _iterate_inner_modules(model):
            record_column_names(inner, columns, _ENCLOSING_INPUT.format("X"))


def get_columns(data: Any) -> list[str]:
    return [str(column) for column in getattr(data, "columns", ())]


def align_to_model(model: Any, X: Any) -> Any:
    """Return a DataFrame with the columns that `model` was trained on. Other data is unchanged."""
    if expected := get_column_names(model).get("X"):
        return align_columns(X, expected, "X")
    if hasattr(X, "columns"):
        check_column_names(model, X.columns)
    return X


def align_columns(data: Any, expected: list[str], input_name: str) -> Any:
    """Return the `expected` columns of a DataFrame, in that order. Other data is unchanged."""
    names = get_columns(data)
    if names == expected or not (names and expected):
        return data
    if all(names.count(name) == 1 for name in expected) and len(set(expected)) == len(expected):
        return data[[data.columns[names.index(name)] for name in expected]]
    if _are_named(names) and _are_named(expected):
        raise _make_mismatch_error(input_name, names, expected)
    return data


def _are_named(names: list[str]) -> bool:
    """Whether these are not just the default labels 0, 1, 2 and so on."""
    return names != [str(index) for index in range(len(names))]


def _make_mismatch_error(input_name: str, names: list[str], expected: list[str]) -> ValueError:
    return ValueError(
        f"{input_name} has the columns {names!r:.200}, but the training data has "
        f"{expected!r:.200}. Select the same columns in the same order, or pass an array"
    )


def _get_namespace(model: Any) -> dict[str, Any]:
    model = unwrap_callable(model)
    owner = model.__self__ if isinstance(model, MethodType) else model
    namespace = getattr(owner, "__dict__", None)
    return namespace if isinstance(namespace, dict) else {}


def _iterate_inner_modules(model: Any) -> Iterator[ModuleBase]:
    """Yield `model` and its submodules, or the modules that a function refers to by name."""
    roots = [model := unwrap_callable(model)]
    if isinstance(model, FunctionType):
        variables = inspect.getclosurevars(model)
        roots = [
            x for x in (*variables.nonlocals.values(), *variables.globals.values()) if callable(x)
        ]
    return (x for _, x in iterate_descendants(roots) if isinstance(x, ModuleBase))
