"""A network of five layers fits x² + eˣ/eʸ − y³ in 10,000 compiled steps."""

import time

import matplotlib.pyplot as plt
import numpy as np

import nn
from demos.output import make_output_path


def compute_surface(points):
    x, y = points.T
    return x**2 + np.exp(x) / np.exp(y) - y**3


def main(epochs=10_000, seed=0):
    nn.manual_seed(seed)
    rng = np.random.default_rng(seed)
    X, test_points = rng.normal(size=(1000, 2)), rng.normal(size=(10, 2))
    net = nn.MLP(2, [50, 100, 50, 25, 1], [nn.sigmoid, nn.relu, nn.sigmoid, nn.relu])
    optimizer = nn.SGD(net.parameters(), lr=0.005)

    start_time = time.perf_counter()
    history = nn.fit(
        net, X, compute_surface(X), loss=nn.mse, optimizer=optimizer, epochs=epochs, dtype="float32"
    )
    seconds = time.perf_counter() - start_time
    print(f"{net}: loss {history.loss[-1]:.4f} after {epochs:,} steps, in {seconds:.1f} s")

    predicted = nn.predict(net, test_points)[:, 0]
    print(f"{'x':>7}{'y':>7}{'predicted':>11}{'true':>9}")
    for (x, y), prediction, target in zip(test_points, predicted, compute_surface(test_points)):
        print(f"{x:7.2f}{y:7.2f}{prediction:11.3f}{target:9.3f}")

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
    history.plot(left)
    right.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    right.plot(compute_surface(X), nn.predict(net, X), ".", alpha=0.3, label="training points")
    right.plot(compute_surface(test_points), predicted, "x", label="test points")
    right.set(xlabel="true", ylabel="predicted")
    right.legend()
    figure.savefig(make_output_path("surface.png"))
    return history.loss


if __name__ == "__main__":
    main()
