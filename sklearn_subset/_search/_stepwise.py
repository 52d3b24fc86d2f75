"""Stepwise search: one walk, and the judges that pick its moves."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._criteria import Criterion, Sample
from .._data._design import Design
from .._data._terms import Terms
from .._fits import Fits
from .._significance import log_p_value
from .._typing import Floats, Ints, Mask
from ._least_squares import LeastSquares
from ._model import Model, Outlook, toggled
from ._updates import TIE

_STRIDE = 16  # moves between looks at the criterion


class Bounds(NamedTuple):
    """The models that may be chosen."""

    min_size: int
    max_size: int
    max_coefs: float = math.inf


class Judge(Protocol):
    """Follows a walk, and picks its moves."""

    def move_to(self, terms: Mask) -> int:
        """Make `terms` the current model, and return its number of coefficients."""

    def pick(self, moves: Ints, max_coefs: float, *, must_improve: bool) -> int | None:
        """Return the best move or, if none will do, None."""


def walk(
    terms: Terms,
    judge: Judge,
    start: Mask,
    direction: str,
    bounds: Bounds,
    *,
    stop_early: bool = False,
    held: Mask | None = None,
) -> Iterator[Mask]:
    """Yield `start` and the model after each move. The `held` terms do not move."""
    model, seen = start, set()
    may_add, may_drop = direction != "backward", direction != "forward"
    while model.tobytes() not in seen:  # p-values alone could lead round in a circle
        if direction == "both":
            seen.add(model.tobytes())
        n_coefs, size = judge.move_to(model), np.count_nonzero(model)
        yield model
        too_small = size < bounds.min_size
        too_large = size > bounds.max_size or (
            n_coefs > bounds.max_coefs and size > bounds.min_size
        )
        movable = np.zeros(len(terms), dtype=bool)
        if may_add and size < bounds.max_size and not too_large:
            movable |= terms.addable(model)
        if may_drop and size > bounds.min_size:
            movable |= terms.droppable(model)
        move = judge.pick(
            (movable if held is None else movable & ~held).nonzero()[0],
            math.inf if too_small else bounds.max_coefs,
            must_improve=stop_early and not (too_small or too_large),
        )
        if move is None:
            return
        model = toggled(model, move)


class ByDeviance:
    """Picks the move that leaves the least deviance. It never stops a walk early."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def move_to(self, terms: Mask) -> int:
        self.model.move_to(terms)
        return self.model.n_coefs

    def pick(self, moves: Ints, max_coefs: float, *, must_improve: bool) -> int | None:
        moves, (deviance, n_coefs) = useful_moves(self.model, moves, max_coefs)
        if not len(moves):
            return None
        model, leaving = self.model, self.model.terms[moves]
        deviance = np.maximum(deviance, model.design.floor)
        scores = self._score(deviance, n_coefs, leaving)
        thresholds = self._thresholds(leaving) if must_improve else np.inf
        # A GLM's scores are only bounds: fit the most promising move until a fitted one leads.
        is_known = np.full(len(moves), model.design.is_least_squares)
        while True:
            passing = (scores <= thresholds).nonzero()[0]
            if not len(passing):
                return None
            best = passing[scores[passing].argmin()]
            tied = deviance <= deviance[best] + TIE * max(model.deviance, deviance[best])
            tied = (tied & (n_coefs == n_coefs[best]) & (leaving == leaving[best])).nonzero()[0]
            if is_known[tied].all():
                return int(moves[tied[-1] if leaving[best] else tied[0]])
            i = tied[~is_known[tied]][0]
            deviance[i], is_known[i] = max(model.deviance_after(moves[i]), model.design.floor), True
            scores[[i]] = self._score(deviance[[i]], n_coefs[[i]], leaving[[i]])

    def _score(self, deviance: Floats, n_coefs: Ints, leaving: Mask) -> Floats:
        """Score moves. Lower is better, and more deviance never scores lower."""
        return deviance.copy()

    def _thresholds(self, leaving: Mask) -> Floats:
        """Return the highest score at which each move is an improvement."""
        return np.full(len(leaving), np.inf)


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
        return _score_to_beat(self.criterion, self.criterion.score(*now), leaving)


