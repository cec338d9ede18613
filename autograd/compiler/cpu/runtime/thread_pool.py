"""Worker threads. While a program runs, they synchronize in native code, without the GIL."""

from __future__ import annotations

import atexit
import ctypes
import os
import threading
from collections.abc import Callable
from contextlib import suppress

from autograd.compiler.cpu.codegen.parallel_for import SHUTDOWN, build_worker_loop
from autograd.compiler.llvm.linker import LLVM_LOCK, get_kernel_address
from autograd.compiler.llvm.target import get_target

_WORKER_LOOP = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)


class ThreadPool:
    """The calling thread and `thread_count` − 1 workers."""

    def __init__(self, thread_count: int) -> None:
        self.thread_count = thread_count
        self._owner: dict[str, object] = {}  # holds the running function, if there is one
        self._descriptor = (ctypes.c_int64 * (SHUTDOWN + 1))()
        self.descriptor_address = ctypes.addressof(self._descriptor)
        symbol = build_worker_loop(get_target("float64"))
        self._run_worker_loop = _WORKER_LOOP(get_kernel_address(symbol))
        self._wake_locks = [threading.Lock() for _ in range(1, thread_count)]
        self._workers = [
            threading.Thread(target=self._run_worker, args=(index,), name="glassgrad", daemon=True)
            for index in range(1, thread_count)
        ]
        for worker in self._workers:
            worker.start()

    def _run_worker(self, thread_index: int) -> None:
        while not self._descriptor[SHUTDOWN]:
            self._wake_locks[thread_index - 1].acquire()
            self._run_worker_loop(self.descriptor_address, thread_index)

    def run_parallel(self, function: Callable[[int], None]) -> None:
        """Call `function` with the task descriptor's address, or with 0 if the pool is in use."""
        try:  # unlike a lock, this claim records its owner wherever KeyboardInterrupt is raised
            if is_owner := self._owner.setdefault("function", function) is function:
                self._wake_workers()
            function(self.descriptor_address if is_owner else 0)
        finally:
            # No call is made here, because KeyboardInterrupt can be raised at any call.
            if "function" in self._owner and self._owner["function"] is function:
                del self._owner["function"]

    def _wake_workers(self) -> None:
        for lock in self._wake_locks:
            if lock.locked():
                with suppress(RuntimeError):  # `shutdown` may release it first
                    lock.release()

    def shutdown(self) -> None:
        """Stop the workers. A call of `run_parallel` in progress finishes on its own thread."""
        self._descriptor[SHUTDOWN] = 1
        self._wake_workers()
        for worker in self._workers:
            worker.join()


_pools: list[ThreadPool] = []  # at most one


def get_thread_pool(thread_count: int) -> ThreadPool:
    """Return the process-wide thread pool, recreating it if `thread_count` changed."""
    with LLVM_LOCK:
        if not _pools or _pools[0].thread_count != thread_count:
            _shutdown_pool()
            _pools.append(ThreadPool(thread_count))
        return _pools[0]


@atexit.register  # workers must leave native code before that code is unloaded
def _shutdown_pool() -> None:
    while _pools:
        _pools.pop().shutdown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pools.clear)  # a child inherits no workers
