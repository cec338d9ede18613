"""Cora, MUTAG, ESOL and first names: downloaded or read from a directory, and verified by hash.

Cora: McCallum et al. (2000) and Sen et al. (2008), split by Yang, Cohen and Salakhutdinov (2016).
MUTAG: Debnath et al. (1991) and Kriege and Mutzel (2012), as distributed with GraKeL.
ESOL: Delaney (2004), as distributed with Duvenaud et al.'s neural-fingerprint.
Names: US Social Security Administration, as distributed with Karpathy's makemore.
"""

import argparse
import csv
import pickle
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pooch

import gnn

GITHUB = "https://raw.githubusercontent.com"
SOURCES = {
    "names": f"{GITHUB}/karpathy/makemore/988aa59e4d8fefa526d06f3b453ad116258398d4/",
    "planetoid": f"{GITHUB}/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data/",
    "mutag": f"{GITHUB}/ysig/GraKeL/24d496d8dac448bd520ac8d83b571fbaafc0db71"
    "/grakel/tests/data/MUTAG/",
    "esol": f"{GITHUB}/HIPS/neural-fingerprint/d26dae3a293a736261fee307b28b37e548c5f218"
    "/data/2015-05-24-delaney/",
}
HASHES = {
    "names.txt": "0a30b5557f192f32ab962680889aac5f6fda0f4cecf40a6d0b5694f58ea8cc4d",
    "ind.cora.allx": "9419ba2f26f5c35243db64aba110e0f35a04851609e0dc5433450676ca6b8543",
    "ind.cora.ally": "2b998f5cc7fedc86e7f97ca2498f47a1ffc1462c29e2d578b23bf3f62b6e7d71",
    "ind.cora.graph": "58f13302f39dde8852dad6fe6d15b89b077b6d7f837626bce671ef80344b383d",
    "ind.cora.test.index": "297ce89af2b51a6a194181c7dbe1796c6a1cf9cd9349a88383b1b1e227867875",
    "ind.cora.tx": "b9afbaa4a400df991f6f02ef677e1e44da55ffc04801fd02f9e673987829226a",
    "ind.cora.ty": "41f5ac76596a1699cc33f53084a2419e92961c42bb75f36fc38e616d348532ad",
    "MUTAG_A.txt": "d9656ca7493f3445d737c711710bb36fd432dddd1c0ea32e1d4713c86ebd28e2",
    "MUTAG_edge_labels.txt": "4669ce755075ff86c3240709345745886400908fa637a49310459b9c267b3e56",
    "MUTAG_graph_indicator.txt": "7d520a4d6c7961c0cdeabe076d8fe27e795b6d373485c9a2b744987e560a2056",
    "MUTAG_graph_labels.txt": "a1518ea39ba3426bd42f57396b9c4baffe68e9adc718caeeab0119c6591a5f2c",
    "MUTAG_node_labels.txt": "678f429965490e84dd27713017538c995fc05d1621beac910848b600015ee863",
    "delaney-processed.csv": "8c06a76f0c6487d29ab0f903e6a7a7139f189ab3c1178f159c8be8964602f189",
}


def fetch_file(group, name, data_directory):
    """Return the path of one file, which is downloaded if there is no `data_directory`."""
    if data_directory is None:
        cache_directory = pooch.os_cache("glassgrad")
        return pooch.retrieve(SOURCES[group] + name, HASHES[name], name, cache_directory)
    subdirectory = Path(data_directory, group)
    path = (subdirectory if subdirectory.is_dir() else Path(data_directory)) / name
    if pooch.file_hash(path) != HASHES[name]:  # some are pickles, which can run code
        raise ValueError(f"{path} is not the public file; get it from {SOURCES[group]}{name}")
    return path


class Cora(NamedTuple):
    x: np.ndarray  # which of 1,433 words each paper has
    y: np.ndarray  # its topic, of 7
    edge_index: np.ndarray  # each citation once
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def load_cora(data_directory=None):
    def read_part(part):
        content = Path(fetch_file("planetoid", f"ind.cora.{part}", data_directory)).read_bytes()
        with warnings.catch_warnings(action="ignore"):  # the pickles name SciPy's old modules
            return pickle.loads(content, encoding="latin1")

    test_path = fetch_file("planetoid", "ind.cora.test.index", data_directory)
    test = np.loadtxt(test_path, dtype=int, encoding="utf-8")
    x = np.vstack([read_part("allx").toarray(), read_part("tx").toarray()])
    y = np.vstack([read_part("ally"), read_part("ty")]).argmax(axis=1)
    x[test], y[test] = x[-len(test) :].copy(), y[-len(test) :].copy()  # listed in `test`'s order
    pairs = sorted({(u, v) for u, cited in read_part("graph").items() for v in cited if u < v})
    return Cora(x, y, np.transpose(pairs), np.arange(140), np.arange(140, 640), np.sort(test))


def load_mutag(data_directory=None):
    """Return 188 molecules, with one-hot atom and bond types, and whether each is mutagenic."""

    def read_part(part):
        path = fetch_file("mutag", f"MUTAG_{part}.txt", data_directory)
        return np.loadtxt(path, dtype=int, delimiter=",", encoding="utf-8")

    bonds, molecule = read_part("A") - 1, read_part("graph_indicator") - 1
    atom_types, bond_types = (
        np.eye(7)[read_part("node_labels")],
        np.eye(4)[read_part("edge_labels")],
    )
    graphs = []
    for index in range(molecule.max() + 1):
        atoms, is_own_bond = np.flatnonzero(molecule == index), molecule[bonds[:, 0]] == index
        arrays = atom_types[atoms], (bonds[is_own_bond] - atoms[0]).T, bond_types[is_own_bond]
        graphs.append(gnn.Graph.from_arrays(*arrays, directed=False, duplicates="merge"))
    return graphs, (read_part("graph_labels") > 0).astype(int)


def load_esol(data_directory=None):
    """Return the names, SMILES strings and measured log solubilities of 1,128 molecules."""
    path = fetch_file("esol", "delaney-processed.csv", data_directory)
    with open(path, encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    solubilities = np.array(
        [float(row["measured log solubility in mols per litre"]) for row in rows]
    )
    return [row["Compound ID"] for row in rows], [row["smiles"] for row in rows], solubilities


def parse_arguments(description, seeds):
    """Parse the command line of a demo on public data."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "data_directory", nargs="?", help="where the files are; else they are downloaded"
    )
    parser.add_argument("--seeds", type=int, default=seeds, help="how many runs to average")
    return vars(parser.parse_args())


def format_percentages(scores):
    return f"{100 * np.mean(scores):.1f} ± {100 * np.std(scores):.1f}%"
