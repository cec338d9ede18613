"""The result of `fit`."""

from __future__ import annotations

import io
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from autograd.extend import ColorScale


@dataclass(repr=False)
class History:
    """The losses and metrics of a run, one float for each epoch. Notebooks plot the losses.

    >>> History(loss=[0.9, 0.25])
    History(2 epochs, loss=0.25)
    """

    loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    best_epoch: int | None = None  # the index of the lowest `validation_loss`
    metrics: dict[str, list[float]] = field(default_factory=dict)
    validation_metrics: dict[str, list[float]] = field(default_factory=dict)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"metrics": {}, "validation_metrics": {}} | state)  # for format version 1

    def plot(self, axes: Any = None) -> Any:
        """Plot the losses on these Matplotlib axes, or on new ones. Return the figure."""
        if axes is None:
            import matplotlib.pyplot as plt

            _, axes = plt.subplots(figsize=(6, 3.2), layout="constrained")
        curves = {"training": self.loss, "validation": self.validation_loss}
        for (name, curve), color in zip(curves.items(), ColorScale.palette):
            if curve:
                marker = "." if len(curve) < 30 else ""
                axes.plot(range(1, len(curve) + 1), curve, f"{marker}-", color=color, label=name)
        if self.best_epoch is not None:
            axes.axvline(self.best_epoch + 1, color="grey", linestyle=":", label="best epoch")
        if self.validation_loss:
            axes.legend(frameon=False)
        if self.loss and 0 < 20 * min(self.loss + self.validation_loss) < max(self.loss):
            axes.set_yscale("log")
        axes.locator_params(axis="x", integer=True)
        axes.set(xlabel="epoch", ylabel="loss")
        return axes.figure

    def _repr_svg_(self) -> str | None:
        if not find_spec("matplotlib"):  # it is optional; the notebook then shows the text
            return None
        from matplotlib.figure import Figure  # not pyplot, which would show the figure again

        svg = io.StringIO()
        self.plot(Figure((6, 3.2), layout="constrained").subplots()).savefig(svg, format="svg")
        return svg.getvalue()

    def __repr__(self) -> str:
        curves = {"loss": self.loss, "validation_loss": self.validation_loss}
        curves |= self.metrics | {f"validation_{k}": x for k, x in self.validation_metrics.items()}
        last = "".join(f", {name}={curve[-1]:.4g}" for name, curve in curves.items() if curve)
        return f"History({len(self.loss):,} epochs{last})"
