"""Each demo runs, shows what it claims to, and writes its picture."""

import math

import matplotlib.pyplot as plt
import pytest
from pytest import approx

from demos import activations, language, moons, ode, perceptron, physics, saddle, surface, xor


@pytest.fixture(autouse=True)
def check_one_picture_is_written(tmp_path, monkeypatch, pytestconfig):
    monkeypatch.syspath_prepend(pytestconfig.rootpath)  # for child processes, once we have left it
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")
    (picture,) = (tmp_path / "out").iterdir()
    assert picture.stat().st_size > 1000


def test_perceptron():
    slope = math.exp(-0.5) / (1 + math.exp(-0.5)) ** 2
    assert perceptron.main() == approx((2 * slope, -slope, slope))


def test_surface():
    losses = surface.main(epochs=1000)
    assert losses[-1] < losses[0] / 4


def test_xor():
    assert list(xor.main().values()) == [True, False, True, False]


def test_activations():
    maxima = activations.main()
    assert (maxima["sigmoid"], maxima["tanh"], maxima["relu"]) == approx((0.25, 1, 1))


def test_moons():
    assert moons.main() > 0.97


def test_saddle():
    assert saddle.main() == ["saddle", "minimum", "minimum"]


def test_ode():
    assert ode.main() == approx(ode.TRUE_PARAMETERS, rel=0.1)


def test_physics():
    assert physics.main() < 0.03


def test_language():
    assert language.main(epochs=5) > 0.6


def test_digits():
    pytest.importorskip("sklearn")
    from demos import digits

    accuracy, is_identical = digits.main(epochs=2)
    assert accuracy > 0.9 and is_identical


def test_a_sweep_on_a_local_cluster_equals_one_process():
    pytest.importorskip("distributed")
    from demos import sweep

    for seed, (net, history, _) in enumerate(sweep.main(seeds=range(3))):
        local_net, expected, _ = moons.train_network(seed)
        assert history.loss == expected.loss
        assert (net.parameters().data == local_net.parameters().data).all()
