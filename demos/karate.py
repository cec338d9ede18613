"""Zachary's karate club split in two. From its two leaders, a GCN classifies the members."""

import networkx
import numpy as np

import gnn
import nn
from demos.output import make_output_path

CLUBS = ["Mr. Hi", "Officer"]


def train_model(seed):
    """Return the graph, each member's predicted club, and each member's true one."""
    club = networkx.karate_club_graph()
    targets = np.array([CLUBS.index(name) for _, name in club.nodes(data="club")])
    graph = gnn.Graph.from_arrays(np.eye(34), np.transpose(club.edges), directed=False)

    nn.manual_seed(seed)
    model = nn.Sequential(gnn.GCN(34, 16, nn.tanh), gnn.GCN(16, 16, nn.tanh), gnn.GCN(16, 2))
    optimizer = nn.Adam(model.parameters(), lr=0.01, weight_decay=0.01)
    leaders = {0: targets[0], 33: targets[33]}
    gnn.fit(model, graph, leaders, loss=nn.cross_entropy, optimizer=optimizer, epochs=200)
    return graph, gnn.predict(model, graph).argmax(axis=1), targets


def main():
    graph, predictions, targets = train_model(seed=0)
    correct_count = int((predictions == targets).sum())
    print(f"{correct_count} of 34 members are assigned to the club that they joined")
    print("misclassified:", np.flatnonzero(predictions != targets).tolist())
    gnn.draw(graph, [CLUBS[label] for label in predictions]).save(make_output_path("karate.svg"))
    return correct_count


if __name__ == "__main__":
    main()
