"""`predict` keeps its trace between calls, and is never stale."""

import copy
import functools
import gc
import os
import pickle
import weakref
from pathlib import Path

import numpy as np
import pytest

import nn
from autograd.compiler.api import batched


class Scale(nn.Module):
    def __init__(self):
        self.layer, self.factor, self.offsets = nn.Linear(1, 1), 2.0, np.zeros(1)
        self.layer.weight.data, self.layer.bias.data = [[1.0]], [0.0]

    def forward(self, x):
        return self.factor * self.layer(x)[0] + self.offsets[0]


def predict_one(model):
    return nn.predict(model, [[1.0]]).item()


def test_a_module_or_a_function_is_traced_once_for_any_row_count(monkeypatch):
    net = nn.Sequential(Scale(), lambda x: [x], nn.MLP(1, [4, 2]), nn.Dropout(), nn.BatchNorm(2))
    models, X = [net, lambda x: np.tanh(net(x))], np.arange(9.0)[:, None]
    expected = [nn.predict(model, X) for model in models]
    for model in models:
        nn.predict(model, X)  # a model's first cache is a change to those that contain it
    monkeypatch.setattr(batched, "TracedGraph", None)
    for model, outputs in zip(models, expected):
        first_rows, all_rows = nn.predict(model, X[:2]), nn.predict(model, X)
        np.testing.assert_allclose(first_rows, outputs[:2])
        np.testing.assert_array_equal(all_rows, outputs)


def test_every_change_to_the_model_is_seen():
    model = Scale()
    assert predict_one(model) == 2
    model.layer.weight.data = [[2.0]]
    assert predict_one(model) == 4
    model.factor = 3.0
    assert predict_one(model) == 6
    model.offsets[0] = 1.0
    assert predict_one(model) == 7
    model.layer = Scale().layer
    assert predict_one(model) == 4
    assert nn.predict(model, [[0.1]], dtype="float32").dtype == np.float32


@pytest.mark.parametrize("source", ["environment", "path", "loadtxt", "iterator"])
def test_a_model_that_reads_external_state_is_traced_at_each_call(source, tmp_path, monkeypatch):
    filename, numbers = str(tmp_path / "factor.txt"), iter(range(9))

    model = {
        "environment": lambda x: x * float(os.environ["FACTOR"]),
        "path": lambda x: x * float(Path(filename).read_text("ascii")),
        "loadtxt": lambda x: x * np.loadtxt(filename).item(),
        "iterator": lambda x: x * float(numbers.__length_hint__()),
    }[source]
    results = set()
    for factor in "123":
        monkeypatch.setenv("FACTOR", factor)
        Path(filename).write_text(factor, "ascii")
        next(numbers)
        results.add(predict_one(model))
    assert len(results) == 3


@pytest.mark.parametrize("make_copy", [copy.copy, copy.deepcopy, pickle.dumps])
def test_a_copy_does_not_use_the_trace_of_its_original(make_copy):
    model = nn.Sequential(nn.relu)
    predict_one(model)
    duplicate = make_copy(model)
    if isinstance(duplicate, bytes):
        assert b"TraceCache" not in duplicate
        duplicate = pickle.loads(duplicate)
    duplicate.layers = [lambda x: 5 * x]
    assert (predict_one(duplicate), predict_one(model)) == (5, 1)


def test_a_wrapper_does_not_use_the_trace_of_the_wrapped_function():
    def double(x):
        return 2 * x

    assert predict_one(double) == 2
    assert predict_one(functools.wraps(double)(lambda x: double(x) + 1)) == 3


def test_the_cache_keeps_neither_the_model_nor_the_data_alive():
    model, X = Scale(), np.ones((3, 1))
    nn.predict(model, X)
    model_reference, data_reference = weakref.ref(model), weakref.ref(X)
    del X
    gc.collect()
    assert data_reference() is None
    del model
    gc.collect()
    assert model_reference() is None
