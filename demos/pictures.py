"""The pictures that the README and the manual show. Run it from the repository's root."""

from pathlib import Path

import networkx
import numpy as np

import gnn
import nn
from autograd import Value, draw
from demos import diagnose, explore


def main(output_directory=Path("docs/images")):
    a, b = Value(2.0, name="a"), Value(-3.0, name="b")
    y = (a * b + a**2).tanh()
    y.backward()
    draw(y).save(output_directory / "expression.svg")

    nn.manual_seed(0)
    activations = [nn.sigmoid, nn.relu, nn.sigmoid, nn.relu]
    for name, net in {
        "neurons": nn.MLP(2, [4, 3, 1], nn.tanh),
        "layers": nn.MLP(2, [50, 100, 50, 25, 1], activations),
    }.items():
        loss = nn.mse(net([Value(1.0, name="x"), Value(-2.0, name="y")]), [1.0])
        loss.name = "loss"
        loss.backward()
        draw(loss).save(output_directory / f"{name}.svg")

    transformer = explore.TinyTransformer()
    loss = transformer.compute_loss([0, 3, 1, 2, 4])
    loss.backward()
    draw(loss).save(output_directory / "functions.svg")

    edges = np.transpose(networkx.karate_club_graph().edges)
    club = gnn.Graph.from_arrays(np.eye(34), edges, directed=False)
    model = nn.Sequential(gnn.GCN(34, 8, nn.tanh), gnn.GCN(8, 2))
    optimizer = nn.Adam(model.parameters(), lr=0.05)
    gnn.fit(model, club, {0: 0, 33: 1}, loss=nn.cross_entropy, optimizer=optimizer, epochs=100)
    gnn.draw(club, gnn.predict(model, club)).save(output_directory / "karate.svg")
    gnn.draw_messages(model, club, 8).save(output_directory / "messages.svg")
    gnn.influence(model, club, 8).draw(max_edges=12).save(output_directory / "influence.svg")

    return diagnose.main(output_directory / "diagnose.png")


if __name__ == "__main__":
    main()
