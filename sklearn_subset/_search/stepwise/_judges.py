"""Judges that pick a walk's moves from the fit alone: by price, by a criterion, or by a test."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._criteria._criterion import Criterion
from ..._criteria._sample import Sample
from ..._criteria._significance import log_p_value
from ..._models._model import Model, Outlook
from ..._tolerances import MOVE_TIE
from ..._typing import Floats, Ints, Mask

OPTIMISM = 2.2  # a move gains at most about twice its score test, as when it separates rows


class ByDeviance:
    """Picks the move that leaves the least deviance. It never stops a walk early."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @property
    def fits_exactly(self) -> bool:
        return self.model.deviance <= self.model.floor

    def move_to(self, terms: Mask) -> int:
        self.model.move_to(terms)
        return self.model.n_coefs

    def pick(self, moves: Ints, max_coefs: float, *, must_improve: bool) -> int | None:
        if not len(moves):
            return None
        model = self.model
        moves, (deviance, n_coefs) = useful_moves(
            model, self._shortlist(moves, max_coefs, must_improve), max_coefs
        )
        leaving, deviance = model.terms[moves], np.maximum(deviance, model.floor)
        scores = self._score(deviance, n_coefs, leaving)
        thresholds = self._thresholds(leaving) if must_improve else np.inf
        # Without exact outlooks the scores are bounds: fit the best until a fitted one leads.
        is_known = np.full(len(moves), model.has_updates)
        while True:
            passing = (scores <= thresholds).nonzero()[0]
            if not len(passing):
                return None
            best = passing[scores[passing].argmin()]
            least = deviance[best]
            is_tied = deviance <= least + MOVE_TIE * np.sqrt(max(model.deviance, least)) * np.sqrt(
                least
            )
            tied = (is_tied & (n_coefs == n_coefs[best]) & (leaving == leaving[best])).nonzero()[0]
            first = tied[-1] if leaving[best] else tied[0]  # either way the earlier term stays
            if is_known[best] and is_known[first]:
                return int(moves[first])
            i = first if is_known[best] else best
            deviance[i], is_known[i] = max(model.try_move(moves[i]).deviance, model.floor), True
            scores[[i]] = self._score(deviance[[i]], n_coefs[[i]], leaving[[i]])

    def _shortlist(self, moves: Ints, max_coefs: float, must_improve: bool) -> Ints:
        """Leave out the entries that would not win even with `OPTIMISM` times their estimate."""
        model = self.model
        if (gains := model.estimate_gains(moves)) is None:
            return moves
        n_coefs = model.n_coefs + model.squares.terms.widths[moves]
        is_rated = (gains > 0) & (n_coefs <= max_coefs)
        if not is_rated.any():
            return moves
        leaving, is_kept = model.terms[moves[is_rated]], np.isnan(gains)
        moves_rated, gains, n_coefs = moves[is_rated], gains[is_rated], n_coefs[is_rated]
        likely, hoped = (
            self._score(np.maximum(model.deviance - gain, model.floor), n_coefs, leaving)
            for gain in (gains, OPTIMISM * gains)
        )
        limits = self._thresholds(leaving) if must_improve else np.inf
        is_hopeful, first = hoped <= limits, [likely.argmin()]
        if is_hopeful.any():  # an estimate may be too high as well, so the one to beat is fitted
            deviance = max(model.try_move(moves_rated[first[0]]).deviance, model.floor)
            is_hopeful &= hoped <= self._score(np.array([deviance]), n_coefs[first], leaving[first])
            is_hopeful[first] = True
        is_kept[is_rated] = is_hopeful
        return moves[is_kept]

    def _score(self, deviance: Floats, n_coefs: Ints, leaving: Mask) -> Floats:
        """Score moves. Lower is better, and more deviance never scores lower."""
        return deviance.copy()

    def _thresholds(self, leaving: Mask) -> Floats:
        """Return the highest score at which each move is an improvement."""
        return np.full(len(leaving), np.inf)


class ByPrice(ByDeviance):
    """Picks the move that is best after a penalty on its coefficients. It never stops early."""

    def __init__(self, model: Model, price: Callable[[Floats, Ints], Floats]) -> None:
        super().__init__(model)
        self._price = price

    def _score(self, deviance: Floats, n_coefs: Ints, leaving: Mask) -> Floats:
        return self._price(deviance, n_coefs)


class ByCriterion(ByDeviance):
    """Picks the move that lowers a criterion most. A term may leave on a tie."""

    def __init__(self, model: Model, criterion: Criterion) -> None:
        super().__init__(model)
        self.criterion = criterion

    def _score(self, deviance: Floats, n_coefs: Ints, leaving: Mask) -> Floats:
        sizes = np.count_nonzero(self.model.terms) + np.where(leaving, -1, 1)
        return self.criterion.score(deviance, n_coefs, sizes)

    def _thresholds(self, leaving: Mask) -> Floats:
        model = self.model
        now: Any = model.deviance, model.n_coefs, np.count_nonzero(model.terms)
        return score_to_beat(self.criterion, self.criterion.score(*now), leaving)


def score_to_beat(criterion: Criterion, score: Floats, leaving: Mask | bool) -> Floats:
    return score + np.where(leaving, 0.5, -1) * criterion.tolerance(score)


class ByPValue(ByDeviance):
    """Removes the least significant term if it can, and else adds the most significant one."""

    def __init__(self, model: Model, sample: Sample, p_enter: float, p_remove: float) -> None:
        super().__init__(model)
        sample.require_n_obs()
        self.sample, self.p_enter, self.p_remove = sample, p_enter, p_remove

    def pick(self, moves: Ints, max_coefs: float, *, must_improve: bool) -> int | None:
        leaving = self.model.terms[moves]
        move = super().pick(moves[leaving], max_coefs, must_improve=must_improve)
        if move is None:
            move = super().pick(moves[~leaving], max_coefs, must_improve=must_improve)
        return move

    def _score(self, deviance: Floats, n_coefs: Ints, leaving: Mask) -> Floats:
        now = np.array(self.model.deviance), np.array(self.model.n_coefs)
        log_p = log_p_of_move(self.sample, now, (deviance, n_coefs), leaving)
        return np.where(leaving, -log_p, log_p)

    def _thresholds(self, leaving: Mask) -> Floats:
        with np.errstate(divide="ignore"):
            limits = np.where(leaving, -np.log(self.p_remove), np.log(self.p_enter))
        return np.nextafter(limits, -np.inf)


def log_p_of_move(
    sample: Sample, before: tuple[Floats, Ints], after: tuple[Floats, Ints], leaving: Mask
) -> Floats:
    """Test moves, given the deviance and the number of coefficients on both sides of each."""
    smaller, larger = np.where(leaving, after[0], before[0]), np.where(leaving, before[0], after[0])
    extra, n_coefs = np.abs(after[1] - before[1]), np.maximum(after[1], before[1])
    return log_p_value(sample, smaller, larger, extra, n_coefs)


def useful_moves(model: Model, moves: Ints, max_coefs: float) -> tuple[Ints, Outlook]:
    """Leave out entries past `max_coefs`, and those that add no rank and are no term's parent."""
    outlook, terms = model.outlook(moves), model.squares.terms
    helps = outlook.n_coefs > model.n_coefs
    if terms.have_hierarchy:
        helps |= terms.only(terms.parents)[moves]
    useful = model.terms[moves] | (helps & (outlook.n_coefs <= max_coefs))
    return moves[useful], Outlook(outlook.deviance[useful], outlook.n_coefs[useful])
