"""A transformer in plain lists of Values, with none of the library's layers, learns first names.

python -m demos.transformer [DATA_DIRECTORY]
"""

import math
import string
import sys
from pathlib import Path

import nn
from autograd import Value, generator, jit, no_grad
from demos.datasets import fetch_file

LETTERS = "." + string.ascii_lowercase  # "." is the start and end token
WIDTH, HEAD_WIDTH, MAX_LENGTH = 16, 4, 16
SHAPES = {
    "letters": (len(LETTERS), WIDTH),
    "positions": (MAX_LENGTH, WIDTH),
    **dict.fromkeys(["query", "key", "value", "mix"], (WIDTH, WIDTH)),
    "expand": (4 * WIDTH, WIDTH),
    "contract": (WIDTH, 4 * WIDTH),
    "output": (len(LETTERS), WIDTH),
}


def create_weights():
    return {
        name: [[Value(x) for x in row] for row in generator().normal(0, 0.1, shape).tolist()]
        for name, shape in SHAPES.items()
    }


def dot(u, v):
    return sum(a * b for a, b in zip(u, v))


def add(u, v):
    return [a + b for a, b in zip(u, v)]


def multiply(matrix, x):
    return [dot(row, x) for row in matrix]


def normalize(x):
    scale = 1 / math.sqrt(dot(x, x) / len(x) + 1e-5)
    return [scale * element for element in x]


def softmax(scores):
    largest = max(score.data for score in scores)
    exponentials = [math.exp(score - largest) for score in scores]
    total = sum(exponentials)
    return [exponential / total for exponential in exponentials]


def attend(query, keys, values):
    """Each head averages its part of the values, weighted by how well their keys match."""
    result = []
    for start in range(0, WIDTH, HEAD_WIDTH):
        head = slice(start, start + HEAD_WIDTH)
        attention = softmax([dot(query[head], key[head]) / HEAD_WIDTH**0.5 for key in keys])
        result += [dot(attention, column) for column in zip(*(value[head] for value in values))]
    return result


def predict_letters(weights, tokens):
    """For each position, the probability of each letter at the next one."""
    keys, values, probabilities = [], [], []
    for position, token in enumerate(tokens):
        x = add(weights["letters"][token], weights["positions"][position])
        h = normalize(x)
        keys.append(multiply(weights["key"], h))
        values.append(multiply(weights["value"], h))
        x = add(x, multiply(weights["mix"], attend(multiply(weights["query"], h), keys, values)))
        hidden = [max(z, 0.0) for z in multiply(weights["expand"], normalize(x))]
        x = add(x, multiply(weights["contract"], hidden))
        probabilities.append(softmax(multiply(weights["output"], x)))
    return probabilities


def compute_loss(probabilities, targets):
    return -sum(math.log(p[target]) for p, target in zip(probabilities, targets)) / len(targets)


def sample_name(predict, max_length):
    tokens = [0] * max_length  # attention is causal, so the unused positions do not matter
    for position in range(max_length - 1):
        tokens[position + 1] = generator().choice(len(LETTERS), p=predict(tokens)[position])
        if tokens[position + 1] == 0:
            break
    return "".join(LETTERS[token] for token in tokens).strip(".")


def main(data_directory=None, epochs=2, max_length=MAX_LENGTH):
    nn.manual_seed(0)
    names = Path(fetch_file("names", "names.txt", data_directory)).read_text("utf-8").split()
    encoded = [[LETTERS.index(x) for x in f".{name}."] for name in names if len(name) < max_length]
    weights = create_weights()
    history = nn.fit(
        lambda tokens: predict_letters(weights, tokens),
        [tokens[:-1] for tokens in encoded],
        [tokens[1:] for tokens in encoded],
        loss=compute_loss,
        optimizer=nn.Adam(list(weights.values()), lr=0.005),
        epochs=epochs,
        batch_size=32,
    )
    predict = jit(lambda tokens: predict_letters(weights, tokens))
    with no_grad():
        samples = [sample_name(predict, max_length) for _ in range(12)]
    print(f"loss {history.loss[-1]:.3f}; new names:", *samples)
    return history.loss[-1], samples


if __name__ == "__main__":
    main(*sys.argv[1:2])
