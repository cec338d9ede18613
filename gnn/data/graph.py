"""`Graph`: nodes and edges with features, stored as arrays."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from autograd.extend import Array, is_sparse_matrix
from gnn.data.builder import GraphBuilder
from gnn.data.elements import Edge, ElementSequence, Node, require_concrete_graph
from gnn.data.graph_state import GraphState
from gnn.data.storage import IS_REVERSED, SOURCE, TARGET, GraphStorage, build_disjoint_union
from gnn.data.subgraphs import extract_subgraph
from gnn.io.arrays import GraphArrays, read_arrays
from gnn.io.dataframes import ColumnSpec, read_tables
from gnn.io.networkx import read_networkx, write_networkx
from gnn.io.pyg import read_pyg, write_pyg
from gnn.validation import find_node_index, require_count, require_same_names


class Graph(GraphState):
    """A graph whose nodes and edges have features. A layer maps it to one with new states.

    >>> graph = Graph()
    >>> graph.add_node("ann", [1.0, 0.0]), graph.add_node("bo", [0.0, 1.0])
    (Node('ann'), Node('bo'))
    >>> graph.add_edge("ann", "bo", [7.0])
    Edge('ann' → 'bo')
    >>> graph
    Graph(2 nodes × 2 features, 1 undirected edges × 1 features)
    """

    _conversion_hint = "To apply a layer to each node, wrap it in gnn.PerNode(...)"

    def __init__(self, directed: bool = False) -> None:
        if not isinstance(directed, bool | np.bool_):
            raise TypeError(f"directed must be True or False, got {directed!r:.60}")
        empty = np.zeros((0, 0))
        super().__init__(GraphStorage([], empty, np.zeros((0, 3), np.int32), empty))
        self.directed = bool(directed)
        # Set by `from_tables`.
        self.labels: dict[Any, Any] = {}
        self.classes: list[Any] = []
        self.feature_names: list[str] = []
        self.edge_feature_names: list[str] = []

    def add_node(self, id: Hashable, features: Any = None) -> Node:
        """Add a node with any hashable id. Its features are numbers, or Values."""
        self.set_storage(self._get_builder().add_node(id, features))
        return Node(self, self.storage.node_count - 1)

    def add_edge(self, source: Hashable, target: Hashable, features: Any = None) -> Edge:
        """Add an edge between the nodes with these ids. Adding it again gives a parallel edge."""
        arc, builder = len(self.storage.arcs), self._get_builder()
        self.set_storage(
            builder.add_edge(_get_id(source), _get_id(target), features, self.directed)
        )
        return Edge(self, arc)

    @property
    def nodes(self) -> Sequence[Node]:
        """The nodes, in insertion order."""
        require_concrete_graph(self, "graph.nodes", "Use PerNode, or Readout to combine them")
        return ElementSequence(partial(Node, self), range(self.storage.node_count))

    @property
    def edges(self) -> Sequence[Edge]:
        """The edges, in insertion order."""
        require_concrete_graph(self, "graph.edges", "Use MessagePassing or map_edges")
        return ElementSequence(partial(Edge, self), self.storage.edge_arcs)

    @property
    def edge_index(self) -> Array:
        """The source and the target index of each message: an undirected edge appears both ways.

        >>> Graph.from_arrays(np.eye(3), [[0], [2]], directed=False).edge_index
        array([[0, 2],
               [2, 0]])
        """
        require_concrete_graph(self, "graph.edge_index", "Use MessagePassing or map_edges")
        return self.storage.arcs[:, :IS_REVERSED].T.astype(np.int64, order="C")

    def node(self, id: Hashable) -> Node:
        """Return the node with this id."""
        require_concrete_graph(self, "graph.node(id)", "Give that node a target in fit")
        return Node(self, find_node_index(_get_id(id), self.storage.node_indices))

    def __contains__(self, id: Hashable) -> bool:
        return _get_id(id) in self.storage.node_indices

    def neighborhood(self, id: Hashable, hops: int = 1) -> Self:
        """Return the subgraph from which messages reach this node in up to `hops` steps."""
        require_count(0, hops=hops)
        sources, targets = self.storage.arcs[:, SOURCE], self.storage.arcs[:, TARGET]
        is_inside = np.arange(self.storage.node_count) == self.node(id).index
        for _ in range(hops):
            frontier = sources[is_inside[targets] & ~is_inside[sources]]
            if not len(frontier):
                break
            is_inside[frontier] = True
        arcs = np.flatnonzero(is_inside[sources] & is_inside[targets])
        subgraph = extract_subgraph(self, np.flatnonzero(is_inside), arcs)
        subgraph.labels = {id: self.labels[id] for id in subgraph.storage.ids if id in self.labels}
        return subgraph

    def to_networkx(self) -> Any:
        """Return a NetworkX graph with the attribute "features", and "state" after a layer.

        It is a multigraph if there are parallel edges. Vectors are stored one number to an
        attribute, as in "features_0", so that NetworkX can write them to files.
        """
        require_concrete_graph(self, "to_networkx()", "Convert the graph outside the model")
        storage, (x, edge_features) = self.storage, self._get_feature_arrays()
        arcs = np.arange(len(storage.arcs)) if self.directed else storage.edge_arcs
        ids, endpoints = storage.ids[: storage.node_count], storage.arcs[arcs, :IS_REVERSED]
        x = x.toarray() if is_sparse_matrix(x) else x
        states = (
            np.array([row.data for row in self.get_rows("state")])
            if self.has_rows("state")
            else None
        )
        return write_networkx(
            GraphArrays(ids, x, endpoints, edge_features[arcs], self.directed), states
        )

    def to_pyg(self) -> Any:
        """Return a PyTorch Geometric `Data` with x, edge_index, and edge_attr if there is any."""
        edge_index, (x, edge_features) = self.edge_index, self._get_feature_arrays()
        return write_pyg(x, edge_index, edge_features)

    @classmethod
    def from_arrays(
        cls,
        x: Any,
        edge_index: Any,
        edge_features: Any = None,
        *,
        directed: bool,
        ids: Iterable[Hashable] | None = None,
        duplicates: str | None = None,
    ) -> Self:
        """Node k has the features `x[k]` and the id k, or `ids[k]`. A SciPy sparse x stays sparse.

        `edge_index` is 2 × E, or a SciPy adjacency matrix whose entry (u, v) is the one feature of
        the edge u → v. An undirected pair that `edge_index` lists twice, in either order, is an
        error unless `duplicates` is "merge" (one edge) or "keep" (parallel edges).

        >>> Graph.from_arrays(np.eye(3), [[0, 1], [1, 2]], directed=False).edges
        [Edge(0 → 1), Edge(1 → 2)]
        """
        return cls._build(read_arrays(x, edge_index, edge_features, directed, ids, duplicates))

    @classmethod
    def from_networkx(cls, graph: Any, features: Any = None, edge_features: Any = None) -> Self:
        """Keep the ids, order and edges. The features concatenate the attributes with these names.

        Without names, the attribute "features" is used if there is one.

        >>> import networkx
        >>> Graph.from_networkx(networkx.karate_club_graph(), edge_features="weight")
        Graph(34 nodes, 78 undirected edges × 1 features)
        """
        return cls._build(read_networkx(graph, features, edge_features))

    @classmethod
    def from_pyg(cls, data: Any, features: Any = None, *, directed: bool | None = None) -> Self:
        """Convert a PyTorch Geometric `Data`. A `Batch` becomes a union.

        `features` names the node attributes to concatenate, by default "x". The edge features are
        edge_weight, then edge_attr. By default the graph is undirected if each edge is listed in
        both directions with the same features.
        """
        graph = cls._build(read_pyg(data, features, directed))
        if "ptr" in data:
            graph.storage.graph_sizes = np.diff(data.ptr.tolist())
        return graph

    @classmethod
    def from_tables(
        cls,
        edges: Any,
        nodes: Any = None,
        *,
        directed: bool,
        features: Any = (),
        edge_features: Any = (),
        label: Hashable | None = None,
        id: Hashable = "id",
        source: Hashable = "source",
        target: Hashable = "target",
        categorical: Any = (),
        duplicates: str | None = None,
        encoding: str = "utf-8",
        decimal: str | None = None,
    ) -> Self:
        """Build a graph from the paths of CSV files, from DataFrames or from dicts of columns.

        A string feature becomes one-hot; see `feature_names`. The `label` column fills `labels`,
        which `fit` takes: blanks are left out, and a string becomes an index into `classes`.
        `categorical` lists the columns to treat as categories whatever they hold, or maps each to
        its categories. `duplicates` is as in `from_arrays`. `decimal` is "." or ",".

        >>> people = {"id": ["ann", "bo"], "city": ["Oslo", "Lima"], "team": ["red", ""]}
        >>> links = {"source": ["ann"], "target": ["bo"]}
        >>> graph = Graph.from_tables(links, people, directed=False, features="city", label="team")
        >>> graph.feature_names, graph.labels, graph.classes
        (['city=Lima', 'city=Oslo'], {'ann': 0}, ['red'])
        """
        spec = ColumnSpec(id, source, target, features, edge_features, label, categorical, decimal)
        tables = read_tables(edges, nodes, spec, directed, duplicates, encoding)
        graph = cls._build(tables.arrays)
        graph.labels, graph.classes = tables.labels, tables.classes
        graph.feature_names, graph.edge_feature_names = (
            tables.feature_names,
            tables.edge_feature_names,
        )
        return graph

    @classmethod
    def union(cls, graphs: Iterable[Graph]) -> Self:
        """Return the disjoint union, in which node `id` of graph k has the id (k, id).

        >>> pair = Graph.from_arrays([[1.0], [2.0]], [[0], [1]], directed=False)
        >>> Graph.union([pair, pair]).edges
        [Edge((0, 0) → (0, 1)), Edge((1, 0) → (1, 1))]
        """
        graphs = list(graphs)
        union = cls.concatenate(graphs)
        union.classes = require_same_classes({f"graph {k}": g for k, g in enumerate(graphs)})
        union.labels = {(k, id): y for k, g in enumerate(graphs) for id, y in g.labels.items()}
        return union

    @classmethod
    def concatenate(cls, graphs: list[Graph]) -> Self:
        """Return the disjoint union without labels, so the graphs' classes need not agree."""
        if not graphs:
            raise ValueError("expected at least one graph, got none")
        for index, graph in enumerate(graphs):
            require_graph(graph, f"graph {index}")
        union = cls(any(graph.directed for graph in graphs))
        names = require_same_columns({f"graph {k}": graph for k, graph in enumerate(graphs)})
        union.feature_names, union.edge_feature_names = names
        union.set_storage(build_disjoint_union([graph.storage for graph in graphs]))
        for name in ("state", "edge_state"):
            if any(graph.has_rows(name) for graph in graphs):
                union._tables[name] = [row for graph in graphs for row in graph.get_rows(name)]
        return union

    @classmethod
    def _build(cls, arrays: GraphArrays) -> Self:
        graph = cls(arrays.directed)
        graph.set_storage(GraphStorage.from_arrays(arrays))
        return graph

    def _get_builder(self) -> GraphBuilder:
        if self._tables or self._feed is not self.storage:
            raise ValueError(
                "this graph was derived by a layer or by with_self_loops(), and cannot grow. Add "
                "to the graph that it came from, and derive it again"
            )
        self.builder = self.builder or GraphBuilder(self.storage)
        return self.builder

    def _get_feature_arrays(self) -> list[Any]:
        """Return the node features and the arc features, with each Value replaced by its data."""
        tables = map(self.storage.get_item, ("features", "edge_features"))
        return [
            table.to_array("float64") if table.holds_values else table.array for table in tables
        ]

    def __repr__(self) -> str:
        if self.is_traced:
            return "Graph(traced)"
        storage, kind = self.storage, "directed" if self.directed else "undirected"
        node_width, edge_width = (
            f" × {array.shape[1]:,} features" if array.shape[1] else ""
            for array in (storage.features, storage.edge_features)
        )
        states = self._tables.get("state")
        return (
            f"Graph({storage.node_count:,} nodes{node_width}, {len(storage.edge_arcs):,} {kind} "
            f"edges{edge_width}{f', states of {len(states[0]):,}' if states else ''})"
        )


