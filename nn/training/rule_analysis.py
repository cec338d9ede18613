"""Decide whether an optimiser's step can be compiled without changing its result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from autograd import Op
from autograd.extend import OperatorMixin, fork_rng
from nn.optimizers import Optimizer


def is_compilable(optimizer: Optimizer) -> bool:
    """Whether a step is only `rule`, and `rule` only applies operators to its arguments.

    An overridden `step`, or a rule that uses instance state, NumPy or random numbers, must run in
    Python at each step.
    """
    optimizer_type = type(optimizer)
    overrides = optimizer_type.step, optimizer_type.zero_grad
    shadows_class = not (vars(optimizer).keys() - {"steps"}).isdisjoint(dir(optimizer_type))
    if shadows_class or overrides != (Optimizer.step, Optimizer.zero_grad):
        return False
    stateless = object.__new__(optimizer_type)  # reading any instance attribute of it raises
    try:
        with fork_rng(0):
            first, second = (_record_rule(stateless, optimizer) for _ in range(2))
    except Exception:  # a genuine error is raised again by the first step
        return False
    return first == second and not vars(stateless)


def _record_rule(stateless: Optimizer, optimizer: Optimizer) -> list[Any]:
    """Return the ops that `rule` applies in each group, with their constant operands."""
    op_log: list[Any] = []
    symbol = _Symbol(op_log)
    for group, state in zip(optimizer.param_groups, optimizer.states):
        scheduled = group | {"lr": np.full(2, group["lr"])} if "lr" in group else group
        names = list(stateless.settings(scheduled, np.arange(1, 3)))
        if names != list(stateless.settings(group, 1)):
            raise TypeError("the settings differ between a step and an array of steps")
        stateless.rule(symbol, symbol, [symbol] * len(state), **dict.fromkeys(names, symbol))
    return op_log


class _Symbol(OperatorMixin):
    """An operand that logs the ops applied to it, and raises for any other use."""

    _rank = 2
    __array_ufunc__ = None

    def __init__(self, op_log: list[Any]) -> None:
        self.op_log = op_log

    def _apply(self, op: Op, operands: Sequence[Any]) -> _Symbol:
        self.op_log.append([op.name, *(None if x is self else float(x) for x in operands)])
        return self

    def _raise_unsupported(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("a compiled rule may only apply operators and ops")

    __array__ = __bool__ = __eq__ = __ne__ = __repr__ = _raise_unsupported
