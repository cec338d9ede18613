"""Molecules, forces and sampled neighborhoods: the models of the graph demos."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from benchmarks.workloads.base import workload_class
from benchmarks.workloads.training import GCN, GIN, MLP, Data


@workload_class
class GINE(GIN):
    """On ESOL: the network of `demos.molecules`. `widths` is (atom features, hidden width)."""

    kind: str = "gine"
    depth: int = 3
    edge_width: int = 6

    @property
    def layer_sizes(self) -> list[tuple[int, int]]:
        width = self.widths[1]
        layer = [(self.edge_width, width), (width, width), (width, width)]
        return [self.widths, *layer * self.depth, (3 * width, width), (width, 1)]

    @cached_property
    def data(self) -> list[Data]:
        from rdkit import Chem

        from demos.datasets import load_esol
        from demos.molecules import convert_molecule

        def convert(text: str, y: float) -> Data:
            graph = convert_molecule(Chem.MolFromSmiles(text))
            x = np.array([node.features.data for node in graph.nodes])
            bonds = np.reshape([edge.features.data for edge in graph.edges], (-1, self.edge_width))
            return self._cast_floats(Data(x, np.array([y]), graph.edge_index, bonds.repeat(2, 0)))

        _, smiles, solubilities = load_esol(os.environ.get("GLASSGRAD_DATA"))
        return list(map(convert, smiles[: self.row_count], solubilities))


@workload_class
class Forces(MLP):
    """The network of `demos.forces` on `row_count` systems of 3 to 8 bodies, in one batch."""

    kind: str = "forces"

    unit = "epoch"

    @cached_property
    def data(self) -> list[Data]:
        from demos.forces import TRAINING_SIZES, compute_true_forces

        rng = np.random.default_rng([self.seed, 1])
        systems = [rng.normal(size=(size, 2)) for size in np.resize(TRAINING_SIZES, self.row_count)]
        return [
            self._cast_floats(
                Data(x, compute_true_forces(x), np.argwhere(1 - np.eye(len(x))).T[::-1])
            )
            for x in systems
        ]

    def concatenate_systems(self) -> Data:
        """Return all systems as one graph, whose edges are sorted by target."""
        x, y, edges, *_ = zip(*self.data)
        offsets = np.cumsum([0, *map(len, x)])
        edges = np.hstack([local + offset for local, offset in zip(edges, offsets)])
        return Data(np.vstack(x), np.vstack(y), edges)


@workload_class
class SampledSAGE(GCN):
    """SAGE layers on sampled neighborhoods of the first `labeled_count` nodes."""

    kind: str = "sampled_sage"
    labeled_count: int
    num_neighbors: tuple[int, ...]

    unit = "step"

    @property
    def unit_count(self) -> int:
        return self.labeled_count // self.batch_size

    @property
    def layer_sizes(self) -> list[tuple[int, int]]:
        """For each layer, the sizes of the neighbors' matrix and of the node's own."""
        return [sizes for sizes in pairwise(self.widths) for _ in range(2)]

    def make_deterministic(self) -> SampledSAGE:
        """Return one batch on a small graph, with every neighbor."""
        sizes = {"row_count": 2000, "edge_count": 5000, "labeled_count": self.batch_size}
        return replace(self, num_neighbors=(-1,) * len(self.num_neighbors), **sizes)