def require_graph(graph: Any, name: str) -> None:
    """Raise unless `graph`, which the error calls `name`, is a Graph."""
    if not isinstance(graph, Graph):
        kind = f"{type(graph).__module__}.{type(graph).__name__}".removeprefix("builtins.")
        raise TypeError(
            f"{name} must be a gnn.Graph, got a {kind}. Convert other graphs with "
            "Graph.from_arrays, Graph.from_networkx or Graph.from_pyg"
        )


def require_same_nodes(graph: Graph, other: Any, name: str) -> None:
    """Raise unless `other`, which the error calls `name`, has the nodes of `graph`."""
    require_graph(other, name)
    first, second, count = graph.storage, other.storage, graph.storage.node_count
    has_same_ids = first.ids is second.ids or first.ids[:count] == second.ids[:count]
    if not has_same_ids or count != second.node_count or graph.is_traced != other.is_traced:
        raise ValueError(
            f"{name} is a graph that does not come from the model's own input. Derive every graph "
            "from the one that the model is called with"
        )


def require_same_columns(graphs: dict[str, Graph]) -> tuple[list[str], list[str]]:
    """Return the names of the node and the edge features, on which the graphs must agree."""
    return (
        require_same_names("features", {k: g.feature_names for k, g in graphs.items()}),
        require_same_names("edge features", {k: g.edge_feature_names for k, g in graphs.items()}),
    )


def require_same_classes(graphs: dict[str, Graph]) -> list[Any]:
    return require_same_names("classes", {name: graph.classes for name, graph in graphs.items()})


def _get_id(node: Any) -> Any:
    return node.id if isinstance(node, Node) else node
