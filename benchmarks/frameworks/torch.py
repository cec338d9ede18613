"""PyTorch: eager, and in the variant "compile" with forward, backward and update in one graph."""

import numpy as np
import torch
import torch._dynamo  # optimizers would import it at first use, and be timed for it
import torch.nn.functional as F

from benchmarks.frameworks.torch_models import FUNCTIONS, LOSS_FUNCTIONS
from benchmarks.measure import flatten_result, repeat_call
from benchmarks.workloads.training import PREDICT_BATCH_SIZE

ACTIVATIONS = {
    "elu": F.elu,
    "leaky_relu": lambda x: F.leaky_relu(x, 0.2),
    "piecewise": lambda x: torch.where(x < 0, 0.1 * x, torch.where(x < 1, x * x, 2 * x - 1)),
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "softplus": F.softplus,
    "tanh": torch.tanh,
}
LOSSES = {
    "cross_entropy": F.cross_entropy,
    "hinge": lambda output, y: torch.relu(1 - y * output).mean(),
    "mse": F.mse_loss,
}


def load_parameters(workload):
    return [[torch.nn.Parameter(torch.tensor(a)) for a in layer] for layer in workload.weights]


def apply_mlp(layers, activations, x):
    for layer, name in zip(layers, activations):
        x = ACTIVATIONS[name](F.linear(x, *layer))
    return F.linear(x, *layers[-1])


def make_training_step(workload, layers, compute_loss, variant):
    """Return a function that takes one step on a batch and returns the loss before it."""
    weights = [weight for layer in layers for weight in layer]
    optimizer = getattr(torch.optim, workload.optimizer)(
        weights, lr=workload.lr, weight_decay=workload.weight_decay, fused=True
    )

    def take_step(*batch):
        optimizer.zero_grad()
        loss = compute_loss(*batch)
        loss.backward()
        optimizer.step()
        return loss.detach()

    def take_fused_step(*batch):
        loss = compute_loss(*batch)
        gradients = torch.autograd.grad(loss, weights)
        with torch.no_grad():
            for weight, gradient in zip(weights, gradients):
                weight -= workload.lr * (gradient + workload.weight_decay * weight)
        return loss.detach()

    if variant != "compile":
        return take_step
    if workload.optimizer != "SGD":
        has_varying_sizes = workload.kind in ("gin", "gine")
        compute_loss = torch.compile(compute_loss, dynamic=has_varying_sizes)
        return take_step
    torch._dynamo.config.trace_autograd_ops = True
    return torch.compile(take_fused_step, fullgraph=True, dynamic=False)


def prepare_fit(workload, variant):
    def compute_loss(x, y):
        return LOSSES[workload.loss](apply_mlp(layers, workload.activations, x), y)

    layers, (x, y) = load_parameters(workload), map(torch.tensor, workload.data[:2])
    step = make_training_step(workload, layers, compute_loss, variant)
    if not workload.batch_size:
        return repeat_call(step, x, y)

    def run_epoch():
        batches = torch.randperm(workload.row_count).split(workload.batch_size)
        losses = [step(x.index_select(0, rows), y.index_select(0, rows)) for rows in batches]
        return torch.stack(losses).mean()

    return repeat_call(run_epoch)


def prepare_predict(workload, variant):
    layers = load_parameters(workload)
    forward = torch.compile(apply_mlp) if variant == "compile" else apply_mlp

    @torch.inference_mode()
    def predict_rows(x):
        if len(x) <= PREDICT_BATCH_SIZE:
            return forward(layers, workload.activations, torch.from_numpy(x)).numpy()
        return np.concatenate(
            [predict_rows(batch) for batch in np.split(x, len(x) // PREDICT_BATCH_SIZE)]
        )

    return repeat_call(predict_rows, workload.data.x)


def prepare_ode(workload, variant):
    def compute_gradient():
        inputs = torch.tensor(workload.inputs.T.copy(), requires_grad=True)
        errors = workload.compute_error(inputs)
        errors.sum().backward()
        return np.c_[errors.detach(), inputs.grad.T]

    return repeat_call(compute_gradient)


def _prepare_gradient(compute_loss, arrays, variant):
    """Return the `run` that differentiates `compute_loss(*tensors)` by tensors of `arrays`."""
    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    compute_loss = torch.compile(compute_loss) if variant == "compile" else compute_loss

    def compute_gradient():
        loss = compute_loss(*tensors)
        return loss.detach(), *torch.autograd.grad(loss, tensors, materialize_grads=True)

    run = repeat_call(compute_gradient)
    return lambda count: flatten_result(*run(count))


def prepare_model_gradient(workload, variant):
    function, data = LOSS_FUNCTIONS[type(workload).__name__], [*map(torch.tensor, workload.data)]

    def compute_loss(*weights):
        return function(workload, dict(zip(workload.weights, weights)), *data)

    return _prepare_gradient(compute_loss, workload.weights.values(), variant)


def prepare_function_gradient(workload, variant):
    function = FUNCTIONS[type(workload).__name__]
    return _prepare_gradient(lambda x: function(workload, x), [workload.inputs], variant)
