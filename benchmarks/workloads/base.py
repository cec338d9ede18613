"""The fields and methods that `measure` requires of every workload."""

from __future__ import annotations

from dataclasses import dataclass

workload_class = dataclass(frozen=True, kw_only=True)


@workload_class
class Workload:
    kind: str  # selects the function `prepare_<kind>` in each framework's module
    dtype: str = "float64"
    seed: int = 0
    total_epochs: int = 0  # if nonzero, time one call of this many epochs, compilation included

    unit = "call"  # times are reported per unit
    unit_count = 1  # units in one epoch or call

    def load(self) -> None:
        """Generate the data, so that no framework is timed for it."""

    def make_deterministic(self) -> Workload:
        """Return the variant on which all frameworks must compute the same numbers."""
        return self
