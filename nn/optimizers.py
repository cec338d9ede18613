"""Optimisers, with PyTorch's updates, defaults and parameter groups.

Each is one rule for one weight, written with operators alone. `step` runs it on arrays of
weights, and `fit` compiles it.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from numbers import Real
from typing import Any

import numpy as np

from autograd import ParameterArray, TraceError, Value
from autograd.extend import Array, Parameters, is_tracing

Group = dict[str, Any]
# True while `fit` evaluates its objective. One trace of that stands for every step.
IS_INSIDE_OBJECTIVE = ContextVar("is_inside_objective", default=False)


class Optimizer:
    """Updates some Values from their gradients. Subclass it, and write `rule`.

    `parameters` is a sequence of Values, or a list of groups such as
    `{"params": net.fc1.parameters(), "weight_decay": 5e-4}`.

    >>> from autograd import Value
    >>> class SignDescent(Optimizer):
    ...     def rule(self, weight, gradient, state, lr):
    ...         return [weight - lr * (gradient > 0) + lr * (gradient < 0)]
    >>> w = Value(1.0); (w * w).backward()
    >>> SignDescent([w], lr=0.25).step()
    >>> w.data
    0.75
    """

    _unguarded_attributes = ("steps", "_states", "_is_active", "_shuffle_rng", "_lr_ratios")

    def __init__(self, parameters: Iterable[Any], **defaults: Any) -> None:
        if not isinstance(parameters, Iterable):
            raise TypeError(f"an optimiser takes model.parameters(), not {parameters!r:.60}")
        items: list[Any] = list(
            parameters.parts if isinstance(parameters, Parameters) else parameters
        )
        groups: list[Any] = items if items and isinstance(items[0], dict) else [{"params": items}]
        self.param_groups = [_validate_group(group, defaults) for group in groups]
        self.parameters = Parameters(group["params"] for group in self.param_groups)
        if not len(self.parameters):
            raise ValueError("the optimiser got no Values to train; pass model.parameters()")
        if len(self.parameters) < sum(len(group["params"]) for group in self.param_groups):
            raise ValueError("some Values are in more than one parameter group; list each once")
        self.steps = 0
        self._states: list[Array] = [np.empty((0, 0))] * len(groups)
        self._initialize_run_state()

    def _initialize_run_state(self) -> None:
        # `fit` seeds dropout and shuffles from these, so a restored optimiser resumes its run.
        self._dropout_seed = 0
        self._shuffle_rng: np.random.Generator | None = None
        self._lr_ratios = [1.0] * len(self.param_groups)  # kept for when every rate is 0
        # For each group, the weights that a step changes. Weight decay skips a weight until the
        # loss is known to use it: from the graph in `fit`, or from a nonzero gradient in `step`.
        self._is_active = [
            np.full(len(group["params"]), not group.get("weight_decay"))
            for group in self.param_groups
        ]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_is_active" not in state:  # a pickle of format version 1
            self._initialize_run_state()
            self._dropout_seed, self._shuffle_rng = vars(self).pop("seed"), vars(self).pop("random")

    def rule(self, weight: Any, gradient: Any, state: Sequence[Any], **settings: Any) -> Any:
        """Return the next weight, followed by its next state."""
        raise NotImplementedError

    def start(self, group: Group) -> tuple[float, ...]:
        """Return the initial state of each weight of `group`."""
        return ()

    def settings(self, group: Group, step: Any) -> dict[str, Any]:
        """Return the keyword arguments of `rule` at `step`, which counts from 1.

        Compiled training passes an array of steps, and under a schedule an array as `group["lr"]`.
        """
        return {name: x for name, x in group.items() if isinstance(x, Real) or name == "lr"}

    @property
    def steps(self) -> int:
        """The number of steps taken."""
        _check_not_traced("steps")
        return int(vars(self)["steps"])

    @steps.setter
    def steps(self, count: int) -> None:
        vars(self)["steps"] = count  # under this name, so that a `jit` function's guard sees it

    @property
    def states(self) -> list[Array]:
        """For each group, a matrix with a row for each state variable and a column per weight."""
        _check_not_traced("states")
        for index, group in enumerate(self.param_groups):
            initial_state = self.start(group)
            if self._states[index].shape != (len(initial_state), len(group["params"])):
                self._states[index] = np.outer(initial_state, np.ones(len(group["params"])))
        return self._states

    @property
    def lr(self) -> float:
        """The first nonzero learning rate. Assigning to it rescales every group's by one factor."""
        return float(next((group["lr"] for group in self.param_groups if group["lr"]), 0.0))

    @lr.setter
    def lr(self, rate: float) -> None:
        _check_setting("lr", rate)
        if current_rate := self.lr:
            self._lr_ratios = [group["lr"] / current_rate for group in self.param_groups]
        for group, ratio in zip(self.param_groups, self._lr_ratios):
            group["lr"] = rate * ratio

    def zero_grad(self) -> None:
        """Set every gradient to 0."""
        self.parameters.zero_grad()

    @np.errstate(all="ignore")
    def step(self) -> None:
        """Update every weight once from its gradient."""
        self.steps += 1
        for group, state, is_active in zip(self.param_groups, self.states, self._is_active):
            weights, settings = group["params"], self.settings(group, self.steps)
            next_data, *next_state = self.rule(weights.data, weights.grad, [*state], **settings)
            # This copies, which matters because a rule may return rows of the old state.
            updated = np.array(np.broadcast_arrays(next_data, *next_state, is_active)[:-1], float)
            if not is_active.all():
                is_active |= _find_nonzero_gradients(weights)
                updated = np.where(is_active, updated, np.vstack([weights.data, state]))
            weights.data, state[:] = updated[0], updated[1:]

    def _deactivate_arrays(self) -> None:
        """Skip each ParameterArray until a loss uses it, as PyTorch skips a tensor with no grad."""
        for group, is_active in zip(self.param_groups, self._is_active):
            is_active &= _find_single_values(group["params"])

    def _activate(self, is_used: Array) -> None:
        """Activate weights by a mask over `parameters`."""
        for is_active in self._is_active:
            is_active |= is_used[: len(is_active)]
            is_used = is_used[len(is_active) :]

    def _get_active_values(self) -> list[Value]:
        return [
            group["params"][index]
            for group, is_active in zip(self.param_groups, self._is_active)
            for index in np.flatnonzero(is_active & _find_single_values(group["params"]))
        ]

    def __repr__(self) -> str:
        shown = [f"{name}={x}" for name, x in self.param_groups[0].items() if name != "params"]
        return f"{type(self).__name__}({len(self.parameters):,} values, {', '.join(shown)})"


