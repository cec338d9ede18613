"""JAX: one `jit` for each step, and in the variant "fused" one for the whole loop."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks.frameworks.jax_models import FUNCTIONS, LOSS_FUNCTIONS
from benchmarks.measure import flatten_result, repeat_call
from benchmarks.workloads.training import PREDICT_BATCH_SIZE

ACTIVATIONS = {
    "elu": jax.nn.elu,
    "leaky_relu": lambda x: jax.nn.leaky_relu(x, 0.2),
    "piecewise": lambda x: jnp.where(x < 0, 0.1 * x, jnp.where(x < 1, x * x, 2 * x - 1)),
    "relu": jax.nn.relu,
    "sigmoid": jax.nn.sigmoid,
    "softplus": jax.nn.softplus,
    "tanh": jnp.tanh,
}
LOSSES = {
    "cross_entropy": lambda out, y: -jnp.take_along_axis(jax.nn.log_softmax(out), y[:, None], 1),
    "hinge": lambda out, y: jax.nn.relu(1 - y * out),
    "mse": lambda out, y: (out - y) ** 2,
}


def _copy_to_device(workload, arrays):
    jax.config.update("jax_enable_x64", workload.dtype == "float64")
    return jax.tree.map(jnp.array, arrays)


def _load_layers(workload):
    return _copy_to_device(workload, [(matrix.T, bias) for matrix, bias in workload.weights])


def _apply_mlp(layers, activations, x):
    for (matrix, bias), name in zip(layers, activations):
        x = ACTIVATIONS[name](x @ matrix + bias)
    return x @ layers[-1][0] + layers[-1][1]


def _update_weight(workload, step_count, weight, gradient, moments):
    if workload.weight_decay:
        gradient += workload.weight_decay * weight
    if workload.optimizer == "SGD":
        return weight - workload.lr * gradient, moments
    exp_avg = 0.9 * moments[0] + 0.1 * gradient
    exp_avg_sq = 0.999 * moments[1] + 0.001 * gradient**2
    denominator = jnp.sqrt(exp_avg_sq / (1 - 0.999**step_count)) + 1e-8
    step_size = workload.lr / (1 - 0.9**step_count)
    return weight - step_size * exp_avg / denominator, (exp_avg, exp_avg_sq)


def _prepare_training(workload, variant, forward, x, y):
    """Return the `run` that trains `forward(layers, x, key)` towards y."""
    weights, treedef = jax.tree.flatten(_load_layers(workload))
    moment_count = 2 if workload.optimizer == "Adam" else 0
    moments = [tuple(jnp.zeros_like(weight) for _ in range(moment_count)) for weight in weights]
    state, (x, y) = (weights, moments, jnp.int32(0)), _copy_to_device(workload, (x, y))
    rng = np.random.default_rng(0)

    def compute_loss(weights, x, y, step_count):
        key = jax.random.fold_in(jax.random.key(0), step_count)
        return LOSSES[workload.loss](forward(treedef.unflatten(weights), x, key), y).mean()

    def take_step(state, x, y, rows=None):
        weights, moments, step_count = state
        batch = (x, y) if rows is None else (x[rows], y[rows])
        loss, gradients = jax.value_and_grad(compute_loss)(weights, *batch, step_count)
        update = partial(_update_weight, workload, step_count + 1)
        weights, moments = map(list, zip(*map(update, weights, gradients, moments)))
        return (weights, moments, step_count + 1), loss

    def run_epochs(state, x, y, count):
        start = state, jnp.zeros((), workload.dtype)
        return lax.fori_loop(0, count, lambda _, last: take_step(last[0], x, y), start)

    def run_batches(state, x, y, order):
        return lax.scan(lambda state, rows: take_step(state, x, y, rows), state, order)

    compiled_step, compiled_epochs, compiled_batches = (
        jax.jit(function, donate_argnums=0) for function in (take_step, run_epochs, run_batches)
    )

    def run(count):
        nonlocal state
        if variant == "fused" and not workload.batch_size:
            state, loss = compiled_epochs(state, x, y, count)
            return float(loss)
        for _ in range(count):
            order, losses = [None], []
            if workload.batch_size:  # NumPy shuffles faster than XLA, and while the last epoch runs
                order = rng.permutation(workload.row_count).astype("i")
                order = order.reshape(-1, workload.batch_size)
            if variant == "fused":
                state, losses = compiled_batches(state, x, y, order)
                continue
            for rows in order:
                state, loss = compiled_step(state, x, y, rows)
                losses.append(loss)
        return np.asarray(losses).mean()

    return run


def prepare_fit(workload, variant):
    def forward(layers, x, key):
        return _apply_mlp(layers, workload.activations, x)

    return _prepare_training(workload, variant, forward, workload.data.x, workload.data.y)


def _sum_segments(values, index, count):
    return jax.ops.segment_sum(values, index, count, indices_are_sorted=True)


def prepare_gcn(workload, variant):
    """Sparse features stay in coordinate format through dropout and the first product."""
    data, nodes = workload.data, np.arange(workload.row_count)
    edges = np.c_[data.edges, [nodes, nodes]]
    source, target = edges[:, edges[1].argsort()]
    scale = np.bincount(target).astype(workload.dtype) ** -0.5
    row, column = data.x.nonzero()
    entries = (row, column, data.x[row, column]) if workload.has_sparse_features else None
    graph = source, target, (scale[source] * scale[target])[:, None]

    def dropout(key, x):
        keep_rate = 1 - workload.dropout
        return (
            jnp.where(jax.random.bernoulli(key, keep_rate, x.shape), x / keep_rate, 0)
            if keep_rate < 1
            else x
        )

    def forward(layers, inputs, key):
        h, (source, target, weight) = inputs
        keys = jax.random.split(key, len(layers))
        for (matrix, bias), name, key in zip(layers, [*workload.activations, None], keys):
            if isinstance(h, tuple):
                row, column, values = h
                h = _sum_segments(
                    dropout(key, values)[:, None] * matrix[column], row, workload.row_count
                )
            else:
                h = dropout(key, h) @ matrix
            h = _sum_segments(weight * h[source], target, workload.row_count) + bias
            h = ACTIVATIONS[name](h) if name else h
        return h[data.labeled_nodes] if len(data.labeled_nodes) < workload.row_count else h

    return _prepare_training(workload, variant, forward, (entries or data.x, graph), data.y)


def prepare_edge_mlp(workload, variant):
    data, order = workload.data, workload.data.edges[1].argsort()

    def forward(layers, inputs, key):
        h, (source, target), features = inputs
        for pair, name in workload.pair_layers(layers):
            message_inputs = jnp.concatenate([h[source], h[target], features], axis=1)
            h = jnp.tanh(
                _sum_segments(_apply_mlp(pair, [name], message_inputs), target, workload.row_count)
            )
        return h

    inputs = data.x, tuple(data.edges[:, order]), data.edge_features[order]
    return _prepare_training(workload, variant, forward, inputs, data.y)


def prepare_forces(workload, variant):
    """Only the total energy is needed, so the edges' energies are summed directly."""
    data = workload.concatenate_systems()

    def forward(layers, inputs, key):
        positions, (source, target) = inputs

        def compute_energy(x):
            distances = jnp.linalg.norm(x[source] - x[target], axis=1, keepdims=True)
            return _apply_mlp(layers, workload.activations, distances).sum()

        return -jax.grad(compute_energy)(positions)

    return _prepare_training(workload, variant, forward, (data.x, tuple(data.edges)), data.y)


