"""`diagnose`: the reasons why a network does not learn."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

import autograd
from autograd.extend import Array, flatten_with_shape, fork_rng, inference
from nn.diagnostics.layer_samples import (
    Evaluation,
    LayerSamples,
    collect_layer_samples,
    compute_constant_loss,
    evaluate_examples,
)
from nn.diagnostics.report import Diagnosis, LayerStatistics
from nn.training.task import Loss, Model

MAX_SATURATED_FRACTION = 0.8
MIN_GRADIENT_RATIO, MAX_GRADIENT_RATIO = 1e-4, 100.0  # relative to the last layer's gradient
MAX_CLASSIFIER_LOSS_RATIO = 1.5  # relative to the loss of a uniform prediction
MAX_LOSS_RATIO = 20.0  # for other losses, relative to the loss of the output 0
MAX_TARGET_RATIO = 1000.0  # of the largest target to the largest output
# A trained network often has saturated and dead units and needs no more gradient. So a problem of
# a layer is reported only while more than this fraction of the baseline loss remains.
MIN_REMAINING_LOSS, MIN_REMAINING_LOSS_IF_SATURATED = 0.1, 0.5


def diagnose(model: Model, X: Any, Y: Any, *, loss: Loss, rows: int = 256) -> Diagnosis:
    """Measure each layer's gradient and its saturated and dead units, and check the outputs.

    It runs eagerly, with dropout off, on a sample of `rows` examples, and changes nothing.

    >>> import nn
    >>> net = nn.MLP(1, [8, 1])
    >>> net.layers[0].bias.data = -10.0
    >>> report = diagnose(net, [0.0, 1.0, 2.0], [0.0, 1.0, 4.0], loss=nn.mse)
    >>> report.healthy, list(report.problems), report.layers[0].dead
    (False, ['dead'], 1.0)
    """
    if rows < 1:
        raise ValueError(f"rows must be >= 1, got {rows}")
    diagnosis, layers = analyze_evaluations(evaluate_examples(model, X, Y, loss, rows), loss)
    if not layers:
        raise ValueError(
            "found no layer and no activation in the model's graph. Pass the model itself: "
            "not compiled with jit, and not under no_grad()"
        )
    return diagnosis


def analyze_evaluations(
    evaluations: Iterator[Evaluation], loss: Loss
) -> tuple[Diagnosis, list[LayerSamples]]:
    """Consume `evaluations` with dropout off. Return the diagnosis, and its layers' samples."""
    problems: dict[str, str] = {}
    layers: dict[Any, LayerSamples] = {}
    total_loss, outputs, targets = 0.0, list[Array](), list[Any]()
    with inference(), fork_rng(0):
        for evaluation in evaluations:
            is_finite = collect_layer_samples(layers, evaluation)
            if not (problems or (is_finite and math.isfinite(evaluation.loss.data))):
                origin = autograd.blame(evaluation.loss)
                problems["not finite"] = f"The loss or a gradient is not finite: {origin}."
            total_loss += evaluation.loss.data
            outputs += map(_to_array, evaluation.outputs)
            targets += evaluation.targets
        samples = sorted(layers.values(), key=lambda layer: layer.depth)
        statistics = [layer.summarize() for layer in samples]
        if problems or not (samples and outputs):
            return Diagnosis(statistics, problems), samples

        mean_loss, remaining = total_loss / len(outputs), 1.0
        if len({output.shape for output in outputs}) == 1:
            problems = _find_output_problems(np.array(outputs), targets, loss, mean_loss)
            baseline = compute_constant_loss(np.mean(outputs, axis=0), targets, loss)
            remaining = mean_loss / baseline if baseline > 0 else float(mean_loss != 0)
    for name, advice in _find_layer_problems(samples, statistics).items():
        threshold = MIN_REMAINING_LOSS_IF_SATURATED if name == "saturated" else MIN_REMAINING_LOSS
        if remaining > threshold:
            problems[name] = advice
    return Diagnosis(statistics, problems), samples


def _to_array(values: Any) -> Array:
    vector, shape = flatten_with_shape(values)
    return vector.data.reshape(shape)


