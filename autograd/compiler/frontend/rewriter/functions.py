"""The cache of rewritten code: for each code object, an eager variant and a traced one."""

from __future__ import annotations

import inspect
import weakref
from types import CodeType, FunctionType, ModuleType
from typing import Any

from autograd.compiler.frontend.origins import Origin, get_origin
from autograd.compiler.frontend.rewriter.syntax.codegen import is_plain_arithmetic, rewrite_code
from autograd.compiler.frontend.rewriter.syntax.source import SourceFile, iterate_code, load_source

_ASYNCHRONOUS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class CodeEntry:
    """What is known about one code object. A variant is None if it cannot be rewritten."""

    __slots__ = ("origin", "reference", "source", "variants")

    def __init__(self, code: CodeType, origin: Origin, source: SourceFile | None = None) -> None:
        self.origin, self.source = origin, source
        self.variants: dict[bool, CodeType | None] = {}
        # By id, since hashing a code object takes time in proportion to its length.
        key, entries = id(code), _entries
        self.reference = weakref.ref(code, lambda _: entries.pop(key, None))
        entries[key] = self


_entries: dict[int, CodeEntry] = {}
_NOTHING_TO_REWRITE = compile("", "", "exec")


def get_entry(function: FunctionType) -> CodeEntry:
    code = function.__code__
    return _entries.get(id(code)) or CodeEntry(
        code, get_origin(function.__globals__.get("__name__"))
    )


def lacks_source(code: CodeType) -> bool:
    """Whether `code` ran as it is because its source was not found."""
    entry = _entries.get(id(code))
    return entry is not None and entry.source is None and None in entry.variants.values()


def rewrite_function(
    function: FunctionType, entry: CodeEntry, runtime: ModuleType, is_traced: bool
) -> Any:
    """`function` with rewritten code and the same globals and closure; None without its source."""
    original = function.__code__
    if is_traced not in entry.variants:
        entry.variants[is_traced] = _compile_variant(function, entry, runtime, is_traced)
    code = entry.variants[is_traced]
    if code is None or code is _NOTHING_TO_REWRITE:
        return code and function
    closure = function.__closure__
    if code.co_freevars != original.co_freevars:
        cells = dict(zip(original.co_freevars, closure or ()))
        closure = tuple([cells[name] for name in code.co_freevars])
    rewritten = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    rewritten.__kwdefaults__ = function.__kwdefaults__
    return rewritten


def _compile_variant(
    function: FunctionType, entry: CodeEntry, runtime: ModuleType, is_traced: bool
) -> CodeType | None:
    original = function.__code__
    if is_plain_arithmetic(original) or original.co_flags & _ASYNCHRONOUS:
        return _NOTHING_TO_REWRITE
    entry.source = entry.source or load_source(original, function.__globals__)
    definition = entry.source.find_definition(original) if entry.source else None
    code = rewrite_code(original, definition, runtime, is_traced) if definition else None
    if code is not None:
        CodeEntry(code, Origin.LIBRARY)  # never rewritten again
        for nested in list(iterate_code(code))[1:]:  # compiled from this source just now
            CodeEntry(nested, Origin.USER, entry.source)
    return code
