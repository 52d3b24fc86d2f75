"""Listing every model whose criterion is close to the best."""

import time
from typing import NamedTuple

import numpy as np

from ..._criteria._criterion import Criterion
from ..._limits import check_workspace
from ..._models._fits import Fits, Outcome
from ..._models._least_squares import LeastSquares
from ..._problem._design import Design
from ..._typing import Floats, Mask
from .._bounds import Bounds, Sizes
from .._search import Doubt, Found, Proof
from ._search import ExactOptions, ExactSearch

# A search that cannot finish does more for its list by looking near the best models.
_SHARE_FOR_NEIGHBOURS = 0.1
_SHARE_FOR_REFITS, _LEAST_SECONDS = 0.4, 0.4  # their standard errors take as long again
_BATCH = 8


class Rivals(NamedTuple):
    """The models within `delta` of the best, the best first."""

    fits: Fits
    differences: Floats  # of their criterion from the best
    proof: Proof
    has_overflowed: bool  # whether the limit on their number cut the list short


class RivalSearch(ExactSearch):
    """Keeps the close rivals of the model that it was last asked for by a criterion."""

    def __init__(
        self, design: Design, sizes: Sizes, options: ExactOptions, delta: float, max_models: int
    ) -> None:
        # One more than is wanted shows whether there are more.
        super().__init__(design, sizes, options._replace(n_winners=max_models + 1))
        self.delta, self.max_models = delta, max_models
        self._last_deadline = self.deadline
        if options.seconds < np.inf:
            self.deadline -= _SHARE_FOR_NEIGHBOURS * options.seconds

    def best_by(self, criterion: Criterion, bounds: Bounds) -> Found:
        winner, proof = self._prover.prove_rivals(criterion, bounds, self.delta, self.deadline)
        self._note(proof)
        return self._answer(criterion, bounds, winner)

    def rivals(self, criterion: Criterion, found: Found) -> Rivals:
        """Refit the list, given the answer to the last question."""
        rivals, is_crowded = self._list(criterion, found)
        while is_crowded and self._proof.doubt in (None, Doubt.CAP):
            # Models that are not listed took seats, and may have kept out some that belong.
            self.options = self.options._replace(n_winners=2 * self.options.n_winners)
            del self._prover
            self._proof = Proof()
            found = self.best_by(criterion, found.bounds)
            if self._proof.doubt == Doubt.TIME:
                return rivals._replace(proof=self._proof)
            rivals, is_crowded = self._list(criterion, found)
        return rivals

    def _list(self, criterion: Criterion, found: Found) -> tuple[Rivals, bool]:
        """Also say whether the seats ran out before the list was seen to be too long."""
        prover = self._prover
        if self._proof.doubt == Doubt.TIME:
            prover.visit_neighbours(self._last_deadline)
        models, prices = prover.winners()
        if not len(models):  # the criterion is infinite for all
            raise ValueError(
                f"criterion={criterion.name!r} is not defined for any allowed model with only "
                f"n_samples = {self.design.n_obs:g}."
            )
        self._check_memory(models)
        fits = self._refit(models)
        if not prover.bears_out(fits, prices[: len(fits)]):
            self._note(Proof(doubt=Doubt.NEAR_DEPENDENCE))

        scores = criterion.score(fits.deviance, fits.n_coefs, fits.sizes)
        rows = self._sound(fits).nonzero()[0]
        best, tie = scores[rows].min(), criterion.tolerance(scores.min())
        if best > scores.min() + tie:  # the margin was measured from a model that is not listed
            self._note(Proof(doubt=Doubt.PADDING))
        rows = rows[scores[rows] <= best + self.delta + tie]
        has_overflowed, rows = len(rows) > self.max_models, rows[: self.max_models]
        if self._is_capped(found.bounds):
            self._note(Proof(doubt=Doubt.CAP))
        rivals = Rivals(fits.take(rows), scores[rows] - best, self._proof, has_overflowed)
        return rivals, len(models) >= self.options.n_winners and not has_overflowed

    def _refit(self, models: Mask) -> Fits:
        """Fit the models in order, for as long as the time limit allows."""
        if self.model.has_updates:
            return self.model.fit_all(models)
        deadline = time.time() + max(_SHARE_FOR_REFITS * self.options.seconds, _LEAST_SECONDS)
        batches = []
        for start in range(0, len(models), _BATCH):
            if time.time() >= deadline:
                self._note(Proof(doubt=Doubt.TIME))
                break
            batches.append(self.model.fit_all(models[start : start + _BATCH]))
        return Fits.stacked(batches)

    def _check_memory(self, models: Mask) -> None:
        n_columns = int(self.design.terms.widths[models.any(axis=0)].sum())
        check_workspace(
            len(models) * n_columns * self.sample.n_predictors,
            f"Fitting {len(models):,} models",
            "Lower delta or max_models.",
        )

    def _sound(self, fits: Fits) -> Mask:
        """Mark the models to list. If there are none, the first stands, and has no proof."""
        has_failed = fits.outcomes == Outcome.FAILED
        if has_failed.any():
            self._note(Proof(doubt=Doubt.UNCERTIFIED))
        is_sound = ~(has_failed | self._are_padded(fits))
        if not is_sound.any():
            self._note(Proof(doubt=Doubt.PADDING))
            is_sound[0] = True
        return is_sound

    def _are_padded(self, fits: Fits) -> Mask:
        """Mark the models that could lose a term at no cost. They would count a fit twice."""
        terms, squares = self.design.terms, self.design.squares
        is_padded = np.zeros(len(fits), dtype=bool)
        if squares.rank == len(terms.columns):
            return is_padded
        ranks = LeastSquares(squares)
        for row in np.flatnonzero(fits.n_coefs < fits.models @ terms.widths):
            ranks.move_to(fits.models[row])
            exits = terms.droppable(fits.models[row]).nonzero()[0]
            is_padded[row] = (ranks.outlook(exits).n_coefs == ranks.n_coefs).any()
        return is_padded

    def _is_capped(self, bounds: Bounds) -> bool:
        """Whether a cap on the coefficients, for few rows, rules out a model of an allowed size."""
        terms = self.design.terms
        widest = np.sort(terms.widths[~terms.forced])[::-1][: bounds.max_size - terms.n_forced]
        most = min(terms.widths[terms.forced].sum() + widest.sum(), self.design.squares.rank)
        return bool(most > bounds.max_coefs)
