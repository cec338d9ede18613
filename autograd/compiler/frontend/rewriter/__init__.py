"""The source rewriter: it makes `if`, loops, lookups and `math.*` work on Values.

Operator overloading cannot see those, so each function of the user's is recompiled when it is
first called. `syntax` turns its constructs into calls of `runtime`, which do what Python does
unless an operand is a Value. The result is the plain Python answer, or an error.
"""

from autograd.compiler.frontend.rewriter.runtime import resolve
from autograd.compiler.frontend.rewriter.runtime.purity import trace_if_pure
from autograd.core.user_code import register_rewriter

register_rewriter(resolve, trace_if_pure)
