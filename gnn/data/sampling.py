"""Neighbor sampling (Hamilton, Ying and Leskovec 2017), at a cost set by the sample alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd.extend import Array, Endpoint, Feed, HopIndex, Index, Table
from gnn.data.batching import Batch, FullFeed
from gnn.data.storage import (
    EDGES,
    FEED_ITEMS,
    LOOPED_EDGES,
    NODES,
    GraphStorage,
    SelfLoopStorage,
    get_feed_key,
)

ALL_NEIGHBORS = -1
WEIGHT_AXES = {get_feed_key(axis, "sampling_weight"): axis for axis in (EDGES, LOOPED_EDGES)}
ENDPOINTS = {"source": Endpoint.SOURCE, "target": Endpoint.TARGET}
UNAVAILABLE_ITEMS = {"graph": "a Readout", "reverse": "edge.reverse"}


class NeighborSampler:
    """In hop h, each node first reached in hop h − 1 keeps `fanouts[h]` of its incoming arcs."""

    def __init__(self, storage: GraphStorage, feed: Feed, fanouts: Sequence[int]) -> None:
        self.storage, self.full, self.fanouts = storage, FullFeed(feed), fanouts
        targets = storage.get_item("target")
        self._starts, self._arcs = targets.csr_segments
        self._sources = targets.compose_sorted(storage.get_item("source"))
        self._local_indices = np.full(storage.node_count, -1, np.int32)  # −1 between samples

    def sample(self, seeds: Array, rng: np.random.Generator) -> tuple[SampledBatch, Array]:
        """Return a neighborhood of the nodes `seeds`, and their indices in it."""
        frontier = self._add_nodes(seeds.ravel(), 0)
        nodes, hops, node_count = [frontier], [], len(frontier)
        for fanout in self.fanouts:
            degrees = self._starts[frontier + 1] - self._starts[frontier]
            counts = (
                degrees if fanout == ALL_NEIGHBORS else np.minimum(degrees, min(fanout, 2**31 - 1))
            )
            offsets = self._starts[frontier].repeat(counts) + _sample_ranks(degrees, counts, rng)
            sources = self._sources.take(offsets)
            targets = np.arange(node_count - len(frontier), node_count).repeat(counts)
            weights = (degrees / np.maximum(counts, 1)).repeat(counts)  # 1 / inclusion probability
            frontier = self._add_nodes(sources, node_count)
            node_count += len(frontier)
            nodes.append(frontier)
            hops.append((self._local_indices.take(sources), targets, offsets, weights))
        local_seeds = self._local_indices[seeds]
        for hop_nodes in nodes:
            self._local_indices[hop_nodes] = -1

        sources, targets, offsets, weights = map(np.concatenate, zip(*hops))
        arcs = np.zeros((len(sources), 3), np.int32)
        arcs[:, 0], arcs[:, 1] = sources, targets
        return SampledBatch(self, nodes, offsets, arcs, weights), local_seeds

    def get_arcs(self, offsets: Array) -> Array:
        """Convert offsets in the adjacency lists to arcs of the full graph."""
        return self._arcs[offsets]  # type: ignore[no-any-return]

    def _add_nodes(self, candidates: Array, node_count: int) -> Array:
        """Number the candidates that are not yet in the sample, and return each of those once."""
        local_indices = self._local_indices
        candidates = candidates.astype(np.intp)  # which NumPy indexes by without a conversion
        unseen = candidates.compress(local_indices.take(candidates) < 0)
        local_indices[unseen] = occurrences = np.arange(len(unseen), dtype=np.int32)
        distinct: Array = unseen.compress(local_indices.take(unseen) == occurrences)
        local_indices[distinct] = np.arange(node_count, node_count + len(distinct), dtype=np.int32)
        return distinct


def _sample_ranks(degrees: Array, counts: Array, rng: np.random.Generator) -> Array:
    """Concatenate, for each node, a uniform subset of `counts[k]` integers below `degrees[k]`."""
    starts = counts.cumsum() - counts
    ranks: Array = np.arange(counts.sum()) - starts.repeat(counts)
    if len(limited := np.flatnonzero(counts < degrees)):
        # Floyd's algorithm, for all nodes at once. Its cost does not depend on the degrees.
        count = counts[limited[0]]
        bounds = degrees[limited] - count + np.arange(count)[:, None]
        chosen = (rng.random(bounds.shape) * (bounds + 1)).astype(np.intp)
        for step in range(1, count):
            is_taken = (chosen[:step] == chosen[step]).any(axis=0)
            np.copyto(chosen[step], bounds[step], where=is_taken)
        ranks[starts[limited] + np.arange(count)[:, None]] = chosen
    return ranks


class SampledBatch(Batch):
    """The feed of a sampled neighborhood. Its tables, degrees included, are the full graph's."""

    def __init__(
        self,
        sampler: NeighborSampler,
        hop_nodes: list[Array],
        offsets: Array,
        arcs: Array,
        weights: Array,
    ) -> None:
        super().__init__(sampler.full)
        nodes, self._hop_ends = np.concatenate(hop_nodes), np.cumsum(list(map(len, hop_nodes)))
        self._sampler, self._nodes, self._offsets, self._weights = sampler, nodes, offsets, weights
        self.topology = GraphStorage([], np.empty((len(nodes), 0)), arcs, np.empty((len(arcs), 0)))

    def select_rows(self, axis: str) -> Array:
        if axis == NODES:
            return self._nodes
        arcs = self._sampler.get_arcs(self._offsets)
        if axis == EDGES:
            return arcs
        looped: SelfLoopStorage = self._sampler.storage.looped
        loops = len(looped.arcs) - looped.node_count + self._nodes
        return np.concatenate([looped.edge_mapping[arcs[~self.topology.is_loop]], loops])

    def create_index(self, key: str) -> Index:
        name = FEED_ITEMS[key][1]
        if operation := UNAVAILABLE_ITEMS.get(name):
            raise ValueError(
                f"{operation} needs parts of the graph that a sampled neighborhood lacks; train "
                "without num_neighbors"
            )
        index: Index = self.topology[key]
        return HopIndex(index, ENDPOINTS[name], self.select_hop) if name in ENDPOINTS else index

    def select_hop(self, axis: str, hop: int) -> Array:
        """Return the nodes within `hop` hops of a seed, or the arcs into those nodes."""
        node_count = self._hop_ends[min(hop, len(self._hop_ends) - 1)]
        if axis == NODES:
            return np.arange(node_count)
        return np.flatnonzero(self[get_feed_key(axis, "target")].rows < node_count)

    def _create_item(self, key: str) -> Any:
        if (axis := WEIGHT_AXES.get(key)) is None:
            return super()._create_item(key)
        weights = self._weights
        if axis == LOOPED_EDGES:
            weights = np.concatenate([weights[~self.topology.is_loop], np.ones(len(self._nodes))])
        return Table(weights[:, None], axis)

    def __contains__(self, key: object) -> bool:
        return key in WEIGHT_AXES or super().__contains__(key)
