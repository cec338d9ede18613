"""`TrainingRecorder`: a callback for `fit`, and a page with a slider over the epochs."""

from __future__ import annotations

import operator
from pathlib import Path
from typing import Any

import numpy as np

from autograd import ParameterArray
from autograd.extend import Array, Page, Parameters, defer_sigint, render_document
from nn.diagnostics.analysis import analyze_evaluations
from nn.diagnostics.layer_samples import LayerSamples
from nn.diagnostics.probes import create_probe
from nn.module import Module
from nn.training.history import History
from nn.training.task import Loss, Model

SCRIPT = Path(__file__).parent / "web" / "recorder.js"
MAX_INTERVALS, MIN_INTERVALS = 32, 4  # between the evenly spaced snapshots
MAX_SNAPSHOT_BYTES = 256 << 20  # a larger model gets fewer snapshots
EARLY_SNAPSHOTS = 4  # at 1/2, 1/4, … of the first interval, when the weights change fastest
MAX_CURVE_POINTS = 1000
MAX_EXAMPLES, MIN_EXAMPLES = 48, 4  # on which the activations are measured
MAX_SAMPLED_UNITS = 100_000  # over all examples and snapshots; bounds the time to build the page
MAX_HEAT_MAPS, MAX_HEAT_MAP_SIZE = 32, 48


