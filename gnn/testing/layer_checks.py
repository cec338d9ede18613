"""`check_layer`: equivariance, gradients, and agreement of compiled and eager code."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

import autograd
import nn
from autograd import Value, Vector, dot
from autograd.extend import Array, Parameters, as_vector, call_user_function, inference
from autograd.testing import find_minimal_example, gradcheck
from gnn.data.graph import Graph
from gnn.data.graph_state import get_width
from gnn.data.storage import IS_REVERSED
from gnn.testing.strategies import graphs
from gnn.training.fit import fit
from gnn.training.prediction import predict

Layer = Callable[[Graph], Any]
STEP_SIZE = 1e-5
MAX_SUSPECTS = 12  # for each graph, since gradcheck evaluates the layer many times for each


def check_layer(
    layer: Layer,
    n_features: int | None = None,
    n_edge_features: int | None = None,
    *,
    directed: bool | None = None,
    examples: int = 20,
    seed: int = 0,
    compiled: bool = True,
) -> None:
    """Raise an AssertionError, with the smallest graph that shows it, if on random graphs:

    - renumbering the nodes and edges does more than renumber the result;
    - a gradient by a feature or a weight differs from finite differences; or
    - compiled code gives other results or gradients than eager code (unless `compiled=False`).

    The result includes any edge states that the layer sets. Sizes that are left out are found by
    trial, and so is whether the layer takes directed graphs. Dropout is off, and no weight changes.

    >>> import gnn
    >>> check_layer(gnn.GCN(2, 3, nn.tanh), examples=5)
    >>> check_layer(lambda graph: graph.map_nodes(lambda node: node.id), compiled=False)
    Traceback (most recent call last):
    AssertionError: the result depends on the order or the ids of the nodes or edges...
    """

    def run_layer(graph: Graph) -> Any:
        with inference():
            return _append_edge_states(call_user_function(layer, graph))

    weights = Parameters(layer.parameters() if isinstance(layer, nn.Module) else [])

    def find_fault(graph: Graph) -> str | None:
        try:
            _check_equivariance(run_layer, graph)
            _check_gradients(run_layer, graph, weights)
            if compiled:
                _check_compiled(run_layer, graph, weights)
        except AssertionError as error:
            return f"{error}\n{_format_graph(graph)}"
        except Exception as error:
            error.add_note(_format_graph(graph))
            raise
        return None

    sizes = _infer_sizes(run_layer, weights, n_features, n_edge_features, bool(directed))
    if directed is None and _try_layer(run_layer, sizes, directed=True):
        directed = False  # as for a layer that reads edge.reverse
    strategy = graphs(*sizes, directed=directed)
    if (smallest := find_minimal_example(strategy, find_fault, examples, seed)) is not None:
        raise AssertionError(find_fault(smallest))


def _append_edge_states(result: Any) -> Any:
    """Extend each node's state by a digest of its incoming edges' states, so those are checked."""
    if not (isinstance(result, Graph) and result.has_rows("edge_state")):
        return result
    if not (width := get_width(result.get_rows("edge_state"))):
        return result
    # Nonlinear, and scaled by the features, so that errors on parallel edges do not cancel.
    digests = result.map_edges(lambda e: (e.state + 0.5).sin() * (1.0 + autograd.sum(e.features)))
    return result.map_nodes(
        lambda node, sums: [*node.state, *sums], digests.aggregate("sum", width)
    )


def _try_layer(layer: Layer, sizes: tuple[int, int], directed: bool) -> Exception | None:
    """Return the error that the layer raises on one edge with these feature counts, if any."""
    x, edge_features = np.eye(2, sizes[0]) + 1.0, np.ones((1, sizes[1]))
    try:
        with autograd.no_grad():
            layer(Graph.from_arrays(x, [[0], [1]], edge_features, directed=directed))
    except (ValueError, IndexError) as error:
        return error
    return None


def _infer_sizes(
    layer: Layer,
    weights: Parameters,
    node_width: int | None,
    edge_width: int | None,
    directed: bool,
) -> tuple[int, int]:
    """Return the first counts of node and edge features that the layer accepts."""
    input_widths = [part.shape[-1] for part in weights.parts if not isinstance(part, Vector)]
    node_widths = dict.fromkeys([*input_widths[:3], 3, 2, 1, *range(4, 33)])
    errors = []
    for sizes in itertools.product(
        node_widths if node_width is None else [node_width],
        [1, 0, *range(2, 9)] if edge_width is None else [edge_width],
    ):
        if (error := _try_layer(layer, sizes, directed)) is None:
            return sizes
        errors.append(error)
    errors[0].add_note("check_layer: pass the layer's sizes as n_features= and n_edge_features=")
    raise errors[0]


def _get_arrays(graph: Graph) -> tuple[Array, Array, Array]:
    storage, arcs = graph.storage, graph.storage.edge_arcs
    return storage.features, storage.arcs[arcs, :IS_REVERSED].T, storage.edge_features[arcs]


def _rebuild_graph(graph: Graph, *arrays: Array) -> Graph:
    return Graph.from_arrays(*arrays, directed=graph.directed, duplicates="keep")


def _format_graph(graph: Graph) -> str:
    arrays = ", ".join(str(array.tolist()) for array in _get_arrays(graph))
    return f'on Graph.from_arrays({arrays}, directed={graph.directed}, duplicates="keep")'


def _assert_close(actual: Array, expected: Array, message: str) -> None:
    if not np.allclose(actual, expected, rtol=1e-7, atol=1e-7):
        worst = np.nan_to_num(np.abs(actual - expected), nan=np.inf).argmax()
        raise AssertionError(
            f"{message}: {actual.flat[worst]:.9g} against {expected.flat[worst]:.9g}"
        )


def _check_equivariance(layer: Layer, graph: Graph) -> None:
    x, edge_index, edge_features = _get_arrays(graph)
    permutation = np.roll(np.arange(len(x))[::-1], len(x) > 2)  # node k becomes permutation[k]
    edge_index = permutation[edge_index if graph.directed else edge_index[::-1]]
    permuted = _rebuild_graph(
        graph, x[permutation.argsort()], edge_index[:, ::-1], edge_features[::-1]
    )
    before, after = (predict(layer, each, compiled=False) for each in (graph, permuted))
    if not np.isfinite(before).all():
        raise AssertionError(f"the result is not finite: {before.tolist()}")
    message = "the result depends on the order or the ids of the nodes or edges"
    _assert_close(before, after[permutation] if len(after) == len(x) else after, message)


def _convert_features_to_values(graph: Graph) -> tuple[Graph, list[Value]]:
    """Return the graph with a named Value for each feature, and those Values."""
    x, edge_index, edge_features = (array.astype(object) for array in _get_arrays(graph))
    for element, array in (("nodes", x), ("edges", edge_features)):
        for (row, column), number in np.ndenumerate(array):
            array[row, column] = Value(number, f"{element}[{row}].features[{column}]")
    values = [*x.flat, *edge_features.flat]
    return _rebuild_graph(graph, x, edge_index.astype(int), edge_features), values


def _check_gradients(layer: Layer, graph: Graph, weights: Parameters) -> None:
    graph, features = _convert_features_to_values(graph)
    rng = np.random.default_rng([len(graph.nodes), len(graph.edges)])

    def project_output(*_: Any) -> Value:  # the inputs are perturbed in place
        result = layer(graph)
        rows = result.get_rows("state") if isinstance(result, Graph) else [as_vector(result)]
        outputs = Vector.concatenate(rows)
        return dot(outputs, np.cos(np.arange(len(outputs))))

    if suspects := _find_suspect_inputs(project_output, weights + features, rng):
        gradcheck(project_output, [suspects])


def _find_suspect_inputs(
    function: Callable[[], Value], inputs: Parameters, rng: np.random.Generator
) -> list[Value]:
    """Return inputs whose gradient differs from a central difference, as it also does at a kink.

    One difference along a random direction tests any set of inputs, and bisection narrows it.
    """
    initial_data, initial_grad = inputs.data, inputs.grad
    direction = rng.uniform(0.5, 1.0, len(inputs)) * rng.choice([-1, 1], len(inputs))

    def evaluate(offset: Array) -> float:
        inputs.data = initial_data + offset
        with autograd.no_grad():
            return function().data

    try:
        inputs.zero_grad()
        function().backward()
        gradient = inputs.grad
        suspects: list[Value] = []
        pending = [rng.permutation(len(inputs))] if len(inputs) else []
        while pending and len(suspects) < MAX_SUSPECTS:
            indices, step = pending.pop(), np.zeros(len(inputs))
            step[indices] = STEP_SIZE * direction[indices]
            difference = (evaluate(step) - evaluate(-step)) / 2
            if np.isclose(difference, gradient @ step, rtol=1e-6, atol=1e-6 * STEP_SIZE):
                continue
            if len(indices) == 1:
                suspects.append(inputs[int(indices[0])])
            else:
                pending += np.array_split(indices, 2)
        return suspects
    finally:
        inputs.data, inputs.grad = initial_data, initial_grad


def _check_compiled(layer: Layer, graph: Graph, weights: Parameters) -> None:
    eager = predict(layer, graph, compiled=False)
    _assert_close(predict(layer, graph), eager, "the compiled result differs from the eager one")

    graph, features = _convert_features_to_values(graph)
    offset = Value(0.0)  # so that the loss depends on at least one weight
    inputs = weights + features + [offset]
    with autograd.no_grad():
        returns_graph = isinstance(layer(graph), Graph)
    targets = np.cos(np.arange(eager.size)).reshape(len(eager), -1)
    data: Any = (graph, targets) if returns_graph else ([graph], targets)
    initial_data, initial_grad = inputs.data, inputs.grad

    def compute_gradient(compiled: bool) -> Array:
        """Return the step that gradient descent takes at the learning rate 1."""
        options: Any = {"optimizer": nn.SGD(inputs, lr=1.0), "epochs": 1, "progress": False}
        try:
            fit(layer, *data, loss=lambda h, t: dot(h, t) + offset, compiled=compiled, **options)
            step: Array = initial_data - inputs.data
            return step
        finally:
            inputs.data, inputs.grad = initial_data, initial_grad

    message = "a compiled gradient differs from the eager one"
    _assert_close(compute_gradient(True), compute_gradient(False), message)