def check_optimizer(optimizer: Any) -> None:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(
            f"optimizer must be one such as nn.Adam(model.parameters()), not {optimizer!r:.60}"
        )


def _check_not_traced(name: str) -> None:
    if IS_INSIDE_OBJECTIVE.get() and is_tracing():
        raise TraceError(
            f"the model, the loss or the penalty reads optimizer.{name}, which changes at every "
            "step, but compiled code would keep its first value. Use lr_schedule, set a variable "
            "in a callback, or pass compiled=False"
        )


def _find_single_values(weights: Parameters) -> Array:
    """Return a mask of the weights that are not part of a whole ParameterArray."""
    is_single = [not isinstance(part, ParameterArray) for part in weights.parts]
    sizes = [part.size if isinstance(part, ParameterArray) else len(part) for part in weights.parts]
    return np.repeat(np.array(is_single, bool), sizes)


def _find_nonzero_gradients(weights: Parameters) -> Array:
    """Return a mask of the weights with a nonzero gradient. A ParameterArray counts as a whole."""
    return np.concatenate(
        [
            np.full(part.size, part.grad.any())
            if isinstance(part, ParameterArray)
            else part.grad != 0
            for part in weights.parts
        ]
    )


def _validate_group(group: Group, defaults: Group) -> Group:
    if "params" not in group or not group.keys() <= {"params", *defaults}:
        raise ValueError(
            f"a parameter group has 'params' and any of {list(defaults)}, not {list(group)}"
        )
    group = defaults | group | {"params": Parameters([group["params"]])}
    for name in defaults:
        _check_setting(name, group[name])
    return group


def _check_setting(name: str, setting: Any) -> None:
    limit = 1.0 if name == "betas" else math.inf
    if not all(isinstance(x, Real) and 0 <= float(x) < limit for x in np.ravel(setting).tolist()):
        raise ValueError(f"{name} must be at least 0 and below {limit:g}, but is {setting!r}")


