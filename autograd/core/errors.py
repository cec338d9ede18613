"""The errors that users may want to catch."""

from __future__ import annotations

from autograd.core.context import MODE


class TraceError(TypeError):
    """Code that is being compiled did something that only eager code can do.

    It fails the trace even if that code catches it, since the handler would be compiled instead
    of the code that plain numbers run.

    >>> from autograd import jit
    >>> jit(lambda x: x.backward())(1.0)
    Traceback (most recent call last):
    autograd.core.errors.TraceError: backward() cannot run in traced code...
    """

    def __init__(self, message: str) -> None:
        super().__init__(message)
        if (trace := MODE.get().trace) is not None and trace.error is None:
            trace.error = self


class ConvergenceError(ArithmeticError):
    """A fixed point, or its gradient, did not converge within `max_iter` iterations.

    >>> print(ConvergenceError(0.5, 100))
    the fixed point did not converge: the residual is 0.5 after 100 iterations...
    """

    def __init__(self, residual: float, iterations: int, of_gradient: bool = False) -> None:
        super().__init__(residual, iterations, of_gradient)
        self.residual, self.iterations, self.of_gradient = residual, iterations, of_gradient

    def __str__(self) -> str:
        subject = "the gradient of the fixed point" if self.of_gradient else "the fixed point"
        return (
            f"{subject} did not converge: the residual is {self.residual:.3g} after "
            f"{self.iterations} iterations. Make the function a contraction (slopes below 1), "
            "or raise max_iter or tol"
        )


class NotFiniteError(FloatingPointError):
    """Training produced an infinity or a NaN. The message names the op that caused it.

    >>> issubclass(NotFiniteError, ArithmeticError)
    True
    """


class DataError(ValueError):
    """A number failed a `require`. Where it came from a table, `row` says from which row.

    >>> print(DataError("7 is no class", "examples", 3))
    row 3 of the examples: 7 is no class
    """

    def __init__(self, message: str, axis: str | None = None, row: int | None = None) -> None:
        super().__init__(message)
        self.axis, self.row = axis, row

    def __str__(self) -> str:
        location = "" if self.row is None else f"row {self.row} of the {self.axis}: "
        return f"{location}{self.args[0]}"
