"""The graph demos, in short runs. The full ones are in docs/results.md."""

import shutil

import numpy as np
import pandas as pd
import pytest

from demos import (
    cora,
    cora_links,
    datasets,
    forces,
    interfaces,
    karate,
    large_graph,
    molecules,
    mutag,
    patients,
    subgraphs,
    two_tables,
)


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_karate(tmp_path):
    assert karate.main() >= 31
    assert "<svg" in (tmp_path / "out" / "karate.svg").read_text(encoding="utf-8")


def test_two_tables():
    accuracy, predictions = two_tables.main()
    people = pd.read_csv("out/nodes.csv", index_col="id")
    assert accuracy > 0.8 and list(predictions.index) == list(people.index)
    assert (predictions == people.team)[people.team.notna()].mean() > 0.8


def test_subgraph_matching_needs_more_than_the_labels():
    results = subgraphs.main(seeds=1, count=60, epochs=300)
    assert min(results["linear"] + results["nonlinear"]) > results["labels alone"][0]


def test_a_graph_with_a_hub_trains():
    losses = large_graph.main(edge_count=20_000, hub_degree=5_000, node_count=5_000, epochs=10).loss
    assert losses[-1] < losses[0]


def test_cora(data_folder):
    assert cora.main(data_folder, seeds=1, builders=[cora.build_gcn])["GCN"][0] > 0.79
    assert cora_links.main(data_folder, seeds=1)[0] > 0.88


def test_mutag(data_folder):
    graphs, classes = datasets.load_mutag(data_folder)
    for build in (mutag.GIN, mutag.Recurrent):
        curve = mutag.compute_accuracy_curve(
            build(), (graphs[::2], classes[::2]), (graphs[1::2], classes[1::2]), 40
        )
        assert np.median(curve[-10:]) > classes.mean() + 0.05


def test_a_changed_file_is_not_unpickled(data_folder, tmp_path):
    directory = shutil.copytree(data_folder / "planetoid", "copy", copy_function=shutil.copyfile)
    (tmp_path / directory / "ind.cora.allx").write_bytes(b"not the pickle")
    with pytest.raises(ValueError, match="not the public file"):
        datasets.load_cora(directory)


def test_molecules(data_folder):
    assert molecules.main(data_folder, seeds=1, epochs=6)[0] < 1.1  # a constant scores 2.1


def test_forces_generalize_to_more_bodies():
    assert forces.main(system_count=200, epochs=40, step_count=2) < 0.05


def test_protein_contacts_are_ranked_above_other_pairs():
    assert min(interfaces.main(training_count=400, test_count=5, epochs=12).values()) > 0.75


def test_patients():
    assert min(scores[0] for scores in patients.main(seeds=1).values()) > 0.9


def test_held_out_patients_do_not_change_the_training_patients_graph():
    measurements, training = np.random.default_rng(0).normal(size=(30, 3)), np.arange(20)
    changed = np.r_[measurements[:20], 5 * measurements[20:] + 1]
    first, second = (patients.build_graph(x, training) for x in (measurements, changed))
    assert first.edge_index[0].max() < 20
    for node in training:
        assert first.node(node).features.data.tolist() == second.node(node).features.data.tolist()
        assert [u.id for u in first.node(node).neighbors] == [
            u.id for u in second.node(node).neighbors
        ]
