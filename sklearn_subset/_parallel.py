"""The one place that hands work to joblib."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from functools import cache
from typing import Any, TypeVar

from joblib import cpu_count, effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

from ._heartbeat import Count, beat, heard_by, uncounted

Result = TypeVar("Result")

_thread_pools = cache(ThreadpoolController)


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
    count: Count = uncounted,
) -> list[Result]:
    """Call `function` on each tuple of arguments, and return the results in order.

    `count` is called with 1 as each result arrives.
    """
    if n_workers == 1:
        return _gather((function(*task) for task in tasks), count)
    # Processes are joblib's default. Asking for them would clash with require="sharedmem".
    prefer = "threads" if releases_gil else None
    is_streamed = count is not uncounted and get_active_backend(prefer)[0].supports_return_generator
    parallel = Parallel(n_workers, prefer=prefer, return_as="generator" if is_streamed else "list")
    is_abandoned = [False]  # threads share it. Processes get a copy, but joblib stops those.
    _BLAS_CAP.acquire(n_workers)
    try:
        calls = (delayed(_run_task)(function, task, is_abandoned) for task in tasks)
        return _gather(parallel(calls), count)
    finally:
        is_abandoned[0] = True
        _BLAS_CAP.release()


def _gather(outcomes: Iterable[Result], count: Count) -> list[Result]:
    results = []
    for result in outcomes:
        results.append(result)
        beat()
        count(1)
    return results


def _run_task(
    function: Callable[..., Result], task: tuple[Any, ...], is_abandoned: list[bool]
) -> Result:
    """End the task once its loop has ended, since Ctrl-C reaches only the main thread."""

    def check() -> None:
        if is_abandoned[0]:
            raise CancelledError

    with heard_by(check):
        return function(*task)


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