def _score_to_beat(criterion: Criterion, score: Floats, leaving: Mask | bool) -> Floats:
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
        return np.where(leaving, -1, 1) * log_p_of_move(
            self.sample, now, (deviance, n_coefs), leaving
        )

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
    outlook, terms = model.outlook(moves), model.design.terms
    helps = outlook.n_coefs > model.n_coefs
    if terms.have_hierarchy:
        helps |= terms.only(terms.parents)[moves]
    useful = model.terms[moves] | (helps & (outlook.n_coefs <= max_coefs))
    return moves[useful], Outlook(outlook.deviance[useful], outlook.n_coefs[useful])


def without_redundant_terms(design: Design, model: Mask) -> Mask:
    """Remove terms that add nothing to the earlier ones, unless they are forced or needed."""
    terms, counts = design.terms, design.reduced.scaling.varies[:-1]
    if design.reduced.gram is None:
        ranks = LeastSquares(design)
        ranks.move_to(model)
        counts = ranks.state.active
    adds_rank = model & terms.only(terms.term_of_column[counts])
    return terms.with_parents(adds_rank | terms.forced)


def whole_path(model: Model, start: Mask, direction: str, bounds: Bounds) -> Fits:
    """Walk by deviance to the far end of `bounds`, and return the fits in the order visited."""
    terms, forward = model.design.terms, direction == "forward"
    if not (isinstance(model, LeastSquares) and terms.are_plain):
        models = walk(terms, ByDeviance(model), start, direction, bounds)
        return fit_walk(model, list(models))
    model.move_to(start)
    size = int(np.count_nonzero(start))
    end = bounds.min_size
    if forward:
        end = max(end, int(min(bounds.max_size, size + bounds.max_coefs - model.n_coefs)))
    visited, record = model.walk(forward, end, terms.forced, keep_coefs=forward)
    return model.read(record, visited) if forward else fit_walk(model, list(visited))


def path_while_improving(
    model: Model, start: Mask, direction: str, bounds: Bounds, criterion: Criterion
) -> Fits:
    """Walk until no move improves the criterion, and return the fits in the order visited."""
    terms, forward = model.design.terms, direction == "forward"
    if direction == "both" or not (isinstance(model, LeastSquares) and terms.are_plain):
        moving = walk(
            terms, ByCriterion(model, criterion), start, direction, bounds, stop_early=True
        )
        return fit_walk(model, list(moving))
    # Every move costs one coefficient, so this is the walk by deviance, cut where it stops paying.
    model.move_to(start)
    visited, sign = [start], 1 if forward else -1
    while True:
        size, rank = int(np.count_nonzero(model.terms)), model.n_coefs
        end = int(np.clip(size + sign * _STRIDE, bounds.min_size, bounds.max_size))
        models, record = model.walk(forward, end, terms.forced, keep_coefs=False)
        steps = sign * np.arange(len(models))
        sizes, n_coefs = size + steps, rank + steps
        scores = criterion.score(record.rss[: len(models)] * model.design.rss_unit, n_coefs, sizes)
        goes_on = scores[1:] <= _score_to_beat(criterion, scores[:-1], not forward)
        if forward:
            goes_on = (goes_on & (n_coefs[1:] <= bounds.max_coefs)) | (sizes[:-1] < bounds.min_size)
        else:
            goes_on |= (sizes[:-1] > bounds.max_size) | (n_coefs[:-1] > bounds.max_coefs)
        n_moves = int(np.append(goes_on, False).argmin())
        visited += list(models[1 : n_moves + 1])
        if n_moves < _STRIDE:
            return fit_walk(model, visited)


def fit_walk(model: Model, visited: list[Mask]) -> Fits:
    """Fit a walk's models, starting from its smaller end: entries round less than exits."""
    order = slice(None, None, -1 if visited[0].sum() > visited[-1].sum() else 1)
    return model.fit_all(np.array(visited[order])).take(order)
