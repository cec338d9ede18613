"""`save` and `load`: atomic, and the same files as PyTorch's."""

import contextlib
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from pytest import approx

import autograd
import nn
from autograd import Value, Vector
from autograd.extend import Parameters


@pytest.fixture
def saved(tmp_path):
    net, path = nn.MLP(2, [3, 1]), tmp_path / "net.safetensors"
    nn.save(net, path)
    return net, path


def assert_load_fails(path, message, net=None):
    net = net or nn.MLP(2, [3, 1])
    before = net.parameters().data
    with pytest.raises(ValueError, match=message) as caught:
        nn.load(net, path)
    assert str(path) in str(caught.value)
    assert (net.parameters().data == before).all()


def test_weights_round_trip_exactly(saved):
    net, path = saved
    other = nn.MLP(2, [3, 1])
    nn.load(other, str(path))
    assert (other.parameters().data == net.parameters().data).all()
    assert os.listdir(path.parent) == [path.name]


def test_a_file_truncated_at_any_point_is_rejected(saved):
    _, path = saved
    content = path.read_bytes()
    for length in [*range(0, len(content), 7), len(content) - 1]:
        path.write_bytes(content[:length])
        assert_load_fails(path, "truncated")


def test_a_file_for_another_model_is_rejected(saved):
    assert_load_fails(saved[1], r"'2.weight' has shape \(1, 3\), not \(2, 3\)", nn.MLP(2, [3, 2]))
    assert_load_fails(saved[1], "'4.weight' is missing", nn.MLP(2, [3, 1, 1]))


def test_the_format_version_is_written_and_checked(saved):
    net, path = saved
    with safetensors.safe_open(path, "numpy") as file:
        assert file.metadata()["glassgrad_format"] == "1"
    safetensors.numpy.save_file(net.state_dict(), path, {"glassgrad_format": "2"})
    assert_load_fails(path, "format '2'")


def test_a_missing_file_and_swapped_arguments_are_named(saved):
    net, path = saved
    with pytest.raises(FileNotFoundError, match="absent"):
        nn.load(net, path.with_name("absent"))
    with pytest.raises(TypeError, match="Module first"):
        nn.save(path, net)


def test_a_full_disk_leaves_the_old_file_and_no_other(saved, monkeypatch):
    def raise_no_space(descriptor):
        raise OSError("no space left on device")

    _, path = saved
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", raise_no_space)
    with pytest.raises(OSError, match="no space"):
        nn.save(nn.MLP(2, [3, 1]), path)
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == [path.name]


@pytest.mark.skipif(os.name != "posix", reason="uses the limit on a file's size")
def test_a_process_killed_in_mid_write_leaves_the_old_file(saved, pytestconfig):
    _, path = saved
    before = path.read_bytes()
    code = """if True:
        import resource, signal, sys, nn, safetensors.numpy
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        nn.save(nn.Linear(100, 100), sys.argv[1])
    """
    child = subprocess.run([sys.executable, "-B", "-c", code, path], cwd=pytestconfig.rootpath)
    assert child.returncode == -signal.SIGXFSZ
    assert path.read_bytes() == before


@pytest.mark.skipif(os.name != "posix", reason="uses links and permissions")
def test_saving_again_keeps_a_link_and_the_files_permissions(saved):
    _, path = saved
    link, before = path.with_name("latest"), path.read_bytes()
    link.symlink_to(path)
    path.chmod(0o600)
    nn.save(nn.MLP(2, [3, 1]), link)
    assert link.is_symlink()
    assert path.read_bytes() != before
    assert path.stat().st_mode & 0o777 == 0o600


def test_files_pass_to_and_from_pytorch(tmp_path, compiled):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file, save_file

    def build_model():
        mlp = nn.MLP(4, [5, 3, 2], [nn.PReLU(5), nn.tanh])
        return nn.Sequential(
            nn.Embedding(6, 4), nn.LayerNorm(4), nn.Dropout(), mlp, nn.Perceptron(2, None)
        )

    t = torch.nn
    mlp = t.Sequential(t.Linear(4, 5), t.PReLU(5), t.Linear(5, 3), t.Tanh(), t.Linear(3, 2))
    reference = t.Sequential(
        t.Embedding(6, 4), t.LayerNorm(4), t.Dropout(), mlp, t.Linear(2, 1)
    ).eval()

    def matches_reference(net):
        expected = reference(torch.arange(6)).detach().numpy()[:, 0]
        return nn.predict(net, np.arange(6), compiled=compiled) == approx(expected, abs=1e-6)

    from_file, from_tensors, ours = build_model(), build_model(), build_model()
    save_file(reference.state_dict(), tmp_path / "theirs")
    nn.load(from_file, tmp_path / "theirs")
    from_tensors.load_state_dict(dict(reference.named_parameters()))
    assert matches_reference(from_file)
    assert matches_reference(from_tensors)
    assert not matches_reference(ours)
    nn.save(ours, tmp_path / "ours")
    reference.load_state_dict(load_file(tmp_path / "ours"))
    assert matches_reference(ours)
    save_file(reference.bfloat16().state_dict(), tmp_path / "short")
    assert_load_fails(tmp_path / "short", "float32", nn.Linear(1, 1))


def test_any_altered_byte_is_detected_or_harmless(saved):
    net, path = saved
    content = path.read_bytes()
    path.write_bytes(content[:-16] + bytes(16))
    assert_load_fails(path, "checksum")
    for offset in range(0, len(content), 11):
        path.write_bytes(content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :])
        other = nn.MLP(2, [3, 1])
        with contextlib.suppress(ValueError):
            nn.load(other, path)
            assert (other.parameters().data == net.parameters().data).all()


