"""Quick searches that give the tree good models to beat, and a stopped search good answers."""

import time

import numpy as np

from .._typing import Mask
from ._branching import KEY
from ._goal import Goal
from ._kernel_run import MAX_KERNEL_COLUMNS
from ._least_squares import LeastSquares
from ._model import Model, toggled
from ._stepwise import Bounds, ByDeviance, walk, without_redundant_terms

_WORK_PER_SHAKE = 400_000


class Heuristics:
    """Greedy walks from the ends, and from shaken copies of the best models."""

    def __init__(self, model: Model, goal: Goal) -> None:
        self.model, self.goal, self.terms = model, goal, model.design.terms
        self.max_size = len(goal.pool.entries) - 2
        self._random = np.random.default_rng(0)

    def walk_from_ends(self, needed_size: int, deadline: float) -> None:
        """Walk forward and backward. The first stage, to `needed_size`, ignores the deadline."""
        design, first_stage = self.model.design, self.terms.n_forced + self._stage()
        reached = self._walk(self.terms.forced, min(max(needed_size, first_stage), self.max_size))
        # In stages, so that the clock is read while large models are fitted.
        while (size := reached.sum()) < self.max_size and time.time() < deadline:
            reached = self._walk(reached, min(size + self._stage(), self.max_size))
            if reached.sum() == size:
                break
        if design.reduced.gram is not None and len(self.terms.columns) <= MAX_KERNEL_COLUMNS:
            reached = without_redundant_terms(design, np.ones_like(reached))
            while (size := reached.sum()) > self.terms.n_forced and time.time() < deadline:
                reached = self._walk(reached, max(size - self._stage(), 0))
                if reached.sum() == size:
                    break

    def shake(self, sizes: np.ndarray) -> tuple[int, bool]:
        """Try once to improve a model of one of `sizes`. Return the work, and whether it helped."""
        random, terms, pool = self._random, self.terms, self.goal.pool
        size = sizes[int(len(sizes) * random.random() ** 2)]  # small models matter more
        if pool.entries[size, 0, KEY] == np.inf:
            return _WORK_PER_SHAKE, False
        before, best = pool.limits.copy(), pool.models[size, 0].copy()
        start = best
        for _ in range(random.geometric(1 / (1 + size / 4))):
            droppable = terms.droppable(start).nonzero()[0]
            if len(droppable):
                start = toggled(start, droppable[random.integers(len(droppable))])
        reach = int(random.integers(1, 5))
        reached = self._walk(start, size + reach, held=best & ~start)
        reached = self._walk(self._walk(reached, max(size - reach, 0)), size + reach)
        self._walk(reached, size - 1)
        n_moves = 2 * (size - start.sum()) + 8 * reach
        cost = self.model.work_per_move // 4 + (0 if self._is_compiled else _WORK_PER_SHAKE // 4)
        return int(_WORK_PER_SHAKE + n_moves * cost), bool((pool.limits < before).any())

    @property
    def _is_compiled(self) -> bool:
        return isinstance(self.model, LeastSquares) and self.terms.are_plain

    def _stage(self) -> int:
        """Return the number of moves to make between looks at the clock."""
        if not self.model.design.is_least_squares:  # one move may have to fit every candidate
            return 1
        return 1 + 100_000_000 // (
            self.model.work_per_move + (0 if self._is_compiled else _WORK_PER_SHAKE)
        )

    def _walk(self, start: Mask, end: int, held: Mask | None = None) -> Mask:
        """Walk greedily to size `end`, offer every model on the way, and return the last."""
        model, forward = self.model, bool(end > start.sum())
        held = self.terms.forced if held is None else held | self.terms.forced
        if isinstance(model, LeastSquares) and self._is_compiled:
            model.move_to(start)
            first = model.n_coefs
            visited, record = model.walk(forward, end, held, keep_coefs=False)
            n_coefs = first + np.arange(len(visited)) * (1 if forward else -1)
            self.goal.offer(visited, n_coefs, record.rss[: len(visited)] * model.design.rss_unit)
        else:
            direction = "forward" if forward else "backward"
            for terms in walk(
                self.terms, ByDeviance(model), start, direction, Bounds(end, end), held=held
            ):
                self.goal.offer_one(terms, model.n_coefs, model.deviance)
        return model.terms
