"""NumPy's functions on Values, Vectors, ParameterArrays and object arrays of Values.

NumPy computes only shapes and indices here. The numbers go through the engine's scalar ops, so
there are no derivative rules for arrays. A function that is not in these tables is an error.
"""

from autograd.functional.numpy_api.dispatch import call_numpy

__all__ = ["call_numpy"]
