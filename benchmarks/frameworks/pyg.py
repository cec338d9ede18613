"""PyTorch Geometric: as its examples write it, with sparse features, or under `torch.compile`."""

import warnings
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader, NeighborLoader
from torch_geometric.nn import (
    GATConv,
    GCNConv,
    GINConv,
    GINEConv,
    MessagePassing,
    SAGEConv,
    global_add_pool,
    global_max_pool,
    global_mean_pool,
)
from torch_geometric.utils import degree, to_torch_csr_tensor, trim_to_layer

from benchmarks.frameworks.torch import (
    ACTIVATIONS,
    LOSSES,
    apply_mlp,
    load_parameters,
    make_training_step,
)
from benchmarks.measure import repeat_call

warnings.filterwarnings("ignore", "Sparse")  # PyTorch announces that CSR is in beta


def _apply_dropout(x, rate):
    if not x.is_sparse_csr:
        return F.dropout(x, rate)
    values = F.dropout(x.values(), rate)
    return torch.sparse_csr_tensor(x.crow_indices(), x.col_indices(), values, x.shape)


def prepare_gcn(workload, variant):
    layers, convolutions = (
        load_parameters(workload),
        [GCNConv(*sizes, cached=True) for sizes in workload.layer_sizes],
    )
    for convolution, layer in zip(convolutions, layers):
        convolution.lin.weight, convolution.bias = layer
    data = workload.data
    x, y, edges, labeled_nodes = map(torch.tensor, (data.x, data.y, data.edges, data.labeled_nodes))
    if variant == "sparse":
        ones = torch.ones(edges.shape[1], dtype=x.dtype)
        edges = to_torch_csr_tensor(edges, ones, size=workload.row_count)
        x = x.to_sparse_csr() if workload.has_sparse_features else x

    def compute_loss(h):
        for convolution, name in zip(convolutions, [*workload.activations, None]):
            h = convolution(_apply_dropout(h, workload.dropout), edges)
            h = ACTIVATIONS[name](h) if name else h
        return LOSSES[workload.loss](
            h[labeled_nodes] if len(labeled_nodes) < workload.row_count else h, y
        )

    if variant == "compile":
        compute_loss(x)  # a compiled call cannot fill the layers' caches
    return repeat_call(make_training_step(workload, layers, compute_loss, variant), x)


def prepare_gat(workload, variant):
    layers, convolutions = load_parameters(workload), []
    for layer, attention in zip(layers, workload.attention_weights):
        *_, head_count, head_size = attention.shape
        convolution = GATConv(layer[0].shape[1], head_size, head_count, add_self_loops=False)
        layer += [torch.nn.Parameter(torch.tensor(vector)) for vector in attention]
        convolution.lin.weight, convolution.bias, convolution.att_src, convolution.att_dst = layer
        convolutions.append(convolution)
    data, nodes = workload.data, np.arange(workload.row_count)
    edges = np.c_[data.edges, [nodes, nodes]]  # self loops are added once, not in each epoch
    arrays = data.x, data.y, edges[:, edges[1].argsort()].copy()

    def compute_loss(h, y, edges):
        for convolution, name in zip(convolutions, [*workload.activations, None]):
            h = convolution(h, edges)
            h = ACTIVATIONS[name](h) if name else h
        return LOSSES[workload.loss](h, y)

    step = make_training_step(workload, layers, compute_loss, variant)
    return repeat_call(step, *map(torch.tensor, arrays))


class EdgeLayer(MessagePassing):
    def __init__(self, net):
        super().__init__(aggr="sum")
        self.net = net

    def forward(self, x, edges, features):
        return self.propagate(edges, x=x, features=features)

    def message(self, x_j, x_i, features):
        return self.net(torch.cat([x_j, x_i, features], dim=1))


def prepare_edge_mlp(workload, variant):
    layers, data = load_parameters(workload), workload.data
    convolutions = [
        EdgeLayer(partial(apply_mlp, pair, [name])) for pair, name in workload.pair_layers(layers)
    ]
    order = data.edges[1].argsort()  # sums by target then run through memory in order
    arrays = data.x, data.y, data.edges[:, order].copy(), data.edge_features[order]

    def compute_loss(h, y, edges, features):
        for layer in convolutions:
            h = torch.tanh(layer(h, edges, features))
        return LOSSES[workload.loss](h, y)

    return repeat_call(
        make_training_step(workload, layers, compute_loss, variant), *map(torch.tensor, arrays)
    )


