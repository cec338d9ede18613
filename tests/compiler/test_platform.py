"""Linking in a fragmented address space, CPU quotas, and locales."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import autograd
from autograd.compiler import config

ROOT = Path(__file__).parents[2]

# Unloading the oldest programs leaves small holes near the first code. The large allocation then
# forces any section that fits no hole to an address more than 2 GB away.
FRAGMENTED_ADDRESS_SPACE = """
import math, numpy as np, autograd

def check_program(offset, length):
    def function(x, tanh=autograd.tanh):
        for scale in np.linspace(0.5, 1.0, length).tolist():
            x = tanh(x * scale + offset)
        return x
    assert math.isclose(autograd.jit(function)(0.5), function(0.5, math.tanh))

for index in range(70):
    check_program(index / 100, 1)
reservation = np.zeros(3 << 30, np.uint8)
for index, length in enumerate([5, 1500, 1, 200, 40, 1500]):
    check_program(-index / 100, length)
"""


def test_linking_survives_an_allocation_of_3_gigabytes():
    subprocess.run([sys.executable, "-c", FRAGMENTED_ADDRESS_SPACE], cwd=ROOT, check=True)


@pytest.mark.parametrize(
    ("memberships", "files", "expected"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, config.MAX_THREADS),
        ("0::/a/b", {"a/cpu.max": "400000 100000", "a/b/cpu.max": "800000 100000"}, 4),
        (
            "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n0::/",
            {"cpu/cpu.cfs_quota_us": "150000", "cpu/cpu.cfs_period_us": "50000"},
            3,
        ),
        (
            "1:cpu:/",
            {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"},
            config.MAX_THREADS,
        ),
        (None, {}, config.MAX_THREADS),
    ],
)
def test_the_cpu_quota_is_read_from_cgroups(tmp_path, memberships, files, expected):
    files = {f"sys/fs/cgroup/{name}": content for name, content in files.items()}
    if memberships:
        files["proc/self/cgroup"] = memberships
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n", "ascii")
    assert config.read_cpu_quota(tmp_path) == expected


@pytest.mark.parametrize(("quota", "expected"), [(3, 3), (config.MAX_THREADS, 64)])
def test_the_default_thread_count_honors_the_quota(monkeypatch, quota, expected):
    monkeypatch.delenv("GLASSGRAD_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr(config, "read_cpu_quota", lambda: quota)
    assert autograd.get_threads() == expected


def test_the_demos_print_utf8_to_a_pipe_under_cp1252():
    command = [sys.executable, "-c", r"import demos; print('\u2202')"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert subprocess.check_output(command, cwd=ROOT, env=environment).decode().strip() == "∂"
