"""The training task and the validation task on nodes or on edges, from the arguments of `fit`."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gnn.data.graph import Graph, require_same_classes
from gnn.training.graph_lists import (
    list_per_graph,
    normalize_graphs,
)
from gnn.training.loaders import GraphLoader, make_loader
from gnn.training.targets import (
    ElementIndexer,
    NodeIndexer,
    concatenate_targets,
)
from gnn.training.tasks import EdgeLevelTask, GraphTask, NodeLevelTask
from nn.training.task import Loss, Model


class TaskBuilder(NamedTuple):
    """Builds the training task and the validation task on nodes or on edges."""

    task_class: type[NodeLevelTask | EdgeLevelTask]
    indexer_class: type[ElementIndexer]
    model: Model
    loss: Loss
    dtype: str

    def build(
        self,
        graphs: Graph | list[Graph],
        targets: Any,
        selection: Any,
        validation_selection: Any,
        validation: Any,
        num_neighbors: Any = None,
    ) -> tuple[GraphTask, GraphTask | None]:
        name = f"{self.indexer_class.element}s"
        if validation is not None and validation_selection is not None:
            raise ValueError(f"pass either validation or validation_{name}, not both")
        loader, indexers = make_loader(graphs, num_neighbors), self._make_indexers(graphs)
        selected = self._select(graphs, indexers, selection, name)
        held_out = self._select(graphs, indexers, validation_selection, f"validation_{name}")
        for indexer, first, second in zip(indexers, selected, held_out):
            if (
                first is not None
                and second is not None
                and len(both := np.intersect1d(first, second))
            ):
                raise ValueError(
                    f"{indexer.describe(both[0])} is in both {name} and validation_{name}, which "
                    "leaks its target. Make them disjoint"
                )
        task = self._make_task(loader, graphs, targets, selected, held_out)
        if validation_selection is not None:
            loader = make_loader(graphs) if loader.is_random else loader
            return task, self._make_task(loader, graphs, targets, held_out, [None] * len(indexers))
        if validation is None:
            return task, None

        is_same_graph = hasattr(validation, "items") and isinstance(graphs, Graph)
        others, targets = (graphs, validation) if is_same_graph else unpack_validation(validation)
        others = normalize_graphs(others)
        if self.indexer_class is NodeIndexer:
            require_same_classes(
                _name_graphs(graphs, "graph") | _name_graphs(others, "validation graph")
            )
        unrestricted = [None] * (1 if isinstance(others, Graph) else len(others))
        return task, self._make_task(
            make_loader(others), others, targets, unrestricted, unrestricted
        )

    def _make_indexers(self, graphs: Graph | list[Graph]) -> list[ElementIndexer]:
        if isinstance(graphs, Graph):
            return [self.indexer_class(graphs, "")]
        return [self.indexer_class(graph, f"graph {k}: ") for k, graph in enumerate(graphs)]

    def _select(
        self, graphs: Any, indexers: list[ElementIndexer], selection: Any, name: str
    ) -> Any:
        if selection is None:
            return [None] * len(indexers)
        entries = list_per_graph(graphs, selection, name)
        return [indexer.select(entry, name) for indexer, entry in zip(indexers, entries)]

    def _make_task(
        self, loader: GraphLoader, graphs: Any, targets: Any, selected: Any, excluded: Any
    ) -> GraphTask:
        if self.indexer_class is NodeIndexer:
            require_same_classes(_name_graphs(graphs, "graph"))
        indices, matrices, offset = [], [], 0
        entries = list_per_graph(graphs, targets, "targets")
        for indexer, entry, chosen, skipped in zip(
            self._make_indexers(graphs), entries, selected, excluded
        ):
            skipped = np.zeros(0, int) if skipped is None else skipped
            local_indices, matrix = indexer.read_targets(entry, chosen, skipped, self.dtype)
            indices.append(local_indices + offset)
            matrices.append(matrix)
            offset += len(indexer)
        if not any(map(len, indices)):
            raise ValueError(f"no {self.indexer_class.element} has a target; select at least one")
        matrix = concatenate_targets(matrices)
        return self.task_class(self.model, loader, np.concatenate(indices), matrix, self.loss)


def unpack_validation(validation: Any) -> tuple[Any, Any]:
    if not (isinstance(validation, tuple | list) and len(validation) == 2):
        raise TypeError(
            "validation must be (graphs, targets), or for one graph a dict of targets, got "
            f"{validation!r:.60}"
        )
    return validation[0], validation[1]


def _name_graphs(graphs: Graph | list[Graph], name: str) -> dict[str, Graph]:
    if isinstance(graphs, Graph):
        return {f"the {name}": graphs}
    return {f"{name} {index}": graph for index, graph in enumerate(graphs)}
