"""The one place that hands work to joblib."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from joblib import cpu_count, effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")

_thread_pools = cache(ThreadpoolController)
# Shared by the threads of one loop. A list, since a process is sent a copy: joblib stops those.
_is_abandoned: ContextVar[list[bool] | None] = ContextVar("is_abandoned", default=None)


def count_workers(n_jobs: int | None) -> int:
    """Resolve `n_jobs`. Inside another parallel loop the cores are taken, so it is 1."""
    backend, _ = get_active_backend()
    return 1 if backend.nesting_level else effective_n_jobs(n_jobs)


def run_tasks(
    function: Callable[..., Result],
    tasks: Iterable[tuple[Any, ...]],
    n_workers: int,
    *,
    releases_gil: bool,
) -> list[Result]:
    """Call `function` on each tuple of arguments, and return the results in order."""
    if n_workers == 1:
        return [function(*task) for task in tasks]
    # Processes are joblib's default. Asking for them would clash with require="sharedmem".
    parallel = Parallel(n_workers, prefer="threads" if releases_gil else None)
    is_abandoned = [False]
    _BLAS_CAP.acquire(n_workers)
    try:
        return parallel(delayed(_run_task)(function, task, is_abandoned) for task in tasks)
    finally:
        is_abandoned[0] = True
        _BLAS_CAP.release()


def stop_if_abandoned() -> None:
    """End a worker thread's task if Ctrl-C, or another task's error, has ended its loop.

    Ctrl-C reaches only the main thread, so every long loop calls this several times a second.
    """
    is_abandoned = _is_abandoned.get()
    if is_abandoned is not None and is_abandoned[0]:
        raise CancelledError


def _run_task(
    function: Callable[..., Result], task: tuple[Any, ...], is_abandoned: list[bool]
) -> Result:
    token = _is_abandoned.set(is_abandoned)
    try:
        return function(*task)
    finally:
        _is_abandoned.reset(token)


class _BlasCap:
    """Shares the cores among joblib's threads, which joblib does only for its processes.

    The cap is process-wide, so of several loops at once the first sets it and the last lifts it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_loops = 0

    def acquire(self, n_workers: int) -> None:
        with self._lock:
            if not self._n_loops:
                blas = _thread_pools().select(user_api="blas")
                allowed = min((pool["num_threads"] for pool in blas.info()), default=1)
                self._limiter = blas.limit(limits=max(1, min(allowed, cpu_count() // n_workers)))
            self._n_loops += 1

    def release(self) -> None:
        with self._lock:
            self._n_loops -= 1
            if not self._n_loops:
                self._limiter.restore_original_limits()


_BLAS_CAP = _BlasCap()
