"""Clustering of nodes, so that a graph of any size fits on a page.

The clusterings go from fine to coarse: a cluster for each Value, each neuron, each layer and each
module. The first that fits is drawn. If none does, the middle of the graph is elided.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from autograd.core import ops
from autograd.core.multi_output import MultiOutputNode, NodeOutput
from autograd.core.parameter_array import Parameter
from autograd.core.value import Value
from autograd.view.subgraph import (
    Graph,
    ModulePath,
    bypass_multi_output_nodes,
    expand_parameters,
    get_module_path,
)

ACTIVATIONS = {ops.tanh, ops.sigmoid, ops.relu, ops.leaky_relu, ops.elu, ops.softplus}
ACTIVATIONS |= {ops.gelu, ops.silu}
MAX_CLUSTERS = 4000  # clustering by op stops here: the graph has no repeated structure
EDGES_PER_CLUSTER = 12
MAX_NETWORK_RANKS = 6
FIRST_LEVELS, LAST_LEVELS = 3, 4  # the levels of a long chain that are not elided


@dataclass(eq=False)
class Cluster:
    """Nodes that are drawn as one box."""

    nodes: list[Any] = field(default_factory=list)
    sources: dict[Cluster, None] = field(default_factory=dict)  # an ordered set
    module_path: ModulePath = ()
    elided_count: int = 0  # the number in "… 99,000 more", or 0 for an ordinary cluster


def cluster_by_value(graph: Graph, max_nodes: int) -> tuple[Graph, list[Cluster]] | None:
    """Return `graph` with its weights, and a cluster for each Value, unless they do not fit."""
    expanded = expand_parameters(graph, max_nodes) if len(graph) <= 2 * max_nodes else None
    if expanded and _is_within_limit(singletons := _make_singletons(expanded), max_nodes):
        return expanded, singletons
    return None


def cluster_by_neuron(
    graph: Graph, results: Sequence[Value], max_nodes: int
) -> tuple[Graph, list[Cluster]] | None:
    """Return `graph` without its layers' weights, and a cluster for each neuron, if they fit."""
    if scalars := bypass_multi_output_nodes(graph, 100 * max_nodes * EDGES_PER_CLUSTER):
        neurons = _fuse_into_consumers(_make_singletons(scalars), results)
        if len(neurons) > 2 and _is_within_limit(neurons, max_nodes):
            return scalars, neurons
    return None


def is_feedforward_network(clusters: list[Cluster]) -> bool:
    """Whether `clusters` are mostly neurons, in few layers."""
    last_ops = [cluster.nodes[-1].op for cluster in clusters if cluster.sources]
    neuron_count = sum(op in ACTIVATIONS or op is ops.dot for op in last_ops)
    return 2 * neuron_count > len(last_ops) and get_longest_path(clusters) <= MAX_NETWORK_RANKS


