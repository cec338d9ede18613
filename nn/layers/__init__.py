"""The layers. Each is written for one example, and is initialised as PyTorch's is."""

from nn.layers.attention import MultiheadAttention
from nn.layers.basic import MLP, Dropout, Embedding, Linear, Perceptron, PReLU, Sequential
from nn.layers.convolution import Conv2d, Flatten, MaxPool2d
from nn.layers.normalization import BatchNorm, LayerNorm, RMSNorm
from nn.layers.recurrent import GRUCell, LSTMCell

__all__ = [
    "BatchNorm",
    "Conv2d",
    "Dropout",
    "Embedding",
    "Flatten",
    "GRUCell",
    "LSTMCell",
    "LayerNorm",
    "Linear",
    "MLP",
    "MaxPool2d",
    "MultiheadAttention",
    "PReLU",
    "Perceptron",
    "RMSNorm",
    "Sequential",
]
