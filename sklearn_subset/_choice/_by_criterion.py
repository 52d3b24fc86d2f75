"""Choosing by a criterion, and the tests by which "auto" makes a large model justify itself."""

import math

import numpy as np

from .._criteria._criterion import Criterion, log_binomial
from .._criteria._significance import log_p_value
from .._limits import MAX_FULL_GLM_RANK
from .._models._fits import Fits
from .._search._bounds import Bounds, with_max_coefs
from .._search._search import Found, Search

_LEVEL = 0.05


def choose_by_criterion(search: Search, criterion: Criterion, bounds: Bounds) -> Found:
    """Among many candidates, some large model fits noise almost exactly. BIC rewards that."""
    design = search.design
    n_obs, n_terms, squares = design.n_obs, len(design.terms), design.squares
    if criterion.name != "auto" or n_obs > 2 * max(n_terms, squares.rank):
        return search.best_by(criterion, bounds)
    half = with_max_coefs(design, bounds, int(n_obs // 2))
    is_limited = not squares.is_saturated and squares.rank > half.max_coefs
    if is_limited and not _lacks_fit(search, criterion, half):
        found = search.best_by(criterion, half)
    else:
        found = search.best_by(criterion, bounds)

    modest = with_max_coefs(design, bounds, max(int(n_obs // 10), 2))
    if _fit_of(found).n_coefs[0] <= modest.max_coefs or n_obs > 2 * n_terms:
        return found
    if _beats_chance(criterion, _fit_of(found), _fit_of(search.peek(criterion, modest))):
        return found
    return search.best_by(criterion, modest)


def _fit_of(found: Found) -> Fits:
    return found.path.fits.take(np.array([found.row]))


def _lacks_fit(search: Search, criterion: Criterion, bounds: Bounds) -> bool:
    """Test the best model within bounds against the full one, unless that is too dear to fit."""
    design, squares = search.design, search.design.squares
    is_quick = design.family.is_least_squares or squares.rank <= MAX_FULL_GLM_RANK
    if not (is_quick and squares.reduced.has_full_fit):
        return False
    fit, model = _fit_of(search.peek(criterion, bounds)), search.model
    model.move_to(np.ones(len(search.problem.terms), dtype=bool))
    full, rank = np.array([model.deviance]), np.array([model.n_coefs])
    log_p = log_p_value(criterion.sample, fit.deviance, full, rank - fit.n_coefs, rank)
    return bool(log_p[0] < math.log(_LEVEL))


def _beats_chance(criterion: Criterion, high: Fits, low: Fits) -> bool:
    """Test the larger model against the smaller, allowing for every way to pick its extra terms."""
    extra = high.n_coefs - low.n_coefs
    log_p = log_p_value(criterion.sample, low.deviance, high.deviance, extra, high.n_coefs)
    n_ways = log_binomial(criterion.sample.n_terms - low.sizes, (high.sizes - low.sizes).clip(0))
    return bool(log_p[0] + n_ways[0] < math.log(_LEVEL))
