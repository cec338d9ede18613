"""Evaluate held-out examples after each epoch, and keep the best weights."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

import numpy as np

from autograd import NotFiniteError, ParameterArray
from autograd.extend import Array, Parameters, defer_sigint
from nn.training.evaluation import make_evaluator
from nn.training.history import History
from nn.training.task import Loss, Task


class Validator:
    """Records the validation loss and metrics in `history`."""

    def __init__(
        self,
        task: Task,
        metrics: Mapping[str, Loss],
        history: History,
        seed: int,
        dtype: str,
        compiled: bool,
    ) -> None:
        self.task, self.functions, self.history = task, [task.loss, *metrics.values()], history
        self.dtype, self.compiled = dtype, compiled
        self.feed = task.make_feed(None, np.random.default_rng(seed))
        self.best_state: tuple[Parameters, Array] | None = None
        history.validation_metrics = {name: [] for name in metrics}
        self.retrace()

    def retrace(self) -> None:
        self.evaluate = make_evaluator(
            lambda feed: self.task.compute_means(feed, self.functions),
            None,
            self.dtype,
            self.compiled,
        )

    def record_epoch(self, weights: Parameters, buffers: Iterable[ParameterArray]) -> int:
        """Evaluate the model. Return the number of epochs since the lowest validation loss."""
        history, (loss, *metrics) = self.history, self.evaluate(self.feed).tolist()
        history.validation_loss.append(loss)
        for curve, metric in zip(history.validation_metrics.values(), metrics):
            curve.append(metric)
        if math.isnan(loss):
            raise NotFiniteError(
                f"the validation loss is NaN after epoch {len(history.loss)}, though the training "
                "loss is not. Find the row with predict, and the op with blame"
            )
        if history.best_epoch is None or loss < history.validation_loss[history.best_epoch]:
            state = weights + list(buffers) if buffers else weights
            self.best_state = state, state.data
            history.best_epoch = len(history.validation_loss) - 1
        return len(history.validation_loss) - 1 - history.best_epoch

    def restore_best_state(self) -> None:
        if self.best_state is not None:
            with defer_sigint():
                state, data = self.best_state
                state.data = data
