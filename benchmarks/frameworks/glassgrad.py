"""glassgrad, through its documented API.

The variant "scalar" writes each neuron over plain Values, "loop" writes out the training loop,
"jit" calls `jit(model)` in place of `predict`, and "eager" compiles nothing.
"""

import subprocess
import sys
import warnings
from functools import partial

import numpy as np

import autograd
import gnn
import nn
from benchmarks.frameworks.glassgrad_models import FUNCTIONS, MODELS
from benchmarks.measure import flatten_result, repeat_call

# A small model may converge while it is timed.
warnings.filterwarnings("ignore", "training changed no weight")


def _apply_piecewise(x):
    if x < 0:
        return 0.1 * x
    if x < 1:
        return x * x
    return 2 * x - 1


def _get_activation(name):
    if name == "piecewise":
        return lambda vector: [_apply_piecewise(x) for x in vector]
    return name and getattr(nn, name)


def _build_linears(workload):
    layers = [nn.Linear(*sizes) for sizes in workload.layer_sizes]
    for layer, (matrix, bias) in zip(layers, workload.weights):
        layer.load_state_dict({"weight": matrix, "bias": bias})
    return layers


def _build_mlp(layers, activations):
    hidden = [part for pair in zip(layers, map(_get_activation, activations)) for part in pair]
    return nn.Sequential(*hidden, layers[-1])


def _build_optimizer(workload, weights):
    optimizer_type = getattr(nn, workload.optimizer)
    return optimizer_type(weights, lr=workload.lr, weight_decay=workload.weight_decay)


def _prepare_training(workload, fit, weights):
    options = {
        "loss": getattr(nn, workload.loss),
        "optimizer": _build_optimizer(workload, weights),
        "batch_size": workload.batch_size,
        "dtype": workload.dtype,
        "progress": False,
    }
    return lambda count: fit(epochs=count, **options).loss[-1]


