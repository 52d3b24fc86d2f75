"""Walking from one model to the next, a term at a time."""

import math
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from ..._criteria._criterion import Criterion, Prices
from ..._data._terms import Terms
from ..._models._fits import Fits
from ..._models._least_squares import LeastSquares
from ..._models._model import Model, toggled
from ..._problem._squares import Squares
from ..._typing import Ints, Mask
from .._bounds import Bounds
from ._judges import ByCriterion, ByDeviance, ByPrice, score_to_beat

_STRIDE = 16  # moves between looks at the criterion


class Judge(Protocol):
    """Follows a walk, and picks its moves."""

    @property
    def fits_exactly(self) -> bool:
        """Whether the current model leaves nothing for another term to explain."""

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
        too_dear = n_coefs > bounds.max_coefs and size > bounds.min_size
        too_large = size > bounds.max_size or too_dear
        movable = np.zeros(len(terms), dtype=bool)
        has_room = size < bounds.max_size and not too_large
        if may_add and has_room and (too_small or not judge.fits_exactly):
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


def without_redundant_terms(squares: Squares, model: Mask) -> Mask:
    """Remove terms that add nothing to the earlier ones, unless they are forced or needed."""
    terms, counts = squares.terms, squares.reduced.scaling.varies[:-1]
    if squares.reduced.gram is None:
        ranks = LeastSquares(squares)
        ranks.move_to(model)
        counts = ranks.state.active
    adds_rank = model & terms.owning(counts)
    return terms.with_parents(adds_rank | terms.forced)


def whole_path(
    model: Model, start: Mask, direction: str, bounds: Bounds, ranking: Criterion | None
) -> Fits:
    """Walk to the far end of `bounds`, and return the fits in the order visited."""
    terms, forward = model.squares.terms, direction == "forward"
    if not (isinstance(model, LeastSquares) and terms.are_plain):
        return _whole_path_by_terms(model, start, direction, bounds, ranking)
    model.move_to(start)
    size = int(np.count_nonzero(start))
    end = bounds.min_size
    if forward:
        end = max(end, int(min(bounds.max_size, size + bounds.max_coefs - model.n_coefs)))
    visited, record = model.walk(
        forward, end, terms.forced, keep_coefs=forward, needed=bounds.min_size
    )
    return model.read(record, visited) if forward else fit_walk(model, list(visited))


def path_while_improving(
    model: Model, start: Mask, direction: str, bounds: Bounds, criterion: Criterion
) -> Fits:
    """Walk until no move improves the criterion, and return the fits in the order visited."""
    terms, forward = model.squares.terms, direction == "forward"
    if direction == "both" or not (isinstance(model, LeastSquares) and terms.are_plain):
        judge = ByCriterion(model, criterion)
        return fit_walk(model, list(walk(terms, judge, start, direction, bounds, stop_early=True)))
    # Every move costs one coefficient, so this is the walk by deviance, cut where it stops paying.
    model.move_to(start)
    visited, sign = [start], 1 if forward else -1
    while True:
        size, rank = int(np.count_nonzero(model.terms)), model.n_coefs
        end = int(np.clip(size + sign * _STRIDE, bounds.min_size, bounds.max_size))
        models, record = model.walk(
            forward, end, terms.forced, keep_coefs=False, needed=bounds.min_size
        )
        steps = sign * np.arange(len(models))
        sizes, n_coefs = size + steps, rank + steps
        scores = criterion.score(record.rss[: len(models)] * model.squares.rss_unit, n_coefs, sizes)
        goes_on = scores[1:] <= score_to_beat(criterion, scores[:-1], not forward)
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


def _whole_path_by_terms(
    model: Model, start: Mask, direction: str, bounds: Bounds, ranking: Criterion | None
) -> Fits:
    terms, forward, rank = (
        model.squares.terms,
        direction == "forward",
        model.squares.reduced.max_rank,
    )
    prices = Prices.free(rank + 1) if ranking is None else ranking.ranking_prices(rank)
    if isinstance(model, LeastSquares) and model.can_walk_terms and bounds.max_coefs >= rank:
        model.move_to(start)
        end = bounds.max_size if forward else bounds.min_size
        fits = model.walk_terms(forward, end, terms.forced, prices)
        return fits if forward else fit_walk(model, list(fits.models))
    judge = ByDeviance(model)
    if ranking is not None:
        family, n_obs = ranking.family, ranking.sample.likelihood_size
        judge = ByPrice(model, lambda deviance, n: prices(family.linearised(deviance, n_obs), n))
    return fit_walk(model, list(walk(terms, judge, start, direction, bounds)))
