"""Threads, forked and spawned processes, Ctrl-C, and the memory of a long-running process."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import autograd as ag
import nn
from autograd import Value, jit
from autograd.compiler.cpu.runtime.thread_pool import get_thread_pool
from autograd.compiler.llvm import linker
from autograd.extend import is_tracing

X = np.random.default_rng(0).normal(size=(2000, 30))


def train_network(seed):
    nn.manual_seed(seed)
    net = nn.Sequential(nn.Linear(30, 40 + seed), nn.Dropout(0.1), nn.tanh, nn.Linear(40 + seed, 1))
    optimizer = nn.Adam(net.parameters())
    return nn.fit(net, X, X[:, 0], loss=nn.mse, optimizer=optimizer, epochs=20).loss


def test_concurrent_training_matches_sequential_training():
    with ThreadPoolExecutor(4) as pool:
        concurrent_losses = list(pool.map(train_network, range(4)))
    assert concurrent_losses == list(map(train_network, range(4)))


def test_threads_share_one_compiled_function():
    compiled = jit(nn.MLP(30, [50, 2]))
    expected, row_counts = compiled.map(X), range(1, 2000, 37)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda row_count: compiled.map(X[:row_count]), row_counts)
        for row_count, result in zip(row_counts, results):
            np.testing.assert_array_equal(result, expected[:row_count])


def test_tracing_and_no_grad_are_thread_local():
    weight, observations = Value(2.0), []

    def run_eagerly():
        y = weight * weight
        observations.append((y.data, y.op is not None, bool(weight > 1)))

    def start_thread_while_tracing(x):
        with ag.no_grad():
            (thread := threading.Thread(target=run_eagerly)).start()
            thread.join()
        return x

    jit(start_thread_while_tracing)(1.0)
    assert observations == [(4.0, True, True)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_training_after_a_fork():
    def train_networks():
        return train_network(0), train_network(7)

    ag.set_threads(2)
    expected = train_networks()
    context = multiprocessing.get_context("fork")
    queue = context.Queue()
    context.Process(target=lambda: queue.put(train_networks()), daemon=True).start()
    ag.set_threads(None)
    assert queue.get(timeout=60) == expected


def test_a_compiled_model_runs_in_a_spawned_process():
    compiled = jit(nn.MLP(30, [50, 2]))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        result = pool.apply_async(compiled.map, [X]).get(timeout=60)
    np.testing.assert_array_equal(result, compiled.map(X))


MEMORY_GROWTH_SCRIPT = """
import numpy as np, autograd as ag, nn

def get_resident_megabytes():
    with open("/proc/self/statm", "rb") as file:
        return int(file.read().split()[1]) / 256

def compile_and_train(offsets):
    for offset in offsets:
        assert ag.jit(lambda x: x + offset)(1.0) == offset + 1
    net, X = nn.MLP(2, [4, 1]), np.ones((8, 2))
    options = {"loss": nn.mse, "optimizer": nn.SGD(net.parameters()), "progress": False}
    nn.fit(net, X, X[:, 0], epochs=1000, batch_size=4, callback=lambda history: None, **options)
    nn.fit(net, X, X[:, 0], epochs=100_000, **options)

compile_and_train(range(200))
baseline = get_resident_megabytes()
compile_and_train(range(200, 700))
print(get_resident_megabytes() - baseline)
"""


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="requires Linux's /proc")
def test_memory_does_not_grow_with_compilations_or_steps():
    assert float(subprocess.check_output([sys.executable, "-c", MEMORY_GROWTH_SCRIPT])) < 10


def test_a_thread_pool_can_be_replaced_while_it_is_in_use():
    def replace_pool(descriptor_address):
        (thread := threading.Thread(target=get_thread_pool, args=(3,), daemon=True)).start()
        thread.join(timeout=20)
        assert descriptor_address and not thread.is_alive()

    get_thread_pool(2).run_parallel(replace_pool)


@pytest.mark.parametrize("interrupted_call", range(3))
def test_ctrl_c_at_any_call_releases_the_thread_pool(interrupted_call):
    def raise_interrupt(frame, event, argument):
        if event == "call" and next(call_indices) == interrupted_call:
            raise KeyboardInterrupt

    pool, addresses, call_indices, profiler = get_thread_pool(2), [], count(), sys.getprofile()
    with pytest.raises(KeyboardInterrupt):
        sys.setprofile(raise_interrupt)
        try:
            pool.run_parallel(lambda descriptor_address: None)
        finally:
            sys.setprofile(profiler)
    pool.run_parallel(addresses.append)
    assert addresses == [pool.descriptor_address]


def test_ctrl_c_is_deferred_until_llvm_returns(monkeypatch):
    def compile_after_sigint(*arguments, compile_to_object=linker.compile_to_object):
        signal.raise_signal(signal.SIGINT)
        objects.append(compile_to_object(*arguments))
        return objects[-1]

    objects = []
    monkeypatch.setattr(linker, "compile_to_object", compile_after_sigint)
    with pytest.raises(KeyboardInterrupt):
        jit(lambda x: x + 0.918273645)(1.0)
    assert objects


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_context_left_open_by_ctrl_c_does_not_restore_the_trace():
    def interrupt_in_no_grad(x):
        open_contexts.append(ag.no_grad())
        open_contexts[0].__enter__()
        raise KeyboardInterrupt

    open_contexts = []
    with pytest.raises(KeyboardInterrupt):
        jit(interrupt_in_no_grad)(1.0)
    open_contexts.clear()
    assert not is_tracing()
