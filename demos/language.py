"""A character-level language model learns to spell numbers, one letter at a time."""

import matplotlib.pyplot as plt
import numpy as np

import nn
from autograd import generator, jit, no_grad
from demos.output import make_output_path

ONES = ["", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
NUMBERS = [f"{a} hundred {b} {c}".strip() for a in ONES[1:] for b in TENS for c in ONES]
LETTERS = [".", *sorted(set("".join(NUMBERS)))]  # "." is the start and end token
CONTEXT_LENGTH, EMBEDDING_WIDTH = 10, 4


def make_examples(texts):
    """Return each context window and the letter that follows it, as token indices."""
    X, Y = [], []
    for text in texts:
        tokens = [LETTERS.index(letter) for letter in "." * CONTEXT_LENGTH + text + "."]
        X += [tokens[k : k + CONTEXT_LENGTH] for k in range(len(text) + 1)]
        Y += tokens[CONTEXT_LENGTH:]
    return X, Y


def sample_text(compute_probabilities):
    tokens = [0] * CONTEXT_LENGTH
    for _ in range(50):
        tokens.append(
            generator().choice(len(LETTERS), p=compute_probabilities(tokens[-CONTEXT_LENGTH:]))
        )
        if tokens[-1] == 0:
            break
    return "".join(LETTERS[code] for code in tokens).strip(".")


def main(epochs=12):
    nn.manual_seed(0)
    texts = generator().permutation(NUMBERS)
    model = nn.Sequential(
        nn.Embedding(len(LETTERS), EMBEDDING_WIDTH),
        nn.MLP(CONTEXT_LENGTH * EMBEDDING_WIDTH, [48, len(LETTERS)], nn.tanh),
    )
    history = nn.fit(
        model,
        *make_examples(texts[:500]),
        loss=nn.cross_entropy,
        optimizer=nn.Adam(model.parameters(), lr=0.005),
        epochs=epochs,
        batch_size=64,
        validation=make_examples(texts[500:]),
    )

    compute_probabilities = jit(lambda context: nn.softmax(model(context)))
    with no_grad():
        samples = [sample_text(compute_probabilities) for _ in range(100)]
    valid_fraction = np.mean([text in NUMBERS for text in samples])
    print(*samples[:8], f"{valid_fraction:.0%} of 100 samples are well-spelt numbers", sep="\n")

    figure, (left, right) = plt.subplots(
        1, 2, figsize=(12, 4), width_ratios=[1, 2], layout="constrained"
    )
    history.plot(left)
    text = texts[-1]
    right.imshow(compute_probabilities.map(make_examples([text])[0]).T, cmap="Blues", aspect="auto")
    right.set_xticks(range(len(text) + 1), text + ".")
    right.set_yticks(range(len(LETTERS)), LETTERS)
    right.set(xlabel="actual next letter", ylabel="predicted probability")
    figure.savefig(make_output_path("language.png"))
    return valid_fraction


if __name__ == "__main__":
    main()