class TrainingRecorder(Page):
    """Pass it as the `callback` of `fit`, and then `show`, `save` or display it in a notebook.

    During training it only copies the weights, at up to 38 epochs spread over the run. The page
    then evaluates each copy on X and Y. For a GNN, those are the graph and the targets of
    `gnn.fit`. A `model` that is not a Module needs `parameters`, its weights.

    >>> import nn
    >>> line, X, Y = nn.Linear(1, 1), [0, 1, 2], [1, 3, 5]
    >>> recorder = TrainingRecorder(line, X, Y, loss=nn.mse)
    >>> optimizer = nn.SGD(line.parameters(), lr=0.2)
    >>> _ = nn.fit(line, X, Y, loss=nn.mse, optimizer=optimizer, epochs=3, callback=recorder)
    >>> recorder.epochs
    [0, 1, 2, 3]
    >>> recorder.restore(1)
    """

    height = 760

    def __init__(
        self,
        model: Model,
        X: Any,
        Y: Any,
        *,
        loss: Loss,
        parameters: Any = None,
        compiled: bool = True,
    ) -> None:
        if parameters is None and not hasattr(model, "parameters"):
            raise TypeError(
                f"model is a {type(model).__name__}, whose weights cannot be listed. Pass them as "
                "parameters=..., as for the optimizer"
            )
        self._module = model if isinstance(model, Module) and parameters is None else None
        self._weights = Parameters(model.parameters() if parameters is None else parameters)  # type: ignore[attr-defined]
        self._loss, self._probe = loss, create_probe(model, X, Y, loss, compiled)
        self._snapshots = {0: self._read_state()}
        affordable_count = MAX_SNAPSHOT_BYTES // max(8 * len(self._weights), 1)
        self._max_intervals = min(max(affordable_count, MIN_INTERVALS), MAX_INTERVALS)
        self._curves: dict[str, dict[int, float]] = {}
        self._history: History | None = None
        self._epoch_offset = self._last_epoch = 0  # a second `fit` continues the count
        self._document: str | None = None

    @property
    def epochs(self) -> list[int]:
        """The recorded epochs. 0 stands for the weights when the recorder was created."""
        return list(self._snapshots)

    def restore(self, epoch: int) -> None:
        """Put the weights after `epoch`, one of `epochs`, into the model."""
        if operator.index(epoch) not in self._snapshots:
            raise ValueError(f"epoch {epoch} was not recorded. Choose one of {self.epochs}")
        self._write_state(self._snapshots[epoch])

    def get_next_epoch(self, history: History) -> int:
        """Tell `fit` how many of its epochs to run before the next call."""
        offset = self._epoch_offset if history is self._history else self._last_epoch
        epoch = offset + len(history.loss)
        interval = _compute_interval(epoch + 1, self._max_intervals)
        return (epoch // interval + 1) * interval - offset

    def __call__(self, history: History) -> None:
        if history is not self._history:
            self._history, self._epoch_offset = history, self._last_epoch
        epoch = self._epoch_offset + len(history.loss)
        self._extend_curves(history, epoch)
        interval = _compute_interval(epoch, self._max_intervals)
        early_epochs = {interval >> shift for shift in range(1, EARLY_SNAPSHOTS + 1)}
        kept = {k: x for k, x in self._snapshots.items() if k % interval == 0 or k in early_epochs}
        self._snapshots = kept | {epoch: self._read_state()}
        self._last_epoch, self._document = epoch, None

    def _extend_curves(self, history: History, epoch: int) -> None:
        curves = {"loss": history.loss, "validation loss": history.validation_loss}
        curves |= history.metrics
        curves |= {f"validation {name}": x for name, x in history.validation_metrics.items()}
        interval = _compute_interval(epoch, MAX_CURVE_POINTS)
        has_grown = interval != _compute_interval(self._last_epoch, MAX_CURVE_POINTS)
        first = (self._last_epoch // interval + 1) * interval
        for name, curve in curves.items():
            if curve:
                points = self._curves.setdefault(name, {})
                for old_epoch in list(points) if has_grown else [self._last_epoch]:
                    if old_epoch % interval and old_epoch > 1:
                        points.pop(old_epoch, None)
                for new_epoch in [*range(first, epoch, interval), epoch]:
                    points[new_epoch] = curve[new_epoch - self._epoch_offset - 1]

    def _read_state(self) -> Any:
        return np.array(self._weights.data) if self._module is None else self._module.state_dict()

    def _write_state(self, state: Any) -> None:
        with defer_sigint():
            if self._module is None:
                self._weights.data = state
            else:
                self._module.load_state_dict(state)

    @property
    def html(self) -> str:
        if self._document is None:
            current_state = self._read_state()
            try:
                self._document = render_document("Training", SCRIPT, self._build_payload())
            finally:
                self._write_state(current_state)
        return self._document

    def _build_payload(self) -> dict[str, Any]:
        _, layers = analyze_evaluations(self._probe.evaluate(1), self._loss)
        unit_count = max(sum(len(units) for layer in layers for units in layer.examples), 1)
        affordable_count = MAX_SAMPLED_UNITS // (unit_count * len(self._snapshots))
        example_count = min(max(affordable_count, MIN_EXAMPLES), MAX_EXAMPLES)
        snapshots = []
        for epoch, state in self._snapshots.items():
            self._write_state(state)
            evaluations = self._probe.evaluate(example_count)
            diagnosis, layers = analyze_evaluations(evaluations, self._loss)
            snapshots.append(
                {
                    "epoch": epoch,
                    "problems": diagnosis.problems,
                    "layers": list(map(_describe_layer, layers)),
                    "weights": self._describe_weights(),
                    "prediction": self._probe.predict(),
                }
            )
        curves = [
            {"name": name, "epochs": list(points), "values": np.array(list(points.values()))}
            for name, points in self._curves.items()
        ]
        return {"snapshots": snapshots, "curves": curves, "plot": self._probe.describe_plot()}

    def _describe_weights(self) -> list[dict[str, Any]]:
        arrays = [(x.name, x.data) for x in self._weights.parts if isinstance(x, ParameterArray)]
        scalars = [x.data for x in self._weights.parts if not isinstance(x, ParameterArray)]
        arrays += [("scalar weights", np.concatenate(scalars))] if scalars else []
        return [{"name": name, **_describe_matrix(data)} for name, data in arrays[:MAX_HEAT_MAPS]]

    def __repr__(self) -> str:
        return (
            f"TrainingRecorder({len(self._snapshots)} snapshots of {self._last_epoch:,} epochs; "
            'to see them, call .show() or .save("training.html"))'
        )


def _compute_interval(epoch: int, max_count: int) -> int:
    """Return the least power of two that divides `epoch` epochs into at most `max_count` parts."""
    return 1 << (max(epoch - 1, 0) // max_count).bit_length()


def _describe_layer(layer: LayerSamples) -> dict[str, Any]:
    statistics = layer.summarize()
    fractions = {"saturated": statistics.saturated, "dead": statistics.dead}
    outputs, derivatives, _ = layer.stack_examples()
    is_dead = ~derivatives.any(axis=0) & (statistics.dead is not None)
    return {
        "name": layer.name,
        "activation": layer.activation,
        "gradient": np.array([statistics.gradient]),  # an array, since JSON has no NaN
        "deadUnits": np.flatnonzero(is_dead[:MAX_HEAT_MAP_SIZE]).tolist(),
        **fractions,
        **_describe_matrix(outputs),
    }


@np.errstate(all="ignore")
def _describe_matrix(array: Array) -> dict[str, Any]:
    matrix = array.reshape(len(array) if array.ndim > 1 else 1, -1)
    corner = matrix[:MAX_HEAT_MAP_SIZE, :MAX_HEAT_MAP_SIZE]
    return {"shape": matrix.shape, "width": corner.shape[1], "corner": corner.astype(np.float32)}
