"""A GINE network predicts the solubility of ESOL's molecules, and attributes it to their atoms."""

import math

import matplotlib.pyplot as plt
import numpy as np
from rdkit import Chem
from rdkit.Chem import rdDepictor

import gnn
import nn
from demos.datasets import load_esol, parse_arguments
from demos.output import make_output_path

ELEMENTS = ["C", "N", "O", "S", "F", "P", "Cl", "Br", "I"]
HYBRIDIZATIONS = ["SP", "SP2", "SP3"]
BOND_TYPES = ["SINGLE", "DOUBLE", "TRIPLE", "AROMATIC"]
ATOM_FEATURE_COUNT, BOND_FEATURE_COUNT = 25, 6
BATCH_SIZE = 32


def encode_one_hot(value, choices):
    return [value == choice for choice in choices]


def encode_atom(atom):
    return [
        *encode_one_hot(atom.GetSymbol(), ELEMENTS),
        *encode_one_hot(atom.GetDegree(), range(5)),
        *encode_one_hot(atom.GetTotalNumHs(), range(5)),
        *encode_one_hot(str(atom.GetHybridization()), HYBRIDIZATIONS),
        atom.GetFormalCharge(),
        atom.GetIsAromatic(),
        atom.IsInRing(),
    ]


def encode_bond(bond):
    bond_type = encode_one_hot(str(bond.GetBondType()), BOND_TYPES)
    return [*bond_type, bond.GetIsConjugated(), bond.IsInRing()]


def convert_molecule(molecule):
    bonds = molecule.GetBonds()
    return gnn.Graph.from_arrays(
        [encode_atom(atom) for atom in molecule.GetAtoms()],
        np.transpose([(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in bonds]),
        np.reshape([encode_bond(bond) for bond in bonds], (-1, BOND_FEATURE_COUNT)),
        directed=False,
    )


class GINE(gnn.MessagePassing):
    """h′(v) = h(v) + MLP(h(v) + Σ_u relu(h(u) + W x(uv))): Hu et al. (2020), with a residual."""

    def __init__(self, width):
        super().__init__("sum")
        self.bond = nn.Linear(BOND_FEATURE_COUNT, width)
        self.mlp = nn.MLP(width, [width, width])

    def message(self, edge):
        return nn.relu(edge.source.state + self.bond(edge.features))

    def update(self, node, incoming):
        return node.state + self.mlp(node.state + incoming)


def build_model(width=64, depth=3):
    return nn.Sequential(
        gnn.PerNode(nn.Linear(ATOM_FEATURE_COUNT, width)),
        *(GINE(width) for _ in range(depth)),
        gnn.Readout(["sum", "mean", "max"]),
        nn.MLP(3 * width, [width, 1]),
    )


def train_on_split(graphs, solubilities, seed, epochs):
    """Split 80/10/10 at random. Return the best validation epoch's model, and the test rows."""
    order = np.random.default_rng(seed).permutation(len(graphs))
    training, validation, test = np.split(order, [len(order) * 8 // 10, len(order) * 9 // 10])

    def select(rows):
        return [graphs[row] for row in rows], solubilities[rows]

    nn.manual_seed(seed)
    model = build_model()
    step_count = epochs * math.ceil(len(training) / BATCH_SIZE)
    gnn.fit(
        model,
        *select(training),
        loss=nn.mse,
        optimizer=nn.AdamW(model.parameters(), lr=0.004, weight_decay=0.1),
        lr_schedule=lambda step: (1 + math.cos(math.pi * step / step_count)) / 2,
        max_grad_norm=1.0,
        epochs=epochs,
        batch_size=BATCH_SIZE,
        validation=select(validation),
        patience=epochs,
        dtype="float32",
        progress=False,
    )
    return model, test


def draw_contributions(axes, molecule, contributions):
    """Draw the molecule with each atom colored by its signed contribution."""
    rdDepictor.Compute2DCoords(molecule)
    xy = molecule.GetConformer().GetPositions()[:, :2]
    for bond in molecule.GetBonds():
        line = xy[[bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()]].T
        axes.plot(*line, color="dimgray", linewidth=2 * bond.GetBondTypeAsDouble() ** 1.5, zorder=1)
    values = [contributions.get(index, 0.0) for index in range(len(xy))]
    limit = 1.5 * np.abs(values).max()  # so that the labels stay legible on the darkest atom
    style = {"cmap": "RdBu", "vmin": -limit, "vmax": limit, "edgecolors": "dimgray"}
    atoms = axes.scatter(*xy.T, s=800, c=values, zorder=2, **style)
    for atom, position, value in zip(molecule.GetAtoms(), xy, values):
        axes.text(*position, f"{atom.GetSymbol()}\n{value:+.2f}", ha="center", va="center", size=8)
    axes.set(aspect="equal")
    axes.margins(0.12)
    axes.axis("off")
    plt.colorbar(atoms, ax=axes, shrink=0.7, label="gradient × input: above 0 is more soluble")


def main(data_directory=None, seeds=5, epochs=100):
    names, smiles, solubilities = load_esol(data_directory)
    molecules = [Chem.MolFromSmiles(text) for text in smiles]
    graphs, errors = [convert_molecule(molecule) for molecule in molecules], []
    for seed in range(seeds):
        model, test = train_on_split(graphs, solubilities, seed, epochs)
        predictions = gnn.predict(model, [graphs[row] for row in test])[:, 0]
        errors.append(np.sqrt(np.mean((predictions - solubilities[test]) ** 2)))
        print(f"split {seed}: test RMSE {errors[-1]:.3f}")
    print(f"test RMSE: {np.mean(errors):.3f} ± {np.std(errors):.3f} over {seeds} splits")

    figure, (left, right) = plt.subplots(
        1, 2, figsize=(12, 4.6), width_ratios=[1, 1.8], layout="constrained"
    )
    left.axline((0, 0), slope=1, color="lightgray", zorder=0)
    left.scatter(solubilities[test], predictions, s=12)
    left.set(xlabel="measured log mol/L", ylabel="predicted", title="test set of the last split")
    small = [row for row in test if 10 <= len(graphs[row].nodes) <= 16]
    row = max(small, key=lambda row: len({atom.GetSymbol() for atom in molecules[row].GetAtoms()}))
    influence = gnn.influence(model, graphs[row])
    draw_contributions(right, molecules[row], influence.contributions)
    right.set_title(
        f"{names[row]}: predicted {influence.value:.2f}, measured {solubilities[row]:.2f}"
    )
    figure.savefig(make_output_path("molecules.png"))
    return errors


if __name__ == "__main__":
    main(**parse_arguments(__doc__, seeds=5))
