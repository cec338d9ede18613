"""Graph neural networks, written for one node and one edge at a time.

>>> graph = Graph.from_arrays([[1.0], [2.0], [4.0]], [[0, 1], [1, 2]], directed=False)
>>> MessagePassing("sum")(graph).node(1).state
Vector([5])
"""

from autograd.extend import register_library
from gnn import migration  # noqa: F401 (registers the modules that old pickles name)
from gnn.data.elements import Edge, Node
from gnn.data.graph import Graph
from gnn.layers.convolutions import GAT, GCN, GIN, SAGE
from gnn.layers.equilibrium import Equilibrium, RecurrentGNN
from gnn.layers.message_passing import MessagePassing, PerNode, Readout, edge_softmax
from gnn.layers.state_gradient import compute_state_gradient
from gnn.training.fit import fit, fit_edges
from gnn.training.link_prediction import fit_pairs, predict_pairs
from gnn.training.prediction import predict, predict_edges
from gnn.view import training_probe  # noqa: F401 (registers graphs with nn.TrainingRecorder)
from gnn.view.drawing import draw
from gnn.view.influence import Influence, influence
from gnn.view.message_diagram import draw_messages

register_library(__file__)

# fmt: off
__all__ = [
    "Edge", "Equilibrium", "GAT", "GCN", "GIN", "Graph", "Influence", "MessagePassing", "Node",
    "PerNode", "Readout", "RecurrentGNN", "SAGE", "compute_state_gradient", "draw", "draw_messages",
    "edge_softmax", "fit", "fit_edges", "fit_pairs", "influence", "predict", "predict_edges",
    "predict_pairs",
]
# fmt: on
