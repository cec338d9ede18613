"""What every test shares: fixed seeds, both ways of running, and the public data sets."""

import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

import autograd
from autograd.compiler.ir import verifier

verifier.VERIFY_PASSES = True
os.environ["MPLBACKEND"] = "Agg"  # plots go to files, in child processes too
signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs inherit SIG_IGN

settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("repeatable")
# Hypothesis also tries constants from whichever modules are loaded, which differs from run to run.
providers._get_local_constants = lambda: providers.Constants()


@pytest.fixture(autouse=True, scope="session")
def temporary_object_cache(tmp_path_factory):
    """Keep the tests and their child processes out of the user's cache directory."""
    os.environ["GLASSGRAD_CACHE"] = str(tmp_path_factory.mktemp("object_cache"))


@pytest.fixture(autouse=True)
def seeded():
    autograd.manual_seed(0)


@pytest.fixture(params=[False, True], ids=["eager", "compiled"])
def compiled(request):
    """Runs a test once eagerly and once compiled."""
    return request.param


@pytest.fixture
def run(compiled):
    """`run(fn)` is `fn` itself in one run of the test, and `jit(fn)` in the other."""
    return autograd.jit if compiled else lambda function: function


@pytest.fixture(params=["eager", "backward-through-jit", "grad-inside-jit"])
def differentiate(request):
    """`differentiate(fn, *numbers)` gives the value and the slopes, in each way there is."""

    def by_backward(function, *numbers):
        leaves = autograd.Vector(numbers)
        result = (function if request.param == "eager" else autograd.jit(function))(*leaves)
        result.backward()
        return result.data, leaves.grad.tolist()

    def by_grad(function, *numbers):
        with autograd.no_grad():
            value, slopes = autograd.jit(autograd.value_and_grad(lambda v: function(*v)))(numbers)
        return value, slopes.tolist()

    return by_grad if request.param == "grad-inside-jit" else by_backward


@pytest.fixture(scope="session")
def data_folder():
    """The directory with Cora and MUTAG, which are not part of the repository."""
    if not (directory := os.environ.get("GLASSGRAD_DATA")):
        pytest.skip("the public data sets are absent; set GLASSGRAD_DATA to their directory")
    return Path(directory)
