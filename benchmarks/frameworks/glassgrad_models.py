"""The models of `workloads.gradients`, written as a user of glassgrad would write them.

Each module's `forward` returns the loss of one example.
"""

from itertools import pairwise

import numpy as np

import autograd
import nn
from autograd import ParameterArray, Vector, dot, grad, logsumexp


def normalize_rms(x):
    return x / (autograd.mean(x * x) + 1e-5).sqrt()


class TransformerBlock(nn.Module):
    def __init__(self, width, head_count):
        self.head_size = width // head_count
        self.query, self.key, self.value, self.projection = (
            nn.Linear(width, width, bias=False) for _ in range(4)
        )
        self.expansion = nn.Linear(width, 4 * width, bias=False)
        self.contraction = nn.Linear(4 * width, width, bias=False)

    def attend(self, query, keys, values):
        attended = []
        for start in range(0, len(query), self.head_size):
            head = slice(start, start + self.head_size)
            scores = Vector(dot(query[head], key[head]) for key in keys)
            weights = nn.softmax(scores * self.head_size**-0.5)
            for column in range(head.start, head.stop):
                attended.append(dot(weights, [value[column] for value in values]))
        return self.projection(attended)

    def forward(self, states):
        keys, values, outputs = [], [], []
        for state in states:
            normalized = normalize_rms(state)
            keys.append(self.key(normalized))
            values.append(self.value(normalized))
            state = state + self.attend(self.query(normalized), keys, values)
            outputs.append(state + self.contraction(nn.relu(self.expansion(normalize_rms(state)))))
        return outputs


class Transformer(nn.Module):
    def __init__(self, workload):
        width = workload.width
        self.token_embedding = nn.Embedding(workload.token_count, width)
        self.position_embedding = nn.Embedding(workload.position_count, width)
        self.blocks = [
            TransformerBlock(width, workload.head_count) for _ in range(workload.layer_count)
        ]
        self.head = nn.Linear(width, workload.token_count, bias=False)

    def forward(self, tokens, targets):
        states = [
            self.token_embedding(token) + self.position_embedding(position)
            for position, token in enumerate(tokens)
        ]
        for block in self.blocks:
            states = block(states)
        return autograd.mean(
            [nn.cross_entropy(self.head(state), target) for state, target in zip(states, targets)]
        )


class LSTM(nn.Module):
    def __init__(self, workload):
        self.cell = nn.LSTMCell(workload.input_size, workload.hidden_size)
        self.hidden_size = workload.hidden_size

    def forward(self, sequence):
        hidden = memory = Vector([0.0] * self.hidden_size)
        total = 0.0
        for x in sequence:
            hidden, memory = self.cell(x, (hidden, memory))
            total = total + dot(hidden, hidden)
        return total / len(sequence)


class CNN(nn.Module):
    def __init__(self, workload):
        self.convolutions = [
            nn.Conv2d(n_in, n_out, workload.kernel_size, padding=workload.padding)
            for n_in, n_out in pairwise(workload.channel_counts)
        ]
        self.pool, self.flatten = nn.MaxPool2d(2), nn.Flatten()
        self.head = nn.Linear(workload.feature_count, workload.class_count)

    def forward(self, image, label):
        for convolution in self.convolutions:
            image = self.pool(nn.relu(convolution(image)))
        return nn.cross_entropy(self.head(self.flatten(image)), label)


class PINN(nn.Module):
    def __init__(self, workload):
        self.layers = [nn.Linear(*sizes) for sizes in pairwise(workload.widths)]
        self.viscosity = workload.viscosity

    def compute_velocity(self, point):
        for layer in self.layers[:-1]:
            point = nn.tanh(layer(point))
        return self.layers[-1](point)[0]

    def forward(self, point):
        u, (u_x, u_t) = autograd.value_and_grad(self.compute_velocity)(point)
        u_xx = grad(lambda p: grad(self.compute_velocity)(p)[0])(point)[0]
        return (u_t + u * u_x - self.viscosity * u_xx) ** 2


class GaussianMixture(nn.Module):
    def __init__(self, workload):
        self.logits, self.means, self.log_diagonals, self.lower_triangles = (
            ParameterArray(np.zeros(shape)) for shape in workload.get_weight_shapes().values()
        )

    def compute_log_density(self, component, x):
        centered, log_diagonal = x - self.means[component], self.log_diagonals[component]
        triangle = self.lower_triangles[component]
        off_diagonal = Vector(
            dot(triangle[row * (row - 1) // 2 :][:row], centered[:row]) if row else 0.0
            for row in range(len(x))
        )
        scaled = autograd.exp(log_diagonal) * centered + off_diagonal
        return self.logits[component] + autograd.sum(log_diagonal) - 0.5 * dot(scaled, scaled)

    def forward(self, x):
        log_densities = [self.compute_log_density(k, x) for k in range(len(self.logits))]
        return logsumexp(self.logits) - logsumexp(log_densities)


def solve_runge_kutta(workload, x):
    y = Vector([0.0] * len(x))
    for _ in range(workload.step_count):
        y = workload.advance_state(lambda y: x * Vector([1.0, *y[:-1]]), y)
    return y[-1]


MODELS = {model.__name__: model for model in (Transformer, LSTM, CNN, PINN, GaussianMixture)}
FUNCTIONS = {"RungeKutta": solve_runge_kutta, "LogSumExp": lambda workload, x: logsumexp(x)}
