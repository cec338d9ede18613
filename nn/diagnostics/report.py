"""The result of `diagnose`, as a table and as a plot."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from typing import Any, NamedTuple

from autograd.extend import ColorScale

MAX_ROWS = 30


class LayerStatistics(NamedTuple):
    name: str
    activation: str
    units: int
    gradient: float  # ‖∂loss/∂z‖ for the layer's z = Wx + b, as a root mean square over examples
    saturated: float | None  # of sigmoid and tanh: the fraction of (unit, example) pairs
    dead: float | None  # of relu: the fraction of units that are inactive for every example


@dataclass(repr=False)
class Diagnosis:
    """The statistics of each layer, and advice for each problem, under a key such as "dead".

    >>> Diagnosis([LayerStatistics("fc1", "relu", 8, 0.5, None, 0.25)], problems={})
    layer  activation  units  gradient  saturated  dead
    fc1    relu            8       0.5          -   25%
    Healthy: nothing here keeps the model from learning.
    """

    layers: list[LayerStatistics]
    problems: dict[str, str]

    @property
    def healthy(self) -> bool:
        return not self.problems

    @property
    def verdict(self) -> str:
        """The advice for all problems, one line each."""
        healthy = "Healthy: nothing here keeps the model from learning."
        return "\n".join(self.problems.values()) or healthy

    def plot(self, axes: Any = None) -> Any:
        """Plot the gradients, and below them the fractions, on two Matplotlib axes or new ones."""
        if axes is None:
            import matplotlib.pyplot as plt

            _, axes = plt.subplots(2, 1, sharex=True, figsize=(6, 4.5), layout="constrained")
        (top, bottom), indices = axes, range(len(self.layers))
        blue, orange, *_, gray = ColorScale.palette
        gradients = [layer.gradient for layer in self.layers]
        top.plot(indices, [x or float("nan") for x in gradients], "o-", color=blue)
        for index in (index for index in indices if not gradients[index]):  # 0 is off the log scale
            top.text(index, 0.03, "0", color=blue, ha="center", transform=top.get_xaxis_transform())
        if any(0 < x < float("inf") for x in gradients):
            top.set_yscale("log")
        top.set(ylabel="gradient", title=", ".join(self.problems) or "healthy")

        for field, color in (("saturated", orange), ("dead", gray)):
            fractions = [100 * (getattr(layer, field) or 0) for layer in self.layers]
            bottom.bar(indices, fractions, color=color, label=field)
        ticks = indices[:: 1 + len(indices) // 16]
        bottom.set_xticks(
            ticks, [self.layers[k].name for k in ticks], rotation=45, ha="right", parse_math=False
        )
        bottom.set(ylabel="% of units", ylim=(0, 125), yticks=[0, 50, 100])
        bottom.legend(ncols=2, loc="upper center", frameon=False, borderaxespad=0)
        return top.figure

    def __repr__(self) -> str:
        rows = [["layer", "activation", "units", "gradient", "saturated", "dead"]]
        for name, activation, units, gradient, *fractions in self.layers:
            percents = ["-" if fraction is None else f"{fraction:.0%}" for fraction in fractions]
            rows.append([name, activation, str(units), f"{gradient:.2g}", *percents])
        if len(rows) > MAX_ROWS:
            rows[11:-10] = [[f"… {len(rows) - 21:,} more", *[""] * 5]]
        widths = [max(map(len, column)) for column in zip(*rows)]
        table = [
            "  ".join(
                f"{cell:{alignment}{width}}"
                for cell, alignment, width in zip(row, "<<>>>>", widths)
            )
            for row in rows
        ]
        advice = [textwrap.fill(line, 88) for line in self.verdict.splitlines()]
        return "\n".join([*map(str.rstrip, table), *advice])
