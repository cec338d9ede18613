"""Turn an exception on a traced path into one that compiled code raises for the rows on it."""

from __future__ import annotations

import functools
import re
import sys
import traceback
from types import TracebackType
from typing import Any, NamedTuple

from autograd.core.errors import DataError
from autograd.core.provenance import is_library_code

# A message refers to the failing row's number as a format specification between two noncharacters.
_NUMBER_FIELD = re.compile("\ufdd0(.*?)\ufdd1")


def make_number_field(specification: str = "g") -> str:
    return f"\ufdd0{specification}\ufdd1"


class CodeLocation(NamedTuple):
    filename: str
    line: int
    function: str

    def __str__(self) -> str:
        return f"{self.filename}:{self.line}"

    def make_traceback(self) -> TracebackType | None:
        """A traceback of this one line, which keeps no frame of the trace alive."""
        code = compile("\n" * (self.line - 1) + "raise Exception", self.filename, "exec")
        try:
            exec(code.replace(co_name=self.function), {})
        except Exception as error:
            return error.__traceback__ and error.__traceback__.tb_next
        return None


def locate_user_code(error: BaseException | None = None) -> CodeLocation:
    """The innermost line of the user's in the traceback of `error`, or else in the stack."""
    raised = list(traceback.walk_tb(None if error is None else error.__traceback__))
    for frames in reversed(raised), traceback.walk_stack(sys._getframe()):
        for frame, line in frames:
            if not is_library_code(frame.f_code):
                return CodeLocation(frame.f_code.co_filename, line or 1, frame.f_code.co_name)
    return CodeLocation("<unknown>", 1, "")


class DeferredError:
    """Recreates `error` for a failing row. It is a DataError too if there is a row to name."""

    def __init__(self, error: BaseException) -> None:
        self.location = locate_user_code(error)
        self.error = _copy_error(error, type(error), error.args)

    def __call__(self, number: float, axis: str | None, row: int | None) -> BaseException:
        error = fill_number(self.error, number)
        if axis is not None:
            error = as_data_error(error)
            error.axis, error.row = axis, row
        return error.with_traceback(self.location.make_traceback())


def fill_number(error: BaseException, number: float) -> BaseException:
    """A copy of `error` with `number` in the number fields of its arguments."""

    def format_field(field: re.Match[str]) -> str:
        return format(int(number) if field[1].endswith("d") else number, field[1])

    arguments = [_NUMBER_FIELD.sub(format_field, x) if type(x) is str else x for x in error.args]
    result: BaseException = _copy_error(error, type(error), tuple(arguments))
    return result


def as_data_error(error: BaseException) -> DataError:
    """`error` as an instance of both its own class and DataError."""
    if isinstance(error, DataError):
        return error
    message = error.args[0] if len(error.args) == 1 else str(error) or type(error).__name__
    base: type = type(error)
    result: DataError = _copy_error(error, _derive_data_error(base), (message,))
    result.axis = result.row = None
    return result


@functools.lru_cache(maxsize=64)
def _derive_data_error(base: type) -> type:
    def reduce(error: DataError) -> Any:  # the derived class has no importable name
        return DataError, error.args, {"axis": error.axis, "row": error.row}

    if issubclass(DataError, base):
        return DataError
    members = {"__module__": base.__module__, "__reduce__": reduce}
    return type(base.__name__, (DataError, base), members)


def _copy_error(error: BaseException, error_type: Any, arguments: tuple[Any, ...]) -> Any:
    """Bypass `__init__`, whose parameters need not be the exception's `args`."""
    builtin_base: Any = next(x for x in type(error).__mro__ if x.__module__ == "builtins")
    result = (error_type if error_type is not type(error) else builtin_base).__new__(error_type)
    result.args = arguments
    vars(result).update(vars(error))
    return result
