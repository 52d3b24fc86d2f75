"""Proving goals with a ridge, size by size, on a working set."""

import copy
import time
from collections.abc import Callable

import numpy as np

from ..._criteria._criterion import Criterion, Prices
from ..._models._fits import Outcome
from ..._problem._design import Design
from ..._typing import Floats, Mask
from .._bounds import Bounds
from .._search import Doubt, Proof
from ..exact._effort import Effort, Watch
from ..exact._explorer import gap_between
from ..exact._goal import Goal, Winner
from ..exact._prover import ExactFits, criterion_penalties, reaches
from ._fitting import RidgeFit
from ._size_tree import SizeTree
from ._working_set import WorkingSet

_SLICE, _WORK_PER_FIT = 20_000_000, 200_000
_LEAST_WORKING_SET, _TERMS_PER_SLOT = 30, 8
_STAGE = 12  # terms that a greedy walk adds between passes over all the columns
_ROWS_PAST_CHOICE, _MAX_SWAPPED = 5, 3
_SPARE_FITS = 50  # to keep, besides those of the pool
_GRACE = 0.1  # seconds for which a late walk still takes one term at a time
_HOPELESS_GAP, _HOPELESS_WORK = 0.3, 3_000_000_000


class RidgeProver:
    """It answers as `Prover` does. Its deviances are the penalised ones."""

    def __init__(
        self,
        design: Design,
        working: WorkingSet,
        ridge: float,
        max_size: int,
        ranking: Criterion | None,
        effort: Effort,
    ) -> None:
        self.terms, self.working, self.ridge, self.effort = design.terms, working, ridge, effort
        self.max_size = min(max_size, working.n_candidates)
        ranks = working.whitened.ranks
        self._most_ranks = np.append(0, np.sort(ranks)[::-1][: self.max_size].cumsum())  # by size
        self._most_coefs = int(self._most_ranks[-1]) + self.max_size + 1
        prices = Prices.free(self._most_coefs + 1)
        if ranking is not None:
            prices = ranking.ranking_prices(self._most_coefs)
        self._goal = Goal(design, self.max_size, effort.n_best, prices)
        sizes = np.arange(self.max_size + 1)
        # A parent may be constant, and so add no coefficient.
        n_constant = np.count_nonzero(
            (ranks == 0) & self.terms.with_parents(self.terms.forced | (ranks > 0))
        )
        self._n_constant, self._fewest = n_constant, (sizes - n_constant).clip(0)
        # By size: a deviance that no model outside the pool beats.
        self._lower = np.zeros(len(sizes))
        self._is_proven = sizes <= self.terms.n_forced
        self._fits: dict[bytes, RidgeFit] = {}
        self._frontier = self.terms.forced
        first = self._offer(self._frontier)
        if not working.known:  # or an earlier ridge has done this
            n_terms = _TERMS_PER_SLOT * min(self.max_size, _STAGE)
            self._widen(first, max(n_terms, _LEAST_WORKING_SET))

    def prove_sizes(
        self, low: int, high: int, deadline: float, needed_size: int = 0, max_work: float = np.inf
    ) -> Proof:
        sizes = np.arange(self.max_size + 1)
        wanted = (sizes >= low) & (sizes <= high) & ~self._is_proven
        self._goal.aim_at_sizes(wanted)
        with Watch(self._goal, deadline, self.effort) as watch:
            self._walk(max(high, needed_size), max(low, needed_size), deadline)
            return self._prove(wanted.nonzero()[0].tolist(), watch)

    def prove_criterion(
        self, criterion: Criterion, bounds: Bounds, deadline: float
    ) -> tuple[Winner | None, Proof]:
        goal = self._goal
        by_coefs, by_size = criterion_penalties(criterion, bounds, self._most_coefs, self.max_size)
        goal.aim_at_criterion(criterion.prices(by_coefs), criterion.prices(by_size))
        low = max(bounds.min_size, self.terms.n_forced + 1)
        sizes = range(low, min(bounds.max_size, self.max_size) + 1)
        with Watch(goal, deadline, self.effort) as watch:
            self.warm_start(bounds.min_size, deadline)
            best = goal.winner.size if goal.winner else 0
            order = sorted(sizes, key=lambda size: (size > best, abs(size - best)))
            proof = self._prove(order, watch)
        return goal.winner, proof

    def warm_start(self, needed_size: int, deadline: float) -> None:
        """Walk on until the best model by any criterion is well behind."""

        def end() -> int:
            winner = self._goal.winner
            return winner.size + _ROWS_PAST_CHOICE if winner else self.max_size

        self._walk(needed_size, needed_size, deadline)
        self._walk_until(end, deadline)

    def walk_past_choice(self, criterion: Criterion, deadline: float) -> None:
        """Walk on to the sizes that cross-validation is likely to choose among."""

        def end() -> int:
            models = self._goal.best_of_each_size().models
            sizes, n_coefs = models.sum(axis=1), self.working.whitened.count_coefs(models)
            scores = criterion.score(self.plain_deviance(models), n_coefs, sizes)
            return sizes[scores.argmin()] + _ROWS_PAST_CHOICE

        self._walk_until(end, deadline)

    def has_proven(self, bounds: Bounds) -> bool:
        return bool(self._is_proven[bounds.min_size : bounds.max_size + 1].all())

    def leader(self, size: int) -> Winner | None:
        return self._goal.leader(size)

    def result(self, winner: Winner | None = None) -> ExactFits:
        models = self._goal.best_of_each_size().models
        sizes = models.sum(axis=1)
        proven = self._is_proven[sizes]
        if winner is not None and (self.leader(winner.size) or winner).n_coefs != winner.n_coefs:
            row = sizes.searchsorted(winner.size)
            models[row], proven[row] = winner.model, False
        self.working.known |= dict(zip(sizes.tolist(), models, strict=True))
        fits = self.working.whitened.in_user_units(models, list(map(self._fit_of, models)))
        proven &= fits.outcomes != Outcome.FAILED
        bounds = np.where(proven, fits.deviance, np.minimum(self._lower[sizes], fits.deviance))
        return ExactFits(fits, proven, bounds, sizes[:0])

    def plain_deviance(self, models: Mask) -> Floats:
        return np.array([self._fit_of(model).deviance for model in models])

    def _fit_of(self, model: Mask) -> RidgeFit:
        return self._fits.get(_key_of(model)) or self._offer(model)

    def _offer(self, model: Mask) -> RidgeFit:
        key = _key_of(model)
        fit = self._fits[key] = self._fits.get(key) or self.working.fit(model, self.ridge)
        self._goal.offer_one(model, int(self.working.whitened.ranks[model].sum()), fit.objective)
        if len(self._fits) > 2 * (self.max_size + 1) * self.effort.n_best + _SPARE_FITS:
            kept = set(map(_key_of, self._goal.every_model())) | {key}
            self._fits = {key: fit for key, fit in self._fits.items() if key in kept}
        size, unsettled = np.count_nonzero(model), self._goal.unsettled
        if not fit.has_converged and size < len(unsettled):
            unsettled[size] = 0
        return fit

    def _widen(self, fit: RidgeFit, count: int, *, is_needed: bool = False) -> None:
        """Add the terms that pull hardest at a fit."""
        if self.working.is_outside.any():
            strengths = self.working.whitened.strengths(fit.score[None])
            self.working.add_strongest(strengths, count, is_needed=is_needed)

    def _walk_until(self, end: Callable[[], int], deadline: float) -> None:
        """Walk to an end that moves with what is found."""
        while (size := np.count_nonzero(self._frontier)) < (last := end()):
            self._walk(last, 0, deadline)
            if np.count_nonzero(self._frontier) == size:
                return

    def _walk(self, end: int, needed_size: int, deadline: float) -> None:
        """Add the term that pulls hardest, again and again. If late, add many at a time."""
        hurry_at = max(deadline, time.time()) + _GRACE
        while (size := int(np.count_nonzero(self._frontier))) < min(end, self.max_size):
            if size >= needed_size and time.time() >= deadline:
                return
            count, missing = 1, min(needed_size, self.max_size) - size
            if missing > 0 and time.time() >= hurry_at:
                count = missing if missing <= 4 * size else max(size, 1)
            fit = self._fit_of(self._frontier)
            if (size + count + 1) // _STAGE > (size + 1) // _STAGE:
                self._widen(fit, max(4 * _STAGE, count))
            self._frontier = self._with_entries(self._frontier, fit, count)
            self._offer(self._frontier)
            if size + count in self.working.known and time.time() < deadline:
                self._offer(self.working.known[size + count])

    def _with_entries(self, model: Mask, fit: RidgeFit, count: int = 1) -> Mask:
        """Add the terms that pull hardest at a fit."""
        terms, working = self.terms, self.working
        merits = working.merits(fit.score)
        for _ in range(count):
            while not (is_addable := terms.addable(model)[working.terms]).any():
                self._widen(fit, _LEAST_WORKING_SET, is_needed=True)
                merits = working.merits(fit.score)
            model = model | terms.only(working.terms[np.where(is_addable, merits, -1).argmax()])
        return model

    def _without_weakest(self, model: Mask, fit: RidgeFit) -> Mask:
        terms, inside = self.terms, model.nonzero()[0]
        firsts = terms.widths[inside].cumsum() - terms.widths[inside]
        lengths = np.add.reduceat(fit.coef**2, firsts)
        weakest = inside[np.where(terms.droppable(model)[inside], lengths, np.inf).argmin()]
        return model & ~terms.only(weakest)

    def _swap(self, size: int, deadline: float) -> None:
        """Improve the best model of a size: add a few terms, and drop as many of the weakest."""
        count, most = 1, min(_MAX_SWAPPED, self.working.n_candidates - size)
        while count <= most and (best := self.leader(size)):
            model = best.model
            for move in [self._with_entries] * count + [self._without_weakest] * count:
                if time.time() >= deadline:
                    return
                model = move(model, self._fit_of(model))
            self._offer(model)
            count = 1 if (self.leader(size) or best).price < best.price else count + 1

    def _prove(self, sizes: list[int], watch: Watch) -> Proof:
        goal, is_stopped = self._goal, False
        if goal.prices is goal.row_prices:
            sizes = [size for size in sizes if not self._is_proven[size]]
        bounds = np.full(self.max_size + 1, np.inf)
        bounds[sizes] = self._lower[sizes]
        for size in sizes:
            if time.time() >= watch.deadline:
                break
            if is_stopped:  # a proof is out of reach, but a better model is not
                self._swap(size, watch.deadline)
            else:
                bounds[size], is_stopped = self._prove_size(size, watch)
                self._learn(size, bounds[size])
        is_open = bounds < np.inf
        bounds[is_open] = goal.prices(goal.loss(bounds[is_open]), self._fewest[is_open])
        reached = np.minimum(bounds, goal.unsettled)
        gap = gap_between(reached, goal.pool.limits)
        if not gap:
            return Proof()
        return Proof(gap, Doubt.UNCERTIFIED if goal.unsettled.min() == 0 else Doubt.TIME)

    def _prove_size(self, size: int, watch: Watch) -> tuple[float, bool]:
        """Return a bound on the models that are still open, and whether it is time to stop."""
        self._swap(size, watch.deadline)
        goal, tree = self._goal, SizeTree(self.working, self.ridge, size, self._lower[size])
        limits: Floats = np.empty(0)

        def gap() -> float:
            return max(1 - tree.bound / ceilings.max(), 0) if ceilings.max() > 0 else 0

        def is_hopeless() -> bool:
            return tree.branching > _HOPELESS_WORK and gap() > _HOPELESS_GAP

        while not tree.is_done:
            if not np.array_equal(limits, goal.pool.limits):
                limits, ceilings = goal.pool.limits.copy(), self._ceilings(size)
            model, work = tree.advance(ceilings, _SLICE)
            if model is not None:
                self._offer(model)
            if watch.is_over(work + _WORK_PER_FIT, gap, is_hopeless):
                return tree.bound, not tree.is_done
        return tree.bound, False

    def _ceilings(self, size: int) -> Floats:
        """Return them by the coefficients that the kernel counts, which is one for each slot."""
        goal = copy.copy(self._goal)  # of this size alone, since there may be thousands
        goal.pool = goal.pool._replace(limits=goal.pool.limits[size : size + 1])
        (ceilings,) = goal.ceilings(np.zeros(1), self._most_coefs + 1)
        return ceilings[(np.arange(len(ceilings)) - self._n_constant).clip(0)]

    def _learn(self, size: int, bound: float) -> None:
        """Keep what a search of one size has shown of the models outside the pool."""
        goal, ceilings = self._goal, self._ceilings(size)
        most = self._most_ranks[size]
        self._lower[size] = max(self._lower[size], min(bound, ceilings[most + self._n_constant]))
        last = goal.last_prices()[size]
        is_by_size = goal.prices is goal.row_prices
        if is_by_size and bound >= ceilings.max() and goal.unsettled[size] > 0:
            self._is_proven[size] = True
        elif self._lower[size] > 0:
            least = goal.row_prices(goal.loss(self._lower[size]), self._fewest[size])
            self._is_proven[size] |= reaches(least, last) and goal.unsettled[size] > 0


def _key_of(model: Mask) -> bytes:
    return model.nonzero()[0].tobytes()
