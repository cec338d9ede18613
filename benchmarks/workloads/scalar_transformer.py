"""A transformer in lists of scalars, in the manner of Karpathy's microgpt, for any eager engine."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count

from benchmarks.workloads.base import Workload, workload_class
from benchmarks.workloads.gradients import Transformer

MODEL = Transformer(width=16, layer_count=1, position_count=7, row_count=64, dtype="float64")


def dot(left, right):
    return sum(a * b for a, b in zip(left, right))


def multiply_matrix(matrix, vector):
    return [dot(row, vector) for row in matrix]


def add_vectors(left, right):
    return [a + b for a, b in zip(left, right)]


def normalize_rms(vector):
    scale = (dot(vector, vector) / len(vector) + 1e-5) ** -0.5
    return [element * scale for element in vector]


def softmax(logits):
    maximum = max(logit.data for logit in logits)
    exponentials = [(logit - maximum).exp() for logit in logits]
    total = sum(exponentials)
    return [exponential / total for exponential in exponentials]


def compute_attention(query, keys, values):
    head_size, attended = MODEL.width // MODEL.head_count, []
    for start in range(0, MODEL.width, head_size):
        head = slice(start, start + head_size)
        weights = softmax([dot(query[head], key[head]) / head_size**0.5 for key in keys])
        attended += [dot(weights, column) for column in zip(*(value[head] for value in values))]
    return attended


def compute_loss(matrices, tokens, targets):
    token_table, position_table, query, key, value, projection, expand, contract, head = matrices
    keys, values, total = [], [], 0.0
    for position, (token, target) in enumerate(zip(tokens, targets)):
        state = add_vectors(token_table[token], position_table[position])
        normalized = normalize_rms(state)
        keys.append(multiply_matrix(key, normalized))
        values.append(multiply_matrix(value, normalized))
        attended = compute_attention(multiply_matrix(query, normalized), keys, values)
        state = add_vectors(state, multiply_matrix(projection, attended))
        hidden = [unit.relu() for unit in multiply_matrix(expand, normalize_rms(state))]
        state = add_vectors(state, multiply_matrix(contract, hidden))
        total = total - softmax(multiply_matrix(head, state))[target].log()
    return total / len(tokens)


@workload_class
class ScalarTransformer(Workload):
    """Training on one sequence for each step, with Adam written as a loop over the weights."""

    kind: str = "scalar_transformer"

    unit = "step"

    def load(self) -> None:
        MODEL.load()

    def make_step(self, scalar_type: type) -> Callable[[], float]:
        """Return a function that takes one step and returns the loss before it."""
        matrices = [
            [[*map(scalar_type, row)] for row in matrix.tolist()]
            for matrix in MODEL.weights.values()
        ]
        weights = [weight for matrix in matrices for row in matrix for weight in row]
        exp_avg, exp_avg_sq, step_numbers = [0.0] * len(weights), [0.0] * len(weights), count(1)

        def take_step() -> float:
            step = next(step_numbers)
            loss = compute_loss(matrices, *(a[step % MODEL.row_count].tolist() for a in MODEL.data))
            loss.backward()
            step_size, bias_correction = 0.01 / (1 - 0.9**step), 1 - 0.999**step
            for index, weight in enumerate(weights):
                exp_avg[index] = 0.9 * exp_avg[index] + 0.1 * weight.grad
                exp_avg_sq[index] = 0.999 * exp_avg_sq[index] + 0.001 * weight.grad**2
                denominator = (exp_avg_sq[index] / bias_correction) ** 0.5 + 1e-8
                weight.data -= step_size * exp_avg[index] / denominator
                weight.grad = 0.0
            return loss.data

        return take_step
