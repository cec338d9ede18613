"""A cache of object code on disk, shared by all of a user's processes.

An entry is a file named by the hash of everything that determines the code, so it cannot be stale.
It starts with a checksum and is written by an atomic rename, so no lock is needed: a reader sees a
valid entry or a miss. Any I/O error is also a miss.
"""

from __future__ import annotations

import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import platformdirs

# Entries are spread over 16 subdirectories, so that a write scans only one for eviction.
MAX_SHARD_ENTRIES, MAX_SHARD_BYTES = 256, 16 * 2**20
SUFFIX = ".glassgrad-object"  # eviction deletes no file without it
CHECKSUM_BYTES = sha256().digest_size


def get_cache_directory() -> Path | None:
    """Return GLASSGRAD_CACHE, by default the platform's cache directory, or None if it is off."""
    setting = os.environ.get("GLASSGRAD_CACHE", "")
    if setting.lower() in ("0", "off", "false", "no", "none"):
        return None
    return Path(os.path.expanduser(setting or platformdirs.user_cache_dir("glassgrad", False)))


def load_or_compile(key: str, compile_object: Callable[[], bytes]) -> bytes:
    """Return the code stored under `key`. On a miss, store and return `compile_object()`."""
    if (directory := get_cache_directory()) is None:
        return compile_object()
    digest = sha256(key.encode()).hexdigest()
    path = directory / f"objects-{digest[0]}" / (digest + SUFFIX)
    if (code := _read_entry(path)) is None:
        code = compile_object()
        with suppress(OSError):
            _write_entry(path, code)
    return code


def _compute_checksum(path: Path, code: bytes) -> bytes:
    return sha256(path.name.encode() + code).digest()


def _read_entry(path: Path) -> bytes | None:
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    checksum, code = entry[:CHECKSUM_BYTES], entry[CHECKSUM_BYTES:]
    if checksum != _compute_checksum(path, code):
        return None
    with suppress(OSError):
        os.utime(path)  # eviction orders entries by modification time
    return code


def _write_entry(path: Path, code: bytes) -> None:
    if CHECKSUM_BYTES + len(code) > MAX_SHARD_BYTES:
        return
    path.parent.mkdir(0o700, parents=True, exist_ok=True)  # private, because entries are executed
    temporary_path = path.with_stem(secrets.token_hex(16))
    try:
        temporary_path.write_bytes(_compute_checksum(path, code) + code)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
    _evict_entries(path.parent)


def _evict_entries(shard: Path) -> None:
    """Delete the least recently used entries of `shard` that exceed its limits."""
    entries = []
    for path in shard.glob("*" + SUFFIX):
        with suppress(FileNotFoundError):  # another process deleted or renamed it
            status = path.stat()
            entries.append((status.st_mtime_ns, status.st_size, path))
    total_bytes = 0
    for index, (_, size, path) in enumerate(sorted(entries, reverse=True)):
        total_bytes += size
        if index >= MAX_SHARD_ENTRIES or total_bytes > MAX_SHARD_BYTES:
            path.unlink(missing_ok=True)
