"""The rows of the table: a workload, and the frameworks that run it."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from benchmarks.workloads.base import Workload
from benchmarks.workloads.gradients import (
    CNN,
    LSTM,
    PINN,
    GaussianMixture,
    LogSumExp,
    LotkaVolterra,
    RungeKutta,
    Transformer,
)
from benchmarks.workloads.graph_tasks import GINE, Forces, SampledSAGE
from benchmarks.workloads.scalar_transformer import ScalarTransformer
from benchmarks.workloads.training import GAT, GCN, GIN, MLP, EdgeMLP, RecurrentGNN


class BenchmarkCase(NamedTuple):
    name: str
    workload: Workload
    peers: tuple[str, ...]
    subject: str = "glassgrad"

    @property
    def frameworks(self) -> tuple[str, ...]:
        return self.subject, *self.peers


TORCH, JAX, PYG = ("torch", "torch-compile"), ("jax", "jax-fused"), ("pyg", "pyg-compile")
GRADIENT_PEERS = *TORCH, "jax"
ODE_PEERS = "casadi", "casadi-compile", "jax", "jax-forward", "torch"

SURFACE = MLP(
    widths=(2, 50, 100, 50, 25, 1),
    activations=("sigmoid", "relu", "sigmoid", "relu"),
    row_count=1000,
    dataset="surface",
    lr=0.005,
    dtype="float32",
)
MOONS = MLP(
    widths=(2, 16, 16, 1), activations=("relu",) * 2, row_count=100, dataset="moons", loss="hinge"
)
DIGITS = MLP(
    widths=(64, 32, 10),
    activations=("tanh",),
    row_count=56 * 32,
    batch_size=32,
    loss="cross_entropy",
)
WIDE = replace(
    DIGITS,
    widths=(784, 256, 10),
    activations=("relu",),
    row_count=40 * 256,
    batch_size=256,
    dtype="float32",
)
CLASSIFIER_OPTIONS = {"loss": "cross_entropy", "optimizer": "Adam", "dtype": "float32"}
CORA = GCN(
    widths=(1433, 16, 7),
    activations=("relu",),
    row_count=2708,
    dataset="cora",
    weight_decay=5e-4,
    dropout=0.5,
    **CLASSIFIER_OPTIONS,
)
LARGE_GAT = GAT(
    widths=(16, 32, 4),
    head_counts=(4, 1),
    activations=("elu",),
    row_count=200_000,
    edge_count=500_000,
    **CLASSIFIER_OPTIONS,
)
EDGE_MLP = EdgeMLP(
    widths=(16, 16, 16),
    activations=("tanh",) * 2,
    row_count=10_000,
    edge_count=100_000,
    dtype="float32",
)
MUTAG_OPTIONS = {"row_count": 188, "batch_size": 32, **CLASSIFIER_OPTIONS}
MUTAG_GIN = GIN(widths=(7, 32, 32, 32, 2), activations=("relu",) * 3, **MUTAG_OPTIONS)
MUTAG_RECURRENT = RecurrentGNN(widths=(7, 5, 2), activations=(), **MUTAG_OPTIONS)
ADAM_OPTIONS = {"optimizer": "Adam", "lr": 0.001, "dtype": "float32"}
ESOL_GINE = GINE(widths=(25, 64), activations=(), row_count=1128, batch_size=32, **ADAM_OPTIONS)
FORCES = Forces(widths=(1, 32, 32, 1), activations=("tanh",) * 2, row_count=600, **ADAM_OPTIONS)
SAMPLED_SAGE = SampledSAGE(
    widths=(64, 64, 8),
    activations=("relu",),
    row_count=200_000,
    edge_count=2_000_000,
    labeled_count=4096,
    batch_size=1024,
    num_neighbors=(10, 10),
    **CLASSIFIER_OPTIONS,
)
PREDICT = replace(SURFACE, kind="predict")

GPT_16 = Transformer(width=16, layer_count=1, position_count=16, row_count=16)
GPT_64 = Transformer(width=64, layer_count=2, position_count=64, row_count=16)
GRADIENT_WORKLOADS = {
    "gpt-16": GPT_16,
    "gpt-single": replace(GPT_16, position_count=8, row_count=1),
    "gpt-64": GPT_64,
    "gpt-128": replace(GPT_64, layer_count=4, position_count=128, row_count=8),
    "cnn": CNN(channel_counts=(1, 6, 16), kernel_size=5, row_count=64),
    "cnn-padded": CNN(channel_counts=(1, 8, 16, 16), kernel_size=3, padding=1, row_count=64),
    "gmm": GaussianMixture(dimension=32, component_count=50, row_count=1000),
    "lse": LogSumExp(size=100_000),
}
LONG_LSTM = LSTM(input_size=8, hidden_size=32, step_count=1000, row_count=32)

CASES = [
    BenchmarkCase("surface-float32", SURFACE, TORCH + JAX),
    BenchmarkCase("surface-float64", replace(SURFACE, dtype="float64"), TORCH + JAX),
    BenchmarkCase("surface-10000-steps", replace(SURFACE, total_epochs=10_000), ("torch",)),
    BenchmarkCase("moons", MOONS, TORCH + JAX),
    BenchmarkCase("digits", DIGITS, TORCH + JAX),
    BenchmarkCase("wide", WIDE, TORCH + JAX),
    BenchmarkCase("scalar-moons", MOONS, ("glassgrad",), "glassgrad-scalar"),
    BenchmarkCase("scalar-surface", SURFACE, ("glassgrad",), "glassgrad-scalar"),
    BenchmarkCase("loop-moons", MOONS, ("torch",), "glassgrad-loop"),
    BenchmarkCase("loop-surface", SURFACE, ("torch",), "glassgrad-loop"),
    *(BenchmarkCase(*item, GRADIENT_PEERS) for item in GRADIENT_WORKLOADS.items()),
    # torch.compile supports neither the LSTM kernel nor a second derivative.
    BenchmarkCase("lstm", LONG_LSTM, ("torch", "jax")),
    BenchmarkCase("pinn", PINN(widths=(2, 32, 32, 32, 1), row_count=2000), ("torch", "jax")),
    BenchmarkCase("rk4", RungeKutta(size=100, step_count=100), ("jax",)),
    BenchmarkCase("ode-call", LotkaVolterra(), ODE_PEERS),
    BenchmarkCase("ode-1000-rows", LotkaVolterra(row_count=1000), ODE_PEERS),
    BenchmarkCase("cora", CORA, ("pyg", "pyg-sparse", *JAX)),
    BenchmarkCase("gat", LARGE_GAT, PYG),
    BenchmarkCase("edge-mlp", EDGE_MLP, PYG + JAX),
    BenchmarkCase("mutag-gin", MUTAG_GIN, PYG),
    BenchmarkCase("mutag-recurrent", MUTAG_RECURRENT, ("pyg",)),
    BenchmarkCase("esol-gine", ESOL_GINE, PYG),
    BenchmarkCase("forces", FORCES, ("pyg", *JAX)),  # torch.compile has no second derivative
    BenchmarkCase("sampled-sage", SAMPLED_SAGE, ("pyg",)),
    BenchmarkCase("predict-1-row", replace(PREDICT, row_count=1), ("torch", "jax")),
    BenchmarkCase("predict-against-jit", replace(PREDICT, row_count=1), ("glassgrad-jit",)),
    BenchmarkCase("predict-1000000-rows", replace(PREDICT, row_count=10**6), (*TORCH, "jax")),
    BenchmarkCase("eager-transformer", ScalarTransformer(), ("minimal",)),
    BenchmarkCase("eager-moons", replace(MOONS, kind="eager"), ("micrograd",)),
    # micrograd takes minutes for all 1,000 rows, so both frameworks get two.
    BenchmarkCase(
        "eager-surface-2-rows",
        replace(SURFACE, kind="eager", row_count=2, dtype="float64"),
        ("micrograd",),
    ),
    BenchmarkCase("eager-ode", LotkaVolterra(), ("micrograd",), "glassgrad-eager"),
    BenchmarkCase("import", Workload(kind="import"), ()),
]