def prepare_predict(workload, variant):
    layers = _load_layers(workload)

    @jax.jit
    def forward(x):
        if len(x) <= PREDICT_BATCH_SIZE:
            return _apply_mlp(layers, workload.activations, x)
        return lax.map(
            partial(_apply_mlp, layers, workload.activations), x, batch_size=PREDICT_BATCH_SIZE
        )

    return repeat_call(lambda: np.asarray(forward(workload.data.x)))


def prepare_ode(workload, variant):
    observations, inputs = _copy_to_device(
        workload, (np.array(workload.observations), workload.inputs)
    )

    def compute_error(inputs):
        *rates, prey, predators = inputs

        def take_step(carry, observation):
            prey, predators = workload.advance_state(rates, *carry[:2])
            total = carry[2] + (prey - observation[0]) ** 2 + (predators - observation[1]) ** 2
            return (prey, predators, total), None

        return lax.scan(take_step, (prey, predators, 0.0), observations)[0][2]

    def compute_result(inputs):
        if variant == "forward":  # six tangents cost more arithmetic, but no step is stored
            gradient, value = jax.jacfwd(lambda inputs: (compute_error(inputs),) * 2, has_aux=True)(
                inputs
            )
        else:
            value, gradient = jax.value_and_grad(compute_error)(inputs)
        return jnp.append(value, gradient)

    compiled = jax.jit(
        jax.vmap(compute_result) if workload.row_count > 1 else lambda rows: compute_result(rows[0])
    )
    return repeat_call(lambda: np.asarray(compiled(inputs)))


def prepare_model_gradient(workload, variant):
    compute_loss = partial(LOSS_FUNCTIONS[type(workload).__name__], workload)
    compiled = jax.jit(jax.value_and_grad(compute_loss))
    weights, data = _copy_to_device(workload, (workload.weights, workload.data))
    call = repeat_call(lambda: jax.block_until_ready(compiled(weights, *data)))

    def run(count):
        loss, gradients = call(count)
        return flatten_result(loss, *(gradients[key] for key in workload.weights))

    return run


def prepare_function_gradient(workload, variant):
    compiled = jax.jit(jax.value_and_grad(partial(FUNCTIONS[type(workload).__name__], workload)))
    inputs = _copy_to_device(workload, workload.inputs)
    run = repeat_call(lambda: jax.block_until_ready(compiled(inputs)))
    return lambda count: flatten_result(*run(count))
