"""The fits along a walk, by the compiled route wherever there is one."""

from collections.abc import Iterator

import numpy as np

from ..._criteria._criterion import Criterion, Prices
from ..._heartbeat import Count, counted
from ..._models._fits import Fits
from ..._models._least_squares import LeastSquares
from ..._models._model import Model
from ..._typing import Mask
from .._bounds import Bounds
from ._judges import ByCriterion, ByDeviance, ByPrice, score_to_beat
from ._lookout import Lookout
from ._walk import walk

_STRIDE = 16  # moves between looks at the criterion
_WORK_PER_STAGE = 200_000_000


def whole_path(
    model: Model,
    start: Mask,
    direction: str,
    bounds: Bounds,
    ranking: Criterion | None,
    count: Count,
    lookout: Lookout | None = None,
) -> Fits:
    """Walk to the far end of `bounds`, or until a forward walk's lookout ends it.

    Return the fits in the order visited.
    """
    terms, rank = model.squares.terms, model.squares.reduced.max_rank
    if isinstance(model, LeastSquares) and (
        terms.are_plain or (model.can_walk_terms and bounds.max_coefs >= rank)
    ):
        model.move_to(start)
        if direction == "forward":
            return _compiled_forward(model, bounds, ranking, count, lookout)
        return fit_walk(model, [start, *_compiled_backward(model, bounds, ranking, count)])
    visited = []
    for terms_in in counted(walk(terms, _judge(model, ranking), start, direction, bounds), count):
        visited.append(terms_in)
        if lookout is not None and lookout.is_past_hope(model, 1):
            break
    return fit_walk(model, visited)


def path_while_improving(
    model: Model, start: Mask, direction: str, bounds: Bounds, criterion: Criterion, count: Count
) -> Fits:
    """Walk until no move improves the criterion, and return the fits in the order visited."""
    terms, forward = model.squares.terms, direction == "forward"
    if direction == "both" or not (isinstance(model, LeastSquares) and terms.are_plain):
        judge = ByCriterion(model, criterion)
        walked = walk(terms, judge, start, direction, bounds, stop_early=True)
        return fit_walk(model, list(counted(walked, count)))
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
        count(n_moves)
        if n_moves < _STRIDE:
            return fit_walk(model, visited)


def fit_walk(model: Model, visited: list[Mask]) -> Fits:
    """Fit a walk's models, starting from its smaller end: entries round less than exits."""
    order = slice(None, None, -1 if visited[0].sum() > visited[-1].sum() else 1)
    return model.fit_all(np.array(visited[order])).take(order)


def _compiled_forward(
    model: LeastSquares,
    bounds: Bounds,
    ranking: Criterion | None,
    count: Count,
    lookout: Lookout | None,
) -> Fits:
    terms, size = model.squares.terms, int(np.count_nonzero(model.terms))
    end = bounds.max_size
    if terms.are_plain:
        end = max(bounds.min_size, int(min(end, size + bounds.max_coefs - model.n_coefs)))
        if lookout is None:  # a path that is too long is refused before it starts
            model.reserve(min(model.n_coefs + end - size, model.source.max_rank))
    stages: list[Fits] = []
    while True:
        stop = min(size + _stage_length(model), end)
        if terms.are_plain:
            visited, record = model.walk(
                True, stop, terms.forced, keep_coefs=True, needed=bounds.min_size
            )
            fits = model.read(record, visited)
        else:
            fits = model.walk_terms(True, stop, terms.forced, _prices(model, ranking))
        size += len(fits) - 1
        stages.append(fits.take(slice(1, None)) if stages else fits)
        count(len(stages[-1]))
        if size < stop or size >= end:
            break
        if lookout and lookout.is_past_hope(model, len(fits) - 1):
            break
    return stages[0] if len(stages) == 1 else Fits.stacked(stages)


def _compiled_backward(
    model: LeastSquares, bounds: Bounds, ranking: Criterion | None, count: Count
) -> Iterator[Mask]:
    """Yield the model after each exit."""
    terms, size = model.squares.terms, int(np.count_nonzero(model.terms))
    while size > bounds.min_size:
        stop = max(size - _stage_length(model), bounds.min_size)
        if terms.are_plain:
            visited = model.walk(False, stop, terms.forced, keep_coefs=False)[0]
        else:
            visited = model.walk_terms(False, stop, terms.forced, _prices(model, ranking)).models
        yield from visited[1:]
        count(len(visited) - 1)
        size -= len(visited) - 1
        if size > stop:
            return


def _stage_length(model: Model) -> int:
    return max(_WORK_PER_STAGE // model.work_per_move, _STRIDE)


def _prices(model: Model, ranking: Criterion | None) -> Prices:
    rank = model.squares.reduced.max_rank
    return Prices.free(rank + 1) if ranking is None else ranking.ranking_prices(rank)


def _judge(model: Model, ranking: Criterion | None) -> ByDeviance:
    if ranking is None:
        return ByDeviance(model)
    prices, family, n_obs = _prices(model, ranking), ranking.family, ranking.sample.likelihood_size
    return ByPrice(model, lambda deviance, n: prices(family.linearised(deviance, n_obs), n))
