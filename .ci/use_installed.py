"""Train, draw, check and save with an installed copy, from a directory outside the repository."""

import sys
from pathlib import Path

import networkx
import numpy as np

import autograd
import gnn
import nn
from autograd.testing import check_gradients
from gnn.testing import check_layer

for package in (autograd, nn, gnn):
    directory = Path(package.__file__).parent
    assert directory.is_relative_to(sys.prefix), f"{directory} is not the installed copy"
    assert (directory / "py.typed").exists()

nn.manual_seed(0)
net, X, Y = nn.MLP(2, [8, 1], nn.tanh), [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
history = nn.fit(net, X, Y, loss=nn.mse, optimizer=nn.Adam(net.parameters(), lr=0.05), epochs=300)
assert history.loss[-1] < 1e-3
history.plot()

nn.save(net, "net.safetensors")
nn.load(twin := nn.MLP(2, [8, 1], nn.tanh), "net.safetensors")
np.testing.assert_array_equal(nn.predict(twin, X), nn.predict(net, X))

(y := net([1.0, 0.0])[0]).backward()
autograd.draw(y).save("y.png")
autograd.replay(nn.Perceptron(2, nn.tanh)([1.0, 0.0])).save("y.html")
nn.TrainingRecorder(net, X, Y, loss=nn.mse).save("training.html")
assert "<svg" in gnn.draw(gnn.Graph.from_networkx(networkx.path_graph(3))).svg
assert Path("y.png").stat().st_size and Path("y.html").stat().st_size

check_gradients(lambda a, b: a * b.log(), [(-5, 5), (0.1, 10)], examples=10)
check_layer(gnn.GCN(2, 2), examples=3)
print("the installed copy works")