def cluster_by_layer(
    graph: Graph, results: Sequence[Value], max_nodes: int
) -> tuple[Graph, list[Cluster]]:
    """Return at most `max_nodes` clusters, and the form of `graph` whose nodes they hold."""
    coarsest: list[Cluster] = []
    for clusters in _iterate_coarse_clusterings(graph, results):
        if (
            len(clusters) > 2
            and _is_within_limit(clusters, max_nodes)
            and get_longest_path(clusters) <= max(max_nodes // 2 - 4, 10)
        ):
            return graph, clusters
        coarsest = clusters if len(clusters) > 2 else coarsest
    if coarsest and 8 * len(coarsest) < len(graph):  # there are layers, but too many
        keys = _assign_elision_keys({x: tuple(x.sources) for x in coarsest}, max_nodes)
        return graph, _merge_clusters(coarsest, keys.__getitem__, elide=True)
    scalars = bypass_multi_output_nodes(graph, 100 * max_nodes * EDGES_PER_CLUSTER)
    return elide_middle(scalars or graph, max_nodes)


def elide_middle(graph: Graph, max_nodes: int) -> tuple[Graph, list[Cluster]]:
    """Keep the first and the last Values as clusters of one, and merge the others."""
    clusters: dict[Hashable, Cluster] = {}
    keys = _assign_elision_keys(graph, max_nodes)
    for node in graph:
        if (key := keys[node]) not in clusters:
            clusters[key] = Cluster()
        clusters[key].nodes.append(node)
    for cluster in clusters.values():
        values = [node for node in cluster.nodes if not isinstance(node, MultiOutputNode)]
        cluster.elided_count = len(values) if len(values) > 1 else 0
        representatives = {value.scope: value for value in values}.values()
        cluster.module_path = _get_common_prefix(list(map(get_module_path, representatives)))
    return graph, list(clusters.values())


def get_longest_path(clusters: list[Cluster]) -> int:
    """Return the number of clusters on the longest path."""
    return max(_compute_ranks(clusters).values())


def _compute_ranks(clusters: list[Cluster]) -> dict[Cluster, int]:
    ranks: dict[Cluster, int] = {}
    for cluster in clusters:
        ranks[cluster] = 1 + max((ranks.get(source, 0) for source in cluster.sources), default=0)
    return ranks


def _is_within_limit(clusters: list[Cluster], max_nodes: int) -> bool:
    """An edge costs the number of ranks that it spans, both in clutter and in layout time."""
    if len(clusters) > max_nodes:
        return False
    ranks = _compute_ranks(clusters)
    spans = [abs(ranks[target] - ranks[source]) for target in clusters for source in target.sources]
    return sum(spans) <= max_nodes * EDGES_PER_CLUSTER


def _make_singletons(graph: Graph) -> list[Cluster]:
    clusters = {node: Cluster([node], module_path=get_module_path(node)) for node in graph}
    for node, cluster in clusters.items():
        cluster.sources = dict.fromkeys(clusters[x] for x in graph[node] if type(x) is not float)
    return list(clusters.values())


def _iterate_coarse_clusterings(graph: Graph, results: Sequence[Value]) -> Iterator[list[Cluster]]:
    """Yield the clustering by layer, and then those by ever larger modules."""
    clusters = _fuse_into_consumers(_cluster_by_op(graph), results)
    yield clusters
    max_depth = max((len(cluster.module_path) for cluster in clusters), default=0)
    outermost = {cluster.module_path[0] for cluster in clusters if cluster.module_path}
    is_one_model = max_depth > 1 and len(outermost) == 1
    for depth in range(max_depth, is_one_model, -1):  # never merge a whole model into one cluster
        for cluster in clusters:
            cluster.module_path = cluster.module_path[:depth]
        keys = {x: x.module_path if len(x.module_path) == depth else x for x in clusters}
        clusters = _merge_clusters(clusters, keys.__getitem__)
        yield clusters


def _cluster_by_op(graph: Graph) -> list[Cluster]:
    """Cluster the Values that have the same op and the same source clusters.

    Those are all units of a layer, for all examples, also in a network without layer objects.
    """
    cluster_of: dict[int, Cluster] = {}  # by id, since hashing a Value is slow
    leaf_ids = {id(node) for node, inputs in graph.items() if not inputs}
    clusters: dict[Hashable, Cluster] = {}
    path_cache: dict[Any, ModulePath] = {}
    representatives: dict[int, Any] = {
        id(inputs[0]): node for node, inputs in graph.items() if type(node) is NodeOutput and inputs
    }
    for node, inputs in graph.items():
        if not inputs:
            continue  # a leaf is assigned with its first consumer
        if type(node) is NodeOutput and isinstance(inputs[0], MultiOutputNode):
            cluster = cluster_of[id(inputs[0])]
        else:
            value: Any = representatives.get(id(node), node)
            if value.scope not in path_cache:
                path_cache[value.scope] = get_module_path(value)
            path = path_cache[value.scope]
            leaves = [x for x in inputs if id(x) in leaf_ids]
            computed = [x for x in inputs if type(x) is not float and id(x) not in leaf_ids]
            sources = dict.fromkeys([cluster_of[id(x)] for x in computed])
            running_sum = _find_running_sum(sources, path) if value.op is ops.add else None
            key = (value.op, path, frozenset(sources))
            cluster = running_sum or clusters.setdefault(key, Cluster([], sources, path))
            for leaf in leaves:
                if id(leaf) not in cluster_of:
                    leaf_path = get_module_path(leaf)
                    leaf_key = (cluster, leaf_path, leaf.name is None)
                    cluster_of[id(leaf)] = clusters.setdefault(
                        leaf_key, Cluster(module_path=leaf_path)
                    )
                    cluster_of[id(leaf)].nodes.append(leaf)
                cluster.sources[cluster_of[id(leaf)]] = None
            if len(clusters) > MAX_CLUSTERS:
                return []
        cluster_of[id(node)] = cluster
        cluster.nodes.append(node)
    unconsumed = [node for node in graph if id(node) not in cluster_of]
    all_clusters = [*clusters.values(), *[Cluster(unconsumed)] * bool(unconsumed)]
    return sorted(all_clusters, key=lambda cluster: bool(graph[cluster.nodes[0]]))  # leaves first


def _find_running_sum(sources: Mapping[Cluster, None], path: ModulePath) -> Cluster | None:
    """Find the cluster of additions that a further term extends, as in Python's `sum`."""
    for cluster in sources:
        if (
            getattr(cluster.nodes[0], "op", None) is ops.add
            and cluster.module_path == path
            and all(other is cluster or other in cluster.sources for other in sources)
        ):
            return cluster
    return None


def _fuse_into_consumers(clusters: list[Cluster], results: Sequence[Value]) -> list[Cluster]:
    """Merge each cluster into its only consumer, up to an activation: into neurons or layers."""
    consumer_counts = Counter(source for cluster in clusters for source in cluster.sources)
    result_ids, merged_into = set(map(id, results)), dict[Cluster, Cluster]()
    for cluster in reversed(clusters):
        last, path = cluster.nodes[-1], cluster.module_path
        for source in cluster.sources:
            source_op = source.nodes[-1].op
            if not source.sources and source_op is None:  # weights merge; a layer's inputs do not
                can_merge = not isinstance(last, NodeOutput)
            else:
                is_activated = last.op in ACTIVATIONS and not path[len(source.module_path) :]
                can_merge = source_op not in ACTIVATIONS and (
                    is_activated or source.module_path == path
                )
            if (
                can_merge
                and consumer_counts[source] == 1
                and result_ids.isdisjoint(map(id, source.nodes))
            ):
                merged_into[source] = merged_into.get(cluster, cluster)
    return _merge_clusters(clusters, lambda cluster: merged_into.get(cluster, cluster))


def _merge_clusters(
    clusters: list[Cluster], get_key: Callable[[Cluster], Hashable], elide: bool = False
) -> list[Cluster]:
    """Merge the clusters that have the same key, at the index of the last of them."""
    groups: dict[Hashable, list[Cluster]] = {}
    for cluster in clusters:
        group = groups.pop(get_key(cluster), [])
        group.append(cluster)
        groups[get_key(cluster)] = group
    merged: dict[Cluster, Cluster] = {}
    for group in groups.values():
        cluster = Cluster([node for member in group for node in member.nodes])
        cluster.elided_count = len(group) if elide and len(group) > 1 else 0
        paths = [member.module_path for member in group]
        cluster.module_path = (
            _get_common_prefix(paths) if cluster.elided_count else max(paths, key=len)
        )
        merged |= dict.fromkeys(group, cluster)
    for member, cluster in merged.items():
        cluster.sources |= {merged[x]: None for x in member.sources if merged[x] is not cluster}
    return list(dict.fromkeys(merged.values()))


def _get_common_prefix(paths: list[ModulePath]) -> ModulePath:
    return tuple(level[0] for level in takewhile(lambda level: len(set(level)) == 1, zip(*paths)))


def _assign_elision_keys(graph: Mapping[Any, Iterable[Any]], max_nodes: int) -> dict[Any, Hashable]:
    """Map each node or cluster to itself if it stays visible, or else to the key of its group.

    The first and the last levels stay visible, and of a wide level its first few members.
    """
    levels = dict.fromkeys(graph, 0)  # the length of the longest path to a result
    for node, inputs in reversed(graph.items()):  # type: ignore[call-overload]
        input_level = levels[node] + (not isinstance(node, MultiOutputNode))
        for source in inputs:
            if type(source) is not float and levels[source] < input_level:
                levels[source] = input_level
    middle = range(LAST_LEVELS, max(levels.values()) + 1 - FIRST_LEVELS)
    middle = middle if len(middle) > 2 else range(0)

    keys: dict[Any, Hashable] = dict.fromkeys(graph, "middle")
    by_level: dict[int, list[Any]] = {}
    for node, level in levels.items():
        if level not in middle and not isinstance(node, MultiOutputNode):
            by_level.setdefault(level, []).append(node)
    width = max(max_nodes // 5, 1)
    while width > 1 and sum(min(len(nodes), width) for nodes in by_level.values()) >= max_nodes:
        width -= 1
    for level, nodes in by_level.items():
        weights = [node for node in nodes if isinstance(node, Parameter)]
        others = [node for node in nodes if not isinstance(node, Parameter)]
        # Weights and inputs split the width. The last weight, a bias, stays visible.
        is_split = weights and others and width > 3
        groups = [weights[-1:] + weights[:-1], others] if is_split else [nodes]
        for group_index, group in enumerate(groups):
            quota = width // len(groups)
            visible_count = len(group) if len(nodes) <= width or len(group) <= quota else quota - 1
            keys |= {node: node for node in group[:visible_count]}
            keys |= dict.fromkeys(group[visible_count:], (level, group_index))
    for node, inputs in graph.items():  # a MultiOutputNode joins the last of its outputs
        producer = next(iter(inputs), None)
        if type(node) is NodeOutput and isinstance(producer, MultiOutputNode):
            keys[producer] = keys[node]
    return keys
