"""How `TrainingRecorder` evaluates a model on its data. `gnn` registers a probe for graphs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from autograd import jit
from autograd.extend import Array, DataError, inference
from nn.diagnostics.layer_samples import Evaluation, compute_constant_loss, evaluate_examples
from nn.training.fit import predict
from nn.training.supervised import make_supervised_task
from nn.training.task import Loss, Model

CURVE_POINTS, GRID_SIZE = 120, 48
MAX_PLOTTED_EXAMPLES, MAX_PLOTTED_CURVES = 500, 8


class Probe(Protocol):
    def evaluate(self, max_count: int) -> Iterator[Evaluation]:
        """Run the model eagerly on a fixed sample of about `max_count` examples."""

    def describe_plot(self) -> dict[str, Any] | None:
        """Return the fixed part of the plot of predictions, for prediction_plot.js."""

    def predict(self) -> dict[str, Any] | None:
        """Return the part of that plot which depends on the current weights."""


# Each returns None unless X is of its kind.
probe_factories: list[Callable[[Model, Any, Any, Loss, bool], Probe | None]] = []


def create_probe(model: Model, X: Any, Y: Any, loss: Loss, compiled: bool) -> Probe:
    probes = (factory(model, X, Y, loss, compiled) for factory in probe_factories)
    return next(filter(None, probes), None) or TableProbe(model, X, Y, loss, compiled)


class OutputDecoder:
    """Turns a model's outputs into classes with a confidence, or into one number each."""

    def __init__(self, targets: Array, width: int, loss: Loss) -> None:
        targets = targets.reshape(len(targets), -1)
        labels = np.unique(targets)
        self.class_names: list[str] | None = None
        self.threshold: float | None = None
        self.targets = targets[:, 0]
        if width > 1 and targets.shape[1] == 1 and set(labels) <= set(range(width)):
            self.class_names = list(map(str, range(width)))
        elif width > 1 and set(labels) == {0, 1} and (targets.sum(axis=1) == 1).all():
            self.class_names, self.targets = list(map(str, range(width))), targets.argmax(axis=1)
        elif width == 1 and len(labels) == 2:
            # The boundary is the output at which the loss prefers neither label.
            for threshold in (0.0, float(labels.mean())):
                first, second = (
                    compute_constant_loss(np.array([threshold]), [x], loss) for x in labels
                )
                if math.isfinite(first) and math.isclose(first, second):
                    self.class_names, self.threshold = [f"{x:g}" for x in labels], threshold
                    self.targets = self.targets == labels[1]
                    break

    def describe_targets(self, rows: Any = slice(None)) -> dict[str, Any]:
        return {"classNames": self.class_names, "targets": self.targets[rows].astype(np.float32)}

    @np.errstate(all="ignore")
    def decode(self, outputs: Array) -> dict[str, Any]:
        outputs = outputs.reshape(len(outputs), -1)
        if self.class_names is None:
            return {"values": outputs[:, 0].astype(np.float32)}
        if self.threshold is not None:
            outputs = np.column_stack([np.full(len(outputs), self.threshold), outputs])
        second, best = np.sort(outputs)[:, -2:].T
        classes = np.where(np.isnan(best), np.nan, outputs.argmax(axis=1))
        return {"values": classes.astype(np.float32), "margins": (best - second).astype(np.float32)}


class TableProbe:
    """Examples in rows. Inputs of one dimension get a curve, and those of two a surface."""

    def __init__(self, model: Model, X: Any, Y: Any, loss: Loss, compiled: bool) -> None:
        make_supervised_task(model, loss, X, Y, "float64", False)  # raises now, not after training
        self.model, self.X, self.Y, self.loss = model, X, Y, loss
        self.function = jit(model) if compiled else None
        self.inputs, self.targets = _to_dense_array(X), _to_dense_array(Y)
        self.dimension_count = 0
        if self.inputs is not None and self.targets is not None and self.inputs.ndim <= 2:
            self.points = self.inputs.reshape(len(self.inputs), -1)
            is_discrete = (self.points % 1 == 0).all() and not self._accepts_fractions()
            self.dimension_count = self.points.shape[1] * (
                self.points.shape[1] <= 2 and not is_discrete
            )

    def evaluate(self, max_count: int) -> Iterator[Evaluation]:
        return evaluate_examples(self.model, self.X, self.Y, self.loss, max_count)

    def describe_plot(self) -> dict[str, Any] | None:
        if not self.dimension_count:
            return None
        rows = np.random.default_rng(0).permutation(len(self.points))[:MAX_PLOTTED_EXAMPLES]
        plot = {"ranges": self._compute_ranges(), "points": self.points[rows].astype(np.float32)}
        if self.dimension_count == 1:
            targets = self.targets.reshape(len(self.points), -1)[rows, :MAX_PLOTTED_CURVES]
            return plot | {"kind": "curve", "targets": list(targets.T.astype(np.float32))}
        return plot | {"kind": "surface", **self._create_decoder().describe_targets(rows)}

    def predict(self) -> dict[str, Any] | None:
        if not self.dimension_count:
            return None
        size = CURVE_POINTS if self.dimension_count == 1 else GRID_SIZE
        centers = (np.arange(size) + 0.5) / size
        axes = [low + (high - low) * centers for low, high in self._compute_ranges()]
        try:
            outputs = self._run_model(np.stack(np.meshgrid(*axes), axis=-1))
        except DataError:  # the model rejects inputs between or around the examples
            return None
        if self.dimension_count == 1:
            return {"curves": list(outputs.T[:MAX_PLOTTED_CURVES].astype(np.float32))}
        return self._create_decoder().decode(outputs)

    def _create_decoder(self) -> OutputDecoder:
        return OutputDecoder(self.targets, self._run_model(self.points[:1]).shape[1], self.loss)

    def _compute_ranges(self) -> list[tuple[float, float]]:
        """Return the range of each input, with a margin."""
        ranges = []
        for low, high in zip(self.points.min(axis=0), self.points.max(axis=0)):
            margin = 0.06 * (high - low) or 1.0
            ranges.append((float(low - margin), float(high + margin)))
        return ranges

    def _run_model(self, points: Array) -> Array:
        examples = points.reshape(-1, *self.inputs.shape[1:])
        with inference():
            outputs = (
                self.function.map(examples)
                if self.function
                else predict(self.model, examples, compiled=False)
            )
        return np.asarray(outputs).reshape(len(examples), -1)

    def _accepts_fractions(self) -> bool:
        """Whether integer inputs are numbers, as in XOR, and not indices into an embedding."""
        try:
            predict(self.model, self.inputs[:1] + 0.5, compiled=False)
        except (ValueError, TypeError, LookupError):
            return False
        return True


def _to_dense_array(data: Any) -> Any:
    """Return `data` as floats, or None if it is sparse or ragged."""
    try:
        return np.asarray(data, dtype=float)
    except (ValueError, TypeError):
        return None
