"""Compile LLVM IR to object code, and link that code into this process.

IR refers to kernels, constant arrays and callbacks by symbol, never by address. Object code is
therefore valid in any process, and is cached on disk.
"""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial, wraps
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from autograd.compiler.llvm.builder import FunctionBuilder
from autograd.compiler.llvm.object_cache import load_or_compile
from autograd.compiler.llvm.target import Target
from autograd.compiler.locks import create_fork_safe_lock
from autograd.core.signals import defer_sigint

LLVM_LOCK = create_fork_safe_lock()
ARRAY_PREFIX = "@array"  # an imported symbol with this prefix is data; any other is a function

# LLVM's default linker maps an object's sections independently, and aborts the process if a 32-bit
# relocation cannot reach from one to another. JITLink maps them together. It fails on Windows, so
# code there uses 64-bit absolute addresses, which "jitdefault" selects.
USE_JITLINK = os.name != "nt"
RELOCATION_MODEL, CODE_MODEL = ("pic", "small") if USE_JITLINK else ("static", "jitdefault")

_library_ids = itertools.count()
_kernel_libraries: dict[str, Any] = {}  # by symbol; they are never unloaded


def compile_to_object(target: Target, text: str, optimize: bool) -> bytes:
    """Return the object code of the functions in `text`, from the disk cache if it is there."""
    defined = set(re.findall(r"^define .*?(@\w+)\(", text, re.MULTILINE))
    text += "".join(map(_declare_symbol, sorted(_find_symbols(text) - defined)))
    text += 'attributes #0 = { nounwind "min-legal-vector-width"="512" }\n'
    options = target.triple, target.cpu, target.features, optimize, RELOCATION_MODEL, CODE_MODEL
    key = f"{llvmlite.__version__} {llvm.llvm_version_info} {options}\n{text}"
    return load_or_compile(key, partial(_run_llvm, text, options))


def _find_symbols(text: str) -> set[str]:
    return set(re.findall(r"@(?!llvm\.)\w+", text))


def _declare_symbol(symbol: str) -> str:
    if symbol.startswith(ARRAY_PREFIX):
        return f"{symbol} = external constant [0 x i8]\n"
    return f"declare void {symbol}()\n"


def _run_llvm(text: str, options: tuple[Any, ...]) -> bytes:
    """Verify and compile a module. The IR is emitted in its final form, so no IR pass runs."""
    with LLVM_LOCK, llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.verify()
        object_code: bytes = _get_target_machine(*options).emit_object(module)
    return object_code


@cache
def _get_target_machine(
    triple: str, cpu: str, features: str, optimize: bool, relocation_model: str, code_model: str
) -> Any:
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu, features, 2 if optimize else 0, relocation_model, code_model, jit=True
    )


@cache
def _get_jit() -> Any:
    return llvm.create_lljit_compiler(use_jit_link=USE_JITLINK, suppress_errors=True)


def link_library(
    target: Target, modules: Sequence[tuple[str, bool]], entry: str, imports: Mapping[str, int]
) -> Any:
    """Compile and link `modules`, each a text and whether to optimize it.

    `imports` maps symbols to addresses. The result maps the name `entry` to its address, and the
    code is unloaded when the result is garbage collected.
    """
    with LLVM_LOCK, defer_sigint():  # after a Ctrl-C, LLVM would free a module after its context
        builder = llvm.JITLibraryBuilder().add_current_process().export_symbol(entry)
        for text, optimize in modules:
            builder.add_object_img(compile_to_object(target, text, optimize))
            for symbol in _find_symbols(text) & _kernel_libraries.keys():
                builder.import_symbol(symbol[1:], get_kernel_address(symbol))
        for symbol, address in imports.items():
            builder.import_symbol(symbol[1:], address)
        return builder.link(_get_jit(), f"library{next(_library_ids)}")


def kernel(build_function: Callable[..., FunctionBuilder]) -> Callable[..., str]:
    """Make `build_function(target, *options)` link its function once, and return its symbol.

    All programs share their kernels, so the options must have few possible values.
    """

    @wraps(build_function)
    def get_symbol(target: Target, *options: Any) -> str:
        parts = build_function.__name__, target.cpu, target.dtype, *options
        symbol = "@" + re.sub(r"\W", "_", "_".join(map(str, parts)))
        with LLVM_LOCK:
            if symbol not in _kernel_libraries:
                modules = [(build_function(target, *options).text(symbol), True)]
                _kernel_libraries[symbol] = link_library(target, modules, symbol[1:], {})
        return symbol

    return get_symbol


def get_kernel_address(symbol: str) -> int:
    return int(_kernel_libraries[symbol][symbol[1:]])