@np.errstate(all="ignore")
def _find_output_problems(
    outputs: Array, targets: list[Any], loss: Loss, mean_loss: float
) -> dict[str, str]:
    """Compare the model with one that knows nothing. `outputs` has a row for each example."""
    shape = outputs.shape[1:]
    class_count = max(shape[-1] if shape else 1, 2)
    uniform_loss = math.log(class_count)
    zero_loss = compute_constant_loss(np.zeros(shape), targets, loss)
    # Any form of cross-entropy is recognized by its value for a uniform prediction.
    expects_logits = math.isclose(zero_loss, uniform_loss)
    expects_probabilities = math.isclose(
        compute_constant_loss(np.full(shape, 1 / class_count), targets, loss), uniform_loss
    )
    rows = outputs.reshape(len(outputs), -1)
    if expects_logits and rows.min() >= 0 and rows.shape[1] > 1 and np.allclose(rows.sum(1), 1):
        return {
            "double softmax": "Softmax is applied twice: the outputs are probabilities, but the "
            "loss expects logits. Remove the softmax from the model."
        }
    if expects_logits or expects_probabilities:
        if mean_loss <= MAX_CLASSIFIER_LOSS_RATIO * uniform_loss:
            return {}
        return {
            "overconfident": f"Overconfident outputs: the loss is {mean_loss:.3g}, and a uniform "
            f"prediction would score log({class_count}) = {uniform_loss:.3g}. If the model is "
            "untrained, its initialization is too large: scale the last layer's weights by 0.01, "
            "set its bias to 0, and standardize the inputs."
        }
    max_output, max_target = np.abs(rows).max(), max(np.abs(_to_array(x)).max() for x in targets)
    if mean_loss > MAX_LOSS_RATIO * zero_loss > 0:
        return {
            "output scale": f"The outputs are too large: the loss is {mean_loss:.3g}, and the "
            f"output 0 would score {zero_loss:.3g}. Start from smaller weights, and standardize "
            "the inputs and the targets."
        }
    if max_target > MAX_TARGET_RATIO * max(max_output, 1.0):
        return {
            "output scale": f"The targets reach {max_target:.3g}, but the outputs only "
            f"{max_output:.3g}. Standardize the targets."
        }
    return {}


def _find_layer_problems(
    samples: list[LayerSamples], layers: list[LayerStatistics]
) -> dict[str, str]:
    """Return advice for each problem of the layers, by the problem's name."""
    problems = {}
    # Half of a new ReLU layer may be inactive for all inputs, and by chance more of a narrow one.
    if dead := [x for x in layers if (x.dead or 0) >= min(1, max(0.75, 0.5 + 1.5 / x.units**0.5))]:
        problems["dead"] = (
            f"Dead ReLUs: {_format_fractions(dead, 'dead')} are off for every example, so they "
            "cannot learn. Use leaky_relu or elu, lower the learning rate, and center the inputs."
        )
    if saturated := [x for x in layers if (x.saturated or 0) >= MAX_SATURATED_FRACTION]:
        problems["saturated"] = (
            f"Saturated units: {_format_fractions(saturated, 'saturated')} are on the flat part of "
            "their curve. Standardize the inputs, start from smaller weights, or add LayerNorm."
        )
    if any(layer.dead == 1 for layer in layers):
        return problems  # that layer blocks the gradient, which explains all other symptoms
    if symmetric := [layer.name for layer in samples[:-1] if layer.has_identical_units()]:
        problems["symmetric"] = (
            f"Identical units: all units of {symmetric[0]} have the same output and the same "
            "gradient, so they will stay identical. Start from random weights."
        )
    last = layers[-1]
    if not last.gradient:
        problems["no gradient"] = (
            f"No gradient reaches {last.name}. Check that the loss depends on the output through "
            "differentiable ops, and not through .data, detach() or a comparison."
        )
        return problems
    # A side branch may receive no gradient at all. Depth makes one small, but not exactly 0.
    weakest = min((x for x in layers if x.gradient), key=lambda layer: layer.gradient)
    strongest = max(layers, key=lambda layer: layer.gradient)
    if (ratio := weakest.gradient / last.gradient) < MIN_GRADIENT_RATIO:
        has_sigmoid = any(layer.activation == "sigmoid" for layer in layers[:-1])
        problems["vanishing"] = (
            f"Vanishing gradient: that of {weakest.name} is {ratio:.1g} times that of {last.name}. "
            f"{'Use elu or leaky_relu' if has_sigmoid else 'Start from larger weights'}"
            ", add LayerNorm or skip connections (h + layer(h)), or use fewer layers."
        )
    if (ratio := strongest.gradient / last.gradient) > MAX_GRADIENT_RATIO:
        problems["exploding"] = (
            f"Exploding gradient: that of {strongest.name} is {ratio:.3g} times that of "
            f"{last.name}. Start from smaller weights, add LayerNorm, or lower the learning rate."
        )
    return problems


def _format_fractions(layers: list[LayerStatistics], field: str) -> str:
    fractions = [f"{getattr(layer, field):.0%} of {layer.name}" for layer in layers[:3]]
    return ", ".join(fractions) + f" and most of {len(layers) - 3} more" * (len(layers) > 3)