class Projection(nn.Module):
    def __init__(self):
        self.matrix = autograd.generator().normal(size=(3, 2))
        self.masks = [autograd.generator().random(3) < 0.5]
        self.indices = autograd.generator().permutation(3)
        self.indices.flags.writeable = False
        self.offset, self.activations = None, []
        self.head = nn.Linear(3, 1)

    def forward(self, x):
        hidden = Vector(autograd.dot(self.matrix[row], x) for row in self.indices)
        return self.head(hidden * self.masks[0] + (0.0 if self.offset is None else self.offset))


def test_numpy_attributes_are_restored_even_if_set_after_construction(tmp_path, compiled):
    model, restored, inputs = Projection(), Projection(), np.eye(2)
    model.offset, model.activations = np.array([1.0, 2.0, 3.0]), [np.ones(2), np.zeros(1)]
    nn.save(model, tmp_path / "model")
    nn.load(restored, tmp_path / "model")
    assert nn.predict(restored, inputs, compiled=compiled) == approx(nn.predict(model, inputs))
    assert (restored.indices.dtype, restored.masks[0].dtype) == (model.indices.dtype, bool)
    assert [array.tolist() for array in restored.activations] == [[1, 1], [0]]
    assert len(restored.parameters()) == 4


def test_a_file_without_a_checksum_lacks_arrays_and_wrapped_layers_but_loads(tmp_path):
    model = Projection()
    model.extra = autograd.jit(nn.Linear(1, 1))
    state = {"head.weight": np.ones((1, 3)), "head.bias": np.ones(1)}
    safetensors.numpy.save_file(state, tmp_path / "old", {"glassgrad_format": "1"})
    with pytest.warns(UserWarning) as caught:
        nn.load(model, tmp_path / "old")
    assert "extra.weight" in str(caught[0].message) and "matrix" in str(caught[1].message)
    assert (model.head.parameters().data == 1).all()


def test_a_file_without_a_checksum_loads_a_layer_that_is_also_held_as_jit(tmp_path):
    model = nn.Sequential(nn.Perceptron(1))
    model.compiled_layer = autograd.jit(model[0])
    state = {"0.weight": np.ones((1, 1)), "0.bias": np.ones(1)}
    safetensors.numpy.save_file(state, tmp_path / "old", {"glassgrad_format": "1"})
    nn.load(model, tmp_path / "old")
    assert model.parameters().data.tolist() == [1, 1]


def test_saved_scalars_are_written_restored_and_optional():
    class Scaled(nn.Module):
        _saved_scalars = ("eps",)

        def __init__(self, eps):
            self.eps = eps

    model = Scaled(0.0)
    model.load_state_dict({})
    model.load_state_dict(Scaled(0.25).state_dict())
    assert type(model.eps) is float and model.eps == 0.25


def test_tied_weights_from_pytorchs_save_model_load(tmp_path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import save_model

    reference = torch.nn.Sequential(torch.nn.Embedding(5, 3), torch.nn.Linear(3, 5))
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5))
    reference[1].weight, model[1].weight = reference[0].weight, model[0].weight
    save_model(reference, tmp_path / "tied")
    nn.load(model, tmp_path / "tied")
    expected = reference(torch.arange(5)).detach().numpy()
    assert nn.predict(model, range(5)) == approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "build",
    [
        lambda x: [Value(x), Value(2 * x)],
        lambda x: {"matrix": [[Value(x)], [Value(2 * x)]]},
        lambda x: Parameters([Value(x), autograd.ParameterArray([2 * x])]),
    ],
    ids=["list", "dict", "parameters"],
)
def test_containers_of_values_are_saved(build, tmp_path):
    restored = build(0.0)
    nn.save(build(1.5), tmp_path / "values")
    nn.load(restored, tmp_path / "values")
    values = restored["matrix"] if isinstance(restored, dict) else restored
    assert Parameters([values]).data.tolist() == [1.5, 3]
    with pytest.raises(TypeError, match="not a weight"):
        nn.save([Value(1.0), Value(1.0) * 2], tmp_path / "values")


def test_a_checkpoint_for_another_optimizer_changes_nothing(saved):
    net, path = saved
    other = nn.MLP(2, [3, 1])
    before = other.parameters().data
    with pytest.raises(ValueError, match="holds no optimizer"):
        nn.load(other, path, nn.Adam(other.parameters()))
    nn.save(net, path, nn.Adam(net.parameters(), lr=0.5))
    reordered = other.layers[1].parameters() + other.layers[0].parameters()
    for optimizer, message in [
        (nn.SGD(other.parameters()), "holds Adam"),
        (nn.Adam(reordered), "same order"),
        (nn.Adam(net.parameters()), "not in the model"),
    ]:
        with pytest.raises(ValueError, match=message):
            nn.load(other, path, optimizer)
        assert optimizer.lr == 0.001 and (other.parameters().data == before).all()
    nn.load(other, path)  # a checkpoint is also a file of weights
    assert (other.parameters().data == net.parameters().data).all()


def test_a_checkpoint_holds_the_attributes_of_an_optimizer_subclass(saved):
    net, path = saved
    optimizer, restored = nn.SGD(net.parameters()), nn.SGD(net.parameters())
    optimizer.norms, optimizer.average = [1.0, np.float32(2)], np.arange(3.0)
    nn.save(net, path, optimizer)
    nn.load(net, path, restored)
    assert (restored.norms, restored.average.tolist()) == ([1, 2], [0, 1, 2])
    optimizer.rng = np.random.default_rng(0)
    with pytest.raises(TypeError, match="'rng' cannot be saved"):
        nn.save(net, path, optimizer)