class SGD(Optimizer):
    """v ← momentum·v + g + weight_decay·w, then w ← w − lr·v.

    >>> from autograd import Value
    >>> w = Value(1.0); (w * w).backward()
    >>> SGD([w], lr=0.1).step()
    >>> w.data
    0.8
    """

    def __init__(
        self,
        parameters: Iterable[Any],
        lr: float = 1e-3,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(parameters, lr=lr, momentum=momentum, weight_decay=weight_decay)

    def start(self, group: Group) -> tuple[float, ...]:
        return (0.0,) if group["momentum"] else ()

    def rule(self, weight: Any, gradient: Any, state: Sequence[Any], **settings: Any) -> Any:
        velocity = gradient + settings["weight_decay"] * weight
        if len(state):
            velocity = velocity + settings["momentum"] * state[0]
        return [weight - settings["lr"] * velocity, *[velocity] * len(state)]


class Adam(Optimizer):
    """w ← w − lr·m̂ / (√v̂ + eps), where m̂ and v̂ are unbiased running means of g and g².

    `weight_decay` adds weight_decay·w to the gradient.

    >>> from autograd import Value
    >>> w = Value(1.0); (w * w).backward()
    >>> Adam([w], lr=0.1).step()
    >>> round(w.data, 6)
    0.9
    """

    def __init__(
        self,
        parameters: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(parameters, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)

    def start(self, group: Group) -> tuple[float, ...]:
        return 0.0, 0.0

    def settings(self, group: Group, step: Any) -> dict[str, Any]:
        beta1, beta2 = group["betas"]
        return super().settings(group, step) | {
            "one_minus_beta1": 1 - beta1,
            "one_minus_beta2": 1 - beta2,
            "step_size": group["lr"] / (1 - beta1**step),
            "inverse_sqrt_bias_correction2": (1 - beta2**step) ** -0.5,
        }

    def rule(self, weight: Any, gradient: Any, state: Sequence[Any], **settings: Any) -> Any:
        weight, gradient = self._apply_weight_decay(weight, gradient, settings)
        exp_avg = state[0] + settings["one_minus_beta1"] * (gradient - state[0])
        exp_avg_sq = state[1] + settings["one_minus_beta2"] * (gradient * gradient - state[1])
        denominator = exp_avg_sq**0.5 * settings["inverse_sqrt_bias_correction2"] + settings["eps"]
        return weight - settings["step_size"] * exp_avg / denominator, exp_avg, exp_avg_sq

    def _apply_weight_decay(
        self, weight: Any, gradient: Any, settings: dict[str, Any]
    ) -> tuple[Any, Any]:
        return weight, gradient + settings["weight_decay"] * weight


class AdamW(Adam):
    """Adam whose weight decay bypasses the gradient: first w ← w·(1 − lr·weight_decay).

    >>> from autograd import Value
    >>> AdamW([Value(1.0)])
    AdamW(1 values, lr=0.001, betas=(0.9, 0.999), eps=1e-08, weight_decay=0.01)
    """

    def __init__(
        self,
        parameters: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(parameters, lr, betas, eps, weight_decay)

    def _apply_weight_decay(
        self, weight: Any, gradient: Any, settings: dict[str, Any]
    ) -> tuple[Any, Any]:
        return weight * (1 - settings["lr"] * settings["weight_decay"]), gradient


class Rprop(Optimizer):
    """w ← w − step·sign(g). Each weight's step grows while g keeps its sign, else it shrinks.

    Steps start at `lr`, change by the factors `etas`, and stay within `step_sizes`.

    >>> from autograd import Value
    >>> w = Value(1.0); (w * w).backward()
    >>> Rprop([w]).step()
    >>> w.data
    0.99
    """

    def __init__(
        self,
        parameters: Iterable[Any],
        lr: float = 0.01,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50.0),
    ) -> None:
        super().__init__(parameters, lr=lr, etas=etas, step_sizes=step_sizes)

    def start(self, group: Group) -> tuple[float, ...]:
        return 0.0, 0.0

    def settings(self, group: Group, step: Any) -> dict[str, Any]:
        names = ("eta_minus", "eta_plus", "min_step_size", "max_step_size", "lr")
        return dict(zip(names, (*group["etas"], *group["step_sizes"], group["lr"])))

    def rule(self, weight: Any, gradient: Any, state: Sequence[Any], **settings: Any) -> Any:
        sign = 1.0 * (gradient > 0) - 1.0 * (gradient < 0)
        agreement, step = sign * state[0], _select(state[1] > 0, state[1], settings["lr"])
        step = _select(agreement > 0, step * settings["eta_plus"], step)
        step = _select(agreement < 0, step * settings["eta_minus"], step)
        step = _select(step < settings["min_step_size"], settings["min_step_size"], step)
        step = _select(step > settings["max_step_size"], settings["max_step_size"], step)
        sign = sign * (agreement >= 0)  # after a change of sign, skip one update
        return weight - step * sign, sign, step


def _select(condition: Any, a: Any, b: Any) -> Any:
    """`where` for finite numbers, using only operators."""
    return condition * a + (1.0 - condition) * b