def _prepare_graph_training(workload, layers, compute_states, variant):
    def convert_molecule(data):
        arrays = (
            data.x,
            data.edges,
            data.edge_features if workload.kind == "recurrent_gnn" else None,
            data.y,
        )
        return Data(*(None if array is None else torch.tensor(array) for array in arrays))

    def compute_loss(x, edges, edge_features, graph_indices, y):
        sums = global_add_pool(compute_states(x, edges, edge_features), graph_indices, y.shape[0])
        return LOSSES[workload.loss](F.linear(sums, *layers[-1]), y)

    loader = DataLoader([*map(convert_molecule, workload.data)], workload.batch_size, shuffle=True)
    step = make_training_step(workload, layers, compute_loss, variant)
    return _repeat_epochs(workload, loader, step)


def prepare_gin(workload, variant):
    layers = load_parameters(workload)
    convolutions = [
        GINConv(partial(apply_mlp, pair, [name])) for pair, name in workload.pair_layers(layers)
    ]

    def compute_states(h, edges, edge_features):
        for layer in convolutions:
            h = torch.relu(layer(h, edges))
        return h

    return _prepare_graph_training(workload, layers, compute_states, variant)


class Transition(MessagePassing):
    """Σ A(u → v) h(u)."""

    def forward(self, h, edges, matrices):
        return self.propagate(edges, h=h, matrices=matrices)

    def message(self, h_j, matrices):
        return (matrices * h_j[:, None]).sum(2)  # faster than `bmm` at this size


@torch.no_grad()
def _solve_fixed_point(step, x, floor, tol):
    while ((updated := step(x)) - x).abs().div_(updated.abs().clamp_(min=floor)).max() > tol:
        x = updated
    return x


def prepare_recurrent_gnn(workload, variant):
    """The gradient is implicit, and both iterations stop by the rule of `autograd.fixed_point`."""
    layers, transition, size = load_parameters(workload), Transition(), workload.widths[1]

    def compute_states(x, edges, edge_features):
        source, target = edges
        labels = torch.cat([x[target], edge_features, x[source]], dim=1)
        bound = workload.mu / size / degree(source, len(x), x.dtype)[source, None]
        matrices = (apply_mlp(layers[:2], ["tanh"], labels).tanh() * bound).view(-1, size, size)
        bias = apply_mlp(layers[2:4], ["tanh"], x)

        def step(h):
            return transition(h, edges, matrices) + bias

        def solve_adjoint(g):
            transposed = edges.flip(0), matrices.mT.contiguous()
            return _solve_fixed_point(
                lambda u: g + transition(u, *transposed), g, g.abs().max(), workload.tol
            )

        states = step(_solve_fixed_point(step, torch.zeros_like(bias), 1.0, workload.tol))
        states.register_hook(solve_adjoint)
        return states

    return _prepare_graph_training(workload, layers, compute_states, variant)


def prepare_gine(workload, variant):
    embedding, *layers = parameters = load_parameters(workload)
    blocks = [
        (layers[start], GINEConv(partial(apply_mlp, layers[start + 1 : start + 3], ["relu"])))
        for start in range(0, 3 * workload.depth, 3)
    ]

    def compute_loss(x, edges, bonds, graph_indices, y):
        h = F.linear(x, *embedding)
        for bond_layer, convolution in blocks:
            h = h + convolution(h, edges, F.linear(bonds, *bond_layer))
        pools = global_add_pool, global_mean_pool, global_max_pool
        pooled = torch.cat([pool(h, graph_indices, y.shape[0]) for pool in pools], dim=1)
        return F.mse_loss(apply_mlp(layers[-2:], ["relu"], pooled)[:, 0], y)

    molecules = [
        Data(*map(torch.tensor, (d.x, d.edges, d.edge_features, d.y))) for d in workload.data
    ]
    loader = DataLoader(molecules, workload.batch_size, shuffle=True)
    step = make_training_step(workload, parameters, compute_loss, variant)
    return _repeat_epochs(workload, loader, step)


