"""Quick searches that give the tree good models to beat, and a stopped search good answers."""

import time

import numpy as np

from ..._criteria._criterion import Criterion
from ..._lazy import cached_property
from ..._models._least_squares import LeastSquares
from ..._models._model import Model, toggled
from ..._models._updates import MANY_COLUMNS
from ..._typing import Ints, Mask
from .._bounds import Bounds
from ..stepwise._judges import ByCriterion, ByPrice
from ..stepwise._lookout import Lookout
from ..stepwise._walk import walk, without_redundant_terms
from ._branching import BY_SIZE, SCALE, SHIFT
from ._glm_run import MAX_GLM_COLUMNS
from ._goal import Goal
from ._kernel_run import MAX_KERNEL_COLUMNS

_WORK_PER_SHAKE = 400_000
_MOVES_OF_A_WALK = 50
_MAX_IDLE = 2  # terms in a row that do not help


class Heuristics:
    """Greedy walks from the ends, and from shaken copies of the best models."""

    def __init__(self, model: Model, goal: Goal) -> None:
        self.model, self.goal, self.terms = model, goal, model.squares.terms
        self.max_size = len(goal.pool.limits) - 1
        self._judge = ByPrice(model, lambda deviance, n: goal.row_prices(goal.loss(deviance), n))

    def walk_forward(self, needed_size: int, deadline: float, lookout: Lookout | None) -> None:
        """Walk up the sizes. The first stage, to `needed_size`, ignores the deadline."""
        model, first_stage = self.model, self.terms.n_forced + self._stage()
        end = min(max(needed_size, first_stage), self.max_size)
        size, reached = self.terms.n_forced, self._walk(self.terms.forced, end, needed=needed_size)
        # In stages, so that the clock is read while large models are fitted.
        while size < reached.sum() < self.max_size and time.time() < deadline:
            n_moves, size = reached.sum() - size, reached.sum()
            if lookout is not None and lookout.is_past_hope(model, n_moves):
                return
            reached = self._walk(reached, min(size + self._stage(), self.max_size))

    def walk_narrow_terms(self, deadline: float) -> None:
        """If time is short, first get some models from the terms that are cheap to try."""
        terms, started = self.terms, time.time()
        seconds = max(deadline - started, 0)
        if terms.are_columns or seconds > 1e-9 * _MOVES_OF_A_WALK * self.model.work_per_move:
            return
        is_wide = terms.widths > min(np.median(terms.widths), MANY_COLUMNS)
        bounds = Bounds(0, min(self.max_size, terms.n_forced + _MOVES_OF_A_WALK // 5))
        for model in walk(terms, self._judge, terms.forced, "forward", bounds, held=is_wide):
            self.goal.offer_one(model, self.model.n_coefs, self.model.deviance)
            if model.sum() > terms.n_forced and time.time() > started + max(seconds / 2, 0.2):
                return

    def walk_backward(self, deadline: float) -> None:
        squares = self.model.squares
        if squares.reduced.gram is None or len(self.terms.columns) > MAX_KERNEL_COLUMNS:
            return
        reached = without_redundant_terms(squares, np.ones(len(self.terms), dtype=bool))
        while (size := reached.sum()) > self.terms.n_forced and time.time() < deadline:
            reached = self._walk(reached, max(size - self._stage(), 0))
            if reached.sum() == size:
                break

    def reach(self, size: int) -> None:
        """See that a size has a model, by going on from the largest below it."""
        leaders = map(self.goal.leader, range(size, self.terms.n_forced - 1, -1))
        leader = next(filter(None, leaders), None)
        if leader is None or leader.size < size:
            self._walk(self.terms.forced if leader is None else leader.model, size, needed=size)

    def walk_both_ways(self, criterion: Criterion, bounds: Bounds) -> None:
        """Offer what stepwise search by a criterion meets."""
        model, judge = self.model, ByCriterion(self.model, criterion)
        bounds = bounds._replace(max_size=min(bounds.max_size, self.max_size))
        for terms in walk(self.terms, judge, self.terms.forced, "both", bounds, stop_early=True):
            self.goal.offer_one(terms, model.n_coefs, model.deviance)

    def seed(self, needed_size: int, deadline: float) -> bool:
        """Add terms in the order of their effect on the full model, while that helps.

        Return False if that model is too large, or has no such order.
        """
        model, terms, limits = self.model, self.terms, self.goal.pool.limits
        if len(terms.columns) > MAX_GLM_COLUMNS or model.squares.reduced.gram is None:
            return False
        free, chosen, n_idle = (~terms.forced).nonzero()[0], terms.forced, 0
        model.move_to(np.ones(len(terms), dtype=bool))
        order = free[np.argsort(-model.drop_costs(free) / terms.widths[free], kind="stable")]
        for term in order:
            model.move_to(chosen)
            before = limits.copy()
            self.goal.offer_one(chosen, model.n_coefs, model.deviance)
            size = np.count_nonzero(chosen)
            n_idle = 0 if size <= needed_size or (limits < before).any() else n_idle + 1
            if n_idle == _MAX_IDLE or size >= self.max_size or time.time() >= deadline:
                break
            chosen = terms.with_parents(chosen | terms.only(term))
        return True

    def walk_outwards(self, start: Mask, reach: int, deadline: float) -> None:
        """Give a model to each size below one that is known, and to some above."""
        size = int(np.count_nonzero(start))
        if any(self.goal.leader(below) is None for below in range(self.terms.n_forced, size)):
            self._walk(start, self.terms.n_forced)
        sizes = range(size + 1, min(size + reach, self.max_size) + 1)
        if any(self.goal.leader(above) is None for above in sizes):
            for end in sizes:
                start = self._walk(start, end) if time.time() < deadline else start

    def shake(self) -> tuple[int, bool]:
        """Try once to improve one of the best models. Return the work, and whether it helped."""
        random, terms, pool, sizes = self._random, self.terms, self.goal.pool, self._open_sizes()
        size = sizes[int(len(sizes) * random.random() ** 2)]  # the first ones matter more
        leader = self.goal.leader(size)
        if leader is None:
            return _WORK_PER_SHAKE, False
        before, best = pool.limits.copy(), leader.model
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

    def visit_neighbours(self, deadline: float) -> None:
        """Offer all that is an entry, an exit or a swap from a winner, until there is no more."""
        seen: set[bytes] = set()
        while True:
            winners = self.goal.winners().models
            keys = [key.tobytes() for key in np.packbits(winners, axis=1)]
            fresh = [row for row, key in enumerate(keys) if key not in seen]
            if not fresh:
                return
            seen.update(keys)
            for winner in winners[fresh]:
                exits = self.terms.droppable(winner).nonzero()[0].tolist()
                for start in [winner, *(toggled(winner, term) for term in exits)]:
                    if time.time() >= deadline:
                        return
                    self._offer_entries(start, deadline)

    def _offer_entries(self, start: Mask, deadline: float) -> None:
        """Offer a model, and those with one more term that may beat their limit."""
        model, goal, size = self.model, self.goal, np.count_nonzero(start) + 1
        model.move_to(start)
        goal.offer_one(start, model.n_coefs, model.deviance)
        moves = self.terms.addable(start).nonzero()[0]
        if size > self.max_size or not len(moves):
            return
        deviance, n_coefs = model.outlook(moves)
        is_hopeful = goal.prices(goal.loss(deviance), n_coefs) < goal.pool.limits[size]
        for i in np.flatnonzero(is_hopeful & (n_coefs > model.n_coefs)):
            if time.time() >= deadline:
                return
            goal.offer_one(toggled(start, moves[i]), n_coefs[i], model.try_move(moves[i]).deviance)

    @cached_property
    def _random(self) -> np.random.Generator:
        return np.random.default_rng(0)

    @property
    def _is_compiled(self) -> bool:
        model = self.model
        return isinstance(model, LeastSquares) and (self.terms.are_plain or model.can_walk_terms)

    def _open_sizes(self) -> Ints:
        """Return the sizes at which a better model would help, the most promising first."""
        pool, winner = self.goal.pool, self.goal.winner
        sizes = np.arange(self.terms.n_forced + 1, self.max_size + 1)
        if pool.aim == BY_SIZE:
            sizes = sizes[pool.limits[sizes] > pool.floor]
        else:
            sizes = sizes[pool.size_prices[SCALE, sizes] + pool.size_prices[SHIFT, sizes] < np.inf]
            distance = np.abs(sizes - (0 if winner is None else winner.size))
            sizes = sizes[distance.argsort(kind="stable")]
        return sizes if len(sizes) else np.array([self.max_size])

    def _stage(self) -> int:
        """Return the number of moves to make between looks at the clock."""
        if not self.model.has_updates:  # one move may have to fit every candidate
            return 1
        overhead = 0 if self._is_compiled else _WORK_PER_SHAKE
        return 1 + 100_000_000 // (self.model.work_per_move + overhead)

    def _walk(self, start: Mask, end: int, held: Mask | None = None, needed: int = 0) -> Mask:
        """Walk greedily to size `end`, offer every model on the way, and return the last."""
        model, forward = self.model, bool(end > start.sum())
        held = self.terms.forced if held is None else held | self.terms.forced
        if isinstance(model, LeastSquares) and self.terms.are_plain:
            model.move_to(start)
            first = model.n_coefs
            visited, record = model.walk(forward, end, held, keep_coefs=False, needed=needed)
            n_coefs = first + np.arange(len(visited)) * (1 if forward else -1)
            self.goal.offer(visited, n_coefs, record.rss[: len(visited)] * model.squares.rss_unit)
            return model.terms
        if isinstance(model, LeastSquares) and model.can_walk_terms:
            model.move_to(start)
            fits = model.walk_terms(forward, end, held, self.goal.row_prices)
            self.goal.offer(fits.models, fits.n_coefs, fits.deviance)
            return model.terms
        direction = "forward" if forward else "backward"
        bounds = Bounds(min(needed, end) if forward else end, end)
        for terms in walk(self.terms, self._judge, start, direction, bounds, held=held):
            self.goal.offer_one(terms, model.n_coefs, model.deviance)
        return model.terms
