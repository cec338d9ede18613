"""The compiler. It knows ops and rows, and no layer by name.

`pipeline` lists its stages in order, and `api` has its entry points. LLVM is loaded when the first
program is compiled.
"""
