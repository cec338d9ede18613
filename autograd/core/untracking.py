"""Hide from Python's cycle collector the Values that cannot be part of a cycle.

A Value whose inputs are numbers or other hidden Values refers to nothing that can refer back to it,
so reference counting frees it. CPython treats a tuple of numbers in the same way. Otherwise the
collector traverses a growing graph again and again, for over a third of a training step.
"""

import ctypes
from gc import is_tracked

__all__ = ["is_tracked", "untrack"]

untrack = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyObject_GC_UnTrack", ctypes.pythonapi))
