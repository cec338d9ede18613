"""Neural networks written for one example at a time, and the loop that trains them."""

from autograd import elu, gelu, leaky_relu, manual_seed, relu, sigmoid, silu, softplus, tanh
from autograd.extend import register_library
from nn import migration  # noqa: F401 (registers the modules that old pickles name)
from nn.activations import log_softmax, softmax
from nn.clipping import clip_grad_norm
from nn.diagnostics.analysis import diagnose
from nn.diagnostics.recorder import TrainingRecorder
from nn.diagnostics.report import Diagnosis
from nn.layers import (
    MLP,
    BatchNorm,
    Conv2d,
    Dropout,
    Embedding,
    Flatten,
    GRUCell,
    LayerNorm,
    Linear,
    LSTMCell,
    MaxPool2d,
    MultiheadAttention,
    Perceptron,
    PReLU,
    RMSNorm,
    Sequential,
)
from nn.losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    categorical_cross_entropy,
    cross_entropy,
    half_mse,
    hinge,
    mse,
)
from nn.module import Module
from nn.optimizers import SGD, Adam, AdamW, Optimizer, Rprop
from nn.serialization import load, save
from nn.training.fit import fit, predict
from nn.training.history import History

register_library(__file__)

__all__ = [
    "Adam",
    "AdamW",
    "BatchNorm",
    "Conv2d",
    "Diagnosis",
    "Dropout",
    "Embedding",
    "Flatten",
    "GRUCell",
    "History",
    "LSTMCell",
    "LayerNorm",
    "Linear",
    "MLP",
    "MaxPool2d",
    "Module",
    "MultiheadAttention",
    "Optimizer",
    "PReLU",
    "Perceptron",
    "RMSNorm",
    "Rprop",
    "SGD",
    "Sequential",
    "TrainingRecorder",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "categorical_cross_entropy",
    "clip_grad_norm",
    "cross_entropy",
    "diagnose",
    "elu",
    "fit",
    "gelu",
    "half_mse",
    "hinge",
    "leaky_relu",
    "load",
    "log_softmax",
    "manual_seed",
    "mse",
    "predict",
    "relu",
    "save",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "tanh",
]
