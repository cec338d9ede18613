"""A CNN with BatchNorm reads handwritten digits, and resumes from a checkpoint in a new process.

The 1,797 images of 8 × 8 pixels are scikit-learn's copy of the UCI data (Alpaydin and Kaynak 1998).
"""

import math
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import nn
from demos.output import make_output_path

BATCH_SIZE = 32


def load_split(seed):
    """Return the training images, test images, training labels and test labels."""
    digits = load_digits()
    options = {"test_size": 0.25, "stratify": digits.target, "random_state": seed}
    return train_test_split(digits.images / 16, digits.target, **options)


def build_model():
    model = nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm(16), nn.relu),
        *(nn.Conv2d(16, 32, 3), nn.BatchNorm(32), nn.relu, nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Dropout(0.25), nn.Linear(32 * 3 * 3, 10)),
    )
    return model, nn.AdamW(model.parameters(), lr=0.01)


def train(model, optimizer, seed, epochs, total_epochs, callback=None):
    """Train for `epochs` more epochs of a run of `total_epochs`."""
    images, test_images, labels, test_labels = load_split(seed)
    total_steps = total_epochs * math.ceil(len(images) / BATCH_SIZE)
    return nn.fit(
        model,
        images,
        labels,
        loss=nn.cross_entropy,
        optimizer=optimizer,
        epochs=epochs,
        batch_size=BATCH_SIZE,
        validation=(test_images, test_labels),  # only plotted: nothing is selected by it
        metrics=["accuracy"],
        max_grad_norm=1.0,
        lr_schedule=lambda step: 1 - step / total_steps,
        callback=callback,
        dtype="float32",
        progress=False,
    )


def resume_training(path, seed, epochs, total_epochs):
    """Continue the run in the checkpoint at `path`, and return its final state."""
    model, optimizer = build_model()
    nn.load(model, path, optimizer)
    train(model, optimizer, seed, epochs, total_epochs)
    return model.state_dict()


def plot_results(history, images, labels, predictions, checkpoint_epoch):
    figure = plt.figure(figsize=(10, 3.6), layout="constrained")
    left, right = figure.subfigures(1, 2)
    axes, epochs = left.subplots(), range(1, len(history.loss) + 1)
    axes.plot(epochs, history.metrics["accuracy"], label="training, with dropout")
    axes.plot(epochs, history.validation_metrics["accuracy"], label="held out")
    axes.axvline(checkpoint_epoch, color="grey", linestyle=":", label="checkpoint")
    axes.set(xlabel="epoch", ylabel="accuracy")
    axes.locator_params(axis="x", integer=True)
    axes.legend(frameon=False)
    right.suptitle("held-out images, errors first")
    for axes, row in zip(right.subplots(3, 6).flat, np.argsort(predictions == labels, stable=True)):
        is_correct = predictions[row] == labels[row]
        title = f"{predictions[row]}" + ("" if is_correct else f", not {labels[row]}")
        axes.imshow(images[row], cmap="gray_r")
        axes.set_title(title, fontsize=9, color="black" if is_correct else "firebrick")
        axes.set(xticks=[], yticks=[])
    figure.savefig(make_output_path("digits.png"))


def main(seed=0, epochs=20):
    """Return the held-out accuracy, and whether the resumed run ends with the same weights."""
    nn.manual_seed(seed)
    (model, optimizer), checkpoint_epoch = build_model(), epochs // 2
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "checkpoint.safetensors"

        def save_checkpoint(history):
            if len(history.loss) == checkpoint_epoch:
                nn.save(model, path, optimizer)

        history = train(model, optimizer, seed, epochs, epochs, save_checkpoint)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            future = pool.submit(resume_training, path, seed, epochs - checkpoint_epoch, epochs)
            resumed_state = future.result()
    is_identical = all((x == resumed_state[key]).all() for key, x in model.state_dict().items())
    _, images, _, labels = load_split(seed)
    predictions = nn.predict(model, images, dtype="float32").argmax(axis=1)
    accuracy = np.mean(predictions == labels)
    print(f"accuracy on {len(labels)} held-out images: {accuracy:.1%}")
    print(f"resumed after epoch {checkpoint_epoch} in a new process, same weights: {is_identical}")
    plot_results(history, images, labels, predictions, checkpoint_epoch)
    return accuracy, is_identical


if __name__ == "__main__":
    main()
