"""A sweep over seeds on a Dask cluster: `python -m demos.sweep [scheduler address]`.

Without an address it starts a cluster on this machine. The training code is that of demos/moons.py,
unchanged, and the trained networks are pickled back. Workers must be able to import it.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from distributed import Client, LocalCluster

from demos.moons import train_network
from demos.output import make_output_path


def run_sweep(cluster, seeds):
    with Client(cluster) as client:
        return client.gather(client.map(train_network, seeds))


def main(address=None, seeds=range(8)):
    if address:
        runs = run_sweep(address, seeds)
    else:
        local_only = {"host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(n_workers=2, threads_per_worker=1, **local_only) as cluster:
            runs = run_sweep(cluster, seeds)

    figure, axes = plt.subplots(layout="constrained")
    for seed, (_, history, accuracy) in zip(seeds, runs):
        axes.plot(history.loss, label=f"seed {seed}: accuracy {accuracy:.1%}")
    axes.set(xlabel="epoch", ylabel="loss")
    axes.legend()
    accuracies = [accuracy for _, _, accuracy in runs]
    print(f"accuracy {np.mean(accuracies):.1%} ± {np.std(accuracies):.1%} over {len(runs)} seeds")
    figure.savefig(make_output_path("sweep.png"))
    return runs


if __name__ == "__main__":
    main(*sys.argv[1:2])
