"""How hard an exact search tries, and keeping watch on it while it runs."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple, Self

import numpy as np
from tqdm import tqdm

from ..._heartbeat import beat, heard_by
from ..stepwise._lookout import Lookout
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
    lookout: Lookout | None = None  # for the greedy walk, if not every size is wanted


class Watch:
    """Says when to stop, and shows the progress. Giving up goes by work, so that it repeats."""

    def __init__(self, goal: Goal, deadline: float, effort: Effort) -> None:
        self.deadline, self._goal, self._effort = deadline, goal, effort
        self.started, self.work, self._last_success = time.time(), 0, 0
        self._limits = goal.pool.limits.copy()
        self._bar: tqdm | None = None
        self._contexts = ExitStack()

    def __enter__(self) -> Self:
        if self._effort.verbose:
            self._bar = self._contexts.enter_context(_progress_bar(self.deadline))
            self._contexts.enter_context(heard_by(self._show_time))
        return self

    def __exit__(self, *_: object) -> None:
        self._contexts.close()

    def is_over(self, work: int, gap: Callable[[], float], is_hopeless: Callable[[], bool]) -> bool:
        """Count some more work, and return whether to stop."""
        self.work += work
        if not np.array_equal(self._limits, self._goal.pool.limits):
            self._limits, self._last_success = self._goal.pool.limits.copy(), self.work
        if self._bar is not None:
            self._bar.set_postfix_str(f"gap {gap():.2%}", refresh=False)
        beat()
        idle = self.work - self._last_success
        is_stale = idle > max(_LEAST_IDLE_WORK, _IDLE_FACTOR * self._last_success)
        return time.time() >= self.deadline or (
            self._effort.may_give_up and is_stale and is_hopeless()
        )

    def _show_time(self) -> None:
        assert self._bar is not None
        self._bar.update(max(min(time.time(), self.deadline) - self.started, 0) - self._bar.n)


def _progress_bar(deadline: float) -> tqdm:
    seconds = max(deadline - time.time(), 0)
    if np.isinf(seconds):
        return tqdm(bar_format="Exact search: {elapsed}{postfix}")
    layout = "Exact search: {bar} {n:.1f} of at most {total:.1f} s{postfix}"
    return tqdm(total=seconds + 1e-9, bar_format=layout)
