"""The cache of object code on disk."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from autograd.compiler.llvm import linker, object_cache
from autograd.compiler.llvm.object_cache import get_cache_directory, load_or_compile
from autograd.compiler.llvm.target import get_target

# It uses kernels, constant arrays, a callback and the thread pool. The arguments change the array's
# contents and the callback's function, which are imported symbols and not part of the object code.
SCRIPT = """
import math, sys
import numpy as np
import autograd, gnn, nn
from autograd.compiler.llvm import linker

scale, function = float(sys.argv[1]), getattr(math, sys.argv[2])
if "--forbid-llvm" in sys.argv:
    linker._run_llvm = lambda *arguments: sys.exit("LLVM was run")
op = autograd.Op("special", function, lambda result, x: [1.0])
constants, X = scale * np.arange(2.0, 22.0), np.linspace(1, 2, 100).reshape(5, 20)
actual = autograd.jit(lambda x: op(x) * constants.tolist()).map(X)
np.testing.assert_allclose(actual, np.vectorize(function)(X) * constants)

nn.manual_seed(0)
graph = gnn.Graph.from_arrays(X, [[0, 1, 2], [1, 2, 3]], directed=False)
model = nn.Sequential(gnn.GAT(20, 8, nn.relu, heads=2, dropout=0.1), gnn.GCN(16, 2))
options = {"loss": nn.cross_entropy, "optimizer": nn.Adam(model.parameters()), "epochs": 2}
print(gnn.fit(model, graph, {0: 0, 3: 1}, **options).loss)
"""


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("GLASSGRAD_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def list_files(directory):
    return sorted(path for path in directory.rglob("*") if path.is_file())


def is_cached(key):
    return load_or_compile(key, lambda: b"recompiled") != b"recompiled"


def test_a_second_process_runs_no_llvm_and_links_its_own_data():
    def run_script(hash_seed, *arguments):
        command = [sys.executable, "-c", SCRIPT, *arguments]
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.check_output(command, cwd=Path(__file__).parents[2], env=environment)

    assert run_script("1", "1.5", "gamma") == run_script("2", "2.5", "erfc", "--forbid-llvm")


def test_the_key_covers_the_text_the_processor_and_the_versions(cache_directory, monkeypatch):
    target, text = get_target("float64"), "define void @f() #0 {\nret void\n}\n"
    monkeypatch.setattr(linker, "_run_llvm", lambda text, options: b"code")
    for _ in range(2):
        linker.compile_to_object(target, text, True)
    assert len(list_files(cache_directory)) == 1
    linker.compile_to_object(target, text.replace("@f", "@g"), True)
    linker.compile_to_object(target, text, False)
    for field in "triple", "cpu", "features":
        linker.compile_to_object(target._replace(**{field: "other"}), text, True)
    for module, name in (linker.llvmlite, "__version__"), (linker.llvm, "llvm_version_info"):
        monkeypatch.setattr(module, name, "other")
        linker.compile_to_object(target, text, True)
    assert len(list_files(cache_directory)) == 8


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry, other_entry: b"",
        lambda entry, other_entry: entry[:-1],
        lambda entry, other_entry: entry[:-1] + b"!",
        lambda entry, other_entry: bytes(len(entry)),
        lambda entry, other_entry: other_entry,
    ],
)
def test_a_damaged_entry_is_compiled_again_and_replaced(cache_directory, damage):
    load_or_compile("key", lambda: b"code")
    (path,) = list_files(cache_directory)
    load_or_compile("other key", lambda: b"other code")
    (other_path,) = set(list_files(cache_directory)) - {path}
    path.write_bytes(damage(path.read_bytes(), other_path.read_bytes()))
    assert load_or_compile("key", lambda: b"code") == b"code"
    assert load_or_compile("key", None) == b"code"


def test_a_directory_that_cannot_be_created_costs_only_a_compile(cache_directory):
    cache_directory.write_bytes(b"a file")
    assert load_or_compile("key", lambda: b"code") == b"code"
    assert cache_directory.read_bytes() == b"a file"


@pytest.mark.parametrize("failing_method", ["mkdir", "write_bytes", "replace"])
def test_a_read_only_cache_is_read_and_left_unchanged(cache_directory, monkeypatch, failing_method):
    def deny_access(*arguments, **options):  # permission bits do not restrict root
        raise PermissionError

    load_or_compile("key", lambda: b"code")
    files = list_files(cache_directory)
    monkeypatch.setattr(Path, failing_method, deny_access)
    monkeypatch.setattr(os, "utime", deny_access)
    assert is_cached("key") and not is_cached("other key")
    assert list_files(cache_directory) == files


def test_the_size_is_bounded_and_other_files_are_never_evicted(cache_directory, monkeypatch):
    monkeypatch.setattr(object_cache, "MAX_SHARD_BYTES", 1000)
    load_or_compile("key", lambda: b"code")
    foreign_file = list_files(cache_directory)[0].with_name("notes.txt")
    foreign_file.write_bytes(bytes(2000))
    for index in range(200):
        load_or_compile(str(index), lambda: bytes(400))
    sizes = [path.stat().st_size for path in list_files(cache_directory) if path != foreign_file]
    assert 8000 < sum(sizes) <= 16 * 1000 and foreign_file.exists()


def test_eviction_keeps_the_recently_used_entry(cache_directory, monkeypatch):
    monkeypatch.setattr(object_cache, "MAX_SHARD_ENTRIES", 2)
    load_or_compile("key", lambda: b"code")
    for index in range(64):
        for path in list_files(cache_directory):
            os.utime(path, (1e9, 1e9))
        assert is_cached("key")
        load_or_compile(str(index), lambda: b"code")
    assert len(list_files(cache_directory)) <= 16 * 2


def test_concurrent_writers_readers_and_evictions_see_only_whole_entries(monkeypatch):
    monkeypatch.setattr(object_cache, "MAX_SHARD_ENTRIES", 1)

    def check_entries(_):
        for index in range(40):
            code = bytes([index]) * 50_000
            assert load_or_compile(str(index), lambda code=code: code) == code

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check_entries, range(8)))


def test_the_variable_moves_or_disables_the_cache(cache_directory, tmp_path, monkeypatch):
    assert get_cache_directory() == cache_directory
    monkeypatch.delenv("GLASSGRAD_CACHE")
    assert "glassgrad" in get_cache_directory().parts[-2:]
    monkeypatch.chdir(tmp_path)
    for setting in "off", "0":
        monkeypatch.setenv("GLASSGRAD_CACHE", setting)
        assert not is_cached("key") and not list_files(tmp_path)
