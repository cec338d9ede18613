"""Locks that remain usable in a forked child process."""

from __future__ import annotations

import os
import threading


def create_fork_safe_lock() -> threading.RLock:
    """Return a lock that `fork` acquires first, because a child inherits no other thread."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock
