"""The one training loop: for tables and graphs, eager and compiled."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

import autograd
from autograd import NotFiniteError, Value
from autograd.extend import (
    Array,
    BufferUpdates,
    DataError,
    Feed,
    Guard,
    call_user_function,
    collect_buffer_updates,
    mean_over_rows,
)
from nn.clipping import check_max_norm
from nn.optimizers import IS_INSIDE_OBJECTIVE, Optimizer, check_optimizer
from nn.training.evaluation import make_evaluator
from nn.training.executors import (
    CompiledExecutor,
    CompiledGradientExecutor,
    EagerExecutor,
    Objective,
)
from nn.training.history import History
from nn.training.metrics import resolve_metrics
from nn.training.rule_analysis import is_compilable
from nn.training.task import Loss, Task, iterate_batches
from nn.training.validation import Validator

SECONDS_BETWEEN_REPORTS = 0.05
MAX_EPOCH_COUNT_GROWTH = 32  # the factor by which one native run may be longer than the last


def train(
    task: Task,
    *,
    optimizer: Optimizer,
    epochs: int,
    batch_size: int | None = None,
    validation: Task | None = None,
    patience: int | None = None,
    metrics: Sequence[str] | Mapping[str, Any] | None = None,
    max_grad_norm: float | None = None,
    lr_schedule: Callable[[int], float] | None = None,
    penalty: Callable[[], Any] | None = None,
    callback: Callable[[History], Any] | None = None,
    dtype: str = "float64",
    compiled: bool = True,
    progress: bool = True,
) -> History:
    """Minimise the mean loss of `task`. `nn.fit` describes the options.

    >>> import nn
    >>> class Three(Task):
    ...     example_count, guess, loss = 1, Value(0.0), staticmethod(nn.mse)
    ...     def make_feed(self, rows, rng): return {}
    ...     def map_examples(self, feed, function): return [function(self.guess, 3)]
    >>> train(Three(), optimizer=nn.SGD([Three.guess], lr=0.25), epochs=3).loss
    [9.0, 2.25, 0.5625]
    """
    _check_counts(epochs, batch_size, validation, patience)
    _check_functions(loss=task.loss, lr_schedule=lr_schedule, penalty=penalty, callback=callback)
    _check_update_options(optimizer, max_grad_norm, lr_schedule)
    metric_functions = resolve_metrics(metrics, task.loss)
    if optimizer._shuffle_rng is None:
        optimizer._dropout_seed = int(autograd.generator().integers(2**62))
        optimizer._shuffle_rng = np.random.default_rng(optimizer._dropout_seed)

    executor_type = EagerExecutor
    if compiled:
        executor_type = CompiledExecutor if is_compilable(optimizer) else CompiledGradientExecutor
    batch_size = batch_size or task.example_count
    has_one_row = task.is_sliceable and 1 in (batch_size, task.example_count)
    objective = _make_objective(task, list(metric_functions.values()), penalty)
    executor = executor_type(
        objective, optimizer, max_grad_norm, lr_schedule, dtype, task.axis if has_one_row else None
    )
    history = History(metrics={name: [] for name in metric_functions})
    validator, seed = None, optimizer._dropout_seed
    if validation is not None:
        validator = Validator(validation, metric_functions, history, seed, dtype, compiled)
    initial_weights = optimizer.parameters.data
    try:
        if validator and epochs:  # so that bad validation data raises before any weight changes
            validator.evaluate(validator.feed)
        run = _TrainingRun(task, batch_size, executor, history, validator, patience, callback)
        run.run_epochs(epochs, progress)
    except DataError as error:
        _locate_data_error(error, task, validation, metric_functions, dtype, compiled)
        raise
    finally:
        is_unchanged = np.array_equal(initial_weights.astype(dtype), optimizer.parameters.data)
        if validator and patience is not None:
            validator.restore_best_state()
    has_rate = optimizer.param_groups[0].get("lr") and lr_schedule is None
    if is_unchanged and any(history.loss) and has_rate:
        warnings.warn(
            "training changed no weight, because no gradient is large enough; see nn.diagnose",
            stacklevel=3,
        )
    return history


def _make_objective(task: Task, metrics: list[Loss], penalty: Any) -> Objective:
    def compute_objective(feed: Feed) -> tuple[list[Value], BufferUpdates]:
        token = IS_INSIDE_OBJECTIVE.set(True)
        try:
            with collect_buffer_updates() as updates:
                loss, *metric_means = task.compute_means(feed, [task.loss, *metrics])
                if penalty is not None:
                    loss = loss + mean_over_rows([call_user_function(penalty)])
        finally:
            IS_INSIDE_OBJECTIVE.reset(token)
        return [loss, *metric_means], updates

    return compute_objective


@dataclass
class _TrainingRun:
    """The epochs of one call of `train`, and what happens between them.

    A callback with a method `get_next_epoch(history)` is read-only: it changes nothing, and needs
    a call only at the epoch count that this method returns, and after the last epoch.
    """

    task: Task
    batch_size: int
    executor: EagerExecutor
    history: History
    validator: Validator | None
    patience: int | None
    callback: Any
    guard: Guard | None = None  # detects changes that the callback makes to compiled code

    def run_epochs(self, epochs: int, progress: bool) -> None:
        from tqdm import tqdm

        history, epoch_count, is_finished = self.history, 1, epochs == 0
        with tqdm(total=epochs, unit="epoch", delay=0.5, disable=not progress) as bar:
            try:
                while not is_finished:
                    callback_epoch = self._get_callback_epoch(epochs)
                    last_epoch = len(history.loss) + 1 if self.validator else callback_epoch
                    count = min(epoch_count, last_epoch - len(history.loss))
                    start_time = time.perf_counter()
                    self._take_steps(count)
                    growth = SECONDS_BETWEEN_REPORTS / (time.perf_counter() - start_time)
                    epoch_count = max(1, int(count * min(growth, MAX_EPOCH_COUNT_GROWTH)))
                    bar.set_postfix_str(f"loss={history.loss[-1]:.4g}", refresh=False)
                    bar.update(count)
                    is_finished = self._validate() or len(history.loss) >= epochs
                    is_due = is_finished or len(history.loss) >= callback_epoch
                    if self.callback is not None and is_due:
                        self._run_callback()
            except NotFiniteError as error:
                raise NotFiniteError(f"{error}. {self._describe_kept_weights()}") from None
            finally:
                self.executor.store()

    def _get_callback_epoch(self, epochs: int) -> int:
        """Return the epoch count at which the callback is next due, at most `epochs`."""
        next_epoch = len(self.history.loss) + 1
        if hasattr(self.callback, "get_next_epoch"):
            return min(epochs, max(next_epoch, int(self.callback.get_next_epoch(self.history))))
        return epochs if self.callback is None else next_epoch

    def _take_steps(self, epoch_count: int) -> None:
        """Train for `epoch_count` epochs, and append their mean loss and metrics to the history."""
        task, executor, history = self.task, self.executor, self.history
        rng, is_native = executor.optimizer._shuffle_rng, isinstance(executor, CompiledExecutor)
        assert rng is not None
        results: list[Array] = []
        target_counts: list[Array] = []
        try:
            for batches in iterate_batches(task, self.batch_size, epoch_count, rng, is_native):
                results.append(executor.run(batches))
                target_counts.append(task.count_targets(batches))
        except NotFiniteError as error:
            has_steps = executor.completed_steps > 0
            epoch = 1 + executor.completed_steps // math.ceil(task.example_count / self.batch_size)
            advice = (
                "Lower the learning rate" if has_steps else "No step was taken, so check the rows"
            )
            hint = "" if type(executor) is EagerExecutor else "; compiled=False shows its operands"
            raise NotFiniteError(
                f"training diverged in epoch {epoch}: {error}. {advice}, scale the data, or guard "
                f"that op{hint}"
            ) from None
        curves = [history.loss, *history.metrics.values()]
        counts = np.concatenate(target_counts).reshape(epoch_count, -1, 1)
        steps = np.concatenate(results).reshape(epoch_count, -1, len(curves))
        means = (steps * (counts / counts.sum(axis=1, keepdims=True))).sum(axis=1)
        for curve, column in zip(curves, means.T.tolist()):
            curve += column
        if len(history.loss) == epoch_count and any(history.loss):
            executor.check_any_weight_is_used()

    def _validate(self) -> bool:
        """Evaluate the validation data, if any. Return whether to stop early."""
        if self.validator is None:
            return False
        self.executor.store()
        weights, buffers = self.executor.optimizer.parameters, self.executor.buffers
        epochs_since_best = self.validator.record_epoch(weights, buffers)
        return self.patience is not None and epochs_since_best >= self.patience

    def _run_callback(self) -> None:
        self.executor.store()
        if hasattr(self.callback, "get_next_epoch") or type(self.executor) is EagerExecutor:
            self.callback(self.history)
            return
        if self.guard is None or self.guard.is_stale():
            optimizer_type = type(self.executor.optimizer)
            self.guard = Guard((self.executor.objective, optimizer_type, optimizer_type.rule))
        self.callback(self.history)
        self.executor.load(retrace := self.guard.is_stale())
        if self.validator and retrace:
            self.validator.retrace()

    def _describe_kept_weights(self) -> str:
        if self.patience is None or self.history.best_epoch is None:
            return "The model keeps its last finite weights"
        return f"The model has the weights of epoch {self.history.best_epoch + 1}, its best"


def _locate_data_error(
    error: DataError,
    training: Task,
    validation: Task | None,
    metrics: dict[str, Loss],
    dtype: str,
    compiled: bool,
) -> None:
    """Name the example that failed. The error's own row is an index into a shuffled batch."""
    error.row = None
    for prefix, task in ("", training), ("in the validation data, ", validation):
        if task is not None:
            feed = task.make_feed(None, np.random.default_rng(0))
            compute = partial(task.compute_means, functions=[task.loss, *metrics.values()])
            try:
                make_evaluator(compute, None, dtype, compiled)(feed)
            except DataError as located:
                task.annotate_error(located, feed)
                error.args = (f"{prefix}{located}",)
                return


def _check_counts(epochs: Any, batch_size: Any, validation: Any, patience: Any) -> None:
    counts = ("epochs", epochs, 0), ("batch_size", batch_size, 1), ("patience", patience, 1)
    for name, count, minimum in counts:
        is_omitted = count is None and name != "epochs"
        if not (is_omitted or (isinstance(count, Integral) and int(count) >= minimum)):
            raise ValueError(f"{name} must be an integer of at least {minimum}, not {count!r}")
    if patience is not None and validation is None:
        raise ValueError("patience monitors the validation loss, so pass validation=... too")


def _check_functions(**functions: Any) -> None:
    for name, function in functions.items():
        if not (callable(function) or (function is None and name != "loss")):
            raise TypeError(f"{name} must be a function, not {function!r:.60}")


def _check_update_options(optimizer: Any, max_grad_norm: Any, lr_schedule: Any) -> None:
    check_optimizer(optimizer)
    if max_grad_norm is not None:
        check_max_norm("max_grad_norm", max_grad_norm)
    if lr_schedule is not None and "lr" not in optimizer.param_groups[0]:
        raise ValueError(f"lr_schedule scales the setting lr, which {optimizer!r} does not have")
