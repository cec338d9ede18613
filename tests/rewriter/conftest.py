import numpy as np
import pytest

import autograd as ag
import nn


def _run_jit(function, rows):
    return ag.jit(function).map(rows)


def _run_eager_predict(function, rows):
    return nn.predict(function, rows, compiled=False)


@pytest.fixture(params=[_run_jit, _run_eager_predict], ids=["compiled", "eager"])
def map_function(request):
    """`map_function(function, rows)` applies `function` to Values, compiled or eagerly."""
    return request.param


@pytest.fixture
def assert_matches_python(map_function):
    def check(function, rows):
        expected = np.array([function(row) for row in rows], dtype=float)
        np.testing.assert_allclose(map_function(function, rows), expected, rtol=1e-12, atol=1e-14)

    return check
