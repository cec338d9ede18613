"""What a layer keeps from its forward pass, for a penalty that is computed right after it."""

from __future__ import annotations

import threading
from typing import Any

from gnn.data.graph import Graph


class ForwardCache(threading.local):
    """One layer's graphs of this thread's latest batch, or outside training, of its latest call."""

    def __init__(self) -> None:
        self.graphs: list[Graph] = []

    def add(self, graph: Graph) -> None:
        token = graph.batch_token
        if token is None or (self.graphs and self.graphs[0].batch_token is not token):
            self.graphs = []
        self.graphs.append(graph)

    def __reduce__(self) -> tuple[Any, ...]:
        return ForwardCache, ()
