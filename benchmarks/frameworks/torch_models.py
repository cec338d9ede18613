"""The models of `workloads.gradients` in PyTorch, with its fused kernels wherever it has one."""

import torch
import torch.nn.functional as F


def compute_transformer_loss(workload, weights, tokens, targets):
    def apply_linear(name, x):
        return F.linear(x, weights[f"{name}.weight"])

    def normalize_rms(x):
        return F.rms_norm(x, [workload.width], eps=1e-5)

    x = F.embedding(tokens, weights["token_embedding.weight"])
    x = x + weights["position_embedding.weight"]
    for block in (f"blocks.{index}" for index in range(workload.layer_count)):
        normalized = normalize_rms(x)
        query, key, value = (
            apply_linear(f"{block}.{name}", normalized)
            .unflatten(2, (workload.head_count, -1))
            .transpose(1, 2)
            for name in ("query", "key", "value")
        )
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + apply_linear(f"{block}.projection", attended.transpose(1, 2).flatten(2))
        hidden = torch.relu(apply_linear(f"{block}.expansion", normalize_rms(x)))
        x = x + apply_linear(f"{block}.contraction", hidden)
    return F.cross_entropy(apply_linear("head", x).flatten(0, 1), targets.flatten())


def compute_lstm_loss(workload, weights, sequences):
    """`torch.lstm` is the kernel behind `torch.nn.LSTM`."""
    zeros = sequences.new_zeros(1, workload.row_count, workload.hidden_size)
    options = {"has_biases": True, "num_layers": 1, "dropout": 0.0, "train": True}
    options |= {"bidirectional": False, "batch_first": True}
    hidden = torch.lstm(sequences, (zeros, zeros), [*weights.values()], **options)[0]
    return hidden.square().sum(-1).mean()


def compute_cnn_loss(workload, weights, images, labels):
    images = images.to(memory_format=torch.channels_last)
    for index in range(len(workload.channel_counts) - 1):
        kernel, bias = (weights[f"convolutions.{index}.{name}"] for name in ("weight", "bias"))
        images = F.conv2d(images, kernel, bias, padding=workload.padding)
        images = F.max_pool2d(torch.relu(images), 2)
    logits = F.linear(images.flatten(1), weights["head.weight"], weights["head.bias"])
    return F.cross_entropy(logits, labels)


def compute_pinn_loss(workload, weights, points):
    u = points = points.detach().requires_grad_()
    for index in range(len(workload.widths) - 1):
        u = torch.tanh(u) if index else u
        u = F.linear(u, weights[f"layers.{index}.weight"], weights[f"layers.{index}.bias"])
    u_x, u_t = torch.autograd.grad(u.sum(), points, create_graph=True)[0].T
    u_xx = torch.autograd.grad(u_x.sum(), points, create_graph=True)[0][:, 0]
    return (u_t + u[:, 0] * u_x - workload.viscosity * u_xx).square().mean()


def compute_mixture_loss(workload, weights, points):
    logits, log_diagonals = weights["logits"], weights["log_diagonals"]
    factors = torch.diag_embed(log_diagonals.exp())
    rows, columns = torch.tril_indices(workload.dimension, workload.dimension, -1)
    factors[:, rows, columns] = weights["lower_triangles"]
    scaled = (points - weights["means"][:, None]) @ factors.mT
    log_densities = (logits + log_diagonals.sum(1))[:, None] - 0.5 * scaled.square().sum(2)
    return logits.logsumexp(0) - log_densities.logsumexp(0).mean()


LOSS_FUNCTIONS = {
    "Transformer": compute_transformer_loss,
    "LSTM": compute_lstm_loss,
    "CNN": compute_cnn_loss,
    "PINN": compute_pinn_loss,
    "GaussianMixture": compute_mixture_loss,
}
FUNCTIONS = {"LogSumExp": lambda workload, x: x.logsumexp(0)}
