"""How hard an exact search tries, and keeping watch on it while it runs."""

import time
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from tqdm import tqdm

from ._goal import Goal

# Units of work are about nanoseconds. A hopeless search goes on for the first, and then until it
# has found nothing better for the second times as long as it took to find its best.
_LEAST_IDLE_WORK, _IDLE_FACTOR = 2_500_000_000, 1.0


class Effort(NamedTuple):
    n_best: int = 1
    n_winners: int = 1  # the models to keep by the criterion
    n_jobs: int | None = 1
    verbose: int = 0
    may_give_up: bool = False  # before the deadline, if a proof is plainly out of reach


class Watch:
    """Says when to stop, and shows the progress. Giving up goes by work, so that it repeats."""

    def __init__(self, goal: Goal, deadline: float, effort: Effort) -> None:
        self.deadline, self._goal, self._effort = deadline, goal, effort
        self.started, self.work, self._last_success = time.time(), 0, 0
        self._limits = goal.pool.limits.copy()
        self._bar = _progress_bar(deadline) if effort.verbose else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def is_over(self, work: int, gap: Callable[[], float], is_hopeless: Callable[[], bool]) -> bool:
        """Count some more work, and return whether to stop."""
        self.work += work
        if not np.array_equal(self._limits, self._goal.pool.limits):
            self._limits, self._last_success = self._goal.pool.limits.copy(), self.work
        if self._bar is not None:
            self._bar.set_postfix_str(f"gap {gap():.2%}", refresh=False)
            self._bar.update(min(time.time(), self.deadline) - self.started - self._bar.n)
        idle = self.work - self._last_success
        is_stale = idle > max(_LEAST_IDLE_WORK, _IDLE_FACTOR * self._last_success)
        return time.time() >= self.deadline or (
            self._effort.may_give_up and is_stale and is_hopeless()
        )


def _progress_bar(deadline: float) -> tqdm:
    seconds = max(deadline - time.time(), 0)
    if np.isinf(seconds):
        return tqdm(bar_format="Exact search: {elapsed}{postfix}")
    layout = "Exact search: {bar} {n:.1f} of at most {total:.1f} s{postfix}"
    return tqdm(total=seconds + 1e-9, bar_format=layout)
