"""Whose code a module holds: the user's, this library's, or another library's."""

from __future__ import annotations

import enum
import functools
import os
import sys
from types import CodeType

from autograd.core.provenance import is_library_code

_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_THIRD_PARTY = {  # any other installed package may be the user's own
    *("numpy", "scipy", "pandas", "networkx", "matplotlib", "sklearn", "sympy", "mpmath", "tqdm"),
    *("torch", "torch_geometric", "jax", "IPython", "ipykernel", "pytest", "_pytest", "hypothesis"),
}
_EMPTY_CODE: CodeType = compile("", "", "exec")


class Origin(enum.Enum):
    USER = enum.auto()  # rewritten, and watched for changes
    LIBRARY = enum.auto()  # written for Values: `autograd`, and packages that registered with it
    EXTERNAL = enum.auto()  # the standard library, NumPy and the like


def get_origin(module_name: object) -> Origin:
    """Decided by the module's file, since a user's module may have a library's name."""
    if not isinstance(module_name, str | None):  # the `__module__` of a Cython type
        return Origin.EXTERNAL
    package = (module_name or "").partition(".")[0]
    return _classify_package(package, getattr(sys.modules.get(package), "__file__", None))


@functools.lru_cache(maxsize=1024)
def _classify_package(package: str, filename: str | None) -> Origin:
    if package in _THIRD_PARTY:
        return Origin.EXTERNAL
    if package in sys.stdlib_module_names:
        is_standard = filename is None or filename.startswith((_STANDARD_LIBRARY, sys.base_prefix))
        return Origin.EXTERNAL if is_standard else Origin.USER
    if filename and is_library_code(_EMPTY_CODE.replace(co_filename=filename)):
        return Origin.LIBRARY
    return Origin.USER