def prepare_forces(workload, variant):
    """Only the total energy is needed, so the edges' energies are summed directly."""
    layers, data = load_parameters(workload), workload.concatenate_systems()

    def compute_loss(x, y, edges):
        x = x.detach().requires_grad_()
        distances = (x.index_select(0, edges[0]) - x.index_select(0, edges[1])).norm(
            dim=1, keepdim=True
        )
        energy = apply_mlp(layers, workload.activations, distances).sum()
        return F.mse_loss(-torch.autograd.grad(energy, x, create_graph=True)[0], y)

    step = make_training_step(workload, layers, compute_loss, variant)
    return repeat_call(step, *map(torch.tensor, data[:3]))


def _make_neighbor_loader(workload, variant):
    """Return a function that yields each batch's nodes and edges, and their counts by hop.

    The variant "loader" uses `NeighborLoader`, which needs pyg-lib, a package that is not on PyPI.
    The others borrow glassgrad's NumPy sampler.
    """
    data, seeds, fanouts = workload.data, workload.labeled_count, list(workload.num_neighbors)
    if variant == "loader":
        graph = Data(edge_index=torch.tensor(data.edges.copy()), num_nodes=workload.row_count)
        options = {"input_nodes": torch.arange(seeds), "batch_size": workload.batch_size}
        loader = NeighborLoader(graph, fanouts, shuffle=True, **options)
        return lambda: (
            (b.n_id, b.edge_index, b.num_sampled_nodes, b.num_sampled_edges) for b in loader
        )

    from gnn import Graph
    from gnn.data.sampling import NeighborSampler

    storage, rng = (
        Graph.from_arrays(data.x[:, :1], data.edges, directed=True).storage,
        np.random.default_rng(0),
    )
    sampler = NeighborSampler(storage, storage, fanouts)

    def iterate_batches():
        for rows in rng.permutation(seeds).reshape(-1, workload.batch_size):
            batch, _ = sampler.sample(rows, rng)
            edges = batch.topology.arcs[:, :2].T.astype(np.int64, order="C")
            node_ends = [len(batch.select_hop("nodes", hop)) for hop in range(len(fanouts) + 1)]
            ends = node_ends, np.searchsorted(edges[1], node_ends[:-1])
            counts = (np.diff(x, prepend=0).tolist() for x in ends)
            yield torch.from_numpy(batch.select_rows("nodes")), torch.from_numpy(edges), *counts

    return iterate_batches


def prepare_sampled_sage(workload, variant):
    layers, convolutions = load_parameters(workload), []
    for neighbors, (own, _) in zip(layers[::2], layers[1::2]):
        convolutions.append(convolution := SAGEConv(*own.T.shape))
        (convolution.lin_l.weight, convolution.lin_l.bias), convolution.lin_r.weight = (
            neighbors,
            own,
        )
    x, y = torch.tensor(workload.data.x), torch.tensor(workload.data.y)

    def compute_loss(nodes, edges, node_counts, edge_counts):
        h, seed_count = x.index_select(0, nodes), node_counts[0]
        for depth, (convolution, name) in enumerate(
            zip(convolutions, [*workload.activations, None])
        ):
            h, edges, _ = trim_to_layer(depth, node_counts, edge_counts, h, edges)
            h = convolution(h, edges)
            h = ACTIVATIONS[name](h) if name else h
        return LOSSES[workload.loss](h[:seed_count], y[nodes[:seed_count]])

    step = make_training_step(workload, layers, compute_loss, variant)
    iterate_batches = _make_neighbor_loader(workload, variant)
    return repeat_call(lambda: np.mean([step(*batch) for batch in iterate_batches()]))


def _repeat_epochs(workload, loader, step):
    def run_epoch():
        losses = (len(b.y) * step(b.x, b.edge_index, b.edge_attr, b.batch, b.y) for b in loader)
        return sum(losses) / workload.row_count

    return repeat_call(run_epoch)
