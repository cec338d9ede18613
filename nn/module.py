"""`Module`: a function of one example, together with the weights among its attributes."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Self

from autograd import ParameterArray, Value, Vector
from autograd.extend import (
    Array,
    Buffer,
    Parameters,
    call_in_scope,
    format_module_html,
    is_inference,
)
from nn.members import ModuleBase, assign_names, format_path, iterate_descendants, unwrap_callable
from nn.state_dict import export_state, import_state


class Module(ModuleBase):
    """A model or a layer. Set its members as attributes, and write `forward` for one example.

    Members are other Modules, ParameterArrays and constructed Values, also inside lists, tuples,
    dicts, dataclasses and `jit`.

    >>> class Line(Module):
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.slope, self.offset = Value(2.0), Value(1.0)
    ...     def forward(self, x):
    ...         return self.slope * x + self.offset
    >>> line = Line()
    >>> line(3.0).backward()
    >>> line, line.slope
    (Line(2 parameters), Value(2, grad=3, name='slope'))
    """

    _training = True

    def forward(self, *arguments: Any, **options: Any) -> Any:
        """Compute the module's output. Calling the module calls this."""
        raise NotImplementedError(f"{type(self).__name__} needs a method forward(self, x)")

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        kind = type(self).__name__
        return call_in_scope(self._name, kind, self.forward, *arguments, **options)

    def parameters(self) -> Parameters:
        """Return every weight as a scalar Value. A shared weight appears once."""
        members = (member for _, member in iterate_descendants(self))
        weights = (x for x in members if isinstance(x, ParameterArray | Vector | Value))
        return Parameters(x for x in weights if not isinstance(x, Buffer))

    def modules(self) -> list[Module]:
        """Return this module and all its submodules."""
        members = (member for _, member in iterate_descendants(self))
        return list({id(x): x for x in members if isinstance(x, Module)}.values())

    def zero_grad(self) -> None:
        """Set every weight's gradient to 0."""
        Parameters(self.parameters()).zero_grad()

    @property
    def training(self) -> bool:
        """Whether the module is in training mode: false after `eval()` and inside `predict`."""
        return self._training and not is_inference()

    @training.setter
    def training(self, mode: bool) -> None:
        self._training = bool(mode)

    def train(self, mode: bool = True) -> Self:
        """Set the training mode of this module and all its submodules."""
        for module in Module.modules(self):  # users often have an attribute named "modules"
            module.training = mode
        return self

    def eval(self) -> Self:
        """Switch this module and all its submodules to inference mode."""
        return self.train(False)

    def state_dict(self) -> dict[str, Array]:
        """Return a copy of the weights and NumPy attributes, under PyTorch's keys and shapes."""
        return export_state(self)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Copy in arrays or PyTorch tensors. If an entry does not match, nothing changes."""
        import_state(self, state)

    # The next two methods implement `DrawableModule`, the protocol of `autograd.draw`.

    def _get_display_name(self) -> str:
        return self._name

    def _get_display_stages(self) -> Sequence[Any]:
        return []

    def _repr_html_(self) -> str:
        return format_module_html(self)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if (initialize := vars(cls).get("__init__")) is None:
            return

        @functools.wraps(initialize)
        def initialize_and_name(self: Module, *arguments: Any, **options: Any) -> None:
            initialize(self, *arguments, **options)
            assign_names(self, "")  # only now, since lists may have grown after they were set

        cls.__init__ = initialize_and_name  # type: ignore[method-assign, assignment]

    def __setattr__(self, name: str, content: Any) -> None:
        holds_weights = isinstance(vars(self).get(name), ParameterArray)
        if holds_weights and not isinstance(content, ParameterArray | None):
            raise TypeError(f"{name} holds weights; to set their numbers, assign to {name}.data")
        super().__setattr__(name, content)
        if isinstance(unwrap_callable(content), Module | ParameterArray) and not any(
            member is self for _, member in iterate_descendants(content)
        ):
            assign_names(content, format_path(self._name, name))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(Parameters(self.parameters())):,} parameters)"
