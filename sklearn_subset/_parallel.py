"""The one place that hands work to joblib."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, TypeVar

from joblib import cpu_count, effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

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
) -> list[Result]:
    """Call `function` on each tuple of arguments, and return the results in order."""
    if n_workers == 1:
        return [function(*task) for task in tasks]
    parallel = Parallel(n_workers, prefer="threads" if releases_gil else "processes")
    # joblib caps the BLAS threads of its worker processes, but not of its threads.
    blas = _thread_pools().select(user_api="blas")
    allowed = min((pool["num_threads"] for pool in blas.info()), default=1)
    with blas.limit(limits=max(1, min(allowed, cpu_count() // n_workers))):
        return parallel(delayed(function)(*task) for task in tasks)
