"""Check a graph layer on random graphs. This needs Hypothesis installed."""

from gnn.testing.layer_checks import check_layer
from gnn.testing.strategies import graphs

__all__ = ["check_layer", "graphs"]
