"""The models of `workloads.gradients` in JAX. Each function returns the mean loss of a batch."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import logsumexp


def _compute_cross_entropy(logits, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1).mean()


def _normalize_rms(x):
    return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5)


def compute_transformer_loss(workload, weights, tokens, targets):
    def apply_linear(name, x):
        return x @ weights[f"{name}.weight"].T

    x = weights["token_embedding.weight"][tokens] + weights["position_embedding.weight"]
    is_visible = np.tri(workload.position_count, dtype=bool)
    for block in (f"blocks.{index}" for index in range(workload.layer_count)):
        query, key, value = (
            apply_linear(f"{block}.{name}", _normalize_rms(x))
            .reshape(*tokens.shape, workload.head_count, -1)
            .swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        scores = jnp.where(is_visible, query @ key.mT * query.shape[-1] ** -0.5, -jnp.inf)
        attended = (jax.nn.softmax(scores) @ value).swapaxes(1, 2).reshape(x.shape)
        x += apply_linear(f"{block}.projection", attended)
        hidden = jax.nn.relu(apply_linear(f"{block}.expansion", _normalize_rms(x)))
        x += apply_linear(f"{block}.contraction", hidden)
    return _compute_cross_entropy(apply_linear("head", x), targets)


def compute_lstm_loss(workload, weights, sequences):
    def take_step(state, projected_input):
        hidden, memory = state
        gates = projected_input + hidden @ weights["cell.weight_hh"].T
        input_gate, forget_gate, candidate, output_gate = jnp.split(gates, 4, axis=1)
        memory = jax.nn.sigmoid(forget_gate) * memory
        memory += jax.nn.sigmoid(input_gate) * jnp.tanh(candidate)
        hidden = jax.nn.sigmoid(output_gate) * jnp.tanh(memory)
        return (hidden, memory), hidden

    bias = weights["cell.bias_ih"] + weights["cell.bias_hh"]
    projected_inputs = sequences.swapaxes(0, 1) @ weights["cell.weight_ih"].T + bias
    zeros = jnp.zeros((workload.row_count, workload.hidden_size), workload.dtype)
    return (lax.scan(take_step, (zeros, zeros), projected_inputs)[1] ** 2).sum(-1).mean()


def compute_cnn_loss(workload, weights, images, labels):
    for index in range(len(workload.channel_counts) - 1):
        kernel, bias = (weights[f"convolutions.{index}.{name}"] for name in ("weight", "bias"))
        images = lax.conv(images, kernel, (1, 1), [(workload.padding,) * 2] * 2)
        size = images.shape[-1] // 2
        images = jax.nn.relu(images + bias[:, None, None])[..., : 2 * size, : 2 * size]
        images = images.reshape(*images.shape[:2], size, 2, size, 2).max((3, 5))
    logits = images.reshape(len(images), -1) @ weights["head.weight"].T + weights["head.bias"]
    return _compute_cross_entropy(logits, labels)


def compute_pinn_loss(workload, weights, points):
    def compute_velocity(h):
        for index in range(len(workload.widths) - 1):
            h = jnp.tanh(h) if index else h
            h = h @ weights[f"layers.{index}.weight"].T + weights[f"layers.{index}.bias"]
        return h

    along_x, along_t = (jnp.zeros_like(points).at[:, column].set(1) for column in range(2))
    (u, u_x), (_, u_xx) = jax.jvp(
        lambda p: jax.jvp(compute_velocity, (p,), (along_x,)), (points,), (along_x,)
    )
    u_t = jax.jvp(compute_velocity, (points,), (along_t,))[1]
    return ((u_t + u * u_x - workload.viscosity * u_xx) ** 2).mean()


def compute_mixture_loss(workload, weights, points):
    logits, log_diagonals = weights["logits"], weights["log_diagonals"]
    factors = jnp.exp(log_diagonals)[:, :, None] * jnp.eye(workload.dimension)
    rows, columns = np.tril_indices(workload.dimension, -1)
    factors = factors.at[:, rows, columns].set(weights["lower_triangles"])
    scaled = (points - weights["means"][:, None]) @ factors.mT
    log_densities = (logits + log_diagonals.sum(1))[:, None] - 0.5 * (scaled**2).sum(2)
    return logsumexp(logits) - logsumexp(log_densities, 0).mean()


def solve_runge_kutta(workload, x):
    def take_step(y, _):
        return workload.advance_state(lambda y: x * jnp.append(1.0, y[:-1]), y), None

    return lax.scan(take_step, jnp.zeros_like(x), length=workload.step_count)[0][-1]


LOSS_FUNCTIONS = {
    "Transformer": compute_transformer_loss,
    "LSTM": compute_lstm_loss,
    "CNN": compute_cnn_loss,
    "PINN": compute_pinn_loss,
    "GaussianMixture": compute_mixture_loss,
}
FUNCTIONS = {"RungeKutta": solve_runge_kutta, "LogSumExp": lambda workload, x: logsumexp(x)}
