"""The number of threads that compiled code may use."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

MAX_THREADS = 1024

_thread_count: int | None = None


def set_threads(count: int | None) -> None:
    """Limit compiled code to `count` threads. Results are the same at any count.

    None restores the default: the variable GLASSGRAD_THREADS, or else the number of cores that
    this process may use, within its container's CPU quota.

    >>> set_threads(1); get_threads()
    1
    >>> set_threads(None)
    """
    global _thread_count
    _thread_count = None if count is None else _parse_thread_count(str(count), "the thread count")


def get_threads() -> int:
    """Return the maximum number of threads that compiled code will use.

    >>> get_threads() >= 1
    True
    """
    if _thread_count is not None:
        return _thread_count
    if setting := os.environ.get("GLASSGRAD_THREADS"):
        return _parse_thread_count(setting, "GLASSGRAD_THREADS")
    if hasattr(os, "sched_getaffinity"):
        return min(len(os.sched_getaffinity(0)), read_cpu_quota())
    return os.cpu_count() or 1


@cache
def read_cpu_quota(root: Path = Path("/")) -> int:
    """Return the smallest CPU quota of this process's Linux cgroups, rounded up to whole cores."""
    core_count, memberships = MAX_THREADS, []
    with suppress(OSError):
        memberships = os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines()
    for _, controllers, path in (line.split(":", 2) for line in memberships):
        if not controllers:  # cgroup v2
            mount, filenames = root / "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, filenames = root / "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        cgroup = PurePosixPath(path.lstrip("/"))
        for ancestor in (cgroup, *cgroup.parents):  # a container may see only the last of them
            with suppress(OSError):
                contents = [(mount / ancestor / name).read_bytes() for name in filenames]
                quota, period = b" ".join(contents).split()
                if quota.isdigit():  # "max" and -1 mean unlimited
                    core_count = min(core_count, math.ceil(int(quota) / int(period)))
    return core_count


def _parse_thread_count(text: str, name: str) -> int:
    if not (text.strip().isdecimal() and 1 <= int(text) <= MAX_THREADS):
        raise ValueError(f"{name} must be an integer from 1 to {MAX_THREADS}, not {text}")
    return int(text)
