"""The names that pickles of format version 1 use for objects of this package."""

from autograd.extend import register_former_modules
from nn import layers, module  # noqa: F401 (former modules that still exist must be imported first)
from nn.diagnostics.report import LayerStatistics
from nn.members import _GeneratedName

register_former_modules(
    "nn",
    ["diagnosis", "history", "layers", "module"],
    LayerHealth=LayerStatistics,
    _unchanged=layers.basic._identity,
    _Path=_GeneratedName,
)
