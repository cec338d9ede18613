"""Which line of the user's code, in which call, computed a node. No frame is kept alive."""

from __future__ import annotations

import contextlib
import os
from itertools import islice
from types import CodeType, FrameType
from typing import NamedTuple

import numpy as np

from autograd.core.context import SCOPE, Scope, call_in_scope

COMPREHENSIONS = {"<locals>", "<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>"}
_library_paths: tuple[str, ...] = (contextlib.__file__,)


def register_library(init_file: str) -> None:
    """Attribute the ops of the package with this `__init__.py` to the code that calls it."""
    global _library_paths
    _library_paths += (os.path.join(os.path.dirname(init_file), ""),)


def is_library_code(code: CodeType) -> bool:
    return code.co_filename.startswith(_library_paths)


register_library(np.__file__)
register_library(os.path.dirname(__file__))


class Call:
    """One call of a user's function. All the nodes that it computes share this record.

    `parent` is the user's call that led to it, at the bytecode offset `parent_offset`, and `scope`
    is the layer call that it ran in.
    """

    __slots__ = ("code", "parent", "parent_offset", "scope")

    def __init__(
        self, code: CodeType, parent: Call | None, parent_offset: int, scope: Scope | None
    ) -> None:
        self.code, self.parent, self.parent_offset, self.scope = code, parent, parent_offset, scope

    def __call__(self, *event: object) -> None:
        """The record is stored in its frame's `f_trace`, which a debugger may call."""


def find_call(frame: FrameType | None) -> tuple[Call | None, int]:
    """The innermost call of the user's code at or above `frame`, and its current offset.

    A frame's `f_trace` is the one attribute that can be written and that lives exactly as long as
    the call does, so it caches the record. A debugger's own trace function is left in place.
    """
    call, offset, scope, unrecorded = None, 0, SCOPE.get(), []
    while frame is not None:
        if type(cached := frame.f_trace) is Call:
            call, offset = cached, frame.f_lasti
            break
        if not frame.f_code.co_filename.startswith(_library_paths):
            unrecorded.append((frame, scope))
        elif frame.f_code is call_in_scope.__code__:  # the frames above it are outside that scope
            scope = scope and scope.parent
        frame = frame.f_back
    for frame, scope in reversed(unrecorded):
        call, offset = Call(frame.f_code, call, offset, scope), frame.f_lasti
        if frame.f_trace is None:
            frame.f_trace = call
    return call, offset


class Source(NamedTuple):
    """The instruction at `offset` in the bytecode of `call`."""

    call: Call
    offset: int

    @property
    def code(self) -> CodeType:
        return self.call.code

    @property
    def function(self) -> str:
        """The function's name. A comprehension counts as the function around it."""
        names = [name for name in self.code.co_qualname.split(".") if name not in COMPREHENSIONS]
        return names[-1] if names else "<module>"

    @property
    def filename(self) -> str:
        return self.code.co_filename

    @property
    def line(self) -> int:
        line, *_ = next(islice(self.code.co_positions(), self.offset // 2, None))
        return line or self.code.co_firstlineno

    def __repr__(self) -> str:
        return f"{self.function} at {os.path.basename(self.filename)}:{self.line}"
