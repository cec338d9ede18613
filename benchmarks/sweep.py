"""Seeded random models, to show how the speed varies beyond the shapes of the table."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from statistics import median

import numpy as np

from benchmarks.cases import JAX, BenchmarkCase
from benchmarks.interleaving import Runner
from benchmarks.report import Comparison, compare_outcomes, print_header, print_row
from benchmarks.workloads.base import Workload
from benchmarks.workloads.gradients import CNN, LSTM, Transformer
from benchmarks.workloads.training import GCN, MLP, EdgeMLP

ACTIVATIONS = "elu", "leaky_relu", "relu", "sigmoid", "softplus", "tanh"
PEERS = {MLP: ("torch", *JAX), GCN: ("pyg", "pyg-sparse", *JAX), EdgeMLP: ("pyg", *JAX)}
# A model is resampled if its forward pass exceeds either limit. That bounds the time of a sweep.
MAX_PRODUCTS, MAX_ACTIVATIONS = 5e8, 1e7


def _sample_size(rng: np.random.Generator, low: int, high: int) -> int:
    """Return a log-uniform integer in [low, high]."""
    return int(np.exp(rng.uniform(np.log(low), np.log(high + 1))))


def _sample_common_options(rng: np.random.Generator) -> dict[str, object]:
    return {"dtype": str(rng.choice(["float32", "float64"])), "seed": int(rng.integers(2**32))}


def sample_mlp(
    rng: np.random.Generator, family: type[MLP] = MLP, activations: Sequence[str] = ACTIVATIONS
) -> MLP:
    """Odd widths up to 511, 1 to 12 layers, and 1 to 100,000 rows or nodes."""
    sample_size = partial(_sample_size, rng)
    while True:
        depth = int(rng.integers(1 + ("piecewise" in activations), 13 if family is MLP else 5))
        widths = tuple(sample_size(1, 511) | 1 for _ in range(depth + 1))
        row_count, options = sample_size(1 if family is MLP else 10, 100_000), {}
        if family is not MLP:
            options = {"edge_count": row_count * sample_size(2, 16), "has_hubs": True}
        if family is EdgeMLP:
            options["hidden_width"] = sample_size(1, 511) | 1
            options["edge_width"] = sample_size(1, 15) | 1
        workload = family(
            widths=widths,
            activations=tuple(rng.choice(activations, depth - (family is not EdgeMLP)).tolist()),
            row_count=row_count,
            loss="cross_entropy" if widths[-1] > 1 and rng.random() < 0.5 else "mse",
            optimizer=str(rng.choice(["SGD", "Adam"])),
            lr=0.001,
            **_sample_common_options(rng),
            **options,
        )
        item_count = options.get("edge_count", row_count)
        weight_count = sum(n_in * n_out for n_in, n_out in workload.layer_sizes)
        product_count = (item_count if family is EdgeMLP else row_count) * weight_count
        activation_count = item_count * np.sum(workload.layer_sizes) / 2
        if product_count <= MAX_PRODUCTS and activation_count <= MAX_ACTIVATIONS:
            return workload


def sample_transformer(rng: np.random.Generator) -> Transformer:
    head_count = _sample_size(rng, 1, 4)
    return Transformer(
        width=head_count * _sample_size(rng, 3, 16),
        head_count=head_count,
        layer_count=_sample_size(rng, 1, 3),
        position_count=_sample_size(rng, 4, 48),
        row_count=_sample_size(rng, 1, 128),
        **_sample_common_options(rng),
    )


def sample_cnn(rng: np.random.Generator) -> CNN:
    while True:
        hidden_channels = [_sample_size(rng, 2, 24) for _ in range(rng.integers(1, 4))]
        workload = CNN(
            channel_counts=(_sample_size(rng, 1, 3), *hidden_channels),
            kernel_size=int(rng.integers(2, 6)),
            padding=int(rng.integers(2)),
            image_size=_sample_size(rng, 8, 32),
            row_count=_sample_size(rng, 1, 256),
            **_sample_common_options(rng),
        )
        if workload.feature_count:
            return workload


def sample_lstm(rng: np.random.Generator) -> LSTM:
    return LSTM(
        input_size=_sample_size(rng, 1, 32),
        hidden_size=_sample_size(rng, 4, 96),
        step_count=_sample_size(rng, 5, 500),
        row_count=_sample_size(rng, 1, 128),
        **_sample_common_options(rng),
    )


SAMPLERS = [
    sample_mlp,
    sample_transformer,
    partial(sample_mlp, family=GCN),
    sample_cnn,
    sample_mlp,
    sample_lstm,
    partial(sample_mlp, family=EdgeMLP),
    partial(sample_mlp, activations=["piecewise"]),  # written with Python's `if`
]


def make_cases(count: int, seed: int) -> list[BenchmarkCase]:
    """Cycle through `SAMPLERS`. A model depends only on `seed` and on its number."""
    cases = []
    for index in range(count):
        workload = SAMPLERS[index % len(SAMPLERS)](np.random.default_rng([seed, index]))
        peers = PEERS.get(type(workload), ("torch", "jax"))
        cases.append(BenchmarkCase(str(index + 1), workload, peers))
    return cases


def _describe_workload(workload: Workload) -> str:
    """List the fields that differ from the class's defaults."""
    fields = [
        f"{name}={value}"
        for name, value in vars(workload).items()
        if name not in ("seed", "lr") and value != getattr(type(workload), name, None)
    ]
    return f"{type(workload).__name__}({', '.join(fields)})"


def print_sweep(cases: dict[BenchmarkCase, Sequence[str]], runner: Runner) -> list[Comparison]:
    """Print each model's speedup over its fastest peer, then the median and the minimum."""
    print_header("Number", "Model", "glassgrad", "Fastest peer", "Speedup")
    comparisons = []
    for case, frameworks in cases.items():
        description = _describe_workload(case.workload)
        comparison = compare_outcomes(case, runner.measure_frameworks(case.workload, frameworks))
        print_row(case.name, description, *comparison.format_cells())
        comparisons.append(comparison)

    speedups = {"all": []}
    for comparison in comparisons:
        if comparison.speedup:
            workload = comparison.case.workload
            has_branches = "piecewise" in getattr(workload, "activations", ())
            family = "MLP with branches" if has_branches else type(workload).__name__
            speedups.setdefault(family, []).append(comparison.speedup)
            speedups["all"].append(comparison.speedup)
    if speedups["all"]:
        print_header("Family", "Models", "Median speedup", "Minimum", "Models under 1×")
        for family, values in speedups.items():
            cells = f"{median(values):.2f}×", f"{min(values):.2f}×", sum(x < 1 for x in values)
            print_row(family, len(values), *cells)
    return comparisons
