"""Proving goals one after another, and keeping the best models and the bounds that they yield."""

import time
from typing import NamedTuple

import numpy as np

from ..._criteria._criterion import Criterion, Prices
from ..._lazy import cached_property
from ..._models import model_maker
from ..._models._fits import Fits, Outcome
from ..._models._model import Model
from ..._problem._design import Design
from ..._problem._squares import Squares
from ..._tolerances import EXACT_FIT_SLACK, MODEL_TIE, REFIT_SLACK
from ..._typing import Floats, Ints, Mask
from .._bounds import Bounds
from .._search import Doubt, Proof
from ..stepwise._lookout import Lookout
from ._branching import BY_SIZE
from ._effort import Effort
from ._explorer import FEW_TERMS, Explorer, gap_between
from ._goal import NO_MARGIN, Goal, Kept, Winner
from ._node import Node


class ExactFits(NamedTuple):
    fits: Fits
    proven: Mask
    lower_bounds: Floats
    # Sizes whose row's refit is worse than the search found, which may have hidden better models.
    misled: Ints


class Prover:
    """The exact search of one design. `ranking`, or else deviance, orders a size's models."""

    def __init__(
        self,
        design: Design,
        max_size: int,
        ranking: Criterion | None,
        effort: Effort,
    ) -> None:
        self.design, self.terms, self.squares = design, design.terms, design.squares
        self.max_size = min(max_size, largest_size(self.squares))
        # Larger models cannot be fitted, but under near dependence they may stand against a proof.
        self._top = self.max_size
        if self.squares.reduced.is_blurred:
            self._top = min(max_size, largest_size(self._sharp_squares))
        # A bound prices a model as if each term added a column, even past the rank.
        reduced = self.squares.reduced
        most_columns = len(self.terms.columns) if reduced.is_blurred else reduced.max_rank
        self._most_coefs = most_columns + self._top + 1
        self._is_ranked = ranking is not None
        prices = Prices.free(self._most_coefs + 1)
        if ranking is not None:
            prices = ranking.ranking_prices(self._most_coefs)
        self._goal = Goal(design, self._top, effort.n_best, prices, effort.n_winners)
        self._explorer = Explorer(model_maker(design), self._goal, effort)
        # By size: a price in the ranking that no model outside the pool beats.
        self._lower = np.full(self._top + 1, prices(self._goal.pool.floor, 0))

    @property
    def model(self) -> Model:
        return self._explorer.model

    def prove_sizes(
        self, low: int, high: int, deadline: float, needed_size: int = 0, max_work: float = np.inf
    ) -> Proof:
        """Find the best models of each size from `low` to `high`.

        However early the deadline, there are then models up to `low` and `needed_size`.
        """
        goal, wanted = self._goal, ~self._are_proven()
        wanted[: max(low, self.terms.n_forced)] = wanted[min(high, self.max_size) + 1 :] = False
        if not np.count_nonzero(wanted):
            return Proof()
        goal.aim_at_sizes(wanted)
        self._explorer.guide = None
        goal.wants_redundant_terms = self._may_rank_padded_models
        bounds = np.where(wanted, self._lower, np.inf)
        reached, proof = self._run(
            bounds, min(max(low, needed_size), self.max_size), deadline, max_work
        )
        np.maximum(self._lower, reached, out=self._lower, where=wanted)
        return proof

    def prove_criterion(
        self, criterion: Criterion, bounds: Bounds, deadline: float
    ) -> tuple[Winner | None, Proof]:
        """Find the best model by a criterion, which must be the ranking if there is one."""
        if self._are_rows_enough(bounds):
            return None, Proof()
        goal, penalty = self._goal, self._penalties(criterion, bounds)[1]
        self._explorer.guide = criterion, bounds
        proof = self._prove_penalty(criterion, penalty, bounds, deadline)
        if goal.leader(bounds.min_size) is None:
            self.warm_start(bounds.min_size, deadline)
        winner = goal.winner
        if winner is None:
            return None, proof

        # Terms that add no rank are no candidates, but could earn a lower size penalty.
        padded = self._padded(criterion, penalty, bounds)
        if proof.doubt is None and (padded < penalty).any():
            rival = self._prove_penalty(criterion, padded, bounds, deadline)
            if rival.doubt or (goal.winner or winner).price < winner.price * (1 - MODEL_TIE):
                proof = Proof(doubt=Doubt.PADDING)
        return winner, proof

    def prove_rivals(
        self, criterion: Criterion, bounds: Bounds, delta: float, deadline: float
    ) -> tuple[Winner | None, Proof]:
        """Find the best model by a criterion, and as many within `delta` as the pool holds."""
        goal, margin = self._goal, NO_MARGIN
        self._explorer.guide = criterion, bounds
        if delta < np.inf:
            scale, shift = criterion.prices(np.array([delta], dtype=np.float64))
            margin = float(scale[0]), float(shift[0])
        prices = criterion.prices(self._penalties(criterion, bounds)[0])
        size_prices = criterion.prices(self._penalties(criterion, bounds)[1])
        goal.aim_at_criterion(prices, size_prices, margin)
        goal.wants_redundant_terms = False
        # What is proven of a size says nothing of its runners-up, so no bound is shared.
        least = prices(goal.pool.floor, self._coefs_by_size[0])
        _, proof = self._run(least, bounds.min_size, deadline)
        if goal.leader(bounds.min_size) is None:
            self.warm_start(bounds.min_size, deadline)
        if proof.doubt is None and self.squares.reduced.is_blurred:
            proof = Proof(doubt=Doubt.NEAR_DEPENDENCE)  # only the best is checked against rounding
        return goal.winner, proof

    def winners(self) -> Kept:
        return self._goal.winners()

    def walk_forward(self, deadline: float, lookout: Lookout) -> None:
        self._explorer.walk_forward(deadline, lookout)

    def visit_neighbours(self, deadline: float) -> None:
        self._explorer.visit_neighbours(deadline)

    def leader(self, size: int) -> Winner | None:
        return self._goal.leader(size)

    def fill_sizes(self, start: Mask, reach: int, deadline: float) -> None:
        self._explorer.walk_outwards(start, reach, deadline)

    @property
    def work(self) -> int:
        return self._explorer.work

    def has_proven(self, bounds: Bounds) -> bool:
        return bool(
            self._are_proven()[bounds.min_size : min(bounds.max_size, self.max_size) + 1].all()
        )

    def warm_start(self, needed_size: int, deadline: float) -> None:
        self._explorer.warm_start(needed_size, deadline)

    def result(self, winner: Winner | None = None) -> ExactFits:
        """Refit the best models, by size. A winner that does not lead its size takes that row."""
        goal, terms = self._goal, self.terms
        models, prices = goal.best_of_each_size()
        sizes = models.sum(axis=1)
        lower = self._lower[sizes]
        proven = reaches(lower, prices) | (sizes == terms.n_forced) | (sizes == len(terms))
        if winner is not None and (goal.leader(winner.size) or winner).n_coefs != winner.n_coefs:
            row = sizes.searchsorted(winner.size)
            models[row], proven[row] = winner.model, False
            prices[row] = goal.row_prices(winner.loss, winner.n_coefs)

        fits = self._refit(models)
        misled = sizes[:0]
        if not (self.model.has_updates and self.squares.reduced.gram is not None):
            has_rivals = (sizes > terms.n_forced) & (sizes < len(terms))
            misled = sizes[has_rivals & ~self._are_confirmed(fits, prices)]
            proven &= ~np.isin(sizes, misled) & (fits.outcomes != Outcome.FAILED)
        bounds = fits.deviance.copy()
        if np.count_nonzero(proven) < len(proven):
            least = goal.row_prices.undo(lower[~proven], fits.n_coefs[~proven])
            bounds[~proven] = goal.deviance(least, bounds[~proven])
            if not (self._is_ranked or self.squares.reduced.is_blurred):
                is_full = (fits.n_coefs == self.squares.rank) & (fits.outcomes != Outcome.FAILED)
                bounds = bounds.clip(min=fits.deviance[is_full].max(initial=0))
        rank = self.squares.rank
        if rank == len(terms.columns) or (terms.are_plain and self.max_size <= rank):
            return ExactFits(fits, proven, bounds, misled)
        is_leader = np.diff(sizes, prepend=-1) > 0
        rows = (sizes <= self._last_useful_size(fits, is_leader, winner)).nonzero()[0]
        return ExactFits(fits.take(rows), proven[rows], bounds[rows], misled)

    def bears_out(self, fits: Fits, prices: Floats) -> bool:
        """Whether the refits of some winners confirm their prices by the criterion."""
        goal = self._goal
        refitted = goal.prices(goal.loss(self._least_deviance(fits)), fits.n_coefs)
        refitted = Prices(*goal.pool.size_prices)(refitted, fits.sizes)
        return bool((refitted <= prices * (1 + MODEL_TIE)).all())

    def _refit(self, models: Mask) -> Fits:
        """Each fit is an update of the last, so many are taken in the order of a Gray code."""
        if self._goal.n_best == 1:
            return self.model.fit_all(models)
        codes = np.packbits(np.logical_xor.accumulate(models, axis=1), axis=1)
        order = np.lexsort(codes.T[::-1])
        return self.model.fit_all(models[order]).take(order.argsort())

    def _least_deviance(self, fits: Fits) -> Floats:
        """Return the least that the search may have found for some refits, without being misled."""
        # Rounding goes with the deviance and, near an exact fit, with its square root.
        noise = fits.deviance + 100 * np.sqrt(fits.deviance.clip(0)) * np.sqrt(self.design.floor)
        return fits.deviance - REFIT_SLACK * noise

    def _are_confirmed(self, fits: Fits, prices: Floats) -> Mask:
        """Mark the refits that bear out the prices that the search found by its own route."""
        goal = self._goal
        refitted = goal.row_prices(goal.loss(self._least_deviance(fits)), fits.n_coefs)
        return refitted <= prices * (1 + MODEL_TIE)

    def _last_useful_size(self, fits: Fits, is_leader: Mask, winner: Winner | None) -> int:
        """Once the best models span every column, larger ones only add redundant terms."""
        sizes, is_full = fits.sizes[is_leader], fits.n_coefs[is_leader] == self.squares.rank
        if self._is_ranked:  # narrow terms may still beat a wide one that spans them
            is_full &= sizes > sizes[~is_full].max(initial=-1)
        last = sizes[is_full].min(initial=sizes[-1])
        return int(max(last, 0 if winner is None else winner.size))

    @property
    def _may_rank_padded_models(self) -> bool:
        """A term that adds nothing can help a model under a penalty, or make it a runner-up."""
        has_runners_up = self._goal.n_best > 1 and not self.terms.are_plain
        return (self._is_ranked or has_runners_up) and self.squares.has_dependence

    def _are_rows_enough(self, bounds: Bounds) -> bool:
        """Whether the best model by any criterion is among the best of each size, all proven."""
        terms = self.terms
        is_uncapped = terms.are_columns or bounds.max_coefs >= len(terms.columns)
        is_regular = (
            self.squares.reduced.gram is not None
            and self.squares.rank == len(terms.columns)
            and is_uncapped
        )
        return is_regular and self.has_proven(bounds)

    def _are_proven(self) -> Mask:
        return reaches(self._lower, self._goal.last_prices())

    def _penalties(self, criterion: Criterion, bounds: Bounds) -> tuple[Floats, Floats]:
        return criterion_penalties(criterion, bounds, self._most_coefs, self._top)

    def _prove_penalty(
        self, criterion: Criterion, size_penalty: Floats, bounds: Bounds, deadline: float
    ) -> Proof:
        goal, penalty = self._goal, self._penalties(criterion, bounds)[0]
        prices = criterion.prices(penalty)
        goal.aim_at_criterion(prices, criterion.prices(size_penalty))
        wanted_penalty = size_penalty[self.terms.n_forced : bounds.max_size + 1]
        is_rising = (wanted_penalty[1:] >= wanted_penalty[:-1]).all()
        goal.wants_redundant_terms = self._may_rank_padded_models and not is_rising

        # Where the criterion orders a size's models as the ranking does, they share their bounds.
        fewest, most = self._coefs_by_size
        agrees = penalty[most] < np.inf if self._is_ranked else fewest == most
        known = self._lower if self._is_ranked else prices(self._lower, fewest)
        known = np.maximum(known, prices(goal.pool.floor, fewest))
        reached, proof = self._run(
            np.where(agrees & self._are_proven(), np.inf, known), bounds.min_size, deadline
        )
        if self._may_rank_padded_models and not goal.wants_redundant_terms:
            start = self.terms.n_forced  # a padded model costs what its useful terms do
            reached[start:] = np.minimum.accumulate(reached[start:])
        with np.errstate(invalid="ignore"):  # a size that is barred tells nothing
            learnt = reached if self._is_ranked else prices.undo(reached, most)
        self._lower[agrees] = np.fmax(self._lower, learnt)[agrees]
        return proof

    @cached_property
    def _sharp_squares(self) -> Squares:
        return self.squares.sharpened()

    @cached_property
    def _coefs_by_size(self) -> tuple[Ints, Ints]:
        """The fewest and the most coefficients that a candidate of each size can have."""
        terms, squares = self.terms, self.squares
        self.model.move_to(terms.forced)
        usable = np.bincount(terms.term_of_column, squares.reduced.scaling.varies[:-1]).astype(int)
        widths = np.sort(usable[~terms.forced])
        if terms.are_plain:
            widths = np.ones_like(widths)
        n_more = (np.arange(self._top + 1) - terms.n_forced).clip(0)
        fewest, most = (np.append(0, order.cumsum())[n_more] for order in (widths, widths[::-1]))
        if squares.has_dependence and not terms.are_plain:
            fewest = np.zeros_like(fewest)
        base = self.model.n_coefs
        return np.minimum(base + fewest, squares.rank), np.minimum(base + most, squares.rank)

    def _padded(self, criterion: Criterion, penalty: Floats, bounds: Bounds) -> Floats:
        """Return, by size, the least penalty that padding with redundant terms could give."""
        terms, squares = self.terms, self.squares
        n_spare = len(terms) - squares.rank
        if self._is_ranked or not terms.are_columns:
            n_constant = len(terms) - terms.owning(squares.reduced.scaling.varies[:-1]).sum()
            n_unsearched = 0 if squares.is_saturated else len(terms) - largest_size(squares)
            n_spare = max(n_constant, n_unsearched)
            n_spare = n_spare if self._is_ranked else len(terms.columns) - squares.rank
        if n_spare <= 0:
            return penalty
        # On wide data, sizes past the cap on coefficients are not compared at all.
        top = min(bounds.max_size, self.max_size if squares.is_saturated else len(terms))
        sizes = np.arange(len(penalty))
        # The penalty is concave, so over a range of sizes it is least at one end.
        ends = np.maximum(sizes, bounds.min_size), np.minimum(sizes + n_spare, top)
        least = np.minimum(criterion.size_penalty(ends[0]), criterion.size_penalty(ends[1]))
        return np.where((ends[0] <= ends[1]) & (sizes >= terms.n_forced), least, penalty)

    def _run(
        self, bounds: Floats, needed_size: int, deadline: float, max_work: float = np.inf
    ) -> tuple[Floats, Proof]:
        """Search for the current goal. Return the bounds that it reached, and what they prove."""
        goal = self._goal
        if not np.count_nonzero(bounds < goal.pool.limits):
            return goal.pool.limits.copy(), Proof()
        reached = self._explorer.explore(self._roots(bounds), needed_size, deadline, max_work)
        doubt = Doubt.UNCERTIFIED if np.count_nonzero(goal.unsettled < goal.pool.limits) else None
        if self.squares.reduced.is_blurred:
            reached = np.minimum(reached, self._run_sharp(bounds, deadline, max_work))
            doubt = doubt or Doubt.NEAR_DEPENDENCE
        gap = gap_between(reached, goal.pool.limits)
        if gap and (doubt is None or time.time() >= deadline):
            doubt = Doubt.TIME
        return np.minimum(reached, goal.pool.limits), Proof(gap, doubt if gap else None)

    def _run_sharp(self, bounds: Floats, deadline: float, max_work: float) -> Floats:
        """Search again with only exact relations counting as dependence, for bounds that hold.

        Whether a column that is nearly dependent counts turns on the order in which it enters.
        """
        goal, probe = self._goal, self._goal.copy()
        make_model = model_maker(self.design, self._sharp_squares)
        reached = Explorer(
            make_model, probe, Effort(may_give_up=self._explorer.effort.may_give_up)
        ).explore(self._roots(bounds), 0, deadline, max_work)
        for terms in probe.every_model():
            if terms.sum() > self.max_size:
                continue
            self.model.move_to(self.terms.forced)
            self.model.move_to(terms)
            if (
                not self.terms.are_plain
                or self.model.n_coefs >= self._coefs_by_size[1][terms.sum()]
            ):
                goal.offer_one(terms, self.model.n_coefs, self.model.deviance)
        return reached * (1 + REFIT_SLACK)

    def _roots(self, bounds: Floats) -> list[Node]:
        goal, forced = self._goal, self.terms.forced
        # A search that may not finish takes the small sizes first, so that it proves those.
        is_hard = len(self.terms) > 2 * FEW_TERMS and len(bounds) > 16 and goal.pool.aim == BY_SIZE
        if not (is_hard or self.squares.is_saturated):
            return [Node(forced.copy(), ~forced, bounds)]
        stages = np.arange(len(bounds)) - self.terms.n_forced
        if self.squares.is_saturated:  # each size costs far more than the last
            stages = stages.clip(min=2)
        else:
            stages = np.digitize(stages, [4, 7, 11])
        live = np.unique(stages[bounds < goal.pool.limits])[::-1]
        return [
            Node(forced.copy(), ~forced, np.where(stages == stage, bounds, np.inf))
            for stage in live
        ]


def criterion_penalties(
    criterion: Criterion, bounds: Bounds, most_coefs: int, top_size: int
) -> tuple[Floats, Floats]:
    """Return the penalties by coefficients and by size. They are infinite out of bounds."""
    n_coefs = np.arange(most_coefs + 1)
    by_size = criterion.size_penalty(np.arange(top_size + 1))
    by_size[: bounds.min_size] = by_size[bounds.max_size + 1 :] = np.inf
    return np.where(n_coefs <= bounds.max_coefs, criterion.coef_penalty(n_coefs), np.inf), by_size


def largest_size(squares: Squares) -> int:
    """Return the most terms that a model can have without a redundant one."""
    terms, rank = squares.terms, squares.rank
    if rank == len(terms.columns):
        return len(terms)
    n_exempt = terms.n_forced + len(set(terms.parents))  # these may be in without adding rank
    is_useful = terms.owning(squares.reduced.scaling.varies[:-1]) | terms.forced
    return min(int(terms.with_parents(is_useful).sum()), rank + n_exempt)


def reaches(lower: Floats, prices: Floats) -> Mask:
    return lower >= prices * (1 - 2 * EXACT_FIT_SLACK)
