"""Proving goals with a ridge, size by size, on a working set."""

import time
from collections.abc import Iterable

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
        self._most_coefs = int(np.sort(ranks)[::-1][: self.max_size].sum()) + self.max_size + 1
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
        self._lower = np.zeros(
            len(sizes)
        )  # by size: a deviance that no model outside the pool beats
        self._is_proven = sizes <= self.terms.n_forced
        self._fits: dict[bytes, RidgeFit] = {}
        self._frontier = self.terms.forced
        self._widen(
            self._offer(self._frontier),
            max(_TERMS_PER_SLOT * min(self.max_size, _STAGE), _LEAST_WORKING_SET),
        )
        for model in working.known:
            self._offer(model)

    def prove_sizes(
        self, low: int, high: int, deadline: float, needed_size: int = 0, max_work: float = np.inf
    ) -> Proof:
        sizes = np.arange(self.max_size + 1)
        wanted = (sizes >= low) & (sizes <= high) & ~self._is_proven
        self._goal.aim_at_sizes(wanted)
        self._walk(min(max(high, needed_size), self.max_size), max(low, needed_size), deadline)
        return self._prove(wanted.nonzero()[0].tolist(), deadline)

    def prove_criterion(
        self, criterion: Criterion, bounds: Bounds, deadline: float
    ) -> tuple[Winner | None, Proof]:
        goal = self._goal
        by_coefs, by_size = criterion_penalties(criterion, bounds, self._most_coefs, self.max_size)
        goal.aim_at_criterion(criterion.prices(by_coefs), criterion.prices(by_size))
        self.warm_start(bounds.min_size, deadline)
        best = goal.winner.size if goal.winner else 0
        sizes = range(
            max(bounds.min_size, self.terms.n_forced + 1), min(bounds.max_size, self.max_size) + 1
        )
        proof = self._prove(
            sorted(sizes, key=lambda size: (size > best, abs(size - best))), deadline
        )
        return goal.winner, proof

    def warm_start(self, needed_size: int, deadline: float) -> None:
        """Walk on until the best model by any criterion is well behind."""
        while (size := int(self._frontier.sum())) < self.max_size:
            winner = self._goal.winner
            if size >= max(
                needed_size, winner.size + _ROWS_PAST_CHOICE if winner else self.max_size
            ):
                break
            self._walk(size + 1, needed_size, deadline)
            if self._frontier.sum() == size:
                break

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
        self.working.known = list(models)
        fits = self.working.whitened.in_user_units(models, list(map(self._offer, models)))
        proven &= fits.outcomes != Outcome.FAILED
        bounds = np.where(proven, fits.deviance, np.minimum(self._lower[sizes], fits.deviance))
        return ExactFits(fits, proven, bounds, sizes[:0])

    def plain_deviance(self, models: Mask) -> Floats:
        return np.array([self._offer(model).deviance for model in models])

    def _offer(self, model: Mask) -> RidgeFit:
        key = model.nonzero()[0].tobytes()
        fit = self._fits.pop(key, None) or self.working.fit(model, self.ridge)
        self._fits[key] = fit
        if len(self._fits) > 2 * self.max_size + 50:
            del self._fits[next(iter(self._fits))]
        self._goal.offer_one(model, int(self.working.whitened.ranks[model].sum()), fit.objective)
        size, unsettled = np.count_nonzero(model), self._goal.unsettled
        if not fit.has_converged and size < len(unsettled):
            unsettled[size] = 0
        return fit

    def _widen(self, fit: RidgeFit, count: int, *, must: bool = False) -> None:
        """Add the terms that pull hardest at a fit."""
        if self.working.is_outside.any():
            strengths = self.working.whitened.strengths(fit.score[None])
            self.working.add_strongest(strengths, count, must=must)

    def _walk(self, end: int, needed_size: int, deadline: float) -> None:
        """Add the term that pulls hardest, again and again."""
        while (size := np.count_nonzero(self._frontier)) < end:
            if size >= needed_size and time.time() >= deadline:
                return
            fit = self._offer(self._frontier)
            if size % _STAGE == _STAGE - 1:
                self._widen(fit, 4 * _STAGE)
            self._frontier = self._with_best_entry(self._frontier, fit)
            self._offer(self._frontier)

    def _with_best_entry(self, model: Mask, fit: RidgeFit) -> Mask:
        terms, working = self.terms, self.working
        is_addable = terms.addable(model) & terms.only(working.terms)
        if not is_addable.any():
            self._widen(fit, _LEAST_WORKING_SET, must=True)
            is_addable = terms.addable(model) & terms.only(working.terms)
        merits = working.strengths(fit.score) / np.maximum(working.whitened.ranks, 1)
        return model | terms.only(np.where(is_addable, merits, -1).argmax())

    def _swap(self, size: int, deadline: float) -> None:
        """Improve the best model of a size: add a few terms, and drop as many of the weakest."""
        terms, count = self.terms, 1
        while (
            count <= min(_MAX_SWAPPED, self.working.n_candidates - size) and time.time() < deadline
        ):
            best = self.leader(size)
            if best is None:
                return
            model = best.model
            for _ in range(count):
                model = self._with_best_entry(model, self._offer(model))
            for _ in range(count):
                inside = model.nonzero()[0]
                firsts = terms.widths[inside].cumsum() - terms.widths[inside]
                lengths = np.add.reduceat(self._offer(model).coef ** 2, firsts)
                weakest = inside[np.where(terms.droppable(model)[inside], lengths, np.inf).argmin()]
                model = model & ~terms.only(weakest)
            self._offer(model)
            count = 1 if (self.leader(size) or best).price < best.price else count + 1

    def _prove(self, sizes: Iterable[int], deadline: float) -> Proof:
        goal, is_stopped = self._goal, False
        reached = np.full(self.max_size + 1, np.inf)
        with Watch(goal, deadline, self.effort) as watch:
            for size in sizes:
                bound = self._lower[size]
                if self._is_proven[size] and goal.prices is goal.row_prices:
                    continue
                if is_stopped:  # a proof is out of reach, but a better model is not
                    self._swap(size, deadline)
                else:
                    bound, is_stopped = self._prove_size(size, watch)
                reached[size] = (
                    goal.prices(goal.loss(bound), self._fewest[size]) if bound < np.inf else np.inf
                )
                self._learn(size, bound)
        reached = np.minimum(reached, goal.unsettled)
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
        only = np.where(np.arange(self.max_size + 1) == size, 0, np.inf)
        ceilings = self._goal.ceilings(only, self._most_coefs + 1)[size]
        return ceilings[(np.arange(len(ceilings)) - self._n_constant).clip(0)]

    def _learn(self, size: int, bound: float) -> None:
        """Keep what a search of one size has shown of the models outside the pool."""
        goal, ceilings = self._goal, self._ceilings(size)
        most = int(np.sort(self.working.whitened.ranks)[::-1][:size].sum())
        self._lower[size] = max(self._lower[size], min(bound, ceilings[most + self._n_constant]))
        last = goal.last_prices()[size]
        is_by_size = goal.prices is goal.row_prices
        if is_by_size and bound >= ceilings.max() and goal.unsettled[size] > 0:
            self._is_proven[size] = True
        elif self._lower[size] > 0:
            least = goal.row_prices(goal.loss(self._lower[size]), self._fewest[size])
            self._is_proven[size] |= reaches(least, last) and goal.unsettled[size] > 0
