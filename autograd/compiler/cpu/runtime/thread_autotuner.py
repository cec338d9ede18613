"""Choose by measurement whether a program runs on one thread or on the pool.

On a loaded machine, or across cores that share no cache, one thread can be faster than several.
The results are identical, so each run uses the faster mode, with occasional trials of the other.
"""

from __future__ import annotations

import math

EXPLORATION_FRACTION = 0.03  # of the run time, spent on trials
MIN_TRIAL_SECONDS = 0.002  # long enough to span the scheduler's time slices
DECAY_SECONDS = 0.02  # the time constant of the moving average


class ThreadAutotuner:
    def __init__(self) -> None:
        self.use_threads = True
        self.trial_seconds = 0.0  # remaining in the current trial; 0 outside a trial
        self._exploration_budget = self._total_seconds = self._total_cycles = 0.0
        self._baseline_cost = math.inf  # seconds per estimated cycle before the current trial

    def record_run(self, seconds: float, estimated_cycles: float, max_step_seconds: float) -> None:
        """Account for a run. `max_step_seconds` bounds the time of one step in the other mode."""
        decay = 1.0 if self.trial_seconds else math.exp(-seconds / DECAY_SECONDS)
        self._total_seconds = self._total_seconds * decay + seconds
        self._total_cycles = self._total_cycles * decay + estimated_cycles
        cost = self._total_seconds / self._total_cycles
        if self.trial_seconds:
            self.trial_seconds = max(0.0, self.trial_seconds - seconds)
            self._exploration_budget -= seconds
            if not self.trial_seconds and cost > self._baseline_cost:
                self._switch_mode()
            return
        self._exploration_budget += EXPLORATION_FRACTION * seconds
        if self._exploration_budget > max(MIN_TRIAL_SECONDS, max_step_seconds):
            self._baseline_cost, self.trial_seconds = cost, MIN_TRIAL_SECONDS
            self._switch_mode()

    def _switch_mode(self) -> None:
        self.use_threads = not self.use_threads
        self._total_seconds = self._total_cycles = 0.0