def prepare_fit(workload, variant):
    x, y = workload.data[:2]
    if variant == "scalar":
        model, weights = workload.build_scalar_model(autograd.Value, _get_activation)
    else:
        model = _build_mlp(_build_linears(workload), workload.activations)
        weights = model.parameters()
    if variant != "loop":
        return _prepare_training(workload, partial(nn.fit, model, x, y), weights)

    optimizer, criterion = _build_optimizer(workload, weights), getattr(nn, workload.loss)
    compute_loss = autograd.jit(lambda x, y: criterion(model(x), y), workload.dtype)

    def take_step():
        loss = compute_loss.mean(x, y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.data

    return repeat_call(take_step)


def prepare_predict(workload, variant):
    model = _build_mlp(_build_linears(workload), workload.activations)
    if variant == "jit":
        (row,) = workload.data.x
        return autograd.no_grad()(repeat_call(autograd.jit(model, workload.dtype), row))
    return repeat_call(partial(nn.predict, dtype=workload.dtype), model, workload.data.x)


def prepare_eager(workload, variant):
    model = _build_mlp(_build_linears(workload), workload.activations)
    criterion, weights = getattr(nn, workload.loss), model.parameters()
    rows = list(zip(workload.data.x.tolist(), workload.data.y.tolist()))

    def compute_gradient():
        model.zero_grad()
        loss = sum(criterion(model(x), y) for x, y in rows) / len(rows)
        loss.backward()
        return loss.data, weights[0].grad, weights[-1].grad

    return repeat_call(compute_gradient)


def prepare_scalar_transformer(workload, variant):
    return repeat_call(workload.make_step(autograd.Value))


def prepare_model_gradient(workload, variant):
    model = MODELS[type(workload).__name__](workload)
    model.load_state_dict(workload.weights)
    compute_loss, weights = autograd.jit(model, workload.dtype), model.parameters()

    def compute_gradient():
        weights.zero_grad()
        loss = compute_loss.mean(*workload.data)
        loss.backward()
        return loss.data

    run = repeat_call(compute_gradient)
    return lambda count: flatten_result(run(count), weights.grad)


def prepare_function_gradient(workload, variant):
    function = partial(FUNCTIONS[type(workload).__name__], workload)
    run = repeat_call(autograd.jit(autograd.value_and_grad(function)), workload.inputs)
    return lambda count: flatten_result(*run(count))


def prepare_ode(workload, variant):
    if variant == "eager":
        return repeat_call(workload.compute_eager_result, autograd.Value)
    compiled = autograd.jit(autograd.value_and_grad(workload.compute_error))
    if workload.row_count > 1:
        run = repeat_call(compiled.map, workload.inputs)
        return lambda count: np.column_stack(run(count))
    run = repeat_call(compiled, workload.inputs[0])
    return lambda count: flatten_result(*run(count))


def _build_graph(data, directed):
    """A workload lists an undirected edge in both directions, as the peers require."""
    selected = slice(None) if directed else data.edges[0] < data.edges[1]
    features = None if data.edge_features is None else data.edge_features[selected]
    return gnn.Graph.from_arrays(data.x, data.edges[:, selected], features, directed=directed)


def _prepare_node_training(workload, layers, directed):
    data, model = workload.data, nn.Sequential(*layers)
    graph, targets = _build_graph(data, directed), dict(zip(data.labeled_nodes.tolist(), data.y))
    return _prepare_training(workload, partial(gnn.fit, model, graph, targets), model.parameters())


def prepare_gcn(workload, variant):
    layers = []
    for (matrix, bias), name in zip(workload.weights, [*workload.activations, None]):
        if workload.dropout:
            layers.append(gnn.PerNode(nn.Dropout(workload.dropout)))
        layers.append(gnn.GCN(*matrix.T.shape, activation=_get_activation(name)))
        layers[-1].load_state_dict({"lin.weight": matrix, "bias": bias})
    return _prepare_node_training(workload, layers, directed=False)


def prepare_gat(workload, variant):
    layers = []
    for (matrix, bias), (source, target), name in zip(
        workload.weights, workload.attention_weights, [*workload.activations, None]
    ):
        _, head_count, head_size = source.shape
        layers.append(gnn.GAT(matrix.shape[1], head_size, _get_activation(name), heads=head_count))
        layers[-1].load_state_dict(
            {"lin.weight": matrix, "bias": bias, "att_src": source, "att_dst": target}
        )
    return _prepare_node_training(workload, layers, directed=False)


class EdgeLayer(gnn.MessagePassing):
    def __init__(self, net):
        super().__init__(aggregate="sum")
        self.net = net

    def message(self, edge):
        return self.net([*edge.source.state, *edge.target.state, *edge.features])

    def update(self, node, incoming):
        return nn.tanh(incoming)


def prepare_edge_mlp(workload, variant):
    pairs = workload.pair_layers(_build_linears(workload))
    layers = [EdgeLayer(_build_mlp(pair, [name])) for pair, name in pairs]
    return _prepare_node_training(workload, layers, directed=True)


def _prepare_graph_training(workload, layers, head):
    model = nn.Sequential(*layers, gnn.Readout("sum"), head)
    graphs = [_build_graph(data, directed=False) for data in workload.data]
    targets = np.array([data.y for data in workload.data])
    return _prepare_training(workload, partial(gnn.fit, model, graphs, targets), model.parameters())


def prepare_gin(workload, variant):
    *linears, head = _build_linears(workload)
    layers = [
        gnn.GIN(nn.Sequential(_build_mlp(pair, [name]), nn.relu), train_eps=False)
        for pair, name in workload.pair_layers(linears)
    ]
    return _prepare_graph_training(workload, layers, head)


def prepare_recurrent_gnn(workload, variant):
    *linears, head = _build_linears(workload)
    options = {"hidden": workload.hidden_width, "mu": workload.mu, "tol": workload.tol}
    layer = gnn.RecurrentGNN(*workload.widths[:2], workload.edge_width, **options)
    layer.parameters().data = nn.Sequential(*linears).parameters().data
    return _prepare_graph_training(workload, [layer], head)


def prepare_gine(workload, variant):
    from demos.molecules import build_model

    model = build_model(workload.widths[1], workload.depth)
    model.parameters().data = nn.Sequential(*_build_linears(workload)).parameters().data
    graphs = [_build_graph(data, directed=False) for data in workload.data]
    targets = [data.y for data in workload.data]
    return _prepare_training(workload, partial(gnn.fit, model, graphs, targets), model.parameters())


def prepare_forces(workload, variant):
    from demos.forces import ForceField

    model = ForceField(workload.widths[1])
    model.parameters().data = nn.Sequential(*_build_linears(workload)).parameters().data
    graphs = [_build_graph(data, directed=False) for data in workload.data]
    targets = [data.y for data in workload.data]
    return _prepare_training(workload, partial(gnn.fit, model, graphs, targets), model.parameters())


def prepare_sampled_sage(workload, variant):
    model, weights = [], workload.weights
    for (matrix, bias), (own, _), name in zip(
        weights[::2], weights[1::2], [*workload.activations, None]
    ):
        model.append(gnn.SAGE(*matrix.T.shape, _get_activation(name)))
        model[-1].load_state_dict({"lin_l.weight": matrix, "lin_l.bias": bias, "lin_r.weight": own})
    model, graph = nn.Sequential(*model), _build_graph(workload.data, directed=False)
    options = {"nodes": range(workload.labeled_count), "num_neighbors": workload.num_neighbors}
    fit = partial(gnn.fit, model, graph, workload.data.y, **options)
    return _prepare_training(workload, fit, model.parameters())


def prepare_import(workload, variant):
    code = "import sys, autograd, nn, gnn; assert 'llvmlite' not in sys.modules, 'LLVM is loaded'"
    return repeat_call(subprocess.check_call, [sys.executable, "-c", code])
